//! Vectors sent as three integers of a width that the sender picks.

use core::fmt;

use super::{Vector, round, three};
use crate::bits::{Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::primitive::{Wire, bounded, flag, uint, write_bounded, write_uint};
use crate::{Context, EncodeFault, Parsed, Profile};

/// The narrowest component of the offset form. The wire gives the width less this.
const NARROWEST_OFFSET: u8 = 2;
/// The size of the field that gives the width of the signed form.
const WIDTH_BITS: u32 = 6;
/// The widest component that fits that field.
const WIDEST: u8 = 63;

/// A vector in whole units.
#[doc(alias = "FVector_NetQuantize")]
pub type NetQuantize = Quantized<1, 20>;
/// A vector in tenths.
#[doc(alias = "FVector_NetQuantize10")]
pub type NetQuantize10 = Quantized<10, 24>;
/// A vector in hundredths.
#[doc(alias = "FVector_NetQuantize100")]
pub type NetQuantize100 = Quantized<100, 30>;

/// A vector whose components are multiplied by `SCALE` and rounded. `LIMIT`, from 1 to 62, bounds
/// the width in the offset form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Quantized<const SCALE: u32, const LIMIT: u32> {
    /// Offset binary, up to 4.27.
    Offset {
        /// The bits in each component, from 2 to `LIMIT + 1`.
        width: u8,
        /// The scaled components, with the offset taken off.
        values: [i64; 3],
    },
    /// Two's complement, from 5.0.
    Signed {
        /// The bits in each component, from 1 to 63.
        width: u8,
        /// Whether the components were multiplied by the scale.
        scaled: bool,
        /// The components.
        values: [i64; 3],
    },
    /// Floats of either width, from 5.0, for a vector too large to quantise.
    Floats(Vector),
}

impl<const SCALE: u32, const LIMIT: u32> Quantized<SCALE, LIMIT> {
    /// The nearest vector, in the form and width that an engine picks. The offset form has a
    /// largest width, and like the engine this clamps a component that does not fit it.
    pub fn new(components: [f64; 3], profile: &Profile) -> Self {
        const { assert!(SCALE > 0 && LIMIT > 0 && LIMIT < WIDEST as u32) };
        Self::nearest(components, SCALE, LIMIT, profile)
    }

    /// As [`new`](Self::new), for a scale and a limit that a schema gives.
    pub(crate) fn nearest(components: [f64; 3], scale: u32, limit: u32, profile: &Profile) -> Self {
        let values = components.map(|component| round(component * f64::from(scale)));
        let magnitudes = values.iter().fold(0, |all, value| all | value.unsigned_abs());
        // One bit more than the largest magnitude has leaves room for the sign.
        let width = (u64::BITS - magnitudes.leading_zeros()) as u8 + 1;
        if !profile.has_signed_quantization() {
            let width = width.clamp(NARROWEST_OFFSET, limit as u8 + 1);
            let values = values.map(|value| value.clamp(-half(width), half(width) - 1));
            Self::Offset { width, values }
        } else if width <= WIDEST && components.iter().all(|component| component.is_finite()) {
            Self::Signed { width, scaled: true, values }
        } else {
            Self::Floats(Vector::new(components, profile))
        }
    }

    /// The components.
    pub fn get(&self) -> [f64; 3] {
        self.divided_by(SCALE)
    }

    pub(crate) fn divided_by(&self, scale: u32) -> [f64; 3] {
        match self {
            Self::Offset { values, .. } | Self::Signed { values, scaled: true, .. } => {
                values.map(|value| value as f64 / f64::from(scale))
            }
            Self::Signed { values, .. } => values.map(|value| value as f64),
            Self::Floats(vector) => vector.get(),
        }
    }
}

/// Half of the values that `width` bits can hold, for a width from 1 to 63.
const fn half(width: u8) -> i64 {
    1 << (width - 1)
}

/// Checks that `width` is one that the form has, and that each value fits it.
fn check(values: &[i64; 3], width: u8, narrowest: u8) -> Result<(), EncodeFault> {
    ensure(width >= narrowest, EncodeFault::Ambiguous)?;
    at_most(width.into(), WIDEST.into())?;
    values.iter().try_for_each(|&value| {
        let limit = half(width) - i64::from(value >= 0);
        at_most(value.unsigned_abs(), limit.unsigned_abs())
    })
}

impl<'a, const SCALE: u32, const LIMIT: u32> Wire<'a> for Quantized<SCALE, LIMIT> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        const { assert!(SCALE > 0 && LIMIT > 0 && LIMIT < WIDEST as u32) };
        Self::read_within(LIMIT, input, cx)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.write_within(LIMIT, out, cx)
    }
}

impl<const SCALE: u32, const LIMIT: u32> Quantized<SCALE, LIMIT> {
    pub(crate) fn read_within<'a>(limit: u32, input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if !cx.profile.has_signed_quantization() {
            let (i, size) = bounded(limit)(input)?;
            let width = size as u8 + NARROWEST_OFFSET;
            let (i, codes) = three(i, uint(width.into()))?;
            let values = codes.map(|code| code.cast_signed() - half(width));
            return Ok((i, Self::Offset { width, values }));
        }
        let (i, width) = uint(WIDTH_BITS)(input)?;
        let (i, extra) = flag(i)?;
        if width == 0 {
            return Vector::read_floats(i, extra, cx).map(|(i, vector)| (i, Self::Floats(vector)));
        }
        let (i, codes) = three(i, uint(width as u32))?;
        let values = codes.map(|code| (code << (64 - width)).cast_signed() >> (64 - width));
        Ok((i, Self::Signed { width: width as u8, scaled: extra, values }))
    }

    pub(crate) fn write_within(
        &self,
        limit: u32,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeFault> {
        let is_offset = matches!(self, Self::Offset { .. });
        ensure(is_offset != cx.profile.has_signed_quantization(), EncodeFault::NotInDialect)?;
        match *self {
            Self::Offset { width, values } => {
                check(&values, width, NARROWEST_OFFSET)?;
                write_bounded(out, (width - NARROWEST_OFFSET).into(), limit)?;
                for value in values {
                    out.uint((value + half(width)).cast_unsigned(), width.into());
                }
            }
            Self::Signed { width, scaled, values } => {
                check(&values, width, 1)?;
                write_uint(out, width.into(), WIDTH_BITS)?;
                out.flag(scaled);
                for value in values {
                    out.uint(value.cast_unsigned(), width.into());
                }
            }
            Self::Floats(vector) => {
                out.uint(0, WIDTH_BITS);
                out.flag(vector.is_double());
                vector.write_floats(out);
            }
        }
        Ok(())
    }
}

impl<const SCALE: u32, const LIMIT: u32> fmt::Display for Quantized<SCALE, LIMIT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Vector::Double(self.get()).fmt(f)
    }
}
