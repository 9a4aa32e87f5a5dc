use alloc::string::String;
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::primitive::bytes;
use super::{any, awkward, bits, net_guid, one_in, pick, plausible, player_id, string, within};
use crate::bits::BitBuf;
use crate::message::{
    ControlMessage, Extra, Hello, Login, Message, MessageKind, Messages, Upgrade, Welcome,
};
use crate::message_table::control_messages;
use crate::primitive::{Encoding, Guid, NetGuid, NetString, PlayerId, Wire};
use crate::profile::ExtraType;
use crate::{Context, NetworkVersion, RuntimeFeatures};

/// A payload of the control channel: several messages, perhaps a raw one last, perhaps unread bits.
pub fn messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
    let messages = any_messages(u, cx);
    if messages.encode(cx).is_ok() {
        return messages;
    }
    let payload = messages.concatenate(cx).ok();
    payload.and_then(|bits| Messages::decode(&bits, cx).ok()).unwrap_or_default()
}

/// Any messages of the dialect in any order, and any bits after them. Since messages have no length,
/// some such payloads would read back as others, and the writer must refuse those.
pub fn any_messages(u: &mut Unstructured<'_>, cx: &Context) -> Messages {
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
        body: typical.unwrap_or_else(|| body(u, kind, false, cx)),
        extra: cx.profile.extras(kind).map(|ty| extra(u, ty, cx)).collect(),
    }
}

/// A message that the context's sender may send, with [awkward](awkward::awkward_string) values.
pub fn awkward_message(u: &mut Unstructured<'_>, cx: &Context) -> ControlMessage {
    let may_send = |kind: &MessageKind| {
        cx.profile.has_message(*kind) && kind.sender() != Some(cx.sender.peer())
    };
    let kinds: Vec<MessageKind> = MessageKind::ALL.iter().copied().filter(may_send).collect();
    // The messages of a login have the lowest ids, and every handler has code for them.
    let kind = if any(u) { pick(u, &kinds) } else { pick(u, &kinds[..4]) };
    ControlMessage::new(body(u, kind, true, cx), &cx.profile)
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

/// A type that the table of control messages may give to a field.
trait Generate: Sized {
    /// Any value that the wire can hold.
    fn any(u: &mut Unstructured<'_>, cx: &Context) -> Self;

    /// A value that handlers tend to get wrong.
    fn awkward(u: &mut Unstructured<'_>, cx: &Context) -> Self {
        Self::any(u, cx)
    }
}

macro_rules! generators {
    (|$u:ident, $cx:ident| $($ty:ty: $any:expr $(, awkward $awkward:expr)?;)*) => {$(
        #[allow(unused_variables, reason = "not every type depends on the context")]
        impl Generate for $ty {
            fn any($u: &mut Unstructured<'_>, $cx: &Context) -> Self {
                $any
            }

            $(fn awkward($u: &mut Unstructured<'_>, $cx: &Context) -> Self {
                $awkward
            })?
        }
    )*};
}

generators! { |u, cx|
    u8: any(u), awkward pick(u, &[0, 1, 2, 127, 128, u8::MAX]);
    u32: any(u), awkward pick(u, &[0, 1 << 31, u32::MAX]);
    u64: any(u), awkward pick(u, &[0, 1 << 53, 1 << 63, u64::MAX]);
    i32: any(u), awkward pick(u, &[0, 1, -1, 65_536, i32::MAX, i32::MIN]);
    Guid: Guid(any(u));
    NetGuid: net_guid(u, cx);
    NetString: string(u, cx), awkward awkward::awkward_string(u, cx);
    PlayerId: player_id(u, cx), awkward awkward::player_id(u, &cx.profile);
    BitBuf: bits(u, 200);
    Vec<u64>: (0..within(u, 0..=3_u8)).map(|_| any(u)).collect();
    Option<Vec<u64>>: cx.profile.has_iris_error_array().then(|| Vec::any(u, cx));
    Hello: hello(u, string, cx), awkward hello(u, awkward::awkward_string, cx);
    Welcome: welcome(u, string, cx), awkward welcome(u, awkward::awkward_string, cx);
    Upgrade: Upgrade::new(NetworkVersion(any(u)), RuntimeFeatures(any(u)), &cx.profile);
    Login: login(u, cx), awkward awkward::awkward_login(u, &cx.profile);
}

type Strings = fn(&mut Unstructured<'_>, &Context) -> NetString;

fn hello(u: &mut Unstructured<'_>, string: Strings, cx: &Context) -> Hello {
    Hello {
        little_endian: pick(u, &[1, 1, 0, 2]),
        network_version: NetworkVersion(any(u)),
        encryption_token: cx.profile.has_encryption_token().then(|| string(u, cx)),
        features: cx.profile.has_runtime_features().then(|| RuntimeFeatures(any(u))),
    }
}

fn welcome(u: &mut Unstructured<'_>, string: Strings, cx: &Context) -> Welcome {
    Welcome { map: string(u, cx), game_mode: string(u, cx), redirect_url: string(u, cx) }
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

fn field<T: Generate>(u: &mut Unstructured<'_>, is_awkward: bool, cx: &Context) -> T {
    if is_awkward { T::awkward(u, cx) } else { T::any(u, cx) }
}

macro_rules! define_body {
    ($(
        $(#[$doc:meta])* $id:literal $alias:literal $name:ident
        $(($whole:ident: $whole_ty:ty))? $({ $($(#[$form:meta])* $field:ident: $ty:ty),* })?,
        $sender:expr, $releases:expr;
    )*) => {
        fn body(u: &mut Unstructured<'_>, kind: MessageKind, is_awkward: bool, cx: &Context) -> Message {
            match kind {
                $(MessageKind::$name => Message::$name
                    $((field::<$whole_ty>(u, is_awkward, cx)))?
                    $({ $($field: field(u, is_awkward, cx)),* })?,)*
            }
        }
    };
}

control_messages!(define_body);
