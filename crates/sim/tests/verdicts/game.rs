//! Our server, under a game with a policy for players and perhaps a flaw in its encryption.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::message::{ControlMessage, Welcome};
use uewire_proto::codec::{Context, Side};
use uewire_proto::transform::{DatagramCipher, Key, PacketTransform};
use uewire_proto::{
    ConnectionId, Endpoint, InsecureRng, Instant, Path, Server, ServerConfig, ServerEvent,
};
use uewire_sim::conformance::Suite;

use crate::{KEY, VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Admit,
    RefuseHello,
    RefuseLogin,
    RefuseJoin,
    /// The refusal quotes the password.
    RefusePassword,
    /// A player has one connection, and keeps it.
    RefuseSecond,
    /// A player has one connection: the newest.
    KickFirst,
    TwoSeats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    SendsInClear,
    IgnoresTag,
    TakesCleartext,
}

pub struct Game {
    pub flaw: Option<Flaw>,
    pub welcome_delay: Duration,
    pub before_welcome: Vec<ControlMessage>,
    server: Server,
    policy: Policy,
    incoming: Context,
    cipher: Option<DatagramCipher>,
    transform: Option<Box<dyn PacketTransform>>,
    /// The clients that have sent an encrypted packet.
    encrypting: HashSet<SocketAddr>,
    players: HashMap<String, ConnectionId>,
    welcomes: VecDeque<(Instant, ConnectionId)>,
}

impl Game {
    /// A game in the suite's dialect. If the suite has a cipher, it requires that.
    pub fn new(suite: &Suite, policy: Policy) -> Self {
        Self::with_config(suite, policy, ServerConfig::new(suite.profile, VERSION))
    }

    pub fn with_reliable_window(suite: &Suite, bunches: u16) -> Self {
        let mut config = ServerConfig::new(suite.profile, VERSION);
        config.common.limits.reliable_window = bunches;
        Self::with_config(suite, Policy::Admit, config)
    }

    fn with_config(suite: &Suite, policy: Policy, mut config: ServerConfig) -> Self {
        let rng = &mut InsecureRng::new(1);
        config.judge_every_hello = policy == Policy::RefuseHello;
        config.require_encryption = suite.cipher.is_some();
        config.accept_encryption = suite.cipher.is_some();
        let cipher = suite.cipher.as_ref().map(DatagramCipher::cipher);
        Self {
            flaw: None,
            welcome_delay: Duration::ZERO,
            before_welcome: Vec::new(),
            server: Server::new(config, Instant::ZERO, rng).unwrap(),
            policy,
            incoming: Context::new(suite.profile, Side::Client),
            cipher: suite.cipher.clone(),
            transform: cipher.map(|cipher| cipher.transform(&Key::new(KEY), rng)),
            encrypting: HashSet::new(),
            players: HashMap::new(),
            welcomes: VecDeque::new(),
        }
    }

    fn handle_login(&mut self, now: Instant, id: ConnectionId, name: &str) {
        let is_refused = match self.policy {
            Policy::RefuseLogin => true,
            Policy::RefuseSecond => self.players.contains_key(name),
            Policy::TwoSeats => self.players.len() == 2,
            _ => false,
        };
        if is_refused {
            _ = self.server.refuse(id, "Server full");
            return;
        }
        let earlier = self.players.insert(name.into(), id);
        if let Some(earlier) = earlier.filter(|_| self.policy == Policy::KickFirst) {
            _ = self.server.close(earlier);
        }
        for message in &self.before_welcome {
            self.server.send_message(id, message).unwrap();
        }
        self.welcomes.push_back((now + self.welcome_delay, id));
    }

    /// An answer fails only if the connection has ended since.
    fn handle_events(&mut self, now: Instant) {
        while let Some((id, event)) = self.server.poll_event() {
            match (event, self.policy) {
                (ServerEvent::Hello { .. }, Policy::RefuseHello)
                | (ServerEvent::JoinRequest { .. }, Policy::RefuseJoin) => {
                    _ = self.server.refuse(id, "Server full");
                }
                (ServerEvent::Hello { .. }, _) => {
                    _ = self.server.encrypt(id, self.transform.clone().unwrap());
                }
                (ServerEvent::Login(login), Policy::RefusePassword) => {
                    let password = login.url.option("Password").unwrap_or_default();
                    _ = self.server.refuse(id, &format!("Wrong password {password}"));
                }
                (ServerEvent::Login(login), _) => {
                    self.handle_login(now, id, login.url.option("Name").unwrap_or_default());
                }
                (ServerEvent::JoinRequest { .. }, _) => _ = self.server.accept_join(id),
                (ServerEvent::Closed { .. }, _) => self.players.retain(|_, player| *player != id),
                _ => {}
            }
        }
        while let Some(&(_, id)) = self.welcomes.front().filter(|(due, _)| *due <= now) {
            _ = self.server.accept_login(id, Welcome::new("/Game/Maps/Town", ""));
            self.welcomes.pop_front();
        }
    }

    /// What a flawed server makes of a datagram that a sound one would not decrypt.
    fn misread(&mut self, client: SocketAddr, bytes: &[u8]) -> Option<Vec<u8>> {
        let (cipher, cx) = (self.cipher.as_ref()?, &self.incoming);
        if cipher.open(bytes, cx).is_ok() {
            self.encrypting.insert(client);
            return None;
        }
        match self.flaw? {
            Flaw::TakesCleartext if self.encrypting.contains(&client) => {
                cipher.seal(bytes, Some([1; 12]), cx).ok()
            }
            // These bytes hold the tag, so the one that is wrong can be put right.
            Flaw::IgnoresTag => (13..bytes.len().min(29)).find_map(|place| {
                let mut mended = bytes.to_vec();
                mended[place] ^= 1;
                cipher.open(&mended, cx).is_ok().then_some(mended)
            }),
            _ => None,
        }
    }
}

impl Endpoint for Game {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        let misread = self.misread(path.remote, bytes);
        self.server.handle_datagram(now, path, misread.as_deref().unwrap_or(bytes));
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.server.handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.handle_events(now);
        let path = self.server.poll_transmit(now, out)?;
        let leaking = self.cipher.as_ref().filter(|_| self.flaw == Some(Flaw::SendsInClear));
        let outgoing = Context::new(self.incoming.profile, Side::Server);
        if let Some(Ok(opened)) = leaking.map(|cipher| cipher.open(out, &outgoing)) {
            *out = opened.clear;
        }
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.server
            .poll_timeout()
            .into_iter()
            .chain(self.welcomes.front().map(|(due, _)| *due))
            .min()
    }
}
