//! The laws for whole bunches of an actor channel, and for what is inside their blocks.

use alloc::vec::Vec;

use super::fields_tile;
use crate::Context;
use crate::actor::{ActorBunch, Block, ControllerRpc, FieldBound, Layout, NetField};
use crate::actor::{NetFields, RpcTable, Target};
use crate::bits::{self, BitBuf, Bits, Cursor};

/// The first law for a whole bunch of an actor channel. Returns its payload.
#[track_caller]
pub fn actor_bunch_survives(bunch: &ActorBunch<'_>, cx: &Context) -> BitBuf {
    let payload =
        bunch.encode(cx).unwrap_or_else(|error| panic!("{error}: encoding {bunch:?} in {cx:?}"));
    let decoded = ActorBunch::decode(Cursor::from(&payload), bunch.layout(), cx);
    assert_eq!(decoded.as_ref(), Ok(bunch), "in {cx:?}");
    payload
}

/// The second law for the payload of a whole bunch, which also holds for its dissection. Returns
/// whether it decodes.
#[track_caller]
pub fn actor_payload_survives(payload: &Bits, layout: Layout, cx: &Context) -> bool {
    let aligned = bits::copy(payload);
    let input = Cursor::from(&aligned);
    let decoded = ActorBunch::decode(input, layout, cx);
    let dissected = ActorBunch::dissect(input, layout, cx, fields_tile(payload.len()));
    assert_eq!(dissected, decoded, "dissecting {payload} in {cx:?}");
    let Ok(bunch) = decoded else { return false };
    assert_eq!(actor_bunch_survives(&bunch, cx), payload, "encoding {bunch:?} in {cx:?}");
    true
}

/// The first law for the fields of a block. Returns their bits.
#[track_caller]
pub fn fields_survive(fields: &[NetField<'_>], bound: FieldBound) -> BitBuf {
    let block = Block::of_fields(Target::Actor, fields, bound)
        .unwrap_or_else(|error| panic!("{error}: encoding {fields:?} below {bound:?}"));
    let decoded: Result<Vec<_>, _> = NetFields::new(block.payload.cursor(), bound).collect();
    assert_eq!(decoded.as_deref(), Ok(fields), "below {bound:?}");
    bits::copy(&block.payload)
}

/// The first law for a stock call on a controller. Returns the bits of its parameters.
#[track_caller]
pub fn rpc_survives(rpc: &ControllerRpc, table: &RpcTable, cx: &Context) -> BitBuf {
    let field =
        rpc.encode(table, cx).unwrap_or_else(|error| panic!("{error}: encoding {rpc:?} in {cx:?}"));
    assert_eq!(ControllerRpc::decode(&field, table, cx), Ok(Some(rpc.clone())), "in {cx:?}");
    bits::copy(&field.bits)
}
