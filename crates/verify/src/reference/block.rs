//! `spec/wire/blocks.md`, and the part of `spec/wire/actor.md` that leads up to the blocks.

use super::primitive::Reader;
use super::{Fields, Read, Sender, Value, require};

const MAX_BLOCKS: usize = 65_536;

/// What a reader of a whole bunch must be told.
#[derive(Clone, Copy)]
pub(crate) struct Told {
    pub sender: Sender,
    pub exports: bool,
    pub must_be_mapped: bool,
    pub opens: bool,
    pub controller: bool,
}

fn is_none(reference: &Fields) -> bool {
    reference["id"] == Value::Number(0)
}

impl Reader<'_> {
    pub fn reference(&mut self) -> Read<Value> {
        self.object(false, 0).map(Value::Fields)
    }

    pub fn actor_bunch(&mut self, told: Told) -> Read<Fields> {
        let mut bunch = if told.exports { self.exports()? } else { Fields::new() };
        require(!bunch.contains_key("layouts"), "nothing can be found behind field layouts")?;
        bunch.extend(self.actor_start(told.must_be_mapped, told.opens)?);
        if bunch.contains_key("archetype") {
            self.optional(&mut bunch, "location", Self::spawn_vector)?;
            self.optional(&mut bunch, "rotation", |reader| reader.rotator(16))?;
            self.optional(&mut bunch, "scale", Self::spawn_vector)?;
            self.optional(&mut bunch, "velocity", Self::spawn_vector)?;
            if told.controller {
                bunch.insert("player_index", self.uint(8)?.into());
                if self.since(41) {
                    bunch.insert("first_id", self.uint(32)?.into());
                }
                if self.since(43) {
                    bunch.insert("second_id", Value::Number(self.signed(32)?));
                }
            }
        }
        let mut blocks = Vec::new();
        while !self.bits.is_empty() {
            blocks.push(Value::Fields(self.block(told.sender)?));
        }
        require(blocks.len() <= MAX_BLOCKS, "too many blocks")?;
        bunch.insert("blocks", Value::List(blocks));
        Ok(bunch)
    }

    fn spawn_vector(&mut self) -> Read<Value> {
        if self.since(13) && !self.flag()? { self.plain_vector() } else { self.quantized(10, 24) }
    }

    fn block(&mut self, sender: Sender) -> Read<Fields> {
        let mut block = Fields::from([("has_properties", self.flag()?.into())]);
        if !self.flag()? {
            let subobject = self.object(false, 0)?;
            require(!is_none(&subobject), "a sub-object has the id 0")?;
            block.insert("subobject", Value::Fields(subobject));
            if sender == Sender::Server && !self.flag()? {
                if self.since(30) && self.flag()? {
                    block.insert("destroyed", self.uint(8)?.into());
                    return Ok(block);
                }
                let class = self.object(false, 0)?;
                if is_none(&class) {
                    block.insert("deleted", true.into());
                    return Ok(block);
                }
                block.insert("class", Value::Fields(class));
                if self.since(18) && !self.flag()? {
                    block.insert("outer", self.reference()?);
                }
            }
        }
        block.insert("payload", self.sized()?);
        Ok(block)
    }

    fn sized(&mut self) -> Read<Value> {
        let length = self.packed(32)? as usize;
        Ok(self.take(length)?.into())
    }

    /// Properties whose values are all of `width` bits, then fields.
    pub fn payload(&mut self, width: Option<usize>, bound: usize) -> Read<Value> {
        let mut items = Vec::new();
        if let Some(width) = width {
            let checksum = if self.flag()? { 32 } else { 0 };
            loop {
                let handle = self.packed(32)?;
                self.take(checksum)?;
                if handle == 0 {
                    break;
                }
                let value = self.uint(width)?;
                self.take(checksum)?;
                items.push(Fields::from([("handle", handle.into()), ("value", value.into())]));
            }
        }
        while !self.bits.is_empty() {
            let index = self.bounded(bound.max(2))?;
            items.push(Fields::from([("index", index.into()), ("bits", self.sized()?)]));
        }
        Ok(Value::List(items.into_iter().map(Value::Fields).collect()))
    }

    /// The parameters of the controller's RPC of this name, which must take all the bits.
    pub fn parameters(&mut self, rpc: &str) -> Read<Value> {
        let mut parameters = Fields::new();
        match rpc {
            "ClientRestart" | "ServerAcknowledgePossession" => {
                self.optional(&mut parameters, "pawn", Self::reference)?
            }
            "ClientWasKicked" | "ClientReturnToMainMenuWithTextReason" => {
                self.optional(&mut parameters, "reason", Self::text)?
            }
            "ServerNotifyLoadedWorld" => self.optional(&mut parameters, "world", Self::name)?,
            "ClientTravelInternal" => {
                self.optional(&mut parameters, "url", Self::string)?;
                self.optional(&mut parameters, "type", |reader| {
                    let words = ["Absolute", "Partial", "Relative"];
                    let word = words.get(reader.uint(2)? as usize).ok_or("a travel of type 3")?;
                    Ok(Value::Word(word))
                })?;
                parameters.insert("seamless", self.flag()?.into());
                self.optional(&mut parameters, "guid", Self::guid)?;
            }
            _ => return Err("the RPC is not one of the login or of travel"),
        }
        require(self.bits.is_empty(), "bits follow the parameters")?;
        Ok(Value::Fields(parameters))
    }
}
