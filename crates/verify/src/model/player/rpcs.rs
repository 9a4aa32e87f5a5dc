//! The RPCs and the plain bunches of one connection: what was sent, against what has arrived.

use std::collections::{BTreeMap, BTreeSet};

use uewire_proto::WholeBunch;
use uewire_proto::codec::Side;
use uewire_proto::codec::actor::{Block, NetField, ObjectRef};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::codec::{Context, bits};
use uewire_sim::report::{Checked, broken, require, require_eq};

use super::BOUND;

/// Stands for the voice channel, where a bunch is on no actor.
pub(crate) const VOICE: NetGuid = NetGuid(0);

/// The number of an RPC among all that a scenario has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RpcSerial(pub u32);

#[derive(Clone, Debug)]
pub(crate) struct SentRpc {
    pub sender: Side,
    pub object: NetGuid,
    /// Whether it is for a sub-object of that actor.
    pub is_subobjects: bool,
    pub is_reliable: bool,
    /// The object that it names, and the path of that.
    pub names: Option<(NetGuid, String)>,
    /// Whether it must arrive if the connection lasts.
    pub is_owed: bool,
}

/// An RPC as an event tells it.
pub(super) struct ToldRpc<'a> {
    pub object: NetGuid,
    pub is_subobjects: bool,
    pub call: &'a NetField<'a>,
    /// Its name and its parameters, if the schema has its class.
    pub typed: Option<(Option<&'a str>, Option<&'a [Value]>)>,
}

#[derive(Debug, Default)]
pub(crate) struct Rpcs {
    awaited: BTreeMap<RpcSerial, SentRpc>,
    /// The latest reliable one to arrive on each actor, and whether the server sent it.
    latest: BTreeMap<(NetGuid, bool), RpcSerial>,
}

impl Rpcs {
    pub fn note_sent(&mut self, serial: RpcSerial, rpc: SentRpc) {
        self.awaited.insert(serial, rpc);
    }

    /// Notes that the server may drop what the client has sent on an actor.
    pub(super) fn excuse(&mut self, object: NetGuid) {
        let calls = self.awaited.values_mut().filter(|rpc| rpc.sender == Side::Client);
        calls.for_each(|rpc| rpc.is_owed &= rpc.object != object);
    }

    pub(super) fn awaits_from_client(&self, object: NetGuid) -> bool {
        self.awaited.values().any(|rpc| (rpc.sender, rpc.object) == (Side::Client, object))
    }

    /// Checks an RPC that has arrived, and gives the object and the path that it names.
    pub(super) fn take_rpc(
        &mut self,
        ToldRpc { object, is_subobjects, call, typed }: ToldRpc<'_>,
        cx: &Context,
    ) -> Checked<Option<(NetGuid, String)>> {
        let Ok((Some(serial), named)) = call.parameters::<(Option<u32>, Option<ObjectRef>)>(cx)
        else {
            return Err(broken!("P6", "an RPC as it was sent", "{call:?}"));
        };
        let sent = self.take(RpcSerial(serial), cx.sender, object)?;
        require_eq!("P6", "a block of a sub-object:", sent.is_subobjects, is_subobjects);
        let named = named.map_or(NetGuid(0), |object| object.guid);
        require_eq!("P6", "the object", sent.names.as_ref().map_or(NetGuid(0), |it| it.0), named);
        if let Some((name, parameters)) = typed {
            require_eq!("P6", "the name", Some("Ping"), name);
            let values = parameters.map(|it| (it[0].as_integer(), it[1].as_object()));
            require_eq!("P6", "the parameters", Some((Some(serial.into()), Some(named))), values);
        }
        Ok(sent.names)
    }

    /// As [`take_rpc`](Self::take_rpc), for a block that has been told whole.
    pub(super) fn take_block(
        &mut self,
        object: NetGuid,
        block: &Block<'_>,
        cx: &Context,
    ) -> Checked<Option<(NetGuid, String)>> {
        let call = block.fields(BOUND).and_then(|mut fields| fields.next()?.ok());
        let call = call.ok_or_else(|| broken!("P6", "a block as it was sent", "{block:?}"))?;
        self.take_rpc(ToldRpc { object, is_subobjects: true, call: &call, typed: None }, cx)
    }

    /// Checks a bunch that has come through the layer unchanged.
    pub(super) fn take_bunch(&mut self, bunch: &WholeBunch, sender: Side) -> Checked {
        // These only fill a send buffer.
        if bunch.channel.0 == 1 && !bunch.reliable {
            return Ok(());
        }
        let bytes = bits::to_bytes(&bunch.payload).try_into().ok();
        let serial = bytes.filter(|_| bunch.channel.0 == 1).map(u32::from_le_bytes);
        let serial = serial.ok_or_else(|| broken!("P6", "no actor's bunch raw", "{bunch:?}"))?;
        self.take(RpcSerial(serial), sender, VOICE).map(drop)
    }

    fn take(&mut self, serial: RpcSerial, sender: Side, object: NetGuid) -> Checked<SentRpc> {
        let sent = self.awaited.remove(&serial);
        let sent = sent.ok_or_else(|| broken!("P6", "each RPC once", "{serial:?}"))?;
        require_eq!("P4", "{serial:?} on", (sent.sender, sent.object), (sender, object));
        if sent.is_reliable {
            let before = self.latest.insert((object, sender == Side::Server), serial);
            require!("R2", before < Some(serial), "RPCs in order", "{serial:?} after {before:?}");
        }
        Ok(sent)
    }

    /// Nothing is owed on an actor whose channel the client has closed.
    pub(super) fn check_all_have_arrived(&self, abandoned: &BTreeSet<NetGuid>) -> Checked {
        match self.awaited.iter().find(|(_, rpc)| rpc.is_owed && !abandoned.contains(&rpc.object)) {
            Some((serial, rpc)) => Err(broken!("P6", "{serial:?}, {rpc:?}", "it never arrived")),
            None => Ok(()),
        }
    }
}
