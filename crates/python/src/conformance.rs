//! The conformance cases for a server, on sockets.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use pyo3::prelude::*;
use uewire_codec::Side;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_net::{Reactor, Socket, now};
use uewire_proto::transform::DatagramCipher;
use uewire_sim::Level;
use uewire_sim::conformance::{
    Case, Pace, Report, Reports, Runner, Session, Suite, Trial, Verdict,
};

use crate::settings::Dialect;
use crate::{about, endpoint, error};

/// How many cases run side by side.
const JOBS: usize = 32;
/// How many tries keep their ports after their end, so that no later one gets a port that the
/// server remembers. With those that run, they fit the usual limit of 1,024 open files.
const KEPT_TRIES: usize = 128;
/// How often Ctrl-C is looked for.
const NAP: Duration = Duration::from_millis(100);

struct Sockets {
    server: SocketAddr,
    reactor: Reactor<Trial>,
    used: VecDeque<Vec<Socket>>,
}

impl Sockets {
    fn start(&mut self, suite: &Suite, case: &'static Case) -> io::Result<()> {
        let bind = |address: SocketAddr| Socket::plain(UdpSocket::bind(address)?);
        let any_port = SocketAddr::new(Socket::local_ip_for(self.server), 0);
        let sockets = (0..Trial::PORTS).map(|_| bind(any_port));
        let mut sockets: Vec<Socket> = sockets.collect::<Result<_, _>>()?;
        // Where the system has a second loopback address, a case can speak as another host.
        if any_port.ip() == Ipv4Addr::LOCALHOST {
            sockets.extend(bind(([127, 0, 0, 2], sockets[0].local_addr().port()).into()));
        }
        let ports: Vec<SocketAddr> = sockets.iter().map(Socket::local_addr).collect();
        let trial = Trial::of_server(case, suite, self.server, &ports, now());
        self.reactor.insert(trial, sockets).map(drop)
    }
}

impl Runner for Sockets {
    type Error = PyErr;

    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> PyResult<Vec<Report>> {
        let mut waiting = cases.to_vec();
        waiting.sort_by_key(|case| case.pace != Pace::Slow);
        let mut waiting = waiting.into_iter();
        let mut reports = Vec::new();
        let mut checked_at = now();
        while reports.len() < cases.len() {
            let room = JOBS - self.reactor.ids().len();
            for case in waiting.by_ref().take(room) {
                self.start(suite, case).map_err(about("cannot open a socket"))?;
            }
            self.reactor.wait(Some(now() + NAP)).map_err(error)?;
            while self.reactor.next_ready().is_some() {}
            for id in self.reactor.ids().collect::<Vec<_>>() {
                let Some(report) = self.reactor[id].report() else { continue };
                self.used.extend(self.reactor.remove(id).map(|(_, sockets)| sockets));
                self.used.drain(..self.used.len().saturating_sub(KEPT_TRIES));
                reports.push(report);
            }
            if now() - checked_at >= NAP {
                checked_at = now();
                Python::attach(|py| py.check_signals())?;
            }
        }
        Ok(reports)
    }
}

impl Drop for Sockets {
    /// A trial that is stopped closes its connections.
    fn drop(&mut self) {
        for id in self.reactor.ids().collect::<Vec<_>>() {
            self.reactor[id].stop("the run was interrupted");
        }
    }
}

/// Each case's name, and whether it is slow.
#[pyfunction]
pub fn cases() -> Vec<(&'static str, bool)> {
    Case::all(Side::Server).map(|case| (case.name, case.pace == Pace::Slow)).collect()
}

/// The IP address and the port of the server that a URL names.
#[pyfunction]
pub fn resolve(py: Python<'_>, url: &str) -> PyResult<(String, u16)> {
    let url = Url::remote(url).map_err(about("the URL"))?;
    let address = py.detach(|| uewire_net::resolve(url.host(), url.port()));
    let address = address.map_err(about(format_args!("no address for {:?}", url.host())))?;
    Ok((address.ip().to_canonical().to_string(), address.port()))
}

