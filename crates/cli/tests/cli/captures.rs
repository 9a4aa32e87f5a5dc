//! Other people's captures, which are not part of the repository.

use std::fs;

use crate::*;

const DIALECTS: [(&str, &str); 14] = [
    ("real/4.18-hello", "4.18,max-packet=512,reliable-bits=12"),
    ("real/4.21-handshake", "4.21"),
    ("real/4.22-spellbreak", "4.22,handler-bits=1"),
    ("real/4.26-hello", "4.26"),
    ("real/5.0-login", "5.0"),
    ("real/5.7-lyra", "5.7"),
    ("utcp/4.18-login", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/4.18-loss", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/4.18-partial", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/5.0-restart", "5.0"),
    ("utcp/5.1-login", "5.1"),
    ("utcp/5.1-magic", "5.1,magic=0xC0FFEE42"),
    ("utcp/5.1-partial-loss", "5.1"),
    ("utcp/5.1-utf16", "5.1"),
];

fn shared(name: &str) -> String {
    format!("{}/../../../shared/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn capture(name: &str) -> String {
    shared(&format!("captures/{name}"))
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

#[track_caller]
fn assert_expected(ran: &Ran, name: &str) {
    let expected = fs::read_to_string(capture(&format!("{name}.expected.jsonl"))).unwrap();
    assert_eq!((ran.code, ran.rows().len()), (0, expected.lines().count()), "{name}: {}", ran.err);
    for (row, line) in ran.rows().iter().zip(expected.lines()) {
        assert!(
            holds(row, &serde_json::from_str(line).unwrap()) && row.get("problems").is_none(),
            "{name}\n{row}\n{line}"
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_transcript_has_its_values_verifies_and_encodes_again() {
    let files = ["real", "utcp"].iter().flat_map(|folder| fs::read_dir(capture(folder)).unwrap());
    assert_eq!(
        files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "hex").count(),
        DIALECTS.len()
    );
    for (name, dialect) in DIALECTS {
        let path = capture(&format!("{name}.hex"));
        for engine in [&["--engine", dialect][..], &[]] {
            let ran = run(&[&["decode", &path, "--json", "--verify"], engine].concat());
            assert_expected(&ran, name);
            assert_eq!(
                piped(&["encode", "-"], &ran.out).out,
                fs::read_to_string(&path).unwrap(),
                "{name}"
            );
            assert_eq!(run(&[&["decode", &path, "--verify"], engine].concat()).code, 0);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn real_logins_read_the_same_with_no_senders_marked() {
    for name in [
        "real/4.21-handshake",
        "real/4.22-spellbreak",
        "real/4.26-hello",
        "real/5.0-login",
        "real/5.7-lyra",
    ] {
        let bare: String = fs::read_to_string(capture(&format!("{name}.hex")))
            .unwrap()
            .lines()
            .map(|line| format!("{}\n", &line[2..]))
            .collect();
        assert_expected(&piped(&["decode", "-", "--json"], bare), name);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn a_changed_name_decodes_as_the_new_name() {
    for name in [
        "real/4.22-spellbreak",
        "real/5.0-login",
        "real/5.7-lyra",
        "utcp/4.18-loss",
        "utcp/5.1-utf16",
    ] {
        let json = run(&["decode", &capture(&format!("{name}.hex")), "--json"])
            .out
            .replace("?Name=", "?Name=Zoë");
        let again =
            piped(&["decode", "-", "--json", "--verify"], piped(&["encode", "-"], json).out);
        assert!(again.code == 0 && again.out.matches("?Name=Zoë").count() == 1, "{name}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_captured_check_values_hold() {
    let sheet = fs::read_to_string(shared("wire/ue4.md")).unwrap();
    let captured: Vec<&str> = sheet
        .lines()
        .filter(|line| line.contains("(captured)"))
        .map(|line| line.split('`').nth(1).unwrap())
        .collect();
    let row = |index: usize, sender, engine| {
        run(&[
            "decode",
            "--json",
            "--verify",
            "--engine",
            engine,
            "--hex",
            &format!("{sender} {}", captured[index]),
        ])
        .rows()
        .remove(0)
    };
    let (challenge, ack) = (row(0, 'S', "4.21"), row(1, 'S', "4.21"));
    assert!(
        (challenge["timestamp"].as_f64().unwrap() - 346.8807).abs() < 1e-4
            && challenge["secret_id"] == 1
    );
    assert!(holds(
        &ack,
        &serde_json::json!({"step": "ack", "secret_id": 1, "timestamp": -1.0, "cookie": challenge["cookie"]})
    ));
    let clock = |jitter| serde_json::json!({"clock": {"jitter_clock": jitter}});
    for (index, sender, expected) in [
        (
            2,
            'C',
            serde_json::json!({"seq": 9357, "acked": 9821, "info": clock(1023), "bunches": [{"open": true, "reliable_seq": 142, "bits": 80}],
            "messages": [{"little_endian": 1, "network_version": 2630017316_u32, "encryption_token": ""}]}),
        ),
        (
            3,
            'S',
            serde_json::json!({"seq": 9822, "acked": 9356, "bunches": [{"reliable_seq": 607, "bits": 112}], "messages": [{"challenge": "11EB9005"}]}),
        ),
        (4, 'C', serde_json::json!({"seq": 9358, "acked": 9821, "info": clock(89), "bunches": []})),
        (
            5,
            'S',
            serde_json::json!({"seq": 9823, "acked": 9357, "history": [1], "info": "absent", "bunches": []}),
        ),
    ] {
        assert!(holds(&row(index, sender, "4.26"), &expected), "{}", row(index, sender, "4.26"));
    }
}

#[test]
#[ignore = "reads ../shared"]
fn real_pcap_files_are_read_with_no_flags() {
    assert_expected(
        &run(&["decode", &capture("real/4.22-spellbreak.pcap"), "--json"]),
        "real/4.22-spellbreak",
    );
    let ran = run(&["decode", &capture("real/5.x-encrypted.pcapng"), "--json", "--verify"]);
    let rows = ran.rows();
    let count = |kind| rows.iter().filter(|row| row["kind"] == kind).count();
    assert_eq!(
        (
            ran.code,
            count("handshake"),
            count("opaque"),
            rows.iter().map(|row| row["conversation"].as_u64()).max()
        ),
        (0, 32, 49, Some(Some(4)))
    );
    assert!(
        rows.iter()
            .all(|row| row["engine"].as_str().unwrap().ends_with(",magic=1110,payload=opaque"))
    );
}

#[test]
#[ignore = "reads ../shared"]
fn all_68_actor_channels_get_a_name() {
    let reports = ["real/4.22-spellbreak.hex", "real/5.7-lyra.hex"]
        .map(|name| run(&["explain", &capture(name), "--json"]).rows().remove(0));
    let names: Vec<_> = reports
        .iter()
        .flat_map(|report| report["actors"].as_array().unwrap())
        .map(|actor| actor["name"].as_str().unwrap())
        .collect();
    assert!(names.len() == 68 && reports.iter().all(|report| report["verdict"] == "joined"));
    let filtered = run(&["decode", &capture("real/5.7-lyra.hex"), "--channel", "3"]).out;
    assert!(
        filtered.contains("channel 3: LyraPlayerController") && !filtered.contains("channel 4")
    );
}

#[test]
#[ignore = "reads ../shared"]
fn other_traffic_is_counted_and_not_taken_for_unreal() {
    let readme = fs::read_to_string(capture("README.md")).unwrap();
    let table: Vec<Vec<&str>> = readme
        .split("## formats/")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect())
        .collect();
    assert_eq!(table.len(), fs::read_dir(capture("formats")).unwrap().count());
    for cells in table {
        let ran = run(&["decode", &capture(&format!("formats/{}", cells[1])), "--json"]);
        assert!(
            ran.code == 1
                && ran.out.is_empty()
                && ran.err.contains(&format!("holds {} UDP", cells[3])),
            "{}: {ran:?}",
            cells[1]
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_extra_sets_have_their_values_and_encode_again() {
    for (name, dialect) in [
        ("4.26-handshake", "4.26,magic=1110,handler-bits=2"),
        ("5.4-prefixed", "5.4,client-prefix=8,server-prefix=8"),
        ("5.5-handler-byte", "5.5,handler-bits=8"),
    ] {
        let path = capture(&format!("extra/{name}.hex"));
        let text = fs::read_to_string(&path).unwrap();
        for engine in [&["--engine", dialect][..], &[]] {
            let ran = run(&[&["decode", &path, "--json", "--verify"], engine].concat());
            assert_expected(&ran, &format!("extra/{name}"));
            assert!(ran.rows().iter().all(|row| {
                row["engine"].as_str().unwrap().ends_with(&dialect[dialect.find(',').unwrap()..])
            }));
            assert_eq!(
                piped(&["encode", "-"], &ran.out).out,
                text.split_once('\n').unwrap().1,
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_cases_from_the_field_get_their_verdicts() {
    use serde_json::json;
    let joined = json!({"verdict": "joined", "engine": "5.7", "cause": null, "guess": false});
    let duplicated = |count: u32| json!({"verdict": "joined", "from_client": {"duplicates": count, "resent": 0}});
    let closed =
        |reason: &str| json!({"ending": {"kind": "closed", "by": "server", "reason": reason}});
    let engine = |verdict: &str, changes: &str| json!({"verdict": verdict, "engine": format!("5.7,{changes}")});
    let mut cases = vec![
        (
            "client-only.pcap",
            json!([{"verdict": "incomplete", "missing": "direction", "side": "server"}]),
        ),
        (
            "server-only.pcap",
            json!([{"verdict": "incomplete", "missing": "direction", "side": "client"}]),
        ),
        ("join-not-captured.pcap", json!([{"verdict": "incomplete", "missing": "acked_packet"}])),
        ("dns-lookup.pcap", json!([])),
        (
            "proxy-38-byte-header.pcap",
            json!([engine("joined", "client-prefix=38,server-prefix=38"), joined]),
        ),
        (
            "proxy-v2-session.pcap",
            json!([{"verdict": "joined", "wrapper": "PROXY v2 header"}, joined]),
        ),
        ("proxy-v2-header.pcap", json!([engine("no_answer", "client-prefix=28")])),
        ("token-suffix-login.pcap", json!([engine("joined", "client-suffix=16")])),
        ("token-suffix-no-answer.pcap", json!([engine("no_answer", "client-suffix=16")])),
        ("any-twice.pcap", json!([duplicated(5)])),
        ("any-dnat.pcap", json!([duplicated(5)])),
        ("pktmon-x4.pcapng", json!([duplicated(15)])),
        ("icmp-port-unreachable.pcap", json!([{"cause": "port_closed"}])),
        ("reply-from-other-ip.pcap", json!([{"cause": "wrong_source"}])),
        ("one-way-forwarder.pcap", json!([{"cause": "no_return_path"}])),
        ("server-silent-after-join.pcap", json!([{"ending": {"kind": "silent", "by": "server"}}])),
        ("close-reason-after-join.pcap", json!([closed("ReliableBufferOverflow")])),
        ("actor-channel-failure.pcap", json!([closed("ActorChannelFailure on channel 2")])),
        ("beacon.pcap", json!([{"verdict": "beacon"}])),
        ("ping-of-another-release.pcapng", json!([{}, {}, {"engine": "5.1"}, {}])),
    ];
    let logins = "welcome-not-captured.pcap snap96.pcap vxlan.pcap ws-hexstream-frame.txt \
        ws-hexdump-payload.txt xxd-p.txt fields-frame-number.txt tshark-x.txt tcpdump-X.txt \
        follow-raw.txt follow-hex-gui.txt";
    cases.extend(logins.split(' ').map(|name| (name, json!([joined]))));
    let others = ["pktmon-wifi-as-ethernet.pcap", "llc-snap.pcap", "stale-fragment.pcap"];
    let as_player = json!([{ "verdict": "joined", "player": { "name": "Player" } }]);
    cases.extend(others.map(|name| (name, as_player.clone())));
    for (name, expected) in cases {
        let ran = run(&["explain", &capture(&format!("cases/{name}")), "--json"]);
        assert!(holds(&ran.rows().into(), &expected), "{name}: {ran:?}");
    }
    for name in ["follow-carrays.txt", "follow-yaml.txt"] {
        let ran = run(&["decode", &capture(&format!("cases/{name}"))]);
        assert!(ran.code == 2 && ran.err.contains("tshark -r"), "{ran:?}");
    }
}
