//! The calls of the server's application, each made on the endpoint and on its model.

use std::sync::LazyLock;
use std::time::Duration;

use uewire_proto::codec::message::{ControlMessage, Extra, Message, Welcome};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::{Profile, Side};
use uewire_proto::{CallError, ConnectionId, EndReason, WholeBunch};
use uewire_sim::Network;
use uewire_sim::report::Checked;
use uewire_sim::scenario::{Call, Handle};

use super::ServerEnd;
use crate::model::{Env, LoginModel, Mask, Serial};
use crate::tables::rows::server_login::{Input, State};
use crate::world::arguments::{game_message, other_timers, pacing_of};
use crate::world::checks::{Verdict, check_call, check_connection, check_send, check_total_drops};
use crate::world::ledger::EndId;
use crate::world::surroundings::Surroundings;

/// The id of the first connection of another server.
static FOREIGN_ID: LazyLock<Option<ConnectionId>> = LazyLock::new(|| {
    let mut other = Network::pair(Profile::default(), u64::MAX).ok()?;
    other.run_for(Duration::ZERO);
    other.servers[0].events.first().map(|&(id, _)| id)
});

impl ServerEnd {
    /// The id that a call names, and the connection that it stands for. That is one that has not
    /// been made, if it stands for none.
    fn resolve(&self, serial: Serial, handle: Handle) -> Option<(ConnectionId, Serial)> {
        let id = match (handle, self.model.peers.get(&serial)) {
            (Handle::Live, Some(peer)) => return Some((peer.id?, serial)),
            (Handle::Live, None) => *self.ended.front()?,
            (Handle::Ended, _) => *self.ended.back()?,
            (Handle::Foreign, _) => return Some(((*FOREIGN_ID)?, self.model.next_serial)),
        };
        Some((id, self.model.find(|peer| peer.id == Some(id)).unwrap_or(self.model.next_serial)))
    }

    /// The call that lets a login go on, if it has asked for one.
    pub fn yes(&self, serial: Serial) -> Option<Call> {
        let LoginModel::Server(login) = &self.connection(serial)?.login else { return None };
        let can_encrypt = self.model.config.common.profile.handler_bits() > 0;
        match login.state {
            State::JudgeHello if login.has_token && can_encrypt => Some(Call::Encrypt),
            State::JudgeHello => Some(Call::AcceptHello),
            State::JudgeLogin => Some(Call::AcceptLogin),
            State::JudgeJoin => Some(Call::AcceptJoin),
            State::JudgeBeacon => Some(Call::AcceptBeacon),
            _ => None,
        }
    }

    pub fn send(
        &mut self,
        (serial, handle): (Serial, Handle),
        bunch: &WholeBunch,
        is_tracked: bool,
        outside: &mut Surroundings,
    ) -> Checked<Result<(), CallError>> {
        let Some((id, serial)) = self.resolve(serial, handle) else {
            return Ok(Err(CallError::Closed));
        };
        self.monitor.note_sent(bunch);
        let result = self.endpoint.with(|server| match is_tracked {
            true => server.send_tracked(id, bunch).map(Some),
            false => server.send(id, bunch).map(|()| None),
        });
        let connection = self.model.peers.get_mut(&serial).map(|peer| &mut peer.connection);
        check_send((EndId::Server(serial), connection), bunch, result, &mut outside.ledgers)
    }

    pub fn call(
        &mut self,
        serial: Serial,
        handle: Handle,
        call: Call,
        outside: &mut Surroundings,
    ) -> Checked {
        let Some((id, serial)) = self.resolve(serial, handle) else { return Ok(()) };
        outside.story.tell(|| format!("      server, {id}, calls {call:?}"));
        let Self { endpoint, model, .. } = self;
        let env = &mut outside.env;
        let connection = model.peers.get_mut(&serial).map(|peer| &mut peer.connection);
        let verdict = match call {
            Call::PaceSlowly | Call::PaceQuickly | Call::StopPacing => {
                let is_open = connection.is_some_and(|it| it.set_pacing(pacing_of(call)));
                ("Q4", is_open, endpoint.with(|server| server.set_pacing(id, pacing_of(call))))
            }
            Call::SetTimers => {
                let timers = other_timers(model.config.common.timers);
                let is_open = connection.is_some_and(|it| it.set_timers(timers, env.now));
                ("E3", is_open, endpoint.with(|server| server.set_timers(id, timers)))
            }
            Call::Close => {
                let was_open = connection.as_ref().is_some_and(|connection| connection.is_open());
                connection.into_iter().for_each(|it| it.close("E4", EndReason::Local, env));
                model.release_claims(env.now);
                ("E4", was_open, endpoint.with(|server| server.close(id)))
            }
            Call::SendMessage => {
                let (message, bunch) = game_message(model.config.common.profile, Side::Server);
                let result =
                    endpoint.with(|server| server.send_message(id, &message)).map(|()| None);
                let end = (EndId::Server(serial), connection);
                return check_send(end, &bunch, result, &mut outside.ledgers).map(drop);
            }
            Call::Inspect => {
                let server = &*endpoint;
                let drops = server.connection_drops(id);
                check_total_drops(server.drops(), drops)?;
                return check_connection(connection.as_deref(), server.info(id).as_ref(), drops);
            }
            Call::FinishMapChange => return self.finish_map_change(env),
            _ => match self.answer(id, serial, call, env) {
                Some(verdict) => verdict,
                None => {
                    self.act(call, env);
                    return Ok(());
                }
            },
        };
        check_call(call, verdict)
    }

