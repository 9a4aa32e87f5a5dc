//! Properties that name a spawned actor, which may open later or again (P15).

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use uewire_codec::actor::Handle;
use uewire_codec::primitive::NetGuid;

/// One property of one actor.
type Holder = (NetGuid, Handle);

/// Each property of an open actor names one target at most, which bounds the memory.
#[derive(Clone, Debug, Default)]
pub(super) struct References {
    by_holder: BTreeMap<Holder, NetGuid>,
    by_target: BTreeSet<(NetGuid, Holder)>,
}

impl References {
    /// Notes which spawned actor a property names now, if any.
    pub fn set(&mut self, holder: Holder, target: Option<NetGuid>) {
        if let Some(old) = self.by_holder.remove(&holder) {
            self.by_target.remove(&(old, holder));
        }
        if let Some(target) = target {
            self.by_holder.insert(holder, target);
            self.by_target.insert((target, holder));
        }
    }

    /// The properties that name `target`.
    pub fn to(&self, target: NetGuid) -> Vec<Holder> {
        let from = self.by_target.range((target, (NetGuid(0), Handle(0)))..);
        from.map_while(|&(it, holder)| (it == target).then_some(holder)).collect()
    }

    /// Forgets the properties of an actor that has closed.
    pub fn forget(&mut self, actor: NetGuid) {
        while let Some((&holder, _)) =
            self.by_holder.range((actor, Handle(0))..=(actor, Handle(u32::MAX))).next()
        {
            self.set(holder, None);
        }
    }
}
