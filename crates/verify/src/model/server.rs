//! A server: who gets a connection, and what is said to the others (`spec/handshake.md`).

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step};
use uewire_proto::codec::message::{ControlMessage, Message};
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Context, Datagram, Ids, Prefix, Side};
use uewire_proto::{ConnectionId, DropReason, EndReason, Instant, MustTravel, ServerConfig, Stage};

use super::cookies::{Claim, Cookies, EndedClaims, clock, one_spelling};
use super::login::{LoginModel, ServerLogin};
use super::replies::{Kind, Replies, Reply, speaks};
use super::{ConnectionModel, Env, Event};
use crate::tables::rows::admission::{Action, Input, State};
use crate::tables::rows::server_login;
use uewire_sim::report::Checked;

/// How many connections an endpoint had before this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(pub usize);

#[derive(Debug)]
pub(crate) struct Peer {
    /// The server's name for it, once an event has shown that.
    pub id: Option<ConnectionId>,
    pub connection: ConnectionModel,
    /// Its address, in the form last used.
    pub address: SocketAddr,
    /// Its claim on that address, until it has drained.
    claim: Option<Claim>,
    is_pending: bool,
    welcomed_to: Option<String>,
    /// When it last sent a valid response before its first data (H31).
    last_response: Instant,
}

/// A datagram from a client.
struct Request<'a> {
    from: SocketAddr,
    bytes: usize,
    ids: Option<Ids>,
    packet: Option<&'a Handshake<'a>>,
}

#[derive(Debug)]
pub(crate) struct ServerModel {
    pub config: Rc<ServerConfig>,
    /// Each connection, until its last event has been polled.
    pub peers: BTreeMap<Serial, Peer>,
    pub next_serial: Serial,
    pub cookies: Cookies,
    ended: EndedClaims,
    replies: Replies,
    pub session: u8,
    pub is_accepting: bool,
    pub map: String,
    /// The map that a change under way leads to, and whether it is seamless.
    pub map_change: Option<(String, bool)>,
}

impl ServerModel {
    pub fn new(config: &ServerConfig, map: &str, now: Instant) -> Self {
        Self {
            config: Rc::new(config.clone()),
            peers: BTreeMap::new(),
            next_serial: Serial(0),
            cookies: Cookies::new(config, now),
            ended: EndedClaims::default(),
            replies: Replies::new(config.queued_replies, now),
            session: 0,
            is_accepting: true,
            map: map.into(),
            map_change: None,
        }
    }

    /// The connection at an address.
    pub fn at(&self, address: SocketAddr) -> Option<Serial> {
        let address = one_spelling(address);
        self.find(|peer| peer.claim.is_some() && one_spelling(peer.address) == address)
    }

    pub fn find(&self, is_it: impl Fn(&Peer) -> bool) -> Option<Serial> {
        self.peers.iter().find(|(_, peer)| is_it(peer)).map(|(&serial, _)| serial)
    }

    /// The open connection that has this cookie.
    fn owner(&self, cookie: Cookie) -> Option<Serial> {
        self.find(|peer| peer.connection.is_open() && peer.connection.cookie == cookie)
    }

    /// Whether this is the cookie of the connection that was made last.
    pub fn is_latest(&self, cookie: Cookie) -> bool {
        self.peers.last_key_value().is_some_and(|(serial, peer)| {
            serial.0 + 1 == self.next_serial.0 && peer.connection.cookie == cookie
        })
    }

    /// How many ended connections' cookies may be remembered.
    pub fn ended_cookies(&self) -> usize {
        self.ended.len()
    }

    /// Whether an address with no connection gets any reply (H8).
    fn takes_strangers(&self) -> bool {
        self.is_accepting && self.map_change.as_ref().is_none_or(|(_, is_seamless)| *is_seamless)
    }

    fn has_room(&self) -> bool {
        let pending = self.peers.values().filter(|peer| peer.claim.is_some() && peer.is_pending);
        self.takes_strangers() && pending.count() < self.config.pending_logins
    }

    fn in_this_session(&self, ids: Option<Ids>) -> Option<Ids> {
        ids.map(|ids| Ids::wrapping(self.session, ids.client()))
    }

    /// Frees the address of each connection that has drained, and the pending place of each that has joined.
    pub fn release_claims(&mut self, now: Instant) {
        // A beacon's client joins by a message, which a datagram or a timer may deliver.
        self.peers.values_mut().for_each(|it| it.is_pending &= !it.connection.login.has_joined());
        for peer in self.peers.values_mut().filter(|peer| peer.connection.is_drained()) {
            if let Some(claim) = peer.claim.take() {
                let address = one_spelling(peer.address);
                self.ended.insert(address, claim, now, self.config.ended_cookies);
            }
        }
    }

