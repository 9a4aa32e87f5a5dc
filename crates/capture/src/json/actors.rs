//! The key `actors`: the whole actor bunches that a packet completes. It cannot be edited.

use serde_json::{Value, json};
use uewire_codec::actor::{ActorBunch, Block, Opening, RpcTable, Transform};
use uewire_proto::WholeBunch;

use crate::{Call, Row};

pub(super) fn of_row(row: &Row<'_>, table: Option<&RpcTable>) -> Value {
    row.actor_bunches().map(|bunch| of_bunch(bunch, row, table)).collect()
}

/// A checksum by which an edit is noticed. What tools change in passing does not count: the order
/// of keys, keys that are null, and the spelling of numbers.
pub(super) fn checksum(value: &Value) -> u32 {
    let join = |first: u32, second: u32| {
        crc32fast::hash([first, second].map(u32::to_le_bytes).as_flattened())
    };
    match value {
        Value::Null => 0,
        Value::Bool(flag) => 1 + u32::from(*flag),
        // Adding zero takes the sign off -0.
        Value::Number(number) => {
            crc32fast::hash(&(number.as_f64().unwrap_or(0.0) + 0.0).to_le_bytes())
        }
        Value::String(text) => join(3, crc32fast::hash(text.as_bytes())),
        Value::Array(items) => items.iter().map(checksum).fold(4, join),
        Value::Object(keys) => (keys.iter().filter(|(_, value)| !value.is_null()))
            .map(|(key, value)| join(crc32fast::hash(key.as_bytes()), checksum(value)))
            .fold(5, u32::wrapping_add),
    }
}

fn of_bunch(bunch: &WholeBunch, row: &Row<'_>, table: Option<&RpcTable>) -> Value {
    let mut keys = json!({ "channel": bunch.channel });
    let exports: Vec<Value> =
        row.exports(bunch).map(|(id, path)| json!({ "id": id, "path": path })).collect();
    if !exports.is_empty() {
        keys["exports"] = exports.into();
    }
    let content = bunch.frame(&row.cx);
    if let Some(opening) = bunch.actor_opening(&row.cx) {
        keys["opening"] = of_opening(&opening, content.as_ref().ok(), row);
    }
    match content {
        Ok(ActorBunch { blocks, .. }) => {
            let with_calls = |block| of_block(block, row.calls(bunch, block, table));
            keys["blocks"] = blocks.iter().map(with_calls).collect();
        }
        Err(error) => {
            keys["blocks"] = Value::Null;
            keys["unframed"] = error.to_string().into();
        }
    }
    keys
}

fn of_opening(opening: &Opening, content: Option<&ActorBunch<'_>>, row: &Row<'_>) -> Value {
    let archetype = opening.archetype.as_ref();
    json!({
        "actor": opening.actor.guid,
        "archetype": archetype.and_then(|object| row.names.name_of(object)),
        "path": row.names.package_map().path(archetype.unwrap_or(&opening.actor)),
        "transform": content.and_then(|content| content.transform).map(of_transform),
        "player": content.and_then(|content| content.player).map(|player| player.index),
    })
}

fn of_transform(transform: Transform) -> Value {
    json!({
        "location": transform.location(),
        "rotation": transform.rotation(),
        "scale": transform.scale(),
        "velocity": transform.velocity(),
    })
}

fn of_block(block: &Block<'_>, calls: Option<Vec<Call>>) -> Value {
    let mut keys = json!({
        "subobject": block.target.subobject().map(|object| object.guid),
        "has_properties": block.has_properties,
        "bits": block.payload.len(),
    });
    if !block.target.has_payload() {
        keys["deleted"] = true.into();
    }
    if let Some(calls) = calls {
        keys["rpcs"] = calls.iter().map(of_call).collect();
    }
    keys
}

fn of_call(call: &Call) -> Value {
    json!({ "index": call.index, "name": call.name.map(|rpc| rpc.name()), "bits": call.bits })
}
