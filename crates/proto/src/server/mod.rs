//! A server: the listener and its connections, for an application that has datagrams.

mod admission;
mod api;
mod audit;
mod budget;
mod eviction;
mod replay_filter;
mod timer_queue;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::hint::black_box;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use rand_core::CryptoRng;
use slotmap::SlotMap;
use uewire_codec::Prefix;
use uewire_codec::cookie::Cookie;

use crate::config::ServerConfig;
use crate::connection::{Connection, ConnectionInfo, Shared};
use crate::drops::{DropCounters, DropReason};
use crate::endpoint::impl_endpoint;
use crate::error::ConfigError;
use crate::event::{CommonEvent, ServerEvent};
use crate::handshake::{Listener, Outgoing};
use crate::ids::{ConnectionId, ServerTag};
use crate::login::{ServerLogin, ServerLoginState};
use crate::path::{Address, Path};
use crate::rng::InsecureRng;
use crate::time::Instant;
use crate::transport::SendRoom;
use crate::transport::channel::WholeBunch;
use budget::{Budget, Share};
use replay_filter::{CookieClaim, CookieReplayFilter};
use timer_queue::TimerQueue;

/// How many connections are read ahead of their timers. So many fit the processor's first cache.
const PREFETCH_BATCH: usize = 24;

/// A connection, and the server's bookkeeping for it.
///
/// The order is fixed, so that what a timer uses, from `share` on, takes few cache lines.
#[derive(Clone, Debug)]
#[repr(C)]
struct Peer {
    /// The cookie that made the connection. A client that has moved proves itself with it.
    cookie: Cookie,
    claim: CookieClaim,
    /// When its login last moved on, or it repeated its response for want of our ack.
    last_progress: Instant,
    /// The map in its Welcome, until it has joined.
    welcomed_to: Option<Box<str>>,
    share: Share,
    /// Where its login stood at `last_progress`.
    progress: ServerLoginState,
    /// Whether it counts against `pending_logins`.
    is_pending: bool,
    /// Whether it is in the `ready` queue.
    is_ready: bool,
    /// Whether it is in the `notices` queue.
    has_notice: bool,
    /// The time of its current entry in `timers`.
    wakes_at: Option<Instant>,
    connection: Connection<ServerLogin>,
}

impl Peer {
    /// Joins the `notices` queue if the application has news about its sending.
    #[inline]
    fn queue_notice(
        &mut self,
        id: ConnectionId,
        shared: &Shared<ServerLogin>,
        notices: &mut VecDeque<ConnectionId>,
    ) {
        if self.connection.transport.notice(&shared.resources).is_some() && !self.has_notice {
            self.has_notice = true;
            notices.push_back(id);
        }
    }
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
    tag: ServerTag,
    peers: SlotMap<slotmap::DefaultKey, Box<Peer>>,
    by_address: HashMap<Address, ConnectionId, FixedState>,
    by_cookie: HashMap<Cookie, ConnectionId, FixedState>,
    replay_filter: CookieReplayFilter,
    /// Handshake packets that wait to be polled.
    replies: VecDeque<(Path, Outgoing)>,
    /// Connections that may have something to send. They take turns, a datagram each.
    ready: VecDeque<ConnectionId>,
    /// Connections that have news for the application about its sending.
    notices: VecDeque<ConnectionId>,
    /// An entry whose time is not its peer's `wakes_at` is stale, and is skipped when it comes up.
    timers: TimerQueue,
    budget: Budget,
    /// How many peers have `is_pending` set.
    pending_logins: usize,
    /// For each pending login, the earliest time at which it could be evicted.
    eviction_queue: TimerQueue,
    is_accepting: bool,
    map: Option<String>,
    map_change: Option<MapChange>,
    /// The source of the text in Challenge, on which nothing depends.
    challenges: InsecureRng,
    /// The latest time that any call has given, so that time never runs backwards.
    now: Instant,
    calls_since_audit: usize,
}

