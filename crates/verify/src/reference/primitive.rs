//! `spec/wire/primitives.md`.

use super::{Bits, Fields, Profile, Read, Value, require};

/// The most units in a string or elements in an array, whatever the profile allows.
const MAX_UNITS: usize = 65_536;

/// The bits that are left to read, and the dialect that they are in.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub bits: &'a Bits,
    pub profile: &'a Profile,
}

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Read<&'a Bits> {
        require(count <= self.bits.len(), "the bits end inside a field")?;
        let (taken, rest) = self.bits.split_at(count);
        self.bits = rest;
        Ok(taken)
    }

    pub fn rest(&mut self) -> Value {
        std::mem::take(&mut self.bits).into()
    }

    pub fn flag(&mut self) -> Read<bool> {
        Ok(self.take(1)?[0])
    }

    pub fn uint(&mut self, width: usize) -> Read<u64> {
        let bits = self.take(width)?;
        Ok(bits.iter().by_vals().enumerate().map(|(at, bit)| u64::from(bit) << at).sum())
    }

    /// A number of whole bytes, in either order.
    pub fn ordered(&mut self, width: usize, is_big_endian: bool) -> Read<u64> {
        let value = self.uint(width)?;
        Ok(if is_big_endian { value.swap_bytes() >> (64 - width) } else { value })
    }

    pub fn int32(&mut self) -> Read<i32> {
        Ok(self.uint(32)? as i32)
    }

    /// The count that leads an array.
    pub fn count(&mut self) -> Read<usize> {
        let count = usize::try_from(self.int32()?).map_err(|_| "a negative count")?;
        require(count <= MAX_UNITS, "an array is over its limit").map(|()| count)
    }

    pub fn bounded(&mut self, bound: usize) -> Read<u64> {
        let mut value = 0;
        let mut weight = 1;
        while value + weight < bound as u64 {
            if self.flag()? {
                value += weight;
            }
            weight *= 2;
        }
        Ok(value)
    }

    /// A packed integer of a type that has `width` bits.
    pub fn packed(&mut self, width: usize) -> Read<u64> {
        let mut value: u128 = 0;
        for shift in (0..width).step_by(7) {
            let has_more = self.flag()?;
            let group = self.uint(7)?;
            value += u128::from(group) << shift;
            if !has_more {
                require(shift == 0 || group != 0, "a packed integer ends in a group of zero")?;
                require(value >> width == 0, "a packed integer is too large for its type")?;
                return Ok(value as u64);
            }
        }
        Err("a packed integer is too long for its type")
    }

    pub fn channel(&mut self) -> Read<u64> {
        match self.profile.word("channel-index") {
            "bounded" => self.bounded(10240),
            _ => self.packed(32),
        }
    }

    pub fn object_id(&mut self) -> Read<u64> {
        self.packed(self.profile.number("net-guid-bits"))
    }

    pub fn guid(&mut self) -> Read<Value> {
        self.list(4, |reader| Ok(reader.uint(32)?.into()))
    }

    pub fn list(&mut self, count: usize, item: impl Fn(&mut Self) -> Read<Value>) -> Read<Value> {
        (0..count).map(|_| item(self)).collect::<Read<_>>().map(Value::List)
    }

    pub fn string(&mut self) -> Read<Value> {
        self.string_within(self.profile.number("max-string"))
    }

    pub fn string_within(&mut self, limit: usize) -> Read<Value> {
        self.ordered_string(limit, false)
    }

    pub fn ordered_string(&mut self, limit: usize, is_big_endian: bool) -> Read<Value> {
        let length = self.ordered(32, is_big_endian)? as i32;
        let count = length.unsigned_abs() as usize;
        require(count <= limit.min(MAX_UNITS), "a string is over its limit")?;
        let width = if length < 0 { 16 } else { 8 };
        let units = (0..count)
            .map(|_| Ok(self.ordered(width, is_big_endian)? as u16))
            .collect::<Read<_>>()?;
        Ok(if length < 0 { Value::Wide(units) } else { Value::Narrow(units) })
    }

    pub fn name(&mut self) -> Read<Value> {
        let mut name = Fields::new();
        if !self.flag()? {
            name.insert("text", self.string()?);
            name.insert("number", Value::Number(self.int32()?.into()));
        } else if self.profile.word("channel-kind") == "name" {
            name.insert("index", self.packed(32)?.into());
        } else {
            name.insert("index", self.bounded(411)?.into());
        }
        Ok(Value::Fields(name))
    }

    /// A player id whose strings have at most `limit` units.
    pub fn player_id(&mut self, limit: usize) -> Read<Value> {
        let mut id = Fields::new();
        if self.profile.word("player-id") == "sized" {
            let size = self.int32()?;
            id.insert("size", Value::Number(size.into()));
            if size > 0 {
                id.insert("text", self.string_within(limit)?);
            }
            return Ok(Value::Fields(id));
        }
        let flags = self.uint(8)?;
        id.insert("flags", flags.into());
        let is_packed = flags & 1 != 0;
        let is_empty = is_packed && flags & 2 != 0;
        if flags == 0xf1 && self.profile.word("player-id") == "accounts" {
            id.insert("services", self.uint(8)?.into());
            let count = self.count()?;
            id.insert("bytes", self.take(8 * count)?.into());
        } else if !is_empty {
            if flags >> 3 == 31 {
                id.insert("subsystem_name", self.string_within(limit)?);
            }
            if is_packed {
                let count = self.uint(8)? as usize;
                id.insert("bytes", self.take(8 * count)?.into());
            } else {
                id.insert("text", self.string_within(limit)?);
            }
        }
        Ok(Value::Fields(id))
    }
}