    /// Takes a datagram, and gives the connection whose link accepts it.
    pub fn receive(
        &mut self,
        from: SocketAddr,
        bytes: &[u8],
        env: &mut Env,
    ) -> Checked<Option<Serial>> {
        let cx = Context::new(self.config.common.profile, Side::Client);
        let Ok((_, prefix)) = Prefix::decode(bytes, &cx) else { return Ok(None) };
        let live = self.at(from);
        if let Some(peer) = live.and_then(|serial| self.peers.get_mut(&serial))
            && !prefix.handshake
        {
            if peer.connection.ids != prefix.ids {
                peer.connection.count_drop(DropReason::WrongIds);
            }
            let is_accepted =
                peer.connection.ids == prefix.ids && peer.connection.receive(bytes, env);
            if let Some(claim) = peer.claim.as_mut().filter(|_| is_accepted) {
                claim.first_data.get_or_insert(clock(env.now));
                peer.address = from;
            }
            self.release_claims(env.now);
            return Ok(live.filter(|_| is_accepted));
        }

        let Ok(datagram) = Datagram::decode(bytes, &cx) else { return Ok(None) };
        let packet = if let Datagram::Handshake(packet) = &datagram { Some(packet) } else { None };
        let request = Request { from, bytes: bytes.len(), ids: prefix.ids, packet };
        let mut state = match live.map(|serial| &self.peers[&serial]) {
            None => State::Free,
            Some(peer) if !peer.connection.is_open() => State::Closing,
            Some(peer) if peer.claim.is_some_and(|claim| claim.first_data.is_some()) => State::Used,
            Some(_) => State::Unused,
        };
        let mut input = self.classify(&request, live, env.now)?;
        if input == Some(Input::ResponseNoRoom) && self.evict_for(&request, env) {
            // The connection that has gone may be the one at this address.
            state = if self.at(from).is_some() { state } else { State::Free };
            input = Some(Input::Response);
        }
        if let Some(row) = input.and_then(|input| env.step(&mut state, input)) {
            for &action in row.actions {
                self.act(action, row.rule, &request, env);
            }
        }
        Ok(None)
    }

    /// Evicts the pending login that has stalled the longest, if only the cap keeps this
    /// response from connecting, and says whether there was one to evict (H31).
    fn evict_for(&mut self, request: &Request<'_>, env: &mut Env) -> bool {
        let ticket = request.packet.and_then(|packet| packet.step.ticket());
        let address = one_spelling(request.from);
        let is_unspent = ticket.is_some_and(|it| self.ended.allow(address, it.timestamp.seconds()));
        let wait = Some(self.config.evict_after).filter(|_| {
            !self.config.common.unprotected.no_eviction && is_unspent && self.takes_strangers()
        });
        let stalled_since = |Peer { connection, last_response, .. }: &Peer| {
            let is_ours_to_answer = connection.login.stage() == Stage::Application;
            let heard = is_ours_to_answer.then_some(connection.link.last_heard);
            connection.changed_at.max(*last_response).max(heard.unwrap_or_default())
        };
        let victim = (self.peers.values_mut())
            .filter(|peer| peer.claim.is_some() && peer.is_pending)
            .filter(|peer| wait.is_some_and(|wait| env.now >= stalled_since(peer) + wait))
            .min_by_key(|peer| stalled_since(peer));
        let Some(victim) = victim else { return false };
        victim.connection.abort("H31", EndReason::Evicted, env);
        victim.claim.take_if(|claim| claim.first_data.is_none());
        self.release_claims(env.now);
        true
    }

