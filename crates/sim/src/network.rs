//! The virtual network.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use uewire_proto::codec::{NetworkVersion, Profile, Side};
use uewire_proto::{
    Client, ClientConfig, ConfigError, Endpoint, InsecureRng, Instant, Path, Server, ServerConfig,
};

use crate::wire::{self, Flight, Transit, Wire};
use crate::{Bot, Conditions, Host};

/// More steps than this at one moment mean that an endpoint's timer does not move forward, or that
/// two endpoints answer each other without end.
const MOST_STEPS_AT_ONCE: u32 = 1_000_000;

/// Something between the two ends, such as a proxy. A closure that says whether to pass a datagram
/// on is one, and `()` passes all.
pub trait Middlebox {
    /// Appends to `out` what goes on in place of `transit`.
    fn forward(&mut self, transit: Transit, out: &mut Vec<Transit>);

    /// Lets time pass, and appends to `out` what goes on now, such as datagrams that were held back.
    fn handle_timeout(&mut self, _now: Instant, _out: &mut Vec<Transit>) {}

    /// When `handle_timeout` is next needed. By default it never is.
    fn poll_timeout(&self) -> Option<Instant> {
        None
    }
}

impl Middlebox for () {
    fn forward(&mut self, transit: Transit, out: &mut Vec<Transit>) {
        out.push(transit);
    }
}

impl<F: FnMut(&Transit) -> bool> Middlebox for F {
    fn forward(&mut self, transit: Transit, out: &mut Vec<Transit>) {
        out.extend(self(&transit).then_some(transit));
    }
}

/// Clients and servers on one virtual clock.
#[derive(Clone, Debug)]
pub struct Network<C = Bot, S = Host, M = ()> {
    /// The clients, in the order in which they were added.
    pub clients: Vec<C>,
    /// The servers, likewise.
    pub servers: Vec<S>,
    /// What every datagram passes first.
    pub middlebox: M,
    /// What then happens to it.
    pub conditions: Conditions,
    /// Every datagram as it left its sender. `None` keeps no log.
    pub log: Option<Vec<Transit>>,
    client_addresses: Vec<SocketAddr>,
    server_addresses: Vec<SocketAddr>,
    /// Further addresses of clients that have several sockets, each with the client's index.
    aliases: BTreeMap<SocketAddr, usize>,
    /// Each server that has spoken first to another, such as a gateway, and that other.
    dialled: BTreeSet<(SocketAddr, SocketAddr)>,
    pub(crate) wire: Wire<()>,
    rng: InsecureRng,
    now: Instant,
}

impl Network {
    /// The address of the server of a [`pair`](Self::pair).
    pub const SERVER: SocketAddr = wire::SERVER;
    /// The address that its client starts at.
    pub const CLIENT: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 50_000);

    /// A host and a bot that is about to connect to it, with the defaults of this dialect.
    pub fn pair(profile: Profile, seed: u64) -> Result<Self, ConfigError> {
        let version = NetworkVersion::default();
        Self::pair_with(
            ClientConfig::new(profile, version),
            ServerConfig::new(profile, version),
            seed,
        )
    }

    /// As [`pair`](Self::pair), with these configurations.
    pub fn pair_with(
        client: ClientConfig,
        server: ServerConfig,
        seed: u64,
    ) -> Result<Self, ConfigError> {
        let mut network = Self::new(seed);
        let mut client = Client::new(client, &mut network.rng)?;
        let server = Server::new(server, network.now, &mut network.rng)?;
        client.connect(Self::SERVER);
        network.add_client(Self::CLIENT, Bot::new(client));
        network.add_server(Self::SERVER, Host::new(server));
        Ok(network)
    }
}

impl<C, S> Network<C, S> {
    /// An empty, faultless network that keeps a log.
    pub fn new(seed: u64) -> Self {
        Self {
            clients: Vec::new(),
            servers: Vec::new(),
            middlebox: (),
            conditions: Conditions::default(),
            log: Some(Vec::new()),
            client_addresses: Vec::new(),
            server_addresses: Vec::new(),
            aliases: BTreeMap::new(),
            dialled: BTreeSet::new(),
            wire: Wire::new(),
            rng: InsecureRng::new(seed),
            now: Instant::ZERO,
        }
    }
}

