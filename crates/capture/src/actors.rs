//! What a row holds on actor channels.

use uewire_codec::actor::{
    Block, ControllerRpc, FieldIndex, ObjectRef, RpcTable, StockRpc, Target,
};
use uewire_codec::primitive::NetGuid;
use uewire_codec::url::TravelType;
use uewire_proto::WholeBunch;
use uewire_proto::observer::Observation;

use crate::{Mismatch, Row};

/// The most exports that are listed for one bunch. A few bytes of each can stand for a long path.
const MAX_EXPORTS: usize = 4096;

/// One field in a block of a player controller.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// Its index.
    pub index: FieldIndex,
    /// The length of its parameters.
    pub bits: usize,
    /// Its name, if it is a stock RPC that this side calls.
    pub name: Option<StockRpc>,
    /// Its parameters, if it is an RPC of the login or of travel and they read.
    pub rpc: Option<ControllerRpc>,
}

impl Call {
    /// Its parameters as text, if they were read. Text from the wire is quoted and escaped.
    pub fn parameters(&self) -> Option<String> {
        use ControllerRpc as R;
        let text = match self.rpc.as_ref()? {
            R::ClientRestart { pawn } | R::ServerAcknowledgePossession { pawn } => {
                pawn.as_ref().map(ObjectRef::to_string)
            }
            R::ClientTravelInternal { url, travel_type, seamless, .. } => Some(format!(
                "{}, {:?}{}",
                url.clone().unwrap_or_default(),
                travel_type.unwrap_or(TravelType::Absolute),
                if *seamless { ", seamless" } else { "" }
            )),
            R::ServerNotifyLoadedWorld { world } => world.as_ref().map(ToString::to_string),
            R::ClientWasKicked { reason } | R::ClientReturnToMainMenuWithTextReason { reason } => {
                reason.as_ref().map(ToString::to_string)
            }
            _ => None,
        };
        Some(text.unwrap_or_default())
    }
}

impl Row<'_> {
    /// The whole bunches of actor channels that this packet completes, retransmissions left out.
    /// [`WholeBunch::frame`] splits one into its opening and its blocks.
    pub fn actor_bunches(&self) -> impl Iterator<Item = &WholeBunch> {
        self.observations.iter().filter_map(|observation| match observation {
            Observation::Bunch { bunch, .. } if self.names.is_actor(bunch) => Some(bunch),
            _ => None,
        })
    }

    /// The first 4,096 ids that a bunch gives a path, with that path if the capture has all of it.
    /// A path is text from the wire, not escaped.
    pub fn exports(&self, bunch: &WholeBunch) -> impl Iterator<Item = (NetGuid, Option<String>)> {
        let objects = bunch.exported_objects(&self.cx).filter(|object| object.path.is_some());
        objects
            .take(MAX_EXPORTS)
            .map(|object| (object.guid, self.names.package_map().path(&object)))
    }

    /// The calls in a block of `bunch`, if that is a player controller's own and is fields to its last
    /// bit. Without a `table`, only the releases that have a [known](RpcTable::known) one are read.
    pub fn calls(
        &self,
        bunch: &WholeBunch,
        block: &Block<'_>,
        table: Option<&RpcTable>,
    ) -> Option<Vec<Call>> {
        if block.target != Target::Actor || !self.names.is_controller(bunch.channel) {
            return None;
        }
        let table = table.copied().or_else(|| RpcTable::known(&self.cx.profile))?;
        let calls = block.fields(table.bound)?.map(|field| {
            let field = field.ok()?;
            let name = table.rpc(field.index).filter(|rpc| rpc.sender() == self.cx.sender);
            let rpc = name.and_then(|_| ControllerRpc::decode(&field, &table, &self.cx).ok()?);
            Some(Call { index: field.index, bits: field.bits.len(), name, rpc })
        });
        calls.collect()
    }

    /// Encodes each actor bunch that frames from its typed value, and compares the bits.
    pub(crate) fn verify_actors(&self) -> Result<(), Mismatch> {
        for bunch in self.actor_bunches() {
            if let Ok(content) = bunch.frame(&self.cx)
                && content.encode(&self.cx)? != bunch.payload
            {
                return Err(Mismatch::Actor);
            }
        }
        Ok(())
    }
}
