//! Values as people read them in JSON. This form drops how a value was spelled on the wire.

use alloc::borrow::Cow;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Array, Member, Movement, Rpc, Type, Value};
use crate::Profile;

impl Type {
    /// A value of this type as a boolean, a number, a string, an id, three numbers or an object.
    /// An array is a list of objects, each with the members that were sent.
    pub fn json<'v>(&'v self, value: &'v Value) -> impl Serialize + 'v {
        Typed(self, Cow::Borrowed(value))
    }
}

impl Rpc {
    /// The parameters as one object, by name. One that was left out is zero or empty.
    pub fn json<'v>(&'v self, parameters: &'v [Option<Value>]) -> impl Serialize + 'v {
        Parameters(self.parameters.as_deref().unwrap_or_default(), parameters)
    }
}

struct Typed<'v>(&'v Type, Cow<'v, Value>);

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = self.0.members();
        match &*self.1 {
            Value::Bool(value) => value.serialize(serializer),
            Value::Unsigned(value) => value.serialize(serializer),
            Value::Signed(value) => value.serialize(serializer),
            Value::F32(value) => value.serialize(serializer),
            Value::F64(value) => value.serialize(serializer),
            Value::Object(object) => object.guid.0.serialize(serializer),
            text @ (Value::String(_) | Value::Name(_) | Value::Text(_) | Value::PlayerId(_)) => {
                text.text().unwrap_or_default().serialize(serializer)
            }
            vector @ (Value::Vector(_)
            | Value::Scaled(_)
            | Value::Normal(_)
            | Value::Rotator(_)) => vector.as_vector().unwrap_or_default().serialize(serializer),
            Value::Movement(movement) => serialize_movement(movement, serializer),
            Value::Array(array) => {
                serializer.collect_seq((0..array.len).map(|at| Element(members, array, at)))
            }
            Value::Struct(values) => serializer.collect_map(
                members.iter().zip(values).map(|(it, value)| (&it.name, it.ty.json(value))),
            ),
        }
    }
}

fn serialize_movement<S: Serializer>(
    movement: &Movement,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("location", &movement.location.get())?;
    map.serialize_entry("rotation", &movement.rotation.degrees())?;
    map.serialize_entry("velocity", &movement.velocity.get())?;
    map.serialize_entry("asleep", &movement.asleep)?;
    let vectors =
        [("angular_velocity", movement.angular_velocity), ("acceleration", movement.acceleration)];
    for (key, vector) in vectors {
        vector.iter().try_for_each(|vector| map.serialize_entry(key, &vector.get()))?;
    }
    for (key, number) in [("frame", movement.frame), ("handle", movement.handle)] {
        number.iter().try_for_each(|number| map.serialize_entry(key, number))?;
    }
    map.end()
}

struct Element<'v>(&'v [Member], &'v Array, u16);

impl Serialize for Element<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(members, array, element) = *self;
        serializer.collect_map(array.element(element).filter_map(|(at, value)| {
            members.get(at).map(|member| (&member.name, member.ty.json(value)))
        }))
    }
}

struct Parameters<'v>(&'v [Member], &'v [Option<Value>]);

impl Serialize for Parameters<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1).map(|(Member { name, ty }, value)| {
            // A zero reads the same in every dialect.
            let zero = || Cow::Owned(ty.zero(&Profile::default()));
            (name, Typed(ty, value.as_ref().map_or_else(zero, Cow::Borrowed)))
        }))
    }
}
