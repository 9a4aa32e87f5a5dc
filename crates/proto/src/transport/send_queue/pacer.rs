//! Pacing, the rate limit on sending: a leaky bucket. The rules are in `spec/pacing.md`.

use core::num::NonZeroU32;
use core::time::Duration;

use crate::time::Instant;

/// The longest burst is this fraction of a second's data, or one datagram if that is more. It lets
/// a sender that is woken late catch up.
const BURSTS_PER_SECOND: u32 = 20;
/// The level counts billionths of a byte, so that it drains by a whole number each nanosecond.
const UNITS_PER_BYTE: u64 = 1_000_000_000;

#[derive(Clone, Debug)]
pub(super) struct Pacer {
    /// In bytes per second.
    rate: NonZeroU32,
    /// The bytes of one burst. At a low rate this is less than a full datagram.
    pub burst_bytes: u32,
    max_datagram: u32,
    /// How many more bytes of acks and control bunches count before data has had a turn. Without
    /// this bound, a peer that draws enough acks could stop our data altogether.
    unpaced_allowance: u32,
    /// What has been sent and has not yet drained at the rate, as of `updated_at`.
    level: u64,
    updated_at: Instant,
}

impl Pacer {
    pub fn new(rate: NonZeroU32, max_datagram: usize) -> Self {
        Self {
            rate,
            burst_bytes: rate.get() / BURSTS_PER_SECOND,
            max_datagram: max_datagram as u32,
            unpaced_allowance: 0,
            level: 0,
            updated_at: Instant::ZERO,
        }
    }

    pub fn set_rate(&mut self, rate: NonZeroU32) {
        self.rate = rate;
        self.burst_bytes = rate.get() / BURSTS_PER_SECOND;
    }

    /// The level up to which the bucket has room for another full datagram.
    #[inline]
    fn threshold(&self) -> u64 {
        u64::from(self.burst_bytes.saturating_sub(self.max_datagram)) * UNITS_PER_BYTE
    }

    #[inline]
    fn level_at(&self, now: Instant) -> u64 {
        self.level
            .saturating_sub(now.nanos_since(self.updated_at).saturating_mul(self.rate.get().into()))
    }

    /// Whether the bucket has room for another full datagram.
    #[inline]
    pub fn has_room(&self, now: Instant) -> bool {
        self.level_at(now) <= self.threshold()
    }

    /// From when it has.
    pub fn next_send(&self) -> Instant {
        let excess = self.level.saturating_sub(self.threshold());
        self.updated_at + Duration::from_nanos(excess.div_ceil(self.rate.get().into()))
    }

    /// Counts a datagram that has gone out.
    #[inline]
    pub fn on_sent(&mut self, now: Instant, bytes: usize, has_data: bool) {
        let level = self.level_at(now);
        if has_data || level <= self.threshold() {
            self.unpaced_allowance = self.max_datagram;
        }
        let mut bytes = bytes as u32;
        if !has_data {
            bytes = bytes.min(self.unpaced_allowance);
            self.unpaced_allowance -= bytes;
        }
        self.level = level.saturating_add(u64::from(bytes) * UNITS_PER_BYTE);
        self.updated_at = now;
    }
}
