//! After Join: the player's controller, other actors, and RPCs. See `spec/player.md`.
//!
//! The layer is optional, and works on whole bunches. Keep a [`PlayerServer`] beside a
//! [`Server`](crate::Server), or a [`PlayerClient`] beside a [`Client`](crate::Client), and poll events
//! through it. What it has no use for comes through unchanged.
//!
//! ```
//! use std::net::SocketAddr;
//! use uewire_proto::codec::{NetworkVersion, message::Welcome};
//! use uewire_proto::player::*;
//! use uewire_proto::*;
//!
//! let (profile, version, now) = ("5.7".parse()?, NetworkVersion(7), Instant::ZERO);
//! let (here, there): (SocketAddr, SocketAddr) = ("127.0.0.1:50000".parse()?, "127.0.0.1:7777".parse()?);
//! let mut rng = InsecureRng::new(1);
//! let mut server = Server::new(ServerConfig::new(profile, version), now, &mut rng)?;
//! let mut client = Client::new(ClientConfig::new(profile, version), &mut rng)?;
//! let mut players = PlayerServer::new(PlayerConfig::new(&profile));
//! let mut player = PlayerClient::new(PlayerConfig::new(&profile));
//! client.connect(there);
//!
//! let mut datagram = Vec::new();
//! let controller = loop {
//!     while client.poll_transmit(now, &mut datagram).is_some() {
//!         server.handle_datagram(now, here, &datagram);
//!     }
//!     while let Some((id, event)) = players.poll_event(&mut server) {
//!         match event {
//!             ServerPlayerEvent::Connection(ServerEvent::Login(_)) => {
//!                 server.accept_login(id, Welcome::new("/Game/Lobby", ""))?
//!             }
//!             ServerPlayerEvent::Connection(ServerEvent::JoinRequest { .. }) => server.accept_join(id)?,
//!             _ => {}
//!         }
//!     }
//!     while server.poll_transmit(now, &mut datagram).is_some() {
//!         client.handle_datagram(now, there, &datagram);
//!     }
//!     match player.poll_event(&mut client) {
//!         Some(ClientPlayerEvent::Connection(ClientEvent::LoadMap(id, ..))) => client.map_loaded(id)?,
//!         Some(ClientPlayerEvent::Controller(actor)) => break actor,
//!         _ => {}
//!     }
//! };
//! assert_eq!(controller.path.as_deref(), Some("/Script/Engine.Default__PlayerController"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bunch;
mod channels;
mod client;
mod config;
mod event;
mod package_map;
mod replica;
mod server;

pub use client::PlayerClient;
pub use config::{PlayerConfig, Spawn};
pub use event::{Actor, ActorId, ClientPlayerEvent, PlayerError, ServerPlayerEvent, TravelOrder};
pub use package_map::PackageMap;
pub use server::PlayerServer;
