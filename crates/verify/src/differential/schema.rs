//! Schema files, and the typed values of blocks under a random schema.

use arbitrary::Unstructured;
use serde_json::{Value as Json, json};
use uewire_codec::actor::{Block, Target};
use uewire_codec::bits::{self, BitBuf, Bits};
use uewire_codec::schema::{self, Class, Entry, Property, Scaled, Schema, SchemaFile};
use uewire_codec::value::Quantized;
use uewire_codec::{Context, generate, laws};

use super::blocks::{floats, movement_of, text, vector};
use super::choices::{any, flip, neighbours, pick, split, within};
use super::compare::{agree, dialect};
use super::fields::{self, Builder, list, number, object, raw, string};
use crate::reference::{Lineage, Reader, Value};

const SCALARS: [&str; 26] = [
    "bool",
    "u8",
    "u16",
    "u32",
    "u64",
    "i8",
    "i16",
    "i32",
    "i64",
    "bits:1",
    "bits:3",
    "bits:64",
    "f32",
    "f64",
    "string",
    "name",
    "text",
    "player_id",
    "object",
    "vector",
    "vector:1",
    "vector:10",
    "vector:100",
    "normal",
    "rotator",
    "movement",
];

/// The input as a schema file, as the choices for a valid file, and as that file with a bit flipped.
pub(super) fn files(data: &[u8]) {
    file_survives(data);
    let u = &mut Unstructured::new(data);
    let valid = serde_json::to_string_pretty(&any_file(u)).expect("JSON values print");
    let read = file_survives(valid.as_bytes()).unwrap_or_else(|| panic!("refused: {valid}"));
    let saved = format!("\u{feff}{}", valid.replace('\n', "\r\n"));
    assert_eq!(SchemaFile::from_json(saved.as_bytes()), Ok(read));
    let mut changed = valid.into_bytes();
    flip(Bits::from_slice_mut(&mut changed), u);
    file_survives(&changed);
}

/// A file is refused with an error that is safe to print, or else it writes back to one of the same
/// meaning. Returns it if its classes also link.
fn file_survives(bytes: &[u8]) -> Option<SchemaFile> {
    let linked = SchemaFile::from_json(bytes).and_then(|file| {
        assert_eq!(SchemaFile::from_json(file.to_json().as_bytes()).as_ref(), Ok(&file));
        Ok((Schema::stock(&"5.7".parse().expect("a release")).with(&file)?, file))
    });
    let (schema, file) = linked
        .inspect_err(|error| assert!(!error.to_string().contains(char::is_control), "{error:?}"))
        .ok()?;
    assert_eq!(Schema::default().with(&schema.to_file()).as_ref(), Ok(&schema));
    for name in file.classes.keys() {
        let class = schema.class(name).expect("each class of the file is there");
        for property in class.properties() {
            assert_eq!(class.property(property.handle), Some(property));
            assert_eq!(
                class.property_named(&property.name).map(|it| &it.name),
                Some(&property.name)
            );
        }
        for rpc in class.rpcs() {
            assert_eq!(class.rpc(rpc.index), Some(rpc));
            assert_eq!(class.rpc_named(&rpc.name).map(|it| &it.name), Some(&rpc.name));
        }
    }
    Some(file)
}

/// A valid file whose class `C` has up to two ancestors, with handles and indexes that may recur.
fn any_file(u: &mut Unstructured<'_>) -> Json {
    let names = &["C", "Parent", "Root"][..within(u, 1..=3)];
    let mut classes = json!({});
    for (at, name) in names.iter().enumerate() {
        let bound = pick(u, &[Some(13), None, Some(0), Some(3), Some(205)]);
        let mut properties = Vec::new();
        for handle in numbers(u, [1, 2, 3, 20, 200]) {
            properties.push(any_member(u, false, 2));
            properties.last_mut().expect("just added")["handle"] = handle.into();
        }
        let indexes =
            numbers(u, [0, 1, 4, 12, 100]).filter(|&index| bound.is_none_or(|it| index < it));
        let rpcs = indexes.map(|index| {
            let parameters = (within(u, 0..=7_u8) < 7).then(|| any_members(u, 0, true, 2));
            json!({"index": index, "name": pick(u, &["R", "S"]), "parameters": parameters})
        });
        let rpcs: Json = rpcs.collect();
        let parent = names.get(at + 1);
        classes[name] =
            json!({"parent": parent, "bound": bound, "properties": properties, "rpcs": rpcs});
    }
    json!({"uewire-schema": 1, "classes": classes})
}

/// Some of `all`; only the first for input that has run out.
fn numbers(u: &mut Unstructured<'_>, all: [u32; 5]) -> impl Iterator<Item = u32> + use<> {
    let chosen = any::<u8>(u) ^ 1;
    (0..).zip(all).filter(move |(bit, _)| chosen >> bit & 1 == 1).map(|(_, number)| number)
}

fn any_members(u: &mut Unstructured<'_>, least: u8, is_in_rpc: bool, depth: u8) -> Json {
    (0..within(u, least..=3)).map(|_| any_member(u, is_in_rpc, depth)).collect()
}

fn any_member(u: &mut Unstructured<'_>, is_in_rpc: bool, depth: u8) -> Json {
    let name = pick(u, &["A", "B", "Zoë \"Z\""]);
    if depth > 0 && within(u, 0..=4_u8) == 4 {
        let ty = if is_in_rpc && any(u) { "struct" } else { "array" };
        return json!({"name": name, "type": ty, "members": any_members(u, 1, is_in_rpc, depth - 1)});
    }
    let mut ty = String::from(pick(u, &SCALARS));
    if ty == "movement" {
        let [location, velocity] = [(); 2].map(|()| pick(u, &[1, 10, 100]));
        ty += &format!(":{location},{},{velocity}", pick(u, &[8, 16]));
    }
    json!({"name": name, "type": ty})
}

