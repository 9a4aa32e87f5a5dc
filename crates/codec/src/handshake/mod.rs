//! The packets of the stateless handshake.

mod ticket;

use alloc::vec::Vec;

use crate::bits::{CowBits, Cursor, Writer};
use crate::cookie::Cookie;
use crate::error::ensure;
use crate::framing::encode_framed;
use crate::grammar::{Scope, Tracer, map, when};
use crate::primitive::Wire;
use crate::profile::HandshakeFormat;
use crate::{
    Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Framing, Ids, Layer,
    NetworkVersion, Parsed, Prefix, Profile, RuntimeFeatures, Side,
};

pub use crate::timestamp::Timestamp;
pub use ticket::Ticket;

/// Which packet of the handshake this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Step {
    /// The client asks for a cookie.
    Initial(Ticket),
    /// The server issues one.
    Challenge(Ticket),
    /// The client echoes it.
    Response(Ticket),
    /// The server has accepted it.
    Ack(Ticket),
    /// The server got data from an address that it does not know.
    #[doc(alias = "RestartHandshake")]
    RestartRequest,
    /// The client echoes a cookie and claims an earlier connection.
    RestartResponse {
        /// The challenge to its new address.
        ticket: Ticket,
        /// The cookie of that connection.
        original: Cookie,
    },
    /// The server does not speak the client's version.
    VersionUpgrade,
}

impl Step {
    /// The cookie and timestamp, in the steps that have them.
    #[inline]
    pub fn ticket(&self) -> Option<&Ticket> {
        match self {
            Self::Initial(ticket)
            | Self::Challenge(ticket)
            | Self::Response(ticket)
            | Self::Ack(ticket) => Some(ticket),
            Self::RestartResponse { ticket, .. } => Some(ticket),
            Self::RestartRequest | Self::VersionUpgrade => None,
        }
    }

    /// The side that should send this step.
    pub fn sender(&self) -> Side {
        match self {
            Self::Initial(_) | Self::Response(_) | Self::RestartResponse { .. } => Side::Client,
            _ => Side::Server,
        }
    }

    /// The step's name in snake case.
    pub fn name(&self) -> &'static str {
        self.row().1
    }

    /// The type field of a versioned packet, and the name.
    #[inline]
    fn row(&self) -> (u8, &'static str) {
        match self {
            Self::Initial(_) => (0, "initial"),
            Self::Challenge(_) => (1, "challenge"),
            Self::Response(_) => (2, "response"),
            Self::Ack(_) => (3, "ack"),
            Self::RestartRequest => (4, "restart_request"),
            Self::RestartResponse { .. } => (5, "restart_response"),
            Self::VersionUpgrade => (6, "version_upgrade"),
        }
    }

    /// Without a type field, the sender and the timestamp say which step a ticket is.
    #[inline]
    pub(crate) fn implied(ticket: Ticket, sender: Side) -> Self {
        match (sender, ticket.timestamp.seconds()) {
            (Side::Client, 0.0) => Self::Initial(ticket),
            (Side::Client, _) => Self::Response(ticket),
            (Side::Server, ..0.0) => Self::Ack(ticket),
            (Side::Server, _) => Self::Challenge(ticket),
        }
    }
}

/// The header of a handshake packet from 5.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct VersionHeader {
    /// The oldest handshake version that the sender speaks.
    pub min_version: u8,
    /// The version of this packet, 1 or more.
    pub version: u8,
    /// How many handshake packets the client had sent before.
    pub send_count: u8,
    /// The sender's checksum; from version 2.
    pub network_version: Option<NetworkVersion>,
    /// The sender's runtime features; from version 2, in the long header.
    pub features: Option<RuntimeFeatures>,
}

impl VersionHeader {
    /// A header with a send count of 0, holding as much as `version` and `profile` have room for.
    #[inline]
    pub fn new(
        min_version: u8,
        version: u8,
        network_version: NetworkVersion,
        features: RuntimeFeatures,
        profile: &Profile,
    ) -> Self {
        let (has_checksum, has_features) = Self::layout(version, profile);
        Self {
            min_version,
            version,
            send_count: 0,
            network_version: has_checksum.then_some(network_version),
            features: has_features.then_some(features),
        }
    }

