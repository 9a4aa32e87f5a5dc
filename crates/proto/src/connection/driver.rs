//! Runs a login machine on a transport: control bunches become its inputs, and its actions become
//! bunches and events. This is where Join and EncryptionAck get their special treatment.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use uewire_codec::Side;
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::message::{ControlMessage, Message, Messages};

use super::Role;
use crate::config::{Limits, Pacing};
use crate::error::{CallError, EndReason, Stage, Violation};
use crate::event::CommonEvent;
use crate::ids::SendId;
use crate::logging::{log, log_transition};
use crate::login::Action;
use crate::time::Deadline;
use crate::transport::channel::WholeBunch;
use crate::transport::{Handler, Resources, Transport};

/// A client tracks its Join under this id. The application's ids come after it.
pub(super) const JOIN_RECEIPT: SendId = SendId(0);
/// A message of one byte becomes an event of hundreds, so their number needs a limit of its own.
const MAX_MESSAGES_PER_PACKET: usize = 4096;
/// How many times its size a control bunch may take once it is decoded.
const DECODED_GROWTH: usize = 32;

/// The bunch of one message, if it can be sent.
pub(super) fn control_bunch(
    message: &ControlMessage,
    resources: &Resources,
) -> Result<WholeBunch, CallError> {
    let payload = message.encode(&resources.tx)?;
    if payload.len().div_ceil(8) > resources.limits.bunch_bytes {
        return Err(CallError::TooLarge);
    }
    Ok(WholeBunch::reliable(ChannelIndex::CONTROL, payload))
}

/// What a connection keeps above its transport.
#[derive(Clone, Debug)]
pub(super) struct Session<R: Role> {
    id: R::Id,
    pub login: R,
    /// What the login waits for, or was waiting for when the connection ended.
    pub stage: Stage,
    /// When that wait runs out (E3).
    pub deadline: Deadline,
    /// The text of the peer's CloseReason, kept for the close that follows it.
    peer_reason: Option<Box<str>>,
    pub pacing: Pacing,
    /// The rate in Netspeed, which `pacing` may refer to.
    pub netspeed: i32,
    pub unpolled_events: usize,
    /// The bytes delivered since the application last had no unpolled event (E6).
    unpolled_bytes: usize,
}

impl<R: Role> Session<R> {
    pub fn new(id: R::Id, login: R, config: &R::Config) -> Self {
        let common = R::common(config);
        let stage = login.stage();
        Self {
            id,
            login,
            stage,
            deadline: Deadline::after(common.timers.stage_timeout(stage)),
            peer_reason: None,
            pacing: common.pacing,
            netspeed: R::initial_netspeed(config),
            unpolled_events: 0,
            unpolled_bytes: 0,
        }
    }
}

/// A session with what it borrows from its endpoint for the length of one call.
pub(super) struct Driver<'a, R: Role> {
    session: &'a mut Session<R>,
    config: &'a R::Config,
    events: &'a mut VecDeque<R::QueuedEvent>,
    /// How many control messages the present packet has delivered.
    messages_in_packet: usize,
    /// Whether the present packet has acked our Join.
    is_join_acked: bool,
}

impl<'a, R: Role> Driver<'a, R> {
    #[inline]
    pub fn new(
        session: &'a mut Session<R>,
        config: &'a R::Config,
        events: &'a mut VecDeque<R::QueuedEvent>,
    ) -> Self {
        Self { session, config, events, messages_in_packet: 0, is_join_acked: false }
    }

    #[inline]
    pub fn emit(&mut self, event: R::Event) {
        self.session.unpolled_events += 1;
        self.events.push_back(R::queued(self.session.id, event));
    }

    /// Gives the login machine an input that cannot fail, and does what it asks for.
    fn drive(
        &mut self,
        transport: &mut Transport,
        resources: &mut Resources,
        input: impl FnOnce(&mut R, &R::Config, &mut Vec<Action<R::Event>>),
    ) {
        let old_state = self.session.login.state();
        let mut actions = Vec::new();
        input(&mut self.session.login, self.config, &mut actions);
        log_transition(transport.path.remote, "login", old_state, self.session.login.state());
        self.perform(actions, transport, resources);
    }

    pub fn perform(
        &mut self,
        actions: Vec<Action<R::Event>>,
        transport: &mut Transport,
        resources: &mut Resources,
    ) {
        for action in actions {
            match action {
                _ if !transport.is_open() => break,
                Action::Event(event) => {
                    if let Some(rate) = R::granted_netspeed(&event) {
                        self.session.netspeed = rate;
                        transport.set_rate(self.session.pacing.rate(rate), resources);
                    }
                    self.emit(event);
                }
                Action::End(reason) => transport.close(reason, resources, self),
                Action::Send(message) => {
                    if let Err(error) = Self::send_message(&message, transport, resources) {
                        transport.close(EndReason::Unsendable(error), resources, self);
                    }
                }
            }
        }
        let stage = self.session.login.stage();
        if transport.is_open() && stage != self.session.stage {
            self.session.stage = stage;
            self.session.deadline =
                Deadline::after(transport.timers(resources).stage_timeout(stage));
        }
        // The ack of Join tells the client that it has been accepted (S7).
        if self.session.login.has_joined() {
            transport.release_ack();
        }
    }

