//! The packets of one sender, as an observer sees them.

use alloc::collections::{BTreeMap, BTreeSet};

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::packet::Packet;
use uewire_codec::{ChannelSeq, PacketSeq};

use super::watched::Watched;
use super::{Observation, PATIENCE, Sink};
use crate::channel::ChannelError;
use crate::link::read_acks;
use crate::marks::Marks;

/// How many packets a sender is given to resend after it could know of a loss.
const RESEND_TIME: i32 = 64;

/// The heap that a channel takes at most: its entry in two half-full trees, and its skipped numbers.
const CHANNEL_BYTES: usize = 320;
const _: () = assert!(size_of::<Watched>() <= 64);

/// What is known of one sender.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Flow {
    /// The first packet, by the cookie. Forgotten if the packets do not bear it out.
    first: Option<PacketSeq>,
    newest: Option<PacketSeq>,
    seen: Marks,
    newest_unseen: Option<PacketSeq>,
    /// The newest packet whose fate the other side has reported.
    judged: Option<PacketSeq>,
    /// `newest` at the time when a packet that we never saw was reported lost.
    resend_owed: Option<PacketSeq>,
    lost: u64,
    channels: BTreeMap<ChannelIndex, Watched>,
    stuck: BTreeSet<ChannelIndex>,
    buffered: usize,
}

impl Flow {
    pub fn starting_at(first: PacketSeq) -> Self {
        Self { first: Some(first), ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        self.newest.is_some()
    }

    /// Whether what has been seen so far, with no handshake, could have started at `first`.
    pub fn could_start_at(&self, first: PacketSeq) -> bool {
        self.first.is_none()
            && self.newest.is_none_or(|newest| (0..PATIENCE).contains(&newest.since(first)))
    }

    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub fn buffered_bytes(&self) -> usize {
        // A tree's first node is allocated whole, however few entries it has.
        let first_nodes = if self.channels.is_empty() { 0 } else { 2 };
        self.buffered + (self.channels.len() + first_nodes) * CHANNEL_BYTES
    }

    pub fn handle_packet(&mut self, packet: &Packet<'_>, sink: &mut Sink<'_>) {
        let seq = packet.header.seq;
        let is_copy = self.mark_seen(seq);
        for (place, bunch) in
            packet.bunches().enumerate().filter(|(_, bunch)| !is_copy || bunch.reliable.is_some())
        {
            self.handle_bunch(&bunch, place, seq, sink);
        }
        // O3: a missed packet that the other side has acked will never be sent again.
        let settled = self
            .newest_unseen
            .zip(self.judged)
            .is_some_and(|(unseen, judged)| judged.since(unseen) >= 0);
        self.resend_owed.take_if(|since| seq.since(*since) > RESEND_TIME);
        let hopeless =
            (settled && self.resend_owed.is_none()) || self.buffered > sink.limits.receive_bytes;
        self.give_up(sink, |watched| hopeless || seq.since(watched.stuck_since) > PATIENCE);
    }

    /// Returns whether the packet was seen before.
    fn mark_seen(&mut self, seq: PacketSeq) -> bool {
        if self.newest.is_none() {
            self.first.take_if(|first| !(0..PATIENCE).contains(&seq.since(*first)));
        }
        let newest = self.newest.unwrap_or(self.first.unwrap_or(seq).offset(-1));
        let step = seq.since(newest);
        if step > 1 {
            self.newest_unseen = Some(seq.offset(-1));
        }
        // Far behind is no reordering: the numbers have jumped.
        let age = if step > 0 || step <= -PATIENCE {
            self.seen.advance(step.unsigned_abs());
            self.newest = Some(seq);
            0
        } else {
            -step
        };
        let is_copy = self.seen.get(age);
        self.seen.set(age);
        is_copy
    }

    pub fn handle_acks(&mut self, packet: &Packet<'_>) {
        let Some(newest) = self.newest.or(self.first.map(|first| first.offset(-1))) else { return };
        let judged = self
            .judged
            .or(self.first.map(|first| first.offset(-1)))
            .filter(|judged| newest.since(*judged).abs() < 4 * PATIENCE);
        let start = judged.unwrap_or(newest);
        self.judged = Some(read_acks(packet, start, newest.offset(PATIENCE), |seq, delivered| {
            self.lost += u64::from(!delivered);
            if !delivered && !self.seen.get(newest.since(seq)) {
                self.resend_owed = Some(newest);
            }
        }));
    }

    fn handle_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        place: usize,
        packet: PacketSeq,
        sink: &mut Sink<'_>,
    ) {
        let index = bunch.channel;
        if index.0 >= sink.limits.channels {
            return sink.out.push(Observation::Fault(index, ChannelError::IndexTooLarge));
        }
        if bunch.reliable.is_none() && bunch.partial.is_none() {
            return sink.unsplit(bunch, place);
        }
        let first = self.first.map(|first| ChannelSeq::first(first, &sink.cx.profile));
        let watched =
            self.channels.entry(index).or_insert_with(|| Watched::new(first, &sink.cx.profile));
        let before = watched.receiver.buffered_bytes();
        let was_stuck = watched.receiver.held() > 0;
        watched.handle_bunch(bunch, place, packet, sink);
        if self.buffered - before + watched.receiver.buffered_bytes() > sink.limits.receive_bytes
            && watched.receiver.held() == 0
        {
            sink.out.push(Observation::Fault(index, ChannelError::BufferFull));
            watched.skip(index, watched.receiver.next_seq(), sink);
        }
        self.buffered = self.buffered - before + watched.receiver.buffered_bytes();
        if watched.receiver.held() > 0 && !was_stuck {
            watched.stuck_since = packet;
            self.stuck.insert(index);
        }
    }

    pub fn give_up(&mut self, sink: &mut Sink<'_>, hopeless: impl Fn(&Watched) -> bool) {
        self.stuck.retain(|index| {
            let Some(watched) = self.channels.get_mut(index) else { return false };
            self.buffered -= watched.receiver.buffered_bytes();
            while watched.receiver.held() > 0 && hopeless(watched) {
                watched.skip(*index, watched.receiver.next_seq(), sink);
            }
            self.buffered += watched.receiver.buffered_bytes();
            watched.receiver.held() > 0
        });
    }
}
