//! What a user gets with no setting changed.

use uewire_proto::codec::url::TravelType;

use crate::*;

const TOKEN_URL: &str = "127.0.0.1?EncryptionToken=t?Password=secret";

fn jittery(least: f64, most: f64) -> Conditions {
    let mut conditions = Conditions::default();
    conditions.delay = secs(least)..=secs(most);
    conditions
}

// Rules: Q1
#[test]
fn jitter_loses_no_unreliable_update() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        net.run_for(secs(0.1));
        net.conditions = jittery(0.020, 0.022);
        for tick in 0..60 {
            // Each update goes in a datagram of its own, so that they can overtake each other.
            for update in 0..3 {
                let bunch = WholeBunch::unreliable(ACTOR, payload(8, 3 * tick + update));
                server(&mut net).send(id, &bunch).unwrap();
                net.run_for(secs(0.0001));
            }
            net.run_for(secs(0.033));
        }
        let payloads = received(&net).into_iter().skip(1).map(|bunch| bunch.payload);
        assert!(payloads.eq((0..180).map(|number| payload(8, number))), "{profile}");
    }
}

// Rules: Q1 Q8
#[test]
fn under_jitter_all_reliable_calls_arrive_before_the_close() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        net.conditions = jittery(0.020, 0.040);
        (0..200).for_each(|place| server(&mut net).send(id, &nth_actor(400, place)).unwrap());
        server(&mut net).close(id).unwrap();
        assert!(net.run_until(secs(30.0), |net| net.clients[0].ending().is_some()));
        assert_eq!(received(&net).len(), 200, "{profile}");
    }
}

// Rules: H31
#[test]
fn a_player_gets_in_past_4096_silent_handshakes() {
    let profile = profile("5.3");
    let mut net = pair(profile);
    let mut datagram = Vec::new();
    for port in 1..=4096 {
        let address = std::net::SocketAddr::from(([127, 0, 0, 9], port));
        let config = ClientConfig::new(profile, NetworkVersion(1));
        let mut silent = Client::new(config, &mut InsecureRng::new(port.into())).unwrap();
        silent.connect(Network::SERVER);
        for _ in 0..2 {
            silent.poll_transmit(Instant::ZERO, &mut datagram).unwrap();
            server(&mut net).handle_datagram(Instant::ZERO, address, &datagram);
            server(&mut net).poll_transmit(Instant::ZERO, &mut datagram).unwrap();
            silent.handle_datagram(Instant::ZERO, Network::SERVER, &datagram);
        }
    }
    assert_eq!(server(&mut net).connections(), 4096);
    assert!(net.run_until(secs(5.0), |net| net.clients[0].has_joined()));
}

fn eras_with_a_token() -> impl Iterator<Item = Profile> {
    let stock = eras().filter(Profile::has_encryption_token);
    stock.flat_map(|profile| [profile, profile.with("handler-bits=1").unwrap()])
}

// Rules: X4
#[test]
fn a_client_that_offered_a_token_sends_no_login_in_clear_unless_that_is_allowed() {
    for (profile, is_allowed) in eras_with_a_token().flat_map(|it| [(it, false), (it, true)]) {
        let mut net = pair_with(profile, |client, server| {
            server.common.unprotected.allow_cleartext = true;
            client.common.unprotected.allow_cleartext |= is_allowed;
        });
        client(&mut net).travel(TOKEN_URL, TravelType::Absolute);
        net.run_for(secs(1.0));
        let declined = EndReason::from(Violation::EncryptionDeclined);
        assert_eq!(net.clients[0].ending(), Some(&declined).filter(|_| !is_allowed), "{profile}");
        assert_eq!(story(&net, profile).contains("Login"), is_allowed, "{profile}");
        assert_eq!(net.clients[0].has_joined(), is_allowed, "{profile}");
    }
}

// Rules: S11
#[test]
fn a_server_with_no_encryption_tells_a_client_with_a_token_so() {
    for profile in eras_with_a_token() {
        let mut net = pair(profile);
        net.servers[0].answers = false;
        client(&mut net).travel(TOKEN_URL, TravelType::Absolute);
        net.run_for(secs(0.1));
        let Some(EndReason::Refused(text)) = net.clients[0].ending() else { panic!("{profile}") };
        assert!(text.contains("no encryption set up"), "{text}");
    }
}

