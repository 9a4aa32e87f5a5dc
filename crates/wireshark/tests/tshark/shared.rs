//! The captures in `../shared`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use uewire_capture::Recorder;

use crate::*;

fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/captures").join(name)
}

fn files_in(folder: &str, extensions: &[&str]) -> Vec<String> {
    let names = fs::read_dir(shared(folder)).unwrap().map(|it| it.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| format!("{folder}/{}", name.display())).collect();
    names.retain(|name| extensions.iter().any(|extension| name.ends_with(extension)));
    names.sort();
    assert!(!names.is_empty());
    names
}

/// A capture as tshark can read it: a transcript is written as pcapng.
fn capture(name: &str) -> Vec<u8> {
    let file = fs::read(shared(name)).unwrap();
    if !name.ends_with(".hex") {
        return file;
    }
    let mut recorder = Recorder::pcapng(Vec::new()).unwrap();
    let mut sink = |output: Output<'_>| {
        let Output::Row(row) = output else { return Ok(()) };
        let (client, server) = row.conversation.id.placeholder_ends();
        recorder.record(
            Duration::from_millis(20 * row.n),
            row.cx.sender,
            client,
            server,
            row.captured.sent(),
        )
    };
    let mut decoder = Decoder::new(Options::default());
    Reader::new(&file[..]).unwrap().for_each(|it| decoder.push(it.unwrap(), &mut sink).unwrap());
    decoder.finish(&mut sink).unwrap();
    recorder.into_inner()
}

#[test]
#[ignore = "reads ../shared"]
fn the_login_of_each_real_game_is_found_with_no_option() {
    for (name, frame) in [("real/4.22-spellbreak.pcap", "7"), ("real/5.7-lyra.hex", "7")] {
        let found =
            select(saved(&capture(name)), &[], r#"unreal.message == "Login""#, &["frame.number"]);
        assert_eq!(found, [frame], "{name}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_whole_tree_of_each_real_game_is_the_same_in_one_pass_and_two() {
    for name in ["real/4.22-spellbreak.pcap", "real/5.7-lyra.hex"] {
        let file = saved(&capture(name));
        let tree = tshark(&file, &["-O", "unreal", "-x"]);
        assert!(tree.contains("Reassembled bunch") && !tree.contains("Malformed"), "{name}");
        assert!(tree == tshark(&file, &["-O", "unreal", "-x", "-2"]), "{name}");
    }
}

/// Where the plugin cannot agree with `decode`, which reads ahead and has its own link and IP layers.
fn expected(name: &str) -> Differences {
    let late = |frames: &[u64]| Differences { late: frames.into(), other: Vec::new() };
    let other = |other: Vec<(u64, &'static str)>| Differences { late: Vec::new(), other };
    match name {
        // One handshake packet does not prove a magic header, a prefix or a suffix.
        "real/5.x-encrypted.pcapng" => late(&[1, 2, 39, 58]),
        "extra/5.4-prefixed.hex"
        | "utcp/5.1-magic.hex"
        | "cases/handshake-with-token.hex"
        | "cases/proxy-38-byte-header.pcap"
        | "cases/token-suffix-login.pcap"
        | "cases/token-suffix-no-answer.pcap" => late(&[1]),
        // Nor does the first keep-alive prove two handler bits.
        "extra/4.26-handshake.hex" => Differences { other: vec![(5, "unreal.seq")], ..late(&[1]) },
        // It has no handshake.
        "extra/5.5-handler-byte.hex" => late(&[1, 2]),
        // Wireshark finds no UDP in the first, and joins an IP fragment to a stale one in the second.
        "cases/pktmon-wifi-as-ethernet.pcap" => {
            other((1..=11).map(|frame| (frame, "unreal")).collect())
        }
        "cases/stale-fragment.pcap" => other(vec![(8, "unreal.from"), (9, "unreal")]),
        _ => Differences::default(),
    }
}

fn assert_agreement(names: &[String]) {
    let found = names.iter().map(|name| (name, differences(&capture(name))));
    let wrong: Vec<_> = found.filter(|(name, found)| *found != expected(name)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
#[ignore = "reads ../shared"]
fn the_fields_agree_with_decode_on_traffic_of_other_programs() {
    let folders = ["real", "extra", "utcp"];
    assert_agreement(&folders.map(|it| files_in(it, &[".hex", ".pcap", ".pcapng"])).concat());
}

#[test]
#[ignore = "reads ../shared"]
fn the_fields_agree_with_decode_on_the_cases() {
    assert_agreement(&files_in("cases", &[".hex", ".pcap", ".pcapng"]));
}

#[test]
#[ignore = "reads ../shared"]
fn other_protocols_are_left_alone() {
    for name in files_in("formats", &[".pcap", ".pcapng"]) {
        // The second run offers the plugin the datagrams of well-known ports too.
        for first in ["udp.try_heuristic_first:FALSE", "udp.try_heuristic_first:TRUE"] {
            let found =
                select(shared(&name), &["-o", first], "unreal || _ws.lua.error", &["frame.number"]);
            assert_eq!(found, [""; 0], "{name}");
        }
    }
}
