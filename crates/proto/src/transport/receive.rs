//! A datagram's way in: decrypt it, reorder it, read its acks, deliver its bunches, and decide on its own ack.

use alloc::vec::Vec;

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::packet::{Bunches, Packet};
use uewire_codec::{Datagram, Opaque, PacketSeq, Side};

use super::channel::WholeBunch;
use super::channel_table::Opener;
use super::close::ClosePhase;
use super::send_queue::Outcome;
use super::{ControlState, Handler, Resources, Transport};
use crate::drops::DropReason;
use crate::error::{ChannelError, Violation};
use crate::logging::{log, log_transition};
use crate::time::Instant;

/// For how many of a packet's bunches the header is read only once.
const KEPT_HEADERS: usize = 16;

impl Transport {
    /// Takes a datagram whose prefix marks it as data for this connection. The caller counts a drop.
    #[inline]
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        bytes: &[u8],
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> Result<(), DropReason> {
        if !self.reads_packets() {
            return Err(DropReason::Closed);
        }
        match &Datagram::decode_with(bytes, &resources.rx, &mut [None; KEPT_HEADERS]) {
            Ok(Datagram::Packet(_)) if self.cipher.is_encrypted() => Err(DropReason::Unencrypted),
            Ok(Datagram::Packet(packet)) => {
                self.order_packet(now, packet, bytes, resources, handler)
            }
            Ok(Datagram::Opaque(opaque)) => {
                let mut plaintext = core::mem::take(&mut resources.plaintext);
                let result = self.handle_encrypted(now, opaque, &mut plaintext, resources, handler);
                resources.plaintext = plaintext;
                result
            }
            Ok(Datagram::Handshake(_)) => Err(DropReason::Malformed),
            Err(error) => {
                self.handle_unreadable(Violation::Malformed(*error), resources, handler);
                Err(DropReason::Malformed)
            }
        }
    }

    fn reads_packets(&self) -> bool {
        !matches!(self.phase, ClosePhase::Parting | ClosePhase::Drained)
    }

    /// A datagram that cannot be read closes the connection, as in the engine (E7). Once the peer
    /// encrypts, though, it is more likely to be someone else's forgery than the peer's fault (X3).
    #[cold]
    fn handle_unreadable(
        &mut self,
        violation: Violation,
        resources: &Resources,
        handler: &mut impl Handler,
    ) {
        if self.cipher.is_encrypted() && !resources.unprotected.close_on_forged_packet {
            log!(Debug, "{}: unauthenticated: {violation}", self.path.remote);
        } else {
            self.close(violation.into(), resources, handler);
        }
    }

