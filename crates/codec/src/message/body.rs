//! Every control message, with its parser and its writer.

use alloc::vec::Vec;

use nom::{Input, Parser, combinator::cond};

use super::{Hello, Login, MessageKind, Upgrade, Welcome};
use crate::bits::{self, BitBuf, Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{
    Guid, NetGuid, NetString, PlayerId, Wire, count, string_field, write_count,
};
use crate::{Context, EncodeError, EncodeFault, Layer, Parsed, Profile};

/// A control message as the stock engine defines it.
#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(tag = "type", deny_unknown_fields)
)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Message {
    /// The client's first message.
    Hello(Hello),
    /// The server lets the client in.
    Welcome(Welcome),
    /// The builds differ.
    Upgrade(Upgrade),
    /// The server asks for a Login. Nothing depends on the text.
    Challenge { challenge: NetString },
    /// How many bytes per second the client wants.
    Netspeed { rate: i32 },
    /// The client asks to be let in.
    Login(Login),
    /// A refusal, with its reason.
    Failure { reason: NetString },
    /// The client has loaded the map.
    Join,
    /// A split-screen player joins.
    JoinSplit { url: NetString, player_id: PlayerId },
    /// The client skips a package. Engines ignore it.
    Skip { guid: Guid },
    /// The client aborts a package. Engines ignore it.
    Abort { guid: Guid },
    /// The client has swapped the controller of a split-screen player, or if negative the main one.
    PCSwap { child: i32 },
    /// The client could not open an actor channel.
    ActorChannelFailure { channel: i32 },
    /// Text for the peer's log.
    DebugText { text: NetString },
    /// The server gives an object its id.
    NetGUIDAssign { guid: NetGuid, path: NetString },
    /// The server has seen something forbidden.
    SecurityViolation { reason: NetString },
    /// The game's own message.
    GameSpecific { subtype: u8, text: NetString },
    /// The server has a key; what follows is encrypted.
    EncryptionAck,
    /// An actor was destroyed. The body needs the package map, so it takes the rest of the bunch.
    DestructionInfo {
        #[cfg_attr(feature = "serde", serde(with = "crate::serde_forms::bits"))]
        body: BitBuf,
    },
    /// Why the sender is closing.
    CloseReason { reason: NetString },
    /// Subtype 0 sets the address to ping; 1 reports a failure.
    NetPing { subtype: u8, text: NetString },
    /// A beacon host answers Hello.
    BeaconWelcome,
    /// The client names the beacon that it wants.
    BeaconJoin { beacon_type: NetString, player_id: PlayerId },
    /// The id of the beacon's actor.
    BeaconAssignGUID { guid: NetGuid },
    /// The client has that id.
    BeaconNetGUIDAck { beacon_type: NetString },
    /// The client's Iris protocol for an object differs.
    IrisProtocolMismatch { handle: u64 },
    /// Iris failed on an object. The further handles are there from 5.7.
    IrisNetRefHandleError {
        error: u32,
        handle: u64,
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        handles: Option<Vec<u64>>,
    },
    /// As Join, for a player with no pawn.
    JoinNoPawn,
    /// As JoinSplit, for a player with no pawn.
    JoinNoPawnSplit { url: NetString, player_id: PlayerId },
    /// Iris failed on several objects; only in 5.6.
    IrisNetRefHandleErrorWithArray { error: u32, handle: u64, handles: Vec<u64> },
    /// A split-screen player leaves.
    CloseChildConnection { child: i32 },
    /// An id that the dialect lacks, or a body that cannot be read. Messages have no length, so
    /// this takes the rest of the bunch.
    Raw {
        id: u8,
        #[cfg_attr(feature = "serde", serde(with = "crate::serde_forms::bits"))]
        body: BitBuf,
    },
}