impl<C, S, M> Network<C, S, M> {
    /// This network with another middlebox.
    pub fn with_middlebox<N: Middlebox>(self, middlebox: N) -> Network<C, S, N> {
        let Self {
            clients,
            servers,
            conditions,
            log,
            client_addresses,
            server_addresses,
            aliases,
            dialled,
            wire,
            rng,
            now,
            ..
        } = self;
        Network {
            clients,
            servers,
            middlebox,
            conditions,
            log,
            client_addresses,
            server_addresses,
            aliases,
            dialled,
            wire,
            rng,
            now,
        }
    }

    /// Adds a client.
    pub fn add_client(&mut self, address: SocketAddr, client: C) {
        self.client_addresses.push(address);
        self.clients.push(client);
    }

    /// Gives a client one more address, which it picks by the local address of a path.
    pub(crate) fn add_alias(&mut self, index: usize, address: SocketAddr) {
        self.aliases.insert(address, index);
    }

    /// Adds a server. It may also send to other servers, as a gateway does: of two servers, the one
    /// that speaks first is the client in each [`Transit`] between them.
    pub fn add_server(&mut self, address: SocketAddr, server: S) {
        self.server_addresses.push(address);
        self.servers.push(server);
    }

    /// Gives a client another address. What is on its way to the old one is lost.
    ///
    /// # Panics
    ///
    /// If there is no such client.
    pub fn move_client(&mut self, index: usize, address: SocketAddr) {
        self.client_addresses[index] = address;
    }

    pub(crate) fn client_address(&self, index: usize) -> SocketAddr {
        self.client_addresses[index]
    }

    /// The time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// The datagrams logged so far.
    pub fn transits(&self) -> &[Transit] {
        self.log.as_deref().unwrap_or_default()
    }

    /// Has a datagram arrive now, untouched, such as an old one from the log.
    pub fn inject(&mut self, transit: Transit) {
        self.launch(transit, Duration::ZERO);
    }

    fn launch(&mut self, transit: Transit, delay: Duration) {
        self.wire.launch(self.now + delay, Flight { transit, origin: None });
    }

    fn fraction(&mut self) -> f64 {
        (self.rng.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.fraction() < chance
    }
}

impl<C: Endpoint, S: Endpoint, M: Middlebox> Network<C, S, M> {
    /// Runs for this long.
    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Runs until `done` says so, for at most `limit`, and returns whether it did.
    ///
    /// # Panics
    ///
    /// If the endpoints keep the clock from moving.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.now + limit;
        let mut steps = 0;
        loop {
            self.collect();
            if done(self) {
                return true;
            }
            let arrival = self.wire.next_arrival();
            let timers = self
                .clients
                .iter()
                .map(C::poll_timeout)
                .chain(self.servers.iter().map(S::poll_timeout));
            let Some(next) = timers
                .chain([arrival, self.middlebox.poll_timeout()])
                .flatten()
                .min()
                .filter(|&next| next <= end)
            else {
                self.now = end;
                return false;
            };
            steps = if next > self.now { 0 } else { steps + 1 };
            assert!(
                steps < MOST_STEPS_AT_ONCE,
                "the clock is stuck at {:?}: an endpoint's timeout stays due, as it does while its events are not polled",
                self.now
            );
            self.now = self.now.max(next);
            match self.wire.take_arrived(self.now) {
                Some(flight) => self.deliver(&flight.transit),
                None => self.jump(Duration::ZERO),
            }
        }
    }

    /// Moves the clock at once, whatever is on its way or falls due meanwhile.
    pub(crate) fn jump(&mut self, duration: Duration) {
        self.now += duration;
        self.clients.iter_mut().for_each(|client| client.handle_timeout(self.now));
        self.servers.iter_mut().for_each(|server| server.handle_timeout(self.now));
        let mut released = Vec::new();
        self.middlebox.handle_timeout(self.now, &mut released);
        self.carry(released);
    }

