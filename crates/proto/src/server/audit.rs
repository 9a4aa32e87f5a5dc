//! The server's check of its own indexes, in debug builds.

use super::Server;
use crate::ids::ConnectionId;
use crate::login::ServerLoginState;
use crate::path::Address;

/// Up to this many connections, every call is followed by the whole check.
const ALWAYS_AUDITED: usize = 8;

impl Server {
    /// Panics if an index disagrees with the connections. The sizes are compared at every call. The
    /// scan is spaced out as the server grows, so that it costs a constant for each call.
    pub(super) fn audit(&mut self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let count = self.peers.len();
        assert_eq!(self.by_address.len(), count, "each connection is indexed once by address");
        assert_eq!(self.by_cookie.len(), count, "each connection is indexed once by cookie");
        assert!(self.pending_logins <= count, "more logins are pending than there are connections");
        self.calls_since_audit += 1;
        if count <= ALWAYS_AUDITED || self.calls_since_audit > 4 * self.peers.capacity() {
            self.calls_since_audit = 0;
            self.audit_connections();
        }
    }

    fn audit_connections(&self) {
        let mut pending = 0;
        let mut ready = 0;
        let mut sleeping = 0;
        for (key, peer) in &self.peers {
            let id = ConnectionId(key, self.tag);
            let address = Address::of(&peer.connection.transport.path.remote);
            assert_eq!(self.by_address.get(&address), Some(&id), "{id} is lost by address");
            assert_eq!(self.by_cookie.get(&peer.cookie), Some(&id), "{id} is lost by cookie");
            assert!(!peer.connection.transport.is_drained(), "{id} has drained and is still kept");
            let is_playing = peer.connection.login_state() == ServerLoginState::Joined;
            assert!(!(peer.is_pending && is_playing), "{id} has joined and is still pending");
            if !peer.is_ready
                && let Some(due) = peer.connection.poll_timeout(&self.shared)
            {
                assert!(peer.wakes_at.is_some_and(|at| at <= due), "{id} would oversleep");
            }
            pending += usize::from(peer.is_pending);
            ready += usize::from(peer.is_ready);
            sleeping += usize::from(peer.wakes_at.is_some());
        }
        assert_eq!(self.pending_logins, pending, "the count of pending logins has drifted");

        // Both queues may also hold stale entries, which are skipped when they come up.
        let queued = self.ready.iter().filter_map(|id| self.peers.get(id.0));
        assert!(
            queued.clone().all(|peer| peer.is_ready),
            "an idle connection is in the ready queue"
        );
        assert_eq!(queued.count(), ready, "each ready connection is queued once");
        let timers = self.timers.iter().filter(|&(due, id)| {
            self.peers.get(id.0).is_some_and(|peer| peer.wakes_at == Some(due))
        });
        assert!(timers.count() >= sleeping, "a connection's timer is not in the queue");
    }
}
