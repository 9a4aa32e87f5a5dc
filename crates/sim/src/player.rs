//! The player layer on the virtual network: two applications that use it and say yes to everything.
//!
//! ```
//! use std::time::Duration;
//! use uewire_sim::player;
//!
//! let mut network = player::pair("5.7".parse()?, 1)?;
//! assert!(network.run_until(Duration::from_secs(1), |it| it.clients[0].controller().is_some()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use uewire_proto::codec::actor::FieldBound;
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::player::{
    Actor, ClientPlayerEvent, PlayerClient, PlayerConfig, PlayerServer, ServerPlayerEvent,
};
use uewire_proto::{
    Client, ClientConfig, ClientEvent, ConfigError, ConnectionId, EndReason, InsecureRng, Instant,
    Path, Server, ServerConfig, ServerEvent,
};

use crate::{Endpoint, Network};

/// A host and a bot that is about to connect to it, with the defaults of this dialect.
pub fn pair(profile: Profile, seed: u64) -> Result<Network<PlayerBot, PlayerHost>, ConfigError> {
    let client = ClientConfig::new(profile, NetworkVersion::default());
    let server = ServerConfig::new(profile, NetworkVersion::default());
    pair_with(client, server, &PlayerConfig::new(&profile), seed)
}

/// As [`pair`], with these configurations.
pub fn pair_with(
    client: ClientConfig,
    server: ServerConfig,
    layer: &PlayerConfig,
    seed: u64,
) -> Result<Network<PlayerBot, PlayerHost>, ConfigError> {
    let mut rng = InsecureRng::new(seed);
    let mut client = Client::new(client, &mut rng)?;
    let server = Server::new(server, Instant::ZERO, &mut rng)?;
    client.connect(Network::SERVER);
    let mut network = Network::new(rng.next_u64());
    network.add_client(Network::CLIENT, PlayerBot::new(client, layer.clone()));
    network.add_server(Network::SERVER, PlayerHost::new(server, layer.clone()));
    Ok(network)
}

/// A client with the player layer, whose application loads every map at once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlayerBot {
    /// The machine.
    pub client: PlayerClient,
    /// Every event so far.
    pub events: Vec<ClientPlayerEvent>,
    /// The bound that it takes every actor but the controller to have.
    pub bound: Option<FieldBound>,
}

impl PlayerBot {
    /// A bot that knows no class.
    pub fn new(client: Client, config: PlayerConfig) -> Self {
        Self { client: PlayerClient::new(client, config), events: Vec::new(), bound: None }
    }

    /// Whether it has ever joined.
    pub fn has_joined(&self) -> bool {
        self.events.contains(&ClientPlayerEvent::Connection(ClientEvent::Joined))
    }

    /// The latest controller that it has been given.
    pub fn controller(&self) -> Option<&Actor> {
        self.events.iter().rev().find_map(|event| match event {
            ClientPlayerEvent::Controller { actor, .. } => Some(&**actor),
            _ => None,
        })
    }

    /// Why its latest connection to end did so.
    pub fn ending(&self) -> Option<&EndReason> {
        self.events.iter().rev().find_map(|event| match event {
            ClientPlayerEvent::Connection(ClientEvent::Closed { reason, .. }) => Some(reason),
            _ => None,
        })
    }

    fn take_events(&mut self) {
        while let Some(event) = self.client.poll_event() {
            // An answer fails only when a later event has made it moot.
            match (&event, self.bound) {
                (ClientPlayerEvent::Connection(ClientEvent::LoadMap { id, .. }), _) => {
                    _ = self.client.map_loaded(*id)
                }
                (ClientPlayerEvent::ActorOpened { actor, .. }, Some(bound)) => {
                    _ = self.client.set_bound(actor.id, bound)
                }
                _ => {}
            }
            self.events.push(event);
        }
    }
}

/// A server with the player layer, whose application lets everyone in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlayerHost {
    /// The machine.
    pub server: PlayerServer,
    /// Every event so far.
    pub events: Vec<(ConnectionId, ServerPlayerEvent)>,
    /// Whether a Join is accepted; if not, that is left to the caller.
    pub accepts_joins: bool,
    /// What everyone is welcomed with.
    pub welcome: Welcome,
}

impl PlayerHost {
    /// A host that accepts every Join.
    pub fn new(server: Server, config: PlayerConfig) -> Self {
        Self {
            server: PlayerServer::new(server, config),
            events: Vec::new(),
            accepts_joins: true,
            welcome: Welcome::new("/Game/Maps/Lobby", "/Script/Engine.GameModeBase"),
        }
    }

    fn take_events(&mut self) {
        while let Some((id, event)) = self.server.poll_event() {
            if let ServerPlayerEvent::Connection(event) = &event {
                // An answer fails only when a later event has made it moot.
                _ = match event {
                    ServerEvent::Hello { .. } => self.server.accept_hello(id),
                    ServerEvent::Login(_) => self.server.accept_login(id, self.welcome.clone()),
                    ServerEvent::JoinRequest { .. } if self.accepts_joins => {
                        self.server.accept_join(id)
                    }
                    _ => Ok(()),
                };
            }
            self.events.push((id, event));
        }
    }
}

crate::apps::endpoint! {
    PlayerBot: client;
    PlayerHost: server;
}
