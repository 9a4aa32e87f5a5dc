//! The calls that the player layer passes on to the endpoint below it.

use std::collections::BTreeSet;

use uewire_proto::CallError;
use uewire_proto::codec::Side;
use uewire_proto::codec::message::{ControlMessage, Extra, Message, Welcome};
use uewire_proto::player::{ActorId, PlayerError, Spawn};
use uewire_sim::report::{Checked, require, require_eq};
use uewire_sim::scenario::{Call, Handle, TravelKind};

use super::handles::Callee;
use super::{Game, Guest, Host, SERVERS};
use crate::model::player::{HERO, Question, Reach, ServerIndex, Session};
use crate::model::{Cause, Destination, Mask};
use crate::tables::rows::travel::{Input, State};
use crate::world::arguments::{game_message, other_timers, pacing_of};
use crate::world::checks::check_call;

/// A send that is pushed back has still found its connection.
fn unless_full(result: Result<(), CallError>) -> Result<(), CallError> {
    if result == Err(CallError::Full) { Ok(()) } else { result }
}

impl Game {
    /// Says yes to every open question, and returns whether there was one.
    pub(super) fn answer_all(&mut self) -> Checked<bool> {
        let asking = self.model.sessions.iter().filter(|(_, session)| session.question.is_some());
        let callees = Vec::from_iter(asking.filter_map(|(&address, session)| {
            Some(Callee { server: session.server, id: session.id?, address: Some(address) })
        }));
        let is_asking = |&index: &usize| {
            let travel = &self.guests[index].traveller.travel;
            travel.is_loading() || travel.next == Some(Destination::Unresolved)
        };
        let clients = Vec::from_iter((0..self.guests.len()).filter(is_asking));
        callees.iter().try_for_each(|&callee| self.server_call(callee, Call::Yes))?;
        clients.iter().try_for_each(|&index| self.client_call(index, Handle::Live, Call::Yes))?;
        Ok(!(callees.is_empty() && clients.is_empty()))
    }

    pub(super) fn server_call(&mut self, callee: Callee, call: Call) -> Checked {
        let (id, profile) = (callee.id, self.profile());
        let is_open = self.session(callee).is_some_and(Session::is_open);
        let question = self.session(callee).and_then(|session| session.question);
        let call = match (call, question) {
            // A game is played in clear.
            (Call::Yes | Call::Encrypt, Some(Question::Hello)) => Call::AcceptHello,
            (Call::Yes, Some(Question::Login)) => Call::AcceptLogin,
            (Call::Yes, Some(Question::Join)) => Call::AcceptJoin,
            (Call::Yes, Some(Question::Beacon)) => Call::AcceptBeacon,
            _ => call,
        };
        self.outside
            .story
            .tell(|| format!("      server {}, {id}, calls {call:?}", callee.server.0));
        let Host { server, map, .. } = &mut self.hosts[callee.server.0];
        let welcome = Welcome::new(&format!("{map}?game=Duel"), "");
        let asks = |it: Question| question == Some(it);
        let (rule, is_allowed, result) = match call {
            Call::AcceptHello => ("S4", asks(Question::Hello), server.accept_hello(id)),
            Call::Encrypt => ("S4", false, server.encrypt(id, Mask)),
            Call::Upgrade => ("S4", asks(Question::Hello), server.upgrade(id)),
            Call::AcceptLogin => ("S4", asks(Question::Login), server.accept_login(id, welcome)),
            Call::AcceptLoginBadly => {
                ("S4", asks(Question::Login), server.accept_login(id, Welcome::new("a//b", "")))
            }
            Call::AcceptLoginWithExtraField => {
                let mut extra =
                    ControlMessage::new(Message::Welcome(welcome.clone()), &profile).extra;
                extra.push(Extra::U8(0));
                ("S4", false, server.accept_login_with(id, welcome, extra))
            }
            Call::AcceptJoin => ("S4", asks(Question::Join), server.accept_join(id)),
            Call::AcceptBeacon => {
                let result = server.accept_beacon(id, &Spawn::new(HERO));
                let result = result.map_err(|error| {
                    if let PlayerError::Call(it) = error { it } else { CallError::TooLarge }
                });
                ("S4", asks(Question::Beacon), result)
            }
            Call::Refuse => ("S4", is_open, server.refuse(id, "No.")),
            Call::Close => ("E4", is_open, server.disconnect(id)),
            Call::SendMessage => {
                let message = game_message(profile, Side::Server).0;
                ("E1", is_open, unless_full(server.send_message(id, &message)))
            }
            Call::PaceSlowly | Call::PaceQuickly | Call::StopPacing => {
                self.is_retuned = true;
                ("Q4", is_open, server.set_pacing(id, pacing_of(call)))
            }
            Call::SetTimers => {
                // The waits of these timers are short.
                (self.is_retuned, self.model.may_time_out) = (true, true);
                (
                    "E3",
                    is_open,
                    server.set_timers(id, other_timers(server.server().config().common.timers)),
                )
            }
            _ => return self.act(callee, call),
        };
        if let Some(session) = self.session_mut(callee).filter(|_| result.is_ok()) {
            session.question.take_if(|_| rule == "S4");
            session.is_ending |= matches!(call, Call::Upgrade | Call::Refuse | Call::Close);
        }
        check_call(call, (rule, is_allowed, result))
    }

