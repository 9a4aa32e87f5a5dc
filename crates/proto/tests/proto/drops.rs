//! Each reason for dropping a datagram, and its counter.

use std::net::SocketAddr;

use DropReason::*;
use uewire_proto::codec::{Ids, Opaque, bits::Bits};

use crate::raw_peer::RawPeer;
use crate::*;

fn counted(drops: DropCounters) -> Vec<(DropReason, u64)> {
    drops.iter().collect()
}

fn stranger() -> SocketAddr {
    "192.0.2.9:9".parse().unwrap()
}

// Rules: D1
#[test]
fn a_login_on_a_faultless_network_drops_nothing() {
    for profile in eras() {
        let (mut net, _) = joined(profile);
        assert_eq!([client(&mut net).drops().total(), server(&mut net).drops().total()], [0, 0]);
    }
}

// Rules: D1
#[test]
fn a_connection_counts_the_data_packets_that_it_drops() {
    let profile = profile("5.3,handler-bits=1");
    let (net, id) = joined(profile);
    let mut peer = RawPeer::take_over(&net);
    let good = peer.datagram(&[]);
    let next = peer.datagram(&[]);
    let Ok(Datagram::Packet(packet)) =
        Datagram::decode(&next, &Context::new(profile, Side::Client))
    else {
        panic!()
    };
    let changed = |change: fn(&mut Packet<'_>)| {
        let mut packet = packet.clone();
        change(&mut packet);
        encode(&Datagram::Packet(packet), profile, Side::Client)
    };
    let other_ids =
        changed(|packet| packet.ids = packet.ids.map(|ids| Ids::wrapping(1, ids.client())));
    let future_ack = changed(|packet| {
        let acked = &mut packet.header.feedback.as_mut().unwrap().acked;
        *acked = acked.offset(100);
    });
    let encrypted = Datagram::Opaque(Opaque::new(packet.ids, Bits::from_slice(&[1, 2, 3])));
    let encrypted = encode(&encrypted, profile, Side::Client);
    let unterminated = [&good[..], &[0]].concat();
    for datagram in [&good, &good, &good, &other_ids, &future_ack, &encrypted, &unterminated] {
        peer.deliver(datagram);
    }
    let own = [(Malformed, 1), (WrongIds, 1), (Stale, 2), (ImpossibleAck, 1), (NoKey, 1)];
    assert_eq!(counted(peer.server.connection_drops(id).unwrap()), own);

    // The endpoint's counters hold those too, and outlive the connection.
    peer.deliver(&next);
    let mut close = peer.reliable(0, BitBuf::new());
    close.close = Some(codec::bunch::CloseReason::DESTROYED);
    peer.send(&[close]);
    peer.send(&[]);
    while peer.server.poll_transmit(peer.now, &mut Vec::new()).is_some() {}
    peer.send(&[]);
    let drops = peer.server.drops();
    assert_eq!(peer.server.connection_drops(id), None);
    assert_eq!((drops.get(Stale), drops.get(Closed), drops.get(NoConnection)), (2, 1, 1));
    assert_eq!(drops.total(), 8);
}

// Rules: D1
#[test]
fn a_server_counts_the_handshake_packets_that_it_drops() {
    let profile = profile("5.3");
    let (net, _) = joined(profile);
    let [initial, _, response] = [0, 1, 2].map(|index| net.transits()[index].bytes.clone());
    let drops = |configure: fn(&mut ServerConfig), act: &dyn Fn(&mut Server)| {
        // The same seed gives the same secrets.
        let mut net = pair_with(profile, |_, server| configure(server));
        act(server(&mut net));
        counted(server(&mut net).drops())
    };
    let give = |server: &mut Server, bytes| server.handle_datagram(at(1.0), Network::CLIENT, bytes);

    assert_eq!(drops(|_| {}, &|server| give(server, &[])), [(Malformed, 1)]);
    assert_eq!(drops(|_| {}, &|server| give(server, &initial[..9])), [(Malformed, 1)]);
    let from_elsewhere =
        |server: &mut Server| server.handle_datagram(at(1.0), stranger(), &response);
    assert_eq!(drops(|_| {}, &from_elsewhere), [(InvalidCookie, 1)]);
    let when_full = |server: &mut Server| {
        server.set_accepting(false);
        give(server, &initial);
    };
    assert_eq!(drops(|_| {}, &when_full), [(NotAccepting, 1)]);
    let respond = |server: &mut Server| give(server, &response);
    assert_eq!(drops(|config| config.pending_logins = 0, &respond), [(TooManyPendingLogins, 1)]);
    let ask_thrice = |server: &mut Server| (0..3).for_each(|_| give(server, &initial));
    assert_eq!(drops(|config| config.queued_replies = 1, &ask_thrice), [(ReplyQueueFull, 2)]);
    let replay = |server: &mut Server| {
        respond(server);
        server.close_all();
        respond(server);
    };
    assert_eq!(drops(|_| {}, &replay), [(ReplayedCookie, 1)]);

    let mut old = handshake_in(&net.transits()[0], profile).unwrap();
    old.header.as_mut().unwrap().min_version = 9;
    let old = encode(&Datagram::Handshake(old), profile, Side::Client);
    // The first 512 draw an upgrade packet.
    let ask_often = |server: &mut Server| (0..513).for_each(|_| give(server, &old));
    assert_eq!(drops(|config| config.queued_replies = 999, &ask_often), [(HandshakeVersion, 1)]);
}

// Rules: D1
#[test]
fn a_client_counts_what_it_drops() {
    let (mut net, _) = joined(profile("5.3"));
    let challenge = net.transits()[1].bytes.clone();
    let data =
        net.transits().iter().rfind(|transit| transit.sender == Side::Server).unwrap().clone();
    let now = net.now();
    let client = client(&mut net);
    client.handle_datagram(now, stranger(), &data.bytes);
    client.handle_datagram(now, Network::SERVER, &data.bytes);
    client.handle_datagram(now, Network::SERVER, &challenge);
    assert_eq!(counted(client.drops()), [(Stale, 1), (NoConnection, 1), (UnexpectedHandshake, 1)]);
    assert_eq!(counted(client.connection_drops().unwrap()), [(Stale, 1)]);
}
