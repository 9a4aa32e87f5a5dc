use alloc::string::String;
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::primitive::bytes;
use super::{any, bits, net_guid, one_in, pick, plausible, player_id, string, within};
use crate::bits::BitBuf;
use crate::message::{
    ControlMessage, Extra, Hello, Login, Message, MessageKind, Messages, Upgrade, Welcome,
};
use crate::primitive::{Encoding, Guid, NetString, Wire};
use crate::profile::ExtraType;
use crate::{Context, NetworkVersion, RuntimeFeatures};

/// A payload of the control channel: several messages, perhaps a raw one last, perhaps unread bits.
pub fn messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
    unambiguous(any_messages(u, cx), cx)
}

/// Any messages of the dialect in any order, and any bits after them. Since messages have no length,
/// some such payloads would read back as others, and the writer must refuse those.
pub(crate) fn any_messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
    let count = pick(u, &[1, 1, 1, 2, 3, 4, 0]);
    let mut messages: Messages = (0..count).map(|_| message(u, cx)).collect();
    match within(u, 0..=7_u8) {
        5 => messages.list.push(Message::Raw { id: any(u), body: bits(u, 40) }.into()),
        6 => messages.unread = bits(u, 200),
        7 => {
            let look_alike = string_as_messages(u, cx);
            messages.list.extend(look_alike.list);
            messages.unread = look_alike.unread;
        }
        _ => {}
    }
    messages
}

/// The messages that have the same bits as a string. Its length is taken for the first id.
fn string_as_messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
    let first = within(u, 0..=MessageKind::ALL.len() - 1);
    let must_read_whole = !one_in(u, 2);
    let letter = char::from(within(u, b' '..=b'~'));
    let mut look_alikes = MessageKind::ALL[first..].iter().filter_map(|kind| {
        let text: String = (1..kind.id()).map(|_| letter).collect();
        let mut payload = BitBuf::new();
        crate::bits::extend(&mut payload, |out| NetString::new(&text).write(out, cx)).ok()?;
        Messages::decode(&payload, cx).ok()
    });
    // Few strings read to their end as typed messages, and those are the hardest to tell apart.
    let reads_whole = |messages: &Messages| {
        messages.unread.is_empty() && !messages.list.iter().any(|it| it.body.takes_the_rest())
    };
    look_alikes.find(|messages| !must_read_whole || reads_whole(messages)).unwrap_or_default()
}

/// `messages` if the writer takes them, or else what their bits read as.
pub(crate) fn unambiguous(messages: Messages, cx: &Context) -> Messages {
    if messages.encode(cx).is_ok() {
        return messages;
    }
    messages
        .concatenate(cx)
        .ok()
        .and_then(|bits| Messages::decode(&bits, cx).ok())
        .unwrap_or_default()
}

/// Any one message of the dialect, whichever side should send it, or a raw one.
pub fn message(u: &mut Unstructured<'_>, cx: &Context) -> ControlMessage {
    let id = if one_in(u, 16) { any(u) } else { within(u, 0..=35) };
    match MessageKind::from_id(id).filter(|&kind| cx.profile.has_message(kind)) {
        Some(MessageKind::BeaconAssignGUID) if cx.profile.has_beacon_id_variant() && any(u) => {
            let mut body = bits(u, 80);
            body.insert(0, false);
            Message::Raw { id, body }.into()
        }
        Some(kind) => message_of_kind(u, kind, cx),
        None => Message::Raw { id, body: bits(u, 400) }.into(),
    }
}

/// A message of this kind, which encodes if the dialect has the kind. Half of those of a login have
/// plausible values.
pub fn message_of_kind(
    u: &mut Unstructured<'_>,
    kind: MessageKind,
    cx: &Context,
) -> ControlMessage {
    let typical = any::<bool>(u).then(|| plausible::body(u, kind, cx)).flatten();
    ControlMessage {
        body: typical.unwrap_or_else(|| body(u, kind, cx)),
        extra: cx.profile.extras(kind).map(|ty| extra(u, ty, cx)).collect(),
    }
}

fn extra(u: &mut Unstructured<'_>, ty: ExtraType, cx: &Context) -> Extra {
    match ty {
        ExtraType::Flag => Extra::Flag(any(u)),
        ExtraType::U8 => Extra::U8(any(u)),
        ExtraType::U16 => Extra::U16(any(u)),
        ExtraType::U32 => Extra::U32(any(u)),
        ExtraType::U64 => Extra::U64(any(u)),
        ExtraType::I32 => Extra::I32(any(u)),
        ExtraType::String => Extra::String(string(u, cx)),
        ExtraType::Guid => Extra::Guid(Guid(any(u))),
        ExtraType::PlayerId => Extra::PlayerId(player_id(u, cx)),
    }
}

