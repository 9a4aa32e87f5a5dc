//! Spare buffers, so that a warm connection allocates nothing.

use alloc::boxed::Box;
use alloc::vec::Vec;

use uewire_codec::bits::{self, BitBuf, CowBits, Cursor};

use super::whole::{Export, MIN_BUFFER, PartialBunch, WholeBunch, size_class};

const MAX_SPARE_BYTES: usize = 4 << 20;
/// Bounds the lists themselves, which would outweigh 4 MiB of the smallest buffers.
const MAX_SPARES_PER_SIZE: usize = 4096;
const MAX_SPARE_BOXES: usize = 64;
/// The powers of two from 16 bytes to 1 MiB.
const SIZES: usize = 17;

/// Spare payload buffers, 4 MiB at most, so that a warm connection allocates nothing.
///
/// They are sorted by size, so that a small payload never pins a large buffer.
#[derive(Debug, Default)]
pub struct Pool {
    spares: [Vec<Vec<u8>>; SIZES],
    spare_bytes: usize,
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    boxes: Vec<Box<Option<PartialBunch>>>,
}

/// A clone starts empty: spare buffers hold nothing, and a cloned `Vec` loses its capacity.
impl Clone for Pool {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Pool {
    /// Takes back the buffers of a bunch that is no longer needed.
    #[inline]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        self.put(bunch.payload);
        if !bunch.exports.is_empty() {
            self.recycle_exports(bunch.exports);
        }
    }

    #[cold]
    fn recycle_exports(&mut self, exports: Vec<Export>) {
        exports.into_iter().for_each(|export| self.put(export.bits));
    }

    /// The heap that the pool holds.
    pub(crate) fn allocated_bytes(&self) -> usize {
        let entries: usize = self.spares.iter().map(Vec::capacity).sum();
        self.spare_bytes
            + entries * size_of::<Vec<u8>>()
            + self.boxes.capacity() * size_of::<usize>()
            + self.boxes.len() * size_of::<PartialBunch>()
    }

    /// A copy of `bits` in a buffer of [`buffer_size`](super::buffer_size).
    #[inline(always)]
    pub(crate) fn copy(&mut self, bits: &CowBits<'_>) -> BitBuf {
        bits.copy_in(self.take(bits.len()))
    }

    /// Appends `more` to `buffer`, which moves to the next size when it is outgrown.
    pub(super) fn append(&mut self, buffer: &mut BitBuf, more: Cursor<'_>) {
        if buffer.is_empty() {
            let first = self.copy(&more.into());
            return self.put(core::mem::replace(buffer, first));
        }
        let needed = buffer.len() + more.len();
        if needed > buffer.capacity() {
            let larger = CowBits::from(&*buffer).copy_in(self.take(needed));
            self.put(core::mem::replace(buffer, larger));
        }
        bits::append(buffer, more);
    }

    pub(super) fn take_box(&mut self) -> Box<Option<PartialBunch>> {
        self.boxes.pop().unwrap_or_default()
    }

    pub(super) fn put_box(&mut self, spare: Box<Option<PartialBunch>>) {
        debug_assert!(spare.is_none(), "a spare box must hold no buffers");
        if self.boxes.len() < MAX_SPARE_BOXES {
            self.boxes.push(spare);
        }
    }

    /// A buffer of [`buffer_size`](super::buffer_size), with whatever it last held.
    #[inline(always)]
    pub(crate) fn take(&mut self, bits: usize) -> Vec<u8> {
        let class = size_class(bits);
        let size = MIN_BUFFER << class;
        match self.spares.get_mut(class).and_then(Vec::pop) {
            Some(spare) => {
                self.spare_bytes -= size;
                spare
            }
            None => Vec::with_capacity(size),
        }
    }

    /// Takes back a buffer that [`copy`](Self::copy) made.
    #[inline]
    pub(crate) fn put(&mut self, buffer: BitBuf) {
        self.put_bytes(buffer.into_vec());
    }

    /// Takes back a buffer that [`take`](Self::take) gave.
    #[inline(always)]
    pub(crate) fn put_bytes(&mut self, buffer: Vec<u8>) {
        let size = buffer.capacity();
        // A size under the smallest wraps around to a class that is out of range.
        let class = size.trailing_zeros().wrapping_sub(MIN_BUFFER.trailing_zeros()) as usize;
        if size.is_power_of_two()
            && self.spare_bytes + size <= MAX_SPARE_BYTES
            && let Some(spares) = self.spares.get_mut(class)
            && spares.len() < MAX_SPARES_PER_SIZE
        {
            self.spare_bytes += size;
            spares.push(buffer);
        }
    }
}
