//! How well one profile explains some datagrams.

use std::collections::{BTreeMap, BTreeSet};

use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket};
use uewire_codec::message::Message;
use uewire_codec::packet::Packet;
use uewire_codec::{ChannelSeq, Context, Datagram, PacketSeq, Profile, Side};
use uewire_proto::observer::{Observation, Observer};

use super::evidence::{Budget, Payload, Work};
use crate::cut::salvage;
use crate::direction::{Guesser, SIDES};
use crate::plausible::{UPTIMES, is_plausible, reads_well};
use crate::role::HandlerExchange;

/// How far a sequence number may stray from the one expected before it counts against a profile.
pub(super) const NEAR: i32 = 256;
/// Handlers may make a datagram this much longer than `max-packet`.
const SLACK_BYTES: usize = 32;
/// How many coincidences a Hello is worth, and a handshake packet with a landmark.
const HELLO_WORTH: usize = 4;
const LANDMARK_WORTH: usize = 6;

#[derive(Clone, Debug, Default)]
pub(super) struct Score {
    /// What speaks for the profile, less what speaks against it.
    pub points: i64,
    /// How many things speak against it.
    pub flaws: u32,
    /// Whether the handshake got far enough for data packets to follow.
    handshake_is_done: bool,
    /// Whole control bunches that did not read well, with their senders.
    pub misread: Vec<(Side, BitBuf)>,
    /// Datagrams that did not decode, or decoded to something that no engine sends.
    pub failed: u32,

    handshake: HandshakeProof,
    has_hello: bool,
    /// Whether any control bunch has read to its end.
    has_message: bool,
    has_key: bool,
    follows_cookie: bool,
    packets: u32,
    packets_with_bunches: u32,
    /// Keep-alives whose number is one more than that of the packet before.
    counted_keep_alives: usize,
    /// Packets that are encrypted or compressed.
    opaque: u32,
    /// Coincidences of about one in 256 or less: a new length that bunches fill exactly, a full ack
    /// history beside it, a new ack of a packet that the peer did send, a control message.
    coincidences: usize,
}

/// What handshake packets show beyond the fact that they decode.
#[derive(Clone, Debug, Default)]
struct HandshakeProof {
    packets: u32,
    /// Packets with a value that is no accident: a blank ticket, an ack's -1, a versioned header.
    landmarks: usize,
    /// Whether there is more than a blank ticket, which a flow of mostly zeros can have by chance.
    has_entropy: bool,
    /// Whether a packet has the header of a stock UE5 handshake, and random padding.
    has_signature: bool,
    /// Challenges whose time is a little later than that of the one before.
    ticking: usize,
    latest_time: Option<f64>,
}

impl HandshakeProof {
    /// Returns whether an engine of this dialect could have sent the packet.
    fn add(&mut self, packet: &Handshake<'_>, is_cut: bool, profile: &Profile) -> bool {
        let padding = packet.padding.cursor();
        let header_fits = packet.header.is_none_or(|header| {
            (is_cut || (padding.len() >= 64 && padding.len().is_multiple_of(8)))
                && (1..=header.version).contains(&header.min_version)
                && header.version <= 8
                && (header.version >= 3) == packet.ids.is_some()
        });
        let is_dated = |ticket: Ticket| {
            UPTIMES.contains(&ticket.timestamp.seconds())
                && (is_cut || !ticket.cookie.0.windows(6).any(|run| run == [0; 6]))
        };
        let (is_valid, is_landmark) = match packet.step {
            Step::Challenge(_) | Step::Response(_) | Step::Ack(_) if packet.restart => {
                (false, false)
            }
            Step::Initial(ticket) => (ticket == Ticket::blank(profile), true),
            Step::Ack(ticket) => {
                (ticket.timestamp.seconds() == -1.0 && profile.handshake().has_ack(), true)
            }
            Step::Challenge(ticket)
            | Step::Response(ticket)
            | Step::RestartResponse { ticket, .. } => (is_dated(ticket), packet.header.is_some()),
            _ => (true, false),
        };
        if !(header_fits && is_valid) {
            return false;
        }
        self.packets += 1;
        self.landmarks += usize::from(is_landmark);
        let has_random_padding = padding.uint(64).is_some_and(|(_, bits)| bits.count_ones() >= 12);
        self.has_entropy |=
            has_random_padding || packet.step.ticket().is_some_and(|it| it.cookie.0 != [0; 20]);
        self.has_signature |= has_random_padding
            && !packet.restart
            && packet.header.is_some_and(|it| (3..=4).contains(&it.version));
        if let Step::Challenge(ticket) = packet.step {
            let time = ticket.timestamp.seconds();
            let step = self.latest_time.replace(time).map(|latest| time - latest);
            self.ticking += usize::from(step.is_some_and(|step| (0.01..60.0).contains(&step)));
        }
        true
    }

