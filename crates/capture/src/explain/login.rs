//! Following a login to its verdict.
//!
//! What was seen proves itself and every step before it. What was not seen proves nothing, unless the
//! capture is known to be whole there.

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
use super::ending::{Ending, EndingTracker};
use super::numbering::{Misnumbered, NumberingCheck};
use super::order::OrderCheck;
use super::{Cause, Moment, Player, Verdict};
use crate::cut::salvage;
use crate::direction::SIDES;
use crate::plausible::UPTIMES;
use crate::{Conversation, Role, Row, Undecoded};

/// An answer that has not come after this long is not on its way.
const PATIENCE: Duration = Duration::from_millis(900);
/// A client that has been loading for less than this has not stalled.
const LOAD_TIME: Duration = Duration::from_secs(2);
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
            Self::BeaconJoin | Self::Beacon => (Side::Server, "the server's BeaconAssignGUID"),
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

/// What a login has come to.
#[derive(Clone, Debug)]
pub(super) struct Conclusion {
    pub verdict: Verdict,
    /// The frames that show it.
    pub frames: Vec<u64>,
    pub cause: Option<Cause>,
    /// The verdict and its cause in words.
    pub text: String,
    pub ending: Option<Ending>,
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
            (Side::Server, Message::BeaconAssignGUID { .. })
            | (Side::Client, Message::BeaconNetGUIDAck { .. }) => Stage::Beacon,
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

    /// The frame from which the rest cannot be read, if there is one.
    fn encrypted_since(&self) -> Option<u64> {
        let trailing = self.opaque_since.into_iter().flatten().min();
        // In a game under way, a compressed packet now and then hides nothing of the verdict.
        self.encryption_ack_frame
            .or(trailing.filter(|_| self.progress.is_some() || self.opaque_surplus > 0))
    }

    /// What the login has come to when the capture has reached `end`.
    pub fn conclude(&self, conversation: &Conversation, end: Moment) -> Conclusion {
        let (verdict, mut frames) = self.verdict(conversation, end);
        let (cause, why) = self.cause(conversation).unzip();
        let text = match (&verdict, why) {
            (_, None) => verdict.to_string(),
            // The cause replaces the list of what may be wrong.
            (Verdict::NoAnswer, Some(why)) => format!("no answer: {why}"),
            (Verdict::Unfinished { .. }, Some(why)) => format!("unfinished: {why}"),
            (_, Some(why)) => format!("{verdict}; {why}"),
        };
        frames.extend(
            self.ending
                .port_closed()
                .map(|(_, frame)| frame)
                .filter(|_| !self.has_reached(Stage::Connected)),
        );
        frames.sort_unstable();
        frames.dedup();
        let was_connected = self.has_reached(Stage::Connected) || self.has_packets != [false; 2];
        let ending = self.ending.ending(&self.coverage, end).filter(|_| was_connected);
        Conclusion { verdict, frames, cause, text, ending }
    }

    /// The cause, and what it means in words.
    fn cause(&self, conversation: &Conversation) -> Option<(Cause, String)> {
        if let Some(misnumbered) = self.misnumbered() {
            return Some((Cause::WrongReliableSequence, misnumbered.to_string()));
        }
        if let Some((side, _)) = self.ending.port_closed() {
            let text = format!("ICMP says that nothing listens at the {side}'s port");
            return Some((Cause::PortClosed, text));
        }
        if self.is_echoed() {
            let text = "the port is reachable, but what listens there echoes the client's datagrams and is no game server";
            return Some((Cause::Echo, text.into()));
        }
        let Progress { stage, at, .. } = self.progress?;
        let keeps_asking = self.retries.count >= 2
            && self.retries.latest.is_some_and(|latest| latest.has_waited(at, PATIENCE));
        let is_unheard = match stage {
            Stage::Cookie => keeps_asking,
            Stage::Connected => {
                keeps_asking && self.has_repeated_ack && !self.has_packets[Side::Client as usize]
            }
            _ => false,
        };
        let source = conversation.reply_source.filter(|_| stage < Stage::Connected || is_unheard);
        if let Some(source) = source {
            let text = format!(
                "the replies come from {source}, which the client did not ask, so it ignores them"
            );
            return Some((Cause::WrongSource, text));
        }
        let text = "the server answers and the client keeps asking, so the answers do not reach it";
        is_unheard.then(|| (Cause::NoReturnPath, text.into()))
    }

    fn is_echoed(&self) -> bool {
        self.has_echo && self.stage() == Some(Stage::Initial)
    }

    fn misnumbered(&self) -> Option<Misnumbered> {
        let got_in = matches!(self.stage(), Some(Stage::Joined | Stage::Beacon));
        self.numbering.misnumbered.filter(|_| !got_in)
    }

