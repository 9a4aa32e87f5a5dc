//! The calls by which either end of a game sends: RPCs, exports, orders and plain bunches.

use uewire_proto::WholeBunch;
use uewire_proto::codec::actor::{ControllerRpc, FieldBound, ObjectRef};
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::message::{ControlMessage, Message};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::value::Text;
use uewire_proto::codec::{Context, Side};
use uewire_proto::player::{PlayerConfig, PlayerError, TravelOrder};
use uewire_sim::report::{Checked, require, require_eq};
use uewire_sim::scenario::{GameCall, GameStep, TravelKind};

use super::Game;
use super::content::{Ping, archetype, is_path, voice_bunch};
use super::handles::Callee;
use crate::model::player::{
    BOUND, Kind, Notice, Question, Reach, RpcSerial, SentRpc, Session, VOICE,
};
use crate::model::travel_type;

/// The bound under which an actor takes the game's RPC. A PlayerState does not take it.
fn bound_of(kind: Kind, config: &PlayerConfig) -> Option<FieldBound> {
    match kind {
        Kind::Hero | Kind::Unknown => Some(BOUND),
        Kind::PlayerState => None,
        Kind::Controller => {
            let stock = || config.schema.class("PlayerController")?.bound();
            config.rpcs.map(|table| table.bound).or_else(stock)
        }
    }
}

impl SentRpc {
    fn new(sender: Side, object: NetGuid, call: GameCall) -> Self {
        let is_reliable = call != GameCall::UnreliableRpc;
        let is_subobjects = call == GameCall::SubobjectRpc;
        Self { sender, object, is_subobjects, is_reliable, names: None, is_owed: is_reliable }
    }
}

impl Session {
    fn note_rpc(&mut self, serial: RpcSerial, rpc: SentRpc, call: GameCall) {
        if call == GameCall::TwoRpcs {
            self.rpcs.note_sent(RpcSerial(serial.0 + 1), rpc.clone());
        }
        self.rpcs.note_sent(serial, rpc);
    }
}

impl Game {
    /// The number of an RPC. The next is left for a second one in the same block.
    fn next_rpc(&mut self) -> RpcSerial {
        self.next_serial();
        RpcSerial(self.next_serial() - 1)
    }

    pub(super) fn send_to_client(&mut self, callee: Callee, step: &GameStep) -> Checked {
        let (id, is_player) = (callee.id, self.is_player(callee));
        let text = format!("Because of №{}", self.next_serial());
        let server = &mut self.hosts[callee.server.0].server;
        let (rule, notice, result) = match step.call {
            GameCall::Order => {
                let mut order = TravelOrder::to_map(&step.url, step.how == TravelKind::Seamless);
                order.how = travel_type(step.how);
                let result = server.travel(id, &order);
                ("P8", Notice::Travel(order), result)
            }
            GameCall::ReturnToMenu => {
                let reason = Some(Text::new(&text));
                let rpc = ControllerRpc::ClientReturnToMainMenuWithTextReason { reason };
                ("P10", Notice::ReturnToMenu(text), server.call_controller(id, &rpc))
            }
            GameCall::Kick => ("P10", Notice::Kicked(text.clone()), server.kick(id, &text)),
            GameCall::NewSubobject => {
                let result = server.new_subobject(id);
                let object =
                    self.accepted_on(callee, ("P2", self.has_controller(callee)), result)?;
                return object
                    .map_or(Ok(()), |it| self.model.actors[callee.server.0].check_new_id(it));
            }
            GameCall::Export => return self.export(callee, archetype(step.number).1),
            GameCall::SendBunch | GameCall::SendTracked => {
                return self.send_bunch(callee, step.call);
            }
            _ => return self.call_client(callee, step),
        };
        if self.accepted_on(callee, (rule, is_player), result)?.is_some()
            && let Some(session) = self.session_mut(callee)
        {
            session.is_ending |= step.call == GameCall::Kick;
            session.notices.push_back(notice);
        }
        Ok(())
    }

