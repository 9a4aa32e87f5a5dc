//! Input that comes a datagram at a time, with pauses.

use uewire_capture::explain::Verdict;
use uewire_codec::{Context, Datagram};

use crate::*;

#[test]
fn k11_rows_come_within_two_ticks_and_the_dialect_catches_up() {
    for profile in ["4.21", "5.7", "4.22,handler-bits=1,reliable-bits=12", "5.1,client-suffix=16"] {
        let log = login(profile);
        let mut decoder = Decoder::new(Options::default());
        let mut explainer = Explainer::default();
        let mut names = Vec::new();
        let mut reports = Vec::new();
        for (frame, transit) in (1..).zip(&log) {
            let mut rows = 0;
            let mut sink = |output: Output<'_>| {
                reports.extend(explainer.handle(&output));
                if let Output::Row(row) = output {
                    rows += 1;
                    names.extend(row.messages().map(|message| message.body.name()));
                }
                Ok::<(), ()>(())
            };
            let captured =
                Captured::new(frame, None, Route::From(transit.sender), transit.bytes.clone());
            decoder.push(captured, &mut sink).unwrap();
            decoder.handle_tick(&mut sink).unwrap();
            decoder.handle_tick(&mut sink).unwrap();
            assert_eq!(rows, 1, "{profile}: frame {frame}");
        }
        assert_eq!(names.join(" "), LOGIN, "{profile}");

        assert!(explainer.poll().is_empty());
        let [report] = <[Report; 1]>::try_from(explainer.poll()).unwrap();
        assert!(report.provisional && report.verdict == Verdict::Joined && !report.guess);
        let mut sink = |output: Output<'_>| {
            reports.extend(explainer.handle(&output));
            Ok::<(), ()>(())
        };
        decoder.finish(&mut sink).unwrap();
        assert_eq!(reports, []);
    }
}

/// For each datagram, the frames of the rows that `push_now` gives at it.
fn frames_given_now(log: &[Transit], options: Options, recognition: Recognition) -> Vec<Vec<u64>> {
    let mut decoder = Decoder::new(options);
    let file = pcapng(log);
    let given = Reader::new(&file[..]).unwrap().map(|captured| {
        let mut frames = Vec::new();
        let mut sink = |output: Output<'_>| {
            if let Output::Row(row) = output {
                assert!(row.datagram.is_ok());
                frames.push(row.captured.frame);
            }
            Ok::<(), ()>(())
        };
        decoder.push_now(captured.unwrap(), recognition, &mut sink).unwrap();
        frames
    });
    given.collect()
}

fn each_at_once(log: &[Transit]) -> Vec<Vec<u64>> {
    (1..=log.len() as u64).map(|frame| vec![frame]).collect()
}

fn keep_alives(profile: &str) -> Vec<Transit> {
    let mut net = network(profile);
    net.run_for(secs(4.0));
    net.log.unwrap().split_off(20)
}

#[test]
fn push_now_gives_each_row_of_a_login_at_once() {
    for log in ERAS.map(login) {
        let given = frames_given_now(&log, Options::default(), Recognition::Automatic);
        assert_eq!(given, each_at_once(&log));
    }
}

#[test]
fn push_now_keeps_the_evidence_of_flows_that_take_turns() {
    let mut other = keep_alives("5.7");
    other.iter_mut().for_each(|transit| transit.server.set_port(9000));
    let pairs = keep_alives("4.22").into_iter().zip(other);
    let log: Vec<Transit> = pairs.flat_map(|(a, b)| [a, b]).collect();
    let given = frames_given_now(&log, Options::default(), Recognition::Automatic);
    assert!(given[0].is_empty(), "one keep-alive proves nothing");
    let mut frames = given.concat();
    frames.sort_unstable();
    assert_eq!(frames, each_at_once(&log).concat());
}

#[test]
fn a_declared_flow_in_a_named_dialect_needs_no_evidence() {
    let log = keep_alives("5.7");
    let mut options = Options::default();
    options.profile = Some("5.7".parse().unwrap());
    assert_eq!(frames_given_now(&log, options, Recognition::Declared), each_at_once(&log));
    assert!(frames_given_now(&log, options, Recognition::Automatic)[0].is_empty());
}

