//! The codec's typed values, as the fields that the reference codec gives.
//!
//! Nothing here encodes. Each value is taken from the named field or the accessor that a user
//! would read, so that a field which holds another's bits shows as a difference.

use uewire_codec::actor::{ActorBunch, Exports, ObjectRef};
use uewire_codec::bits::{BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelKind};
use uewire_codec::handshake::{Handshake, Step, Timestamp};
use uewire_codec::message::{ControlMessage, Extra, Message, Messages};
use uewire_codec::packet::{FrameTime, Packet, PacketInfo, Record};
use uewire_codec::primitive::{Encoding, Guid, Name, NetStr, PlayerId, Subsystem};
use uewire_codec::{Context, Datagram, Ids, Opaque};

use crate::reference::{Fields, Value};

/// Builds a structure, leaving out the fields that are absent.
#[derive(Default)]
pub struct Builder(Fields);

impl Builder {
    pub fn set(&mut self, name: &'static str, value: impl Into<Option<Value>>) -> &mut Self {
        self.0.extend(value.into().map(|value| (name, value)));
        self
    }

    pub fn number(&mut self, name: &'static str, value: impl Into<i128>) -> &mut Self {
        self.set(name, number(value))
    }

    pub fn finish(&mut self) -> Value {
        Value::Fields(std::mem::take(&mut self.0))
    }
}

pub fn number(value: impl Into<i128>) -> Value {
    Value::Number(value.into())
}

pub fn raw(bits: &Bits) -> Value {
    bits.into()
}

fn bytes(bytes: &[u8]) -> Value {
    raw(Bits::from_slice(bytes))
}

pub fn list<T>(items: impl IntoIterator<Item = T>, describe: impl FnMut(T) -> Value) -> Value {
    Value::List(items.into_iter().map(describe).collect())
}

pub fn datagram(datagram: &Datagram<'_>, cx: &Context) -> Value {
    let out = &mut Builder::default();
    out.set("prefix", bytes(datagram.framing().prefix()));
    out.set("suffix", bytes(datagram.framing().suffix()));
    let ids: Option<Ids> = match datagram {
        Datagram::Handshake(it) => handshake(it, out),
        Datagram::Packet(it) => packet(it, cx, out),
        Datagram::Opaque(it) => opaque(it, cx, out),
    };
    out.set("session_id", ids.map(|ids| number(ids.session())));
    out.set("client_id", ids.map(|ids| number(ids.client())));
    out.finish()
}

fn opaque(opaque: &Opaque<'_>, cx: &Context, out: &mut Builder) -> Option<Ids> {
    if cx.profile.is_opaque() {
        out.set("kind", Value::Word("opaque")).set("bits", raw(&opaque.bits));
    } else {
        let (flags, bits) = opaque.bits.split_at(cx.profile.handler_bits() as usize);
        out.set("kind", Value::Word("wrapped")).set("bits", raw(bits));
        out.number("handler_flags", flags.iter_ones().map(|at| 1_u32 << at).sum::<u32>());
    }
    opaque.ids
}

fn handshake(handshake: &Handshake<'_>, out: &mut Builder) -> Option<Ids> {
    out.set("kind", Value::Word("handshake")).number("restart", handshake.restart);
    let step = match handshake.step {
        Step::Initial(_) => "initial",
        Step::Challenge(_) => "challenge",
        Step::Response(_) => "response",
        Step::Ack(_) => "ack",
        Step::RestartRequest => "restart_request",
        Step::RestartResponse { original, .. } => {
            out.set("original_cookie", bytes(&original.0));
            "restart_response"
        }
        Step::VersionUpgrade => "version_upgrade",
        _ => "a step that the comparison does not know",
    };
    assert_eq!(handshake.step.name(), step);
    out.set("step", Value::Word(step));
    if let Some(ticket) = handshake.step.ticket() {
        out.number("secret_id", ticket.secret_id).set("cookie", bytes(&ticket.cookie.0));
        match ticket.timestamp {
            Timestamp::F32(seconds) => out.number("timestamp32", seconds.to_bits()),
            Timestamp::F64(seconds) => out.number("timestamp64", seconds.to_bits()),
        };
    }
    if let Some(header) = handshake.header {
        out.number("min_version", header.min_version).number("version", header.version);
        out.number("send_count", header.send_count);
        out.set("network_version", header.network_version.map(|it| number(it.0)));
        out.set("features", header.features.map(|it| number(it.0)));
    }
    if handshake.header.is_some() || !handshake.padding.is_empty() {
        out.set("padding", raw(&handshake.padding));
    }
    handshake.ids
}

