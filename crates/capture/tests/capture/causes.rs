//! Logins that are easy to blame on the wrong side.

use proptest::prelude::*;
use uewire_capture::explain::{Cause, Verdict};
use uewire_codec::bits::BitBuf;
use uewire_codec::message::Message;
use uewire_codec::packet::{Packet, Record};
use uewire_codec::{Context, Datagram, Opaque, Prefix, generate, strategy};
use uewire_proto::InsecureRng;

use crate::*;

pub fn shared(path: &str) -> Vec<u8> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/captures");
    std::fs::read(format!("{root}/{path}")).unwrap()
}

fn edit(transit: &mut Transit, profile: &str, change: impl FnOnce(&mut Packet<'_>)) {
    let cx = Context::new(profile.parse().unwrap(), transit.sender);
    if let Datagram::Packet(mut packet) =
        Datagram::decode(&transit.bytes, &cx).unwrap().into_owned()
    {
        change(&mut packet);
        transit.bytes.clear();
        Datagram::Packet(packet).encode(&cx, &mut transit.bytes).unwrap();
    }
}

/// Checks that no prefix of a good login blames anyone when it lacks these lines.
fn assert_no_blame(lines: &[&str], missing: &[usize], profile: Profile) {
    for len in 5..=lines.len() {
        let kept = (0..len).filter(|line| !missing.contains(line)).map(|line| lines[line]);
        let read = read_as(kept.collect::<Vec<_>>().join("\n"), profile);
        let Report { verdict, cause, .. } = read.report();
        let is_fair = ["joined", "incomplete", "unfinished"].contains(&verdict.name());
        assert!(is_fair && cause.is_none(), "{len} lines less {missing:?}: {:#?}", read.report());
    }
}

#[test]
fn a_missed_packet_that_shows_only_later_is_never_blamed_on_the_client() {
    for profile in ERAS {
        let mut log = login(profile);
        // This client's acks lag, so they do not show which of the server's packets exist.
        let mut first_feedback = None;
        for transit in log[4..9].iter_mut().filter(|transit| transit.sender == Side::Client) {
            edit(transit, profile, |packet| {
                packet.header.feedback = *first_feedback.get_or_insert(packet.header.feedback);
                packet.records.to_mut().retain(|record| matches!(record, Record::Bunch(_)));
            });
        }
        let text = transcript(&log[..12]);
        let lines: Vec<&str> = text.lines().collect();
        // Lines 5 and 7 hold Challenge and Welcome.
        for missing in [&[5][..], &[7], &[5, 7]] {
            assert_no_blame(&lines, missing, profile.parse().unwrap());
        }
    }
}

#[test]
fn a_join_before_welcome_is_blamed_once_the_server_shows_no_gap() {
    for profile in ERAS {
        let mut net = network(profile);
        net.servers[0].answers = false;
        net.run_for(secs(0.5));
        net.clients[0].client.send_message(&Message::Join.into()).unwrap();
        net.run_for(secs(1.0));
        assert_eq!(read(pcapng(net.transits())).report().verdict.name(), "out_of_order");
    }
}

/// Adds `shift` to each reliable number of `side`, and gives the first as it was and as it is.
fn renumber(log: &mut [Transit], profile: &str, side: Side, shift: i32) -> (String, String) {
    let mut first = None;
    for transit in log.iter_mut().filter(|transit| transit.sender == side) {
        edit(transit, profile, |packet| {
            for record in packet.records.to_mut() {
                if let Record::Bunch(bunch) = record
                    && let Some(seq) = &mut bunch.reliable
                {
                    first.get_or_insert((seq.to_string(), seq.offset(shift).to_string()));
                    *seq = seq.offset(shift);
                }
            }
        });
    }
    first.unwrap()
}

#[test]
fn a_first_reliable_number_that_is_not_the_cookies_is_the_cause() {
    for profile in ERAS.into_iter().chain(["4.15", "5.1", "4.22,handler-bits=1"]) {
        let log = login(profile);
        let hello = if profile == "4.15" { 3 } else { 4 };
        for shift in [1, 100, 400, -1, -300] {
            for (side, len, awaited) in [
                (Side::Client, hello + 1, "the client's Hello"),
                (Side::Server, hello + 2, "the server's Challenge"),
            ] {
                let mut log = log[..len].to_vec();
                let (expected, found) = renumber(&mut log, profile, side, shift);
                let read = read(pcapng(&log));
                let report = read.report();
                assert_eq!(report.cause, Some(Cause::WrongReliableSequence), "{report:#?}");
                assert!(
                    matches!(report.verdict, Verdict::Unfinished { awaited: it, .. } if it == awaited)
                );
                let words = format!(
                    "the {side}'s first reliable sequence number is {found}, but the cookie sets {expected},"
                );
                assert!(report.text.contains(&words), "{}", report.text);
                assert_eq!(read.notices, []);
            }
        }
    }
}

proptest! {
    #![proptest_config(strategy::seeded(200))]

    #[test]
    fn a_login_that_has_only_begun_is_not_misnumbered_under_any_profile(
        profile in strategy::from_generator(generate::clear_profile),
        len in 5..=6_usize,
    ) {
        let read = read(pcapng(&login(&profile.to_string())[..len]));
        prop_assert!(read.reports.iter().all(|it| it.cause.is_none()), "{:?}", read.reports);
    }
}

#[test]
fn a_game_that_ignores_the_cookies_numbers_has_no_cause() {
    for profile in ERAS {
        let mut log = login(profile);
        renumber(&mut log, profile, Side::Client, 77);
        renumber(&mut log, profile, Side::Server, 77);
        for len in 6..=10 {
            assert_eq!(read(pcapng(&log[..len])).report().cause, None, "{profile} {len}");
        }
        assert_eq!(read(pcapng(&log)).report().verdict, Verdict::Joined);
    }
}

#[test]
fn an_echo_is_the_cause_of_no_answer() {
    for profile in ERAS.into_iter().chain(["5.1,handshake=v2", "4.24,client-prefix=8"]) {
        let with_echo = |mut initial: Transit| {
            // Ports must not be what tells the client.
            initial.server.set_port(65_000);
            let mut echo = initial.clone();
            (echo.sender, echo.time) = (Side::Server, echo.time + secs(0.001));
            [initial, echo]
        };
        let log: Vec<_> = handshakes::unanswered(profile).into_iter().flat_map(with_echo).collect();
        let client = read(pcapng(&log)).report().client;
        assert_eq!(client, Some(log[0].client));
        for file in [pcapng(&log), transcript(&log).into()] {
            let read = read(file);
            let report = read.report();
            assert_eq!((&report.verdict, report.cause), (&Verdict::NoAnswer, Some(Cause::Echo)));
            assert_eq!(report.engine.changes(), profile.parse::<Profile>().unwrap().changes());
            assert!(report.text.contains("reachable") && report.chart[1].what == "echo");
        }
    }
}

/// A packet with the handler flag set and these bytes, sent `delay` seconds after the handshake.
fn flagged(log: &[Transit], profile: &str, sender: Side, delay: f64, body: &[u8]) -> Transit {
    let mut transit = log[4].clone();
    let cx = Context::new(profile.parse().unwrap(), sender);
    let ids = Prefix::decode(&transit.bytes, &cx).unwrap().1.ids;
    let mut bits = BitBuf::repeat(true, 1);
    bits.extend(BitBuf::from_slice(body));
    (transit.sender, transit.time, transit.bytes) = (sender, log[3].time + secs(delay), Vec::new());
    Datagram::Opaque(Opaque::new(ids, bits)).encode(&cx, &mut transit.bytes).unwrap();
    transit
}

fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    InsecureRng::new(seed).fill(&mut bytes);
    bytes
}

