use std::net::SocketAddr;

use uewire_proto::codec::Ids;
use uewire_proto::codec::handshake::{Step, Ticket};
use uewire_proto::handshake::*;

use crate::*;

const HERE: SocketAddr = Network::CLIENT;

/// The two machines alone.
struct Ends {
    config: Config,
    client: HandshakeClient,
    listener: Listener,
}

impl Ends {
    fn new(profile: Profile, seed: u64) -> Self {
        let (config, rng) = (Config::new(profile, NetworkVersion(1)), &mut InsecureRng::new(seed));
        Self {
            client: HandshakeClient::new(&config, 1, rng),
            listener: Listener::new(config.clone(), None, at(0.0), rng),
            config,
        }
    }

    fn sent(&mut self, now: f64) -> Handshake<'static> {
        self.client.poll_transmit(at(now), &self.config).unwrap().packet().into_owned()
    }

    fn challenge(&mut self, now: f64) -> Handshake<'static> {
        let initial = HandshakeClient::new(&self.config, 1, &mut InsecureRng::new(0))
            .poll_transmit(at(now), &self.config)
            .unwrap();
        let Answer::Reply(reply) = self.listener.handle(at(now), HERE, &initial.packet()) else {
            panic!("no challenge")
        };
        reply.packet().into_owned()
    }

    fn response(&mut self, now: f64) -> Handshake<'static> {
        let challenge = self.challenge(now);
        self.client.handle(at(now), &challenge, &self.config);
        self.sent(now)
    }

    fn accepts(&self, now: f64, from: SocketAddr, response: &Handshake<'_>) -> bool {
        matches!(self.listener.clone().handle(at(now), from, response), Answer::Verified(_))
    }

    /// The times of the rotations before `until`, to a tenth of a second.
    fn rotations(mut self, until: f64) -> Vec<f64> {
        let mut id = false;
        let times = (0..(until * 10.0) as u32).map(|tenths| f64::from(tenths) / 10.0);
        times
            .filter(|&now| {
                self.challenge(now)
                    .step
                    .ticket()
                    .is_some_and(|ticket| std::mem::replace(&mut id, ticket.secret_id) != id)
            })
            .collect()
    }
}

fn with_ticket(
    packet: &Handshake<'static>,
    change: impl FnOnce(&mut Ticket),
) -> Handshake<'static> {
    let mut packet = packet.clone();
    let Step::Response(ticket) = &mut packet.step else { panic!() };
    change(ticket);
    packet
}

fn connections<M>(net: &Net<M>) -> usize {
    server_events(net).iter().filter(|event| matches!(event, ServerEvent::Connected { .. })).count()
}

// Rules: H1 H7 H19 H25 H27
#[test]
fn any_handshake_datagram_may_be_lost() {
    for profile in eras() {
        for lost in ["initial", "challenge", "response", "ack"] {
            let mut net = pair(profile).with_middlebox(drop_first(lost, profile));
            join(&mut net);
            assert_eq!(connections(&net), 1, "{profile} without {lost}");
            assert_eq!(story(&net, profile).contains("ack"), profile.handshake().has_ack());
        }
    }
}

// Rules: H1 H15 H20
#[test]
fn two_challenges_make_one_connection() {
    for profile in eras() {
        // The round trip outlasts a resend, so two different challenges come back.
        let mut net = pair(profile);
        net.conditions = Conditions::delayed(secs(0.7));
        join(&mut net);
        let cookies: std::collections::BTreeSet<_> = (net.transits().iter())
            .filter_map(|transit| {
                if let Step::Challenge(ticket) = handshake_in(transit, profile)?.step {
                    Some(ticket.cookie)
                } else {
                    None
                }
            })
            .collect();
        assert_eq!((cookies.len(), connections(&net)), (2, 1), "{profile}");
    }
}

// Rules: H2
#[test]
fn silence_ends_in_a_timeout_that_names_the_stage() {
    for profile in eras() {
        let mut net =
            pair(profile).with_middlebox(|transit: &Transit| transit.sender == Side::Client);
        assert!(net.run_until(secs(61.0), |net| net.clients[0].ending().is_some()));
        assert_eq!(
            net.clients[0].ending().unwrap().to_string(),
            "timed out waiting for an answer to the initial packet; the peer is silent"
        );
        assert_eq!((net.now(), story(&net, profile).matches("initial").count()), (at(60.0), 60));
    }
}

