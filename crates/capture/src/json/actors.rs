//! The key `actors`: the whole actor bunches that a packet completes. It cannot be edited.

use serde::Serialize;
use serde_json::{Value, json};
use uewire_codec::actor::{ActorBunch, Block, Opening, Transform};
use uewire_codec::bits::{self, CowBits};

use super::objects::{MAX_OBJECT_BYTES, MAX_VALUES};
use crate::Row;
use crate::actors::{Call, TypedBlock, TypedBunch, TypedProperty};
use crate::inert::to_text;

/// A few bits can stand for many values. So that the row still encodes, `actors` keeps to half of a
/// row's limits, and leaves out the contents of blocks, or else the blocks, if it must.
pub(super) fn of_row(row: &Row<'_>, bunches: &[TypedBunch<'_>]) -> Value {
    let mut actors: Value = bunches.iter().map(|bunch| of_bunch(bunch, row)).collect();
    for abridge in [drop_contents, drop_blocks] {
        let (values, bytes) = size(&actors);
        if values <= MAX_VALUES / 2 && bytes <= MAX_OBJECT_BYTES / 2 {
            break;
        }
        for bunch in actors.as_array_mut().into_iter().flatten() {
            abridge(bunch);
            bunch["abridged"] = true.into();
        }
    }
    actors
}

fn drop_contents(bunch: &mut Value) {
    let blocks = bunch["blocks"].as_array_mut().into_iter().flatten();
    for block in blocks.filter_map(Value::as_object_mut) {
        block.retain(|key, _| !["payload", "properties", "rpcs", "unread"].contains(&key.as_str()));
    }
}

fn drop_blocks(bunch: &mut Value) {
    bunch["blocks"] = Value::Null;
}

/// At least as many values, and bytes of text, as a reader counts.
fn size(value: &Value) -> (usize, usize) {
    let add = |a: (usize, usize), b: (usize, usize)| (a.0 + b.0, a.1 + b.1);
    // A character that is escaped takes six bytes.
    let text = |text: &str| {
        text.bytes().map(|it| if it.is_ascii_alphanumeric() { 1 } else { 6 }).sum::<usize>() + 3
    };
    match value {
        Value::Array(items) => {
            items.iter().map(size).fold((1 + usize::from(items.is_empty()), 3), add)
        }
        Value::Object(keys) => (keys.iter().map(|(key, value)| add((0, text(key)), size(value))))
            .fold((1 + usize::from(keys.is_empty()), 3), add),
        Value::String(string) => (1, text(string)),
        _ => (1, 25),
    }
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

fn of_bunch(TypedBunch { bunch, content, blocks: typed }: &TypedBunch<'_>, row: &Row<'_>) -> Value {
    let mut keys = json!({ "channel": bunch.channel });
    let exports: Vec<Value> =
        row.exports(bunch).map(|(id, path)| json!({ "id": id, "path": path })).collect();
    if !exports.is_empty() {
        keys["exports"] = exports.into();
    }
    if let Some(opening) = bunch.actor_opening(&row.cx) {
        keys["opening"] = of_opening(&opening, content.as_ref().ok(), row);
    }
    match content {
        Ok(ActorBunch { blocks, .. }) => {
            keys["blocks"] =
                blocks.iter().zip(typed).map(|(block, typed)| of_block(block, typed)).collect();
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

fn of_block(block: &Block<'_>, typed: &TypedBlock<'_>) -> Value {
    let mut keys = json!({
        "subobject": block.target.subobject().map(|object| object.guid),
        "has_properties": block.has_properties,
        "bits": block.payload.len(),
        "class": typed.class,
        "payload": as_hex(&block.payload),
        "properties": Vec::from_iter(typed.properties.iter().map(of_property)),
        "unread": typed.unread,
    });
    if !typed.inferred.is_empty() {
        keys["inferred"] = json!(typed.inferred);
    }
    if !block.target.has_payload() {
        keys["deleted"] = true.into();
    }
    if !typed.calls.is_empty() {
        keys["rpcs"] = typed.calls.iter().map(of_call).collect();
    }
    keys
}

fn of_property(it: &TypedProperty<'_>) -> Value {
    json!({ "handle": it.property.handle.0, "name": it.property.name, "value": reparsed(&it.json()) })
}

fn of_call(call: &Call<'_>) -> Value {
    let mut keys = json!({
        "index": call.field.index,
        "name": call.rpc.map(|rpc| &rpc.name),
        "bits": call.field.bits.len(),
        "payload": as_hex(&call.field.bits),
    });
    if let Some(parameters) = call.json() {
        keys["parameters"] = reparsed(&parameters);
    }
    keys
}

fn as_hex(bits: &CowBits<'_>) -> String {
    hex::encode(bits::to_bytes(bits.cursor().as_bits()))
}

/// Through text, a 32-bit 0.1 stays 0.1, where `to_value` would make it 0.10000000149011612.
fn reparsed(value: &impl Serialize) -> Value {
    serde_json::from_str(&to_text(value)).unwrap_or_default()
}
