use std::net::SocketAddr;

use crate::*;

// Rules: H5
#[test]
fn a_million_initial_packets_allocate_nothing_and_leave_nothing() {
    for (text, count) in [("5.3", 1_000_000_u32), ("4.21", 1000)] {
        let (mut net, mut initial, mut reply) =
            (pair(profile(text)), Vec::new(), Vec::with_capacity(128));
        client(&mut net).poll_transmit(at(0.0), &mut initial).unwrap();
        let (server, mut replies) = (server(&mut net), 0);
        let counted = allocation_counter::measure(|| {
            for n in 0..count {
                let now = at(f64::from(n) / 1e4);
                server.handle_datagram(now, SocketAddr::from((n.to_be_bytes(), 9)), &initial);
                replies += u32::from(server.poll_transmit(now, &mut reply).is_some());
            }
        });
        assert_eq!((counted.count_total, replies, server.connections()), (0, count, 0));
    }
}

#[test]
fn a_repeated_response_and_its_ack_allocate_nothing() {
    for profile in eras().skip(1) {
        let (mut net, _) = joined(profile);
        let (now, response, mut ack) =
            (net.now(), net.transits()[2].bytes.clone(), Vec::with_capacity(128));
        let counted = allocation_counter::measure(|| {
            server(&mut net).handle_datagram(now, Network::CLIENT, &response);
            assert!(server(&mut net).poll_transmit(now, &mut ack).is_some());
            client(&mut net).handle_datagram(now, Network::SERVER, &ack);
        });
        assert_eq!(counted.count_total, 0);
    }
}

#[test]
fn a_warm_connection_allocates_nothing() {
    for (profile, token) in
        eras().map(|profile| (profile, "")).chain([(profile("5.3,handler-bits=1"), "t")])
    {
        let mut net = pair_with(profile, |_, server| server.accept_encryption = true);
        client(&mut net).travel(
            &format!("127.0.0.1?EncryptionToken={token}"),
            codec::url::TravelType::Absolute,
        );
        (net.clients[0].key, net.servers[0].key) = (Some([1; 32]), Some([1; 32]));
        let id = join(&mut net);
        let (mut now, mut bytes, mut echoed) = (net.now(), Vec::new(), 0);
        let (client, server) = (&mut net.clients[0].client, &mut net.servers[0].server);
        server.send(id, &actor(16, 0)).unwrap();
        let bunches = [
            nth_actor(16, 1),
            WholeBunch::unreliable(ACTOR, payload(100, 3)),
            WholeBunch::reliable(ACTOR, payload(2500, 2)),
        ];
        let mut rounds = |count| {
            for _ in 0..count {
                bunches.iter().for_each(|bunch| server.send(id, bunch).unwrap());
                // The slowest default rate, 10 kB/s, needs this long for a round and its echo.
                for _ in 0..20 {
                    now += secs(0.05);
                    server.handle_timeout(now);
                    while server.poll_transmit(now, &mut bytes).is_some() {
                        client.handle_datagram(now, Network::SERVER, &bytes);
                    }
                    while let Some(ClientEvent::Bunch(mut bunch)) = client.poll_event() {
                        bunch.open = false;
                        client.send(&bunch).unwrap();
                        client.recycle(bunch);
                    }
                    while client.poll_transmit(now, &mut bytes).is_some() {
                        server.handle_datagram(now, Network::CLIENT, &bytes);
                    }
                    while let Some((_, ServerEvent::Bunch(bunch))) = server.poll_event() {
                        echoed += 1;
                        server.recycle(bunch);
                    }
                }
            }
        };
        rounds(100);
        assert_eq!(allocation_counter::measure(|| rounds(100)).count_total, 0, "{profile}");
        assert_eq!(echoed, 601);
    }
}
