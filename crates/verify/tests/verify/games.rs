//! Scenarios with the player layer: that they pass, and what they reach.

use std::collections::{BTreeMap, BTreeSet};

use uewire_proto::{ClientConfig, ServerConfig};
use uewire_sim::scenario::{Focus, GameCall, Handle, Scenario, Setup, Step, Switch};
use uewire_verify::Run;
use uewire_verify::fuzz::check;

use crate::files::{path, source_under};

fn generated(focus: Focus, count: u32) -> impl Iterator<Item = Scenario> {
    (0..count).map(move |seed| Scenario::from_bytes(&seed.to_le_bytes(), focus))
}

/// In how many of 200 games each thing happens.
fn reached(focus: Focus) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    for outcome in generated(focus, 200).map(|scenario| check(&scenario)) {
        let ended = outcome.checked_delivery.then_some("a player at the end");
        outcome.reached.into_iter().chain(ended).for_each(|it| *counts.entry(it).or_default() += 1);
    }
    println!("{focus:?}: {counts:?}");
    counts
}

/// The story of a game that passes.
fn story(text: &str) -> String {
    let outcome = text.parse::<Scenario>().unwrap().narrate();
    outcome.unwrap_or_else(|failure| panic!("{failure}")).story.join("\n")
}

// Rules: P1 P2 P4 P5 P7 P8 P9
#[test]
fn games_keep_the_rules_and_reach_each_kind_of_event() {
    let counts = reached(Focus::Player);
    for kind in ["rpc", "not owned", "export", "possession", "order", "loaded world"] {
        assert!(counts[kind] >= 15, "{counts:?}");
    }
    assert!(counts["a player at the end"] >= 100, "{counts:?}");
}

// Rules: P12 P13 P14 P15 P16
#[test]
fn replication_keeps_its_rules_and_gives_the_model_work() {
    let counts = reached(Focus::Replication);
    assert!(counts["resolved"] >= 20 && counts["a player at the end"] >= 150, "{counts:?}");
}

#[test]
fn a_game_survives_as_text_and_tells_the_same_story() {
    for scenario in generated(Focus::Player, 200).chain(generated(Focus::Replication, 200)) {
        assert_eq!(scenario.to_string().parse(), Ok(scenario));
    }
    for scenario in generated(Focus::Player, 5) {
        assert_eq!(story(&scenario.to_string()), scenario.narrate().unwrap().story.join("\n"));
    }
}

#[test]
fn half_of_the_games_run_nothing_but_defaults() {
    let runs_the_defaults = |Scenario { setup, .. }: &Scenario| {
        let layer = [Switch::EnforceMap, Switch::IgnoreOrders, Switch::SmallRoster];
        setup.server_config() == ServerConfig::new(setup.profile, Setup::BUILD)
            && setup.client_config(0) == ClientConfig::new(setup.profile, Setup::BUILD)
            && !layer.into_iter().any(|switch| setup.has(switch))
    };
    let count = generated(Focus::Player, 2000).filter(runs_the_defaults).count();
    assert!(count >= 1000, "{count}");
}

#[test]
fn every_public_call_of_the_player_layer_is_made_by_a_game() {
    let game = source_under(&path("crates/verify/src/world/game")).replace([' ', '\n'], "");
    let product = source_under(&path("crates/proto/src/player"));
    for (endpoint, receiver) in [("PlayerClient", "client."), ("PlayerServer", "server.")] {
        let blocks = product.split(&format!("\nimpl {endpoint} {{")).skip(1).collect::<Vec<_>>();
        let blocks = blocks.iter().map(|block| block.split("\n}\n").next().unwrap());
        let own = blocks.clone().flat_map(|block| {
            block.split("pub fn ").skip(1).chain(block.split("pub const fn ").skip(1))
        });
        let lists = blocks.filter_map(|block| block.split("forward! {").nth(1)?.split('}').next());
        let forwarded = lists.flat_map(|list| list.trim().lines().skip(1));
        let names = own.chain(forwarded).map(|rest| rest.split(['(', '<']).next().unwrap());
        let names = Vec::from_iter(names.map(|name| name.rsplit(' ').next().unwrap()));
        assert!(names.len() > 30, "{names:?}");
        let uncalled = names.iter().filter(|name| !game.contains(&format!("{receiver}{name}(")));
        assert_eq!(Vec::from_iter(uncalled), [&"new"], "{endpoint}");
    }
}

