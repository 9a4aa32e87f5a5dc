//! What one end of a connection may send, and must.

use std::time::Duration;

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::bits::{BitBuf, Writer};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::message::Message;
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::{CallError, ConnectionInfo, Instant, SendId, Violation, WholeBunch};

use super::event::{Ending, Event};
use super::pacing::continues_unreliable;
use super::sender::{Body, Queued, Receipt, Size};
use super::{ConnectionModel, Digest, Env, Mask};
use crate::tables::rows::cipher;
use crate::tables::rows::close::{self, State as Phase};
use uewire_sim::report::{Checked, broken, require, require_eq};

impl ConnectionModel {
    fn context(&self) -> Context {
        Context::new(self.config.profile, self.side)
    }

    /// Whether all that was queued has been sent, and all of that which is reliable acked.
    pub fn is_idle(&self) -> bool {
        self.sender.backlog.most == 0
    }

    fn queue(&mut self, channel: ChannelIndex, is_reliable: bool, mut queued: Queued) {
        queued.is_before_key = channel == ChannelIndex::CONTROL && !self.has_key;
        let size = queued.unsent;
        self.sender.queue(channel, is_reliable, queued);
        if !is_reliable {
            self.pacing.note_unreliable(size.counted_bytes().1);
        }
        let memory = &mut self.memory;
        memory.fragments += size.most;
        memory.spare_bytes += 2 * size.counted_bytes().0 + 64 * size.most;
        memory.peak_send_bytes = memory.peak_send_bytes.max(self.sender.backlog.counted_bytes().1);
    }

    /// Queues a message of the login, or the close. These are never pushed back (R6).
    pub(super) fn queue_message(&mut self, rule: &'static str, body: Body, env: &mut Env) {
        let mut unsent = Size::of(0, 0, 0, &self.config);
        let mut receipt = None;
        match &body {
            Body::Message(message) => {
                let most_bits = self.config.limits.bunch_bytes * 8;
                let payload = message.encode(&self.context()).ok();
                let Some(payload) = payload.filter(|payload| payload.len() <= most_bits) else {
                    return self.close(rule, Ending::Unsendable, env);
                };
                unsent = Size::of(payload.len(), 0, 0, &self.config);
                receipt = (message.body == Message::Join).then_some(Receipt::Join);
            }
            // The endpoint chooses these texts.
            Body::Challenge | Body::FailureThatSays(_) => unsent.most += 2,
            Body::Close | Body::Bunch(_) => {}
        }
        let queued = Queued {
            rule,
            body,
            receipt,
            is_before_key: false,
            unsent,
            has_begun: false,
            expires_at: None,
        };
        self.queue(ChannelIndex::CONTROL, true, queued);
    }

    /// Whether a bunch must be pushed back, and whether it may be (R6, Q6).
    fn is_full(&self, bunch: &WholeBunch, size: Size) -> (bool, bool) {
        let limits = &self.config.limits;
        let has_headroom = self.pacing.is_on() && bunch.channel == ChannelIndex::CONTROL;
        let headroom = if has_headroom { limits.bunch_bytes } else { 0 };
        self.sender.is_full(bunch, size, limits.send_bytes + headroom)
    }

    /// Whether the latest bunch that was pushed back must be again, and whether it may be.
    fn is_still_full(&self) -> Option<(bool, bool)> {
        let (bunch, size) = self.blocked.as_ref().filter(|_| self.is_open())?;
        let (must, may) = self.is_full(bunch, *size);
        // A bunch that opens may also be waiting for the ack of its channel's close (R11).
        Some((must, may || (bunch.open && !self.sender.is_idle(bunch.channel))))
    }

    /// Checks the event `Writable` (R18).
    pub fn check_writable(&mut self) -> Checked {
        let has_room = self.is_still_full().is_some_and(|(must, _)| !must);
        require!("R18", has_room, "Writable only when a refused bunch fits", "Writable");
        self.blocked = None;
        Ok(())
    }

    /// Checks the event `Expired` (Q9).
    pub fn check_expired(&mut self, bunches: u32) -> Checked {
        require_eq!("Q9", "expired bunches:", std::mem::take(&mut self.untold_expiries), bunches);
        Ok(())
    }

