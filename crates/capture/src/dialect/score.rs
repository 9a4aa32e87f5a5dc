//! How well one profile explains some datagrams.

use std::collections::{BTreeMap, BTreeSet};

use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Step;
use uewire_codec::message::{Message, MessageKind, Messages};
use uewire_codec::packet::Packet;
use uewire_codec::primitive::Name;
use uewire_codec::{ChannelSeq, Context, Datagram, DecodeError, PacketSeq, Profile, Side};
use uewire_proto::observer::{Observation, Observer};

use super::Sample;
use super::handshake::HandshakeProof;
use crate::direction::Guesser;

/// How far a sequence number may stray from the one expected before it counts against a profile.
const NEAR: i32 = 256;
/// Handlers may make a datagram this much longer than `max-packet`.
const SLACK_BYTES: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Score {
    /// What speaks for the profile, less what speaks against it.
    pub points: i64,
    /// How many things speak against it.
    pub flaws: u32,
    pub handshake_is_done: bool,
    /// Whole control bunches that did not read well, with their senders.
    pub misread: Vec<(Side, BitBuf)>,
    /// Datagrams that did not decode, or decoded to something that no engine sends.
    pub failed: u32,

    has_handshake: bool,
    has_hello: bool,
    has_key: bool,
    follows_cookie: bool,
    packets: u32,
    wrapped: u32,
    /// Coincidences of about one in 256 or less: a new length that bunches fill exactly, a new ack
    /// of a packet that the peer did send, a control message.
    coincidences: u32,
}

/// Whether an engine could have sent this bunch.
pub(super) fn is_plausible_bunch(bunch: &Bunch<'_>) -> bool {
    let kind_fits = match (&bunch.kind, bunch.channel == ChannelIndex::CONTROL) {
        (Some(ChannelKind::Control), is_control) => is_control,
        (_, true)
        | (Some(ChannelKind::Type(0 | 5..) | ChannelKind::Name(Name::Hardcoded(0 | 411..))), _) => {
            false
        }
        (Some(ChannelKind::Name(Name::Text { text, .. })), _) => {
            !text.is_empty() && text.last_unit() == Some(0)
        }
        _ => true,
    };
    let says_something = !bunch.payload.is_empty()
        || bunch.open
        || bunch.close.is_some()
        || bunch.paused
        || bunch.reliable.is_some();
    kind_fits && says_something && !bunch.idle_control && bunch.channel.0 < 65_536
}

/// Whether a datagram decoded, and to something that an engine could have sent.
pub(crate) fn is_plausible(decoded: &Result<Datagram<'_>, DecodeError>) -> bool {
    match decoded {
        Ok(Datagram::Packet(packet)) => packet.bunches().all(|bunch| is_plausible_bunch(&bunch)),
        other => other.is_ok(),
    }
}

/// The kind that a control bunch's first byte names, whether or not the rest reads.
pub(crate) fn first_kind(payload: &Bits) -> Option<MessageKind> {
    MessageKind::from_id(*bits::to_bytes(payload.get(..8)?).first()?)
}

/// Whether a control bunch read to its end as messages that `sender` sends.
pub(crate) fn reads_well(messages: &Result<Messages, DecodeError>, sender: Side) -> bool {
    // Zeros that follow a message read as a Hello.
    let belongs = |index: usize, kind: MessageKind| {
        kind.sender() != Some(sender.peer()) && (index == 0 || kind != MessageKind::Hello)
    };
    messages.as_ref().is_ok_and(|messages| {
        let mut kinds = messages.list.iter().map(|message| message.body.kind()).enumerate();
        messages.unread.is_empty()
            && kinds.all(|(index, kind)| kind.is_some_and(|kind| belongs(index, kind)))
    })
}

/// What the datagrams so far lead one to expect.
#[derive(Default)]
struct Trail {
    cookie: Option<Cookie>,
    latest: [Option<PacketSeq>; 2],
    acked: [Option<PacketSeq>; 2],
    reliable: BTreeMap<(Side, ChannelIndex), ChannelSeq>,
    lengths: BTreeSet<usize>,
}

