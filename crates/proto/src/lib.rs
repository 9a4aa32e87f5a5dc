#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

// The layers, from the bottom. Each module imports only from those before it, and by their own
// paths, so that the re-exports below can hide no cycle.

mod logging;

mod ids;
mod path;
mod rng;
mod time;

mod endpoint;
mod error;

mod config;
mod drops;

pub mod handshake;

mod transport;

pub mod observer;
pub mod travel;

mod event;

pub mod login;

mod connection;

mod client;
mod server;

pub mod player;

pub use rand_core;
pub use uewire_codec as codec;

pub use client::Client;
pub use config::{
    ClientConfig, Config, Limits, Pacing, ServerConfig, SharedSecret, Timers, Unprotected,
};
pub use connection::ConnectionInfo;
pub use drops::{DropCounters, DropReason};
pub use endpoint::Endpoint;
pub use error::{CallError, ConfigError, EndReason, Stage, Violation};
pub use event::{ClientEvent, LoginRequest, MustTravel, ServerEvent};
pub use ids::{ConnectionId, SendId};
pub use path::Path;
pub use rng::InsecureRng;
pub use server::Server;
pub use time::Instant;
pub use transport::channel::WholeBunch;
pub use transport::{channel, link, transform};
