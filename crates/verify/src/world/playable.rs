//! What a run needs of a testbed of our own machines, with the player layer or without.

use std::time::Duration;

use uewire_proto::{ConfigError, Instant};
use uewire_sim::report::{Checked, Failure, broken, require};
use uewire_sim::scenario::{Pause, Step, Testbed};

use super::surroundings::Surroundings;

/// No login asks its application more often than this with no datagram between.
pub(super) const MOST_ROUNDS: usize = 16;
/// More datagrams than this at one moment are two ends answering each other without end.
const MOST_AT_ONCE: usize = 100_000;

pub(super) fn unworkable(error: ConfigError) -> Box<Failure> {
    broken!("setup", "a configuration that works", "{error}")
}

pub(super) trait Playable: Testbed + Sized {
    fn outside(&mut self) -> &mut Surroundings;
    fn pause_mut(&mut self) -> &mut Pause;
    /// Does what the applications do before each step.
    fn begin_step(&mut self, step: &Step) -> Checked;
    /// When the first endpoint wakes.
    fn next_timer(&self) -> Option<Instant>;
    /// Ends the run, and says whether delivery from end to end could be checked on any connection.
    fn heal(&mut self) -> Checked<bool>;
    /// Whether any client has ever joined.
    fn has_joined(&self) -> bool;

    /// Counts a step against the pause.
    fn count_step(&mut self) -> Checked {
        match self.pause_mut().steps.checked_sub(1) {
            Some(steps) => self.pause_mut().steps = steps,
            None => self.resume()?,
        }
        Ok(())
    }

    /// Ends a pause.
    fn resume(&mut self) -> Checked {
        let Pause { events, datagrams, .. } = std::mem::take(self.pause_mut());
        if events || datagrams { self.settle() } else { Ok(()) }
    }

    /// Runs on a faultless network until `is_done`, for at most `limit`, and says whether it is.
    fn run_until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> Checked<bool> {
        let end = self.outside().env.now + limit;
        loop {
            let mut count = 0;
            while let Some(flight) = self.wire().take(0) {
                count += 1;
                require!("E8", count < MOST_AT_ONCE, "a pause", "ends that answer for ever");
                self.deliver(flight)?;
            }
            let now = self.outside().env.now;
            if is_done(self) || now >= end {
                return Ok(is_done(self));
            }
            self.jump(self.next_timer().map_or(end, |next| next.min(end)) - now)?;
        }
    }
}
