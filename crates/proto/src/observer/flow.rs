//! The packets of one sender, as an observer sees them.

use alloc::collections::{BTreeMap, BTreeSet};

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::packet::Packet;
use uewire_codec::{ChannelSeq, PacketSeq};

use super::channel::ObservedChannel;
use super::{GAP_WAIT_PACKETS, Observation, Sink};
use crate::error::ChannelError;
use crate::transport::bitmap::PacketBitmap;
use crate::transport::link::read_acks;

/// How many packets a sender is given to retransmit after it could know of a loss.
const RETRANSMIT_WAIT_PACKETS: i32 = 64;

/// Each time that the packet numbers move on by this many, stale fragments are discarded (O6).
const FRAGMENT_SWEEP_PACKETS: u32 = 1024;

/// The heap that a channel takes at most: its entry in two half-full trees, and its skipped numbers.
const CHANNEL_BYTES: usize = 320;
const _: () = assert!(size_of::<ObservedChannel>() <= 64);

/// What is known of one sender.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Flow {
    /// The first packet, by the cookie. Forgotten if the packets do not bear it out.
    first: Option<PacketSeq>,
    newest: Option<PacketSeq>,
    seen: PacketBitmap,
    /// The newest packet that was skipped over, and so may be missing from the capture.
    newest_missed: Option<PacketSeq>,
    /// The newest packet that the other side has reported acked or lost.
    last_resolved: Option<PacketSeq>,
    /// `newest` at the time when a packet that we never saw was reported lost.
    retransmit_expected_since: Option<PacketSeq>,
    lost: u64,
    /// How far the packet numbers have moved since stale fragments were last discarded.
    packets_since_sweep: u32,
    channels: BTreeMap<ChannelIndex, ObservedChannel>,
    /// The channels on which bunches wait behind a gap.
    blocked: BTreeSet<ChannelIndex>,
    buffered_bytes: usize,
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
            && self.newest.is_none_or(|newest| (0..GAP_WAIT_PACKETS).contains(&newest.since(first)))
    }

    pub fn lost(&self) -> u64 {
        self.lost
    }

    pub fn buffered_bytes(&self) -> usize {
        // A tree's first node is allocated whole, however few entries it has.
        let first_nodes = if self.channels.is_empty() { 0 } else { 2 };
        self.buffered_bytes + (self.channels.len() + first_nodes) * CHANNEL_BYTES
    }

    pub fn handle_packet(&mut self, packet: &Packet<'_>, sink: &mut Sink<'_>) {
        let seq = packet.header.seq;
        let is_duplicate = self.mark_seen(seq);
        if self.packets_since_sweep >= FRAGMENT_SWEEP_PACKETS {
            self.discard_stale_fragments(seq);
        }
        for (place, bunch) in packet.bunches().enumerate() {
            // A reliable bunch is known again by its number, and an unreliable one only by its packet.
            if !is_duplicate || bunch.reliable.is_some() {
                self.handle_bunch(&bunch, place, seq, sink);
            }
        }
        // A missed packet that the other side has acked will never be sent again (O3).
        let missed_are_resolved = self
            .newest_missed
            .zip(self.last_resolved)
            .is_some_and(|(unseen, last_resolved)| last_resolved.since(unseen) >= 0);
        self.retransmit_expected_since.take_if(|since| seq.since(*since) > RETRANSMIT_WAIT_PACKETS);
        let is_hopeless = (missed_are_resolved && self.retransmit_expected_since.is_none())
            || self.buffered_bytes > sink.limits.receive_bytes;
        self.skip_gaps(sink, |channel| {
            is_hopeless || seq.since(channel.blocked_since) > GAP_WAIT_PACKETS
        });
    }

    /// Only adjacent packet numbers tie unreliable fragments together, and the numbers wrap. So
    /// a bunch whose end was missed must go before its number comes round again (O6).
    fn discard_stale_fragments(&mut self, now: PacketSeq) {
        self.packets_since_sweep = 0;
        for channel in self.channels.values_mut() {
            if now.since(channel.unreliable_in).abs() > GAP_WAIT_PACKETS {
                self.buffered_bytes -= channel.receiver.buffered_bytes();
                channel.receiver.discard_unreliable();
                self.buffered_bytes += channel.receiver.buffered_bytes();
            }
        }
    }

    /// Returns whether the packet was seen before.
    fn mark_seen(&mut self, seq: PacketSeq) -> bool {
        if self.newest.is_none() {
            self.first.take_if(|first| !(0..GAP_WAIT_PACKETS).contains(&seq.since(*first)));
        }
        let newest = self.newest.unwrap_or(self.first.unwrap_or(seq).offset(-1));
        let step = seq.since(newest);
        if step > 1 {
            self.newest_missed = Some(seq.offset(-1));
        }
        // A packet that is far behind was not reordered. The numbers have jumped.
        let age = if step > 0 || step <= -GAP_WAIT_PACKETS {
            self.seen.advance(step.unsigned_abs());
            self.packets_since_sweep += step.unsigned_abs();
            self.newest = Some(seq);
            0
        } else {
            -step
        };
        let is_duplicate = self.seen.get(age);
        self.seen.set(age);
        is_duplicate
    }

    /// Reads what a packet of the other side says about this sender's packets.
    pub fn handle_acks(&mut self, packet: &Packet<'_>) {
        let Some(newest) = self.newest.or(self.first.map(|first| first.offset(-1))) else { return };
        // Acks that have fallen far behind would report a long run of false losses (O3).
        let last_resolved = self
            .last_resolved
            .or(self.first.map(|first| first.offset(-1)))
            .filter(|last_resolved| newest.since(*last_resolved).abs() < 4 * GAP_WAIT_PACKETS);
        let start = last_resolved.unwrap_or(newest);
        self.last_resolved =
            Some(read_acks(packet, start, newest.offset(GAP_WAIT_PACKETS), |seq, delivered| {
                self.lost += u64::from(!delivered);
                if !delivered && !self.seen.get(newest.since(seq)) {
                    self.retransmit_expected_since = Some(newest);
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
            return sink.unfragmented(bunch, place);
        }
        let mut first = self.first.map(|first| ChannelSeq::first(first, &sink.cx.profile));
        // If no packet was missed, no control message was: the sender has misnumbered this one (O1).
        if index == ChannelIndex::CONTROL && self.newest_missed.is_none() {
            first = first.and(bunch.reliable);
        }
        let channel = self
            .channels
            .entry(index)
            .or_insert_with(|| ObservedChannel::new(first, &sink.cx.profile));
        let before = channel.receiver.buffered_bytes();
        let was_blocked = channel.receiver.held() > 0;
        channel.handle_bunch(bunch, place, packet, sink);
        if self.buffered_bytes - before + channel.receiver.buffered_bytes()
            > sink.limits.receive_bytes
            && channel.receiver.held() == 0
        {
            sink.out.push(Observation::Fault(index, ChannelError::BufferFull));
            channel.skip(index, channel.receiver.next_seq(), sink);
        }
        self.buffered_bytes = self.buffered_bytes - before + channel.receiver.buffered_bytes();
        if channel.receiver.held() > 0 && !was_blocked {
            channel.blocked_since = packet;
            self.blocked.insert(index);
        }
    }

    /// Gives up on the gaps of each blocked channel that `is_hopeless` picks.
    pub fn skip_gaps(
        &mut self,
        sink: &mut Sink<'_>,
        is_hopeless: impl Fn(&ObservedChannel) -> bool,
    ) {
        self.blocked.retain(|index| {
            let Some(channel) = self.channels.get_mut(index) else { return false };
            self.buffered_bytes -= channel.receiver.buffered_bytes();
            while channel.receiver.held() > 0 && is_hopeless(channel) {
                channel.skip(*index, channel.receiver.next_seq(), sink);
            }
            self.buffered_bytes += channel.receiver.buffered_bytes();
            channel.receiver.held() > 0
        });
    }
}