    /// Checks that neither `Writable` nor `Expired` is owed, now that all has been polled.
    pub fn check_nothing_untold(&self) -> Checked {
        require!("Q9", self.untold_expiries == 0 || !self.is_open(), "Expired", "no event");
        require!("R18", self.is_still_full().is_none_or(|(_, may)| may), "Writable", "no event");
        Ok(())
    }

    /// Every reason for which the endpoint must refuse this bunch, with its rule.
    fn refusals(&self, bunch: &WholeBunch, size: Size) -> Vec<(&'static str, CallError)> {
        let limits = &self.config.limits;
        let mut refusals = Vec::new();
        if !self.is_open() {
            return vec![("E4", CallError::Closed)];
        }
        if bunch.channel == ChannelIndex::CONTROL {
            let is_allowed = bunch.reliable && bunch.close.is_none();
            refusals.extend((!is_allowed).then_some(("R10", CallError::ControlChannel)));
        } else if !self.control_is_open {
            refusals.push(("R10", ChannelError::BeforeControl.into()));
        } else {
            let refusal = self.channels.refusal(bunch, self.opener(self.side), limits);
            refusals.extend(refusal.map(|(rule, error)| (rule, error.into())));
            if self.channels.is_reopened_by(bunch) && !self.sender.is_idle(bunch.channel) {
                refusals.push(("R11", CallError::Full));
            }
        }
        if bunch.payload.len() > limits.bunch_bytes * 8 {
            refusals.push(("R13", CallError::TooLarge));
        }
        if self.is_full(bunch, size).0 {
            refusals.push(("R6", CallError::Full));
        }
        refusals
    }

    /// Whether the dialect's field for a channel's index can hold this one.
    fn dialect_has(&self, channel: ChannelIndex) -> bool {
        let bunch = Bunch::new(channel, BitBuf::new());
        bunch.write_header(0, &mut Writer::new(&mut Vec::new()), &self.context()).is_ok()
    }

    /// Checks the result of a send. If the bunch was taken, gives it as the peer must get it.
    pub fn check_send(
        &mut self,
        bunch: &WholeBunch,
        result: Result<Option<SendId>, CallError>,
    ) -> Checked<Option<Digest>> {
        let export_bits = bunch.exports.iter().map(|export| export.bits.len()).sum();
        let size = Size::of(bunch.payload.len(), bunch.exports.len(), export_bits, &self.config);
        let refusals = self.refusals(bunch, size);
        if result == Err(CallError::Full) {
            self.blocked = Some((bunch.clone(), size));
        }
        let may_be_full = || self.is_open() && self.is_full(bunch, size).1;
        let receipt = match (result, refusals.first()) {
            (Ok(receipt), None) => receipt.map(Receipt::Application),
            (Err(error), _) if refusals.iter().any(|refusal| refusal.1 == error) => {
                return Ok(None);
            }
            (Err(CallError::Full), _) if may_be_full() => return Ok(None),
            (Err(CallError::Encode(_)), _) if !self.dialect_has(bunch.channel) => return Ok(None),
            (_, Some((rule, error))) => {
                return Err(broken!(*rule, "the send to fail as {error:?}", "{result:?}"));
            }
            (Err(error), None) => return Err(broken!("R6", "the send to succeed", "{error:?}")),
        };
        let kind = self.channels.send(bunch);
        let digest = Digest::with_kind(bunch, (bunch.reliable || bunch.open).then_some(&kind));
        let body = Body::Bunch(digest);
        let queued = Queued {
            rule: "R7",
            body,
            receipt,
            is_before_key: false,
            unsent: size,
            has_begun: false,
            expires_at: None,
        };
        self.queue(bunch.channel, bunch.reliable, queued);
        Ok(Some(digest))
    }

    fn is_keep_alive_due(&self, env: &Env) -> bool {
        env.now >= self.link.last_sent + self.config.timers.keep_alive
    }

