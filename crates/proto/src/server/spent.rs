//! Which cookies may no longer make a connection (H16).

use alloc::collections::VecDeque;

use super::Map;
use crate::path::Address;

/// The point, on the listener's clock, up to which an address's cookies belong to one connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    /// The timestamp of the newest cookie that it has shown.
    pub newest_cookie: f64,
    /// When its first data packet came from this address.
    pub first_data: Option<f64>,
}

impl Claim {
    /// Whether a cookie with this timestamp was issued after the connection had begun.
    #[inline]
    pub fn is_superseded_by(&self, timestamp: f64) -> bool {
        timestamp > self.newest_cookie && self.first_data.is_none_or(|first| timestamp >= first)
    }
}

/// The claims of connections that have ended or moved, until their cookies have expired.
#[derive(Clone, Debug)]
pub(super) struct Spent {
    /// By address, each with when its connection left.
    claims: Map<Address, (Claim, f64)>,
    /// Oldest first.
    order: VecDeque<(Address, f64)>,
    /// What had to be forgotten early is covered by refusing every cookie up to here.
    floor: f64,
}

impl Spent {
    pub fn new(claims: Map<Address, (Claim, f64)>) -> Self {
        Self { claims, order: VecDeque::new(), floor: 0.0 }
    }

    pub fn remember(&mut self, address: Address, claim: Claim, clock: f64, life: f64, most: usize) {
        self.claims.insert(address, (claim, clock));
        self.order.push_back((address, clock));
        self.forget(clock, life, most);
    }

    /// Forgets the claims whose cookies have expired, and the oldest of those past `most`.
    pub fn forget(&mut self, clock: f64, life: f64, most: usize) {
        while let Some(&(oldest, left)) =
            self.order.front().filter(|front| self.order.len() > most || clock - front.1 >= life)
        {
            self.order.pop_front();
            if let Some(&(claim, _)) = self.claims.get(&oldest).filter(|entry| entry.1 == left) {
                self.floor = self.floor.max(claim.newest_cookie);
                self.claims.remove(&oldest);
            }
        }
        if self.order.is_empty() {
            self.order.shrink_to_fit();
            self.claims.shrink_to_fit();
        }
    }

    #[inline]
    pub fn allows(&self, address: &Address, timestamp: f64) -> bool {
        timestamp > self.floor
            && self.claims.get(address).is_none_or(|(claim, _)| claim.is_superseded_by(timestamp))
    }

    /// Whether a connection at this address has left since `since`.
    pub fn left_since(&self, address: &Address, since: f64) -> bool {
        self.claims.get(address).is_some_and(|&(_, left)| left >= since)
    }
}
