//! The phases of a close. The table is in `spec/endings.md`.

use core::time::Duration;

use uewire_codec::Side;
use uewire_codec::bunch::{ChannelIndex, CloseReason};

use super::channel::WholeBunch;
use super::{Handler, Resources, Transport};
use crate::config::Timers;
use crate::error::EndReason;
use crate::logging::log_transition;
use crate::time::{Deadline, Instant};

/// How much of the linger is left for the close and its retransmissions, unless that is over half.
const CLOSE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClosePhase {
    Open,
    /// We have ended the connection. The close waits for the other channels' data to be acked,
    /// since a peer reads nothing after it (E4).
    Flushing,
    /// Our close is queued or in flight.
    Closing,
    /// The peer's close has arrived, and is to be acked once.
    Parting,
    /// Nothing more is sent or read.
    Drained,
}

#[derive(Clone, Copy, Debug)]
enum CloseInput {
    /// This side ends the connection, and wants the peer to know.
    Close,
    /// The other channels' data is acked, or the linger is nearly over.
    Flushed,
    /// The peer's close has arrived.
    PeerClose,
    /// There is nothing left to send, or no point in sending it.
    Drain,
}

impl ClosePhase {
    fn next(self, input: CloseInput) -> Self {
        match (self, input) {
            (Self::Open, CloseInput::Close) => Self::Flushing,
            (Self::Flushing, CloseInput::Flushed) => Self::Closing,
            (Self::Open | Self::Flushing | Self::Closing, CloseInput::PeerClose) => Self::Parting,
            (_, CloseInput::Drain) => Self::Drained,
            (phase, _) => phase,
        }
    }
}

impl Transport {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.phase == ClosePhase::Open
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.phase == ClosePhase::Drained
    }

    /// Ends the connection, and lingers to tell the peer.
    pub fn close(&mut self, reason: EndReason, resources: &Resources, handler: &mut impl Handler) {
        if !self.may_send() {
            self.abort(reason, handler);
        } else if self.is_open() {
            let timers = *self.timers(resources);
            self.linger = Deadline::After(timers.linger);
            self.flush_limit = Deadline::After(timers.silence);
            self.send_queue.may_give_up = resources.side() == Side::Server;
            self.end(CloseInput::Close, reason, handler);
        }
    }

    /// Ends the connection, and sends nothing more.
    pub fn abort(&mut self, reason: EndReason, handler: &mut impl Handler) {
        self.end(CloseInput::Drain, reason, handler);
    }

    pub(super) fn handle_peer_close(&mut self, handler: &mut impl Handler) {
        self.end(CloseInput::PeerClose, EndReason::Peer(None), handler);
    }

    /// Stops lingering. The ending has been reported already.
    pub(super) fn drain(&mut self, handler: &mut impl Handler) {
        debug_assert!(!self.is_open(), "a connection must end before it drains");
        self.advance(CloseInput::Drain, handler);
    }

    /// When the close goes out even if the other channels' data is still unacked.
    pub(super) fn flush_deadline(&self, timers: &Timers) -> Option<Instant> {
        self.linger.instant().map(|end| end.before(CLOSE_TIME.min(timers.linger / 2)))
    }

    /// Queues the close once there is nothing more to wait for.
    pub(super) fn poll_flush(
        &mut self,
        now: Instant,
        resources: &mut Resources,
        handler: &mut impl Handler,
    ) {
        debug_assert_eq!(self.phase, ClosePhase::Flushing);
        // A paced backlog can take far longer than the linger, so it may go on while the peer acks
        // it. The limit stops a peer from keeping the connection with a trickle of acks (Q8).
        self.flush_limit.start(now);
        if self.send_queue.take_progress()
            && self.send_queue.is_paced()
            && !self.flush_limit.has_expired(now)
        {
            self.linger = Deadline::At(now + self.timers(resources).linger);
        }
        let deadline = self.flush_deadline(self.timers(resources));
        if self.send_queue.is_flushed() || deadline.is_some_and(|deadline| now >= deadline) {
            self.advance(CloseInput::Flushed, handler);
            self.is_backing_off = false;
            let close = WholeBunch::closing(ChannelIndex::CONTROL, CloseReason::DESTROYED);
            if self.send_control(close, None, resources).is_err() {
                self.drain(handler);
            }
        }
    }

    /// Only the first ending is reported, so that each connection has exactly one (E1).
    fn end(&mut self, input: CloseInput, reason: EndReason, handler: &mut impl Handler) {
        if self.is_open() {
            handler.on_closed(self.path.remote, reason);
            // Nothing more is delivered, so what waits need not take memory during the linger (E4).
            self.channels.discard_buffered();
        }
        self.advance(input, handler);
    }

    fn advance(&mut self, input: CloseInput, handler: &mut impl Handler) {
        let old = self.phase;
        self.phase = old.next(input);
        log_transition(self.path.remote, "close", old, self.phase);
        if self.is_drained() && old != ClosePhase::Drained {
            self.report_drained(handler);
        }
    }

    /// No ack can come any more, so each tracked bunch that is still open is reported lost (R4).
    fn report_drained(&self, handler: &mut impl Handler) {
        for id in self.channels.receipts().chain(self.send_queue.receipts()) {
            handler.on_receipt(id, false);
        }
        // The close itself carries no data, so its ack does not matter.
        let mut unacked_control = self.channels.control().sender.fragments();
        let is_control_acked = unacked_control.all(|(fragment, _)| fragment.closes);
        handler.on_drained(is_control_acked && self.send_queue.is_data_acked());
    }
}
