//! Running cases side by side, on sockets and the real clock.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;
use std::{fmt, io};

use uewire_net::{Reactor, Socket, now};
use uewire_proto::{Endpoint, Instant, Path};

use super::case::{Case, Pace};
use super::permission::PermittedServer;
use super::report::Report;
use super::session::Runner;
use super::suite::Suite;
use super::trial::Trial;

/// Long enough for a keep-alive to come.
const LISTEN: Duration = Duration::from_millis(250);
/// The longest time between two calls of [`Host::tick`].
const NAP: Duration = Duration::from_millis(100);
/// How many probes and repeats get ports that have been listened to.
const SPARE_TRIES: usize = 40;
/// How many tries keep their ports open after their end.
const KEPT_TRIES: usize = 300;

/// The program that runs cases on [`Sockets`].
pub trait Host {
    /// What ends a run.
    type Error: From<io::Error>;
    /// A client under test, such as its process.
    type Client;

    /// Starts a client that connects to `address`. It is not called if a server is under test.
    fn start_client(&mut self, address: SocketAddr) -> Result<Self::Client, Self::Error>;

    /// Takes the end of one try of a case, and gets back the client that it had.
    fn try_ended(&mut self, report: &Report, client: Option<Self::Client>);

    /// Is called at least ten times a second. An error ends the run, as on Ctrl-C.
    fn tick(&mut self) -> Result<(), Self::Error>;
}

struct Job<C> {
    trial: Trial,
    client: Option<C>,
}

impl<C> Endpoint for Job<C> {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.trial.handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.trial.handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.trial.poll_transmit(now, out)
    }

    /// A trial that has ended is due at once, so that its report is collected.
    fn poll_timeout(&self) -> Option<Instant> {
        self.trial.poll_timeout().or(Some(Instant::ZERO))
    }
}

/// A [`Runner`] on UDP sockets; with the feature `net`.
pub struct Sockets<H: Host> {
    /// The program.
    pub host: H,
    server: Option<SocketAddr>,
    jobs: usize,
    reactor: Reactor<Job<H::Client>>,
    fresh: Vec<Vec<UdpSocket>>,
    /// These stay open, so that no later case gets a port that the server remembers.
    used: VecDeque<Vec<Socket>>,
}

/// The sockets for one try of a case.
fn bind(server: Option<SocketAddr>) -> io::Result<Vec<UdpSocket>> {
    let bind = |address: SocketAddr| {
        UdpSocket::bind(address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot open a socket: {error}")))
    };
    let Some(server) = server else { return Ok(vec![bind((Ipv4Addr::LOCALHOST, 0).into())?]) };
    let sockets = (0..Trial::PORTS).map(|_| bind((Socket::local_ip_for(server), 0).into()));
    let mut sockets: Vec<UdpSocket> = sockets.collect::<Result<_, _>>()?;
    // Where the system has a second loopback address, a case can speak as another host.
    let first = sockets[0].local_addr()?;
    if first.ip() == Ipv4Addr::LOCALHOST {
        sockets.extend(bind(([127, 0, 0, 2], first.port()).into()));
    }
    Ok(sockets)
}

impl<H: Host> Sockets<H> {
    /// Gets ready for this many `cases`, `jobs` at a time, against `server` or else the host's
    /// clients. It raises the process's limit on open files to 4,096.
    pub fn new(
        host: H,
        server: Option<PermittedServer>,
        jobs: usize,
        cases: usize,
    ) -> io::Result<Self> {
        let server = server.map(PermittedServer::address);
        // If this fails, opening a socket will say so.
        _ = rlimit::increase_nofile_limit(4096);
        let fresh = (0..cases + SPARE_TRIES).map(|_| bind(server)).collect::<Result<_, _>>()?;
        std::thread::sleep(LISTEN);
        let (reactor, used) = (Reactor::new()?, VecDeque::new());
        Ok(Self { host, server, jobs: jobs.max(1), reactor, fresh, used })
    }

    /// A connection that an earlier run left behind would talk into a case, so its port is avoided.
    fn quiet_sockets(&mut self) -> io::Result<Vec<Socket>> {
        loop {
            let sockets = self.fresh.pop().map_or_else(|| bind(self.server), Ok)?;
            let is_quiet = sockets.iter().all(|socket| {
                socket.set_nonblocking(true).is_ok() && socket.peek_from(&mut [0; 2048]).is_err()
            });
            let sockets = sockets.into_iter().map(Socket::plain).collect::<Result<_, _>>()?;
            if is_quiet {
                return Ok(sockets);
            }
            self.used.push_front(sockets);
        }
    }

    fn start(&mut self, suite: &Suite, case: &'static Case) -> Result<(), H::Error> {
        let sockets = self.quiet_sockets()?;
        let ports: Vec<SocketAddr> = sockets.iter().map(Socket::local_addr).collect();
        let job = match self.server {
            Some(server) => {
                Job { trial: Trial::of_server(case, suite, server, &ports, now()), client: None }
            }
            None => {
                let client = Some(self.host.start_client(ports[0])?);
                Job { trial: Trial::of_client(case, suite, ports[0], now()), client }
            }
        };
        self.reactor.insert(job, sockets)?;
        Ok(())
    }

    /// Starts the slow cases first.
    fn run_all(&mut self, suite: &Suite, cases: &[&'static Case]) -> Result<Vec<Report>, H::Error> {
        let mut waiting = cases.to_vec();
        waiting.sort_by_key(|case| case.pace != Pace::Slow);
        let mut waiting = waiting.into_iter();
        let mut reports = Vec::new();
        while reports.len() < cases.len() {
            self.host.tick()?;
            let room = self.jobs - self.reactor.ids().len();
            for case in waiting.by_ref().take(room) {
                self.start(suite, case)?;
            }
            self.reactor.wait(Some(now() + NAP))?;
            while let Some(id) = self.reactor.next_ready() {
                if let Some(report) = self.reactor[id].trial.report()
                    && let Some((job, sockets)) = self.reactor.remove(id)
                {
                    self.host.try_ended(&report, job.client);
                    self.used.push_front(sockets);
                    self.used.truncate(KEPT_TRIES);
                    reports.push(report);
                }
            }
        }
        Ok(reports)
    }
}

impl<H: Host> Runner for Sockets<H> {
    type Error = H::Error;

    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> Result<Vec<Report>, H::Error> {
        let reports = self.run_all(suite, cases);
        // A trial that is stopped closes its connections.
        for id in self.reactor.ids().collect::<Vec<_>>() {
            self.reactor[id].trial.stop("the run was interrupted");
            self.reactor.remove(id);
        }
        reports
    }
}

impl<H: Host> fmt::Debug for Sockets<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sockets").field("server", &self.server).finish_non_exhaustive()
    }
}
