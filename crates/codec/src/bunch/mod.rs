//! Bunches: the units of channel data that a packet carries.

mod channel;
mod fast_path;

use core::fmt;

pub(crate) use channel::BOUNDED_INDICES;
pub use channel::{ChannelIndex, ChannelKind};
pub(crate) use fast_path::FastBunch;

use crate::bits::{CowBits, Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer, map, when};
use crate::primitive::{Wire, bounded, take_bits, uint, write_bounded, write_uint};
use crate::{ChannelSeq, Context, DecodeError, EncodeError, EncodeFault, Layer, Parsed, Profile};

const CLOSE_REASONS: u32 = 15;

/// Why a channel closes: a number below 15, unless the profile has `close-bits`. Up to 4.21 only
/// the first two can be sent.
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

    /// One more than the highest reason that the dialect can send.
    pub(crate) fn bound(profile: &Profile) -> u32 {
        match profile.close_bits() {
            Some(bits) => 1 << bits,
            None if profile.has_close_reason() => CLOSE_REASONS,
            None => 2,
        }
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

/// The flags of a partial bunch: one fragment of a bunch that the receiver reassembles.
#[doc(alias("fragment", "bPartial"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Partial {
    /// This is the first fragment.
    #[doc(alias = "bPartialInitial")]
    pub first: bool,
    /// This fragment ends a block of custom exports; from 5.5.
    pub ends_custom_exports: bool,
    /// This is the last fragment.
    #[doc(alias = "bPartialFinal")]
    pub last: bool,
}

impl Partial {
    /// A fragment that ends no block of custom exports.
    pub const fn new(first: bool, last: bool) -> Self {
        Self { first, ends_custom_exports: false, last }
    }

    #[inline]
    fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let has_custom_exports = s.cx.profile.has_custom_exports();
        let (i, first) = s.flag("first piece")(i)?;
        let (i, custom) = when(has_custom_exports, s.flag("ends custom exports"))(i)?;
        let (i, last) = s.flag("last piece")(i)?;
        Ok((i, Self { first, ends_custom_exports: custom == Some(true), last }))
    }
}

/// One bunch, or one fragment of a bunch that was split.
///
/// The constructors, [`opening`](Self::opening) and [`closing`](Self::closing) keep the header's
/// fields in agreement. The fields are open for a tester or a relay, and the writer refuses any
/// combination that the dialect cannot send.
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
    /// Where this stands among the fragments, if it is one.
    #[doc(alias = "fragment")]
    pub partial: Option<Partial>,
    /// The channel's kind: present exactly when the bunch is reliable or opens.
    pub kind: Option<ChannelKind<'a>>,
    /// The data.
    pub payload: CowBits<'a>,
}

