//! The types of a schema, and their names in a file.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::SchemaFault;
use crate::EncodeFault;
use crate::bits::mask;
use crate::error::at_most;

/// What a vector is multiplied by before it is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scale {
    /// Whole units.
    One = 1,
    /// Tenths.
    Ten = 10,
    /// Hundredths.
    Hundred = 100,
}

impl Scale {
    /// Every scale, the coarsest first.
    pub const ALL: [Self; 3] = [Self::One, Self::Ten, Self::Hundred];

    fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&scale| format!("{}", scale as u32) == text)
    }
}

/// For each scale, what bounds a component's width in the offset form.
#[derive(Clone, Copy)]
pub(crate) struct WidthLimits([u32; 3]);

pub(crate) const VECTOR_LIMITS: WidthLimits = WidthLimits([20, 24, 30]);
pub(crate) const MOVEMENT_LIMITS: WidthLimits = WidthLimits([24, 27, 30]);

impl WidthLimits {
    pub fn of(self, scale: Scale) -> u32 {
        self.0[(scale as u32).ilog10() as usize]
    }
}

/// How many bits each angle of a rotator has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RotatorWidth {
    /// 256 steps to a turn.
    Byte = 8,
    /// 65,536 steps to a turn.
    Short = 16,
}

/// The settings of a class that decide how its movement is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MovementPrecision {
    /// The scale of the location.
    pub location: Scale,
    /// The width of the rotation.
    pub rotation: RotatorWidth,
    /// The scale of the velocities and the acceleration.
    pub velocity: Scale,
}

impl MovementPrecision {
    fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.split(',').map(str::trim).collect();
        let [location, rotation, velocity] = parts[..] else { return None };
        let rotation = match rotation {
            "8" => RotatorWidth::Byte,
            "16" => RotatorWidth::Short,
            _ => return None,
        };
        let velocity = Scale::parse(velocity)?;
        Some(Self { location: Scale::parse(location)?, rotation, velocity })
    }
}

/// A parameter of an RPC, or a member of a struct or of an array's element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

impl Member {
    /// A member of this name and type.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

/// The type of a property or a parameter. `Display` gives its name in a schema file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// One bit.
    Bool,
    /// An unsigned number of 1 to 64 bits: `u8` to `u64`, or `bits:N` as for an enum.
    Unsigned(u8),
    /// A signed number of 8, 16, 32 or 64 bits.
    Signed(u8),
    /// A 32-bit float.
    F32,
    /// A 64-bit float.
    F64,
    /// A string.
    String,
    /// An entry of the name table.
    Name,
    /// Localisable text.
    Text,
    /// Who a player is.
    PlayerId,
    /// A reference to an object or a class.
    Object,
    /// Three floats.
    Vector,
    /// A quantised vector.
    Scaled(Scale),
    /// A unit vector.
    Normal,
    /// Three angles of 16 bits.
    Rotator,
    /// Replicated movement.
    Movement(MovementPrecision),
    /// Up to 65,535 elements, each of which has these members.
    Array(Vec<Member>),
    /// These members. It stands only in an RPC, since among properties each member has a handle.
    Struct(Vec<Member>),
}

/// The types whose name is one word.
const WORDS: [(&str, Type); 19] = [
    ("bool", Type::Bool),
    ("u8", Type::Unsigned(8)),
    ("u16", Type::Unsigned(16)),
    ("u32", Type::Unsigned(32)),
    ("u64", Type::Unsigned(64)),
    ("i8", Type::Signed(8)),
    ("i16", Type::Signed(16)),
    ("i32", Type::Signed(32)),
    ("i64", Type::Signed(64)),
    ("f32", Type::F32),
    ("f64", Type::F64),
    ("string", Type::String),
    ("name", Type::Name),
    ("text", Type::Text),
    ("player_id", Type::PlayerId),
    ("object", Type::Object),
    ("vector", Type::Vector),
    ("normal", Type::Normal),
    ("rotator", Type::Rotator),
];

impl Type {
    /// The type that a schema file calls `name`. Only an array or a struct has `members`.
    pub fn parse(name: &str, members: Vec<Member>) -> Result<Self, SchemaFault> {
        let known = match name.split_once(':') {
            None if name == "array" => return Ok(Self::Array(members)),
            None if name == "struct" => return Ok(Self::Struct(members)),
            None => WORDS.into_iter().find(|word| word.0 == name).map(|word| word.1),
            Some(("bits", width)) => width.trim().parse().ok().map(Self::Unsigned),
            Some(("vector", scale)) => Scale::parse(scale.trim()).map(Self::Scaled),
            Some(("movement", settings)) => MovementPrecision::parse(settings).map(Self::Movement),
            Some(_) => None,
        };
        match known.filter(Self::has_valid_width) {
            None => Err(SchemaFault::UnknownType(name.into())),
            Some(_) if !members.is_empty() => Err(SchemaFault::MembersOfScalar),
            Some(ty) => Ok(ty),
        }
    }

    /// The members of an array's element or of a struct; none for another type.
    pub fn members(&self) -> &[Member] {
        match self {
            Self::Array(members) | Self::Struct(members) => members,
            _ => &[],
        }
    }

    pub(super) fn has_valid_width(&self) -> bool {
        match self {
            Self::Unsigned(width) => (1..=64).contains(width),
            Self::Signed(width) => matches!(width, 8 | 16 | 32 | 64),
            _ => true,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((word, _)) = WORDS.iter().find(|word| word.1 == *self) {
            return f.write_str(word);
        }
        match *self {
            Self::Unsigned(width) => write!(f, "bits:{width}"),
            Self::Signed(width) => write!(f, "i{width}"),
            Self::Scaled(scale) => write!(f, "vector:{}", scale as u32),
            Self::Movement(MovementPrecision { location, rotation, velocity }) => {
                write!(f, "movement:{},{},{}", location as u32, rotation as u32, velocity as u32)
            }
            Self::Array(_) => f.write_str("array"),
            _ => f.write_str("struct"),
        }
    }
}

/// `number`, if `width` bits of two's complement hold it.
pub(super) fn signed(number: i128, width: u8) -> Result<i64, EncodeFault> {
    let limit = (mask(width.into()) >> 1) + u64::from(number < 0);
    at_most(number.unsigned_abs() as u64, limit).map(|()| number as i64)
}
