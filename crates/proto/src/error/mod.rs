//! What can go wrong, sorted by who is to blame: the configuration, a call, or the peer.

mod call;
mod channel;
mod config;
mod ending;

pub use call::CallError;
pub use channel::ChannelError;
pub use config::ConfigError;
pub use ending::{EndReason, Stage, Violation};
