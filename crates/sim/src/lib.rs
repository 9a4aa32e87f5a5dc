#![doc = include_str!("../README.md")]

mod apps;
mod conditions;
pub mod conformance;
pub mod fuzz;
pub mod monitor;
mod network;
pub mod player;
#[doc(hidden)]
pub mod report;
mod rules;
pub mod scenario;
#[doc(hidden)]
pub mod wire;

pub use uewire_proto as proto;

pub use apps::{Bot, Host};
pub use conditions::Conditions;
pub use network::{Middlebox, Network};
pub use rules::{Level, Rule};
pub use uewire_proto::Endpoint;
#[doc(inline)]
pub use wire::Transit;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct ProjectReadme;
