//! The applications' calls, each made on an endpoint and on its model.

use std::num::NonZeroU32;
use std::time::Duration;

use uewire_proto::codec::Side;
use uewire_proto::codec::message::{ControlMessage, Login, Message, Welcome};
use uewire_proto::codec::url::TravelType;
use uewire_proto::{CallError, ConnectionId, EndReason, Pacing, Timers};

use super::{EndId, Player, World};
use crate::model::{Cause, Destination, LoginModel, Mask, Serial};
use crate::tables::rows::{client_login, server_login, travel};
use uewire_sim::Network;
use uewire_sim::report::{Checked, require};
use uewire_sim::scenario::steps::How;
use uewire_sim::scenario::{Call, End};

/// Nothing falls due at once with these, since the waits that go on running are made longer.
fn other_timers(mut timers: Timers) -> Timers {
    timers.keep_alive = Duration::from_millis(2300);
    timers.silence += Duration::from_secs(4);
    timers.stage = Duration::from_secs(7);
    timers.join = Duration::from_secs(11);
    timers
}

/// The pacing that a call asks for, if it is such a call.
fn pacing_of(call: Call) -> Option<Pacing> {
    match call {
        Call::PaceSlowly => NonZeroU32::new(2500).map(Pacing::Rate),
        Call::PaceQuickly => NonZeroU32::new(400_000).map(Pacing::Rate),
        Call::StopPacing => Some(Pacing::Off),
        _ => None,
    }
}

fn check_result(
    rule: &'static str,
    call: Call,
    is_allowed: bool,
    result: Result<(), CallError>,
) -> Checked {
    let verdict = if is_allowed { "succeed" } else { "fail" };
    require!(rule, result.is_ok() == is_allowed, "{call:?} to {verdict}", "{result:?}");
    Ok(())
}

impl World {
    pub(super) fn travel(&mut self, index: usize, url: &str, how: How) {
        let Player { client, model, .. } = &mut self.players[index];
        let travel_type = match how {
            How::Absolute => TravelType::Absolute,
            How::Partial => TravelType::Partial,
            How::Relative | How::Seamless => TravelType::Relative,
        };
        model.request(url, travel_type, how == How::Seamless);
        client.with(|client| match how {
            How::Seamless => client.travel_seamlessly(url),
            _ => client.travel(url, travel_type),
        });
    }

    pub(super) fn hold(&mut self, index: usize, load: bool, completion: bool) {
        let Player { client, model, .. } = &mut self.players[index];
        client.with(|client| client.hold_load(load));
        client.with(|client| client.hold_completion(completion));
        model.holds_load = load;
        model.holds_completion = completion;
    }

    /// Begins a map change, or finishes the one under way.
    pub(super) fn change_map(&mut self, is_seamless: bool) -> Checked {
        if self.model.map_change.is_some() {
            self.model.finish_map_change(&mut self.env);
            let result = self.server.with(|server| server.finish_map_change());
            require!("S12", result.is_ok(), "the map change to finish", "{result:?}");
        } else {
            self.map_changes += 1;
            let map = format!("Map{}", self.map_changes);
            self.server.with(|server| server.begin_map_change(&map, is_seamless));
            self.model.map_change = Some((map, is_seamless));
        }
        Ok(())
    }

    /// The end that a step names. At the server that is the latest connection, if the client has none.
    pub(super) fn end_of(&self, side: Side, client: u8) -> Option<EndId> {
        let index = self.player(client);
        let latest = || self.model.next_serial.0.checked_sub(1).map(Serial);
        match side {
            Side::Client => Some(EndId::Client(index, self.players[index].model.serial)),
            Side::Server => {
                self.model.at(self.players[index].address).or_else(latest).map(EndId::Server)
            }
        }
    }

    /// The server's name for a connection, or for one that has gone if this one has.
    pub(super) fn id_of(&self, serial: Serial) -> Option<ConnectionId> {
        self.model.peers.get(&serial).map_or(self.gone, |peer| peer.id)
    }