fn packet(packet: &Packet<'_>, cx: &Context, out: &mut Builder) -> Option<Ids> {
    let header = &packet.header;
    out.set("kind", Value::Word("packet")).number("seq", header.seq.get());
    out.number("terminator_gap", packet.terminator_gap);
    let extra_bits = (0..cx.profile.header_bits()).map(|at| header.extra_bits >> at & 1 == 1);
    out.set("header_bits", Value::Bits(extra_bits.collect()));
    if let Some(feedback) = header.feedback {
        // Bit i of the wire's history is the packet i places before the acked one.
        let length = 32 * feedback.history.words().len();
        let history: BitBuf = (0..length).map(|age| feedback.history.delivered(age)).collect();
        let words: Vec<u8> =
            feedback.history.words().iter().flat_map(|it| it.to_le_bytes()).collect();
        assert_eq!(history.as_raw_slice(), words, "the history's words and `delivered` differ");
        assert!((length..length + 64).all(|age| !feedback.history.delivered(age)));
        out.number("acked", feedback.acked.get()).set("history", Value::Bits(history));
        match feedback.info {
            PacketInfo::Rate { frame_time: time, incoming_kibps } => {
                frame_time(time, out.number("kib_per_second", incoming_kibps));
            }
            PacketInfo::Clock { jitter_clock, frame_time: time } => {
                frame_time(time, out.number("jitter_clock", jitter_clock));
            }
            _ => {}
        }
    }
    out.set("records", list(packet.records.iter(), |it| record(&it, cx)));
    packet.ids
}

fn frame_time(time: FrameTime, out: &mut Builder) {
    out.number("has_frame_time", time != FrameTime::Absent);
    if let FrameTime::Millis(millis) = time {
        out.number("frame_time", millis);
    }
}

fn record(record: &Record<'_>, cx: &Context) -> Value {
    let out = &mut Builder::default();
    match record {
        Record::Ack(ack) => {
            out.number("acked", ack.seq.get()).number("kib_per_second", ack.incoming_kibps);
            frame_time(ack.frame_time, out);
        }
        Record::Bunch(it) => bunch(it, cx, out),
    }
    out.finish()
}

fn bunch(bunch: &Bunch<'_>, cx: &Context, out: &mut Builder) {
    let partial = bunch.partial.unwrap_or_default();
    out.number("open_or_close", bunch.open || bunch.close.is_some() || bunch.idle_control)
        .number("open", bunch.open)
        .number("close", bunch.close.is_some())
        .set("close_reason", bunch.close.map(|reason| number(reason.0)))
        .number("paused", bunch.paused)
        .number("reliable", bunch.reliable.is_some())
        .number("channel", bunch.channel.0)
        .number("bunch_bits", bunch.extra_flags)
        .number("exports", bunch.exports)
        .number("must_be_mapped", bunch.must_be_mapped)
        .number("partial", bunch.partial.is_some())
        .set("reliable_seq", bunch.reliable.map(|seq| number(seq.get())))
        .number("first", partial.first)
        .number("ends_custom_exports", partial.ends_custom_exports)
        .number("last", partial.last)
        .set("payload", raw(&bunch.payload));
    let named = |index: u32| name(&Name::Hardcoded(index));
    match (&bunch.kind, cx.profile.has_channel_names()) {
        (None, _) => out,
        (Some(ChannelKind::Control), false) => out.number("type", 1),
        (Some(ChannelKind::Actor), false) => out.number("type", 2),
        (Some(ChannelKind::Voice), false) => out.number("type", 4),
        (Some(ChannelKind::Type(other)), _) => out.number("type", *other),
        (Some(ChannelKind::Control), true) => out.set("name", named(255)),
        (Some(ChannelKind::Actor), true) => out.set("name", named(102)),
        (Some(ChannelKind::Voice), true) => out.set("name", named(256)),
        (Some(ChannelKind::Name(other)), _) => out.set("name", name(other)),
    };
}

