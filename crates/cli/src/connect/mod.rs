//! `connect`: one login, or many as a load test.

pub mod args;
mod plan;
mod player;
mod samples;
mod scout;
mod tally;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use uewire_proto::Instant;

use crate::Outcome;
use crate::net::{self, Inbox, Reactor, Recording};
use args::Connect;
use plan::Plan;
use player::Player;
use tally::Tally;

/// How many logins begin before the sockets are read again.
const BATCH: usize = 32;

/// What all the clients share.
struct Run<'a> {
    plan: Plan<'a>,
    reactor: Reactor,
    inbox: Inbox,
    outgoing: Vec<u8>,
    recording: Recording,
    tally: Tally,
    /// Why every client is to leave now.
    stop: Option<&'static str>,
}

pub fn run(args: &Connect) -> anyhow::Result<Outcome> {
    let server = net::resolve(&args.url)?;
    let count = args.clients.get() as usize;
    let recording = Recording::create(args.record.as_deref())?;
    let mut tally = Tally::default();
    let plan = match scout::plan(args, server)? {
        Ok(plan) => plan,
        Err(failure) => {
            tally.fail(failure.to_string(), count);
            return tally.print(args, server, None);
        }
    };
    // Settings that no client can use are bad usage, and not so many failed logins.
    plan.client(plan.config(), count)?;
    // If this fails, opening a socket will say so.
    _ = rlimit::increase_nofile_limit(count as u64 + 64);
    net::catch_interrupts()?;

    let reactor = Reactor::new()?;
    let inbox = Inbox::new();
    let mut run = Run { plan, reactor, inbox, outgoing: Vec::new(), recording, tally, stop: None };
    let recorded = run.drive(count)?;
    let outcome = run.tally.print(args, server, Some(&plan));
    recorded?;
    outcome
}

impl Run<'_> {
    /// Runs every client to its end. The inner result is the recording's.
    fn drive(&mut self, count: usize) -> anyhow::Result<io::Result<()>> {
        let progress =
            if count > 1 { ProgressBar::new(count as u64) } else { ProgressBar::hidden() };
        progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} logins")?);
        let mut players: HashMap<usize, Player> = HashMap::new();
        let mut timers: BinaryHeap<Reverse<(Instant, usize)>> = BinaryHeap::new();
        let mut due = Vec::new();
        let mut started = 0;
        let mut recorded = Ok(());
        loop {
            if self.stop.is_none() && (net::is_interrupted() || recorded.is_err()) {
                let reason = if recorded.is_ok() {
                    "interrupted"
                } else {
                    "stopped, as the recording failed"
                };
                self.stop = Some(reason);
                self.tally.fail(reason.into(), count - started);
                started = count;
                due.extend(players.keys());
            }
            let now = self.reactor.now();
            for index in (started..count).take(BATCH) {
                if self.starts_at(index) > now {
                    break;
                }
                started += 1;
                match Player::start(self, index) {
                    Ok(player) => {
                        players.insert(index, player);
                        due.push(index);
                    }
                    Err(error) => self.tally.fail(format!("{error:#}"), 1),
                }
            }
            while let Some(&Reverse((at, index))) = timers.peek()
                && at <= now
            {
                timers.pop();
                due.push(index);
            }
            for index in due.drain(..) {
                let Some(player) = players.get_mut(&index) else { continue };
                timers.extend(player.serve(self).map(|at| Reverse((at, index))));
                if player.is_done() {
                    players.remove(&index);
                }
            }
            recorded = recorded.and(self.recording.flush());
            progress.set_position(self.tally.finished() as u64);
            if started == count && players.is_empty() {
                progress.finish_and_clear();
                return Ok(recorded);
            }
            let next_timer = timers.peek().map(|&Reverse((at, _))| at);
            let next_start = (started < count).then(|| self.starts_at(started));
            due = self.reactor.wait(next_timer.into_iter().chain(next_start).min())?;
        }
    }

    fn starts_at(&self, index: usize) -> Instant {
        let seconds = self.plan.args.rate.map_or(0.0, |rate| index as f64 / rate);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX).into()
    }
}