impl Score {
    pub fn of(profile: &Profile, samples: &[Sample<'_>], swapped: bool) -> Self {
        let (mut fit, mut trail, mut proof) =
            (Self::default(), Trail::default(), HandshakeProof::default());
        let (mut observer, mut guesser, mut seen) =
            (Observer::new(*profile), Guesser::default(), Vec::new());
        for sample in samples {
            let sender = sample.sender.map_or_else(
                || guesser.sender(sample.bytes, profile).0,
                |side| if swapped { side.peer() } else { side },
            );
            let decoded = Datagram::decode(sample.bytes, &Context::new(*profile, sender));
            let (true, Ok(datagram)) = (is_plausible(&decoded), decoded) else {
                fit.failed += 1;
                fit.against(20);
                continue;
            };
            match &datagram {
                Datagram::Handshake(packet)
                    if packet.step.sender() == sender && proof.add(packet, profile) =>
                {
                    fit.points += 20;
                    if let Step::Response(ticket) | Step::Ack(ticket) = packet.step {
                        fit.handshake_is_done |=
                            sender == Side::Server || !profile.handshake().has_ack();
                        trail.cookie = Some(ticket.cookie)
                            .filter(|_| sender == Side::Server)
                            .or(trail.cookie)
                            .or(Some(ticket.cookie));
                    }
                }
                Datagram::Handshake(_) => fit.against(20),
                Datagram::Packet(packet) => {
                    fit.add_packet(packet, sample.bytes.len(), sender, profile, &mut trail)
                }
                // A wrong handler flag would pass any packet off as wrapped, so the search must go on.
                Datagram::Opaque(_) => {
                    (fit.wrapped, fit.flaws) =
                        (fit.wrapped + 1, fit.flaws + u32::from(!fit.has_key))
                }
            }
            observer.handle(sender, &datagram, &mut seen);
            seen.drain(..).for_each(|observation| fit.add_observation(observation, sender));
        }
        fit.has_handshake = proof.is_convincing(profile);
        fit
    }

    fn against(&mut self, points: i64) {
        self.points -= points;
        self.flaws += 1;
    }

    fn add_packet(
        &mut self,
        packet: &Packet<'_>,
        len: usize,
        sender: Side,
        profile: &Profile,
        trail: &mut Trail,
    ) {
        let (seq, first) =
            (packet.header.seq, trail.cookie.map(|cookie| cookie.first_seq(sender, profile)));
        self.packets += 1;
        self.points +=
            10 - i64::from(packet.terminator_gap > 0) * 8 - i64::from(len > profile.max_packet());
        if len > profile.max_packet() + SLACK_BYTES {
            self.against(5);
        }
        // A cookie that does not match gains nothing, but is no flaw: games turn that off.
        let starts_here = first.is_some_and(|first| (0..NEAR).contains(&seq.since(first)));
        match trail.latest[sender as usize].replace(seq).map(|latest| seq.since(latest)) {
            None if starts_here => (self.points, self.follows_cookie) = (self.points + 10, true),
            Some(1) => self.points += 5,
            Some(step) if step.abs() > NEAR && !starts_here => self.against(5),
            _ => {}
        }

        let acked = packet
            .header
            .feedback
            .map(|feedback| feedback.acked)
            .or(packet.inline_acks().last().map(|ack| ack.seq));
        if let Some((acked, theirs)) = acked.zip(trail.latest[sender.peer() as usize]) {
            let is_new = trail.acked[sender as usize].replace(acked) != Some(acked);
            let is_near = theirs.since(acked).abs() <= 32;
            self.points += if is_near { 5 } else { -2 };
            self.coincidences += u32::from(is_near && is_new);
        }

        for bunch in packet.bunches() {
            self.coincidences += u32::from(trail.lengths.insert(len));
            self.points += i64::from(
                bunch.open && bunch.kind == Some(ChannelKind::Actor) && sender == Side::Server,
            );
            let Some(reliable) = bunch.reliable else { continue };
            match trail
                .reliable
                .insert((sender, bunch.channel), reliable)
                .map(|last| reliable.since(last))
            {
                None if first
                    .is_some_and(|first| reliable == ChannelSeq::first(first, profile)) =>
                {
                    self.points += 3
                }
                Some(1) => self.points += 3,
                Some(step) if step.abs() > NEAR && !starts_here => self.against(3),
                _ => {}
            }
        }
    }

    fn add_observation(&mut self, observation: Observation, sender: Side) {
        match observation {
            Observation::Bunch { bunch, messages: Some(messages), .. }
                if !bunch.payload.is_empty() =>
            {
                let first = messages
                    .iter()
                    .flat_map(|messages| &messages.list)
                    .next()
                    .map(|message| &message.body);
                self.has_hello |= matches!(first, Some(Message::Hello(hello)) if hello.little_endian <= 1)
                    && bunch.open;
                self.has_key |= first == Some(&Message::EncryptionAck);
                // Even a bunch that misreads is better shown than lost behind a false gap.
                self.points += 2 + 5 * i64::from(first.is_some_and(|first| first.kind().is_some()));
                if reads_well(&messages, sender) {
                    (self.points, self.coincidences) = (self.points + 15, self.coincidences + 1);
                } else {
                    self.flaws += 1;
                    self.misread.push((sender, bunch.payload));
                }
            }
            Observation::Fault(..) => self.against(10),
            Observation::Gap(..) => self.against(1),
            _ => {}
        }
    }

    /// Whether the data packets alone, under a profile with this many changes, are no accident.
    fn data_convinces(&self, changes: usize) -> bool {
        self.packets >= 2
            && self.packets > 2 * self.failed
            && self.coincidences as usize >= changes.saturating_mul(2).saturating_add(4)
    }

    /// Whether these datagrams are Unreal's.
    pub fn is_convincing(&self, changes: usize) -> bool {
        self.has_handshake
            || (self.has_hello && self.packets > self.failed)
            || self.data_convinces(changes)
    }

    /// Whether there are data packets, and nothing shows that they have been read rightly.
    pub fn cannot_read_data(&self) -> bool {
        let is_read = self.has_hello
            || (self.follows_cookie && self.packets >= self.failed)
            || self.data_convinces(1);
        self.packets + self.wrapped + self.failed > 0 && !is_read
    }
}