#[test]
fn every_call_of_a_game_is_generated_with_every_kind_of_handle() {
    let games = generated(Focus::Player, 500).chain(generated(Focus::Replication, 500));
    let drawn = BTreeSet::from_iter(games.flat_map(|it| it.steps).filter_map(|step| match step {
        Step::Game(step) => Some(format!("{:?} {:?}", step.call, step.handle)),
        _ => None,
    }));
    // The error for a name that is no call lists all that are.
    let error = serde_json::from_str::<GameCall>("\"\"").unwrap_err().to_string();
    let names = Vec::from_iter(error.split('`').skip(3).step_by(2));
    assert!(names.len() > 20, "{error}");
    for name in names {
        let call: GameCall = serde_json::from_value(name.into()).unwrap();
        for handle in [Handle::Live, Handle::Ended, Handle::Foreign] {
            assert!(drawn.contains(&format!("{call:?} {handle:?}")), "{call:?} {handle:?}");
        }
    }
}

// Rules: P8
#[test]
fn an_order_behind_a_paced_backlog_and_before_a_kick_is_followed() {
    let story = story(
        r#"uewire-scenario 3
        {"profile":"5.7","start":"joined","switches":["players"]}
        {"step":"call","by":"server","call":"pace_slowly"}
        {"step":"game","call":"rpc","on":"controller","more":200}
        {"step":"game","call":"order","url":"127.0.0.1:7778?Ticket=1","how":"partial"}
        {"step":"game","call":"kick"}"#,
    );
    assert!(
        story.contains("127.0.0.1:7778/Game/Annex?Name=Zoë0?Team=Red?game=Duel?Ticket=1\""),
        "{story}"
    );
    assert!(story.contains("server 1, 1v1: Joined"), "{story}");
}

/// The story of a game of one player in 5.7, with these steps.
fn story_of(steps: &str) -> String {
    let setup = r#"{"profile":"5.7","start":"joined","switches":["players"]}"#;
    story(&format!("uewire-scenario 3\n{setup}\n{steps}"))
}

// Rules: P8
#[test]
fn an_order_to_leave_is_not_undone_by_an_invalid_or_a_seamless_one_in_the_same_packet() {
    for second in [r#""steam://1""#, r#""a//b""#, r#""/Game/Cave","how":"seamless""#] {
        let story = story_of(&format!(
            r#"{{"step":"run","seconds":1}}
            {{"step":"pause","datagrams":true,"steps":2}}
            {{"step":"game","call":"order","url":"127.0.0.1:7778"}}
            {{"step":"game","call":"order","url":{second}}}"#
        ));
        assert!(story.contains("server 1, 1v1: Joined"), "{story}");
    }
}

// Rules: P12 P14
#[test]
fn a_player_whose_controller_has_closed_is_still_told_of_the_actors_that_it_sees() {
    let story = story_of(
        r#"{"step":"game","call":"spawn_public"}
        {"step":"game","call":"spawn_public"}
        {"step":"run","seconds":1}
        {"step":"game","call":"close","on":"controller"}
        {"step":"game","call":"destroy"}"#,
    );
    assert!(story.contains("ActorClosed { actor: NetGuid(8)"), "{story}");
    assert!(story.contains(r#"name: "Health", value: Signed(-1)"#), "{story}");
}

// Rules: P16
#[test]
fn a_pawn_that_was_hidden_stops_naming_its_player_once_that_has_another() {
    let story = story_of(
        r#"{"step":"game","call":"spawn_public"}
        {"step":"game","call":"possess"}
        {"step":"game","call":"hide"}
        {"step":"game","call":"spawn"}
        {"step":"game","call":"possess"}
        {"step":"game","call":"show","actor":1}"#,
    );
    assert!(
        story.contains(r#""Controller", value: Object(ObjectRef { guid: NetGuid(0)"#),
        "{story}"
    );
}

// Rules: P7
#[test]
fn a_possession_that_waits_to_be_told_keeps_the_application_awake() {
    let story = story_of(
        r#"{"step":"game","call":"spawn_public"}
        {"step":"game","call":"possess"}
        {"step":"pause","events":true,"steps":4}
        {"step":"lossy","rounds":6,"milliseconds":70,"late":30,"seed":5}"#,
    );
    assert!(story.contains("client 0: Possessed"), "{story}");
}
