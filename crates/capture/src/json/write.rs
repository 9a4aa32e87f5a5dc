//! Writing a row. A large capture is mostly rows of bunches, and serde would check each of their keys
//! for escapes every time, so the keys are written here as they stand.

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use uewire_codec::bits::{Bits, Cursor, Writer};
use uewire_codec::bunch::Bunch;
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::packet::{FrameTime, Packet, PacketInfo, Record};
use uewire_codec::{Datagram, Side};
use uewire_proto::observer::Observation;

use super::encryption::EncryptionKeys;
use super::row::AckKeys;
use super::{Inert, actors, bunch, message};
use crate::{ChannelNames, Row};

/// The text that starts the value of a key other than the first.
macro_rules! key {
    ($name:literal) => {
        concat!(",\"", $name, "\":")
    };
}

/// The hex digits of a block. Each byte is a 16-bit lane with no table and no branch, so that this
/// compiles to vector instructions.
fn hex_block(bytes: &[u8; 16]) -> [[u8; 2]; 16] {
    let mut digits = [[0; 2]; 16];
    for (pair, &byte) in digits.iter_mut().zip(bytes) {
        let nibbles = u16::from(byte) >> 4 | (u16::from(byte) & 15) << 8;
        let letters = (nibbles + 0x0606) >> 4 & 0x0101;
        *pair = (nibbles + 0x3030 + letters * u16::from(b'a' - b'0' - 10)).to_le_bytes();
    }
    digits
}

/// Lines of JSON in the making.
#[derive(Debug, Default)]
pub(super) struct Json {
    pub text: Vec<u8>,
    /// Room for bits that are being shifted to whole bytes.
    aligned: Vec<u8>,
}

impl Json {
    #[inline(always)]
    fn raw(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    fn number(&mut self, key: &str, number: impl itoa::Integer) {
        self.raw(key);
        self.raw(itoa::Buffer::new().format(number));
    }

    #[inline(always)]
    fn flag(&mut self, key: &str, flag: bool) {
        self.raw(key);
        if flag { self.raw("true") } else { self.raw("false") }
    }

    fn value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
        self.raw(key);
        Ok(value.serialize(&mut serde_json::Serializer::with_formatter(&mut self.text, Inert))?)
    }

    fn optional(&mut self, key: &str, value: Option<impl Serialize>) -> io::Result<()> {
        value.map_or(Ok(()), |value| self.value(key, &value))
    }

    /// A time in decimal, without the zeros at its end.
    fn seconds(&mut self, key: &str, time: Duration) {
        const NANOS: u32 = 1_000_000_000;
        self.number(key, time.as_secs());
        // The leading 1 keeps the zeros after the point, and gives its place to the point.
        let point = self.text.len();
        self.number("", NANOS + time.subsec_nanos());
        self.text[point] = b'.';
        while self.text.len() > point + 2 && self.text.ends_with(b"0") {
            self.text.pop();
        }
    }

    /// Text that is known to need no escape.
    #[inline(always)]
    fn word(&mut self, key: &str, word: &str) {
        self.raw(key);
        self.raw("\"");
        self.raw(word);
        self.raw("\"");
    }

    #[inline(always)]
    fn hex(&mut self, key: &str, bits: Cursor<'_>) {
        self.raw(key);
        self.quoted_hex(bits);
    }

    fn quoted_hex(&mut self, bits: Cursor<'_>) {
        self.aligned.clear();
        Writer::new(&mut self.aligned).copy(bits);
        self.raw("\"");
        // Appending a whole block and cutting it back is quicker than appending a part.
        let end = self.text.len() + 2 * self.aligned.len();
        self.aligned.extend_from_slice(&[0; 15]);
        for block in self.aligned.as_chunks().0 {
            self.text.extend_from_slice(hex_block(block).as_flattened());
        }
        self.text.truncate(end);
        self.raw("\"");
    }

    fn hex_if_any(&mut self, key: &str, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.hex(key, Cursor::new(bytes));
        }
    }
}

