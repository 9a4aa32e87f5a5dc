//! Reassembling a bunch from its fragments, which the engine calls partial bunches (R8).

use alloc::boxed::Box;

use uewire_codec::PacketSeq;
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{Bunch, Partial};

use super::pool::Pool;
use super::whole::{Export, PartialBunch, WholeBunch, buffer_size, name_bytes};
use crate::config::Limits;
use crate::error::ChannelError;

/// What a bunch under reassembly counts beside its buffers: its box, and its list of exports.
const OVERHEAD_BYTES: usize = 256;
const _: () = assert!(size_of::<PartialBunch>() + 2 * size_of::<Export>() <= OVERHEAD_BYTES);

/// What became of a bunch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// It is, or completes, this whole bunch.
    Whole(WholeBunch),
    /// It is a fragment, and more must come.
    #[doc(alias = "Fragment")]
    Piece,
    /// It is reliable and ahead of a gap, and is kept.
    Held,
    /// It is reliable and came before.
    #[doc(alias = "Duplicate")]
    Repeated,
    /// It is an unreliable fragment that fits nothing. Its packet must not be acked.
    Skipped,
}

/// The one bunch that a channel may have under reassembly. The box is borrowed from the pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Reassembly(Option<Box<Option<PartialBunch>>>);

impl Reassembly {
    /// Whether the bunch under reassembly is reliable; `None` if there is none.
    #[inline]
    pub fn is_reliable(&self) -> Option<bool> {
        self.current().map(|partial| partial.bunch.reliable)
    }

    /// The heap that it holds (R3).
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.current().map_or(0, |partial| {
            OVERHEAD_BYTES
                + buffer_size(partial.bunch.payload.len())
                + name_bytes(partial.bunch.kind.as_ref())
                + partial.export_allocation
        })
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    #[inline]
    fn current(&self) -> Option<&PartialBunch> {
        self.0.as_deref()?.as_ref()
    }

    /// Takes the next bunch in order. An error discards the bunch under reassembly.
    #[inline]
    pub fn add(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        let is_reliable = bunch.reliable.is_some();
        let starts_a_bunch = bunch.partial.is_none_or(|partial| partial.first);
        let reliable_is_under_way = self.is_reliable() == Some(true);
        let result = match bunch.partial {
            _ if reliable_is_under_way && is_reliable && starts_a_bunch => {
                Err(ChannelError::Interrupted)
            }
            None => {
                let payload = pool.copy(&bunch.payload);
                return Ok(Arrival::Whole(WholeBunch::from_fragment(bunch, payload)));
            }
            // Reliable data has been acked, so it never gives way to unreliable data.
            Some(_) if reliable_is_under_way && !is_reliable => return Ok(Arrival::Skipped),
            Some(flags) => self.add_fragment(bunch, flags, packet, limits, pool),
        };
        result.inspect_err(|_| self.clear())
    }

    fn add_fragment(
        &mut self,
        fragment: &Bunch<'_>,
        flags: Partial,
        packet: PacketSeq,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        let is_reliable = fragment.reliable.is_some();
        if flags.first {
            let bunch = WholeBunch::from_fragment(fragment, BitBuf::new());
            **self.0.get_or_insert_with(|| pool.take_box()) =
                Some(PartialBunch { bunch, export_bytes: 0, export_allocation: 0, packet });
        }
        // Reliable fragments are in order already. Unreliable ones have no numbers, so only
        // adjacent packets show that none is missing.
        let continues = |partial: &&mut PartialBunch| {
            partial.bunch.reliable == is_reliable
                && (is_reliable || matches!(packet.since(partial.packet), 0 | 1))
        };
        let current = self.0.as_deref_mut().and_then(Option::as_mut);
        let Some(partial) = current.filter(continues) else {
            self.clear();
            return if is_reliable {
                Err(ChannelError::NoFirstPiece)
            } else {
                Ok(Arrival::Skipped)
            };
        };
        partial.packet = packet;

        let bunch = &mut partial.bunch;
        let export = if fragment.exports {
            Some(Export { custom: false, bits: pool.copy(&fragment.payload) })
        } else {
            pool.append(&mut bunch.payload, fragment.payload.cursor());
            flags
                .ends_custom_exports
                .then(|| Export { custom: true, bits: core::mem::take(&mut bunch.payload) })
        };
        if let Some(export) = export {
            partial.export_bytes += export.counted_bytes();
            partial.export_allocation += export.allocated_bytes();
            bunch.exports.push(export);
        }

        if bunch.payload.len().div_ceil(8).max(partial.export_bytes) > limits.bunch_bytes {
            Err(ChannelError::TooLarge(limits.bunch_bytes))
        } else if flags.last && fragment.exports {
            Err(ChannelError::EndsInExports)
        } else if flags.last {
            bunch.close = fragment.close;
            bunch.paused = fragment.paused;
            bunch.must_be_mapped = fragment.must_be_mapped;
            bunch.extra_flags = fragment.extra_flags;
            Ok(self.finish(pool).map_or(Arrival::Skipped, Arrival::Whole))
        } else if !bunch.payload.len().is_multiple_of(8) {
            Err(ChannelError::Misaligned)
        } else {
            Ok(Arrival::Piece)
        }
    }

    #[inline]
    fn finish(&mut self, pool: &mut Pool) -> Option<WholeBunch> {
        let mut slot = self.0.take()?;
        let finished = Option::take(&mut slot)?;
        pool.put_box(slot);
        Some(finished.bunch)
    }
}
