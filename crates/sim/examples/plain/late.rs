//! An endpoint whose replies are a second late.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::message::{MessageKind, Messages};
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::{Endpoint, Instant, Path};

use crate::endpoints::Settings;

const DELAY: Duration = Duration::from_secs(1);

/// What is late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lateness {
    Nothing,
    Everything,
    /// Packets with a Welcome are dropped for a second, as if the game were looking the player up.
    Welcome,
}

pub struct Late<E> {
    endpoint: E,
    lateness: Lateness,
    from_server: Context,
    held: VecDeque<(Instant, Path, Vec<u8>)>,
    first_welcomes: HashMap<SocketAddr, Instant>,
}

impl<E> Late<E> {
    pub fn new(endpoint: E, settings: Settings, lateness: Lateness) -> Self {
        let from_server = Context::new(settings.profile, Side::Server);
        Self {
            endpoint,
            lateness,
            from_server,
            held: VecDeque::new(),
            first_welcomes: HashMap::new(),
        }
    }

    fn has_welcome(&self, bytes: &[u8]) -> bool {
        let cx = &self.from_server;
        let Ok(Datagram::Packet(packet)) = Datagram::decode(bytes, cx) else { return false };
        let messages =
            packet.bunches().filter_map(|bunch| Messages::decode(&bunch.payload, cx).ok());
        messages.flat_map(|it| it.list).any(|it| it.body.kind() == Some(MessageKind::Welcome))
    }
}

impl<E: Endpoint> Endpoint for Late<E> {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.endpoint.handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.endpoint.handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        while let Some(path) = self.endpoint.poll_transmit(now, out) {
            match self.lateness {
                Lateness::Everything => self.held.push_back((now + DELAY, path, out.clone())),
                Lateness::Welcome
                    if self.has_welcome(out)
                        && now < *self.first_welcomes.entry(path.remote).or_insert(now) + DELAY => {
                }
                _ => return Some(path),
            }
        }
        self.held.front().filter(|(due, ..)| *due <= now)?;
        let (_, path, bytes) = self.held.pop_front()?;
        *out = bytes;
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.endpoint
            .poll_timeout()
            .into_iter()
            .chain(self.held.front().map(|(due, ..)| *due))
            .min()
    }
}
