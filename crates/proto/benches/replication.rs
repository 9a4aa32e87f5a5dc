//! `cargo bench --bench replication`: the server's time for one tick of a game, and what it allocates.
//!
//! A tick reads the clients' acks, moves the actors and writes the datagrams. The settings are the
//! defaults of 5.7, at 30 ticks a second.

use std::net::SocketAddr;
use std::time::{Duration, Instant as Clock};

use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::player::{
    Audience, ClientPlayerEvent, PlayerClient, PlayerConfig, PlayerServer, ServerPlayerEvent, Spawn,
};
use uewire_proto::{
    Client, ClientConfig, ClientEvent, InsecureRng, Instant, Server, ServerConfig, ServerEvent,
};

const CLIENTS: u16 = 64;
const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

fn address(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

/// Datagrams with the client's port, in buffers that are kept between ticks.
struct Datagrams {
    buffers: Vec<(u16, Vec<u8>)>,
    len: usize,
}

impl Datagrams {
    fn new() -> Self {
        Self { buffers: Vec::from_iter((0..4096).map(|_| (0, Vec::with_capacity(1100)))), len: 0 }
    }

    fn fill(&mut self, mut poll: impl FnMut(&mut Vec<u8>) -> Option<u16>) {
        while let Some(port) = poll(&mut self.buffers[self.len].1) {
            self.buffers[self.len].0 = port;
            self.len += 1;
        }
    }

    fn take(&mut self) -> &[(u16, Vec<u8>)] {
        &self.buffers[..std::mem::take(&mut self.len)]
    }
}

struct Game {
    server: PlayerServer,
    clients: Vec<PlayerClient>,
    actors: Vec<NetGuid>,
    to_server: Datagrams,
    to_clients: Datagrams,
    now: Instant,
}

impl Game {
    fn new(actors: usize) -> Self {
        let profile: Profile = "5.7".parse().expect("a profile");
        let (layer, rng) = (PlayerConfig::new(&profile), &mut InsecureRng::new(1));
        let server = Server::new(ServerConfig::new(profile, NetworkVersion(1)), Instant::ZERO, rng);
        let mut server = PlayerServer::new(server.expect("the defaults work"), layer.clone());
        let clients = Vec::from_iter((0..CLIENTS).map(|_| {
            let client = Client::new(ClientConfig::new(profile, NetworkVersion(1)), rng);
            let mut client = PlayerClient::new(client.expect("the defaults work"), layer.clone());
            client.connect(address(7777));
            client
        }));
        let pawn = Spawn::new("/Script/Engine.Pawn");
        let actors = (0..actors)
            .map(|_| server.spawn_shared(&pawn, Audience::Everyone).expect("a path"))
            .collect();
        let [to_server, to_clients] = [(); 2].map(|()| Datagrams::new());
        Self { server, clients, actors, to_server, to_clients, now: Instant::ZERO }
    }

    fn serve(&mut self, moving: usize) {
        let Self { server, now, .. } = self;
        *now += TICK;
        for (port, datagram) in self.to_server.take() {
            server.handle_datagram(*now, address(*port), datagram);
        }
        server.handle_timeout(*now);
        while let Some((id, event)) = server.poll_event() {
            let answer = match event {
                ServerPlayerEvent::Connection(ServerEvent::Login(_)) => {
                    server.accept_login(id, Welcome::new("Map", ""))
                }
                ServerPlayerEvent::Connection(ServerEvent::JoinRequest { .. }) => {
                    server.accept_join(id)
                }
                _ => Ok(()),
            };
            answer.expect("it was asked");
        }
        let seconds = Duration::from(*now).as_secs_f64();
        for (&actor, lane) in self.actors[..moving].iter().zip(1..) {
            let place = [300.0 * seconds, 100.0 * f64::from(lane), 90.0];
            let movement = Value::movement(place, [0.0, 45.0, 0.0], [300.0, 0.0, 0.0]);
            server.set(actor, "ReplicatedMovement", movement).expect("a pawn moves");
        }
        self.to_clients.fill(|out| Some(server.poll_transmit(*now, out)?.remote.port()));
    }

    /// Gives how many values the clients were told.
    fn play(&mut self) -> usize {
        for (port, datagram) in self.to_clients.take() {
            self.clients[usize::from(*port) - 1].handle_datagram(self.now, address(7777), datagram);
        }
        let mut values = 0;
        for (client, port) in self.clients.iter_mut().zip(1..) {
            client.handle_timeout(self.now);
            while let Some(event) = client.poll_event() {
                match event {
                    ClientPlayerEvent::Connection(ClientEvent::LoadMap { id, .. }) => {
                        client.map_loaded(id).expect("it was asked")
                    }
                    ClientPlayerEvent::Property { .. } => values += 1,
                    _ => {}
                }
            }
            self.to_server.fill(|out| client.poll_transmit(self.now, out).map(|_| port));
        }
        values
    }
}

fn main() {
    println!(
        "| Actors | Moving | Median tick | Allocations | Values a tick |\n|---|---|---|---|---|"
    );
    for (actors, moving) in [(64, 64), (64, 0), (4096, 0)] {
        let mut game = Game::new(actors);
        let mut ticks = Vec::from_iter((0..600).map(|_| {
            let start = Clock::now();
            let allocations = allocation_counter::measure(|| game.serve(moving)).count_total;
            (start.elapsed(), allocations, game.play())
        }));
        let warm = &mut ticks[300..];
        warm.sort();
        let allocations: u64 = warm.iter().map(|tick| tick.1).sum();
        let values = warm.iter().map(|tick| tick.2).sum::<usize>() / warm.len();
        println!(
            "| {actors} | {moving} | {:.2?} | {allocations} | {values} |",
            warm[warm.len() / 2].0
        );
    }
}
