//! Joining the pieces of a split bunch.

use alloc::boxed::Box;

use uewire_codec::PacketSeq;
use uewire_codec::bits::{self, CowBits};
use uewire_codec::bunch::{Bunch, Partial};

use super::{Arrival, ChannelError, Export, Pool, WholeBunch};
use crate::Limits;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Unfinished {
    bunch: WholeBunch,
    export_bytes: usize,
    /// The packet of the latest piece.
    packet: PacketSeq,
}

/// The one split bunch that a channel may have under way. The box stays for the next one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Assembly(Option<Box<Option<Unfinished>>>);

impl Assembly {
    /// Whether the bunch under way is reliable; `None` if there is none.
    #[inline]
    pub fn is_reliable(&self) -> Option<bool> {
        self.current().map(|unfinished| unfinished.bunch.reliable)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.current()
            .map_or(0, |unfinished| unfinished.export_bytes + unfinished.bunch.payload.len() / 8)
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    #[inline]
    fn current(&self) -> Option<&Unfinished> {
        self.0.as_deref()?.as_ref()
    }

    /// Takes the next bunch in order.
    #[inline]
    pub fn add(
        &mut self,
        piece: &Bunch<'_>,
        packet: PacketSeq,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        let starts = piece.partial.is_none_or(|partial| partial.first);
        let result = match (piece.partial, piece.reliable.is_some(), self.is_reliable()) {
            (_, true, Some(true)) if starts => Err(ChannelError::Interrupted),
            (None, ..) => {
                return Ok(Arrival::Whole(WholeBunch::from_piece(
                    piece,
                    pool.copy(&piece.payload),
                )));
            }
            (Some(_), false, Some(true)) => return Ok(Arrival::Skipped),
            (Some(partial), ..) => self.join(piece, partial, packet, limits, pool),
        };
        result.inspect_err(|_| self.clear())
    }

    fn join(
        &mut self,
        piece: &Bunch<'_>,
        partial: Partial,
        packet: PacketSeq,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        let (slot, reliable) = (self.0.get_or_insert_default(), piece.reliable.is_some());
        // R8: reliable pieces are in order already; unreliable ones must be in adjacent packets.
        let follows = |before: &Unfinished| {
            before.bunch.reliable == reliable
                && (reliable || matches!(packet.since(before.packet), 0 | 1))
        };
        if partial.first {
            let bunch = WholeBunch::from_piece(piece, pool.copy(&CowBits::default()));
            **slot = Some(Unfinished { bunch, export_bytes: 0, packet });
        }
        let Some(Unfinished { bunch, export_bytes, packet: latest }) =
            (**slot).as_mut().filter(|before| follows(before))
        else {
            **slot = None;
            return if reliable { Err(ChannelError::NoFirstPiece) } else { Ok(Arrival::Skipped) };
        };
        *latest = packet;

        let export = if piece.exports {
            Some(Export { custom: false, bits: pool.copy(&piece.payload) })
        } else {
            bits::append(&mut bunch.payload, piece.payload.cursor());
            partial
                .ends_custom_exports
                .then(|| Export { custom: true, bits: core::mem::take(&mut bunch.payload) })
        };
        if let Some(export) = export {
            *export_bytes += export.weight();
            bunch.exports.push(export);
        }

        if bunch.payload.len().div_ceil(8).max(*export_bytes) > limits.bunch_bytes {
            Err(ChannelError::TooLarge(limits.bunch_bytes))
        } else if partial.last && piece.exports {
            Err(ChannelError::EndsInExports)
        } else if partial.last {
            (bunch.close, bunch.paused) = (piece.close, piece.paused);
            (bunch.must_be_mapped, bunch.extra_flags) = (piece.must_be_mapped, piece.extra_flags);
            Ok(slot.take().map_or(Arrival::Skipped, |finished| Arrival::Whole(finished.bunch)))
        } else if !bunch.payload.len().is_multiple_of(8) {
            Err(ChannelError::Misaligned)
        } else {
            Ok(Arrival::Piece)
        }
    }
}
