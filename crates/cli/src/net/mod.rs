//! What the commands that open sockets share: the clock, sockets, signals, recording.

mod client;
mod recording;
mod signals;
mod socket;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::Context as _;
use mio::event::Source;
use mio::{Events, Interest, Poll, Token};
use uewire_codec::url::Url;
use uewire_proto::Instant;

pub use client::{ClientSocket, Unreachable, client_socket, receive};
pub use recording::Recording;
pub use signals::{catch_interrupts, is_interrupted};
pub use socket::{Inbox, Socket, is_delivery_report};

/// The longest sleep, and so the longest that an interrupt goes unnoticed.
const NAP: Duration = Duration::from_millis(100);

/// The server that a URL names. Of a name's addresses, IPv4 comes first, as `serve` listens there.
pub fn resolve(url: &Url) -> anyhow::Result<SocketAddr> {
    let addresses = (url.host(), url.port())
        .to_socket_addrs()
        .with_context(|| format!("no address for {:?}", url.host()))?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .with_context(|| format!("no address for {:?}", url.host()))
}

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
