//! The conformance cases against our own machines. `examples/plain/` runs them against others.

use std::collections::BTreeSet;
use std::fs;

use uewire_sim::conformance::{Case, Pace, Reports, Suite, Verdict};
use uewire_sim::scenario::{Focus, Scenario};

use crate::*;

const VERSION: NetworkVersion = NetworkVersion(7);

fn host(profile: Profile) -> Host {
    let config = ServerConfig::new(profile, VERSION);
    Host::new(Server::new(config, Instant::ZERO, &mut InsecureRng::new(1)).unwrap())
}

fn bot(profile: Profile, server: std::net::SocketAddr) -> Bot {
    let config = ClientConfig::new(profile, VERSION);
    let mut client = Client::new(config, &mut InsecureRng::new(2)).unwrap();
    client.connect(server);
    Bot::new(client)
}

/// Only what a dialect lacks excuses a case, and every case passes in some dialect.
fn assert_passes(side: Side, check: impl Fn(Suite) -> Reports) {
    let games = [
        "4.18,max-packet=512,reliable-bits=12",
        "4.26,magic=1110,handler-bits=2",
        "5.4,client-prefix=8,server-suffix=4",
    ];
    let needs_no_key = |case: &&Case| !case.rule().id.starts_with('X');
    let mut passed = BTreeSet::new();
    for profile in eras().chain(games.map(profile)) {
        println!("{profile}");
        let reports = check(Suite::new(profile, VERSION));
        reports.assert_all();
        for report in reports.0 {
            match &report.verdict {
                Verdict::Skip(reason) => assert!(reason.starts_with("the dialect"), "{report}"),
                _ => _ = passed.insert(report.case.name),
            }
        }
    }
    assert_eq!(passed.len(), Case::all(side).filter(needs_no_key).count());
}

// Rules: S17
#[test]
fn our_server_passes_every_case_in_every_era() {
    assert_passes(Side::Server, |suite| suite.check_server(|| host(suite.profile)));
}

#[test]
fn our_client_passes_every_case_in_every_era() {
    assert_passes(Side::Client, |suite| suite.check_client(|server| bot(suite.profile, server)));
}

#[test]
fn the_cases_are_many_and_build_only_on_cases_that_run_with_them() {
    for (side, least) in [(Side::Server, 50), (Side::Client, 25)] {
        assert!(Case::all(side).count() >= least);
        for case in Case::all(side) {
            let mut bases = Case::all(side).filter(|other| case.builds_on(other));
            assert!(bases.all(|base| base.pace == Pace::Quick), "{}", case.name);
        }
    }
}

#[test]
#[should_panic(expected = "the server has the network version 7")]
fn a_suite_for_another_build_does_not_pass_by_skipping() {
    let profile = profile("4.21");
    Suite::new(profile, NetworkVersion(8)).check_server(|| host(profile)).assert_musts();
}

#[test]
#[should_panic(expected = "handshake: A clean handshake")]
fn a_suite_for_another_dialect_fails() {
    Suite::new(profile("5.3"), VERSION).check_server(|| host(profile("4.21"))).assert_musts();
}

/// With `UPDATE_SPEC=1`, this writes them.
#[test]
fn the_rules_that_the_checks_cite_are_the_specs() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = ["handshake", "link", "channel", "login", "encryption", "endings"];
    let mut rules = String::new();
    for page in pages {
        let text = fs::read_to_string(root.join(format!("../../spec/{page}.md"))).unwrap();
        for item in text.replace("\r\n", "\n").split("\n- **").skip(1) {
            let (id, rest) = item.split_once(".** (").expect("a rule has a level");
            let (level, rest) = rest.split_once(") ").unwrap();
            assert!(["must", "should", "ours"].contains(&level), "{id}");
            let words: Vec<_> = rest.split("\n\n").next().unwrap().split_whitespace().collect();
            if level != "ours" {
                rules += &format!("{id} {level} {}\n", words.join(" "));
            }
        }
    }
    if std::env::var_os("UPDATE_SPEC").is_some() {
        return fs::write(root.join("src/rules.txt"), rules).unwrap();
    }
    let cited = Rule::all().map(|rule| format!("{} {} {}\n", rule.id, rule.level, rule.text));
    assert!(cited.collect::<String>() == rules, "run this test with UPDATE_SPEC=1");
}

proptest::proptest! {
    #![proptest_config(codec::strategy::seeded(200))]

    #[test]
    fn our_server_withstands_the_adversary(scenario in Scenario::strategy(Focus::Server)) {
        let suite = Suite::new(scenario.setup.profile, VERSION);
        let result = suite.attack_server(&scenario, || host(suite.profile));
        result.unwrap_or_else(|breach| panic!("{breach}"));
    }

    #[test]
    fn our_client_withstands_the_adversary(scenario in Scenario::strategy(Focus::Client)) {
        let suite = Suite::new(scenario.setup.profile, VERSION);
        let result = suite.attack_client(&scenario, |server| bot(suite.profile, server));
        result.unwrap_or_else(|breach| panic!("{breach}"));
    }
}
