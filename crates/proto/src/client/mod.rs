//! A client: travel, the handshake and one connection, for an application that has datagrams.

mod calls;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::net::SocketAddr;

use uewire_codec::url::Url;
use uewire_codec::{Datagram, Prefix};

use crate::connection::{Connection, Shared};
use crate::handshake::{HandshakeClient, HandshakeEvent, HandshakeState};
use crate::login::{ClientLogin, ClientLoginState};
use crate::path::Address;
use crate::time::earliest;
use crate::travel::{Travel, TravelAction, TravelFailure, TravelId, TravelState};
use crate::{
    ClientConfig, ClientEvent, ConfigError, ConnectionId, ConnectionInfo, EndReason, Instant, Path,
    Rng, SeededRng, WholeBunch,
};

/// A server to go to.
#[derive(Clone, Debug)]
struct Destination {
    id: TravelId,
    url: Box<Url>,
    /// `None` until the application has resolved the host.
    address: Option<SocketAddr>,
}

/// One handshake, and the connection that it leads to.
#[derive(Clone, Debug)]
struct Session {
    id: TravelId,
    url: Box<Url>,
    path: Path,
    handshake: HandshakeClient,
    connection: Option<Connection<ClientLogin>>,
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
    /// Its events have yet to be shown to the travel machine.
    shared: Shared<ClientLogin>,
    events: VecDeque<ClientEvent>,
    travel: Travel,
    /// T9: it waits for the last session to drain, so that the two are never confused.
    next: Option<Destination>,
    session: Option<Session>,
    client_id: u8,
    rng: SeededRng,
    /// Whether there may be something to transmit.
    is_ready: bool,
    now: Instant,
}

impl Client {
    /// A client with no world.
    pub fn new(config: ClientConfig, rng: &mut impl Rng) -> Result<Self, ConfigError> {
        config.common.check()?;
        Url::default()
            .set_option("Name", Some(&config.name))
            .or(Err(ConfigError::NotInUrl("name")))?;
        let travel =
            Travel::new(&config.default_map).or(Err(ConfigError::NotInUrl("default_map")))?;
        let mut rng = SeededRng::from_rng(rng);
        // A random start keeps the ids of two runs of a program apart, seven times in eight.
        let (shared, client_id) = (Shared::new(config), rng.next_u64() as u8);
        Ok(Self {
            shared,
            events: VecDeque::new(),
            travel,
            next: None,
            session: None,
            client_id,
            rng,
            is_ready: false,
            now: Instant::ZERO,
        })
    }

    /// The configuration.
    pub fn config(&self) -> &ClientConfig {
        &self.shared.config
    }

    /// Where the travel machine stands.
    pub fn travel_state(&self) -> TravelState {
        self.travel.state()
    }

    /// Where the handshake stands; `None` if there is neither a handshake nor a connection.
    pub fn handshake_state(&self) -> Option<HandshakeState> {
        self.session.as_ref().map(|session| session.handshake.state())
    }

    /// The connection at this moment; `None` before the handshake is done and once it has drained.
    pub fn info(&self) -> Option<ConnectionInfo<ClientLoginState>> {
        self.session
            .as_ref()?
            .connection
            .as_ref()
            .map(|connection| connection.info(connection.login().state()))
    }

    /// Takes a datagram. One that is not from the server is dropped.
    #[inline]
    pub fn handle_datagram(&mut self, now: Instant, path: impl Into<Path>, bytes: &[u8]) {
        self.receive(now, &path.into(), bytes);
    }

