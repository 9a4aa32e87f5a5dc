//! One connection after its handshake: the link, the channels and a login machine, composed.

mod channels;
mod error;
mod outbox;
mod receive;
mod role;
mod transmit;
mod wrapping;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::cookie::Cookie;
use uewire_codec::message::{ControlMessage, Message};
use uewire_codec::{ChannelSeq, Ids, PacketSeq, Side};

pub use error::CallError;
pub(crate) use role::{Role, Shared};

use crate::channel::ChannelError;
use crate::event::Event;
use crate::link::{Link, LinkStats};
use crate::login::Action;
use crate::time::earliest;
use crate::transform::PacketTransform;
use crate::{ConnectionId, EndReason, Instant, Path, Stage, Timers, WholeBunch};
use channels::Channels;
use outbox::Outbox;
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
    /// Roughly how many bytes wait behind gaps or to be joined.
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

/// A wait that calls can start without knowing the time: the next transmit or timeout arms it.
#[derive(Clone, Copy, Debug)]
enum Wait {
    Never,
    For(Duration),
    Until(Instant),
}

impl Wait {
    fn is_over(self, now: Instant) -> bool {
        matches!(self, Self::Until(until) if now >= until)
    }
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
    fn timers<'a>(&'a self, shared: &'a Shared<R>) -> &'a Timers {
        self.own_timers.as_deref().unwrap_or(&shared.common().timers)
    }

    #[inline]
    fn check_open(&self) -> Result<(), CallError> {
        if self.is_open() { Ok(()) } else { Err(CallError::Closed) }
    }

