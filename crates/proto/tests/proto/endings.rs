use crate::*;

fn tail<T: Clone>(events: &[T], count: usize) -> Vec<T> {
    events[events.len() - count..].to_vec()
}

// Rules: E1 E4 E9
#[test]
fn a_close_delivers_what_was_queued_and_ends_once() {
    for profile in eras() {
        let (net, id) = joined(profile);
        let mut sent = 0..;
        let mut net = net.with_middlebox(move |_: &Transit| sent.next() != Some(0));
        server(&mut net).send(id, &actor(100, 1)).unwrap();
        server(&mut net).close(id).unwrap();
        assert_eq!(
            [server(&mut net).close(id), server(&mut net).send(id, &actor(1, 1))],
            [Err(CallError::Closed); 2]
        );
        net.run_for(secs(1.0));
        assert!(matches!(
            tail(&server_events(&net), 3)[..],
            [
                ServerEvent::Joined,
                ServerEvent::Closed { reason: EndReason::Local, .. },
                ServerEvent::Drained { complete: true, .. }
            ]
        ));
        assert_eq!(
            (received(&net), net.clients[0].ending()),
            (vec![actor(100, 1)], Some(&EndReason::Peer(None)))
        );
        assert_eq!(
            (
                server(&mut net).connections(),
                client(&mut net).info(),
                client(&mut net).poll_timeout()
            ),
            (0, None, None)
        );
    }
}

// Rules: E4
#[test]
fn a_servers_linger_lasts_12_s_and_reports_what_was_lost() {
    let (net, id) = joined(profile("4.26"));
    let mut net = net.with_middlebox(|_: &Transit| false);
    let (receipt, start) = (server(&mut net).send_tracked(id, &actor(1, 1)).unwrap(), net.now());
    server(&mut net).close(id).unwrap();
    assert!(net.run_until(secs(15.0), |net| server(net).connections() == 0));
    net.run_for(secs(0.0));
    assert!(
        matches!(tail(&server_events(&net), 2)[..], [ServerEvent::Lost { id: lost, .. }, ServerEvent::Drained { complete: false, .. }] if lost == receipt)
    );
    assert_eq!(
        (net.now() - start, story(&net, profile("4.26")).ends_with("close")),
        (secs(12.0), true)
    );
}

// Rules: E8
#[test]
fn two_sides_that_close_with_data_in_flight_do_not_storm() {
    let (mut net, id) = joined(profile("4.26"));
    let voice = WholeBunch::reliable(ChannelIndex::VOICE, payload(9, 1));
    server(&mut net).send(id, &voice).unwrap();
    client(&mut net).send(&voice).unwrap();
    server(&mut net).close(id).unwrap();
    client(&mut net).close();
    net.log = Some(Vec::new());
    net.run_for(secs(3.0));
    assert!(
        net.transits().len() < 30 && server(&mut net).connections() == 0,
        "{}",
        net.transits().len()
    );
}

// Rules: E4
#[test]
fn a_late_timer_does_not_prolong_the_linger() {
    let (mut net, id) = joined(profile("4.26"));
    let (now, server, mut bytes) = (net.now(), server(&mut net), Vec::new());
    server.send(id, &actor(1, 1)).unwrap();
    server.close(id).unwrap();
    for now in [now, now + secs(15.0)] {
        server.handle_timeout(now);
        while server.poll_transmit(now, &mut bytes).is_some() {}
    }
    assert_eq!(server.connections(), 0);
}

// Rules: R4 E4
#[test]
fn a_bunch_dropped_beside_a_close_is_not_reported_delivered() {
    let (mut net, id) = joined(profile("4.26"));
    let receipt = server(&mut net)
        .send_tracked(id, &WholeBunch::unreliable(ChannelIndex::VOICE, payload(9, 1)))
        .unwrap();
    server(&mut net).close(id).unwrap();
    client(&mut net).close();
    net.run_for(secs(3.0));
    assert!(
        received(&net).is_empty() && has!(server_events(&net), ServerEvent::Lost { id: receipt })
    );
}

