//! One client of `connect`.

use std::time::Duration;

use uewire_codec::secrets::{Secrets, hide_url};
use uewire_codec::url::TravelType;
use uewire_net::{Unreachable, now};
use uewire_proto::handshake::HandshakeState;
use uewire_proto::player::{ClientPlayerEvent, PlayerClient, PlayerConfig};
use uewire_proto::travel::{LoadKind, TravelFailure};
use uewire_proto::{ClientEvent, EndReason, Endpoint, Instant, Path, Stage};

use super::Run;
use super::plan::Plan;
use super::round_trips::Probe;
use super::tally::{Step, Tally};
use crate::net::EchoDetector;
use crate::probe::NoAnswer;

/// How long after joining every client stays. Engines send the controller on their next tick. A
/// server that turns the player out at once may close only when that is acked, and a client that
/// has begun to leave cannot tell that close from an answer to its own.
pub const CONTROLLER_WAIT: Duration = Duration::from_millis(500);
/// How long the last probe is awaited, unless `--max-rtt` allows more.
const PROBE_WAIT: Duration = Duration::from_secs(2);
/// ICMP errors can be stray or forged, so one ends a stay only if the server is silent this long too.
const UNREACHABLE_SILENCE: Duration = Duration::from_secs(1);
/// How many travels may begin once the hold is over. Servers can send a player round in a circle.
const MAX_LATE_TRAVELS: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Until this deadline.
    LoggingIn(Instant),
    /// In the game, since this moment.
    Holding(Instant),
    /// Logging in again, at the server's order, until this deadline.
    Travelling(Instant),
    /// The stay is over, and the close can be acked until this moment.
    Closing(Instant),
    /// The tally has all that there is to say about this client.
    Leaving,
}

pub struct Player {
    client: PlayerClient,
    secrets: Secrets,
    phase: Phase,
    began: Instant,
    /// The step of the first login that is under way, and when it began.
    step: (Step, Instant),
    /// The end of the hold, which begins with the first join.
    stays_until: Instant,
    probe: Probe,
    has_unanswered_probe: bool,
    /// Whether a travel leaves the present connection, whose end is then no failure.
    is_departing: bool,
    late_travels: u8,
    heard_at: Instant,
    echoes: EchoDetector,
    is_echoed: bool,
    /// When the phase next needs a turn.
    wakes_at: Option<Instant>,
}

impl Endpoint for Player {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.heard_at = now;
        self.is_echoed |= self.echoes.is_echo(bytes);
        self.client.handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.client.handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let path = self.client.poll_transmit(now, out)?;
        match self.client.client().handshake_state() {
            Some(HandshakeState::Asking) => self.echoes.remember(out),
            _ => self.echoes = EchoDetector::default(),
        }
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.client.poll_timeout().into_iter().chain(self.wakes_at).min()
    }
}

impl Player {
    pub fn new(plan: &Plan<'_>, number: usize) -> anyhow::Result<Self> {
        let (client, secrets) = plan.client(plan.config(), number, true)?;
        let began = now();
        let deadline = began + plan.args.timeout;
        Ok(Self {
            client,
            secrets,
            phase: Phase::LoggingIn(deadline),
            began,
            step: (Step::Handshake, began),
            stays_until: began + Duration::MAX,
            probe: Probe::first(began),
            has_unanswered_probe: false,
            is_departing: false,
            late_travels: 0,
            heard_at: began,
            echoes: EchoDetector::default(),
            is_echoed: false,
            wakes_at: Some(deadline),
        })
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Leaving && self.client.client().handshake_state().is_none()
    }

    /// Handles the events, and moves to the next phase if its time has come.
    pub fn take_turn(&mut self, run: &mut Run<'_>, unreachable: Option<Unreachable>) {
        let now = now();
        while let Some(event) = self.client.poll_event() {
            self.handle_event(event, now, run);
        }
        // The client answers Challenge by itself, so no event marks it.
        if self.step.0 == Step::Hello && self.stage() == Stage::Welcome {
            self.finish_step(Step::Login, now, &mut run.tally);
        }
        // The complaint may be about the server that a travel is leaving.
        let unreachable = unreachable.filter(|_| !self.is_departing);
        let is_gone = unreachable.is_some() && now - self.heard_at >= UNREACHABLE_SILENCE;
        self.wakes_at = None;
        match (self.phase, unreachable) {
            (Phase::Travelling(_), _) if run.stop.is_some() => self.leave(),
            (Phase::LoggingIn(deadline) | Phase::Travelling(deadline), _) => {
                // A server may be starting, so a closed port is asked while there is time.
                let is_late = now >= deadline || (is_gone && now >= self.stays_until);
                match run
                    .stop
                    .map(String::from)
                    .or_else(|| self.login_failure(is_late, unreachable))
                {
                    Some(reason) => {
                        let is_silence = is_late && unreachable.is_none();
                        run.tally.was_ignored |= is_silence && self.stage() == Stage::Cookie;
                        self.fail(reason, &mut run.tally);
                    }
                    None => self.wakes_at = Some(deadline),
                }
            }
            (Phase::Holding(_), Some(cause)) if is_gone => {
                self.fail(cause.to_string(), &mut run.tally)
            }
            (Phase::Holding(since), _) => self.hold(since, now, run),
            (Phase::Closing(_) | Phase::Leaving, _) => {}
        }
    }

