use uewire_proto::observer::{Observation, Observer};

use crate::*;

fn watch<'a>(
    transits: impl IntoIterator<Item = &'a Transit>,
    profile: Profile,
) -> Vec<Observation> {
    let (mut observer, mut seen) = (Observer::new(profile), Vec::new());
    transits
        .into_iter()
        .for_each(|transit| observer.handle(transit.sender, &decode(transit, profile), &mut seen));
    seen
}

fn summary(seen: &[Observation]) -> String {
    let words = seen.iter().flat_map(|observation| match observation {
        Observation::Bunch { messages: Some(Ok(_)), .. } => {
            observation.messages().iter().map(|message| message.body.name().into()).collect()
        }
        Observation::Bunch { bunch, .. } => vec![format!("{}B", bunch.payload.len() / 8)],
        Observation::Gap(_, _, count) => vec![format!("gap{count}")],
        Observation::Resent(_) => vec![],
        other => vec![format!("{other:?}")],
    });
    words.collect::<Vec<_>>().join(" ")
}

// Rules: O2
#[test]
fn messages_in_pieces_twice_or_out_of_order_are_shown_once_and_whole() {
    for profile in eras().skip(1) {
        for seed in 0..40 {
            let mut net = Network::pair(profile, seed).unwrap();
            client(&mut net).travel(
                &format!("127.0.0.1?Name={}", "n".repeat(3000)),
                codec::url::TravelType::Absolute,
            );
            net.conditions = Conditions::lossy(0.3);
            join(&mut net);
            let expected = "Connected Hello Challenge Login Welcome Netspeed Join";
            assert_eq!(
                summary(&watch(net.transits(), profile)),
                expected,
                "at the senders, {profile} seed {seed}"
            );
            let arrived = net
                .transits()
                .iter()
                .filter(|transit| !transit.lost)
                .flat_map(|transit| [transit, transit]);
            assert_eq!(
                summary(&watch(arrived, profile)),
                expected,
                "behind the loss, {profile} seed {seed}"
            );
        }
    }
}

fn streamed(profile: Profile) -> Vec<Transit> {
    let (mut net, id) = joined_unpaced(profile);
    net.log = Some(Vec::new());
    for (seed, len) in [1, 2000, 3, 4].into_iter().enumerate() {
        let bunch = if seed == 0 {
            actor(len, seed)
        } else {
            WholeBunch::reliable(ACTOR, payload(len, seed))
        };
        server(&mut net).send(id, &bunch).unwrap();
        net.run_for(secs(0.05));
    }
    net.log.unwrap()
}

// Rules: O1
#[test]
fn an_observer_may_start_in_the_middle_of_a_split_bunch() {
    for profile in eras() {
        let log = streamed(profile);
        assert_eq!(summary(&watch(&log, profile)), "1B 2000B 3B 4B");
        assert_eq!(summary(&watch(&log[3..], profile)), "3B 4B");
    }
}

// Rules: O3 O4
#[test]
fn a_gap_that_the_peer_has_acked_is_reported_and_passed() {
    for profile in eras() {
        let mut log = streamed(profile);
        let third = log
            .iter()
            .rposition(|transit| {
                packet_in(transit, profile)
                    .unwrap()
                    .bunches()
                    .any(|bunch| bunch.payload.len() == 24)
            })
            .unwrap();
        let late = log.remove(third);
        assert_eq!(summary(&watch(&log, profile)), "1B 2000B gap1 4B");
        assert_eq!(
            summary(&watch(log.iter().chain([&late, &late]), profile)),
            "1B 2000B gap1 4B 3B"
        );

        log.retain(|transit| transit.sender == Side::Server);
        let (mut observer, mut seen) = (Observer::new(profile), Vec::new());
        log.iter().for_each(|transit| {
            observer.handle(transit.sender, &decode(transit, profile), &mut seen)
        });
        assert_eq!(summary(&seen), "1B 2000B", "with no ack in sight, a resend may still come");
        observer.finish(Side::Server, &mut seen);
        assert_eq!(summary(&seen), "1B 2000B gap1 4B");
    }
}

// Rules: O5
#[test]
fn a_restart_continues_and_a_new_handshake_begins_afresh() {
    let profile = profile("4.26");
    let (mut net, _) = joined(profile);
    net.move_client(0, "127.0.0.1:6".parse().unwrap());
    client(&mut net).send_message(&debug_text("moved")).unwrap();
    net.run_for(secs(12.0));
    client(&mut net).connect(Network::SERVER);
    join(&mut net);
    let login = "Connected Hello Challenge Login Welcome Netspeed Join";
    assert_eq!(summary(&watch(net.transits(), profile)), format!("{login} DebugText {login}"));
}

// Rules: O5
#[test]
fn an_ack_that_is_first_seen_after_the_data_begins_nothing() {
    let profile = profile("4.26");
    let (mut net, _) = joined(profile);
    let (handshake, data) = net.transits().split_at(4);
    let late = data[..2].iter().chain(&handshake[3..]).chain(&data[2..]);
    assert_eq!(summary(&watch(late, profile)), "Hello Challenge Login Welcome Netspeed Join");

    // Nor does the ack of a restart, but that of another connection does.
    net.run_for(secs(100.0));
    net.log = Some(Vec::new());
    net.move_client(0, "127.0.0.1:6".parse().unwrap());
    net.run_for(secs(1.0));
    assert!(story(&net, profile).ends_with("restart_response ack"));
    assert_eq!(summary(&watch(net.transits(), profile)), "");
    net.log.as_mut().unwrap().truncate(1);
    client(&mut net).connect(Network::SERVER);
    join(&mut net);
    assert!(summary(&watch(net.transits(), profile)).contains("Connected Hello"));
}
