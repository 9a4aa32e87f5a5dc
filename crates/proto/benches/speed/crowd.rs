//! One server with many joined connections: what a datagram and a timer cost.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant as Clock};

use criterion::Criterion;
use uewire_proto::codec::NetworkVersion;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::{Client, ConnectionId, Pacing, Server, ServerConfig, ServerEvent, WholeBunch};

use crate::pair::{self, NOW};

/// How many datagrams are made ahead of the timed part, as a socket would queue them.
const BURST: usize = 256;

/// Gives a connection, by its number, its turn to send and to have its keep-alive fall due.
type Order = fn(u32) -> u32;

struct Crowd {
    server: Server,
    /// In the order of their turns.
    clients: Vec<(SocketAddr, Client)>,
    ids: Vec<ConnectionId>,
    /// Whose turn it is.
    turn: usize,
    /// A copy of the server on which time passes, and how many more keep-alives it may send.
    unheard: (Server, u64),
}

impl Crowd {
    fn new(count: u32, order: Order) -> Self {
        let profile = pair::profile("5.1");
        let mut config = ServerConfig::new(profile, NetworkVersion(1));
        // No one is given up for silent.
        config.common.timers.silence = Duration::MAX;
        let mut server = pair::server_with(config);
        let mut clients = Vec::new();
        for index in 0..count {
            let address = SocketAddr::from((Ipv4Addr::from(10 << 24 | index), 7777));
            let mut client = pair::client(profile, address);
            let id = pair::converse(&mut client, &mut server, address).expect("it joins");
            // The clients are not timed, and so need no clock.
            client.set_pacing(Pacing::Off).expect("it has joined");
            clients.push((order(index), id, address, client));
        }
        clients.sort_by_key(|client| client.0);
        let ids = clients.iter().map(|client| client.1).collect();
        let clients = clients.into_iter().map(|(.., address, client)| (address, client)).collect();
        // A clone has its connections side by side in memory, and not among the clients.
        let mut crowd = Self {
            server: server.clone(),
            clients,
            ids,
            turn: 0,
            unheard: (pair::server(profile), 0),
        };
        // Each connection's first bunch makes the state of its channel.
        crowd.datagrams(count.into());
        crowd
    }

    /// The server's time to take a reliable bunch of 16 bytes from each of `count` clients, and to ack it.
    fn datagrams(&mut self, count: u64) -> Duration {
        let bunch = WholeBunch::reliable(ChannelIndex::VOICE, BitBuf::from_vec(vec![1; 16]));
        let mut burst = vec![(0, Vec::new(), Vec::new()); BURST];
        let mut time = Duration::ZERO;
        for done in (0..count).step_by(BURST) {
            let burst = &mut burst[..BURST.min((count - done) as usize)];
            for (index, datagram, _) in burst.iter_mut() {
                *index = self.turn;
                self.turn = (self.turn + 1) % self.clients.len();
                let client = &mut self.clients[*index].1;
                client.send(&bunch).expect("room to send");
                assert!(client.poll_transmit(NOW, datagram).is_some());
            }
            let from: Vec<_> = burst.iter().map(|sent| self.clients[sent.0].0).collect();
            let start = Clock::now();
            for ((_, datagram, ack), &from) in burst.iter_mut().zip(&from) {
                self.server.handle_datagram(NOW, from, datagram);
                let Some((_, ServerEvent::Bunch(bunch))) = self.server.poll_event() else {
                    panic!("the bunch did not arrive")
                };
                self.server.recycle(bunch);
                while self.server.poll_transmit(NOW, ack).is_some() {}
            }
            time += start.elapsed();
            for ((index, _, ack), &from) in burst.iter().zip(&from) {
                self.clients[*index].1.handle_datagram(NOW, from, ack);
            }
        }
        time
    }

    /// The server's time for `count` timers, each with the keep-alive that it sends.
    fn timers(&mut self, count: u64) -> Duration {
        let mut left = count;
        let mut time = Duration::ZERO;
        while left > 0 {
            let (server, budget) = &mut self.unheard;
            // No one acks the keep-alives, so the connections are replaced before that ends them.
            if *budget == 0 {
                *server = self.server.clone();
                *budget = self.clients.len() as u64 * 8000;
                // A bunch to each, at a time of its own, sets when its keep-alives fall due.
                let bunch = WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::new());
                let mut now = NOW;
                for &id in &self.ids {
                    now += Duration::from_millis(199) / self.ids.len() as u32;
                    server.send(id, &bunch).expect("room to send");
                    while server.poll_transmit(now, &mut Vec::new()).is_some() {}
                }
                keep_alives(server, self.ids.len() as u64 * 2);
            }
            let goal = left.min(*budget);
            let start = Clock::now();
            let sent = keep_alives(server, goal);
            time += start.elapsed().mul_f64(goal as f64 / sent as f64);
            left -= goal;
            *budget = budget.saturating_sub(sent);
        }
        time
    }
}

/// Lets time pass until `count` or more have been sent, and says how many.
fn keep_alives(server: &mut Server, count: u64) -> u64 {
    let mut sent = 0;
    let mut datagram = Vec::new();
    while sent < count {
        // A runtime sleeps for a millisecond at least.
        let now = server.poll_timeout().expect("a timer is set") + Duration::from_millis(1);
        server.handle_timeout(now);
        while server.poll_transmit(now, &mut datagram).is_some() {
            sent += 1;
        }
    }
    sent
}

fn scrambled(index: u32) -> u32 {
    let mixed = index.wrapping_mul(0x9e37_79b1);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b)
}

pub fn bench(c: &mut Criterion) {
    let mut group = c.benchmark_group("crowd");
    group.sample_size(10);
    let orders: [(&str, Order); 2] = [("in-turn", |index| index), ("shuffled", scrambled)];
    for ((name, order), count) in
        orders.into_iter().flat_map(|order| [(order, 1000), (order, 100_000)])
    {
        // It is made only if a filter leaves one of these to run.
        let mut crowd = None;
        group.bench_function(format!("timer/{name}/{count}"), |b| {
            let crowd = crowd.get_or_insert_with(|| Crowd::new(count, order));
            crowd.timers(1);
            b.iter_custom(|n| crowd.timers(n))
        });
        group.bench_function(format!("datagram/{name}/{count}"), |b| {
            let crowd = crowd.get_or_insert_with(|| Crowd::new(count, order));
            b.iter_custom(|n| crowd.datagrams(n))
        });
    }
}