    fn export(&mut self, callee: Callee, path: String) -> Checked {
        let result = self.hosts[callee.server.0].server.export(callee.id, &path);
        let verdict =
            if is_path(&path) { ("P2", self.has_controller(callee)) } else { ("P3", false) };
        let object = self.accepted_on(callee, verdict, result)?;
        let Some(object) = object else { return Ok(()) };
        let map = self.hosts[callee.server.0].server.package_map(callee.id);
        let known = map.and_then(|map| map.path(&ObjectRef::new(object)));
        require_eq!("P2", "the path", Some(&path), known.as_ref());
        let Some(session) = self.session_mut(callee) else { return Ok(()) };
        let is_one_to_one = session.exports.iter().all(|it| (it.0 == object) == (it.1 == path));
        require!("P2", is_one_to_one && object.0 % 2 == 1, "one odd id for {path}", "{object}");
        session.exports.push((object, path));
        Ok(())
    }

    fn send_bunch(&mut self, callee: Callee, call: GameCall) -> Checked {
        let serial = self.next_rpc();
        let (server, bunch) = (&mut self.hosts[callee.server.0].server, voice_bunch(serial));
        let result = match call {
            GameCall::SendTracked => server.send_tracked(callee.id, &bunch).map(Some),
            _ => server.send_bunch(callee.id, &bunch).map(|()| None),
        };
        // The model of the transport judges which stages of a login take a bunch.
        let session = self.session(callee);
        let is_sound = session.is_some_and(|it| it.is_open() && (it.has_joined || result.is_ok()));
        if let Some(receipt) =
            self.accepted_on(callee, ("P6", is_sound), result.map_err(Into::into))?
            && let Some(session) = self.session_mut(callee)
        {
            session.server_receipts.extend(receipt);
            session.rpcs.note_sent(serial, SentRpc::new(Side::Server, VOICE, call));
        }
        Ok(())
    }

    fn call_client(&mut self, callee: Callee, step: &GameStep) -> Checked {
        let Some((actor, is_open)) = self.actor_handle(callee, step)? else { return Ok(()) };
        let actors = &self.model.actors[callee.server.0];
        let kind = actors.get(actor.object()).map_or(Kind::Hero, |actor| actor.kind);
        // The number counts back from the latest export, and with 0 the RPC names none.
        let exports = self.session(callee).map_or(&[][..], |session| &session.exports);
        let back = usize::from(step.number).checked_sub(1);
        let names = back.and_then(|back| exports.iter().rev().cycle().nth(back)).cloned();
        let serial = self.next_rpc();
        let cx = Context::new(self.profile(), Side::Server);
        let ping = Ping::new(serial, names.as_ref().map(|it| it.0), &cx);
        let server = &mut self.hosts[callee.server.0].server;
        let result = match (step.call, bound_of(kind, server.config())) {
            (GameCall::NamedRpc, _) => server.call_named(actor, "Ping", ping.values),
            (_, None) => return Ok(()),
            (GameCall::Rpc, _) => server.call(actor, &ping.field),
            (GameCall::ClosingRpc, Some(bound)) => {
                server.close_with(actor, ping.blocks(step.call, bound), CloseReason::DESTROYED)
            }
            (_, Some(bound)) => server.send(
                actor,
                ping.blocks(step.call, bound),
                step.call != GameCall::UnreliableRpc,
            ),
        };
        let is_sound = is_open && (step.call != GameCall::NamedRpc || kind == Kind::Hero);
        if self.accepted_on(callee, ("P4", is_sound), result)?.is_some()
            && let Some(session) = self.session_mut(callee)
        {
            let rpc = SentRpc { names, ..SentRpc::new(Side::Server, actor.object(), step.call) };
            session.note_rpc(serial, rpc, step.call);
            if let Some(address) = callee.address.filter(|_| step.call == GameCall::ClosingRpc) {
                self.model.closed(address, actor.object(), CloseReason::DESTROYED);
            }
        }
        Ok(())
    }

