//! Python values as properties and parameters. They have the form that JSON rows give them.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;
use uewire_codec::actor::NetField;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Array, Class, Member, Property, Type, Value};

use crate::error;

type Any<'py> = Bound<'py, PyAny>;

/// A value for something of this name and type.
pub fn from_python(name: &str, ty: &Type, given: &Any<'_>) -> PyResult<Value> {
    convert(ty, given).map_err(|cause| {
        error(format_args!("{name} takes a value of type {ty}: {}", cause.value(given.py())))
    })
}

fn convert(ty: &Type, given: &Any<'_>) -> PyResult<Value> {
    Ok(match ty {
        Type::Bool => given.extract::<bool>()?.into(),
        Type::Unsigned(_) => given.extract::<u64>()?.into(),
        Type::Signed(_) => given.extract::<i64>()?.into(),
        Type::F32 | Type::F64 => given.extract::<f64>()?.into(),
        Type::String | Type::Name | Type::Text | Type::PlayerId => given.extract::<&str>()?.into(),
        Type::Object => NetGuid(given.extract::<Option<u64>>()?.unwrap_or(0)).into(),
        Type::Movement(_) => movement(given.cast()?)?,
        Type::Array(members) => {
            let mut array = Array::default();
            for element in given.try_iter()? {
                if !array.push(by_name(members, &[], element?.cast()?)?) {
                    return Err(error("it has more than 65,535 elements"));
                }
            }
            array.into()
        }
        Type::Struct(members) => Value::Struct(by_name(members, &[], given.cast()?)?),
        _ => given.extract::<[f64; 3]>()?.into(),
    })
}

fn movement(given: &Bound<'_, PyDict>) -> PyResult<Value> {
    let origin = [0.0; 3];
    let (mut location, mut rotation, mut velocity, mut asleep) = (origin, origin, origin, false);
    for (key, value) in given.copy()? {
        match key.extract()? {
            "location" => location = value.extract()?,
            "rotation" => rotation = value.extract()?,
            "velocity" => velocity = value.extract()?,
            "asleep" => asleep = value.extract()?,
            other => return Err(error(format_args!("the key {other:?} cannot be sent"))),
        }
    }
    let mut value = Value::movement(location, rotation, velocity);
    if let Value::Movement(movement) = &mut value {
        movement.asleep = asleep;
    }
    Ok(value)
}

/// One value for each member: the first by their places, and the rest by their names.
fn by_name(
    members: &[Member],
    placed: &[Any<'_>],
    named: &Bound<'_, PyDict>,
) -> PyResult<Vec<Value>> {
    let mismatch = || {
        let names: Vec<&str> = members.iter().map(|member| &*member.name).collect();
        error(format_args!("give exactly ({})", names.join(", ")))
    };
    if placed.len() + named.len() != members.len() {
        return Err(mismatch());
    }
    let each = members.iter().enumerate().map(|(place, Member { name, ty })| {
        let given = placed.get(place).cloned().or(named.get_item(name)?).ok_or_else(mismatch)?;
        from_python(name, ty, &given)
    });
    each.collect()
}

/// The parameters of a call to the RPC `name`.
pub fn parameters(
    class: Class<'_>,
    name: &str,
    placed: &[Any<'_>],
    named: &Bound<'_, PyDict>,
) -> PyResult<Vec<Value>> {
    let rpc = class.rpc_named(name).ok_or_else(|| lacks(class, "RPC", name))?;
    let members = (rpc.parameters.as_deref())
        .ok_or_else(|| error(format_args!("the schema lacks the parameters of {name}")))?;
    by_name(members, placed, named)
        .map_err(|cause| error(format_args!("{name}: {}", cause.value(named.py()))))
}

pub fn property<'s>(class: Class<'s>, name: &str) -> PyResult<&'s Property> {
    class.property_named(name).ok_or_else(|| lacks(class, "property", name))
}

fn lacks(class: Class<'_>, what: &str, name: &str) -> PyErr {
    error(format_args!("the schema has no {what} {name:?} for {} in this release", class.name()))
}

/// The fields of the event `Rpc`.
pub fn call_fields(
    actor: NetGuid,
    class: Option<Class<'_>>,
    call: &NetField<'_>,
    name: Option<String>,
    parameters: Option<Vec<Value>>,
) -> serde_json::Value {
    let rpc = class.zip(name.as_deref()).and_then(|(class, name)| {
        class.rpc(call.index).filter(|rpc| rpc.name == name).or_else(|| class.rpc_named(name))
    });
    let parameters = rpc
        .zip(parameters)
        .map(|(rpc, values)| json!(rpc.json(&values.into_iter().map(Some).collect::<Vec<_>>())));
    json!({
        "actor": actor.0,
        "index": call.index.0,
        "name": name,
        "parameters": parameters,
        "payload": hex::encode(uewire_codec::bits::to_bytes(&call.bits)),
    })
}
