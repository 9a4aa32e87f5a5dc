#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

pub mod channel;
mod client;
mod config;
mod connection;
mod ending;
mod event;
pub mod handshake;
pub mod link;
pub mod login;
mod marks;
pub mod observer;
mod path;
pub mod player;
mod rng;
mod server;
mod time;
pub mod transform;
pub mod travel;

pub use uewire_codec as codec;

pub use channel::WholeBunch;
pub use client::Client;
pub use config::{ClientConfig, Config, ConfigError, Limits, ServerConfig, SharedSecret, Timers};
pub use connection::{CallError, ConnectionInfo, SendId};
pub use ending::{EndReason, Stage, Violation};
pub use event::{ClientEvent, LoginRequest, MustTravel, ServerEvent};
pub use path::Path;
pub use rng::{Rng, SeededRng};
pub use server::{ConnectionId, Server};
pub use time::Instant;
