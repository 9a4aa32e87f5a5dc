//! The value of a property or a parameter whose type is known only at run time.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::Scale;
use crate::actor::ObjectRef;
use crate::primitive::{Name, NetGuid, NetString, PlayerId};
use crate::value::{Quantized, Rotator, Text, UnitVector, Vector};

/// A value in the form in which it was sent, so that it encodes to the same bits.
///
/// Values are equal if their bits are, floats included. Only text, arrays and structs use the heap.
/// To make one, convert a plain Rust value with `into`, and pass it to [`Type::fit`](super::Type::fit).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "one variant for each `Type`")]
#[allow(clippy::large_enum_variant, reason = "movement is set every tick, and must not allocate")]
pub enum Value {
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    F32(f32),
    F64(f64),
    String(NetString),
    Name(Name<'static>),
    Text(Text),
    PlayerId(PlayerId),
    Object(ObjectRef),
    Vector(Vector),
    Scaled(Scaled),
    Normal(UnitVector),
    Rotator(Rotator),
    Movement(Movement),
    Array(Array),
    Struct(Vec<Value>),
}

/// A quantised vector with its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scaled {
    /// What the components were multiplied by.
    pub scale: Scale,
    /// The vector as it is sent, in steps of that scale.
    pub steps: Quantized<1, 30>,
}

impl Scaled {
    /// The components.
    pub fn get(&self) -> [f64; 3] {
        self.steps.divided_by(self.scale as u32)
    }
}

/// Replicated movement of any precision. An angle that is sent as a byte is 256 steps of its rotator.
pub type Movement = crate::value::Movement<Scaled, Rotator, Scaled>;

/// The place of one value in an [`Array`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    /// The element, counted from 0.
    pub element: u16,
    /// The member of that element, counted from 0.
    pub member: u16,
}

/// An array. As a property it may hold only the values that have changed; in an RPC it holds all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Array {
    /// How many elements the whole array has.
    pub len: u16,
    /// The values that are sent.
    pub items: BTreeMap<Slot, Value>,
}

impl Array {
    /// Adds an element with these members, and says whether there was room for it.
    #[must_use]
    pub fn push(&mut self, members: impl IntoIterator<Item = Value>) -> bool {
        let element = self.len;
        let Some(len) = element.checked_add(1) else { return false };
        self.items.extend((0..=u16::MAX).map(|member| Slot { element, member }).zip(members));
        self.len = len;
        true
    }

    /// The members of one element that are there, each with its place among the type's members.
    pub fn element(&self, element: u16) -> impl Iterator<Item = (usize, &Value)> {
        let slots = Slot { element, member: 0 }..=Slot { element, member: u16::MAX };
        self.items.range(slots).map(|(slot, value)| (slot.member.into(), value))
    }
}

impl Value {
    /// The movement of an actor without physics. `rotation` is pitch, yaw and roll in degrees.
    pub fn movement(location: [f64; 3], rotation: [f64; 3], velocity: [f64; 3]) -> Self {
        let exact =
            |vector| Scaled { scale: Scale::One, steps: Quantized::Floats(Vector::Double(vector)) };
        let rotation = Rotator::from_degrees(rotation);
        Self::Movement(Movement::new(exact(location), rotation, exact(velocity)))
    }

    /// Takes over a newer value of the same property. An array keeps the elements that `update`
    /// does not resend, up to its new length.
    pub fn apply(&mut self, update: Self) {
        match (self, update) {
            (Self::Array(array), Self::Array(update)) => {
                array.len = update.len;
                array.items.split_off(&Slot { element: update.len, member: 0 });
                for (slot, value) in update.items {
                    array.items.entry(slot).or_insert(Self::Bool(false)).apply(value);
                }
            }
            (old, update) => *old = update,
        }
    }

    /// A `bool`.
    pub const fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = *self { Some(flag) } else { None }
    }

    /// Any integer.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Unsigned(number) => Some(number.into()),
            Self::Signed(number) => Some(number.into()),
            _ => None,
        }
    }

    /// Any float or integer.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => self.as_integer().map(|number| number as f64),
        }
    }

    /// The id of an object; 0 is none.
    pub const fn as_object(&self) -> Option<NetGuid> {
        if let Self::Object(object) = self { Some(object.guid) } else { None }
    }

    /// The components of any vector, or the degrees of a rotator.
    pub fn as_vector(&self) -> Option<[f64; 3]> {
        match self {
            Self::Vector(vector) => Some(vector.get()),
            Self::Scaled(vector) => Some(vector.get()),
            Self::Normal(vector) => Some(vector.get()),
            Self::Rotator(rotator) => Some(rotator.degrees()),
            _ => None,
        }
    }

    /// Replicated movement.
    pub const fn as_movement(&self) -> Option<&Movement> {
        if let Self::Movement(movement) = self { Some(movement) } else { None }
    }

    /// The text of a string, a name, localisable text or a player id. It is not escaped. A
    /// hardcoded name is `None` for index 0, and otherwise shows its index, as in `name 255`.
    pub fn text(&self) -> Option<String> {
        Some(match self {
            Self::String(text) | Self::Name(Name::Text { text, number: 0 }) => text.text(),
            Self::Name(Name::Text { text, number }) => {
                format!("{}_{}", text.text(), i64::from(*number) - 1)
            }
            Self::Name(Name::Hardcoded(0)) => "None".into(),
            Self::Name(hardcoded) => hardcoded.to_string(),
            Self::Text(text) => text.text(),
            Self::PlayerId(id) => id.text(),
            _ => return None,
        })
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        macro_rules! same_variant {
            ($($variant:ident)*) => {
                match self {
                    Self::F32(a) => matches!(other, Self::F32(b) if a.to_bits() == b.to_bits()),
                    Self::F64(a) => matches!(other, Self::F64(b) if a.to_bits() == b.to_bits()),
                    $(Self::$variant(a) => matches!(other, Self::$variant(b) if a == b),)*
                }
            };
        }
        same_variant! {
            Bool Unsigned Signed String Name Text PlayerId Object Vector Scaled Normal Rotator
            Movement Array Struct
        }
    }
}

impl Eq for Value {}

macro_rules! from {
    ($($variant:ident: $($ty:ty),*;)*) => {$($(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

from! {
    Bool: bool;
    Unsigned: u8, u16, u32, u64;
    Signed: i8, i16, i32, i64;
    F32: f32;
    F64: f64;
    String: &str, NetString;
    PlayerId: PlayerId;
    Object: NetGuid, ObjectRef;
    Array: Array;
}

impl From<[f64; 3]> for Value {
    fn from(components: [f64; 3]) -> Self {
        Self::Vector(Vector::Double(components))
    }
}
