//! The stored form of a schema: JSON, version 1.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{ClassDef, MAX_FILE_BYTES, Member, Property, Rpc, Type};
use super::{SchemaError, SchemaFault, SchemaFile};
use crate::actor::{FieldBound, FieldIndex, Handle};

const VERSION_KEY: &str = "uewire-schema";
const VERSION: u64 = 1;

impl SchemaFile {
    /// Reads a file in UTF-8, or in UTF-16 with a byte-order mark. A key that the format lacks or
    /// that is given twice is refused, since it is probably a typing error.
    pub fn from_json(file: &[u8]) -> Result<Self, SchemaError> {
        if file.len() > MAX_FILE_BYTES {
            return Err(SchemaFault::TooLarge.into());
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
        if is_malformed || text.contains('\0') {
            let cause = "the text is neither UTF-8 nor UTF-16 with a byte-order mark";
            return Err(SchemaFault::Json(cause.into()).into());
        }
        let json = serde_json::from_str(&text);
        let json = json.map_err(|error| SchemaFault::Json(error.to_string()))?;
        let Json::Object(entries) = json else { return Err(SchemaFault::NotASchema.into()) };
        let mut top = Object(entries);
        match top.take(VERSION_KEY)? {
            Some(Json::Whole(VERSION)) => {}
            Some(Json::Whole(other)) => return Err(SchemaFault::Version(other).into()),
            _ => return Err(SchemaFault::NotASchema.into()),
        }
        let classes = top.take("classes")?;
        top.finish()?;
        let mut schema = Self::default();
        for (name, class) in classes.ok_or(SchemaFault::MissingKey("classes"))?.object("classes")?.0
        {
            let class = read_class(class).map_err(|error| error.in_class(&name))?;
            if schema.classes.insert(name.clone(), class).is_some() {
                return Err(
                    SchemaError::from(SchemaFault::RepeatedKey(name.clone())).in_class(&name)
                );
            }
        }
        Ok(schema)
    }

    /// The file, with one line for each property and RPC.
    pub fn to_json(&self) -> String {
        let classes = self.classes.iter().map(|(name, class)| {
            let parent = class.parent.iter().map(|name| format!("\"parent\": {}", quoted(name)));
            let bound = class.bound.iter().map(|bound| format!("\"bound\": {}", bound.0));
            let properties = lines("properties", class.properties.iter().map(write_property));
            let rpcs = lines("rpcs", class.rpcs.iter().map(write_rpc));
            let keys = join(parent.chain(bound).chain(properties).chain(rpcs), ", ");
            format!("\n  {}: {{{keys}}}", quoted(name))
        });
        format!("{{\"{VERSION_KEY}\": {VERSION}, \"classes\": {{{}\n}}}}\n", join(classes, ","))
    }
}

fn read_class(json: Json) -> Result<ClassDef, SchemaError> {
    let mut keys = json.object("a class")?;
    let class = ClassDef {
        parent: keys.text("parent")?,
        bound: keys.number("bound")?.map(FieldBound),
        properties: keys.entries("properties", "property", read_property)?.unwrap_or_default(),
        rpcs: keys.entries("rpcs", "RPC", read_rpc)?.unwrap_or_default(),
    };
    keys.finish()?;
    Ok(class)
}

fn read_property(name: &str, keys: &mut Object) -> Result<Property, SchemaError> {
    let handle = keys.number("handle")?.ok_or(SchemaFault::MissingKey("handle"))?;
    Ok(Property::new(Handle(handle), name, read_member(name, keys)?.ty))
}

fn read_rpc(name: &str, keys: &mut Object) -> Result<Rpc, SchemaError> {
    let index = keys.number("index")?.ok_or(SchemaFault::MissingKey("index"))?;
    Ok(Rpc::new(FieldIndex(index), name, keys.entries("parameters", "parameter", read_member)?))
}

fn read_member(name: &str, keys: &mut Object) -> Result<Member, SchemaError> {
    let ty = keys.text("type")?.ok_or(SchemaFault::MissingKey("type"))?;
    let members = keys.entries("members", "member", read_member)?.unwrap_or_default();
    Ok(Member::new(name, Type::parse(&ty, members)?))
}

fn write_property(property: &Property) -> String {
    format!("{{\"handle\": {}, {}}}", property.handle.0, write_typed(&property.name, &property.ty))
}

fn write_rpc(rpc: &Rpc) -> String {
    let parameters = rpc.parameters.as_deref().map(|list| write_members("parameters", list));
    let parameters = parameters.unwrap_or_default();
    format!("{{\"index\": {}, \"name\": {}{parameters}}}", rpc.index, quoted(&rpc.name))
}

fn write_typed(name: &str, ty: &Type) -> String {
    let members = (!ty.members().is_empty()).then(|| write_members("members", ty.members()));
    format!("\"name\": {}, \"type\": \"{ty}\"{}", quoted(name), members.unwrap_or_default())
}

fn write_members(key: &str, members: &[Member]) -> String {
    let members = members.iter().map(|it| format!("{{{}}}", write_typed(&it.name, &it.ty)));
    format!(", \"{key}\": [{}]", join(members, ", "))
}

/// A key whose list has one line for each entry; nothing for an empty list.
fn lines(key: &str, entries: impl ExactSizeIterator<Item = String>) -> Option<String> {
    (entries.len() > 0).then(|| format!("\"{key}\": [\n    {}]", join(entries, ",\n    ")))
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}

fn quoted(text: &str) -> serde_json::Value {
    text.into()
}

/// Any JSON value. Unlike serde_json's own, an object keeps a key that is given twice.
enum Json {
    Null,
    Whole(u64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
    /// A boolean, a negative number or a fraction, none of which the format has.
    Other,
}

impl Json {
    fn object(self, key: &'static str) -> Result<Object, SchemaFault> {
        match self {
            Self::Object(entries) => Ok(Object(entries)),
            _ => Err(SchemaFault::WrongValue { key, expected: "an object" }),
        }
    }
}

/// The keys of an object that have not been read yet.
struct Object(Vec<(String, Json)>);

impl Object {
    /// The value of a key. Null counts as absent, since tools that export tables write it so.
    fn take(&mut self, key: &'static str) -> Result<Option<Json>, SchemaFault> {
        let mut found = self.0.extract_if(.., |entry| entry.0 == key);
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(SchemaFault::RepeatedKey(key.into())),
            (None | Some((_, Json::Null)), None) => Ok(None),
            (Some((_, value)), None) => Ok(Some(value)),
        }
    }

