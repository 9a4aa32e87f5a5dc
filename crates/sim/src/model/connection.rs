//! One end of one connection, and what it must do with a datagram that comes in.

use std::collections::{BTreeMap, BTreeSet};

use uewire_proto::codec::bits::{self, Bits, Writer};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::Messages;
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Context, Datagram, Ids, PacketSeq, Prefix, Side};
use uewire_proto::transform::{PacketTransform, UnwrapError};
use uewire_proto::{Config, Instant, WholeBunch};

use super::login::LoginModel;
use super::output::Output;
use super::stream::{Outcome, Stream};
use super::{Kept, Seen, Taken, unwrap};
use crate::tables::LINK;

/// The scenarios' cipher: quick, and it notices any flipped bit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mask;

impl PacketTransform for Mask {
    fn overhead(&self) -> usize {
        1
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        packet.iter_mut().for_each(|byte| *byte ^= 0x5a);
        packet.push(packet.iter().fold(1, |sum, byte| sum ^ byte));
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        let sum = packet.iter().fold(1, |sum, byte| sum ^ byte);
        packet.iter_mut().for_each(|byte| *byte ^= 0x5a);
        packet.pop().filter(|_| sum == 0).map(drop).ok_or(UnwrapError)
    }
}

impl Mask {
    /// The clear datagram inside a wrapped one, by `spec/wire/datagram.md`.
    pub fn open(ids: Option<Ids>, wrapped: &Bits, cx: &Context) -> Option<Vec<u8>> {
        let mut plain = bits::to_bytes(
            wrapped.get(1..).filter(|text| wrapped[0] && text.len().is_multiple_of(8))?,
        );
        Self.unwrap(&mut plain).ok()?;
        let (plain, mut clear) = (Bits::from_slice(&plain), Vec::new());
        let mut out = Writer::new(&mut clear);
        Prefix::data(ids).write(&mut out, cx).ok()?;
        out.flag(false);
        out.bits(&plain[..=plain.last_one()?]);
        drop(out);
        Some(clear)
    }

