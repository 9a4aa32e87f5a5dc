//! A server: the listener and its connections, for an application that has datagrams.

mod admission;
mod agenda;
mod audit;
mod calls;
mod spent;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;

use core::fmt;
use core::net::SocketAddr;

use foldhash::fast::FixedState;
use slotmap::SlotMap;
use uewire_codec::cookie::Cookie;
use uewire_codec::{Datagram, Prefix};

use crate::connection::{Connection, Shared};
use crate::handshake::{Listener, Outgoing};
use crate::login::{ServerLogin, ServerLoginState};
use crate::path::Address;
use crate::{
    ConfigError, ConnectionInfo, Instant, Path, Rng, SeededRng, ServerConfig, ServerEvent,
    WholeBunch,
};
use agenda::Agenda;
use spent::{Claim, Spent};

type Map<K, V> = hashbrown::HashMap<K, V, FixedState>;

/// Names one connection of a server. It is never reused, so a late call is harmless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias = "UNetConnection")]
pub struct ConnectionId(slotmap::DefaultKey);

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", slotmap::Key::data(&self.0))
    }
}

#[derive(Clone, Debug)]
struct Peer {
    connection: Connection<ServerLogin>,
    cookie: Cookie,
    claim: Claim,
    /// The map in its Welcome, until it has joined.
    welcomed_to: Option<Box<str>>,
    /// Whether it counts against `pending_logins`.
    is_pending: bool,
    is_ready: bool,
    /// The time of its live entry in the agenda.
    wakes_at: Option<Instant>,
}

/// A map change under way.
#[derive(Clone, Debug)]
struct MapChange {
    map: String,
    seamless: bool,
}

/// The server's end of any number of connections.
///
/// Feed it with [`handle_datagram`](Self::handle_datagram) and [`handle_timeout`](Self::handle_timeout).
/// Then take [events](Self::poll_event) and [datagrams](Self::poll_transmit) until there are none,
/// and sleep until [`poll_timeout`](Self::poll_timeout). None of these scans the connections.
#[derive(Clone, Debug)]
#[doc(alias = "UNetDriver", alias = "UIpNetDriver")]
pub struct Server {
    shared: Shared<ServerLogin>,
    listener: Listener,
    peers: SlotMap<slotmap::DefaultKey, Box<Peer>>,
    by_address: Map<Address, ConnectionId>,
    by_cookie: Map<Cookie, ConnectionId>,
    spent: Spent,
    replies: VecDeque<(Path, Outgoing)>,
    /// Connections that may have something to send.
    ready: VecDeque<ConnectionId>,
    /// Entries whose time is not their peer's `wakes_at` are stale.
    agenda: Agenda,
    pending: usize,
    is_accepting: bool,
    map: Option<String>,
    map_change: Option<MapChange>,
    challenges: SeededRng,
    now: Instant,
    calls_since_audit: usize,
}

