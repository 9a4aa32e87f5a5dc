//! What a client of a game may tell its application.

use std::net::SocketAddr;

use uewire_proto::codec::actor::ObjectRef;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::{Context, Side};
use uewire_proto::player::{self, ClientPlayerEvent, PackageMap};
use uewire_proto::{ClientEvent, EndReason};
use uewire_sim::report::{Checked, broken, require, require_eq};

use super::rpcs::ToldRpc;
use super::view::View;
use super::{Actors, GameModel, Kind, Notice, Session};
use crate::model::Env;

/// Checks that the client knows the path of the object that an RPC names, if it names one.
fn check_path(named: Option<(NetGuid, String)>, map: &PackageMap, env: &mut Env) -> Checked {
    if let Some((object, path)) = named {
        require_eq!("P2", "the path", Some(path), map.path(&ObjectRef::new(object)));
        env.reached.insert("export");
    }
    Ok(())
}

impl Session {
    fn take_opening(&mut self, seen: &player::Actor, actors: &Actors) -> Checked {
        let actor = actors.get(seen.id);
        let actor = actor.ok_or_else(|| broken!("P4", "an actor that was spawned", "{seen:?}"))?;
        require_eq!("P2", "the path", Some(&actor.path), seen.path.as_ref());
        let location = seen.transform.map(|transform| transform.location());
        require_eq!("P2", "the location", Some([actor.place, 0.0, 0.0]), location);
        require!("P4", seen.channel.0 >= 3, "a channel from 3 up", "{seen:?}");
        // A call that an unreliable close has overtaken may still come, at any time.
        let is_spent = self.spent_channels.contains(&seen.channel);
        require!("P4", !is_spent, "no channel again after an unreliable close", "{seen:?}");
        self.view.opened(seen.id, seen.channel)
    }

    fn take_notice(&mut self, notice: Notice) -> Checked {
        let rule = if matches!(notice, Notice::Travel(_)) { "P8" } else { "P10" };
        require_eq!(rule, "the next notice,", self.notices.pop_front(), Some(notice));
        Ok(())
    }
}

impl GameModel {
    /// Checks an event, with the client's package map as it is then.
    pub fn take_client_event(
        &mut self,
        address: SocketAddr,
        event: &ClientPlayerEvent,
        map: &PackageMap,
        env: &mut Env,
    ) -> Checked {
        use ClientPlayerEvent as E;
        let session = self.sessions.entry(address).or_default();
        let actors = &self.actors[session.server.0];
        let cx = Context::new(self.profile, Side::Server);
        match event {
            E::Connection(ClientEvent::Closed { reason, .. }) => {
                let has_server_ended = session.is_ending || !session.is_open();
                session.check_ending(reason, has_server_ended, self.may_time_out)?;
                // A kick must arrive before its close, unless the server has had to give up.
                let is_kick_lost = matches!(session.notices.back(), Some(Notice::Kicked(_)))
                    && session.view.controller.is_some()
                    && matches!(reason, EndReason::Peer(_));
                require!("P10", self.may_time_out || !is_kick_lost, "the kick first", "{reason}");
                session.has_ended_on_client = true;
                session.view.check_moment()?;
                session.view = View::default();
            }
            E::Connection(ClientEvent::Bunch(bunch)) => {
                session.rpcs.take_bunch(bunch, Side::Server)?
            }
            E::Connection(ClientEvent::Delivered { id, .. } | ClientEvent::Lost { id, .. }) => {
                let is_awaited = session.client_receipts.remove(id);
                require!("R15", is_awaited, "only the application's receipts", "{event:?}");
            }
            E::Connection(ClientEvent::BeaconAccepted { actor, .. }) => {
                session.beacon = Some(*actor)
            }
            E::Connection(_) => {}
            E::Beacon { actor, .. } => {
                require_eq!("N3", "the beacon", session.beacon, Some(actor.id));
                session.take_opening(actor, actors)?;
            }
            E::Rpc { actor, name: Some(name), .. } if name == "ClientOnConnected" => {
                let was_greeted = std::mem::replace(&mut session.is_beacon_greeted, true);
                require!(
                    "N3",
                    session.beacon == Some(*actor) && !was_greeted,
                    "one call, on the beacon",
                    "{event:?}"
                );
            }
            E::Controller { actor, .. } => {
                require_eq!("P1", "the controller", session.controller, Some(actor.id));
                session.take_opening(actor, actors)?;
                session.view.controller = Some(actor.id);
            }
            E::ActorOpened { actor, .. } => {
                let is_early = session.view.channels.is_empty() && !self.has_beacons;
                require!(
                    "P1",
                    !is_early && session.controller != Some(actor.id),
                    "the controller first",
                    "{actor:?}"
                );
                session.take_opening(actor, actors)?;
            }
            E::ActorClosed { actor, reason, .. } => {
                let is_due = session.closes.get(actor).is_some_and(|it| it.contains(reason));
                require!("P4", is_due, "a close that the game has asked for", "{event:?}");
                session.view.closed(*actor)?;
            }
            E::Rpc { actor, call, name, parameters, .. } => {
                session.view.check_open(*actor)?;
                let typed = (name.as_deref(), parameters.as_deref());
                let typed = (actors[*actor].kind == Kind::Hero).then_some(typed);
                let told = ToldRpc { object: *actor, is_subobjects: false, call, typed };
                check_path(session.rpcs.take_rpc(told, &cx)?, map, env)?;
            }
            // The controller opens with its roles, and any pawn gets the properties of the stock one.
            E::Block { actor, block, .. } if block.has_properties => {
                session.view.check_open(*actor)?;
                let is_known = matches!(actors[*actor].kind, Kind::Hero | Kind::PlayerState);
                require!("P6", !is_known, "a known class to be read", "{event:?}");
            }
            E::Block { actor, block, .. } => {
                session.view.check_open(*actor)?;
                check_path(session.rpcs.take_block(*actor, block, &cx)?, map, env)?;
            }
            E::Property { actor, name, value, .. } => session.view.changed(*actor, name, value)?,
            E::Resolved { actor, name, target, .. } => {
                session.view.resolved(*actor, name, *target)?;
                env.reached.insert("resolved");
            }
            E::Possessed { pawn, .. } => {
                let place = session.offers.iter().position(|offer| offer == pawn);
                let place = place.ok_or_else(|| broken!("P7", "a pawn on offer", "{pawn}"))?;
                session.offers.drain(..=place);
                session.view.check_open(*pawn)?;
                session.view.pawn = Some(*pawn);
                session.taken.insert(*pawn);
            }
            E::Travel { order, .. } => {
                session.take_notice(Notice::Travel(order.clone()))?;
                env.reached.insert("order");
            }
            E::ReturnToMenu { reason, .. } => {
                session.take_notice(Notice::ReturnToMenu(reason.clone()))?
            }
            E::Kicked { reason, .. } => session.take_notice(Notice::Kicked(reason.clone()))?,
            _ => return Err(broken!("P6", "no such event", "{event:?}")),
        }
        Ok(())
    }
}
