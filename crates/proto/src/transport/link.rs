//! The packet link: sequence numbers, acks, loss, keep-alives and silence. See `spec/link.md`.

use core::time::Duration;

use uewire_codec::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo,
};
use uewire_codec::profile::PacketFormat;
use uewire_codec::{PacketSeq, Profile};

use super::bitmap::PacketBitmap;
use crate::config::Timers;
use crate::drops::DropReason;
use crate::time::Instant;

/// How many packets back an ack can reach.
pub(super) const ACK_WINDOW: u16 = 256;
/// The jitter clock's way to say that it holds nothing.
const NO_CLOCK: u16 = 1023;

/// Loss detection. Tells `report` of each packet after `last_resolved` whether `packet` acks it or
/// passes over it, oldest first (L3). Acks from `unsent` on are ignored. Returns the newest packet
/// that is now resolved.
#[inline]
pub(crate) fn read_acks(
    packet: &Packet<'_>,
    mut last_resolved: PacketSeq,
    unsent: PacketSeq,
    mut report: impl FnMut(PacketSeq, bool),
) -> PacketSeq {
    let mut resolve_up_to = |acked: PacketSeq, history: Option<&AckHistory>| {
        let count = acked.since(last_resolved);
        if count > 0 && unsent.since(acked) > 0 {
            for age in (0..count).rev() {
                // Inline acks come in order, so a number that one passes over was not received.
                let is_acked = history.map_or(age == 0, |history| history.delivered(age as usize));
                report(acked.offset(-age), is_acked);
            }
            last_resolved = acked;
        }
    };
    match &packet.header.feedback {
        Some(feedback) => resolve_up_to(feedback.acked, Some(&feedback.history)),
        None => packet.inline_acks().for_each(|ack| resolve_up_to(ack.seq, None)),
    }
    last_resolved
}

/// Counters of one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LinkStats {
    /// The smoothed round trip of packets with bunches, once one has been acked.
    pub rtt: Option<Duration>,
    /// Packets sent.
    pub sent: u64,
    /// Of those, the ones that the peer did not ack.
    pub lost: u64,
    /// Packets accepted.
    pub received: u64,
    /// Packets of the peer that were missing when a later one came.
    pub missed: u64,
}

/// Why a packet was dropped unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Dropped {
    /// It is no newer than the last one accepted.
    #[error("the packet is not newer than the last")]
    #[doc(alias = "Duplicate")]
    Stale,
    /// Its header acks less than an earlier one did, or a packet that was never sent.
    #[error("the packet's ack is impossible")]
    ImpossibleAck,
}

impl From<Dropped> for DropReason {
    fn from(dropped: Dropped) -> Self {
        match dropped {
            Dropped::Stale => Self::Stale,
            Dropped::ImpossibleAck => Self::ImpossibleAck,
        }
    }
}

/// A packet's place among all that the peer has sent. Its number comes round after 16,384 packets,
/// so whatever remembers a packet for an unbounded time keeps this instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PacketPlace(u32);

impl PacketPlace {
    /// How many packets later this one is.
    pub fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }
}

/// An ack that we have sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct SentAck {
    /// Our packet that it was in.
    carried_by: PacketSeq,
    /// The newest of the peer's packets that it covered.
    up_to: PacketPlace,
}

/// One end of the packet link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "FNetPacketNotify")]
pub struct Link {
    format: PacketFormat,
    next_outgoing: PacketSeq,
    /// The newest of our packets that is known to be acked or lost.
    last_resolved: PacketSeq,
    last_received: PacketSeq,
    /// Which of the packets up to `last_received` we ack.
    delivered: PacketBitmap,
    /// How many of the peer's latest packets our acks must still cover.
    pending_acks: u16,
    /// With inline acks: how many packets before those have been acked just once.
    repeat_acks: u16,
    /// With a history: an ack whose arrival will let the history shrink.
    ack_in_flight: Option<SentAck>,
    ack_is_urgent: bool,
    /// The packet whose round trip is being timed, and when it was sent.
    rtt_probe: Option<(PacketSeq, Instant)>,
    last_sent: Instant,
    last_heard: Instant,
    stats: LinkStats,
}