    /// Makes the call if it is one that answers a login.
    fn answer(
        &mut self,
        id: ConnectionId,
        serial: Serial,
        call: Call,
        env: &mut Env,
    ) -> Option<Verdict> {
        let Self { endpoint, model, .. } = self;
        let profile = model.config.common.profile;
        let map =
            if call == Call::AcceptLoginBadly { "a//b".into() } else { format!("{}?x", model.map) };
        let welcome = || Welcome::new(&map, "");
        let (input, message, result) = match call {
            Call::AcceptHello => {
                (Input::AcceptHello, None, endpoint.with(|server| server.accept_hello(id)))
            }
            Call::Encrypt => {
                (Input::Encrypt, None, endpoint.with(|server| server.encrypt(id, Mask)))
            }
            Call::Upgrade => (Input::Upgrade, None, endpoint.with(|server| server.upgrade(id))),
            Call::AcceptJoin => {
                (Input::AcceptJoin, None, endpoint.with(|server| server.accept_join(id)))
            }
            Call::AcceptLogin | Call::AcceptLoginBadly => {
                let result = endpoint.with(|server| server.accept_login(id, welcome()));
                (Input::AcceptLogin, Some(Message::Welcome(welcome())), result)
            }
            // A Welcome that does not encode is refused, and leaves the login as it was.
            Call::AcceptLoginWithExtraField => {
                let mut extra = ControlMessage::new(Message::Welcome(welcome()), &profile).extra;
                extra.push(Extra::U8(0));
                let result =
                    endpoint.with(|server| server.accept_login_with(id, welcome(), extra.clone()));
                return Some(("S4", false, result));
            }
            Call::AcceptBeacon => {
                let guid = NetGuid(2);
                let result = endpoint.with(|server| server.accept_beacon(id, guid));
                (Input::AcceptBeacon, Some(Message::BeaconAssignGUID { guid }), result)
            }
            Call::Refuse => {
                let failure = Message::Failure { reason: "No.".into() };
                (Input::Refuse, Some(failure), endpoint.with(|server| server.refuse(id, "No.")))
            }
            _ => return None,
        };
        let message = message.map(|body| ControlMessage::new(body, &profile));
        Some(("S4", model.call(serial, input, message.as_ref(), env), result))
    }

    /// Makes the call if it is one that names no connection and cannot fail.
    pub fn act(&mut self, call: Call, env: &mut Env) {
        match call {
            Call::CloseAll => {
                self.endpoint.with(|server| server.close_all());
                self.model.close_all("E4", &EndReason::Local, env);
            }
            Call::SetMap => {
                self.model.map = "Annex".into();
                self.endpoint.with(|server| server.set_map(&self.model.map));
            }
            Call::BeginMapChange => self.begin_map_change(true),
            _ => {}
        }
    }

    pub fn set_accepting(&mut self, is_accepting: bool) {
        self.endpoint.with(|server| server.set_accepting(is_accepting));
        self.model.is_accepting = is_accepting;
    }

    pub fn begin_map_change(&mut self, is_seamless: bool) {
        self.map_changes += 1;
        let map = format!("Map{}", self.map_changes);
        self.endpoint.with(|server| server.begin_map_change(&map, is_seamless));
        self.model.map_change = Some((map, is_seamless));
    }

    pub fn finish_map_change(&mut self, env: &mut Env) -> Checked {
        let is_under_way = self.model.map_change.is_some();
        self.model.finish_map_change(env);
        let result = self.endpoint.with(|server| server.finish_map_change());
        check_call(Call::FinishMapChange, ("S12", is_under_way, result))
    }
}
