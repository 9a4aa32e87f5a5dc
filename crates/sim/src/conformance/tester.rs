//! A script's view of the world: a clock and a few ports.
//!
//! A script is an `async fn`, so that it reads from top to bottom. It needs no runtime: its
//! [`Trial`](super::Trial) polls it whenever a datagram has come or time has passed.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use uewire_proto::codec::message::Upgrade;
use uewire_proto::codec::{Context, EncodeError, Profile, Side};
use uewire_proto::{Instant, Path};

use super::Suite;
use crate::Transit;

/// Why a script stops before its end.
#[derive(Clone, Debug)]
pub(super) enum Stop {
    Fail {
        expected: String,
        got: String,
    },
    /// A failure that consists in something not coming.
    Missed {
        expected: String,
        got: String,
    },
    Skip(String),
    /// The server is of another build than the suite names.
    OtherBuild(Upgrade),
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

impl From<EncodeError> for Stop {
    fn from(error: EncodeError) -> Self {
        Self::Skip(format!("the dialect cannot carry what this case sends: {error}"))
    }
}

/// Fails the case unless `holds`.
pub(super) fn require(holds: bool, expected: impl ToString, got: impl ToString) -> Outcome {
    if holds { Ok(()) } else { fail(expected, got) }
}

pub(super) fn fail<T>(expected: impl ToString, got: impl ToString) -> Outcome<T> {
    Err(Stop::Fail { expected: expected.to_string(), got: got.to_string() })
}

/// Skips the case unless `holds`.
pub(super) fn assume(holds: bool, reason: &str) -> Outcome {
    if holds { Ok(()) } else { Err(Stop::Skip(reason.into())) }
}

/// Turns a failure on the way to what a case tests into a skip. Another case reports that failure.
pub(super) fn prepared<T>(outcome: Outcome<T>) -> Outcome<T> {
    outcome.map_err(|stop| match stop {
        Stop::Fail { expected, got } | Stop::Missed { expected, got } => {
            Stop::Skip(format!("a step that this case needs expected {expected}, and got {got}"))
        }
        other => other,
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
}

#[derive(Clone, Debug)]
pub(super) struct Tester {
    pub suite: Rc<Suite>,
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

    /// For writing what we send.
    pub fn outgoing(&self) -> Context {
        Context::new(self.suite.profile, self.subject.peer())
    }

    /// For reading what the subject sends.
    pub fn incoming(&self) -> Context {
        Context::new(self.suite.profile, self.subject)
    }

    /// How long an answer may take.
    pub fn patience(&self) -> Duration {
        self.suite.patience
    }

    /// How long a silence must last to count as no answer.
    pub fn quiet(&self) -> Duration {
        self.suite.patience / 5
    }

    /// How long a client may take to start, or to load a map.
    pub fn loading_time(&self) -> Duration {
        self.suite.patience.saturating_mul(5)
    }

    pub fn send(&self, port: usize, bytes: Vec<u8>) {
        let Some(remote) = self.io.borrow().remote else { return };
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

    /// Has the chart show that the script pretended to lose a datagram.
    pub fn mark_lost(&self, place: usize) {
        self.io.borrow_mut().exchange[place].lost = true;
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
