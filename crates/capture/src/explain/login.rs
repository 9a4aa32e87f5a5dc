//! Reaching a verdict. The order of messages is judged by the server's own login machine.

use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::message::{ControlMessage, Message};
use uewire_codec::packet::Packet;
use uewire_codec::{Datagram, NetworkVersion, PacketSeq, Profile, Side};
use uewire_proto::login::{Action, ServerLogin};
use uewire_proto::observer::Observation;
use uewire_proto::{EndReason, ServerConfig, Violation};

use super::{Verdict, acks};
use crate::Row;

/// How far a login has come: each is the latest thing seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Initial,
    Cookie,
    Response,
    Connected,
    Hello,
    Challenge,
    Login,
    Welcome,
    Join,
    Joined,
}

#[derive(Debug, Default)]
pub(super) struct Judge {
    /// With the frame that first showed it, and the one that showed the step before.
    progress: Option<(Progress, u64, Option<u64>)>,
    /// A verdict that nothing later can change.
    decided: Option<(Verdict, Vec<u64>)>,
    /// Runs beside the real server from Hello on, unless the capture has a gap.
    machine: Option<ServerLogin>,
    client_version: Option<(NetworkVersion, u64)>,
    /// The latest packets that have carried Join.
    join_packets: Vec<PacketSeq>,
    first_wrapped: Option<u64>,
    closed: Option<(Side, u64)>,
    welcomed_at: Option<u64>,
    has_actors: bool,
    frames: Option<(u64, u64)>,
}

impl Judge {
    pub fn add(&mut self, row: &Row<'_>) {
        let frame = row.captured.frame;
        if row.observations.contains(&Observation::Connected) && self.has_reached(Progress::Hello) {
            *self = Self::default();
        }
        self.frames = Some((self.frames.map_or(frame, |frames| frames.0), frame));
        match &row.datagram {
            Ok(Datagram::Handshake(packet)) => self.add_handshake(packet, frame),
            Ok(Datagram::Packet(packet)) => self.add_packet(packet, row),
            Ok(Datagram::Opaque(_)) => _ = self.first_wrapped.get_or_insert(frame),
            Err(_) => {}
        }
    }

    fn has_reached(&self, progress: Progress) -> bool {
        self.progress.is_some_and(|reached| reached.0 >= progress)
    }

    fn reach(&mut self, progress: Progress, frame: u64) {
        if !self.has_reached(progress) {
            self.progress = Some((progress, frame, self.progress.map(|before| before.1)));
        }
    }

    fn decide(&mut self, verdict: Verdict, frames: impl IntoIterator<Item = u64>) {
        self.decided.get_or_insert((verdict, frames.into_iter().collect()));
    }

    fn versions_differ(&mut self, server_version: Option<NetworkVersion>, frame: u64) {
        let (client_version, asked) = self.client_version.unzip();
        self.decide(
            Verdict::VersionsDiffer { client_version, server_version },
            asked.into_iter().chain([frame]),
        );
    }

    fn add_handshake(&mut self, packet: &Handshake<'_>, frame: u64) {
        let version = packet.header.and_then(|header| header.network_version);
        match packet.step {
            Step::Initial(_) if !packet.restart => {
                self.client_version =
                    self.client_version.or(version.map(|version| (version, frame)));
                self.reach(Progress::Initial, frame);
            }
            Step::VersionUpgrade => self.versions_differ(version, frame),
            // The rest of a restart says nothing of the login.
            _ if self.progress.is_none() && self.frames.is_some_and(|frames| frames.0 < frame) => {}
            Step::Challenge(_) => self.reach(Progress::Cookie, frame),
            Step::Response(_) => self.reach(Progress::Response, frame),
            Step::Ack(_) => self.reach(Progress::Connected, frame),
            _ => {}
        }
    }

    fn add_packet(&mut self, packet: &Packet<'_>, row: &Row<'_>) {
        let (frame, sender) = (row.captured.frame, row.cx.sender);
        for observation in row.observations {
            match observation {
                Observation::Gap(ChannelIndex::CONTROL, ..)
                | Observation::Fault(ChannelIndex::CONTROL, _) => self.machine = None,
                Observation::Bunch { bunch, messages: Some(messages), .. } => {
                    self.machine.take_if(|_| messages.is_err());
                    messages.iter().flat_map(|messages| &messages.list).for_each(|message| {
                        self.add_message(message, sender, frame, &row.cx.profile)
                    });
                    self.closed = self.closed.or(bunch.close.map(|_| (sender, frame)));
                }
                Observation::Bunch { bunch, .. } => {
                    self.has_actors |= sender == Side::Server
                        && bunch.open
                        && bunch.kind == Some(ChannelKind::Actor)
                }
                _ => {}
            }
        }
        match sender {
            _ if !self.has_reached(Progress::Join) || self.has_reached(Progress::Joined) => {}
            Side::Client
                if packet.bunches().any(|bunch| {
                    bunch.channel == ChannelIndex::CONTROL && bunch.close.is_none()
                }) =>
            {
                self.join_packets.truncate(31);
                self.join_packets.insert(0, packet.header.seq);
            }
            Side::Server
                if self.has_actors || self.join_packets.iter().any(|&seq| acks(packet, seq)) =>
            {
                self.reach(Progress::Joined, frame)
            }
            _ => {}
        }
    }

