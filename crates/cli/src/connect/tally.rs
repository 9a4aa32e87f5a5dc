//! The results of `connect`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use uewire_codec::message::Welcome;
use uewire_proto::Instant;
use uewire_proto::player::ClientPlayerEvent;

use crate::{Outcome, note};

/// How many different orders are reported. A server can send any number.
const MAX_ORDERS: usize = 16;

#[derive(Default)]
pub struct Tally {
    clients: usize,
    latencies: Vec<Duration>,
    last_join: Instant,
    welcome: Option<Welcome>,
    controllers: usize,
    /// The path of the first controller's archetype.
    controller: Option<String>,
    /// Travels and kicks that the server has ordered, in words.
    orders: BTreeMap<String, usize>,
    failures: BTreeMap<String, usize>,
    /// Players who joined and then lost their connection.
    dropped: BTreeMap<String, usize>,
}

impl Tally {
    pub fn new(clients: usize) -> Self {
        Self { clients, ..Self::default() }
    }

    pub fn welcome(&mut self, welcome: &Welcome) {
        self.welcome.get_or_insert_with(|| welcome.clone());
    }

    pub fn player_event(&mut self, event: ClientPlayerEvent) {
        let order = match event {
            ClientPlayerEvent::Controller(actor) => {
                self.controllers += 1;
                self.controller = self.controller.take().or(actor.path);
                return;
            }
            ClientPlayerEvent::Travel(order) => format!("told to travel to {:?}", order.url),
            ClientPlayerEvent::Kicked(reason) => format!("kicked: {reason:?}"),
            ClientPlayerEvent::ReturnToMenu(reason) => format!("told to leave: {reason:?}"),
            _ => return,
        };
        if self.orders.len() < MAX_ORDERS || self.orders.contains_key(&order) {
            *self.orders.entry(order).or_default() += 1;
        }
    }

    pub fn join(&mut self, latency: Duration, now: Instant) {
        self.latencies.push(latency);
        self.last_join = now;
    }

    pub fn fail(&mut self, reason: String) {
        *self.failures.entry(reason).or_default() += 1;
    }

    pub fn drop_out(&mut self, reason: String) {
        *self.dropped.entry(reason).or_default() += 1;
    }

    pub fn finished(&self) -> usize {
        self.latencies.len() + self.failures.values().sum::<usize>()
    }

    pub fn print(mut self, server: SocketAddr, as_json: bool) -> anyhow::Result<Outcome> {
        self.latencies.sort();
        let (clients, joined, seconds) =
            (self.clients, self.latencies.len(), (self.last_join - Instant::ZERO).as_secs_f64());
        let percentile = |percent: usize| {
            self.latencies
                .get((joined * percent).div_ceil(100).saturating_sub(1))
                .map(|time| time.as_secs_f64() * 1e3)
        };
        let ([p50, p90, p99, max], rate) = (
            [50, 90, 99, 100].map(percentile),
            if joined > 0 { joined as f64 / seconds } else { 0.0 },
        );
        let (welcome, mut out) = (self.welcome.as_ref(), io::stdout().lock());

        if as_json {
            let result = json!({
                "server": server, "clients": clients, "joined": joined, "failed": clients - joined,
                "map": welcome.map(|welcome| welcome.map.text()), "game_mode": welcome.map(|welcome| welcome.game_mode.text()),
                "seconds": seconds, "logins_per_second": rate,
                "latency_ms": {"p50": p50, "p90": p90, "p99": p99, "max": max},
                "controllers": self.controllers, "controller": self.controller, "orders": self.orders,
                "failures": self.failures, "dropped": self.dropped,
            });
            uewire_capture::json::write_line(&result, &mut out)?;
        } else if clients > 1 {
            writeln!(
                out,
                "{joined} of {clients} joined {server} in {seconds:.2} s: {rate:.0} logins per second"
            )?;
            if let [Some(p50), Some(p90), Some(p99), Some(max)] = [p50, p90, p99, max] {
                writeln!(
                    out,
                    "latency: p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, max {max:.1} ms"
                )?;
            }
            writeln!(out, "{} controllers", self.controllers)?;
            self.orders.iter().try_for_each(|(order, count)| writeln!(out, "{count} {order}"))?;
            self.failures
                .iter()
                .try_for_each(|(reason, count)| writeln!(out, "{count} failed: {reason}"))?;
            self.dropped.iter().try_for_each(|(reason, count)| {
                writeln!(out, "{count} dropped after joining: {reason}")
            })?;
        } else {
            if let Some((millis, welcome)) = max.zip(welcome) {
                writeln!(
                    out,
                    "joined {server} in {millis:.1} ms: map {}, game mode {}",
                    welcome.map, welcome.game_mode
                )?;
            }
            match &self.controller {
                Some(path) => writeln!(out, "controller {path:?}")?,
                None if self.controllers > 0 => writeln!(out, "controller of an unknown class")?,
                None => {}
            }
            self.orders.keys().try_for_each(|order| writeln!(out, "{order}"))?;
            self.failures
                .keys()
                .for_each(|reason| note(format_args!("no login at {server}: {reason}")));
            self.dropped
                .keys()
                .for_each(|reason| note(format_args!("dropped after joining: {reason}")));
        }
        Ok(Outcome::fine_if(joined == clients))
    }
}
