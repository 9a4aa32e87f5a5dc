//! Signed integers, floats and enums.

use core::fmt;

use crate::bits::{Cursor, Writer};
use crate::primitive::{Wire, uint, write_uint};
use crate::{Context, EncodeFault, Parsed, Profile};

/// Implements [`Wire`] for a type through the unsigned integer that has its bits.
macro_rules! as_unsigned {
    ($($ty:ty: $unsigned:ty, $from:path, $to:path;)*) => {$(
        impl<'a> Wire<'a> for $ty {
            fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
                <$unsigned>::read(input, cx).map(|(rest, bits)| (rest, $from(bits)))
            }

            fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
                $to(*self).write(out, cx)
            }
        }
    )*};
}

as_unsigned! {
    i8: u8, u8::cast_signed, i8::cast_unsigned;
    i16: u16, u16::cast_signed, i16::cast_unsigned;
    i64: u64, u64::cast_signed, i64::cast_unsigned;
    f32: u32, f32::from_bits, f32::to_bits;
    f64: u64, f64::from_bits, f64::to_bits;
}

/// A value of an enum whose closing `_MAX` entry is `MAX`. A network role is an `Enum<4>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Enum<const MAX: u32>(pub u32);

impl<const MAX: u32> Enum<MAX> {
    fn width(profile: &Profile) -> u32 {
        let highest = if profile.has_inclusive_enums() { MAX } else { MAX.saturating_sub(1) };
        u32::BITS - highest.leading_zeros()
    }
}

impl<'a, const MAX: u32> Wire<'a> for Enum<MAX> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        uint(Self::width(&cx.profile))(input).map(|(rest, value)| (rest, Self(value as u32)))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        write_uint(out, self.0.into(), Self::width(&cx.profile))
    }
}

impl<const MAX: u32> fmt::Display for Enum<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