    fn add_message(
        &mut self,
        message: &ControlMessage,
        sender: Side,
        frame: u64,
        profile: &Profile,
    ) {
        match (sender, &message.body) {
            (Side::Client, Message::Hello(hello)) if !self.has_reached(Progress::Hello) => {
                (self.machine, self.client_version) =
                    (Some(ServerLogin::new(0)), Some((hello.network_version, frame)));
                self.reach(Progress::Hello, frame);
            }
            (Side::Server, Message::Challenge { .. }) => self.reach(Progress::Challenge, frame),
            (Side::Client, Message::Login(_)) => self.reach(Progress::Login, frame),
            (Side::Server, Message::Welcome(_)) => {
                self.welcomed_at = Some(frame);
                self.reach(Progress::Welcome, frame);
            }
            (Side::Client, Message::Join | Message::JoinNoPawn) => {
                self.reach(Progress::Join, frame)
            }
            (Side::Server, Message::Upgrade(upgrade)) => {
                self.versions_differ(Some(upgrade.network_version), frame)
            }
            // Once there are actors the player was in, and this is a kick.
            (Side::Server, Message::Failure { reason }) if !self.has_actors => {
                self.decide(Verdict::Refused { reason: reason.text() }, [frame])
            }
            (Side::Server, Message::EncryptionAck) => _ = self.first_wrapped.get_or_insert(frame),
            // A beacon host has no filter.
            (Side::Server, Message::BeaconWelcome) => self.machine = None,
            _ => {}
        }

        let Some(machine) = &mut self.machine else { return };
        let (mut config, mut actions) =
            (ServerConfig::new(*profile, NetworkVersion::default()), Vec::new());
        (config.judge_every_hello, config.common.unknown_messages) = (true, true);
        // The real server's Welcome stands in for the application's verdict. A call at the wrong time does nothing.
        match (sender, &message.body) {
            (Side::Server, Message::Welcome(_)) => {
                _ = machine.accept_login(message.clone(), &mut actions)
            }
            (Side::Server, _) => {}
            (Side::Client, _) => {
                machine.handle_message(message.clone(), &config, &mut actions);
                _ = machine.accept_hello(false, &config, &mut actions);
            }
        }
        if let Some(Action::End(EndReason::Violation(Violation::OutOfOrder { kind, stage }))) =
            actions.last()
        {
            self.decide(
                Verdict::OutOfOrder { message: kind.name(), stage: stage.to_string(), rule: "S2" },
                [frame],
            );
        }
    }

    /// The verdict, and the frames that show it.
    pub fn verdict(self) -> (Verdict, Vec<u64>) {
        let (first, last) = self.frames.unwrap_or_default();
        let unfinished = |awaited| Verdict::Unfinished {
            awaited,
            closed_by: self.closed.map(|closed| closed.0),
        };
        // A server that went on to welcome the client and let it join has a filter of its own.
        let is_joined = self.has_reached(Progress::Joined);
        let was_forgiven = |(verdict, frames): &(Verdict, Vec<u64>)| {
            matches!(verdict, Verdict::OutOfOrder { .. })
                && is_joined
                && frames.first().copied() < self.welcomed_at
        };
        let decided = self.decided.filter(|decided| !was_forgiven(decided));
        let (verdict, mut frames) = match (decided, self.progress, self.first_wrapped) {
            (Some(decided), ..) => decided,
            (_, Some((Progress::Joined, frame, before)), _) => {
                (Verdict::Joined, before.into_iter().chain([frame]).collect())
            }
            (_, _, Some(frame)) => (Verdict::Encrypted, vec![frame]),
            (_, None, _) => (Verdict::MidStream, vec![first]),
            (_, Some((progress, frame, _)), _) => {
                let verdict = match progress {
                    Progress::Initial => Verdict::NoAnswer,
                    Progress::Cookie => unfinished("the client's response to the challenge"),
                    Progress::Response => Verdict::CookieNotAccepted,
                    Progress::Connected => unfinished("the client's Hello"),
                    Progress::Hello => unfinished("the server's Challenge"),
                    Progress::Challenge => unfinished("the client's Login"),
                    Progress::Login => unfinished("the server's Welcome"),
                    Progress::Welcome => Verdict::StalledLoading,
                    Progress::Join | Progress::Joined => unfinished("the server's ack of Join"),
                };
                (verdict, vec![frame, self.closed.map_or(last, |closed| closed.1)])
            }
        };
        frames.dedup();
        (verdict, frames)
    }
}
