//! Why a client did or did not get in.

mod login;
mod verdict;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use serde::Serialize;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::message::Message;
use uewire_codec::packet::Packet;
use uewire_codec::{Datagram, PacketSeq, Profile, Side};
use uewire_proto::observer::Observation;

pub use verdict::Verdict;

use crate::{Conversation, ConversationId, Output, Row};
use login::Judge;

/// The most lines in one chart, and the most actors listed.
const MAX_STEPS: usize = 64;
const MAX_ACTORS: usize = 256;
/// The most characters of wire text in a label.
const MAX_TEXT: usize = 120;
/// How many packets of each side wait for an ack to time them by.
const TIMED: usize = 32;

/// One line of a sequence chart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChartStep {
    /// The frame, or the line of a transcript.
    pub frame: u64,
    /// Seconds since the start of the capture.
    pub time: Option<f64>,
    /// The sender.
    pub from: Side,
    /// What was sent. Text from the wire is quoted and escaped.
    pub what: String,
    /// How often it was sent in a row.
    pub count: u32,
}

/// An actor channel that the server opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Actor {
    /// The frame that completed the opening.
    pub frame: u64,
    /// The channel.
    pub channel: ChannelIndex,
    /// Its class or name, if the capture has it. It is not escaped.
    pub name: Option<String>,
}

/// What one side sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Datagrams in the capture.
    pub datagrams: u64,
    /// Packets that the other side did not ack.
    pub lost: u64,
    /// Reliable bunches seen again.
    pub resent: u64,
    /// Datagrams that did not decode.
    pub undecoded: u64,
}

/// The findings on one conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Its number.
    pub conversation: ConversationId,
    /// The client's latest address.
    pub client: Option<SocketAddr>,
    /// The server's address.
    pub server: Option<SocketAddr>,
    /// The dialect.
    pub engine: Profile,
    /// Others that fit as well.
    pub also_fits: Vec<Profile>,
    /// How the last login in it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The verdict in plain words.
    pub text: String,
    /// The frames that show it.
    pub frames: Vec<u64>,
    /// The handshake and the control messages, the first 64 steps.
    pub chart: Vec<ChartStep>,
    /// The shortest wait for an ack in each direction, added, in seconds.
    pub round_trip: Option<f64>,
    /// What the client sent.
    pub from_client: Traffic,
    /// What the server sent.
    pub from_server: Traffic,
    /// The first player controller that the server opened.
    pub controller: Option<Actor>,
    /// How many actor channels were opened.
    pub actors_opened: u64,
    /// The first 256 of them.
    pub actors: Vec<Actor>,
}

/// Whether `packet` says that the other side's packet `seq` was delivered.
fn acks(packet: &Packet<'_>, seq: PacketSeq) -> bool {
    match packet.header.feedback {
        Some(feedback) => usize::try_from(feedback.acked.since(seq))
            .is_ok_and(|age| feedback.history.delivered(age)),
        None => packet.inline_acks().any(|ack| ack.seq == seq),
    }
}

#[derive(Debug, Default)]
struct Notes {
    judge: Judge,
    chart: Vec<ChartStep>,
    controller: Option<Actor>,
    actors: Vec<Actor>,
    actors_opened: u64,
    /// These three are by sender.
    traffic: [Traffic; 2],
    unacked: [VecDeque<(PacketSeq, f64)>; 2],
    quickest_ack: [Option<f64>; 2],
    has_wrapped: [bool; 2],
}

/// Follows a [`Decoder`](crate::Decoder)'s output, and reports on each conversation as it ends.
#[derive(Debug, Default)]
pub struct Explainer {
    notes: BTreeMap<ConversationId, Notes>,
}

impl Explainer {
    /// Takes the decoder's next output.
    pub fn handle(&mut self, output: &Output<'_>) -> Option<Report> {
        match output {
            Output::Row(row) => self.notes.entry(row.conversation.id).or_default().add(row),
            Output::Ended(conversation) => {
                return self
                    .notes
                    .remove(&conversation.id)
                    .map(|notes| notes.into_report(conversation));
            }
            Output::Conversation(_) | Output::Notice(_) => {}
        }
        None
    }
}

