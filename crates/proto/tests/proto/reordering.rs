//! The reorder buffer.

#[path = "../../../sim/benches/goodput/transfer.rs"]
mod transfer;

use transfer::{Settings, path, transfer};

use crate::raw_peer::RawPeer;
use crate::*;

/// A joined client that writes its own packets.
fn reordering_peer(profile: Profile, receive_bytes: usize) -> (RawPeer, ConnectionId) {
    let mut net = pair_with(profile, |_, server| {
        server.common.limits.receive_bytes = receive_bytes;
    });
    let id = join(&mut net);
    net.run_for(secs(0.1));
    (RawPeer::take_over(&net), id)
}

/// The next packets, each with an unreliable bunch of 100 bytes that starts with its place.
fn numbered(peer: &mut RawPeer, count: usize) -> Vec<Vec<u8>> {
    let bunch = |place| Bunch::new(ChannelIndex::VOICE, payload(100, place));
    (0..count).map(|place| peer.datagram(&[bunch(place)])).collect()
}

fn delivered(peer: &mut RawPeer) -> Vec<u8> {
    let place = |event| match event {
        ServerEvent::Bunch(bunch) => bunch.payload.as_raw_slice()[0],
        other => panic!("{other:?}"),
    };
    peer.events().into_iter().map(place).collect()
}

/// Lets the server send what it has, and gives the time for which it then sleeps.
fn sleep(peer: &mut RawPeer) -> Duration {
    while peer.server.poll_transmit(peer.now, &mut Vec::new()).is_some() {}
    peer.server.poll_timeout().unwrap() - peer.now
}

// Rules: Q1
#[test]
fn jitter_costs_neither_goodput_nor_bytes() {
    for text in ["4.21", "5.3"] {
        let settings = Settings { profile: profile(text), pacing: Pacing::Off };
        for (least, most) in [(50, 100), (75, 76)] {
            let result = transfer(settings, path(0.0, least, most), 2_000_000, 1);
            assert!(result.goodput >= 600_000.0 && result.overhead <= 1.2, "{text}: {result:?}");
        }
        let result = transfer(settings, path(0.05, 50, 100), 2_000_000, 1);
        assert!(result.overhead <= 1.4, "{text}: {result:?}");
    }
}

// Rules: Q1
#[test]
fn packets_are_read_in_order_however_they_arrive() {
    for profile in eras() {
        let (mut peer, id) = reordering_peer(profile, 1 << 20);
        let packets = numbered(&mut peer, 5);
        let seen = [3, 1, 3, 0, 4, 2, 1].map(|place| {
            peer.deliver(&packets[place]);
            delivered(&mut peer)
        });
        assert_eq!(seen, [vec![], vec![], vec![], vec![0, 1], vec![], vec![2, 3, 4], vec![]]);
        let info = peer.server.info(id).unwrap();
        assert_eq!((info.stats.missed, info.receive_bytes), (0, 0));
        assert_eq!(Vec::from_iter(peer.server.drops().iter()), [(DropReason::Stale, 2)]);
    }
}

// Rules: Q2
#[test]
fn a_packet_waits_no_longer_than_the_reorder_timer() {
    let (mut peer, id) = reordering_peer(profile("5.3"), 1 << 20);
    let packets = numbered(&mut peer, 6);
    peer.deliver(&packets[3]);
    assert_eq!(sleep(&mut peer), secs(0.06));
    peer.now += secs(0.059);
    peer.deliver(&packets[1]);
    peer.deliver(&packets[5]);
    peer.server.handle_timeout(peer.now);
    assert_eq!((delivered(&mut peer), sleep(&mut peer)), (vec![], secs(0.001)));

    // The first wait ends for all before that packet too, but not for the one after the next gap.
    peer.now += secs(0.001);
    peer.server.handle_timeout(peer.now);
    assert_eq!(delivered(&mut peer), [1, 3]);
    peer.deliver(&packets[2]);
    peer.deliver(&packets[4]);
    assert_eq!(delivered(&mut peer), [4, 5]);
    assert_eq!(peer.server.info(id).unwrap().stats.missed, 2);
}

// Rules: Q2
#[test]
fn a_packet_a_whole_window_ahead_ends_the_wait() {
    let (mut peer, _) = reordering_peer(profile("5.3"), 1 << 20);
    let packets = numbered(&mut peer, 257);
    let seen = [1, 255, 256].map(|place| {
        peer.deliver(&packets[place]);
        delivered(&mut peer)
    });
    assert_eq!(seen, [vec![], vec![], vec![1]]);
}

// Rules: Q3
#[test]
fn waiting_packets_count_against_the_receive_limit_and_give_way() {
    // Each counts 96 bytes and a buffer of 128.
    let (mut peer, id) = reordering_peer(profile("5.3"), 2 * 224);
    let packets = numbered(&mut peer, 6);
    let seen = [1, 3, 5].map(|place| {
        peer.deliver(&packets[place]);
        (delivered(&mut peer), peer.server.info(id).unwrap().receive_bytes)
    });
    assert_eq!(seen, [(vec![], 224), (vec![], 448), (vec![1], 448)]);
}

#[test]
fn the_reorder_wait_is_from_a_millisecond_to_a_second() {
    let errors = [0.0, 0.001, 1.0, 1.001].map(|wait| {
        let mut config = ClientConfig::new(Profile::default(), NetworkVersion(1));
        config.common.timers.reorder = secs(wait);
        Client::new(config, &mut InsecureRng::new(1)).err()
    });
    assert_eq!(
        errors,
        [Some(ConfigError::ReorderWait), None, None, Some(ConfigError::ReorderWait)]
    );
}

#[test]
fn the_defaults_pass_every_conformance_case() {
    let version = NetworkVersion(7);
    for profile in ["4.21", "5.3"].map(profile) {
        let suite = uewire_sim::conformance::Suite::new(profile, version);
        let host = || {
            let config = ServerConfig::new(profile, version);
            Host::new(Server::new(config, Instant::ZERO, &mut InsecureRng::new(1)).unwrap())
        };
        suite.check_server(host).assert_all();
        let bot = |server| {
            let config = ClientConfig::new(profile, version);
            let mut client = Client::new(config, &mut InsecureRng::new(2)).unwrap();
            client.connect(server);
            Bot::new(client)
        };
        suite.check_client(bot).assert_all();
    }
}
