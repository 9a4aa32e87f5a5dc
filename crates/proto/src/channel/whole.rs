//! A bunch as the application sees it: how it is fragmented, and what memory it takes.

use alloc::vec::Vec;

use uewire_codec::PacketSeq;
use uewire_codec::bits::{BitBuf, CowBits, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_codec::primitive::Name;

/// The smallest payload buffer, in bytes.
pub(super) const MIN_BUFFER: usize = 16;

/// The bytes that are allocated for a payload of `bits`. Powers of two let buffers be reused.
#[inline]
pub(super) fn buffer_size(bits: usize) -> usize {
    bits.div_ceil(8).max(MIN_BUFFER).next_power_of_two()
}

/// The heap that a copy of a channel's kind takes: none, unless it is named by a text.
#[inline]
pub(crate) fn name_bytes(kind: Option<&ChannelKind<'_>>) -> usize {
    match kind {
        Some(ChannelKind::Name(Name::Text { text, .. })) => text.units().len(),
        _ => 0,
    }
}

/// A bunch of which some fragments have arrived.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct PartialBunch {
    pub bunch: WholeBunch,
    /// What its exports count against `bunch_bytes`.
    pub export_bytes: usize,
    /// The heap that its exports take.
    pub export_allocation: usize,
    /// The packet of the latest fragment.
    pub packet: PacketSeq,
}

/// A block of exports that travels ahead of a bunch's payload.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Export {
    /// Whether these are custom exports (from 5.5), not the package map's.
    pub custom: bool,
    /// The block. One of the package map's must fit a single piece.
    pub bits: BitBuf,
}

impl Export {
    /// A block of the package map's exports.
    pub fn new(bits: BitBuf) -> Self {
        Self { custom: false, bits }
    }

    /// What it counts against the limit on a bunch's size, in bytes. Empty blocks are not free.
    pub(super) fn counted_bytes(&self) -> usize {
        size_of::<Self>() + self.bits.len() / 8
    }

    /// The heap that a received block takes: its buffer, and its share of a list that doubles.
    pub(super) fn allocated_bytes(&self) -> usize {
        const LIST_BYTES: usize = 64;
        const { assert!(2 * size_of::<Export>() <= LIST_BYTES) };
        LIST_BYTES + buffer_size(self.bits.len())
    }
}

/// A bunch as the application sends and receives it, however many pieces it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct WholeBunch {
    /// The channel.
    pub channel: ChannelIndex,
    /// The channel's kind. The wire has it only on a bunch that is reliable or opens, and a sender
    /// needs to give it only to open, or on a channel's first bunch.
    pub kind: Option<ChannelKind<'static>>,
    /// Whether it arrives once and in order.
    pub reliable: bool,
    /// Whether it opens the channel.
    pub open: bool,
    /// Why it closes the channel, if it does.
    pub close: Option<CloseReason>,
    /// Whether replication on the channel is paused.
    pub paused: bool,
    /// Whether the payload starts with ids that must be mapped.
    pub must_be_mapped: bool,
    /// Whether the payload itself starts with exports. Such a bunch cannot be split.
    pub inline_exports: bool,
    /// The profile's `bunch-bits`.
    pub extra_flags: u8,
    /// The export pieces. They need not be whole bytes, so they are kept apart from the payload.
    pub exports: Vec<Export>,
    /// The data.
    pub payload: BitBuf,
}

impl WholeBunch {
    /// An unreliable bunch on a channel that is open.
    pub fn unreliable(channel: ChannelIndex, payload: BitBuf) -> Self {
        Self::from_fragment(&Bunch::new(channel, CowBits::default()), payload)
    }

    /// A reliable bunch on a channel that is open.
    pub fn reliable(channel: ChannelIndex, payload: BitBuf) -> Self {
        Self { reliable: true, ..Self::unreliable(channel, payload) }
    }

