//! Datagrams and messages in a few words.

use uewire_codec::Datagram;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::Message;
use uewire_codec::packet::Packet;
use uewire_proto::observer::Observation;

use crate::{Role, Row};

/// The most characters of wire text in a label, and the most items on one line.
const MAX_TEXT: usize = 120;
const MAX_ITEMS: usize = 12;

/// Wire text in quotes. A cut is marked outside them, where no wire text can stand.
fn quoted(text: String) -> String {
    match text.char_indices().nth(MAX_TEXT) {
        Some((cut, _)) => {
            format!(" {:?}… (cut from {} characters)", &text[..cut], text.chars().count())
        }
        None => format!(" {text:?}"),
    }
}

pub(crate) fn of_message(message: &Message) -> String {
    let detail = match message {
        Message::Hello(hello) => format!(" (network version {})", hello.network_version),
        Message::Upgrade(upgrade) => format!(" (network version {})", upgrade.network_version),
        Message::Login(login) => quoted(login.url.text()),
        Message::Welcome(welcome) => quoted(welcome.map.text()),
        Message::Failure { reason } | Message::CloseReason { reason } => quoted(reason.text()),
        Message::BeaconJoin { beacon_type, .. } => quoted(beacon_type.text()),
        Message::ActorChannelFailure { channel } => format!(" (channel {channel})"),
        Message::Netspeed { rate } => format!(" {rate}"),
        Message::Raw { id, .. } => format!(" (id {id})"),
        _ => String::new(),
    };
    format!("{}{detail}", message.name())
}

impl Row<'_> {
    /// What the datagram is, on one line. Text from the wire is quoted and escaped.
    pub fn summary(&self) -> String {
        of_row(self)
    }
}

fn of_row(row: &Row<'_>) -> String {
    let text = match &row.datagram {
        _ if row.role == Some(Role::Echo) => "echo of the client's initial packet".into(),
        _ if row.role == Some(Role::Handler) => "a handler's own packet".into(),
        Ok(Datagram::Handshake(packet)) => {
            format!("handshake {}", packet.step.name().replace('_', " "))
        }
        Ok(Datagram::Packet(packet)) => of_packet(packet, row),
        // No flag says so here. It is inferred from packets that no dialect reads, and those are few yet.
        Ok(Datagram::Opaque(_)) if row.cx.profile.is_opaque() && row.conversation.guess => {
            "unread: encrypted, compressed or in an unknown dialect".into()
        }
        Ok(Datagram::Opaque(_)) => "encrypted or compressed".into(),
        Err(error) => format!("undecoded: {error}"),
    };
    match row.duplicate_of {
        Some(_) => format!("{text} (duplicate)"),
        None => text,
    }
}

fn of_packet(packet: &Packet<'_>, row: &Row<'_>) -> String {
    let acked = packet.header.feedback.map(|feedback| feedback.acked);
    let acked = acked.or_else(|| packet.inline_acks().last().map(|ack| ack.seq));
    let ack = acked.map_or(String::new(), |acked| format!(", ack {acked}"));

    let mut items: Vec<String> = row.messages().map(|message| of_message(&message.body)).collect();
    let mut channels: Vec<u32> = Vec::new();
    for (place, bunch) in packet.bunches().enumerate() {
        let is_control = bunch.channel == ChannelIndex::CONTROL;
        let name = || {
            row.names
                .get(bunch.channel)
                .map_or(String::new(), |name| format!(" ({})", name.escape_debug()))
        };
        let item = match (is_control, bunch.open, bunch.close) {
            (true, ..) if row.observations.contains(&Observation::Resent(place)) => {
                "control bunch resent".into()
            }
            (true, _, Some(_)) => "close".into(),
            (true, ..) if bunch.partial.is_some() => "control fragment".into(),
            (true, ..) => continue,
            (false, true, _) => format!("opens channel {}{}", bunch.channel, name()),
            (false, _, Some(_)) => format!("closes channel {}", bunch.channel),
            (false, ..) => {
                channels.push(bunch.channel.0);
                continue;
            }
        };
        items.push(item);
    }
    channels.sort_unstable();
    channels.dedup();
    match channels[..] {
        [] => {}
        [channel] => items.push(format!("data on channel {channel}")),
        _ => items.push(format!("data on {} channels", channels.len())),
    }
    items.extend(row.errors().chain(row.warnings()));
    items.dedup();
    if items.len() > MAX_ITEMS {
        let more = items.drain(MAX_ITEMS..).len();
        items.push(format!("and {more} more"));
    }
    let colon = if items.is_empty() { "" } else { ": " };
    format!("packet {}{ack}{colon}{}", packet.header.seq, items.join(", "))
}
