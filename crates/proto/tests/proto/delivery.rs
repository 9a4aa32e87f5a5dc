//! Delivery at the edges: stale updates, outages at the close, and a server under many heavy clients.

use std::net::SocketAddr;

use crate::memory::heap_of;
use crate::raw_peer::RawPeer;
use crate::*;

/// An update that says when it was sent.
fn stamped(channel: ChannelIndex, now: Instant, len: usize) -> WholeBunch {
    let mut bytes = (Duration::from(now).as_micros() as u64).to_le_bytes().to_vec();
    bytes.resize(len, 0);
    WholeBunch::unreliable(channel, BitBuf::from_vec(bytes))
}

fn sent_at(bunch: &WholeBunch) -> Instant {
    let micros = u64::from_le_bytes(bunch.payload.as_raw_slice()[..8].try_into().unwrap());
    Duration::from_micros(micros).into()
}

// Rules: Q9
#[test]
fn updates_that_outrun_the_rate_arrive_fresh_and_the_rest_are_reported() {
    // The release's rate, the size of an update, and whether reliable data competes on another channel.
    for (release, rate, len, competes) in
        [("4.22", 10_000, 150, false), ("5.3", 100_000, 2500, false), ("5.3", 100_000, 500, true)]
    {
        let (mut net, id) = joined(profile(release));
        net.log = None;
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        let period = secs(len as f64 / (1.5 * f64::from(rate)));
        let (mut sent, mut arrived, mut oldest) = (0, 0, Duration::ZERO);
        let end = net.now() + secs(10.0);
        while net.now() < end + secs(1.0) {
            if net.now() < end {
                let update = stamped(ChannelIndex::VOICE, net.now(), len);
                server(&mut net).send_tracked(id, &update).unwrap();
                sent += 1;
                if competes {
                    _ = server(&mut net).send(id, &nth_actor(len, 1));
                }
            }
            net.run_for(period);
            for bunch in received(&net).iter().filter(|bunch| !bunch.reliable) {
                oldest = oldest.max(net.now() - sent_at(bunch));
                arrived += 1;
            }
            net.clients[0].events.clear();
        }
        assert!(oldest < secs(0.5), "{release}: {oldest:?}");
        // The updates get their share of the rate, less the headers.
        let share = if competes { 1.0 / 3.0 } else { 2.0 / 3.0 };
        assert!(f64::from(arrived) > 0.85 * share * f64::from(sent), "{arrived} of {sent}");

        let (mut expired, mut lost) = (0, 0);
        for event in server_events(&net) {
            match event {
                ServerEvent::Expired { bunches, .. } => expired += bunches,
                ServerEvent::Lost { .. } => lost += 1,
                _ => {}
            }
        }
        assert_eq!([expired, lost], [sent - arrived; 2], "{release}");
    }
}

// Rules: Q7
#[test]
fn what_the_rate_has_room_for_goes_in_the_order_of_the_calls() {
    let (mut net, id) = joined(profile("5.3"));
    let channels = [5, 5, 4, 3, 4, 5, 3, 3].map(ChannelIndex);
    let mut opened = Vec::new();
    for channel in channels {
        let mut bunch = WholeBunch::opening(channel, ChannelKind::Actor, payload(300, 0));
        bunch.open = !opened.contains(&channel);
        opened.push(channel);
        server(&mut net).send(id, &bunch).unwrap();
    }
    net.run_for(secs(0.01));
    assert!(received(&net).iter().map(|bunch| bunch.channel).eq(channels));
}

// Rules: E4
#[test]
fn a_failure_and_the_close_outlast_an_outage_of_10_s() {
    for (profile, outage) in eras().flat_map(|profile| [1.1, 2.1, 10.0].map(|it| (profile, it))) {
        let (mut net, id) = joined(profile);
        server(&mut net).refuse(id, "Banned").unwrap();
        net.conditions.loss = 1.0;
        net.run_for(secs(outage));
        net.conditions.loss = 0.0;
        net.run_for(secs(1.0));
        assert_eq!(
            net.clients[0].ending(),
            Some(&EndReason::Refused("Banned".into())),
            "{profile}"
        );
        assert_eq!(server(&mut net).connections(), 0);
    }
}

// Rules: R19
#[test]
fn a_client_acks_an_actors_close_only_when_its_own_calls_are_through() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        net.run_for(secs(0.1));
        // These take several round trips at the client's rate, and the first copies are lost.
        (1..=30).for_each(|place| client(&mut net).send(&nth_actor(900, place)).unwrap());
        net.conditions.loss = 1.0;
        net.run_for(secs(0.001));
        net.conditions.loss = 0.0;
        let closing = WholeBunch::closing(ACTOR, codec::bunch::CloseReason::DESTROYED);
        let receipt = server(&mut net).send_tracked(id, &closing).unwrap();
        net.run_for(secs(10.0));

        let events = server_events(&net);
        let acked = events.iter().position(|it| is!(*it, ServerEvent::Delivered { id: receipt }));
        let calls =
            events[..acked.unwrap()].iter().filter(|it| matches!(it, ServerEvent::Bunch(_)));
        assert_eq!(calls.count(), 30, "{profile}");
    }
}

