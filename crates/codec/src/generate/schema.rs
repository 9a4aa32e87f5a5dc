//! Values of a schema's types.

use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::value::{movement_of, quantized_within, rotator, vector};
use super::{any, localized_text, name, object_ref, pick, player_id, sized, string, within};
use crate::Context;
use crate::schema::{Array, MOVEMENT_LIMITS, Member, RotatorWidth, Rpc, Scale, Scaled, Slot};
use crate::schema::{Type, VECTOR_LIMITS, Value, WidthLimits};
use crate::value::{Rotator, UnitVector};

/// Any value of a property of this type. An array may lack some of its members.
pub fn property_value(u: &mut Unstructured<'_>, ty: &Type, cx: &Context) -> Value {
    value(u, ty, false, cx)
}

/// Any parameters of this RPC, some of them left out.
pub fn parameters(u: &mut Unstructured<'_>, rpc: &Rpc, cx: &Context) -> Vec<Option<Value>> {
    let parameter =
        |Member { ty, .. }: &Member| (*ty == Type::Bool || any(u)).then(|| value(u, ty, true, cx));
    rpc.parameters.iter().flatten().map(parameter).collect()
}

fn value(u: &mut Unstructured<'_>, ty: &Type, is_in_call: bool, cx: &Context) -> Value {
    let scaled = |u: &mut Unstructured<'_>, scale: Scale, limits: WidthLimits| Scaled {
        scale,
        steps: quantized_within(u, limits.of(scale), cx),
    };
    match ty {
        Type::Bool => Value::Bool(any(u)),
        &Type::Unsigned(width) => Value::Unsigned(sized(u, width.into())),
        &Type::Signed(width) => {
            let magnitude = sized(u, width.saturating_sub(1).into()).cast_signed();
            Value::Signed(if any(u) { !magnitude } else { magnitude })
        }
        Type::F32 => Value::F32(any(u)),
        Type::F64 => Value::F64(any(u)),
        Type::String => Value::String(string(u, cx)),
        Type::Name => Value::Name(name(u, cx)),
        Type::Text => Value::Text(localized_text(u, cx)),
        Type::PlayerId => Value::PlayerId(player_id(u, cx)),
        Type::Object => Value::Object(object_ref(u, cx)),
        Type::Vector => Value::Vector(vector(u, cx)),
        &Type::Scaled(scale) => Value::Scaled(scaled(u, scale, VECTOR_LIMITS)),
        Type::Normal => Value::Normal(UnitVector(any(u))),
        Type::Rotator => Value::Rotator(rotator(u)),
        Type::Movement(precision) => {
            let location = scaled(u, precision.location, MOVEMENT_LIMITS);
            let shift = if precision.rotation == RotatorWidth::Byte { 8 } else { 0 };
            let rotation = Rotator(rotator::<16>(u).0.map(|angle| angle.map(|it| it << shift)));
            let velocity =
                |u: &mut Unstructured<'_>| scaled(u, precision.velocity, MOVEMENT_LIMITS);
            Value::Movement(movement_of(u, location, rotation, velocity, cx))
        }
        Type::Array(members) => {
            let len = if is_in_call { within(u, 0..=3) } else { pick(u, &[0, 1, 2, 3, 200]) };
            let mut array = Array { len, ..Array::default() };
            for element in len.saturating_sub(3)..len {
                for (member, Member { ty, .. }) in (0..).zip(members) {
                    if is_in_call || any(u) {
                        array.items.insert(Slot { element, member }, value(u, ty, is_in_call, cx));
                    }
                }
            }
            Value::Array(array)
        }
        Type::Struct(members) => {
            Value::Struct(members.iter().map(|it| value(u, &it.ty, is_in_call, cx)).collect())
        }
    }
}
