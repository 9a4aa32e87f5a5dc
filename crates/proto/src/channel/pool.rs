use alloc::vec::Vec;

use uewire_codec::bits::{BitBuf, CowBits};
use uewire_codec::bunch::Bunch;

use super::WholeBunch;

const MOST_BYTES: usize = 4 << 20;

/// Spare payload buffers, 4 MiB at most, so that a warm connection allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    spare: Vec<Vec<u8>>,
    bytes: usize,
}

impl Pool {
    /// Takes back the buffers of a bunch that is no longer needed.
    #[inline(always)]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        self.put(bunch.payload);
        if !bunch.exports.is_empty() {
            bunch.exports.into_iter().for_each(|export| self.put(export.bits));
        }
    }

    #[inline(always)]
    pub(crate) fn copy(&mut self, bits: &CowBits<'_>) -> BitBuf {
        let spare = self.spare.pop().unwrap_or_default();
        // A clone's buffers may be smaller than those that were counted.
        self.bytes = if self.spare.is_empty() { 0 } else { self.bytes - spare.capacity() };
        bits.copy_in(spare)
    }

    #[inline(always)]
    pub(crate) fn keep(&mut self, bunch: &Bunch<'_>) -> Bunch<'static> {
        bunch.with_payload(self.copy(&bunch.payload))
    }

    #[inline(always)]
    pub(crate) fn discard(&mut self, bunch: Bunch<'_>) {
        if let Some(buffer) = bunch.payload.into_buffer() {
            self.put(buffer);
        }
    }

    #[inline(always)]
    fn put(&mut self, buffer: BitBuf) {
        let buffer = buffer.into_vec();
        if buffer.capacity() > 0 && self.bytes + buffer.capacity() <= MOST_BYTES {
            self.bytes += buffer.capacity();
            self.spare.push(buffer);
        }
    }
}
