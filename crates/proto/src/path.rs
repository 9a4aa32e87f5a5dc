//! The addresses of a datagram.

use core::net::SocketAddr;

/// The two addresses of a datagram, seen from this end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    /// The peer's address.
    pub remote: SocketAddr,
    /// Our own address, if the socket tells it. Replies name it, so that they can leave from there.
    pub local: Option<SocketAddr>,
}

impl From<SocketAddr> for Path {
    fn from(remote: SocketAddr) -> Self {
        Self { remote, local: None }
    }
}

/// One spelling for each peer: a dual-stack socket reports IPv4 peers as `::ffff:a.b.c.d` (H12).
/// Unlike a `SocketAddr` it is whole words, which are quick to copy, compare and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    ip: (u64, u64),
    scope_and_port: u64,
}

impl Address {
    #[inline]
    pub fn of(address: &SocketAddr) -> Self {
        let (ip, scope) = match address {
            SocketAddr::V4(v4) => (0xffff << 32 | u128::from(v4.ip().to_bits()), 0),
            SocketAddr::V6(v6) if v6.ip().to_ipv4_mapped().is_some() => (v6.ip().to_bits(), 0),
            SocketAddr::V6(v6) => (v6.ip().to_bits(), v6.scope_id()),
        };
        Self {
            ip: ((ip >> 64) as u64, ip as u64),
            scope_and_port: u64::from(scope) << 16 | u64::from(address.port()),
        }
    }

    /// Whether a datagram from this address comes from `server`. A system reports no scope for an
    /// address that needs none, even if the request named one.
    #[inline]
    pub fn is_reply_to(self, server: Self) -> bool {
        self == server || self == Self { scope_and_port: server.scope_and_port & 0xffff, ..server }
    }
}
