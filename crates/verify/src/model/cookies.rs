//! Which cookies are valid (H3, H4), and which may no longer make a connection (H15, H16).

use std::collections::{BTreeMap, VecDeque};
use std::net::{SocketAddr, SocketAddrV6};
use std::time::Duration;

use uewire_proto::codec::handshake::{Ticket, Timestamp};
use uewire_proto::handshake::{Answer, HandshakeClient, Listener, Outgoing};
use uewire_proto::{InsecureRng, Instant, ServerConfig, Timers};

use uewire_sim::report::{Checked, require, require_eq};

/// How many expired challenges are kept for the adversary to try.
const EXPIRED_CHALLENGES: usize = 256;
const SECOND: Duration = Duration::from_secs(1);

/// An IPv4 address and its mapped form are one peer, and two scopes are two (H12).
pub(crate) fn one_spelling(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(v6) if v6.ip().to_ipv4_mapped().is_none() => {
            SocketAddrV6::new(*v6.ip(), v6.port(), 0, v6.scope_id()).into()
        }
        _ => SocketAddr::new(address.ip().to_canonical(), address.port()),
    }
}

/// The clock that timestamps are on, in seconds (H6).
pub(super) fn clock(now: Instant) -> f64 {
    1.0 + Duration::from(now).as_secs_f64()
}

#[derive(Clone, Copy, Debug)]
struct Challenge {
    to: SocketAddr,
    ticket: Ticket,
    issued: Instant,
}

/// The challenges that have gone out.
///
/// A secret changes at a random time, which the model cannot work out. So it watches the secret id
/// in the challenges of a replica, as any client could, and never asks whether a cookie is valid.
#[derive(Debug)]
pub(crate) struct Cookies {
    timers: Timers,
    has_double_timestamp: bool,
    /// Oldest first.
    challenges: VecDeque<Challenge>,
    /// A replica that has seen no packet, and one that keeps up with the clock.
    new_replica: Listener,
    replica: Listener,
    initial: Option<Outgoing>,
}

impl Cookies {
    pub(super) fn new(config: &ServerConfig, now: Instant) -> Self {
        let common = &config.common;
        let rng = &mut InsecureRng::new(0);
        let replica = Listener::new(common.clone(), config.secret.clone(), now, rng);
        Self {
            timers: common.timers,
            has_double_timestamp: common.profile.handshake().has_double_timestamp(),
            challenges: VecDeque::new(),
            new_replica: replica.clone(),
            replica,
            initial: HandshakeClient::new(common, 0, rng).poll_transmit(now, common),
        }
    }

    fn ask(
        replica: &mut Listener,
        initial: &Outgoing,
        now: Instant,
        to: SocketAddr,
    ) -> Option<Ticket> {
        let Answer::Reply(reply) = replica.handle(now, to, &initial.packet()) else { return None };
        reply.packet().step.ticket().copied()
    }

    /// What a replica would send to this address now.
    pub fn ticket_for(&mut self, address: SocketAddr, now: Instant) -> Option<Ticket> {
        Self::ask(&mut self.replica, &self.initial?, now, address)
    }

    /// The ticket of the challenge that has `newer` ones after it, or of the oldest.
    pub fn recent(&self, newer: usize) -> Option<Ticket> {
        let place = self.challenges.len().saturating_sub(1 + newer);
        self.challenges.get(place).map(|challenge| challenge.ticket)
    }

    /// The timestamp of a challenge that goes out now: the clock, rounded down (H6).
    pub(super) fn timestamp(&self, now: Instant) -> Timestamp {
        let nearest = clock(now) as f32;
        match () {
            () if self.has_double_timestamp => Timestamp::F64(clock(now)),
            () if f64::from(nearest) > clock(now) => Timestamp::F32(nearest.next_down()),
            () => Timestamp::F32(nearest),
        }
    }

