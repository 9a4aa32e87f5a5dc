//! One connection after its handshake: the link, the channels and a login machine, composed.

mod channels;
mod close;
mod error;
mod outbox;
mod receive;
mod role;
mod send;
mod timers;
mod transmit;
mod wrapping;

use alloc::boxed::Box;
use alloc::vec::Vec;

use uewire_codec::cookie::Cookie;
use uewire_codec::{ChannelSeq, Ids, PacketSeq, Side};

pub use error::CallError;
pub(crate) use role::{Role, Shared};

use crate::event::Event;
use crate::link::{Link, LinkStats};
use crate::login::Action;
use crate::transform::PacketTransform;
use crate::{ConnectionId, EndReason, Instant, Path, Stage, Timers};
use channels::Channels;
use outbox::Outbox;
use timers::Wait;
use wrapping::Wrapping;

/// Names a bunch whose fate the application has asked to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SendId(u64);

impl SendId {
    /// The receipt of a client's Join. Those of the application come after it.
    const JOIN: Self = Self(0);
}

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
    /// Whether packets go out wrapped by a transform.
    pub encrypted: bool,
    /// Roughly how many bytes wait to be sent or acked.
    pub send_bytes: usize,
    /// The bytes allocated for what waits behind gaps or to be reassembled.
    pub receive_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    /// Ended by us; the close waits for the other channels' data (E4).
    Flushing,
    /// Ended by us; the close is on its way.
    Closing,
    /// The peer's close is to be acked once.
    Parting,
    Drained,
}

#[derive(Clone, Debug)]
pub(crate) struct Connection<R> {
    id: ConnectionId,
    pub path: Path,
    pub ids: Option<Ids>,
    login: R,
    link: Link,
    channels: Channels,
    outbox: Outbox,
    wrapping: Option<Box<Wrapping>>,
    phase: Phase,
    stage: Stage,
    /// The stage's deadline, or the end of the linger.
    wait: Wait,
    own_timers: Option<Box<Timers>>,
    /// Whether the client's opening bunch has arrived, as far as this side knows.
    control_is_open: bool,
    /// When a client resends its opening bunch.
    resend_opening: Option<Instant>,
    /// The latest packet whose ack waits for the verdict on Join (S7).
    withheld: Option<PacketSeq>,
    /// Whether pieces wait for the next keep-alive, since we have just turned the peer's away (E8).
    is_backing_off: bool,
    peer_reason: Option<Box<str>>,
    pub unpolled_events: usize,
    /// The bytes delivered since the application last had no unpolled event (E6).
    unpolled_bytes: usize,
}

impl<R: Role> Connection<R> {
    pub fn new(
        id: ConnectionId,
        path: Path,
        cookie: Cookie,
        ids: Option<Ids>,
        login: R,
        now: Instant,
        shared: &Shared<R>,
    ) -> Self {
        let config = shared.common();
        let [first_out, first_in] =
            [R::SIDE, R::SIDE.peer()].map(|side| cookie.first_seq(side, &config.profile));
        let firsts = [first_out, first_in].map(|first| ChannelSeq::first(first, &config.profile));
        let stage = login.stage();
        Self {
            id,
            path,
            ids,
            login,
            link: Link::new(&config.profile, first_out, first_in, now),
            channels: Channels::new(firsts, &config.limits),
            outbox: Outbox::default(),
            wrapping: None,
            phase: Phase::Open,
            stage,
            wait: config.timers.deadline(stage).map_or(Wait::Never, |wait| Wait::Until(now + wait)),
            own_timers: None,
            control_is_open: false,
            resend_opening: None,
            withheld: None,
            is_backing_off: false,
            peer_reason: None,
            unpolled_events: 0,
            unpolled_bytes: 0,
        }
    }

    pub fn login(&self) -> &R {
        &self.login
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Drained
    }

    pub fn info<S>(&self, login: S) -> ConnectionInfo<S> {
        let (send_bytes, receive_bytes) = (self.outbox.bytes(), self.channels.buffered_bytes());
        ConnectionInfo {
            path: self.path,
            login,
            stats: self.link.stats(),
            encrypted: self.wrapping.is_some(),
            send_bytes,
            receive_bytes,
        }
    }

    #[inline(always)]
    pub fn emit(&mut self, event: R::Event, shared: &mut Shared<R>) {
        self.unpolled_events += 1;
        shared.events.push_back(event.queued(self.id));
    }

    #[inline]
    fn check_open(&self) -> Result<(), CallError> {
        if self.is_open() { Ok(()) } else { Err(CallError::Closed) }
    }

    /// Gives the login machine an input, and does what it asks for.
    pub fn drive(
        &mut self,
        shared: &mut Shared<R>,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        let mut actions = Vec::new();
        input(&mut self.login, &shared.config, &mut actions).map(|()| self.perform(actions, shared))
    }

    pub fn perform(&mut self, actions: Vec<Action<R::Event>>, shared: &mut Shared<R>) {
        for action in actions {
            match action {
                _ if !self.is_open() => break,
                Action::Event(event) => self.emit(event, shared),
                Action::End(reason) => self.close(reason, shared),
                Action::Send(message) => {
                    if let Err(error) = self.send_login_message(&message, shared) {
                        self.close(EndReason::Unsendable(error), shared);
                    }
                }
            }
        }
        if self.is_open() && self.stage != self.login.stage() {
            self.stage = self.login.stage();
            self.wait = self.timers(shared).deadline(self.stage).map_or(Wait::Never, Wait::For);
        }
        if let Some(packet) = self.withheld.take_if(|_| self.login.has_player()) {
            self.link.acknowledge(packet, true);
        }
    }

    #[inline]
    fn opener(&self, side: Side) -> channels::Opener {
        channels::Opener { side, has_player: self.login.has_player() }
    }

    /// Wraps packets from now on, if the login machine takes `input`.
    pub fn encrypt(
        &mut self,
        transform: Box<dyn PacketTransform>,
        shared: &mut Shared<R>,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        self.check_open()?;
        let wrapping = Wrapping::new(transform, shared.common())?;
        let before = self.wrapping.replace(Box::new(wrapping));
        self.drive(shared, input).inspect_err(|_| self.wrapping = before)
    }

    /// E2: a server sends nothing until the client has opened the control channel.
    #[inline]
    fn may_speak(&self) -> bool {
        R::SIDE == Side::Client || self.control_is_open
    }
}
