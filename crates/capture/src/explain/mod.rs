//! Why a client did or did not get in.

mod coverage;
mod ending;
mod login;
mod numbering;
mod order;
mod verdict;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::packet::Packet;
use uewire_codec::{Datagram, PacketSeq, Profile, Side};
use uewire_proto::observer::Observation;

pub use coverage::Missing;
pub use ending::{Ending, EndingKind};
pub use verdict::{Cause, Verdict};

use crate::{Captured, Conversation, ConversationId, Output, Role, Row, summary};
use coverage::acks;
use login::{Conclusion, LoginTracker};

/// The most lines in one chart, and the most actors listed.
const MAX_STEPS: usize = 64;
const MAX_ACTORS: usize = 256;
/// How many packets of each side wait for an ack to time them by.
const TIMED: usize = 32;
/// The chart's labels for a packet that has a handler flag set.
const OPAQUE: &str = "first encrypted or compressed packet";
const HANDLERS_OWN: &str = "a handler's own packet";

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
    /// How many of `datagrams` are further captures of an earlier frame. They are not `resent`.
    pub duplicates: u64,
}

/// Who logged in. The texts are not escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Player {
    /// The option `Name` of Login's URL.
    pub name: Option<String>,
    /// The player id, unless it is empty.
    pub id: Option<String>,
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
    /// Whether the evidence for the dialect is thin.
    pub guess: bool,
    /// The name of a proxy's header that leads its datagrams.
    pub wrapper: Option<&'static str>,
    /// The cipher with which the key has opened its packets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cipher: Option<&'static str>,
    /// Whether a key was given, and opens none of its encrypted packets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrong_key: bool,
    /// How the last login in it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Why the login failed, where the capture shows that.
    pub cause: Option<Cause>,
    /// The verdict and its cause in plain words.
    pub text: String,
    /// Who logged in, if the capture has the Login.
    pub player: Option<Player>,
    /// How the connection ended, if there was one.
    pub ending: Option<Ending>,
    /// Whether the conversation may go on, so that a later report replaces this one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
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

/// A frame of the capture.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    frame: u64,
    time: Option<Duration>,
}

impl Moment {
    fn of(captured: &Captured) -> Self {
        Self { frame: captured.frame, time: captured.time }
    }

    fn seconds(self) -> Option<f64> {
        self.time.map(|time| time.as_secs_f64())
    }

    fn since(self, earlier: Self) -> Option<Duration> {
        Some(self.time?.saturating_sub(earlier.time?))
    }

    /// Whether this is at least `wait` after `earlier`. A transcript has no times, and is taken to be.
    fn has_waited(self, earlier: Self, wait: Duration) -> bool {
        self.since(earlier).is_none_or(|waited| waited >= wait)
    }
}

