//! The player layer on the virtual network: two applications that use it, and its fuzz target.
//!
//! ```
//! use std::time::Duration;
//! use uewire_sim::player;
//!
//! let mut network = player::pair("5.7".parse()?, 1)?;
//! assert!(network.run_until(Duration::from_secs(1), |it| it.clients[0].controller().is_some()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod apps;
mod judge;
mod scenario;

pub use apps::{PlayerBot, PlayerHost, pair, pair_with};
pub use scenario::{Reached, check};
