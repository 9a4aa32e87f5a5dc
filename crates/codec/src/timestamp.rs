//! The time at which a cookie was issued.

use core::fmt;
use core::hash::{Hash, Hasher};

use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::primitive::{Wire, uint};
use crate::{Context, EncodeFault, Parsed, Profile};

/// Seconds on the server's clock, in the width of the wire. Compared by its bits.
#[derive(Clone, Copy, Debug)]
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