    fn receive(&mut self, now: Instant, path: &Path, bytes: &[u8]) {
        self.now = self.now.max(now);
        let Some(session) = self
            .session
            .as_mut()
            .filter(|session| Address::of(&session.path.remote) == Address::of(&path.remote))
        else {
            return;
        };
        let Ok((_, prefix)) = Prefix::decode(bytes, &self.shared.tools.rx) else { return };
        match &mut session.connection {
            Some(connection) if !prefix.handshake && connection.ids == prefix.ids => {
                connection.unpolled_events = self.events.len();
                if connection.handle_data(self.now, bytes, &mut self.shared) {
                    session.handshake.handle_data(self.now);
                    (session.path.local, connection.path.local) = (path.local, path.local);
                }
            }
            connection
                if prefix.handshake && connection.as_ref().is_none_or(Connection::is_open) =>
            {
                if let Ok(Datagram::Handshake(packet)) =
                    Datagram::decode(bytes, &self.shared.tools.rx)
                {
                    let event = session.handshake.handle(self.now, &packet, self.shared.common());
                    self.handle_handshake_event(event);
                }
            }
            _ => return,
        }
        self.settle();
    }

    /// Lets time pass. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = self.now.max(now);
        if let Some(session) = &mut self.session {
            if let Some(connection) = &mut session.connection {
                connection.handle_timeout(self.now, &mut self.shared);
            }
            let event = session.handshake.handle_timeout(self.now, self.shared.common());
            self.handle_handshake_event(event);
            self.settle();
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next needed. While there is something left
    /// to poll, that is now.
    pub fn poll_timeout(&self) -> Option<Instant> {
        if self.is_ready || self.travel.is_due() || !self.events.is_empty() {
            return Some(self.now);
        }
        let session = self.session.as_ref()?;
        let connection = session
            .connection
            .as_ref()
            .and_then(|connection| connection.poll_timeout(&self.shared));
        earliest(session.handshake.poll_timeout(self.shared.common()), connection)
    }

    /// The next event.
    #[inline]
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        // The application sees Welcome before the load begins, and so can still hold it.
        if self.events.is_empty() {
            self.poll_travel();
            if self.session.is_none() {
                self.shared.release_memory();
                self.events.shrink_to_fit();
            }
        }
        self.events.pop_front()
    }

