//! The results of `connect`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};
use uewire_codec::message::Welcome;
use uewire_codec::secrets::hide_url;
use uewire_proto::player::Actor;

use super::args::{Connect, Setting};
use super::plan::Plan;
use super::samples::Samples;
use crate::{Outcome, note};

/// How many different orders are reported. A server can send any number.
const MAX_ORDERS: usize = 16;
/// How many names of players are reported, for the same reason.
const MAX_PLAYERS: usize = 256;

/// A part of a login, from our request to the server's answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Handshake,
    Hello,
    Login,
    Join,
}

const STEP_NAMES: [&str; 4] = ["handshake", "hello", "login", "join"];

#[derive(Default)]
pub struct Tally {
    /// One for each client that joined.
    latencies: Samples,
    steps: [Samples; STEP_NAMES.len()],
    pub round_trips: Samples,
    /// From the start of the run.
    last_join: Duration,
    /// The map and the game mode of the first Welcome.
    welcome: Option<(String, String)>,
    controllers: usize,
    /// The path of the first controller's archetype.
    controller: Option<String>,
    /// The names in the PlayerStates that any client has seen.
    players: BTreeSet<String>,
    /// Travels and kicks that the server has ordered, in words.
    orders: BTreeMap<String, usize>,
    failures: BTreeMap<String, usize>,
    /// How often a player has joined again after an order to travel.
    pub travels: usize,
    /// Players who joined, and then were kicked, lost their connection or did not arrive.
    dropped: BTreeMap<String, usize>,
    /// Players who stayed to the end, and whose last probe was not answered by then.
    pub unanswered: usize,
    /// Players who stayed to the end, and whose close was never acked.
    pub unclosed: usize,
    /// Players who are `unanswered`, `unclosed` or both.
    pub unheard: usize,
    /// Whether a client's initial packets all went unanswered.
    pub was_ignored: bool,
    /// Whether a client took something of the server's for a violation.
    pub met_violation: bool,
}

impl Tally {
    pub fn welcome(&mut self, welcome: &Welcome) {
        self.welcome.get_or_insert_with(|| {
            (hide_url(&welcome.map.text()), hide_url(&welcome.game_mode.text()))
        });
    }

    pub fn controller(&mut self, actor: &Actor) {
        self.controllers += 1;
        self.controller = self.controller.take().or_else(|| actor.path.as_deref().map(hide_url));
    }

    pub fn player(&mut self, name: String) {
        if self.players.len() < MAX_PLAYERS {
            self.players.insert(name);
        }
    }

    pub fn order(&mut self, order: String) {
        if self.orders.len() < MAX_ORDERS || self.orders.contains_key(&order) {
            *self.orders.entry(order).or_default() += 1;
        }
    }

    pub fn step(&mut self, step: Step, time: Duration) {
        self.steps[step as usize].add(time);
    }

    pub fn join(&mut self, latency: Duration, since_start: Duration) {
        self.latencies.add(latency);
        self.last_join = since_start;
    }

    pub fn fail(&mut self, reason: String, clients: usize) {
        if clients > 0 {
            *self.failures.entry(reason).or_default() += clients;
        }
    }

    pub fn drop_out(&mut self, reason: String) {
        *self.dropped.entry(reason).or_default() += 1;
    }

    pub fn finished(&self) -> usize {
        self.joined() + self.failures.values().sum::<usize>()
    }

    fn joined(&self) -> usize {
        self.latencies.total()
    }

    fn seconds(&self) -> f64 {
        self.last_join.as_secs_f64()
    }

    fn rate(&self) -> f64 {
        if self.joined() > 0 { self.joined() as f64 / self.seconds() } else { 0.0 }
    }

    /// Each threshold that the run is past, in words.
    fn exceeded(&self, args: &Connect) -> Vec<String> {
        let limits = &args.thresholds;
        let clients = self.finished();
        let mut exceeded = Vec::new();

        // A server acks a close only once. That one loss must not fail a test of the login alone.
        let unheard = if args.is_load_test() || !args.hold.is_zero() { self.unheard } else { 0 };
        let failures = clients - self.joined() + self.dropped.values().sum::<usize>() + unheard;
        let allowed = limits.max_failures.of(clients);
        if failures > allowed {
            exceeded
                .push(format!("--max-failures: {failures} of {clients} failed, over {allowed}"));
        }
        for (flag, samples, limit) in [
            ("--max-latency", &self.latencies, limits.max_latency),
            ("--max-rtt", &self.round_trips, limits.max_rtt),
        ] {
            let Some(limit) = limit.map(|limit| limit.as_secs_f64() * 1e3) else { continue };
            match samples.percentile(99) {
                Some(p99) if p99 <= limit => {}
                Some(p99) => exceeded.push(format!("{flag}: p99 is {p99} ms, over {limit} ms")),
                None => exceeded.push(format!("{flag}: nothing was measured")),
            }
        }
        if let Some(limit) = limits.min_rate.filter(|&limit| self.rate() < limit) {
            exceeded
                .push(format!("--min-rate: {:.1} logins per second, under {limit}", self.rate()));
        }
        exceeded
    }

