//! The calls on shared actors and on properties, and the sending that follows from them.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;

use uewire_codec::bunch::CloseReason;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{Class, Value};

use super::replica::Replica;
use super::{PlayerServer, Replicas, player};
use crate::player::{
    ActorId, Audience, PackageMap, PlayerError, PropertyKey, ServerPlayerEvent, Spawn,
};
use crate::{CallError, ConnectionId, Instant, Path};

impl Replica {
    /// Joins the queue of clients that are to be served, if anything waits for this one.
    #[inline]
    pub(super) fn mark_due(&mut self, due: &mut VecDeque<ConnectionId>) {
        if !self.is_due && self.views.has_work() {
            self.is_due = true;
            due.push_back(self.connection);
        }
    }
}

/// Visits the replicas of `viewers`, or with `None` those of all players.
fn for_viewers(
    replicas: &mut Replicas,
    viewers: Option<&BTreeSet<ConnectionId>>,
    mut visit: impl FnMut(&mut Replica),
) {
    match viewers {
        None => replicas.values_mut().for_each(visit),
        Some(viewers) => {
            viewers.iter().for_each(|id| replicas.get_mut(id).into_iter().for_each(&mut visit))
        }
    }
}

impl PlayerServer {
    /// Makes an actor that any number of players can see, and gives its id. It opens on each client
    /// in its turn, with the properties that it has by then.
    #[doc(alias = "replicate")]
    pub fn spawn_shared(
        &mut self,
        spawn: &Spawn,
        audience: Audience,
    ) -> Result<NetGuid, PlayerError> {
        PackageMap::check_path(&spawn.archetype)?;
        let class = self.config.schema.class(&spawn.archetype);
        let spawn = Spawn { bound: spawn.bound.or_else(|| class?.bound()), ..spawn.clone() };
        let object = self.world.new_id();
        let viewers = (audience == Audience::Nobody).then(BTreeSet::new);
        for_viewers(&mut self.replicas, viewers.as_ref(), |replica| {
            if replica.controller.is_some() {
                replica.show(object);
                replica.mark_due(&mut self.due);
            }
        });
        self.world.insert(object, Some(Box::new(spawn)), class.map(Class::id), viewers);
        Ok(object)
    }

    /// Destroys an actor, on every client that sees it.
    pub fn destroy(&mut self, actor: impl Into<NetGuid>) -> Result<(), PlayerError> {
        let object = actor.into();
        let actor = self.world.remove(object).ok_or(PlayerError::NoSuchActor)?;
        for_viewers(&mut self.replicas, actor.viewers.as_ref(), |replica| {
            replica.hide(&mut self.server, object, CloseReason::DESTROYED);
        });
        Ok(())
    }

    /// Lets a player see a shared actor, and gives the handle for calls on it.
    ///
    /// The actor opens at once if it can. If the send buffer is full, or its last close has yet to be
    /// acked, it opens in its turn, and calls on it fail until then.
    pub fn show(&mut self, actor: NetGuid, id: ConnectionId) -> Result<ActorId, PlayerError> {
        self.show_in_turn(actor, id)?;
        let replica = player(&mut self.replicas, id)?;
        // Whatever stops it now is met again in its turn, and is reported then if it lasts.
        _ = replica.open_shared(&mut self.server, &self.world, actor, &self.config.schema);
        Ok(ActorId { connection: id, object: actor })
    }

    pub(super) fn show_in_turn(
        &mut self,
        object: NetGuid,
        id: ConnectionId,
    ) -> Result<(), PlayerError> {
        let replica = player(&mut self.replicas, id)?;
        let actor = self.world.actors.get_mut(&object).ok_or(PlayerError::NoSuchActor)?;
        actor.spawn.as_ref().ok_or(PlayerError::NotShared)?;
        actor.viewers.iter_mut().for_each(|viewers| _ = viewers.insert(id));
        replica.show(object);
        replica.mark_due(&mut self.due);
        Ok(())
    }

    /// Takes a shared actor out of a player's sight. Nothing more of it is sent there.
    pub fn hide(&mut self, actor: NetGuid, id: ConnectionId) -> Result<(), PlayerError> {
        let replica = player(&mut self.replicas, id)?;
        let shared = self.world.actors.get(&actor).ok_or(PlayerError::NoSuchActor)?;
        shared.spawn.as_ref().ok_or(PlayerError::NotShared)?;
        replica.hide(&mut self.server, actor, CloseReason::RELEVANCY);
        self.world.remove_viewer(actor, id);
        Ok(())
    }

    /// Sets a property of any actor whose class the schema has. Each client that sees the actor comes
    /// to this value, though it may miss some between.
    ///
    /// The value is [fitted](uewire_codec::schema::Type::fit) to the property's type. It may take half
    /// of `bunch_bytes`, and so may an actor's other properties together.
    pub fn set<'a>(
        &mut self,
        actor: impl Into<NetGuid>,
        property: impl Into<PropertyKey<'a>>,
        value: impl Into<Value>,
    ) -> Result<(), PlayerError> {
        self.world.set(actor.into(), property.into(), value.into(), &self.config.schema)
    }

    /// The value that a property has been set to, as clients get it.
    pub fn get<'a>(
        &self,
        actor: impl Into<NetGuid>,
        property: impl Into<PropertyKey<'a>>,
    ) -> Option<&Value> {
        let object = actor.into();
        let property = property.into().find(self.world.class(object, &self.config.schema).ok()?)?;
        self.world.actors.get(&object)?.get(property.handle)
    }

    /// As [`Server::poll_transmit`](crate::Server::poll_transmit). This is where changed properties
    /// become bunches, so all that were set since the last call go out together.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.world.take_changes(|object, viewers| {
            for_viewers(&mut self.replicas, viewers, |replica| {
                replica.views.queue_update(object);
                replica.mark_due(&mut self.due);
            });
        });
        while let Some(id) = self.due.pop_front() {
            self.replicate_to(id);
        }
        self.server.poll_transmit_from(now, out, |id| {
            // This datagram may have taken the last of the client's updates, and made room for more.
            if let Some(replica) = self.replicas.get_mut(&id) {
                replica.mark_due(&mut self.due);
            }
        })
    }

    fn replicate_to(&mut self, id: ConnectionId) {
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        replica.is_due = false;
        match replica.replicate(&mut self.server, &mut self.world, &self.config.schema) {
            // The event `Writable` brings the client back, and `Closed` removes it.
            Ok(()) | Err(PlayerError::Call(CallError::Full | CallError::Closed)) => {}
            Err(error) => {
                self.events.push_back((id, ServerPlayerEvent::Failed { error }));
                replica.mark_due(&mut self.due);
            }
        }
    }

    /// Lets a player who has just got a controller see the actors that are for everyone.
    pub(super) fn show_public_actors(&mut self, id: ConnectionId) {
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        self.world.public.iter().for_each(|&object| replica.show(object));
        replica.mark_due(&mut self.due);
    }
}