    /// Which input of the table a datagram is; `None` if it is dropped before that.
    fn classify(
        &mut self,
        request: &Request<'_>,
        live: Option<Serial>,
        now: Instant,
    ) -> Checked<Option<Input>> {
        let profile = self.config.common.profile;
        let address = one_spelling(request.from);
        let is_in_session = request.ids == self.in_this_session(request.ids);
        if live.is_none() && !self.takes_strangers() {
            return Ok(Some(Input::NotAccepting));
        }
        let Some(packet) = request.packet else {
            let may_restart = profile.handshake().has_restart() && is_in_session;
            return Ok(
                (may_restart && !self.ended.has_just_left(address, now)).then_some(Input::Data)
            );
        };
        if let Some((header, agreed)) = packet.header.zip(self.agreed_version(request)) {
            if packet.padding.len() < 64 {
                return Ok(Some(Input::Invalid));
            }
            if header.min_version > agreed || !speaks(&profile, agreed) {
                if agreed >= 4 && matches!(packet.step, Step::Initial(_)) {
                    self.reply("H17", Kind::VersionUpgrade, request, now);
                }
                return Ok(Some(Input::Invalid));
            }
        }

        let claim = live.and_then(|serial| self.peers[&serial].claim);
        let used_claim = claim.filter(|claim| claim.first_data.is_some());
        let (ticket, original) = match packet.step {
            // A challenge whose cookie would be refused is not sent (H16).
            Step::Initial(_) => {
                let issued = self.cookies.timestamp(now).seconds();
                let is_usable = match used_claim {
                    Some(claim) => packet.restart || claim.yields_to(issued),
                    None => self.ended.allow(address, issued),
                };
                return Ok(is_usable.then_some(Input::Initial));
            }
            Step::Response(ticket) if !packet.restart => (ticket, None),
            Step::RestartResponse { ticket, original } => (ticket, Some(original)),
            _ => return Ok(Some(Input::Invalid)),
        };
        if !is_in_session || !self.cookies.is_valid(address, &ticket, now)? {
            return Ok(Some(Input::Invalid));
        }

        let issued = ticket.timestamp.seconds();
        let is_unspent = self.ended.allow(address, issued);
        let may_move = |owner: Serial| {
            self.peers[&owner].connection.ids == request.ids
                && live.map_or(is_unspent, |live| live == owner)
        };
        Ok(Some(match original {
            Some(original) if self.owner(original).is_some_and(may_move) => Input::RestartResponse,
            Some(_) => Input::WrongClaim,
            None if claim.is_some() && !used_claim.is_some_and(|claim| claim.yields_to(issued)) => {
                Input::ResponseNotNewer
            }
            None if !self.has_room() => Input::ResponseNoRoom,
            None if !is_unspent => Input::ResponseSpent,
            None => Input::Response,
        }))
    }

    /// The lower of the two ends' versions (H17).
    fn agreed_version(&self, request: &Request<'_>) -> Option<u8> {
        Some(request.packet?.header?.version.min(self.config.common.profile.handshake().version()?))
    }

    fn reply(&mut self, rule: &'static str, kind: Kind, request: &Request<'_>, now: Instant) {
        let reply = Reply {
            rule,
            kind,
            to: request.from,
            ids: self.in_this_session(request.ids),
            version: self.agreed_version(request),
            request_bytes: request.bytes,
            request_padding: request.packet.map_or(0, |packet| packet.padding.len() / 8),
        };
        self.replies.push(reply, now);
    }

    fn act(
        &mut self,
        action: Action,
        rule: &'static str,
        request: &Request<'_>,
        env: &mut Env,
    ) -> Option<()> {
        let now = env.now;
        let from = request.from;
        let live = self.at(from);
        let step = request.packet.map(|packet| packet.step);
        let ticket = step.and_then(|step| step.ticket().copied());
        match action {
            Action::SendChallenge => self.reply(rule, Kind::Challenge, request, now),
            Action::SendRestartRequest => self.reply(rule, Kind::RestartRequest, request, now),
            Action::EndReplaced | Action::Connect => {
                // One that lingers gives way too, and has already reported its ending.
                if let Some(old) = live.and_then(|serial| self.peers.get_mut(&serial)) {
                    old.connection.abort(rule, EndReason::Replaced, env);
                    self.release_claims(now);
                }
                if action == Action::Connect {
                    let claim =
                        Claim { newest_cookie: ticket?.timestamp.seconds(), first_data: None };
                    self.connect(rule, request, ticket?.cookie, claim, now);
                }
            }
            Action::Move => {
                let Step::RestartResponse { ticket, original } = step? else { return None };
                let peer = self.peers.get_mut(&self.owner(original)?)?;
                let newest_cookie = ticket.timestamp.seconds();
                let old =
                    peer.claim.replace(Claim { newest_cookie, first_data: Some(clock(now)) })?;
                self.ended.insert(one_spelling(peer.address), old, now, self.config.ended_cookies);
                peer.address = from;
                peer.connection.expected.push(rule, Event::Moved(from));
            }
            Action::SendAck => {
                let peer = self.peers.get_mut(&live?)?;
                let claim = peer.claim.as_mut()?;
                // Until it has had data, a connection is that of whoever answered last.
                if claim.first_data.is_none() || matches!(step?, Step::RestartResponse { .. }) {
                    claim.newest_cookie = claim.newest_cookie.max(ticket?.timestamp.seconds());
                    peer.connection.ids = request.ids;
                }
                if claim.first_data.is_none() && matches!(step?, Step::Response(_)) {
                    peer.last_response = now;
                }
                let cookie = peer.connection.cookie;
                if self.config.common.profile.handshake().has_ack() {
                    self.reply(rule, Kind::Ack(cookie), request, now);
                }
            }
        }
        Some(())
    }