    /// Does what falls due when the endpoint is asked for a datagram.
    fn prepare_to_send(&mut self, env: &mut Env) {
        if self.link.unresolved() >= 8190 {
            self.abort("L8", Violation::NoAcks, env);
        }
        if !self.is_drained() {
            let deadline =
                self.pacing.is_on().then(|| env.now + self.config.timers.unreliable_life);
            for receipt in self.sender.expire(env.now, deadline) {
                self.untold_expiries += 1;
                if let Some(Receipt::Application(id)) = receipt {
                    self.expected.push("Q9", Event::Receipt { id, is_delivered: false });
                }
            }
        }
        if self.phase == Phase::Flushing {
            let is_paced = self.pacing.is_on();
            let may_extend = is_paced && env.now < self.ended_at + self.config.timers.silence;
            if std::mem::take(&mut self.sender.has_progressed) && may_extend {
                self.since = env.now;
            }
            // What a server has given up does not hold its close back (E14).
            let is_flushed = (self.sender.other_channels_are_idle()
                || self.sender.has_only_given_up())
                && !(is_paced && self.sender.has_unreliable());
            let linger = self.config.timers.linger;
            let wait = (linger / 2).max(linger.saturating_sub(Duration::from_secs(1)));
            if is_flushed || env.now >= self.since + wait {
                self.step_close(close::Input::Flushed, None, env);
            }
        }
        self.is_backing_off &= !self.is_keep_alive_due(env);
    }

    /// Checks a data packet that the endpoint has sent.
    pub fn check_sent(&mut self, datagram: &Datagram<'_>, bytes: usize, env: &mut Env) -> Checked {
        self.prepare_to_send(env);
        let rule = if self.link.unresolved() >= 8190 { "L8" } else { "E1" };
        require!(
            rule,
            !self.is_drained(),
            "silence from a connection that has drained",
            "a packet"
        );
        require!("E2", self.may_send(), "silence until a control bunch has come", "a packet");
        let Datagram::Opaque(opaque) = datagram else {
            return self.check_packet(datagram, bytes, false, env);
        };
        require!("S9", self.has_key, "a clear packet, since no key was given", "an encrypted one");
        let cx = self.context();
        let clear = Mask::decrypt(opaque, &cx).unwrap_or_default();
        let datagram = Datagram::decode(&clear, &cx);
        let datagram =
            datagram.map_err(|error| broken!("S9", "a packet that decrypts", "{error}"))?;
        self.check_packet(&datagram, bytes, true, env)
    }

    fn check_packet(
        &mut self,
        datagram: &Datagram<'_>,
        bytes: usize,
        is_encrypted: bool,
        env: &mut Env,
    ) -> Checked {
        let Datagram::Packet(packet) = datagram else {
            return Err(broken!("S9", "a data packet", "{datagram:?}"));
        };
        require_eq!("H11", "the ids", self.ids, packet.ids);
        self.pacing.check_sent(packet, bytes, self.link.unresolved(), env.now)?;
        let was_congested = self.link.is_congested();
        let number = self.link.check_sent(packet, self.is_keep_alive_due(env), env.now)?;
        if packet.records.bunch_count() == 0 {
            require_eq!("S9", "encrypted:", self.must_encrypt(true), is_encrypted);
        }
        self.check_bunches_may_go(packet)?;
        for bunch in packet.bunches() {
            self.check_bunch(&bunch, number, was_congested, is_encrypted, env)?;
        }
        Ok(())
    }

    fn check_bunches_may_go(&self, packet: &Packet<'_>) -> Checked {
        let count = packet.records.bunch_count();
        let is_parting = self.phase == Phase::Parting;
        require!("E4", count == 0 || !is_parting, "only an ack of the close", "{count} bunches");
        let is_early = count > 0 && self.is_backing_off;
        require!("E8", !is_early, "no bunch before the next keep-alive", "{count} bunches");
        Ok(())
    }

    /// A server keeps in clear what the client must read before it can have the key (S9).
    fn must_encrypt(&self, is_before_key: bool) -> bool {
        let peer_may_lack_key = self.side == Side::Server
            && self.cipher != cipher::State::Encrypted
            && self.sender.has_control_from_before_key();
        self.has_key && !(is_before_key && peer_may_lack_key)
    }

