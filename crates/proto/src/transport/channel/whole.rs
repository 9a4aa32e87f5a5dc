//! A bunch as the application sees it: how it is fragmented, and what memory it takes.

use alloc::vec::Vec;
use core::fmt;

use uewire_codec::PacketSeq;
use uewire_codec::bits::{BitBuf, CowBits, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial, PlainHeader};
use uewire_codec::primitive::Name;

/// The smallest payload buffer, in bytes.
pub(super) const MIN_BUFFER: usize = 16;

/// The bytes that are allocated for a payload of `bits`. Powers of two let buffers be reused.
#[inline]
pub(crate) fn buffer_size(bits: usize) -> usize {
    MIN_BUFFER << size_class(bits)
}

/// How many times the smallest buffer must be doubled to hold `bits`.
#[inline]
pub(super) fn size_class(bits: usize) -> usize {
    const MIN_BITS: usize = 8 * MIN_BUFFER;
    ((bits.max(MIN_BITS) - 1).ilog2() + 1 - MIN_BITS.ilog2()) as usize
}

/// The heap that a copy of a channel's kind takes: none, unless it is named by a text.
#[inline(always)]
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
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Export {
    /// Whether these are custom exports (from 5.5), not the package map's.
    pub custom: bool,
    /// The block. One of the package map's must fit a single fragment.
    pub bits: BitBuf,
}

/// The block prints as bytes, where a `BitBuf` would print each bit.
impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = CowBits::from(&self.bits);
        f.debug_struct("Export").field("custom", &self.custom).field("bits", &bits).finish()
    }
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

/// A bunch as the application sends and receives it, however many fragments it takes.
#[derive(Clone, PartialEq, Eq, Hash)]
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
    /// Whether the payload itself starts with exports. Such a bunch cannot be fragmented.
    pub inline_exports: bool,
    /// The profile's `bunch-bits`.
    pub extra_flags: u8,
    /// The export blocks. They need not be whole bytes, so they are kept apart from the payload.
    pub exports: Vec<Export>,
    /// The data.
    pub payload: BitBuf,
}

/// The payload prints as bytes, where a `BitBuf` would print each bit.
impl fmt::Debug for WholeBunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WholeBunch")
            .field("channel", &self.channel)
            .field("kind", &self.kind)
            .field("reliable", &self.reliable)
            .field("open", &self.open)
            .field("close", &self.close)
            .field("paused", &self.paused)
            .field("must_be_mapped", &self.must_be_mapped)
            .field("inline_exports", &self.inline_exports)
            .field("extra_flags", &self.extra_flags)
            .field("exports", &self.exports)
            .field("payload", &CowBits::from(&self.payload))
            .finish()
    }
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

    #[inline]
    pub(crate) fn from_plain(header: &PlainHeader, payload: BitBuf) -> Self {
        Self {
            channel: header.channel,
            kind: header.kind(),
            reliable: header.reliable.is_some(),
            open: false,
            close: None,
            paused: header.paused,
            must_be_mapped: header.must_be_mapped,
            inline_exports: header.exports,
            extra_flags: header.extra_flags,
            exports: Vec::new(),
            payload,
        }
    }

    #[inline]
    pub(crate) fn from_fragment(fragment: &Bunch<'_>, payload: BitBuf) -> Self {
        Self {
            channel: fragment.channel,
            kind: fragment.kind.as_ref().map(ChannelKind::to_static),
            reliable: fragment.reliable.is_some(),
            open: fragment.open,
            close: fragment.close,
            paused: fragment.paused,
            must_be_mapped: fragment.must_be_mapped,
            inline_exports: fragment.exports && fragment.partial.is_none(),
            extra_flags: fragment.extra_flags,
            exports: Vec::new(),
            payload,
        }
    }

    /// What the export blocks count against the limit on a bunch's size, in bytes.
    #[inline]
    pub(crate) fn export_bytes(&self) -> usize {
        self.exports.iter().map(Export::counted_bytes).sum()
    }

    /// The heap that a received bunch takes.
    #[inline]
    pub(crate) fn allocated_bytes(&self) -> usize {
        let exports: usize = self.exports.iter().map(Export::allocated_bytes).sum();
        buffer_size(self.payload.len()) + name_bytes(self.kind.as_ref()) + exports
    }

    /// This bunch's flags on one fragment, with no sequence number or kind yet.
    #[inline]
    pub(crate) fn as_fragment<'a>(&self, payload: CowBits<'a>) -> Bunch<'a> {
        let mut fragment = Bunch::new(self.channel, payload);
        fragment.open = self.open;
        fragment.close = self.close;
        fragment.paused = self.paused;
        fragment.exports = self.inline_exports;
        fragment.must_be_mapped = self.must_be_mapped;
        fragment.extra_flags = self.extra_flags;
        fragment
    }

    /// Cuts the export blocks and then the payload into the contents of fragments.
    #[inline]
    pub(crate) fn chunks(&self, fragment_bytes: usize) -> impl Iterator<Item = Chunk<'_>> {
        let max_bits = fragment_bytes.max(1).saturating_mul(8);
        let mut exports = self.exports.iter();
        let mut next_block = move || match exports.next() {
            Some(Export { custom: true, bits }) => (Cursor::from(bits), Content::CustomExports),
            Some(Export { custom: false, bits }) => {
                (Cursor::from(bits), Content::PackageMapExports)
            }
            None => (Cursor::from(&self.payload), Content::Payload),
        };
        let mut remaining = Some(next_block());
        core::iter::from_fn(move || {
            let (block, content) = remaining?;
            // A receiver reads the package map's exports from each fragment as it arrives.
            let may_cut = content != Content::PackageMapExports;
            let (rest, bits) =
                block.split(if may_cut { max_bits.min(block.len()) } else { block.len() })?;
            remaining = if rest.is_empty() {
                (content != Content::Payload).then(&mut next_block)
            } else {
                Some((rest, content))
            };
            Some(Chunk { bits, content, ends_block: rest.is_empty() })
        })
    }

    /// The fragments of this bunch, with no sequence number or kind yet (R7). Payloads are cut at
    /// `fragment_bytes`, or 1 if that is 0; a block of the package map's exports is never cut.
    #[inline]
    #[doc(alias = "fragment")]
    pub fn split(&self, fragment_bytes: usize) -> impl Iterator<Item = Bunch<'_>> {
        self.chunks(fragment_bytes).enumerate().map(|(index, chunk)| {
            let is_first = index == 0;
            let is_last = chunk.ends_block && chunk.content == Content::Payload;
            let mut fragment = self.as_fragment(chunk.bits.into());
            if !(is_first && is_last) {
                let mut partial = Partial::new(is_first, is_last);
                partial.ends_custom_exports =
                    chunk.ends_block && chunk.content == Content::CustomExports;
                fragment.partial = Some(partial);
                fragment.exports = chunk.content == Content::PackageMapExports;
                fragment.open &= is_first;
                fragment.must_be_mapped &= is_last;
                fragment.close = fragment.close.filter(|_| is_last);
            }
            fragment
        })
    }
}

/// Which part of a whole bunch some bits are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    PackageMapExports,
    CustomExports,
    Payload,
}

/// The contents of one fragment.
pub(crate) struct Chunk<'a> {
    bits: Cursor<'a>,
    content: Content,
    /// Whether these are the last bits of their export block, or of the payload.
    ends_block: bool,
}
