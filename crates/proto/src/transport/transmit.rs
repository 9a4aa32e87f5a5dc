//! A datagram's way out: decide whether one is due, fill a packet, and encrypt it.

use alloc::vec::Vec;

use uewire_codec::EncodeError;
use uewire_codec::packet::PacketWriter;

use super::close::ClosePhase;
use super::link::ACK_WINDOW;
use super::send_queue::Gate;
use super::{ControlState, Handler, Resources, Transport};
use crate::error::{EndReason, Violation};
use crate::time::Instant;

/// With one more packet unresolved, the peer could take a new number for an old one (L8).
const MAX_UNRESOLVED_PACKETS: u16 = 8190;

/// How much of the ack window paced data leaves free, so that control bunches are not held up by it.
const CONTROL_HEADROOM: u16 = 16;

/// What the next packet is like.
#[derive(Clone, Copy, Debug)]
struct PacketPlan {
    gate: Gate,
    has_bunches: bool,
    is_clear: bool,
}

impl Transport {
    /// Replaces the contents of `out` with the next datagram, and says whether there was one.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut Vec<u8>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> bool {
        if self.link.unjudged() >= MAX_UNRESOLVED_PACKETS {
            self.abort(Violation::NoAcks.into(), handler);
        }
        let is_keep_alive_due = now >= self.link.keep_alive_at(self.timers(resources));
        // An endpoint polls until there is nothing, so about every other poll ends here.
        let is_idle = self.send_queue.is_idle() && !self.link.owes_ack() && !is_keep_alive_due;
        if (is_idle && self.is_open() && self.is_control_open()) || self.is_drained() {
            return false;
        }
        self.transmit(now, is_keep_alive_due, out, resources, handler)
    }

    /// The rest of [`poll_transmit`](Self::poll_transmit), for a connection that may have work to do.
    fn transmit(
        &mut self,
        now: Instant,
        is_keep_alive_due: bool,
        out: &mut Vec<u8>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> bool {
        self.send_queue.expire(now, &mut resources.pool, |id| handler.on_receipt(id, false));
        if !(self.is_open() && self.is_control_open()) {
            if !self.may_send() {
                return false;
            }
            self.queue_opening_or_close(now, resources, handler);
        }

        let Some(plan) = self.plan_packet(now, is_keep_alive_due, resources) else {
            // The linger's end is checked only now, so that a late timer still lets the close out.
            let has_lingered = self.phase == ClosePhase::Closing && self.linger.has_expired(now);
            if self.phase == ClosePhase::Parting || has_lingered {
                self.drain(handler);
            }
            return false;
        };
        let has_data = match self.write_packet(now, plan, out, resources) {
            Ok(has_data) => has_data,
            Err(error) => {
                self.abort(EndReason::Unsendable(error.into()), handler);
                return false;
            }
        };
        let is_written = plan.is_clear || self.cipher.encrypt(out, resources);
        self.send_queue.on_datagram_sent(now, out.len() + resources.framing_bytes(), has_data);
        is_written
    }

    /// Lets time pass. What then falls due to be sent is found by `poll_transmit`.
    #[inline]
    pub fn handle_timeout(
        &mut self,
        now: Instant,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        if !self.reorder.is_empty() && self.reorder.has_expired(now) {
            self.release_reordered(now, resources, handler);
        }
        if self.phase == ClosePhase::Closing && self.linger.has_expired(now) {
            self.drain(handler);
        } else if self.phase == ClosePhase::Flushing {
            self.linger.start(now);
        }
    }

    /// Queues what the two ends of a connection's life send on a timer.
    #[cold]
    fn queue_opening_or_close(
        &mut self,
        now: Instant,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        // The server is silent until the opening arrives, so no ack could report it lost (R12).
        if let ControlState::AwaitingAck { retransmit_at } = self.control
            && retransmit_at.is_none_or(|due| now >= due)
        {
            let retransmit_at = Some(now + self.timers(resources).resend);
            self.control = ControlState::AwaitingAck { retransmit_at };
            self.send_queue.retransmit_opening(&self.channels);
        }
        self.linger.start(now);
        if self.phase == ClosePhase::Flushing {
            self.poll_flush(now, resources, handler);
        }
    }

    /// A packet is due if there are bunches to send, an urgent ack, or a keep-alive (L6).
    #[inline]
    fn plan_packet(
        &mut self,
        now: Instant,
        is_keep_alive_due: bool,
        resources: &Resources,
    ) -> Option<PacketPlan> {
        self.is_backing_off &= !is_keep_alive_due;
        let link_has_room = self.has_room_for_data();
        let timers = self.own_timers.as_deref().unwrap_or(&resources.timers);
        let expires_at = || now + timers.unreliable_life;
        let gate = Gate {
            is_congested: self.link.is_congested(),
            is_open_to_data: self.send_queue.poll_pacer(
                now,
                link_has_room,
                expires_at,
                &self.channels,
            ),
        };
        let first_fragment = if self.is_backing_off || self.phase == ClosePhase::Parting {
            None
        } else {
            self.send_queue.peek(gate, &self.channels)
        };
        let has_bunches = first_fragment.is_some();
        (has_bunches || self.link.owes_ack() || is_keep_alive_due).then(|| PacketPlan {
            gate,
            has_bunches,
            is_clear: self.cipher.sends_in_clear(first_fragment),
        })
    }

    /// Whether data that the pacer lets through could go out at once, and so hold nothing else up.
    #[inline]
    pub(super) fn has_room_for_data(&self) -> bool {
        !self.is_backing_off && self.link.unjudged() < ACK_WINDOW - CONTROL_HEADROOM
    }

    /// Writes the next packet, not yet encrypted, and says whether it has data.
    #[inline]
    fn write_packet(
        &mut self,
        now: Instant,
        plan: PacketPlan,
        out: &mut Vec<u8>,
        resources: &mut Resources,
    ) -> Result<bool, EncodeError> {
        out.clear();
        let header = self.link.next_header(now, plan.has_bunches);
        let mut writer =
            PacketWriter::new(self.ids, &header, resources.packet_bytes, &resources.tx, out)?;
        let has_data = plan.has_bunches
            && self.send_queue.fill_packet(
                &mut writer,
                header.seq,
                plan.gate,
                &self.channels,
                &mut resources.pool,
                // A packet is encrypted as a whole, so it cannot mix the two sorts of fragment.
                |fragment| self.cipher.sends_in_clear(Some(fragment)) == plan.is_clear,
            );
        self.link.write_inline_acks(|ack| writer.push_ack(&ack) == Ok(true));
        writer.finish();
        Ok(has_data)
    }
}
