//! One client of `connect`, with its socket.

use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::Side;
use uewire_codec::message::{ControlMessage, Message};
use uewire_proto::handshake::HandshakeState;
use uewire_proto::player::{ClientPlayerEvent, PlayerClient};
use uewire_proto::{ClientEvent, Instant, Stage};

use super::Run;
use super::tally::{Step, Tally};
use crate::net::ClientSocket;

/// How long after joining a lone client waits for its controller. Engines send it on their next tick.
pub const CONTROLLER_WAIT: Duration = Duration::from_millis(500);
/// How long after joining the round trip is first timed, and then how often.
const FIRST_ECHO: Duration = Duration::from_millis(100);
const ECHO_PERIOD: Duration = Duration::from_secs(1);
/// ICMP errors can be stray or forged, so one ends a stay only if the server is silent this long too.
const UNREACHABLE_SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Until this deadline.
    LoggingIn(Instant),
    /// Until this moment.
    Holding(Instant),
    /// The hold is over and the result stands, but the controller may yet come until this moment.
    AwaitingController(Instant),
    /// All has gone well, and the close can be acked until this moment.
    Closing(Instant),
    /// The tally has all that there is to say about this client.
    Leaving,
}

/// Times the round trip. A server acks keep-alives at its leisure, so this repeats Netspeed, which
/// is reliable and changes nothing.
#[derive(Clone, Copy)]
enum Echo {
    Due(Instant),
    Sent(Instant),
}

pub struct Player {
    client: PlayerClient,
    socket: ClientSocket,
    phase: Phase,
    began: Instant,
    /// The step of the login that is under way, and when it began.
    step: (Step, Instant),
    echo: Echo,
    heard_at: Instant,
    /// The earliest time for which a wake-up is on order.
    wakes_at: Option<Instant>,
}

impl Player {
    pub fn start(run: &Run<'_>, index: usize) -> anyhow::Result<Self> {
        let plan = &run.plan;
        let socket =
            ClientSocket::open(plan.server, &run.reactor, index).context("cannot open a socket")?;
        let began = run.reactor.now();
        Ok(Self {
            client: plan.player(plan.client(plan.config(), index + 1)?),
            socket,
            phase: Phase::LoggingIn(began + plan.args.timeout),
            began,
            step: (Step::Handshake, began),
            echo: Echo::Due(began),
            heard_at: began,
            wakes_at: None,
        })
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Leaving && self.client.client().handshake_state().is_none()
    }

    /// Does all that is due, and gives a time at which to be woken, unless an earlier one is on order.
    pub fn serve(&mut self, run: &mut Run<'_>) -> Option<Instant> {
        let now = run.reactor.now();
        let local = self.socket.local;
        self.socket.receive(&mut run.inbox, |from, bytes| {
            run.recording.add(Side::Server, local, from, bytes);
            self.client.handle_datagram(now, from, bytes);
            self.heard_at = now;
        });
        // This is asked before time passes, since a busy process may read a timely ack late.
        if matches!(self.phase, Phase::Closing(_)) && self.client.client().info().is_none() {
            self.phase = Phase::Leaving;
        }
        self.client.handle_timeout(now);
        self.handle_events(now, run);
        self.advance(now, run);
        while let Some(path) = self.client.poll_transmit(now, &mut run.outgoing) {
            run.recording.add(Side::Client, local, path.remote, &run.outgoing);
            self.socket.send(&run.outgoing);
        }
        if let Phase::Closing(deadline) = self.phase
            && self.client.client().info().is_none()
        {
            run.tally.unclosed += usize::from(now >= deadline);
            self.phase = Phase::Leaving;
        }

        self.wakes_at.take_if(|at| *at <= now);
        let next = self.client.poll_timeout().into_iter().chain(self.own_timeout()).min();
        let next = next.filter(|&next| self.wakes_at.is_none_or(|at| next < at));
        self.wakes_at = next.or(self.wakes_at);
        next
    }

    fn own_timeout(&self) -> Option<Instant> {
        match (self.phase, self.echo) {
            (Phase::Holding(until), Echo::Due(at)) => Some(until.min(at)),
            (Phase::LoggingIn(at) | Phase::Holding(at) | Phase::AwaitingController(at), _) => {
                Some(at)
            }
            (Phase::Closing(_) | Phase::Leaving, _) => None,
        }
    }

