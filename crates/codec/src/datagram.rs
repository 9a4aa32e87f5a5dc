//! What stands around everything: framing, magic header, ids, handshake flag, handler flags, terminators.

use alloc::vec::Vec;
use core::cell::RefCell;

use nom::Input;

use crate::bits::{Bits, CowBits, Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::{Hex, Scope, Tracer, map, when};
use crate::handshake::Handshake;
use crate::packet::Packet;
use crate::primitive::uint;
use crate::{
    Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Field, Framing, Layer, Parsed,
};

/// The two counters by which a peer, from 5.1, tells a connection's datagrams from an older one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "crate::serde_forms::IdsForm")
)]
pub struct Ids {
    session: u8,
    client: u8,
}

impl Ids {
    /// The lowest two bits of `session` and the lowest three of `client`.
    pub const fn wrapping(session: u8, client: u8) -> Self {
        Self { session: session & 3, client: client & 7 }
    }

    /// The server's count of map changes, modulo 4.
    pub const fn session(self) -> u8 {
        self.session
    }

    /// The client's count of connections, modulo 8.
    pub const fn client(self) -> u8 {
        self.client
    }
}

/// What leads every datagram. It is enough to route one without reading the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Prefix {
    /// The session id and client id, if the dialect has them.
    pub ids: Option<Ids>,
    /// Whether a handshake packet follows.
    pub handshake: bool,
}

impl Prefix {
    /// The prefix of a data packet.
    pub const fn data(ids: Option<Ids>) -> Self {
        Self { ids, handshake: false }
    }

    /// Reads the prefix of a datagram, and gives the bits after it. Any [`Framing`] is left out.
    #[inline(always)]
    pub fn decode<'a>(bytes: &'a [u8], cx: &Context) -> Result<(Cursor<'a>, Self), DecodeError> {
        Ok(Self::parse(Scope::new(cx, (), Layer::Datagram), bytes)?)
    }

    /// A short cut through [`parse_fields`](Self::parse_fields), which gives no error.
    #[inline(always)]
    pub(crate) fn parse_quickly<'a>(bytes: &'a [u8], cx: &Context) -> Option<(Cursor<'a>, Self)> {
        let (i, profile) = (Cursor::new(bytes), &cx.profile);
        if profile.is_framed() {
            return None;
        }
        let mut w = i.window();
        let is_ours = profile.magic().is_none_or(|magic| w.uint(magic.width()) == magic.value());
        let ids =
            profile.handshake().has_ids().then(|| Ids::wrapping(w.uint(2) as u8, w.uint(3) as u8));
        let prefix = Self { ids, handshake: w.flag() };
        (is_ours && bytes.len() <= cx.limits.datagram_bytes as usize)
            .then_some((i.after(w)?, prefix))
    }

    #[inline(always)]
    fn parse<'a, T: Tracer>(s: Scope<'_, T>, bytes: &'a [u8]) -> Parsed<'a, Self> {
        match Self::parse_quickly(bytes, s.cx).filter(|_| T::IS_DEAF) {
            Some(parsed) => Ok(parsed),
            None => Self::parse_fields(s, bytes),
        }
    }

    #[cold]
    fn parse_fields<'a>(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Parsed<'a, Self> {
        let (profile, limit) = (&s.cx.profile, s.cx.limits.datagram_bytes);
        if bytes.len() > limit as usize {
            let fault = DecodeFault::TooLarge { value: bytes.len() as u64, limit };
            return Err(s.error("length in bytes", Cursor::new(&[]), fault));
        }
        let (framing, inner) = Framing::split(bytes, s.cx).map_err(nom::Err::Error)?;
        let prefix = Cursor::new(framing.prefix());
        if !prefix.is_empty() {
            s.report("prefix", 0..prefix.len(), &prefix);
        }
        // Offsets count from the first byte of the UDP payload, framing included.
        let mut i = Cursor::new(bytes).take_from(prefix.len()).take(inner.len() * 8);
        if let Some(magic) = profile.magic() {
            let (rest, Hex(found)) = s.field("magic header", map(uint(magic.width()), Hex))(i)?;
            if found != magic.value().into() {
                return Err(s.error("magic header", i, DecodeFault::WrongMagic));
            }
            i = rest;
        }
        let has_ids = profile.handshake().has_ids();
        let (i, session) = when(has_ids, s.field("session id", uint(2)))(i)?;
        let (i, client) = when(has_ids, s.field("client id", uint(3)))(i)?;
        let (i, handshake) = s.flag("handshake")(i)?;
        let ids =
            session.zip(client).map(|(session, client)| Ids::wrapping(session as u8, client as u8));
        Ok((i, Self { ids, handshake }))
    }

    /// Writes the prefix. Any [`Framing`] is for the caller to write.
    #[inline(always)]
    pub fn write(self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        if let Some(magic) = cx.profile.magic() {
            out.uint(magic.value().into(), magic.width());
        }
        if let Some(ids) =
            Layer::Datagram.optional("ids", cx.profile.handshake().has_ids(), self.ids)?
        {
            out.uint((ids.session | ids.client << 2).into(), 5);
        }
        out.flag(self.handshake);
        Ok(())
    }
}

