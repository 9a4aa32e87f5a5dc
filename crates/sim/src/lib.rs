#![doc = include_str!("../README.md")]

mod apps;
mod network;

pub use apps::{Bot, Host};
pub use network::{Conditions, Endpoint, Middlebox, Network, Transit};
