//! Bunches: the units of channel data that a packet carries.

mod channel;
mod encoded;
mod fast_path;

use core::fmt;

pub(crate) use channel::BOUNDED_INDICES;
pub use channel::{ChannelIndex, ChannelKind};
pub use encoded::EncodedBunch;
pub use fast_path::PlainHeader;

use crate::bits::{CowBits, Cursor, Word, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer, map, when};
use crate::primitive::{Wire, bounded, bounded_word, take_bits, uint, uint_word};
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

    fn word(self, profile: &Profile) -> Result<Word, EncodeFault> {
        let custom =
            uint_word(self.ends_custom_exports.into(), profile.has_custom_exports().into());
        let custom = custom.or(Err(EncodeFault::NotInDialect))?;
        Ok(Word::flag(self.first).then(custom).then(Word::flag(self.last)))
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
        let ([first, mut second], long_kind) = self.header_words(&cx.profile)?;
        out.word(first);
        if let Some(kind) = long_kind {
            out.word(core::mem::take(&mut second));
            Layer::Bunch.put("channel kind", kind.write(out, cx))?;
        }
        out.word(second.then(length_word(payload_bits, &cx.profile)?));
        Ok(())
    }

    /// The header up to the payload's length, for which the second word has room. A kind that is too
    /// long for that word is given apart, to follow it.
    #[inline]
    fn header_words(
        &self,
        profile: &Profile,
    ) -> Result<([Word; 2], Option<&ChannelKind<'a>>), EncodeError> {
        const L: Layer = Layer::Bunch;
        let mut first = Word::flag(false);
        if self.open || self.close.is_some() || self.idle_control {
            first = self.control_word(profile)?;
        }
        first = first
            .then(Word::flag(self.paused).then(Word::flag(self.reliable.is_some())))
            .then(L.put("channel", self.channel.word(profile))?);
        if profile.bunch_bits() > 0 || self.extra_flags > 0 {
            let flags = uint_word(self.extra_flags.into(), profile.bunch_bits());
            first = first.then(L.put("extra flags", flags)?);
        }
        let flags = Word::flag(self.exports)
            .then(Word::flag(self.must_be_mapped))
            .then(Word::flag(self.partial.is_some()));
        first = first.then(flags);

        let mut second = Word::default();
        if let Some(seq) = self.reliable {
            let has_right_width = seq.bits() == profile.reliable_bits();
            L.put("reliable sequence", ensure(has_right_width, EncodeFault::NotInDialect))?;
            second = Word::uint(seq.get(), seq.bits());
        }
        if let Some(partial) = self.partial {
            second = second.then(L.put("ends custom exports", partial.word(profile))?);
        }
        let has_kind = self.reliable.is_some() || self.open;
        let Some(kind) = L.optional("channel kind", has_kind, self.kind.as_ref())? else {
            return Ok(([first, second], None));
        };
        Ok(match L.put("channel kind", kind.word(profile))? {
            Some(word) => ([first, second.then(word)], None),
            None => ([first, second], Some(kind)),
        })
    }

    /// The set open-or-close flag, and the fields that it announces.
    fn control_word(&self, profile: &Profile) -> Result<Word, EncodeError> {
        const L: Layer = Layer::Bunch;
        let is_ambiguous = self.idle_control && (self.open || self.close.is_some());
        L.put("idle control", ensure(!is_ambiguous, EncodeFault::Ambiguous))?;
        let flags =
            Word::flag(true).then(Word::flag(self.open)).then(Word::flag(self.close.is_some()));
        let Some(CloseReason(reason)) = self.close else { return Ok(flags) };
        let reason = bounded_word(reason.into(), CloseReason::bound(profile));
        Ok(flags.then(L.put("close reason", reason)?))
    }
}

/// A header's last field.
#[inline]
fn length_word(payload_bits: usize, profile: &Profile) -> Result<Word, EncodeError> {
    let length = bounded_word(payload_bits as u64, profile.max_packet() as u32 * 8);
    Layer::Bunch.put("payload length", length)
}
