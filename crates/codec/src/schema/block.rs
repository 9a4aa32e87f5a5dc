//! The payload of a content block as typed properties and calls.

use alloc::vec::Vec;

use super::fit::fit_all;
use super::wire::Values;
use super::{Class, Member, MovementPrecision, Property, Rpc, Type, Value};
use crate::actor::{Block, FieldBound, Handle, NetField, collect_bits, named};
use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{fail, when};
use crate::primitive::{flag, packed, write_packed};
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Layer, Parsed};

const L: Layer = Layer::Block;

/// One item of a block's payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "reading a value must not allocate")]
pub enum Entry<'s, 'a> {
    /// A property and its value.
    Property(&'s Property, Value),
    /// A field, with its RPC if the class knows the index. [`Rpc::decode`] reads the parameters.
    Field(Option<&'s Rpc>, NetField<'a>),
}

/// Why the rest of a block cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A value has no length, so nothing behind an unknown one can be found.
    #[error("the class has no property with the handle {}", .0.0)]
    UnknownHandle(Handle),
    /// There are fields, and the width of their indexes is not known.
    #[error("the class has no bound")]
    UnknownBound,
    /// The RPC is known only by its name.
    #[error("the parameters of the RPC are not known")]
    UnknownParameters,
    /// The bits do not fit the class.
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

/// The entries of a block, in wire order. It stops after an error.
#[derive(Clone, Debug)]
pub struct BlockReader<'s, 'a> {
    class: Class<'s>,
    fallback: Option<Class<'s>>,
    movement: Option<MovementPrecision>,
    bound: Option<FieldBound>,
    input: Cursor<'a>,
    values: Values<'a>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    ChecksumFlag,
    Properties,
    Fields,
    Stopped,
}

impl<'s> Class<'s> {
    /// Reads a block of an object of this class. Only text and arrays among its values allocate.
    pub fn read<'a>(self, block: &'a Block<'_>, cx: &'a Context) -> BlockReader<'s, 'a> {
        let has_properties = block.has_properties && !block.payload.is_empty();
        BlockReader {
            class: self,
            fallback: None,
            movement: None,
            bound: None,
            input: block.payload.cursor(),
            values: Values::of_properties(cx),
            stage: if has_properties { Stage::ChecksumFlag } else { Stage::Fields },
        }
    }
}

impl<'s, 'a> BlockReader<'s, 'a> {
    /// This reader with another bound than its class's, such as one inferred from traffic.
    #[must_use]
    pub fn with_bound(self, bound: FieldBound) -> Self {
        Self { bound: Some(bound), ..self }
    }

    /// This reader with a second class, for the handles and indexes that its own class lacks.
    #[must_use]
    pub fn with_fallback(self, class: Class<'s>) -> Self {
        Self { fallback: Some(class), ..self }
    }

    /// This reader with another precision of movement than its class's.
    #[must_use]
    pub fn with_movement(self, precision: MovementPrecision) -> Self {
        Self { movement: Some(precision), ..self }
    }

    /// The bits that no entry has taken. After an error they start with the handle or the index
    /// of the entry that did not read, and after [`ReadError::UnknownBound`] they are the fields.
    pub const fn unread(&self) -> Cursor<'a> {
        self.input
    }

    /// The next property. After the last one, the fields are what is [unread](Self::unread).
    pub fn next_property(&mut self) -> Result<Option<(&'s Property, Value)>, ReadError> {
        self.read_property().inspect_err(|_| self.stage = Stage::Stopped)
    }

    fn read_property(&mut self) -> Result<Option<(&'s Property, Value)>, ReadError> {
        if self.stage == Stage::ChecksumFlag {
            (self.input, ()) = no_checksums(self.input).map_err(named("has checksums"))?;
            self.stage = Stage::Properties;
        }
        if self.stage != Stage::Properties {
            return Ok(None);
        }
        let (rest, handle) = packed(32)(self.input).map_err(named("handle"))?;
        if handle == 0 {
            self.input = rest;
            self.stage = Stage::Fields;
            return Ok(None);
        }
        let handle = Handle(handle as u32);
        let property = self.class.property(handle).or_else(|| self.fallback?.property(handle));
        let property = property.ok_or(ReadError::UnknownHandle(handle))?;
        let ty = match (&property.ty, self.movement) {
            (Type::Movement(_), Some(precision)) => &Type::Movement(precision),
            (ty, _) => ty,
        };
        let value;
        (self.input, value) = self.values.read(ty, rest).map_err(named("property"))?;
        Ok(Some((property, value)))
    }

    fn read_entry(&mut self) -> Result<Option<Entry<'s, 'a>>, ReadError> {
        if let Some((property, value)) = self.read_property()? {
            return Ok(Some(Entry::Property(property, value)));
        }
        if self.stage == Stage::Stopped || self.input.is_empty() {
            return Ok(None);
        }
        let bound = self.bound.or_else(|| self.class.bound()).ok_or(ReadError::UnknownBound)?;
        let field;
        (self.input, field) = NetField::read(self.input, bound)?;
        let rpc = self.class.rpc(field.index).or_else(|| self.fallback?.rpc(field.index));
        Ok(Some(Entry::Field(rpc, field)))
    }
}

