//! What the system has said about an endpoint's sockets.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

/// Why a peer may be out of reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreachable {
    /// An ICMP error came back. The server may only be starting, so it is worth asking again.
    /// Linux and Windows report these, and macOS does not.
    Reported(ErrorKind),
    /// Nothing can leave this machine for that address.
    CannotSend(ErrorKind),
}

impl Unreachable {
    /// Whether it is useless to ask again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::CannotSend(_))
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reported(ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset) => {
                f.write_str("unreachable: the port is closed")
            }
            Self::Reported(kind) => write!(f, "unreachable: the network reports {kind}"),
            Self::CannotSend(kind) => write!(f, "unreachable: cannot send ({kind})"),
        }
    }
}

/// The errors of an endpoint's sockets. None stops the loop, since the protocol retransmits.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// For a client, the latest complaint about its server, unless that has been heard since.
    pub unreachable: Option<Unreachable>,
    /// How many datagrams could not be sent.
    pub unsent: u64,
    /// Why the last of those could not.
    pub send_error: Option<io::Error>,
    /// Where the latest datagram went.
    peer: Option<SocketAddr>,
}

impl Status {
    pub(crate) fn sending_to(&mut self, remote: SocketAddr) {
        if self.peer.replace(remote) != Some(remote) {
            self.unreachable = None;
        }
    }

    pub(crate) fn heard_from(&mut self, remote: SocketAddr) {
        self.unreachable.take_if(|_| self.peer == Some(remote));
    }

    pub(crate) fn send_failed(&mut self, error: io::Error) {
        use ErrorKind::*;
        // Other errors, such as a full buffer, lose one datagram and say nothing about the next.
        if let kind @ (NetworkUnreachable | HostUnreachable | NetworkDown | AddrNotAvailable
        | PermissionDenied) = error.kind()
        {
            self.unreachable = Some(Unreachable::CannotSend(kind));
        }
        self.unsent += 1;
        self.send_error = Some(error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_with_no_route_is_final_and_a_full_buffer_is_only_a_loss() {
        let mut status = Status::default();
        status.send_failed(ErrorKind::WouldBlock.into());
        assert_eq!((status.unsent, status.unreachable), (1, None));
        status.send_failed(ErrorKind::NetworkUnreachable.into());
        let no_route = status.unreachable.unwrap();
        assert!(no_route.is_final());
        assert_eq!(no_route.to_string(), "unreachable: cannot send (network unreachable)");
    }
}
