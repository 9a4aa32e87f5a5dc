//! Applications around our own machines that say yes to everything.

use uewire_proto::codec::message::Welcome;
use uewire_proto::transform::AesGcm;
use uewire_proto::{
    Client, ClientEvent, ConnectionId, EndReason, InsecureRng, Instant, Path, Server, ServerEvent,
};

use crate::Endpoint;

/// A client whose application loads every map at once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bot {
    /// The machine.
    pub client: Client,
    /// Every event so far.
    pub events: Vec<ClientEvent>,
    /// Whether events are answered; if not, that is left to the caller.
    pub answers: bool,
    /// The key to give when asked for one.
    pub key: Option<[u8; 32]>,
}

impl Bot {
    /// A bot that answers, and has no key.
    pub fn new(client: Client) -> Self {
        Self { client, events: Vec::new(), answers: true, key: None }
    }

    /// Whether it has ever joined.
    pub fn has_joined(&self) -> bool {
        self.events.contains(&ClientEvent::Joined)
    }

    /// Why its latest connection to end did so.
    pub fn ending(&self) -> Option<&EndReason> {
        self.events.iter().rev().find_map(|event| {
            if let ClientEvent::Closed { reason, .. } = event { Some(reason) } else { None }
        })
    }

    fn take_events(&mut self) {
        while let Some(event) = self.client.poll_event() {
            // An answer fails only when a later event has made it moot.
            match (&event, &self.key) {
                _ if !self.answers => {}
                (ClientEvent::LoadMap { id, .. }, _) => _ = self.client.map_loaded(*id),
                (ClientEvent::NeedKey { id, .. }, Some(key)) => {
                    _ = self.client.encrypt(*id, cipher(key, self.events.len()))
                }
                _ => {}
            }
            self.events.push(event);
        }
    }
}

/// A server whose application lets everyone in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The machine.
    pub server: Server,
    /// Every event so far.
    pub events: Vec<(ConnectionId, ServerEvent)>,
    /// Whether events are answered; if not, that is left to the caller.
    pub answers: bool,
    /// The key for a client that sends a token. Without one it goes on in clear.
    pub key: Option<[u8; 32]>,
    /// What everyone is welcomed with.
    pub welcome: Welcome,
}

impl Host {
    /// A host that answers, and has no key.
    pub fn new(server: Server) -> Self {
        let welcome = Welcome::new("/Game/Maps/Lobby", "/Script/Engine.GameModeBase");
        Self { server, events: Vec::new(), answers: true, key: None, welcome }
    }

    /// The connections that have joined and not ended.
    pub fn players(&self) -> Vec<ConnectionId> {
        let mut players = Vec::new();
        for (id, event) in &self.events {
            match event {
                ServerEvent::Joined => players.push(*id),
                ServerEvent::Closed { .. } => players.retain(|player| player != id),
                _ => {}
            }
        }
        players
    }

    /// Why the latest connection to end did so.
    pub fn ending(&self) -> Option<&EndReason> {
        self.events.iter().rev().find_map(|(_, event)| {
            if let ServerEvent::Closed { reason, .. } = event { Some(reason) } else { None }
        })
    }

    fn take_events(&mut self) {
        while let Some((id, event)) = self.server.poll_event() {
            // An answer fails only when a later event has made it moot.
            _ = match (&event, &self.key) {
                _ if !self.answers => Ok(()),
                (ServerEvent::Hello { .. }, Some(key)) => {
                    self.server.encrypt(id, cipher(key, !self.events.len()))
                }
                (ServerEvent::Hello { .. }, None) => self.server.accept_hello(id),
                (ServerEvent::Login(_), _) => self.server.accept_login(id, self.welcome.clone()),
                (ServerEvent::JoinRequest { .. }, _) => self.server.accept_join(id),
                _ => Ok(()),
            };
            self.events.push((id, event));
        }
    }
}

/// IVs come from a seed, so that a run repeats itself.
pub(crate) fn cipher(key: &[u8; 32], seed: usize) -> AesGcm {
    AesGcm::new(key, &mut InsecureRng::new(seed as u64))
}

macro_rules! endpoint {
    ($($app:ty: $machine:ident;)*) => {$(
        impl Endpoint for $app {
            fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
                self.$machine.handle_datagram(now, path, bytes);
            }

            fn handle_timeout(&mut self, now: Instant) {
                self.$machine.handle_timeout(now);
            }

            fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
                self.take_events();
                self.$machine.poll_transmit(now, out)
            }

            fn poll_timeout(&self) -> Option<Instant> {
                self.$machine.poll_timeout()
            }
        }
    )*};
}
pub(crate) use endpoint;

endpoint! {
    Bot: client;
    Host: server;
}
