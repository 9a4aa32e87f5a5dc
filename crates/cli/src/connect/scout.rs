//! `auto`: finding a server's dialect and version by trial logins.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::{NetworkVersion, Profile};
use uewire_net::{Driver, Socket, Unreachable, now};
use uewire_proto::player::ClientPlayerEvent;
use uewire_proto::transform::{Cipher, PacketTransform};
use uewire_proto::{ClientEvent, EndReason, Violation};

use super::args::{Connect, Setting};
use super::plan::Plan;
use super::player::CONTROLLER_WAIT;
use crate::note;
use crate::probe::{self, Answer, Family, NoAnswer};

/// How long one of several dialects is tried. It leaves time to retransmit a handshake packet.
const PATIENCE: Duration = Duration::from_secs(2);
/// A server cannot ack a close in the wrong dialect, so a trial does not wait long for that.
const LINGER: Duration = Duration::from_millis(250);

/// The settings to log in with, after finding out those that the user has left open.
pub fn plan<'a>(
    args: &'a Connect,
    server: SocketAddr,
    cipher: Option<(Cipher, &'a (dyn PacketTransform + 'static))>,
) -> anyhow::Result<Result<Plan<'a>, NoAnswer>> {
    let fit = |profile: Profile| cipher.map_or(Ok(profile), |(cipher, _)| cipher.fit(profile));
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
        layer: args.rpcs.player_config(&profile),
        transform: cipher.map(|(_, transform)| transform),
    };
    let family = match args.engine {
        Setting::Given(profile) => {
            args.features.checked(&profile)?;
            let profile = fit(profile)?;
            if args.network_version() != Setting::Auto {
                return Ok(Ok(plan_for(profile)));
            }
            Family(vec![profile])
        }
        Setting::Auto => match probe::ask(server, &Family::all(), network_version, args.timeout)? {
            Ok(Answer { family, .. }) => {
                // If any release of the family has encryption, the newest has.
                fit(family.newest())?;
                Family(family.0.into_iter().flat_map(fit).collect())
            }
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
        if matches!(trial.progress, Progress::Played | Progress::WrongKey) {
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
    /// The server has agreed to encrypt, and what followed does not decrypt in any release.
    WrongKey,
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
    let socket = Socket::client(plan.server).context("cannot open a socket")?;
    let mut client = Driver::new(plan.client(config, 1, false)?.0, [socket])?;
    let mut deadline = now() + patience;
    let mut trial = Trial { progress: Progress::None, ending: None };
    let mut has_unread_bunch = false;
    while trial.ending.is_none() || client.client().handshake_state().is_some() {
        client.wait(trial.ending.is_none().then_some(deadline))?;
        while let Some(event) = client.poll_event() {
            let ClientPlayerEvent::Connection(event) = event else { continue };
            plan.answer(&mut client, &event);
            match event {
                ClientEvent::Welcome { .. } => trial.progress = Progress::Understood,
                ClientEvent::Joined => {
                    trial.progress = Progress::Joined;
                    deadline = now() + CONTROLLER_WAIT;
                }
                ClientEvent::Bunch(_) => has_unread_bunch = true,
                ClientEvent::Closed { reason, .. } => {
                    if matches!(reason, EndReason::Refused(_) | EndReason::VersionMismatch { .. }) {
                        trial.progress = trial.progress.max(Progress::Understood);
                    }
                    if reason == Violation::Unwrapping.into() {
                        trial.progress = Progress::WrongKey;
                    }
                    trial.ending = Some(reason);
                }
                _ => {}
            }
        }
        let is_late =
            now() >= deadline || client.status().unreachable.is_some_and(Unreachable::is_final);
        let has_played = client.controller().is_some() || (is_late && !has_unread_bunch);
        if trial.progress == Progress::Joined && trial.ending.is_none() && has_played {
            trial.progress = Progress::Played;
        }
        if is_late || trial.progress == Progress::Played || trial.ending.is_some() {
            trial.ending.get_or_insert(EndReason::Local);
            client.close();
        }
    }
    Ok(trial)
}
