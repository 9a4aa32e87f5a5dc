//! The laws for typed properties and calls.

use alloc::vec::Vec;

use crate::Context;
use crate::actor::{Block, NetField, Target};
use crate::bits::{self, BitBuf};
use crate::schema::{Class, Entry, Property, Rpc, Value, write_properties};

/// The first law for properties of a class. Returns their payload.
#[track_caller]
pub fn properties_survive(
    class: Class<'_>,
    properties: &[(&Property, Value)],
    cx: &Context,
) -> BitBuf {
    let mut payload = BitBuf::new();
    let pairs = properties.iter().map(|(property, value)| (*property, value));
    let written = bits::extend(&mut payload, |out| write_properties(pairs, out, cx));
    assert_eq!(written, Ok(()), "encoding {properties:?} in {cx:?}");
    let block = Block::new(Target::Actor, true, &payload);
    let read: Result<Vec<_>, _> = class.read(&block, cx).collect();
    let entries =
        properties.iter().map(|(property, value)| Entry::Property(property, value.clone()));
    assert_eq!(read, Ok(entries.collect()), "in {cx:?}");
    payload
}

/// The first law for a call. Returns its field.
#[track_caller]
pub fn call_survives(rpc: &Rpc, parameters: &[Option<Value>], cx: &Context) -> NetField<'static> {
    let field = rpc
        .encode(parameters, cx)
        .unwrap_or_else(|error| panic!("{error}: encoding {parameters:?} of {rpc:?} in {cx:?}"));
    assert_eq!(rpc.decode(&field, cx).as_deref(), Ok(parameters), "{rpc:?} in {cx:?}");
    field
}

/// The second law for a block of a class, and for each call in it whose parameters read. Returns
/// whether the class reads the block to its end.
#[track_caller]
pub fn block_survives(class: Class<'_>, block: &Block<'_>, cx: &Context) -> bool {
    let Ok(entries) = class.read(block, cx).collect::<Result<Vec<_>, _>>() else { return false };
    let mut properties = Vec::new();
    let mut fields = Vec::new();
    for entry in entries {
        match entry {
            Entry::Property(property, value) => properties.push((property, value)),
            Entry::Field(rpc, field) => {
                let call = rpc.and_then(|rpc| Some((rpc, rpc.decode(&field, cx).ok()?)));
                fields.push(call.map_or(field, |(rpc, values)| call_survives(rpc, &values, cx)));
            }
        }
    }
    let mut again = BitBuf::new();
    if block.has_properties && !block.payload.is_empty() {
        again = properties_survive(class, &properties, cx);
    }
    for field in &fields {
        let bound = class.bound().expect("fields read only under a bound");
        assert_eq!(bits::extend(&mut again, |out| field.write(out, bound)), Ok(()));
    }
    assert_eq!(block.payload, again.into(), "encoding {properties:?} and {fields:?} in {cx:?}");
    true
}
