//! The sockets of `check`.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::event::Source;
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token};
use uewire_proto::Instant;

const NAP: std::time::Duration = std::time::Duration::from_millis(100);

/// The clock, and the wait for sockets.
pub struct Reactor {
    poll: Poll,
    events: Events,
    start: std::time::Instant,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            start: std::time::Instant::now(),
        })
    }

    pub fn now(&self) -> Instant {
        self.start.elapsed().into()
    }

    pub fn watch(&self, socket: &mut impl Source, index: usize) -> io::Result<()> {
        self.poll.registry().register(socket, Token(index), Interest::READABLE)
    }

    /// Sleeps until `due` at the latest, and gives the indices of the sockets that have datagrams.
    pub fn wait(&mut self, due: Option<Instant>) -> io::Result<Vec<usize>> {
        let timeout = due.map_or(NAP, |due| NAP.min(due - self.now()));
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(self.events.iter().map(|event| event.token().0).collect()),
        }
    }
}

pub fn client_socket(server: SocketAddr) -> io::Result<UdpSocket> {
    UdpSocket::bind((uewire_net::Socket::local_ip_for(server), 0).into())
}

/// The next datagram that waits on a plain socket.
pub fn receive<'a>(socket: &UdpSocket, buffer: &'a mut [u8]) -> Option<(&'a [u8], SocketAddr)> {
    loop {
        match socket.recv_from(buffer) {
            Ok((len, from)) => return Some((&buffer[..len], from)),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {}
            Err(_) => return None,
        }
    }
}
