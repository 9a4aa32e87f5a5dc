//! What a server does with a handshake packet: connect, repeat, replace or move.

use alloc::boxed::Box;

use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Handshake;
use uewire_codec::{Datagram, Ids};

use super::{Claim, ConnectionId, Peer, Server};
use crate::connection::Connection;
use crate::handshake::{Answer, Outgoing, Verified};
use crate::login::ServerLogin;
use crate::path::Address;
use crate::{EndReason, Path, ServerEvent};

/// How long after its connection has left an address draws no restart request, in seconds.
const JUST_DISCONNECTED: f64 = 5.0;

impl Server {
    /// H8.
    fn takes_strangers(&self) -> bool {
        self.is_accepting && self.map_change.as_ref().is_none_or(|change| change.seamless)
    }

    #[inline(always)]
    fn reply(&mut self, path: &Path, packet: &Outgoing) {
        if self.replies.len() < self.shared.config.queued_replies {
            self.replies.push_back((*path, *packet));
        }
    }

    #[inline(always)]
    fn ack(&mut self, path: &Path, verified: &Verified, cookie: Cookie) {
        if let Some(ack) = &self.listener.ack(verified, cookie) {
            self.reply(path, ack);
        }
    }

    /// `live` is the connection at the packet's address.
    #[inline(never)]
    pub(super) fn handle_handshake(
        &mut self,
        path: &Path,
        packet: &Handshake<'_>,
        live: Option<ConnectionId>,
    ) {
        if live.is_none() && !self.takes_strangers() {
            return;
        }
        match &self.listener.handle(self.now, path.remote, packet) {
            Answer::Silence => {}
            Answer::Reply(reply) => {
                // H16: a coarse timestamp can make a new cookie look like the last connection's.
                // The client asks again in a second, when it no longer does.
                let claim = live
                    .and_then(|id| self.peers.get(id.0))
                    .map(|peer| peer.claim)
                    .filter(|claim| claim.first_data.is_some());
                let is_usable = reply.timestamp().is_none_or(|issued| match claim {
                    Some(claim) => packet.restart || claim.is_superseded_by(issued),
                    None => self.spent.allows(&Address::of(&path.remote), issued),
                });
                if is_usable {
                    self.reply(path, reply);
                }
            }
            Answer::Verified(verified) => match verified.original() {
                Some(original) => self.restart(path, verified, original, live),
                None => self.respond(path, verified, live),
            },
        }
    }

    /// H15.
    fn respond(&mut self, path: &Path, verified: &Verified, live: Option<ConnectionId>) {
        let (issued, has_room) = (
            verified.timestamp().seconds(),
            self.takes_strangers() && self.pending < self.shared.config.pending_logins,
        );
        if let Some((id, peer)) = live.and_then(|id| Some((id, self.peers.get_mut(id.0)?))) {
            let is_unused = peer.claim.first_data.is_none();
            if is_unused {
                peer.claim.newest_cookie = peer.claim.newest_cookie.max(issued);
                peer.connection.ids = verified.ids();
            }
            if is_unused || !peer.claim.is_superseded_by(issued) {
                let cookie = peer.cookie;
                return if peer.connection.is_open() {
                    self.ack(path, verified, cookie)
                };
            }
            if has_room {
                peer.connection.abort(EndReason::Replaced, &mut self.shared);
                self.touch(id);
            }
        }
        if has_room && self.spent.allows(&Address::of(&path.remote), issued) {
            self.connect(path, verified);
        }
    }

    fn connect(&mut self, path: &Path, verified: &Verified) {
        let (cookie, login) =
            (verified.cookie(), ServerLogin::new(self.challenges.next_u64() as u32));
        let claim = Claim { newest_cookie: verified.timestamp().seconds(), first_data: None };
        let id = ConnectionId(self.peers.insert_with_key(|key| {
            let mut connection = Connection::new(
                ConnectionId(key),
                *path,
                cookie,
                verified.ids(),
                login,
                self.now,
                &self.shared,
            );
            connection.emit(ServerEvent::Connected(path.remote), &mut self.shared);
            Box::new(Peer {
                connection,
                cookie,
                claim,
                welcomed_to: None,
                is_pending: true,
                is_ready: false,
                wakes_at: None,
            })
        }));
        self.pending += 1;
        self.by_address.insert(Address::of(&path.remote), id);
        self.by_cookie.insert(cookie, id);
        self.ack(path, verified, cookie);
        self.touch(id);
    }

    /// H13.
    fn restart(
        &mut self,
        path: &Path,
        verified: &Verified,
        original: Cookie,
        live: Option<ConnectionId>,
    ) {
        let Some(&id) =
            self.by_cookie.get(&original).filter(|&&id| live.is_none_or(|live| live == id))
        else {
            return;
        };
        let (address, issued, clock) = (
            Address::of(&path.remote),
            verified.timestamp().seconds(),
            self.listener.clock(self.now),
        );
        let Some(peer) = self
            .peers
            .get_mut(id.0)
            .filter(|peer| peer.connection.is_open() && peer.connection.ids == verified.ids())
        else {
            return;
        };
        if live.is_some() {
            peer.claim.newest_cookie = peer.claim.newest_cookie.max(issued);
        } else if self.spent.allows(&address, issued) {
            let old_path = core::mem::replace(&mut peer.connection.path, *path);
            let old_claim = core::mem::replace(
                &mut peer.claim,
                Claim { newest_cookie: issued, first_data: Some(clock) },
            );
            peer.connection.emit(ServerEvent::Moved(path.remote), &mut self.shared);
            self.vacate(old_path.remote, old_claim);
            self.by_address.insert(address, id);
        } else {
            return;
        }
        self.ack(path, verified, original);
    }

    /// H13: a data packet from an address with no connection.
    pub(super) fn handle_stray_data(&mut self, path: &Path, bytes: &[u8], ids: Option<Ids>) {
        let just_left = self.spent.left_since(
            &Address::of(&path.remote),
            self.listener.clock(self.now) - JUST_DISCONNECTED,
        );
        if self.takes_strangers()
            && !just_left
            && Datagram::decode(bytes, &self.shared.tools.rx).is_ok()
            && let Some(request) = self.listener.restart_request(ids)
        {
            self.reply(path, &request);
        }
    }
}
