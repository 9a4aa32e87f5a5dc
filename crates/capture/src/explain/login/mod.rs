//! Following a login step by step. A message in the capture proves itself and every step before it.

mod conclusion;

use std::time::Duration;

use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::message::{Message, MessageKind, Messages};
use uewire_codec::packet::Packet;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_codec::{Datagram, NetworkVersion, PacketSeq, Side};
use uewire_proto::observer::Observation;

use super::coverage::{Coverage, Gap, Missing, acks};
use super::ending::EndingTracker;
use super::numbering::NumberingCheck;
use super::order::OrderCheck;
use super::{Moment, Player, Verdict};
use crate::cut::salvage;
use crate::direction::SIDES;
use crate::plausible::UPTIMES;
use crate::{Role, Row, Undecoded};
pub(super) use conclusion::Conclusion;

/// A server that refuses a Join closes within this long of acking it.
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// How many of the packets that carried Join wait for an ack.
const MAX_JOIN_PACKETS: usize = 32;

/// The steps of a login in order. A beacon's branch off after Hello.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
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
    BeaconWelcome,
    BeaconJoin,
    BeaconAssignGuid,
    Beacon,
}

impl Stage {
    /// Who is to send what next.
    fn awaited(self) -> (Side, &'static str) {
        match self {
            Self::Initial => (Side::Server, "the server's challenge"),
            Self::Cookie => (Side::Client, "the client's response to the challenge"),
            Self::Response => (Side::Server, "the server's ack of the response"),
            Self::Connected => (Side::Client, "the client's Hello"),
            Self::Hello => (Side::Server, "the server's Challenge"),
            Self::Challenge => (Side::Client, "the client's Login"),
            Self::Login => (Side::Server, "the server's Welcome"),
            Self::Welcome => (Side::Client, "the client's Join"),
            Self::Join | Self::Joined => (Side::Server, "the server's ack of Join"),
            Self::BeaconWelcome => (Side::Client, "the client's BeaconJoin"),
            Self::BeaconJoin => (Side::Server, "the server's BeaconAssignGUID"),
            Self::BeaconAssignGuid | Self::Beacon => {
                (Side::Client, "the client's BeaconNetGUIDAck")
            }
        }
    }
}

/// The furthest stage that the capture shows.
#[derive(Clone, Copy, Debug)]
struct Progress {
    stage: Stage,
    /// When it was first shown, and the frame that showed the stage before.
    at: Moment,
    previous_frame: Option<u64>,
}

/// A client that asks again has had no answer.
#[derive(Clone, Copy, Debug, Default)]
struct Retries {
    count: u32,
    latest: Option<Moment>,
}

#[derive(Debug, Default)]
pub(super) struct LoginTracker {
    pub player: Option<Player>,
    pub ending: EndingTracker,
    coverage: Coverage,
    first_frame: Option<u64>,
    progress: Option<Progress>,
    /// A verdict that the capture shows outright, with its frames.
    decided: Option<(Verdict, Vec<u64>)>,

    /// Whether the handshake under way only moves a connection to a new address.
    is_restarting: bool,
    /// The client's initial packets and responses since the latest stage.
    retries: Retries,
    /// Whether the server has repeated its ack, which shows that it heard a repeated response.
    has_repeated_ack: bool,
    has_echo: bool,
    has_packets: [bool; 2],

    /// Whether a packet handler has sent packets of its own, and the side whose packet is unanswered.
    pub has_handler_exchange: bool,
    handler_waiting: Option<Side>,

    order: OrderCheck,
    numbering: NumberingCheck,
    client_version: Option<(NetworkVersion, u64)>,
    welcome_frame: Option<u64>,
    /// The latest packets that have carried Join.
    join_packets: Vec<PacketSeq>,
    beacon_type: Option<String>,
    /// Whether the server has opened an actor channel, and whether it has sent on any but the control channel.
    has_actors: bool,
    has_game_data: bool,

    encryption_ack_frame: Option<u64>,
    /// By side, the frame since which all its packets have been encrypted or compressed.
    opaque_since: [Option<u64>; 2],
    /// How many more packets were encrypted or compressed than were clear.
    opaque_surplus: i64,
}

