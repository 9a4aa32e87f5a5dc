//! A whole UDP payload: which kind it is, its handler flags, and its terminators.

use alloc::vec::Vec;
use core::cell::RefCell;

use nom::Input;

use crate::bits::{Bits, CowBits, Cursor, Writer};
use crate::bunch::PlainHeader;
use crate::error::ensure;
use crate::framing::encode_framed;
use crate::grammar::{Scope, Tracer, when};
use crate::handshake::Handshake;
use crate::packet::Packet;
use crate::primitive::uint;
use crate::{
    Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Field, Framing, Ids, Layer,
    Parsed, Prefix,
};

/// A data packet that is encrypted, compressed or otherwise unreadable.
#[doc(alias("encrypted", "compressed"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Opaque<'a> {
    /// The session id and client id, if the dialect has them.
    pub ids: Option<Ids>,
    /// All between the handshake flag and the last terminator, the handler flags included. Under
    /// `payload=opaque` no terminator is assumed, and this runs to the end of the datagram.
    pub bits: CowBits<'a>,
    /// The profile's prefix and suffix.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Framing::is_empty"))]
    pub framing: Framing<'a>,
}

impl<'a> Opaque<'a> {
    /// An opaque packet of these bits.
    pub fn new(ids: Option<Ids>, bits: impl Into<CowBits<'a>>) -> Self {
        Self { ids, bits: bits.into(), framing: Framing::default() }
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        Prefix::data(self.ids).write(out, cx)?;
        out.copy(self.bits.cursor());
        // A reader knows such a packet by a handler flag that is set or, under `payload=opaque`,
        // takes every bit to the end of the last byte.
        let reads_back = if cx.profile.is_opaque() {
            out.len().is_multiple_of(8)
        } else {
            out.flag(true);
            self.bits.get(..cx.profile.handler_bits() as usize).is_some_and(Bits::any)
        };
        Layer::Datagram.put("wrapped bits", ensure(reads_back, EncodeFault::Ambiguous))
    }
}

/// One UDP payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Datagram<'a> {
    /// A packet of the stateless handshake.
    Handshake(Handshake<'a>),
    /// A data packet.
    Packet(Packet<'a>),
    /// A data packet that we cannot look into.
    Opaque(Opaque<'a>),
}

impl<'a> Datagram<'a> {
    /// Reads and checks a whole datagram. The result borrows from `bytes`; nothing is allocated.
    pub fn decode(bytes: &'a [u8], cx: &Context) -> Result<Self, DecodeError> {
        Self::decode_with(bytes, cx, &mut [])
    }

    /// As [`decode`](Self::decode), with room to keep the headers of a packet's first bunches.
    /// [`Packet::bunches`] then need not read those again.
    pub fn decode_with(
        bytes: &'a [u8],
        cx: &Context,
        headers: &'a mut [Option<PlainHeader>],
    ) -> Result<Self, DecodeError> {
        match Packet::parse_fast(bytes, cx, headers) {
            Some(packet) => Ok(Self::Packet(packet)),
            None => Self::decode_general(bytes, cx),
        }
    }

    /// Kept out of line, so that the fast path does not pay for its stack frame.
    #[inline(never)]
    fn decode_general(bytes: &'a [u8], cx: &Context) -> Result<Self, DecodeError> {
        Self::parse(Scope::new(cx, (), Layer::Datagram), bytes)
    }

    /// As [`decode`](Self::decode), and tells `visit` of each field, up to the error if there is one.
    pub fn dissect(
        bytes: &'a [u8],
        cx: &Context,
        visit: impl FnMut(Field<'_>),
    ) -> Result<Self, DecodeError> {
        Self::parse(Scope::new(cx, &RefCell::new(visit), Layer::Datagram), bytes)
    }

    #[inline]
    fn parse(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        if s.cx.profile.is_framed() {
            return Self::parse_framed(s, bytes);
        }
        Self::parse_inner(s, bytes)
    }

    /// Kept out of line, so that a datagram with no framing is built in place and never copied.
    #[inline(never)]
    fn parse_framed(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut datagram = Self::parse_inner(s, bytes)?;
        let (framing, _) = Framing::split(bytes, s.cx)?;
        let suffix = Cursor::new(framing.suffix());
        if !suffix.is_empty() {
            s.report("suffix", bytes.len() * 8 - suffix.len()..bytes.len() * 8, &suffix);
        }
        *datagram.framing_mut() = framing;
        Ok(datagram)
    }

    /// Reads all that stands between the prefix and the suffix.
    #[inline(always)]
    fn parse_inner(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let (i, Prefix { ids, handshake }) = Prefix::parse(s, bytes)?;
        let opaque = |wrapped: Cursor<'a>, unread: Cursor<'a>| {
            s.report("wrapped", unread.offset()..unread.offset() + unread.len(), &unread);
            Self::Opaque(Opaque::new(ids, wrapped))
        };
        if !handshake && s.cx.profile.is_opaque() {
            return Ok(opaque(i, i));
        }
        let (body, _) = strip_terminator(s, "terminator", i)?;
        if handshake {
            return Ok(Self::Handshake(Handshake::parse(s.enter(Layer::Handshake, 0), ids, body)?));
        }
        let handler_bits = s.cx.profile.handler_bits();
        let (i, handlers) =
            when(handler_bits > 0, s.field("handler flags", uint(handler_bits)))(body)?;
        if handlers.is_some_and(|flags| flags != 0) {
            return Ok(opaque(body, i));
        }
        let (i, gap) = strip_terminator(s, "packet terminator", i)?;
        Ok(Self::Packet(Packet::parse(s.enter(Layer::Packet, 0), ids, gap, i)?))
    }

    /// Appends the datagram to `out`, which is left as it was after an error.
    pub fn encode(&self, cx: &Context, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        match self {
            Self::Handshake(handshake) => handshake.encode(cx, out),
            Self::Packet(packet) => {
                encode_framed(&packet.framing, cx, out, |out| packet.write(out, cx))
            }
            Self::Opaque(opaque) => {
                encode_framed(&opaque.framing, cx, out, |out| opaque.write(out, cx))
            }
        }
    }

    /// The profile's prefix and suffix.
    pub fn framing(&self) -> &Framing<'a> {
        match self {
            Self::Handshake(handshake) => &handshake.framing,
            Self::Packet(packet) => &packet.framing,
            Self::Opaque(opaque) => &opaque.framing,
        }
    }

    /// The profile's prefix and suffix, to be replaced.
    pub fn framing_mut(&mut self) -> &mut Framing<'a> {
        match self {
            Self::Handshake(handshake) => &mut handshake.framing,
            Self::Packet(packet) => &mut packet.framing,
            Self::Opaque(opaque) => &mut opaque.framing,
        }
    }

    /// This datagram, borrowing nothing.
    pub fn into_owned(self) -> Datagram<'static> {
        match self {
            Self::Handshake(handshake) => Datagram::Handshake(handshake.into_owned()),
            Self::Packet(packet) => Datagram::Packet(packet.into_owned()),
            Self::Opaque(Opaque { ids, bits, framing }) => Datagram::Opaque(Opaque {
                ids,
                bits: bits.into_owned(),
                framing: framing.into_owned(),
            }),
        }
    }
}

#[inline]
fn strip_terminator<'a>(
    s: Scope<'_, impl Tracer>,
    name: &'static str,
    i: Cursor<'a>,
) -> Parsed<'a, u8> {
    match i.strip_terminator() {
        Some(stripped) => Ok(stripped),
        None => {
            Err(s.error(name, i.take_from(i.len().saturating_sub(8)), DecodeFault::Unterminated))
        }
    }
}
