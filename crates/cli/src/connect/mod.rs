//! `connect`: one login, or many as a load test.

mod player;
mod tally;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressStyle};
use uewire_proto::{ClientConfig, Instant};

use crate::Outcome;
use crate::args::Connect;
use crate::net::{self, Reactor, Recording};
use player::Player;
use tally::Tally;

/// How many logins begin before the sockets are read again.
const BATCH: usize = 32;

pub fn run(args: &Connect) -> anyhow::Result<Outcome> {
    let (server, count) = (net::resolve(&args.url)?, args.clients.get() as usize);
    let mut config =
        ClientConfig::recommended(args.endpoint.engine.profile, args.endpoint.network_version);
    let timers = &mut config.common.timers;
    (timers.stage, timers.silence) = (Duration::MAX, timers.silence.max(args.timeout));
    // If this fails, opening a socket will say so.
    _ = rlimit::increase_nofile_limit(count as u64 + 64);
    let (mut reactor, mut recording) =
        (Reactor::new()?, Recording::create(args.endpoint.record.as_deref())?);
    net::catch_interrupts()?;
    let progress = if count > 1 { ProgressBar::new(count as u64) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} logins")?);

    let starts_at = |index: usize| {
        args.rate.map_or(Instant::ZERO, |rate| {
            Duration::try_from_secs_f64(index as f64 / rate).unwrap_or(Duration::MAX).into()
        })
    };
    let (mut players, mut timers, mut tally) =
        (HashMap::new(), BinaryHeap::new(), Tally::new(count));
    let (mut started, mut due, mut is_stopping) = (0, Vec::new(), false);
    loop {
        if net::is_interrupted() && !std::mem::replace(&mut is_stopping, true) {
            (started..count).for_each(|_| tally.fail("interrupted".into()));
            started = count;
            due.extend(players.keys());
        }
        for index in
            (started..count).take(BATCH).take_while(|&index| starts_at(index) <= reactor.now())
        {
            if count > 1 {
                config.name = format!("Player{}", index + 1);
            }
            let player = Player::start(config.clone(), args, server, &reactor, index);
            players.insert(
                index,
                player.with_context(|| format!("cannot start client {}", index + 1))?,
            );
            due.push(index);
            started += 1;
        }
        while let Some(&Reverse((_, index))) =
            timers.peek().filter(|entry: &&Reverse<(Instant, usize)>| entry.0.0 <= reactor.now())
        {
            timers.pop();
            due.push(index);
        }
        for index in due.drain(..) {
            let Some(player) = players.get_mut(&index) else { continue };
            timers.extend(
                player
                    .serve(&reactor, args, &mut tally, &mut recording)?
                    .map(|at| Reverse((at, index))),
            );
            if player.is_done() {
                players.remove(&index);
            }
        }
        progress.set_position(tally.finished() as u64);
        if started == count && players.is_empty() {
            break;
        }
        let next = timers
            .peek()
            .map(|entry| entry.0.0)
            .into_iter()
            .chain((started < count).then(|| starts_at(started)))
            .min();
        due = reactor.wait(next)?;
    }
    progress.finish_and_clear();
    recording.flush()?;
    tally.print(server, args.json)
}
