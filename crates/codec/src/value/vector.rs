//! Vectors of floats, and unit vectors.

use core::fmt;
use core::hash::{Hash, Hasher};

use super::{round, three};
use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::primitive::Wire;
use crate::{Context, EncodeFault, Parsed, Profile};

/// Three floats, in the width of the dialect. Vectors are equal if their bits are.
#[doc(alias = "FVector")]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Vector {
    /// Up to 4.27.
    Single([f32; 3]),
    /// From 5.0.
    Double([f64; 3]),
}

impl Vector {
    /// The nearest vector that the dialect can send.
    pub fn new(components: [f64; 3], profile: &Profile) -> Self {
        if profile.has_double_vectors() {
            Self::Double(components)
        } else {
            Self::Single(components.map(|component| component as f32))
        }
    }

    /// The components.
    pub fn get(&self) -> [f64; 3] {
        match *self {
            Self::Single(components) => components.map(f64::from),
            Self::Double(components) => components,
        }
    }

    pub(super) const fn is_double(&self) -> bool {
        matches!(self, Self::Double(_))
    }

    fn to_bits(self) -> (bool, [u64; 3]) {
        match self {
            Self::Single(components) => (false, components.map(|float| float.to_bits().into())),
            Self::Double(components) => (true, components.map(f64::to_bits)),
        }
    }

    pub(super) fn read_floats<'a>(
        input: Cursor<'a>,
        is_double: bool,
        cx: &Context,
    ) -> Parsed<'a, Self> {
        if is_double {
            three(input, |i| f64::read(i, cx)).map(|(rest, floats)| (rest, Self::Double(floats)))
        } else {
            three(input, |i| f32::read(i, cx)).map(|(rest, floats)| (rest, Self::Single(floats)))
        }
    }

    pub(super) fn write_floats(&self, out: &mut Writer<'_>) {
        let (is_double, components) = self.to_bits();
        for bits in components {
            out.uint(bits, if is_double { 64 } else { 32 });
        }
    }
}

impl PartialEq for Vector {
    fn eq(&self, other: &Self) -> bool {
        self.to_bits() == other.to_bits()
    }
}

impl Eq for Vector {}

impl Hash for Vector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_bits().hash(state);
    }
}

impl<'a> Wire<'a> for Vector {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        Self::read_floats(input, cx.profile.has_double_vectors(), cx)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        ensure(self.is_double() == cx.profile.has_double_vectors(), EncodeFault::NotInDialect)?;
        self.write_floats(out);
        Ok(())
    }
}

impl fmt::Display for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.get();
        write!(f, "{x:?}, {y:?}, {z:?}")
    }
}

/// A direction: three 16-bit codes for components from -1 to 1.
#[doc(alias = "FVector_NetQuantizeNormal")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct UnitVector(pub [u16; 3]);

impl UnitVector {
    /// The code of 0.
    const ZERO: i64 = 32_768;
    /// The distance between the codes of 0 and 1.
    const ONE: f64 = 32_767.0;

    /// The nearest vector. Components are clamped to between -1 and 1.
    pub fn new(components: [f64; 3]) -> Self {
        Self(components.map(|part| (round(part.clamp(-1.0, 1.0) * Self::ONE) + Self::ZERO) as u16))
    }

    /// The components.
    pub fn get(&self) -> [f64; 3] {
        self.0.map(|code| (i64::from(code) - Self::ZERO) as f64 / Self::ONE)
    }
}

impl<'a> Wire<'a> for UnitVector {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        three(input, |i| u16::read(i, cx)).map(|(rest, codes)| (rest, Self(codes)))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.0.iter().try_for_each(|code| code.write(out, cx))
    }
}

impl fmt::Display for UnitVector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Vector::Double(self.get()).fmt(f)
    }
}
