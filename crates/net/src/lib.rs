#![doc = include_str!("../README.md")]

mod driver;
mod reactor;
mod socket;
mod status;
mod tap;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;

use uewire_proto::Instant;

pub use uewire_proto as proto;

pub use driver::Driver;
pub use reactor::{EndpointId, Reactor};
pub use socket::Socket;
pub use status::{Status, Unreachable};
pub use tap::{Direction, Tap};

/// The system's monotonic clock, counted from the first call in this process.
pub fn now() -> Instant {
    static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    ORIGIN.elapsed().into()
}

/// Looks up a host, and blocks meanwhile. IPv4 comes first, since servers listen there by default.
pub fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let addresses = (host, port).to_socket_addrs()?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::ErrorKind::NotFound.into())
}