// Rules: H2
#[test]
fn a_challenge_is_answered_for_15_seconds() {
    let profile = profile("4.21");
    let mut net =
        pair(profile).with_middlebox(|transit: &Transit| names(transit, profile) != ["response"]);
    net.run_for(secs(15.1));
    assert_eq!(
        story(&net, profile),
        format!("initial challenge {}initial challenge response", "response ".repeat(15))
    );
    net.run_for(secs(45.0));
    assert!(matches!(
        net.clients[0].ending(),
        Some(EndReason::Timeout { stage: Stage::CookieAck, silent: false, .. })
    ));
}

// Rules: H3
#[test]
fn secrets_rotate_every_15_to_20_seconds() {
    let rotations = Ends::new(profile("4.26"), 1).rotations(600.0);
    let periods: Vec<f64> = [0.0]
        .iter()
        .chain(&rotations)
        .zip(&rotations)
        .map(|(before, after)| after - before)
        .collect();
    assert!(
        periods.len() > 30 && periods.iter().all(|period| (14.9..=20.1).contains(period)),
        "{periods:?}"
    );
    assert!(periods.iter().any(|period| (period - periods[0]).abs() > 1.0));
}

// Rules: H4
#[test]
fn a_cookie_lives_under_40_seconds_and_no_longer_than_its_secret() {
    for profile in eras() {
        let mut ends = Ends::new(profile, 1);
        (ends.config.timers.rotation_min, ends.config.timers.rotation_max) =
            (secs(100.0), secs(100.0));
        ends.listener = Listener::new(ends.config.clone(), None, at(0.0), &mut InsecureRng::new(1));
        for issued in [0.0, 80.0] {
            let mut ends = Ends {
                client: ends.client.clone(),
                listener: ends.listener.clone(),
                config: ends.config.clone(),
            };
            let response = ends.response(issued);
            assert_eq!(
                [39.0, 40.0, 41.0].map(|age| ends.accepts(issued + age, HERE, &response)),
                [true, false, false],
                "{profile}"
            );
        }

        let refilled = Ends::new(profile, 1).rotations(60.0)[1];
        let mut ends = Ends::new(profile, 1);
        let response = ends.response(0.0);
        assert_eq!(
            [refilled - 0.2, refilled, 39.0].map(|now| ends.accepts(now, HERE, &response)),
            [true, false, false],
            "{profile}"
        );
    }
}

// Rules: H3 H4 H26
#[test]
fn a_cookie_survives_one_rotation_and_each_server_has_its_own() {
    for profile in eras() {
        let rotation = Ends::new(profile, 1).rotations(21.0)[0];
        let (mut first, mut second) = (Ends::new(profile, 1), Ends::new(profile, 2));
        let response = first.response(rotation - 0.11);
        assert!(
            first.accepts(rotation, HERE, &response) && !second.accepts(rotation, HERE, &response)
        );
        assert_ne!(second.response(rotation - 0.11).step, response.step);
    }
}

// Rules: H3 H30
#[test]
fn replicas_accept_each_others_cookies() {
    let [mut first, second] = [(1, 0.0), (2, 900.0)].map(|(seed, start)| {
        let mut ends = Ends::new(profile("5.3"), seed);
        ends.listener = Listener::new(
            ends.config.clone(),
            Some(SharedSecret::new([7; 64], at(0.0))),
            at(start),
            &mut InsecureRng::new(seed),
        );
        ends
    });
    let response = first.response(1000.0);
    assert!(second.accepts(1014.0, HERE, &response));
}

// Rules: H4 H5
#[test]
fn response_from_another_address_or_with_another_field_is_ignored() {
    for profile in eras() {
        let mut ends = Ends::new(profile, 1);
        let response = ends.response(5.0);
        assert!(ends.accepts(5.0, HERE, &response) && !ends.accepts(4.9, HERE, &response));
        assert!(["127.0.0.1:50001", "127.0.0.2:50000"].iter().all(|from| !ends.accepts(
            5.0,
            from.parse().unwrap(),
            &response
        )));
        assert!(!ends.accepts(
            5.0,
            HERE,
            &with_ticket(&response, |ticket| ticket.secret_id ^= true)
        ));
        assert!(!ends.accepts(
            5.0,
            HERE,
            &with_ticket(&response, |ticket| ticket.cookie.0[19] ^= 1)
        ));
    }
}