impl<'a> Bunch<'a> {
    /// An unreliable bunch with no flag set.
    #[inline]
    pub fn new(channel: ChannelIndex, payload: impl Into<CowBits<'a>>) -> Self {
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
            payload: payload.into(),
        }
    }

    /// The reliable bunch `seq` of a channel of this kind.
    #[inline]
    pub fn reliable(
        channel: ChannelIndex,
        kind: ChannelKind<'a>,
        seq: ChannelSeq,
        payload: impl Into<CowBits<'a>>,
    ) -> Self {
        Self { reliable: Some(seq), kind: Some(kind), ..Self::new(channel, payload) }
    }

    /// The reliable bunch `seq` of the control channel.
    pub fn control(seq: ChannelSeq, payload: impl Into<CowBits<'a>>) -> Self {
        Self::reliable(ChannelIndex::CONTROL, ChannelKind::Control, seq, payload)
    }

    /// This bunch, opening its channel as one of this kind.
    #[must_use]
    pub fn opening(self, kind: ChannelKind<'a>) -> Self {
        Self { open: true, idle_control: false, kind: Some(kind), ..self }
    }

    /// This bunch, closing its channel. A reason that the dialect cannot send becomes
    /// [`DESTROYED`](CloseReason::DESTROYED), which up to 4.21 stands for all but dormancy.
    #[must_use]
    pub fn closing(self, reason: CloseReason, profile: &Profile) -> Self {
        let fits = u32::from(reason.0) < CloseReason::bound(profile);
        let close = Some(if fits { reason } else { CloseReason::DESTROYED });
        Self { close, idle_control: false, ..self }
    }

    /// This bunch's header, borrowing nothing, on another payload.
    #[inline]
    pub fn with_payload<'b>(&self, payload: impl Into<CowBits<'b>>) -> Bunch<'b> {
        self.with_parts(self.kind.as_ref().map(ChannelKind::to_static), payload.into())
    }

    /// This bunch, borrowing nothing.
    pub fn into_owned(mut self) -> Bunch<'static> {
        let payload = core::mem::take(&mut self.payload);
        self.with_payload(payload.into_owned())
    }

    /// This bunch, borrowed from `self`.
    #[inline]
    pub fn borrowed(&self) -> Bunch<'_> {
        self.with_parts(self.kind.as_ref().map(ChannelKind::borrowed), self.payload.cursor().into())
    }

    #[inline]
    fn with_parts<'b>(&self, kind: Option<ChannelKind<'b>>, payload: CowBits<'b>) -> Bunch<'b> {
        Bunch {
            channel: self.channel,
            open: self.open,
            close: self.close,
            idle_control: self.idle_control,
            paused: self.paused,
            reliable: self.reliable,
            extra_flags: self.extra_flags,
            exports: self.exports,
            must_be_mapped: self.must_be_mapped,
            partial: self.partial,
            kind,
            payload,
        }
    }

    pub(crate) fn parse(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let profile = &s.cx.profile;
        let reason = map(bounded(CloseReason::bound(profile)), |reason| CloseReason(reason as u8));
        let seq =
            map(uint(profile.reliable_bits()), |seq| ChannelSeq::wrapping(seq as u16, profile));

        let (i, control) = s.flag("open or close")(i)?;
        let (i, open) = when(control, s.flag("open"))(i)?;
        let (i, closes) = when(control, s.flag("close"))(i)?;
        let open = open == Some(true);
        let closes = closes == Some(true);
        let (i, close) = when(closes, s.field("close reason", reason))(i)?;
        let (i, paused) = s.flag("paused")(i)?;
        let (i, is_reliable) = s.flag("reliable")(i)?;
        let (i, channel) = s.read("channel")(i)?;
        let (i, extra) =
            when(profile.bunch_bits() > 0, s.field("extra flags", uint(profile.bunch_bits())))(i)?;
        let (i, exports) = s.flag("exports")(i)?;
        let (i, must_be_mapped) = s.flag("must be mapped")(i)?;
        let (i, is_partial) = s.flag("partial")(i)?;
        let (i, reliable) = when(is_reliable, s.field("reliable sequence", seq))(i)?;
        let (i, partial) = when(is_partial, |i| Partial::parse(s, i))(i)?;
        let (length_at, kind) = when(is_reliable || open, s.read("channel kind"))(i)?;
        let (i, length) =
            s.field("payload length", bounded(profile.max_packet() as u32 * 8))(length_at)?;
        // A payload that overruns the packet is the fault of its length, so the error points there.
        let (i, payload) = take_bits(i, length.into()).map_err(|error| {
            s.error("payload length", length_at, DecodeError::from(error).fault)
        })?;
        s.report("payload", payload.offset()..i.offset(), &payload);

        let bunch = Self {
            channel,
            open,
            close,
            idle_control: control && !open && !closes,
            paused,
            reliable,
            extra_flags: extra.unwrap_or(0) as u8,
            exports,
            must_be_mapped,
            partial,
            kind,
            payload: payload.into(),
        };
        Ok((i, bunch))
    }

    /// Writes all that comes before the payload, as if that were `payload_bits` long.
    pub fn write_header(
        &self,
        payload_bits: usize,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        const L: Layer = Layer::Bunch;
        let profile = &cx.profile;
        let bit = |flag: bool, place: u32| u64::from(flag) << place;
        let opens_or_closes = self.open || self.close.is_some();
        L.put(
            "idle control",
            ensure(!(opens_or_closes && self.idle_control), EncodeFault::Ambiguous),
        )?;
        // Neighbouring flags are gathered into one number, since each write has a fixed cost.
        let flags = bit(self.paused, 0) | bit(self.reliable.is_some(), 1);
        if opens_or_closes || self.idle_control {
            out.uint(1 | bit(self.open, 1) | bit(self.close.is_some(), 2), 3);
            if let Some(CloseReason(reason)) = self.close {
                let bound = CloseReason::bound(profile);
                L.put("close reason", write_bounded(out, reason.into(), bound))?;
            }
            out.uint(flags, 2);
        } else {
            out.uint(flags << 1, 3);
        }
        L.put("channel", self.channel.write(out, cx))?;
        if profile.bunch_bits() > 0 || self.extra_flags > 0 {
            L.put("extra flags", write_uint(out, self.extra_flags.into(), profile.bunch_bits()))?;
        }
        let flags =
            bit(self.exports, 0) | bit(self.must_be_mapped, 1) | bit(self.partial.is_some(), 2);
        let (seq, width) = self.reliable.map_or((0, 0), |seq| (seq.get(), seq.bits()));
        let has_right_width = self.reliable.is_none() || width == profile.reliable_bits();
        L.put("reliable sequence", ensure(has_right_width, EncodeFault::NotInDialect))?;
        out.uint(flags | u64::from(seq) << 3, 3 + width);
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