// Rules: E14
#[test]
fn a_call_that_crosses_its_actors_close_does_not_hold_up_the_ending() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        net.run_for(secs(0.1));
        net.clients[0].events.clear();
        client(&mut net).send(&nth_actor(8, 1)).unwrap();
        let closing = WholeBunch::closing(ACTOR, codec::bunch::CloseReason::DESTROYED);
        server(&mut net).send(id, &closing).unwrap();
        // The last words take several packets, and the first shares one with the close.
        let words = (0..4).map(|_| WholeBunch::reliable(ChannelIndex::VOICE, payload(400, 0)));
        words.for_each(|bunch| server(&mut net).send(id, &bunch).unwrap());
        server(&mut net).close(id).unwrap();
        net.run_for(secs(2.5));

        assert_eq!(received(&net).len(), 5, "{profile}");
        assert_eq!(net.clients[0].ending(), Some(&EndReason::Peer(None)), "{profile}");
    }
}

// Rules: R3
#[test]
fn a_connection_holds_under_128_kib_before_welcome() {
    // Bunches wait behind a gap on both channels, or whole packets wait for one that never comes.
    for (skips_packet, len) in [(false, 900), (false, 0), (true, 520), (true, 0)] {
        let mut net = pair(profile("5.7"));
        net.servers[0].answers = false;
        net.run_for(secs(0.1));
        let mut peer = RawPeer::take_over(&net);
        let before = heap_of(peer.server.clone());
        if skips_packet {
            peer.datagram(&[]);
        }
        let _lost = [0, 1].map(|channel| peer.reliable(channel, BitBuf::new()));
        let mut most = 0;
        for channel in (0..1000).map(|count| count % 2) {
            let bunch = peer.reliable(channel, payload(len, 0));
            peer.send(&[bunch]);
            most = most.max(heap_of(peer.server.clone()).saturating_sub(before));
        }
        assert!((64 << 10..126 << 10).contains(&most), "{most} bytes");
    }
}

// Rules: R3
#[test]
fn a_login_of_60_kb_gets_through_20_percent_loss() {
    for seed in 0..5 {
        let mut net = Network::pair(profile("5.3"), seed).unwrap();
        let url = format!("127.0.0.1?Ticket={}", "x".repeat(60_000));
        client(&mut net).travel(&url, codec::url::TravelType::Absolute);
        net.conditions = Conditions::lossy(0.2);
        join(&mut net);
    }
}

// Rules: E13
#[test]
fn past_its_budget_a_server_ends_the_heaviest_and_keeps_the_honest() {
    const BUDGET: usize = 2 << 20;
    let profile = profile("5.3");
    let mut net = pair_with(profile, |_, server| server.memory_bytes = BUDGET);
    let honest = join(&mut net);
    net.log = None;
    for number in 1..=12 {
        let config = ClientConfig::new(profile, NetworkVersion(1));
        let mut client = Client::new(config, &mut InsecureRng::new(number.into())).unwrap();
        client.connect(Network::SERVER);
        net.add_client(SocketAddr::from(([127, 0, 0, 9], number)), Bot::new(client));
        net.run_for(secs(0.1));
        // Each opens more channels than the one before, and the server must keep them all.
        let client = &mut net.clients[usize::from(number)].client;
        client.set_pacing(Pacing::Off).unwrap();
        for channel in (2..200 * u32::from(number)).map(ChannelIndex) {
            client
                .send(&WholeBunch::opening(channel, ChannelKind::DATA_STREAM, BitBuf::new()))
                .unwrap();
        }
        net.run_for(secs(0.1));
        net.servers[0].events.retain(|(_, event)| !matches!(event, ServerEvent::Bunch(_)));
        assert!(server(&mut net).memory_bytes() <= BUDGET);
    }
    let ended =
        server_events(&net).into_iter().filter(|it| matches!(it, ServerEvent::Closed { .. }));
    let ended = Vec::from_iter(ended);
    assert!(ended.len() >= 2, "{ended:?}");
    assert!(ended.iter().all(|it| is!(*it, ServerEvent::Closed { reason: EndReason::OverBudget })));
    // The honest one and the lightest of the others stay.
    let first = net.servers[0].events.iter().filter(|it| it.1 == ServerEvent::Joined).take(4);
    assert!(first.clone().all(|(id, _)| net.servers[0].players().contains(id)));
    assert_eq!(net.servers[0].players()[0], honest);

    // What is counted covers what is allocated, but for the endpoint's own buffers and events.
    let counted = server(&mut net).memory_bytes();
    let heap = heap_of(net.servers.remove(0).server);
    assert!((counted / 2..counted + (512 << 10)).contains(&heap), "{heap} against {counted}");
}
