//! Scenarios: what the network, the clock, the applications and a misbehaving peer do next.
//!
//! Every scenario can be run: a step that has nothing to act on does nothing, and a number that
//! picks one of several things wraps.

mod content;
mod dice;
mod draw;
mod forge;
mod game;
pub(crate) mod generate;
mod interpreter;
mod migrate;
mod minimise;
mod payloads;
mod setup;
mod steps;
mod text;

pub use draw::Focus;
pub use game::{GameCall, GameStep, Subject};
pub use setup::{Setup, Start, Switch};
pub use steps::{
    Call, ForgedHandshake, ForgedPacket, Handle, Lossy, Pause, Place, Sending, Step, TravelKind,
};
pub use text::ScenarioError;
#[doc(hidden)]
pub use {
    forge::{LinkNumbers, Overheard},
    generate::filled_up,
    interpreter::{Interpreter, Testbed},
};

pub use crate::report::Failure;

/// A setup, and steps from there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    /// How the ends are configured, and where they start.
    pub setup: Setup,
    /// What happens then.
    pub steps: Vec<Step>,
}
