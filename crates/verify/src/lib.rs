#![doc = include_str!("../README.md")]

pub mod differential;
pub mod fuzz;
mod heap;
mod model;
mod observer;
#[doc(hidden)]
pub mod reference;
pub mod tables;
mod world;

pub use world::{Outcome, Run};