    /// Makes the call if it is one that changes no single connection.
    fn act(&mut self, callee: Callee, call: Call) -> Checked {
        let host = &mut self.hosts[callee.server.0];
        match call {
            Call::CloseAll => host.server.disconnect_all(),
            Call::SetMap => {
                host.map = "/Game/Elsewhere".into();
                host.server.set_map(&host.map);
            }
            Call::BeginMapChange => self.begin_map_change(callee.server, true),
            Call::FinishMapChange => return self.finish_map_change(callee.server),
            Call::Inspect => return self.inspect(callee),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn begin_map_change(&mut self, server: ServerIndex, is_seamless: bool) {
        let map = format!("/Game/Map{}", self.next_serial());
        self.hosts[server.0].server.begin_map_change(&map, is_seamless);
        self.hosts[server.0].next_map = Some(map);
    }

    pub(super) fn finish_map_change(&mut self, server: ServerIndex) -> Checked {
        let Host { server, map, next_map, .. } = &mut self.hosts[server.0];
        let is_under_way = next_map.take().map(|next| *map = next).is_some();
        check_call(Call::FinishMapChange, ("S12", is_under_way, server.finish_map_change()))
    }

    /// Checks what a server says of a player, and of all its actors.
    pub(super) fn inspect(&self, callee: Callee) -> Checked {
        let (server, id) = (&self.hosts[callee.server.0].server, callee.id);
        let session = self.session(callee);
        let controller = session.filter(|it| it.has_controller()).and_then(|it| it.controller);
        require_eq!("P1", "the controller", controller, server.controller(id).map(ActorId::object));
        require_eq!(
            "P16",
            "the PlayerState",
            session.and_then(|it| it.player_state),
            server.player_state(id)
        );
        let players = self
            .model
            .sessions
            .values()
            .filter(|it| it.server == callee.server && it.has_controller());
        let controllers = BTreeSet::from_iter(server.controllers().map(ActorId::object));
        require_eq!(
            "P1",
            "the controllers",
            BTreeSet::from_iter(players.flat_map(|it| it.controller)),
            controllers
        );
        for (object, actor) in self.model.actors[callee.server.0].iter() {
            self.check_values(callee.server, object)?;
            // A shared actor opens in its turn.
            let is_in_sight = session.is_some_and(|session| session.sight.contains(&object));
            let is_right = match server.actor(id, object) {
                Some(_) => is_in_sight,
                None => !is_in_sight || actor.reach != Reach::OneClient,
            };
            require!(
                "P14",
                is_right,
                "{object} to be open just while it is in sight",
                "the opposite"
            );
        }
        Ok(())
    }

    pub(super) fn client_call(&mut self, index: usize, handle: Handle, call: Call) -> Checked {
        let other = (index + 1) % self.guests.len();
        let foreign = if other == index { Default::default() } else { self.guests[other].asked };
        let profile = self.profile();
        let Guest { client, traveller, asked, address, .. } = &mut self.guests[index];

        let (travel, env) = (&mut traveller.travel, &mut self.outside.env);
        let call = if call == Call::Yes && travel.is_loading() { Call::MapLoaded } else { call };
        self.outside.story.tell(|| format!("      client {index} calls {call:?}"));
        let (id, is_latest) = asked.id_for(call, handle, foreign);
        let session = self.model.sessions.entry(*address).or_default();
        let is_open = session.url.is_some() && !session.has_ended_on_client;
        let (rule, is_allowed, result) = match call {
            Call::MapLoaded | Call::OldMapLoaded => {
                if is_latest && travel.state == State::Seamless {
                    session.loaded_seamlessly(travel.target.map());
                }
                ("T6", is_latest && travel.step(Input::MapLoaded, None, env), client.map_loaded(id))
            }
            Call::MapFailed => {
                let cause = Some(Cause::Load("missing".into()));
                (
                    "T7",
                    is_latest && travel.step(Input::MapFailed, cause, env),
                    client.map_failed(id, "missing"),
                )
            }
            Call::Yes | Call::Unresolved => {
                let hosts = ["first.example", "second.example"];
                let server = hosts.iter().position(|&host| host == travel.target.host());
                let server = server.filter(|_| call == Call::Yes).map(|index| SERVERS[index]);
                ("T10", is_latest && travel.resolved(server, env), client.resolved(id, server))
            }
            // No client of a game is asked for a key, or for its Login.
            Call::Encrypt => ("K4", false, client.encrypt(id, Mask)),
            Call::Login => ("K2", false, client.login(id, Message::Join.into())),
            Call::Close => {
                travel.close(env);
                client.close();
                return Ok(());
            }
            Call::Connect => {
                travel.request(&SERVERS[0].to_string(), TravelKind::Absolute, None);
                client.connect(SERVERS[0]);
                return Ok(());
            }
            Call::SendMessage => (
                "E1",
                is_open,
                unless_full(client.send_message(&game_message(profile, Side::Client).0)),
            ),
            Call::PaceSlowly | Call::PaceQuickly | Call::StopPacing => {
                self.is_retuned = true;
                ("Q4", is_open, client.set_pacing(pacing_of(call)))
            }
            Call::SetTimers => {
                (self.is_retuned, self.model.may_time_out) = (true, true);
                (
                    "E3",
                    is_open,
                    client.set_timers(other_timers(client.client().config().common.timers)),
                )
            }
            _ => return Ok(()),
        };
        check_call(call, (if is_latest { rule } else { "T8" }, is_allowed, result))
    }
}
