//! One end of one connection: what it does with a datagram, a call and the passing of time.

use std::collections::BTreeMap;

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::{ControlMessage, Message, Messages};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{ChannelSeq, Context, Datagram, Ids, Side};
use uewire_proto::{
    Config, DropReason, EndReason, Instant, Limits, Pacing, Stage, Timers, Violation, WholeBunch,
};

use uewire_sim::report::Checked;

use super::channels::{Channels, Opener};
use super::event::{Ending, Event, Expected};
use super::link::LinkModel;
use super::login::{Effect, LoginModel, Taken};
use super::pacing::PacingModel;
use super::reorder::EarlyPackets;
use super::sender::{Body, Receipt, Sender, Size};
use super::stream::{Arrival, counted_bytes};
use super::{Env, Mask};
use crate::tables::rows::close::{self, State as Phase};
use crate::tables::rows::{cipher, client_login, link, server_login};

/// What a connection has had a use for, from which follows the heap that it may take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Memory {
    pub channels: usize,
    /// What waits behind gaps or to be reassembled, as R3 counts it.
    pub waiting_bytes: usize,
    /// What has been delivered since the application last had nothing to poll, as E6 counts it.
    pub event_bytes: usize,
    /// The most that has waited at one time to be sent or acked.
    pub peak_send_bytes: usize,
    /// How many fragments have been queued or sent.
    pub fragments: usize,
    /// The most that the buffers which it has used up can add to the endpoint's spares.
    pub spare_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct ConnectionModel {
    pub(super) side: Side,
    pub config: Config,
    pub cookie: Cookie,
    pub ids: Option<Ids>,
    pub login: LoginModel,
    pub link: LinkModel,
    pub channels: Channels,
    pub(super) sender: Sender,
    pub(super) phase: Phase,
    /// When the wait of the login's stage began, or the linger.
    pub(super) since: Instant,
    pub expected: Expected,
    /// How many of the endpoint's other unpolled events count against this connection (E6).
    pub(super) other_events: usize,
    /// Whether a reliable control bunch has reached the server, as far as this end knows.
    pub(super) control_is_open: bool,
    /// When a client last sent its first control bunch (R12).
    pub(super) opening_sent: Instant,
    /// Whether its bunches wait for the next keep-alive (E8).
    pub(super) is_backing_off: bool,
    pub has_key: bool,
    pub(super) cipher: cipher::State,
    pub(super) early: EarlyPackets,
    /// The encrypted datagrams that wait for a client's key (K11).
    pub(super) before_key: Vec<Vec<u8>>,
    /// The latest bunch that was pushed back, until the application is told of room (R18).
    pub(super) blocked: Option<(WholeBunch, Size)>,
    pub(super) pacing: PacingModel,
    /// How many unreliable bunches have expired since the application was last told (Q9).
    pub(super) untold_expiries: u32,
    pub(super) ended_at: Instant,
    /// When the login's state last changed.
    pub(super) changed_at: Instant,
    pub(super) drops: BTreeMap<DropReason, u64>,
    /// The text of the peer's latest CloseReason.
    peer_reason: Option<String>,
    messages_in_packet: usize,
    pub(super) memory: Memory,
}

