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
