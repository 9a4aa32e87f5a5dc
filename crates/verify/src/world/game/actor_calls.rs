//! The calls by which a game's server makes, changes and ends actors.

use std::net::SocketAddr;

use uewire_proto::WholeBunch;
use uewire_proto::codec::Side;
use uewire_proto::codec::actor::{Handle, Transform};
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{ChannelIndex, CloseReason};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::player::{Audience, PropertyKey, Spawn};
use uewire_sim::report::{Checked, require_eq};
use uewire_sim::scenario::{GameCall, GameStep};

use super::Game;
use super::content::{archetype, is_path};
use super::handles::Callee;
use crate::model::player::{Actor, BOUND, GAME_PROPERTIES, Kind, Reach, ServerIndex};

/// The side that makes the call of a step.
fn caller(step: &GameStep) -> Side {
    use GameCall::*;
    match step.call {
        SetClass | JoinAgain | UnreliableClose => Side::Client,
        Close | Rpc | NamedRpc | UnreliableRpc | TwoRpcs | SubobjectRpc | SendBunch
        | SendTracked => step.by(),
        _ => Side::Server,
    }
}

/// Sends unreliable bunches until not even an empty one is taken.
fn fill(mut send: impl FnMut(&WholeBunch) -> bool) {
    for bytes in [500, 0] {
        let bunch = WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::repeat(false, 8 * bytes));
        while send(&bunch) {}
    }
}

impl Game {
    /// Plays the first step that waits for this side of a client's connection to be told of an RPC.
    pub(super) fn react(&mut self, side: Side, address: SocketAddr, actor: NetGuid) -> Checked {
        let is_due = |(client, step): &(usize, GameStep)| {
            let named = self.callee(*client, step.handle).and_then(|callee| callee.address);
            caller(step) == side && named == Some(address)
        };
        let Some(place) = self.reactions.iter().position(is_due) else { return Ok(()) };
        let (client, step) = self.reactions.remove(place);
        self.outside.story.tell(|| format!("      the {side} reacts with {:?}", step.call));
        // Other events may still wait, as they do in a pause.
        let pause = self.pause;
        (self.pause.events, self.told) = (true, Some(actor));
        self.play(client, &step)?;
        self.pause = pause;
        Ok(())
    }

    /// Fills the send buffer of the step's caller, so that its call is pushed back.
    pub(super) fn fill_send_buffer(&mut self, client: usize, step: &GameStep) {
        let Some(callee) = self.callee(client, step.handle) else { return };
        match caller(step) {
            Side::Client => self.fill_client_buffer(client),
            Side::Server => {
                fill(|bunch| {
                    self.hosts[callee.server.0].server.send_bunch(callee.id, bunch).is_ok()
                });
            }
        }
    }

    pub(super) fn fill_client_buffer(&mut self, client: usize) {
        fill(|bunch| self.guests[client].client.send_bunch(bunch).is_ok());
    }

    /// Makes the call of a step once.
    pub(super) fn play(&mut self, client: usize, step: &GameStep) -> Checked {
        use GameCall::*;
        if caller(step) == Side::Client {
            return self.play_client(client, step);
        }
        let callee = self.callee(client, step.handle);
        let server = callee.map(|callee| callee.server).unwrap_or_default();
        match (step.call, callee) {
            (SpawnPublic, _) => self.share(server, step, Reach::Everyone).map(drop),
            (SpawnHidden, _) => self.share(server, step, Reach::Chosen).map(drop),
            (_, None) => Ok(()),
            (Spawn, Some(callee)) => self.spawn(callee, step),
            (Close | Possess, Some(callee)) => self.act_on_handle(callee, step),
            (
                Destroy | Show | Hide | SetHealth | SetArmour | SetMotto | SetFriend,
                Some(callee),
            ) => {
                let own = self.session(callee).map(|it| self.subject(it, step, |_| true));
                let object =
                    own.unwrap_or_else(|| self.spawned(server, step.actor.into(), |_| true));
                object.map_or(Ok(()), |object| self.act_on_object(callee, object, step))
            }
            (_, Some(callee)) => self.send_to_client(callee, step),
        }
    }

    /// An actor of the step's class in a place of its own, for the server and for the model.
    fn new_actor(&mut self, step: &GameStep, reach: Reach) -> (Spawn, Actor) {
        let (kind, path) = archetype(step.number);
        let mut actor = Actor::new(kind, reach, &path);
        (actor.place, actor.is_owned) = ((self.next_serial() % 50_000).into(), step.owned);
        let mut spawn = Spawn::new(&path);
        spawn.transform = Transform::new([actor.place, 0.0, 0.0], [0.0; 3], &self.profile());
        (spawn.bound, spawn.owned) = ((kind == Kind::Unknown).then_some(BOUND), step.owned);
        (spawn, actor)
    }

    pub(super) fn share(
        &mut self,
        server: ServerIndex,
        step: &GameStep,
        reach: Reach,
    ) -> Checked<Option<NetGuid>> {
        let (spawn, actor) = self.new_actor(step, reach);
        let audience = if reach == Reach::Everyone { Audience::Everyone } else { Audience::Nobody };
        let result = self.hosts[server.0].server.spawn_shared(&spawn, audience);
        let Some(object) = self.accepted(("P3", is_path(&actor.path)), false, result)? else {
            return Ok(None);
        };
        self.model.spawned(server, object, actor).map(|()| Some(object))
    }

