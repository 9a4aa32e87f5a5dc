//! A client: travel, the handshake and one connection, for an application that has datagrams.

mod api;
mod travelling;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rand_core::Rng;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::url::Url;
use uewire_codec::{Datagram, Prefix};

use crate::config::ClientConfig;
use crate::connection::{Connection, ConnectionInfo, Shared};
use crate::drops::{DropCounters, DropReason};
use crate::endpoint::impl_endpoint;
use crate::error::{ConfigError, EndReason};
use crate::event::{ClientEvent, CommonEvent};
use crate::handshake::{HandshakeClient, HandshakeEvent, HandshakeState};
use crate::logging::{log, log_transition};
use crate::login::{ClientLogin, ClientLoginState};
use crate::path::{Address, Path};
use crate::rng::InsecureRng;
use crate::time::{Instant, earliest};
use crate::transport::channel::WholeBunch;
use crate::transport::{Resources, Transport};
use crate::travel::{Travel, TravelId, TravelState};

/// How many encrypted datagrams wait for the key. A server has only Challenge to send by then.
const MAX_BEFORE_KEY: usize = 4;

/// Whether a datagram is encrypted, and may wait until it can be read as an early packet does.
fn is_worth_keeping(bytes: &[u8], resources: &Resources) -> bool {
    !resources.unprotected.no_reorder_buffer
        && bytes.len() <= resources.rx.profile.max_packet()
        && matches!(Datagram::decode(bytes, &resources.rx), Ok(Datagram::Opaque(_)))
}

/// A server to go to.
#[derive(Clone, Debug)]
struct Destination {
    id: TravelId,
    url: Box<Url>,
    /// `None` until the application has resolved the host.
    address: Option<SocketAddr>,
}

/// One attempt to reach a server: a handshake, and the connection that it leads to.
#[derive(Clone, Debug)]
struct Attempt {
    id: TravelId,
    url: Box<Url>,
    path: Path,
    /// It outlives the connection's start, to restart if our address changes.
    handshake: HandshakeClient,
    connection: Option<Connection<ClientLogin>>,
    /// Encrypted datagrams that have come before the application's key (K11).
    before_key: Vec<(Path, Box<[u8]>)>,
    /// Whether the travel machine still wants it, and so must hear how it ends.
    is_wanted: bool,
}

/// The client's end: it travels, logs in and holds one connection at a time.
///
/// Begin with [`connect`](Self::connect) or [`travel`](Self::travel). Feed it with
/// [`handle_datagram`](Self::handle_datagram) and [`handle_timeout`](Self::handle_timeout). Then
/// take [events](Self::poll_event) and [datagrams](Self::poll_transmit) until there are none, and
/// sleep until [`poll_timeout`](Self::poll_timeout).
#[derive(Clone, Debug)]
#[doc(alias = "UPendingNetGame")]
pub struct Client {
    /// The connection queues its events in here. They pass the travel machine on their way to `events`.
    shared: Shared<ClientLogin>,
    /// The events that the application can poll.
    events: VecDeque<ClientEvent>,
    travel: Travel,
    /// The next server. It waits for `attempt` to drain, so that the two are never confused (T9).
    next: Option<Destination>,
    attempt: Option<Attempt>,
    /// The client id of the latest attempt, before it is cut to three bits.
    client_id: u8,
    rng: InsecureRng,
    /// Whether there may be something to transmit.
    is_ready: bool,
    /// The latest time that any call has given, so that time never runs backwards.
    now: Instant,
}

impl_endpoint!(Client);

impl Client {
    /// A client with no world.
    pub fn new(config: ClientConfig, rng: &mut impl Rng) -> Result<Self, ConfigError> {
        config.check()?;
        let travel =
            Travel::new(&config.default_map).or(Err(ConfigError::NotInUrl("default_map")))?;
        let mut rng = InsecureRng::from_rng(rng);
        let start = rng.next_u64();
        Ok(Self {
            shared: Shared::new(config),
            events: VecDeque::new(),
            travel: travel.numbered_from(start),
            next: None,
            attempt: None,
            // A random start keeps the ids of two runs of a program apart, seven times in eight.
            client_id: start as u8,
            rng,
            is_ready: false,
            now: Instant::ZERO,
        })
    }

    /// The configuration.
    pub fn config(&self) -> &ClientConfig {
        &self.shared.config
    }