    /// Puts all that the endpoints have to send on its way.
    pub(crate) fn collect(&mut self) {
        let buffer = &mut Vec::new();
        let mut count = 0;
        let mut count_datagram = || {
            count += 1;
            assert!(count < MOST_STEPS_AT_ONCE, "an endpoint sends without end");
        };
        for index in 0..self.clients.len() {
            while let Some(path) = self.clients[index].poll_transmit(self.now, buffer) {
                count_datagram();
                if self.happens(self.conditions.address_change) {
                    self.rebind(index);
                }
                let alias = path.local.filter(|local| self.aliases.get(local) == Some(&index));
                let own = alias.unwrap_or(self.client_addresses[index]);
                self.send(Side::Client, own, path.remote, buffer);
            }
        }
        for index in 0..self.servers.len() {
            while let Some(path) = self.servers[index].poll_transmit(self.now, buffer) {
                count_datagram();
                let own = self.server_addresses[index];
                let is_client = self.server_addresses.contains(&path.remote)
                    && !self.dialled.contains(&(path.remote, own));
                if is_client {
                    self.dialled.insert((own, path.remote));
                    self.send(Side::Client, own, path.remote, buffer);
                } else {
                    self.send(Side::Server, path.remote, own, buffer);
                }
            }
        }
    }

    fn rebind(&mut self, index: usize) {
        let old = self.client_addresses[index];
        let mut next =
            (1..=u16::MAX).map(|step| SocketAddr::new(old.ip(), old.port().wrapping_add(step)));
        self.client_addresses[index] =
            next.find(|address| !self.client_addresses.contains(address)).unwrap_or(old);
    }

    fn send(&mut self, sender: Side, client: SocketAddr, server: SocketAddr, bytes: &[u8]) {
        let transit =
            Transit { time: self.now, sender, client, server, bytes: bytes.to_vec(), lost: false };
        let logged = self.log.is_some().then(|| transit.clone());
        let before = self.wire.len();
        let mut forwarded = Vec::new();
        self.middlebox.forward(transit, &mut forwarded);
        self.carry(forwarded);
        if let Some((log, transit)) = self.log.as_mut().zip(logged) {
            log.push(Transit { lost: self.wire.len() == before, ..transit });
        }
    }

    /// Puts what has passed the middlebox on its way, under the conditions.
    fn carry(&mut self, transits: Vec<Transit>) {
        for transit in transits {
            if !self.happens(self.conditions.loss) {
                let copy = self.happens(self.conditions.duplication).then(|| transit.clone());
                [transit].into_iter().chain(copy).for_each(|transit| self.impair(transit));
            }
        }
    }

    fn impair(&mut self, mut transit: Transit) {
        if self.happens(self.conditions.corruption) && !transit.bytes.is_empty() {
            wire::flip(&mut transit.bytes, self.rng.next_u64() as usize);
        }
        let (least, most) = self.conditions.delay.clone().into_inner();
        let held_back = if self.happens(self.conditions.reordering) {
            most + Duration::from_millis(1)
        } else {
            Duration::ZERO
        };
        let delay = least + most.saturating_sub(least).mul_f64(self.fraction()) + held_back;
        self.launch(transit, delay);
    }

    pub(crate) fn deliver(&mut self, transit: &Transit) {
        let (from, to) = match transit.sender {
            Side::Client => (transit.client, transit.server),
            Side::Server => (transit.server, transit.client),
        };
        let path = Path { remote: from, local: Some(to) };
        let find = |addresses: &[SocketAddr]| addresses.iter().position(|&address| address == to);
        let client = find(&self.client_addresses).or_else(|| self.aliases.get(&to).copied());
        let client = client.filter(|_| transit.sender == Side::Server);
        if let Some(index) = client {
            self.clients[index].handle_datagram(self.now, path, &transit.bytes);
        } else if let Some(index) = find(&self.server_addresses) {
            self.servers[index].handle_datagram(self.now, path, &transit.bytes);
        }
    }
}