    /// A reliable bunch that opens a channel.
    pub fn opening(channel: ChannelIndex, kind: ChannelKind<'static>, payload: BitBuf) -> Self {
        Self { open: true, kind: Some(kind), ..Self::reliable(channel, payload) }
    }

    /// An empty reliable bunch that closes a channel.
    pub fn closing(channel: ChannelIndex, reason: CloseReason) -> Self {
        Self { close: Some(reason), ..Self::reliable(channel, BitBuf::new()) }
    }

    #[inline(always)]
    pub(crate) fn from_fragment(piece: &Bunch<'_>, payload: BitBuf) -> Self {
        Self {
            channel: piece.channel,
            kind: piece.kind.as_ref().map(ChannelKind::to_static),
            reliable: piece.reliable.is_some(),
            open: piece.open,
            close: piece.close,
            paused: piece.paused,
            must_be_mapped: piece.must_be_mapped,
            inline_exports: piece.exports && piece.partial.is_none(),
            extra_flags: piece.extra_flags,
            exports: Vec::new(),
            payload,
        }
    }

    /// What the export pieces count against the limit on a bunch's size, in bytes.
    #[inline(always)]
    pub(crate) fn export_bytes(&self) -> usize {
        self.exports.iter().map(Export::counted_bytes).sum()
    }

    /// The heap that a received bunch takes.
    #[inline]
    pub(crate) fn allocated_bytes(&self) -> usize {
        let exports: usize = self.exports.iter().map(Export::allocated_bytes).sum();
        buffer_size(self.payload.len()) + name_bytes(self.kind.as_ref()) + exports
    }

    /// This bunch's flags on one piece, with no sequence number or kind yet.
    #[inline(always)]
    pub(crate) fn as_piece<'a>(&self, payload: CowBits<'a>) -> Bunch<'a> {
        let mut piece = Bunch::new(self.channel, payload);
        (piece.open, piece.close, piece.paused) = (self.open, self.close, self.paused);
        (piece.exports, piece.must_be_mapped, piece.extra_flags) =
            (self.inline_exports, self.must_be_mapped, self.extra_flags);
        piece
    }

    /// The bits of each piece, whether they are custom exports or the package map's if they are
    /// either, and whether they end their block.
    #[inline(always)]
    pub(crate) fn runs(
        &self,
        piece_bytes: usize,
    ) -> impl Iterator<Item = (Cursor<'_>, Option<bool>, bool)> {
        let (most, mut exports) = (piece_bytes.max(1).saturating_mul(8), self.exports.iter());
        let mut next_block = move || match exports.next() {
            Some(export) => (Cursor::from(&export.bits), Some(export.custom)),
            None => (Cursor::from(&self.payload), None),
        };
        let mut block = Some(next_block());
        core::iter::from_fn(move || {
            let (bits, custom) = block?;
            let (rest, run) =
                bits.split(if custom == Some(false) { bits.len() } else { most.min(bits.len()) })?;
            block =
                if rest.is_empty() { custom.map(|_| next_block()) } else { Some((rest, custom)) };
            Some((run, custom, rest.is_empty()))
        })
    }

    /// The pieces of this bunch, with no sequence number or kind yet (R7). Payloads are cut at
    /// `piece_bytes`, or 1 if that is 0; a block of the package map's exports is never cut.
    #[inline(always)]
    pub fn split(&self, piece_bytes: usize) -> impl Iterator<Item = Bunch<'_>> {
        self.runs(piece_bytes).enumerate().map(|(index, (bits, custom, ends))| {
            let (first, last) = (index == 0, ends && custom.is_none());
            let mut piece = self.as_piece(bits.into());
            if !(first && last) {
                let mut partial = Partial::new(first, last);
                partial.ends_custom_exports = ends && custom == Some(true);
                piece.partial = Some(partial);
                piece.exports = custom == Some(false);
                piece.open &= first;
                piece.must_be_mapped &= last;
                piece.close = piece.close.filter(|_| last);
            }
            piece
        })
    }
}