/// Runs the named cases, and gives the name, the outcome and the text of each, and of any other
/// that failed on the way.
#[pyfunction]
pub fn check(
    py: Python<'_>,
    server: (String, u16),
    url: &str,
    names: Vec<String>,
    build: (Py<Dialect>, bool),
    player_id: Option<&str>,
    patience: f64,
) -> PyResult<Vec<(&'static str, &'static str, String)>> {
    let (dialect, learns_build) = (build.0.get(), build.1);
    let mut suite = Suite::new(dialect.profile, dialect.network_version);
    suite.features = dialect.features;
    suite.cipher = dialect.cipher.map(|(cipher, key)| DatagramCipher::new(cipher, &key));
    suite.patience = Duration::try_from_secs_f64(patience).map_err(about("patience"))?;
    let has_name = Url::remote(url).is_ok_and(|url| url.option("Name").is_some());
    let name = if has_name { "" } else { &suite.login_url };
    suite.login_url = format!("{name}{}", Url::split(url).1);
    if let Some(id) = player_id {
        suite.player_id = PlayerId::new(id, &dialect.profile);
    }
    let server = endpoint::address(&server.0, server.1, 0)?;
    py.detach(|| {
        let is_picked = |case: &Case| names.iter().any(|name| name == case.name);
        let reports = run(suite, server, is_picked, learns_build)?;
        let is_inconclusive = reports.inconclusive().is_some();
        let shown = reports.0.iter().filter(|report| is_picked(report.case) || report.has_failed());
        Ok(shown.map(|report| outcome(report, is_inconclusive)).collect())
    })
}

fn run(
    suite: Suite,
    server: SocketAddr,
    is_picked: impl Fn(&Case) -> bool,
    learns_build: bool,
) -> PyResult<Reports> {
    let all = Case::all(Side::Server);
    let named = |name: &str| all.clone().find(|case| case.name == name);
    let sockets =
        Sockets { server, reactor: Reactor::new().map_err(error)?, used: VecDeque::new() };
    let mut session = Session::new(suite, Side::Server, sockets);

    session.run(named("handshake").as_slice())?;
    if let Some(Report { verdict: Verdict::Fail { expected, got }, may_be_loss: true, .. }) =
        session.report("handshake")
    {
        return Err(error(format_args!(
            "not even a clean handshake works in the dialect {}: expected {expected}, got {got}",
            session.suite.profile
        )));
    }
    session.run(named("hello").as_slice())?;
    if let Some(build) = session.report("hello").and_then(|hello| hello.other_build) {
        let (version, given) = (build.network_version, session.suite.network_version);
        if !learns_build && version != given {
            return Err(error(format!("the server's network version is {version}, not {given}")));
        }
        session.suite.network_version = version;
        session.suite.features = build.features.unwrap_or_default();
    }

    // The cases that a picked one builds on run too, since they decide what its failure means.
    let picked: Vec<&Case> = all.clone().filter(|case| is_picked(case)).collect();
    let is_needed = |case: &&Case| is_picked(case) || picked.iter().any(|it| it.builds_on(case));
    session.run(&all.filter(is_needed).collect::<Vec<_>>())?;
    Ok(session.finish())
}

fn outcome(report: &Report, is_inconclusive: bool) -> (&'static str, &'static str, String) {
    let is_untried = || Reports(vec![report.clone()]).inconclusive().is_some();
    let (outcome, text) = match &report.verdict {
        Verdict::Pass => ("passed", String::new()),
        Verdict::Skip(reason) if is_inconclusive && is_untried() => ("untried", reason.clone()),
        Verdict::Skip(reason) => ("skipped", reason.clone()),
        Verdict::Fail { .. } if report.breaks(Level::Must) => ("must", report.to_string()),
        Verdict::Fail { .. } => ("should", report.to_string()),
    };
    (report.case.name, outcome, text)
}
