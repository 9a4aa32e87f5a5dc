//! Generated scenarios: that they pass, and what they reach.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use uewire_proto::codec::strategy::seeded;
use uewire_proto::{ClientConfig, Config, ServerConfig};
use uewire_sim::scenario::{Call, Focus, Handle, Scenario, Setup, Step, Switch};
use uewire_verify::Run;
use uewire_verify::fuzz::check;

use crate::files::{path, source_under};

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_listener_follows_the_model(scenario in Scenario::strategy(Focus::Listener)) {
        check(&scenario);
    }

    #[test]
    fn the_server_follows_the_model(scenario in Scenario::strategy(Focus::Server)) {
        check(&scenario);
    }

    #[test]
    fn the_client_follows_the_model(scenario in Scenario::strategy(Focus::Client)) {
        check(&scenario);
    }

    #[test]
    fn channels_follow_the_model(scenario in Scenario::strategy(Focus::Channel)) {
        check(&scenario);
    }

    #[test]
    fn travel_follows_the_model(scenario in Scenario::strategy(Focus::Travel)) {
        check(&scenario);
    }

    #[test]
    fn an_honest_pair_follows_the_model(scenario in Scenario::strategy(Focus::Pair)) {
        check(&scenario);
    }

    #[test]
    fn observers_show_what_was_sent(choices in prop::collection::vec(any::<u8>(), 0..200)) {
        uewire_verify::fuzz::observer(&choices);
    }

    #[test]
    fn a_scenario_survives_as_text(scenario in prop::sample::select(Focus::ALL).prop_flat_map(Scenario::strategy)) {
        prop_assert_eq!(scenario.to_string().parse(), Ok(scenario));
    }
}

#[test]
fn at_least_half_of_the_scenarios_check_delivery() {
    let (mut runner, mut checked) = (proptest::test_runner::TestRunner::deterministic(), 0);
    for &focus in Focus::ALL {
        let outcomes: Vec<_> = (0..200)
            .map(|_| check(&Scenario::strategy(focus).new_tree(&mut runner).unwrap().current()))
            .collect();
        let (joined, delivery) = (
            outcomes.iter().filter(|outcome| outcome.joined).count(),
            outcomes.iter().filter(|outcome| outcome.checked_delivery).count(),
        );
        println!("{focus:?}: of 200, {joined} reach Join and {delivery} check delivery");
        checked += delivery;
    }
    assert!(checked * 2 >= 200 * Focus::ALL.len());
}

/// The scenarios that a fuzzer starts with, in each focus by turns.
fn generated(count: u32) -> impl Iterator<Item = Scenario> {
    let foci = Focus::ALL.iter().cycle();
    (0..count).zip(foci).map(|(seed, &focus)| Scenario::from_bytes(&seed.to_le_bytes(), focus))
}

/// Whether both ends have the default settings, and whether the default timers and limits too.
fn runs_the_defaults(setup: &Setup) -> (bool, bool) {
    let (server, client) = (setup.server_config(), setup.client_config(0));
    let mut default_server = ServerConfig::new(setup.profile, Setup::BUILD);
    let mut default_client = ClientConfig::new(setup.profile, client.common.network_version);
    let has_all = (&server, &client) == (&default_server, &default_client);
    let copy = |to: &mut Config, from: &Config| (to.timers, to.limits) = (from.timers, from.limits);
    copy(&mut default_server.common, &server.common);
    copy(&mut default_client.common, &client.common);
    default_server.evict_after = server.evict_after;
    default_server.pending_logins = server.pending_logins;
    default_server.queued_replies = server.queued_replies;
    default_server.ended_cookies = server.ended_cookies;
    ((server, client) == (default_server, default_client), has_all)
}

