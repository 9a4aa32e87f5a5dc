//! Scenarios of the player layer, and their judge.

mod judge;
mod scenario;

pub use scenario::{Reached, check};
