use alloc::vec::Vec;

use bitvec::domain::Domain;

use super::{Bits, mask};

/// Appends bits to a byte buffer, least significant first. Unused bits of the last byte are zero.
#[doc(alias = "FBitWriter")]
#[derive(Debug)]
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    /// Bits in use in the last byte; 0 when it is full.
    used: u32,
}

impl<'a> Writer<'a> {
    /// A writer that starts after the bytes already in `bytes`.
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { start: bytes.len(), bytes, used: 0 }
    }

    /// A writer that counts the first `len` bits of `bytes` as its own and goes on after them.
    #[inline]
    pub(super) fn resume(bytes: &'a mut Vec<u8>, len: usize) -> Self {
        let mut writer = Self { bytes, start: 0, used: 0 };
        writer.truncate(len);
        writer
    }

    /// How many bits have been written.
    #[inline]
    pub fn len(&self) -> usize {
        (self.bytes.len() - self.start) * 8 - (8 - self.used as usize) % 8
    }

    /// Whether nothing has been written.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes back all but the first `len` bits.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len >= self.len() {
            return;
        }
        self.bytes.truncate(self.start + len.div_ceil(8));
        self.used = (len % 8) as u32;
        if let Some(last) = self.bytes.last_mut().filter(|_| self.used > 0) {
            *last &= mask(self.used) as u8;
        }
    }

    /// Writes one bit.
    #[inline]
    pub fn flag(&mut self, flag: bool) {
        self.uint(flag.into(), 1);
    }

    /// Writes the lowest `width` bits of `value`, 64 at most.
    #[inline]
    pub fn uint(&mut self, value: u64, width: u32) {
        if width > 56 {
            self.short(value, 32);
            self.short(value >> 32, width.min(64) - 32);
        } else {
            self.short(value, width);
        }
    }

    /// Writes whole bytes, aligned or not.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        let used = self.used;
        if used == 0 {
            return self.bytes.extend_from_slice(bytes);
        }
        let from = self.bytes.len() - 1;
        let mut carry = u64::from(self.bytes[from]);
        self.bytes.resize(from + bytes.len() + 1, 0);
        let (words, tail) = bytes.as_chunks::<8>();
        let (word_slots, tail_slots) = self.bytes[from..].split_at_mut(words.len() * 8);
        for (slot, word) in word_slots.as_chunks_mut::<8>().0.iter_mut().zip(words) {
            let word = u64::from_le_bytes(*word);
            *slot = (word << used | carry).to_le_bytes();
            carry = word >> (64 - used);
        }
        let tail = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        for (slot, byte) in tail_slots.iter_mut().zip((tail << used | carry).to_le_bytes()) {
            *slot = byte;
        }
    }

    /// Writes a bit string.
    #[inline]
    pub fn bits(&mut self, bits: &Bits) {
        match bits.domain() {
            Domain::Enclave(only) => {
                let shift = only.head().into_inner();
                self.short((only.load_value() >> shift).into(), bits.len() as u32);
            }
            Domain::Region { head, body, tail } => {
                if let Some(head) = head {
                    let shift = head.head().into_inner();
                    self.short((head.load_value() >> shift).into(), 8 - u32::from(shift));
                }
                self.bytes(body);
                if let Some(tail) = tail {
                    self.short(tail.load_value().into(), tail.tail().into_inner().into());
                }
            }
        }
    }

    /// Writes up to 56 bits, which fit one word beside a started byte.
    #[inline]
    fn short(&mut self, value: u64, width: u32) {
        let started = if self.used > 0 { self.bytes.pop().unwrap_or(0) } else { 0 };
        let word = u64::from(started) | (value & mask(width)) << self.used;
        let total = self.used + width;
        let len = self.bytes.len() + total.div_ceil(8) as usize;
        self.bytes.extend_from_slice(&word.to_le_bytes());
        self.bytes.truncate(len);
        self.used = total % 8;
    }
}