// Rules: H6
#[test]
fn any_uptime_joins_at_the_first_try() {
    for profile in eras() {
        for uptime in [0.0, 86_400.0, 86_400.005, 2_592_000.0, 2_592_000.2] {
            let mut net = pair(profile);
            net.conditions = Conditions::delayed(secs(if uptime == 0.0 { 0.0 } else { 0.0005 }));
            client(&mut net).close();
            net.run_for(secs(uptime));
            client(&mut net).connect(Network::SERVER);
            join(&mut net);
            assert!(net.now() < at(uptime + 0.01), "{profile} after {uptime} s");
        }
    }
}

// Rules: H8
#[test]
fn a_server_that_is_not_accepting_is_silent() {
    for refuse in [
        |server: &mut Server| server.set_accepting(false),
        |server: &mut Server| server.begin_map_change("B", false),
    ] {
        let mut net = pair(profile("4.21"));
        refuse(server(&mut net));
        net.run_for(secs(5.0));
        assert!(net.transits().iter().all(|transit| transit.sender == Side::Client));
        server(&mut net).set_accepting(true);
        _ = server(&mut net).finish_map_change();
        join(&mut net);
    }
}

// Rules: H8
#[test]
fn pending_logins_are_capped_until_welcome() {
    let mut net = pair_with(profile("4.21"), |_, server| server.pending_logins = 1);
    net.add_client("127.0.0.2:1".parse().unwrap(), net.clients[0].clone());
    client(&mut net).hold_load(true);
    net.servers[0].answers = false;
    net.run_for(secs(5.0));
    assert_eq!(connections(&net), 1);
    let (id, welcome) = (net.servers[0].events[0].0, net.servers[0].welcome.clone());
    server(&mut net).accept_login(id, welcome).unwrap();
    net.servers[0].answers = true;
    net.run_for(secs(2.0));
    assert!(net.clients[1].has_joined() && !net.clients[0].has_joined());
}

// Rules: H5 H9 H28 E11
#[test]
fn another_eras_initial_packet_leaves_no_state_and_draws_no_larger_reply() {
    for (old, new) in eras().flat_map(|old| eras().map(move |new| (old, new))) {
        for seed in 0..16 {
            let initial =
                encode(&Datagram::Handshake(Ends::new(old, seed).sent(0.0)), old, Side::Client);
            let (mut server, mut reply) = (
                Server::new(
                    ServerConfig::new(new, NetworkVersion(1)),
                    at(0.0),
                    &mut InsecureRng::new(seed),
                )
                .unwrap(),
                Vec::new(),
            );
            server.handle_datagram(at(0.0), HERE, &initial);
            let replied = server.poll_transmit(at(0.0), &mut reply).is_some();
            assert!(reply.len() <= initial.len() && (replied || old != new), "{old} to {new}");
            assert_eq!(
                (server.connections(), server.poll_event(), server.poll_timeout()),
                (0, None, None)
            );
        }
    }
}

// Rules: H10 H23
#[test]
fn padding_is_8_to_16_bytes_and_never_looks_like_version_0() {
    for (text, avoided) in
        [("5.3", 0), ("5.0,handshake=v1", 16), ("5.0,handshake=v2", 12), ("5.3,handshake=v2", 10)]
    {
        let lens: std::collections::BTreeSet<_> = (0..200)
            .map(|seed| Ends::new(profile(text), seed).sent(0.0).padding.len() / 8)
            .collect();
        assert_eq!(
            Vec::from_iter(lens),
            (9..=16).filter(|&len| len != avoided).collect::<Vec<_>>(),
            "{text}"
        );
    }
    let mut ends = Ends::new(profile("5.3"), 1);
    let mut initial = ends.sent(0.0);
    initial.padding.to_mut().truncate(7 * 8);
    assert_eq!(ends.listener.handle(at(0.0), HERE, &initial), Answer::Silence);
}

// Rules: H11 H22
#[test]
fn the_client_adopts_the_session_id_and_both_ids_are_checked() {
    let mut ends = Ends::new(profile("5.3"), 1);
    ends.listener.next_session();
    let mut foreign = ends.challenge(0.0);
    foreign.ids = Some(Ids::wrapping(1, 2));
    ends.client.handle(at(0.0), &foreign, &ends.config);
    assert_eq!(ends.client.state(), HandshakeState::Asking);

    assert_eq!([&Ends::new(profile("5.3"), 1), &ends].map(|ends| ends.listener.session()), [0, 1]);
    let response = ends.response(0.0);
    assert!(response.ids == Some(Ids::wrapping(1, 1)) && ends.accepts(0.0, HERE, &response));
    ends.listener.next_session();
    assert!(
        !ends.accepts(0.0, HERE, &response)
            && ends.listener.restart_request(response.ids).is_none()
    );
}

