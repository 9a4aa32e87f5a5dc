//! Scenarios of replication, and their judge.

mod judge;
mod scenario;
mod view;

pub use scenario::{Reached, check};

/// What is wrong, beginning with the rule that it breaks.
type Verdict = Result<(), String>;

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise()) }
}
