//! Keeps the cookies of a connection that has ended or moved from making another (H16).
//!
//! A client may be given many cookies before it connects, so the filter does not list them. It
//! keeps for each address a time, and refuses every cookie issued up to then. All times here are
//! seconds on the listener's clock.

use alloc::collections::VecDeque;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use crate::config::ServerConfig;
use crate::path::Address;

/// Which of an address's cookies belong to one connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct CookieClaim {
    /// The timestamp of the newest cookie that it has shown.
    pub newest_cookie: f64,
    /// When its first data packet came from this address.
    pub first_data: Option<f64>,
}

impl CookieClaim {
    /// Whether a cookie with this timestamp was issued after the connection had begun.
    #[inline]
    pub fn is_superseded_by(&self, timestamp: f64) -> bool {
        timestamp > self.newest_cookie && self.first_data.is_none_or(|first| timestamp >= first)
    }
}

#[derive(Clone, Copy, Debug)]
struct Departure {
    claim: CookieClaim,
    /// When the connection left the address.
    left_at: f64,
}

/// The claims of connections that have ended or moved, until their cookies have expired.
#[derive(Clone, Debug)]
pub(super) struct CookieReplayFilter {
    by_address: HashMap<Address, Departure, FixedState>,
    /// Each address and when it was left, oldest first.
    by_age: VecDeque<(Address, f64)>,
    /// Every cookie up to this timestamp is refused, which covers the claims that were forgotten.
    floor: f64,
    cookie_life: f64,
    capacity: usize,
}

impl CookieReplayFilter {
    pub fn new(config: &ServerConfig, hasher: FixedState) -> Self {
        Self {
            by_address: HashMap::with_hasher(hasher),
            by_age: VecDeque::new(),
            floor: 0.0,
            cookie_life: config.common.timers.cookie_life.as_secs_f64(),
            capacity: config.ended_cookies,
        }
    }

    pub fn insert(&mut self, address: Address, claim: CookieClaim, now: f64) {
        self.by_address.insert(address, Departure { claim, left_at: now });
        self.by_age.push_back((address, now));
        self.expire(now);
    }

    /// Forgets the claims whose cookies have expired, and the oldest of those over the capacity.
    pub fn expire(&mut self, now: f64) {
        while let Some(&(address, left_at)) = self.by_age.front()
            && (self.by_age.len() > self.capacity || now - left_at >= self.cookie_life)
        {
            self.by_age.pop_front();
            // A later connection may have left the same address since, and its claim must stay.
            if let Some(departure) = self.by_address.get(&address)
                && departure.left_at == left_at
            {
                self.floor = self.floor.max(departure.claim.newest_cookie);
                self.by_address.remove(&address);
            }
        }
        if self.by_age.is_empty() {
            self.by_age.shrink_to_fit();
            self.by_address.shrink_to_fit();
        }
    }

    /// Whether a cookie with this timestamp may make a connection at this address.
    #[inline]
    pub fn allows(&self, address: &Address, timestamp: f64) -> bool {
        let departure = self.by_address.get(address);
        timestamp > self.floor
            && departure.is_none_or(|departure| departure.claim.is_superseded_by(timestamp))
    }

    /// Whether a connection has left this address at `since` or later.
    pub fn left_since(&self, address: &Address, since: f64) -> bool {
        self.by_address.get(address).is_some_and(|departure| departure.left_at >= since)
    }
}