    /// The other way.
    pub fn seal(clear: &[u8], cx: &Context) -> Option<Vec<u8>> {
        let (body, prefix) = Prefix::decode(clear, cx).ok()?;
        let (mut text, mut wrapped) =
            (bits::to_bytes(body.as_bits().get(1..=body.as_bits().last_one()?)?), Vec::new());
        Self.wrap(&mut text);
        let mut out = Writer::new(&mut wrapped);
        prefix.write(&mut out, cx).ok()?;
        out.flag(true);
        out.bytes(&text);
        out.flag(true);
        drop(out);
        Some(wrapped)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ConnectionModel {
    pub side: Side,
    pub config: Config,
    pub cookie: Cookie,
    pub ids: Option<Ids>,
    pub login: LoginModel,
    /// The events that it must report next.
    pub expected: Vec<Seen>,
    pub last_in: i64,
    pub last_heard: Instant,
    /// Whether a reliable control bunch has got from the client to the server, as far as this end knows.
    pub control_is_open: bool,
    pub has_key: bool,
    peer_wraps: bool,
    first_reliable_in: i64,
    streams: BTreeMap<ChannelIndex, Stream>,
    /// Each channel that has been used: its kind, and whether it is open.
    pub(super) channels: BTreeMap<ChannelIndex, (ChannelKind<'static>, bool)>,
    /// The channels on which this end has sent an opening since their last close.
    pub(super) opened: BTreeSet<ChannelIndex>,
    /// The packets that may be acked, and those that may once Join is accepted.
    pub(super) ackable: BTreeSet<i64>,
    pub(super) withheld: BTreeSet<i64>,
    /// A packet that must be acked at once.
    pub(super) ack_due: Option<i64>,
    pub(super) output: Output,
}

impl ConnectionModel {
    pub fn new(
        side: Side,
        config: &Config,
        cookie: Cookie,
        ids: Option<Ids>,
        login: LoginModel,
        now: Instant,
    ) -> Self {
        let first = |at: usize| {
            if config.profile.handshake().has_ack() {
                i64::from(cookie.0[at]) | i64::from(cookie.0[at + 1] & 0x3f) << 8
            } else {
                0
            }
        };
        let (first_out, first_in) =
            if side == Side::Server { (first(0), first(2)) } else { (first(2), first(0)) };
        Self {
            side,
            config: config.clone(),
            cookie,
            ids,
            login,
            expected: Vec::new(),
            last_in: first_in - 1,
            last_heard: now,
            control_is_open: false,
            has_key: false,
            peer_wraps: false,
            first_reliable_in: first_in + 1,
            streams: BTreeMap::new(),
            channels: [
                (ChannelIndex::CONTROL, (ChannelKind::Control, true)),
                (ChannelIndex::VOICE, (ChannelKind::Voice, true)),
            ]
            .into(),
            opened: BTreeSet::new(),
            ackable: BTreeSet::new(),
            withheld: BTreeSet::new(),
            ack_due: None,
            output: Output::new(first_out, now),
        }
    }

    pub fn is_open(&self) -> bool {
        self.login.state != "Ended"
    }

    /// Whether anything received has yet to be delivered.
    pub fn holds_pieces(&self) -> bool {
        !self.streams.values().all(Stream::is_empty)
    }

    /// The reliable number that is due on a channel.
    pub fn next_reliable(&self, channel: ChannelIndex) -> i64 {
        self.streams.get(&channel).map_or(self.first_reliable_in, |stream| stream.next)
    }

    /// Takes a data packet with this connection's ids, and says whether the link accepts it.
    pub fn receive(&mut self, now: Instant, bytes: &[u8], taken: &mut Taken) -> bool {
        let (cx, clear) = (Context::new(self.config.profile, self.side.peer()), &mut Vec::new());
        let decoded = match Datagram::decode(bytes, &cx) {
            _ if !self.is_open() => return false,
            Ok(Datagram::Packet(_)) if self.peer_wraps => return false,
            Ok(Datagram::Opaque(_)) if !self.has_key => {
                if self.side == Side::Client && self.login.waits_on_application() {
                    self.last_heard = now;
                }
                return false;
            }
            Ok(Datagram::Opaque(opaque)) => {
                *clear = Mask::open(opaque.ids, &opaque.bits, &cx).unwrap_or_default();
                if !std::mem::replace(&mut self.peer_wraps, true) {
                    let streams = self.streams.values_mut();
                    streams
                        .filter(|stream| stream.joining == "Unreliable")
                        .for_each(|stream| stream.joining = "None");
                    if self.holds_pieces() {
                        clear.clear();
                    }
                }
                Datagram::decode(clear, &cx)
            }
            other => other,
        };
        match decoded {
            Ok(Datagram::Packet(packet)) => return self.receive_packet(now, &packet, taken),
            _ => self.end("Violation", now, taken),
        }
        false
    }

    fn receive_packet(&mut self, now: Instant, packet: &Packet<'_>, taken: &mut Taken) -> bool {
        let number = unwrap(packet.header.seq.get(), self.last_in, PacketSeq::BITS);
        let input = match packet.header.feedback {
            _ if number <= self.last_in => "not newer",
            Some(feedback) if !self.output.could_be_acked(feedback.acked) => "impossible ack",
            _ if number >> PacketSeq::BITS != self.last_in >> PacketSeq::BITS => {
                "newer, across the wrap"
            }
            _ => "newer",
        };
        if taken.step(&LINK, &mut "Open", input).is_none_or(|row| row.does == "drop") {
            return false;
        }
        (self.last_in, self.last_heard) = (number, now);
        self.output.read_acks(packet, taken);
        self.control_is_open |= self.side == Side::Client && self.output.control_acked() > 0;

        let (mut is_taken, mut has_control) = (true, false);
        for bunch in packet.bunches() {
            has_control |= bunch.channel == ChannelIndex::CONTROL;
            is_taken &= self.is_open() && self.receive_bunch(now, &bunch, number, taken);
        }
        if is_taken && has_control && self.login.state == "JudgeJoin" {
            self.withheld.insert(number);
        } else if is_taken {
            self.ackable.insert(number);
            self.ack_due =
                Some(number).filter(|_| packet.records.bunch_count() > 0).or(self.ack_due);
        }
        if self.output.join_is_acked() {
            self.input("Ack of Join", now, taken);
        }
        true
    }

    /// R10: whether `side` may open a channel of this kind now.
    pub(super) fn may_open(&self, side: Side, kind: &ChannelKind<'_>) -> bool {
        let is_a_kind = !matches!(kind, ChannelKind::Control | ChannelKind::Type(0));
        is_a_kind
            && (side == Side::Server
                || (*kind != ChannelKind::Actor && self.login.state == "Joined"))
    }

    /// Returns whether the packet may still be acked.
    fn receive_bunch(
        &mut self,
        now: Instant,
        bunch: &Bunch<'_>,
        packet: i64,
        taken: &mut Taken,
    ) -> bool {
        let (index, peer) = (bunch.channel, self.side.peer());
        // S9.
        if self.has_key && !self.peer_wraps {
            let next = self.next_reliable(index);
            if bunch.reliable.is_some_and(|seq| unwrap(seq.get(), next, seq.bits()) < next) {
                return true;
            }
            let is_read = index == ChannelIndex::CONTROL && bunch.partial.is_none();
            let messages =
                Messages::decode(&bunch.payload, &Context::new(self.config.profile, peer))
                    .unwrap_or_default();
            if is_read
                && self.side == Side::Server
                && messages.list.iter().any(|message| message.body.name() == "Login")
            {
                self.end("Violation", now, taken);
            } else if is_read && bunch.close.is_some() {
                self.end("Peer", now, taken);
                return true;
            }
            return false;
        }
        self.control_is_open |=
            self.side == Side::Server && index == ChannelIndex::CONTROL && bunch.reliable.is_some();
        let stands_alone = bunch.reliable.is_some()
            || (bunch.open && (bunch.close.is_some() || bunch.partial.is_some()));
        let continues = bunch.partial.is_some_and(|partial| !partial.first)
            && self.streams.get(&index).is_some_and(|stream| stream.joining == "Unreliable");
        let is_allowed = match (self.channels.get(&index), &bunch.kind) {
            _ if (self.side == Side::Server && !self.control_is_open)
                || index.0 >= self.config.limits.channels =>
            {
                false
            }
            (Some((_, is_open)), _) if *is_open || stands_alone || continues => true,
            (None, Some(kind)) if stands_alone => {
                let is_first = bunch.reliable.is_some_and(|seq| {
                    unwrap(seq.get(), self.first_reliable_in, seq.bits()) == self.first_reliable_in
                });
                self.channels.insert(index, (kind.to_static(), is_first && !bunch.open));
                self.may_open(peer, kind)
            }
            _ => return false,
        };
        let stream =
            self.streams.entry(index).or_insert_with(|| Stream::new(self.first_reliable_in));
        let outcomes = if is_allowed {
            stream.receive(bunch, packet, &self.config.limits, taken)
        } else {
            vec![Outcome::Violation]
        };
        for outcome in outcomes {
            match outcome {
                _ if !self.is_open() => {}
                Outcome::Skipped => return false,
                Outcome::Whole(whole) if self.fits_its_channel(&whole) => {
                    self.deliver(now, whole, taken)
                }
                Outcome::Whole(_) | Outcome::Violation => self.end("Violation", now, taken),
            }
        }
        true
    }

    fn fits_its_channel(&mut self, bunch: &WholeBunch) -> bool {
        let (kind, is_open) = &self.channels[&bunch.channel];
        let fits = bunch.kind.as_ref().is_none_or(|given| {
            if bunch.open && !is_open {
                self.may_open(self.side.peer(), given)
            } else {
                given == kind
            }
        });
        self.note(bunch);
        fits
    }

    /// Applies a whole bunch, sent or received, to whether its channel is open.
    pub(super) fn note(&mut self, bunch: &WholeBunch) {
        if let Some(kind) =
            bunch.kind.clone().filter(|_| bunch.open || !self.channels.contains_key(&bunch.channel))
        {
            self.channels.insert(bunch.channel, (kind, true));
        }
        self.channels.entry(bunch.channel).and_modify(|channel| channel.1 &= bunch.close.is_none());
        if bunch.close.is_some() {
            self.opened.remove(&bunch.channel);
        }
    }

    fn deliver(&mut self, now: Instant, bunch: WholeBunch, taken: &mut Taken) {
        if bunch.channel != ChannelIndex::CONTROL {
            return self.expected.push(Seen::Bunch(Kept::new(bunch)));
        }
        let Ok(messages) =
            Messages::decode(&bunch.payload, &Context::new(self.config.profile, self.side.peer()))
        else {
            return self.end("Violation", now, taken);
        };
        for message in &messages.list {
            self.message(&message.body, now, taken);
        }
        match messages.unread.is_empty() || !self.is_open() {
            false if self.config.unknown_messages => self.expected.push(Seen::Named("UnreadBits")),
            false => self.end("Violation", now, taken),
            true => {}
        }
        if bunch.close.is_some() {
            self.end("Peer", now, taken);
        }
    }
}
