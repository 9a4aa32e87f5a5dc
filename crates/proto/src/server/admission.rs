//! What a server does with a handshake packet: challenge, connect, repeat its ack, replace or move.
//! The table is in `spec/handshake.md`.

use alloc::boxed::Box;

use uewire_codec::cookie::Cookie;
use uewire_codec::{Datagram, Ids};

use super::budget::Share;
use super::replay_filter::CookieClaim;
use super::{Peer, Server};
use crate::connection::Connection;
use crate::drops::DropReason;
use crate::error::EndReason;
use crate::event::ServerEvent;
use crate::handshake::{Answer, Outgoing, Verified};
use crate::ids::ConnectionId;
use crate::logging::log;
use crate::login::{ServerLogin, ServerLoginState};
use crate::path::{Address, Path};
use crate::transport::Transport;

/// For how many seconds after a connection has left an address its late packets draw no restart request.
const LATE_PACKET_SECONDS: f64 = 5.0;

impl Server {
    /// Whether an address with no connection gets any answer. A map change that is not seamless
    /// would only drop the newcomer again (H8).
    fn accepts_new_clients(&self) -> bool {
        self.is_accepting && self.map_change.as_ref().is_none_or(|change| change.seamless)
    }

    #[inline]
    fn queue_reply(&mut self, path: &Path, packet: &Outgoing) -> Result<(), DropReason> {
        if self.replies.len() >= self.shared.config.queued_replies {
            return Err(DropReason::ReplyQueueFull);
        }
        self.replies.push_back((*path, *packet));
        Ok(())
    }

    #[inline]
    fn queue_ack(
        &mut self,
        path: &Path,
        verified: &Verified,
        cookie: Cookie,
    ) -> Result<(), DropReason> {
        match &self.listener.ack(verified, cookie) {
            Some(ack) => self.queue_reply(path, ack),
            None => Ok(()),
        }
    }

    /// Takes a handshake packet. `existing` is the connection at its address.
    #[inline(never)]
    pub(super) fn handle_handshake(
        &mut self,
        path: &Path,
        bytes: &[u8],
        existing: Option<ConnectionId>,
    ) -> Result<(), DropReason> {
        let Ok(Datagram::Handshake(packet)) = &Datagram::decode(bytes, &self.shared.resources.rx)
        else {
            return Err(DropReason::Malformed);
        };
        if existing.is_none() && !self.accepts_new_clients() {
            return Err(DropReason::NotAccepting);
        }
        match &self.listener.answer(self.now, path.remote, packet) {
            Err(reason) => Err(*reason),
            Ok(Answer::Silence) => Ok(()),
            Ok(Answer::Reply(reply)) => {
                // A coarse timestamp can make a new cookie look like the last connection's. The
                // client asks again in a second, when it no longer does (H16).
                if let Some(issued) = reply.timestamp()
                    && !self.would_accept_cookie(path, issued, packet.restart, existing)
                {
                    return Err(DropReason::ReplayedCookie);
                }
                self.queue_reply(path, reply)
            }
            Ok(Answer::Verified(verified)) => match verified.original() {
                Some(original) => self.handle_restart_response(path, verified, original, existing),
                None => self.handle_response(path, verified, existing),
            },
        }
    }

    /// Whether a cookie issued now would be told apart from those of earlier connections.
    #[inline]
    fn would_accept_cookie(
        &self,
        path: &Path,
        issued: f64,
        is_restart: bool,
        existing: Option<ConnectionId>,
    ) -> bool {
        match existing.and_then(|id| self.peers.get(id.0)) {
            Some(peer) if peer.claim.first_data.is_some() => {
                is_restart || peer.claim.is_superseded_by(issued)
            }
            _ => self.replay_filter.allows(&Address::of(&path.remote), issued),
        }
    }

    /// Takes a valid response. On an address that has a connection, a cookie issued after that
    /// connection's first data means that the client has started again, so it replaces the old
    /// one. Any other means that our ack was lost (H15).
    fn handle_response(
        &mut self,
        path: &Path,
        verified: &Verified,
        existing: Option<ConnectionId>,
    ) -> Result<(), DropReason> {
        let issued = verified.timestamp().seconds();
        if let Some(peer) = existing.and_then(|id| self.peers.get_mut(id.0)) {
            let is_unused = peer.claim.first_data.is_none();
            if is_unused {
                // The client has yet to see an ack, so it goes by its latest challenge.
                peer.claim.newest_cookie = peer.claim.newest_cookie.max(issued);
                peer.connection.transport.ids = verified.ids();
                peer.last_progress = self.now;
            }
            if is_unused || !peer.claim.is_superseded_by(issued) {
                if !peer.connection.transport.is_open() {
                    return Err(DropReason::Closed);
                }
                let cookie = peer.cookie;
                return self.queue_ack(path, verified, cookie);
            }
        }
        if !self.accepts_new_clients() {
            return Err(DropReason::NotAccepting);
        }
        // This comes first, so that nobody is evicted or replaced for a cookie that is then refused.
        if !self.replay_filter.allows(&Address::of(&path.remote), issued) {
            return Err(DropReason::ReplayedCookie);
        }
        if self.pending_logins >= self.shared.config.pending_logins && !self.evict_stalled_login() {
            return Err(DropReason::TooManyPendingLogins);
        }
        if let Some(id) = existing {
            self.abort(id, EndReason::Replaced);
        }
        self.connect(path, verified);
        Ok(())
    }