    /// A magic header or framing lets a packet stand at hundreds of offsets, where another protocol's run
    /// of zeros can pass for a blank ticket. So it takes two packets, or one with a signature and no flaw
    /// beside it. Version 1, which no known game has, takes two as well.
    fn is_convincing(&self, profile: &Profile, flaws: u32) -> bool {
        let format = profile.handshake();
        let is_stock =
            profile.magic().is_none() && !profile.is_framed() && format.version() != Some(1);
        if is_stock {
            // One blank initial packet among many datagrams that fail is a flow of mostly zeros.
            let is_chance = self.packets == 1 && !self.has_entropy && flaws > 8;
            return (self.landmarks > 0 && !is_chance) || (self.ticking >= 2 && flaws == 0);
        }
        let is_all_initial = flaws == 0 && format.version().is_none();
        let is_repeated = self.packets > 1 && (self.has_entropy || is_all_initial);
        self.landmarks > 0 && (is_repeated || (self.has_signature && flaws == 0))
    }
}

/// What the datagrams so far lead one to expect. Arrays are by sender.
#[derive(Default)]
struct Expectation {
    cookie: Option<Cookie>,
    latest: [Option<PacketSeq>; 2],
    acked: [Option<PacketSeq>; 2],
    reliable: BTreeMap<(Side, ChannelIndex), ChannelSeq>,
    lengths: BTreeSet<usize>,
}