    /// Why the login cannot succeed any more.
    fn login_failure(&self, is_late: bool, unreachable: Option<Unreachable>) -> Option<String> {
        if self.is_echoed {
            Some(NoAnswer::Echo.to_string())
        } else if let Some(cause) = unreachable.filter(|cause| is_late || cause.is_final()) {
            Some(cause.to_string())
        } else {
            is_late.then(|| format!("timed out {}", self.stage()))
        }
    }

    /// Probes until the hold is over, waits for the last probe and the shortest stay, and closes.
    fn hold(&mut self, since: Instant, now: Instant, run: &mut Run<'_>) {
        if self.client.client().info().is_some_and(|info| info.send_bytes == 0) {
            self.probe.finish(now, &mut run.tally.round_trips);
        }
        let is_staying = now < self.stays_until && run.stop.is_none();
        if is_staying {
            self.probe.send_if_due(now, &mut self.client);
        }
        let patience = PROBE_WAIT.max(run.plan.args.thresholds.max_rtt.unwrap_or_default());
        let until = match self.probe {
            Probe::Due(at) if is_staying => at.min(self.stays_until),
            Probe::Sent(_) if is_staying => self.stays_until,
            Probe::Sent(at) => at + patience,
            Probe::Due(_) if run.stop.is_none() => since + CONTROLLER_WAIT,
            Probe::Due(_) => now,
        };
        if is_staying || now < until {
            self.wakes_at = Some(until);
            return;
        }
        self.has_unanswered_probe = self.probe.finish(now, &mut run.tally.round_trips);
        run.tally.unanswered += usize::from(self.has_unanswered_probe);
        self.phase = Phase::Closing(now + self.client.client().config().common.timers.linger);
        self.client.close();
    }

    fn handle_event(&mut self, event: ClientPlayerEvent, now: Instant, run: &mut Run<'_>) {
        let order = match event {
            ClientPlayerEvent::Connection(event) => {
                return self.handle_connection_event(event, now, run);
            }
            ClientPlayerEvent::Controller { actor, .. } => {
                // The controller, and orders behind it, can come before the ack of Join is reported.
                self.arrive(now, run);
                return run.tally.controller(&actor);
            }
            ClientPlayerEvent::ActorOpened { actor, .. } => {
                // A game's subclass begins with the stock properties. Some releases have no such class.
                let class = actor.path.as_deref().and_then(|path| path.rsplit('.').next());
                if class.is_some_and(|class| class.contains("PlayerState")) {
                    _ = self.client.set_class(actor.id, "PlayerState");
                }
                return;
            }
            ClientPlayerEvent::Property { name, value, .. }
                if name == PlayerConfig::PLAYER_NAME =>
            {
                return run.tally.player(value.text().unwrap_or_default());
            }
            ClientPlayerEvent::Travel { order, .. } => {
                self.secrets.learn_url(&order.url);
                run.tally.order(format!("told to travel to {:?}", hide_url(&order.url)));
                if !order.seamless || order.how != TravelType::Relative {
                    self.depart(now, run);
                }
                return;
            }
            ClientPlayerEvent::Kicked { reason, .. } => {
                format!("kicked: {:?}", self.secrets.hide_in(&reason))
            }
            ClientPlayerEvent::ReturnToMenu { reason, .. } => {
                format!("told to leave: {:?}", self.secrets.hide_in(&reason))
            }
            _ => return,
        };
        run.tally.order(order.clone());
        // The order is about the server that has given it, even if a travel was to leave that.
        if let Phase::Travelling(_) = self.phase {
            self.phase = Phase::Holding(now);
        }
        self.fail(order, &mut run.tally);
    }

