use alloc::vec::Vec;
use core::fmt;
use core::iter::Enumerate;

use bitvec::view::BitView;
use nom::{Input, Needed};

use super::{BitBuf, Bits, Window, mask, shift_down};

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
    #[inline(always)]
    pub fn uint(self, width: u32) -> Option<(Self, u64)> {
        if width > 64 || width as usize > self.len() {
            return None;
        }
        let mut value = self.word_at(self.position);
        if width > Window::BITS {
            value |= self.word_at(self.position + 32) << 32;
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

    /// The bytes that are left, if the cursor is at the start of one; and the bits after those.
    #[inline(always)]
    pub(super) fn whole_bytes(self) -> (&'a [u8], Self) {
        let bytes = &self.bytes[self.position / 8..][..self.len() / 8];
        (bytes, self.take_from(bytes.len() * 8))
    }

    /// The bits that are left, [`Window::BITS`] at a time.
    #[inline]
    pub(super) fn words(self) -> impl Iterator<Item = u64> {
        let starts = (self.position..self.end).step_by(Window::BITS as usize);
        starts.map(move |start| {
            self.word_at(start) & mask((self.end - start).min(Window::BITS as usize) as u32)
        })
    }

    /// Replaces all after the first `keep` bytes of `out` with the bits that are left.
    #[inline(always)]
    pub(crate) fn copy_to(self, out: &mut Vec<u8>, keep: usize) {
        let from = &self.bytes[self.position / 8..];
        let skip = self.position % 8;
        let len = self.len();
        // A recycled buffer is often long enough, and cutting it is cheaper than a call of `resize`.
        match keep + len.div_ceil(8) {
            total if total <= out.len() => out.truncate(total),
            total => out.resize(total, 0),
        }
        let to = &mut out[keep..];
        match from.get(..=to.len()) {
            _ if skip == 0 => to.copy_from_slice(&from[..to.len()]),
            Some(from) if to.len() >= 8 => shift_down(from, skip as u32, to),
            _ => to
                .chunks_mut(7)
                .zip(self.words())
                .for_each(|(to, word)| to.copy_from_slice(&word.to_le_bytes()[..to.len()])),
        }
        if let Some(last) = to.last_mut().filter(|_| !len.is_multiple_of(8)) {
            *last &= mask(len as u32 % 8) as u8;
        }
    }

    /// The next bits, whether or not so many are left.
    #[inline]
    pub(crate) fn window(&self) -> Window {
        Window::new(self.word_at(self.position))
    }

    /// What follows the bits that were read from this cursor's window; `None` if fewer are left.
    #[inline]
    pub(crate) fn after(self, window: Window) -> Option<Self> {
        self.split(window.taken()).map(|(rest, _)| rest)
    }

    /// At least [`Window::BITS`] bits from `position`, or all to the end of the bytes.
    #[inline(always)]
    fn word_at(&self, position: usize) -> u64 {
        let start = position / 8;
        if let Some(word) = self.bytes.get(start..start + 8).and_then(<[u8]>::first_chunk) {
            return u64::from_le_bytes(*word) >> (position % 8);
        }
        // Near the end the word starts earlier, so that one load never runs past the bytes.
        let Some((before, last)) = self.bytes.split_last_chunk() else {
            return short_word(self.bytes) >> position;
        };
        u64::from_le_bytes(*last).wrapping_shr((position - before.len() * 8) as u32)
    }
}

impl<'a> From<&'a BitBuf> for Cursor<'a> {
    #[inline]
    fn from(buffer: &'a BitBuf) -> Self {
        let position = buffer.as_bitptr().bit().into_inner().into();
        Self { bytes: buffer.as_raw_slice(), position, end: position + buffer.len() }
    }
}

/// Fewer than eight bytes as a number.
#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The bits left as hex, cut after 24 bytes.
impl fmt::Display for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_BYTES: usize = 24;
        let mut digits = [[0; 2]; SHOWN_BYTES];
        let digits = &mut digits[..self.len().div_ceil(8).min(SHOWN_BYTES)];
        let mut rest = *self;
        for pair in digits.iter_mut() {
            let (next, byte) = rest.uint(rest.len().min(8) as u32).ok_or(fmt::Error)?;
            *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[digit as usize]);
            rest = next;
        }
        f.write_str(str::from_utf8(digits.as_flattened()).or(Err(fmt::Error))?)?;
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