/// Under a random schema: the input as a payload, values that it chooses, and their bits with one flipped.
pub(super) fn values(data: &[u8]) {
    let (cx, wire, mut choices) = split(data);
    let u = &mut choices;
    let file = any_file(u);
    let schema = SchemaFile::from_json(file.to_string().as_bytes());
    let schema = schema.and_then(|file| Schema::default().with(&file)).expect("a valid file");
    let class = schema.class("C").expect("every such file has it");
    let judge = |payload: &Bits, cx: &Context| {
        [false, true].map(|has_properties| {
            let block = Block::new(Target::Actor, has_properties, payload);
            same_entries(class, &Lineage::of(&file["classes"], "C"), &block, cx);
            laws::block_survives(class, &block, cx)
        })
    };
    judge(Bits::from_slice(u.peek_bytes(u.len()).unwrap_or_default()), &cx);

    let mut properties = Vec::new();
    for property in class.properties() {
        if within(u, 0..=3_u8) < 3 {
            properties.push((property, generate::property_value(u, &property.ty, &cx)));
        }
    }
    for other in neighbours(&cx, wire) {
        refused_or_read_back(class, &properties, &other);
    }
    let mut payload = laws::properties_survive(class, &properties, &cx);
    for rpc in class.rpcs().into_iter().filter(|rpc| rpc.parameters.is_some()) {
        let field = laws::call_survives(rpc, &generate::parameters(u, rpc, &cx), &cx);
        // An inherited index may be past a subclass's bound.
        if let Some(bound) = class.bound().filter(|bound| rpc.index.0 < bound.0) {
            assert_eq!(bits::extend(&mut payload, |out| field.write(out, bound)), Ok(()));
        }
    }
    assert!(judge(&payload, &cx)[1], "{properties:?} do not read to their end in {cx:?}");
    flip(&mut payload, u);
    judge(&payload, &cx);
}

/// The values as they are, each under its neighbour's type, and fitted to that type.
fn refused_or_read_back(class: Class<'_>, properties: &[(&Property, schema::Value)], cx: &Context) {
    let next = properties.iter().cycle().skip(1);
    for ((property, own), (_, other)) in properties.iter().zip(next) {
        let fitted = [own, other].map(|value| property.ty.fit(value.clone(), &cx.profile));
        for value in [own, other].into_iter().chain(fitted.iter().flatten()) {
            let write = |out: &mut bits::Writer<'_>| {
                schema::write_properties([(*property, value)], out, cx)
            };
            if bits::extend(&mut BitBuf::new(), write).is_ok() {
                laws::properties_survive(class, &[(property, value.clone())], cx);
            }
        }
        laws::properties_survive(class, &[(property, property.ty.zero(&cx.profile))], cx);
    }
}

/// Both codecs read the same entries, and stop at the same bit.
fn same_entries(class: Class<'_>, lineage: &Lineage<'_>, block: &Block<'_>, cx: &Context) {
    let out = &mut Builder::default();
    let mut reader = class.read(block, cx);
    let read: Vec<_> = reader.by_ref().collect();
    let entries = list(read.iter().flatten(), |entry| match entry {
        Entry::Property(property, value) => {
            serde_json::to_string(&property.ty.json(value)).expect("every value has a JSON form");
            out.number("handle", property.handle.0).set("value", describe(value)).finish()
        }
        Entry::Field(rpc, field) => {
            let parameter = |it: &Option<_>| it.as_ref().map_or(Value::Word("left out"), describe);
            let parameters = rpc.and_then(|rpc| rpc.decode(field, cx).ok());
            out.number("index", field.index.0).set("bits", raw(&field.bits));
            out.set("parameters", parameters.map(|values| list(&values, parameter))).finish()
        }
    });
    out.set("entries", entries).number("is_whole", read.iter().all(Result::is_ok));
    let ours = out.number("unread", reader.unread().len() as u64).finish();

    let reference = Reader { bits: &block.payload, profile: &dialect(cx) };
    let expected = reference.typed_block(lineage, block.has_properties);
    agree("block", Ok::<_, &str>(ours), Ok(expected), &block.payload, cx);
}

fn describe(value: &schema::Value) -> Value {
    use schema::Value as V;
    match value {
        &V::Bool(it) => number(it),
        &V::Unsigned(it) => number(it),
        &V::Signed(it) => number(it),
        V::F32(it) => number(it.to_bits()),
        V::F64(it) => number(it.to_bits()),
        V::String(it) => string(it),
        V::Name(it) => fields::name(it),
        V::Text(it) => text(it),
        V::PlayerId(it) => fields::player_id(it),
        V::Object(it) => object(it),
        V::Vector(it) => vector(it),
        V::Scaled(it) => scaled(it),
        V::Normal(it) => floats(it.get()),
        V::Rotator(it) => floats(it.degrees()),
        V::Movement(it) => movement_of(it, scaled, it.rotation.degrees(), scaled),
        V::Array(array) => {
            let items = list(&array.items, |(slot, value)| {
                Value::List(vec![number(slot.element), number(slot.member), describe(value)])
            });
            Builder::default().number("size", array.len).set("items", items).finish()
        }
        V::Struct(values) => list(values, describe),
        _ => Value::Word("a value that the comparison does not know"),
    }
}

fn scaled(value: &Scaled) -> Value {
    match &value.steps {
        Quantized::Floats(floats) => vector(floats),
        _ => floats(value.get()),
    }
}