/// What must change for a conversation to be reported again while it goes on.
type Gist = (&'static str, Option<Cause>, Option<EndingKind>);

/// All that is kept of one conversation. Arrays are by sender.
#[derive(Debug, Default)]
struct Notes {
    login: LoginTracker,
    chart: Vec<ChartStep>,
    controller: Option<Actor>,
    actors: Vec<Actor>,
    actors_opened: u64,
    traffic: [Traffic; 2],
    unacked: [VecDeque<(PacketSeq, f64)>; 2],
    quickest_ack: [Option<f64>; 2],
    has_opaque: [bool; 2],

    /// Its gist at the latest poll, and the latest that was reported.
    polled: Option<Gist>,
    reported: Option<Gist>,
    /// Whether anything has come since its latest report.
    has_news: bool,
}

/// Follows a [`Decoder`](crate::Decoder)'s output, and reports on each conversation as it ends.
#[derive(Debug, Default)]
pub struct Explainer {
    notes: BTreeMap<ConversationId, (Conversation, Box<Notes>)>,
    /// The latest frame of any conversation.
    end: Moment,
}

impl Explainer {
    /// Takes the decoder's next output.
    pub fn handle(&mut self, output: &Output<'_>) -> Option<Report> {
        match *output {
            Output::Row(row) => {
                self.end = Moment::of(row.captured);
                let new = || (row.conversation.clone(), Box::default());
                let (conversation, notes) =
                    self.notes.entry(row.conversation.id).or_insert_with(new);
                conversation.lost = row.conversation.lost;
                conversation.cipher = row.conversation.cipher;
                conversation.undecrypted = row.conversation.undecrypted;
                row.for_report(|row| notes.add(row));
            }
            Output::Conversation(conversation) => {
                self.notes.get_mut(&conversation.id)?.0.clone_from(conversation);
            }
            Output::PortClosed { conversation, side, frame } => {
                let (_, notes) = self.notes.get_mut(&conversation)?;
                notes.login.ending.add_port_closed(side, frame);
                notes.has_news = true;
            }
            Output::Ended(conversation) => {
                let (_, notes) = self.notes.remove(&conversation.id)?;
                let conclusion = notes.login.conclude(conversation, self.end);
                let is_known = !notes.has_news && notes.reported == Some(gist(&conclusion));
                return (!is_known).then(|| notes.report(conversation, conclusion, false));
            }
            Output::Notice(_) => {}
        }
        None
    }

    /// For live input, to be called about twice a second: provisional reports on the conversations whose
    /// verdict, cause or ending is new and has held since the call before. A conversation is reported
    /// again at its end, unless nothing has come since.
    pub fn poll(&mut self) -> Vec<Report> {
        let mut reports = Vec::new();
        for (conversation, notes) in self.notes.values_mut().filter(|(_, notes)| notes.has_news) {
            let conclusion = notes.login.conclude(conversation, self.end);
            let gist = Some(gist(&conclusion));
            if std::mem::replace(&mut notes.polled, gist) == gist && notes.reported != gist {
                notes.reported = gist;
                notes.has_news = false;
                reports.push(notes.report(conversation, conclusion, true));
            }
        }
        reports
    }
}

fn gist(conclusion: &Conclusion) -> Gist {
    let Conclusion { verdict, cause, ending, .. } = conclusion;
    (verdict.name(), *cause, ending.as_ref().map(|ending| ending.kind))
}

impl Notes {
    fn add(&mut self, row: &Row<'_>) {
        let side = row.cx.sender as usize;
        self.has_news = true;
        self.traffic[side].datagrams += 1;
        if row.duplicate_of.is_some() {
            self.traffic[side].duplicates += 1;
            return;
        }
        let had_handler_exchange = self.login.has_handler_exchange;
        self.login.add(row);
        // Only now is it clear what the earlier flagged packets were.
        if self.login.has_handler_exchange && !had_handler_exchange {
            self.has_opaque = [false; 2];
            for step in self.chart.iter_mut().filter(|step| step.what == OPAQUE) {
                step.what = HANDLERS_OWN.into();
            }
        }
        match &row.datagram {
            _ if row.role == Some(Role::Echo) => self.add_step(row, "echo".into()),
            _ if row.role == Some(Role::Handler) => self.add_step(row, HANDLERS_OWN.into()),
            Ok(Datagram::Handshake(packet)) => {
                self.add_step(row, packet.step.name().replace('_', " "))
            }
            Ok(Datagram::Packet(packet)) => {
                self.time_acks(packet, row);
                row.observations
                    .iter()
                    .for_each(|observation| self.add_observation(observation, packet, row));
            }
            Ok(Datagram::Opaque(_)) if !std::mem::replace(&mut self.has_opaque[side], true) => {
                self.add_step(row, OPAQUE.into());
            }
            Ok(Datagram::Opaque(_)) => {}
            Err(_) => self.traffic[side].undecoded += 1,
        }
    }

    fn time_acks(&mut self, packet: &Packet<'_>, row: &Row<'_>) {
        let Some(now) = row.captured.time.map(|time| time.as_secs_f64()) else { return };
        let side = row.cx.sender as usize;
        let peer = row.cx.sender.peer() as usize;
        let waits =
            self.unacked[peer].iter().filter(|sent| acks(packet, sent.0)).map(|sent| now - sent.1);
        self.quickest_ack[peer] =
            waits.chain(self.quickest_ack[peer]).filter(|wait| *wait >= 0.0).reduce(f64::min);
        self.unacked[side].truncate(TIMED - 1);
        self.unacked[side].push_front((packet.header.seq, now));
    }

    fn add_observation(&mut self, observation: &Observation, packet: &Packet<'_>, row: &Row<'_>) {
        match observation {
            Observation::Resent(place) => {
                self.traffic[row.cx.sender as usize].resent += 1;
                let channel = packet.bunches().nth(*place).map(|bunch| bunch.channel);
                if channel == Some(ChannelIndex::CONTROL) {
                    self.add_step(row, "(control bunch resent)".into());
                }
            }
            Observation::Bunch { bunch, messages: Some(_), .. } => {
                for message in observation.messages() {
                    self.add_step(row, summary::of_message(&message.body));
                }
                if bunch.close.is_some() {
                    self.add_step(row, "close".into());
                }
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
                if self.actors.len() < MAX_ACTORS {
                    // Spare capacity would be paid for in each of thousands of conversations.
                    self.actors.reserve_exact(1);
                    self.actors.push(actor);
                }
            }
            _ => {}
        }
    }

    fn add_step(&mut self, row: &Row<'_>, what: String) {
        let from = row.cx.sender;
        let has_room = self.chart.len() < MAX_STEPS;
        match self.chart.last_mut() {
            Some(last) if (last.from, &last.what) == (from, &what) => {
                last.count = last.count.saturating_add(1)
            }
            _ if has_room => {
                let (frame, time) = (row.captured.frame, Moment::of(row.captured).seconds());
                self.chart.push(ChartStep { frame, time, from, what, count: 1 });
            }
            _ => {}
        }
    }

    fn report(
        &self,
        conversation: &Conversation,
        conclusion: Conclusion,
        provisional: bool,
    ) -> Report {
        let Conclusion { verdict, frames, cause, mut text, ending } = conclusion;
        if conversation.has_wrong_key() {
            text += "; the key is wrong: it opens no packet";
        }
        let [from_client, from_server] =
            [0, 1].map(|side| Traffic { lost: conversation.lost[side], ..self.traffic[side] });
        let (client, server) = conversation.ends.unzip();
        Report {
            conversation: conversation.id,
            client,
            server,
            engine: conversation.profile,
            also_fits: conversation.also.clone(),
            guess: conversation.guess,
            wrapper: conversation.wrapper,
            cipher: conversation.cipher.map(|cipher| cipher.name()),
            wrong_key: conversation.has_wrong_key(),
            text,
            verdict,
            cause,
            player: self.login.player.clone(),
            ending,
            provisional,
            frames,
            chart: self.chart.clone(),
            round_trip: self.quickest_ack[0]
                .zip(self.quickest_ack[1])
                .map(|(there, back)| there + back),
            from_client,
            from_server,
            controller: self.controller.clone(),
            actors_opened: self.actors_opened,
            actors: self.actors.clone(),
        }
    }
}
