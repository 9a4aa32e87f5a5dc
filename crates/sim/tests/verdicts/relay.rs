//! One server for all cases, behind a path that loses and duplicates, on a virtual clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use uewire_proto::codec::Side;
use uewire_proto::{Endpoint, InsecureRng, Instant, Path};
use uewire_sim::Network;
use uewire_sim::conformance::{Case, Report, Runner, Suite, Trial};

use crate::game::Game;

const DELAY: Duration = Duration::from_millis(1);
const PORTS: u16 = Trial::PORTS as u16;

pub struct Relay {
    /// When nothing gets through.
    pub outage: Range<Duration>,
    /// The most that is added to the delay of a datagram, which reorders them.
    pub jitter: Duration,
    server: Game,
    now: Instant,
    rng: InsecureRng,
    loss: f64,
    duplication: f64,
    next_port: u16,
    /// Each datagram on its way: when it arrives, its sender, and the client's address.
    in_flight: VecDeque<(Instant, Side, SocketAddr, Vec<u8>)>,
}

impl Relay {
    pub fn new(server: Game) -> Self {
        Self {
            outage: Duration::ZERO..Duration::ZERO,
            jitter: Duration::ZERO,
            server,
            now: Instant::ZERO,
            rng: InsecureRng::new(0),
            loss: 0.0,
            duplication: 0.0,
            next_port: 10_000,
            in_flight: VecDeque::new(),
        }
    }

    pub fn lossy(self, seed: u64, loss: f64, duplication: f64) -> Self {
        Self { rng: InsecureRng::new(seed), loss, duplication, ..self }
    }

    fn happens(&mut self, chance: f64) -> bool {
        (self.rng.next_u64() as f64) < chance * u64::MAX as f64
    }

    fn carry(&mut self, sender: Side, client: SocketAddr, bytes: &[u8]) {
        if !self.happens(self.loss) && !self.outage.contains(&self.now.into()) {
            for _ in 0..=usize::from(self.happens(self.duplication)) {
                let arrival =
                    self.now + DELAY + self.jitter * (self.rng.next_u64() % 100) as u32 / 100;
                let place = self.in_flight.partition_point(|(time, ..)| *time <= arrival);
                self.in_flight.insert(place, (arrival, sender, client, bytes.to_vec()));
            }
        }
    }

    fn start(&mut self, suite: &Suite, case: &'static Case) -> Trial {
        let first = self.next_port;
        self.next_port += PORTS;
        let ports = (first..self.next_port).map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let ports: Vec<SocketAddr> = ports.chain([([127, 0, 0, 2], first).into()]).collect();
        Trial::of_server(case, suite, Network::SERVER, &ports, self.now)
    }
}

impl Runner for Relay {
    type Error = Infallible;

    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> Result<Vec<Report>, Infallible> {
        let first_port = self.next_port;
        let mut trials: Vec<Trial> = cases.iter().map(|case| self.start(suite, case)).collect();
        let mut due = vec![Some(self.now); trials.len()];
        let mut reports = Vec::new();
        let mut datagram = Vec::new();
        while reports.len() < trials.len() {
            let arrival = self.in_flight.front().map(|(time, ..)| *time);
            let timers = due.iter().copied().chain([arrival, self.server.poll_timeout()]);
            self.now = self.now.max(timers.flatten().min().unwrap());
            while self.in_flight.front().is_some_and(|(time, ..)| *time <= self.now) {
                let (_, sender, client, bytes) = self.in_flight.pop_front().unwrap();
                if sender == Side::Client {
                    self.server.handle_datagram(self.now, client.into(), &bytes);
                } else if let Some(offset) = client.port().checked_sub(first_port) {
                    let index = usize::from(offset / PORTS);
                    let path = Path { remote: Network::SERVER, local: Some(client) };
                    trials[index].handle_datagram(self.now, path, &bytes);
                    due[index] = due[index].and(Some(self.now));
                }
            }
            self.server.handle_timeout(self.now);
            while let Some(path) = self.server.poll_transmit(self.now, &mut datagram) {
                self.carry(Side::Server, path.remote, &datagram);
            }
            for (trial, due) in trials.iter_mut().zip(&mut due) {
                if due.is_some_and(|due| due <= self.now) {
                    while let Some(path) = trial.poll_transmit(self.now, &mut datagram) {
                        self.carry(Side::Client, path.local.unwrap(), &datagram);
                    }
                    *due = trial.poll_timeout();
                    reports.extend(trial.report());
                }
            }
        }
        Ok(reports)
    }
}
