//! What a challenge gives and a response shows: a cookie, its time and its secret.

use crate::bits::Cursor;
use crate::cookie::Cookie;
use crate::grammar::{Scope, Tracer};
use crate::primitive::uint;
use crate::timestamp::Timestamp;
use crate::{Parsed, Profile};

/// A cookie with what the server needs to check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Ticket {
    /// Which of the server's two secrets made the cookie.
    pub secret_id: bool,
    /// When it was made.
    pub timestamp: Timestamp,
    /// The cookie.
    pub cookie: Cookie,
}

impl Ticket {
    /// The size of the secret id, the timestamp and the cookie together.
    #[inline]
    pub(crate) fn bits(profile: &Profile) -> usize {
        1 + Timestamp::new(0.0, profile).width() as usize + Cookie::BITS
    }

    /// The zeros that make an initial packet as large as a challenge.
    pub fn blank(profile: &Profile) -> Self {
        Self {
            secret_id: false,
            timestamp: Timestamp::new(0.0, profile),
            cookie: Cookie::default(),
        }
    }

    /// What an ack holds.
    #[inline]
    pub fn accepted(cookie: Cookie, profile: &Profile) -> Self {
        Self { secret_id: true, timestamp: Timestamp::new(-1.0, profile), cookie }
    }

    #[inline(always)]
    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, secret_id) = s.field("secret id", uint(1))(i)?;
        let (i, timestamp) = s.read("timestamp")(i)?;
        let (i, cookie) = s.read("cookie")(i)?;
        Ok((i, Self { secret_id: secret_id == 1, timestamp, cookie }))
    }
}
