//! A client of a run beside its model: datagrams and time go in, and events and datagrams come out.

mod calls;

use std::net::SocketAddr;

use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::{Client, ClientConfig, ClientEvent, ConfigError, InsecureRng, Instant};
use uewire_sim::Network;
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::scenario::Pause;
use uewire_sim::wire::Flight;

use super::allowance::{self, SharedAllowance};
use super::checks::{
    announced, check_connection, check_state, check_timer, check_total_drops, decode_sent,
};
use super::ledger::{EndId, Origin};
use super::monitor::EndMonitor;
use super::questions::Questions;
use super::surroundings::Surroundings;
use crate::heap::{Metered, measure};
use crate::model::{ClientModel, ConnectionModel, Event, Serial};
use crate::tables::Machine;

pub(super) struct ClientEnd {
    index: usize,
    pub address: SocketAddr,
    endpoint: Metered<Client>,
    model: ClientModel,
    monitor: EndMonitor,
    allowance: SharedAllowance,
    asked: Questions,
    /// The session that the next event is of.
    polled_session: Serial,
    has_joined: bool,
}

impl ClientEnd {
    pub fn new(
        index: usize,
        address: SocketAddr,
        config: ClientConfig,
        rng: &mut InsecureRng,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            index,
            address,
            model: ClientModel::new(&config),
            monitor: EndMonitor::new(config.common.profile, Side::Client),
            endpoint: Metered::new(Client::new(config, rng)?),
            allowance: SharedAllowance::default(),
            asked: Questions::default(),
            polled_session: Serial::default(),
            has_joined: false,
        })
    }

    pub fn model(&self) -> &ClientModel {
        &self.model
    }

    /// Its end of its present connection.
    pub fn end(&self) -> EndId {
        EndId::Client(self.index, self.model.serial)
    }

    pub fn asked(&self) -> Questions {
        self.asked
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.endpoint.poll_timeout()
    }

    pub fn receive(&mut self, flight: &Flight<Origin>, outside: &mut Surroundings) -> Checked {
        // The client does not know that it has moved, so its monitor sees one address.
        self.monitor.show(&flight.transit, Network::CLIENT)?;
        let bytes = &flight.transit.bytes;
        let receiver =
            (self.end(), self.model.connection().map(|it| it.cookie).unwrap_or_default());
        if self.model.receive(Network::SERVER, bytes, &mut outside.env) {
            outside.ledgers.note_accepted(receiver, flight.origin);
        }
        self.endpoint
            .with(|client| client.handle_datagram(outside.env.now, Network::SERVER, bytes));
        Ok(())
    }

    pub fn tick(&mut self, outside: &mut Surroundings) {
        self.endpoint.with(|client| client.handle_timeout(outside.env.now));
        self.model.tick(&mut outside.env);
    }

    pub fn recycle_large_buffers(&mut self) {
        let buffers = self.allowance.large_buffers();
        self.endpoint.with(|client| buffers.for_each(|buffer| client.recycle(buffer)));
    }

    /// Takes all that the pause does not hold back, and checks the invariants.
    pub fn settle(&mut self, pause: Pause, outside: &mut Surroundings) -> Checked {
        if self.endpoint.is_settled {
            return Ok(());
        }
        self.take_events(pause, outside)?;
        // The model cannot tell which datagrams are a new session's until one has shown its ids.
        if !pause.datagrams || self.model.session.as_ref().is_some_and(|it| !it.has_sent) {
            self.take_datagrams(outside)?;
            self.take_events(pause, outside)?;
        }
        self.endpoint.is_settled = !pause.events && !pause.datagrams;
        self.check(outside.env.now)?;
        self.check_heap()
    }

    fn take_datagrams(&mut self, outside: &mut Surroundings) -> Checked {
        if self.model.expected.is_empty() {
            self.model.poll(&mut outside.env);
        }
        let now = outside.env.now;
        let cx = Context::new(self.endpoint.config().common.profile, Side::Client);
        while let Some(path) = announced(
            self.endpoint.poll_timeout(),
            now,
            self.endpoint.with(|client| client.poll_transmit(now, &mut outside.datagram)),
        )? {
            let datagram = decode_sent(&outside.datagram, &cx)?;
            self.model.check_sent(
                path.remote,
                &datagram,
                outside.datagram.len(),
                &mut outside.env,
            )?;
            let connection =
                self.model.connection().filter(|_| !matches!(datagram, Datagram::Handshake(_)));
            let origin = connection.map(|it| (self.end(), it.cookie));
            drop(datagram);
            // There is no other server, so what goes elsewhere is lost.
            if path.remote == Network::SERVER {
                let transit = outside.launch(Side::Client, self.address, origin);
                self.monitor.show(&transit, Network::CLIENT)?;
            }
        }
        self.model.check_quiet(&mut outside.env)
    }

    fn take_events(&mut self, pause: Pause, outside: &mut Surroundings) -> Checked {
        if pause.events {
            return Ok(());
        }
        self.model.poll(&mut outside.env);
        self.allowance.note_events(self.model.expected.len());
        while let Some(event) = announced(
            self.endpoint.poll_timeout(),
            outside.env.now,
            self.endpoint.with(|client| client.poll_event()),
        )? {
            self.take_event(event, outside)?;
        }
        self.model.expected.check_empty()
    }

    fn take_event(&mut self, polled: ClientEvent, outside: &mut Surroundings) -> Checked {
        let event = Event::from(&polled);
        if event.is_advice() {
            let connection = self.model.connection_mut();
            let connection = connection.ok_or_else(|| broken!("E1", "no event", "{event:?}"))?;
            return connection.check_advice(&event, &mut outside.env);
        }
        outside.story.tell(|| format!("      client {}: {event:?}", self.index));
        outside.ledgers.note_event(EndId::Client(self.index, self.polled_session), &event);
        self.asked.note(&polled);
        match polled {
            ClientEvent::Joined => self.has_joined = true,
            ClientEvent::Drained { .. } => self.polled_session.0 += 1,
            _ => {}
        }
        self.endpoint.with(|client| {
            drop(polled);
            self.allowance.bunch_for(&event).into_iter().for_each(|bunch| client.recycle(bunch));
        });
        self.model.expected.cross_off(&event)
    }

    fn check(&self, now: Instant) -> Checked {
        let Self { endpoint: client, model, .. } = self;
        check_connection(model.connection(), client.info().as_ref(), client.connection_drops())?;
        check_total_drops(client.drops(), client.connection_drops())?;
        model
            .connection()
            .map_or(Ok(()), |it| it.check_wakes_in_time(client.poll_timeout(), now))?;
        // The product keeps apart from its state whether a local world stands behind a pending game.
        let travel = model.travel.state.name().trim_end_matches("Home");
        check_state("T1", travel, client.travel_state())?;
        let state = client.handshake_state();
        require_eq!("T9", "a handshake:", model.session.is_some(), state.is_some());
        if let Some((session, state)) = model.session.as_ref().zip(state) {
            check_state("H1", session.state.name(), state)?;
        }
        if client.is_settled {
            check_timer(client.poll_timeout(), model.session.is_some(), now)?;
            model.connection().map_or(Ok(()), ConnectionModel::check_nothing_untold)?;
        }
        Ok(())
    }

    fn url_bytes(&self) -> usize {
        let heap_of = |url: &Url| measure(|| url.clone()).1.try_into().unwrap_or(0);
        heap_of(&self.model.travel.target) + heap_of(&self.model.travel.last)
    }

    fn check_heap(&mut self) -> Checked {
        let unpolled = self.model.expected.len();
        let used = self.model.connection().map(|it| it.memory()).unwrap_or_default();
        let old_events = if unpolled > 0 { self.model.old_event_bytes } else { 0 };
        let most = self.allowance.bytes(unpolled, self.model.old_spare_bytes + used.spare_bytes)
            + allowance::of_connection(used, &self.endpoint.config().common.limits)
            + old_events;
        let heap = self.endpoint.bytes();
        // A client has several copies of its URLs, which are seldom worth measuring.
        let is_within = heap <= most || heap <= most + 6 * self.url_bytes();
        require!("heap", is_within, "a client to hold {most} bytes at most", "{heap}");
        Ok(())
    }

    /// Checks that all is freed, now that its connection has drained.
    pub fn check_heap_is_freed(&self) -> Checked {
        let (heap, most) = (self.endpoint.bytes(), 2 * self.url_bytes() + 256);
        require!("heap", heap <= most, "a client at rest to keep {most} bytes at most", "{heap}");
        Ok(())
    }
}
