//! A data packet's way out.

use alloc::vec::Vec;

use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::packet::PacketWriter;
use uewire_codec::{EncodeError, Side};

use super::role::Tools;
use super::{Connection, Phase, Role, Shared, Wait, Wrapping};
use crate::{EndReason, Instant, Violation, WholeBunch};

/// L8: one more unjudged packet, and the peer could take a new one for an old one.
const MOST_UNJUDGED: u16 = 8190;

impl<R: Role> Connection<R> {
    /// Replaces the contents of `out` with the next datagram, and says whether there was one.
    #[inline]
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut Vec<u8>,
        shared: &mut Shared<R>,
    ) -> bool {
        self.arm(now);
        if self.link.unjudged() >= MOST_UNJUDGED {
            self.abort(Violation::NoAcks.into(), shared);
        }
        if self.is_drained() || !self.may_speak() {
            if self.phase == Phase::Parting {
                self.drain(shared);
            }
            return false;
        }
        self.queue_what_is_due(now, shared);

        let is_keep_alive_due = now >= self.link.keep_alive_at(self.timers(shared));
        self.is_backing_off &= !is_keep_alive_due;
        let is_parting = self.phase == Phase::Parting;
        let first_is_clear = self
            .outbox
            .peek(self.link.is_congested(), &self.channels)
            .filter(|_| !is_parting && !self.is_backing_off)
            .map(|piece| goes_in_clear(self.wrapping.as_deref(), piece));
        if first_is_clear.is_none() && !self.link.owes_ack() && !is_keep_alive_due {
            // A late timer may find the linger over before the close has gone out once.
            if is_parting || (self.phase == Phase::Closing && self.wait.is_over(now)) {
                self.drain(shared);
            }
            return false;
        }

        let tools = &mut shared.tools;
        if let Err(error) = self.write_packet(now, first_is_clear, out, tools) {
            self.abort(EndReason::Unsendable(error.into()), shared);
            return false;
        }
        match &mut self.wrapping {
            // Until the client can have the key, keep-alives go in clear too: its acks of them are
            // what shows EncryptionAck lost.
            Some(wrapping) if !first_is_clear.unwrap_or(wrapping.clear_until.is_some()) => {
                wrapping.wrap(out, &mut tools.scratch, &tools.tx).is_some()
            }
            _ => true,
        }
    }

    /// Writes the next packet in clear. It has pieces if `first_is_clear` says whether those stay so.
    #[inline(always)]
    fn write_packet(
        &mut self,
        now: Instant,
        first_is_clear: Option<bool>,
        out: &mut Vec<u8>,
        tools: &mut Tools,
    ) -> Result<(), EncodeError> {
        out.clear();
        let congested = self.link.is_congested();
        let header = self.link.next_header(now, first_is_clear.is_some());
        let mut writer = PacketWriter::new(self.ids, &header, tools.packet_bytes, &tools.tx, out)?;
        if let Some(is_clear) = first_is_clear {
            let belongs =
                |piece: &Bunch<'_>| goes_in_clear(self.wrapping.as_deref(), piece) == is_clear;
            self.outbox.fill(
                &mut writer,
                header.seq,
                congested,
                &self.channels,
                &mut tools.pool,
                belongs,
            );
        }
        self.link.write_inline_acks(|ack| writer.push_ack(&ack) == Ok(true));
        writer.finish();
        Ok(())
    }

    #[inline]
    fn queue_what_is_due(&mut self, now: Instant, shared: &mut Shared<R>) {
        // R12: the server is silent until Hello arrives, so no ack can report Hello lost.
        if R::SIDE == Side::Client
            && !self.control_is_open
            && self.resend_opening.is_none_or(|due| now >= due)
        {
            self.resend_opening = Some(now + self.timers(shared).resend);
            self.outbox.resend_opening(&self.channels);
        }
        if self.phase != Phase::Flushing {
            return;
        }
        let has_waited = matches!(self.wait, Wait::Until(until) if now >= until.before(self.timers(shared).linger / 2));
        if has_waited || self.outbox.other_channels_are_idle() {
            (self.phase, self.is_backing_off) = (Phase::Closing, false);
            let close = WholeBunch::closing(ChannelIndex::CONTROL, CloseReason::DESTROYED);
            if self
                .outbox
                .push(
                    &close,
                    &ChannelKind::Control,
                    None,
                    false,
                    &mut self.channels,
                    &mut shared.tools,
                )
                .is_err()
            {
                self.drain(shared);
            }
        }
    }
}

#[inline]
fn goes_in_clear(wrapping: Option<&Wrapping>, piece: &Bunch<'_>) -> bool {
    wrapping.is_none_or(|wrapping| wrapping.goes_in_clear(piece))
}