impl Score {
    pub fn of(profile: &Profile, payloads: &[Payload<'_>], budget: &Budget) -> Self {
        let mut score = Self::default();
        let mut expected = Expectation::default();
        let mut observer = Observer::new(*profile);
        let mut guesser = Guesser::default();
        let mut exchange = HandlerExchange::default();
        let mut observations = Vec::new();
        for payload in payloads {
            let sender = payload.sender.unwrap_or_else(|| guesser.sender(payload.bytes, profile).0);
            let cx = Context::new(*profile, sender);
            budget.spend(Work::Score, payload.bytes.len());
            let datagram = if payload.is_cut {
                // What a snap length has left may be too little to read, which is no flaw.
                let Some(datagram) = salvage(payload.bytes, &cx) else { continue };
                datagram
            } else {
                let decoded = Datagram::decode(payload.bytes, &cx);
                let (true, Ok(datagram)) = (is_plausible(&decoded), decoded) else {
                    score.failed += 1;
                    score.add_flaw(20);
                    continue;
                };
                datagram
            };
            let is_handlers_own = exchange.handle(&datagram, sender, None);
            match &datagram {
                Datagram::Handshake(packet) => {
                    score.add_handshake(packet, payload, &cx, &mut expected)
                }
                Datagram::Packet(packet) => score.add_packet(packet, payload, &cx, &mut expected),
                // Any earlier copies of it were the handler's own too.
                Datagram::Opaque(_) if is_handlers_own && !profile.is_opaque() => score.opaque = 0,
                Datagram::Opaque(_) => {
                    score.opaque += 1;
                    // A wrong handler flag would pass any packet off as encrypted, so the search goes on.
                    score.flaws += u32::from(!score.has_key && !profile.is_opaque());
                }
            }
            if !payload.is_cut {
                observer.handle(sender, &datagram, &mut observations);
                observations.drain(..).for_each(|it| score.add_observation(it, sender));
            }
        }
        // A wrong width of the reliable sequence may show only as bunches that wait behind a false gap.
        SIDES.into_iter().for_each(|side| observer.finish(side, &mut observations));
        let gaps = observations.iter().filter(|it| matches!(it, Observation::Gap(..)));
        gaps.for_each(|_| score.add_flaw(1));
        score
    }

    fn add_flaw(&mut self, points: i64) {
        self.points -= points;
        self.flaws += 1;
    }

    fn add_handshake(
        &mut self,
        packet: &Handshake<'_>,
        payload: &Payload<'_>,
        cx: &Context,
        expected: &mut Expectation,
    ) {
        if packet.step.sender() != cx.sender
            || !self.handshake.add(packet, payload.is_cut, &cx.profile)
        {
            return self.add_flaw(20);
        }
        self.points += 20;
        match packet.step {
            Step::Ack(ticket) => expected.cookie = Some(ticket.cookie),
            Step::Response(ticket) => _ = expected.cookie.get_or_insert(ticket.cookie),
            _ => return,
        }
        self.handshake_is_done = true;
    }

    fn add_packet(
        &mut self,
        packet: &Packet<'_>,
        payload: &Payload<'_>,
        cx: &Context,
        expected: &mut Expectation,
    ) {
        let Context { profile, sender, .. } = cx;
        let framing = profile.prefix_len(*sender) + profile.suffix_len(*sender);
        let len = payload.bytes.len().saturating_sub(framing);
        // Almost any bits are a header, so that of a cut packet proves nothing by itself.
        if !payload.is_cut {
            self.packets += 1;
            self.points += if packet.terminator_gap > 0 { 2 } else { 10 };
        }
        if len > profile.max_packet() + SLACK_BYTES {
            self.add_flaw(5);
        }
        self.points -= i64::from(len > profile.max_packet());

        let seq = packet.header.seq;
        let first = expected.cookie.map(|cookie| cookie.first_seq(*sender, profile));
        // Some games do not take their first numbers from the cookie, so a mismatch is no flaw.
        let starts_here = first.is_some_and(|first| (0..NEAR).contains(&seq.since(first)));
        let is_keep_alive = packet.records.bunch_count() == 0;
        match expected.latest[*sender as usize].replace(seq).map(|latest| seq.since(latest)) {
            None if starts_here => {
                self.points += 10;
                self.follows_cookie = true;
            }
            Some(1) => {
                self.points += 5;
                let is_exact = is_keep_alive && !payload.is_cut && packet.terminator_gap == 0;
                self.counted_keep_alives += usize::from(is_exact);
            }
            Some(step) if step.abs() > NEAR && !starts_here => self.add_flaw(5),
            _ => {}
        }
        self.add_ack(packet, cx, expected);
        if is_keep_alive {
            return;
        }

        self.packets_with_bunches += 1;
        if expected.lengths.insert(len) {
            let history = packet.header.feedback.and_then(|it| it.history.words().first().copied());
            self.coincidences += 1 + usize::from(history == Some(u32::MAX));
        }
        let first_reliable = first.map(|first| ChannelSeq::first(first, profile));
        for bunch in packet.bunches() {
            let opens_actor = bunch.open && bunch.kind == Some(ChannelKind::Actor);
            self.points += i64::from(opens_actor && *sender == Side::Server);
            let Some(reliable) = bunch.reliable else { continue };
            let is_control = bunch.channel == ChannelIndex::CONTROL;
            let latest = expected.reliable.insert((*sender, bunch.channel), reliable);
            match latest.map(|latest| reliable.since(latest)) {
                // Several layouts read a lone Hello, and the wrong ones make it seem misnumbered. So
                // the cookie's number outweighs a change, and the search goes on while it is missed.
                None if is_control && first_reliable == Some(reliable) => self.points += 10,
                None if is_control && bunch.open && starts_here => self.add_flaw(0),
                None if first_reliable == Some(reliable) => self.points += 3,
                Some(1) => self.points += 3,
                Some(step) if step.abs() > NEAR && !starts_here => self.add_flaw(3),
                _ => {}
            }
        }
    }

    fn add_ack(&mut self, packet: &Packet<'_>, cx: &Context, expected: &mut Expectation) {
        let sender = cx.sender;
        let in_header = packet.header.feedback.map(|feedback| feedback.acked);
        let acked = in_header.or_else(|| packet.inline_acks().last().map(|ack| ack.seq));
        if let Some((acked, theirs)) = acked.zip(expected.latest[sender.peer() as usize]) {
            let is_new = expected.acked[sender as usize].replace(acked) != Some(acked);
            let is_near = theirs.since(acked).abs() <= 32;
            self.points += if is_near { 5 } else { -2 };
            self.coincidences += usize::from(is_near && is_new);
        } else if let Some((acked, cookie)) = acked.zip(expected.cookie) {
            let first = cookie.first_seq(sender.peer(), &cx.profile);
            self.points += 5 * i64::from((-1..NEAR).contains(&acked.since(first)));
        }
    }

    fn add_observation(&mut self, observation: Observation, sender: Side) {
        match observation {
            Observation::Bunch { bunch, messages: Some(messages), .. }
                if !bunch.payload.is_empty() =>
            {
                let first = messages.iter().flat_map(|it| &it.list).next().map(|it| &it.body);
                let is_hello =
                    matches!(first, Some(Message::Hello(hello)) if hello.little_endian <= 1);
                self.has_hello |= is_hello && bunch.open;
                self.has_key |= first == Some(&Message::EncryptionAck);
                // A bunch that misreads still scores, so that a profile gains nothing by hiding it behind a gap.
                self.points += 2 + 5 * i64::from(first.is_some_and(|first| first.kind().is_some()));
                if reads_well(&messages, sender) {
                    self.has_message = true;
                    self.points += 15;
                    self.coincidences += 1;
                } else {
                    self.flaws += 1;
                    self.misread.push((sender, bunch.payload));
                }
            }
            Observation::Fault(..) => self.add_flaw(10),
            Observation::Gap(..) => self.add_flaw(1),
            _ => {}
        }
    }

    /// Whether the data packets alone, under a profile with this many changes, are no accident.
    fn data_convinces(&self, profile: &Profile, changes: usize) -> bool {
        let is_mostly_read = self.packets >= 2 && self.packets > 2 * self.failed;
        // Extra header bits or framing would make a keep-alive of any protocol's counter.
        let has_fixed_length = profile.header_bits() == 0 && !profile.is_framed();
        let counts = has_fixed_length && self.counted_keep_alives >= 8 * (1 + changes);
        is_mostly_read && (self.coincidences >= 4 + 2 * changes || counts)
    }

    /// Whether these datagrams are Unreal's.
    pub fn is_convincing(&self, profile: &Profile, changes: usize) -> bool {
        self.handshake.is_convincing(profile, self.flaws)
            || (self.has_hello && self.packets > self.failed)
            || self.data_convinces(profile, changes)
    }

    /// Whether these datagrams speak a profile that the user has named, which takes less to believe.
    pub fn bears_out(&self, profile: &Profile) -> bool {
        self.handshake.landmarks > 0
            || self.counted_keep_alives >= 8
            || self.is_convincing(profile, 0)
    }

    /// Whether anything has been read that refining could build on.
    pub fn has_promise(&self) -> bool {
        self.handshake.packets > 1
            || self.handshake.landmarks > 0
            || self.has_hello
            || self.packets > self.failed.max(1) / 2
    }

    /// Whether the evidence is too thin to state a profile with this many changes as fact.
    pub fn is_thin(&self, changes: usize) -> bool {
        let worth = LANDMARK_WORTH * self.handshake.landmarks.min(3)
            + HELLO_WORTH * usize::from(self.has_hello)
            + self.counted_keep_alives.min(8)
            + self.coincidences;
        worth < 8 + 3 * changes || self.failed > self.packets + self.opaque + self.handshake.packets
    }

    /// Whether all datagrams decode and all messages read. A few flaws are allowed, since loss causes them.
    pub fn reads_all(&self) -> bool {
        self.failed == 0 && self.misread.is_empty() && self.flaws <= self.packets / 8
    }

    /// Whether enough has been seen that later datagrams can only refine the profile.
    pub fn is_conclusive(&self, profile: &Profile) -> bool {
        self.packets_with_bunches >= 3
            || ((self.has_key || profile.is_opaque()) && self.opaque >= 12)
    }

    /// Whether data packets follow the handshake, and nothing shows that they have been read rightly.
    pub fn cannot_read_data(&self, profile: &Profile) -> bool {
        let is_read = self.has_hello
            || self.has_message
            || (self.follows_cookie && self.packets >= self.failed)
            || self.data_convinces(profile, 1);
        self.handshake_is_done && self.packets + self.opaque + self.failed > 0 && !is_read
    }
}
