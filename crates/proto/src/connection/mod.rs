//! One connection after its handshake: a login machine on a transport.

mod driver;
mod role;
mod shared;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hint::black_box;

use uewire_codec::Side;

pub(crate) use role::Role;
pub(crate) use shared::Shared;

use crate::config::{Pacing, Timers};
use crate::drops::DropReason;
use crate::error::{CallError, EndReason, Stage};
use crate::ids::SendId;
use crate::logging::log_transition;
use crate::login::Action;
use crate::path::Path;
use crate::time::{Deadline, Instant, earliest};
use crate::transport::channel::WholeBunch;
use crate::transport::link::LinkStats;
use crate::transport::transform::PacketTransform;
use crate::transport::{Key, Resources, Transport};
use driver::{Driver, Session};

/// A connection at one moment. `S` is the state of its login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConnectionInfo<S> {
    /// The addresses.
    pub path: Path,
    /// Where the login stands.
    pub login: S,
    /// The round trip, and what has been lost.
    pub stats: LinkStats,
    /// Whether a transform, such as a cipher, has been given.
    pub encrypted: bool,
    /// Roughly how many bytes wait to be sent or acked.
    pub send_bytes: usize,
    /// The bytes allocated for what waits behind gaps, to be reordered or to be reassembled.
    pub receive_bytes: usize,
}

/// The order is fixed, so that the session adjoins the part of the [`Transport`] that is used most.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct Connection<R: Role> {
    session: Session<R>,
    pub transport: Transport,
}

impl<R: Role> Connection<R> {
    pub fn new(
        id: R::Id,
        mut transport: Transport,
        login: R,
        now: Instant,
        shared: &Shared<R>,
    ) -> Self {
        let mut session = Session::new(id, login, &shared.config);
        transport.set_rate(session.pacing.rate(session.netspeed), &shared.resources);
        session.deadline.start(now);
        Self { transport, session }
    }

    #[inline]
    pub fn login(&self) -> &R {
        &self.session.login
    }

    pub fn login_state(&self) -> R::State {
        self.session.login.state()
    }

    pub fn info(&self) -> ConnectionInfo<R::State> {
        ConnectionInfo {
            path: self.transport.path,
            login: self.login_state(),
            stats: self.transport.stats(),
            encrypted: self.transport.has_key(),
            send_bytes: self.transport.send_bytes(),
            receive_bytes: self.transport.receive_bytes(),
        }
    }

    /// How many of its events the application has yet to poll. The endpoint keeps this current.
    #[inline]
    pub fn unpolled_events(&mut self) -> &mut usize {
        &mut self.session.unpolled_events
    }