    #[inline(never)]
    fn handle_encrypted(
        &mut self,
        now: Instant,
        opaque: &Opaque<'_>,
        plaintext: &mut Vec<u8>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> Result<(), DropReason> {
        let is_first = self.cipher.is_keyed();
        let old_state = self.cipher.name();
        if let Err(reason) = self.cipher.decrypt(opaque, plaintext, resources) {
            // With no key this is no fault: the peer may have had its own key sooner.
            if reason != DropReason::NoKey {
                self.handle_unreadable(Violation::Unwrapping, resources, handler);
            }
            return Err(reason);
        }
        log_transition(self.path.remote, "cipher", old_state, self.cipher.name());
        if is_first {
            self.discard_reordered(DropReason::Unencrypted, resources);
        }

        let mut headers = [None; KEPT_HEADERS];
        let (violation, reason) =
            match Datagram::decode_with(plaintext, &resources.rx, &mut headers) {
                Ok(Datagram::Packet(_)) if is_first && !self.discard_clear_data() => {
                    (Violation::ClearData, DropReason::Closed)
                }
                Ok(Datagram::Packet(packet)) => {
                    return self.order_packet(now, &packet, plaintext, resources, handler);
                }
                // A second handler flag is set, and we have only one transform.
                Ok(_) => (Violation::Unwrapping, DropReason::DecryptionFailed),
                Err(error) => (Violation::Malformed(error), DropReason::Malformed),
            };
        self.close(violation.into(), resources, handler);
        Err(reason)
    }

    /// Discards what came in clear and still waits, and says whether that was all of it. Reliable data
    /// has been acked and will not come again, so it can be neither trusted nor dropped (S9).
    fn discard_clear_data(&mut self) -> bool {
        self.channels.discard_unreliable();
        self.channels.buffered_bytes() == 0
    }

    /// Reads a packet now, or has it wait for those that it has overtaken. `datagram` is its clear form.
    #[inline]
    fn order_packet(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        datagram: &[u8],
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> Result<(), DropReason> {
        let is_early = packet.header.seq != self.link.next_expected()
            && !resources.unprotected.no_reorder_buffer
            && matches!(self.link.check(&packet.header), Ok(2..));
        let result = if is_early {
            let deadline = now + self.timers(resources).reorder;
            self.reorder.insert(packet.header.seq, datagram, deadline, &mut resources.pool)
        } else {
            self.handle_packet(now, packet, resources, handler)
        };
        if !self.reorder.is_empty() {
            self.release_reordered(now, resources, handler);
        }
        result
    }

    /// Reads the waiting packets that are now in order, or that may wait no longer (Q2).
    #[inline(never)]
    pub(super) fn release_reordered(
        &mut self,
        now: Instant,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        while self.reads_packets() {
            // The buffer gives way to the channels, so it never causes a violation of their limit.
            let room = handler
                .receive_bytes(&resources.limits)
                .saturating_sub(self.channels.counted_bytes());
            let Some(datagram) = self.reorder.pop_ready(now, self.link.next_expected(), room)
            else {
                return;
            };
            let result = match Datagram::decode(datagram.as_raw_slice(), &resources.rx) {
                Ok(Datagram::Packet(packet)) => {
                    self.handle_packet(now, &packet, resources, handler)
                }
                _ => Err(DropReason::Malformed),
            };
            if let Err(reason) = result {
                self.record_drop(reason, resources);
            }
            resources.pool.put(datagram);
        }
        self.discard_reordered(DropReason::Closed, resources);
    }

    fn discard_reordered(&mut self, reason: DropReason, resources: &mut Resources) {
        while let Some(datagram) = self.reorder.pop() {
            self.record_drop(reason, resources);
            resources.pool.put(datagram);
        }
    }

    #[inline]
    fn handle_packet(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> Result<(), DropReason> {
        handler.on_packet_start();
        self.handle_acks(now, packet, resources, handler)?;
        if packet.records.bunch_count() == 0 {
            // An urgent ack of a keep-alive would draw an ack in turn, without end (L6).
            self.link.acknowledge(packet.header.seq, false);
            self.is_backing_off = false;
        } else {
            self.handle_bunches(packet, resources, handler);
        }
        handler.on_packet_end(self, resources);
        if self.phase == ClosePhase::Closing && self.channels.control().sender.is_empty() {
            self.drain(handler);
        }
        Ok(())
    }

    /// Shows the packet to the link, and acts on each of our packets that it reports acked or lost.
    #[inline]
    fn handle_acks(
        &mut self,
        now: Instant,
        packet: &Packet<'_>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> Result<(), DropReason> {
        let mut on_outcome = |outcome: Outcome| match outcome {
            Outcome::ControlAcked(seq) => {
                self.control = ControlState::Open;
                self.cipher.handle_control_ack(seq);
            }
            Outcome::Receipt { id, delivered } => handler.on_receipt(id, delivered),
        };
        let accepted = self.link.handle_packet(now, packet, |seq, is_acked| {
            let channels = &mut self.channels;
            let pool = &mut resources.pool;
            self.send_queue.resolve_packet(seq, is_acked, channels, pool, &mut on_outcome);
        });
        accepted.map_err(DropReason::from)
    }

    /// Delivers a packet's bunches, and acks it only if all were taken. Leaving it unacked is the
    /// protocol's one way to refuse a bunch: the peer sees a loss, and retransmits.
    #[inline]
    fn handle_bunches(
        &mut self,
        packet: &Packet<'_>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        let seq = packet.header.seq;
        // An application that is behind with its events holds the peer back in this way (E6).
        let has_room = handler.has_room(&resources.limits);
        // The first encrypted packet ends this state before its bunches are read.
        let is_clear_despite_key = self.cipher.is_keyed();
        self.is_backing_off = !(has_room && self.is_open());

        let mut may_ack = has_room;
        let mut has_control = false;
        let mut bunches = packet.bunches();
        loop {
            if self.is_open() && has_room && !is_clear_despite_key {
                self.deliver_plain_bunches(&mut bunches, resources, handler);
                if bunches.is_empty() {
                    break;
                }
            }
            let Some(bunch) = bunches.next() else { break };
            let is_control = bunch.channel == ChannelIndex::CONTROL;
            has_control |= is_control;
            match self.phase {
                ClosePhase::Open if !has_room => {}
                ClosePhase::Open if is_clear_despite_key => {
                    may_ack &= self.handle_clear_bunch(&bunch, resources, handler);
                }
                ClosePhase::Open => may_ack &= self.handle_bunch(&bunch, seq, resources, handler),
                ClosePhase::Flushing | ClosePhase::Closing
                    if is_control && bunch.close.is_some() =>
                {
                    self.handle_peer_close(handler);
                }
                // Data that comes after the ending is not delivered, so it must not be acked (E4).
                _ => may_ack &= is_control,
            }
        }

        match self.phase {
            _ if !may_ack => {}
            ClosePhase::Open if has_control && handler.withholds_acks() => {
                self.withheld_ack = Some(self.link.last_place());
            }
            ClosePhase::Open | ClosePhase::Parting => self.link.acknowledge(seq, true),
            ClosePhase::Flushing | ClosePhase::Closing | ClosePhase::Drained => {}
        }
    }

    /// The fast path: delivers the next bunches for as long as they need only be handed on. No
    /// other channel exists before the control channel opens, so E2 needs no check here.
    #[inline]
    fn deliver_plain_bunches(
        &mut self,
        bunches: &mut Bunches<'_>,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        while let Some((header, payload)) =
            bunches.next_plain_if(|header| self.channels.try_fast_receive(header, resources))
        {
            let payload = resources.pool.copy(&payload.into());
            handler.on_bunch(|| WholeBunch::from_plain(header, payload));
        }
    }

    /// Takes any bunch, and says whether its packet may still be acked.
    #[inline(never)]
    fn handle_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) -> bool {
        let channel = bunch.channel;
        let is_control = channel == ChannelIndex::CONTROL;
        if self.control == ControlState::AwaitingOpening && is_control && bunch.reliable.is_some() {
            self.control = ControlState::Open;
        }
        if is_control && !self.channels.has_delivered_control() {
            self.log_wrong_first_number(bunch, resources);
        }

        // The handler may answer a control bunch, so it gets those once the channel is free again.
        let mut control_bunches = Vec::new();
        let result = if self.may_send() {
            let opener = Opener::new(resources.side().peer(), handler.client_may_open());
            let place = self.link.last_place();
            self.channels.receive(bunch, packet, place, opener, resources, |whole| {
                if is_control { control_bunches.push(whole) } else { handler.on_bunch(|| whole) }
            })
        } else {
            Err(ChannelError::BeforeControl)
        };
        let is_over_limit =
            self.channels.counted_bytes() > handler.receive_bytes(&resources.limits);
        let result = match result {
            Ok(_) if is_over_limit => Err(ChannelError::BufferFull),
            result => {
                result.map(|may_ack| may_ack && !self.is_still_sending_on_closed(bunch, resources))
            }
        };
        for whole in control_bunches {
            if let Err(violation) = handler.on_control_bunch(&whole, self, resources) {
                self.close(violation.into(), resources, handler);
            }
            if whole.close.is_some() {
                self.handle_peer_close(handler);
            }
            resources.pool.recycle(whole);
        }
        result.unwrap_or_else(|error| {
            self.close(Violation::Channel { channel, error }.into(), resources, handler);
            false
        })
    }

    /// A server takes the ack of an actor's close to mean that nothing more comes for that actor, and
    /// gives the channel to another. So a client withholds it until its own calls are through (R19).
    fn is_still_sending_on_closed(&self, bunch: &Bunch<'_>, resources: &Resources) -> bool {
        resources.side() == Side::Client
            && bunch.reliable.is_some()
            && self.channels.closed_actor(bunch.channel).is_some_and(|channel| {
                !channel.sender.is_empty() || self.send_queue.has_unreliable_of(bunch.channel)
            })
    }

    /// A peer that replays a recorded message, or misreads the cookie, is otherwise met with silence.
    #[cold]
    fn log_wrong_first_number(&self, bunch: &Bunch<'_>, resources: &Resources) {
        let due = self.channels.first_incoming();
        // A later number may only have overtaken the first, unless its bunch opens the channel.
        if let Some(seq) =
            bunch.reliable.filter(|&seq| seq != due && (bunch.open || seq.since(due) < 0))
        {
            let (peer, side) = (self.path.remote, resources.side().peer());
            log!(
                Info,
                "{peer}: the {side}'s first reliable number is {seq}, but the cookie sets {due}"
            );
        }
    }

    /// Takes a bunch that came in clear although we have the key, and says whether its packet may
    /// be acked. Nothing is delivered: an honest peer retransmits it encrypted (S9).
    #[cold]
    fn handle_clear_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        resources: &Resources,
        handler: &mut impl Handler,
    ) -> bool {
        if self.channels.is_duplicate(bunch) {
            return true;
        }
        if bunch.channel != ChannelIndex::CONTROL || bunch.partial.is_some() {
            return false;
        }
        if let Err(violation) = handler.on_clear_control_bunch(bunch, resources) {
            self.close(violation.into(), resources, handler);
            return false;
        }
        // A peer that could not get the key has no other way to leave.
        if bunch.close.is_some() {
            self.handle_peer_close(handler);
        }
        bunch.close.is_some()
    }
}
