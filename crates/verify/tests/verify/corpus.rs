//! Replays the committed inputs of every fuzz target.

#[allow(unused, reason = "the example's tests use the rest")]
#[path = "../../../sim/examples/plain/endpoints/mod.rs"]
mod endpoints;
#[path = "../../../sim/examples/proxy/joins.rs"]
mod joins;
#[path = "../../../sim/examples/plain/fuzz.rs"]
mod plain;
#[path = "../../../sim/examples/proxy/fuzz.rs"]
mod proxy;

use std::fs;

use crate::files::entries;

type Check = fn(&[u8]);

const TARGETS: &[(&str, Check)] = &[
    ("actor", uewire_verify::differential::actor),
    ("blocks", uewire_verify::differential::blocks),
    ("schema", uewire_verify::differential::schema),
    ("values", uewire_verify::differential::values),
    ("handshake", uewire_verify::differential::handshake),
    ("message", uewire_verify::differential::message),
    ("packet", uewire_verify::differential::packet),
    ("primitives", uewire_verify::differential::primitives),
    ("url", uewire_verify::differential::url),
    ("dialect", uewire_capture::fuzz::dialect),
    ("file", uewire_capture::fuzz::file),
    ("json_lines", uewire_capture::fuzz::json_lines),
    ("channel", uewire_verify::fuzz::channel),
    ("cipher", uewire_verify::fuzz::cipher),
    ("client", uewire_verify::fuzz::client),
    ("listener", uewire_verify::fuzz::listener),
    ("observer", uewire_verify::fuzz::observer),
    ("player", uewire_verify::fuzz::player),
    ("replication", uewire_verify::fuzz::replication),
    ("plain", plain::check),
    ("proxy", proxy::check),
    ("pair", uewire_verify::fuzz::pair),
    ("server", uewire_verify::fuzz::server),
    ("travel", uewire_verify::fuzz::travel),
];

#[test]
fn every_input_passes_its_check() {
    for (target, check) in TARGETS {
        let inputs = entries(&format!("corpus/{target}"));
        assert!(inputs.len() >= 10, "{target} has no corpus");
        for path in inputs {
            let data = fs::read(&path).unwrap();
            assert!(std::panic::catch_unwind(|| check(&data)).is_ok(), "{}", path.display());
        }
    }
}

#[test]
fn every_target_is_replayed_and_the_corpus_is_under_2_mib() {
    assert_eq!([entries("corpus").len(), entries("fuzz/fuzz_targets").len()], [TARGETS.len(); 2]);
    let inputs = TARGETS.iter().flat_map(|(target, _)| entries(&format!("corpus/{target}")));
    assert!(inputs.map(|path| path.metadata().unwrap().len()).sum::<u64>() < 2 << 20);
}