    /// Borrows the transport and the layer above it apart, so that each can call the other.
    #[inline]
    fn split<'a>(
        &'a mut self,
        shared: &'a mut Shared<R>,
    ) -> (&'a mut Transport, &'a mut Resources, Driver<'a, R>) {
        let driver = Driver::new(&mut self.session, &shared.config, &mut shared.events);
        (&mut self.transport, &mut shared.resources, driver)
    }

    /// Takes a data datagram with this connection's ids, and says whether it was a new packet.
    #[inline]
    pub fn handle_datagram(&mut self, now: Instant, bytes: &[u8], shared: &mut Shared<R>) -> bool {
        let (transport, resources, mut driver) = self.split(shared);
        let Err(reason) = transport.handle_datagram(now, bytes, resources, &mut driver) else {
            return true;
        };
        transport.record_drop(reason, resources);
        // The server is there, though we cannot read it until our application has the key (K4).
        if reason == DropReason::NoKey
            && R::SIDE == Side::Client
            && self.session.stage == Stage::Application
        {
            self.transport.mark_heard(now);
        }
        false
    }

    /// Replaces the contents of `out` with the next datagram, and says whether there was one.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut Vec<u8>,
        shared: &mut Shared<R>,
    ) -> bool {
        self.session.deadline.start(now);
        let (transport, resources, mut driver) = self.split(shared);
        transport.poll_transmit(now, out, resources, &mut driver)
    }

    /// Lets time pass. The connection ends at the idle timeout, if the peer is silent (E5), or when
    /// its login stalls (E3).
    #[inline]
    pub fn handle_timeout(&mut self, now: Instant, shared: &mut Shared<R>) {
        self.session.deadline.start(now);
        let (transport, resources, mut driver) = self.split(shared);
        transport.handle_timeout(now, resources, &mut driver);
        if !self.transport.is_open() {
            return;
        }
        if now >= self.transport.idle_deadline(&shared.resources) {
            self.abort(self.timeout(true), shared);
        } else if self.session.deadline.has_expired(now) {
            self.close(self.timeout(self.transport.stats().received == 0), shared);
        }
    }

    /// Brings what a timer and its keep-alive use into the processor's cache.
    #[inline]
    pub fn prefetch(&self) {
        black_box(self.session.deadline);
        self.transport.prefetch();
    }

    fn timeout(&self, silent: bool) -> EndReason {
        EndReason::Timeout {
            stage: self.session.stage,
            silent,
            missing: self.transport.first_gap(),
        }
    }

    /// When the next timer expires, once all that is due has been transmitted.
    #[inline]
    pub fn poll_timeout(&self, shared: &Shared<R>) -> Option<Instant> {
        earliest(self.session.deadline.instant(), self.transport.poll_timeout(&shared.resources))
    }

    /// Gives this connection its own timers, and starts the wait of its stage afresh.
    pub fn set_timers(&mut self, timers: Timers) -> Result<(), CallError> {
        timers.check().map_err(CallError::Config)?;
        self.session.deadline = Deadline::after(timers.stage_timeout(self.session.stage));
        self.transport.set_timers(timers);
        Ok(())
    }

    pub fn set_pacing(&mut self, pacing: Pacing, shared: &Shared<R>) {
        self.session.pacing = pacing;
        self.transport.set_rate(pacing.rate(self.session.netspeed), &shared.resources);
    }

    /// Queues an event for the application.
    pub fn emit(&mut self, event: R::Event, shared: &mut Shared<R>) {
        let (_, _, mut driver) = self.split(shared);
        driver.emit(event);
    }

    /// Gives the login machine an input, and does what it asks for.
    pub fn drive(
        &mut self,
        shared: &mut Shared<R>,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        self.drive_with_key(None, shared, input)
    }

    /// As [`drive`](Self::drive), and if the login machine takes the input, starts to encrypt.
    pub fn encrypt(
        &mut self,
        transform: Box<dyn PacketTransform>,
        shared: &mut Shared<R>,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        let key = Key::new(transform, &shared.resources)?;
        self.drive_with_key(Some(key), shared, input)
    }

    fn drive_with_key(
        &mut self,
        key: Option<Key>,
        shared: &mut Shared<R>,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        let old_state = self.login_state();
        let mut actions = Vec::new();
        input(&mut self.session.login, &shared.config, &mut actions)?;
        log_transition(self.transport.path.remote, "login", old_state, self.login_state());
        if let Some(key) = key {
            self.transport.set_key(key);
        }
        self.perform(actions, shared);
        Ok(())
    }

    /// Does what the login machine has asked for.
    pub fn perform(&mut self, actions: Vec<Action<R::Event>>, shared: &mut Shared<R>) {
        let (transport, resources, mut driver) = self.split(shared);
        driver.perform(actions, transport, resources);
    }

    /// Queues a bunch of the application's.
    #[inline]
    pub fn send(
        &mut self,
        bunch: &WholeBunch,
        id: Option<SendId>,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        self.transport.send(bunch, id, self.session.login.has_joined(), &mut shared.resources)
    }

    pub fn send_tracked(
        &mut self,
        bunch: &WholeBunch,
        shared: &mut Shared<R>,
    ) -> Result<SendId, CallError> {
        let id = SendId(shared.last_send_id.0 + 1);
        self.send(bunch, Some(id), shared)?;
        shared.last_send_id = id;
        Ok(id)
    }

    /// Ends the connection, and lingers to tell the peer.
    pub fn close(&mut self, reason: EndReason, shared: &mut Shared<R>) {
        let (transport, resources, mut driver) = self.split(shared);
        transport.close(reason, resources, &mut driver);
    }

    /// Ends the connection, and sends nothing more.
    pub fn abort(&mut self, reason: EndReason, shared: &mut Shared<R>) {
        let (transport, _, mut driver) = self.split(shared);
        transport.abort(reason, &mut driver);
    }
}