    /// Checks and remembers a challenge that the server has sent.
    pub(super) fn check_issued(&mut self, to: SocketAddr, ticket: Ticket, now: Instant) -> Checked {
        let to = one_spelling(to);
        require_eq!("H6", "the timestamp", self.timestamp(now), ticket.timestamp);
        if let Some(twin) = self.challenges.iter().find(|old| old.ticket.cookie == ticket.cookie) {
            let Challenge { to: other, ticket: old, .. } = twin;
            let is_same = *other == to && old.timestamp == ticket.timestamp;
            require!(
                "H4",
                is_same,
                "a cookie for one address and time",
                "that of {other} for {to}"
            );
            return Ok(());
        }
        require_eq!("H30", "as from a replica,", self.ticket_for(to, now), Some(ticket));
        self.challenges.push_back(Challenge { to, ticket, issued: now });
        if self.challenges.len() > EXPIRED_CHALLENGES
            && now - self.challenges[0].issued > self.timers.cookie_life
        {
            self.challenges.pop_front();
        }
        Ok(())
    }

    /// Whether this ticket went to this address, is fresh, and has a secret that is still held (H4).
    pub(super) fn is_valid(
        &self,
        from: SocketAddr,
        ticket: &Ticket,
        now: Instant,
    ) -> Checked<bool> {
        let challenge = self.challenges.iter().find(|it| it.to == from && it.ticket == *ticket);
        let age = clock(now) - ticket.timestamp.seconds();
        match challenge {
            Some(challenge) if age < self.timers.cookie_life.as_secs_f64() => {
                Ok(self.rotations_since(challenge, now)? < 2)
            }
            _ => Ok(false),
        }
    }

    /// How often the secret id has changed, looking once a second. It checks the periods too (H3).
    fn rotations_since(&self, challenge: &Challenge, now: Instant) -> Checked<usize> {
        let Timers { rotation_min, rotation_max, .. } = self.timers;
        let Some(initial) = self.initial.filter(|_| now - challenge.issued >= rotation_min) else {
            return Ok(0);
        };
        let mut replica = self.new_replica.clone();
        let mut secret_id = challenge.ticket.secret_id;
        let mut rotations = 0;
        let mut last_change = challenge.issued;
        let mut time = challenge.issued;
        while time < now {
            time = now.min(time + SECOND);
            let ticket = Self::ask(&mut replica, &initial, time, challenge.to);
            let period = time - last_change;
            require!("H3", period <= rotation_max + SECOND, "a new secret", "none in {period:?}");
            if ticket.is_some_and(|ticket| ticket.secret_id != secret_id) {
                let is_early = rotations > 0 && period + SECOND < rotation_min;
                require!("H3", !is_early, "the same secret", "a new one after {period:?}");
                secret_id = !secret_id;
                rotations += 1;
                last_change = time;
            }
        }
        Ok(rotations)
    }
}

/// Which cookies of an address belong to one connection, in seconds on the listener's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub newest_cookie: f64,
    pub first_data: Option<f64>,
}

impl Claim {
    /// Whether a cookie with this timestamp is of a later connection (H15).
    pub fn yields_to(self, issued: f64) -> bool {
        issued > self.newest_cookie && issued >= self.first_data.unwrap_or(0.0)
    }
}

/// The claims of the connections that have ended or moved (H16).
#[derive(Debug, Default)]
pub(super) struct EndedClaims {
    /// The latest for each address, and when its connection left.
    latest: BTreeMap<SocketAddr, (Claim, f64)>,
    departures: VecDeque<(SocketAddr, f64)>,
    /// Every cookie up to this timestamp is refused.
    forgotten_until: f64,
}

impl EndedClaims {
    pub fn len(&self) -> usize {
        self.departures.len()
    }

    pub fn insert(&mut self, address: SocketAddr, claim: Claim, now: Instant, most: usize) {
        self.latest.insert(address, (claim, clock(now)));
        self.departures.push_back((address, clock(now)));
        if self.departures.len() > most
            && let Some((oldest, left)) = self.departures.pop_front()
            && let Some(&(claim, _)) = self.latest.get(&oldest).filter(|latest| latest.1 == left)
        {
            self.latest.remove(&oldest);
            self.forgotten_until = self.forgotten_until.max(claim.newest_cookie);
        }
    }

    pub fn allow(&self, address: SocketAddr, issued: f64) -> bool {
        issued > self.forgotten_until
            && self.latest.get(&address).is_none_or(|(claim, _)| claim.yields_to(issued))
    }

    /// Whether a connection has left this address in the last 5 s (H13).
    pub fn has_just_left(&self, address: SocketAddr, now: Instant) -> bool {
        self.latest.get(&address).is_some_and(|(_, left)| *left >= clock(now) - 5.0)
    }
}
