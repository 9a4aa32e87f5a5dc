//! Pacing: the rate, the burst, and who goes first.

use std::num::NonZeroU32;

use crate::*;

fn rate(bytes_per_second: u32) -> Pacing {
    Pacing::Rate(NonZeroU32::new(bytes_per_second).unwrap())
}

/// A joined pair with the defaults and an empty log.
fn paced(profile: Profile, netspeed: Option<i32>) -> (Net, ConnectionId) {
    let mut net = pair_with(profile, |client, server| {
        *client = ClientConfig::new(profile, NetworkVersion(1));
        *server = ServerConfig::new(profile, NetworkVersion(1));
        client.rate = netspeed.unwrap_or(client.rate);
    });
    let id = join(&mut net);
    net.run_for(secs(1.0));
    net.log = Some(Vec::new());
    (net, id)
}

/// Runs while `send` keeps a send queue full.
fn flood<M: Middlebox>(net: &mut Net<M>, seconds: f64, mut send: impl FnMut(&mut Net<M>) -> bool) {
    net.run_until(secs(seconds), |net| {
        while send(net) {}
        false
    });
}

/// The fewest and the most bytes that `sender` sent in any whole second of the log.
fn bytes_per_second<M>(net: &Net<M>, sender: Side) -> (f64, f64) {
    let sent = Vec::from_iter(net.transits().iter().filter(|transit| transit.sender == sender));
    // The extremes are in the windows that begin with a datagram, or just after one.
    let starts = sent.iter().flat_map(|first| [first.time, first.time + Duration::from_nanos(1)]);
    let sums = starts.filter(|&start| start + secs(1.0) <= net.now()).map(|start| {
        let from = sent.partition_point(|transit| transit.time < start);
        let to = sent.partition_point(|transit| transit.time < start + secs(1.0));
        sent[from..to].iter().map(|transit| transit.bytes.len() as f64).sum()
    });
    sums.fold((f64::MAX, 0.0), |(fewest, most), sum| (fewest.min(sum), most.max(sum)))
}

#[track_caller]
fn assert_rate<M>(net: &Net<M>, sender: Side, expected: f64) {
    let (fewest, most) = bytes_per_second(net, sender);
    assert!(
        fewest >= 0.9 * expected && most <= 1.1 * expected,
        "{fewest} to {most} for {expected}"
    );
}

// Rules: Q4 Q5
#[test]
fn a_paced_sender_stays_within_a_tenth_of_its_rate_over_any_second() {
    for (limit, len) in [(3000, 30), (10_000, 900), (15_000, 5000), (100_000, 16), (500_000, 900)] {
        for loss in [0.0, 0.05] {
            let (mut net, id) = paced(profile("5.3"), None);
            net.conditions.loss = loss;
            server(&mut net).set_pacing(id, rate(limit)).unwrap();
            let bunches = [
                WholeBunch::reliable(ChannelIndex::VOICE, payload(len, 0)),
                WholeBunch::unreliable(ChannelIndex::VOICE, payload(len.min(900), 0)),
            ];
            let mut turn = bunches.iter().cycle();
            flood(&mut net, 2.2, |net| {
                let has_room = server(net).info(id).unwrap().send_bytes < 3 * limit as usize / 2;
                has_room && (0..2).any(|_| server(net).send(id, turn.next().unwrap()).is_ok())
            });
            assert_rate(&net, Side::Server, limit.into());
        }
    }
}

// Rules: Q4
#[test]
fn both_ends_keep_to_netspeed() {
    let bunch = WholeBunch::reliable(ChannelIndex::VOICE, payload(500, 0));
    // The server grants 100,000 at most, and the client is never told.
    for (asked, granted) in [(20_000, 20_000), (150_000, 100_000)] {
        let (mut net, id) = paced(profile("5.3"), Some(asked));
        flood(&mut net, 2.0, |net| server(net).send(id, &bunch).is_ok());
        assert_rate(&net, Side::Server, granted.into());
        let (mut net, _) = paced(profile("5.3"), Some(asked));
        flood(&mut net, 2.0, |net| client(net).send(&bunch).is_ok());
        assert_rate(&net, Side::Client, asked.into());
    }
}

// Rules: Q5
#[test]
fn framing_counts_against_the_rate() {
    let (mut net, id) = paced(profile("5.3,server-prefix=64,server-suffix=64"), Some(20_000));
    let bunch = WholeBunch::reliable(ChannelIndex::VOICE, payload(500, 0));
    flood(&mut net, 2.0, |net| server(net).send(id, &bunch).is_ok());
    assert_rate(&net, Side::Server, 20_000.0);
}

// Rules: Q4
#[test]
fn turning_pacing_off_lets_the_backlog_go() {
    let (mut net, id) = paced(profile("5.3"), Some(2000));
    (0..100).for_each(|place| server(&mut net).send(id, &nth_actor(900, place)).unwrap());
    net.run_for(secs(0.1));
    assert_eq!(received(&net).len(), 1);
    server(&mut net).set_pacing(id, Pacing::Off).unwrap();
    net.run_for(secs(0.01));
    assert!(received(&net).into_iter().eq((0..100).map(|place| nth_actor(900, place))));
}

