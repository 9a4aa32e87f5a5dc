//! Sockets that talk to one server.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use mio::net::UdpSocket;

use super::{Inbox, Reactor, Socket, is_delivery_report};

/// What the system has said about the way to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreachable {
    /// An ICMP error came back. The server may only be starting, so it is worth asking again.
    Reported(ErrorKind),
    /// Nothing can leave this machine for that address.
    CannotSend(ErrorKind),
}

impl Unreachable {
    fn of_send_error(error: &io::Error) -> Option<Self> {
        use ErrorKind::*;
        // Other errors, such as a full buffer, lose one datagram and say nothing about the next.
        let is_lasting = matches!(
            error.kind(),
            NetworkUnreachable
                | HostUnreachable
                | NetworkDown
                | AddrNotAvailable
                | PermissionDenied
        );
        is_lasting.then_some(Self::CannotSend(error.kind()))
    }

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

/// A client's socket. It is not connected, so that a reply from another address gets recorded.
pub struct ClientSocket {
    socket: Socket,
    pub server: SocketAddr,
    /// The address that our datagrams leave from.
    pub local: SocketAddr,
    /// The latest complaint, unless the server has been heard since.
    pub unreachable: Option<Unreachable>,
}

impl ClientSocket {
    /// Opens a socket that `reactor` knows by `index`.
    pub fn open(server: SocketAddr, reactor: &Reactor, index: usize) -> io::Result<Self> {
        // Connecting a spare socket sends nothing, and shows which address the system will choose.
        let route =
            client_socket(server).and_then(|spare| spare.connect(server).and(spare.local_addr()));
        let mut socket = Socket::new(client_socket(server)?)?;
        socket.state.enable_transport_errors((&socket.io).into())?;
        reactor.watch(&mut socket.io, index)?;
        let local = SocketAddr::new(route.unwrap_or(socket.local).ip(), socket.local.port());
        Ok(Self { socket, server, local, unreachable: None })
    }

    /// Gives `handle` each datagram that waits, with its sender.
    pub fn receive(&mut self, inbox: &mut Inbox, mut handle: impl FnMut(SocketAddr, &[u8])) {
        loop {
            let received = self.socket.receive(inbox, |path, bytes| {
                self.unreachable.take_if(|_| path.remote == self.server);
                handle(path.remote, bytes);
            });
            match received {
                Ok(true) => {}
                Err(error) if self.take_report(&error) => {}
                Ok(false) | Err(_) => return,
            }
        }
    }

    /// A datagram that cannot be sent is a lost one, which the protocol retransmits.
    pub fn send(&mut self, bytes: &[u8]) {
        let mut sent = self.socket.send(self.server.into(), bytes);
        // The error may be about an earlier datagram, in which case this one was not even tried.
        if sent.as_ref().is_err_and(|error| self.take_report(error)) {
            sent = self.socket.send(self.server.into(), bytes);
        }
        let fault = sent.err().and_then(|error| Unreachable::of_send_error(&error));
        self.unreachable = fault.or(self.unreachable);
    }

    /// Notes an error, and says whether it reports an undelivered datagram.
    fn take_report(&mut self, error: &io::Error) -> bool {
        // Linux also queues each report, and charges it to the receive buffer until it is read.
        while let Ok(Some(_)) = self.socket.state.recv_transport_error((&self.socket.io).into()) {}
        let is_report = is_delivery_report(error);
        if is_report {
            self.unreachable = Some(Unreachable::Reported(error.kind()));
        }
        is_report
    }
}

/// A plain socket for talking to `server`, on loopback alone if that is where the server is. Unlike
/// a [`Socket`] it lets IP fragment what it sends, as a test with an oversized datagram needs.
pub fn client_socket(server: SocketAddr) -> io::Result<UdpSocket> {
    let ip: IpAddr = match (server.is_ipv4(), server.ip().is_loopback()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) => Ipv6Addr::LOCALHOST.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    UdpSocket::bind((ip, 0).into())
}

/// The next datagram that waits on a plain socket.
pub fn receive<'a>(socket: &UdpSocket, buffer: &'a mut [u8]) -> Option<(&'a [u8], SocketAddr)> {
    loop {
        match socket.recv_from(buffer) {
            Ok((len, from)) => return Some((&buffer[..len], from)),
            Err(error) if is_delivery_report(&error) || error.kind() == ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_with_no_route_is_final_and_a_full_buffer_is_only_a_loss() {
        let no_route = Unreachable::of_send_error(&ErrorKind::NetworkUnreachable.into()).unwrap();
        assert!(no_route.is_final());
        assert_eq!(no_route.to_string(), "unreachable: cannot send (network unreachable)");
        assert_eq!(Unreachable::of_send_error(&ErrorKind::WouldBlock.into()), None);
    }
}