    pub(super) fn play_client(&mut self, index: usize, step: &GameStep) -> Checked {
        let serial = self.next_rpc();
        let address = self.guests[index].address;
        let Some(session) = self.model.sessions.get(&address) else { return Ok(()) };
        let has_sent_join = session.has_joined || session.question == Some(Question::Join);
        let is_in_game = has_sent_join && !session.has_ended_on_client;
        let client = &mut self.guests[index].client;
        let (result, rpc) = match step.call {
            GameCall::JoinAgain if has_sent_join && !self.model.has_beacons => {
                let result = client.send_message(&ControlMessage::from(Message::Join));
                return self
                    .accepted(("P1", is_in_game), false, result.map_err(Into::into))
                    .map(drop);
            }
            GameCall::JoinAgain => return Ok(()),
            GameCall::SendBunch => {
                (client.send_bunch(&voice_bunch(serial)).map(|()| None), step.call)
            }
            GameCall::SendTracked => {
                (client.send_tracked(&voice_bunch(serial)).map(Some), step.call)
            }
            _ => return self.call_server(index, step, serial),
        };
        let is_sound = is_in_game || (result.is_ok() && !session.has_ended_on_client);
        if let Some(receipt) = self.accepted(("P6", is_sound), false, result.map_err(Into::into))? {
            let session = self.model.session(address);
            session.client_receipts.extend(receipt);
            session.rpcs.note_sent(serial, SentRpc::new(Side::Client, VOICE, rpc));
        }
        Ok(())
    }

    fn call_server(&mut self, index: usize, step: &GameStep, serial: RpcSerial) -> Checked {
        let address = self.guests[index].address;
        let session: &Session = &self.model.sessions[&address];
        let is_known = |object: NetGuid| {
            session.handles.contains_key(&object) || session.view.channels.contains_key(&object)
        };
        let object = self.subject(session, step, is_known);
        let Some(object) = object.filter(|it| !session.abandoned.contains(it)) else {
            return Ok(());
        };
        let actor = &self.model.actors[session.server.0][object];
        let ping = Ping::new(serial, None, &Context::new(self.profile(), Side::Client));
        let is_open = session.view.open.contains_key(&object);
        let client = &mut self.guests[index].client;
        let is_hero = client.class(object).is_some_and(|class| class.name() == "Hero_C");
        require_eq!("P6", "{object} to be a hero:", is_open && actor.kind == Kind::Hero, is_hero);
        let result = match (step.call, bound_of(actor.kind, client.config())) {
            (GameCall::SetClass, _) => {
                let stock = if actor.kind == Kind::Hero { "Hero_C" } else { "Pawn" };
                let name = if matches!(actor.kind, Kind::Hero | Kind::Unknown) {
                    stock
                } else {
                    "Missing"
                };
                let is_sound = is_open && client.config().schema.class(name).is_some();
                let result = client.set_class(object, name);
                return self.accepted(("P6", is_sound), false, result).map(drop);
            }
            (GameCall::Close | GameCall::UnreliableClose, _) => {
                // The layer does not know of this close, so it would take a later opening for a second one.
                let channel = session
                    .view
                    .channels
                    .get(&object)
                    .filter(|_| is_open && actor.reach == Reach::OneClient);
                let is_current = !self.pause.events && !session.closes.contains_key(&object);
                let close = channel.filter(|_| is_current && session.controller != Some(object));
                let Some(&channel) = close else { return Ok(()) };
                let mut close = WholeBunch::closing(channel, CloseReason::DESTROYED);
                close.reliable = step.call == GameCall::Close;
                if client.send_bunch(&close).is_ok() {
                    let session = self.model.session(address);
                    session.abandoned.insert(object);
                    session
                        .closed_unreliably
                        .extend((!close.reliable).then_some((object, channel)));
                }
                return Ok(());
            }
            (GameCall::NamedRpc, _) => client.call_named(object, "Ping", ping.values),
            (_, None) => return Ok(()),
            (GameCall::Rpc, _) => client.call(object, &ping.field),
            (_, Some(bound)) => client.send(
                object,
                ping.blocks(step.call, bound),
                step.call != GameCall::UnreliableRpc,
            ),
        };
        // The close of the actor or of the connection may be among the events that wait.
        let has_closed = session.closes.contains_key(&object);
        let is_overtaken = self.pause.events && result == Err(PlayerError::NotOpen);
        let is_sound = is_open && (step.call != GameCall::NamedRpc || is_hero) && !is_overtaken;
        let mut rpc = SentRpc::new(Side::Client, object, step.call);
        rpc.is_owed &= !has_closed && (actor.is_owned || session.pawn() == Some(object));
        if self.accepted(("P4", is_sound), false, result)?.is_some() {
            self.model.session(address).note_rpc(serial, rpc, step.call);
        }
        Ok(())
    }
}
