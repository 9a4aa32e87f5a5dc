//! What a server of a game may tell its application.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uewire_proto::codec::actor::ObjectRef;
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Context, Side};
use uewire_proto::player::{ActorId, ServerPlayerEvent, TravelOrder};
use uewire_proto::{ConnectionId, MustTravel, ServerEvent};
use uewire_sim::report::{Checked, broken, require, require_eq};

use super::rpcs::ToldRpc;
use super::{Actor, GameModel, HERO, Kind, Notice, Question, Reach, ServerIndex};
use crate::model::Env;

const CONTROLLER: &str = "/Script/Engine.Default__PlayerController";
const PLAYER_STATE: &str = "/Script/Engine.Default__PlayerState";

/// Checks that a Login has the portal and the options that its client has set out with, and a name.
fn check_login(sent: &Url, login: &Url) -> Checked {
    let mut options = BTreeMap::from_iter(login.options());
    if sent.option("Name").is_none() {
        require!("K2", options.remove("Name").is_some(), "a name", "{login}");
    }
    require_eq!("P8", "the options", BTreeMap::from_iter(sent.options()), options);
    require_eq!("P8", "the portal", sent.portal(), login.portal());
    Ok(())
}

impl GameModel {
    /// Checks an event. `player_state` is what the server gives as that of the connection.
    pub fn take_server_event(
        &mut self,
        (server, id): (ServerIndex, ConnectionId),
        event: &ServerPlayerEvent,
        player_state: Option<NetGuid>,
        env: &mut Env,
    ) -> Checked {
        use ServerPlayerEvent as E;
        if let E::Connection(ServerEvent::Connected { address, .. }) = *event {
            require!("E1", self.address_of(server, id).is_none(), "a new id", "{id}");
            // A handshake may be done twice, until the client sends data.
            let session = self.session(address);
            (session.server, session.id) = (server, Some(id));
            (session.is_ending, session.has_ended) = (false, false);
        }
        let address = self.address_of(server, id);
        let address = address.ok_or_else(|| broken!("E1", "Connected first", "{event:?}"))?;
        let cx = Context::new(self.profile, Side::Client);
        let session = self.sessions.entry(address).or_default();
        let actors = &self.actors[server.0];
        let owns = |actor: &ActorId| {
            let object = actor.object();
            let is_open = actor.connection() == id && session.sight.contains(&object);
            require!("P4", is_open, "nothing on a channel that is closed", "{event:?}");
            Ok(actors[object].is_owned || session.pawn() == Some(object))
        };
        match event {
            E::Connection(event) => self.take_connection_event(address, event)?,
            E::Controller { actor, .. } => {
                require!(
                    "P1",
                    session.has_joined && !self.has_beacons,
                    "Join first",
                    "a controller"
                );
                require_eq!("P1", "one controller:", None, session.controller);
                self.add_player(address, *actor, player_state)?;
            }
            E::Rpc { actor, call, name, parameters, .. } => {
                let is_owned: Checked<bool> = owns(actor);
                require!("P5", is_owned?, "no RPC on an actor of someone else's", "{event:?}");
                // An answer for a pawn that is no longer the player's is an ordinary RPC.
                if name.as_deref() == Some("ServerAcknowledgePossession") {
                    let pawn = call.parameters::<Option<ObjectRef>>(&cx).ok().flatten();
                    let is_stale = |pawn: ObjectRef| {
                        session.taken.contains(&pawn.guid) && session.pawn() != Some(pawn.guid)
                    };
                    require!("P7", pawn.is_some_and(is_stale), "an earlier pawn", "{event:?}");
                    return Ok(());
                }
                let object = actor.object();
                let typed = (name.as_deref(), parameters.as_deref());
                let typed = (actors[object].kind == Kind::Hero).then_some(typed);
                session
                    .rpcs
                    .take_rpc(ToldRpc { object, is_subobjects: false, call, typed }, &cx)?;
                env.reached.insert("rpc");
            }
            E::Block { actor, block, .. } => {
                require!("P5", owns(actor)?, "no block on an actor of someone else's", "{event:?}");
                session.rpcs.take_block(actor.object(), block, &cx)?;
            }
            E::ActorClosed { actor, .. } => {
                let is_due = session.abandoned.contains(&actor.object());
                require!("P4", is_due, "a close that the client has sent", "{event:?}");
                owns(actor)?;
                session.spent_channels.extend(session.closed_unreliably.get(&actor.object()));
                self.closed(address, actor.object(), CloseReason::DESTROYED);
            }
            E::Beacon { actor, .. } => {
                let is_due = self.has_beacons && session.has_joined && session.controller.is_none();
                require!("N3", is_due, "one beacon, after Joined", "{event:?}");
                require_eq!("N1", "the id", session.beacon, Some(actor.object()));
                session.controller = session.beacon;
                let beacon =
                    Actor { is_owned: true, ..Actor::new(Kind::Hero, Reach::OneClient, HERO) };
                self.spawned(server, actor.object(), beacon)?;
                self.shown(address, actor.object());
            }
            E::NotOwned { actor, .. } => {
                require!("P5", !owns(actor)?, "the owner's RPC to be told", "{event:?}");
                let was_sent = session.rpcs.awaits_from_client(actor.object());
                require!("P4", was_sent, "nothing of another actor's bunch", "{event:?}");
                env.reached.insert("not owned");
            }
            E::Possessed { pawn, .. } => {
                let is_taken = session.taken.contains(&pawn.object()) && pawn.connection() == id;
                require!("P7", is_taken, "a pawn that the client has taken", "{event:?}");
                require_eq!("P7", "the pawn", session.pawn(), Some(pawn.object()));
                session.is_pawn_acknowledged = true;
                env.reached.insert("possession");
            }
            E::LoadedWorld { map, .. } => {
                let place = session.loaded.iter().position(|loaded| loaded == map);
                let place = place.ok_or_else(|| broken!("P9", "a map that was loaded", "{map}"))?;
                session.loaded.drain(..=place);
                // A notice that waited for room may be that of a later load of the same map.
                let later = session.loaded.iter().rposition(|loaded| loaded == map);
                session.maybe_told =
                    later.filter(|_| self.may_lack_room).map_or(0, |last| last + 1);
                env.reached.insert("loaded world");
            }
            E::Failed { .. } if !session.abandoned.is_empty() => {
                return Err(broken!("P17", "no failure from a client's close", "{event:?}"));
            }
            _ => return Err(broken!("P6", "no such event", "{event:?}")),
        }
        Ok(())
    }