    fn text(&mut self, key: &'static str) -> Result<Option<String>, SchemaFault> {
        match self.take(key)? {
            None => Ok(None),
            Some(Json::Text(text)) => Ok(Some(text)),
            Some(_) => Err(SchemaFault::WrongValue { key, expected: "a string" }),
        }
    }

    fn number(&mut self, key: &'static str) -> Result<Option<u32>, SchemaFault> {
        match self.take(key)? {
            None => Ok(None),
            Some(Json::Whole(number)) if number <= u32::MAX.into() => Ok(Some(number as u32)),
            Some(_) => Err(SchemaFault::WrongValue { key, expected: "a whole number of 32 bits" }),
        }
    }

    /// A list of named objects. An error names its entry, or counts it from 1 if it has no name.
    fn entries<T>(
        &mut self,
        key: &'static str,
        noun: &str,
        read: fn(&str, &mut Self) -> Result<T, SchemaError>,
    ) -> Result<Option<Vec<T>>, SchemaError> {
        let list = match self.take(key)? {
            None => return Ok(None),
            Some(Json::List(list)) => list,
            Some(_) => return Err(SchemaFault::WrongValue { key, expected: "a list" }.into()),
        };
        let entries = (1_usize..).zip(list).map(|(number, entry)| {
            let unnamed = |fault| SchemaError::from(fault).inside(format_args!("{noun} {number}"));
            let mut keys = entry.object("an entry").map_err(unnamed)?;
            let name =
                keys.text("name").and_then(|name| name.ok_or(SchemaFault::MissingKey("name")));
            let name = name.map_err(unnamed)?;
            let entry =
                read(&name, &mut keys).and_then(|entry| Ok(keys.finish().map(|()| entry)?));
            entry.map_err(|error| error.inside(format_args!("{noun} {name:?}")))
        });
        entries.collect::<Result<_, _>>().map(Some)
    }

    fn finish(self) -> Result<(), SchemaFault> {
        self.0.into_iter().next().map_or(Ok(()), |(key, _)| Err(SchemaFault::UnknownKey(key)))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Json, E> {
        Ok(Json::Other)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Json, E> {
        Ok(Json::Other)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Json, E> {
        Ok(Json::Other)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Whole(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let items = core::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let entries = core::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Json::Object)
    }
}
