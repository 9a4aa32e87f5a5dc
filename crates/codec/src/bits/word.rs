//! What the writers of headers gather their fields in.

/// Neighbouring fields, of fewer than 64 bits in all. Joining two takes a shift, whereas each call
/// of a [`Writer`](super::Writer) also checks for a full word and stores its state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Word {
    /// All above the lowest `width` are zero.
    pub(super) bits: u64,
    width: usize,
}

impl Word {
    /// A number that is known to fit `width` bits.
    #[inline]
    pub fn uint(value: impl Into<u64>, width: u32) -> Self {
        let bits = value.into();
        debug_assert!(width < 64 && bits >> width == 0, "{bits} does not fit {width} bits");
        Self { bits, width: width as usize }
    }

    #[inline]
    pub fn flag(flag: bool) -> Self {
        Self::uint(flag, 1)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.width
    }

    /// These fields, and then those of `next`.
    #[inline]
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self::uint(self.bits | next.bits << self.width, (self.width + next.width) as u32)
    }

    /// A [packed](crate::primitive::packed) number, of 40 bits at most.
    #[inline]
    pub fn packed(value: u32) -> Self {
        let mut word = Self::default();
        let mut rest = value;
        while rest >= 0x80 {
            word = word.then(Self::uint((rest & 0x7f) << 1 | 1, 8));
            rest >>= 7;
        }
        word.then(Self::uint(rest << 1, 8))
    }
}
