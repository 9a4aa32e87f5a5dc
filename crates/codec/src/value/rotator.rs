//! Rotations as three compressed angles.

use core::fmt;

use nom::{Parser, combinator::cond};

use super::{Vector, round, three};
use crate::bits::{Cursor, Writer};
use crate::primitive::{Wire, flag, uint, write_uint};
use crate::{Context, EncodeFault, Parsed};

/// A rotator with 256 steps to a turn.
pub type ByteRotator = Rotator<8>;

/// Pitch, yaw and roll, with 2 to the power of `BITS` steps to a turn. `BITS` is 16 at most.
///
/// An angle that is `None` is zero, and takes one bit.
#[doc(alias = "FRotator")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rotator<const BITS: u32 = 16>(pub [Option<u16>; 3]);

impl<const BITS: u32> Rotator<BITS> {
    const STEPS: i64 = {
        assert!(BITS <= u16::BITS);
        1 << BITS
    };

    /// The nearest rotator to this pitch, yaw and roll.
    pub fn from_degrees(angles: [f64; 3]) -> Self {
        Self(angles.map(|degrees| {
            let steps = round(degrees * Self::STEPS as f64 / 360.0).rem_euclid(Self::STEPS);
            (steps != 0).then_some(steps as u16)
        }))
    }

    /// Pitch, yaw and roll, each from 0 to under 360.
    pub fn degrees(&self) -> [f64; 3] {
        self.0.map(|steps| f64::from(steps.unwrap_or(0)) * 360.0 / Self::STEPS as f64)
    }
}

impl<'a, const BITS: u32> Wire<'a> for Rotator<BITS> {
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        let angle = |i| {
            let (i, is_sent) = flag(i)?;
            cond(is_sent, uint(Self::STEPS.ilog2()).map(|steps| steps as u16)).parse(i)
        };
        three(input, angle).map(|(rest, angles)| (rest, Self(angles)))
    }

    fn write(&self, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
        self.0.iter().try_for_each(|angle| {
            out.flag(angle.is_some());
            angle.map_or(Ok(()), |steps| write_uint(out, steps.into(), BITS))
        })
    }
}

/// In degrees.
impl<const BITS: u32> fmt::Display for Rotator<BITS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Vector::Double(self.degrees()).fmt(f)
    }
}
