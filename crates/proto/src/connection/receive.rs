//! A data packet's way in.

use alloc::vec::Vec;

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::message::{Message, Messages};
use uewire_codec::packet::Packet;
use uewire_codec::{Datagram, Opaque, PacketSeq, Side};

use super::{Connection, Phase, Role, SendId, Shared};
use crate::channel::ChannelError;
use crate::event::Event;
use crate::{Instant, Stage, Violation, WholeBunch};

/// A message of one byte becomes an event of hundreds, so their number needs a limit of its own.
const MAX_MESSAGES_PER_PACKET: usize = 4096;
/// How many times its size a control bunch may take once it is decoded.
const DECODED_GROWTH: usize = 32;

impl<R: Role> Connection<R> {
    /// Takes a datagram whose prefix marks it as data for this connection. Returns whether it was
    /// a new packet.
    #[inline]
    pub fn handle_data(&mut self, now: Instant, bytes: &[u8], shared: &mut Shared<R>) -> bool {
        if matches!(self.phase, Phase::Parting | Phase::Drained) {
            return false;
        }
        let result = match &Datagram::decode(bytes, &shared.tools.rx) {
            Ok(Datagram::Packet(packet)) => {
                let must_be_wrapped =
                    self.wrapping.as_ref().is_some_and(|wrapping| wrapping.peer_wraps);
                return !must_be_wrapped && self.handle_packet(now, packet, shared);
            }
            Ok(Datagram::Opaque(opaque)) => self.handle_wrapped(now, opaque, shared),
            Ok(Datagram::Handshake(_)) => Ok(false),
            Err(error) => Err(Violation::Malformed(*error)),
        };
        result.unwrap_or_else(|violation| {
            self.close(violation.into(), shared);
            false
        })
    }

    fn handle_wrapped(
        &mut self,
        now: Instant,
        opaque: &Opaque<'_>,
        shared: &mut Shared<R>,
    ) -> Result<bool, Violation> {
        let Some(wrapping) = &mut self.wrapping else {
            // K4: the server is there, though we cannot read it until our application has the key.
            if R::SIDE == Side::Client && self.stage == Stage::Application {
                self.link.hear(now);
            }
            return Ok(false);
        };
        let is_first = !wrapping.peer_wraps;
        let mut clear = core::mem::take(&mut shared.clear);
        let unwrapped =
            wrapping.unwrap(opaque, &mut clear, &mut shared.tools.scratch, &shared.tools.rx);
        let result = match unwrapped.map(|()| Datagram::decode(&clear, &shared.tools.rx)) {
            Ok(Ok(Datagram::Packet(_))) if is_first && !self.discard_clear_data() => {
                Err(Violation::ClearData)
            }
            Ok(Ok(Datagram::Packet(packet))) => Ok(self.handle_packet(now, &packet, shared)),
            Ok(Err(error)) => Err(Violation::Malformed(error)),
            Ok(Ok(_)) | Err(_) => Err(Violation::Unwrapping),
        };
        shared.clear = clear;
        result
    }

    /// Discards what came in clear and still waits, and says whether that was all of it. Reliable data
    /// has been acked and will not come again, so it can be neither trusted nor dropped (S9).
    fn discard_clear_data(&mut self) -> bool {
        self.channels.discard_unreliable();
        self.channels.buffered_bytes() == 0 || !self.is_open()
    }

    /// Takes a bunch that came in clear although we have the key, and says whether its packet may
    /// be acked. Nothing is delivered: an honest peer retransmits it encrypted (S9).
    fn handle_clear_bunch(&mut self, bunch: &Bunch<'_>, shared: &mut Shared<R>) -> bool {
        if self.channels.is_duplicate(bunch) {
            return true;
        }
        if bunch.channel != ChannelIndex::CONTROL || bunch.partial.is_some() {
            return false;
        }
        let messages = Messages::decode(&bunch.payload, &shared.tools.rx).unwrap_or_default();
        let has_login =
            messages.list.iter().any(|message| matches!(message.body, Message::Login(_)));
        if has_login && R::SIDE == Side::Server {
            self.close(Violation::Unencrypted.into(), shared);
        } else if bunch.close.is_some() {
            // A peer that could not get the key has no other way to leave.
            self.peer_closed(shared);
            return true;
        }
        false
    }