    fn handle_connection_event(&mut self, event: ClientEvent, now: Instant, run: &mut Run<'_>) {
        run.plan.answer(&mut self.client, &event);
        let tally = &mut run.tally;
        match (event, self.phase) {
            (ClientEvent::Connected { .. }, _) => self.finish_step(Step::Hello, now, tally),
            (ClientEvent::NeedKey { .. }, _) if run.plan.transform.is_none() => {
                self.fail("the server wants encryption; give --key or --key-file".into(), tally);
            }
            (ClientEvent::Welcome { welcome, .. }, _) => {
                self.secrets.learn_url(&welcome.map.text());
                tally.welcome(&welcome);
                self.finish_step(Step::Join, now, tally);
            }
            (ClientEvent::Joined, _) => self.arrive(now, run),
            (ClientEvent::LoadMap { kind: LoadKind::Seamless, .. }, _) => tally.travels += 1,
            (ClientEvent::LoadMap { kind: LoadKind::Local | LoadKind::Listen, .. }, _) => {
                self.fail("the order names no server".into(), tally);
            }
            (ClientEvent::Bunch(bunch), _) => self.client.recycle(bunch),
            // An order that is called seamless still ends the connection if it names another server.
            (ClientEvent::Closed { reason: EndReason::Local, .. }, Phase::Holding(_)) => {
                self.depart(now, run);
            }
            (ClientEvent::TravelFailed { failure, .. }, _) => match failure {
                TravelFailure::Connection(_) if self.is_departing => {}
                TravelFailure::Connection(reason) => {
                    tally.met_violation |= matches!(reason, EndReason::Violation(_));
                    self.fail(reason.explain(&self.secrets), tally);
                }
                failure => self.fail(self.secrets.hide_in(&failure.to_string()), tally),
            },
            (ClientEvent::Drained { complete, .. }, Phase::Closing(deadline)) => {
                let is_unclosed = !complete && now >= deadline;
                tally.unclosed += usize::from(is_unclosed);
                tally.unheard += usize::from(is_unclosed || self.has_unanswered_probe);
                self.phase = Phase::Leaving;
            }
            (ClientEvent::Drained { .. }, _) => self.is_departing = false,
            _ => {}
        }
    }

    /// Notes that the client is in the game.
    fn arrive(&mut self, now: Instant, run: &mut Run<'_>) {
        match self.phase {
            Phase::LoggingIn(_) => {
                self.finish_step(Step::Join, now, &mut run.tally);
                run.tally.join(now - self.began, now - run.began);
                self.stays_until = now + run.plan.args.hold;
            }
            Phase::Travelling(_) if !self.is_departing => run.tally.travels += 1,
            _ => return,
        }
        (self.phase, self.probe) = (Phase::Holding(now), Probe::first(now));
    }

    /// Notes that the client is following an order which ends its connection.
    fn depart(&mut self, now: Instant, run: &mut Run<'_>) {
        self.is_departing = true;
        match self.phase {
            Phase::Holding(_) => self.phase = Phase::Travelling(now + run.plan.args.timeout),
            Phase::LoggingIn(_) | Phase::Travelling(_) => return,
            Phase::Closing(_) | Phase::Leaving => return self.client.close(),
        }
        self.late_travels += u8::from(now >= self.stays_until);
        if self.late_travels > MAX_LATE_TRAVELS {
            self.fail(
                format!("sent on more than {MAX_LATE_TRAVELS} times after the hold"),
                &mut run.tally,
            );
        }
    }

    fn finish_step(&mut self, next: Step, now: Instant, tally: &mut Tally) {
        if let Phase::LoggingIn(_) = self.phase {
            let (step, began) = std::mem::replace(&mut self.step, (next, now));
            tally.step(step, now - began);
        }
    }

    fn stage(&self) -> Stage {
        match (self.client.client().info(), self.client.client().handshake_state()) {
            (Some(info), _) => info.login.stage(),
            (None, Some(HandshakeState::Responding)) => Stage::CookieAck,
            (None, _) => Stage::Cookie,
        }
    }

    fn fail(&mut self, reason: String, tally: &mut Tally) {
        match self.phase {
            Phase::LoggingIn(_) => tally.fail(reason, 1),
            Phase::Holding(_) => tally.drop_out(reason),
            Phase::Travelling(_) => tally.drop_out(format!("did not arrive: {reason}")),
            Phase::Closing(_) | Phase::Leaving => return,
        }
        self.leave();
    }

    fn leave(&mut self) {
        self.phase = Phase::Leaving;
        self.client.close();
    }
}