impl ConnectionModel {
    pub(super) fn new(
        config: &Config,
        cookie: Cookie,
        ids: Option<Ids>,
        login: LoginModel,
        now: Instant,
    ) -> Self {
        let side = if matches!(login, LoginModel::Server(_)) { Side::Server } else { Side::Client };
        // The first packet numbers are 14 bits each of the cookie's first two words (H1).
        let first = |sender: Side| {
            let at = if sender == Side::Server { 0 } else { 2 };
            let word = u16::from_le_bytes([cookie.0[at], cookie.0[at + 1]]);
            if config.profile.handshake().has_ack() { i64::from(word & 0x3fff) } else { 0 }
        };
        let first_out = first(side);
        let first_in = first(side.peer());
        let has_inline_acks = config.profile.packet().has_inline_acks();
        Self {
            side,
            config: config.clone(),
            cookie,
            ids,
            pacing: PacingModel::new(config, login.first_netspeed()),
            login,
            link: LinkModel::new(first_out, first_in, has_inline_acks, now),
            channels: Channels::new(first_in + 1),
            sender: Sender::new(first_out + 1, config),
            phase: Phase::Open,
            since: now,
            expected: Expected::default(),
            other_events: 0,
            control_is_open: false,
            opening_sent: now,
            is_backing_off: false,
            has_key: false,
            cipher: cipher::State::Clear,
            early: EarlyPackets::new(),
            before_key: Vec::new(),
            blocked: None,
            untold_expiries: 0,
            ended_at: now,
            changed_at: now,
            drops: BTreeMap::new(),
            peer_reason: None,
            messages_in_packet: 0,
            memory: Memory::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Drained
    }

    /// A server sends nothing until the client has opened the control channel (E2).
    pub(super) fn may_send(&self) -> bool {
        self.side == Side::Client || self.control_is_open
    }

    pub(super) fn opener(&self, side: Side) -> Opener {
        Opener { side, has_joined: self.login.has_joined() }
    }

    /// The limits, which are lower for a client that has not been welcomed (R3).
    pub(super) fn receive_limits(&self) -> Limits {
        use server_login::State::{AwaitBeaconAck, AwaitJoin, Joined, JudgeJoin};
        let mut limits = self.config.limits;
        if matches!(&self.login, LoginModel::Server(it) if !matches!(it.state, AwaitJoin | JudgeJoin | AwaitBeaconAck | Joined))
        {
            limits.receive_bytes = limits.receive_bytes.min(limits.login_bytes);
        }
        limits
    }

    fn peer_context(&self) -> Context {
        Context::new(self.config.profile, self.side.peer())
    }

    pub fn memory(&self) -> Memory {
        let before_key: usize = self.before_key.iter().map(Vec::len).sum();
        let waiting_bytes = self.channels.waiting_bytes
            + self.channels.name_bytes
            + self.early_bytes()
            + before_key;
        Memory { channels: self.channels.count(), waiting_bytes, ..self.memory }
    }

    /// Takes a data packet with this connection's ids, and says whether it is read or kept to be.
    pub(super) fn receive(&mut self, bytes: &[u8], env: &mut Env) -> bool {
        use cipher::{Action, Input};
        if matches!(self.phase, Phase::Parting | Phase::Drained) {
            self.count_drop(DropReason::Closed);
            return false;
        }
        let cx = self.peer_context();
        let datagram = Datagram::decode(bytes, &cx);
        if matches!(datagram, Ok(Datagram::Opaque(_))) && self.keeps_until_key(bytes.len()) {
            env.reached.insert("wait for key");
            self.before_key.push(bytes.to_vec());
            self.link.last_heard = env.now;
            return false;
        }
        let mut decrypted = None;
        // Each input comes with the reason for which it is dropped, if it is.
        let (mut input, reason) = match &datagram {
            Ok(Datagram::Opaque(_)) if !self.has_key => (Input::EncryptedPacket, DropReason::NoKey),
            Ok(Datagram::Opaque(opaque)) => {
                decrypted = Mask::decrypt(opaque, &cx);
                let input =
                    if decrypted.is_some() { Input::EncryptedPacket } else { Input::Undecryptable };
                (input, DropReason::DecryptionFailed)
            }
            Ok(_) => (Input::ClearPacket, DropReason::Unencrypted),
            Err(_) => (Input::Malformed, DropReason::Malformed),
        };
        let old_state = self.cipher;
        if matches!(input, Input::Undecryptable | Input::Malformed)
            && old_state == cipher::State::Encrypted
            && !self.config.unprotected.close_on_forged_packet
        {
            input = Input::Unauthenticated;
        }
        let Some(row) = env.step(&mut self.cipher, input) else { return false };
        match (row.actions, &decrypted, &datagram) {
            ([Action::Read], Some(clear), _) => {
                return self.receive_decrypted(clear, self.cipher != old_state, env);
            }
            ([Action::Read | Action::ReadAcks], _, Ok(Datagram::Packet(packet))) => {
                return self.order_packet(packet, bytes.len(), env);
            }
            ([Action::EndViolation], _, Ok(_)) => self.close(row.rule, Violation::Unwrapping, env),
            ([Action::EndViolation], _, Err(_)) => self.close(row.rule, Ending::Malformed, env),
            _ => {}
        }
        // The server is there, though it cannot be read until the application has the key (K4).
        if reason == DropReason::NoKey
            && self.side == Side::Client
            && self.login.stage() == Stage::Application
        {
            self.link.last_heard = env.now;
        }
        self.count_drop(reason);
        false
    }

    fn keeps_until_key(&self, len: usize) -> bool {
        matches!(&self.login, LoginModel::Client(login) if login.awaits_key())
            && !self.config.unprotected.no_reorder_buffer
            && self.before_key.len() < 4
            && len <= self.config.profile.max_packet()
    }

    fn receive_decrypted(&mut self, clear: &[u8], is_first: bool, env: &mut Env) -> bool {
        if is_first {
            self.drop_early_packets(DropReason::Unencrypted);
        }
        let (rule, ending, reason) = match Datagram::decode(clear, &self.peer_context()) {
            Ok(Datagram::Packet(packet)) => {
                if is_first {
                    self.channels.discard_unreliable();
                }
                if !(is_first && self.is_open() && self.channels.waiting_bytes > 0) {
                    return self.order_packet(&packet, clear.len(), env);
                }
                ("S9", Violation::ClearData.into(), DropReason::Closed)
            }
            Ok(_) => ("E7", Violation::Unwrapping.into(), DropReason::DecryptionFailed),
            Err(_) => ("E7", Ending::Malformed, DropReason::Malformed),
        };
        self.close(rule, ending, env);
        self.count_drop(reason);
        false
    }

    pub(super) fn receive_packet(&mut self, packet: &Packet<'_>, env: &mut Env) -> bool {
        if self.other_events + self.expected.len() == 0 {
            self.memory.event_bytes = 0;
        }
        self.messages_in_packet = 0;
        let accepted = match self.link.receive(packet, env) {
            Ok(accepted) => accepted,
            Err(reason) => {
                self.count_drop(reason);
                return false;
            }
        };
        let join_is_acked = self.settle_receipts(&accepted.resolved);

        let limits = &self.config.limits;
        let has_room = self.other_events + self.expected.len() < limits.events
            && self.memory.event_bytes < limits.event_bytes;
        let has_bunches = packet.records.bunch_count() > 0;
        self.is_backing_off = has_bunches && !(has_room && self.is_open());
        let mut is_taken = has_room;
        let mut has_control = false;
        for bunch in packet.bunches() {
            let is_control = bunch.channel == ChannelIndex::CONTROL;
            has_control |= is_control;
            is_taken &= match self.phase {
                Phase::Open => has_room && self.receive_bunch(&bunch, accepted.number, env),
                // An end that has closed looks for nothing but the peer's close (E4).
                _ => {
                    if is_control && bunch.close.is_some() {
                        self.peer_closed(env);
                    }
                    is_control
                }
            };
        }

        let is_ackable = is_taken && matches!(self.phase, Phase::Open | Phase::Parting);
        if is_ackable && has_control && self.login.is_judging_join() {
            self.link.withhold(accepted.number);
        } else if is_ackable || !has_bunches {
            self.link.take(accepted.number, has_bunches);
        }
        // This follows the bunches, since the packet that acks Join may also end the connection (K7).
        if join_is_acked {
            self.client_input(client_login::Input::JoinAcked, None, env);
        }
        if self.sender.is_idle(ChannelIndex::CONTROL) {
            self.step_close(close::Input::CloseAcked, None, env);
        }
        true
    }

    /// Reports the tracked bunches that these packets settle, and says whether Join is among them.
    fn settle_receipts(&mut self, resolved: &[(i64, bool)]) -> bool {
        let mut settled = Vec::new();
        let is_ended_server = self.side == Side::Server && self.phase != Phase::Open;
        let may_give_up = |index| is_ended_server && self.channels.is_closed_actor(index);
        for &fate in resolved {
            self.sender.resolve(fate, may_give_up, &mut settled);
        }
        self.control_is_open = self.control_is_open || self.sender.has_acked_control();
        for &(receipt, is_delivered) in &settled {
            if let Receipt::Application(id) = receipt {
                self.expected.push("R15", Event::Receipt { id, is_delivered });
            }
        }
        settled.contains(&(Receipt::Join, true))
    }

    /// Takes a bunch on an open connection, and says whether its packet may still be acked.
    fn receive_bunch(&mut self, bunch: &Bunch<'_>, packet: i64, env: &mut Env) -> bool {
        if self.cipher == cipher::State::Keyed {
            return self.receive_clear_bunch(bunch, env);
        }
        let channel = bunch.channel;
        let is_control = channel == ChannelIndex::CONTROL;
        self.control_is_open |= self.side == Side::Server && is_control && bunch.reliable.is_some();
        if is_control || bunch.partial.is_some() {
            self.memory.spare_bytes += 320 + bunch.payload.len() / 2;
        }
        let peer = self.opener(self.side.peer());
        let arrivals = if self.may_send() {
            self.channels.receive(bunch, packet, peer, &self.receive_limits(), env)
        } else {
            vec![Arrival::Violation("R17", ChannelError::BeforeControl)]
        };

        // The ack would tell the server that nothing more comes for this actor (R19).
        let mut is_taken = !(self.side == Side::Client
            && bunch.reliable.is_some()
            && self.channels.is_closed_actor(channel)
            && self.sender.has_data_of(channel));
        for arrival in arrivals {
            match arrival {
                Arrival::Whole(whole) if is_control => self.receive_control(&whole, env),
                Arrival::Whole(whole) => {
                    self.memory.event_bytes += counted_bytes(&whole);
                    self.expected.push("R2", Event::Bunch(super::Digest::of(&whole)));
                }
                Arrival::Skipped => is_taken = false,
                Arrival::Violation(rule, error) => {
                    self.close(rule, Violation::Channel { channel, error }, env);
                    is_taken = false;
                }
            }
        }
        is_taken
    }

    /// Takes a bunch that came in clear although this end has the key. None is delivered (S9).
    fn receive_clear_bunch(&mut self, bunch: &Bunch<'_>, env: &mut Env) -> bool {
        if self.channels.lead(bunch).is_some_and(|lead| lead < 0) {
            return true;
        }
        if bunch.channel != ChannelIndex::CONTROL || bunch.partial.is_some() {
            return false;
        }
        let messages = Messages::decode(&bunch.payload, &self.peer_context()).unwrap_or_default();
        let has_login = messages.list.iter().any(|it| matches!(it.body, Message::Login(_)));
        if has_login && self.side == Side::Server {
            self.close("S9", Violation::Unencrypted, env);
        } else if bunch.close.is_some() {
            self.peer_closed(env);
            return true;
        }
        false
    }

    fn receive_control(&mut self, bunch: &WholeBunch, env: &mut Env) {
        self.memory.event_bytes += 32 * bunch.payload.len().div_ceil(8);
        let messages = Messages::decode(&bunch.payload, &self.peer_context());
        self.messages_in_packet += messages.as_ref().map_or(0, |messages| messages.list.len());
        match messages {
            Err(_) => self.close("E7", Ending::Malformed, env),
            Ok(_) if self.messages_in_packet > 4096 => {
                self.close("E6", Violation::MessageFlood, env)
            }
            Ok(messages) => self.receive_messages(messages, env),
        }
        if bunch.close.is_some() {
            self.peer_closed(env);
        }
    }

    fn receive_messages(&mut self, messages: Messages, env: &mut Env) {
        for message in &messages.list {
            if let Message::CloseReason { reason } = &message.body {
                self.peer_reason = Some(reason.text());
            }
            let row = self.login.receive(message, env);
            self.perform(row, env);
        }
        if messages.unread.is_empty() || !self.is_open() {
            return;
        }
        if self.config.unknown_messages {
            self.expected.push("S10", Event::unread_bits(&messages.unread));
        } else {
            self.close("S10", Violation::UnreadBits(messages.unread.len()), env);
        }
    }

    /// Gives a server's login a call of the application's, and says whether its table allows that.
    pub fn server_input(
        &mut self,
        input: server_login::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> bool {
        let LoginModel::Server(login) = &mut self.login else { return false };
        let row = login.step(input, message, env);
        if self.login.has_joined() {
            self.link.release_withheld();
        }
        self.perform(row, env)
    }

    /// Gives a client's login an input other than a message, and says whether its table allows that.
    pub fn client_input(
        &mut self,
        input: client_login::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> bool {
        let LoginModel::Client(login) = &mut self.login else { return false };
        let row = login.step(input, message, env);
        self.perform(row, env)
    }

    /// Does what a row of the login's table says, and returns whether there was one.
    pub(super) fn perform(&mut self, row: Option<Taken>, env: &mut Env) -> bool {
        let Some(Taken { rule, changes_state, effects }) = row else { return false };
        if changes_state {
            self.since = env.now;
            self.changed_at = env.now;
        }
        for effect in effects {
            match effect {
                _ if !self.is_open() => break,
                Effect::Send(body) => self.queue_message(rule, body, env),
                Effect::Tell(event) => {
                    if let Event::Netspeed(rate) = event {
                        self.pacing.grant(rate);
                    }
                    self.expected.push(rule, event);
                }
                Effect::End(ending) => self.close(rule, ending, env),
                Effect::UseKey => {
                    self.has_key |= env.step(&mut self.cipher, cipher::Input::Key).is_some()
                }
            }
        }
        true
    }

    /// Gives the table of the close an input. `ending` is reported if it is the first (E1).
    pub(super) fn step_close(
        &mut self,
        input: close::Input,
        mut ending: Option<(&'static str, Ending)>,
        env: &mut Env,
    ) {
        let Some(row) = env.step(&mut self.phase, input) else { return };
        for action in row.actions {
            match (action, ending.take()) {
                (close::Action::TellClosed, Some((rule, ending))) => {
                    self.login.end(env);
                    self.channels.discard_waiting();
                    self.expected.push(rule, Event::Closed(ending));
                    self.since = env.now;
                    self.ended_at = env.now;
                    self.changed_at = env.now;
                }
                (close::Action::TellClosed, None) => unreachable!("each ending has a reason"),
                (close::Action::TellDrained, _) => self.report_drained(),
                (close::Action::SendClose, _) => {
                    self.is_backing_off = false;
                    self.queue_message(row.rule, Body::Close, env);
                }
            }
        }
    }

    /// Ends the connection, which lingers to tell the peer if it may send at all (E2, E4).
    pub fn close(&mut self, rule: &'static str, ending: impl Into<Ending>, env: &mut Env) {
        let input = if self.may_send() { close::Input::Ending } else { close::Input::Abort };
        self.step_close(input, Some((rule, ending.into())), env);
    }

    /// Ends the connection with no linger.
    pub(super) fn abort(&mut self, rule: &'static str, ending: impl Into<Ending>, env: &mut Env) {
        self.step_close(close::Input::Abort, Some((rule, ending.into())), env);
    }

    fn peer_closed(&mut self, env: &mut Env) {
        let reason = EndReason::Peer(self.peer_reason.take());
        self.step_close(close::Input::PeerClose, Some(("E9", reason.into())), env);
    }

    fn report_drained(&mut self) {
        for receipt in self.sender.open_receipts() {
            if let Receipt::Application(id) = receipt {
                self.expected.push("R15", Event::Receipt { id, is_delivered: false });
            }
        }
        self.expected.push("E4", Event::Drained { complete: self.sender.is_complete() });
    }

    /// Checks an event that [is advice](Event::is_advice).
    pub fn check_advice(&mut self, event: &Event, env: &mut Env) -> Checked {
        let (name, checked) = match *event {
            Event::Expired(bunches) => ("expiry", self.check_expired(bunches)),
            _ => ("writable", self.check_writable()),
        };
        env.reached.insert(name);
        checked
    }

    /// Gives the connection its own timers, and says whether it is open (E3).
    pub fn set_timers(&mut self, timers: Timers, now: Instant) -> bool {
        if self.is_open() {
            self.config.timers = timers;
            self.since = now;
        }
        self.is_open()
    }

    /// Gives the connection its own pacing, and says whether it is open (Q4).
    pub fn set_pacing(&mut self, pacing: Pacing) -> bool {
        if self.is_open() {
            self.pacing.set(pacing);
            if !self.pacing.is_on() {
                self.sender.expire(Instant::ZERO, None);
            }
        }
        self.is_open()
    }

    pub(super) fn has_lingered(&self, now: Instant) -> bool {
        self.phase == Phase::Closing && now >= self.since + self.config.timers.linger
    }

    /// Lets time pass (E3 to E5).
    pub(super) fn tick(&mut self, env: &mut Env) {
        if self.reorder_wait_ends().is_some_and(|end| env.now >= end) {
            self.read_early_packets(env);
        }
        let timers = self.config.timers;
        let wait = match self.login.stage() {
            Stage::Application | Stage::Playing => None,
            Stage::Join => Some(timers.join),
            _ => Some(timers.stage),
        };
        if self.is_open() && env.now >= self.link.last_heard + timers.silence {
            env.step(&mut link::State::Open, link::Input::Silence);
            self.abort("E5", self.timeout(true), env);
        } else if wait.is_some_and(|wait| env.now >= self.since + wait) {
            self.close("E3", self.timeout(self.link.stats.received == 0), env);
        } else if self.has_lingered(env.now) {
            self.step_close(close::Input::LingerOver, None, env);
        }
    }

    fn timeout(&self, silent: bool) -> Ending {
        let on_wire = |number: i64| ChannelSeq::wrapping(number as u16, &self.config.profile);
        let missing = self.channels.missing().map(|(channel, number)| (channel, on_wire(number)));
        Ending::Timeout { stage: self.login.stage(), silent, missing: missing.collect() }
    }
}