// Rules: H11
#[test]
fn a_packet_with_other_ids_is_dropped_and_the_connection_kept() {
    let (mut net, id) = joined(profile("5.3"));
    for mut transit in net.transits().iter().rev().take(2).cloned().collect::<Vec<_>>() {
        transit.bytes = vec![transit.bytes[0] ^ 4, 0];
        net.inject(transit);
    }
    net.run_for(secs(1.0));
    assert_eq!((net.servers[0].players(), net.clients[0].ending()), (vec![id], None));
}

// Rules: H12
#[test]
fn every_family_joins_and_a_mapped_address_is_the_same_peer() {
    for profile in eras() {
        for address in ["127.0.0.1:5", "[::1]:5", "[::ffff:127.0.0.1]:5"] {
            let mut net = pair(profile);
            net.move_client(0, address.parse().unwrap());
            join(&mut net);
        }
        let (mut net, id) = joined(profile);
        net.move_client(0, "[::ffff:127.0.0.1]:50000".parse().unwrap());
        net.run_for(secs(70.0));
        assert_eq!(
            (net.servers[0].players(), story(&net, profile).contains("restart")),
            (vec![id], false)
        );
    }
}

// Rules: H12
#[test]
fn one_address_on_two_interfaces_is_two_peers() {
    let mut net = pair(profile("5.3"));
    net.move_client(0, "[fe80::1%1]:5".parse().unwrap());
    join(&mut net);
    for address in ["[fe80::1%2]:5", "[fe80::1%1]:6", "[fe81::1%1]:5", "[fe80::2%1]:5"] {
        net.add_client(address.parse().unwrap(), pair(profile("5.3")).clients.remove(0));
        net.run_for(secs(1.0));
    }
    assert_eq!(net.servers[0].players().len(), 5);
}

// Rules: H13 H14
#[test]
fn a_new_address_restarts_from_4_22_and_times_out_before() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        for address in ["127.0.0.1:6", "127.0.0.9:6"] {
            net.run_for(secs(11.0));
            _ = client(&mut net).send_message(&debug_text(address));
            net.move_client(0, address.parse().unwrap());
        }
        net.run_for(secs(61.0));
        let events = server_events(&net);
        let texts =
            events.iter().filter(|event| matches!(event, ServerEvent::Message { .. })).count();
        let moves =
            events.iter().filter(|event| matches!(event, ServerEvent::Moved { .. })).count();
        if profile.handshake().has_restart() {
            assert_eq!((texts, moves, net.servers[0].players()), (2, 2, vec![id]), "{profile}");
            assert_eq!(
                net.clients[0]
                    .events
                    .iter()
                    .filter(|event| **event == ClientEvent::Restarted)
                    .count(),
                2
            );
        } else {
            for ending in [net.clients[0].ending(), net.servers[0].ending()] {
                assert!(
                    matches!(
                        ending,
                        Some(EndReason::Timeout { stage: Stage::Playing, silent: true, .. })
                    ),
                    "{profile}"
                );
            }
        }
    }
}

// Rules: H13 H29
#[test]
fn a_wrong_original_cookie_moves_nothing() {
    for profile in eras().filter(|profile| profile.handshake().has_restart()) {
        let (net, id) = joined(profile);
        let mut net =
            net.with_middlebox(|transit: &Transit| names(transit, profile) != ["restart_response"]);
        net.move_client(0, "127.0.0.1:6".parse().unwrap());
        assert!(net.run_until(secs(12.0), |net| net.transits().last().unwrap().lost));
        let mut transit = net.transits().last().unwrap().clone();
        let mut packet = handshake_in(&transit, profile).unwrap();
        let Step::RestartResponse { original, .. } = &mut packet.step else { panic!() };
        original.0[10] ^= 1;
        transit.bytes = encode(&Datagram::Handshake(packet), profile, Side::Client);
        net.inject(transit);
        net.run_for(secs(0.5));
        assert_eq!((server(&mut net).info(id).unwrap().path.remote, connections(&net)), (HERE, 1));
    }
}

