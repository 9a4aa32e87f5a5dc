//! The packet link (`spec/link.md`): numbers, acks and counters.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use uewire_proto::codec::PacketSeq;
use uewire_proto::codec::packet::{Feedback, Packet, PacketInfo};
use uewire_proto::link::LinkStats;
use uewire_proto::{DropReason, Instant};

use super::{Env, extend};
use crate::tables::rows::link::{Action, Input, State};
use uewire_sim::report::{Checked, broken, require, require_eq};

/// How many packets back an ack can reach (L5).
const REACH: i64 = 256;
/// A packet with no more inline acks than this, and no bunch, has room for another.
const FEW_ACKS: usize = 24;

/// What a packet that the link accepts brings.
pub(super) struct Accepted {
    pub number: i64,
    /// The packets of ours that it resolves, oldest first, and whether each was delivered.
    pub resolved: Vec<(i64, bool)>,
}

#[derive(Debug)]
pub(crate) struct LinkModel {
    pub stats: LinkStats,
    pub last_in: i64,
    pub last_heard: Instant,
    /// The peer's packets that must be acked, within reach.
    taken: BTreeSet<i64>,
    /// Those whose ack waits for the verdict on Join (S7), and those that may be acked since.
    withheld: Vec<i64>,
    released: BTreeSet<i64>,
    /// How many more times each inline ack is to be sent (L4).
    inline_repeats: Option<BTreeMap<i64, u8>>,
    /// The newest packet that must be acked at once (L6).
    urgent: Option<i64>,
    /// Whether there is a reason to send a packet just for its acks.
    has_acks_to_send: bool,
    /// The newest of our acks that the peer is known to have seen (L5).
    ack_seen_by_peer: i64,

    pub next_out: i64,
    pub last_resolved: i64,
    pub last_sent: Instant,
    /// For each unresolved packet, the newest of the peer's that had come when it was sent, and
    /// when that was if it had bunches.
    in_flight: VecDeque<(i64, Option<Instant>)>,
    /// The shortest and the longest time until a packet with bunches was acked (L10).
    round_trips: Option<RangeInclusive<Duration>>,
}

impl LinkModel {
    pub fn new(first_out: i64, first_in: i64, has_inline_acks: bool, now: Instant) -> Self {
        Self {
            stats: LinkStats::default(),
            last_in: first_in - 1,
            last_heard: now,
            taken: BTreeSet::new(),
            withheld: Vec::new(),
            released: BTreeSet::new(),
            inline_repeats: has_inline_acks.then(BTreeMap::new),
            urgent: None,
            has_acks_to_send: false,
            ack_seen_by_peer: first_in - 1,
            next_out: first_out,
            last_resolved: first_out - 1,
            last_sent: now,
            in_flight: VecDeque::new(),
            round_trips: None,
        }
    }

    /// How many of our packets are neither acked nor reported lost.
    pub(super) fn unresolved(&self) -> i64 {
        self.next_out - 1 - self.last_resolved
    }

    /// Whether new bunches must wait (L7).
    pub(super) fn is_congested(&self) -> bool {
        self.unresolved() >= 255
    }

    /// The packet of ours that an ack names, unless that ack is impossible (L2).
    fn acked(&self, seq: PacketSeq) -> Option<i64> {
        let number = extend(seq.get(), self.last_resolved, PacketSeq::BITS);
        (self.last_resolved..self.next_out).contains(&number).then_some(number)
    }

    /// The number of a packet that would be accepted, if it is not the next one (Q1).
    pub(super) fn number_if_early(&self, packet: &Packet<'_>) -> Option<i64> {
        let number = extend(packet.header.seq.get(), self.last_in, PacketSeq::BITS);
        let feedback = packet.header.feedback.as_ref();
        let is_possible = feedback.is_none_or(|feedback| self.acked(feedback.acked).is_some());
        (is_possible && number > self.last_in + 1).then_some(number)
    }

