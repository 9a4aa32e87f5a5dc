//! The story of a run, for a person to read.

use std::collections::VecDeque;

use uewire_proto::codec::{Context, Datagram};
use uewire_proto::player::{ClientPlayerEvent, ServerPlayerEvent};
use uewire_sim::report::printable;

use crate::model::Event;

const MOST_LINES: usize = 10_000;
const LINE_CHARS: usize = 300;

#[derive(Debug, Default)]
pub(super) struct Story {
    /// Whether lines are kept. Formatting them takes longer than the rest of a run.
    pub is_told: bool,
    lines: VecDeque<String>,
}

impl Story {
    pub fn tell(&mut self, line: impl FnOnce() -> String) {
        if self.is_told {
            if self.lines.len() == MOST_LINES {
                self.lines.pop_front();
            }
            self.lines.push_back(printable(&line(), LINE_CHARS));
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines.into()
    }
}

/// A datagram in a few words. Each bunch is its channel, its reliable number and its bits.
pub(super) fn describe(bytes: &[u8], cx: &Context) -> String {
    const SHOWN_BUNCHES: usize = 4;
    let packet = match Datagram::decode(bytes, cx) {
        Ok(Datagram::Packet(packet)) => packet,
        Ok(Datagram::Handshake(packet)) => return packet.step.name().into(),
        Ok(Datagram::Opaque(_)) => return "encrypted packet".into(),
        Err(error) => return format!("garbage ({error})"),
    };
    let mut text = format!("packet {}", packet.header.seq);
    let acked = packet.header.feedback.map(|feedback| feedback.acked);
    if let Some(acked) = acked.or(packet.inline_acks().last().map(|ack| ack.seq)) {
        text += &format!(" acks {acked}");
    }
    for bunch in packet.bunches().take(SHOWN_BUNCHES) {
        let number = bunch.reliable.map_or(String::new(), |seq| format!(" #{seq}"));
        text += &format!(" [channel {}{number}, {} bits]", bunch.channel, bunch.payload.len());
    }
    match packet.records.bunch_count().saturating_sub(SHOWN_BUNCHES) {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}

/// An event of a game's server, in a line.
pub(super) fn of_server(event: &ServerPlayerEvent) -> String {
    match event {
        ServerPlayerEvent::Connection(event) => format!("{:?}", Event::from(event)),
        event => format!("{event:?}"),
    }
}

/// Likewise, of a client.
pub(super) fn of_client(event: &ClientPlayerEvent) -> String {
    match event {
        ClientPlayerEvent::Connection(event) => format!("{:?}", Event::from(event)),
        event => format!("{event:?}"),
    }
}
