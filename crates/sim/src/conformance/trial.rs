//! One case, running.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use uewire_proto::codec::Side;
use uewire_proto::{Instant, Path};

use super::case::{Case, Script};
use super::report::Report;
use super::suite::Suite;
use super::tester::{Io, Obstacle, Outcome, Tester};
use crate::Endpoint;

/// A case stops when it has received this many datagrams.
const MOST_RECEIVED: usize = 10_000;

/// One case as a sans-IO machine, which plays the peer of the endpoint under test.
///
/// It speaks from several ports, so the local address of every [`Path`] matters. It is over when
/// [`poll_transmit`](Endpoint::poll_transmit) has nothing more and [`report`](Self::report) has one.
pub struct Trial {
    case: &'static Case,
    tester: Tester,
    began_at: Instant,
    script: Option<Script>,
    outcome: Option<Outcome>,
    received: usize,
    /// The datagrams and the bytes so far.
    sent: (usize, usize),
}

impl Trial {
    /// How many ports a case for a server needs.
    pub const PORTS: usize = 4;
    /// No case sends more datagrams than this.
    pub const MOST_DATAGRAMS: usize = 2000;
    /// Nor more bytes.
    pub const MOST_BYTES: usize = 256 << 10;

    /// Begins a case for the server at `server`, from `ports`, which that server should not know.
    ///
    /// After the first [`PORTS`](Self::PORTS) there may be one more, with the port number of the first at
    /// another IP address. A case that lacks a port is skipped.
    pub fn of_server(
        case: &'static Case,
        suite: &Suite,
        server: SocketAddr,
        ports: &[SocketAddr],
        now: Instant,
    ) -> Self {
        Self::new(case, suite, Some(server), ports, now)
    }

    /// Begins a case for a client that is about to connect to `port`.
    pub fn of_client(case: &'static Case, suite: &Suite, port: SocketAddr, now: Instant) -> Self {
        Self::new(case, suite, None, &[port], now)
    }

    fn new(
        case: &'static Case,
        suite: &Suite,
        server: Option<SocketAddr>,
        ports: &[SocketAddr],
        now: Instant,
    ) -> Self {
        let unread = vec![VecDeque::new(); ports.len()];
        let (ports, delays) = (ports.to_vec(), suite.delays);
        let io = Io { now, wake_at: now, ports, remote: server, unread, delays, ..Io::default() };
        let tester = Tester {
            suite: Arc::new(suite.clone()),
            subject: if server.is_some() { Side::Server } else { Side::Client },
            io: Rc::new(RefCell::new(io)),
        };
        let script = Some((case.script)(tester.clone()));
        Self { case, tester, began_at: now, script, outcome: None, received: 0, sent: (0, 0) }
    }

    /// The result of this one try, once the script has ended. A `Session` makes a verdict of it.
    pub fn report(&self) -> Option<Report> {
        Some(Report::new(self.case, &self.tester, self.outcome.clone()?, self.began_at))
    }

    /// Whether the script has ended.
    pub fn has_ended(&self) -> bool {
        self.script.is_none()
    }

    /// Ends the case as skipped, unless it has ended. What is then left to send closes its
    /// connections.
    pub fn stop(&mut self, reason: &str) -> Report {
        self.end(Obstacle::Blocked.unless(false, reason));
        self.report().expect("the trial has ended")
    }

    fn end(&mut self, outcome: Outcome) {
        self.script = None;
        self.outcome.get_or_insert(outcome);
    }

    fn resume(&mut self, now: Instant) {
        self.tester.io.borrow_mut().now = now;
        let Some(script) = &mut self.script else { return };
        let mut context = task::Context::from_waker(Waker::noop());
        if let Poll::Ready(outcome) = script.as_mut().poll(&mut context) {
            self.end(outcome);
        }
    }
}

impl Endpoint for Trial {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        let port = {
            let io = &mut *self.tester.io.borrow_mut();
            io.now = now;
            // A client would not take a reply from another address either.
            let is_from_subject = *io.remote.get_or_insert(path.remote) == path.remote;
            io.ports.iter().position(|&port| is_from_subject && Some(port) == path.local)
        };
        let Some(port) = port.filter(|_| self.script.is_some()) else { return };
        let place = self.tester.record(self.tester.subject, port, path.remote, bytes.to_vec());
        self.tester.io.borrow_mut().unread[port].push_back(place);
        self.received += 1;
        if self.received >= MOST_RECEIVED {
            self.stop("the endpoint sent more datagrams than a case keeps");
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.resume(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.resume(now);
        // The rest of the allowance is kept for closing the connections.
        let (datagrams, bytes) = self.sent;
        let is_spent =
            datagrams + 4 * Self::PORTS >= Self::MOST_DATAGRAMS || bytes + 8192 >= Self::MOST_BYTES;
        if is_spent && !self.has_ended() {
            self.tester.io.borrow_mut().outbox.clear();
            self.end(Obstacle::Setup.unless(false, "the case has sent all that it may"));
        }
        let (path, datagram) = self.tester.io.borrow_mut().outbox.pop_front()?;
        self.sent = (datagrams + 1, bytes + datagram.len());
        *out = datagram;
        (datagrams < Self::MOST_DATAGRAMS && self.sent.1 <= Self::MOST_BYTES).then_some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.script.as_ref().map(|_| self.tester.io.borrow().wake_at)
    }
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("case", &self.case.name).finish_non_exhaustive()
    }
}