    /// Gives this connection its own timers, and starts the wait of its stage afresh.
    pub fn set_timers(&mut self, timers: Timers) -> Result<(), CallError> {
        self.check_open()?;
        timers.check().map_err(CallError::Config)?;
        self.wait = timers.deadline(self.stage).map_or(Wait::Never, Wait::For);
        self.own_timers = Some(Box::new(timers));
        Ok(())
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

    /// A login has a bounded number of messages, so these are never pushed back.
    fn send_login_message(
        &mut self,
        message: &ControlMessage,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        let mut bunch = shared.control_bunch(message)?;
        bunch.open = R::SIDE == Side::Client
            && !self.control_is_open
            && self.channels.control().sender.is_empty();
        let receipt =
            (R::SIDE == Side::Client && message.body == Message::Join).then_some(SendId::JOIN);
        self.outbox.push(
            &bunch,
            &ChannelKind::Control,
            receipt,
            false,
            &mut self.channels,
            &mut shared.tools,
        )?;
        if let Some(wrapping) =
            self.wrapping.as_mut().filter(|_| message.body == Message::EncryptionAck)
        {
            wrapping.clear_until = self
                .channels
                .control()
                .sender
                .pieces()
                .next_back()
                .and_then(|(piece, _)| piece.reliable);
        }
        Ok(())
    }

    /// Queues a bunch of the application's.
    #[inline(always)]
    pub fn send(
        &mut self,
        bunch: &WholeBunch,
        receipt: Option<SendId>,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        self.check_open()?;
        if self.control_is_open
            && self.outbox.push_usual(bunch, receipt, &mut self.channels, &mut shared.tools)
        {
            return Ok(());
        }
        self.send_any(bunch, receipt, shared)
    }

    fn send_any(
        &mut self,
        bunch: &WholeBunch,
        receipt: Option<SendId>,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        let kind = match bunch.channel {
            ChannelIndex::CONTROL if bunch.close.is_some() || !bunch.reliable => {
                return Err(CallError::ControlChannel);
            }
            ChannelIndex::CONTROL => ChannelKind::Control,
            _ if !self.control_is_open => return Err(ChannelError::BeforeControl.into()),
            _ => self.channels.kind_to_send(bunch, self.opener(R::SIDE), &shared.tools.limits)?,
        };
        self.outbox.push(bunch, &kind, receipt, true, &mut self.channels, &mut shared.tools)
    }

    pub fn send_tracked(
        &mut self,
        bunch: &WholeBunch,
        shared: &mut Shared<R>,
    ) -> Result<SendId, CallError> {
        // The counter is the endpoint's, so a client's receipts stay apart across its connections.
        let id = SendId(shared.receipts + 1);
        self.send(bunch, Some(id), shared)?;
        shared.receipts = id.0;
        Ok(id)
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

    /// E1: the one place where an ending is reported.
    fn end(&mut self, reason: EndReason, phase: Phase, shared: &mut Shared<R>) {
        if self.is_open() {
            self.login.handle_close();
            self.emit(R::Event::closed(reason), shared);
        }
        self.phase = phase;
    }

    /// Ends the connection, and lingers to tell the peer.
    pub fn close(&mut self, reason: EndReason, shared: &mut Shared<R>) {
        if !self.may_speak() {
            self.abort(reason, shared);
        } else if self.is_open() {
            self.end(reason, Phase::Flushing, shared);
            self.wait = Wait::For(self.timers(shared).linger);
        }
    }

    /// Ends the connection, and sends nothing more.
    pub fn abort(&mut self, reason: EndReason, shared: &mut Shared<R>) {
        self.end(reason, self.phase, shared);
        self.drain(shared);
    }

    fn drain(&mut self, shared: &mut Shared<R>) {
        if core::mem::replace(&mut self.phase, Phase::Drained) == Phase::Drained {
            return;
        }
        let receipts: Vec<SendId> =
            self.channels.receipts().chain(self.outbox.receipts()).collect();

        for id in receipts.into_iter().filter(|&id| id != SendId::JOIN) {
            self.emit(R::Event::receipt(id, false), shared);
        }
        let only_close_is_left =
            self.channels.control().sender.pieces().all(|(piece, _)| piece.close.is_some());
        self.emit(
            R::Event::drained(only_close_is_left && self.outbox.other_channels_are_idle()),
            shared,
        );
    }

    /// E2: a server sends nothing until the client has opened the control channel.
    #[inline]
    fn may_speak(&self) -> bool {
        R::SIDE == Side::Client || self.control_is_open
    }

    fn timeout(&self, silent: bool) -> EndReason {
        EndReason::Timeout { stage: self.stage, silent, missing: self.channels.missing() }
    }

    #[inline]
    fn arm(&mut self, now: Instant) {
        if let Wait::For(wait) = self.wait {
            self.wait = Wait::Until(now + wait);
        }
    }

    /// Lets time pass. What then falls due to be sent is found by `poll_transmit`.
    pub fn handle_timeout(&mut self, now: Instant, shared: &mut Shared<R>) {
        self.arm(now);
        let is_over = self.wait.is_over(now);
        if self.is_open() && now >= self.link.last_heard() + self.timers(shared).silence {
            self.abort(self.timeout(true), shared);
        } else if is_over && self.is_open() {
            self.close(self.timeout(self.link.stats().received == 0), shared);
        } else if is_over && self.phase == Phase::Closing {
            self.drain(shared);
        }
    }

    /// When the next timer falls due, once all that is due has been transmitted.
    #[inline]
    pub fn poll_timeout(&self, shared: &Shared<R>) -> Option<Instant> {
        let timers = self.timers(shared);
        let wait = match self.wait {
            Wait::Until(until) if self.phase == Phase::Flushing => {
                Some(until.before(timers.linger / 2))
            }
            Wait::Until(until) => Some(until),
            Wait::Never | Wait::For(_) => None,
        };
        let silence = self.is_open().then(|| self.link.last_heard() + timers.silence);
        let keep_alive = self.may_speak().then(|| self.link.keep_alive_at(timers));
        earliest(earliest(wait, silence), earliest(keep_alive, self.resend_opening))
    }

    fn peer_closed(&mut self, shared: &mut Shared<R>) {
        let reason = EndReason::Peer(self.peer_reason.take().map(String::from));
        self.end(reason, Phase::Parting, shared);
    }
}