// Rules: E1
#[test]
fn a_close_reason_is_kept_for_the_ending() {
    let (mut net, _) = joined(profile("5.3"));
    client(&mut net)
        .send_message(&Message::CloseReason { reason: "Bye\x1b".into() }.into())
        .unwrap();
    client(&mut net).close();
    net.run_for(secs(1.0));
    assert_eq!(net.servers[0].ending().unwrap().to_string(), r#"closed by the peer: "Bye\u{1b}""#);
}

// Rules: E2 E3
#[test]
fn the_server_is_silent_until_hello_and_keep_alives_extend_no_deadline() {
    for profile in eras() {
        let mut net =
            pair(profile).with_middlebox(|transit: &Transit| names(transit, profile) != ["Hello"]);
        net.run_for(secs(60.1));
        assert!(
            net.transits().iter().all(|transit| transit.sender == Side::Client
                || handshake_in(transit, profile).is_some())
        );
        assert!(matches!(
            net.servers[0].ending(),
            Some(EndReason::Timeout { stage: Stage::Hello, silent: false, .. })
        ));
    }
}

// Rules: E3
#[test]
fn the_wait_for_join_is_longer_and_can_be_set_for_one_connection() {
    let mut net = pair(profile("4.21"));
    client(&mut net).hold_load(true);
    net.run_for(secs(179.0));
    assert_eq!((net.clients[0].ending(), net.servers[0].ending()), (None, None));

    let (mut patient, mut timers, id) =
        (net.clone(), Timers::default(), net.servers[0].events[0].0);
    timers.join = secs(1000.0);
    server(&mut patient).set_timers(id, timers).unwrap();
    patient.run_for(secs(900.0));
    client(&mut patient).hold_load(false);
    join(&mut patient);

    net.run_for(secs(2.0));
    assert!(matches!(
        net.servers[0].ending(),
        Some(EndReason::Timeout { stage: Stage::Join, missing: None, .. })
    ));
}

// Rules: E3 E10
#[test]
fn a_side_never_times_out_its_own_application() {
    let mut net =
        pair_with(profile("4.21"), |client, _| client.common.timers.stage = Duration::MAX);
    net.servers[0].answers = false;
    net.run_for(secs(1000.0));
    assert_eq!((net.clients[0].ending(), net.servers[0].ending()), (None, None));
}

// Rules: E6
#[test]
fn an_application_that_does_not_poll_holds_the_peer_back() {
    let mut net = pair_with(profile("4.26"), |client, _| client.common.limits.events = 10);
    let id = join(&mut net);
    stop_pacing(&mut net, id);
    let (now, mut bytes) = (net.now(), Vec::new());
    (0..100).for_each(|seed| server(&mut net).send(id, &nth_actor(900, seed)).unwrap());
    while server(&mut net).poll_transmit(now, &mut bytes).is_some() {
        client(&mut net).handle_datagram(now, Network::SERVER, &bytes);
    }
    net.run_for(secs(0.0));
    assert_eq!(received(&net).len(), 10);
    net.run_for(secs(2.0));
    assert!(received(&net).into_iter().eq((0..100).map(|seed| nth_actor(900, seed))));
}

// Rules: E7
#[test]
fn a_malformed_packet_closes_and_says_where() {
    let (mut net, _) = joined(profile("4.21"));
    let mut transit = net.transits()[0].clone();
    transit.bytes = vec![2, 0];
    net.inject(transit);
    net.run_for(secs(1.0));
    assert_eq!(
        net.servers[0].ending().unwrap().to_string(),
        "the peer broke the protocol: datagram, terminator at bit 8: no terminator bit"
    );
}

#[test]
fn a_configuration_that_cannot_work_is_refused() {
    let error = |text, change: fn(&mut ClientConfig)| {
        let mut config = ClientConfig::new(profile(text), NetworkVersion(1));
        change(&mut config);
        Client::new(config, &mut InsecureRng::new(1)).unwrap_err()
    };
    assert_eq!(error("5.3,payload=opaque", |_| {}), ConfigError::Opaque);
    assert_eq!(
        error("5.3", |config| config.common.timers.keep_alive = Duration::ZERO),
        ConfigError::Timers
    );
    assert_eq!(
        error("5.3", |config| config.common.limits.reserved_bytes = 900),
        ConfigError::Limit("reserved_bytes")
    );
    assert_eq!(error("5.3", |config| config.name = "a?b".into()), ConfigError::NotInUrl("name"));
}

// Rules: E1 T8
#[test]
fn the_first_ids_of_one_endpoint_mean_nothing_to_another() {
    let [(mut net, id, travel), (_, other_id, other_travel)] = [1, 2].map(|seed| {
        let mut net = Network::pair(profile("5.3"), seed).unwrap();
        net.clients[0].answers = false;
        net.run_for(secs(1.0));
        let Some(&ClientEvent::LoadMap { id: travel, .. }) = net.clients[0].events.last() else {
            panic!("{:?}", net.clients[0].events)
        };
        let id = net.servers[0].events[0].0;
        (net, id, travel)
    });
    assert!(server(&mut net).info(other_id).is_none());
    assert!(server(&mut net).connection_drops(other_id).is_none());
    assert_eq!(server(&mut net).close(other_id), Err(CallError::Closed));
    assert_eq!(client(&mut net).map_loaded(other_travel), Err(CallError::NotAsked));
    assert_eq!(client(&mut net).map_loaded(travel), Ok(()));
    assert_eq!(server(&mut net).close(id), Ok(()));
}