// Rules: H14 H24
#[test]
fn an_ack_of_another_cookie_does_not_end_a_restart() {
    let profile = profile("4.26");
    let (net, _) = joined(profile);
    let mut net = net.with_middlebox(|transit: &Transit| names(transit, profile) != ["ack"]);
    net.move_client(0, "127.0.0.1:6".parse().unwrap());
    assert!(net.run_until(secs(12.0), |net| net.transits().last().unwrap().lost));
    let ack = net.transits().last().unwrap().clone();
    let states = [1, 0].map(|flip| {
        let mut transit = ack.clone();
        transit.bytes[20] ^= flip;
        net.inject(transit);
        net.run_for(secs(0.0));
        client(&mut net).handshake_state().unwrap()
    });
    assert_eq!(states, [HandshakeState::RespondingAgain, HandshakeState::Done]);
}

// Rules: H14
#[test]
fn a_restart_request_is_heeded_only_10_seconds_after_the_handshake() {
    let profile = profile("4.26");
    let (mut net, _) = joined(profile);
    net.move_client(0, "127.0.0.1:6".parse().unwrap());
    assert!(
        net.run_until(secs(20.0), |net| net.clients[0].events.contains(&ClientEvent::Restarted))
    );
    assert!((at(10.0)..at(10.4)).contains(&net.now()));
}

// Rules: H14
#[test]
fn from_4_25_restart_requests_must_be_spaced_while_data_arrives() {
    let heeds = |text, since_request: u64, since_data: u64| {
        let mut ends = Ends::new(profile(text), 1);
        let response = ends.response(0.0);
        let Answer::Verified(verified) = ends.listener.handle(at(0.0), HERE, &response) else {
            panic!()
        };
        let ack = ends.listener.ack(&verified, verified.cookie()).unwrap();
        let request = ends.listener.restart_request(None).unwrap();
        let ago = |millis| Instant::from(Duration::from_millis(10_500 - millis));
        ends.client.handle(at(0.0), &ack.packet(), &ends.config);
        ends.client.handle(ago(since_request), &request.packet(), &ends.config);
        ends.client.handle_data(ago(since_data));
        ends.client.handle(ago(0), &request.packet(), &ends.config);
        ends.client.state() == HandshakeState::AskingAgain
    };
    assert_eq!(
        [
            heeds("4.25", 1100, 1000),
            heeds("4.25", 1101, 1000),
            heeds("4.25", 1100, 1001),
            heeds("4.24", 1100, 1000)
        ],
        [false, true, true, true]
    );
}

// Rules: H15 H16
#[test]
fn rejoining_from_the_same_address_leaves_one_player() {
    for profile in eras() {
        let (net, old) = joined(profile);
        let mut net =
            net.with_middlebox(|transit: &Transit| !names(transit, profile).contains(&"close"));
        let past = net.transits().to_vec();
        let replay = |net: &mut Net<_>, name| {
            past.iter()
                .filter(|transit| names(transit, profile) == [name])
                .for_each(|transit| net.inject(transit.clone()));
            let before = net.transits().len();
            net.run_for(secs(0.0));
            net.transits()[before..]
                .iter()
                .flat_map(|transit| names(transit, profile))
                .collect::<Vec<_>>()
        };
        assert_eq!(replay(&mut net, "initial"), ["challenge"]);
        assert_eq!(
            replay(&mut net, "response"),
            Vec::from_iter(profile.handshake().has_ack().then_some("ack"))
        );
        assert_eq!(net.servers[0].players(), [old]);

        client(&mut net).connect(Network::SERVER);
        // With no ack and no ids, old packets reach the new connection, which may time out.
        if !profile.handshake().has_ack() {
            net.run_for(secs(5.0));
            assert!(was_replaced(&net, old) && net.servers[0].players().len() <= 1);
            continue;
        }
        let new = join(&mut net);
        assert!(was_replaced(&net, old));
        replay(&mut net, "response");
        replay(&mut net, "Login");
        assert!(
            net.servers[0].players() == [new]
                || (!profile.handshake().has_ids() && net.servers[0].players().is_empty())
        );

        _ = server(&mut net).close(new);
        net.run_for(secs(3.0));
        assert_eq!((replay(&mut net, "response"), connections(&net)), (vec![], 2), "{profile}");
    }
}