    /// The latest time that any call has given.
    pub(crate) const fn now(&self) -> Instant {
        self.now
    }

    /// Whether an event that has yet to be polled closes this channel.
    pub(crate) fn has_unpolled_close(&self, channel: ChannelIndex) -> bool {
        let closes = |bunch: &WholeBunch| bunch.channel == channel && bunch.close.is_some();
        self.events.iter().any(|event| match event {
            ClientEvent::Bunch(bunch) => closes(bunch),
            event => matches!(event, ClientEvent::Closed { .. }),
        })
    }

    /// Where the travel machine stands.
    pub fn travel_state(&self) -> TravelState {
        self.travel.state()
    }

    /// Where the handshake stands; `None` if there is neither a handshake nor a connection.
    pub fn handshake_state(&self) -> Option<HandshakeState> {
        self.attempt.as_ref().map(|attempt| attempt.handshake.state())
    }

    /// The connection at this moment; `None` before the handshake is done and once it has drained.
    pub fn info(&self) -> Option<ConnectionInfo<ClientLoginState>> {
        self.connection().map(Connection::info)
    }

    /// The datagrams that this client has dropped, those of all its connections included.
    pub fn drops(&self) -> DropCounters {
        self.shared.resources.drops
    }

    /// The data packets that the present connection has dropped; `None` if there is none.
    pub fn connection_drops(&self) -> Option<DropCounters> {
        self.connection().map(|connection| connection.transport.drops.counters())
    }

    fn connection(&self) -> Option<&Connection<ClientLogin>> {
        self.attempt.as_ref()?.connection.as_ref()
    }

