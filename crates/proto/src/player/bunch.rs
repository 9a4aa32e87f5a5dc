//! Between whole bunches and what an actor channel holds.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use uewire_codec::actor::{ActorBunch, Block, Exports, FieldBound, Layout};
use uewire_codec::actor::{NetField, ObjectRef, Opening, RpcTable, StockRpc, Target};
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::schema::{Class, Value};
use uewire_codec::{Context, DecodeError, EncodeError};

use super::PlayerError;
use crate::WholeBunch;

impl WholeBunch {
    /// Which parts the payload has, if this bunch is on an actor channel.
    pub fn actor_layout(&self) -> Layout {
        let mut layout = Layout::default();
        layout.exports = self.inline_exports;
        layout.must_be_mapped = self.must_be_mapped;
        layout.open = self.open;
        layout
    }

    /// Splits the payload of a bunch on an actor channel into its opening and its blocks.
    pub fn frame(&self, cx: &Context) -> Result<ActorBunch<'_>, DecodeError> {
        ActorBunch::frame((&self.payload).into(), self.actor_layout(), cx)
    }

    /// The objects that this bunch exports. A block of exports that does not read is left out.
    pub fn exported_objects(&self, cx: &Context) -> impl Iterator<Item = ObjectRef> {
        let pieces = self.exports.iter().filter(|piece| !piece.custom).map(|piece| &piece.bits);
        let blocks = pieces.chain(self.inline_exports.then_some(&self.payload));
        blocks.filter_map(|bits| Exports::decode(bits, cx).ok()?.objects).flatten()
    }

    /// The actor that this bunch opens an actor channel for. It reads even if the rest does not frame.
    pub fn actor_opening(&self, cx: &Context) -> Option<Opening> {
        if !self.open {
            return None;
        }
        ActorBunch::decode_start((&self.payload).into(), self.actor_layout(), cx).ok()?.opening
    }
}

/// A bunch of these blocks, for a channel that is open.
pub(super) fn of_blocks(
    channel: ChannelIndex,
    blocks: Vec<Block<'_>>,
    reliable: bool,
    cx: &Context,
) -> Result<WholeBunch, EncodeError> {
    let mut bunch = WholeBunch::unreliable(channel, ActorBunch::new(blocks).encode(cx)?);
    bunch.reliable = reliable;
    Ok(bunch)
}

/// The blocks that make one call on an actor.
pub(super) fn call_blocks(
    rpc: &NetField<'_>,
    bound: FieldBound,
) -> Result<Vec<Block<'static>>, EncodeError> {
    Ok(vec![Block::of_fields(Target::Actor, core::slice::from_ref(rpc), bound)?])
}

/// The calls in a block; `None` unless the block is the actor's own, and is fields to its last bit.
///
/// One field that does not fit means that the bound is wrong, so none of the others is believed (P6).
pub(super) fn calls_in(
    block: &Block<'_>,
    bound: Option<FieldBound>,
) -> Option<Vec<NetField<'static>>> {
    let fields = block.fields(bound?).filter(|_| block.target == Target::Actor)?;
    fields.map(|field| field.ok().map(NetField::into_owned)).collect()
}

/// A call's name and its parameters, as far as they are known. `table` is a controller's, and comes first.
pub(super) fn describe_call(
    call: &NetField<'_>,
    class: Option<Class<'_>>,
    table: Option<&RpcTable>,
    cx: &Context,
) -> (Option<String>, Option<Vec<Value>>) {
    let stock = table.and_then(|table| table.rpc(call.index)).map(StockRpc::name);
    let rpc = class.and_then(|class| match stock {
        Some(name) => class.rpc_named(name),
        // The table may have moved this stock RPC elsewhere.
        None => {
            class.rpc(call.index).filter(|rpc| table.is_none() || stock_rpc(&rpc.name).is_none())
        }
    });
    let parameters = rpc.and_then(|rpc| {
        let sent = rpc.decode(call, cx).ok()?.into_iter().zip(rpc.parameters.as_ref()?);
        Some(
            sent.map(|(value, member)| value.unwrap_or_else(|| member.ty.zero(&cx.profile)))
                .collect(),
        )
    });
    (stock.or(rpc.map(|rpc| &*rpc.name)).map(String::from), parameters)
}

/// The call of the RPC with this name.
pub(super) fn named_call(
    name: &str,
    parameters: impl IntoIterator<Item = Value>,
    class: Class<'_>,
    table: Option<&RpcTable>,
    cx: &Context,
) -> Result<NetField<'static>, PlayerError> {
    let mut call = class.rpc_named(name).ok_or(PlayerError::UnknownRpc)?.call(parameters, cx)?;
    if let Some((table, stock)) = table.zip(stock_rpc(name)) {
        call.index = table.index(stock).ok_or(PlayerError::UnknownRpc)?;
    }
    Ok(call)
}

fn stock_rpc(name: &str) -> Option<StockRpc> {
    StockRpc::ALL.iter().copied().find(|stock| stock.name() == name)
}
