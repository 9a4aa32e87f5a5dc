//! Someone else's server and client, and how to test them.
//!
//! `endpoints/` has the two, `tests.rs` runs the conformance cases on them in memory, and `fuzz.rs`
//! is the body of their fuzz target. This file puts either on a socket:
//!
//! ```sh
//! cargo build --example plain
//! target/debug/examples/plain serve 127.0.0.1:7777 5.3 &
//! uewire check 127.0.0.1:7777 --engine 5.3 --quick
//! uewire check --engine 5.3 --client -- target/debug/examples/plain connect {address} 5.3
//! ```

mod endpoints;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod late;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

use uewire_net::{Driver, Socket};
use uewire_sim::Endpoint;

use endpoints::{PlainClient, PlainServer, Settings};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [role, address, profile] = &args[..] else {
        return Err("usage: plain serve|connect ADDRESS PROFILE".into());
    };
    let address: SocketAddr = address.parse()?;
    let settings = Settings { profile: profile.parse()?, fault: None };
    if role == "connect" {
        return run(Driver::new(PlainClient::new(settings, address), [])?);
    }
    // The standard library seeds its hashers from the system, which will do for an example.
    let random = RandomState::new();
    let key = std::array::from_fn(|index| random.hash_one(index) as u8);
    run(Driver::new(PlainServer::new(settings, &key), [Socket::bind(address)?])?)
}

fn run(mut driver: Driver<impl Endpoint>) -> Result<(), Box<dyn Error>> {
    loop {
        driver.wait(None)?;
    }
}
