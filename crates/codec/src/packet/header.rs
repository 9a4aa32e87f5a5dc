//! A packet's sequence number, and the two ways to ack.

use crate::bits::{Cursor, Word, Writer};
use crate::error::ensure;
use crate::grammar::{Hex, Scope, Tracer, map, when};
use crate::primitive::{packed, uint, uint_word, write_packed, write_uint};
use crate::profile::PacketFormat;
use crate::{Context, DecodeFault, EncodeError, EncodeFault, Layer, PacketSeq, Parsed, Side};

pub(crate) const JITTER_BITS: u32 = 10;

/// The exchange by which a client learns how long the server's frames take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum FrameTime {
    /// The flag is clear.
    #[default]
    Absent,
    /// The client asks for it.
    Requested,
    /// The server's answer.
    Millis(u8),
}

impl FrameTime {
    #[inline]
    fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        match (s.flag("has frame time")(i)?, s.cx.sender) {
            ((i, false), _) => Ok((i, Self::Absent)),
            ((i, true), Side::Client) => Ok((i, Self::Requested)),
            ((i, true), Side::Server) => map(s.read("frame time in ms"), Self::Millis)(i),
        }
    }

    #[inline]
    fn word(self, sender: Side) -> Result<Word, EncodeFault> {
        match (self, sender) {
            (Self::Absent, _) => Ok(Word::flag(false)),
            (Self::Requested, Side::Client) => Ok(Word::flag(true)),
            (Self::Millis(millis), Side::Server) => {
                Ok(Word::flag(true).then(Word::uint(millis, 8)))
            }
            _ => Err(EncodeFault::NotInDialect),
        }
    }
}

/// An ack of one packet, as a record among the bunches; up to 4.21.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct InlineAck {
    /// The packet that arrived.
    pub seq: PacketSeq,
    /// The server's frame time.
    pub frame_time: FrameTime,
    /// How much the sender receives, in KiB per second.
    pub incoming_kibps: u32,
}

impl InlineAck {
    /// An ack that says nothing more.
    pub const fn new(seq: PacketSeq) -> Self {
        Self { seq, frame_time: FrameTime::Absent, incoming_kibps: 0 }
    }

    #[inline]
    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, seq) = s.read("acked sequence")(i)?;
        let (i, frame_time) = FrameTime::parse(s, i)?;
        let (i, rate) = s.field("incoming KiB/s", packed(32))(i)?;
        Ok((i, Self { seq, frame_time, incoming_kibps: rate as u32 }))
    }

    #[inline]
    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        Layer::Ack.put(
            "inline ack",
            ensure(cx.profile.packet().has_inline_acks(), EncodeFault::NotInDialect),
        )?;
        out.uint(1 | u64::from(self.seq.get()) << 1, 1 + PacketSeq::BITS);
        out.word(Layer::Ack.put("frame time", self.frame_time.word(cx.sender))?);
        write_packed(out, self.incoming_kibps.into());
        Ok(())
    }
}

/// Which of the latest packets were delivered: one to eight words, the newest packet in the lowest bit.
#[doc(alias("ack bitmap", "selective ack"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "alloc::vec::Vec<u32>", into = "alloc::vec::Vec<u32>")
)]
pub struct AckHistory {
    pub(super) words: [u32; Self::MAX_WORDS],
    pub(super) len: u8,
}

impl AckHistory {
    /// The most words in a header.
    pub const MAX_WORDS: usize = 8;

    /// A history of these words; `None` unless there are one to eight.
    #[inline]
    pub fn new(words: &[u32]) -> Option<Self> {
        let padded = core::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
        (1..=Self::MAX_WORDS)
            .contains(&words.len())
            .then_some(Self { words: padded, len: words.len() as u8 })
    }

    /// The words.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.len.into()]
    }

    /// Whether the packet `age` places before the acked one was delivered; false past the end.
    #[inline]
    pub fn delivered(&self, age: usize) -> bool {
        self.words.get(age / 32).is_some_and(|word| word >> (age % 32) & 1 == 1)
    }
}

/// One word of zeros, as in a first packet.
impl Default for AckHistory {
    fn default() -> Self {
        Self { words: [0; Self::MAX_WORDS], len: 1 }
    }
}

/// What follows the ack history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case", deny_unknown_fields)
)]
#[non_exhaustive]
pub enum PacketInfo {
    /// From 4.22 to 4.24.
    Rate {
        /// The server's frame time.
        frame_time: FrameTime,
        /// How much the sender receives, in KiB per second.
        incoming_kibps: u8,
    },
    /// From 4.25, in the first packet of a frame.
    Clock {
        /// The milliseconds of the send time, 0 to 999; 1023 for no usable value.
        jitter_clock: u16,
        /// The server's frame time.
        frame_time: FrameTime,
    },
    /// From 4.25, in the other packets.
    Absent,
}

/// The acks in a header; from 4.22.
#[doc(alias("FNetPacketNotify", "acks"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Feedback {
    /// The newest packet that the sender has received.
    pub acked: PacketSeq,
    /// Which packets up to that one it took.
    pub history: AckHistory,
    /// Timing.
    pub info: PacketInfo,
}

impl Feedback {
    /// Acks with timing.
    pub const fn new(acked: PacketSeq, history: AckHistory, info: PacketInfo) -> Self {
        Self { acked, history, info }
    }
}

