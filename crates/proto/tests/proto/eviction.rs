//! Making room at the cap on pending logins.

use std::net::SocketAddr;

use crate::*;

/// A server with the defaults, and clients that each talk to it when they are told to.
struct Crowd {
    host: Host,
    profile: Profile,
    now: Instant,
}

impl Crowd {
    fn new(cap: usize) -> Self {
        let profile = profile("5.3");
        let mut config = ServerConfig::new(profile, NetworkVersion(1));
        config.pending_logins = cap;
        let host = Host::new(Server::new(config, at(0.0), &mut InsecureRng::new(1)).unwrap());
        Self { host, profile, now: at(0.0) }
    }

    /// A client on this port of the one address that they all have.
    fn client(&self, port: u16) -> (SocketAddr, Bot) {
        let config = ClientConfig::new(self.profile, NetworkVersion(1));
        let mut client = Client::new(config, &mut InsecureRng::new(port.into())).unwrap();
        client.connect(Network::SERVER);
        (SocketAddr::from(([192, 0, 2, 1], port)), Bot::new(client))
    }

    /// Lets one client have up to `rounds` round trips. What the server sends to others is lost.
    fn talk(&mut self, (address, bot): &mut (SocketAddr, Bot), rounds: usize) {
        let mut bytes = Vec::new();
        bot.handle_timeout(self.now);
        for _ in 0..rounds {
            while bot.poll_transmit(self.now, &mut bytes).is_some() {
                self.host.handle_datagram(self.now, (*address).into(), &bytes);
            }
            while let Some(path) = self.host.poll_transmit(self.now, &mut bytes) {
                if path.remote == *address {
                    bot.handle_datagram(self.now, Network::SERVER.into(), &bytes);
                }
            }
        }
    }

    fn wait(&mut self, seconds: f64) {
        self.now += secs(seconds);
        self.host.handle_timeout(self.now);
    }

    /// The ports of the clients that have been evicted, in order.
    fn evicted(&self) -> Vec<u16> {
        let events = &self.host.events;
        let port = |id| {
            events.iter().find_map(|event| match event {
                (other, ServerEvent::Connected { address, .. }) if other == id => {
                    Some(address.port())
                }
                _ => None,
            })
        };
        let evicted = events
            .iter()
            .filter(|event| is!(event.1, ServerEvent::Closed { reason: EndReason::Evicted }));
        evicted.filter_map(|(id, _)| port(id)).collect()
    }
}

/// How many round trips take a client to the ack of its cookie, to Challenge, to Welcome, and in.
const HANDSHAKE: usize = 2;
const HELLO: usize = 3;
const WELCOME: usize = 4;
const JOIN: usize = 6;

// Rules: H31
#[test]
fn an_honest_client_joins_within_5_s_of_4096_that_go_silent() {
    for rounds in [HANDSHAKE, HELLO] {
        let mut crowd = Crowd::new(4096);
        (1..=4096).for_each(|port| crowd.talk(&mut crowd.client(port), rounds));
        let mut honest = crowd.client(5000);
        let joined = (0..5).position(|_| {
            crowd.talk(&mut honest, JOIN);
            crowd.wait(1.0);
            honest.1.has_joined()
        });
        assert_eq!((joined, crowd.evicted().len()), (Some(3), 1));
        assert_eq!(crowd.host.server.drops().get(DropReason::TooManyPendingLogins), 3);
    }
}

// Rules: H31
#[test]
fn a_burst_of_20_000_honest_logins_from_one_address_evicts_nobody() {
    let mut crowd = Crowd::new(4096);
    let mut waiting = Vec::from_iter((1..=20_000).map(|port| crowd.client(port)));
    // All of them reach the cap at once, before any has joined.
    waiting.iter_mut().for_each(|client| crowd.talk(client, HANDSHAKE));
    assert_eq!(crowd.host.server.connections(), 4096);
    crowd.wait(1.0);
    waiting.iter_mut().for_each(|client| crowd.talk(client, JOIN));
    assert!(waiting.iter().all(|(_, bot)| bot.has_joined()));
    assert_eq!(crowd.host.ending(), None);
}

// Rules: H31
#[test]
fn the_longest_silent_go_first_and_a_client_that_loads_its_map_is_spared() {
    let mut crowd = Crowd::new(4);
    crowd.talk(&mut crowd.client(1), WELCOME);
    crowd.host.answers = false;
    let mut clients = [2, 3, 4].map(|port| crowd.client(port));
    for (client, rounds) in clients.iter_mut().zip([HELLO, HELLO, HANDSHAKE]) {
        crowd.talk(client, rounds);
        crowd.wait(0.25);
    }
    // Its Login moves this one to the back, though the application has yet to answer.
    crowd.talk(&mut clients[0], 1);
    crowd.wait(10.0);
    (5..10).for_each(|port| crowd.talk(&mut crowd.client(port), HANDSHAKE));
    assert_eq!(crowd.evicted(), [3, 4, 2]);
}

// Rules: H31
#[test]
fn a_client_that_only_lost_its_acks_gets_in_again_with_the_same_cookie() {
    let mut crowd = Crowd::new(1);
    let mut unlucky = crowd.client(1);
    crowd.talk(&mut unlucky, 1);
    let mut response = Vec::new();
    unlucky.1.poll_transmit(crowd.now, &mut response).unwrap();
    let mut other = crowd.client(2);
    // Each response is a sign of life, so the silence counts from the second.
    for _ in 0..2 {
        crowd.host.handle_datagram(crowd.now, unlucky.0.into(), &response);
        crowd.wait(2.0);
        crowd.talk(&mut other, JOIN);
    }
    assert!(crowd.evicted().is_empty());
    crowd.wait(1.0);
    crowd.talk(&mut other, JOIN);
    crowd.talk(&mut unlucky, JOIN);
    assert_eq!(
        (crowd.evicted(), other.1.has_joined(), unlucky.1.has_joined()),
        (vec![1], true, true)
    );
}

// Rules: H31
#[test]
fn an_honest_client_joins_at_once_past_4096_that_log_in_and_never_join() {
    let mut crowd = Crowd::new(4096);
    (1..=4096).for_each(|port| crowd.talk(&mut crowd.client(port), WELCOME));
    let mut honest = crowd.client(5000);
    crowd.talk(&mut honest, JOIN);
    assert_eq!((honest.1.has_joined(), crowd.host.server.connections()), (true, 4097));
}

// Rules: H31
#[test]
fn keep_alives_hold_no_place_for_a_client_that_sends_no_login() {
    let mut crowd = Crowd::new(1);
    let mut config = ClientConfig::new(crowd.profile, NetworkVersion(1));
    config.own_login = true;
    let mut staller = crowd.client(1);
    staller.1.client = Client::new(config, &mut InsecureRng::new(1)).unwrap();
    staller.1.client.connect(Network::SERVER);
    let mut honest = crowd.client(2);
    for _ in 0..5 {
        crowd.talk(&mut staller, JOIN);
        crowd.talk(&mut honest, JOIN);
        crowd.wait(1.0);
    }
    assert_eq!((crowd.evicted(), honest.1.has_joined()), (vec![1], true));
}