    /// Whether a header of this version has the network version, and whether it has the features.
    #[inline]
    fn layout(version: u8, profile: &Profile) -> (bool, bool) {
        (version >= 2, version >= 2 && profile.has_long_handshake_header())
    }
}

/// A packet of the stateless handshake.
#[doc(alias = "StatelessConnectHandlerComponent")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Handshake<'a> {
    /// The session id and client id, if the dialect has them.
    pub ids: Option<Ids>,
    /// Whether this is part of a restart.
    pub restart: bool,
    /// The versioned header, if the dialect has it.
    pub header: Option<VersionHeader>,
    /// Which packet it is.
    pub step: Step,
    /// All that follows the fields: the random bytes of a versioned packet, and what a game appends.
    pub padding: CowBits<'a>,
    /// The profile's prefix and suffix.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Framing::is_empty"))]
    pub framing: Framing<'a>,
}

impl<'a> Handshake<'a> {
    /// A packet with no ids, header or padding: whole, up to 5.0.
    #[inline]
    pub fn new(step: Step) -> Self {
        let restart = matches!(step, Step::RestartRequest | Step::RestartResponse { .. });
        Self {
            ids: None,
            restart,
            header: None,
            step,
            padding: CowBits::default(),
            framing: Framing::default(),
        }
    }

    /// Appends the datagram to `out`, which is left as it was after an error.
    pub fn encode(&self, cx: &Context, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        encode_framed(&self.framing, cx, out, |out| self.write(out, cx))
    }

    /// This packet, borrowing nothing.
    pub fn into_owned(self) -> Handshake<'static> {
        let Self { ids, restart, header, step, padding, framing } = self;
        Handshake {
            ids,
            restart,
            header,
            step,
            padding: padding.into_owned(),
            framing: framing.into_owned(),
        }
    }

    #[inline(always)]
    pub(crate) fn parse(
        s: Scope<'_, impl Tracer>,
        ids: Option<Ids>,
        body: Cursor<'a>,
    ) -> Result<Self, nom::Err<DecodeError>> {
        let format = s.cx.profile.handshake();
        let (i, restart) = when(format.has_restart(), s.flag("restart"))(body)?;
        let restart = restart == Some(true);
        let (padding, (header, step)) = match format.version() {
            Some(_) => {
                parse_versioned(s, i).map(|(i, (header, step))| (i, (Some(header), step)))?
            }
            None => parse_by_size(s, format, restart, i).map(|(i, step)| (i, (None, step)))?,
        };
        if !padding.is_empty() {
            s.report("padding", padding.offset()..padding.offset() + padding.len(), &padding);
        }
        Ok(Self {
            ids,
            restart,
            header,
            step,
            padding: padding.into(),
            framing: Framing::default(),
        })
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        const L: Layer = Layer::Handshake;
        let format = cx.profile.handshake();
        Prefix { ids: self.ids, handshake: true }.write(out, cx)?;
        L.put("restart", ensure(format.has_restart() || !self.restart, EncodeFault::NotInDialect))?;
        out.uint(self.restart.into(), format.has_restart().into());
        if let Some(header) =
            L.optional("versioned header", format.version().is_some(), self.header)?
        {
            let (has_checksum, has_features) = VersionHeader::layout(header.version, &cx.profile);
            L.put("version", ensure(header.version > 0, EncodeFault::NotInDialect))?;
            out.uint(
                u32::from_le_bytes([
                    header.min_version,
                    header.version,
                    self.step.row().0,
                    header.send_count,
                ])
                .into(),
                32,
            );
            if let Some(checksum) =
                L.optional("network version", has_checksum, header.network_version)?
            {
                out.uint(checksum.0.into(), 32);
            }
            if let Some(features) = L.optional("features", has_features, header.features)? {
                out.uint(features.0.into(), 16);
            }
        } else {
            let fits = is_valid_tail(self.padding.cursor(), self.restart, &cx.profile);
            L.put("padding", ensure(fits, EncodeFault::NotInDialect))?;
            L.put("step", self.check_implied_step(cx.sender))?;
        }
        if let Some(ticket) = self.step.ticket() {
            out.flag(ticket.secret_id);
            L.put("timestamp", ticket.timestamp.write(out, cx))?;
            L.put("cookie", ticket.cookie.write(out, cx))?;
        }
        if let Step::RestartResponse { original, .. } = self.step {
            L.put("original cookie", original.write(out, cx))?;
        }
        out.copy(self.padding.cursor());
        out.flag(true);
        Ok(())
    }

    /// With no type field, a step can be written only if a reader would infer the same one.
    #[inline]
    fn check_implied_step(&self, sender: Side) -> Result<(), EncodeFault> {
        match (self.step, self.step.ticket()) {
            (Step::RestartRequest | Step::RestartResponse { .. }, _) => {
                ensure(self.restart, EncodeFault::NotInDialect)
            }
            (step, Some(&ticket)) => {
                ensure(step == Step::implied(ticket, sender), EncodeFault::Ambiguous)
            }
            (_, None) => Err(EncodeFault::NotInDialect),
        }
    }
}

