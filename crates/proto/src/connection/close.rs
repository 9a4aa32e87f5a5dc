//! How a connection ends (E1, E4).

use alloc::string::String;
use alloc::vec::Vec;

use super::{Connection, Phase, Role, SendId, Shared, Wait};
use crate::EndReason;
use crate::event::Event;

impl<R: Role> Connection<R> {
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

    pub(super) fn drain(&mut self, shared: &mut Shared<R>) {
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

    pub(super) fn peer_closed(&mut self, shared: &mut Shared<R>) {
        let reason = EndReason::Peer(self.peer_reason.take().map(String::from));
        self.end(reason, Phase::Parting, shared);
    }
}
