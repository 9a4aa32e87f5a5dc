//! From a game's plain values to the form that a type has on the wire.

use alloc::vec::Vec;

use super::types::{MOVEMENT_LIMITS, VECTOR_LIMITS, WidthLimits, signed};
use super::{Array, Member, Movement, MovementPrecision, RotatorWidth, Scale, Scaled, Type, Value};
use crate::actor::ObjectRef;
use crate::bits::mask;
use crate::error::{at_most, ensure};
use crate::primitive::{Name, NetString, PlayerId};
use crate::value::{ByteRotator, Quantized, Rotator, Text, TextHistory, UnitVector, Vector};
use crate::{EncodeFault, Profile};

const WRONG_TYPE: EncodeFault = EncodeFault::WrongType;

impl Type {
    /// The value of this type that is nearest to `value`, in the form that an engine would send.
    ///
    /// An integer must fit. Any number becomes a float, a string becomes any kind of text, and a
    /// vector any kind of vector or a rotator. Numbers, vectors and movement allocate nothing. The
    /// writer still refuses what the dialect cannot hold, such as a string over its limit.
    pub fn fit(&self, value: Value, profile: &Profile) -> Result<Value, EncodeFault> {
        let float = |value: Value| value.as_float().ok_or(WRONG_TYPE);
        let vector = |value: Value| value.as_vector().ok_or(WRONG_TYPE);
        Ok(match (self, value) {
            (Self::Bool, value @ Value::Bool(_))
            | (Self::F32, value @ Value::F32(_))
            | (Self::String, value @ Value::String(_))
            | (Self::Name, value @ Value::Name(_))
            | (Self::Text, value @ Value::Text(_))
            | (Self::PlayerId, value @ Value::PlayerId(_))
            | (Self::Object, value @ Value::Object(_)) => value,
            (&Self::Unsigned(width), value) => {
                let number = value.as_integer().and_then(|number| u64::try_from(number).ok());
                let number = number.ok_or(WRONG_TYPE)?;
                at_most(number, mask(width.into()))?;
                Value::Unsigned(number)
            }
            (&Self::Signed(width), value) => {
                Value::Signed(signed(value.as_integer().ok_or(WRONG_TYPE)?, width)?)
            }
            (Self::F32, value) => Value::F32(float(value)? as f32),
            (Self::F64, value) => Value::F64(float(value)?),
            (Self::Name, Value::String(text)) => Value::Name(Name::Text { text, number: 0 }),
            (Self::Text, Value::String(text)) => Value::Text(Text::new(&text.text())),
            (Self::PlayerId, Value::String(text)) => PlayerId::new(&text.text(), profile).into(),
            (Self::Vector, value) => Value::Vector(Vector::new(vector(value)?, profile)),
            (&Self::Scaled(scale), value) => {
                Value::Scaled(scaled(vector(value)?, scale, VECTOR_LIMITS, profile))
            }
            (Self::Normal, value) => Value::Normal(UnitVector::new(vector(value)?)),
            (Self::Rotator, value) => Value::Rotator(Rotator::from_degrees(vector(value)?)),
            (&Self::Movement(precision), Value::Movement(given)) => {
                Value::Movement(movement(&given, precision, profile))
            }
            (Self::Array(members), Value::Array(mut array)) => {
                for (slot, value) in &mut array.items {
                    let member = members.get(usize::from(slot.member)).ok_or(WRONG_TYPE)?;
                    let given = core::mem::replace(value, Value::Bool(false));
                    *value = member.ty.fit(given, profile)?;
                }
                Value::Array(array)
            }
            (Self::Struct(members), Value::Struct(values)) => {
                Value::Struct(fit_all(members, values, profile)?)
            }
            _ => return Err(WRONG_TYPE),
        })
    }

    /// The value that is zero or empty, as a parameter is that an RPC leaves out.
    pub fn zero(&self, profile: &Profile) -> Value {
        let origin = [0.0; 3];
        let plain = match self {
            Self::Bool => false.into(),
            Self::Unsigned(_) | Self::Signed(_) | Self::F32 | Self::F64 => 0.into(),
            Self::String | Self::PlayerId => NetString::default().into(),
            Self::Name => Value::Name(Name::Hardcoded(0)),
            Self::Text => Value::Text(Text { flags: 0, history: TextHistory::Empty }),
            Self::Object => ObjectRef::default().into(),
            Self::Vector | Self::Scaled(_) | Self::Normal | Self::Rotator => origin.into(),
            Self::Movement(_) => Value::movement(origin, origin, origin),
            Self::Array(_) => Array::default().into(),
            Self::Struct(members) => {
                return Value::Struct(members.iter().map(|it| it.ty.zero(profile)).collect());
            }
        };
        self.fit(plain, profile).expect("each type holds its zero")
    }
}

/// One value for each member.
pub(super) fn fit_all(
    members: &[Member],
    values: Vec<Value>,
    profile: &Profile,
) -> Result<Vec<Value>, EncodeFault> {
    ensure(members.len() == values.len(), WRONG_TYPE)?;
    members.iter().zip(values).map(|(member, value)| member.ty.fit(value, profile)).collect()
}

fn scaled(components: [f64; 3], scale: Scale, limits: WidthLimits, profile: &Profile) -> Scaled {
    Scaled { scale, steps: Quantized::nearest(components, scale as u32, limits.of(scale), profile) }
}

fn movement(given: &Movement, precision: MovementPrecision, profile: &Profile) -> Movement {
    let rate = |vector: Scaled| scaled(vector.get(), precision.velocity, MOVEMENT_LIMITS, profile);
    let degrees = given.rotation.degrees();
    Movement {
        location: scaled(given.location.get(), precision.location, MOVEMENT_LIMITS, profile),
        rotation: match precision.rotation {
            RotatorWidth::Byte => {
                Rotator::from_degrees(ByteRotator::from_degrees(degrees).degrees())
            }
            RotatorWidth::Short => Rotator::from_degrees(degrees),
        },
        velocity: rate(given.velocity),
        angular_velocity: given.angular_velocity.map(rate),
        acceleration: given.acceleration.map(rate),
        ..*given
    }
}