    /// Replaces the contents of `out` with the next datagram, and says where it goes.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.now = self.now.max(now);
        if self.events.is_empty() {
            self.poll_travel();
        }
        while core::mem::take(&mut self.is_ready) {
            let session = self.session.as_mut()?;
            let is_written = match session.handshake.poll_transmit(self.now, self.shared.common()) {
                Some(packet) => {
                    out.clear();
                    packet.packet().encode(&self.shared.tools.tx, out).is_ok()
                }
                None => session.connection.as_mut().is_some_and(|connection| {
                    connection.poll_transmit(self.now, out, &mut self.shared)
                }),
            };
            if is_written {
                self.is_ready = true;
                return Some(session.path);
            }
            if !self.shared.events.is_empty() {
                self.settle();
            }
        }
        None
    }

    /// Takes back the buffers of a received bunch, so that the next one allocates nothing.
    #[inline]
    pub fn recycle(&mut self, bunch: WholeBunch) {
        if self.session.is_some() {
            self.shared.tools.pool.recycle(bunch);
        }
    }

    fn handle_handshake_event(&mut self, event: Option<HandshakeEvent>) {
        let (Some(event), Some(session)) = (event, &mut self.session) else { return };
        match event {
            HandshakeEvent::Restarted => self.events.push_back(ClientEvent::Restarted),
            HandshakeEvent::Failed(reason) => self.end_handshake(reason),
            HandshakeEvent::Connected(cookie, ids) => {
                self.events.push_back(ClientEvent::Connected(session.path.remote));
                let mut hello = Vec::new();
                let login =
                    ClientLogin::new(session.id, &session.url, &self.shared.config, &mut hello);
                let connection = Connection::new(
                    ConnectionId::default(),
                    session.path,
                    cookie,
                    ids,
                    login,
                    self.now,
                    &self.shared,
                );
                session.connection.insert(connection).perform(hello, &mut self.shared);
            }
        }
    }

    /// Ends a session that has no connection, with the same two events as one that has.
    fn end_handshake(&mut self, reason: EndReason) {
        let events = [ClientEvent::Closed(reason), ClientEvent::Drained { complete: true }];
        self.shared.events.extend(events);
    }

    #[inline]
    fn poll_travel(&mut self) {
        while self.travel.is_due() {
            self.drive_travel(Travel::poll);
        }
    }

    /// Gives the travel machine an input, and does what it asks for.
    fn drive_travel<T>(
        &mut self,
        input: impl FnOnce(&mut Travel, &mut Vec<TravelAction>) -> T,
    ) -> T {
        let mut actions = Vec::new();
        let result = input(&mut self.travel, &mut actions);
        for action in actions {
            match action {
                TravelAction::Disconnect => self.disconnect(),
                TravelAction::Connect(id, url) => {
                    let address = url.socket_addr();
                    self.events.extend(
                        address
                            .is_none()
                            .then(|| ClientEvent::Resolve(id, url.host().into(), url.port())),
                    );
                    self.next = Some(Destination { id, url, address });
                }
                TravelAction::Load(id, url, kind) => {
                    self.events.push_back(ClientEvent::LoadMap(id, url, kind))
                }
                // It fails only if the connection has just ended, which the machine is about to hear.
                TravelAction::Join => {
                    _ = self.call(|connection, shared| connection.drive(shared, ClientLogin::join))
                }
                TravelAction::Failed(failure) => {
                    self.events.push_back(ClientEvent::TravelFailed(failure))
                }
            }
            self.settle();
        }
        result
    }

    fn disconnect(&mut self) {
        self.next = None;
        let Some(session) = self.session.as_mut().filter(|session| session.is_wanted) else {
            return;
        };
        session.is_wanted = false;
        match &mut session.connection {
            Some(connection) => connection.close(EndReason::Local, &mut self.shared),
            None => self.end_handshake(EndReason::Local),
        }
    }

    /// Passes the session's events on, to the application and to the travel machine.
    #[inline]
    fn settle(&mut self) {
        let is_bunch = |event: &ClientEvent| matches!(event, ClientEvent::Bunch(_));
        match self.shared.events.len() {
            0 => {}
            // Bunches mean nothing to the travel machine, so they need not be moved one by one.
            _ if self.events.is_empty() && self.shared.events.iter().all(is_bunch) => {
                core::mem::swap(&mut self.events, &mut self.shared.events)
            }
            _ => self.pass_events_on(),
        }
        if self.session.is_none() {
            self.begin_session();
        }
        self.is_ready = self.session.is_some();
    }

    fn pass_events_on(&mut self) {
        while let Some(event) = self.shared.events.pop_front() {
            let is_wanted = self.session.as_ref().is_some_and(|session| session.is_wanted);
            match &event {
                ClientEvent::Welcome(welcome, _) if is_wanted => {
                    let map = welcome.map.text();
                    self.events.push_back(event);
                    self.drive_travel(|travel, out| travel.handle_welcome(&map, out));
                }
                ClientEvent::Closed(reason) if is_wanted => {
                    let failure = TravelFailure::Connection(reason.clone());
                    self.events.push_back(event);
                    self.session.iter_mut().for_each(|session| session.is_wanted = false);
                    self.drive_travel(|travel, out| travel.handle_failure(failure, out));
                }
                ClientEvent::Drained { .. } => {
                    self.events.push_back(event);
                    self.session = None;
                }
                _ => self.events.push_back(event),
            }
        }
    }

    fn begin_session(&mut self) {
        if let Some(Destination { id, url, address: Some(address) }) =
            self.next.take_if(|next| next.address.is_some())
        {
            self.client_id = self.client_id.wrapping_add(1);
            let handshake =
                HandshakeClient::new(self.shared.common(), self.client_id, &mut self.rng);
            self.session = Some(Session {
                id,
                url,
                path: address.into(),
                handshake,
                connection: None,
                is_wanted: true,
            });
        }
    }
}