    fn verdict(&self, conversation: &Conversation, end: Moment) -> (Verdict, Vec<u64>) {
        let is_joined = self.stage() == Some(Stage::Joined);
        // A server that went on to welcome the client and let it join has an order of its own.
        let offence = self.order.verdict().filter(|&(_, frame)| {
            self.misnumbered().is_none() && !(is_joined && Some(frame) < self.welcome_frame)
        });
        let offence = offence.map(|(verdict, frame)| (verdict, vec![frame]));
        let findings = offence.into_iter().chain(self.decided.clone());
        if let Some(earliest) = findings.min_by_key(|(_, frames)| frames.last().copied()) {
            return earliest;
        }
        if let Some(Misnumbered { side, frame, .. }) = self.misnumbered() {
            let delivered = if side == Side::Client { Stage::Connected } else { Stage::Hello };
            let closed_by = self.ending.close().map(|(side, _)| side);
            return (
                Verdict::Unfinished { awaited: delivered.awaited().1, closed_by },
                vec![frame],
            );
        }
        let Some(Progress { stage, at, previous_frame }) = self.progress else {
            return match self.encrypted_since() {
                Some(frame) => (Verdict::Encrypted, vec![frame]),
                None => self.verdict_without_login(),
            };
        };
        let proof = || previous_frame.into_iter().chain([at.frame]).collect();
        if stage == Stage::Beacon {
            return (Verdict::Beacon { beacon_type: self.beacon_type.clone() }, proof());
        }
        if is_joined {
            return match self.may_hide_refusal(at) {
                Some(gap) => (incomplete(gap, "the server's answer to Join"), proof()),
                None => (Verdict::Joined, proof()),
            };
        }
        if let Some(frame) = self.encrypted_since() {
            return (Verdict::Encrypted, vec![frame]);
        }
        let last_frame =
            SIDES.iter().filter_map(|&side| self.ending.latest(side)).map(|it| it.frame).max();
        let frames = [at.frame]
            .into_iter()
            .chain(self.ending.close().map(|close| close.1.frame).or(last_frame));
        (self.verdict_on_silence(stage, at, conversation, end), frames.collect())
    }

    fn verdict_without_login(&self) -> (Verdict, Vec<u64>) {
        let frames = self.first_frame.into_iter().collect();
        // If no packet at all could be read, nothing shows that a game was under way.
        let gap = SIDES.into_iter().find_map(|side| self.coverage.gap_of(side));
        match gap.filter(|_| self.has_packets == [false; 2]) {
            Some(gap) => (incomplete(gap, "the login"), frames),
            None => (Verdict::MidStream, frames),
        }
    }

    /// A server acks a Join that it refuses too. If the connection then closes at once, the Failure may
    /// be in a packet that the capture lacks.
    fn may_hide_refusal(&self, joined: Moment) -> Option<Gap> {
        let (_, closed) = self.ending.close().filter(|_| !self.has_actors)?;
        let is_soon = closed.since(joined).is_none_or(|wait| wait < REFUSAL_TIME);
        let lacks_welcome = self
            .welcome_frame
            .is_none()
            .then_some(Gap { side: Side::Server, missing: Missing::Packet });
        self.gap_of(Side::Server).or(lacks_welcome).filter(|_| is_soon)
    }

    /// The verdict on a login whose next step is not in the capture.
    fn verdict_on_silence(
        &self,
        stage: Stage,
        at: Moment,
        conversation: &Conversation,
        end: Moment,
    ) -> Verdict {
        if self.is_echoed() {
            return Verdict::NoAnswer;
        }
        let (next, awaited) = match self.handler_waiting.filter(|_| stage == Stage::Connected) {
            Some(Side::Client) => (Side::Server, "the server's answer in a handler's exchange"),
            Some(Side::Server) => (Side::Client, "the client's answer in a handler's exchange"),
            None => stage.awaited(),
        };
        let closed_by = self.ending.close().map(|(side, _)| side);
        // A stall needs only the client's packets to prove it, unless a Failure may have ended it.
        let needs_both = stage != Stage::Welcome || closed_by.is_some();
        let gap = self.gap_of(next).or_else(|| self.gap_of(next.peer()).filter(|_| needs_both));
        let is_absent = |gap: &Gap| gap.missing == Missing::Direction;
        let absent = SIDES.into_iter().filter_map(|side| self.gap_of(side)).find(is_absent);
        // An initial packet that drew only an unreadable reply is still unanswered.
        if let Some(gap) =
            absent.or(gap).filter(|gap| stage > Stage::Initial || gap.missing == Missing::CutFrames)
        {
            return incomplete(gap, awaited);
        }
        let is_port_closed =
            self.ending.port_closed().is_some_and(|(side, _)| side == Side::Server);
        let got_no_answer = self.retries.count > 0 || is_port_closed;
        let has_lasted = |side: Side| {
            self.ending.latest(side).is_some_and(|latest| {
                latest.frame > at.frame + 2 && latest.has_waited(at, LOAD_TIME)
            })
        };
        match stage {
            Stage::Initial
                if got_no_answer || end.since(at).is_some_and(|wait| wait >= PATIENCE) =>
            {
                Verdict::NoAnswer
            }
            Stage::Cookie if conversation.reply_source.is_some() => Verdict::NoAnswer,
            Stage::Response if got_no_answer => Verdict::CookieNotAccepted,
            Stage::Welcome if closed_by.is_some() || SIDES.into_iter().any(has_lasted) => {
                Verdict::StalledLoading
            }
            _ => Verdict::Unfinished { awaited, closed_by },
        }
    }
}

fn incomplete(gap: Gap, awaited: &'static str) -> Verdict {
    Verdict::Incomplete { missing: gap.missing, side: gap.side, awaited }
}
