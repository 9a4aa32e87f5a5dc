//! What a handshake alone says of the dialect, and what games append to it.

use uewire_capture::explain::Verdict;
use uewire_codec::bits::BitBuf;
use uewire_codec::{Context, Datagram};

use crate::*;

/// The initial packets of a client that nobody answers.
pub fn unanswered(profile: &str) -> Vec<Transit> {
    let mut net = network(profile).with_middlebox(|_: &Transit| false);
    net.run_for(secs(3.5));
    net.log.unwrap()
}

fn candidates(report: &Report) -> Vec<String> {
    [&report.engine].into_iter().chain(&report.also_fits).map(Profile::to_string).collect()
}

#[test]
fn a_handshake_narrows_the_releases_in_every_form_of_capture() {
    let ue5 = ["5.7", "5.6", "5.5", "5.4", "5.3", "5.2"];
    let with_magic = ue5.map(|release| format!("{release},magic=1110"));
    let with_magic = with_magic.each_ref().map(String::as_str);
    for (spoken, expected) in [
        ("4.23", &["4.24", "4.23", "4.22"][..]),
        ("4.26", &["5.0", "4.27", "4.26", "4.25"]),
        ("5.1,handshake=v1", &["5.1,handshake=v1"]),
        ("5.1,handshake=v2", &["5.1,handshake=v2"]),
        ("5.1,handshake=v2,client-prefix=8", &["5.1,handshake=v2,client-prefix=8"]),
        ("5.1", &["5.1"]),
        ("5.3", &ue5),
        ("5.3,magic=1110", &with_magic),
    ] {
        let log = unanswered(spoken);
        let unmarked = transcript(&log).replace("C ", "");
        for file in [pcapng(&log), transcript(&log).into(), unmarked.into()] {
            assert_eq!(candidates(read(file).report()), expected, "{spoken}");
        }
    }
}

#[test]
fn version_2_is_5_1_from_one_packet_to_a_whole_login() {
    let log = login("5.1,handshake=v2");
    for len in 1..=10 {
        for file in [pcapng(&log[..len]), transcript(&log[..len]).into()] {
            assert_eq!(read(file).report().engine.to_string(), "5.1,handshake=v2", "{len}");
        }
    }
}

/// Puts `tail` before the terminator of each of the client's handshake packets.
fn append(log: &mut [Transit], profile: &str, tail: &[u8]) {
    let cx = Context::new(profile.parse().unwrap(), Side::Client);
    for transit in log.iter_mut().filter(|transit| transit.sender == Side::Client) {
        if matches!(Datagram::decode(&transit.bytes, &cx), Ok(Datagram::Handshake(_))) {
            let mut bits = BitBuf::from_slice(&transit.bytes);
            bits.truncate(bits.last_one().unwrap());
            bits.extend(BitBuf::from_slice(tail));
            bits.push(true);
            bits.set_uninitialized(false);
            transit.bytes = bits.into_vec();
        }
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i32 + 1).to_le_bytes(), text.as_bytes(), &[0]].concat()
}

#[test]
fn a_string_appended_to_a_handshake_is_kept() {
    let utf16 = [&(-3_i32).to_le_bytes()[..], b"o\0k\0\0\0"].concat();
    let tails = [string(&"5e".repeat(16)), string(&"t".repeat(700)), utf16];
    for profile in ["4.21", "4.24,client-prefix=8", "5.0", "5.0,magic=1110"] {
        for (tail, is_answered) in tails.iter().flat_map(|tail| [(tail, true), (tail, false)]) {
            let mut log = if is_answered { login(profile) } else { unanswered(profile) };
            append(&mut log, profile, tail);
            let read = read(transcript(&log));
            let verdict = if is_answered { Verdict::Joined } else { Verdict::NoAnswer };
            assert_eq!(read.report().verdict, verdict, "{profile}");
            assert!(candidates(read.report()).contains(&profile.into()), "{:?}", read.report());
            assert_eq!(read.rows[0]["padding"], hex::encode(tail), "{profile}");
            assert_eq!(encode(&read.json), Ok(transcript(&log)));
        }
    }
}

#[test]
fn other_appended_bits_are_a_change_of_the_profile() {
    for profile in ["4.21", "4.24", "5.0"] {
        let mut log = login(profile);
        append(&mut log, profile, &76_561_198_000_000_004_u64.to_le_bytes());
        let read = read(transcript(&log));
        assert_eq!(read.report().engine.changes(), ["handshake-tail=any"], "{profile}");
        assert_eq!(read.rows[2]["step"], "response");
        assert_eq!(encode(&read.json), Ok(transcript(&log)));
    }
}

#[test]
fn redaction_hides_an_appended_string() {
    let mut log = login("4.24");
    append(&mut log, "4.24", &string("secret"));
    let mut options = Options::default();
    options.redact = true;
    let redacted = read_with(transcript(&log), options);
    assert!(!redacted.json.contains(&hex::encode("secret")));
    assert_eq!(read(encode(&redacted.json).unwrap()).report().verdict, Verdict::Joined);
}

#[test]
#[ignore = "reads ../shared"]
fn the_handshakes_from_the_field_get_their_releases() {
    let case = |name: &str| read(causes::shared(&format!("cases/{name}")));
    assert_eq!(candidates(case("v2-initial.pcap").report()), ["5.1,handshake=v2"]);
    for name in ["v4-initial-only.hex", "v4-initial-only.pcap"] {
        assert_eq!(candidates(case(name).report()), ["5.7", "5.6", "5.5", "5.4", "5.3", "5.2"]);
    }
    let token = case("handshake-with-token.hex");
    let expected = ["4.24", "4.23", "4.22"].map(|release| format!("{release},client-prefix=8"));
    assert_eq!(candidates(token.report()), expected);
    assert_eq!(
        encode(&token.json).unwrap().as_bytes(),
        causes::shared("cases/handshake-with-token.hex")
    );
}
