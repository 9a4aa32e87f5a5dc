use proptest::prelude::*;
use proptest::strategy::ValueTree;
use uewire_proto::codec::strategy::seeded;
use uewire_sim::scenario::{Focus, Scenario};
use uewire_verify::fuzz::check;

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

// Rules: P1 P2 P4 P5 P7 P8 P9
#[test]
fn player_scenarios_keep_the_rules_and_reach_each_kind_of_event() {
    let mut runner = proptest::test_runner::TestRunner::new(seeded(300));
    let inputs = prop::collection::vec(any::<u8>(), 0..140);
    let mut totals = [0; 5];
    for _ in 0..runner.config().cases {
        let it = uewire_verify::player::check(&inputs.new_tree(&mut runner).unwrap().current());
        let counts = [it.controllers, it.calls, it.not_owned, it.possessions, it.travels];
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    assert!(totals.iter().all(|&total| total >= 20), "{totals:?}");
}