pub fn string(string: &NetStr<'_>) -> Value {
    let bytes = string.units();
    if string.encoding() == Encoding::Utf16 {
        Value::Wide(bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect())
    } else {
        Value::Narrow(bytes.into_iter().map(u16::from).collect())
    }
}

pub fn name(name: &Name<'_>) -> Value {
    let out = &mut Builder::default();
    match name {
        Name::Hardcoded(index) => out.number("index", *index),
        Name::Text { text, number } => out.set("text", string(text)).number("number", *number),
    }
    .finish()
}

pub fn guid(guid: &Guid) -> Value {
    list(guid.0, number)
}

pub fn player_id(id: &PlayerId) -> Value {
    let with_subsystem = |out: &mut Builder, subsystem: &Subsystem, low_flags: u8| {
        match subsystem {
            Subsystem::Number(index) => out.number("flags", index << 3 | low_flags),
            Subsystem::Named(name) => {
                out.number("flags", 31 << 3 | low_flags).set("subsystem_name", string(name))
            }
        }
        .finish()
    };
    let out = &mut Builder::default();
    match id {
        PlayerId::Sized { size, text } => {
            out.number("size", *size).set("text", text.as_ref().map(string)).finish()
        }
        PlayerId::Empty { spare } => out.number("flags", spare << 2 | 3).finish(),
        PlayerId::Packed { subsystem, odd, bytes: digits } => {
            with_subsystem(out.set("bytes", bytes(digits)), subsystem, u8::from(*odd) << 2 | 1)
        }
        PlayerId::Text { subsystem, spare, text } => {
            with_subsystem(out.set("text", string(text)), subsystem, spare << 1)
        }
        PlayerId::Account { services, bytes: id } => {
            out.number("flags", 0xf1).number("services", *services).set("bytes", bytes(id)).finish()
        }
        _ => Value::Word("a player id that the comparison does not know"),
    }
}

pub fn messages(messages: &Messages) -> Value {
    let out = &mut Builder::default();
    out.set("messages", list(&messages.list, message)).set("unread", raw(&messages.unread)).finish()
}

fn message(message: &ControlMessage) -> Value {
    let out = &mut Builder::default();
    out.number("id", message.body.id()).set("type", Value::Word(message.body.name()));
    match &message.body {
        Message::Raw { body, .. } | Message::DestructionInfo { body } => out.set("raw", raw(body)),
        body => out.set("fields", stock_fields(body)).set("extras", list(&message.extra, extra)),
    }
    .finish()
}

