//! The socket loop, for any number of endpoints on one thread.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::{fmt, io, mem};

use mio::{Events, Interest, Poll, Registry, Token};
use uewire_proto::{Endpoint, Instant, Path};

use crate::socket::{INBOX_BYTES, Socket};
use crate::{Direction, Status, Tap, now};

/// How many sockets one wait reports. The others come with the next.
const EVENTS_PER_WAIT: usize = 1024;

/// Names an endpoint of one [`Reactor`]. It is never reused, and later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EndpointId(usize);

struct Slot<E> {
    endpoint: E,
    sockets: Vec<Socket>,
    status: Status,
    alarm: Option<Instant>,
    /// Its entry in `Reactor::timers`.
    timer: Option<Instant>,
    /// Whether it is in `Reactor::ready`.
    is_ready: bool,
    /// Whether it is ready for a reason that the system will not report: its last turn left
    /// datagrams in a socket, or a send has found its peer unreachable.
    has_news: bool,
}

impl<E> Slot<E> {
    fn add(&mut self, mut socket: Socket, id: EndpointId, registry: &Registry) -> io::Result<()> {
        registry.register(&mut socket.io, Token(id.0), Interest::READABLE)?;
        self.sockets.push(socket);
        Ok(())
    }

    /// The index of the socket for `path`, which is opened if there is none.
    fn socket_for(&mut self, path: Path, id: EndpointId, registry: &Registry) -> io::Result<usize> {
        let find = |path: Path| self.sockets.iter().position(|socket| socket.serves(path));
        if let Some(index) = find(path).or_else(|| find(path.remote.into())) {
            return Ok(index);
        }
        self.add(Socket::client(path.remote)?, id, registry)?;
        Ok(self.sockets.len() - 1)
    }
}

/// Runs many endpoints on one thread. A turn costs only what its ready endpoints do.
///
/// Call [`wait`](Self::wait), and then [`next_ready`](Self::next_ready) until it gives `None`. Poll
/// the events of each endpoint that it names. `reactor[id]` is the endpoint, and panics if that has
/// been removed. Any endpoint can be called at any time: what it then has to send goes out with the
/// next `wait` or `next_ready`, or when the reactor is dropped.
pub struct Reactor<E: Endpoint, T: Tap = ()> {
    poll: Poll,
    events: Events,
    slots: HashMap<EndpointId, Box<Slot<E>>>,
    next_id: usize,
    timers: BTreeSet<(Instant, EndpointId)>,
    ready: VecDeque<EndpointId>,
    /// The endpoints that may have something to send, or a new timeout.
    changed: Vec<EndpointId>,
    inbox: Vec<u8>,
    outgoing: Vec<u8>,
    /// What is shown each datagram.
    pub tap: T,
}

impl<E: Endpoint> Reactor<E> {
    /// A reactor with no endpoints.
    pub fn new() -> io::Result<Self> {
        Self::with_tap(())
    }
}

