//! `connect`: one login, or many as a load test.

pub mod args;
mod plan;
mod player;
mod round_trips;
mod samples;
mod scout;
mod tally;

use std::io;
use std::time::Duration;

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressStyle};
use uewire_net::{Reactor, Socket, now};
use uewire_proto::Instant;

use crate::Outcome;
use crate::net::{self, Recording};
use args::Connect;
use plan::Plan;
use player::Player;
use tally::Tally;

/// How many logins begin before the sockets are read again.
const BATCH: usize = 32;

/// What all the clients share.
struct Run<'a> {
    plan: Plan<'a>,
    began: Instant,
    tally: Tally,
    /// Why every client is to leave now.
    stop: Option<&'static str>,
}

pub fn run(args: &Connect) -> anyhow::Result<Outcome> {
    let key = args.cipher.read_key()?;
    let cipher = key.map(|(cipher, key)| (cipher, cipher.transform(&key, &mut rand::rng())));
    let server = net::resolve(&args.url)?;
    let count = args.clients.get() as usize;
    let recording = Recording::create(args.record.as_deref())?;
    let mut tally = Tally::default();
    let cipher = cipher.as_ref().map(|(cipher, transform)| (*cipher, &**transform));
    let plan = match scout::plan(args, server, cipher)? {
        Ok(plan) => plan,
        Err(failure) => {
            tally.fail(failure.to_string(), count);
            return tally.print(args, server, None);
        }
    };
    // Settings that no client can use are bad usage, and not so many failed logins.
    plan.client(plan.config(), count, true)?;
    // If this fails, opening a socket will say so.
    _ = rlimit::increase_nofile_limit(count as u64 + 64);
    net::catch_interrupts()?;

    let mut run = Run { plan, began: now(), tally, stop: None };
    let recorded = run.drive(&mut Reactor::with_tap(recording)?, count)?;
    let outcome = run.tally.print(args, server, Some(&run.plan));
    recorded?;
    outcome
}

type Players = Reactor<Player, Recording>;

impl Run<'_> {
    /// Runs every client to its end. The inner result is the recording's.
    fn drive(&mut self, players: &mut Players, count: usize) -> anyhow::Result<io::Result<()>> {
        let progress =
            if count > 1 { ProgressBar::new(count as u64) } else { ProgressBar::hidden() };
        progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} logins")?);
        let mut started = 0;
        let mut recorded = Ok(());
        while started < count || !players.is_empty() {
            players.wait(net::nap((started < count).then(|| self.starts_at(started))))?;
            if self.stop.is_none() && (net::is_interrupted() || recorded.is_err()) {
                let reason = if recorded.is_ok() {
                    "interrupted"
                } else {
                    "stopped, as the recording failed"
                };
                self.stop = Some(reason);
                self.tally.fail(reason.into(), count - started);
                started = count;
                for id in Vec::from_iter(players.ids()) {
                    players.set_alarm(id, Some(Instant::ZERO));
                }
            }
            for index in (started..count).take(BATCH) {
                if self.starts_at(index) > now() {
                    break;
                }
                started += 1;
                if let Err(error) = self.start(players, index) {
                    self.tally.fail(format!("{error:#}"), 1);
                }
            }
            while let Some(id) = players.next_ready() {
                let unreachable = players.status(id).unreachable;
                players[id].take_turn(self, unreachable);
                if players[id].is_done() {
                    players.remove(id);
                }
            }
            recorded = recorded.and(players.tap.flush());
            progress.set_position(self.tally.finished() as u64);
        }
        progress.finish_and_clear();
        Ok(recorded)
    }

    fn start(&self, players: &mut Players, index: usize) -> anyhow::Result<()> {
        let socket = Socket::client(self.plan.server).context("cannot open a socket")?;
        players.insert(Player::new(&self.plan, index + 1)?, [socket])?;
        // Otherwise the time to set up the rest of the batch would count as this login's.
        players.flush();
        Ok(())
    }

    fn starts_at(&self, index: usize) -> Instant {
        let seconds = self.plan.args.rate.map_or(0.0, |rate| index as f64 / rate);
        self.began + Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}