    #[inline]
    fn handle_packet(&mut self, now: Instant, packet: &Packet<'_>, shared: &mut Shared<R>) -> bool {
        if self.unpolled_events == 0 {
            self.unpolled_bytes = 0;
        }
        shared.messages_in_packet = 0;
        let Some(join_is_acked) = self.handle_acks(now, packet, shared) else { return false };
        let (seq, has_bunches) = (packet.header.seq, packet.records.bunch_count() > 0);
        // E6: while the application is behind, bunches go unacked and so come again.
        let has_room = self.unpolled_events < shared.tools.limits.events
            && self.unpolled_bytes < shared.tools.limits.event_bytes;
        let (mut is_taken, mut has_control) = (has_room || !has_bunches, false);
        self.is_backing_off = has_bunches && !(has_room && self.is_open());
        let is_clear_but_keyed =
            self.wrapping.as_ref().is_some_and(|wrapping| !wrapping.peer_wraps);
        for bunch in packet.bunches() {
            let is_control = bunch.channel == ChannelIndex::CONTROL;
            has_control |= is_control;
            match self.phase {
                Phase::Open if has_room && is_clear_but_keyed => {
                    is_taken &= self.handle_clear_bunch(&bunch, shared)
                }
                Phase::Open if has_room && self.may_speak() && self.channels.passes(&bunch) => {
                    let whole =
                        WholeBunch::from_fragment(&bunch, shared.tools.pool.copy(&bunch.payload));
                    self.unpolled_bytes += whole.allocated_bytes();
                    self.emit(R::Event::bunch(whole), shared);
                }
                Phase::Open if has_room => is_taken &= self.handle_bunch(&bunch, seq, shared),
                Phase::Flushing | Phase::Closing if is_control && bunch.close.is_some() => {
                    self.peer_closed(shared)
                }
                _ => is_taken &= is_control,
            }
        }

        match self.phase {
            Phase::Parting if is_taken => self.link.acknowledge(seq, true),
            _ if !has_bunches => self.link.acknowledge(seq, false),
            Phase::Open if is_taken && has_control && self.login.is_judging_join() => {
                self.withheld = Some(seq)
            }
            Phase::Open if is_taken => self.link.acknowledge(seq, true),
            _ => {}
        }
        // After the bunches, since a server may refuse Join in the very packet that acks it.
        if join_is_acked {
            let mut actions = Vec::new();
            self.login.join_acked(&mut actions);
            self.perform(actions, shared);
        }
        if self.phase == Phase::Closing && self.channels.control().sender.is_empty() {
            self.drain(shared);
        }
        true
    }

    /// Returns whether Join has just been acked; `None` if the link drops the packet.
    #[inline]
    fn handle_acks(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        shared: &mut Shared<R>,
    ) -> Option<bool> {
        let mut join_is_acked = false;
        let mut settled = |piece: Option<&Bunch<'_>>, receipt: Option<SendId>, delivered: bool| {
            if let Some(piece) = piece.filter(|piece| piece.channel == ChannelIndex::CONTROL) {
                (self.control_is_open, self.resend_opening) = (true, None);
                if let Some(wrapping) = &mut self.wrapping {
                    wrapping.clear_until.take_if(|until| piece.reliable == Some(*until));
                }
            }
            match receipt {
                Some(SendId::JOIN) => join_is_acked = true,
                Some(id) => {
                    self.unpolled_events += 1;
                    shared.events.push_back(R::Event::receipt(id, delivered).queued(self.id));
                }
                None => {}
            }
        };
        let accepted = self.link.handle_packet(now, packet, |seq, delivered| {
            self.outbox.handle_report(
                seq,
                delivered,
                &mut self.channels,
                &mut shared.tools.pool,
                &mut settled,
            );
        });
        accepted.ok().map(|()| join_is_acked)
    }

    /// Returns whether the packet may still be acked.
    #[inline(never)]
    fn handle_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        shared: &mut Shared<R>,
    ) -> bool {
        let (channel, opener) = (bunch.channel, self.opener(R::SIDE.peer()));
        let mut control = Vec::new();
        self.control_is_open |=
            R::SIDE == Side::Server && channel == ChannelIndex::CONTROL && bunch.reliable.is_some();
        let result = if self.may_speak() {
            self.channels.receive(bunch, packet, opener, &mut shared.tools, |whole| {
                if channel == ChannelIndex::CONTROL {
                    self.unpolled_bytes += DECODED_GROWTH * whole.payload.len().div_ceil(8);
                    control.push(whole);
                } else {
                    self.unpolled_bytes += whole.allocated_bytes();
                    self.unpolled_events += 1;
                    shared.events.push_back(R::Event::bunch(whole).queued(self.id));
                }
            })
        } else {
            Err(ChannelError::BeforeControl)
        };
        for whole in control {
            self.handle_control(&whole, shared);
            shared.tools.pool.recycle(whole);
        }
        result.unwrap_or_else(|error| {
            self.close(Violation::Channel { channel, error }.into(), shared);
            false
        })
    }

    fn handle_control(&mut self, bunch: &WholeBunch, shared: &mut Shared<R>) {
        if let Err(violation) = self.handle_messages(bunch, shared) {
            self.close(violation.into(), shared);
        }
        if bunch.close.is_some() && !self.is_drained() {
            self.peer_closed(shared);
        }
    }

    fn handle_messages(
        &mut self,
        bunch: &WholeBunch,
        shared: &mut Shared<R>,
    ) -> Result<(), Violation> {
        let messages =
            Messages::decode(&bunch.payload, &shared.tools.rx).map_err(Violation::Malformed)?;
        shared.messages_in_packet += messages.list.len();
        if shared.messages_in_packet > MAX_MESSAGES_PER_PACKET {
            return Err(Violation::MessageFlood);
        }
        for message in messages.list {
            if let Message::CloseReason { reason } = &message.body {
                self.peer_reason = Some(reason.text().into());
            }
            let mut actions = Vec::new();
            self.login.message(message, &shared.config, &mut actions);
            self.perform(actions, shared);
        }
        match messages.unread {
            unread if unread.is_empty() || !self.is_open() => {}
            unread if shared.common().unknown_messages => {
                self.emit(R::Event::unread(unread), shared)
            }
            unread => return Err(Violation::UnreadBits(unread.len())),
        }
        Ok(())
    }
}
