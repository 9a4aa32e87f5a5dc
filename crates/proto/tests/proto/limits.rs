//! Each stated limit, at its edge.

use std::net::SocketAddr;

use uewire_proto::channel::{ChannelError, Pool};
use uewire_proto::codec::ChannelSeq;
use uewire_proto::codec::bunch::Partial;

use crate::*;

fn bytes_kept_by(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

#[test]
fn a_configuration_is_taken_up_to_the_edge_of_each_limit() {
    let check = |text, change: &dyn Fn(&mut ServerConfig)| {
        let mut config = ServerConfig::new(profile(text), NetworkVersion(1));
        change(&mut config);
        Server::new(config, at(0.0), &mut InsecureRng::new(1)).err()
    };
    type Set = fn(&mut Limits, u16);
    let edges: [(_, _, Set, _, _); 5] = [
        ("reserved_bytes", "5.3", |l, n| l.reserved_bytes = n.into(), 896, 897),
        ("reserved_bytes", "5.3,handler-bits=1", |l, n| l.reserved_bytes = n.into(), 864, 865),
        ("reliable_buffer", "5.3", |l, n| l.reliable_buffer = n, 2, 1),
        ("channels", "5.3", |l, n| l.channels = n.into(), 2, 1),
        ("events", "5.3", |l, n| l.events = n.into(), 1, 0),
    ];
    for (name, text, set, good, bad) in edges {
        let results = [good, bad].map(|n| check(text, &|c| set(&mut c.common.limits, n)));
        assert_eq!(results, [None, Some(ConfigError::Limit(name))]);
    }
    assert_eq!(
        [1000, 999].map(|n| check("5.3", &|c| c.common.timers.resend = Duration::from_micros(n))),
        [None, Some(ConfigError::Timers)]
    );
    assert_eq!(
        [15.0, 14.9].map(|n| check("5.3", &|c| c.common.timers.rotation_max = secs(n))),
        [None, Some(ConfigError::Timers)]
    );
    assert_eq!(
        ["4.18,handler-bits=1", "4.18", "4.17,handler-bits=1"]
            .map(|text| check(text, &|c| c.require_encryption = true)),
        [None, Some(ConfigError::NoEncryption), Some(ConfigError::NoEncryption)]
    );
    let defaults = Limits::new(&Profile::default());
    assert_eq!((defaults.send_bytes, defaults.receive_bytes), (1_048_576, 4_194_304));
}

// Rules: E6
#[test]
fn a_server_that_does_not_poll_holds_the_peer_back() {
    let mut net = pair_with(profile("4.26"), |_, server| server.common.limits.events = 10);
    let id = join(&mut net);
    stop_pacing(&mut net, id);
    server(&mut net).send(id, &actor(1, 1)).unwrap();
    net.run_for(secs(1.0));
    let (now, seen, mut bytes) = (net.now(), net.servers[0].events.len(), Vec::new());
    for seed in 0..100 {
        client(&mut net).send(&WholeBunch::reliable(ACTOR, payload(900, seed))).unwrap();
    }
    while client(&mut net).poll_transmit(now, &mut bytes).is_some() {
        server(&mut net).handle_datagram(now, Network::CLIENT, &bytes);
    }
    net.run_for(secs(0.0));
    assert_eq!(net.servers[0].events.len() - seen, 10);
    net.run_for(secs(2.0));
    assert_eq!(net.servers[0].events.len() - seen, 100);
}

// Rules: R3
#[test]
fn unfinished_bunches_of_all_channels_count_against_one_limit() {
    let send = |limit, lens: [usize; 2]| {
        let mut net =
            pair_with(profile("4.26"), |client, _| client.common.limits.receive_bytes = limit);
        join(&mut net);
        let pieces = lens.into_iter().zip(3..).map(|(len, index)| {
            let mut piece = Bunch::new(ChannelIndex(index), payload(len, 0));
            (piece.open, piece.kind) = (true, Some(ChannelKind::Actor));
            piece.partial = Some(Partial::new(true, false));
            piece
        });
        forge(&mut net, Side::Server, pieces.collect());
        (client(&mut net).info().unwrap().receive_bytes, net.clients[0].ending().cloned())
    };
    let full = Violation::Channel { channel: ChannelIndex(4), error: ChannelError::BufferFull };
    // Each counts 256 bytes and a buffer that is a power of two.
    assert_eq!(send(1280, [500, 256]), (1280, None));
    assert_eq!(send(1536, [500, 257]), (1536, None));
    assert_eq!(send(1535, [500, 257]), (0, Some(full.into())));
}

// Rules: R6
#[test]
fn a_send_is_taken_while_it_fits_to_the_byte() {
    let mut exporting = WholeBunch::unreliable(ChannelIndex::VOICE, payload(10, 0));
    exporting.exports.push(channel::Export::new(payload(100, 0)));
    let plain =
        [0, 100, 3000].map(|len| WholeBunch::unreliable(ChannelIndex::VOICE, payload(len, 0)));
    let taken = |bunch: &WholeBunch, limit| {
        let mut net =
            pair_with(profile("4.26"), |_, server| server.common.limits.send_bytes = limit);
        let id = join(&mut net);
        net.run_for(secs(1.0));
        let count = (0..3).take_while(|_| server(&mut net).send(id, bunch).is_ok()).count();
        (count, server(&mut net).info(id).unwrap().send_bytes)
    };
    for bunch in &plain {
        let (count, cost) = taken(bunch, 0);
        assert!(count == 1 && cost > bunch.payload.len() / 8, "an idle sender takes any bunch");
        assert_eq!([2 * cost - 1, 2 * cost].map(|limit| taken(bunch, limit).0), [1, 2]);
    }
    assert_eq!(taken(&exporting, 2 * taken(&exporting, 0).1 - 1).0, 1);
}

// Rules: R7
#[test]
fn a_bunch_is_split_only_if_it_does_not_fit_beside_the_largest_header() {
    // 8,192 bits, less 6 of prefix, 300 of header, 2 terminators, and 46 of the bunch's own header.
    // The changes take 32, 8, 1 and a transform's 256.
    for (text, most) in [("5.3", 7838), ("5.3,magic=0x1,header-bits=8,handler-bits=1", 7541)] {
        let profile = profile(text);
        let (mut net, id) = joined(profile);
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        let pieces = [most, most + 1].map(|bits| {
            net.run_for(secs(0.1));
            net.log = Some(Vec::new());
            server(&mut net)
                .send(id, &WholeBunch::reliable(ACTOR, BitBuf::repeat(true, bits)))
                .unwrap();
            net.run_for(secs(0.1));
            let packets = net.transits().iter().filter_map(|transit| packet_in(transit, profile));
            packets.map(|packet| packet.records.bunch_count()).sum::<usize>()
        });
        assert_eq!(pieces, [1, 2], "{text}");
    }
}

// Rules: R13
#[test]
fn a_welcome_past_the_size_of_a_bunch_is_refused_and_can_be_given_again() {
    let mut net = pair_with(profile("5.3"), |_, server| server.common.limits.bunch_bytes = 100);
    net.servers[0].answers = false;
    net.run_for(secs(1.0));
    let id = net.servers[0].events[0].0;
    // An id, three lengths, and the map's NUL.
    let welcome = |bytes: usize| codec::message::Welcome::new(&"m".repeat(bytes - 14), "");
    let results = [102, 101, 100].map(|bytes| server(&mut net).accept_login(id, welcome(bytes)));
    assert_eq!(results, [Err(CallError::TooLarge), Err(CallError::TooLarge), Ok(())]);
}

#[test]
fn a_transform_must_fit_the_room_left_for_it() {
    let encrypt = |room| {
        let mut net = pair_with(profile("5.3,handler-bits=1"), |_, server| {
            server.accept_encryption = true;
            server.common.limits.transform_bytes = room;
        });
        client(&mut net).travel("127.0.0.1?EncryptionToken=t", codec::url::TravelType::Absolute);
        net.servers[0].answers = false;
        net.run_for(secs(1.0));
        let id = net.servers[0].events[0].0;
        server(&mut net).encrypt(id, transform::AesGcm::new(&[1; 32], &mut InsecureRng::new(1)))
    };
    assert_eq!(
        [28, 29, 30].map(encrypt),
        [Err(CallError::Overhead), Err(CallError::Overhead), Ok(())]
    );
}

// Rules: R4 E4
#[test]
fn a_bunch_that_follows_a_close_in_its_packet_is_not_acked() {
    let profile = profile("4.26");
    let replies = |followers: usize| {
        let (mut net, _) = joined(profile);
        net.run_for(secs(0.1));
        let sent = net.transits().iter().filter(|transit| transit.sender == Side::Server);
        let packets: Vec<_> = sent.filter_map(|transit| packet_in(transit, profile)).collect();
        let last = packets.iter().flat_map(Packet::bunches).filter_map(|b| b.reliable).last();
        let mut close = Bunch::new(ChannelIndex::CONTROL, BitBuf::new());
        (close.reliable, close.kind) =
            (last.map(|seq: ChannelSeq| seq.offset(1)), Some(ChannelKind::Control));
        close.close = Some(codec::bunch::CloseReason::DESTROYED);
        let voice = Bunch::new(ChannelIndex::VOICE, payload(1, 1));
        let before = net.transits().len();
        forge(&mut net, Side::Server, [vec![close], vec![voice; followers]].concat());
        assert_eq!(net.clients[0].ending(), Some(&EndReason::Peer(None)));
        net.transits().len() - before
    };
    assert_eq!([replies(0), replies(1)], [1, 0]);
}

#[test]
fn replies_past_the_queue_are_dropped() {
    let mut net = pair_with(profile("5.3"), |_, server| server.queued_replies = 3);
    let mut bytes = Vec::new();
    client(&mut net).poll_transmit(at(0.0), &mut bytes).unwrap();
    let server = server(&mut net);
    for port in 1..9 {
        server.handle_datagram(at(0.0), SocketAddr::from(([127, 0, 0, 1], port)), &bytes);
    }
    let sent = std::iter::from_fn(|| server.poll_transmit(at(0.0), &mut bytes));
    assert_eq!(sent.map(|path| path.remote.port()).collect::<Vec<_>>(), [1, 2, 3]);
}

// Rules: H16
#[test]
fn an_ending_spoils_another_addresss_cookie_only_when_memory_runs_out() {
    let profile = profile("4.26");
    let connects = |ended_cookies| {
        let mut net = pair_with(profile, |_, server| server.ended_cookies = ended_cookies);
        client(&mut net).close();
        net.run_for(secs(100.0));
        let slow: SocketAddr = "127.0.0.2:1".parse().unwrap();
        let mut net = net.with_middlebox(|transit: &Transit| {
            transit.client != slow || names(transit, profile) != ["response"]
        });
        client(&mut net).connect(Network::SERVER);
        net.add_client(slow, net.clients[0].clone());
        client(&mut net).close();
        net.run_for(secs(0.5));
        let response = net.transits().iter().find(|transit| transit.lost).unwrap().clone();

        client(&mut net).connect(Network::SERVER);
        join(&mut net);
        client(&mut net).close();
        net.run_for(secs(1.0));
        net.inject(response);
        net.run_for(secs(0.0));
        has!(server_events(&net), ServerEvent::Connected { address: slow })
    };
    assert_eq!([connects(1), connects(0)], [true, false]);
}

// Rules: H16
#[test]
fn players_that_come_and_go_leave_nothing_behind() {
    let mut net = pair(profile("4.26"));
    net.log = None;
    let mut ports = 1..;
    let mut visits = |count| {
        for port in ports.by_ref().take(count) {
            net.move_client(0, SocketAddr::from(([127, 0, 0, 2], port)));
            client(&mut net).connect(Network::SERVER);
            join(&mut net);
            client(&mut net).close();
            net.run_for(secs(3.0));
            net.clients[0].events.clear();
            net.servers[0].events.clear();
        }
    };
    visits(100);
    assert!(bytes_kept_by(|| visits(500)) < 4096);
}

#[test]
fn deadlines_that_were_overtaken_do_not_pile_up() {
    let (mut net, id) = joined(profile("4.26"));
    let (now, server, mut bytes) = (net.now(), server(&mut net), Vec::new());
    let mut timers = Timers::default();
    let kept = bytes_kept_by(|| {
        for _ in 0..10_000 {
            timers.keep_alive -= Duration::from_micros(10);
            server.set_timers(id, timers).unwrap();
            while server.poll_transmit(now, &mut bytes).is_some() {}
        }
    });
    assert!(kept < 16_384, "{kept}");
    assert!(server.poll_timeout().is_some_and(|due| now < due && due <= now + secs(0.1)));
}

#[test]
fn a_pool_keeps_four_mebibytes() {
    let mut pool = Pool::default();
    let kept = bytes_kept_by(|| {
        for _ in 0..100 {
            pool.recycle(WholeBunch::reliable(ACTOR, BitBuf::from_vec(vec![0; 65_536])));
        }
    });
    assert_eq!(kept / 65_536, 64);
}

#[test]
fn time_saturates() {
    let (never, mut later) = (Instant::from(Duration::MAX), at(1.5));
    later += secs(1.0);
    assert_eq!((never + secs(1.0), at(1.0) + Duration::MAX, later), (never, never, at(2.5)));
    assert_eq!((at(1.0) - later, Duration::from(later)), (Duration::ZERO, secs(2.5)));
}