impl<E: Endpoint, T: Tap> Reactor<E, T> {
    /// A reactor that shows `tap` each datagram.
    pub fn with_tap(tap: T) -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(EVENTS_PER_WAIT),
            slots: HashMap::new(),
            next_id: 0,
            timers: BTreeSet::new(),
            ready: VecDeque::new(),
            changed: Vec::new(),
            inbox: vec![0; INBOX_BYTES],
            outgoing: Vec::new(),
            tap,
        })
    }

    /// Adds an endpoint with its sockets. A datagram leaves by the one that its path names as local.
    ///
    /// A client needs none. It gets a [`Socket::client`] when it first sends, and another if it
    /// travels to where that cannot reach, such as from IPv4 to IPv6.
    pub fn insert(
        &mut self,
        endpoint: E,
        sockets: impl IntoIterator<Item = Socket>,
    ) -> io::Result<EndpointId> {
        let id = EndpointId(self.next_id);
        self.next_id += 1;
        let mut slot = Box::new(Slot {
            endpoint,
            sockets: Vec::with_capacity(1),
            status: Status::default(),
            alarm: None,
            timer: None,
            is_ready: false,
            has_news: false,
        });
        sockets.into_iter().try_for_each(|socket| slot.add(socket, id, self.poll.registry()))?;
        self.slots.insert(id, slot);
        self.changed.push(id);
        Ok(id)
    }

    /// Sends what an endpoint has left to send, and gives it back with its sockets, still open.
    pub fn remove(&mut self, id: EndpointId) -> Option<(E, Vec<Socket>)> {
        self.flush();
        let mut slot = self.slots.remove(&id)?;
        if let Some(due) = slot.timer {
            self.timers.remove(&(due, id));
        }
        for socket in &mut slot.sockets {
            _ = self.poll.registry().deregister(&mut socket.io);
        }
        Some((slot.endpoint, slot.sockets))
    }

    /// The endpoint, unless it has been removed.
    pub fn get_mut(&mut self, id: EndpointId) -> Option<&mut E> {
        self.change(id).map(|slot| &mut slot.endpoint)
    }

    /// Every endpoint, in no order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = EndpointId> {
        self.slots.keys().copied()
    }

    /// Whether there is no endpoint.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The errors of an endpoint's sockets. It panics if the endpoint has been removed.
    pub fn status(&self, id: EndpointId) -> &Status {
        &self.slots[&id].status
    }

    /// Makes an endpoint ready at a time of the application's own, once. It replaces an earlier alarm.
    pub fn set_alarm(&mut self, id: EndpointId, at: Option<Instant>) {
        if let Some(slot) = self.change(id) {
            slot.alarm = at;
        }
    }

    /// Sends what is queued, and sleeps until an endpoint is ready or `until` has come. It may
    /// return early, as it does on a signal.
    pub fn wait(&mut self, until: Option<Instant>) -> io::Result<()> {
        self.flush();
        let timer = self.timers.first().map(|&(due, _)| due);
        let at_once = self.ready.front().map(|_| Instant::ZERO);
        let due = [until, timer, at_once].into_iter().flatten().min();
        match self.poll.poll(&mut self.events, due.map(|due| due - now())) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        let readable = self.events.iter().map(|event| EndpointId(event.token().0));
        let expired = self.timers.range(..=(now(), EndpointId(usize::MAX))).map(|&(_, id)| id);
        for id in readable.chain(expired) {
            if self.slots.get_mut(&id).is_some_and(|slot| !mem::replace(&mut slot.is_ready, true)) {
                self.ready.push_back(id);
            }
        }
        Ok(())
    }

    /// Gives the next ready endpoint its datagrams and the time, and names it.
    pub fn next_ready(&mut self) -> Option<EndpointId> {
        self.flush();
        let (id, slot) = loop {
            let id = self.ready.pop_front()?;
            if let Some(slot) = self.slots.get_mut(&id) {
                break (id, &mut **slot);
            }
        };
        let now = now();
        (slot.is_ready, slot.has_news) = (false, false);
        slot.alarm.take_if(|at| *at <= now);
        // The sockets are read even for a timer, so that a busy process takes no reply for lost.
        for socket in &slot.sockets {
            slot.has_news |=
                socket.receive(&mut self.inbox, &mut slot.status, |local, remote, bytes| {
                    self.tap.datagram(Direction::Received, local, remote, bytes);
                    slot.endpoint.handle_datagram(now, Path { remote, local: Some(local) }, bytes);
                });
        }
        slot.endpoint.handle_timeout(now);
        self.changed.push(id);
        Some(id)
    }

    /// Sends what is queued now, and not with the next `wait`.
    pub fn flush(&mut self) {
        for id in self.changed.drain(..) {
            let Some(slot) = self.slots.get_mut(&id) else { continue };
            let (now, unreachable) = (now(), slot.status.unreachable);
            while let Some(path) = slot.endpoint.poll_transmit(now, &mut self.outgoing) {
                slot.status.sending_to(path.remote);
                match slot.socket_for(path, id, self.poll.registry()) {
                    Ok(index) => {
                        let socket = &slot.sockets[index];
                        let local = path.local.unwrap_or(socket.local_addr());
                        self.tap.datagram(Direction::Sent, local, path.remote, &self.outgoing);
                        socket.send(path, &self.outgoing, &mut slot.status);
                    }
                    Err(error) => slot.status.send_failed(error),
                }
            }
            slot.has_news |= slot.status.unreachable.is_some_and(|new| Some(new) != unreachable);
            let due = [slot.endpoint.poll_timeout(), slot.alarm, slot.has_news.then_some(now)];
            let due = due.into_iter().flatten().min();
            if due != slot.timer {
                if let Some(old) = mem::replace(&mut slot.timer, due) {
                    self.timers.remove(&(old, id));
                }
                self.timers.extend(due.map(|due| (due, id)));
            }
        }
    }

    fn change(&mut self, id: EndpointId) -> Option<&mut Slot<E>> {
        if self.changed.last() != Some(&id) {
            self.changed.push(id);
        }
        self.slots.get_mut(&id).map(Box::as_mut)
    }
}

impl<E: Endpoint, T: Tap> Index<EndpointId> for Reactor<E, T> {
    type Output = E;

    fn index(&self, id: EndpointId) -> &E {
        &self.slots[&id].endpoint
    }
}

impl<E: Endpoint, T: Tap> IndexMut<EndpointId> for Reactor<E, T> {
    fn index_mut(&mut self, id: EndpointId) -> &mut E {
        self.get_mut(id).expect("the endpoint has been removed")
    }
}

impl<E: Endpoint, T: Tap> Drop for Reactor<E, T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.flush();
        }
    }
}

impl<E: Endpoint, T: Tap> fmt::Debug for Reactor<E, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reactor").field("endpoints", &self.slots.len()).finish_non_exhaustive()
    }
}
