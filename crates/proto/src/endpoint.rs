//! The four calls by which sockets or a simulator drive a machine.

use alloc::vec::Vec;

use crate::path::Path;
use crate::time::Instant;

/// Anything that takes datagrams and time, and gives datagrams. `uewire-net` runs one on UDP
/// sockets, and `uewire-sim` on a virtual network.
///
/// Events are not part of it. Whoever runs a bare [`Client`](crate::Client) or
/// [`Server`](crate::Server) must poll them, since its next timeout is "now" until then.
pub trait Endpoint {
    /// Takes a datagram.
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]);
    /// Lets time pass.
    fn handle_timeout(&mut self, now: Instant);
    /// Replaces the contents of `out` with the next datagram, and says where it goes.
    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path>;
    /// When `handle_timeout` is next needed.
    fn poll_timeout(&self) -> Option<Instant>;
}

/// Implements [`Endpoint`] for a type that has the four calls as methods of its own.
macro_rules! impl_endpoint {
    ($machine:ty) => {
        impl $crate::endpoint::Endpoint for $machine {
            fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
                Self::handle_datagram(self, now, path, bytes);
            }

            fn handle_timeout(&mut self, now: Instant) {
                Self::handle_timeout(self, now);
            }

            fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
                Self::poll_transmit(self, now, out)
            }

            fn poll_timeout(&self) -> Option<Instant> {
                Self::poll_timeout(self)
            }
        }
    };
}

pub(crate) use impl_endpoint;
