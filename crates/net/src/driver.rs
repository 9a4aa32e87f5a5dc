//! The socket loop, for one endpoint.

use std::io;
use std::ops::{Deref, DerefMut};

use uewire_proto::{Endpoint, Instant};

use crate::{EndpointId, Reactor, Socket, Status, Tap};

/// One endpoint on its sockets. It dereferences to the endpoint.
///
/// Call [`wait`](Self::wait), poll the endpoint's events until there are none, and repeat.
#[derive(Debug)]
pub struct Driver<E: Endpoint, T: Tap = ()> {
    reactor: Reactor<E, T>,
    id: EndpointId,
}

impl<E: Endpoint> Driver<E> {
    /// Runs an endpoint on `sockets`. A client [needs none](Reactor::insert).
    pub fn new(endpoint: E, sockets: impl IntoIterator<Item = Socket>) -> io::Result<Self> {
        Self::with_tap(endpoint, sockets, ())
    }
}

impl<E: Endpoint, T: Tap> Driver<E, T> {
    /// As [`new`](Driver::new), and shows `tap` each datagram.
    pub fn with_tap(
        endpoint: E,
        sockets: impl IntoIterator<Item = Socket>,
        tap: T,
    ) -> io::Result<Self> {
        let mut reactor = Reactor::with_tap(tap)?;
        Ok(Self { id: reactor.insert(endpoint, sockets)?, reactor })
    }

    /// Sends what is queued, sleeps until a datagram, a timeout or `until` has come, and hands that
    /// to the endpoint. It may return early, as it does on a signal.
    pub fn wait(&mut self, until: Option<Instant>) -> io::Result<()> {
        self.reactor.wait(until)?;
        self.reactor.next_ready();
        Ok(())
    }

    /// Sends what is queued now, and not with the next `wait` or when the driver is dropped.
    pub fn flush(&mut self) {
        self.reactor.flush();
    }

    /// The errors of the sockets.
    pub fn status(&self) -> &Status {
        self.reactor.status(self.id)
    }

    /// What is shown each datagram.
    pub fn tap(&mut self) -> &mut T {
        &mut self.reactor.tap
    }
}

impl<E: Endpoint, T: Tap> Deref for Driver<E, T> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.reactor[self.id]
    }
}

impl<E: Endpoint, T: Tap> DerefMut for Driver<E, T> {
    fn deref_mut(&mut self) -> &mut E {
        &mut self.reactor[self.id]
    }
}