#[test]
fn a_handlers_own_packets_are_not_taken_for_encryption() {
    for era in ERAS {
        let profile = &format!("{era},handler-bits=1");
        let log = login(profile);
        for (ticket, sends) in [(b"14000000AB".repeat(40), 1), (noise(240, 1), 4)] {
            let own = |delay: f64| flagged(&log, profile, Side::Client, delay, &ticket);
            let resent: Vec<_> = (0..sends).map(|count| own(2.0 * f64::from(count))).collect();
            let unanswered = read(pcapng(log[..4].iter().chain(&resent)));
            let report = unanswered.report();
            assert_eq!(
                report.text,
                "unfinished: the capture ends before the server's answer in a handler's exchange"
            );
            assert_eq!(report.engine.changes(), ["handler-bits=1"]);
            assert_eq!(
                (&*report.chart[4].what, report.chart[4].count),
                ("a handler's own packet", sends)
            );

            let exchange = [own(0.0), flagged(&log, profile, Side::Server, 0.01, &[1, 1])];
            let answered = read(pcapng(log[..4].iter().chain(&exchange).chain(&log[4..])));
            let report = answered.report();
            assert_eq!(report.verdict, Verdict::Joined);
            assert!(report.chart[4..6].iter().all(|step| step.what == "a handler's own packet"));
        }
    }
}

