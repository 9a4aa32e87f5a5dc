//! One client of `connect`, with its socket.

use std::net::SocketAddr;
use std::time::Duration;

use mio::net::UdpSocket;
use uewire_codec::Side;
use uewire_proto::handshake::HandshakeState;
use uewire_proto::player::{ClientPlayerEvent, PlayerClient};
use uewire_proto::{Client, ClientConfig, ClientEvent, Instant, Stage};

use super::tally::Tally;
use crate::args::Connect;
use crate::net::{self, DATAGRAM_BUFFER, Reactor, Recording};

/// How long after joining a lone client waits for its controller. Engines send it on their next tick.
const CONTROLLER_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Until this deadline.
    LoggingIn(Instant),
    /// Until this moment.
    Staying(Instant),
    /// The stay is over and the result stands, but the controller may yet come until this moment.
    AwaitingController(Instant),
    Leaving,
}

pub struct Player {
    client: Client,
    layer: PlayerClient,
    socket: UdpSocket,
    local: SocketAddr,
    server: SocketAddr,
    began: Instant,
    phase: Phase,
    /// The earliest time for which a wake-up is on order.
    wakes_at: Option<Instant>,
}

impl Player {
    pub fn start(
        config: ClientConfig,
        args: &Connect,
        server: SocketAddr,
        reactor: &Reactor,
        index: usize,
    ) -> anyhow::Result<Self> {
        let (mut client, mut socket) =
            (Client::new(config, &mut net::random)?, net::client_socket(server)?);
        reactor.watch(&mut socket, index)?;
        client.connect(args.url.clone());
        let (local, began) = (socket.local_addr()?, reactor.now());
        let mut layer = args.rpcs.player_config(&args.endpoint.engine.profile);
        // The user has named the one server that this command may talk to.
        layer.follow_travel = false;
        Ok(Self {
            client,
            layer: PlayerClient::new(layer),
            socket,
            local,
            server,
            began,
            phase: Phase::LoggingIn(began + args.timeout),
            wakes_at: None,
        })
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Leaving && self.client.handshake_state().is_none()
    }

    /// Does all that is due, and gives a time at which to be woken, unless an earlier one is on order.
    pub fn serve(
        &mut self,
        reactor: &Reactor,
        args: &Connect,
        tally: &mut Tally,
        recording: &mut Recording,
    ) -> anyhow::Result<Option<Instant>> {
        let (mut incoming, mut outgoing) = ([0; DATAGRAM_BUFFER], Vec::new());
        while let Some((bytes, from)) = net::receive(&self.socket, &mut incoming) {
            recording.add(Side::Server, self.local, from, bytes)?;
            self.client.handle_datagram(reactor.now(), from, bytes);
        }
        let now = reactor.now();
        self.client.handle_timeout(now);
        self.handle_events(now, args, tally);
        match self.phase {
            Phase::LoggingIn(_) if net::is_interrupted() => self.fail("interrupted".into(), tally),
            Phase::LoggingIn(deadline) if now >= deadline => {
                self.fail(format!("timed out {}", self.stage()), tally)
            }
            Phase::Staying(_) | Phase::AwaitingController(_) if net::is_interrupted() => {
                self.leave()
            }
            Phase::Staying(until) if now >= until => {
                let wait = CONTROLLER_WAIT.saturating_sub(args.hold);
                if args.clients.get() == 1 && self.layer.controller().is_none() {
                    self.phase = Phase::AwaitingController(until + wait);
                } else {
                    self.leave();
                }
            }
            Phase::AwaitingController(until)
                if now >= until || self.layer.controller().is_some() =>
            {
                self.leave()
            }
            _ => {}
        }
        while let Some(path) = self.client.poll_transmit(now, &mut outgoing) {
            recording.add(Side::Client, self.local, path.remote, &outgoing)?;
            // A datagram that cannot be sent is a lost one, which the protocol mends.
            _ = self.socket.send_to(&outgoing, path.remote);
        }

        let own = if let Phase::LoggingIn(at) | Phase::Staying(at) | Phase::AwaitingController(at) =
            self.phase
        {
            Some(at)
        } else {
            None
        };
        self.wakes_at.take_if(|at| *at <= now);
        let next = self
            .client
            .poll_timeout()
            .into_iter()
            .chain(own)
            .min()
            .filter(|&next| self.wakes_at.is_none_or(|at| next < at));
        self.wakes_at = next.or(self.wakes_at);
        Ok(next)
    }

    fn handle_events(&mut self, now: Instant, args: &Connect, tally: &mut Tally) {
        while let Some(event) = self.layer.poll_event(&mut self.client) {
            let ClientPlayerEvent::Connection(event) = event else {
                tally.player_event(event);
                continue;
            };
            // An answer fails only if the connection has ended since, and that has its own event.
            match event {
                ClientEvent::Resolve(id, ..) => _ = self.client.resolved(id, Some(self.server)),
                ClientEvent::NeedKey(_) => self
                    .fail("the server wants encryption, and this command has no key".into(), tally),
                ClientEvent::Welcome(welcome, _) => tally.welcome(&welcome),
                ClientEvent::LoadMap(id, ..) => _ = self.client.map_loaded(id),
                ClientEvent::Joined if self.phase != Phase::Leaving => {
                    tally.join(now - self.began, now);
                    self.phase = Phase::Staying(now + args.hold);
                }
                ClientEvent::Bunch(bunch) => self.client.recycle(bunch),
                ClientEvent::TravelFailed(failure) => self.fail(failure.to_string(), tally),
                _ => {}
            }
        }
    }

    fn stage(&self) -> Stage {
        match (self.client.info(), self.client.handshake_state()) {
            (Some(info), _) => info.login.stage(),
            (None, Some(HandshakeState::Responding)) => Stage::CookieAck,
            (None, _) => Stage::Cookie,
        }
    }

    fn fail(&mut self, reason: String, tally: &mut Tally) {
        match self.phase {
            Phase::LoggingIn(_) => tally.fail(reason),
            Phase::Staying(_) => tally.drop_out(reason),
            Phase::AwaitingController(_) | Phase::Leaving => {}
        }
        self.leave();
    }

    fn leave(&mut self) {
        self.phase = Phase::Leaving;
        self.client.close();
    }
}
