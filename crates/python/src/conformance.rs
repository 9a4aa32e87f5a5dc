//! The conformance cases for a server, on sockets.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use uewire_codec::Side;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_proto::transform::DatagramCipher;
use uewire_sim::Level;
use uewire_sim::conformance::{
    Case, Host, NotPermitted, Pace, PermittedServer, Report, Reports, Session, Sockets, Suite,
    Verdict,
};

use crate::settings::Dialect;
use crate::{about, error};

/// How many cases run side by side.
const JOBS: usize = 32;
/// How often Ctrl-C is looked for. That takes the GIL, which a server in another thread may need.
const SIGNAL_PERIOD: Duration = Duration::from_millis(100);

struct Interpreter {
    checked_at: Instant,
}

impl Host for Interpreter {
    type Error = PyErr;
    type Client = ();

    fn start_client(&mut self, _: SocketAddr) -> PyResult<()> {
        Err(error("a server is under test"))
    }

    fn try_ended(&mut self, _: &Report, _: Option<()>) {}

    fn tick(&mut self) -> PyResult<()> {
        if self.checked_at.elapsed() >= SIGNAL_PERIOD {
            self.checked_at = Instant::now();
            Python::attach(|py| py.check_signals())?;
        }
        Ok(())
    }
}

/// Each case's name, and whether it is slow.
#[pyfunction]
pub fn cases() -> Vec<(&'static str, bool)> {
    Case::all(Side::Server).map(|case| (case.name, case.pace == Pace::Slow)).collect()
}

/// The server that a URL names, if the cases may be sent to it. Making one sends it nothing.
#[pyclass(frozen)]
pub struct Target(PermittedServer);

#[pymethods]
impl Target {
    #[new]
    fn new(py: Python<'_>, url: &str, is_own: bool) -> PyResult<Self> {
        let url = Url::remote(url).map_err(about("the URL"))?;
        let address = py.detach(|| uewire_net::resolve(url.host(), url.port()));
        let address = address.map_err(about(format_args!("no address for {:?}", url.host())))?;
        PermittedServer::new(address, is_own).map(Self).map_err(|refusal| match refusal {
            NotPermitted::NotLoopback(_) => error(format_args!(
                "{refusal}; if that server is yours, say so with my_server=True"
            )),
            _ => error(refusal),
        })
    }
}

/// Runs the named cases, and gives the name, the outcome and the text of each, and of any other
/// that failed on the way.
#[pyfunction]
pub fn check(
    py: Python<'_>,
    target: &Target,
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
    py.detach(|| {
        let is_picked = |case: &Case| names.iter().any(|name| name == case.name);
        let reports = run(suite, target.0, is_picked, learns_build)?;
        let is_inconclusive = reports.inconclusive().is_some();
        let shown = reports.0.iter().filter(|report| is_picked(report.case) || report.has_failed());
        Ok(shown.map(|report| outcome(report, is_inconclusive)).collect())
    })
}

fn run(
    suite: Suite,
    server: PermittedServer,
    is_picked: impl Fn(&Case) -> bool,
    learns_build: bool,
) -> PyResult<Reports> {
    let all = Case::all(Side::Server);
    let named = |name: &str| all.clone().find(|case| case.name == name);
    // The cases that a picked one builds on run too, since they decide what its failure means.
    let picked: Vec<&Case> = all.clone().filter(|case| is_picked(case)).collect();
    let is_needed = |case: &&Case| is_picked(case) || picked.iter().any(|it| it.builds_on(case));
    let cases: Vec<&Case> = all.clone().filter(is_needed).collect();
    let host = Interpreter { checked_at: Instant::now() };
    let sockets = Sockets::new(host, Some(server), JOBS, cases.len())?;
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
    session.run(&cases)?;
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
