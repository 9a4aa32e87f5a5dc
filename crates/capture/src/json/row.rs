//! The keys of a row.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uewire_codec::cookie::Cookie;
use uewire_codec::packet::{AckHistory, FrameTime, PacketInfo, Record};
use uewire_codec::{Datagram, NetworkVersion, PacketSeq, Profile, RuntimeFeatures, Side};
use uewire_proto::observer::Observation;

use super::bunch::BunchKeys;
use super::{is_default, message};
use crate::Row;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Handshake,
    Packet,
    Opaque,
    #[default]
    Undecoded,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AckKeys {
    pub seq: PacketSeq,
    #[serde(default)]
    pub frame_time: FrameTime,
    #[serde(default)]
    pub incoming_kibps: u32,
    /// How many bunches stand before it.
    #[serde(default)]
    pub after: usize,
}

/// Declares keys that are left out when they hold nothing.
macro_rules! line {
    ($($(#[$doc:meta])* $key:ident: $ty:ty,)*) => {
        #[derive(Debug, Default, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct Line {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$ty>,)*
        }
    };
}

line! {
    n: Value,
    conversation: Value,
    frame: Value,
    time: Value,
    duplicate_of: Value,
    from: Side,
    engine: Profile,
    kind: Kind,
    error: String,
    hex: String,
    proxy_header: String,
    prefix: String,
    suffix: String,
    session_id: u8,
    client_id: u8,

    step: String,
    restart: bool,
    min_version: u8,
    version: u8,
    send_count: u8,
    network_version: NetworkVersion,
    features: RuntimeFeatures,
    secret_id: u8,
    timestamp: f64,
    /// In place of a `timestamp` that JSON has no number for.
    timestamp_bits: String,
    cookie: Cookie,
    original_cookie: Cookie,
    padding: String,
    padding_bits: usize,

    seq: PacketSeq,
    acked: PacketSeq,
    history: AckHistory,
    header_bits: String,
    info: PacketInfo,
    terminator_gap: u8,
    acks: Vec<AckKeys>,
    bunches: Vec<BunchKeys>,
    messages: Vec<Map<String, Value>>,
    /// A checksum of the messages that no bunch of this row holds whole, by which an edit is noticed.
    joined_crc: u32,
    actors: Value,
    problems: Vec<String>,
}

impl Line {
    pub fn new(row: &Row<'_>) -> Self {
        let mut line = Self {
            n: Some(row.n.into()),
            from: Some(row.cx.sender),
            engine: Some(row.cx.profile),
            ..Self::default()
        };
        line.duplicate_of =
            row.duplicate_of.filter(|_| row.conversation.ends.is_some()).map(Value::from);
        if row.conversation.ends.is_some() {
            (line.conversation, line.frame) =
                (Some(row.conversation.id.0.into()), Some(row.captured.frame.into()));
            line.time = row.captured.time.map(|time| (time.as_nanos() as f64 / 1e9).into());
        }
        let (kind, ids) = match &row.datagram {
            Ok(Datagram::Handshake(packet)) => {
                line.set_handshake(packet);
                (Kind::Handshake, packet.ids)
            }
            Ok(Datagram::Packet(packet)) => {
                line.set_packet(packet, row);
                (Kind::Packet, packet.ids)
            }
            Ok(Datagram::Opaque(_)) => (Kind::Opaque, None),
            Err(_) => (Kind::Undecoded, None),
        };
        line.kind = Some(kind);
        // The `hex` of the other kinds holds their framing.
        if let (Kind::Handshake | Kind::Packet, Ok(datagram)) = (kind, &row.datagram) {
            let as_hex = |bytes: &[u8]| (!bytes.is_empty()).then(|| hex::encode(bytes));
            line.proxy_header = as_hex(&row.captured.bytes[..row.proxy_header_len]);
            line.prefix = as_hex(datagram.framing().prefix());
            line.suffix = as_hex(datagram.framing().suffix());
        }
        line.error = row.datagram.as_ref().err().map(ToString::to_string);
        line.hex = matches!(kind, Kind::Opaque | Kind::Undecoded)
            .then(|| hex::encode(&row.captured.bytes));
        (line.session_id, line.client_id) = ids.map(|ids| (ids.session(), ids.client())).unzip();
        line
    }

    fn set_packet(&mut self, packet: &uewire_codec::packet::Packet<'_>, row: &Row<'_>) {
        let (header, profile) = (&packet.header, &row.cx.profile);
        self.seq = Some(header.seq);
        if let Some(feedback) = header.feedback {
            (self.acked, self.history, self.info) =
                (Some(feedback.acked), Some(feedback.history), Some(feedback.info));
        }
        self.header_bits = (profile.header_bits() > 0).then(|| format!("{:x}", header.extra_bits));
        self.terminator_gap = Some(packet.terminator_gap).filter(|gap| !is_default(gap));

        let (mut acks, mut bunches, mut messages, mut joined) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for record in packet.records.iter() {
            match record {
                Record::Ack(ack) => acks.push(AckKeys {
                    seq: ack.seq,
                    frame_time: ack.frame_time,
                    incoming_kibps: ack.incoming_kibps,
                    after: bunches.len(),
                }),
                Record::Bunch(bunch) => {
                    bunches.push(BunchKeys::new(&bunch, row.names.get(bunch.channel)))
                }
            }
        }
        for observation in row.observations {
            let Observation::Bunch { bunch, place, messages: Some(Ok(read)), .. } = observation
            else {
                continue;
            };
            messages.extend(read.list.iter().map(|message| message::to_keys(message, *place)));
            match place.and_then(|place| bunches.get_mut(place)) {
                Some(keys) if !read.list.is_empty() => {
                    keys.hand_over_to_messages(&bunch.payload, &read.unread)
                }
                Some(_) => {}
                None => joined.extend(&read.list),
            }
        }
        self.joined_crc = message::checksum(joined, &row.cx);
        self.problems = Some(row.errors().chain(row.warnings()).collect())
            .filter(|problems: &Vec<_>| !problems.is_empty());
        (self.acks, self.bunches, self.messages) =
            (profile.packet().has_inline_acks().then_some(acks), Some(bunches), Some(messages));
    }
}
