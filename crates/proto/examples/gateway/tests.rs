use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind};
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::url::TravelType;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::*;

use crate::relay::now;

fn bind() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
    socket
}

/// A server that sends every bunch back.
fn echo(map: &'static str) -> SocketAddr {
    let socket = bind();
    let config = ServerConfig::new(Profile::default(), NetworkVersion(0));
    let address = socket.local_addr().unwrap();
    let mut server = Server::new(config, now(), &mut rand::rng()).unwrap();
    std::thread::spawn(move || {
        let mut incoming = [0; 2048];
        let mut outgoing = Vec::new();
        loop {
            if let Ok((len, from)) = socket.recv_from(&mut incoming) {
                server.handle_datagram(now(), from, &incoming[..len]);
            }
            server.handle_timeout(now());
            while let Some((id, event)) = server.poll_event() {
                match event {
                    ServerEvent::Login(_) => {
                        server.accept_login(id, Welcome::new(map, "")).unwrap()
                    }
                    ServerEvent::JoinRequest { .. } => server.accept_join(id).unwrap(),
                    ServerEvent::Bunch(bunch) => server.send(id, &bunch).unwrap(),
                    _ => {}
                }
            }
            while let Some(path) = server.poll_transmit(now(), &mut outgoing) {
                socket.send_to(&outgoing, path.remote).unwrap();
            }
        }
    });
    address
}

#[test]
fn a_player_gets_to_the_named_shard_and_bunches_pass_both_ways() {
    let shards = [("red".into(), echo("Red")), ("blue".into(), echo("Blue"))].into();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let front = runtime.block_on(tokio::net::UdpSocket::bind("127.0.0.1:0")).unwrap();
    let url = format!("{}?Shard=blue", front.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(crate::front::serve(front, shards)).unwrap());

    // The first bunch of a channel need not say that it opens it.
    let bunches = Vec::from_iter((0..40).map(|n| {
        let mut bunch =
            WholeBunch::reliable(ChannelIndex(2), BitBuf::from_vec(vec![n; 40 * usize::from(n)]));
        bunch.kind = Some(ChannelKind::Type(3));
        bunch
    }));
    let socket = bind();
    let config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut client = Client::new(config, &mut rand::rng()).unwrap();
    client.travel(&url, TravelType::Absolute);
    let mut incoming = [0; 2048];
    let mut outgoing = Vec::new();
    let mut echoed = Vec::new();
    let deadline = now() + Duration::from_secs(30);
    while echoed.len() < bunches.len() && now() < deadline {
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
        while let Some(path) = client.poll_transmit(now(), &mut outgoing) {
            socket.send_to(&outgoing, path.remote).unwrap();
        }
        if let Ok((len, from)) = socket.recv_from(&mut incoming) {
            client.handle_datagram(now(), from, &incoming[..len]);
        }
        client.handle_timeout(now());
    }
    assert_eq!(echoed, bunches);
}

/// Linux reports a closed port only to a connected socket. Windows reports it to any.
#[test]
#[cfg(target_os = "linux")]
fn a_receive_error_does_not_stop_the_gateway_from_reading() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let front = runtime.block_on(tokio::net::UdpSocket::bind("127.0.0.1:0")).unwrap();
    let address = front.local_addr().unwrap();
    let player = bind();
    runtime.block_on(front.connect(player.local_addr().unwrap())).unwrap();
    // While the player's socket is connected elsewhere, its port is closed to the gateway.
    player.connect(player.local_addr().unwrap()).unwrap();
    runtime.block_on(front.send(b"refused")).unwrap();
    player.connect(address).unwrap();
    std::thread::spawn(move || runtime.block_on(crate::front::serve(front, [].into())).unwrap());

    let config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut client = Client::new(config, &mut rand::rng()).unwrap();
    let mut initial = Vec::new();
    client.connect(address);
    client.poll_transmit(now(), &mut initial).unwrap();
    player.send(&initial).unwrap();
    player.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    assert_eq!(player.recv(&mut [0; 2048]).unwrap(), initial.len());
}
