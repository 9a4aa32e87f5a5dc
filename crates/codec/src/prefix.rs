//! The bits that lead every datagram: magic header, ids and handshake flag.

use nom::Input;

use crate::bits::{Cursor, Word, Writer};
use crate::grammar::{Hex, Scope, Tracer, map, when};
use crate::primitive::uint;
use crate::{Context, DecodeError, DecodeFault, EncodeError, Framing, Layer, Parsed};

/// The two counters by which a peer, from 5.1, tells a connection's datagrams from an older one's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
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
    #[inline]
    pub fn decode<'a>(bytes: &'a [u8], cx: &Context) -> Result<(Cursor<'a>, Self), DecodeError> {
        Ok(Self::parse(Scope::new(cx, (), Layer::Datagram), bytes)?)
    }

    /// The prefix alone, which is all that routing needs; `None` if it does not decode.
    #[inline]
    pub fn peek(bytes: &[u8], cx: &Context) -> Option<Self> {
        match Self::parse_fast(bytes, cx) {
            Some((_, prefix)) => Some(prefix),
            None => Self::parse_fields(Scope::new(cx, (), Layer::Datagram), bytes)
                .ok()
                .map(|(_, prefix)| prefix),
        }
    }

    /// The fast path of [`parse_fields`](Self::parse_fields), which it leaves to report any error.
    #[inline]
    pub(crate) fn parse_fast<'a>(bytes: &'a [u8], cx: &Context) -> Option<(Cursor<'a>, Self)> {
        let profile = &cx.profile;
        if profile.is_framed() {
            return None;
        }
        let i = Cursor::new(bytes);
        let mut w = i.window();
        if bytes.len() > cx.limits.datagram_bytes as usize
            || profile.magic().is_some_and(|magic| w.uint(magic.width()) != magic.value())
        {
            return None;
        }
        let ids =
            profile.handshake().has_ids().then(|| Ids::wrapping(w.uint(2) as u8, w.uint(3) as u8));
        let handshake = w.flag();
        Some((i.after(w)?, Self { ids, handshake }))
    }

    #[inline]
    pub(crate) fn parse<'a, T: Tracer>(s: Scope<'_, T>, bytes: &'a [u8]) -> Parsed<'a, Self> {
        let (rest, prefix) = match Self::parse_fast(bytes, s.cx) {
            Some(parsed) if T::IS_NOOP => parsed,
            _ => Self::parse_fields(s, bytes)?,
        };
        Ok((rest, prefix))
    }

    #[cold]
    pub(crate) fn parse_fields<'a>(s: Scope<'_, impl Tracer>, bytes: &'a [u8]) -> Parsed<'a, Self> {
        let profile = &s.cx.profile;
        let limit = s.cx.limits.datagram_bytes;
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
            if found != u64::from(magic.value()) {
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
    #[inline]
    pub fn write(self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        self.word(cx).map(|word| out.word(word))
    }

    /// The bits of the prefix, 38 at most.
    #[inline]
    pub(crate) fn word(self, cx: &Context) -> Result<Word, EncodeError> {
        let ids = Layer::Datagram.optional("ids", cx.profile.handshake().has_ids(), self.ids)?;
        let flag = Word::flag(self.handshake);
        let rest = ids.map_or(flag, |ids| Word::uint(ids.session | ids.client << 2, 5).then(flag));
        Ok(cx
            .profile
            .magic()
            .map_or(rest, |magic| Word::uint(magic.value(), magic.width()).then(rest)))
    }
}