// Rules: Q6
#[test]
fn acks_and_the_control_channel_never_wait_behind_data() {
    let (mut net, id) = paced(profile("5.3"), Some(2000));
    let empty = WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::new());
    for bulk in [WholeBunch::unreliable(ChannelIndex::VOICE, payload(900, 0)), empty.clone()] {
        flood(&mut net, 0.1, |net| server(net).send(id, &bulk).is_ok());
    }
    server(&mut net).send_message(id, &debug_text("urgent")).unwrap();
    let receipt = client(&mut net).send_tracked(&empty).unwrap();
    net.run_for(secs(0.01));
    let events = &net.clients[0].events;
    assert!(has!(events, ClientEvent::Message { message: Box::new(debug_text("urgent")) }));
    assert!(has!(events, ClientEvent::Delivered { id: receipt }));
}

// Rules: Q6
#[test]
fn a_flood_of_acks_does_not_starve_the_data() {
    let (mut net, id) = paced(profile("5.3"), Some(5000));
    client(&mut net).set_pacing(Pacing::Off).unwrap();
    (0..20).for_each(|place| server(&mut net).send(id, &nth_actor(900, place)).unwrap());
    // A thousand acks a second are over twice the rate by themselves.
    for _ in 0..2000 {
        client(&mut net).send(&WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::new())).unwrap();
        net.run_for(secs(0.001));
    }
    assert!((5..=6).contains(&received(&net).len()), "{}", received(&net).len());
}

// Rules: Q7
#[test]
fn channels_share_the_rate_in_bytes() {
    let (mut net, id) = paced(profile("5.3"), Some(50_000));
    let send = |net: &mut Net, channel, len, count| {
        for place in 0..count {
            let mut bunch = nth_actor(len, place);
            bunch.channel = ChannelIndex(channel);
            server(net).send(id, &bunch).unwrap();
        }
    };
    send(&mut net, 3, 900, 250);
    net.run_for(secs(0.5));
    net.clients[0].events.clear();
    // Neither the earlier start nor the larger bunches earn a channel more.
    send(&mut net, 4, 300, 250);
    send(&mut net, 5, 5000, 30);
    net.run_for(secs(3.0));
    for channel in 3..6 {
        let bunches = received(&net).into_iter().filter(|bunch| bunch.channel.0 == channel);
        let bytes: usize = bunches.map(|bunch| bunch.payload.len() / 8).sum();
        assert!((45_000..=51_000).contains(&bytes), "{bytes} bytes on channel {channel}");
    }
}

// Rules: Q7
#[test]
fn the_fragments_of_an_unreliable_bunch_stay_together() {
    let (mut net, id) = paced(profile("5.3"), Some(4000));
    let large = WholeBunch::unreliable(ChannelIndex::VOICE, payload(3000, 1));
    for place in 0..3 {
        server(&mut net).send(id, &large).unwrap();
        server(&mut net).send(id, &nth_actor(900, place)).unwrap();
        net.run_for(secs(0.9));
    }
    net.run_for(secs(2.0));
    assert_eq!(received(&net).iter().filter(|&bunch| *bunch == large).count(), 3);
}

// Rules: Q8
#[test]
fn all_that_was_queued_arrives_before_the_close() {
    for (profile, loss) in eras().zip([0.0, 0.05].into_iter().cycle()) {
        let (mut net, id) = paced(profile, None);
        net.conditions.delay = secs(0.05)..=secs(0.1);
        net.conditions.loss = loss;
        (0..200).for_each(|place| server(&mut net).send(id, &nth_actor(900, place)).unwrap());
        server(&mut net).close(id).unwrap();
        net.run_until(secs(40.0), |net| server(net).connections() == 0);
        net.run_for(secs(0.2));
        assert!(received(&net).into_iter().eq((0..200).map(|place| nth_actor(900, place))));
        assert_eq!(net.clients[0].ending(), Some(&EndReason::Peer(None)), "{profile}");
        let last = server_events(&net).pop();
        assert!(matches!(last, Some(ServerEvent::Drained { complete: true, .. })), "{profile}");
    }
}

// Rules: Q8
#[test]
fn a_paced_close_ends_when_acks_stop_or_after_a_minute() {
    for (loss, lasts) in [(1.0, 12.0..12.1), (0.0, 60.0..72.0)] {
        let (mut net, id) = paced(profile("5.3"), Some(2000));
        net.conditions.loss = loss;
        (0..199).for_each(|place| server(&mut net).send(id, &nth_actor(900, place)).unwrap());
        let waiting = WholeBunch::unreliable(ACTOR, payload(1, 1));
        let receipt = server(&mut net).send_tracked(id, &waiting).unwrap();
        server(&mut net).close(id).unwrap();
        let start = net.now();
        net.run_until(secs(200.0), |net| server(net).connections() == 0);
        let lasted = (net.now() - start).as_secs_f64();
        net.run_for(secs(0.0));
        assert!(lasts.contains(&lasted), "{lasted}");
        assert!(has!(server_events(&net), ServerEvent::Lost { id: receipt }));
    }
}