impl<'s, 'a> Iterator for BlockReader<'s, 'a> {
    type Item = Result<Entry<'s, 'a>, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_entry().inspect_err(|_| self.stage = Stage::Stopped).transpose()
    }
}

/// Only debugging builds send checksums. We cannot compute them, so their blocks would not encode.
fn no_checksums(input: Cursor<'_>) -> Parsed<'_, ()> {
    match flag(input)? {
        (rest, false) => Ok((rest, ())),
        (_, true) => fail(input, DecodeFault::Undefined(1)),
    }
}

/// Writes the properties that start a block's payload, without allocating. Any
/// [fields](NetField::write) may follow. Engines expect the handles in rising order.
///
/// Each value must have the form that [`Type::fit`] or the reader gives. After an error, `out` is
/// as it was.
pub fn write_properties<'v>(
    properties: impl IntoIterator<Item = (&'v Property, &'v Value)>,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    let before = out.len();
    let mut values = Values::of_properties(cx);
    out.flag(false);
    let written = properties.into_iter().try_for_each(|(property, value)| {
        L.put("handle", ensure(property.handle.0 != 0, EncodeFault::Ambiguous))?;
        write_packed(out, property.handle.0.into());
        L.put("property", values.write(&property.ty, value, out))
    });
    write_packed(out, 0);
    written.inspect_err(|_| out.truncate(before))
}

impl Rpc {
    /// A call as an engine makes it. Each value is [fitted](Type::fit) to its parameter, and left
    /// out if that makes it zero.
    pub fn call(
        &self,
        values: impl IntoIterator<Item = Value>,
        cx: &Context,
    ) -> Result<NetField<'static>, EncodeError> {
        let members = self.known_parameters()?;
        let values = L.put("parameters", fit_all(members, Vec::from_iter(values), &cx.profile))?;
        let sent = members.iter().zip(values).map(|(Member { ty, .. }, value)| {
            (*ty == Type::Bool || value != ty.zero(&cx.profile)).then_some(value)
        });
        self.encode(&Vec::from_iter(sent), cx)
    }

    /// The field with exactly these parameters. `None` leaves one out, which a `bool` cannot be.
    pub fn encode(
        &self,
        parameters: &[Option<Value>],
        cx: &Context,
    ) -> Result<NetField<'static>, EncodeError> {
        let members = self.known_parameters()?;
        L.put("parameters", ensure(members.len() == parameters.len(), EncodeFault::WrongType))?;
        let mut values = Values::of_call(cx);
        let bits = collect_bits(|out| {
            let written = members.iter().zip(parameters).try_for_each(|(member, value)| {
                match member.ty {
                    Type::Bool => ensure(value.is_some(), EncodeFault::Missing)?,
                    _ => out.flag(value.is_some()),
                }
                value.iter().try_for_each(|value| values.write(&member.ty, value, out))
            });
            L.put("parameters", written)
        })?;
        Ok(NetField { index: self.index, bits: bits.into() })
    }

    /// Reads the parameters, which must end at the field's last bit. One that is `None` was left
    /// out, and is [zero](Type::zero).
    pub fn decode(
        &self,
        field: &NetField<'_>,
        cx: &Context,
    ) -> Result<Vec<Option<Value>>, ReadError> {
        let members = self.parameters.as_deref().ok_or(ReadError::UnknownParameters)?;
        let (_, parameters) =
            read_parameters(members, field.bits.cursor(), cx).map_err(named("parameters"))?;
        Ok(parameters)
    }

    fn known_parameters(&self) -> Result<&[Member], EncodeError> {
        L.put("parameters", self.parameters.as_deref().ok_or(EncodeFault::Missing))
    }
}

fn read_parameters<'a>(
    members: &[Member],
    mut i: Cursor<'a>,
    cx: &Context,
) -> Parsed<'a, Vec<Option<Value>>> {
    let mut values = Values::of_call(cx);
    let mut parameters = Vec::new();
    for Member { ty, .. } in members {
        let (rest, is_sent) = if *ty == Type::Bool { (i, true) } else { flag(i)? };
        let value;
        (i, value) = when(is_sent, |i| values.read(ty, i))(rest)?;
        parameters.push(value);
    }
    if i.is_empty() { Ok((i, parameters)) } else { fail(i, DecodeFault::Unread(i.len() as u32)) }
}
