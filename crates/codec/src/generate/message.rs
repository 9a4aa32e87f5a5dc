use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::primitive::bytes;
use super::{any, bits, net_guid, one_in, pick, player_id, string, within};
use crate::message::{
    ControlMessage, Extra, Hello, Login, Message, MessageKind, Messages, Upgrade, Welcome,
};
use crate::primitive::{Encoding, Guid, NetString};
use crate::profile::ExtraType;
use crate::{Context, NetworkVersion, RuntimeFeatures};

/// A payload of the control channel: several messages, perhaps a raw one last, perhaps unread bits.
pub fn messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
    let count = pick(u, &[1, 1, 1, 2, 3, 4, 0]);
    let mut list: Vec<ControlMessage> = (0..count).map(|_| message(u, cx)).collect();
    // What takes the rest of the bunch can only come last, and vouches for one message before it.
    if let Some(open_ended) = list.iter().position(|message| message.body.takes_the_rest()) {
        list.truncate(open_ended + 1);
        if open_ended > 0 {
            // With these bits after it, the id cannot be the start of a string's length.
            let mut body = bits(u, 200);
            crate::bits::extend(&mut body, |out| out.uint(0x7f_ffff, 24));
            body.rotate_right(24);
            list.splice(1.., [Message::Raw { id: within(u, 35..=255), body }.into()]);
        }
        return list.into_iter().collect();
    }
    // With an odd first number, an Abort cannot be taken for a string that a game has added.
    if let [_, .., ControlMessage { body: Message::Abort { guid }, .. }] = &mut list[..] {
        guid.0[0] |= 1;
    }
    // Fewer bits than an id are never a message.
    let unread = if list.len() == 1 && one_in(u, 8) { bits(u, 7) } else { Default::default() };
    Messages { list, unread }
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

/// A message of this kind, which encodes if the dialect has the kind.
pub fn message_of_kind(
    u: &mut Unstructured<'_>,
    kind: MessageKind,
    cx: &Context,
) -> ControlMessage {
    ControlMessage {
        body: body(u, kind, cx),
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
