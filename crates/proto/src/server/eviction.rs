//! Making room at the cap on pending logins, at the expense of one that has gone silent.

use super::{Peer, Server};
use crate::error::EndReason;
use crate::ids::ConnectionId;
use crate::time::Instant;

impl Peer {
    /// A client that has been welcomed is spared: an engine sends nothing while it loads the map.
    fn may_be_evicted(&self) -> bool {
        self.is_pending && self.welcomed_to.is_none()
    }

    fn last_heard(&self) -> Instant {
        self.last_response.max(self.connection.transport.last_heard())
    }
}

impl Server {
    /// Starts to watch a new connection for silence, if the server evicts at all.
    pub(super) fn watch_for_eviction(&mut self, id: ConnectionId) {
        if self.shared.config.common.unprotected.no_eviction {
            return;
        }
        self.eviction_queue.push(self.now + self.shared.config.evict_after, id);
        // Each sweep halves the queue at least, so it costs a constant for each push.
        if self.eviction_queue.len() > 2 * self.pending_logins + 64 {
            let peers = &self.peers;
            self.eviction_queue
                .retain(|(_, id)| peers.get(id.0).is_some_and(|peer| peer.may_be_evicted()));
        }
    }

    /// Evicts the pending login that has been silent the longest, if that is long enough, and says
    /// whether there was one (H31).
    pub(super) fn evict_silent_login(&mut self) -> bool {
        let wait = self.shared.config.evict_after;
        while let Some((queued_for, id)) = self.eviction_queue.pop(self.now) {
            let Some(peer) = self.peers.get_mut(id.0).filter(|peer| peer.may_be_evicted()) else {
                continue;
            };
            // Packets do not update the queue, so an entry is corrected only when it comes up.
            let due = peer.last_heard() + wait;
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