impl LoginTracker {
    pub fn add(&mut self, row: &Row<'_>) {
        let now = Moment::of(row.captured);
        let sender = row.cx.sender;
        let had_connection = self.has_reached(Stage::Hello) || self.progress.is_none();
        if row.observations.contains(&Observation::Connected)
            && had_connection
            && self.has_packets != [false; 2]
        {
            *self = Self::default();
        }
        self.first_frame.get_or_insert(now.frame);
        self.ending.add_datagram(sender, now);
        let salvaged = match row.datagram {
            Err(Undecoded::Cut(_)) => salvage(row.payload(), &row.cx),
            _ => None,
        };
        match row.datagram.as_ref().ok().or(salvaged.as_ref()) {
            _ if row.role == Some(Role::Echo) => self.has_echo = true,
            _ if row.role == Some(Role::Handler) => {
                let is_answer = self.handler_waiting == Some(sender.peer());
                self.handler_waiting = (!is_answer).then_some(sender);
                self.mark_connected(sender, now);
                self.mark_handler_exchange();
            }
            Some(Datagram::Handshake(packet)) => self.add_handshake(packet, now),
            Some(Datagram::Packet(packet)) => self.add_packet(packet, row, now),
            Some(Datagram::Opaque(_)) => {
                self.opaque_since[sender as usize].get_or_insert(now.frame);
                self.opaque_surplus += 1;
                self.add_unreadable(sender, Missing::Unreadable);
                self.mark_connected(sender, now);
                self.numbering.add_answer(sender);
            }
            None if row.captured.is_cut => self.add_unreadable(sender, Missing::CutFrames),
            None => self.add_unreadable(sender, Missing::Unreadable),
        }
    }

    fn add_unreadable(&mut self, sender: Side, missing: Missing) {
        self.coverage.set_unreadable(sender, Some(missing));
        self.order.review(self.coverage.gapless_count(Side::Server));
    }

    /// Notes that the flagged packets since the handshake were a handler's own, and hid nothing.
    fn mark_handler_exchange(&mut self) {
        if self.stage() == Some(Stage::Connected) {
            self.has_handler_exchange = true;
            self.opaque_since = [None; 2];
            SIDES.into_iter().for_each(|side| self.coverage.set_unreadable(side, None));
        }
    }

    fn stage(&self) -> Option<Stage> {
        self.progress.map(|progress| progress.stage)
    }

    fn has_reached(&self, stage: Stage) -> bool {
        self.stage() >= Some(stage)
    }

