//! The server: cookies, and a login that lets everyone in.

use std::collections::{BTreeMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::cookie::{Cookie, Secret};
use uewire_proto::codec::handshake::{Handshake, Step, Ticket, Timestamp};
use uewire_proto::codec::message::{Message, Upgrade, Welcome};
use uewire_proto::codec::{Datagram, Ids, Prefix, RuntimeFeatures, Side};
use uewire_proto::{Instant, Path};
use uewire_sim::Endpoint;

use super::fault::Fault;
use super::link::Link;
use super::settings::{Settings, VERSION};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Hello,
    Login,
    Join,
    Playing,
}

struct Connection {
    link: Link,
    stage: Stage,
    actors: u32,
}

pub struct PlainServer {
    settings: Settings,
    secret: Secret,
    connections: BTreeMap<SocketAddr, Connection>,
    replies: VecDeque<(SocketAddr, Vec<u8>)>,
}

impl PlainServer {
    /// A server whose cookies are made with `key`, which must be random.
    pub fn new(settings: Settings, key: &[u8; 64]) -> Self {
        let key = if settings.has(Fault::BlankSecret) { &[0; 64] } else { key };
        Self {
            settings,
            secret: Secret::new(key),
            connections: BTreeMap::new(),
            replies: VecDeque::new(),
        }
    }

    /// Our clock starts at 1 s, since a timestamp of 0 means an initial packet.
    fn timestamp(&self, now: Instant) -> Timestamp {
        Timestamp::new(1.0 + Duration::from(now).as_secs_f64(), &self.settings.profile)
    }

    fn cookie(&self, mut timestamp: Timestamp, mut address: SocketAddr) -> Cookie {
        match self.settings.fault {
            Some(Fault::CookieIgnoresPort) => address.set_port(0),
            Some(Fault::CookieIgnoresHost) => address.set_ip(Ipv4Addr::UNSPECIFIED.into()),
            Some(Fault::CookieIgnoresTimestamp) => timestamp = self.timestamp(Instant::ZERO),
            _ => {}
        }
        self.secret.cookie(timestamp, address)
    }

    fn is_valid(&self, ticket: &Ticket, address: SocketAddr, now: Instant) -> bool {
        let now = self.timestamp(now).seconds();
        let issued = ticket.timestamp.seconds();
        let is_ours = ticket.cookie == self.cookie(ticket.timestamp, address);
        let is_fresh = (0.0..40.0).contains(&(now - issued));
        match self.settings.fault {
            Some(Fault::NoCookieCheck) => is_fresh,
            Some(Fault::CookieNeverExpires) => is_ours,
            Some(Fault::RotationKillsCookies) => {
                is_ours && (now / 15.0).floor() == (issued / 15.0).floor()
            }
            _ => is_ours && is_fresh,
        }
    }

    fn reply(&mut self, address: SocketAddr, step: Step, ids: Option<Ids>) {
        // The session id is ours, and the client id is the client's.
        let ids = ids.map(|ids| Ids::wrapping(0, ids.client()));
        self.replies.push_back((address, self.settings.handshake(step, ids)));
    }

    fn challenge(&mut self, now: Instant, address: SocketAddr, ids: Option<Ids>) {
        let timestamp = self.timestamp(now);
        let ticket =
            Ticket { secret_id: false, timestamp, cookie: self.cookie(timestamp, address) };
        self.reply(address, Step::Challenge(ticket), ids);
    }

    fn ack(&mut self, address: SocketAddr, ids: Option<Ids>) {
        let profile = self.settings.profile;
        if let Some(connection) =
            self.connections.get(&address).filter(|_| profile.handshake().has_ack())
        {
            self.reply(address, Step::Ack(Ticket::accepted(connection.link.cookie, &profile)), ids);
        }
    }

    fn connect(&mut self, now: Instant, address: SocketAddr, ids: Option<Ids>, cookie: Cookie) {
        let link = Link::new(self.settings, Side::Server, ids, cookie, now);
        self.connections.insert(address, Connection { link, stage: Stage::Hello, actors: 0 });
    }

