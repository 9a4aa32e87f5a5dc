//! Pacing, the rate limit on sending: a leaky bucket. The rules are in `spec/pacing.md`.

use core::num::NonZeroU32;
use core::time::Duration;

use crate::time::Instant;

/// The longest burst is this fraction of a second's data, or one datagram if that is more. It lets
/// a sender that is woken late catch up.
const BURSTS_PER_SECOND: u64 = 20;
/// The level counts billionths of a byte, so that it drains by a whole number each nanosecond.
const UNITS_PER_BYTE: u64 = 1_000_000_000;

#[derive(Clone, Debug)]
pub(super) struct Pacer {
    /// In bytes per second.
    rate: NonZeroU32,
    max_datagram: u64,
    /// What has been sent and has not yet drained at the rate, as of `updated_at`.
    level: u64,
    updated_at: Instant,
    /// How many more bytes of acks and control bunches count before data has had a turn. Without
    /// this bound, a peer that draws enough acks could stop our data altogether.
    unpaced_allowance: u64,
}

impl Pacer {
    pub fn new(rate: NonZeroU32, max_datagram: usize) -> Self {
        Self {
            rate,
            max_datagram: max_datagram as u64,
            level: 0,
            updated_at: Instant::ZERO,
            unpaced_allowance: 0,
        }
    }

    pub fn set_rate(&mut self, rate: NonZeroU32) {
        self.rate = rate;
    }

    /// The bytes of one burst. At a low rate this is less than a full datagram.
    pub fn burst_bytes(&self) -> u64 {
        u64::from(self.rate.get()) / BURSTS_PER_SECOND
    }

    /// From when the bucket has room for another full datagram.
    pub fn next_send(&self) -> Instant {
        let threshold = self.burst_bytes().saturating_sub(self.max_datagram) * UNITS_PER_BYTE;
        let excess = self.level.saturating_sub(threshold);
        self.updated_at + Duration::from_nanos(excess.div_ceil(self.rate.get().into()))
    }

    /// Counts a datagram that has gone out. It `is_paced` if it had to wait for its turn.
    pub fn on_sent(&mut self, now: Instant, bytes: usize, is_paced: bool) {
        if is_paced || now >= self.next_send() {
            self.unpaced_allowance = self.max_datagram;
        }
        let mut bytes = bytes as u64;
        if !is_paced {
            bytes = bytes.min(self.unpaced_allowance);
            self.unpaced_allowance -= bytes;
        }
        let elapsed = u64::try_from((now - self.updated_at).as_nanos()).unwrap_or(u64::MAX);
        let drained = elapsed.saturating_mul(self.rate.get().into());
        self.level = self.level.saturating_sub(drained).saturating_add(bytes * UNITS_PER_BYTE);
        self.updated_at = now;
    }
}
