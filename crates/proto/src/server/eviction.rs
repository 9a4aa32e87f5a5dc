//! Making room at the cap on pending logins, at the expense of one that has stalled.

use super::{Peer, Server};
use crate::config::ServerConfig;
use crate::error::{EndReason, Stage};
use crate::ids::ConnectionId;
use crate::login::ServerLoginState;
use crate::time::Instant;

impl Peer {
    /// Since when the client has kept the server waiting. Keep-alives count only while the server's
    /// own application is deciding, or they could hold a place for the whole of a stage.
    fn stalled_since(&self) -> Instant {
        match self.progress.stage() {
            Stage::Application => self.last_progress.max(self.connection.transport.last_heard()),
            _ => self.last_progress,
        }
    }

    /// Notes where a pending login stands, and says whether it is still pending (H31).
    pub(super) fn note_progress(&mut self, now: Instant, config: &ServerConfig) -> bool {
        let state = self.connection.login_state();
        if core::mem::replace(&mut self.progress, state) != state {
            self.last_progress = now;
        }
        // An engine sends nothing while it loads the map, so from Welcome on only the budget bounds it.
        let is_welcomed = self.welcomed_to.is_some() && !config.common.unprotected.no_eviction;
        self.is_pending = !is_welcomed && state != ServerLoginState::Joined;
        self.is_pending
    }
}

impl Server {
    /// Starts to watch a new connection for a stall, if the server evicts at all.
    pub(super) fn watch_for_eviction(&mut self, id: ConnectionId) {
        if self.shared.config.common.unprotected.no_eviction {
            return;
        }
        self.eviction_queue.push(self.now + self.shared.config.evict_after, id);
        // Each sweep halves the queue at least, so it costs a constant for each push.
        if self.eviction_queue.len() > 2 * self.pending_logins + 64 {
            let peers = &self.peers;
            self.eviction_queue
                .retain(|(_, id)| peers.get(id.0).is_some_and(|peer| peer.is_pending));
        }
    }

    /// Evicts the pending login that has stalled the longest, if that is long enough, and says
    /// whether there was one (H31).
    pub(super) fn evict_stalled_login(&mut self) -> bool {
        let wait = self.shared.config.evict_after;
        while let Some((queued_for, id)) = self.eviction_queue.pop(self.now) {
            let Some(peer) = self.peers.get_mut(id.0).filter(|peer| peer.is_pending) else {
                continue;
            };
            // Packets do not update the queue, so an entry is corrected only when it comes up.
            let due = peer.stalled_since() + wait;
            if due > queued_for {
                self.eviction_queue.push(due, id);
                continue;
            }
            peer.connection.abort(EndReason::Evicted, &mut self.shared);
            // A client that has sent no data may only have lost our acks. Its cookie stays good, so
            // that its next response gets it in.
            if peer.claim.first_data.is_none() {
                self.unlink(id);
            } else {
                self.remove(id);
            }
            return true;
        }
        false
    }
}
