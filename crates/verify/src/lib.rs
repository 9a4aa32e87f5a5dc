#![doc = include_str!("../README.md")]

pub mod differential;
pub mod fuzz;
mod heap;
mod model;
mod observer;
pub mod player;
#[doc(hidden)]
pub mod reference;
pub mod replication;
pub mod tables;
mod world;

pub use world::{Outcome, Run};