    /// Moves to the next phase if its time has come.
    fn advance(&mut self, now: Instant, run: &mut Run<'_>) {
        let args = run.plan.args;
        let tally = &mut run.tally;
        let unreachable = self.socket.unreachable;
        match self.phase {
            Phase::LoggingIn(deadline) => {
                let is_late = now >= deadline;
                let cause = unreachable.filter(|cause| is_late || cause.is_final());
                if let Some(reason) = run.stop {
                    self.fail(reason.into(), tally);
                } else if let Some(cause) = cause {
                    self.fail(cause.to_string(), tally);
                } else if is_late {
                    tally.was_ignored |= self.stage() == Stage::Cookie;
                    self.fail(format!("timed out {}", self.stage()), tally);
                }
            }
            Phase::Holding(until) => {
                if let Some(cause) =
                    unreachable.filter(|_| now - self.heard_at >= UNREACHABLE_SILENCE)
                {
                    self.fail(cause.to_string(), tally);
                } else if now < until && run.stop.is_none() {
                    self.time_round_trip(now, tally);
                } else if !args.is_load_test() && self.client.controller().is_none() {
                    let wait = CONTROLLER_WAIT.saturating_sub(args.hold);
                    self.phase = Phase::AwaitingController(now + wait);
                } else {
                    self.close(now);
                }
            }
            Phase::AwaitingController(until) => {
                if now >= until || self.client.controller().is_some() || run.stop.is_some() {
                    self.close(now);
                }
            }
            Phase::Closing(_) | Phase::Leaving => {}
        }
    }

    fn time_round_trip(&mut self, now: Instant, tally: &mut Tally) {
        match self.echo {
            Echo::Due(at) if now >= at => {
                let config = self.client.client().config();
                let netspeed = Message::Netspeed { rate: config.rate };
                let message = ControlMessage::new(netspeed, &config.common.profile);
                let is_sent = self.client.send_message(&message).is_ok();
                self.echo = if is_sent { Echo::Sent(now) } else { Echo::Due(now + ECHO_PERIOD) };
            }
            Echo::Sent(at)
                if self.client.client().info().is_some_and(|info| info.send_bytes == 0) =>
            {
                tally.round_trips.add(now - at);
                self.echo = Echo::Due(at + ECHO_PERIOD);
            }
            _ => {}
        }
    }

    fn handle_events(&mut self, now: Instant, run: &mut Run<'_>) {
        let tally = &mut run.tally;
        while let Some(event) = self.client.poll_event() {
            let ClientPlayerEvent::Connection(event) = event else {
                tally.player_event(event);
                continue;
            };
            // An answer fails only if the connection has ended since, and that has its own event.
            match event {
                ClientEvent::Resolve { id, .. } => {
                    _ = self.client.resolved(id, Some(run.plan.server))
                }
                ClientEvent::Connected { .. } => self.finish_step(Step::Hello, now, tally),
                ClientEvent::NeedKey { .. } => self
                    .fail("the server wants encryption, and this command has no key".into(), tally),
                ClientEvent::Welcome { welcome, .. } => {
                    tally.welcome(&welcome);
                    self.finish_step(Step::Join, now, tally);
                }
                ClientEvent::LoadMap { id, .. } => _ = self.client.map_loaded(id),
                ClientEvent::Joined if matches!(self.phase, Phase::LoggingIn(_)) => {
                    self.finish_step(Step::Join, now, tally);
                    tally.join(now - self.began, now);
                    self.phase = Phase::Holding(now + run.plan.args.hold);
                    self.echo = Echo::Due(now + FIRST_ECHO);
                }
                ClientEvent::Bunch(bunch) => self.client.recycle(bunch),
                ClientEvent::TravelFailed { failure, .. } => self.fail(failure.to_string(), tally),
                _ => {}
            }
        }
        // The client answers Challenge by itself, so no event marks it.
        if self.step.0 == Step::Hello && self.stage() == Stage::Welcome {
            self.finish_step(Step::Login, now, tally);
        }
    }

    fn finish_step(&mut self, next: Step, now: Instant, tally: &mut Tally) {
        let (step, began) = std::mem::replace(&mut self.step, (next, now));
        tally.step(step, now - began);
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
            Phase::AwaitingController(_) => {}
            Phase::Closing(_) | Phase::Leaving => return,
        }
        self.phase = Phase::Leaving;
        self.client.close();
    }

    fn close(&mut self, now: Instant) {
        self.phase = Phase::Closing(now + self.client.client().config().common.timers.linger);
        self.client.close();
    }
}
