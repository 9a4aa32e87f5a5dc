//! A script's view of the world: a clock and a few ports.
//!
//! A script is an `async fn`, so that it reads from top to bottom. It needs no runtime: its
//! trial polls it whenever a datagram has come or time has passed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use uewire_proto::codec::message::Upgrade;
use uewire_proto::codec::{Context, EncodeError, Profile, Side};
use uewire_proto::{Instant, Path};

use super::suite::{Delays, Suite};
use crate::Transit;

/// Why a script stops before its end.
#[derive(Clone, Debug)]
pub(super) enum Stop {
    /// `is_absence` is set if the failure is that something did not come.
    Fail {
        expected: String,
        got: String,
        is_absence: bool,
    },
    Skip(Obstacle, String),
}

/// Why a case cannot tell. It decides whether a run that skips the case proves anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// The dialect, or an endpoint that keeps every must, may lack what the case tests.
    Inapplicable,
    /// This variant of a test could not be set up. Another case of its rule makes up for it.
    Setup,
    /// The endpoint did not let the case get as far as its test.
    Blocked,
}

impl Obstacle {
    /// Skips the case unless `holds`.
    pub fn unless(self, holds: bool, reason: impl ToString) -> Outcome {
        if holds { Ok(()) } else { Err(Stop::Skip(self, reason.to_string())) }
    }
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

impl From<EncodeError> for Stop {
    fn from(error: EncodeError) -> Self {
        let reason = format!("the dialect cannot carry what this case sends: {error}");
        Self::Skip(Obstacle::Setup, reason)
    }
}

/// Fails the case unless `holds`.
pub(super) fn require(holds: bool, expected: impl ToString, got: impl ToString) -> Outcome {
    if holds { Ok(()) } else { fail(expected, got) }
}

pub(super) fn fail<T>(expected: impl ToString, got: impl ToString) -> Outcome<T> {
    Err(Stop::Fail { expected: expected.to_string(), got: got.to_string(), is_absence: false })
}

/// Skips the case as one that does not apply, unless `holds`.
pub(super) fn assume(holds: bool, reason: &str) -> Outcome {
    Obstacle::Inapplicable.unless(holds, reason)
}

/// Turns a failure on the way to what a case tests into a skip. Another case reports that failure.
pub(super) fn prepared<T>(outcome: Outcome<T>) -> Outcome<T> {
    outcome.map_err(|stop| {
        let Stop::Fail { expected, got, .. } = stop else { return stop };
        let reason = format!("a step that this case needs expected {expected}, and got {got}");
        Stop::Skip(Obstacle::Blocked, reason)
    })
}

/// What a script shares with its trial.
#[derive(Debug, Default)]
pub(super) struct Io {
    pub now: Instant,
    pub wake_at: Instant,
    pub ports: Vec<SocketAddr>,
    pub ports_used: usize,
    /// The address under test. A client's is learnt from its first datagram.
    pub remote: Option<SocketAddr>,
    /// Every datagram in both directions.
    pub exchange: Vec<Transit>,
    /// For each port, the places in `exchange` of the datagrams that the script has yet to read.
    pub unread: Vec<VecDeque<usize>>,
    pub outbox: VecDeque<(Path, Vec<u8>)>,
    pub delays: Delays,
    /// The server's build, if its Upgrade names another than the suite does.
    pub other_build: Option<Upgrade>,
    /// Whether the subject has sent Failure.
    pub is_refused: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Tester {
    pub suite: Arc<Suite>,
    /// The side under test.
    pub subject: Side,
    pub io: Rc<RefCell<Io>>,
}

impl Tester {
    pub fn now(&self) -> Instant {
        self.io.borrow().now
    }

    pub fn profile(&self) -> &Profile {
        &self.suite.profile
    }

    /// For writing what we send, before it is encrypted and framed.
    pub fn outgoing(&self) -> Context {
        Context::new(self.suite.profile.unframed(), self.subject.peer())
    }

    /// For reading what the subject sends.
    pub fn incoming(&self) -> Context {
        Context::new(self.suite.profile, self.subject)
    }

    pub fn delays(&self) -> Delays {
        self.io.borrow().delays
    }

    /// Lengthens one of the delays, if the subject has just taken longer.
    pub fn measure(&self, delay: fn(&mut Delays) -> &mut Duration, took: Duration) {
        let delays = &mut self.io.borrow_mut().delays;
        *delay(delays) = took.max(*delay(delays));
        delays.answer = delays.answer.max(delays.round_trip);
    }

    /// How long an answer may take.
    pub fn patience(&self) -> Duration {
        self.suite.patience.saturating_add(self.delays().answer * 4)
    }

    /// How long a silence must last to count as no answer.
    pub fn quiet(&self) -> Duration {
        self.suite.patience / 5 + self.delays().answer * 2
    }

    /// How long a client may take to start or to load a map, and a game to give its first answer.
    pub fn loading_time(&self) -> Duration {
        self.suite.patience.saturating_mul(5).max(self.patience())
    }

    /// Sends a datagram inside the prefix and suffix of the dialect.
    pub fn send(&self, port: usize, bytes: &[u8]) {
        let Some(remote) = self.io.borrow().remote else { return };
        let framing = self.suite.framing_for(self.subject.peer());
        let bytes = [framing.prefix(), bytes, framing.suffix()].concat();
        self.record(self.subject.peer(), port, remote, bytes.clone());
        let io = &mut *self.io.borrow_mut();
        io.outbox.push_back((Path { remote, local: Some(io.ports[port]) }, bytes));
    }

    /// Adds a datagram to the exchange, and gives its place there.
    pub fn record(&self, sender: Side, port: usize, remote: SocketAddr, bytes: Vec<u8>) -> usize {
        let io = &mut *self.io.borrow_mut();
        let (client, server) = match self.subject {
            Side::Server => (io.ports[port], remote),
            Side::Client => (remote, io.ports[port]),
        };
        io.exchange.push(Transit { time: io.now, sender, client, server, bytes, lost: false });
        io.exchange.len() - 1
    }

    /// The next datagram that has come to `port`, with its place in the exchange.
    pub fn receive(&self, port: usize) -> Option<(usize, Transit)> {
        let io = &mut *self.io.borrow_mut();
        io.unread[port].pop_front().map(|place| (place, io.exchange[place].clone()))
    }

    /// Waits for a datagram to `port`, until `deadline` at the latest.
    pub async fn sleep(&self, port: usize, deadline: Instant) {
        std::future::poll_fn(|_| {
            let io = &mut *self.io.borrow_mut();
            io.wake_at = deadline;
            let is_over = io.now >= deadline || !io.unread[port].is_empty();
            if is_over { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
