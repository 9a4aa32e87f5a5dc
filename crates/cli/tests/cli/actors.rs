//! Actor channels in `decode` and `explain`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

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
    }]);
    let found = actors(&piped(&["decode", "-", "--json", "--actors"], &file));
    assert!(holds(&found.into(), &expected));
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
