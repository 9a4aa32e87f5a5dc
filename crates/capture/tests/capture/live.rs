//! Input that comes a datagram at a time, with pauses.

use uewire_capture::explain::Verdict;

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
            // A first packet behind a wrapper takes a second to believe.
            assert!(
                rows >= 1 || (frame == 1 && profile.contains("suffix")),
                "{profile}: frame {frame}"
            );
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
