//! Datagrams in words, and an exchange as a chart.

use std::fmt;
use std::net::SocketAddr;

use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::message::{ControlMessage, Login, Message, Messages};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::secrets::Secrets;
use uewire_proto::codec::{Context, Datagram, DecodeError, Side};

use super::suite::Suite;
use crate::Transit;

/// A longer chart shows this many rows from its start, and as many from its end.
const ROWS: usize = 20;
const BUNCHES_SHOWN: usize = 4;
const TEXT_SHOWN: usize = 200;

/// Puts datagrams into words. The only text that it shows is a Failure's, less any secret in it.
#[derive(Debug)]
pub(super) struct Summarizer {
    secrets: Secrets,
}

impl Summarizer {
    pub fn new(suite: &Suite) -> Self {
        let mut secrets = Secrets::default();
        secrets.learn_url(&suite.login_url);
        let mut login = Login::new("", &suite.profile);
        login.player_id = suite.player_id.clone();
        secrets.learn(&ControlMessage::new(Message::Login(login), &suite.profile));
        Self { secrets }
    }

    pub fn message(&self, message: &Message) -> String {
        match (message, message.kind()) {
            (Message::Failure { reason }, _) => {
                let reason = self.secrets.hide_in(&reason.text());
                let cut = if reason.chars().count() > TEXT_SHOWN { " (cut)" } else { "" };
                format!("Failure {:?}{cut}", reason.chars().take(TEXT_SHOWN).collect::<String>())
            }
            (_, Some(kind)) => kind.name().into(),
            (_, None) => format!("message {}", message.id()),
        }
    }

    fn bunch(&mut self, bunch: &Bunch<'_>, cx: &Context) -> Vec<String> {
        let mut words = match bunch.partial {
            _ if bunch.channel != ChannelIndex::CONTROL => {
                vec![format!("channel {}", bunch.channel)]
            }
            Some(partial) if partial.first => vec!["first fragment".into()],
            Some(partial) if partial.last => vec!["last fragment".into()],
            Some(_) => vec!["fragment".into()],
            None => Messages::decode(&bunch.payload, cx).map_or(
                vec!["malformed message".into()],
                |read| {
                    read.list.iter().for_each(|message| self.secrets.learn(message));
                    read.list.iter().take(BUNCHES_SHOWN).map(|it| self.message(&it.body)).collect()
                },
            ),
        };
        words.extend(bunch.close.map(|_| "close".into()));
        words
    }

    /// What a datagram holds, without its numbers.
    pub fn gist(
        &mut self,
        datagram: &Result<Datagram<'_>, DecodeError>,
        cx: &Context,
    ) -> Vec<String> {
        match datagram {
            Ok(Datagram::Handshake(packet)) => vec![format!("handshake {}", packet.step.name())],
            Ok(Datagram::Packet(packet)) if packet.records.bunch_count() == 0 => {
                vec!["packets with no bunch".into()]
            }
            Ok(Datagram::Packet(packet)) => {
                packet.bunches().flat_map(|it| self.bunch(&it, cx)).collect()
            }
            Ok(Datagram::Opaque(_)) => vec!["encrypted or compressed packet".into()],
            Err(error) => vec![format!("malformed datagram ({error})")],
        }
    }

    fn packet(&mut self, packet: &Packet<'_>, cx: &Context) -> String {
        let mut text = format!("packet {}", packet.header.seq);
        if let Some(feedback) = packet.header.feedback {
            text +=
                &format!(", acks {} ({:08b})", feedback.acked, feedback.history.words()[0] as u8);
        }
        let acks: Vec<String> = packet.inline_acks().map(|ack| ack.seq.to_string()).collect();
        if !acks.is_empty() {
            text += &format!(", acks {}", acks.join(" "));
        }
        for bunch in packet.bunches().take(BUNCHES_SHOWN) {
            let number = bunch.reliable.map(|seq| format!("#{seq}"));
            let words: Vec<String> = number.into_iter().chain(self.bunch(&bunch, cx)).collect();
            text += &format!(" [{}]", words.join(" "));
        }
        if packet.records.bunch_count() > BUNCHES_SHOWN {
            text += &format!(" and {} more", packet.records.bunch_count() - BUNCHES_SHOWN);
        }
        text
    }

    fn datagram(&mut self, bytes: &[u8], cx: &Context) -> String {
        match Datagram::decode(bytes, cx) {
            Ok(Datagram::Packet(packet)) => self.packet(&packet, cx),
            Ok(Datagram::Handshake(packet)) => {
                let ticket =
                    packet.step.ticket().filter(|ticket| ticket.cookie != Default::default());
                let ticket = ticket.map_or(String::new(), |ticket| {
                    format!(", time {}, cookie {}", ticket.timestamp, ticket.cookie)
                });
                format!("{}, {} bytes{ticket}", packet.step.name(), bytes.len())
            }
            other => format!("{} bytes: {}", bytes.len(), self.gist(&other, cx).concat()),
        }
    }
}

/// An exchange, which displays with a row for each datagram.
pub(super) struct Chart<'a> {
    pub exchange: &'a [Transit],
    /// The datagrams with these numbers, from 1, are starred and never cut.
    pub marked: &'a [u64],
    pub suite: &'a Suite,
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { exchange, marked, suite } = *self;
        let Some(first) = exchange.first() else { return writeln!(f, "    (no datagram)") };
        writeln!(f, "       n      time  client  server")?;
        let mut clients: Vec<SocketAddr> = Vec::new();
        let mut summarizer = Summarizer::new(suite);
        let mut is_cutting = false;
        for (place, transit) in exchange.iter().enumerate() {
            // Each of the client's addresses gets a letter.
            if !clients.contains(&transit.client) {
                clients.push(transit.client);
            }
            let letter = ('A'..='Z').zip(&clients).find(|(_, client)| **client == transit.client);
            let letter = letter.map_or('?', |(letter, _)| letter);

            let number = place + 1;
            let is_marked = marked.contains(&(number as u64));
            let is_cut = !is_marked && place >= ROWS && place + ROWS < exchange.len();
            if is_cut && !is_cutting {
                writeln!(f, "     ...")?;
            }
            is_cutting = is_cut;
            if is_cut {
                continue;
            }
            let arrow = match (transit.sender, transit.lost) {
                (Side::Client, false) => "├──────▶│",
                (Side::Client, true) => "├─ lost │",
                (Side::Server, false) => "│◀──────┤",
                (Side::Server, true) => "│ lost ─┤",
            };
            let star = if is_marked { '*' } else { ' ' };
            let seconds = (transit.time - first.time).as_secs_f64();
            let cx = Context::new(suite.profile, transit.sender);
            let words = match suite.decrypt(transit) {
                Some(clear) => format!("encrypted {}", summarizer.datagram(&clear, &cx)),
                None => summarizer.datagram(&transit.bytes, &cx),
            };
            writeln!(f, "  {star}{number:>5} {seconds:>7.3} s  {letter} {arrow}  {words}")?;
        }
        Ok(())
    }
}
