//! What the fast paths read their fields with.

use super::mask;

/// A word of input from which several small fields are read with no check, and so in a few
/// instructions each. [`Cursor::after`](super::Cursor::after) then checks them all at once.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    bits: u64,
    taken: u32,
}

impl Window {
    /// How many bits may be read: all that fit a word beside a started byte.
    pub const BITS: u32 = 56;

    #[inline]
    pub fn new(bits: u64) -> Self {
        Self { bits, taken: 0 }
    }

    #[inline]
    pub fn taken(self) -> usize {
        debug_assert!(self.taken <= Self::BITS);
        self.taken as usize
    }

    /// A number of up to 32 bits.
    #[inline]
    pub fn uint(&mut self, width: u32) -> u32 {
        // The `& 63` tells the compiler that `mask` needs no branch for a width of 64.
        let value = self.bits & mask(width & 63);
        self.bits >>= width;
        self.taken += width;
        value as u32
    }

    #[inline]
    pub fn flag(&mut self) -> bool {
        self.uint(1) == 1
    }

    /// See [`bounded`](crate::primitive::bounded).
    #[inline]
    pub fn bounded(&mut self, bound: u32) -> u32 {
        let low_bits = (bound | 1).ilog2();
        let low = self.uint(low_bits);
        let top = 1 << low_bits;
        if low + top < bound { low | self.uint(1) << low_bits } else { low }
    }

    /// A [packed](crate::primitive::packed) number; `None` unless it has one group or two.
    #[inline]
    pub fn packed(&mut self) -> Option<u32> {
        let first = self.uint(8);
        if first & 1 == 0 {
            return Some(first >> 1);
        }
        let second = self.uint(8);
        (second & 1 == 0 && second > 0).then_some(second << 6 | first >> 1)
    }
}