/// Appends a row as one line. A packet gets `actors` if they are given.
pub(super) fn row(json: &mut Json, row: &Row<'_>, actors: Option<Value>) -> io::Result<()> {
    json.number("{\"n\":", row.n);
    if row.conversation.ends.is_some() {
        json.number(key!("conversation"), row.conversation.id.0);
        json.number(key!("frame"), row.captured.frame);
        row.captured.time.into_iter().for_each(|time| json.seconds(key!("time"), time));
        json.optional(key!("duplicate_of"), row.duplicate_of)?;
    }
    json.word(key!("from"), if row.cx.sender == Side::Client { "client" } else { "server" });
    json.word(key!("engine"), row.engine);
    match &row.datagram {
        Ok(datagram @ Datagram::Handshake(packet)) => {
            envelope(json, "handshake", datagram, packet.ids, row);
            handshake(json, packet)?;
        }
        Ok(datagram @ Datagram::Packet(packet)) => {
            envelope(json, "packet", datagram, packet.ids, row);
            json.optional(
                key!("encryption"),
                row.captured
                    .encryption
                    .as_deref()
                    .map(|it| EncryptionKeys::of(it, &row.cx.profile)),
            )?;
            packet_header(json, packet, row)?;
            packet_contents(json, packet, row)?;
            json.optional(key!("actors"), actors.as_ref())?;
            json.optional(key!("actors_crc"), actors.as_ref().map(actors::checksum))?;
            let mut problems = row.errors().chain(row.warnings()).peekable();
            if problems.peek().is_some() {
                json.value(key!("problems"), &problems.collect::<Vec<String>>())?;
            }
        }
        // The `hex` of these kinds is the whole UDP payload, framing included.
        Ok(Datagram::Opaque(_)) => {
            json.word(key!("kind"), "opaque");
            json.hex(key!("hex"), Cursor::new(row.captured.sent()));
        }
        Err(error) => {
            json.word(key!("kind"), "undecoded");
            json.value(key!("error"), &error.to_string())?;
            json.hex(key!("hex"), Cursor::new(row.captured.sent()));
        }
    }
    json.raw("}\n");
    Ok(())
}

fn envelope(
    json: &mut Json,
    kind: &str,
    datagram: &Datagram<'_>,
    ids: Option<uewire_codec::Ids>,
    row: &Row<'_>,
) {
    json.word(key!("kind"), kind);
    json.hex_if_any(key!("proxy_header"), &row.captured.bytes[..row.proxy_header_len]);
    json.hex_if_any(key!("prefix"), datagram.framing().prefix());
    json.hex_if_any(key!("suffix"), datagram.framing().suffix());
    if let Some(ids) = ids {
        json.number(key!("session_id"), ids.session());
        json.number(key!("client_id"), ids.client());
    }
}

fn handshake(json: &mut Json, packet: &Handshake<'_>) -> io::Result<()> {
    json.word(key!("step"), packet.step.name());
    json.flag(key!("restart"), packet.restart);
    if let Some(header) = packet.header {
        json.number(key!("min_version"), header.min_version);
        json.number(key!("version"), header.version);
        json.number(key!("send_count"), header.send_count);
        json.optional(key!("network_version"), header.network_version)?;
        json.optional(key!("features"), header.features)?;
    }
    if let Some(ticket) = packet.step.ticket() {
        json.number(key!("secret_id"), u8::from(ticket.secret_id));
        match ticket.timestamp.seconds() {
            seconds if seconds.is_finite() => json.value(key!("timestamp"), &seconds)?,
            _ => json.word(key!("timestamp_bits"), &format!("{:x}", ticket.timestamp.to_bits())),
        }
        json.value(key!("cookie"), &ticket.cookie)?;
    }
    if let Step::RestartResponse { original, .. } = packet.step {
        json.value(key!("original_cookie"), &original)?;
    }
    if packet.header.is_some() || !packet.padding.is_empty() {
        json.hex(key!("padding"), packet.padding.cursor());
        json.optional(
            key!("padding_bits"),
            Some(packet.padding.len()).filter(|bits| !bits.is_multiple_of(8)),
        )?;
    }
    Ok(())
}

fn packet_header(json: &mut Json, packet: &Packet<'_>, row: &Row<'_>) -> io::Result<()> {
    let header = &packet.header;
    json.number(key!("seq"), header.seq.get());
    if let Some(feedback) = &header.feedback {
        json.number(key!("acked"), feedback.acked.get());
        for (index, &word) in feedback.history.words().iter().enumerate() {
            json.number(if index == 0 { concat!(key!("history"), "[") } else { "," }, word);
        }
        json.raw("]");
    }
    if row.cx.profile.header_bits() > 0 {
        json.word(key!("header_bits"), &format!("{:x}", header.extra_bits));
    }
    header.feedback.iter().try_for_each(|feedback| packet_info(json, feedback.info))?;
    json.optional(key!("terminator_gap"), Some(packet.terminator_gap).filter(|&gap| gap > 0))?;
    if row.cx.profile.packet().has_inline_acks() {
        let mut acks = Vec::new();
        for (place, record) in packet.records.iter().enumerate() {
            if let Record::Ack(ack) = record {
                let after = place - acks.len();
                acks.push(AckKeys {
                    seq: ack.seq,
                    frame_time: ack.frame_time,
                    incoming_kibps: ack.incoming_kibps,
                    after,
                });
            }
        }
        json.value(key!("acks"), &acks)?;
    }
    Ok(())
}

