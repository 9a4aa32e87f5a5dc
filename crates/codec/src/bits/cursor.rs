use core::fmt;
use core::iter::Enumerate;

use bitvec::view::BitView;
use nom::{Input, Needed};

use super::{Bits, mask};

/// A position in a bit string, and the [`Input`] of every parser in this crate.
///
/// nom's own `bits` module reads the most significant bit first; Unreal reads the least first.
#[doc(alias = "FBitReader")]
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    end: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor over every bit of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, end: bytes.len() * 8 }
    }

    /// The offset of the next bit from the start of the bytes.
    #[inline]
    pub fn offset(&self) -> usize {
        self.position
    }

    /// How many bits are left.
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.position
    }

    /// Whether no bit is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.position == self.end
    }

    /// The bits that are left.
    #[inline]
    pub fn as_bits(&self) -> &'a Bits {
        &self.bytes.view_bits()[self.position..self.end]
    }

    /// What follows the next `count` bits, and those bits; `None` if fewer are left.
    #[inline]
    pub fn split(self, count: usize) -> Option<(Self, Self)> {
        let middle = (count <= self.len()).then(|| self.position + count)?;
        Some((Self { position: middle, ..self }, Self { end: middle, ..self }))
    }

    /// What follows the next `width` bits, and those bits as a number; `None` if fewer are left
    /// or `width` is over 64.
    #[inline]
    pub fn uint(self, width: u32) -> Option<(Self, u64)> {
        if width > 64 || width as usize > self.len() {
            return None;
        }
        let (byte, shift) = (self.position / 8, (self.position % 8) as u32);
        let mut value = self.word_at(byte) >> shift;
        if shift + width > 64 {
            value |= self.word_at(byte + 8) << (64 - shift);
        }
        Some((Self { position: self.position + width as usize, ..self }, value & mask(width)))
    }

    /// Cuts off the last set bit and the zeros after it, and says how many zeros those were.
    /// `None` if the last eight bits hold no set bit.
    #[inline]
    pub fn strip_terminator(self) -> Option<(Self, u8)> {
        let window = self.len().min(8);
        let (_, last) = Self { position: self.end - window, ..self }.uint(window as u32)?;
        let terminator = last.checked_ilog2()? as usize;
        let zeros = window - terminator - 1;
        Some((Self { end: self.end - zeros - 1, ..self }, zeros as u8))
    }

    #[inline]
    fn word_at(&self, byte: usize) -> u64 {
        let tail = self.bytes.get(byte..).unwrap_or_default();
        match (tail.first_chunk(), self.bytes.last_chunk()) {
            (Some(word), _) => u64::from_le_bytes(*word),
            (None, Some(last)) => {
                u64::from_le_bytes(*last).unbounded_shr(64 - 8 * tail.len() as u32)
            }
            (None, None) => tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
}

/// The bits left as hex, cut after 24 bytes.
impl fmt::Display for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = *self;
        for _ in 0..self.len().div_ceil(8).min(24) {
            let (next, byte) = rest.uint(rest.len().min(8) as u32).ok_or(fmt::Error)?;
            write!(f, "{byte:02x}")?;
            rest = next;
        }
        if rest.is_empty() { Ok(()) } else { f.write_str("...") }
    }
}

impl<'a> Input for Cursor<'a> {
    type Item = bool;
    type Iter = bitvec::slice::BitValIter<'a, u8, bitvec::order::Lsb0>;
    type IterIndices = Enumerate<Self::Iter>;

    #[inline]
    fn input_len(&self) -> usize {
        self.len()
    }

    #[inline]
    fn take(&self, index: usize) -> Self {
        Self { end: self.position + index.min(self.len()), ..*self }
    }

    #[inline]
    fn take_from(&self, index: usize) -> Self {
        Self { position: self.position + index.min(self.len()), ..*self }
    }

    #[inline]
    fn take_split(&self, index: usize) -> (Self, Self) {
        (self.take_from(index), self.take(index))
    }

    fn position<P: Fn(bool) -> bool>(&self, predicate: P) -> Option<usize> {
        self.iter_elements().position(predicate)
    }

    fn iter_elements(&self) -> Self::Iter {
        self.as_bits().iter().by_vals()
    }

    fn iter_indices(&self) -> Self::IterIndices {
        self.iter_elements().enumerate()
    }

    #[inline]
    fn slice_index(&self, count: usize) -> Result<usize, Needed> {
        if count <= self.len() { Ok(count) } else { Err(Needed::new(count - self.len())) }
    }
}
