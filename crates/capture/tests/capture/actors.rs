//! Actor channels: what they say about the dialect, and the key `actors`.

use serde_json::json;
use uewire_capture::actors::{Interpreter, Schemas};
use uewire_codec::NetworkVersion;
use uewire_codec::actor::{RpcTable, Transform};
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_proto::player::{PlayerConfig, Spawn};
use uewire_proto::{ClientConfig, ServerConfig, WholeBunch};
use uewire_sim::player::PlayerHost;

use crate::*;

/// A login, then this many pawns that are possessed in turn, then these bunches.
fn game(dialect: &str, pawns: usize, bunches: &[WholeBunch]) -> String {
    let profile = dialect.parse().unwrap();
    let mut layer = PlayerConfig::new(&profile);
    layer.rpcs.get_or_insert(RpcTable::known(&profile).unwrap_or(RpcTable::UE_5_7));
    layer.player_state_class = None;
    let client = ClientConfig::new(profile, NetworkVersion(0));
    let server = ServerConfig::new(profile, NetworkVersion(0));
    let mut net = player::pair_with(client, server, &layer, 1).unwrap();
    net.run_for(secs(1.0));
    let PlayerHost { server, .. } = &mut net.servers[0];
    let id = server.controllers().next().unwrap().connection();
    let mut spawn = Spawn::new("/Game/Hero.Hero\u{1b}_C");
    spawn.transform = Transform::new([100.0, -25.5, 0.0], [0.0, 90.0, 0.0], &profile);
    for _ in 0..pawns {
        let pawn = server.spawn(id, &spawn).unwrap();
        server.possess(pawn).unwrap();
    }
    bunches.iter().for_each(|bunch| server.send_bunch(id, bunch).unwrap());
    net.run_for(secs(1.0));
    transcript(net.transits())
}

/// Rows with `actors`, which must also verify and encode again.
pub fn rows_with_actors(file: &str, schemas: Schemas) -> Vec<u8> {
    let mut interpreter = Interpreter::new(schemas);
    let mut decoder = Decoder::new(Options::default());
    let mut lines = Vec::new();
    let mut sink = |output: Output<'_>| match output {
        Output::Row(row) => {
            assert_eq!((row.verify(), row.errors().count()), (Ok(()), 0));
            json::write_row_with_actors(row, &interpreter.read(row), &mut lines)
        }
        _ => Ok(()),
    };
    for captured in Reader::new(file.as_bytes()).unwrap() {
        decoder.push(captured.unwrap(), &mut sink).unwrap();
    }
    decoder.finish(&mut sink).unwrap();
    assert_eq!(encode(&lines).as_deref(), Ok(file));
    lines
}

/// The `actors` of every row.
fn actors(file: &str) -> Vec<Value> {
    let lines = rows_with_actors(file, Schemas::default());
    let rows = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
    rows.filter_map(|row| row.unwrap()["actors"].as_array().cloned()).flatten().collect()
}

#[test]
fn openings_tell_releases_apart_that_are_otherwise_alike() {
    for (dialect, other) in [("4.22", "4.24"), ("4.24", "4.22"), ("5.6", "5.7"), ("5.7", "5.6")] {
        let report = &read(game(dialect, 1, &[])).reports[0];
        assert_eq!(report.engine.to_string(), dialect);
        assert!(!report.also_fits.contains(&other.parse().unwrap()), "{report:?}");
        assert_eq!(report.controller.as_ref().unwrap().name.as_deref(), Some("PlayerController"));
    }
}

#[test]
fn another_network_version_is_believed_only_after_three_openings() {
    let engine =
        |pawns| read(game("4.21,net-version=13", pawns, &[])).reports[0].engine.to_string();
    assert_eq!([engine(2), engine(3)], ["4.21", "4.21,net-version=13"]);
}

#[test]
fn an_opening_has_its_path_and_transform_and_stock_rpcs_their_names() {
    let found = actors(&game("4.22", 1, &[]));
    let opening = json!({
        "actor": 4,
        "archetype": "Default__Hero\u{1b}_C",
        "path": "/Game/Hero.Default__Hero\u{1b}_C",
        "transform": {
            "location": [100.0, -25.5, 0.0],
            "rotation": [0.0, 90.0, 0.0],
            "scale": [1.0, 1.0, 1.0],
            "velocity": [0.0, 0.0, 0.0],
        },
        "player": null,
    });
    assert_eq!(found[1]["opening"], opening);
    assert_eq!(found[1]["exports"][0], json!({"id": 7, "path": "/Game/Hero"}));
    let calls = [&found[2], &found[3]].map(|bunch| &bunch["blocks"][0]["rpcs"]);
    // The parameter is its leading bit and then the packed id 4.
    let restart = json!({"index": 39, "name": "ClientRestart", "bits": 9, "payload": "1100", "parameters": {"NewPawn": 4}});
    assert_eq!(calls[0], &json!([restart]));
    let answer = json!({"index": 64, "name": "ServerAcknowledgePossession", "bits": 9, "payload": "1100", "parameters": {"P": 4}});
    assert_eq!(calls[1], &json!([answer]));
}

#[test]
fn a_bunch_that_does_not_frame_stays_raw_and_other_kinds_of_channel_are_left_out() {
    let zeros = || BitBuf::repeat(false, 19);
    let bunches = [
        WholeBunch::opening(ChannelIndex(2), ChannelKind::DATA_STREAM, zeros()),
        WholeBunch::unreliable(ChannelIndex(2), zeros()),
        WholeBunch::unreliable(ChannelIndex::VOICE, zeros()),
        WholeBunch::unreliable(ChannelIndex(3), zeros()),
    ];
    let why = "block 1, sub-object at bit 2: 0 has no meaning here";
    let raw = json!({"channel": 3, "blocks": null, "unframed": why});
    assert_eq!(actors(&game("5.7", 0, &bunches))[1..], [raw]);
}

#[test]
fn an_edit_under_actors_is_refused_and_a_tool_may_respell_them() {
    let file = game("5.7", 1, &[]);
    let lines = String::from_utf8(rows_with_actors(&file, Schemas::default())).unwrap();
    for (old, new) in [
        ("-25.5", "-26.5"),
        ("\"path\":\"/Game/", "\"path\":\"/Mod/"),
        ("\"name\":\"Role\",\"value\":3", "\"name\":\"Role\",\"value\":2"),
        ("\"player\":0", "\"player\":1"),
    ] {
        assert!(
            encode(lines.replace(old, new)).unwrap_err().contains("`actors` was edited"),
            "{old}"
        );
    }
    let respelled = lines.replace("100.0", "1e2").replace(",\"player\":null", "");
    assert!(respelled.len() < lines.len() && encode(respelled) == Ok(file));
}