/// Writes what serde would.
fn packet_info(json: &mut Json, info: PacketInfo) -> io::Result<()> {
    let frame_time = |json: &mut Json, time: FrameTime| match time {
        FrameTime::Absent => json.raw("\"absent\""),
        FrameTime::Requested => json.raw("\"requested\""),
        FrameTime::Millis(millis) => {
            json.number("{\"millis\":", millis);
            json.raw("}");
        }
    };
    match info {
        PacketInfo::Rate { frame_time: time, incoming_kibps } => {
            json.raw(concat!(key!("info"), "{\"rate\":{\"frame_time\":"));
            frame_time(json, time);
            json.number(key!("incoming_kibps"), incoming_kibps);
        }
        PacketInfo::Clock { jitter_clock, frame_time: time } => {
            json.number(concat!(key!("info"), "{\"clock\":{\"jitter_clock\":"), jitter_clock);
            json.raw(key!("frame_time"));
            frame_time(json, time);
        }
        other => return json.value(key!("info"), &other),
    }
    json.raw("}}");
    Ok(())
}

fn packet_contents(json: &mut Json, packet: &Packet<'_>, row: &Row<'_>) -> io::Result<()> {
    let mut messages = Vec::new();
    let mut reassembled = Vec::new();
    // The places of the bunches whose payload is given as messages, with that payload and its unread end.
    let mut as_messages = Vec::new();
    for observation in row.observations {
        if let Observation::Bunch { bunch, place, messages: Some(Ok(read)), .. } = observation {
            messages.extend(read.list.iter().map(|message| message::to_keys(message, *place)));
            match place {
                Some(place) if !read.list.is_empty() => {
                    as_messages.push((*place, &bunch.payload, &read.unread))
                }
                Some(_) => {}
                None => reassembled.extend(&read.list),
            }
        }
    }

    json.raw(concat!(key!("bunches"), "["));
    for (place, bunch) in packet.bunches().enumerate() {
        if place > 0 {
            json.raw(",");
        }
        bunch_header(json, &bunch, row.names)?;
        match as_messages.iter().find(|it| it.0 == place) {
            Some((_, payload, unread)) => payload_as_messages(json, payload, unread),
            None => json.hex(key!("payload"), bunch.payload.cursor()),
        }
        json.raw("}");
    }
    json.raw("]");
    if messages.is_empty() {
        json.raw(concat!(key!("messages"), "[]"));
        return Ok(());
    }
    json.value(key!("messages"), &messages)?;
    json.optional(key!("joined_crc"), message::checksum(reassembled, &row.cx))
}

fn bunch_header(json: &mut Json, bunch: &Bunch<'_>, names: &ChannelNames) -> io::Result<()> {
    let partial = bunch.partial.unwrap_or_default();
    json.number("{\"channel\":", bunch.channel.0);
    match names.get_plain(bunch.channel) {
        Some(name) => json.word(key!("name"), name),
        None => json.optional(key!("name"), names.get(bunch.channel))?,
    }
    macro_rules! flags {
        ($($key:literal => $flag:expr,)*) => {
            // Most bunches have none of these, and so take one copy.
            if $($flag)||* {
                $(json.flag(key!($key), $flag);)*
            } else {
                json.raw(concat!($(key!($key), "false",)*));
            }
        };
    }
    json.flag(key!("reliable"), bunch.reliable.is_some());
    flags! {
        "open" => bunch.open,
        "close" => bunch.close.is_some(),
        "partial" => bunch.partial.is_some(),
        "partial_initial" => partial.first,
        "partial_final" => partial.last,
        "partial_custom_exports_final" => partial.ends_custom_exports,
        "paused" => bunch.paused,
        "exports" => bunch.exports,
        "must_be_mapped" => bunch.must_be_mapped,
    }
    if bunch.idle_control {
        json.flag(key!("idle_control"), true);
    }
    if bunch.extra_flags != 0 {
        json.number(key!("extra_flags"), bunch.extra_flags);
    }
    json.optional(key!("close_reason"), bunch.close)?;
    if let Some(seq) = bunch.reliable {
        json.number(key!("reliable_seq"), seq.get());
    }
    json.optional(key!("kind"), bunch.kind.as_ref())?;
    json.number(key!("bits"), bunch.payload.len());
    Ok(())
}

/// Leaves the payload to the row's messages, so that there is one place to edit it.
fn payload_as_messages(json: &mut Json, payload: &Bits, unread: &Bits) {
    json.number(key!("crc"), bunch::checksum(payload));
    if !unread.is_empty() {
        json.hex(key!("unread"), Cursor::new(&uewire_codec::bits::to_bytes(unread)));
        json.number(key!("unread_bits"), unread.len());
    }
}
