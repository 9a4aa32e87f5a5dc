//! Running cases in memory, on a virtual clock.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::Side;

use super::tester::{Tester, fail};
use super::trial::Script;
use super::{Case, Report, Reports, Suite, Trial};
use crate::report::catch_panic;
use crate::{Conditions, Endpoint, Network};

/// How long a datagram takes.
const DELAY: Duration = Duration::from_millis(1);
/// No script takes this long.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

impl Suite {
    /// Runs every case for servers, each against a new endpoint, whose clock starts at zero.
    pub fn check_server<E: Endpoint>(&self, mut new_server: impl FnMut() -> E) -> Reports {
        let run = |case: &'static Case| self.run(case, Side::Server, case.script, new_server());
        Case::all(Side::Server).map(run).collect()
    }

    /// Runs every case for clients, each against a new endpoint that connects to the given address.
    pub fn check_client<E: Endpoint>(
        &self,
        mut new_client: impl FnMut(SocketAddr) -> E,
    ) -> Reports {
        let run = |case: &'static Case| {
            self.run(case, Side::Client, case.script, new_client(Network::SERVER))
        };
        Case::all(Side::Client).map(run).collect()
    }

    pub(super) fn run<E: Endpoint>(
        &self,
        case: &'static Case,
        subject: Side,
        script: impl FnOnce(Tester) -> Script,
        endpoint: E,
    ) -> Report {
        let (mut trial, panic) = match subject {
            Side::Server => {
                let ports = client_ports();
                let trial =
                    Trial::new(case, self, Some(Network::SERVER), &ports, Instant::ZERO, script);
                let mut network = Network::new(0);
                network.add_client(ports[0], trial);
                ports[1..].iter().for_each(|&port| network.add_alias(0, port));
                network.add_server(Network::SERVER, endpoint);
                let panic = play(&mut network, |network| network.clients[0].has_ended());
                (network.clients.remove(0), panic)
            }
            Side::Client => {
                let trial = Trial::new(case, self, None, &[Network::SERVER], Instant::ZERO, script);
                let mut network = Network::new(0);
                network.add_client(Network::CLIENT, endpoint);
                network.add_server(Network::SERVER, trial);
                let panic = play(&mut network, |network| network.servers[0].has_ended());
                (network.servers.remove(0), panic)
            }
        };
        trial.cancel("it ran for a day of virtual time");
        if let Some(text) = panic {
            trial.overrule(fail("an endpoint that goes on", format_args!("a panic: {text}")));
        }
        trial.report().expect("the trial has ended")
    }
}

fn client_ports() -> Vec<SocketAddr> {
    let first = Network::CLIENT.port();
    let numbers = first..first + Trial::PORTS as u16;
    let twin = SocketAddr::new(Ipv4Addr::new(127, 0, 0, 2).into(), first);
    numbers.map(|number| SocketAddr::new(Network::CLIENT.ip(), number)).chain([twin]).collect()
}

/// Runs the network until `has_ended`. If the endpoint panics or stops the clock, gives the message.
fn play<C: Endpoint, S: Endpoint>(
    network: &mut Network<C, S>,
    has_ended: fn(&mut Network<C, S>) -> bool,
) -> Option<String> {
    network.log = None;
    network.conditions = Conditions::delayed(DELAY);
    let ran = catch_panic(|| {
        network.run_until(LONGEST, has_ended);
        Ok(())
    });
    ran.err().map(|failure| failure.actual)
}