    /// Prints the results. There is no `plan` if the search for a dialect got no answer.
    pub fn print(
        &self,
        args: &Connect,
        server: SocketAddr,
        plan: Option<&Plan<'_>>,
    ) -> anyhow::Result<Outcome> {
        let exceeded = self.exceeded(args);
        let mut out = io::stdout().lock();
        if args.json {
            uewire_capture::json::write_line(&self.to_json(server, plan, &exceeded), &mut out)?;
        } else if args.is_load_test() {
            self.write_load_test(server, &mut out)?;
            exceeded.iter().try_for_each(|threshold| writeln!(out, "past {threshold}"))?;
        } else {
            self.write_login(server, &mut out)?;
            // A lone client's failure has been reported in its own words.
            let others =
                exceeded.iter().filter(|threshold| !threshold.starts_with("--max-failures"));
            others.for_each(|threshold| note(format_args!("past {threshold}")));
        }
        if let Setting::Given(profile) = args.engine
            && self.was_ignored
            && self.joined() == 0
        {
            note(format_args!(
                "a server that does not speak {profile} is silent; try --engine auto"
            ));
        }
        if let Setting::Given(profile) = args.engine
            && self.met_violation
        {
            note(format_args!(
                "a server that speaks another dialect than {profile} looks the same; try --engine auto"
            ));
        }
        Ok(Outcome::fine_if(exceeded.is_empty()))
    }

    fn to_json(&self, server: SocketAddr, plan: Option<&Plan<'_>>, exceeded: &[String]) -> Value {
        let welcome = self.welcome.as_ref();
        let steps: Value =
            STEP_NAMES.into_iter().zip(self.steps.iter().map(Samples::to_json)).collect();
        json!({
            "server": server,
            "engine": plan.map(|plan| plan.profile.to_string()),
            "network_version": plan.map(|plan| plan.network_version),
            "clients": self.finished(),
            "joined": self.joined(),
            "failed": self.finished() - self.joined(),
            "map": welcome.map(|(map, _)| map),
            "game_mode": welcome.map(|(_, game_mode)| game_mode),
            "seconds": self.seconds(),
            "logins_per_second": self.rate(),
            "latency_ms": self.latencies.to_json(),
            "stages_ms": steps,
            "round_trip_ms": self.round_trips.to_json(),
            "controllers": self.controllers,
            "controller": self.controller,
            "players": self.players,
            "orders": self.orders,
            "travels": self.travels,
            "failures": self.failures,
            "dropped": self.dropped,
            "unanswered": self.unanswered,
            "unclosed": self.unclosed,
            "exceeded": exceeded,
        })
    }

    fn write_load_test(&self, server: SocketAddr, out: &mut impl Write) -> io::Result<()> {
        writeln!(
            out,
            "{} of {} joined {server} in {:.2} s: {:.0} logins per second",
            self.joined(),
            self.finished(),
            self.seconds(),
            self.rate()
        )?;
        if self.joined() > 0 {
            writeln!(out, "latency: {}", self.latencies)?;
        }
        for (name, samples) in
            STEP_NAMES.iter().zip(&self.steps).filter(|(_, step)| step.total() > 0)
        {
            writeln!(out, "  {name:<10} {samples}")?;
        }
        self.write_stay(out)?;
        writeln!(out, "{} controllers", self.controllers)?;
        for (what, counts) in [
            ("", &self.orders),
            ("failed: ", &self.failures),
            ("dropped after joining: ", &self.dropped),
        ] {
            counts
                .iter()
                .try_for_each(|(reason, count)| writeln!(out, "{count} {what}{reason}"))?;
        }
        if self.unanswered > 0 {
            writeln!(out, "{} probes were never answered", self.unanswered)?;
        }
        if self.unclosed > 0 {
            writeln!(out, "{} closes were never acked", self.unclosed)?;
        }
        Ok(())
    }

    fn write_login(&self, server: SocketAddr, out: &mut impl Write) -> io::Result<()> {
        if let Some((millis, (map, game_mode))) =
            self.latencies.percentile(100).zip(self.welcome.as_ref())
        {
            writeln!(
                out,
                "joined {server} in {millis:.1} ms: map {map:?}, game mode {game_mode:?}"
            )?;
        }
        match &self.controller {
            Some(path) => writeln!(out, "controller {path:?}")?,
            None if self.controllers > 0 => writeln!(out, "controller of an unknown class")?,
            None => {}
        }
        self.players.iter().try_for_each(|name| writeln!(out, "player {name:?}"))?;
        self.write_stay(out)?;
        self.orders.keys().try_for_each(|order| writeln!(out, "{order}"))?;
        self.failures
            .keys()
            .for_each(|reason| note(format_args!("no login at {server}: {reason}")));
        self.dropped
            .keys()
            .for_each(|reason| note(format_args!("dropped after joining: {reason}")));
        if self.unanswered > 0 {
            note("the last probe was never answered");
        }
        if self.unclosed > 0 {
            note("the close was never acked");
        }
        Ok(())
    }

    fn write_stay(&self, out: &mut impl Write) -> io::Result<()> {
        if self.round_trips.total() > 0 {
            writeln!(out, "round trip while holding: {}", self.round_trips)?;
        }
        if self.travels > 0 {
            writeln!(out, "{} arrived after a travel", self.travels)?;
        }
        Ok(())
    }
}
