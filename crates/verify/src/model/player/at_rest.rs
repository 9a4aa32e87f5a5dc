//! What must hold in a game once changes and losses have stopped.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_sim::report::{Checked, require, require_eq};

use super::view::GAME_PROPERTIES;
use super::{GameModel, Kind, Session};

/// Checks a property that names an actor, if the client has its holder open. 0 names none.
fn check_link(viewer: &Session, (holder, name): (NetGuid, &str), target: NetGuid) -> Checked {
    if viewer.view.open.contains_key(&holder) && !viewer.abandoned.contains(&holder) {
        let seen = viewer.view.value(holder, name).and_then(Value::as_object);
        require_eq!("P16", "{name} of {holder} to be", Some(target), seen);
    }
    Ok(())
}

impl GameModel {
    pub fn check_at_rest(&self) -> Checked {
        for session in self.sessions.values().filter(|session| session.is_playing()) {
            require!("P1", session.controller.is_some(), "a controller", "a player with none");
            require_eq!("N3", "ClientOnConnected:", self.has_beacons, session.is_beacon_greeted);
            self.check_actors(session)?;
            self.check_player_states(session)?;
            session.rpcs.check_all_have_arrived(&session.abandoned)?;
            require_eq!("P8", "a notice left:", None, session.notices.front());
            let receipts = [&session.server_receipts, &session.client_receipts];
            require!("R15", receipts.iter().all(|it| it.is_empty()), "{receipts:?}", "no receipt");
            if session.has_controller() {
                require!(
                    "P9",
                    session.loaded.len() <= session.maybe_told,
                    "LoadedWorld",
                    "no event"
                );
                if let Some(pawn) = session.pawn() {
                    require!("P7", session.is_pawn_acknowledged, "Possessed of {pawn}", "no event");
                    require_eq!("P7", "the client's pawn to be", Some(pawn), session.view.pawn);
                }
            }
        }
        Ok(())
    }

    fn check_actors(&self, session: &Session) -> Checked {
        let Session { sight, view, server, abandoned, .. } = session;
        let open = &BTreeSet::from_iter(view.open.keys().copied()) - abandoned;
        // An unreliable close that the server was not told of has cost its channel only if it
        // arrived before the server's own close went out (P17).
        let may_be_spent = BTreeSet::from_iter(session.closed_unreliably.values());
        let [fewest, most] = [may_be_spent.len(), session.spent_channels.len()]
            .map(|spent| sight.len().min(self.most_actors - spent));
        let is_in_step = open.is_subset(sight) && (fewest..=most).contains(&open.len());
        require!("P14", is_in_step, "the client to have {sight:?}", "{open:?}");
        for object in open {
            for name in GAME_PROPERTIES {
                let set = self.actors[server.0][object].values.get(name);
                require_eq!("P12", "{name} of {object} to be", set, view.value(object, name));
            }
        }
        Ok(())
    }

    /// Checks the names and the links of all players, as far as one client sees their actors.
    fn check_player_states(&self, viewer: &Session) -> Checked {
        let Session { server, view, .. } = viewer;
        let actors = &self.actors[server.0];
        let mut numbers = BTreeSet::new();
        for (address, player) in self.sessions.iter().filter(|(_, it)| it.server == *server) {
            let Some((state, controller)) = player.player_state.zip(player.controller) else {
                continue;
            };
            check_link(viewer, (state, "Owner"), controller)?;
            // A controller has this property too, so the links of one that was possessed are a pawn's.
            if !actors[controller].was_possessed {
                check_link(viewer, (controller, "PlayerState"), state)?;
            }
            if let Some(pawn) = player.last_pawn {
                check_link(viewer, (controller, "Pawn"), pawn)?;
            }
            self.check_pawns(viewer, Some(*address), [state, controller])?;
            if view.open.contains_key(&state) {
                let name = view.value(state, "PlayerNamePrivate").and_then(Value::text);
                require_eq!("P16", "the name", Some(&player.name), name.as_ref());
                let number = view.value(state, "PlayerId").and_then(Value::as_integer);
                let is_unique = number.is_some_and(|number| numbers.insert(number));
                require!("P16", is_unique, "a PlayerId of its own", "{number:?}");
            }
        }
        self.check_pawns(viewer, None, [NetGuid(0); 2])
    }

    /// Checks that the pawns which this player holds, or which all have given up, name these actors.
    fn check_pawns(
        &self,
        viewer: &Session,
        possessor: Option<SocketAddr>,
        [state, controller]: [NetGuid; 2],
    ) -> Checked {
        let heroes = self.actors[viewer.server.0].iter().filter(|(_, it)| it.kind == Kind::Hero);
        let pawns = heroes.filter(|(_, it)| it.was_possessed && it.possessor == possessor);
        for (pawn, _) in pawns.filter(|_| self.has_player_states) {
            check_link(viewer, (pawn, "PlayerState"), state)?;
            check_link(viewer, (pawn, "Controller"), controller)?;
        }
        Ok(())
    }
}