impl_endpoint!(Server);

impl Server {
    /// A server that is accepting connections.
    pub fn new(
        config: ServerConfig,
        now: Instant,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, ConfigError> {
        config.check()?;
        let listener = Listener::new(config.common.clone(), config.secret.clone(), now, rng);
        // Peers choose their addresses, so a fixed seed would let them aim at one bucket.
        let hasher = FixedState::with_seed(InsecureRng::from_rng(rng).next_u64());
        let challenges = InsecureRng::from_rng(rng);
        Ok(Self {
            tag: ServerTag((challenges.clone().next_u64() >> 32) as u32),
            replies: VecDeque::with_capacity(config.queued_replies.min(256)),
            replay_filter: CookieReplayFilter::new(&config, hasher.clone()),
            shared: Shared::new(config),
            listener,
            peers: SlotMap::new(),
            by_address: HashMap::with_hasher(hasher.clone()),
            by_cookie: HashMap::with_hasher(hasher),
            ready: VecDeque::new(),
            notices: VecDeque::new(),
            timers: TimerQueue::default(),
            budget: Budget::default(),
            pending_logins: 0,
            eviction_queue: TimerQueue::default(),
            is_accepting: true,
            map: None,
            map_change: None,
            challenges,
            now,
            calls_since_audit: 0,
        })
    }

    /// The configuration.
    pub fn config(&self) -> &ServerConfig {
        &self.shared.config
    }

    /// The latest time that any call has given.
    pub(crate) const fn now(&self) -> Instant {
        self.now
    }

    /// About the heap that the connections take, which [`ServerConfig::memory_bytes`] bounds.
    pub fn memory_bytes(&self) -> usize {
        self.budget.total_bytes
    }

    /// The connection that an id of the application's names, which may be another server's.
    fn peer(&self, id: ConnectionId) -> Option<&Peer> {
        self.peers.get(id.0).filter(|_| id.1 == self.tag).map(|peer| &**peer)
    }

    /// How much a connection that is open will soon send.
    pub(crate) fn send_room(&self, id: ConnectionId) -> Option<SendRoom> {
        let transport = &self.peer(id)?.connection.transport;
        transport.is_open().then(|| transport.send_room())
    }

    /// How many connections there are, those that linger included.
    pub fn connections(&self) -> usize {
        self.peers.len()
    }

    /// A connection at this moment; `None` once it has drained.
    pub fn info(&self, id: ConnectionId) -> Option<ConnectionInfo<ServerLoginState>> {
        self.peer(id).map(|peer| peer.connection.info())
    }

    /// The datagrams that this server has dropped, those of its connections included.
    pub fn drops(&self) -> DropCounters {
        self.shared.resources.drops
    }

    /// The data packets that one connection has dropped; `None` once it has drained.
    pub fn connection_drops(&self, id: ConnectionId) -> Option<DropCounters> {
        self.peer(id).map(|peer| peer.connection.transport.drops.counters())
    }

    /// Takes a datagram. One that is not for us is dropped, and [counted](Self::drops).
    /// `spec/drops.md` lists every reason for a drop.
    #[inline]
    pub fn handle_datagram(&mut self, now: Instant, path: impl Into<Path>, bytes: &[u8]) {
        self.receive(now, &path.into(), bytes);
    }

    fn receive(&mut self, now: Instant, path: &Path, bytes: &[u8]) {
        self.now = self.now.max(now);
        let bytes = self.shared.resources.strip_framing(bytes);
        if let Err(reason) = self.route(path, bytes) {
            self.shared.resources.drops.record(reason, path.remote, None);
        }
        self.audit();
    }

    /// Gives a datagram to the listener or to its connection, which counts its own drops.
    #[inline]
    fn route(&mut self, path: &Path, bytes: &[u8]) -> Result<(), DropReason> {
        let prefix = Prefix::peek(bytes, &self.shared.resources.rx).ok_or(DropReason::Malformed)?;
        let id = self.by_address.get(&Address::of(&path.remote)).copied();
        if prefix.handshake {
            return self.handle_handshake(path, bytes, id);
        }
        let Some((id, peer)) = id.and_then(|id| Some((id, self.peers.get_mut(id.0)?))) else {
            self.request_restart(path, bytes, prefix.ids);
            return Err(DropReason::NoConnection);
        };
        let connection = &mut peer.connection;
        // Other ids mean an earlier connection from the same address (H11).
        if connection.transport.ids != prefix.ids {
            connection.transport.record_drop(DropReason::WrongIds, &mut self.shared.resources);
            return Ok(());
        }
        if connection.handle_datagram(self.now, bytes, &mut self.shared) {
            // Replies leave by the local address, and go to the form of address, last used (H12).
            connection.transport.path = *path;
            peer.claim.first_data.get_or_insert_with(|| self.listener.clock(self.now));
        }
        self.mark_ready(id);
        Ok(())
    }

    /// Lets time pass. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        if self.peers.is_empty() {
            // With no connection left to end, nothing else would forget the expired cookies.
            self.replay_filter.expire(self.listener.clock(self.now));
        }
        for count in 0.. {
            if count % PREFETCH_BATCH == 0 {
                self.prefetch_due_peers();
            }
            let Some((due, id)) = self.timers.pop(self.now) else { break };
            if let Some(peer) = self.peers.get_mut(id.0).filter(|peer| peer.wakes_at == Some(due)) {
                peer.wakes_at = None;
                peer.connection.handle_timeout(self.now, &mut self.shared);
                self.mark_ready(id);
            }
        }
        self.audit();
    }

    /// Reads the connections whose timers come next. In a large server each is a cache miss, and in
    /// a short loop the processor waits for many of them at once.
    fn prefetch_due_peers(&self) {
        let due = self.timers.due_in_order(self.now).take(PREFETCH_BATCH);
        let peers = due.filter_map(|id| self.peers.get(id.0));
        // The first read of a connection takes the longest, so those have a loop of their own.
        peers.clone().for_each(|peer| _ = black_box(peer.is_ready));
        for peer in peers {
            black_box(peer.share);
            peer.connection.prefetch();
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next needed. While there is something left
    /// to poll, that is now.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let has_work = !self.replies.is_empty()
            || !self.ready.is_empty()
            || !self.shared.events.is_empty()
            || !self.notices.is_empty();
        if has_work { Some(self.now) } else { self.timers.next_due() }
    }

    /// The next event, and its connection.
    #[inline]
    pub fn poll_event(&mut self) -> Option<(ConnectionId, ServerEvent)> {
        let Some((id, _)) = self.shared.events.front() else {
            if self.peers.is_empty() && self.shared.events.capacity() > 0 {
                self.release_memory();
            }
            return self.poll_notice();
        };
        if let Some(peer) = self.peers.get_mut(id.0) {
            *peer.connection.unpolled_events() -= 1;
        }
        self.shared.events.pop_front()
    }

    fn poll_notice(&mut self) -> Option<(ConnectionId, ServerEvent)> {
        while let Some(id) = self.notices.pop_front() {
            let Some(peer) = self.peers.get_mut(id.0) else { continue };
            peer.has_notice = false;
            if let Some(notice) = peer.connection.transport.take_notice(&self.shared.resources) {
                // Bunches that expire make room, so `Writable` may follow `Expired`.
                peer.queue_notice(id, &self.shared, &mut self.notices);
                return Some((id, ServerEvent::notice(notice)));
            }
        }
        None
    }

    /// Replaces the contents of `out` with the next datagram, and says where it goes.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.poll_transmit_from(now, out, |_| ())
    }

    /// As [`poll_transmit`](Self::poll_transmit), and tells `on_sent` which connection has sent, if one has.
    #[inline]
    pub(crate) fn poll_transmit_from(
        &mut self,
        now: Instant,
        out: &mut Vec<u8>,
        on_sent: impl FnOnce(ConnectionId),
    ) -> Option<Path> {
        self.now = self.now.max(now);
        // Handshake replies go first, so that an ack comes before its connection's first packet.
        while let Some((path, reply)) = self.replies.front() {
            out.clear();
            let is_written = reply.packet().encode(&self.shared.resources.tx, out).is_ok();
            let path = *path;
            self.replies.pop_front();
            if is_written {
                self.shared.resources.add_framing(out);
                return Some(path);
            }
        }
        while let Some(id) = self.ready.pop_front() {
            let Some(peer) = self.peers.get_mut(id.0) else { continue };
            if peer.connection.poll_transmit(self.now, out, &mut self.shared) {
                self.ready.push_back(id);
                self.shared.resources.add_framing(out);
                on_sent(id);
                return Some(peer.connection.transport.path);
            }
            peer.is_ready = false;
            peer.queue_notice(id, &self.shared, &mut self.notices);
            if peer.connection.transport.is_drained() {
                self.remove(id);
            } else if let Some(due) = peer.connection.poll_timeout(&self.shared)
                // A timer that has moved later keeps its entry. Waking early once is cheaper than
                // an entry for each packet.
                && peer.wakes_at.is_none_or(|scheduled| due < scheduled)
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
            self.shared.resources.pool.recycle(bunch);
        }
    }

    /// Frees all that grew with the connections, once the last has gone and its events are polled.
    #[cold]
    fn release_memory(&mut self) {
        self.shared.release_memory();
        self.by_address.shrink_to_fit();
        self.by_cookie.shrink_to_fit();
        self.ready = VecDeque::new();
        self.notices = VecDeque::new();
        self.timers = TimerQueue::default();
        self.budget = Budget::default();
        self.eviction_queue = TimerQueue::default();
    }

    fn schedule(&mut self, due: Instant, id: ConnectionId) {
        self.timers.push(due, id);
        // Each sweep of stale entries halves the queue at least, so it costs a constant for each push.
        if self.timers.len() > 2 * self.peers.len() + 64 {
            self.timers.retain(|(due, id)| {
                self.peers.get(id.0).is_some_and(|peer| peer.wakes_at == Some(due))
            });
        }
    }

    /// Queues a connection to be polled, after anything has happened to it. One that has drained is
    /// removed instead.
    #[inline]
    fn mark_ready(&mut self, id: ConnectionId) {
        let Some(peer) = self.peers.get_mut(id.0) else { return };
        if peer.connection.transport.is_drained() {
            return self.remove(id);
        }
        if peer.is_pending && !peer.note_progress(self.now, &self.shared.config) {
            self.pending_logins -= 1;
        }
        peer.queue_notice(id, &self.shared, &mut self.notices);
        if !core::mem::replace(&mut peer.is_ready, true) {
            self.ready.push_back(id);
        }
        if self.budget.weigh(peer, self.shared.config.memory_bytes) {
            self.enforce_budget(id);
        }
    }

    /// Removes a connection, and bars the cookies that it could have used (H16).
    #[cold]
    fn remove(&mut self, id: ConnectionId) {
        if let Some(peer) = self.unlink(id) {
            let address = Address::of(&peer.connection.transport.path.remote);
            self.replay_filter.insert(address, peer.claim, self.listener.clock(self.now));
        }
    }

    /// Takes a connection out of the server and its indexes.
    fn unlink(&mut self, id: ConnectionId) -> Option<Box<Peer>> {
        self.leave_budget(id);
        let peer = self.peers.remove(id.0)?;
        self.pending_logins -= usize::from(peer.is_pending);
        self.by_cookie.remove(&peer.cookie);
        self.by_address.remove(&Address::of(&peer.connection.transport.path.remote));
        Some(peer)
    }
}
