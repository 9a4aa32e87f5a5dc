//! `auto`: finding a server's dialect and version by trial logins.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::{NetworkVersion, Profile};
use uewire_proto::player::ClientPlayerEvent;
use uewire_proto::{ClientEvent, EndReason};

use super::args::{Connect, Setting};
use super::plan::Plan;
use super::player::CONTROLLER_WAIT;
use crate::net::{ClientSocket, Inbox, Reactor, Unreachable};
use crate::note;
use crate::probe::{self, Family, NoAnswer};

/// How long one of several dialects is tried. It leaves time to retransmit a handshake packet.
const PATIENCE: Duration = Duration::from_secs(2);
/// A server cannot ack a close in the wrong dialect, so a trial does not wait long for that.
const LINGER: Duration = Duration::from_millis(250);

/// The settings to log in with, after finding out those that the user has left open.
pub fn plan(args: &Connect, server: SocketAddr) -> anyhow::Result<Result<Plan<'_>, NoAnswer>> {
    let network_version = match args.network_version() {
        Setting::Given(version) => version,
        Setting::Auto => NetworkVersion::default(),
    };
    let plan_for = |profile: Profile| Plan {
        args,
        server,
        profile,
        network_version,
        features: args.features.bits,
    };
    let family = match args.engine {
        Setting::Given(profile) => {
            args.features.checked(&profile)?;
            if args.network_version() != Setting::Auto {
                return Ok(Ok(plan_for(profile)));
            }
            Family(vec![profile])
        }
        Setting::Auto => match probe::ask(server, &Family::all(), network_version, args.timeout)? {
            Ok(answer) => answer.family,
            Err(failure) => return Ok(Err(failure)),
        },
    };

    let patience = if family.0.len() > 1 { PATIENCE.min(args.timeout) } else { args.timeout };
    // If no trial is a success, the real login repeats the best of them for the user to see.
    let mut best = (Progress::None, plan_for(family.newest()));
    for &profile in &family.0 {
        let mut plan = plan_for(profile);
        let mut trial = try_login(&plan, patience)?;
        if let Some(EndReason::VersionMismatch { server, .. }) = trial.ending
            && args.network_version() == Setting::Auto
        {
            (plan.network_version, plan.features) = server;
            trial = try_login(&plan, patience)?;
        }
        if trial.progress > best.0 {
            best = (trial.progress, plan);
        }
        if trial.progress == Progress::Played {
            break;
        }
    }
    let (progress, plan) = best;
    let verdict = if progress >= Progress::Joined { "found" } else { "no trial joined; trying" };
    note(format_args!("{verdict} {}", flags(&plan)));
    Ok(Ok(plan))
}

/// The flags that give this plan with no search.
fn flags(plan: &Plan<'_>) -> String {
    let mut flags = format!("--engine {} --network-version {}", plan.profile, plan.network_version);
    if plan.features.0 != 0 {
        flags += &format!(" --features {}", plan.features);
    }
    flags
}

/// How far a trial got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    None,
    /// The server has sent a Welcome, an Upgrade or a Failure that could be read.
    Understood,
    /// Join was acked, but what followed could not be read.
    Joined,
    /// The controller has arrived, or nothing unreadable has while it was awaited.
    Played,
}

struct Trial {
    progress: Progress,
    ending: Option<EndReason>,
}

/// Logs in and closes. Some releases differ only in fragments or in actors, so Welcome proves too little.
fn try_login(plan: &Plan<'_>, patience: Duration) -> anyhow::Result<Trial> {
    let mut config = plan.config();
    config.common.timers.linger = LINGER;
    let mut client = plan.player(plan.client(config, 1)?);
    let mut reactor = Reactor::new()?;
    let mut socket =
        ClientSocket::open(plan.server, &reactor, 0).context("cannot open a socket")?;
    let mut inbox = Inbox::new();
    let mut outgoing = Vec::new();
    let mut deadline = reactor.now() + patience;
    let mut trial = Trial { progress: Progress::None, ending: None };
    let mut has_unread_bunch = false;
    loop {
        let now = reactor.now();
        socket.receive(&mut inbox, |from, bytes| client.handle_datagram(now, from, bytes));
        client.handle_timeout(now);
        while let Some(event) = client.poll_event() {
            let ClientPlayerEvent::Connection(event) = event else { continue };
            match event {
                ClientEvent::Resolve { id, .. } => _ = client.resolved(id, Some(plan.server)),
                ClientEvent::Welcome { .. } => trial.progress = Progress::Understood,
                ClientEvent::LoadMap { id, .. } => _ = client.map_loaded(id),
                ClientEvent::Joined => {
                    trial.progress = Progress::Joined;
                    deadline = now + CONTROLLER_WAIT;
                }
                ClientEvent::Bunch(_) => has_unread_bunch = true,
                ClientEvent::Closed { reason, .. } => {
                    if matches!(reason, EndReason::Refused(_) | EndReason::VersionMismatch { .. }) {
                        trial.progress = trial.progress.max(Progress::Understood);
                    }
                    trial.ending = Some(reason);
                }
                _ => {}
            }
        }
        let is_late = now >= deadline || socket.unreachable.is_some_and(Unreachable::is_final);
        let has_played = client.controller().is_some() || (is_late && !has_unread_bunch);
        if trial.progress == Progress::Joined && trial.ending.is_none() && has_played {
            trial.progress = Progress::Played;
        }
        if is_late || trial.progress == Progress::Played || trial.ending.is_some() {
            trial.ending.get_or_insert(EndReason::Local);
            client.close();
        }
        while client.poll_transmit(now, &mut outgoing).is_some() {
            socket.send(&outgoing);
        }
        if trial.ending.is_some() && client.client().handshake_state().is_none() {
            return Ok(trial);
        }
        reactor.wait(client.poll_timeout())?;
    }
}