    /// Takes a packet from the peer, or says why it is dropped.
    pub(super) fn receive(
        &mut self,
        packet: &Packet<'_>,
        env: &mut Env,
    ) -> Result<Accepted, DropReason> {
        let number = extend(packet.header.seq.get(), self.last_in, PacketSeq::BITS);
        let wraps = number >> PacketSeq::BITS != self.last_in >> PacketSeq::BITS;
        let input = match &packet.header.feedback {
            _ if number <= self.last_in => Input::NotNewer,
            Some(feedback) if self.acked(feedback.acked).is_none() => Input::ImpossibleAck,
            _ if wraps => Input::NewerAcrossWrap,
            _ => Input::Newer,
        };
        if env.step(&mut State::Open, input).is_none_or(|row| row.actions == [Action::Drop]) {
            return Err(if input == Input::NotNewer {
                DropReason::Stale
            } else {
                DropReason::ImpossibleAck
            });
        }
        self.stats.received += 1;
        self.stats.missed += (number - self.last_in - 1) as u64;
        self.last_in = number;
        self.last_heard = env.now;
        self.forget_what_is_out_of_reach();

        let mut resolved = Vec::new();
        if let Some(Feedback { acked, history, .. }) = &packet.header.feedback {
            self.resolve(*acked, |age| history.delivered(age), &mut resolved, env);
        }
        for ack in packet.inline_acks() {
            self.resolve(ack.seq, |age| age == 0, &mut resolved, env);
        }
        Ok(Accepted { number, resolved })
    }

    fn forget_what_is_out_of_reach(&mut self) {
        let is_out = |number: &i64| self.last_in - number >= REACH;
        while self.taken.first().is_some_and(is_out) {
            self.taken.pop_first();
        }
        while let Some(repeats) = &mut self.inline_repeats
            && repeats.keys().next().is_some_and(is_out)
        {
            repeats.pop_first();
        }
        self.withheld.retain(|number| !is_out(number));
        self.urgent.take_if(|number| is_out(number));
    }

    /// Resolves each of our packets up to `acked`, by its age behind that one (L3).
    fn resolve(
        &mut self,
        acked: PacketSeq,
        is_delivered: impl Fn(usize) -> bool,
        resolved: &mut Vec<(i64, bool)>,
        env: &mut Env,
    ) {
        let Some(newest) = self.acked(acked) else { return };
        for number in self.last_resolved + 1..=newest {
            let is_delivered = is_delivered((newest - number) as usize);
            env.step(&mut State::Open, if is_delivered { Input::Acked } else { Input::Skipped });
            resolved.push((number, is_delivered));
            self.stats.lost += u64::from(!is_delivered);
            let (acked_then, sent) = self.in_flight.pop_front().unwrap_or_default();
            self.ack_seen_by_peer = acked_then;
            if let Some(time) = sent.filter(|_| is_delivered).map(|sent| env.now - sent) {
                let (least, most) = self.round_trips.take().unwrap_or(time..=time).into_inner();
                self.round_trips = Some(least.min(time)..=most.max(time));
            }
        }
        self.last_resolved = newest;
    }

    /// Notes that a packet must be acked: at once if it had bunches, or else by the next packet (L6).
    pub(super) fn take(&mut self, number: i64, has_bunches: bool) {
        self.taken.insert(number);
        if let Some(repeats) = &mut self.inline_repeats {
            repeats.insert(number, 2);
        }
        if has_bunches {
            self.urgent = Some(number);
            self.has_acks_to_send = true;
        }
    }

    pub(super) fn withhold(&mut self, number: i64) {
        self.withheld.push(number);
    }

    /// Allows the withheld acks. They are not required, since a later ack reports them lost.
    pub(super) fn release_withheld(&mut self) {
        self.has_acks_to_send |= !self.withheld.is_empty();
        self.released.extend(self.withheld.drain(..));
    }

    /// Checks the header and the acks of a packet that the endpoint has sent, and gives its number.
    pub(super) fn check_sent(
        &mut self,
        packet: &Packet<'_>,
        is_keep_alive_due: bool,
        now: Instant,
    ) -> Checked<i64> {
        let number = self.next_out;
        require_eq!("L1", "the packet", PacketSeq::wrapping(number as u16), packet.header.seq);
        let has_bunches = packet.records.bunch_count() > 0;
        require!(
            "L6",
            has_bunches || self.has_acks_to_send || is_keep_alive_due,
            "silence, since no bunch, ack or keep-alive is due",
            "an empty packet"
        );
        match &packet.header.feedback {
            Some(feedback) => {
                self.check_history(feedback)?;
                self.check_jitter_clock(&feedback.info, now)?;
            }
            None => self.check_inline_acks(packet, has_bunches)?,
        }
        self.in_flight.push_back((self.last_in, has_bunches.then_some(now)));
        self.stats.sent += 1;
        self.next_out += 1;
        self.last_sent = now;
        Ok(number)
    }

