use std::net::SocketAddr;
use std::time::Duration;

use uewire_net::{Driver, Reactor, Socket, now};
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind};
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::url::TravelType;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::*;

/// A server that sends every bunch back.
fn echo(map: &'static str) -> SocketAddr {
    let socket = Socket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr();
    let config = ServerConfig::new(Profile::default(), NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng()).unwrap();
    let mut server = Driver::new(server, [socket]).unwrap();
    std::thread::spawn(move || {
        while server.wait(None).is_ok() {
            while let Some((id, event)) = server.poll_event() {
                match event {
                    ServerEvent::Login(_) => _ = server.accept_login(id, Welcome::new(map, "")),
                    ServerEvent::JoinRequest { .. } => _ = server.accept_join(id),
                    ServerEvent::Bunch(bunch) => server.send(id, &bunch).unwrap(),
                    _ => {}
                }
            }
        }
    });
    address
}

fn gateway() -> SocketAddr {
    let shards = [("red".into(), echo("Red")), ("blue".into(), echo("Blue"))].into();
    let socket = Socket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr();
    std::thread::spawn(move || crate::gateway::serve(socket, shards).unwrap());
    address
}

fn player(gateway: SocketAddr, shard: &str) -> Client {
    let config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut client = Client::new(config, &mut rand::rng()).unwrap();
    client.travel(&format!("{gateway}?Shard={shard}"), TravelType::Absolute);
    client
}

#[test]
fn a_player_gets_to_the_named_shard_and_bunches_pass_both_ways() {
    // The first bunch of a channel need not say that it opens it.
    let bunches = Vec::from_iter((0..40).map(|n| {
        let mut bunch =
            WholeBunch::reliable(ChannelIndex(2), BitBuf::from_vec(vec![n; 40 * usize::from(n)]));
        bunch.kind = Some(ChannelKind::Type(3));
        bunch
    }));
    let mut client = Driver::new(player(gateway(), "blue"), []).unwrap();
    let mut echoed = Vec::new();
    let deadline = now() + Duration::from_secs(30);
    while echoed.len() < bunches.len() && now() < deadline {
        client.wait(Some(deadline)).unwrap();
        while let Some(event) = client.poll_event() {
            match event {
                ClientEvent::LoadMap { id, url, .. } => {
                    assert_eq!(url.map(), "Blue");
                    client.map_loaded(id).unwrap();
                }
                ClientEvent::Joined => bunches.iter().for_each(|bunch| client.send(bunch).unwrap()),
                ClientEvent::Bunch(bunch) => echoed.push(bunch),
                _ => {}
            }
        }
    }
    assert_eq!(echoed, bunches);
}

#[test]
fn queued_players_all_get_their_turn_and_an_unknown_shard_is_refused() {
    let gateway = gateway();
    let mut players = Reactor::new().unwrap();
    for shard in ["red"; 40].into_iter().chain(["green"]) {
        players.insert(player(gateway, shard), []).unwrap();
    }
    let (mut joined, mut endings) = (0, Vec::new());
    while joined + endings.len() < 41 {
        players.wait(None).unwrap();
        while let Some(player) = players.next_ready() {
            while let Some(event) = players[player].poll_event() {
                match event {
                    ClientEvent::LoadMap { id, .. } => players[player].map_loaded(id).unwrap(),
                    ClientEvent::Joined => joined += 1,
                    ClientEvent::Closed { reason, .. } => endings.push(reason),
                    _ => {}
                }
            }
        }
    }
    assert_eq!(endings, [EndReason::Refused("No such shard.".into())]);
}