/// A data packet that is encrypted, compressed or otherwise wrapped.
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
    /// A wrapped packet of these bits.
    pub fn new(ids: Option<Ids>, bits: impl Into<CowBits<'a>>) -> Self {
        Self { ids, bits: bits.into(), framing: Framing::default() }
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        Prefix::data(self.ids).write(out, cx)?;
        out.copy(self.bits.cursor());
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
        match Packet::parse_usual(bytes, cx) {
            Some(packet) => Ok(Self::Packet(packet)),
            None => Self::decode_any(bytes, cx),
        }
    }

    #[inline(never)]
    fn decode_any(bytes: &'a [u8], cx: &Context) -> Result<Self, DecodeError> {
        Ok(Self::parse(Scope::new(cx, (), Layer::Datagram), bytes)?)
    }

    /// As [`decode`](Self::decode), and tells `visit` of each field, up to the error if there is one.
    pub fn dissect(
        bytes: &'a [u8],
        cx: &Context,
        visit: impl FnMut(Field<'_>),
    ) -> Result<Self, DecodeError> {
        Ok(Self::parse(Scope::new(cx, &RefCell::new(visit), Layer::Datagram), bytes)?)
    }

    #[inline(always)]
    fn parse(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Result<Self, nom::Err<DecodeError>> {
        let mut datagram = Self::parse_inner(s, bytes)?;
        if s.cx.profile.is_framed() {
            let (framing, _) = Framing::split(bytes, s.cx).map_err(nom::Err::Error)?;
            let suffix = Cursor::new(framing.suffix());
            if !suffix.is_empty() {
                s.report("suffix", bytes.len() * 8 - suffix.len()..bytes.len() * 8, &suffix);
            }
            *datagram.framing_mut() = framing;
        }
        Ok(datagram)
    }

    /// Reads all that stands between the prefix and the suffix.
    #[inline(always)]
    fn parse_inner(
        s: Scope<'_, impl Tracer>,
        bytes: &'a [u8],
    ) -> Result<Self, nom::Err<DecodeError>> {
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
            return Handshake::parse(s.enter(Layer::Handshake, 0), ids, body).map(Self::Handshake);
        }
        let handler_bits = s.cx.profile.handler_bits();
        let (i, handlers) =
            when(handler_bits > 0, s.field("handler flags", uint(handler_bits)))(body)?;
        if handlers.is_some_and(|flags| flags != 0) {
            return Ok(opaque(body, i));
        }
        let (i, gap) = strip_terminator(s, "packet terminator", i)?;
        Packet::parse(s.enter(Layer::Packet, 0), ids, gap, i).map(Self::Packet)
    }

    /// Appends the datagram to `out`, which is left as it was after an error.
    pub fn encode(&self, cx: &Context, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        match self {
            Self::Handshake(handshake) => handshake.encode(cx, out),
            Self::Packet(packet) => encode(&packet.framing, cx, out, |out| packet.write(out, cx)),
            Self::Opaque(opaque) => encode(&opaque.framing, cx, out, |out| opaque.write(out, cx)),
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

#[inline(always)]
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

/// Appends what `write` writes inside `framing`, unless it fails or is too long for a datagram.
#[inline(always)]
pub(crate) fn encode(
    framing: &Framing<'_>,
    cx: &Context,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Writer<'_>) -> Result<(), EncodeError>,
) -> Result<(), EncodeError> {
    let mut out = Writer::new(out);
    let is_bare = framing.is_absent(cx);
    let started = if is_bare { Ok(()) } else { framing.write_prefix(&mut out, cx) };
    let written = started.and_then(|()| write(&mut out)).and_then(|()| {
        if !is_bare {
            framing.write_suffix(&mut out, cx)?;
        }
        let fits = at_most(out.len().div_ceil(8) as u64, cx.limits.datagram_bytes.into());
        Layer::Datagram.put("length in bytes", fits)
    });
    written.inspect_err(|_| out.abandon())
}
