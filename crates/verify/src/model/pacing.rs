//! Pacing (Q4 to Q7), as bounds on what an end may send and must.
//!
//! The spec leaves open how much acks count and how a packet is filled. So there are two buckets:
//! one with the least that can count, past which data is too early, and one with the most, short of
//! which it is overdue.

use std::time::Duration;

use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::packet::Packet;
use uewire_proto::{Config, Instant, Pacing};

use uewire_sim::report::{Checked, require};

const NANOS: u128 = 1_000_000_000;

#[derive(Debug)]
pub(super) struct PacingModel {
    setting: Pacing,
    netspeed: i32,
    max_packet: u128,
    /// The buckets after the last datagram, in billionths of a byte: of data alone, and of all.
    least: u128,
    most: u128,
    last_datagram: Instant,
    /// Whether data has had to wait, so that the channels must share the rate (Q7).
    pub is_backlogged: bool,
    /// The channel that has sent data last, and how much of it while another had some to send.
    run: Option<(ChannelIndex, usize)>,
    /// The most that one turn of a channel can be: a datagram, or an unreliable bunch.
    longest_turn: usize,
}

fn is_data(bunch: &Bunch<'_>) -> bool {
    bunch.channel != ChannelIndex::CONTROL
}

/// Whether it goes out straight after the fragment before it, whatever else waits (Q7).
pub(super) fn continues_unreliable(bunch: &Bunch<'_>) -> bool {
    bunch.reliable.is_none() && bunch.partial.is_some_and(|partial| !partial.first)
}

impl PacingModel {
    pub fn new(config: &Config, netspeed: i32) -> Self {
        Self {
            setting: config.pacing,
            netspeed,
            max_packet: config.profile.max_packet() as u128,
            least: 0,
            most: 0,
            last_datagram: Instant::ZERO,
            is_backlogged: false,
            run: None,
            longest_turn: config.profile.max_packet(),
        }
    }

    /// In bytes per second (Q4).
    fn rate(&self) -> Option<u128> {
        match self.setting {
            Pacing::Netspeed => self.netspeed.try_into().ok(),
            Pacing::Rate(rate) => Some(rate.get().into()),
            _ => None,
        }
    }

    pub fn is_on(&self) -> bool {
        self.rate().is_some()
    }

    pub fn grant(&mut self, netspeed: i32) {
        self.netspeed = netspeed;
    }

    pub fn set(&mut self, setting: Pacing) {
        if !self.is_on() {
            self.least = 0;
            self.most = 0;
            self.is_backlogged = false;
            self.run = None;
        }
        self.setting = setting;
    }

    pub fn note_unreliable(&mut self, counted_bytes: usize) {
        self.longest_turn = self.longest_turn.max(counted_bytes);
    }

    /// When a bucket at this level has room for `max-packet` more (Q5).
    fn has_room_at(&self, level: u128) -> Option<Instant> {
        let rate = self.rate()?;
        let burst = (rate / 20).max(self.max_packet);
        let excess = (level + self.max_packet * NANOS).saturating_sub(burst * NANOS);
        Some(self.last_datagram + Duration::from_nanos(excess.div_ceil(rate) as u64))
    }

    /// By when waiting data must go out, if the link has room for it; `None` without pacing.
    pub fn data_is_due_by(&self) -> Option<Instant> {
        self.has_room_at(self.most)
    }

    /// Checks a packet in a datagram of `bytes`, sent with this many packets unresolved before it.
    pub fn check_sent(
        &mut self,
        packet: &Packet<'_>,
        bytes: usize,
        unresolved: i64,
        now: Instant,
    ) -> Checked {
        let Some(rate) = self.rate() else { return Ok(()) };
        let is_paced = packet.bunches().any(|bunch| is_data(&bunch));
        if is_paced && packet.bunches().any(|it| is_data(&it) && !continues_unreliable(&it)) {
            let due = self.has_room_at(self.least).unwrap_or(now);
            let early = due - now;
            require!(
                "Q5",
                early.is_zero(),
                "no data until the bucket has room",
                "some {early:?} early"
            );
            require!(
                "Q5",
                unresolved < 240,
                "no data with {unresolved} packets unresolved",
                "some"
            );
        }
        let drained = (now - self.last_datagram).as_nanos() * rate;
        let sent = bytes as u128 * NANOS;
        self.least = self.least.saturating_sub(drained) + if is_paced { sent } else { 0 };
        self.most = self.most.saturating_sub(drained) + sent;
        self.last_datagram = now;
        Ok(())
    }

    /// Checks a new fragment of data: no channel gets more than two turns' bytes in a row while
    /// another has data to send (Q7).
    pub fn check_share(
        &mut self,
        bunch: &Bunch<'_>,
        another_waits: impl FnOnce() -> bool,
    ) -> Checked {
        let channel = bunch.channel;
        // What waited may have expired since the last fragment (Q9).
        if !(self.is_on() && self.is_backlogged && another_waits()) {
            self.run = None;
            return Ok(());
        }
        let before = self.run.filter(|&(last, _)| last == channel).map_or(0, |(_, bytes)| bytes);
        let bytes = before + bunch.payload.len() / 8;
        self.run = Some((channel, bytes));
        let is_fair = bytes <= 2 * self.longest_turn + 64;
        require!(
            "Q7",
            is_fair,
            "a turn for another channel",
            "{bytes} bytes in a row on {channel}"
        );
        Ok(())
    }
}
