//! A server and its clients, with nothing between them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{
    Client, ClientConfig, ClientEvent, ConnectionId, InsecureRng, Instant, Server, ServerConfig,
    ServerEvent,
};

pub const NOW: Instant = Instant::ZERO;

/// An address of each family, of a usual length.
pub fn families() -> [(&'static str, SocketAddr); 2] {
    let v6 = Ipv6Addr::new(0x2001, 0xdb8, 0x85a3, 0x8d3, 0x1319, 0x8a2e, 0x370, 0x7348);
    [("ipv4", (Ipv4Addr::new(192, 0, 2, 117), 51_234).into()), ("ipv6", (v6, 51_234).into())]
}

pub fn profile(text: &str) -> Profile {
    text.parse().expect("a profile")
}

pub fn server(profile: Profile) -> Server {
    server_with(ServerConfig::new(profile, NetworkVersion(1)))
}

pub fn server_with(config: ServerConfig) -> Server {
    Server::new(config, NOW, &mut InsecureRng::new(1)).expect("the defaults work")
}

/// A client that is about to connect to `server`.
pub fn client(profile: Profile, server: SocketAddr) -> Client {
    let config = ClientConfig::new(profile, NetworkVersion(1));
    let mut client = Client::new(config, &mut InsecureRng::new(2)).expect("the defaults work");
    client.connect(server);
    client
}

/// Lets the two talk, saying yes to everything, until both are silent. Gives the player, if one joined.
pub fn converse(client: &mut Client, server: &mut Server, at: SocketAddr) -> Option<ConnectionId> {
    let mut datagram = Vec::new();
    let mut player = None;
    let mut to = at;
    while client.poll_timeout() == Some(NOW) || server.poll_timeout() == Some(NOW) {
        while let Some(event) = client.poll_event() {
            if let ClientEvent::LoadMap { id, .. } = event {
                client.map_loaded(id).expect("it was asked");
            }
        }
        while let Some(path) = client.poll_transmit(NOW, &mut datagram) {
            to = path.remote;
            server.handle_datagram(NOW, at, &datagram);
        }
        while let Some((id, event)) = server.poll_event() {
            let answer = match event {
                ServerEvent::Login(_) => server.accept_login(id, Welcome::new("Lobby", "")),
                ServerEvent::JoinRequest { .. } => server.accept_join(*player.insert(id)),
                _ => Ok(()),
            };
            answer.expect("it was asked");
        }
        while server.poll_transmit(NOW, &mut datagram).is_some() {
            client.handle_datagram(NOW, to, &datagram);
        }
    }
    player
}
