//! The deadlines of a connection: its stage's (E3), the linger (E4) and silence (E5).

use alloc::boxed::Box;
use core::time::Duration;

use super::{Connection, Phase, Role, Shared};
use crate::time::earliest;
use crate::{CallError, EndReason, Instant, Timers};

/// A wait that calls can start without knowing the time: the next transmit or timeout arms it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Never,
    For(Duration),
    Until(Instant),
}

impl Wait {
    pub fn is_over(self, now: Instant) -> bool {
        matches!(self, Self::Until(until) if now >= until)
    }
}

impl<R: Role> Connection<R> {
    #[inline]
    pub(super) fn timers<'a>(&'a self, shared: &'a Shared<R>) -> &'a Timers {
        self.own_timers.as_deref().unwrap_or(&shared.common().timers)
    }

    /// Gives this connection its own timers, and starts the wait of its stage afresh.
    pub fn set_timers(&mut self, timers: Timers) -> Result<(), CallError> {
        self.check_open()?;
        timers.check().map_err(CallError::Config)?;
        self.wait = timers.deadline(self.stage).map_or(Wait::Never, Wait::For);
        self.own_timers = Some(Box::new(timers));
        Ok(())
    }

    fn timeout(&self, silent: bool) -> EndReason {
        EndReason::Timeout { stage: self.stage, silent, missing: self.channels.missing() }
    }

    #[inline]
    pub(super) fn arm(&mut self, now: Instant) {
        if let Wait::For(wait) = self.wait {
            self.wait = Wait::Until(now + wait);
        }
    }

    /// Lets time pass. What then falls due to be sent is found by `poll_transmit`.
    pub fn handle_timeout(&mut self, now: Instant, shared: &mut Shared<R>) {
        self.arm(now);
        let is_over = self.wait.is_over(now);
        if self.is_open() && now >= self.link.last_heard() + self.timers(shared).silence {
            self.abort(self.timeout(true), shared);
        } else if is_over && self.is_open() {
            self.close(self.timeout(self.link.stats().received == 0), shared);
        } else if is_over && self.phase == Phase::Closing {
            self.drain(shared);
        }
    }

    /// When the next timer falls due, once all that is due has been transmitted.
    #[inline]
    pub fn poll_timeout(&self, shared: &Shared<R>) -> Option<Instant> {
        let timers = self.timers(shared);
        let wait = match self.wait {
            Wait::Until(until) if self.phase == Phase::Flushing => {
                Some(until.before(timers.linger / 2))
            }
            Wait::Until(until) => Some(until),
            Wait::Never | Wait::For(_) => None,
        };
        let silence = self.is_open().then(|| self.link.last_heard() + timers.silence);
        let keep_alive = self.may_speak().then(|| self.link.keep_alive_at(timers));
        earliest(earliest(wait, silence), earliest(keep_alive, self.resend_opening))
    }
}
