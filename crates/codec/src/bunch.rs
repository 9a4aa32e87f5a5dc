//! Bunches: the pieces of channel data that a packet carries.

use alloc::borrow::Cow;
use core::fmt;

use nom::{Parser, combinator::cond};

use crate::bits::{Bits, Cursor, IntoBits, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{
    Name, Wire, bounded, flag, packed, take_bits, uint, write_bounded, write_packed, write_uint,
};
use crate::{ChannelSeq, Context, DecodeError, EncodeError, EncodeFault, Layer, Parsed, Profile};

/// One more than the highest index that a dialect without packed indices can send.
const BOUNDED_INDICES: u32 = 10_240;
const CLOSE_REASONS: u32 = 15;

/// Which channel of a connection a bunch is on.
#[doc(alias = "ChIndex")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ChannelIndex(pub u32);

impl ChannelIndex {
    /// The channel of the control messages.
    pub const CONTROL: Self = Self(0);
    /// The voice channel.
    pub const VOICE: Self = Self(1);
}

impl<'a> Wire<'a> for ChannelIndex {
    #[inline(always)]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if cx.profile.has_packed_channel_index() {
            packed(32)(input).map(|(rest, index)| (rest, Self(index as u32)))
        } else {
            bounded(BOUNDED_INDICES)(input).map(|(rest, index)| (rest, Self(index)))
        }
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        if cx.profile.has_packed_channel_index() {
            write_packed(out, self.0.into());
            return Ok(());
        }
        write_bounded(out, self.0.into(), BOUNDED_INDICES)
    }
}

impl fmt::Display for ChannelIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a channel is for. The stock kinds are the same values in every dialect.
#[doc(alias("ChType", "ChName"))]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum ChannelKind<'a> {
    /// Control messages.
    Control,
    /// The replication of one actor.
    Actor,
    /// Voice chat.
    Voice,
    /// Another three-bit type, up to 4.21: 0 is none, 3 is a file.
    Type(u8),
    /// Another name, from 4.22.
    Name(Name<'a>),
}

impl ChannelKind<'_> {
    /// The stream of Iris, UE5's other way to replicate.
    pub const DATA_STREAM: ChannelKind<'static> = ChannelKind::Name(Name::Hardcoded(295));

    /// This kind, borrowing nothing.
    #[inline]
    pub fn into_owned(self) -> ChannelKind<'static> {
        match self {
            Self::Control => ChannelKind::Control,
            Self::Actor => ChannelKind::Actor,
            Self::Voice => ChannelKind::Voice,
            Self::Type(number) => ChannelKind::Type(number),
            Self::Name(name) => ChannelKind::Name(name.into_owned()),
        }
    }

    /// This kind, borrowed from `self`.
    #[inline]
    pub fn borrowed(&self) -> ChannelKind<'_> {
        match self {
            Self::Name(name) => ChannelKind::Name(name.borrowed()),
            other => other.clone(),
        }
    }
}

impl<'a> Wire<'a> for ChannelKind<'a> {
    #[inline(always)]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if cx.profile.has_channel_names() {
            let (rest, name) = Name::read(input, cx)?;
            let kind = match name {
                Name::Hardcoded(255) => Self::Control,
                Name::Hardcoded(102) => Self::Actor,
                Name::Hardcoded(256) => Self::Voice,
                other => Self::Name(other),
            };
            return Ok((rest, kind));
        }
        let (rest, number) = uint(3)(input)?;
        let kind = match number {
            1 => Self::Control,
            2 => Self::Actor,
            4 => Self::Voice,
            other => Self::Type(other as u8),
        };
        Ok((rest, kind))
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        let named = cx.profile.has_channel_names();
        let (number, index) = match self {
            Self::Control => (1, 255),
            Self::Actor => (2, 102),
            Self::Voice => (4, 256),
            Self::Type(1 | 2 | 4) | Self::Name(Name::Hardcoded(255 | 102 | 256)) => {
                return Err(EncodeFault::Ambiguous);
            }
            &Self::Type(number) if !named => return write_uint(out, number.into(), 3),
            Self::Name(name) if named => return name.write(out, cx),
            Self::Type(_) | Self::Name(_) => return Err(EncodeFault::NotInDialect),
        };
        if named { Name::Hardcoded(index).write(out, cx) } else { write_uint(out, number, 3) }
    }
}

impl fmt::Display for ChannelKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control => f.write_str("Control"),
            Self::Actor => f.write_str("Actor"),
            Self::Voice => f.write_str("Voice"),
            Self::Type(number) => write!(f, "type {number}"),
            kind if *kind == Self::DATA_STREAM => f.write_str("DataStream"),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// Why a channel closes: a number below 15. Up to 4.21 only the first two can be sent.