// Rules: K11
#[test]
fn an_encrypted_login_joins_on_a_frozen_clock_with_nothing_dropped() {
    for profile in eras_with_a_token().filter(|profile| profile.handler_bits() > 0) {
        let mut net = pair_with(profile, |_, server| server.accept_encryption = true);
        client(&mut net).travel(TOKEN_URL, TravelType::Absolute);
        let (bot, host) = (&mut net.clients[0], &mut net.servers[0]);
        (bot.key, host.key) = (Some([1; 32]), Some([1; 32]));
        let mut datagram = Vec::new();
        // Each end polls its events only once it has all the datagrams of a round.
        for _ in 0..8 {
            while bot.poll_transmit(Instant::ZERO, &mut datagram).is_some() {
                host.handle_datagram(Instant::ZERO, Network::CLIENT.into(), &datagram);
            }
            while host.poll_transmit(Instant::ZERO, &mut datagram).is_some() {
                bot.handle_datagram(Instant::ZERO, Network::SERVER.into(), &datagram);
            }
        }
        assert!(bot.has_joined(), "{profile}");
        assert_eq!([bot.client.drops().total(), host.server.drops().total()], [0, 0]);
        let infos =
            [bot.client.info().unwrap().stats, host.server.info(host.players()[0]).unwrap().stats];
        assert_eq!(infos.map(|stats| stats.lost), [0, 0]);
    }
}

// Rules: R18
#[test]
fn a_sender_that_waits_for_writable_is_never_refused_twice_and_sends_all() {
    for (side, reliable) in
        [Side::Client, Side::Server].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut net = pair_with(profile("5.3"), |client, server| {
            client.common.limits.send_bytes = 20_000;
            server.common.limits.send_bytes = 20_000;
        });
        let id = join(&mut net);
        let mut bunch = WholeBunch::reliable(ChannelIndex::VOICE, payload(900, 0));
        bunch.reliable = reliable;
        let send = |net: &mut Net| match side {
            Side::Client => client(net).send(&bunch),
            Side::Server => server(net).send(id, &bunch),
        };
        let wakeups = |net: &Net| match side {
            Side::Client => {
                net.clients[0].events.iter().filter(|it| **it == ClientEvent::Writable).count()
            }
            Side::Server => {
                server_events(net).iter().filter(|it| **it == ServerEvent::Writable).count()
            }
        };
        for round in 1..=10 {
            assert_eq!(send(&mut net), Ok(()));
            while send(&mut net).is_ok() {}
            assert!(net.run_until(secs(1.0), |net| wakeups(net) == round), "{side:?}");
        }
        net.run_for(secs(2.0));
        assert_eq!(wakeups(&net), 10);
    }
}

// Rules: H17
#[test]
fn a_client_with_ids_names_minimum_version_3_and_counts_its_packets_from_1() {
    for release in ["5.1", "5.2", "5.7"] {
        let profile = profile(release);
        let (net, _) = joined(profile);
        let sent = net.transits().iter().filter(|transit| transit.sender == Side::Client);
        let headers = sent.filter_map(|transit| handshake_in(transit, profile)?.header);
        let fields = Vec::from_iter(headers.map(|header| (header.min_version, header.send_count)));
        assert_eq!(fields, [(3, 1), (3, 2)], "{release}");
    }
}

// Rules: R3 R5
#[test]
fn where_the_reliable_buffer_is_unknown_512_are_accepted_and_256_sent() {
    for (release, accepted, sent) in
        [("5.3", 256, 256), ("5.4", 512, 256), ("5.6", 512, 256), ("5.7", 512, 512)]
    {
        let (mut net, id) = joined(profile(release));
        let queued =
            (0..600).take_while(|&place| server(&mut net).send(id, &nth_actor(1, place)).is_ok());
        // The window's last slot is kept for a close, and half of all numbers is one too many.
        assert_eq!(queued.count() + 1, sent.min(511), "{release}");

        // This server sends 510 at once, and the first of them is lost.
        let mut net = pair_with(profile(release), |_, server| {
            (server.common.limits.reliable_buffer, server.common.limits.reliable_window) =
                (512, 512);
        });
        let id = join(&mut net);
        stop_pacing(&mut net, id);
        server(&mut net).send(id, &nth_actor(1, 0)).unwrap();
        net.conditions.loss = 1.0;
        net.run_for(secs(0.001));
        net.conditions.loss = 0.0;
        (1..510).for_each(|place| server(&mut net).send(id, &nth_actor(1, place)).unwrap());
        net.run_for(secs(2.0));
        assert_eq!(received(&net).len() == 510, accepted == 512, "{release}");
    }
}