    fn check_history(&mut self, feedback: &Feedback) -> Checked {
        require_eq!("L3", "an ack of", PacketSeq::wrapping(self.last_in as u16), feedback.acked);
        let mut newest = self.last_in;
        for &word in feedback.history.words() {
            let bits = |numbers: &BTreeSet<i64>| {
                let numbers = numbers.range(newest - 31..=newest);
                numbers.fold(0_u32, |bits, number| bits | 1 << (newest - number))
            };
            let taken = bits(&self.taken);
            let is_withheld = |number: &i64| {
                (0..32).contains(&(newest - number)) && word >> (newest - number) & 1 == 1
            };
            require!(
                if self.withheld.iter().any(is_withheld) { "S7" } else { "L3" },
                word & !bits(&self.released) == taken,
                "the history {taken:#b} back from packet {newest}",
                "{word:#b}"
            );
            newest -= 32;
        }
        if let Some(left_out) = self.taken.range(..=newest).next_back() {
            require!(
                "L5",
                *left_out <= self.ack_seen_by_peer,
                "a history back to packet {left_out}, whose ack the peer may not have seen",
                "one that ends after {newest}"
            );
        }
        self.urgent = None;
        self.has_acks_to_send = false;
        Ok(())
    }

    fn check_inline_acks(&mut self, packet: &Packet<'_>, has_bunches: bool) -> Checked {
        let repeats = self.inline_repeats.get_or_insert_default();
        let owed = repeats.len();
        let mut sent = 0;
        for ack in packet.inline_acks() {
            let age = (self.last_in - i64::from(ack.seq.get())).rem_euclid(1 << PacketSeq::BITS);
            let number = self.last_in - age;
            self.urgent.take_if(|urgent| *urgent == number);
            match repeats.remove(&number) {
                Some(1) => sent += 1,
                Some(left) => {
                    repeats.insert(number, left - 1);
                    sent += 1;
                }
                None if self.released.contains(&number) => {}
                None if self.taken.contains(&number) => {
                    return Err(broken!("L4", "two acks of packet {number}", "a third"));
                }
                None => {
                    let rule = if self.withheld.contains(&number) { "S7" } else { "L3" };
                    return Err(broken!(rule, "no ack of packet {number}", "an ack"));
                }
            }
        }
        let has_room = !has_bunches && packet.inline_acks().count() <= FEW_ACKS;
        require!("L4", sent == owed || !has_room, "{owed} inline acks", "{sent}, with room left");
        // Acks that did not fit are a reason for another packet.
        self.has_acks_to_send &= !has_room;
        Ok(())
    }

    fn check_jitter_clock(&self, info: &PacketInfo, now: Instant) -> Checked {
        let PacketInfo::Clock { jitter_clock, .. } = info else { return Ok(()) };
        let has_paused = self.stats.sent == 0 || now - self.last_sent >= Duration::from_secs(1);
        let expected = if has_paused { 1023 } else { Duration::from(now).subsec_millis() };
        require_eq!("L11", "the jitter clock", expected, u32::from(*jitter_clock));
        Ok(())
    }

    /// Checks the counters, and that the round trip is some mean of those that packets have taken.
    pub(super) fn check_stats(&self, mut stats: LinkStats) -> Checked {
        let (rtt, range) = (stats.rtt.take(), &self.round_trips);
        let is_within = rtt.is_none_or(|rtt| range.as_ref().is_some_and(|it| it.contains(&rtt)));
        require!("L10", is_within, "a round trip within {range:?}", "{rtt:?}");
        require_eq!("L3", "the counters", self.stats, stats);
        Ok(())
    }

    /// Checks that no ack is overdue, now that the endpoint has nothing more to send.
    pub(super) fn check_quiet(&mut self) -> Checked {
        self.has_acks_to_send = false;
        self.urgent.map_or(Ok(()), |number| {
            Err(broken!("L6", "an ack at once of packet {number}, which had bunches", "none"))
        })
    }
}
