//! The packet link: sequence numbers, acks, loss, keep-alives and silence. See `spec/link.md`.

use core::time::Duration;

use uewire_codec::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo,
};
use uewire_codec::profile::PacketFormat;
use uewire_codec::{PacketSeq, Profile};

use crate::marks::Marks;
use crate::{Instant, Timers};

/// How many packets back an ack can reach.
const HISTORY: u16 = 256;
/// The jitter clock's way to say that it holds nothing.
const NO_CLOCK: u16 = 1023;

/// Tells `report` the fate of each packet after `judged` that `packet` acks or skips, oldest
/// first (L3). Acks from `unsent` on are ignored. Returns the newest packet judged.
#[inline]
pub(crate) fn read_acks(
    packet: &Packet<'_>,
    mut judged: PacketSeq,
    unsent: PacketSeq,
    mut report: impl FnMut(PacketSeq, bool),
) -> PacketSeq {
    let mut judge = |acked: PacketSeq, history: Option<&AckHistory>| {
        let news = acked.since(judged);
        if news > 0 && unsent.since(acked) > 0 {
            for age in (0..news).rev() {
                report(
                    acked.offset(-age),
                    history.map_or(age == 0, |history| history.delivered(age as usize)),
                );
            }
            judged = acked;
        }
    };
    match &packet.header.feedback {
        Some(feedback) => judge(feedback.acked, Some(&feedback.history)),
        None => packet.inline_acks().for_each(|ack| judge(ack.seq, None)),
    }
    judged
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
    Stale,
    /// Its header acks less than an earlier one did, or a packet that was never sent.
    #[error("the packet's ack is impossible")]
    ImpossibleAck,
}

/// One end of the packet link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "FNetPacketNotify")]
pub struct Link {
    format: PacketFormat,
    next_out: PacketSeq,
    /// The newest of our packets whose fate is known.
    judged: PacketSeq,
    last_in: PacketSeq,
    accepted: Marks,
    /// How many of the peer's latest packets our acks must still cover.
    owed: u16,
    /// With inline acks: how many packets before those have been acked just once.
    owed_again: u16,
    /// With a history: a packet of ours, and the `last_in` that it told the peer of.
    told: Option<(PacketSeq, PacketSeq)>,
    ack_is_urgent: bool,
    /// The packet that is being timed.
    probe: Option<(PacketSeq, Instant)>,
    last_sent: Instant,
    last_heard: Instant,
    stats: LinkStats,
}

impl Link {
    /// A link whose first packets will be `first_out` and `first_in`.
    pub fn new(profile: &Profile, first_out: PacketSeq, first_in: PacketSeq, now: Instant) -> Self {
        Self {
            format: profile.packet(),
            next_out: first_out,
            judged: first_out.offset(-1),
            last_in: first_in.offset(-1),
            accepted: Marks::default(),
            owed: 0,
            owed_again: 0,
            told: None,
            ack_is_urgent: false,
            probe: None,
            last_sent: now,
            last_heard: now,
            stats: LinkStats::default(),
        }
    }

    /// The counters.
    pub fn stats(&self) -> LinkStats {
        self.stats
    }

    /// How many of our packets have no known fate.
    #[inline]
    pub fn unjudged(&self) -> u16 {
        self.next_out.offset(-1 - i32::from(self.judged.get())).get()
    }

    /// Whether one more packet could fall out of the peer's ack history before it is acked (L7).
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.unjudged() >= HISTORY - 1
    }

    /// Accepts a packet, and tells `report` the fate of each of ours that it settles. The packet
    /// itself is not acked until [`acknowledge`](Self::acknowledge) is called.
    #[inline]
    pub fn handle_packet(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        mut report: impl FnMut(PacketSeq, bool),
    ) -> Result<(), Dropped> {
        let step = u16::try_from(packet.header.seq.since(self.last_in))
            .ok()
            .filter(|&step| step > 0)
            .ok_or(Dropped::Stale)?;
        let acked = packet.header.feedback.as_ref().map(|feedback| feedback.acked);
        if acked
            .is_some_and(|acked| acked.since(self.judged) < 0 || self.next_out.since(acked) <= 0)
        {
            return Err(Dropped::ImpossibleAck);
        }
        self.last_in = packet.header.seq;
        self.last_heard = now;
        self.accepted.advance(step.into());
        self.owed = (self.owed + step).min(HISTORY);
        self.stats.received += 1;
        self.stats.missed += u64::from(step - 1);

        let Self { probe, stats, .. } = self;
        self.judged = read_acks(packet, self.judged, self.next_out, |seq, delivered| {
            stats.lost += u64::from(!delivered);
            if let Some((_, sent)) = probe.take_if(|probe| probe.0 == seq).filter(|_| delivered) {
                let sample = now - sent;
                stats.rtt = Some(stats.rtt.map_or(sample, |rtt| (rtt * 7 + sample) / 8));
            }
            report(seq, delivered);
        });
        // L5: the peer has seen our acks up to there, so the history need not reach further back.
        if let Some((_, known)) = self.told.take_if(|told| self.judged.since(told.0) >= 0) {
            self.owed = self.owed.min(self.last_in.since(known).try_into().unwrap_or(HISTORY));
        }
        Ok(())
    }

    /// Marks an accepted packet as delivered. An urgent ack goes out at once; any other waits for
    /// the next packet, or two idle peers would ack each other's acks without end (L6).
    #[inline]
    pub fn acknowledge(&mut self, seq: PacketSeq, urgent: bool) {
        self.accepted.set(self.last_in.since(seq));
        self.ack_is_urgent |= urgent;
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
        let seq = self.next_out;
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
            self.told.get_or_insert((seq, self.last_in));
            let words: [u32; AckHistory::MAX_WORDS] =
                core::array::from_fn(|index| self.accepted.word(index));
            let history = AckHistory::new(&words[..usize::from(self.owed).div_ceil(32).max(1)]);
            Feedback::new(self.last_in, history.unwrap_or_default(), info)
        });
        if has_bunches {
            self.probe.get_or_insert((seq, now));
        }
        self.next_out = seq.offset(1);
        self.last_sent = now;
        self.stats.sent += 1;
        PacketHeader::new(seq, feedback)
    }

    #[inline]
    fn jitter_clock(&self, now: Instant) -> u16 {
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
        let mut left = (self.owed + self.owed_again).min(HISTORY);
        while let Some(age) = left.checked_sub(1).map(i32::from)
            && (!self.accepted.get(age) || push(InlineAck::new(self.last_in.offset(-age))))
        {
            left -= 1;
        }
        (self.owed, self.owed_again) = (left.min(self.owed), left.abs_diff(self.owed));
        self.ack_is_urgent &= self.owed > 0;
    }
}
