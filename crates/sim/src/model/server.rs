//! A server: who gets a connection, and what is said to the others.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket};
use uewire_proto::codec::{Context, Datagram, Ids, Prefix, Side};
use uewire_proto::{Instant, ServerConfig};

use super::login::LoginModel;
use super::{Broken, ConnectionModel, Seen, Taken, require};
use crate::tables::ADMISSION;

/// Which cookies of an address belong to one connection, in seconds on the listener's clock.
#[derive(Clone, Copy, Debug)]
struct Claim {
    newest: f64,
    first_data: Option<f64>,
}

impl Claim {
    fn yields_to(self, issued: f64) -> bool {
        issued > self.newest && issued >= self.first_data.unwrap_or(0.0)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PeerModel {
    pub connection: ConnectionModel,
    pub address: SocketAddr,
    pub has_joined: bool,
    pub is_drained: bool,
    claim: Claim,
}

#[derive(Clone, Debug)]
pub(crate) struct ServerModel {
    config: ServerConfig,
    /// Every connection that there has been, oldest first.
    pub peers: Vec<PeerModel>,
    /// Every challenge that has gone out, and where.
    pub challenges: Vec<(SocketAddr, Ticket)>,
    /// The claim of the last connection to leave each address, and when it left.
    spent: BTreeMap<SocketAddr, (Claim, f64)>,
    pub session: u8,
    pub is_accepting: bool,
    /// Whether the map change under way is seamless.
    pub map_change: Option<bool>,
    /// The reply that must go out: its step, address and cookie, and the size of the request.
    reply: Option<(&'static str, SocketAddr, Option<Cookie>, usize)>,
    /// Whether a version upgrade may go out instead.
    may_upgrade: bool,
}

/// H12.
pub(crate) fn one_spelling(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// H6.
fn clock(now: Instant) -> f64 {
    1.0 + (now - Instant::ZERO).as_secs_f64()
}

impl ServerModel {
    pub fn new(config: &ServerConfig) -> Self {
        let (peers, challenges, spent) = Default::default();
        Self {
            config: config.clone(),
            peers,
            challenges,
            spent,
            session: 0,
            is_accepting: true,
            map_change: None,
            reply: None,
            may_upgrade: false,
        }
    }

    /// The connection at an address.
    pub fn at(&self, address: SocketAddr) -> Option<usize> {
        self.peers.iter().position(|peer| !peer.is_drained && peer.address == one_spelling(address))
    }

    fn takes_strangers(&self) -> bool {
        self.is_accepting && self.map_change != Some(false)
    }

    fn is_unspent(&self, address: SocketAddr, issued: f64) -> bool {
        self.spent.get(&address).is_none_or(|(claim, _)| claim.yields_to(issued))
    }

    fn in_session(&self, ids: Option<Ids>) -> bool {
        ids.is_none_or(|ids| ids.session() == self.session % 4)
    }

    pub fn drained(&mut self, index: usize, now: Instant) {
        let peer = &mut self.peers[index];
        if !std::mem::replace(&mut peer.is_drained, true) {
            self.spent.insert(peer.address, (peer.claim, clock(now)));
        }
    }

    /// Takes a datagram, and gives the connection whose link accepts it. A secret is refilled at a
    /// random time, so `verifies` is asked about cookies of an age at which it may have been.
    pub fn receive(
        &mut self,
        now: Instant,
        from: SocketAddr,
        bytes: &[u8],
        verifies: impl Fn(&Handshake<'_>) -> bool,
        taken: &mut Taken,
    ) -> Option<usize> {
        let (cx, address) =
            (Context::new(self.config.common.profile, Side::Client), one_spelling(from));
        let (prefix, live) = (Prefix::decode(bytes, &cx).ok()?.1, self.at(address));
        if let Some(peer) = live.filter(|_| !prefix.handshake).map(|index| &mut self.peers[index]) {
            let is_accepted =
                peer.connection.ids == prefix.ids && peer.connection.receive(now, bytes, taken);
            peer.claim.first_data = peer.claim.first_data.or(is_accepted.then(|| clock(now)));
            return live.filter(|_| is_accepted);
        }
        let datagram = Datagram::decode(bytes, &cx).ok()?;
        let mut state = match live.map(|index| &self.peers[index]) {
            None => "Free",
            Some(peer) if !peer.connection.is_open() => "Closing",
            Some(peer) if peer.claim.first_data.is_none() => "Unused",
            Some(_) => "Used",
        };
        let just_left = self.spent.get(&address).is_some_and(|(_, left)| *left >= clock(now) - 5.0);
        let (input, packet) = match &datagram {
            _ if live.is_none() && !self.takes_strangers() => ("not accepting", None),
            Datagram::Handshake(packet) => {
                (self.classify(now, address, packet, live, verifies)?, Some(packet))
            }
            _ if cx.profile.handshake().has_restart()
                && self.in_session(prefix.ids)
                && !just_left =>
            {
                ("data", None)
            }
            _ => return None,
        };
        for action in taken.step(&ADMISSION, &mut state, input)?.actions() {
            self.act(action, now, address, packet, bytes.len(), taken);
        }
        None
    }

    fn classify(
        &mut self,
        now: Instant,
        address: SocketAddr,
        packet: &Handshake<'_>,
        live: Option<usize>,
        verifies: impl Fn(&Handshake<'_>) -> bool,
    ) -> Option<&'static str> {
        let (format, timers) = (self.config.common.profile.handshake(), self.config.common.timers);
        if let Some((header, newest)) = packet.header.zip(format.version()) {
            let agreed = header.version.min(newest);
            if packet.padding.len() < 64
                || header.min_version > agreed
                || (format.has_ids() && agreed < 3)
            {
                self.may_upgrade = agreed >= 4;
                return Some("invalid");
            }
        }
        let claim = live.map(|index| self.peers[index].claim);
        let (ticket, original) = match packet.step {
            Step::Initial(_) => {
                // H16: the timestamp that the challenge would have.
                let rounded = if format.has_double_timestamp() {
                    clock(now)
                } else {
                    f64::from(clock(now) as f32)
                };
                let issued = if rounded > clock(now) {
                    f64::from((rounded as f32).next_down())
                } else {
                    rounded
                };
                let is_usable = claim
                    .filter(|claim| claim.first_data.is_some())
                    .map_or(self.is_unspent(address, issued), |claim| {
                        packet.restart || claim.yields_to(issued)
                    });
                return is_usable.then_some("initial");
            }
            Step::Response(ticket) if !packet.restart => (ticket, None),
            Step::RestartResponse { ticket, original } => (ticket, Some(original)),
            _ => return Some("invalid"),
        };
        let (issued, age) = (ticket.timestamp.seconds(), clock(now) - ticket.timestamp.seconds());
        let is_fresh = age < timers.rotation_min.as_secs_f64()
            || (age < timers.cookie_life.as_secs_f64() && verifies(packet));
        if !(self.challenges.contains(&(address, ticket))
            && is_fresh
            && self.in_session(packet.ids))
        {
            return Some("invalid");
        }
        let pending = self.peers.iter().filter(|peer| !peer.is_drained && !peer.has_joined).count();
        Some(match (original, claim) {
            (Some(original), _) => match self.claimed(original) {
                Some(index)
                    if self.peers[index].connection.ids == packet.ids
                        && live.map_or(self.is_unspent(address, issued), |live| live == index) =>
                {
                    "restart response"
                }
                _ => "restart response, wrong claim",
            },
            (None, Some(claim)) if claim.first_data.is_none() || !claim.yields_to(issued) => {
                "response, not newer"
            }
            _ if !self.takes_strangers() || pending >= self.config.pending_logins => {
                "response, no room"
            }
            (None, None) if !self.is_unspent(address, issued) => "response, spent",
            _ => "response",
        })
    }

    fn claimed(&self, cookie: Cookie) -> Option<usize> {
        self.peers
            .iter()
            .position(|peer| peer.connection.is_open() && peer.connection.cookie == cookie)
    }

    pub fn end_all(&mut self, reason: &'static str, now: Instant, taken: &mut Taken) {
        self.peers.iter_mut().for_each(|peer| peer.connection.end(reason, now, taken));
    }

    fn act(
        &mut self,
        action: (&str, &'static str),
        now: Instant,
        address: SocketAddr,
        packet: Option<&Handshake<'_>>,
        len: usize,
        taken: &mut Taken,
    ) -> Option<()> {
        if let ("send", step @ ("challenge" | "restart_request")) = action {
            self.reply = Some((step, address, None, len));
            return Some(());
        }
        let (packet, live) = (packet?, self.at(address));
        if let ("connect", Some(old)) = (action.0, live) {
            self.drained(old, now);
        }
        let (ticket, common) = (packet.step.ticket()?, &self.config.common);
        let issued = ticket.timestamp.seconds();
        match (action.0, packet.step) {
            ("end", _) => self.peers[live?].connection.end("Replaced", now, taken),
            ("connect", _) => {
                let mut connection = ConnectionModel::new(
                    Side::Server,
                    common,
                    ticket.cookie,
                    packet.ids,
                    LoginModel::server(&self.config, now),
                    now,
                );
                connection.expected.push(Seen::Named("Connected"));
                self.peers.push(PeerModel {
                    connection,
                    address,
                    has_joined: false,
                    is_drained: false,
                    claim: Claim { newest: issued, first_data: None },
                });
            }
            ("move", Step::RestartResponse { original, .. }) => {
                let index = self.claimed(original)?;
                let peer = &mut self.peers[index];
                self.spent.insert(peer.address, (peer.claim, clock(now)));
                (peer.address, peer.claim) =
                    (address, Claim { newest: issued, first_data: Some(clock(now)) });
                peer.connection.expected.push(Seen::Named("Moved"));
            }
            (_, step) => {
                let peer = &mut self.peers[live?];
                if peer.claim.first_data.is_none() || matches!(step, Step::RestartResponse { .. }) {
                    (peer.claim.newest, peer.connection.ids) =
                        (peer.claim.newest.max(issued), packet.ids);
                }
                self.reply = common.profile.handshake().has_ack().then_some((
                    "ack",
                    address,
                    Some(peer.connection.cookie),
                    len,
                ));
            }
        }
        Some(())
    }

    /// Checks a handshake packet that the server has sent.
    pub fn check_reply(
        &mut self,
        now: Instant,
        to: SocketAddr,
        packet: &Handshake<'_>,
        len: usize,
    ) -> Result<(), Broken> {
        if packet.step == Step::VersionUpgrade && std::mem::take(&mut self.may_upgrade) {
            return Ok(());
        }
        let (address, name) = (one_spelling(to), packet.step.name());
        let (step, due_to, cookie, request_len) = self
            .reply
            .take()
            .ok_or_else(|| format!("a {name} went to {to}, and the model expects silence"))?;
        require!(
            (step, due_to) == (name, address),
            "a {name} went to {to}, and the model expects a {step} to {due_to}"
        );
        require!(
            len <= request_len || (step == "restart_request" && packet.padding.len() == 64),
            "H9: {len} bytes answer {request_len}"
        );
        require!(self.in_session(packet.ids), "H11: a {name} has the ids {:?}", packet.ids);
        match packet.step {
            Step::Ack(ticket) => require!(
                Some(ticket.cookie) == cookie,
                "H15: the ack bears another cookie than the connection's"
            ),
            Step::Challenge(ticket) => {
                let age = clock(now) - ticket.timestamp.seconds();
                require!((0.0..0.5).contains(&age), "H6: a new challenge is {age} s old");
                require!(
                    self.challenges
                        .iter()
                        .all(|(other, old)| *other == address || old.cookie != ticket.cookie),
                    "H4: two addresses got one cookie"
                );
                self.challenges.push((address, ticket));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn check_quiet(&mut self, now: Instant) -> Result<(), Broken> {
        self.may_upgrade = false;
        require!(
            self.reply.is_none(),
            "the model expects the reply {:?}, which did not go out",
            self.reply
        );
        for peer in &self.peers {
            let (connection, linger) = (&peer.connection, self.config.common.timers.linger);
            connection.check_quiet(now)?;
            require!(
                peer.is_drained || connection.is_open() || now < connection.login.since + linger,
                "E4: a connection lingers too long"
            );
        }
        Ok(())
    }
}
