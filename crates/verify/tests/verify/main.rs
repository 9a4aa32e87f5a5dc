//! Our codec and machines against the reference codec, the model and the tables.

mod admission;
mod corpus;
mod exhaustive;
mod files;
mod findings;
mod games;
mod imports;
mod interleavings;
mod reference;
mod scenario_files;
mod scenarios;
mod spec;
mod transport_tables;

#[allow(unused, reason = "the tests of uewire-proto use the rest")]
#[path = "../../../proto/tests/proto/harness.rs"]
mod harness;
#[allow(unused, reason = "the tests of uewire-proto use the rest")]
#[path = "../../../proto/tests/proto/raw_peer.rs"]
mod raw_peer;

use harness::*;
