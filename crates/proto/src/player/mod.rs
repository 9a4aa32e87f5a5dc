//! After Join: the player's controller, other actors, their properties and RPCs. See `spec/player.md`.
//!
//! A [`PlayerServer`] owns a [`Server`](crate::Server), and a [`PlayerClient`] a
//! [`Client`](crate::Client). Each is driven like the endpoint that it owns and has that one's calls.
//! Events that it has no use for come through unchanged.
//!
//! ```
//! use std::net::SocketAddr;
//! use uewire_proto::codec::{NetworkVersion, message::Welcome};
//! use uewire_proto::player::*;
//! use uewire_proto::*;
//!
//! let (profile, version, now) = ("5.7".parse()?, NetworkVersion(7), Instant::ZERO);
//! let (here, there): (SocketAddr, SocketAddr) = ("127.0.0.1:50000".parse()?, "127.0.0.1:7777".parse()?);
//! let server = Server::new(ServerConfig::new(profile, version), now, &mut rand::rng())?;
//! let client = Client::new(ClientConfig::new(profile, version), &mut rand::rng())?;
//! let mut server = PlayerServer::new(server, PlayerConfig::new(&profile));
//! let mut client = PlayerClient::new(client, PlayerConfig::new(&profile));
//! client.connect(there);
//!
//! let mut datagram = Vec::new();
//! let controller = loop {
//!     while client.poll_transmit(now, &mut datagram).is_some() {
//!         server.handle_datagram(now, here, &datagram);
//!     }
//!     while let Some((id, event)) = server.poll_event() {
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
//!     match client.poll_event() {
//!         Some(ClientPlayerEvent::Connection(ClientEvent::LoadMap { id, .. })) => client.map_loaded(id)?,
//!         Some(ClientPlayerEvent::Controller { actor, .. }) => break actor,
//!         _ => {}
//!     }
//! };
//! assert_eq!(controller.path.as_deref(), Some("/Script/Engine.Default__PlayerController"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bunch;
mod client;
mod config;
mod event;
mod forward;
mod package_map;
mod references;
mod server;

pub use client::PlayerClient;
pub use config::{Audience, PlayerConfig, PropertyKey, Spawn};
pub use event::{Actor, ActorId, ClientPlayerEvent, PlayerError, ServerPlayerEvent, TravelOrder};
pub use package_map::PackageMap;
pub use server::PlayerServer;
