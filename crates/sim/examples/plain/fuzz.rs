//! The body of the fuzz target. `fuzz/run plain` runs it.

use uewire_sim::conformance::Suite;
use uewire_sim::scenario::{Focus, Scenario};

use super::endpoints::{PlainClient, PlainServer, Settings, VERSION};

const ERAS: [&str; 4] = ["4.15", "4.21", "4.26", "5.7"];
const FOCI: [Focus; 4] = [Focus::Listener, Focus::Server, Focus::Channel, Focus::Client];

/// Whatever the adversary does, the server and the client break no must.
pub fn check(data: &[u8]) {
    let choice = usize::from(data.first().copied().unwrap_or(0));
    let profile = ERAS[choice % 4].parse().expect("a release is a profile");
    let focus = FOCI[choice / 4 % 4];
    let settings = Settings { profile, fault: None };
    let suite = Suite::new(profile, VERSION);
    let scenario = Scenario::from_bytes(data, focus);
    let result = match focus {
        Focus::Client => {
            suite.attack_client(&scenario, |server| PlainClient::new(settings, server))
        }
        _ => suite.attack_server(&scenario, || PlainServer::new(settings, &[7; 64])),
    };
    if let Err(breach) = result {
        panic!("{breach}");
    }
}