impl Notes {
    fn add(&mut self, row: &Row<'_>) {
        let side = row.cx.sender as usize;
        self.traffic[side].datagrams += 1;
        match &row.datagram {
            Ok(Datagram::Handshake(packet)) => self.step(row, packet.step.name().replace('_', " ")),
            Ok(Datagram::Packet(packet)) => self.add_packet(packet, row),
            Ok(Datagram::Opaque(_)) if !std::mem::replace(&mut self.has_wrapped[side], true) => {
                self.step(row, "wrapped packets from here on".into())
            }
            Ok(Datagram::Opaque(_)) => {}
            Err(_) => self.traffic[side].undecoded += 1,
        }
        self.judge.add(row);
    }

    fn add_packet(&mut self, packet: &Packet<'_>, row: &Row<'_>) {
        let (side, peer) = (row.cx.sender as usize, row.cx.sender.peer() as usize);
        if let Some(now) = row.captured.time.map(|time| time.as_secs_f64()) {
            let waits = self.unacked[peer]
                .iter()
                .filter(|sent| acks(packet, sent.0))
                .map(|sent| now - sent.1);
            self.quickest_ack[peer] =
                waits.chain(self.quickest_ack[peer]).filter(|wait| *wait >= 0.0).reduce(f64::min);
            self.unacked[side].truncate(TIMED - 1);
            self.unacked[side].push_front((packet.header.seq, now));
        }
        for observation in row.observations {
            match observation {
                Observation::Resent(place) => {
                    self.traffic[side].resent += 1;
                    if packet
                        .bunches()
                        .nth(*place)
                        .is_some_and(|bunch| bunch.channel == ChannelIndex::CONTROL)
                    {
                        self.step(row, "(control bunch resent)".into());
                    }
                }
                Observation::Bunch { bunch, messages: Some(messages), .. } => {
                    messages
                        .iter()
                        .flat_map(|messages| &messages.list)
                        .for_each(|message| self.step(row, label(&message.body)));
                    bunch.close.iter().for_each(|_| self.step(row, "close".into()));
                }
                Observation::Bunch { bunch, .. }
                    if bunch.open && bunch.kind == Some(ChannelKind::Actor) =>
                {
                    self.actors_opened += 1;
                    let name = row.names.get(bunch.channel).map(String::from);
                    let actor = Actor { frame: row.captured.frame, channel: bunch.channel, name };
                    if row.names.is_controller(bunch.channel) {
                        self.controller.get_or_insert_with(|| actor.clone());
                    }
                    self.actors.extend((self.actors.len() < MAX_ACTORS).then_some(actor));
                }
                _ => {}
            }
        }
    }

    fn step(&mut self, row: &Row<'_>, what: String) {
        let (from, has_room) = (row.cx.sender, self.chart.len() < MAX_STEPS);
        match self.chart.last_mut() {
            Some(last) if (last.from, &last.what) == (from, &what) => {
                last.count = last.count.saturating_add(1)
            }
            _ if has_room => {
                let time = row.captured.time.map(|time| time.as_secs_f64());
                self.chart.push(ChartStep {
                    frame: row.captured.frame,
                    time,
                    from,
                    what,
                    count: 1,
                });
            }
            _ => {}
        }
    }

    fn into_report(self, conversation: &Conversation) -> Report {
        let (verdict, frames) = self.judge.verdict();
        let [from_client, from_server] =
            [0, 1].map(|side| Traffic { lost: conversation.lost[side], ..self.traffic[side] });
        let (client, server) = conversation.ends.unzip();
        Report {
            conversation: conversation.id,
            client,
            server,
            engine: conversation.profile,
            also_fits: conversation.also.clone(),
            text: verdict.to_string(),
            verdict,
            frames,
            chart: self.chart,
            round_trip: self.quickest_ack[0]
                .zip(self.quickest_ack[1])
                .map(|(there, back)| there + back),
            from_client,
            from_server,
            controller: self.controller,
            actors_opened: self.actors_opened,
            actors: self.actors,
        }
    }
}

fn label(message: &Message) -> String {
    let quoted = |text: String| format!(" {:?}", text.chars().take(MAX_TEXT).collect::<String>());
    let detail = match message {
        Message::Hello(hello) => format!(" (network version {})", hello.network_version),
        Message::Upgrade(upgrade) => format!(" (network version {})", upgrade.network_version),
        Message::Login(login) => quoted(login.url.text()),
        Message::Welcome(welcome) => quoted(welcome.map.text()),
        Message::Failure { reason } | Message::CloseReason { reason } => quoted(reason.text()),
        Message::Netspeed { rate } => format!(" {rate}"),
        Message::Raw { id, .. } => format!(" (id {id})"),
        _ => String::new(),
    };
    format!("{}{detail}", message.name())
}