    /// Takes a datagram. One that is not from the server is dropped, and [counted](Self::drops).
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
    }

    /// Gives a datagram to the handshake or to the connection, which counts its own drops.
    #[inline]
    fn route(&mut self, path: &Path, bytes: &[u8]) -> Result<(), DropReason> {
        let attempt = self.attempt.as_mut().ok_or(DropReason::NoConnection)?;
        if !Address::of(&path.remote).is_reply_to(Address::of(&attempt.path.remote)) {
            return Err(DropReason::NoConnection);
        }
        let prefix = Prefix::peek(bytes, &self.shared.resources.rx).ok_or(DropReason::Malformed)?;
        if prefix.handshake {
            return self.handle_handshake(bytes);
        }
        let connection = attempt.connection.as_mut().ok_or(DropReason::NoConnection)?;
        // Other ids mean an earlier connection to the same server (H11).
        if connection.transport.ids != prefix.ids {
            connection.transport.record_drop(DropReason::WrongIds, &mut self.shared.resources);
            return Ok(());
        }
        if connection.login().awaits_key()
            && attempt.before_key.len() < MAX_BEFORE_KEY
            && is_worth_keeping(bytes, &self.shared.resources)
        {
            attempt.before_key.push((*path, bytes.into()));
            connection.transport.mark_heard(self.now);
            return Ok(());
        }
        *connection.unpolled_events() = self.events.len();
        if connection.handle_datagram(self.now, bytes, &mut self.shared) {
            let old_state = attempt.handshake.state();
            attempt.handshake.handle_data(self.now);
            log_transition(path.remote, "handshake", old_state, attempt.handshake.state());
            attempt.path.local = path.local;
            connection.transport.path.local = path.local;
        }
        self.dispatch_events();
        Ok(())
    }

    /// Reads the datagrams that have waited for the key.
    fn read_early_datagrams(&mut self) {
        let Some(attempt) = &mut self.attempt else { return };
        for (path, bytes) in core::mem::take(&mut attempt.before_key) {
            if let Err(reason) = self.route(&path, &bytes) {
                self.shared.resources.drops.record(reason, path.remote, None);
            }
        }
    }

    #[inline(never)]
    fn handle_handshake(&mut self, bytes: &[u8]) -> Result<(), DropReason> {
        if self.connection().is_some_and(|connection| !connection.transport.is_open()) {
            return Err(DropReason::Closed);
        }
        let result = match Datagram::decode(bytes, &self.shared.resources.rx) {
            Ok(Datagram::Handshake(packet)) => self.drive_handshake(|handshake, now, config| {
                handshake.try_handle(now, &packet, &config.common)
            }),
            _ => Err(DropReason::Malformed),
        };
        self.dispatch_events();
        result
    }

    /// Lets time pass. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        let Some(attempt) = &mut self.attempt else { return };
        if let Some(connection) = &mut attempt.connection {
            *connection.unpolled_events() = self.events.len();
            connection.handle_timeout(self.now, &mut self.shared);
        }
        // Only a packet can be dropped, so this cannot fail.
        _ = self.drive_handshake(|handshake, now, config| {
            Ok(handshake.handle_timeout(now, &config.common))
        });
        self.dispatch_events();
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next needed. While there is something left
    /// to poll, that is now.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let has_notice = self
            .connection()
            .is_some_and(|it| it.transport.notice(&self.shared.resources).is_some());
        if self.is_ready || self.travel.is_due() || !self.events.is_empty() || has_notice {
            return Some(self.now);
        }
        let handshake = self.attempt.as_ref()?.handshake.poll_timeout(&self.shared.config.common);
        let connection =
            self.connection().and_then(|connection| connection.poll_timeout(&self.shared));
        earliest(handshake, connection)
    }

    /// The next event.
    #[inline]
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        // The application sees Welcome before the load begins, and so can still hold it.
        if self.events.is_empty() {
            self.poll_travel();
            if self.attempt.is_none() {
                self.shared.release_memory();
                self.events.shrink_to_fit();
            }
        }
        self.events.pop_front().or_else(|| {
            let transport = &mut self.attempt.as_mut()?.connection.as_mut()?.transport;
            transport.take_notice(&self.shared.resources).map(ClientEvent::notice)
        })
    }

    /// Replaces the contents of `out` with the next datagram, and says where it goes.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.now = self.now.max(now);
        if self.events.is_empty() {
            self.poll_travel();
        }
        while core::mem::take(&mut self.is_ready) {
            let attempt = self.attempt.as_mut()?;
            let config = &self.shared.config.common;
            let is_written = match attempt.handshake.poll_transmit(self.now, config) {
                Some(packet) => {
                    out.clear();
                    packet.packet().encode(&self.shared.resources.tx, out).is_ok()
                }
                None => attempt.connection.as_mut().is_some_and(|connection| {
                    connection.poll_transmit(self.now, out, &mut self.shared)
                }),
            };
            if is_written {
                self.is_ready = true;
                self.shared.resources.add_framing(out);
                return Some(attempt.path);
            }
            // A connection that has just drained makes way for the next attempt, which may send.
            if !self.shared.events.is_empty() {
                self.dispatch_events();
            }
        }
        None
    }

    /// Takes back the buffers of a received bunch, so that the next one allocates nothing.
    #[inline]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        if self.attempt.is_some() {
            self.shared.resources.pool.recycle(bunch);
        }
    }

    /// Gives the handshake an input, and acts on what comes of it.
    fn drive_handshake(
        &mut self,
        input: impl FnOnce(
            &mut HandshakeClient,
            Instant,
            &ClientConfig,
        ) -> Result<Option<HandshakeEvent>, DropReason>,
    ) -> Result<(), DropReason> {
        let attempt = self.attempt.as_mut().ok_or(DropReason::NoConnection)?;
        let server = attempt.path.remote;
        let old_state = attempt.handshake.state();
        let event = input(&mut attempt.handshake, self.now, &self.shared.config)?;
        log_transition(server, "handshake", old_state, attempt.handshake.state());
        match event {
            None => {}
            Some(HandshakeEvent::Restarted) => self.events.push_back(ClientEvent::Restarted),
            Some(HandshakeEvent::Failed(reason)) => self.end_handshake(server, reason),
            Some(HandshakeEvent::Connected(cookie, ids)) => {
                log!(Info, "{server}: connected");
                self.events.push_back(ClientEvent::Connected { address: server });
                let shared = &mut self.shared;
                let mut hello = Vec::new();
                let login = ClientLogin::new(attempt.id, &attempt.url, &shared.config, &mut hello);
                let transport =
                    Transport::new(attempt.path, cookie, ids, self.now, &shared.resources);
                let connection = Connection::new((), transport, login, self.now, shared);
                attempt.connection.insert(connection).perform(hello, shared);
            }
        }
        Ok(())
    }

    /// Ends an attempt that has no connection, with the same two events as one that has (E1).
    fn end_handshake(&mut self, server: SocketAddr, reason: EndReason) {
        log!(Info, "{server}: handshake ended: {reason}");
        let events = [ClientEvent::Closed { reason }, ClientEvent::Drained { complete: true }];
        self.shared.events.extend(events);
    }
}