#[test]
fn packets_that_are_encrypted_from_the_first_stay_encrypted() {
    for era in ERAS {
        let profile = &format!("{era},handler-bits=1");
        let log = login(profile);
        for sides in [&[Side::Client][..], &[Side::Client, Side::Server]] {
            let packet = |count: usize| {
                let sender = sides[count % sides.len()];
                flagged(&log, profile, sender, 0.2 * count as f64, &noise(48, count as u64))
            };
            let packets: Vec<_> = (0..12).map(packet).collect();
            let read = read(pcapng(log[..4].iter().chain(&packets)));
            assert_eq!(read.report().verdict, Verdict::Encrypted);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn a_real_login_that_lacks_any_one_datagram_blames_nobody() {
    let text = String::from_utf8(shared("real/5.7-lyra.hex")).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
    for missing in 0..24 {
        let kept = [&lines[..missing], &lines[missing + 1..]].concat();
        for len in (5..24).chain([kept.len()]) {
            let read = read_as(kept[..len].join("\n"), "5.7".parse().unwrap());
            let name = read.report().verdict.name();
            // A transcript has no times, so one that stops while the map loads shows a stall.
            let is_fair = ["joined", "incomplete"].contains(&name)
                || (len < kept.len() && ["unfinished", "stalled_loading"].contains(&name));
            assert!(is_fair && read.report().cause.is_none(), "{len} lines less {missing}: {name}");
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_logins_from_the_field_get_their_causes() {
    let misnumbered = Some(Cause::WrongReliableSequence);
    for (name, verdict, cause, words) in [
        ("hello-old-reliable-sequence", "unfinished", misnumbered, "the client's first"),
        ("hello-wrong-reliable-sequence", "unfinished", misnumbered, "the client's first"),
        ("challenge-old-reliable-sequence", "unfinished", misnumbered, "the server's first"),
        ("challenge-wrong-reliable-sequence", "unfinished", misnumbered, "the server's first"),
        ("echo-listener", "no_answer", Some(Cause::Echo), "reachable"),
        ("handler-own-packets-unanswered", "unfinished", None, "handler's exchange"),
        ("handler-own-packets", "joined", None, "Join"),
    ] {
        let read = read(shared(&format!("cases/{name}.pcap")));
        let report = read.report();
        assert_eq!((report.verdict.name(), report.cause), (verdict, cause), "{name}");
        assert!(report.text.contains(words) && read.notices.is_empty(), "{report:#?}");
        assert!(report.chart.iter().all(|step| !step.what.contains("encrypted")), "{name}");
    }
}