/// A data packet's number, or the kind of any other datagram.
fn gist(datagram: Option<&Datagram<'_>>) -> String {
    match datagram {
        Some(Datagram::Packet(packet)) => packet.header.seq.to_string(),
        Some(Datagram::Handshake(packet)) => packet.step.name().into(),
        Some(Datagram::Opaque(_)) => "opaque".into(),
        None => "undecoded".into(),
    }
}

fn gists_now(log: &[&Transit]) -> Vec<String> {
    let (mut decoder, mut gists) = (Decoder::new(Options::default()), Vec::new());
    let mut sink = |output: Output<'_>| {
        if let Output::Row(row) = output {
            gists.push(gist(row.datagram.as_ref().ok()));
        }
        Ok::<(), ()>(())
    };
    for captured in Reader::new(&pcapng(log.iter().copied())[..]).unwrap() {
        decoder.push_now(captured.unwrap(), Recognition::Automatic, &mut sink).unwrap();
    }
    gists
}

#[test]
fn the_first_data_packet_after_a_handshake_is_read_whichever_it_is() {
    let changes = [
        "handler-bits=0",
        "handler-bits=1",
        "magic=1110,handler-bits=2",
        "handler-bits=8",
        "header-bits=8",
        "handler-bits=1,header-bits=48,bunch-bits=1",
        "client-prefix=8,server-prefix=8,handler-bits=2",
        "handler-bits=1,reliable-bits=12",
    ];
    let mut wrong = Vec::new();
    for (release, change) in ["4.15", "4.21", "4.22", "5.7"]
        .into_iter()
        .flat_map(|release| changes.map(|change| (release, change)))
    {
        // 4.15 counts from 0. Between handler flags and header bits of zeros, two packets do not show where
        // such a number stands.
        if release == "4.15" && change.contains("header-bits") {
            continue;
        }
        let profile = format!("{release},{change}");
        let spoken: Profile = profile.parse().unwrap();
        let truth = |transit: &&Transit| {
            let cx = Context::new(spoken, transit.sender);
            gist(Datagram::decode(&transit.bytes, &cx).ok().as_ref())
        };
        let log = login(&profile);
        let (handshake, data) = log.split_at(if release == "4.15" { 3 } else { 4 });
        // The capture lacks the data packets before these two.
        for (skipped, first) in data.windows(2).enumerate().take(6) {
            let log: Vec<&Transit> = handshake.iter().chain(first).collect();
            let (found, expected) = (gists_now(&log), Vec::from_iter(log.iter().map(truth)));
            if found != expected {
                wrong.push(format!("{profile} less {skipped}: {found:?}, not {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn one_initial_packet_of_ue5_is_believed_behind_a_magic_header_or_framing() {
    for change in ["magic=1110", "magic=0xC0FFEE42", "client-prefix=8", "client-suffix=16"] {
        for log in ["5.1", "5.7"].map(|release| login(&format!("{release},{change}"))) {
            let given = frames_given_now(&log, Options::default(), Recognition::Automatic);
            assert_eq!(given, each_at_once(&log), "{change}");
        }
    }
}

#[test]
fn a_lone_datagram_with_a_run_of_zeros_is_left_alone() {
    // Requests of NTP: a header, three blank times, and the time of sending.
    let mut transit = login("5.7").remove(0);
    let sent = [0xed, 0x5b, 0x93, 0xc7, 0x6e, 0x29, 0xb4];
    let precisions = [0xe6, 0xe9, 0xec, 0xfa].map(|it| format!("e30004{it:x}0001000000010000"));
    for head in precisions.iter().map(|it| &it[..]).chain([
        "e30006ec",
        "23000620",
        "1b",
        "db000afa00010290",
    ]) {
        for last in 0..8 {
            transit.bytes = hex::decode(head).unwrap();
            transit.bytes.resize(40, 0);
            transit.bytes.extend(sent.into_iter().chain([1 << last]));
            assert_eq!(gists_now(&[&transit]), [""; 0], "{head}");
        }
    }
}
