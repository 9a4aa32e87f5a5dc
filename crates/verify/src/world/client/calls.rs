//! The calls of a client's application, each made on the endpoint and on its model.

use uewire_proto::codec::Side;
use uewire_proto::codec::message::{ControlMessage, Login, Message};
use uewire_proto::{CallError, WholeBunch};
use uewire_sim::Network;
use uewire_sim::report::Checked;
use uewire_sim::scenario::{Call, Handle, TravelKind};

use super::ClientEnd;
use crate::model::{Cause, Destination, LoginModel, Mask, travel_type};
use crate::tables::rows::{client_login, travel};
use crate::world::arguments::{game_message, other_timers, pacing_of};
use crate::world::checks::{check_call, check_send};
use crate::world::questions::Questions;
use crate::world::surroundings::Surroundings;

impl ClientEnd {
    pub fn travel(&mut self, url: &str, how: TravelKind) {
        self.model.travel.request(url, how, None);
        self.endpoint.with(|client| match how {
            TravelKind::Seamless => client.travel_seamlessly(url),
            _ => client.travel(url, travel_type(how)),
        });
    }

    pub fn hold(&mut self, load: bool, completion: bool) {
        self.endpoint.with(|client| client.hold_load(load));
        self.endpoint.with(|client| client.hold_completion(completion));
        self.model.travel.holds_load = load;
        self.model.travel.holds_completion = completion;
    }

    /// The call that lets its travel go on, if it has asked for one.
    pub fn yes(&self) -> Option<Call> {
        let login = match self.model.connection().map(|connection| &connection.login) {
            Some(LoginModel::Client(login)) => Some(login.state),
            _ => None,
        };
        let can_encrypt = self.endpoint.config().common.profile.handler_bits() > 0;
        match login {
            _ if self.model.travel.next == Some(Destination::Unresolved) => Some(Call::Yes),
            Some(client_login::State::NeedKey) if can_encrypt => Some(Call::Encrypt),
            Some(client_login::State::NeedKey) => Some(Call::Close),
            Some(client_login::State::NeedLogin) => Some(Call::Login),
            _ => self.model.travel.is_loading().then_some(Call::MapLoaded),
        }
    }

    pub fn send(
        &mut self,
        bunch: &WholeBunch,
        is_tracked: bool,
        outside: &mut Surroundings,
    ) -> Checked<Result<(), CallError>> {
        self.monitor.note_sent(bunch);
        let result = self.endpoint.with(|client| match is_tracked {
            true => client.send_tracked(bunch).map(Some),
            false => client.send(bunch).map(|()| None),
        });
        check_send((self.end(), self.model.connection_mut()), bunch, result, &mut outside.ledgers)
    }

    /// Makes a call. A foreign handle is taken from the questions that another client has asked.
    pub fn call(
        &mut self,
        handle: Handle,
        foreign: Questions,
        call: Call,
        outside: &mut Surroundings,
    ) -> Checked {
        // Left to chance, a wrong id would seldom meet the question that it could be taken to answer.
        if handle == Handle::Live && Questions::is_answer(call) {
            self.make_call(Handle::Ended, foreign, call, outside)?;
            self.make_call(Handle::Foreign, foreign, call, outside)?;
        }
        outside.story.tell(|| format!("      client {} calls {call:?}", self.index));
        self.make_call(handle, foreign, call, outside)
    }

    fn make_call(
        &mut self,
        handle: Handle,
        foreign: Questions,
        call: Call,
        outside: &mut Surroundings,
    ) -> Checked {
        let Self { endpoint, model, asked, .. } = self;
        let env = &mut outside.env;
        let profile = endpoint.config().common.profile;
        let (id, is_latest) = asked.id_for(call, handle, foreign);
        let (rule, is_allowed, result) = match call {
            Call::Encrypt => (
                "K4",
                is_latest && model.encrypt(env),
                endpoint.with(|client| client.encrypt(id, Mask)),
            ),
            Call::Login => {
                let login =
                    ControlMessage::new(Message::Login(Login::new("?Own", &profile)), &profile);
                let connection = model.connection_mut().filter(|_| is_latest);
                let input = client_login::Input::OwnLogin;
                let is_allowed =
                    connection.is_some_and(|it| it.client_input(input, Some(&login), env));
                ("K2", is_allowed, endpoint.with(|client| client.login(id, login.clone())))
            }
            Call::MapLoaded | Call::OldMapLoaded => {
                let is_allowed =
                    is_latest && model.travel.step(travel::Input::MapLoaded, None, env);
                ("T6", is_allowed, endpoint.with(|client| client.map_loaded(id)))
            }
            Call::MapFailed => {
                let cause = Some(Cause::Load("missing".into()));
                let is_allowed =
                    is_latest && model.travel.step(travel::Input::MapFailed, cause, env);
                ("T7", is_allowed, endpoint.with(|client| client.map_failed(id, "missing")))
            }
            Call::Yes | Call::Unresolved => {
                let address = (call == Call::Yes).then_some(Network::SERVER);
                let is_allowed = is_latest && model.travel.resolved(address, env);
                ("T10", is_allowed, endpoint.with(|client| client.resolved(id, address)))
            }
            _ => return self.act(call, outside),
        };
        model.follow_up(env);
        check_call(call, (if is_latest { rule } else { "T8" }, is_allowed, result))
    }

    /// Makes the call if it is one that names no travel.
    fn act(&mut self, call: Call, outside: &mut Surroundings) -> Checked {
        let end = self.end();
        let Self { endpoint, model, .. } = self;
        let env = &mut outside.env;
        let verdict = match call {
            Call::PaceSlowly | Call::PaceQuickly | Call::StopPacing => {
                let pacing = pacing_of(call);
                let is_open = model.connection_mut().is_some_and(|it| it.set_pacing(pacing));
                ("Q4", is_open, endpoint.with(|client| client.set_pacing(pacing)))
            }
            Call::SetTimers => {
                let timers = other_timers(endpoint.config().common.timers);
                let is_open =
                    model.connection_mut().is_some_and(|it| it.set_timers(timers, env.now));
                ("E3", is_open, endpoint.with(|client| client.set_timers(timers)))
            }
            Call::Close => {
                model.travel.close(env);
                endpoint.with(|client| client.close());
                ("T7", true, Ok(()))
            }
            Call::Connect => {
                model.travel.request(&Network::SERVER.to_string(), TravelKind::Absolute, None);
                endpoint.with(|client| client.connect(Network::SERVER));
                return Ok(());
            }
            Call::SendMessage => {
                let (message, bunch) = game_message(endpoint.config().common.profile, Side::Client);
                let result = endpoint.with(|client| client.send_message(&message)).map(|()| None);
                return check_send(
                    (end, model.connection_mut()),
                    &bunch,
                    result,
                    &mut outside.ledgers,
                )
                .map(drop);
            }
            _ => return Ok(()),
        };
        model.follow_up(env);
        check_call(call, verdict)
    }
}
