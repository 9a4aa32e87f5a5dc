//! Actor channels in `decode` and `explain`.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::json;
use uewire_codec::schema;
use uewire_proto::player::{Audience, PlayerServer, Spawn};

use crate::*;

const REAL: [(&str, &str, usize); 2] =
    [("4.22-spellbreak", "4.22,handler-bits=1", 1003), ("5.7-lyra", "5.7", 404)];

fn real(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/captures/real");
    fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

/// Every actor bunch, with the `n` and `from` of its row.
fn actors(ran: &Ran) -> Vec<Value> {
    assert_eq!(ran.code, 0, "{}", ran.err);
    let mut all = Vec::new();
    for row in ran.rows() {
        for mut bunch in row["actors"].as_array().cloned().unwrap_or_default() {
            bunch["n"] = row["n"].clone();
            bunch["from"] = row["from"].clone();
            all.push(bunch);
        }
    }
    all
}

fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().all(|(key, value)| holds(&actual[key], value))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| holds(a, e))
        }
        _ => actual == expected,
    }
}

#[test]
fn the_demo_runs_to_the_controller_and_decode_and_explain_show_it() {
    let file = recorded("demo.hex", &["--engine", "5.7"]);
    let text = piped(&["decode", "-"], &file).out;
    for part in [
        "exports on channel 3",
        "player controller opens on channel 3: \"/Script/Engine.Default__PlayerController\"",
        "block 1 on channel 3: the actor",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(
        piped(&["explain", "-"], &file).out.contains("controller: PlayerController, on channel 3")
    );
    assert!(!piped(&["decode", "-", "--json"], &file).out.contains("\"actors\""));
    let expected = json!([{
        "channel": 3,
        "opening": {"actor": 2, "archetype": "Default__PlayerController", "player": 0},
        "blocks": [{"subobject": null, "has_properties": true, "bits": 31}],
    }, {
        "channel": 3,
        "blocks": [{"properties": [{"name": "PlayerState", "value": 4}]}],
    }, {
        "channel": 4,
        "opening": {"actor": 4, "archetype": "Default__PlayerState"},
        "blocks": [{"properties": [{"name": "Owner", "value": 2}, {"value": 1}, {"value": "Player"}]}],
    }]);
    let found = actors(&piped(&["decode", "-", "--json", "--actors"], &file));
    assert!(holds(&found.into(), &expected));
}

/// The transcript of a 5.7 game of our own, in which `play` acts once the player has joined.
fn game(play: impl FnOnce(&mut PlayerServer)) -> String {
    let mut net = uewire_sim::player::pair("5.7".parse().unwrap(), 1).unwrap();
    net.run_for(Duration::from_secs(1));
    play(&mut net.servers[0].server);
    net.run_for(Duration::from_secs(1));
    net.transits()
        .iter()
        .map(|it| uewire_capture::transcript_line(it.sender, &it.bytes) + "\n")
        .collect()
}

#[test]
fn actors_lists_our_own_player_and_its_draft_can_be_passed_back() {
    let file = game(|_| ());
    let folder = tempfile::tempdir().unwrap();
    let [svg, draft] = ["map.svg", "draft.json"].map(|name| folder.path().join(name));
    let [svg, draft] = [&svg, &draft].map(|path| path.to_str().unwrap());
    let ran = piped(&["actors", "-", "--json", "--svg", svg, "--draft-schema", draft], &file);
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
    let expected = json!([
        {"id": 2, "class": "PlayerController", "name": null, "properties": {"Role": 3, "PlayerState": 4}},
        {"id": 4, "class": "PlayerState", "closed": null, "track": []},
    ]);
    assert!(holds(&ran.rows().into(), &expected), "{}", ran.out);
    assert!(fs::read_to_string(svg).unwrap().contains("No replicated movement"));
    assert_eq!(piped(&["actors", "-", "--json", "--schema", draft], &file).out, ran.out);
    assert_eq!(
        piped(&["actors", "-", "--draft-schema"], &file).out,
        fs::read_to_string(draft).unwrap()
    );
    assert!(piped(&["decode", "-"], &file).out.contains("RemoteRole = 2"));

    fs::write(draft, r#"{"uewire-schema": 1, "classes": {"Hero_C": {"parent": "Pwan"}}}"#).unwrap();
    for command in ["actors", "decode"] {
        let ran = piped(&[command, "-", "--schema", draft], &file);
        assert!(ran.code == 2 && ran.err.contains("Hero_C") && ran.err.contains("Pwan"), "{ran:?}");
    }
}

#[test]
fn a_hostile_name_stays_text_in_the_table_and_the_map() {
    let file = game(|server| {
        let [state, pawn] = ["/Script/Engine.PlayerState", "/Script/Engine.Pawn"]
            .map(|class| server.spawn_shared(&Spawn::new(class), Audience::Everyone).unwrap());
        server.set(state, "PlayerNamePrivate", "<a>&\u{1b}\u{ffff}").unwrap();
        server.set(pawn, "PlayerState", state).unwrap();
        let movement = schema::Value::movement([500.0, 0.0, 0.0], [0.0; 3], [0.0; 3]);
        server.set(pawn, "ReplicatedMovement", movement).unwrap();
    });
    let table = piped(&["actors", "-"], &file).out;
    assert!(table.contains(r"<a>&\u{1b}\u{ffff}"), "{table}");
    let map = piped(&["actors", "-", "--svg", "-"], &file).out;
    assert!(
        map.starts_with("<svg") && map.contains(r">&lt;a&gt;&amp;\u{1b}\u{ffff}</tspan> Pawn"),
        "{map}"
    );
    assert!(map.contains("scale: 0.5 m"), "{map}");
}

#[test]
#[ignore = "reads ../shared"]
fn real_players_and_tracks_need_no_flags_and_the_draft_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let draft = folder.path().join("draft.json");
    let draft = draft.to_str().unwrap();
    let [_, lyra] = REAL.map(|(name, ..)| {
        let transcript = real(&format!("{name}.hex"));
        let rows = piped(&["actors", "-", "--json", "--draft-schema", draft], &transcript).rows();
        let again = piped(&["actors", "-", "--json", "--schema", draft], &transcript).rows();
        assert_eq!(rows.len(), again.len());
        for (row, again) in rows.iter().zip(again) {
            assert_eq!(again["inferred"], json!({}));
            for key in ["name", "properties", "track", "rpcs", "strings"] {
                assert_eq!(row[key], again[key]);
            }
        }
        assert!(
            rows.iter()
                .any(|row| row["name"].is_string() && row["inferred"]["parent"] == "PlayerState")
        );
        rows
    });
    let names = BTreeSet::from_iter(lyra.iter().filter_map(|row| row["name"].as_str()));
    assert_eq!(Vec::from_iter(names), ["Bottington", "Eliza", "Manny", "Player"]);
    let track = lyra.iter().find(|row| row["channel"] == 7).unwrap()["track"].as_array().unwrap();
    assert_eq!(track.len(), 93);
    assert_eq!(track[0]["location"], json!([2919.94, -1122.85, -443.96]));
    assert_eq!(track[92]["location"], json!([1915.18, -251.47, -468.48]));

    // In mid-game there is no opening to give the scale. The pawn on channel 9 stands still.
    let rest = Vec::from_iter(real("5.7-lyra.hex").lines().skip(59)).join("\n");
    let late = piped(&["actors", "-", "--json"], rest).rows();
    for channel in [7, 8, 9] {
        let [whole, late] = [&lyra, &late].map(|rows| {
            let row = rows.iter().find(|row| row["channel"] == channel).unwrap();
            &row["track"].as_array().unwrap().last().unwrap()["location"]
        });
        assert_eq!(late, whole);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn real_actor_bunches_have_their_values_and_encode_again() {
    for (name, dialect, count) in REAL {
        let transcript = real(&format!("{name}.hex"));
        let expected = real(&format!("{name}.actors.jsonl"));
        for engine in [&["--engine", dialect][..], &[]] {
            let args = [&["decode", "-", "--json", "--actors", "--verify"], engine].concat();
            let ran = piped(&args, &transcript);
            let found = actors(&ran);
            assert_eq!([found.len(), expected.lines().count()], [count; 2]);
            for (bunch, line) in found.iter().zip(expected.lines()) {
                assert!(holds(bunch, &serde_json::from_str(line).unwrap()), "{bunch}\n{line}");
            }
            assert_eq!(piped(&["encode", "-"], &ran.out).out, transcript);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn a_real_capture_that_starts_in_mid_game_frames() {
    for (name, ..) in REAL {
        let transcript = real(&format!("{name}.hex"));
        let expected = real(&format!("{name}.actors.jsonl"));
        let expected: Vec<Value> = expected.lines().map(|it| it.parse().unwrap()).collect();
        for tenths in [1, 2, 3, 5, 8] {
            let skipped = transcript.lines().count() * tenths / 10;
            let rest: Vec<&str> = transcript.lines().skip(skipped).collect();
            let found = actors(&piped(&["decode", "-", "--json", "--actors"], rest.join("\n")));
            assert!(found.len() > 20, "{name} from {skipped}: {} bunches", found.len());
            for bunch in found {
                let is_same = |whole: &Value| {
                    whole["n"] == bunch["n"].as_u64().unwrap() + skipped as u64
                        && holds(&bunch["blocks"], &whole["blocks"])
                        && bunch["opening"]["transform"] == whole["opening"]["transform"]
                };
                assert!(expected.iter().any(is_same), "{name} from {skipped}: {bunch}");
            }
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn real_controllers_and_their_stock_rpcs_are_named() {
    let both = "ClientSetRotation ClientCapBandwidth ClientEnableNetworkVoice ClientRestart \
        ClientSetCameraMode ClientSetHUD ClientSetViewTarget ClientVoiceHandshakeComplete";
    let own = [
        "ServerAcknowledgePossession ServerShortTimeout ServerUpdateCamera ServerUpdateLevelVisibility",
        "ClientFlushLevelStreaming ClientUpdateMultipleLevelsStreamingStatus",
    ];
    let classes = ["PlayerController_Versus_BP_C", "LyraPlayerController"];
    for (((name, dialect, _), own), class) in REAL.into_iter().zip(own).zip(classes) {
        let transcript = real(&format!("{name}.hex"));
        let found = actors(&piped(&["decode", "-", "--json", "--actors"], &transcript));
        let blocks = found.iter().flat_map(|bunch| bunch["blocks"].as_array().unwrap());
        let calls = blocks.filter_map(|block| block["rpcs"].as_array()).flatten();
        let names: BTreeSet<&str> = calls.filter_map(|call| call["name"].as_str()).collect();
        assert_eq!(names, both.split_whitespace().chain(own.split_whitespace()).collect());

        let report = &piped(&["explain", "-", "--json"], &transcript).rows()[0];
        assert!(
            holds(report, &json!({"engine": dialect, "controller": {"name": class}})),
            "{report}"
        );
    }
}
