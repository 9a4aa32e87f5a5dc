#![doc = include_str!("../README.md")]

mod apps;
pub mod fuzz;
mod model;
mod network;
pub mod scenario;
pub mod tables;
mod world;

pub use apps::{Bot, Host};
pub use network::{Conditions, Endpoint, Middlebox, Network, Transit};
