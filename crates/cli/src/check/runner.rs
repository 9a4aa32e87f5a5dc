//! Running cases side by side, on sockets and the real clock.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use uewire_net::{Reactor, Socket, now};
use uewire_proto::{Endpoint, Instant, Path};
use uewire_sim::conformance::{Case, Pace, Report, Runner, Suite, Trial};

use crate::net;

/// Long enough for a keep-alive to come.
const LISTEN: Duration = Duration::from_millis(250);
/// How many probes and repeats get ports that have been listened to.
const SPARE_TRIES: usize = 40;
/// How many tries keep their ports open after their end.
const KEPT_TRIES: usize = 300;

/// What is under test.
pub enum Target {
    Server(SocketAddr),
    /// The command that starts a client.
    Client(Vec<String>),
}

impl Target {
    /// The sockets for one try of a case.
    fn bind(&self) -> io::Result<Vec<UdpSocket>> {
        let &Self::Server(server) = self else {
            return Ok(vec![UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?]);
        };
        let sockets = (0..Trial::PORTS).map(|_| UdpSocket::bind((Socket::local_ip_for(server), 0)));
        let mut sockets: Vec<UdpSocket> = sockets.collect::<Result<_, _>>()?;
        // Where the system has a second loopback address, a case can speak as another host.
        let first = sockets[0].local_addr()?;
        if first.ip() == Ipv4Addr::LOCALHOST {
            sockets.extend(UdpSocket::bind((Ipv4Addr::new(127, 0, 0, 2), first.port())));
        }
        Ok(sockets)
    }
}

/// A client's process, which ends with its case.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Job {
    trial: Trial,
    client: Option<Process>,
}

impl Endpoint for Job {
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

pub struct Sockets {
    pub target: Target,
    pub progress: ProgressBar,
    /// How the latest client ended, if it did so before its case.
    pub early_exit: Option<ExitStatus>,
    /// The cases that have yet to run for the first time.
    untried: HashSet<&'static str>,
    jobs: usize,
    reactor: Reactor<Job>,
    fresh: Vec<Vec<UdpSocket>>,
    /// These stay open, so that no later case gets a port that the server remembers.
    used: VecDeque<Vec<Socket>>,
}

impl Sockets {
    pub fn new(target: Target, jobs: usize, cases: &[&'static Case]) -> anyhow::Result<Self> {
        // If this fails, opening a socket will say so.
        _ = rlimit::increase_nofile_limit(4096);
        let fresh = (0..cases.len() + SPARE_TRIES).map(|_| target.bind());
        let fresh: Vec<_> = fresh.collect::<Result<_, _>>().context("cannot open a socket")?;
        std::thread::sleep(LISTEN);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {elapsed}")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        Ok(Self {
            target,
            progress: progress.with_finish(ProgressFinish::AndClear),
            early_exit: None,
            untried: cases.iter().map(|case| case.name).collect(),
            jobs,
            reactor: Reactor::new()?,
            fresh,
            used: VecDeque::new(),
        })
    }

    /// A connection that an earlier run left behind would talk into a case, so its port is avoided.
    fn quiet_sockets(&mut self) -> io::Result<Vec<Socket>> {
        loop {
            let sockets = self.fresh.pop().map_or_else(|| self.target.bind(), Ok)?;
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

    fn start(&mut self, suite: &Suite, case: &'static Case) -> anyhow::Result<()> {
        let sockets = self.quiet_sockets().context("cannot open a socket")?;
        let ports: Vec<SocketAddr> = sockets.iter().map(Socket::local_addr).collect();
        let job = match &self.target {
            Target::Server(server) => {
                Job { trial: Trial::of_server(case, suite, *server, &ports, now()), client: None }
            }
            Target::Client(command) => {
                let client = Some(spawn(command, ports[0])?);
                Job { trial: Trial::of_client(case, suite, ports[0], now()), client }
            }
        };
        self.reactor.insert(job, sockets)?;
        Ok(())
    }
}

impl Runner for Sockets {
    type Error = anyhow::Error;

    /// Starts the slow cases first.
    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> anyhow::Result<Vec<Report>> {
        let mut waiting = cases.to_vec();
        waiting.sort_by_key(|case| case.pace != Pace::Slow);
        let mut waiting = waiting.into_iter();
        let mut reports = Vec::new();
        while reports.len() < cases.len() && !net::is_interrupted() {
            let room = self.jobs - self.reactor.ids().len();
            for case in waiting.by_ref().take(room) {
                self.start(suite, case)?;
            }
            self.reactor.wait(net::nap(None))?;
            while let Some(id) = self.reactor.next_ready() {
                let Some(report) = self.reactor[id].trial.report() else { continue };
                let (job, sockets) = self.reactor.remove(id).context("a case has gone")?;
                self.early_exit = job.client.and_then(|mut client| client.0.try_wait().ok()?);
                self.used.push_front(sockets);
                self.used.truncate(KEPT_TRIES);
                self.progress.inc(self.untried.remove(report.case.name).into());
                reports.push(report);
            }
            self.progress.tick();
        }
        // A trial that is stopped closes its connections.
        for id in self.reactor.ids().collect::<Vec<_>>() {
            self.reactor[id].trial.stop("the run was interrupted");
            self.reactor.remove(id);
        }
        ensure!(!net::is_interrupted(), "interrupted");
        Ok(reports)
    }
}

fn spawn(command: &[String], address: SocketAddr) -> anyhow::Result<Process> {
    let fill = |word: &String| {
        word.replace("{address}", &address.to_string())
            .replace("{host}", &address.ip().to_string())
            .replace("{port}", &address.port().to_string())
    };
    let mut words: Vec<String> = command.iter().map(fill).collect();
    if words == command {
        words.push(address.to_string());
    }
    // An input that stays open keeps a client going that reads commands from it.
    let child = Command::new(&words[0])
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    child.map(Process).with_context(|| format!("cannot start {:?}", words[0]))
}
