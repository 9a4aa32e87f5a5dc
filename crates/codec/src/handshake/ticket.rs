//! What a challenge gives and a response shows: a cookie, its time and its secret.

use core::fmt;
use core::hash::{Hash, Hasher};

use crate::bits::{Cursor, Writer};
use crate::cookie::Cookie;
use crate::error::ensure;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{Wire, uint};
use crate::{Context, EncodeFault, Parsed, Profile};

/// Seconds on the server's clock, in the width of the wire. Compared by its bits.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "crate::serde_forms::TimestampForm", into = "crate::serde_forms::TimestampForm")
)]
pub enum Timestamp {
    /// Up to 4.24.
    F32(f32),
    /// From 4.25.
    F64(f64),
}

impl Timestamp {
    /// The timestamp of this dialect that is nearest to `seconds`.
    #[inline]
    pub fn new(seconds: f64, profile: &Profile) -> Self {
        if profile.handshake().has_double_timestamp() {
            Self::F64(seconds)
        } else {
            Self::F32(seconds as f32)
        }
    }

    /// The timestamp of this dialect that has these bits; `None` if they do not fit.
    pub fn from_bits(bits: u64, profile: &Profile) -> Option<Self> {
        if profile.handshake().has_double_timestamp() {
            return Some(Self::F64(f64::from_bits(bits)));
        }
        bits.try_into().ok().map(|bits| Self::F32(f32::from_bits(bits)))
    }

    /// The value.
    #[inline]
    pub fn seconds(self) -> f64 {
        match self {
            Self::F32(seconds) => seconds.into(),
            Self::F64(seconds) => seconds,
        }
    }

    /// The bits on the wire.
    #[inline]
    pub fn to_bits(self) -> u64 {
        match self {
            Self::F32(seconds) => seconds.to_bits().into(),
            Self::F64(seconds) => seconds.to_bits(),
        }
    }

    #[inline]
    pub(crate) fn width(self) -> u32 {
        if matches!(self, Self::F32(_)) { 32 } else { 64 }
    }
}

impl PartialEq for Timestamp {
    fn eq(&self, other: &Self) -> bool {
        (self.width(), self.to_bits()) == (other.width(), other.to_bits())
    }
}

impl Eq for Timestamp {}

impl Hash for Timestamp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_bits().hash(state);
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32(seconds) => write!(f, "{seconds:?}"),
            Self::F64(seconds) => write!(f, "{seconds:?}"),
        }
    }
}

impl<'a> Wire<'a> for Timestamp {
    #[inline(always)]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if cx.profile.handshake().has_double_timestamp() {
            uint(64)(input).map(|(rest, bits)| (rest, Self::F64(f64::from_bits(bits))))
        } else {
            uint(32)(input).map(|(rest, bits)| (rest, Self::F32(f32::from_bits(bits as u32))))
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        ensure(self.width() == Self::new(0.0, &cx.profile).width(), EncodeFault::NotInDialect)?;
        out.uint(self.to_bits(), self.width());
        Ok(())
    }
}

impl<'a> Wire<'a> for Cookie {
    #[inline(always)]
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        let (rest, first) = uint(64)(input)?;
        let (rest, second) = uint(64)(rest)?;
        let (rest, third) = uint(32)(rest)?;
        let mut cookie = [0; 20];
        cookie[..8].copy_from_slice(&first.to_le_bytes());
        cookie[8..16].copy_from_slice(&second.to_le_bytes());
        cookie[16..].copy_from_slice(&(third as u32).to_le_bytes());
        Ok((rest, Self(cookie)))
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
        let (words, tail) = self.0.as_chunks();
        for word in words {
            out.uint(u64::from_le_bytes(*word), 64);
        }
        for word in tail.as_chunks().0 {
            out.uint(u32::from_le_bytes(*word).into(), 32);
        }
        Ok(())
    }
}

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