    fn check_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        was_congested: bool,
        is_encrypted: bool,
        env: &mut Env,
    ) -> Checked {
        let timed_fragments = if self.side == Side::Client { 8 } else { 0 };
        let dialect = (&self.context(), &self.config.limits);
        let passed = self.sender.check_sent(bunch, packet, timed_fragments, dialect, env)?;
        let is_new_data = !passed.is_retransmission && bunch.channel != ChannelIndex::CONTROL;
        if is_new_data && self.pacing.is_on() {
            let may_overtake = continues_unreliable(bunch) || !self.sender.has_lost_data();
            require!("Q7", may_overtake, "retransmissions first", "a new bunch");
            self.pacing.check_share(bunch, || self.sender.has_new_data_besides(bunch.channel))?;
        }
        let may_go = passed.is_retransmission || !was_congested;
        require!("L7", may_go, "no new bunch while 255 packets are unresolved", "a new bunch");
        require_eq!("S9", "encrypted:", self.must_encrypt(passed.is_before_key), is_encrypted);
        if bunch.channel == ChannelIndex::CONTROL && bunch.open {
            self.opening_sent = env.now;
        }
        self.pacing.is_backlogged &= self.sender.has_new_data_besides(ChannelIndex::CONTROL);
        self.memory.fragments += 1;
        Ok(())
    }

    /// Checks that all that is due has gone out, now that the endpoint has nothing more to send.
    pub fn check_quiet(&mut self, env: &mut Env) -> Checked {
        self.prepare_to_send(env);
        if self.is_drained() || !self.may_send() {
            return Ok(());
        }
        self.link.check_quiet()?;
        require!("L14", !self.is_keep_alive_due(env), "a keep-alive", "silence");
        if self.phase != Phase::Parting && !self.is_backing_off {
            let data_may_wait =
                self.pacing.is_on() && self.paced_data_is_due_by().is_none_or(|due| env.now < due);
            self.sender.check_quiet(self.link.is_congested(), data_may_wait)?;
            self.pacing.is_backlogged = self.sender.has_new_data_besides(ChannelIndex::CONTROL);
            let is_overdue = env.now >= self.opening_sent + self.config.timers.resend;
            require!("R12", self.control_is_open || !is_overdue, "Hello again", "silence");
        }
        self.step_close(close::Input::AckSent, None, env);
        if self.has_lingered(env.now) {
            self.step_close(close::Input::LingerOver, None, env);
        }
        Ok(())
    }

    /// By when data that waits for the pacer must go out; `None` if something else holds it up (Q5).
    fn paced_data_is_due_by(&self) -> Option<Instant> {
        self.pacing
            .data_is_due_by()
            .filter(|_| self.link.unresolved() < 240 && !self.is_backing_off)
    }

    /// Checks that an endpoint which sleeps until `wakes_at` keeps the times of Q2, Q5 and Q9.
    pub fn check_wakes_in_time(&self, wakes_at: Option<Instant>, now: Instant) -> Checked {
        let has_data = || {
            self.sender.has_lost_data() || self.sender.has_new_data_besides(ChannelIndex::CONTROL)
        };
        let paced = self.paced_data_is_due_by().filter(|_| has_data());
        for (rule, due) in
            [("Q2", self.reorder_wait_ends()), ("Q5", paced), ("Q9", self.sender.next_expiry())]
        {
            let is_in_time = self.is_drained()
                || due.is_none_or(|due| wakes_at.is_some_and(|at| at <= due.max(now)));
            require!(rule, is_in_time, "a timer by {due:?}", "{wakes_at:?}");
        }
        Ok(())
    }

    /// How many bytes the pacer may still have to let through.
    pub fn paced_backlog(&self) -> usize {
        if self.pacing.is_on() { self.sender.backlog.counted_bytes().1 } else { 0 }
    }

    /// Checks what the endpoint says of the connection, but for its path and its login.
    pub fn check_info<S>(&self, info: &ConnectionInfo<S>) -> Checked {
        self.link.check_stats(info.stats)?;
        require_eq!("S9", "encrypted:", self.has_key, info.encrypted);
        let waiting_bytes = self.channels.waiting_bytes + self.early_bytes();
        require_eq!("R3", "receive_bytes:", waiting_bytes, info.receive_bytes);
        if self.is_open() {
            let (least, most) = self.sender.backlog.counted_bytes();
            let counted = info.send_bytes;
            require!(
                "R6",
                (least..=most).contains(&counted),
                "{least} to {most} send_bytes",
                "{counted}"
            );
        }
        Ok(())
    }
}