#[doc(alias = "EChannelCloseReason")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct CloseReason(pub u8);

impl CloseReason {
    /// The actor is gone, or the connection is closing.
    pub const DESTROYED: Self = Self(0);
    /// The actor stays but sends nothing for now.
    pub const DORMANCY: Self = Self(1);
    /// The actor's level was unloaded.
    pub const LEVEL_UNLOADED: Self = Self(2);
    /// The actor no longer matters to this client.
    pub const RELEVANCY: Self = Self(3);
    /// The client takes the actor over.
    pub const TEAR_OFF: Self = Self(4);

    fn bound(profile: &Profile) -> u32 {
        if profile.has_close_reason() { CLOSE_REASONS } else { 2 }
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ["destroyed", "dormancy", "level unloaded", "relevancy", "tear-off"]
            .get(usize::from(self.0))
        {
            Some(name) => f.write_str(name),
            None => write!(f, "reason {}", self.0),
        }
    }
}

/// Where a piece stands in a bunch that was split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Partial {
    /// This is the first piece.
    #[doc(alias = "bPartialInitial")]
    pub first: bool,
    /// This piece ends a block of custom exports; from 5.5.
    pub ends_custom_exports: bool,
    /// This is the last piece.
    #[doc(alias = "bPartialFinal")]
    pub last: bool,
}

impl Partial {
    /// A piece that ends no block of custom exports.
    pub const fn new(first: bool, last: bool) -> Self {
        Self { first, ends_custom_exports: false, last }
    }
}

/// One bunch, or one piece of a bunch that was split.
#[doc(alias("FInBunch", "FOutBunch"))]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Bunch<'a> {
    /// The channel.
    pub channel: ChannelIndex,
    /// Whether this opens the channel.
    pub open: bool,
    /// Why this closes the channel, if it does.
    pub close: Option<CloseReason>,
    /// Whether the open-or-close flag is set although neither follows. No engine does that.
    pub idle_control: bool,
    /// Whether replication on the channel is paused.
    pub paused: bool,
    /// The sequence number, if the bunch is reliable.
    pub reliable: Option<ChannelSeq>,
    /// The profile's `bunch-bits`, the first in the lowest place.
    pub extra_flags: u8,
    /// Whether the payload starts with package map exports.
    pub exports: bool,
    /// Whether the payload lists ids that must be mapped first.
    pub must_be_mapped: bool,
    /// Where this stands among the pieces, if it is one.
    pub partial: Option<Partial>,
    /// The channel's kind: present exactly when the bunch is reliable or opens.
    pub kind: Option<ChannelKind<'a>>,
    /// The data.
    #[cfg_attr(feature = "serde", serde(with = "crate::serde_forms::cow_bits"))]
    pub payload: Cow<'a, Bits>,
}

impl<'a> Bunch<'a> {
    /// An unreliable bunch with no flag set.
    #[inline]
    pub fn new(channel: ChannelIndex, payload: impl IntoBits<'a>) -> Self {
        Self {
            channel,
            open: false,
            close: None,
            idle_control: false,
            paused: false,
            reliable: None,
            extra_flags: 0,
            exports: false,
            must_be_mapped: false,
            partial: None,
            kind: None,
            payload: payload.into_bits(),
        }
    }

