//! Holds what the clients are told to the rules of replication in `spec/player.md`.
//!
//! It knows only what the game has asked for and the events of both ends.

use std::collections::{BTreeMap, BTreeSet};

use uewire_proto::ConnectionId;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::player::Audience;

use super::view::{GAME_PROPERTIES, Values, View};
use super::{Verdict, require};

/// A player's place in the order in which the scenario has added them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat(pub usize);

impl Seat {
    pub fn name(self) -> String {
        format!("Zoë{}", self.0)
    }
}

/// What the server has of a player who is in the game.
#[derive(Debug)]
pub(super) struct Player {
    pub connection: ConnectionId,
    controller: NetGuid,
    state: Option<NetGuid>,
    is_on_roster: bool,
    pawn: Option<NetGuid>,
    /// The actors that it may see, but for its controller.
    sight: BTreeSet<NetGuid>,
}

/// An actor that the game has made and not destroyed.
#[derive(Debug)]
struct Shared {
    audience: Audience,
    values: Values,
    possessor: Option<Seat>,
}

#[derive(Debug, Default)]
pub(super) struct Judge {
    pub players: BTreeMap<Seat, Player>,
    pub views: BTreeMap<Seat, View>,
    actors: BTreeMap<NetGuid, Shared>,
}

impl Judge {
    pub fn is_alive(&self, actor: NetGuid) -> bool {
        self.actors.contains_key(&actor)
    }

    pub fn sees(&self, seat: Seat, actor: NetGuid) -> bool {
        self.players.get(&seat).is_some_and(|player| player.sight.contains(&actor))
    }

    pub fn joined(
        &mut self,
        seat: Seat,
        connection: ConnectionId,
        controller: NetGuid,
        state: Option<NetGuid>,
        roster_size: usize,
    ) {
        let listed = self.players.iter().filter(|(_, player)| player.is_on_roster);
        let listed = Vec::from_iter(listed.map(|(seat, player)| (*seat, player.state)));
        let is_on_roster = listed.len() < roster_size;
        let sight = BTreeSet::new();
        let player = Player { connection, controller, state, is_on_roster, pawn: None, sight };
        self.players.insert(seat, player);

        let public = self.actors.iter().filter(|(_, actor)| actor.audience == Audience::Everyone);
        for actor in Vec::from_iter(public.map(|(id, _)| *id).chain(state)) {
            self.shown(actor, seat);
        }
        for (other, other_state) in listed.into_iter().filter(|_| is_on_roster) {
            if let Some((state, other_state)) = state.zip(other_state) {
                self.shown(state, other);
                self.shown(other_state, seat);
            }
        }
    }

    pub fn left(&mut self, seat: Seat) {
        if let Some(state) = self.players.remove(&seat).and_then(|player| player.state) {
            self.destroyed(state);
        }
    }

    pub fn spawned(&mut self, actor: NetGuid, audience: Audience) {
        self.actors.insert(actor, Shared { audience, values: Values::new(), possessor: None });
        if audience == Audience::Everyone {
            let seats = Vec::from_iter(self.players.keys().copied());
            seats.into_iter().for_each(|seat| self.shown(actor, seat));
        }
    }

    pub fn destroyed(&mut self, actor: NetGuid) {
        self.actors.remove(&actor);
        self.players.values_mut().for_each(|player| _ = player.sight.remove(&actor));
    }

    pub fn shown(&mut self, actor: NetGuid, seat: Seat) {
        self.players.entry(seat).and_modify(|player| _ = player.sight.insert(actor));
        let values = self.actors.get(&actor).map(|actor| &actor.values);
        self.views.entry(seat).or_default().allow_actor(actor, values.unwrap_or(&Values::new()));
    }

    pub fn hidden(&mut self, actor: NetGuid, seat: Seat) {
        self.players.entry(seat).and_modify(|player| _ = player.sight.remove(&actor));
    }

    pub fn set(&mut self, actor: NetGuid, name: &str, value: Value) {
        for (seat, _) in self.players.iter().filter(|(_, player)| player.sight.contains(&actor)) {
            self.views.entry(*seat).or_default().allow_value(actor, name, &value);
        }
        self.actors.entry(actor).and_modify(|actor| _ = actor.values.insert(name.into(), value));
    }

    pub fn possessed(&mut self, pawn: NetGuid, seat: Seat) {
        self.players.entry(seat).and_modify(|player| player.pawn = Some(pawn));
        self.actors.entry(pawn).and_modify(|actor| actor.possessor = Some(seat));
    }

    /// Checks what must hold once changes and losses have stopped, and gives how many values agree.
    pub fn check_settled(&self) -> Result<u32, String> {
        let mut agreed = 0;
        for (seat, player) in &self.players {
            let view = self.views.get(seat).ok_or("P1: a player was told nothing")?;
            let mut wanted = player.sight.clone();
            wanted.insert(player.controller);
            let open = BTreeSet::from_iter(view.open.keys().copied());
            require(open == wanted, || format!("P14: {seat:?} has {open:?}, not {wanted:?}"))?;

            for (id, actor) in self.actors.iter().filter(|(id, _)| open.contains(id)) {
                for name in GAME_PROPERTIES {
                    let (seen, set) = (view.value(*id, name), actor.values.get(name));
                    require(seen == set, || {
                        format!("P12: {seat:?} has {name} of {id} as {seen:?}, not {set:?}")
                    })?;
                    agreed += u32::from(set.is_some());
                }
            }
            self.check_player_states(view)?;
        }
        Ok(agreed)
    }

    /// Checks the names and the links of all players, as far as one client sees their actors.
    fn check_player_states(&self, view: &View) -> Verdict {
        let mut numbers = BTreeSet::new();
        for (seat, player) in &self.players {
            let Some(state) = player.state else { continue };
            let mut links = vec![
                (state, "Owner", player.controller),
                (player.controller, "PlayerState", state),
            ];
            links.extend(player.pawn.map(|pawn| (player.controller, "Pawn", pawn)));
            let is_held = |pawn: &NetGuid| {
                self.actors.get(pawn).is_some_and(|it| it.possessor == Some(*seat))
            };
            if let Some(pawn) = player.pawn.filter(is_held) {
                links.extend([
                    (pawn, "PlayerState", state),
                    (pawn, "Controller", player.controller),
                ]);
            }
            for (holder, name, target) in links {
                let seen = view.value(holder, name).and_then(Value::as_object);
                require(seen == Some(target) || !view.open.contains_key(&holder), || {
                    format!("P16: {name} of {holder} is {seen:?}, not {target}")
                })?;
            }

            if view.open.contains_key(&state) {
                let name = view.value(state, "PlayerNamePrivate").and_then(Value::text);
                require(name == Some(seat.name()), || format!("P16: {seat:?} is named {name:?}"))?;
                let number = view.value(state, "PlayerId").and_then(Value::as_integer);
                let is_unique = number.is_some_and(|number| numbers.insert(number));
                require(is_unique, || format!("P16: {seat:?} has no PlayerId of its own"))?;
            }
        }
        Ok(())
    }
}
