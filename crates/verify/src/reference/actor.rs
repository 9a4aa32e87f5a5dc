//! `spec/wire/actor.md`.

use super::primitive::Reader;
use super::{Fields, Read, Value, require};

const MAX_OUTERS: usize = 16;

impl Reader<'_> {
    /// An object reference that is `depth` outers deep.
    pub(super) fn object(&mut self, is_export: bool, depth: usize) -> Read<Fields> {
        require(depth <= MAX_OUTERS, "outers nest too deep")?;
        let id = self.object_id()?;
        let mut fields = Fields::from([("id", id.into())]);
        if id == 1 || is_export && id != 0 {
            let flags = self.uint(8)?;
            fields.insert("flags", flags.into());
            if flags & 1 != 0 {
                fields.insert("outer", Value::Fields(self.object(is_export, depth + 1)?));
                fields.insert("name", self.string()?);
                if flags & 4 != 0 {
                    fields.insert("checksum", self.uint(32)?.into());
                }
            }
        }
        Ok(fields)
    }

    pub fn exports(&mut self) -> Read<Fields> {
        if self.flag()? {
            return Ok(Fields::from([("layouts", self.rest())]));
        }
        let count = self.count()?;
        let objects = self.list(count, |reader| reader.object(true, 0).map(Value::Fields))?;
        Ok(Fields::from([("objects", objects)]))
    }

    pub fn actor_start(&mut self, must_be_mapped: bool, opens: bool) -> Read<Fields> {
        let mut fields = Fields::new();
        if must_be_mapped {
            let count = self.uint(16)? as usize;
            fields.insert("ids", self.list(count, |reader| Ok(reader.object_id()?.into()))?);
        }
        if opens {
            let actor = self.object(false, 0)?;
            let is_spawned = matches!(actor["id"], Value::Number(id) if id != 0 && id % 2 == 0);
            fields.insert("actor", Value::Fields(actor));
            if is_spawned && !self.bits.is_empty() {
                fields.insert("archetype", Value::Fields(self.object(false, 0)?));
                if self.profile.number("net-version") >= 5 {
                    fields.insert("level", Value::Fields(self.object(false, 0)?));
                }
            }
        }
        Ok(fields)
    }
}