fn rest<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, BitBuf> {
    s.field("raw bits", nom::combinator::rest)
        .map(|body: Cursor<'_>| bits::copy(body.as_bits()))
        .parse(i)
}

fn handles<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Vec<u64>> {
    let (i, len) = s.field("handle count", |i| count(i, 64, s.cx))(i)?;
    nom::multi::count(s.read("handle"), len).parse(i)
}

/// The kind as which a message with this id and first bit is read; `None` if it stays raw.
fn typed_kind(id: u8, first_bit: Option<bool>, profile: &Profile) -> Option<MessageKind> {
    let kind = MessageKind::from_id(id).filter(|&kind| profile.has_message(kind))?;
    // The other id variants differ between builds with and without Iris.
    let unreadable = kind == MessageKind::BeaconAssignGUID
        && profile.has_beacon_id_variant()
        && first_bit != Some(true);
    (!unreadable).then_some(kind)
}

impl Message {
    /// Which message this is; `None` for a raw one.
    pub const fn kind(&self) -> Option<MessageKind> {
        macro_rules! same_name {
            ($($name:ident)*) => {
                match self {
                    $(Self::$name { .. } => Some(MessageKind::$name),)*
                    Self::Raw { .. } => None,
                }
            };
        }
        same_name! {
            Hello Welcome Upgrade Challenge Netspeed Login Failure Join JoinSplit Skip Abort
            PCSwap ActorChannelFailure DebugText NetGUIDAssign SecurityViolation GameSpecific
            EncryptionAck DestructionInfo CloseReason NetPing BeaconWelcome BeaconJoin
            BeaconAssignGUID BeaconNetGUIDAck IrisProtocolMismatch IrisNetRefHandleError
            JoinNoPawn JoinNoPawnSplit IrisNetRefHandleErrorWithArray CloseChildConnection
        }
    }

    /// The byte that leads the message.
    pub const fn id(&self) -> u8 {
        match (self, self.kind()) {
            (Self::Raw { id, .. }, _) => *id,
            (_, Some(kind)) => kind.id(),
            (_, None) => u8::MAX,
        }
    }

    /// The name of the kind, or `Raw`.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("Raw", MessageKind::name)
    }

    /// Whether the message runs to the end of its bunch.
    pub(crate) fn takes_the_rest(&self) -> bool {
        matches!(self, Self::Raw { .. } | Self::DestructionInfo { .. })
    }

    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        use MessageKind as K;
        let profile = &s.cx.profile;
        let (i, id) = s.read("id")(i)?;
        let Some(kind) = typed_kind(id, i.iter_elements().next(), profile) else {
            return rest(s, i).map(|(i, body)| (i, Self::Raw { id, body }));
        };
        let player = |name| (string_field(s, name), s.read("player id"));
        let tagged = || (s.read("subtype"), string_field(s, "text"));
        let iris = || (s.read("error"), s.read("handle"));
        match kind {
            K::Hello => Hello::parse(s, i).map(|(i, hello)| (i, Self::Hello(hello))),
            K::Welcome => Welcome::parse(s, i).map(|(i, welcome)| (i, Self::Welcome(welcome))),
            K::Upgrade => Upgrade::parse(s, i).map(|(i, upgrade)| (i, Self::Upgrade(upgrade))),
            K::Challenge => {
                string_field(s, "challenge").map(|challenge| Self::Challenge { challenge }).parse(i)
            }
            K::Netspeed => s.read("rate").map(|rate| Self::Netspeed { rate }).parse(i),
            K::Login => Login::parse(s, i).map(|(i, login)| (i, Self::Login(login))),
            K::Failure => string_field(s, "reason").map(|reason| Self::Failure { reason }).parse(i),
            K::Join => Ok((i, Self::Join)),
            K::JoinSplit => {
                player("url").map(|(url, player_id)| Self::JoinSplit { url, player_id }).parse(i)
            }
            K::Skip => s.read("guid").map(|guid| Self::Skip { guid }).parse(i),
            K::Abort => s.read("guid").map(|guid| Self::Abort { guid }).parse(i),
            K::PCSwap => s.read("child").map(|child| Self::PCSwap { child }).parse(i),
            K::ActorChannelFailure => {
                s.read("channel").map(|channel| Self::ActorChannelFailure { channel }).parse(i)
            }
            K::DebugText => string_field(s, "text").map(|text| Self::DebugText { text }).parse(i),
            K::NetGUIDAssign => (s.read("guid"), string_field(s, "path"))
                .map(|(guid, path)| Self::NetGUIDAssign { guid, path })
                .parse(i),
            K::SecurityViolation => {
                string_field(s, "reason").map(|reason| Self::SecurityViolation { reason }).parse(i)
            }
            K::GameSpecific => {
                tagged().map(|(subtype, text)| Self::GameSpecific { subtype, text }).parse(i)
            }
            K::EncryptionAck => Ok((i, Self::EncryptionAck)),
            K::DestructionInfo => rest(s, i).map(|(i, body)| (i, Self::DestructionInfo { body })),
            K::CloseReason => {
                string_field(s, "reason").map(|reason| Self::CloseReason { reason }).parse(i)
            }
            K::NetPing => tagged().map(|(subtype, text)| Self::NetPing { subtype, text }).parse(i),
            K::BeaconWelcome => Ok((i, Self::BeaconWelcome)),
            K::BeaconJoin => player("beacon type")
                .map(|(beacon_type, player_id)| Self::BeaconJoin { beacon_type, player_id })
                .parse(i),
            K::BeaconAssignGUID => {
                (cond(profile.has_beacon_id_variant(), s.read::<bool>("is guid")), s.read("guid"))
                    .map(|(_, guid)| Self::BeaconAssignGUID { guid })
                    .parse(i)
            }
            K::BeaconNetGUIDAck => string_field(s, "beacon type")
                .map(|beacon_type| Self::BeaconNetGUIDAck { beacon_type })
                .parse(i),
            K::IrisProtocolMismatch => {
                s.read("handle").map(|handle| Self::IrisProtocolMismatch { handle }).parse(i)
            }
            K::IrisNetRefHandleError => {
                (iris(), cond(profile.has_iris_error_array(), |i| handles(s, i)))
                    .map(|((error, handle), handles)| Self::IrisNetRefHandleError {
                        error,
                        handle,
                        handles,
                    })
                    .parse(i)
            }
            K::JoinNoPawn => Ok((i, Self::JoinNoPawn)),
            K::JoinNoPawnSplit => player("url")
                .map(|(url, player_id)| Self::JoinNoPawnSplit { url, player_id })
                .parse(i),
            K::IrisNetRefHandleErrorWithArray => (iris(), |i| handles(s, i))
                .map(|((error, handle), handles)| Self::IrisNetRefHandleErrorWithArray {
                    error,
                    handle,
                    handles,
                })
                .parse(i),
            K::CloseChildConnection => {
                s.read("child").map(|child| Self::CloseChildConnection { child }).parse(i)
            }
        }
    }

    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        const L: Layer = Layer::Message;
        let profile = &cx.profile;
        L.put(
            "id",
            ensure(
                self.kind().is_none_or(|kind| profile.has_message(kind)),
                EncodeFault::NotInDialect,
            ),
        )?;
        self.id().write(out, cx)?;
        macro_rules! put {
            ($($field:ident),*) => {{ $(L.put(stringify!($field), $field.write(out, cx))?;)* }};
        }
        match self {
            Self::Hello(hello) => hello.write(out, cx)?,
            Self::Welcome(welcome) => welcome.write(out, cx)?,
            Self::Upgrade(upgrade) => upgrade.write(out, cx)?,
            Self::Login(login) => login.write(out, cx)?,
            Self::Join | Self::EncryptionAck | Self::BeaconWelcome | Self::JoinNoPawn => {}
            Self::Challenge { challenge } => put!(challenge),
            Self::Netspeed { rate } => put!(rate),
            Self::Failure { reason }
            | Self::SecurityViolation { reason }
            | Self::CloseReason { reason } => put!(reason),
            Self::JoinSplit { url, player_id } | Self::JoinNoPawnSplit { url, player_id } => {
                put!(url, player_id)
            }
            Self::Skip { guid } | Self::Abort { guid } => put!(guid),
            Self::PCSwap { child } | Self::CloseChildConnection { child } => put!(child),
            Self::ActorChannelFailure { channel } => put!(channel),
            Self::DebugText { text } => put!(text),
            Self::NetGUIDAssign { guid, path } => put!(guid, path),
            Self::GameSpecific { subtype, text } | Self::NetPing { subtype, text } => {
                put!(subtype, text)
            }
            Self::BeaconJoin { beacon_type, player_id } => put!(beacon_type, player_id),
            Self::BeaconAssignGUID { guid } => {
                out.uint(1, profile.has_beacon_id_variant().into());
                put!(guid);
            }
            Self::BeaconNetGUIDAck { beacon_type } => put!(beacon_type),
            Self::IrisProtocolMismatch { handle } => put!(handle),
            Self::IrisNetRefHandleError { error, handle, handles } => {
                put!(error, handle);
                if let Some(handles) =
                    L.optional("handles", profile.has_iris_error_array(), handles.as_ref())?
                {
                    L.put("handles", write_handles(handles, out, cx))?;
                }
            }
            Self::IrisNetRefHandleErrorWithArray { error, handle, handles } => {
                put!(error, handle);
                L.put("handles", write_handles(handles, out, cx))?;
            }
            Self::DestructionInfo { body } => out.bits(body),
            Self::Raw { id, body } => {
                let typed = typed_kind(*id, body.first().map(|bit| *bit), profile);
                L.put("id", ensure(typed.is_none(), EncodeFault::Ambiguous))?;
                out.bits(body);
            }
        }
        Ok(())
    }
}

fn write_handles(handles: &[u64], out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
    write_count(out, handles.len(), cx)?;
    handles.iter().try_for_each(|handle| handle.write(out, cx))
}