/// All that comes before a packet's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PacketHeader {
    /// This packet's number.
    pub seq: PacketSeq,
    /// The acks, unless the dialect has them inline.
    pub feedback: Option<Feedback>,
    /// The profile's `header-bits`, the first in the lowest place.
    pub extra_bits: u128,
}

impl PacketHeader {
    /// A header whose extra bits are zero.
    pub const fn new(seq: PacketSeq, feedback: Option<Feedback>) -> Self {
        Self { seq, feedback, extra_bits: 0 }
    }

    /// Reads a header from the bits after a datagram's handler flags, and gives what follows it.
    pub fn decode<'a>(
        bits: Cursor<'a>,
        cx: &Context,
    ) -> Result<(Cursor<'a>, Self), crate::DecodeError> {
        Ok(Self::parse(Scope::new(cx, (), Layer::Packet), bits)?)
    }

    #[inline]
    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        if s.cx.profile.packet().has_inline_acks() {
            let (i, seq) = s.read("sequence")(input)?;
            let (i, extra_bits) = parse_extra_bits(s, i)?;
            return Ok((i, Self { seq, feedback: None, extra_bits }));
        }
        let word_count = map(uint(4), |less_one| less_one as u8 + 1);
        let (i, len) = s.field("history words", word_count)(input)?;
        let mut history = AckHistory { len, ..AckHistory::default() };
        let Some(words) = history.words.get_mut(..len.into()) else {
            let fault =
                DecodeFault::TooLarge { value: len.into(), limit: AckHistory::MAX_WORDS as u32 };
            return Err(s.error("history words", input, fault));
        };
        let (i, acked) = s.read("acked sequence")(i)?;
        let (mut i, seq) = s.read("sequence")(i)?;
        for word in words {
            (i, Hex(*word)) = s.field("history", map(uint(32), |word| Hex(word as u32)))(i)?;
        }
        let (i, extra_bits) = parse_extra_bits(s, i)?;
        let (i, info) = PacketInfo::parse(s, i)?;
        Ok((i, Self { seq, feedback: Some(Feedback { acked, history, info }), extra_bits }))
    }

    #[inline]
    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        const L: Layer = Layer::Packet;
        let feedback = L.optional(
            "ack history",
            !cx.profile.packet().has_inline_acks(),
            self.feedback.as_ref(),
        )?;
        let seq = u64::from(self.seq.get());
        match feedback {
            None => out.uint(seq, PacketSeq::BITS),
            Some(Feedback { acked, history, .. }) => {
                let numbers = u64::from(history.len - 1) | u64::from(acked.get()) << 4 | seq << 18;
                // The first word is always there, and nearly always the only one.
                out.uint(numbers | u64::from(history.words[0]) << 32, 64);
                for &word in &history.words()[1..] {
                    out.uint(word.into(), 32);
                }
            }
        }
        if cx.profile.header_bits() > 0 || self.extra_bits > 0 {
            let (low, high) = split_width(cx.profile.header_bits());
            L.put("extra bits", write_uint(out, self.extra_bits as u64, low))?;
            L.put("extra bits", write_uint(out, (self.extra_bits >> 64) as u64, high))?;
        }
        if let Some(feedback) = feedback {
            out.word(L.put("packet info", feedback.info.word(cx))?);
        }
        Ok(())
    }
}

#[inline]
fn parse_extra_bits<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, u128> {
    let (low, high) = split_width(s.cx.profile.header_bits());
    let wide = |i| {
        let (i, low) = uint(low)(i)?;
        map(uint(high), |high| Hex(u128::from(high) << 64 | u128::from(low)))(i)
    };
    let (i, bits) = when(low > 0, s.field("extra bits", wide))(i)?;
    Ok((i, bits.map_or(0, |Hex(bits)| bits)))
}

/// A width of up to 128 bits as two of up to 64.
#[inline]
fn split_width(width: u32) -> (u32, u32) {
    (width.min(64), width.saturating_sub(64))
}

impl PacketInfo {
    #[inline]
    fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        if s.cx.profile.packet() == PacketFormat::P2 {
            let (i, frame_time) = FrameTime::parse(s, i)?;
            let (i, incoming_kibps) = s.read("incoming KiB/s")(i)?;
            return Ok((i, Self::Rate { frame_time, incoming_kibps }));
        }
        let (i, present) = s.flag("has info")(i)?;
        if !present {
            return Ok((i, Self::Absent));
        }
        let (i, clock) = s.field("jitter clock", uint(JITTER_BITS))(i)?;
        let (i, frame_time) = FrameTime::parse(s, i)?;
        Ok((i, Self::Clock { jitter_clock: clock as u16, frame_time }))
    }

    #[inline]
    fn word(self, cx: &Context) -> Result<Word, EncodeFault> {
        match (self, cx.profile.packet()) {
            (Self::Rate { frame_time, incoming_kibps }, PacketFormat::P2) => {
                Ok(frame_time.word(cx.sender)?.then(Word::uint(incoming_kibps, 8)))
            }
            (Self::Clock { jitter_clock, frame_time }, PacketFormat::P3) => {
                let clock = uint_word(jitter_clock.into(), JITTER_BITS)?;
                Ok(Word::flag(true).then(clock).then(frame_time.word(cx.sender)?))
            }
            (Self::Absent, PacketFormat::P3) => Ok(Word::flag(false)),
            _ => Err(EncodeFault::NotInDialect),
        }
    }
}