    /// Returns whether the stage is new.
    fn reach(&mut self, stage: Stage, at: Moment) -> bool {
        let is_new = !self.has_reached(stage);
        if is_new {
            let previous_frame = self.progress.map(|previous| previous.at.frame);
            self.progress = Some(Progress { stage, at, previous_frame });
            self.retries = Retries::default();
        }
        is_new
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

    fn add_handshake(&mut self, packet: &Handshake<'_>, now: Moment) {
        let version = packet.header.and_then(|header| header.network_version);
        self.is_restarting =
            packet.restart || (self.is_restarting && !matches!(packet.step, Step::Initial(_)));
        if self.is_restarting
            || (self.progress.is_none()
                && self.has_packets != [false; 2]
                && packet.step.sender() == Side::Server)
        {
            // A restart, or a late answer, says nothing of a login that was before the capture.
            return;
        }
        let is_new = match packet.step {
            Step::Initial(_) => {
                self.client_version =
                    self.client_version.or(version.map(|version| (version, now.frame)));
                self.reach(Stage::Initial, now)
            }
            // A server of another release may answer in a layout that the client cannot read.
            Step::Challenge(ticket) => {
                UPTIMES.contains(&ticket.timestamp.seconds()) && self.reach(Stage::Cookie, now)
            }
            Step::Response(_) => self.reach(Stage::Response, now),
            Step::Ack(_) => {
                let is_new = self.reach_connected(now);
                self.has_repeated_ack = !is_new;
                is_new
            }
            Step::VersionUpgrade => return self.versions_differ(version, now.frame),
            _ => return,
        };
        if !is_new && packet.step.sender() == Side::Client {
            self.retries = Retries { count: self.retries.count + 1, latest: Some(now) };
        }
        if let Step::Challenge(ticket) | Step::Response(ticket) | Step::Ack(ticket) = packet.step {
            self.coverage.add_cookie(ticket.cookie, matches!(packet.step, Step::Ack(_)));
        }
    }

    fn reach_connected(&mut self, now: Moment) -> bool {
        let is_new = self.reach(Stage::Connected, now);
        if is_new {
            // A client that was told to upgrade its handshake has done so.
            self.decided = None;
        }
        is_new
    }

    /// A data packet shows that a handshake which had begun has ended well.
    fn mark_connected(&mut self, sender: Side, now: Moment) {
        self.has_packets[sender as usize] = true;
        if self.progress.is_some() {
            self.reach_connected(now);
        }
    }

    fn add_packet(&mut self, packet: &Packet<'_>, row: &Row<'_>, now: Moment) {
        let sender = row.cx.sender;
        self.opaque_surplus -= 1;
        self.mark_connected(sender, now);
        self.coverage.add_packet(packet, row.captured.is_cut, &row.cx);
        self.order.review(self.coverage.gapless_count(Side::Server));
        // Flagged packets that used up no sequence number held no data packet.
        if self.opaque_since[sender as usize].take().is_some() && !self.coverage.has_skipped(sender)
        {
            self.mark_handler_exchange();
        }
        let control = packet.bunches().filter(|bunch| bunch.channel == ChannelIndex::CONTROL);
        control.for_each(|bunch| self.numbering.add(&bunch, now.frame, &self.coverage, &row.cx));

        for observation in row.observations {
            match observation {
                Observation::Gap(ChannelIndex::CONTROL, ..)
                | Observation::Fault(ChannelIndex::CONTROL, _) => self.order.give_up(),
                Observation::Bunch { messages: Some(Ok(messages)), .. } => {
                    for message in &messages.list {
                        if let (Side::Client, Some(kind)) = (sender, message.body.kind()) {
                            self.check_order(kind, now.frame);
                        }
                        self.add_message(&message.body, packet, sender, now);
                    }
                }
                Observation::Bunch { messages: Some(Err(_)), .. } => {
                    self.order.give_up();
                    self.add_unreadable(sender, Missing::Unreadable);
                }
                _ => {}
            }
        }
        // The observer holds back what follows a missing bunch, but a message is evidence as soon as it is sent.
        for bunch in packet.bunches() {
            if bunch.channel != ChannelIndex::CONTROL {
                self.has_game_data |= sender == Side::Server;
                self.has_actors |=
                    sender == Side::Server && bunch.open && bunch.kind == Some(ChannelKind::Actor);
                continue;
            }
            let messages =
                Messages::decode(&bunch.payload, &row.cx).ok().filter(|_| bunch.partial.is_none());
            for message in messages.iter().flat_map(|messages| &messages.list) {
                self.add_message(&message.body, packet, sender, now);
            }
            if bunch.close.is_some() {
                self.ending.add_close(sender, now);
            }
        }

        let is_join_acked =
            sender == Side::Server && self.join_packets.iter().any(|&seq| acks(packet, seq));
        // A server opens actor channels only for a player, or for a beacon, which has no Challenge.
        if is_join_acked || (self.has_actors && self.has_reached(Stage::Challenge)) {
            self.join_packets.clear();
            self.reach(Stage::Joined, now);
        }
        if self.has_actors && self.has_reached(Stage::BeaconWelcome) {
            self.reach(Stage::Beacon, now);
        }
    }

    /// Takes a message as evidence. The same one may come several times.
    fn add_message(&mut self, message: &Message, packet: &Packet<'_>, sender: Side, now: Moment) {
        self.ending.add_message(message, sender, now);
        let stage = match (sender, message) {
            (Side::Client, Message::Hello(hello)) if !self.has_reached(Stage::Hello) => {
                self.client_version = Some((hello.network_version, now.frame));
                Stage::Hello
            }
            (Side::Server, Message::Challenge { .. }) => Stage::Challenge,
            (Side::Client, Message::Login(login)) => {
                let url = login.url.text();
                let options = Url::from_options(Url::split(&url).1).ok();
                self.set_player(
                    options.and_then(|url| url.option("Name").map(String::from)),
                    &login.player_id,
                );
                Stage::Login
            }
            (Side::Server, Message::Welcome(_)) => {
                self.welcome_frame.get_or_insert(now.frame);
                self.order.add_welcome();
                Stage::Welcome
            }
            (Side::Client, Message::Join | Message::JoinNoPawn) => {
                self.join_packets.truncate(MAX_JOIN_PACKETS - 1);
                self.join_packets.insert(0, packet.header.seq);
                Stage::Join
            }
            (Side::Server, Message::BeaconWelcome) => Stage::BeaconWelcome,
            (Side::Client, Message::BeaconJoin { beacon_type, player_id }) => {
                self.beacon_type = Some(beacon_type.text());
                self.set_player(None, player_id);
                Stage::BeaconJoin
            }
            (Side::Server, Message::BeaconAssignGUID { .. }) => Stage::BeaconAssignGuid,
            (Side::Client, Message::BeaconNetGUIDAck { .. }) => Stage::Beacon,
            (Side::Server, Message::Upgrade(upgrade)) => {
                self.numbering.add_answer(sender);
                return self.versions_differ(Some(upgrade.network_version), now.frame);
            }
            (Side::Server, Message::Failure { reason }) if !self.is_in_game(now) => {
                return self.decide(Verdict::Refused { reason: reason.text() }, [now.frame]);
            }
            (Side::Server, Message::EncryptionAck) => {
                self.encryption_ack_frame.get_or_insert(now.frame);
                return self.numbering.add_answer(sender);
            }
            _ => return,
        };
        self.numbering.add_answer(sender);
        if self.reach(stage, now) {
            // The gaps are about to be forgotten, and one of them may hold a Welcome.
            if self.welcome_frame.is_none()
                && stage == Stage::Join
                && self.gap_of(Side::Server).is_some()
            {
                self.order.give_up();
            }
            self.coverage.begin_step(sender);
        }
    }

    fn set_player(&mut self, name: Option<String>, id: &PlayerId) {
        self.player = Some(Player { name, id: Some(id.text()).filter(|id| !id.is_empty()) });
    }

    /// Whether the player is in, so that a Failure now is a kick and not a refusal.
    fn is_in_game(&self, now: Moment) -> bool {
        match self.progress {
            None => self.has_game_data,
            Some(Progress { stage: Stage::Joined | Stage::Beacon, at, .. }) => {
                self.has_actors || now.since(at).is_some_and(|wait| wait >= REFUSAL_TIME)
            }
            Some(_) => self.has_actors,
        }
    }

    /// Takes a message of the client's, once and in the order in which the server delivers it.
    fn check_order(&mut self, kind: MessageKind, frame: u64) {
        if kind == MessageKind::Hello && !self.has_reached(Stage::Hello) {
            self.order.begin();
        }
        // A beacon host does not check the order.
        if kind == MessageKind::BeaconJoin || self.has_reached(Stage::BeaconWelcome) {
            self.order.give_up();
        }
        let has_server = self.ending.latest(Side::Server).is_some();
        self.order.add(
            kind,
            frame,
            self.coverage.gapless_count(Side::Server).filter(|_| has_server),
        );
    }

    /// What the capture lacks of one side since the latest stage.
    fn gap_of(&self, side: Side) -> Option<Gap> {
        // Everything but the client's initial packet is an answer, and shows that the other side has spoken.
        let has_spoken = side == Side::Client || self.has_reached(Stage::Response);
        let is_absent = has_spoken && self.ending.latest(side).is_none();
        is_absent
            .then_some(Gap { side, missing: Missing::Direction })
            .or_else(|| self.coverage.gap_of(side))
    }
}
