//! A game server in miniature: `cargo run --example arena -- 127.0.0.1:7777 5.7`.
//!
//! It admits everyone, gives each player a pawn, answers one RPC of its own, and every half minute
//! sends everyone to the next map. Try it with `uewire connect 127.0.0.1 --engine 5.7 --hold 40`,
//! which reports its controller and follows the order to travel.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use uewire_net::{Driver, Socket, now};
use uewire_proto::codec::actor::{FieldBound, FieldIndex, NetField, Transform};
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::{Context, NetworkVersion, Profile, Side};
use uewire_proto::player::{ActorId, PlayerConfig, PlayerServer, ServerPlayerEvent};
use uewire_proto::player::{Spawn, TravelOrder};
use uewire_proto::{ConnectionId, Server, ServerConfig, ServerEvent};

const MAPS: [&str; 2] = ["/Game/Maps/Desert", "/Game/Maps/Glacier"];
const ROUND: Duration = Duration::from_secs(30);

// The pawn's class has twelve fields, of which the last two are ServerPing(i32) and ClientPong(i32).
const PAWN_BOUND: FieldBound = FieldBound(13);
const SERVER_PING: FieldIndex = FieldIndex(10);
const CLIENT_PONG: FieldIndex = FieldIndex(11);

struct Arena {
    server: Driver<PlayerServer>,
    pawns: HashMap<ConnectionId, ActorId>,
    profile: Profile,
    map: &'static str,
}

impl Arena {
    fn handle(&mut self, id: ConnectionId, event: ServerPlayerEvent) -> Result<(), Box<dyn Error>> {
        match event {
            ServerPlayerEvent::Connection(event) => match event {
                ServerEvent::Login(_) => {
                    self.server.accept_login(id, Welcome::new(self.map, ""))?
                }
                ServerEvent::JoinRequest { .. } => self.server.accept_join(id)?,
                ServerEvent::Closed { .. } => _ = self.pawns.remove(&id),
                _ => {}
            },
            ServerPlayerEvent::Controller { .. } => {
                let mut spawn = Spawn::new("/Game/Arena/Hero.Hero_C");
                let place = [200.0 * self.pawns.len() as f64, 0.0, 90.0];
                spawn.transform = Transform::new(place, [0.0; 3], &self.profile);
                spawn.bound = Some(PAWN_BOUND);
                let pawn = self.server.spawn(id, &spawn)?;
                self.server.possess(pawn)?;
                self.pawns.insert(id, pawn);
            }
            ServerPlayerEvent::Possessed { pawn, .. } => {
                println!("{id:?} has pawn {}", pawn.object())
            }
            ServerPlayerEvent::LoadedWorld { map, .. } => println!("{id:?} has loaded {map:?}"),
            ServerPlayerEvent::Rpc { actor, call: rpc, .. }
                if self.pawns.get(&id) == Some(&actor) && rpc.index == SERVER_PING =>
            {
                let number: Option<i32> =
                    rpc.parameters(&Context::new(self.profile, Side::Client))?;
                let pong =
                    NetField::rpc(CLIENT_PONG, &number, &Context::new(self.profile, Side::Server))?;
                self.server.call(actor, &pong)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn next_round(&mut self) {
        self.map = if self.map == MAPS[0] { MAPS[1] } else { MAPS[0] };
        // With `enforce_map`, whoever is still loading the old map is sent on after joining.
        self.server.set_map(self.map);
        let order = TravelOrder::to_map(self.map, true);
        for id in self.pawns.keys() {
            if let Err(error) = self.server.travel(*id, &order) {
                eprintln!("{id:?} cannot travel: {error}");
            }
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let socket = Socket::bind(args.next().as_deref().unwrap_or("127.0.0.1:7777"))?;
    let profile: Profile = args.next().as_deref().unwrap_or("5.7").parse()?;

    let config = ServerConfig::new(profile, NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng())?;
    let mut config = PlayerConfig::new(&profile);
    config.enforce_map = true;
    let server = Driver::new(PlayerServer::new(server, config), [socket])?;
    let mut arena = Arena { server, pawns: HashMap::new(), profile, map: MAPS[0] };

    let mut round_ends = now() + ROUND;
    loop {
        arena.server.wait(Some(round_ends))?;
        while let Some((id, event)) = arena.server.poll_event() {
            // One player's bad RPC or lost connection must not stop the game.
            if let Err(error) = arena.handle(id, event) {
                eprintln!("{id:?}: {error}");
            }
        }
        if now() >= round_ends {
            arena.next_round();
            round_ends = now() + ROUND;
        }
    }
}
