//! Running cases side by side, on sockets and the real clock.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context as _, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mio::net::UdpSocket;
use uewire_proto::{Instant, Path};
use uewire_sim::Endpoint;
use uewire_sim::conformance::{Case, Pace, Report, Runner, Suite, Trial};

use crate::net::{self, Reactor};

/// Long enough for a keep-alive to come.
const LISTEN: Duration = Duration::from_millis(250);
/// For how many probes and repeats there are ports at the start, and for how many tries they stay open.
const SPARE_PORTS: usize = 40;
const KEPT_PORTS: usize = 300;
/// The largest UDP payload, so that an oversized datagram is judged whole.
const BUFFER: usize = 1 << 16;

/// What is under test.
pub enum Target {
    Server(SocketAddr),
    /// The command that starts a client.
    Client(Vec<String>),
}

/// The sockets of one case, each with its address.
type Ports = Vec<(UdpSocket, SocketAddr)>;

/// A client's process, which ends with its case.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Job {
    token: usize,
    trial: Trial,
    ports: Ports,
    process: Option<Process>,
}

pub struct Sockets {
    pub target: Target,
    pub progress: ProgressBar,
    /// How the latest client ended, if it did so before its case.
    pub early_exit: Option<ExitStatus>,
    /// The cases that have yet to run for the first time.
    untried: HashSet<&'static str>,
    jobs: usize,
    reactor: Reactor,
    fresh: Vec<Ports>,
    /// These stay open, so that no later case gets a port that the server remembers.
    used: VecDeque<Ports>,
    tokens: usize,
}

impl Sockets {
    /// Binds the ports for one try of each case, and some more.
    pub fn new(target: Target, jobs: usize, cases: &[&'static Case]) -> anyhow::Result<Self> {
        // If this fails, opening a socket will say so.
        _ = rlimit::increase_nofile_limit(4096);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {elapsed}")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        let mut runner = Self {
            target,
            progress: progress.with_finish(ProgressFinish::AndClear),
            early_exit: None,
            untried: cases.iter().map(|case| case.name).collect(),
            jobs,
            reactor: Reactor::new()?,
            fresh: Vec::new(),
            used: VecDeque::new(),
            tokens: 0,
        };
        let all = (0..cases.len() + SPARE_PORTS).map(|_| runner.bind());
        let all: Vec<Ports> = all.collect::<Result<_, _>>()?;
        // A connection that an earlier run left behind would talk into a case, so its port is avoided.
        std::thread::sleep(LISTEN);
        let is_quiet = |ports: &Ports| {
            ports.iter().all(|(socket, _)| socket.peek_from(&mut [0; 2048]).is_err())
        };
        let (fresh, used): (Vec<Ports>, Vec<Ports>) = all.into_iter().partition(is_quiet);
        (runner.fresh, runner.used) = (fresh, used.into());
        Ok(runner)
    }

    fn bind(&self) -> anyhow::Result<Ports> {
        let bound = |ip: IpAddr, port: u16| -> io::Result<(UdpSocket, SocketAddr)> {
            let socket = UdpSocket::bind(SocketAddr::new(ip, port))?;
            socket.local_addr().map(|address| (socket, address))
        };
        let ports = match self.target {
            Target::Client(_) => bound(Ipv4Addr::LOCALHOST.into(), 0).map(|port| vec![port]),
            Target::Server(server) => net::client_socket(server).and_then(|socket| {
                let first = socket.local_addr()?;
                let mut ports = vec![(socket, first)];
                for _ in 1..Trial::PORTS {
                    ports.push(bound(first.ip(), 0)?);
                }
                // Where the system has a second loopback address, a case can speak as another host.
                if first.ip() == Ipv4Addr::LOCALHOST {
                    ports.extend(bound(Ipv4Addr::new(127, 0, 0, 2).into(), first.port()));
                }
                Ok(ports)
            }),
        };
        ports.context("cannot open a socket")
    }

    fn start(&mut self, suite: &Suite, case: &'static Case) -> anyhow::Result<Job> {
        let mut ports = self.fresh.pop().map_or_else(|| self.bind(), Ok)?;
        self.tokens += 1;
        for (socket, _) in &mut ports {
            self.reactor.watch(socket, self.tokens)?;
        }
        let addresses: Vec<SocketAddr> = ports.iter().map(|&(_, address)| address).collect();
        let (trial, process) = match &self.target {
            Target::Server(server) => {
                (Trial::of_server(case, suite, *server, &addresses, self.reactor.now()), None)
            }
            Target::Client(command) => {
                let process = spawn(command, addresses[0])?;
                (Trial::of_client(case, suite, addresses[0], self.reactor.now()), Some(process))
            }
        };
        Ok(Job { token: self.tokens, trial, ports, process })
    }

    /// Gives a case its datagrams and the time, and sends what it has to send.
    fn serve(&mut self, job: &mut Job, buffer: &mut [u8], now: Instant) {
        for (socket, local) in &job.ports {
            while !job.trial.has_ended()
                && let Some((bytes, remote)) = net::receive(socket, buffer)
            {
                job.trial.handle_datagram(now, Path { remote, local: Some(*local) }, bytes);
            }
        }
        if net::is_interrupted() {
            job.trial.stop("the run was interrupted");
        }
        let mut outgoing = Vec::new();
        while let Some(path) = job.trial.poll_transmit(now, &mut outgoing) {
            let port = job.ports.iter().find(|(_, local)| Some(*local) == path.local);
            // A datagram that cannot be sent is a lost one.
            _ = port.map(|(socket, _)| socket.send_to(&outgoing, path.remote));
        }
    }
}

impl Runner for Sockets {
    type Error = anyhow::Error;

    /// Starts the slow cases first.
    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> anyhow::Result<Vec<Report>> {
        let mut waiting = cases.to_vec();
        waiting.sort_by_key(|case| case.pace != Pace::Slow);
        let mut waiting = waiting.into_iter();
        let mut running: Vec<Job> = Vec::new();
        let mut finished = Vec::new();
        let mut ready = Vec::new();
        let mut buffer = vec![0; BUFFER];
        loop {
            while running.len() < self.jobs
                && !net::is_interrupted()
                && let Some(case) = waiting.next()
            {
                running.push(self.start(suite, case)?);
            }
            if running.is_empty() {
                break;
            }
            for mut job in std::mem::take(&mut running) {
                let now = self.reactor.now();
                let is_due = job.trial.poll_timeout().is_some_and(|due| due <= now);
                if is_due || ready.contains(&job.token) || net::is_interrupted() {
                    self.serve(&mut job, &mut buffer, now);
                }
                let Some(report) = job.trial.report() else {
                    running.push(job);
                    continue;
                };
                self.early_exit = job.process.and_then(|mut process| process.0.try_wait().ok()?);
                self.progress.inc(self.untried.remove(report.case.name).into());
                finished.push(report);
                self.used.push_front(job.ports);
                self.used.truncate(KEPT_PORTS);
            }
            let has_room = running.is_empty() || (running.len() < self.jobs && waiting.len() > 0);
            let timers = running.iter().filter_map(|job| job.trial.poll_timeout());
            ready = self.reactor.wait(timers.chain(has_room.then_some(Instant::ZERO)).min())?;
            self.progress.tick();
        }
        if net::is_interrupted() {
            bail!("interrupted");
        }
        Ok(finished)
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