impl Server {
    /// A server that is accepting connections.
    pub fn new(
        config: ServerConfig,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Result<Self, ConfigError> {
        config.check()?;
        let listener = Listener::new(config.common.clone(), config.secret.clone(), now, rng);
        let hasher = FixedState::with_seed(SeededRng::from_rng(rng).next_u64());
        Ok(Self {
            replies: VecDeque::with_capacity(config.queued_replies.min(256)),
            shared: Shared::new(config),
            listener,
            peers: SlotMap::new(),
            by_address: Map::with_hasher(hasher.clone()),
            by_cookie: Map::with_hasher(hasher.clone()),
            spent: Spent::new(Map::with_hasher(hasher)),
            ready: VecDeque::new(),
            agenda: Agenda::default(),
            pending: 0,
            is_accepting: true,
            map: None,
            map_change: None,
            challenges: SeededRng::from_rng(rng),
            now,
            calls_since_audit: 0,
        })
    }

    /// The configuration.
    pub fn config(&self) -> &ServerConfig {
        &self.shared.config
    }

    /// How many connections there are, those that linger included.
    pub fn connections(&self) -> usize {
        self.peers.len()
    }

    /// A connection at this moment; `None` once it has drained.
    pub fn info(&self, id: ConnectionId) -> Option<ConnectionInfo<ServerLoginState>> {
        self.peers.get(id.0).map(|peer| peer.connection.info(peer.connection.login().state()))
    }

    /// Takes a datagram. One that is not for us is dropped.
    #[inline]
    pub fn handle_datagram(&mut self, now: Instant, path: impl Into<Path>, bytes: &[u8]) {
        self.receive(now, &path.into(), bytes);
        self.audit();
    }

    fn receive(&mut self, now: Instant, path: &Path, bytes: &[u8]) {
        self.now = self.now.max(now);
        let Ok((_, prefix)) = Prefix::decode(bytes, &self.shared.tools.rx) else { return };
        let id = self.by_address.get(&Address::of(&path.remote)).copied();
        match id.and_then(|id| Some((id, self.peers.get_mut(id.0)?))) {
            _ if prefix.handshake => {
                if let Ok(Datagram::Handshake(packet)) =
                    &Datagram::decode(bytes, &self.shared.tools.rx)
                {
                    self.handle_handshake(path, packet, id);
                }
            }
            None => self.handle_stray_data(path, bytes, prefix.ids),
            // H11.
            Some((_, peer)) if peer.connection.ids != prefix.ids => {}
            Some((id, peer)) => {
                if peer.connection.handle_data(self.now, bytes, &mut self.shared) {
                    peer.connection.path = *path;
                    peer.claim.first_data.get_or_insert_with(|| self.listener.clock(self.now));
                }
                self.touch(id);
            }
        }
    }

    /// Lets time pass. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        if self.peers.is_empty() {
            // With no connection left to end, nothing else would forget the expired cookies.
            let config = &self.shared.config;
            let life = config.common.timers.cookie_life.as_secs_f64();
            self.spent.forget(self.listener.clock(self.now), life, config.ended_cookies);
        }
        while let Some((due, id)) = self.agenda.pop(self.now) {
            if let Some(peer) = self.peers.get_mut(id.0).filter(|peer| peer.wakes_at == Some(due)) {
                peer.wakes_at = None;
                peer.connection.handle_timeout(self.now, &mut self.shared);
                self.touch(id);
            }
        }
        self.audit();
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next needed. While there is something left
    /// to poll, that is now.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let has_work =
            !(self.replies.is_empty() && self.ready.is_empty() && self.shared.events.is_empty());
        if has_work { Some(self.now) } else { self.agenda.next_due() }
    }

    /// The next event, and its connection.
    #[inline]
    pub fn poll_event(&mut self) -> Option<(ConnectionId, ServerEvent)> {
        let Some((id, _)) = self.shared.events.front() else {
            if self.peers.is_empty() && self.shared.events.capacity() > 0 {
                self.release_memory();
            }
            return None;
        };
        if let Some(peer) = self.peers.get_mut(id.0) {
            peer.connection.unpolled_events -= 1;
        }
        self.shared.events.pop_front()
    }

    /// Replaces the contents of `out` with the next datagram, and says where it goes.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.now = self.now.max(now);
        while let Some((path, reply)) = self.replies.front() {
            out.clear();
            let path = reply.packet().encode(&self.shared.tools.tx, out).is_ok().then_some(*path);
            self.replies.pop_front();
            if path.is_some() {
                return path;
            }
        }
        while let Some(id) = self.ready.pop_front() {
            let Some(peer) = self.peers.get_mut(id.0) else { continue };
            if peer.connection.poll_transmit(self.now, out, &mut self.shared) {
                self.ready.push_back(id);
                return Some(peer.connection.path);
            }
            peer.is_ready = false;
            if peer.connection.is_drained() {
                self.touch(id);
            } else if let Some(due) = peer
                .connection
                .poll_timeout(&self.shared)
                .filter(|&due| peer.wakes_at.is_none_or(|at| due < at))
            {
                peer.wakes_at = Some(due);
                self.schedule(due, id);
            }
        }
        self.audit();
        None
    }

    /// Takes back the buffers of a received bunch, so that the next one allocates nothing.
    #[inline]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        if !self.peers.is_empty() {
            self.shared.tools.pool.recycle(bunch);
        }
    }

    /// Frees all that grew with the connections, once the last has gone and its events are polled.
    #[cold]
    fn release_memory(&mut self) {
        self.shared.release_memory();
        self.by_address.shrink_to_fit();
        self.by_cookie.shrink_to_fit();
        self.ready = VecDeque::new();
        self.agenda = Agenda::default();
    }

    fn schedule(&mut self, due: Instant, id: ConnectionId) {
        self.agenda.push(due, id);
        // Each sweep halves it at least, so it costs a constant for each entry pushed.
        if self.agenda.len() > 2 * self.peers.len() + 64 {
            self.agenda.retain(|(due, id)| {
                self.peers.get(id.0).is_some_and(|peer| peer.wakes_at == Some(due))
            });
        }
    }

    /// Brings the server's books up to date after anything has happened to a connection.
    #[inline]
    fn touch(&mut self, id: ConnectionId) {
        let Some(peer) = self.peers.get_mut(id.0) else { return };
        if peer.is_pending
            && (peer.connection.is_drained()
                || peer.connection.login().state() == ServerLoginState::Joined)
        {
            peer.is_pending = false;
            self.pending -= 1;
        }
        if peer.connection.is_drained() {
            self.remove(id);
        } else if !core::mem::replace(&mut peer.is_ready, true) {
            self.ready.push_back(id);
        }
    }

    fn remove(&mut self, id: ConnectionId) {
        if let Some(peer) = self.peers.remove(id.0) {
            self.by_cookie.remove(&peer.cookie);
            self.vacate(peer.connection.path.remote, peer.claim);
        }
    }

    /// Frees an address, and spends the cookies that its connection could have used.
    fn vacate(&mut self, address: SocketAddr, claim: Claim) {
        let (address, config) = (Address::of(&address), &self.shared.config);
        self.by_address.remove(&address);
        let life = config.common.timers.cookie_life.as_secs_f64();
        self.spent.remember(
            address,
            claim,
            self.listener.clock(self.now),
            life,
            config.ended_cookies,
        );
    }
}