    /// This bunch's header, borrowing nothing, on another payload.
    #[inline]
    pub fn with_payload<'b>(&self, payload: impl IntoBits<'b>) -> Bunch<'b> {
        self.rebuilt(
            self.kind.as_ref().map(|kind| kind.borrowed().into_owned()),
            payload.into_bits(),
        )
    }

    /// This bunch, borrowing nothing.
    pub fn into_owned(mut self) -> Bunch<'static> {
        let payload = core::mem::take(&mut self.payload);
        self.with_payload(crate::bits::own(payload))
    }

    /// This bunch, borrowed from `self`.
    #[inline]
    pub fn borrowed(&self) -> Bunch<'_> {
        self.rebuilt(self.kind.as_ref().map(ChannelKind::borrowed), Cow::Borrowed(&self.payload))
    }

    #[inline]
    fn rebuilt<'b>(&self, kind: Option<ChannelKind<'b>>, payload: Cow<'b, Bits>) -> Bunch<'b> {
        let Self {
            channel,
            open,
            close,
            idle_control,
            paused,
            reliable,
            extra_flags,
            exports,
            must_be_mapped,
            partial,
            ..
        } = *self;
        Bunch {
            channel,
            open,
            close,
            idle_control,
            paused,
            reliable,
            extra_flags,
            exports,
            must_be_mapped,
            partial,
            kind,
            payload,
        }
    }

    #[inline(always)]
    pub(crate) fn parse(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let profile = &s.cx.profile;
        let reason = bounded(CloseReason::bound(profile)).map(|reason| CloseReason(reason as u8));
        let seq =
            uint(profile.reliable_bits()).map(|seq| ChannelSeq::wrapping(seq as u16, profile));
        let partial_flags = (
            s.field("first piece", flag),
            cond(profile.has_custom_exports(), s.field("ends custom exports", flag)),
            s.field("last piece", flag),
        )
            .map(|(first, custom, last)| Partial {
                first,
                ends_custom_exports: custom == Some(true),
                last,
            });

        let (i, control) = s.field("open or close", flag)(i)?;
        let (i, ends) = cond(control, (s.field("open", flag), s.field("close", flag))).parse(i)?;
        let (open, closes) = ends.unwrap_or_default();
        let (i, close) = cond(closes, s.field("close reason", reason)).parse(i)?;
        let (i, paused) = s.field("paused", flag)(i)?;
        let (i, is_reliable) = s.field("reliable", flag)(i)?;
        let (i, channel) = s.read("channel")(i)?;
        let (i, extra) =
            cond(profile.bunch_bits() > 0, s.field("extra flags", uint(profile.bunch_bits())))
                .parse(i)?;
        let (i, exports) = s.field("exports", flag)(i)?;
        let (i, must_be_mapped) = s.field("must be mapped", flag)(i)?;
        let (i, is_partial) = s.field("partial", flag)(i)?;
        let (i, reliable) = cond(is_reliable, s.field("reliable sequence", seq)).parse(i)?;
        let (i, partial) = cond(is_partial, partial_flags).parse(i)?;
        let (length_at, kind) = cond(is_reliable || open, s.read("channel kind")).parse(i)?;
        let (i, length) =
            s.field("payload length", bounded(profile.max_packet() as u32 * 8))(length_at)?;
        let (i, payload) = take_bits(i, length.into()).map_err(|error| {
            s.error("payload length", length_at, DecodeError::from(error).fault)
        })?;
        s.report("payload", payload.offset()..i.offset(), &payload);

        let (idle_control, extra_flags) = (control && !open && !closes, extra.unwrap_or(0) as u8);
        let payload = Cow::Borrowed(payload.as_bits());
        let bunch = Self {
            channel,
            open,
            close,
            idle_control,
            paused,
            reliable,
            extra_flags,
            exports,
            must_be_mapped,
            partial,
            kind,
            payload,
        };
        Ok((i, bunch))
    }

    /// Writes all that comes before the payload, as if that were `payload_bits` long.
    #[inline]
    pub fn write_header(
        &self,
        payload_bits: usize,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        const L: Layer = Layer::Bunch;
        let profile = &cx.profile;
        let bit = |flag: bool, place: u32| u64::from(flag) << place;
        let ends = self.open || self.close.is_some();
        L.put("idle control", ensure(!(ends && self.idle_control), EncodeFault::Ambiguous))?;
        if ends || self.idle_control {
            out.uint(1 | bit(self.open, 1) | bit(self.close.is_some(), 2), 3);
        } else {
            out.flag(false);
        }
        if let Some(reason) = self.close {
            L.put(
                "close reason",
                write_bounded(out, reason.0.into(), CloseReason::bound(profile)),
            )?;
        }
        out.uint(bit(self.paused, 0) | bit(self.reliable.is_some(), 1), 2);
        L.put("channel", self.channel.write(out, cx))?;
        L.put("extra flags", write_uint(out, self.extra_flags.into(), profile.bunch_bits()))?;
        out.uint(
            bit(self.exports, 0) | bit(self.must_be_mapped, 1) | bit(self.partial.is_some(), 2),
            3,
        );
        if let Some(seq) = self.reliable {
            L.put(
                "reliable sequence",
                ensure(seq.bits() == profile.reliable_bits(), EncodeFault::NotInDialect),
            )?;
            out.uint(seq.get().into(), seq.bits());
        }
        if let Some(partial) = self.partial {
            out.flag(partial.first);
            let custom = write_uint(
                out,
                partial.ends_custom_exports.into(),
                profile.has_custom_exports().into(),
            );
            L.put("ends custom exports", custom.or(Err(EncodeFault::NotInDialect)))?;
            out.flag(partial.last);
        }
        if let Some(kind) =
            L.optional("channel kind", self.reliable.is_some() || self.open, self.kind.as_ref())?
        {
            L.put("channel kind", kind.write(out, cx))?;
        }
        L.put(
            "payload length",
            write_bounded(out, payload_bits as u64, profile.max_packet() as u32 * 8),
        )
    }
}