    /// Says yes to every open question, and returns whether there was one.
    pub(super) fn answer_all(&mut self) -> Checked<bool> {
        let servers = self.model.peers.keys().map(|&serial| EndId::Server(serial));
        let clients = self.players.iter().enumerate();
        let ends = servers.chain(clients.map(|(index, it)| EndId::Client(index, it.model.serial)));
        let answers: Vec<_> = ends.filter_map(|end| Some((end, self.yes(end)?))).collect();
        answers.iter().try_for_each(|&(end, call)| self.call_on(end, call))?;
        Ok(!answers.is_empty())
    }

    /// The call that lets an end's login go on, if it has asked for one.
    fn yes(&self, end: EndId) -> Option<Call> {
        use {
            client_login::State as Client, server_login::State as Server, travel::State as Travel,
        };
        let can_encrypt = self.profile.handler_bits() > 0;
        let model = match end {
            EndId::Client(index, _) => &self.players[index].model,
            EndId::Server(serial) => {
                let LoginModel::Server(login) = &self.model.peers.get(&serial)?.connection.login
                else {
                    return None;
                };
                return match login.state {
                    Server::JudgeHello if login.has_token && can_encrypt => Some(Call::Encrypt),
                    Server::JudgeHello => Some(Call::AcceptHello),
                    Server::JudgeLogin => Some(Call::AcceptLogin),
                    Server::JudgeJoin => Some(Call::AcceptJoin),
                    _ => None,
                };
            }
        };
        let login = match model.connection().map(|connection| &connection.login) {
            Some(LoginModel::Client(login)) => Some(login.state),
            _ => None,
        };
        match (login, model.state) {
            _ if model.next == Some(Destination::Unresolved) => Some(Call::Yes),
            (Some(Client::NeedKey), _) => {
                Some(if can_encrypt { Call::Encrypt } else { Call::Close })
            }
            (Some(Client::NeedLogin), _) => Some(Call::Login),
            (
                _,
                Travel::LoadingLocal | Travel::FallingBack | Travel::Loading | Travel::Seamless,
            ) => Some(Call::MapLoaded),
            _ => None,
        }
    }

    pub(super) fn call(&mut self, End(side, client): End, call: Call) -> Checked {
        // An answer needs the id that came with its question.
        if std::mem::take(&mut self.pause.events) {
            self.settle()?;
        }
        let Some(end) = self.end_of(side, client) else { return Ok(()) };
        let call = if call == Call::Yes { self.yes(end) } else { Some(call) };
        call.map_or(Ok(()), |call| self.call_on(end, call))
    }

    fn call_on(&mut self, end: EndId, call: Call) -> Checked {
        match end {
            EndId::Server(serial) => self.server_call(serial, call),
            EndId::Client(index, _) => self.client_call(index, call),
        }
    }

