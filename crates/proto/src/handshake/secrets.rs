//! The listener's two secrets and its clock.
//!
//! Each secret, and the moment when it becomes the active one, is derived from one key and the
//! number of the rotation. So rotating needs no timer, and replicas need not talk to each other.

use core::fmt;
use core::net::SocketAddr;
use core::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use uewire_codec::Profile;
use uewire_codec::cookie::Secret;
use uewire_codec::handshake::{Ticket, Timestamp};

use crate::config::{SharedSecret, Timers};
use crate::time::Instant;

/// The clock starts here, since a timestamp of 0 marks an initial packet (H6).
const CLOCK_START: f64 = 1.0;

#[derive(Clone)]
pub(super) struct Secrets {
    master: Hmac<Sha1>,
    origin: Instant,
    /// By secret id.
    secrets: [Secret; 2],
    /// The id of the secret that issues cookies. The other one still verifies them.
    active: bool,
    rotated_at: Instant,
    next_rotation: Instant,
}

impl Secrets {
    pub fn new(shared: &SharedSecret, now: Instant, timers: &Timers) -> Self {
        let origin = shared.origin;
        let blank = Secret::new(&[0; 64]);
        let mut secrets = Self {
            master: Hmac::new((&shared.key).into()),
            origin,
            secrets: [blank.clone(), blank],
            active: false,
            rotated_at: origin,
            next_rotation: origin,
        };
        secrets.rotate(now, timers);
        secrets
    }

    #[inline]
    pub fn advance(&mut self, now: Instant, timers: &Timers) {
        if now >= self.next_rotation {
            self.rotate(now, timers);
        }
    }

    /// Finds the rotation that `now` falls in. Rotation `n` starts after `n` mean periods plus a
    /// jitter, which keeps each period in range without adding up all those before (H3).
    fn rotate(&mut self, now: Instant, timers: &Timers) {
        let nanos = |duration: Duration| duration.as_nanos().min(u64::MAX.into());
        let jitter = nanos(timers.rotation_max.saturating_sub(timers.rotation_min)) / 2;
        let period = (nanos(timers.rotation_min) + jitter).max(1);
        let jitter = jitter.min(period - 1);
        let start = |n: u64| {
            let noise = self
                .derive(b"time", n)
                .into_iter()
                .take(12)
                .fold(0, |noise, byte| noise << 8 | u128::from(byte));
            let offset = u128::from(n) * period + if n == 0 { 0 } else { noise % (jitter + 1) };
            self.origin + Duration::from_nanos(offset.try_into().unwrap_or(u64::MAX))
        };
        let latest = (nanos(now - self.origin) / period) as u64;
        let n = if start(latest) <= now { latest } else { latest.saturating_sub(1) };
        let next_rotation = start(n.saturating_add(1));
        self.rotated_at = start(n);
        self.next_rotation = next_rotation;
        self.active = n % 2 == 1;
        for n in [n, n.wrapping_sub(1)] {
            let mut key = [0; 64];
            key[..20].copy_from_slice(&self.derive(b"key", n));
            self.secrets[(n % 2) as usize] = Secret::new(&key);
        }
    }

    fn derive(&self, purpose: &[u8], n: u64) -> [u8; 20] {
        self.master
            .clone()
            .chain_update(purpose)
            .chain_update(n.to_le_bytes())
            .finalize()
            .into_bytes()
            .into()
    }

    /// The clock that timestamps are on, in seconds.
    #[inline]
    pub fn clock(&self, now: Instant) -> f64 {
        CLOCK_START + (now - self.origin).as_secs_f64()
    }

    /// The clock as a timestamp. It is rounded down, or a quick response would seem to come from
    /// the future (H6).
    #[inline]
    pub fn timestamp(&self, now: Instant, profile: &Profile) -> Timestamp {
        let seconds = self.clock(now);
        match Timestamp::new(seconds, profile) {
            Timestamp::F32(rounded) if f64::from(rounded) > seconds => {
                Timestamp::F32(rounded.next_down())
            }
            timestamp => timestamp,
        }
    }

    #[inline]
    pub fn issue(&self, now: Instant, address: SocketAddr, profile: &Profile) -> Ticket {
        let timestamp = self.timestamp(now, profile);
        Ticket {
            secret_id: self.active,
            timestamp,
            cookie: self.secrets[usize::from(self.active)].cookie(timestamp, address),
        }
    }

    /// Whether we issued this ticket to this address, and recently enough (H4).
    #[inline]
    pub fn verify(
        &self,
        now: Instant,
        address: SocketAddr,
        ticket: &Ticket,
        profile: &Profile,
        timers: &Timers,
    ) -> bool {
        let issued = ticket.timestamp.seconds();
        let rotated = self.timestamp(self.rotated_at, profile).seconds();
        let is_fresh =
            (0.0..timers.cookie_life.as_secs_f64()).contains(&(self.clock(now) - issued));
        // Each secret issued cookies only on its own side of the last rotation.
        let fits_secret =
            if ticket.secret_id == self.active { issued >= rotated } else { issued <= rotated };
        is_fresh
            && fits_secret
            && self.secrets[usize::from(ticket.secret_id)].verify(
                &ticket.cookie,
                ticket.timestamp,
                address,
            )
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("active", &self.active).finish_non_exhaustive()
    }
}