#[inline]
fn parse_restart_response<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Step> {
    let (i, ticket) = Ticket::parse(s, i)?;
    let (i, original) = s.read("original cookie")(i)?;
    Ok((i, Step::RestartResponse { ticket, original }))
}

/// Whether these bits may follow the cookie of an unversioned packet. A string states its own
/// length, so no other layout can be mistaken for it. Anything else needs `handshake-tail=any`.
#[inline]
fn is_valid_tail(tail: Cursor<'_>, restart: bool, profile: &Profile) -> bool {
    let is_string = |(text, length): (Cursor<'_>, u64)| {
        let units = i64::from(length as i32);
        units != 0 && text.len() as i64 == if units < 0 { -16 * units } else { 8 * units }
    };
    tail.is_empty()
        || (!restart && (profile.has_any_handshake_tail() || tail.uint(32).is_some_and(is_string)))
}

/// Up to 5.0 only the size tells the three layouts apart.
#[inline]
fn parse_by_size<'a>(
    s: Scope<'_, impl Tracer>,
    format: HandshakeFormat,
    restart: bool,
    i: Cursor<'a>,
) -> Parsed<'a, Step> {
    let ticket_bits = Ticket::bits(&s.cx.profile);
    let tail = i.split(ticket_bits).map(|(tail, _)| tail);
    match i.len() {
        0 if restart => Ok((i, Step::RestartRequest)),
        _ if tail.is_some_and(|tail| is_valid_tail(tail, restart, &s.cx.profile)) => {
            Ticket::parse(s, i).map(|(i, ticket)| (i, Step::implied(ticket, s.cx.sender)))
        }
        len if len == ticket_bits + Cookie::BITS && restart => parse_restart_response(s, i),
        len => {
            let flags_and_terminator = 2 + u32::from(format.has_restart());
            Err(s.error("size", i, DecodeFault::HandshakeSize(len as u32 + flags_and_terminator)))
        }
    }
}

#[inline(always)]
fn parse_versioned<'a>(
    s: Scope<'_, impl Tracer>,
    i: Cursor<'a>,
) -> Parsed<'a, (VersionHeader, Step)> {
    let (version_at, min_version) = s.read("minimum version")(i)?;
    let (type_at, version) = s.read("version")(version_at)?;
    if version == 0 {
        return Err(s.error("version", version_at, DecodeFault::Undefined(0)));
    }
    let (has_checksum, has_features) = VersionHeader::layout(version, &s.cx.profile);
    let (i, packet_type) = s.read::<u8>("packet type")(type_at)?;
    let (i, send_count) = s.read("send count")(i)?;
    let (i, network_version) = when(has_checksum, s.read("network version"))(i)?;
    let (i, features) = when(has_features, s.read("features"))(i)?;
    let (i, step) = match packet_type {
        0..=3 => map(
            #[inline(always)]
            |i| Ticket::parse(s, i),
            |ticket| match packet_type {
                0 => Step::Initial(ticket),
                1 => Step::Challenge(ticket),
                2 => Step::Response(ticket),
                _ => Step::Ack(ticket),
            },
        )(i)?,
        4 => (i, Step::RestartRequest),
        5 => parse_restart_response(s, i)?,
        6 => (i, Step::VersionUpgrade),
        other => return Err(s.error("packet type", type_at, DecodeFault::Undefined(other.into()))),
    };
    Ok((i, (VersionHeader { min_version, version, send_count, network_version, features }, step)))
}
