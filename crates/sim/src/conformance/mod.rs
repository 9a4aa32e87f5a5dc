#![doc = include_str!("../../CONFORMANCE.md")]

// From the bottom. Each module imports only from those before it.

mod suite;

mod chart;
mod link;
mod tester;

mod peer;
mod stages;

mod case;
mod cases;
mod report;
mod reports;
mod trial;

mod session;

mod memory;
#[cfg(feature = "net")]
mod permission;
#[cfg(feature = "net")]
mod sockets;

mod attack;
mod monitored;

pub use attack::Breach;
pub use case::{Case, Pace};
#[cfg(feature = "net")]
pub use permission::{NotPermitted, PermittedServer};
pub use report::{Report, Verdict};
pub use reports::Reports;
pub use session::{Runner, Session};
#[cfg(feature = "net")]
pub use sockets::{Host, Sockets};
pub use suite::Suite;
pub use trial::Trial;