fn login(u: &mut Unstructured<'_>, cx: &Context) -> Login {
    let url = match (cx.profile.has_login_url_bytes(), any(u)) {
        (_, false) => Login::new(&super::text(u), &cx.profile).url,
        (false, true) => string(u, cx),
        (true, true) => {
            let len = within(u, 0..=1100.min(cx.limits.elements as usize));
            NetString::from_units(Encoding::Utf8, bytes(u, len)).unwrap_or_default()
        }
    };
    let platform = cx.profile.has_login_platform().then(|| string(u, cx));
    Login { response: string(u, cx), url, player_id: player_id(u, cx), platform }
}

fn body(u: &mut Unstructured<'_>, kind: MessageKind, cx: &Context) -> Message {
    use {Message as M, MessageKind as K};
    let profile = &cx.profile;
    let handles =
        |u: &mut Unstructured<'_>| (0..within(u, 0..=3_u8)).map(|_| any(u)).collect::<Vec<u64>>();
    match kind {
        K::Hello => M::Hello(Hello {
            little_endian: pick(u, &[1, 1, 0, 2]),
            network_version: NetworkVersion(any(u)),
            encryption_token: profile.has_encryption_token().then(|| string(u, cx)),
            features: profile.has_runtime_features().then(|| RuntimeFeatures(any(u))),
        }),
        K::Welcome => M::Welcome(Welcome {
            map: string(u, cx),
            game_mode: string(u, cx),
            redirect_url: string(u, cx),
        }),
        K::Upgrade => {
            M::Upgrade(Upgrade::new(NetworkVersion(any(u)), RuntimeFeatures(any(u)), profile))
        }
        K::Challenge => M::Challenge { challenge: string(u, cx) },
        K::Netspeed => M::Netspeed { rate: any(u) },
        K::Login => M::Login(login(u, cx)),
        K::Failure => M::Failure { reason: string(u, cx) },
        K::Join => M::Join,
        K::JoinSplit => M::JoinSplit { url: string(u, cx), player_id: player_id(u, cx) },
        K::Skip => M::Skip { guid: Guid(any(u)) },
        K::Abort => M::Abort { guid: Guid(any(u)) },
        K::PCSwap => M::PCSwap { child: any(u) },
        K::ActorChannelFailure => M::ActorChannelFailure { channel: any(u) },
        K::DebugText => M::DebugText { text: string(u, cx) },
        K::NetGUIDAssign => M::NetGUIDAssign { guid: net_guid(u, cx), path: string(u, cx) },
        K::SecurityViolation => M::SecurityViolation { reason: string(u, cx) },
        K::GameSpecific => M::GameSpecific { subtype: any(u), text: string(u, cx) },
        K::EncryptionAck => M::EncryptionAck,
        K::DestructionInfo => M::DestructionInfo { body: bits(u, 200) },
        K::CloseReason => M::CloseReason { reason: string(u, cx) },
        K::NetPing => M::NetPing { subtype: any(u), text: string(u, cx) },
        K::BeaconWelcome => M::BeaconWelcome,
        K::BeaconJoin => M::BeaconJoin { beacon_type: string(u, cx), player_id: player_id(u, cx) },
        K::BeaconAssignGUID => M::BeaconAssignGUID { guid: net_guid(u, cx) },
        K::BeaconNetGUIDAck => M::BeaconNetGUIDAck { beacon_type: string(u, cx) },
        K::IrisProtocolMismatch => M::IrisProtocolMismatch { handle: any(u) },
        K::IrisNetRefHandleError => M::IrisNetRefHandleError {
            error: any(u),
            handle: any(u),
            handles: profile.has_iris_error_array().then(|| handles(u)),
        },
        K::JoinNoPawn => M::JoinNoPawn,
        K::JoinNoPawnSplit => {
            M::JoinNoPawnSplit { url: string(u, cx), player_id: player_id(u, cx) }
        }
        K::IrisNetRefHandleErrorWithArray => {
            M::IrisNetRefHandleErrorWithArray { error: any(u), handle: any(u), handles: handles(u) }
        }
        K::CloseChildConnection => M::CloseChildConnection { child: any(u) },
    }
}
