use alloc::vec::Vec;

use bitvec::domain::Domain;

use super::{Bits, Cursor, Word, mask};

/// Appends bits to a byte buffer, least significant first. The last of them reach the buffer when
/// the writer is dropped, with zeros up to a whole byte.
#[doc(alias = "FBitWriter")]
#[derive(Debug)]
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    /// The `used` bits, fewer than 64, that follow `bytes`. Its other bits are zero.
    pending: u64,
    used: usize,
}

impl<'a> Writer<'a> {
    /// A writer that starts after the bytes already in `bytes`.
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { start: bytes.len(), bytes, pending: 0, used: 0 }
    }

    /// A writer that counts the first `len` bits of `bytes` as its own and goes on after them.
    #[inline]
    pub(super) fn resume(bytes: &'a mut Vec<u8>, len: usize) -> Self {
        let mut writer = Self { bytes, start: 0, pending: 0, used: 0 };
        writer.truncate(len);
        writer
    }

    /// How many bits have been written.
    #[inline]
    pub fn len(&self) -> usize {
        (self.bytes.len() - self.start) * 8 + self.used
    }

    /// Whether nothing has been written.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes back all but the first `len` bits.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.flush();
            let whole = self.start + len / 8;
            self.used = len % 8;
            self.pending = self.bytes.get(whole).map_or(self.pending, |&byte| byte.into())
                & mask(self.used as u32);
            self.bytes.truncate(whole);
        }
    }

    /// Takes back all.
    #[inline]
    pub(crate) fn abandon(mut self) {
        self.bytes.truncate(self.start);
        self.used = 0;
    }

    /// Writes one bit.
    #[inline]
    pub fn flag(&mut self, flag: bool) {
        self.uint(flag.into(), 1);
    }

    /// Writes the lowest `width` bits of `value`, 64 at most.
    #[inline(always)]
    pub fn uint(&mut self, value: u64, width: u32) {
        self.append(value & mask(width), width.min(64) as usize);
    }

    /// Writes several fields at once.
    #[inline]
    pub(crate) fn word(&mut self, word: Word) {
        self.append(word.bits, word.len());
    }

    /// Writes a value that fits `width` bits, 64 at most.
    #[inline(always)]
    fn append(&mut self, value: u64, width: usize) {
        self.pending |= value << self.used;
        self.used += width;
        if self.used >= 64 {
            self.bytes.extend_from_slice(&self.pending.to_le_bytes());
            self.used -= 64;
            // This keeps the bits that did not fit. One shift would overflow when there are none.
            self.pending = value >> 1 >> (width - self.used - 1);
        }
    }

    /// Writes whole bytes, aligned or not.
    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        if bytes.len() <= 32 {
            let (words, tail) = bytes.as_chunks();
            // Whole words leave the number of pending bits as it is.
            for word in words {
                let word = u64::from_le_bytes(*word);
                self.bytes.extend_from_slice(&(self.pending | word << self.used).to_le_bytes());
                self.pending = word >> 1 >> (63 - self.used);
            }
            for &byte in tail {
                self.append(byte.into(), 8);
            }
            return;
        }
        self.many_bytes(bytes);
    }

    /// Writes a long run in one pass over the buffer, instead of a word at a time.
    fn many_bytes(&mut self, bytes: &[u8]) {
        let (words, tail) = bytes.as_chunks();
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return };
        let used = self.used % 64;
        if used == 0 {
            self.bytes.extend_from_slice(words.as_flattened());
        } else {
            let low = |word: &[u8; 8]| u64::from_le_bytes(*word) << used;
            let carry = |word: &[u8; 8]| u64::from_le_bytes(*word) >> (64 - used);
            self.bytes.extend_from_slice(&(self.pending | low(first)).to_le_bytes());
            // No word waits for the result of the one before it, which makes vector code.
            let pairs = words.iter().zip(&words[1..]);
            self.bytes
                .extend(pairs.flat_map(|(before, word)| (carry(before) | low(word)).to_le_bytes()));
            self.pending = carry(last);
        }
        // The tail is the top of the last eight bytes.
        if let Some(end) = bytes.last_chunk().filter(|_| !tail.is_empty()) {
            self.append(u64::from_le_bytes(*end) >> (64 - 8 * tail.len()), 8 * tail.len());
        }
    }

    /// Writes the bits that a cursor has left.
    #[inline(always)]
    pub fn copy(&mut self, bits: Cursor<'_>) {
        // The bits up to a byte boundary of the source go first, so that the rest is whole bytes.
        let head = (bits.offset().wrapping_neg() % 8).min(bits.len()) as u32;
        let (body, tail) = self.copy_few(bits, head).whole_bytes();
        self.bytes(body);
        self.copy_few(tail, tail.len() as u32);
    }

    #[inline(always)]
    fn copy_few<'b>(&mut self, bits: Cursor<'b>, width: u32) -> Cursor<'b> {
        let Some((rest, value)) =
            Some(bits).filter(|_| width > 0).and_then(|bits| bits.uint(width))
        else {
            return bits;
        };
        self.uint(value, width);
        rest
    }

    /// Writes a bit string.
    pub fn bits(&mut self, bits: &Bits) {
        match bits.domain() {
            Domain::Enclave(only) => {
                let shift = only.head().into_inner();
                self.uint((only.load_value() >> shift).into(), bits.len() as u32);
            }
            Domain::Region { head, body, tail } => {
                if let Some(head) = head {
                    let shift = head.head().into_inner();
                    self.uint((head.load_value() >> shift).into(), 8 - u32::from(shift));
                }
                self.bytes(body);
                if let Some(tail) = tail {
                    self.uint(tail.load_value().into(), tail.tail().into_inner().into());
                }
            }
        }
    }

    /// Moves the whole bytes of `pending` to the buffer.
    #[inline]
    fn flush(&mut self) {
        if self.used >= 8 {
            // Appending a whole word and cutting it back avoids a copy of variable length.
            let len = self.bytes.len() + self.used / 8;
            self.bytes.extend_from_slice(&self.pending.to_le_bytes());
            self.bytes.truncate(len);
            self.pending >>= self.used & !7;
            self.used %= 8;
        }
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        let len = self.bytes.len() + self.used.div_ceil(8);
        if self.used > 0 {
            self.bytes.extend_from_slice(&self.pending.to_le_bytes());
            self.bytes.truncate(len);
        }
    }
}