/// A message's fields, in the order of the spec's table.
fn stock_fields(body: &Message) -> Value {
    use Message as M;
    let array = |handles: &Vec<u64>| list(handles.iter().copied(), number);
    let mut fields = match body {
        M::Hello(it) => vec![number(it.little_endian), number(it.network_version.0)],
        M::Welcome(it) => vec![string(&it.map), string(&it.game_mode), string(&it.redirect_url)],
        M::Upgrade(it) => vec![number(it.network_version.0)],
        M::Login(it) => vec![string(&it.response), string(&it.url), player_id(&it.player_id)],
        M::Join | M::EncryptionAck | M::BeaconWelcome | M::JoinNoPawn => vec![],
        M::Challenge { challenge: text }
        | M::Failure { reason: text }
        | M::DebugText { text }
        | M::SecurityViolation { reason: text }
        | M::CloseReason { reason: text }
        | M::BeaconNetGUIDAck { beacon_type: text } => vec![string(text)],
        M::Netspeed { rate: value }
        | M::PCSwap { child: value }
        | M::ActorChannelFailure { channel: value }
        | M::CloseChildConnection { child: value } => vec![number(*value)],
        M::JoinSplit { url: text, player_id: id }
        | M::JoinNoPawnSplit { url: text, player_id: id }
        | M::BeaconJoin { beacon_type: text, player_id: id } => vec![string(text), player_id(id)],
        M::Skip { guid: id } | M::Abort { guid: id } => vec![guid(id)],
        M::NetGUIDAssign { guid, path } => vec![number(guid.0), string(path)],
        M::GameSpecific { subtype, text } | M::NetPing { subtype, text } => {
            vec![number(*subtype), string(text)]
        }
        M::BeaconAssignGUID { guid } => vec![number(guid.0)],
        M::IrisProtocolMismatch { handle } => vec![number(*handle)],
        M::IrisNetRefHandleError { error, handle, .. } => vec![number(*error), number(*handle)],
        M::IrisNetRefHandleErrorWithArray { error, handle, handles } => {
            vec![number(*error), number(*handle), array(handles)]
        }
        _ => vec![Value::Word("a message that the comparison does not know")],
    };
    // The fields that only some dialects have all come last.
    match body {
        M::Hello(it) => {
            fields.extend(it.encryption_token.as_ref().map(string));
            fields.extend(it.features.map(|features| number(features.0)));
        }
        M::Upgrade(it) => fields.extend(it.features.map(|features| number(features.0))),
        M::Login(it) => fields.extend(it.platform.as_ref().map(string)),
        M::IrisNetRefHandleError { handles, .. } => fields.extend(handles.as_ref().map(array)),
        _ => {}
    }
    Value::List(fields)
}

fn extra(extra: &Extra) -> Value {
    match extra {
        Extra::Flag(value) => number(*value),
        Extra::U8(value) => number(*value),
        Extra::U16(value) => number(*value),
        Extra::U32(value) => number(*value),
        Extra::U64(value) => number(*value),
        Extra::I32(value) => number(*value),
        Extra::String(value) => string(value),
        Extra::Guid(value) => guid(value),
        Extra::PlayerId(value) => player_id(value),
        _ => Value::Word("a field that the comparison does not know"),
    }
}

pub fn object(reference: &ObjectRef) -> Value {
    let out = &mut Builder::default();
    out.number("id", reference.guid.0).set("flags", reference.flags.map(number));
    if let Some(path) = &reference.path {
        out.set("outer", object(&path.outer)).set("name", string(&path.name));
        out.set("checksum", path.checksum.map(number));
    }
    out.finish()
}

pub fn exports(exports: &Exports) -> Value {
    let out = &mut Builder::default();
    match &exports.objects {
        Some(objects) => out.set("objects", list(objects, object)).set("rest", raw(&exports.rest)),
        None => out.set("layouts", raw(&exports.rest)).set("rest", bytes(&[])),
    }
    .finish()
}

pub fn actor_start(start: &ActorBunch<'_>) -> Builder {
    let mut out = Builder::default();
    out.set("objects", start.exports.as_ref().map(|objects| list(objects, object)));
    out.set("ids", start.must_be_mapped.as_ref().map(|ids| list(ids, |id| number(id.0))));
    if let Some(opening) = &start.opening {
        out.set("actor", object(&opening.actor));
        out.set("archetype", opening.archetype.as_ref().map(object));
        out.set("level", opening.level.as_ref().map(object));
    }
    out
}