    fn handle_handshake(&mut self, now: Instant, address: SocketAddr, packet: &Handshake<'_>) {
        let is_known = self.connections.contains_key(&address);
        // A shorter packet than our reply would make us an amplifier.
        if packet.header.is_some_and(|header| header.version < 3 || packet.padding.len() < 64) {
            return;
        }
        match packet.step {
            Step::Initial(_) => {
                self.challenge(now, address, packet.ids);
                match self.settings.fault {
                    Some(Fault::ChallengesTwice) => self.challenge(now, address, packet.ids),
                    Some(Fault::InitialResetsConnection) => _ = self.connections.remove(&address),
                    _ => {}
                }
            }
            Step::Response(_) if is_known && self.settings.has(Fault::AckNotRepeated) => {}
            Step::Response(ticket) if self.is_valid(&ticket, address, now) => {
                if !is_known {
                    self.connect(now, address, packet.ids, ticket.cookie);
                }
                self.ack(address, packet.ids);
            }
            Step::RestartResponse { ticket, original } if self.is_valid(&ticket, address, now) => {
                let trusts = self.settings.has(Fault::RestartTrustsAnyone);
                let mut known = self.connections.iter();
                let old =
                    known.find(|(_, connection)| trusts || connection.link.cookie == original);
                if let Some(old) = old.map(|(&old, _)| old).filter(|_| !is_known) {
                    let moved = self.connections.remove(&old);
                    self.connections.extend(moved.map(|connection| (address, connection)));
                }
                self.ack(address, packet.ids);
            }
            _ => {}
        }
    }
}

impl Connection {
    fn handle_message(&mut self, message: Message, settings: Settings) {
        let skips = |fault: Fault, stage: Stage| settings.has(fault) && self.stage == stage;
        match message {
            _ if self.link.is_closed => {}
            Message::Hello(hello) if self.stage == Stage::Hello => {
                let features = RuntimeFeatures::default();
                let is_ours = hello.network_version == VERSION
                    && hello.features.unwrap_or_default() == features;
                if is_ours || settings.has(Fault::IgnoresVersion) {
                    self.link.send(Message::Challenge { challenge: "1234ABCD".into() });
                    self.stage = Stage::Login;
                } else {
                    self.link.send(Message::Upgrade(Upgrade::new(
                        VERSION,
                        features,
                        &settings.profile,
                    )));
                    self.link.close();
                }
            }
            Message::Login(_)
                if self.stage == Stage::Login || skips(Fault::LoginWithoutHello, Stage::Hello) =>
            {
                self.link.send(Message::Welcome(Welcome::new("/Game/Maps/Plain", "")));
                self.stage = Stage::Join;
            }
            Message::Join if skips(Fault::JoinWithoutLogin, Stage::Login) => {
                self.stage = Stage::Playing
            }
            Message::Join
                if self.stage == Stage::Join || skips(Fault::SecondJoinSpawns, Stage::Playing) =>
            {
                self.actors += 1;
                self.link.open_actor(ChannelIndex(1 + self.actors));
                self.stage = Stage::Playing;
            }
            Message::Hello(_) | Message::Login(_) | Message::Raw { .. } => self.link.close(),
            Message::GameSpecific { .. } if self.stage != Stage::Hello => {}
            _ if matches!(self.stage, Stage::Hello | Stage::Login) => self.link.close(),
            _ => {}
        }
    }
}

impl Endpoint for PlainServer {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        let settings = self.settings;
        assert!(!(bytes.is_empty() && settings.has(Fault::PanicsOnEmptyDatagram)), "no last byte");
        let cx = settings.context(Side::Client);
        match Datagram::decode(bytes, &cx) {
            Ok(Datagram::Handshake(packet)) => self.handle_handshake(now, path.remote, &packet),
            Ok(Datagram::Packet(packet)) => {
                if settings.has(Fault::ConnectsOnData)
                    && !self.connections.contains_key(&path.remote)
                {
                    self.connect(now, path.remote, packet.ids, Cookie::default());
                }
                let Some(connection) = self.connections.get_mut(&path.remote) else { return };
                for message in connection.link.receive(now, &packet) {
                    connection.handle_message(message, settings);
                }
            }
            _ if settings.has(Fault::AnswersShortInitial) => {
                if let Ok((_, Prefix { ids, handshake: true, .. })) = Prefix::decode(bytes, &cx) {
                    self.challenge(now, path.remote, ids);
                }
            }
            _ => {}
        }
    }

    fn handle_timeout(&mut self, _: Instant) {}

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let mut links = self.connections.iter_mut().filter_map(|(&address, connection)| {
            connection.link.poll_transmit(now).map(|bytes| (address, bytes))
        });
        let Some((address, bytes)) = self.replies.pop_front().or_else(|| links.next()) else {
            self.connections.retain(|_, connection| !connection.link.is_closed);
            return None;
        };
        *out = bytes;
        Some(address.into())
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.connections.values().map(|connection| connection.link.poll_timeout()).min()
    }
}