    /// Ends a connection with no linger, and removes it.
    pub(super) fn abort(&mut self, id: ConnectionId, reason: EndReason) {
        if let Some(peer) = self.peers.get_mut(id.0) {
            peer.connection.abort(reason, &mut self.shared);
            self.remove(id);
        }
    }

    #[inline(never)]
    fn connect(&mut self, path: &Path, verified: &Verified) {
        let cookie = verified.cookie();
        let login = ServerLogin::new(self.challenges.next_u64() as u32);
        let transport =
            Transport::new(*path, cookie, verified.ids(), self.now, &self.shared.resources);
        let key = self.peers.insert_with_key(|key| {
            let id = ConnectionId(key, self.tag);
            let mut connection = Connection::new(id, transport, login, self.now, &self.shared);
            connection.emit(ServerEvent::Connected { address: path.remote }, &mut self.shared);
            Box::new(Peer {
                connection,
                cookie,
                claim: CookieClaim {
                    newest_cookie: verified.timestamp().seconds(),
                    first_data: None,
                },
                last_progress: self.now,
                progress: ServerLoginState::AwaitHello,
                share: Share::default(),
                welcomed_to: None,
                is_pending: true,
                is_ready: false,
                has_notice: false,
                wakes_at: None,
            })
        });
        let id = ConnectionId(key, self.tag);
        log!(Info, "{}: connected as {id}", path.remote);
        self.pending_logins += 1;
        self.by_address.insert(Address::of(&path.remote), id);
        self.by_cookie.insert(cookie, id);
        self.watch_for_eviction(id);
        // With no room for the ack, the client repeats its response and gets one then.
        _ = self.queue_ack(path, verified, cookie);
        self.mark_ready(id);
    }

    /// Takes a valid response from a client whose address has changed. `original` is the cookie of
    /// the connection that it claims, which only that client has seen (H13).
    fn handle_restart_response(
        &mut self,
        path: &Path,
        verified: &Verified,
        original: Cookie,
        existing: Option<ConnectionId>,
    ) -> Result<(), DropReason> {
        let id = *self.by_cookie.get(&original).ok_or(DropReason::InvalidCookie)?;
        let peer = self.peers.get_mut(id.0).ok_or(DropReason::InvalidCookie)?;
        let transport = &mut peer.connection.transport;
        if existing.is_some_and(|existing| existing != id) {
            return Err(DropReason::InvalidCookie);
        }
        if !transport.is_open() {
            return Err(DropReason::Closed);
        }
        if transport.ids != verified.ids() {
            return Err(DropReason::WrongIds);
        }

        let issued = verified.timestamp().seconds();
        if existing.is_some() {
            // The connection has moved here already, and our ack was lost.
            peer.claim.newest_cookie = peer.claim.newest_cookie.max(issued);
            return self.queue_ack(path, verified, original);
        }
        let address = Address::of(&path.remote);
        if !self.replay_filter.allows(&address, issued) {
            return Err(DropReason::ReplayedCookie);
        }
        let old_path = core::mem::replace(&mut transport.path, *path);
        let first_data = Some(self.listener.clock(self.now));
        let old_claim =
            core::mem::replace(&mut peer.claim, CookieClaim { newest_cookie: issued, first_data });
        log!(Info, "{}: moved to {}", old_path.remote, path.remote);
        peer.connection.emit(ServerEvent::Moved { address: path.remote }, &mut self.shared);
        let old_address = Address::of(&old_path.remote);
        self.replay_filter.insert(old_address, old_claim, self.listener.clock(self.now));
        self.by_address.remove(&old_address);
        self.by_address.insert(address, id);
        _ = self.queue_ack(path, verified, original);
        Ok(())
    }

    /// Answers a data packet from an address with no connection. It may be from a client whose NAT
    /// has given it a new port, so the sender is asked to prove which connection is its own (H13).
    #[cold]
    pub(super) fn request_restart(&mut self, path: &Path, bytes: &[u8], ids: Option<Ids>) {
        let recently = self.listener.clock(self.now) - LATE_PACKET_SECONDS;
        if self.accepts_new_clients()
            && !self.replay_filter.left_since(&Address::of(&path.remote), recently)
            && Datagram::decode(bytes, &self.shared.resources.rx).is_ok()
            && let Some(request) = self.listener.restart_request(ids)
        {
            // The datagram counts as dropped whether or not there is room for the request.
            _ = self.queue_reply(path, &request);
        }
    }
}
