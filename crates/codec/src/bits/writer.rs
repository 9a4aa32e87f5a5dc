use alloc::vec::Vec;

use bitvec::domain::Domain;

use super::{Bits, Cursor, mask, shift_down};

/// Appends bits to a byte buffer, least significant first. The last of them reach the buffer when
/// the writer is dropped, with zeros up to a whole byte.
#[doc(alias = "FBitWriter")]
#[derive(Debug)]
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    /// The `used` bits, fewer than 64, that follow `bytes`. Its other bits are zero.
    pending: u64,
    used: u32,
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
        (self.bytes.len() - self.start) * 8 + self.used as usize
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
            self.used = (len % 8) as u32;
            self.pending =
                self.bytes.get(whole).map_or(self.pending, |&byte| byte.into()) & mask(self.used);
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
        let value = value & mask(width);
        let width = width.min(64);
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
            words.iter().for_each(|word| self.uint(u64::from_le_bytes(*word), 64));
            return tail.iter().for_each(|&byte| self.uint(byte.into(), 8));
        }
        self.many_bytes(bytes);
    }

    /// Writes a long run in one pass over the buffer, instead of a word at a time.
    fn many_bytes(&mut self, bytes: &[u8]) {
        self.flush();
        if self.used == 0 {
            return self.bytes.extend_from_slice(bytes);
        }
        let start = self.bytes.len();
        self.bytes.resize(start + bytes.len(), 0);
        self.bytes[start] = self.pending as u8 | bytes[0] << self.used;
        shift_down(bytes, 8 - self.used, &mut self.bytes[start + 1..]);
        self.pending = (bytes[bytes.len() - 1] >> (8 - self.used)).into();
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
            let len = self.bytes.len() + self.used as usize / 8;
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
        let len = self.bytes.len() + self.used.div_ceil(8) as usize;
        if self.used > 0 {
            self.bytes.extend_from_slice(&self.pending.to_le_bytes());
            self.bytes.truncate(len);
        }
    }
}