    fn connect(
        &mut self,
        rule: &'static str,
        request: &Request<'_>,
        cookie: Cookie,
        claim: Claim,
        now: Instant,
    ) {
        let login = LoginModel::Server(ServerLogin::new(self.config.clone()));
        let mut connection =
            ConnectionModel::new(&self.config.common, cookie, request.ids, login, now);
        connection.expected.push(rule, Event::Connected(request.from));
        let peer = Peer {
            id: None,
            connection,
            address: request.from,
            claim: Some(claim),
            is_pending: true,
            welcomed_to: None,
            last_response: now,
        };
        self.peers.insert(self.next_serial, peer);
        self.next_serial.0 += 1;
    }

    /// Gives a connection's login a call of the application's, and says whether it is allowed.
    pub fn call(
        &mut self,
        serial: Serial,
        input: server_login::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> bool {
        use server_login::Input;
        let Some(peer) = self.peers.get_mut(&serial) else { return false };
        let LoginModel::Server(login) = &peer.connection.login else { return false };
        let is_possible = match input {
            Input::AcceptHello => !self.config.require_encryption,
            Input::Encrypt => login.has_token && self.config.common.profile.handler_bits() > 0,
            _ => true,
        };
        if !is_possible || !peer.connection.server_input(input, message, env) {
            return false;
        }
        if let Some(Message::Welcome(welcome)) = message.map(|message| &message.body) {
            peer.welcomed_to = Some(Url::split(&welcome.map.text()).0.into());
            peer.is_pending &= self.config.common.unprotected.no_eviction;
        }
        if input == Input::AcceptJoin {
            peer.is_pending = false;
            let is_elsewhere =
                peer.welcomed_to.as_ref().is_none_or(|map| !map.eq_ignore_ascii_case(&self.map));
            let travel = match &self.map_change {
                Some((map, true)) => Some(MustTravel::Seamless(map.clone())),
                _ => is_elsewhere.then(|| MustTravel::WrongMap(self.map.clone())),
            };
            if let Some(travel) = travel {
                peer.connection.expected.push("S8", Event::MustTravel(travel));
            }
        }
        self.release_claims(env.now);
        true
    }

    pub fn close_all(&mut self, rule: &'static str, reason: &EndReason, env: &mut Env) {
        for peer in self.peers.values_mut() {
            peer.connection.close(rule, reason.clone(), env);
        }
        self.release_claims(env.now);
    }

    /// Finishes the map change, if one is under way.
    pub fn finish_map_change(&mut self, env: &mut Env) {
        let Some((map, is_seamless)) = self.map_change.take() else { return };
        self.map = map;
        if !is_seamless {
            self.session = self.session.wrapping_add(1);
            self.close_all("S12", &EndReason::MapChanged, env);
        }
    }

    pub fn tick(&mut self, env: &mut Env) {
        self.peers.values_mut().for_each(|peer| peer.connection.tick(env));
        self.release_claims(env.now);
    }

    /// Checks a handshake packet of `bytes` that the server has sent.
    pub fn check_reply(
        &mut self,
        to: SocketAddr,
        packet: &Handshake<'_>,
        bytes: usize,
        now: Instant,
    ) -> Checked {
        self.replies.check_sent(to, packet, bytes, &self.config.common.profile)?;
        match packet.step {
            Step::Challenge(ticket) => self.cookies.check_issued(to, ticket, now),
            _ => Ok(()),
        }
    }

    /// Checks that all that is due has gone out, now that the server has nothing more to send.
    pub fn check_quiet(&mut self, env: &mut Env) -> Checked {
        self.replies.check_empty()?;
        self.peers.values_mut().try_for_each(|peer| peer.connection.check_quiet(env))?;
        self.release_claims(env.now);
        Ok(())
    }
}
