//! The PlayerState, which carries a player's name to the other players (P16).

use alloc::collections::BTreeMap;
use alloc::string::String;

use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::Class;
use uewire_codec::url::Url;

use super::PlayerServer;
use crate::ConnectionId;
use crate::player::{ActorId, Audience, PlayerConfig, PlayerError, Spawn};

/// A name goes to every player on the roster, so a client must not be able to make it long.
const MAX_NAME_CHARS: usize = 256;
/// The id that names no object.
const NONE: NetGuid = NetGuid(0);

#[derive(Clone, Debug, Default)]
pub(super) struct Roster {
    /// The name in each Login, until that player has a PlayerState.
    names: BTreeMap<ConnectionId, String>,
    /// The players who see each other, with their PlayerStates.
    listed: BTreeMap<ConnectionId, NetGuid>,
    /// The `PlayerId` of the latest PlayerState.
    last_number: i32,
}

impl Roster {
    pub fn note_login(&mut self, id: ConnectionId, url: &Url) {
        self.names
            .insert(id, url.option("Name").unwrap_or("").chars().take(MAX_NAME_CHARS).collect());
    }
}

impl PlayerServer {
    /// A player's PlayerState, on which the game can [`set`](Self::set) such things as `Score`.
    pub fn player_state(&self, id: ConnectionId) -> Option<NetGuid> {
        self.replicas.get(&id)?.player_state
    }

    pub(super) fn spawn_player_state(&mut self, controller: ActorId) -> Result<(), PlayerError> {
        let id = controller.connection;
        let name = self.roster.names.remove(&id).unwrap_or_default();
        let class = self.config.player_state().map(Class::id);
        let Some((path, class)) = self.config.player_state_class.as_ref().zip(class) else {
            return Ok(());
        };

        let state = self.spawn_shared(&Spawn::new(path), Audience::Nobody)?;
        self.world.actors.entry(state).and_modify(|actor| actor.class = Some(class));
        self.replicas.entry(id).and_modify(|replica| replica.player_state = Some(state));
        self.set(state, PlayerConfig::PLAYER_NAME, name.as_str())?;
        self.roster.last_number = self.roster.last_number.wrapping_add(1);
        // A game's own schema may leave these out.
        _ = self.set(state, "PlayerId", self.roster.last_number);
        _ = self.set(state, "Owner", controller.object);
        _ = self.set(controller, "PlayerState", state);

        self.show_in_turn(state, id)?;
        if self.roster.listed.len() < self.config.roster_size {
            for (other, other_state) in self.roster.listed.clone() {
                // The game may have destroyed that PlayerState, or closed that controller.
                _ = self.show_in_turn(other_state, id);
                _ = self.show_in_turn(state, other);
            }
            self.roster.listed.insert(id, state);
        }
        Ok(())
    }

    /// Points the controller and the pawn at each other, as far as their classes have the properties.
    pub(super) fn link_pawn(&mut self, pawn: ActorId, old_pawn: Option<NetGuid>) {
        let controller = self.controller(pawn.connection).map_or(NONE, ActorId::object);
        let Some(state) = self.player_state(pawn.connection) else { return };
        // Whatever can be possessed derives from Pawn, even if the schema does not have its class.
        let stock = self.config.schema.class("Pawn").map(Class::id);
        self.world
            .actors
            .entry(pawn.object)
            .and_modify(|actor| actor.class = actor.class.or(stock));
        // Another player may have taken the old pawn since.
        let is_ours = |old: &NetGuid| self.get(*old, "PlayerState") == Some(&state.into());
        let released = old_pawn.filter(is_ours).map(|old| (old, NONE, NONE));
        for (pawn, state, controller) in
            released.into_iter().chain([(pawn.object, state, controller)])
        {
            _ = self.set(pawn, "PlayerState", state);
            _ = self.set(pawn, "Controller", controller);
        }
        _ = self.set(controller, "Pawn", pawn.object);
    }

    pub(super) fn remove_player_state(&mut self, id: ConnectionId) {
        self.roster.names.remove(&id);
        self.roster.listed.remove(&id);
        if let Some(state) =
            self.replicas.get_mut(&id).and_then(|replica| replica.player_state.take())
        {
            // The game may have destroyed it already.
            _ = self.destroy(state);
        }
    }
}
