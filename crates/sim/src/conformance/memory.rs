//! Running cases in memory, on a virtual clock.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::Side;

use super::case::Case;
use super::report::{Report, Verdict};
use super::reports::Reports;
use super::session::{Runner, Session};
use super::suite::Suite;
use super::trial::Trial;
use crate::report::catch_panic;
use crate::{Conditions, Endpoint, Network};

/// How long a datagram takes.
const DELAY: Duration = Duration::from_millis(1);
/// No script takes this long.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

impl Suite {
    /// Runs every case for servers. Each try gets a new endpoint, whose clock starts at zero.
    pub fn check_server<E: Endpoint>(&self, mut new_server: impl FnMut() -> E) -> Reports {
        let first = Network::CLIENT.port();
        let twin = SocketAddr::new(Ipv4Addr::new(127, 0, 0, 2).into(), first);
        let ports = (first..).map(|number| SocketAddr::new(Network::CLIENT.ip(), number));
        let ports: Vec<SocketAddr> = ports.take(Trial::PORTS).chain([twin]).collect();
        self.check(Side::Server, |suite, case| {
            let mut network = Network::new(0);
            let trial = Trial::of_server(case, suite, Network::SERVER, &ports, Instant::ZERO);
            network.add_client(ports[0], trial);
            ports[1..].iter().for_each(|&port| network.add_alias(0, port));
            network.add_server(Network::SERVER, new_server());
            play(network, |network| &mut network.clients[0])
        })
    }

    /// Runs every case for clients. Each try gets a new endpoint that connects to the given address.
    pub fn check_client<E: Endpoint>(
        &self,
        mut new_client: impl FnMut(SocketAddr) -> E,
    ) -> Reports {
        self.check(Side::Client, |suite, case| {
            let mut network = Network::new(0);
            let trial = Trial::of_client(case, suite, Network::SERVER, Instant::ZERO);
            network.add_client(Network::CLIENT, new_client(Network::SERVER));
            network.add_server(Network::SERVER, trial);
            play(network, |network| &mut network.servers[0])
        })
    }

    fn check(&self, subject: Side, run: impl FnMut(&Self, &'static Case) -> Report) -> Reports {
        let mut session = Session::new(self.clone(), subject, InMemory(run));
        let Ok(()) = session.run(&Case::all(subject).collect::<Vec<_>>());
        session.finish()
    }
}

/// Runs cases one after the other, with a function that runs one.
struct InMemory<F>(F);

impl<F: FnMut(&Suite, &'static Case) -> Report> Runner for InMemory<F> {
    type Error = Infallible;

    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> Result<Vec<Report>, Infallible> {
        Ok(cases.iter().map(|case| self.0(suite, case)).collect())
    }
}

/// Runs the network until its trial ends. An endpoint that panics or stops the clock fails the case.
fn play<C: Endpoint, S: Endpoint>(
    mut network: Network<C, S>,
    trial: fn(&mut Network<C, S>) -> &mut Trial,
) -> Report {
    network.log = None;
    network.conditions = Conditions::delayed(DELAY);
    let ran = catch_panic(|| {
        network.run_until(LONGEST, |network| trial(network).has_ended());
        Ok(())
    });
    let mut report = trial(&mut network).stop("it ran for a day of virtual time");
    if let Err(panic) = ran {
        let (expected, got) =
            ("an endpoint that goes on".into(), format!("a panic: {}", panic.actual));
        report.verdict = Verdict::Fail { expected, got };
        report.is_final = true;
    }
    report
}