#[test]
fn half_of_the_scenarios_run_the_default_settings_and_a_tenth_the_timers_and_limits_too() {
    const COUNT: usize = 3000;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let strategy = prop::sample::select(Focus::ALL).prop_flat_map(Scenario::strategy);
    let drawn = (0..COUNT).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    for scenarios in [Vec::from_iter(generated(COUNT as u32)), drawn.collect()] {
        let runs = Vec::from_iter(scenarios.iter().map(|it| runs_the_defaults(&it.setup)));
        let settings = runs.iter().filter(|run| run.0).count();
        let all = runs.iter().filter(|run| run.1).count();
        println!("of {COUNT}, {settings} run the default settings, and {all} nothing but defaults");
        assert!(settings * 2 >= COUNT && all * 10 >= COUNT, "{settings}, {all}");
    }
}

#[test]
fn generated_scenarios_reach_what_the_default_protections_do() {
    let find = |switch: Switch, is_reached: &dyn Fn(&Scenario) -> bool| {
        let candidates = generated(6000).filter(|it| it.setup.has(switch));
        candidates.filter(|it| !it.setup.has(Switch::AllowCleartext)).any(|it| is_reached(&it))
    };
    let tells = |scenario: &Scenario, end: &str, words: &str| {
        let story = scenario.narrate().unwrap_or_else(|it| panic!("{scenario}{it}")).story;
        story.iter().any(|line| line.trim_start().starts_with(end) && line.contains(words))
    };
    assert!(find(Switch::Token, &|it| tells(it, "server", "encryption")));
    assert!(find(Switch::Token, &|it| tells(it, "client", "EncryptionDeclined")));
    assert!(find(Switch::AcceptEncryption, &|it| check(it).reached.contains("wait for key")));
    assert!(find(Switch::SmallLimits, &|it| check(it).reached.contains("writable")));
    assert!(find(Switch::SmallLimits, &|it| check(it).reached.contains("expiry")));
}

#[test]
fn every_public_call_of_the_endpoints_is_made_by_a_scenario() {
    for (end, receivers) in
        [("client", ["client.", "endpoint."]), ("server", ["server.", "endpoint."])]
    {
        let product = source_under(&path(&format!("crates/proto/src/{end}")));
        let world = source_under(&path(&format!("crates/verify/src/world/{end}")));
        let blocks = product.split("\nimpl").skip(1);
        let own = blocks.filter(|block| block.to_lowercase().starts_with(&format!(" {end} {{")));
        let methods =
            own.flat_map(|block| block.split("\n}\n").next().unwrap().split("pub fn ").skip(1));
        let names = Vec::from_iter(methods.map(|rest| rest.split(['(', '<']).next().unwrap()));
        let is_called =
            |name: &&str| receivers.iter().any(|it| world.contains(&format!("{it}{name}(")));
        assert!(names.len() > 20, "{names:?}");
        assert_eq!(
            Vec::from_iter(names.into_iter().filter(|name| !is_called(name))),
            ["new"],
            "{end}"
        );
    }
}

#[test]
fn every_call_is_generated_with_every_kind_of_handle() {
    let steps = generated(3000).flat_map(|scenario| scenario.steps);
    let drawn = BTreeSet::from_iter(steps.filter_map(|step| match step {
        Step::Call { call, handle, .. } => Some(format!("{call:?} {handle:?}")),
        _ => None,
    }));
    // The error for a name that is no call lists all that are.
    let error = serde_json::from_str::<Call>("\"\"").unwrap_err().to_string();
    let names = Vec::from_iter(error.split('`').skip(3).step_by(2));
    assert!(names.len() > 20, "{error}");
    for name in names {
        let call: Call = serde_json::from_value(name.into()).unwrap();
        for handle in [Handle::Live, Handle::Ended, Handle::Foreign] {
            assert!(drawn.contains(&format!("{call:?} {handle:?}")), "{call:?} {handle:?}");
        }
    }
}

#[test]
fn most_mutations_keep_most_steps() {
    let before = Scenario::from_bytes(b"seed", Focus::Pair);
    let is_nearby = |&seed: &u32| {
        let mut buffer = [b"seed", &[0; 996][..]].concat();
        let len = uewire_sim::fuzz::mutate(&mut buffer, 4, seed);
        let after = Scenario::from_bytes(&buffer[..len], Focus::Pair);
        before.steps.iter().filter(|step| after.steps.contains(step)).count() >= 20
    };
    assert!((550..750).contains(&(0..1000).filter(is_nearby).count()));
}