    /// Queues a message of the login. There are only a few, so they meet no back-pressure.
    fn send_message(
        message: &ControlMessage,
        transport: &mut Transport,
        resources: &mut Resources,
    ) -> Result<(), CallError> {
        // No message answers Join, so a client has only its ack to go by (K7).
        let is_join = R::SIDE == Side::Client && message.body == Message::Join;
        let bunch = control_bunch(message, resources)?;
        transport.send_control(bunch, is_join.then_some(JOIN_RECEIPT), resources)?;
        // EncryptionAck is what makes the client fetch its key, so it must be readable without (S9).
        if message.body == Message::EncryptionAck {
            transport.send_queued_control_in_clear();
        }
        Ok(())
    }
}

impl<R: Role> Handler for Driver<'_, R> {
    #[inline]
    fn on_packet_start(&mut self) {
        self.messages_in_packet = 0;
        if self.session.unpolled_events == 0 {
            self.session.unpolled_bytes = 0;
        }
    }

    #[inline]
    fn on_receipt(&mut self, id: SendId, delivered: bool) {
        if id == JOIN_RECEIPT {
            self.is_join_acked = delivered;
        } else {
            self.emit(R::Event::receipt(id, delivered));
        }
    }

    #[inline]
    fn on_bunch(&mut self, make: impl FnOnce() -> WholeBunch) {
        self.session.unpolled_events += 1;
        // `push_back` would build the event on the stack and copy it, and the copy's wide loads
        // would have to wait for the stores of its many small fields.
        self.events.extend(core::iter::once_with(|| {
            let bunch = make();
            self.session.unpolled_bytes += bunch.allocated_bytes();
            R::queued(self.session.id, R::Event::bunch(bunch))
        }));
    }

    fn on_control_bunch(
        &mut self,
        bunch: &WholeBunch,
        transport: &mut Transport,
        resources: &mut Resources,
    ) -> Result<(), Violation> {
        self.session.unpolled_bytes += DECODED_GROWTH * bunch.payload.len().div_ceil(8);
        let messages =
            Messages::decode(&bunch.payload, &resources.rx).map_err(Violation::Malformed)?;
        self.messages_in_packet += messages.list.len();
        if self.messages_in_packet > MAX_MESSAGES_PER_PACKET {
            return Err(Violation::MessageFlood);
        }
        for message in messages.list {
            if let Message::CloseReason { reason } = &message.body {
                self.session.peer_reason = Some(reason.text().into());
            }
            self.drive(transport, resources, |login, config, out| {
                login.on_message(message, config, out)
            });
        }
        if !messages.unread.is_empty() && transport.is_open() {
            if !R::common(self.config).unknown_messages {
                return Err(Violation::UnreadBits(messages.unread.len()));
            }
            self.emit(R::Event::unread_bits(messages.unread));
        }
        Ok(())
    }

    /// A client that sends Login in clear has ignored the key, and would never get any further.
    fn on_clear_control_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        resources: &Resources,
    ) -> Result<(), Violation> {
        let messages = Messages::decode(&bunch.payload, &resources.rx).unwrap_or_default();
        let has_login =
            messages.list.iter().any(|message| matches!(message.body, Message::Login(_)));
        if has_login && R::SIDE == Side::Server { Err(Violation::Unencrypted) } else { Ok(()) }
    }

    /// The ack of Join counts only now, since a server may refuse Join in the packet that acks it.
    #[inline]
    fn on_packet_end(&mut self, transport: &mut Transport, resources: &mut Resources) {
        if core::mem::take(&mut self.is_join_acked) {
            self.drive(transport, resources, |login, _, out| login.on_join_acked(out));
        }
    }

    fn on_closed(&mut self, peer: SocketAddr, reason: EndReason) {
        let reason = match reason {
            EndReason::Peer(None) => {
                EndReason::Peer(self.session.peer_reason.take().map(String::from))
            }
            reason => reason,
        };
        // The peer's own words may echo a password, so only the event has them.
        match &reason {
            EndReason::Refused(_) => log!(Info, "{peer}: connection ended: refused"),
            EndReason::Peer(_) => log!(Info, "{peer}: connection ended: closed by the peer"),
            reason => log!(Info, "{peer}: connection ended: {reason}"),
        }
        self.session.login.on_closed();
        self.session.deadline = Deadline::Never;
        self.emit(R::Event::closed(reason));
    }

    fn on_drained(&mut self, complete: bool) {
        self.emit(R::Event::drained(complete));
    }

    #[inline]
    fn has_room(&self, limits: &Limits) -> bool {
        self.session.unpolled_events < limits.events
            && self.session.unpolled_bytes < limits.event_bytes
    }

    /// Anyone can get as far as Login, so until then a connection gets little (R3).
    fn receive_bytes(&self, limits: &Limits) -> usize {
        if self.session.login.is_admitted() {
            limits.receive_bytes
        } else {
            limits.receive_bytes.min(limits.login_bytes)
        }
    }

    #[inline]
    fn client_may_open(&self) -> bool {
        self.session.login.has_joined()
    }

    /// A client takes the ack of Join as its acceptance, so that ack waits for the application (S7).
    #[inline]
    fn withholds_acks(&self) -> bool {
        self.session.login.is_deciding_on_join()
    }
}