impl Link {
    /// A link whose first packets will be `first_out` and `first_in`.
    pub fn new(profile: &Profile, first_out: PacketSeq, first_in: PacketSeq, now: Instant) -> Self {
        Self {
            format: profile.packet(),
            next_outgoing: first_out,
            last_resolved: first_out.offset(-1),
            last_received: first_in.offset(-1),
            delivered: PacketBitmap::default(),
            pending_acks: 0,
            repeat_acks: 0,
            ack_in_flight: None,
            ack_is_urgent: false,
            rtt_probe: None,
            last_sent: now,
            last_heard: now,
            stats: LinkStats::default(),
        }
    }

    /// The counters.
    pub fn stats(&self) -> LinkStats {
        self.stats
    }

    /// How many of our packets are not yet known to be acked or lost.
    #[doc(alias = "in_flight", alias = "unresolved")]
    #[inline]
    pub fn unjudged(&self) -> u16 {
        self.next_outgoing.offset(-1 - i32::from(self.last_resolved.get())).get()
    }

    /// Whether one more packet could fall out of the peer's ack history before it is acked (L7).
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.unjudged() >= ACK_WINDOW - 1
    }

    /// Accepts a packet, and tells `report` of each of ours that it shows acked or lost. The packet
    /// itself is not acked until [`acknowledge`](Self::acknowledge) is called.
    #[inline]
    pub fn handle_packet(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        mut report: impl FnMut(PacketSeq, bool),
    ) -> Result<(), Dropped> {
        let step = self.check(&packet.header)?;
        self.last_received = packet.header.seq;
        self.last_heard = now;
        self.delivered.advance(step.into());
        self.pending_acks = (self.pending_acks + step).min(ACK_WINDOW);
        self.stats.received += 1;
        self.stats.missed += u64::from(step - 1);

        let Self { rtt_probe, stats, .. } = self;
        let on_resolved = |seq: PacketSeq, is_acked: bool| {
            stats.lost += u64::from(!is_acked);
            // A loss shows only when a later packet is acked, so it says nothing of the round trip.
            if let Some((_, sent_at)) = rtt_probe.take_if(|(timed, _)| *timed == seq)
                && is_acked
            {
                let sample = now - sent_at;
                stats.rtt = Some(stats.rtt.map_or(sample, |rtt| (rtt * 7 + sample) / 8));
            }
            report(seq, is_acked);
        };
        self.last_resolved = read_acks(packet, self.last_resolved, self.next_outgoing, on_resolved);

        // The peer has seen our acks up to there, so the history need not reach further back (L5).
        let is_resolved = |ack: &mut SentAck| self.last_resolved.since(ack.carried_by) >= 0;
        if let Some(ack) = self.ack_in_flight.take_if(is_resolved) {
            let unseen = self.last_place().since(ack.up_to).try_into().unwrap_or(ACK_WINDOW);
            self.pending_acks = self.pending_acks.min(unseen);
        }
        Ok(())
    }

    /// The place of the last packet that was accepted.
    #[inline]
    pub(super) fn last_place(&self) -> PacketPlace {
        PacketPlace((self.stats.received + self.stats.missed) as u32)
    }

    /// The number of the peer's next packet.
    #[inline]
    pub(crate) fn next_expected(&self) -> PacketSeq {
        self.last_received.offset(1)
    }

    /// How far a packet is ahead of the last one, unless it is a duplicate or stale (L1), or
    /// acks the impossible (L2).
    #[inline]
    pub(crate) fn check(&self, header: &PacketHeader) -> Result<u16, Dropped> {
        let step = header.seq.since(self.last_received);
        if step <= 0 {
            return Err(Dropped::Stale);
        }
        if let Some(Feedback { acked, .. }) = &header.feedback
            && (acked.since(self.last_resolved) < 0 || self.next_outgoing.since(*acked) <= 0)
        {
            return Err(Dropped::ImpossibleAck);
        }
        Ok(step as u16)
    }

    /// Marks an accepted packet as delivered. An urgent ack goes out at once; any other waits for
    /// the next packet, or two idle peers would ack each other's acks without end (L6).
    #[inline]
    pub fn acknowledge(&mut self, seq: PacketSeq, urgent: bool) {
        self.delivered.set(self.last_received.since(seq));
        self.ack_is_urgent |= urgent;
    }

    /// Acks an earlier packet at once, unless it has fallen out of the window, where no ack can name it.
    pub(super) fn acknowledge_late(&mut self, packet: PacketPlace) {
        let age = self.last_place().since(packet);
        if age < ACK_WINDOW.into() {
            self.acknowledge(self.last_received.offset(-(age as i32)), true);
        }
    }

    /// Notes a sign of life other than a packet.
    pub fn hear(&mut self, now: Instant) {
        self.last_heard = now;
    }

    /// When the peer was last heard.
    pub fn last_heard(&self) -> Instant {
        self.last_heard
    }

    /// Whether an ack should go out now.
    #[inline]
    pub fn owes_ack(&self) -> bool {
        self.ack_is_urgent
    }

    /// When a keep-alive is due.
    #[inline]
    pub fn keep_alive_at(&self, timers: &Timers) -> Instant {
        self.last_sent + timers.keep_alive
    }

    /// Numbers the next packet and gives its header. Only a packet with bunches is timed, since
    /// only that is acked at once.
    #[inline]
    pub fn next_header(&mut self, now: Instant, has_bunches: bool) -> PacketHeader {
        let seq = self.next_outgoing;
        let info = match self.format {
            PacketFormat::P1 => None,
            PacketFormat::P2 => {
                Some(PacketInfo::Rate { frame_time: FrameTime::Absent, incoming_kibps: 0 })
            }
            _ => Some(PacketInfo::Clock {
                jitter_clock: self.jitter_clock(now),
                frame_time: FrameTime::Absent,
            }),
        };
        let feedback = info.map(|info| {
            self.ack_is_urgent = false;
            let up_to = self.last_place();
            self.ack_in_flight.get_or_insert(SentAck { carried_by: seq, up_to });
            Feedback::new(self.last_received, self.ack_history(), info)
        });
        if has_bunches {
            self.rtt_probe.get_or_insert((seq, now));
        }
        self.next_outgoing = seq.offset(1);
        self.last_sent = now;
        self.stats.sent += 1;
        PacketHeader::new(seq, feedback)
    }

    /// As many words of history as cover the pending acks. That is nearly always one.
    #[inline]
    fn ack_history(&self) -> AckHistory {
        let history = match usize::from(self.pending_acks).div_ceil(32) {
            0 | 1 => AckHistory::new(&[self.delivered.word(0)]),
            count => {
                let words: [u32; AckHistory::MAX_WORDS] =
                    core::array::from_fn(|index| self.delivered.word(index));
                AckHistory::new(&words[..count])
            }
        };
        history.unwrap_or_default()
    }

    #[inline]
    fn jitter_clock(&self, now: Instant) -> u16 {
        // The clock has only the milliseconds, so after a second it would be ambiguous (L11).
        let stale = self.stats.sent == 0 || now >= self.last_sent + Duration::from_secs(1);
        if stale { NO_CLOCK } else { Duration::from(now).subsec_millis() as u16 }
    }

    /// Offers `push` the inline acks that are due, oldest first, until it says that one did not
    /// fit. Each is offered again for one later packet (L4). Does nothing in dialects with a history.
    #[inline]
    pub fn write_inline_acks(&mut self, mut push: impl FnMut(InlineAck) -> bool) {
        if !self.format.has_inline_acks() {
            return;
        }
        // `left` counts down the ages that have yet to be offered.
        let mut left = (self.pending_acks + self.repeat_acks).min(ACK_WINDOW);
        while let Some(age) = left.checked_sub(1).map(i32::from)
            && (!self.delivered.get(age) || push(InlineAck::new(self.last_received.offset(-age))))
        {
            left -= 1;
        }
        // What has just gone out for the first time is repeated, and so is a repeat that did not fit.
        self.repeat_acks = left.abs_diff(self.pending_acks);
        self.pending_acks = left.min(self.pending_acks);
        self.ack_is_urgent &= self.pending_acks > 0;
    }
}
