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

/// A capture whose datagrams tshark can reach. Any other is written anew, as pcapng.
fn capture(name: &str) -> Vec<u8> {
    let file = fs::read(shared(name)).unwrap();
    // Wireshark finds no IP in the first, and joins an IP fragment to a stale one in the second.
    let misread = ["cases/pktmon-wifi-as-ethernet.pcap", "cases/stale-fragment.pcap"];
    if !name.ends_with(".hex") && !misread.contains(&name) {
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

/// How many frames pass before anything shows that the flow is Unreal's. `decode` reads ahead instead.
fn late_count(name: &str) -> u64 {
    match name {
        // Behind a magic header or a prefix, an initial packet before version 3 is little more than zeros.
        "extra/4.26-handshake.hex" | "utcp/5.1-magic.hex" | "cases/handshake-with-token.hex" => 1,
        // It has no handshake.
        "extra/5.5-handler-byte.hex" => 2,
        _ => 0,
    }
}

/// No frame may differ from its row. Late ones must be read too, once the dialect and the port are named.
fn assert_agreement(names: &[String]) {
    let mut wrong = Vec::new();
    for name in names {
        let (file, late) = (capture(name), Vec::from_iter(1..=late_count(name)));
        let mut found = vec![(differences(&file, &[]), late.clone())];
        if !late.is_empty() {
            let engine = format!("unreal.engine:{}", decode(&file)[0]["engine"].as_str().unwrap());
            found.push((
                differences(&file, &["-o", &engine, "-d", "udp.port==7777,unreal"]),
                vec![],
            ));
        }
        found.retain(|(found, late)| !found.other.is_empty() || found.late != *late);
        wrong.extend(found.into_iter().map(|(found, _)| (name, found)));
    }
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
