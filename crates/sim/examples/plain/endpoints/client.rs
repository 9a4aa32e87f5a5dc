//! The client: one handshake, and one login.

use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket};
use uewire_proto::codec::message::{Hello, Login, Message};
use uewire_proto::codec::{Datagram, Ids, Side};
use uewire_proto::{Instant, Path};
use uewire_sim::Endpoint;

use super::fault::Fault;
use super::link::Link;
use super::settings::{Settings, VERSION};

const RETRY: Duration = Duration::from_secs(1);

pub struct PlainClient {
    settings: Settings,
    server: SocketAddr,
    ids: Option<Ids>,
    /// The handshake packet to repeat, and when.
    request: Option<(Step, Instant)>,
    challenge: Option<Cookie>,
    link: Option<Link>,
    is_connected: bool,
    has_logged_in: bool,
    has_joined: bool,
}

impl PlainClient {
    /// A client that is about to connect to `server`.
    pub fn new(settings: Settings, server: SocketAddr) -> Self {
        Self {
            settings,
            server,
            ids: settings.profile.handshake().has_ids().then(|| Ids::wrapping(0, 3)),
            request: Some((Step::Initial(Ticket::blank(&settings.profile)), Instant::ZERO)),
            challenge: None,
            link: None,
            is_connected: false,
            has_logged_in: false,
            has_joined: false,
        }
    }

    fn connect(&mut self, now: Instant, cookie: Cookie) {
        let mut link = Link::new(self.settings, Side::Client, self.ids, cookie, now);
        link.send(Message::Hello(Hello::new(VERSION, &self.settings.profile)));
        self.link = Some(link);
        self.is_connected = true;
    }

    fn handle_handshake(&mut self, now: Instant, packet: &Handshake<'_>) {
        match (packet.step, self.challenge) {
            (Step::Challenge(ticket), _)
                if !self.is_connected && ticket.timestamp.seconds() > 0.0 =>
            {
                self.ids = packet.ids.map(|ids| Ids::wrapping(ids.session(), 3));
                self.request = Some((Step::Response(ticket), now));
                self.challenge = Some(ticket.cookie);
                if !self.settings.profile.handshake().has_ack()
                    || self.settings.has(Fault::HelloBeforeAck)
                {
                    self.connect(now, ticket.cookie);
                }
            }
            (Step::Ack(ticket), Some(challenge)) if !self.is_connected => {
                let is_mistaken = self.settings.has(Fault::NumbersFromChallenge);
                self.connect(now, if is_mistaken { challenge } else { ticket.cookie });
                self.request = None;
            }
            _ => {}
        }
    }

    fn handle_message(&mut self, message: Message) {
        let Some(link) = self.link.as_mut().filter(|link| !link.is_closed) else { return };
        let is_eager = self.settings.has(Fault::JoinBeforeWelcome);
        let joins = match message {
            Message::Challenge { .. } => {
                link.send(Message::Login(Login::new("?Name=Plain", &self.settings.profile)));
                self.has_logged_in = true;
                is_eager
            }
            Message::Welcome(_) => self.has_logged_in,
            Message::Failure { .. } if self.settings.has(Fault::IgnoresFailure) => false,
            Message::Failure { .. } | Message::Upgrade(_) => return link.close(),
            _ => false,
        };
        if joins && !std::mem::replace(&mut self.has_joined, true) {
            link.send(Message::Netspeed { rate: 10_000 });
            link.send(Message::Join);
        }
    }
}

impl Endpoint for PlainClient {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        match Datagram::decode(bytes, &self.settings.context(Side::Server)) {
            _ if path.remote != self.server => {}
            Ok(Datagram::Handshake(packet)) => self.handle_handshake(now, &packet),
            Ok(Datagram::Packet(packet)) => {
                let Some(link) = &mut self.link else { return };
                // In the era with no ack, data shows that the response has arrived.
                self.request = None;
                link.receive(now, &packet)
                    .into_iter()
                    .for_each(|message| self.handle_message(message));
            }
            _ => {}
        }
    }

    fn handle_timeout(&mut self, _: Instant) {}

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let bytes = match self.request {
            Some((step, due)) if now >= due => {
                self.request = Some((step, now + RETRY))
                    .filter(|_| !self.settings.has(Fault::NoHandshakeRetry));
                Some(self.settings.handshake(step, self.ids))
            }
            _ => self.link.as_mut()?.poll_transmit(now),
        };
        self.link.take_if(|link| link.is_closed && bytes.is_none());
        *out = bytes?;
        Some(self.server.into())
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.request
            .map(|(_, due)| due)
            .into_iter()
            .chain(self.link.as_ref().map(Link::poll_timeout))
            .min()
    }
}
