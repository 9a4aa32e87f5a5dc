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
mod tests;

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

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
        let local = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
        return run(&UdpSocket::bind(local)?, PlainClient::new(settings, address));
    }
    // The standard library seeds its hashers from the system, which will do for an example.
    let random = RandomState::new();
    let key = std::array::from_fn(|index| random.hash_one(index) as u8);
    run(&UdpSocket::bind(address)?, PlainServer::new(settings, &key))
}

fn run(socket: &UdpSocket, mut endpoint: impl Endpoint) -> Result<(), Box<dyn Error>> {
    socket.set_read_timeout(Some(Duration::from_millis(10)))?;
    let start = Instant::now();
    let mut incoming = [0; 2048];
    let mut outgoing = Vec::new();
    loop {
        endpoint.handle_timeout(start.elapsed().into());
        while let Some(path) = endpoint.poll_transmit(start.elapsed().into(), &mut outgoing) {
            _ = socket.send_to(&outgoing, path.remote);
        }
        if let Ok((len, from)) = socket.recv_from(&mut incoming) {
            endpoint.handle_datagram(start.elapsed().into(), from.into(), &incoming[..len]);
        }
    }
}