    fn server_call(&mut self, serial: Serial, call: Call) -> Checked {
        use server_login::Input;
        let Some(id) = self.id_of(serial) else { return Ok(()) };
        self.story.tell(|| format!("      server, {id}, calls {call:?}"));
        let Self { server, model, env, profile, .. } = self;
        let mut connection = model.peers.get_mut(&serial).map(|peer| &mut peer.connection);
        if let Some(pacing) = pacing_of(call) {
            let is_open = connection.is_some_and(|it| it.set_pacing(pacing));
            return check_result("Q4", call, is_open, server.with(|it| it.set_pacing(id, pacing)));
        }
        let (input, message, result) = match call {
            Call::AcceptHello => (Input::AcceptHello, None, server.with(|it| it.accept_hello(id))),
            Call::Encrypt => (Input::Encrypt, None, server.with(|it| it.encrypt(id, Mask))),
            Call::Upgrade => (Input::Upgrade, None, server.with(|it| it.upgrade(id))),
            Call::AcceptJoin => (Input::AcceptJoin, None, server.with(|it| it.accept_join(id))),
            Call::AcceptLogin | Call::AcceptLoginBadly => {
                let map = if call == Call::AcceptLogin {
                    format!("{}?x", model.map)
                } else {
                    "a//b".into()
                };
                let result = server.with(|it| it.accept_login(id, Welcome::new(&map, "")));
                (Input::AcceptLogin, Some(Message::Welcome(Welcome::new(&map, ""))), result)
            }
            Call::Refuse => {
                let failure = Message::Failure { reason: "No.".into() };
                (Input::Refuse, Some(failure), server.with(|it| it.refuse(id, "No.")))
            }
            Call::Close => {
                let was_open = connection.as_ref().is_some_and(|connection| connection.is_open());
                connection.iter_mut().for_each(|it| it.close("E4", EndReason::Local, env));
                model.release_addresses(env.now);
                return check_result("E4", call, was_open, server.with(|it| it.close(id)));
            }
            Call::CloseAll => {
                server.with(|it| it.close_all());
                model.close_all("E4", &EndReason::Local, env);
                return Ok(());
            }
            Call::SetTimers => {
                let timers = other_timers(model.config.common.timers);
                let is_open = connection.is_some_and(|it| it.set_timers(timers, env.now));
                return check_result(
                    "E3",
                    call,
                    is_open,
                    server.with(|it| it.set_timers(id, timers)),
                );
            }
            _ => return Ok(()),
        };
        let message = message.map(|body| ControlMessage::new(body, profile));
        check_result("S4", call, model.call(serial, input, message.as_ref(), env), result)
    }

    pub(super) fn client_call(&mut self, index: usize, call: Call) -> Checked {
        use {client_login::Input as LoginInput, travel::Input as TravelInput};
        self.story.tell(|| format!("      client {index} calls {call:?}"));
        let Self { players, env, profile, .. } = self;
        let Player { client, model, asked, .. } = &mut players[index];
        if let Some(pacing) = pacing_of(call) {
            let is_open = model.connection_mut().is_some_and(|it| it.set_pacing(pacing));
            return check_result("Q4", call, is_open, client.with(|it| it.set_pacing(pacing)));
        }
        let (rule, is_allowed, result) = match call {
            Call::Encrypt => {
                ("K4", model.encrypt(env), client.with(|it| it.encrypt(asked.login, Mask)))
            }
            Call::Login => {
                let login =
                    ControlMessage::new(Message::Login(Login::new("?Own", profile)), profile);
                let connection = model.connection_mut();
                let is_allowed = connection
                    .is_some_and(|it| it.client_input(LoginInput::OwnLogin, Some(&login), env));
                ("K2", is_allowed, client.with(|it| it.login(asked.login, login.clone())))
            }
            Call::MapLoaded => {
                let is_allowed = model.travel(TravelInput::MapLoaded, None, env);
                ("T6", is_allowed, client.with(|it| it.map_loaded(asked.map)))
            }
            Call::MapFailed => {
                let cause = Some(Cause::Load("missing".into()));
                let is_allowed = model.travel(TravelInput::MapFailed, cause, env);
                ("T7", is_allowed, client.with(|it| it.map_failed(asked.map, "missing")))
            }
            Call::OldMapLoaded => ("T8", false, client.with(|it| it.map_loaded(asked.earlier_map))),
            Call::SetTimers => {
                let timers = other_timers(client.config().common.timers);
                let is_open =
                    model.connection_mut().is_some_and(|it| it.set_timers(timers, env.now));
                ("E3", is_open, client.with(|it| it.set_timers(timers)))
            }
            Call::Yes | Call::Unresolved => {
                let address = (call == Call::Yes).then_some(Network::SERVER);
                (
                    "T10",
                    model.resolved(address, env),
                    client.with(|it| it.resolved(asked.host, address)),
                )
            }
            Call::Close => {
                model.close(env);
                client.with(|it| it.close());
                ("T7", true, Ok(()))
            }
            _ => return Ok(()),
        };
        model.follow_up(env);
        check_result(rule, call, is_allowed, result)
    }
}
