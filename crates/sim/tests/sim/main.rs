//! The virtual network, the monitor and the conformance cases.

mod conformance;
#[allow(unused, reason = "the tests of uewire-proto use the rest")]
#[path = "../../../proto/tests/proto/harness.rs"]
mod harness;
mod monitor;
mod network;

use harness::*;