    fn spawn(&mut self, callee: Callee, step: &GameStep) -> Checked {
        let (spawn, actor) = self.new_actor(step, Reach::OneClient);
        let result = self.hosts[callee.server.0].server.spawn(callee.id, &spawn);
        let verdict =
            if is_path(&actor.path) { ("P1", self.has_controller(callee)) } else { ("P3", false) };
        let handle = self.accepted_on(callee, verdict, result)?;
        if let Some((handle, address)) = handle.zip(callee.address) {
            let server = &self.hosts[callee.server.0].server;
            require_eq!("P2", "the handle", Some(handle), server.actor(callee.id, handle.object()));
            self.model.spawned(callee.server, handle.object(), actor)?;
            self.model.shown(address, handle.object());
            self.model.session(address).handles.insert(handle.object(), handle);
        }
        Ok(())
    }

    fn act_on_handle(&mut self, callee: Callee, step: &GameStep) -> Checked {
        let Some((actor, is_open)) = self.actor_handle(callee, step)? else { return Ok(()) };
        let has_controller = self.is_player(callee);
        let server = &mut self.hosts[callee.server.0].server;
        let (verdict, result) = match step.call {
            GameCall::Close => (("P4", is_open), server.close(actor, CloseReason::DESTROYED)),
            _ => (("P7", is_open && has_controller), server.possess(actor)),
        };
        match self.accepted_on(callee, verdict, result)?.and(callee.address) {
            None => {}
            Some(address) if step.call == GameCall::Close => {
                self.model.closed(address, actor.object(), CloseReason::DESTROYED);
            }
            Some(address) => self.model.possessed(address, actor.object()),
        }
        Ok(())
    }

    fn act_on_object(&mut self, callee: Callee, object: NetGuid, step: &GameStep) -> Checked {
        let Callee { server: index, id, address } = callee;
        let Actor { is_alive, reach, .. } = self.model.actors[index.0][object];
        let can_show =
            ("P14", is_alive && reach != Reach::OneClient && self.has_controller(callee));
        let (serial, number) = (self.next_serial() as i32, usize::from(step.number));
        let server = &mut self.hosts[index.0].server;
        match step.call {
            GameCall::Destroy => {
                let result = server.destroy(object);
                if self.accepted(("P14", is_alive), false, result)?.is_some() {
                    self.model.destroyed(index, object);
                }
            }
            GameCall::Show => {
                let result = server.show(object, id);
                if let Some((handle, address)) =
                    self.accepted(can_show, false, result)?.zip(address)
                {
                    require_eq!(
                        "P14",
                        "the handle",
                        (id, object),
                        (handle.connection(), handle.object())
                    );
                    self.model.shown(address, object);
                    self.model.session(address).handles.insert(object, handle);
                }
            }
            GameCall::Hide => {
                let result = server.hide(object, id);
                if let Some(address) = self.accepted(can_show, false, result)?.and(address) {
                    self.model.closed(address, object, CloseReason::RELEVANCY);
                }
            }
            GameCall::SetHealth => self.set(index, object, "Health", serial.into())?,
            GameCall::SetArmour => self.set(index, object, "Armour", (number as i32 & 1).into())?,
            GameCall::SetMotto => {
                let text = format!("{serial:界<length$}", length = number.min(900));
                self.set(index, object, "Motto", text.as_str().into())?;
            }
            _ => {
                let friend = self.spawned(index, number, |_| true).unwrap_or(object);
                self.set(index, object, "Friend", friend.into())?;
            }
        }
        Ok(())
    }

    pub(super) fn set(
        &mut self,
        index: ServerIndex,
        object: NetGuid,
        name: &str,
        value: Value,
    ) -> Checked {
        let Actor { is_alive, kind, .. } = self.model.actors[index.0][object];
        let key = if name == "Armour" { PropertyKey::Handle(Handle(31)) } else { name.into() };
        let result = self.hosts[index.0].server.set(object, key, value.clone());
        if self.accepted(("P12", is_alive && kind == Kind::Hero), false, result)?.is_some() {
            self.model.set(index, object, name, value);
        }
        self.check_values(index, object)
    }

    /// Checks what a server says of an actor.
    pub(super) fn check_values(&self, index: ServerIndex, object: NetGuid) -> Checked {
        let (server, actor) = (&self.hosts[index.0].server, &self.model.actors[index.0][object]);
        let is_hero = server.class(object).is_ok_and(|class| class.name() == "Hero_C");
        require_eq!(
            "P12",
            "{object} to be a hero:",
            actor.is_alive && actor.kind == Kind::Hero,
            is_hero
        );
        for name in GAME_PROPERTIES {
            let value = actor.values.get(name).filter(|_| actor.is_alive);
            require_eq!("P12", "{name} of {object} to be", value, server.get(object, name));
        }
        Ok(())
    }
}
