//! Seeing the traffic, for a recording or for statistics.

use std::net::SocketAddr;

/// Which way a datagram goes, seen from this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer to us.
    Received,
    /// From us to the peer.
    Sent,
}

/// Is shown every datagram of a [`Reactor`](crate::Reactor), in order.
pub trait Tap {
    /// Takes one datagram, before the endpoint or the socket does.
    fn datagram(
        &mut self,
        direction: Direction,
        local: SocketAddr,
        remote: SocketAddr,
        bytes: &[u8],
    );
}

/// No tap.
impl Tap for () {
    fn datagram(&mut self, _: Direction, _: SocketAddr, _: SocketAddr, _: &[u8]) {}
}