// Rules: H16
#[test]
fn an_ended_cookie_stays_ended_when_memory_runs_out() {
    let profile = profile("4.21");
    let mut net = pair_with(profile, |_, server| server.ended_cookies = 0);
    join(&mut net);
    client(&mut net).close();
    net.run_for(secs(1.0));
    net.inject(net.transits()[2].clone());
    net.run_for(secs(1.0));
    assert_eq!((names(&net.transits()[2], profile), connections(&net)), (vec!["response"], 1));
    client(&mut net).connect(Network::SERVER);
    join(&mut net);
}

// Rules: H17
#[test]
fn the_lower_handshake_version_is_used() {
    for (ours, theirs) in [
        ("5.3", "5.3,handshake=v3"),
        ("5.3,handshake=v3", "5.3"),
        ("5.0,handshake=v1", "5.0,handshake=v2"),
    ] {
        let mut net = pair_with(profile(ours), |_, server| server.common.profile = profile(theirs));
        join(&mut net);
        let lower = profile(ours).handshake().min(profile(theirs).handshake()).version();
        assert!(net.transits()[1..4].iter().all(|transit| {
            handshake_in(transit, profile(ours)).unwrap().header.map(|header| header.version)
                == lower
        }));
    }
}

// Rules: H17
#[test]
fn the_oldest_version_named_is_3_at_most() {
    for (text, range) in [
        ("5.0,handshake=v2", (2, 2)),
        ("5.3,handshake=v2", (2, 2)),
        ("5.1", (3, 3)),
        ("5.3,handshake=v3", (3, 3)),
        ("5.1,handshake=v4", (3, 4)),
        ("5.3", (3, 4)),
    ] {
        let header = Ends::new(profile(text), 1).sent(0.0).header.unwrap();
        assert_eq!((header.min_version, header.version), range, "{text}");
    }
}

// Rules: H17
#[test]
fn a_newer_client_is_told_to_upgrade_512_times_in_5_minutes() {
    let mut ends = Ends::new(profile("5.3"), 1);
    let mut initial = ends.sent(0.0);
    initial.header.iter_mut().for_each(|header| (header.min_version, header.version) = (5, 5));
    let mut replies = |now| -> Vec<_> {
        (0..600)
            .filter_map(|_| {
                if let Answer::Reply(reply) = ends.listener.handle(at(now), HERE, &initial) {
                    Some(reply)
                } else {
                    None
                }
            })
            .collect()
    };
    let (first, later) = (replies(0.0), [replies(299.0).len(), replies(300.0).len()]);
    assert_eq!((first.len(), later, first[0].packet().step), (512, [0, 512], Step::VersionUpgrade));

    let mut upgrade = first[0].packet();
    upgrade.header.iter_mut().for_each(|header| (header.min_version, header.version) = (5, 6));
    let refusal = EndReason::HandshakeVersion { client: (3, 4), server: (5, 6) };
    assert_eq!(
        ends.client.handle(at(0.0), &upgrade, &ends.config),
        Some(HandshakeEvent::Failed(refusal))
    );
}

// Rules: H17
#[test]
fn an_upgrade_blames_the_build_if_a_handshake_version_is_shared() {
    let blames_build = |range| {
        let mut ends = Ends::new(profile("5.3"), 1);
        let mut upgrade = ends.challenge(0.0);
        upgrade.step = Step::VersionUpgrade;
        upgrade.header.iter_mut().for_each(|header| (header.min_version, header.version) = range);
        let event = ends.client.handle(at(0.0), &upgrade, &ends.config).unwrap();
        matches!(event, HandshakeEvent::Failed(EndReason::VersionMismatch { .. }))
    };
    assert_eq!([(1, 2), (1, 3), (4, 5), (5, 5)].map(blames_build), [false, true, true, false]);
}

// Rules: H18
#[test]
fn secrets_never_show_in_debug_output() {
    let debug = |key| {
        let net = pair_with(profile("5.3"), |_, server| {
            server.secret = Some(SharedSecret::new([key; 64], at(0.0)))
        });
        format!(
            "{:?} {:?}",
            net.servers[0].server,
            transform::AesGcm::new(&[key; 32], &mut InsecureRng::new(1))
        )
    };
    assert_eq!(debug(1), debug(2));
    assert!(
        ["SharedSecret {", "Secrets {", "AesGcm(..)"].iter().all(|name| debug(1).contains(name))
    );
}

fn was_replaced<M>(net: &Net<M>, old: ConnectionId) -> bool {
    let mut events = net.servers[0].events.iter().filter(|(id, _)| *id == old);
    events.any(|(_, event)| is!(*event, ServerEvent::Closed { reason: EndReason::Replaced }))
}
