//! `spec/wire/schema.md`: reading a block by its class. The classes are the JSON of a valid file.

use serde_json::Value as Json;

use super::primitive::Reader;
use super::{Fields, Read, Value, require};

const MAX_ANNOUNCED: u64 = 65_536;

/// A class and its ancestors, the nearest first.
pub(crate) struct Lineage<'j>(Vec<&'j Json>);

impl<'j> Lineage<'j> {
    pub fn of(classes: &'j Json, name: &str) -> Self {
        let parent = |class: &&Json| class["parent"].as_str().map(|parent| &classes[parent]);
        Self(std::iter::successors(Some(&classes[name]), parent).collect())
    }

    fn entry(&self, key: &str, number_key: &str, number: u64) -> Option<&'j Json> {
        let mut entries = self.0.iter().flat_map(|class| list(&class[key]));
        entries.find(|entry| entry[number_key] == number)
    }

    fn bound(&self) -> Option<u64> {
        let at = self.0.iter().position(|class| class["bound"].is_u64())?;
        let bound = self.0[at]["bound"].as_u64()?;
        let mut nearer = self.0[..at].iter().flat_map(|class| list(&class["rpcs"]));
        nearer.all(|rpc| rpc["index"].as_u64() < Some(bound)).then_some(bound)
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn announce(sum: &mut u64, count: u64) -> Read<()> {
    *sum += count;
    require(*sum <= MAX_ANNOUNCED, "arrays and structs announce too many values")
}

impl Reader<'_> {
    /// The entries that read, whether they reach the end, and how many bits are unread.
    pub fn typed_block(mut self, class: &Lineage<'_>, has_properties: bool) -> Value {
        let mut entries = Vec::new();
        let mut unread = self.bits.len();
        let is_whole = self.entries(class, has_properties, &mut entries, &mut unread).is_ok();
        Value::Fields(Fields::from([
            ("entries", Value::List(entries)),
            ("is_whole", is_whole.into()),
            ("unread", (unread as u64).into()),
        ]))
    }

    fn entries(
        &mut self,
        class: &Lineage<'_>,
        has_properties: bool,
        entries: &mut Vec<Value>,
        unread: &mut usize,
    ) -> Read<()> {
        if has_properties && !self.bits.is_empty() {
            require(!self.flag()?, "the properties have checksums")?;
            let mut announced = 0;
            loop {
                *unread = self.bits.len();
                let handle = self.packed(32)?;
                if handle == 0 {
                    break;
                }
                let property =
                    class.entry("properties", "handle", handle).ok_or("unknown handle")?;
                let value = self.typed(property, false, &mut announced)?;
                entries.push(Value::Fields([("handle", handle.into()), ("value", value)].into()));
            }
        }
        *unread = self.bits.len();
        while !self.bits.is_empty() {
            let index = self.bounded(class.bound().ok_or("unknown bound")?.max(2) as usize)?;
            let length = self.packed(32)? as usize;
            let bits = self.take(length)?;
            let mut field = Fields::from([("index", index.into()), ("bits", bits.into())]);
            if let Some(rpc) = class.entry("rpcs", "index", index)
                && let Ok(parameters) = (Reader { bits, ..*self }).typed_parameters(rpc)
            {
                field.insert("parameters", parameters);
            }
            entries.push(Value::Fields(field));
            *unread = self.bits.len();
        }
        Ok(())
    }

    fn typed_parameters(&mut self, rpc: &Json) -> Read<Value> {
        let mut announced = 0;
        let mut values = Vec::new();
        for parameter in rpc["parameters"].as_array().ok_or("unknown parameters")? {
            values.push(if parameter["type"] == "bool" || self.flag()? {
                self.typed(parameter, true, &mut announced)?
            } else {
                Value::Word("left out")
            });
        }
        require(self.bits.is_empty(), "bits follow the parameters")?;
        Ok(Value::List(values))
    }

    fn typed(&mut self, entry: &Json, is_in_rpc: bool, announced: &mut u64) -> Read<Value> {
        let ty = entry["type"].as_str().ok_or("no type")?;
        let (word, settings) = ty.split_once(':').unwrap_or((ty, ""));
        let settings: Vec<usize> = settings.split(',').flat_map(str::parse).collect();
        let width = || word[1..].parse().or(Err("no width"));
        let members = list(&entry["members"]);
        match (word, &settings[..]) {
            ("bool", []) => self.flag().map(Value::from),
            ("u8" | "u16" | "u32" | "u64" | "f32" | "f64", []) => Ok(self.uint(width()?)?.into()),
            ("i8" | "i16" | "i32" | "i64", []) => self.signed(width()?).map(Value::Number),
            ("bits", &[width]) => self.uint(width).map(Value::from),
            ("string", []) => self.string(),
            ("name", []) => self.name(),
            ("text", []) => self.text(),
            ("player_id", []) => self.player_id(self.profile.number("max-string")),
            ("object", []) => self.reference(),
            ("vector", []) => self.plain_vector(),
            ("vector", [1]) => self.quantized(1, 20),
            ("vector", [10]) => self.quantized(10, 24),
            ("vector", [100]) => self.quantized(100, 30),
            ("normal", []) => self.unit_vector(),
            ("rotator", []) => self.rotator(16),
            ("movement", &[location, rotator, velocity]) => {
                self.movement(location as u32, rotator, velocity as u32)
            }
            ("array", []) => self.typed_array(members, is_in_rpc, announced),
            ("struct", []) => {
                announce(announced, members.len() as u64)?;
                let values = members.iter().map(|member| self.typed(member, is_in_rpc, announced));
                values.collect::<Read<_>>().map(Value::List)
            }
            _ => Err("not a type"),
        }
    }

    /// The size, and each value with its element and member.
    fn typed_array(
        &mut self,
        members: &[Json],
        is_in_rpc: bool,
        announced: &mut u64,
    ) -> Read<Value> {
        let n = self.uint(16)?;
        let k = members.len() as u64;
        announce(announced, n * k)?;
        let mut items = Vec::new();
        let mut item = |reader: &mut Self, element: u64, member: u64| -> Read<()> {
            let value = reader.typed(&members[member as usize], is_in_rpc, announced)?;
            items.push(Value::List(vec![element.into(), member.into(), value]));
            Ok(())
        };
        if is_in_rpc {
            for element in 0..n {
                (0..k).try_for_each(|member| item(self, element, member))?;
            }
        } else {
            let mut last = 0;
            while let handle @ 1.. = self.packed(32)? {
                require(last < handle && handle <= n * k, "an array's handle is out of place")?;
                item(self, (handle - 1) / k, (handle - 1) % k)?;
                last = handle;
            }
        }
        Ok(Value::Fields([("size", n.into()), ("items", Value::List(items))].into()))
    }
}
