//! The one actor of a beacon connection, which stands where a player's controller would (N3).

use uewire_codec::schema::Class;

use super::world::Version;
use super::{PlayerServer, sending};
use crate::player::{ActorId, PackageMap, PlayerError, ServerPlayerEvent, Spawn, bunch};
use crate::{CallError, ConnectionId};

const ON_CONNECTED: &str = "ClientOnConnected";

impl PlayerServer {
    /// Accepts a `BeaconRequest` with an actor of this class, such as
    /// `/Script/OnlineSubsystemUtils.PartyBeaconClient`. The event `Beacon` follows when it is open.
    pub fn accept_beacon(&mut self, id: ConnectionId, spawn: &Spawn) -> Result<(), PlayerError> {
        PackageMap::check_path(&spawn.archetype)?;
        let object = self.world.new_id();
        self.server.accept_beacon(id, object)?;
        self.beacons.insert(id, (object, spawn.clone()));
        Ok(())
    }

    /// Opens the actor of a beacon whose client has confirmed its id.
    pub(super) fn open_beacon(&mut self, id: ConnectionId) -> Result<(), PlayerError> {
        let (object, spawn) = self.beacons.get(&id).ok_or(CallError::Closed)?;
        let object = *object;
        let class = self.config.schema.class(&spawn.archetype);
        let bound = spawn.bound.or_else(|| class?.bound());
        let mut spawn = Spawn { bound, owned: true, ..spawn.clone() };
        // The call goes with the opening, so that the two are taken or refused together.
        if let Some((rpc, bound)) = class.and_then(|class| class.rpc_named(ON_CONNECTED)).zip(bound)
        {
            let call = rpc.call([], &sending(&self.server))?;
            spawn.blocks.extend(bunch::call_blocks(&call, bound)?);
        }

        let replica = self.replicas.get_mut(&id).ok_or(CallError::Closed)?;
        replica.spawn(&mut self.server, object, &spawn, Version::default(), None)?;
        replica.controller = Some(object);
        self.world.insert(object, None, class.map(Class::id), Some([id].into()));
        self.beacons.remove(&id);
        self.events.push_back((
            id,
            ServerPlayerEvent::Beacon { actor: ActorId { connection: id, object } },
        ));
        Ok(())
    }
}