    fn take_connection_event(&mut self, address: SocketAddr, event: &ServerEvent) -> Checked {
        let session = self.sessions.entry(address).or_default();
        match event {
            ServerEvent::Hello { .. } => session.question = Some(Question::Hello),
            ServerEvent::Login(request) => {
                let sent = session.url.as_ref().ok_or_else(|| broken!("K2", "no Login", "one"))?;
                check_login(sent, &request.url)?;
                session.name =
                    request.url.option("Name").unwrap_or_default().chars().take(256).collect();
                session.question = Some(Question::Login);
            }
            ServerEvent::JoinRequest { .. } => session.question = Some(Question::Join),
            ServerEvent::BeaconRequest { .. } => session.question = Some(Question::Beacon),
            ServerEvent::Joined => session.has_joined = true,
            ServerEvent::MustTravel { reason, .. } if self.enforces_map => {
                let order = match reason {
                    MustTravel::Seamless(map) => TravelOrder::to_map(map, true),
                    MustTravel::WrongMap(map) => TravelOrder::to_map(map, false),
                    _ => return Err(broken!("P11", "a reason that S8 has", "{reason:?}")),
                };
                session.notices.push_back(Notice::Travel(order));
            }
            ServerEvent::Bunch(bunch) => session.rpcs.take_bunch(bunch, Side::Client)?,
            ServerEvent::Delivered { id, .. } | ServerEvent::Lost { id, .. } => {
                let is_awaited = session.server_receipts.remove(id);
                require!("R15", is_awaited, "only the application's receipts", "{event:?}");
            }
            ServerEvent::Closed { reason, .. } => {
                session.check_ending(reason, session.has_ended_on_client, self.may_time_out)?;
                self.remove_player(address);
            }
            _ => {}
        }
        Ok(())
    }

    /// A player sees its controller, the actors that are for everyone, and the roster (P16).
    fn add_player(
        &mut self,
        address: SocketAddr,
        handle: ActorId,
        state: Option<NetGuid>,
    ) -> Checked {
        let (server, controller) = (self.session(address).server, handle.object());
        self.spawned(
            server,
            controller,
            Actor::new(Kind::Controller, Reach::OneClient, CONTROLLER),
        )?;
        require_eq!("P16", "a PlayerState:", self.has_player_states, state.is_some());
        if let Some(state) = state {
            self.spawned(
                server,
                state,
                Actor::new(Kind::PlayerState, Reach::Chosen, PLAYER_STATE),
            )?;
        }
        let public = self.actors[server.0].iter().filter(|(_, it)| it.reach == Reach::Everyone);
        let mut shown = Vec::from_iter(public.map(|(object, _)| (address, object)));
        shown.extend([Some(controller), state].into_iter().flatten().map(|own| (address, own)));

        let listed = self.sessions.iter().filter(|(_, it)| it.server == server && it.is_on_roster);
        let is_on_roster = state.is_some() && listed.clone().count() < self.roster_size;
        for (&other_address, other) in listed.filter(|_| is_on_roster) {
            shown.extend(other.player_state.map(|theirs| (address, theirs)));
            shown
                .extend(state.filter(|_| other.has_controller()).map(|ours| (other_address, ours)));
        }
        shown.retain(|&(_, object)| self.actors[server.0][object].is_alive);
        shown.into_iter().for_each(|(viewer, object)| self.shown(viewer, object));

        let session = self.session(address);
        (session.controller, session.player_state) = (Some(controller), state);
        session.is_on_roster = is_on_roster;
        session.handles.insert(controller, handle);
        Ok(())
    }

    fn remove_player(&mut self, address: SocketAddr) {
        let session = self.session(address);
        (session.has_ended, session.is_on_roster, session.question) = (true, false, None);
        let (server, state) = (session.server, session.player_state.take());
        for object in session.sight.clone() {
            self.closed(address, object, CloseReason::DESTROYED);
        }
        state.into_iter().for_each(|state| self.destroyed(server, state));
    }
}
