use alloc::borrow::Cow;
use alloc::vec::Vec;

use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::Bunch;

use super::WholeBunch;

const MOST_BYTES: usize = 4 << 20;

/// Spare payload buffers, 4 MiB at most, so that a warm connection allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    spare: Vec<BitBuf>,
    bytes: usize,
}

impl Pool {
    /// Takes back the buffers of a bunch that is no longer needed.
    #[inline]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        self.put(bunch.payload);
        bunch.exports.into_iter().for_each(|export| self.put(export.bits));
    }

    #[inline]
    pub(crate) fn copy(&mut self, bits: &Bits) -> BitBuf {
        let mut buffer = self.spare.pop().unwrap_or_default();
        self.bytes -= cost(&buffer);
        bits::assign(&mut buffer, bits);
        buffer
    }

    #[inline]
    pub(crate) fn keep(&mut self, bunch: &Bunch<'_>) -> Bunch<'static> {
        bunch.with_payload(self.copy(&bunch.payload))
    }

    #[inline]
    pub(crate) fn discard(&mut self, bunch: Bunch<'_>) {
        if let Cow::Owned(buffer) = bunch.payload {
            self.put(buffer);
        }
    }

    #[inline]
    fn put(&mut self, buffer: BitBuf) {
        if buffer.capacity() > 0 && self.bytes + cost(&buffer) <= MOST_BYTES {
            self.bytes += cost(&buffer);
            self.spare.push(buffer);
        }
    }
}

#[inline]
fn cost(buffer: &BitBuf) -> usize {
    buffer.capacity() / 8
}
