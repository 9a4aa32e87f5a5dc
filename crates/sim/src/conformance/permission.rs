//! Which servers the cases may be sent to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// The address of a server that the cases may be sent to. They hold malformed datagrams, which can
/// bring a faulty server down, so [`Sockets`](super::Sockets) takes no other kind of address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PermittedServer(SocketAddr);

/// Why the cases may not be sent to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotPermitted {
    /// It is a multicast, broadcast or unspecified address.
    #[error("{0} is not the address of one server")]
    NotOneHost(IpAddr),
    /// It is not on loopback, and the user has not said that the server is theirs.
    #[error("{0} is not on loopback, and the cases can bring a faulty server down")]
    NotLoopback(IpAddr),
}

impl PermittedServer {
    /// Permits a server on loopback, or any one host if the user has said that it `is_own`.
    pub fn new(mut address: SocketAddr, is_own: bool) -> Result<Self, NotPermitted> {
        let ip = address.ip().to_canonical();
        if ip.is_multicast() || ip.is_unspecified() || ip == Ipv4Addr::BROADCAST {
            return Err(NotPermitted::NotOneHost(ip));
        }
        if !ip.is_loopback() && !is_own {
            return Err(NotPermitted::NotLoopback(ip));
        }
        address.set_ip(ip);
        Ok(Self(address))
    }

    /// Its address. One of IPv4 that was mapped into IPv6 is given as IPv4.
    pub fn address(self) -> SocketAddr {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_permitted_unless_the_server_is_declared_ones_own() {
        let verdicts = |address: &str| {
            [false, true]
                .map(|is_own| PermittedServer::new(address.parse().unwrap(), is_own).is_ok())
        };
        for address in ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(verdicts(address), [true, true], "{address}");
        }
        for address in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            assert_eq!(verdicts(address), [false, true], "{address}");
        }
        let many = ["233.252.0.1:1", "[::ffff:233.252.0.1]:1", "[ff02::1]:1", "255.255.255.255:1"];
        for address in ["0.0.0.0:1", "[::]:1"].into_iter().chain(many) {
            assert_eq!(verdicts(address), [false, false], "{address}");
        }
    }
}
