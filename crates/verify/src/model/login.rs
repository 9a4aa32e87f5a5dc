//! The two login tables (`spec/login.md`), with the bodies of the messages and events in them.

use std::rc::Rc;

use uewire_proto::codec::message::{ControlMessage, Hello, Login, Message, Upgrade};
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{NetworkVersion, RuntimeFeatures};
use uewire_proto::{ClientConfig, Config, EndReason, ServerConfig, Stage, Violation};

use super::Env;
use super::event::{Ending, Event};
use super::sender::Body;
use crate::tables::Machine;
use crate::tables::rows::{client_login as client, server_login as server};

/// The ids that pass the server's filter (S2).
const UNFILTERED: [u8; 9] = [16, 19, 20, 22, 23, 24, 29, 30, 33];

type Build = (NetworkVersion, RuntimeFeatures);

/// Something that a row of a login table does.
pub(super) enum Effect {
    Send(Body),
    Tell(Event),
    End(Ending),
    /// All that is sent from here on is encrypted.
    UseKey,
}

/// A row that was taken.
pub(super) struct Taken {
    pub rule: &'static str,
    pub changes_state: bool,
    pub effects: Vec<Effect>,
}

fn send(body: Message, config: &Config) -> Effect {
    Effect::Send(Body::Message(Box::new(ControlMessage::new(body, &config.profile))))
}

fn has_token(hello: &Hello) -> bool {
    hello.encryption_token.as_ref().is_some_and(|token| !token.is_empty())
}

#[derive(Debug)]
pub(crate) struct ServerLogin {
    pub state: server::State,
    config: Rc<ServerConfig>,
    client_build: Build,
    pub has_token: bool,
}

impl ServerLogin {
    pub(super) fn new(config: Rc<ServerConfig>) -> Self {
        let client_build = Build::default();
        Self { state: server::State::AwaitHello, config, client_build, has_token: false }
    }

    fn stage(&self) -> Stage {
        use server::State::*;
        match self.state {
            AwaitHello => Stage::Hello,
            AwaitLogin => Stage::Login,
            AwaitJoin => Stage::Join,
            JudgeHello | JudgeLogin | JudgeJoin => Stage::Application,
            Joined | Ended => Stage::Playing,
        }
    }

    fn build(&self) -> Build {
        (self.config.common.network_version, self.config.common.features)
    }

    fn classify_first_hello(&mut self, hello: &Hello) -> server::Input {
        use server::Input;
        let config = &self.config;
        self.client_build = (hello.network_version, hello.features.unwrap_or(self.build().1));
        self.has_token = has_token(hello);
        let has_keys = config.accept_encryption || config.require_encryption;
        if hello.little_endian == 0 {
            Input::HelloBigEndian
        } else if self.client_build != self.build() && !config.judge_every_hello {
            Input::HelloOfOtherBuild
        } else if config.require_encryption && !self.has_token {
            Input::HelloAgainstPolicy
        } else if config.judge_every_hello || (self.has_token && has_keys) {
            Input::HelloForApplication
        } else if self.has_token && !config.common.unprotected.allow_cleartext {
            Input::HelloAgainstPolicy
        } else {
            Input::Hello
        }
    }

    fn classify(&mut self, message: &Message) -> server::Input {
        use server::{Input, State};
        let is_invalid = |login: &Login| Url::from_options(&login.url.text()).is_err();
        match message {
            Message::Raw { .. } if !self.config.common.unknown_messages => Input::UnknownMessage,
            Message::Raw { .. } => Input::UnfilteredMessage,
            Message::Hello(hello) if self.state == State::AwaitHello => {
                self.classify_first_hello(hello)
            }
            Message::Hello(_) => Input::Hello,
            Message::Login(login) if self.state == State::AwaitLogin && is_invalid(login) => {
                Input::LoginWithInvalidUrl
            }
            Message::Login(_) => Input::Login,
            Message::Netspeed { .. } => Input::Netspeed,
            Message::Join | Message::JoinNoPawn => Input::Join,
            other if UNFILTERED.contains(&other.id()) => Input::UnfilteredMessage,
            _ => Input::OtherMessage,
        }
    }

    /// `message` is the one that came, or the one that the application gave with its call.
    pub(super) fn step(
        &mut self,
        input: server::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> Option<Taken> {
        let stage = self.stage();
        let row = env.step(&mut self.state, input)?;
        let mut effects = Vec::new();
        for &action in row.actions {
            effects.extend(self.effect(action, input, stage, message));
            // EncryptionAck itself goes in clear.
            effects.extend((action == server::Action::SendEncryptionAck).then_some(Effect::UseKey));
        }
        Some(Taken { rule: row.rule, changes_state: row.to.is_some(), effects })
    }

    fn effect(
        &self,
        action: server::Action,
        input: server::Input,
        stage: Stage,
        message: Option<&ControlMessage>,
    ) -> Option<Effect> {
        use server::{Action, Input};
        let common = &self.config.common;
        let boxed = || message.cloned().map(Box::new);
        let cause = match input {
            Input::HelloBigEndian => Some("endian"),
            Input::HelloAgainstPolicy => Some("encryption"),
            Input::LoginWithInvalidUrl => Some("URL"),
            _ => None,
        };
        Some(match (action, message.map(|message| &message.body)) {
            (Action::SendChallenge, _) => Effect::Send(Body::Challenge),
            (Action::SendEncryptionAck, _) => send(Message::EncryptionAck, common),
            (Action::SendUpgrade, _) => {
                let (version, features) = self.build();
                send(Message::Upgrade(Upgrade::new(version, features, &common.profile)), common)
            }
            (Action::SendFailure, _) if cause.is_some() => {
                Effect::Send(Body::FailureThatSays(cause?))
            }
            (Action::SendFailure | Action::SendWelcome, _) => Effect::Send(Body::Message(boxed()?)),
            (Action::TellHello, _) => Effect::Tell(Event::Hello(boxed()?)),
            (Action::TellLogin, Some(Message::Login(login))) => {
                let url = Url::from_options(&login.url.text()).ok()?;
                Effect::Tell(Event::Login(Box::new(url), boxed()?))
            }
            (Action::TellNetspeed, Some(Message::Netspeed { rate })) => {
                let highest = common.profile.release().defaults().max_rate;
                Effect::Tell(Event::Netspeed((*rate).clamp(1800, highest)))
            }
            (Action::TellJoinRequest, body) => {
                Effect::Tell(Event::JoinRequest { no_pawn: body == Some(&Message::JoinNoPawn) })
            }
            (Action::TellJoined, _) => Effect::Tell(Event::Joined),
            (Action::TellMessage, _) => Effect::Tell(Event::Message(boxed()?)),
            (Action::EndVersions, _) => Effect::End(Ending::Is(EndReason::VersionMismatch {
                client: self.client_build,
                server: self.build(),
            })),
            (Action::EndRefused, Some(Message::Failure { reason })) => {
                Effect::End(EndReason::Refused(reason.text()).into())
            }
            (Action::EndRefused, _) => Effect::End(Ending::RefusalThatSays(cause?)),
            (Action::EndViolation, Some(body)) => Effect::End(Ending::from(match body.kind() {
                Some(kind) => Violation::OutOfOrder { kind, stage },
                None => Violation::UnknownMessage(body.id()),
            })),
            (Action::TellLogin | Action::TellNetspeed | Action::EndViolation, _) => return None,
        })
    }
}

#[derive(Debug)]
pub(crate) struct ClientLogin {
    pub state: client::State,
    config: Rc<ClientConfig>,
    url: Url,
    /// Whether Hello had a token that is still unanswered.
    offers_token: bool,
    has_key: bool,
    /// The map of a Welcome that the travel machine has yet to hear of.
    pub(super) welcomed_to: Option<String>,
}

impl ClientLogin {
    /// The login of a travel to `url`, and the Hello that it begins with (K1).
    pub(super) fn new(config: Rc<ClientConfig>, url: Url) -> (Self, Taken) {
        let common = &config.common;
        let mut hello = Hello::new(common.network_version, &common.profile);
        if let Some(token) = &mut hello.encryption_token {
            *token = url.option("EncryptionToken").unwrap_or_default().into();
        }
        let offers_token = has_token(&hello);
        let effects = vec![send(Message::Hello(hello), common)];
        let state = client::State::AwaitChallenge;
        let login = Self { state, config, url, offers_token, has_key: false, welcomed_to: None };
        (login, Taken { rule: "K1", changes_state: true, effects })
    }

    fn stage(&self) -> Stage {
        use client::State::*;
        match self.state {
            AwaitChallenge => Stage::Challenge,
            AwaitWelcome => Stage::Welcome,
            AwaitJoinAck => Stage::JoinAck,
            NeedKey | NeedLogin | Welcomed => Stage::Application,
            Joined | Ended => Stage::Playing,
        }
    }

    /// Whether it has offered a token, and has neither been given the key nor gone on without (K11).
    pub(super) fn awaits_key(&self) -> bool {
        use client::State::{AwaitChallenge, NeedKey};
        matches!((self.state, self.offers_token), (AwaitChallenge, true) | (NeedKey, _))
    }

    /// The Login that a client sends unless its application has its own (K2).
    fn stock_login(&self) -> Login {
        let config = &self.config;
        let has_map = config.common.profile.release().defaults().login_url_has_map;
        let mut url = Url::default();
        _ = url.set_map(if has_map { &config.default_map } else { "" });
        _ = url.set_portal(self.url.portal());
        let name = self.url.option("Name").is_none().then_some(("Name", Some(&*config.name)));
        for (key, value) in self.url.options().chain(name) {
            _ = url.set_option(key, value);
        }
        let mut login = Login::new(&url.to_string(), &config.common.profile);
        login.player_id = config.player_id.clone();
        login.platform = login.platform.map(|_| config.platform.as_str().into());
        login
    }

    fn classify(&mut self, message: &Message) -> client::Input {
        use client::Input;
        let is_first = self.state == client::State::AwaitChallenge;
        let needs_key = self.config.require_encryption
            || (self.offers_token && !self.config.common.unprotected.allow_cleartext);
        match message {
            Message::Raw { .. } if !self.config.common.unknown_messages => Input::UnknownMessage,
            Message::Challenge { .. } if is_first && needs_key && !self.has_key => {
                Input::ChallengeWithoutKey
            }
            Message::Challenge { .. } if is_first && self.config.own_login => {
                Input::ChallengeForApplication
            }
            Message::Challenge { .. } => Input::Challenge,
            Message::EncryptionAck if is_first && std::mem::take(&mut self.offers_token) => {
                Input::EncryptionAck
            }
            Message::Welcome(_) => Input::Welcome,
            Message::Failure { .. } => Input::Failure,
            Message::Upgrade(_) => Input::Upgrade,
            _ => Input::OtherMessage,
        }
    }

    /// `message` is the one that came, or the one that the application gave with its call.
    pub(super) fn step(
        &mut self,
        input: client::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> Option<Taken> {
        let row = env.step(&mut self.state, input)?;
        self.has_key |= input == client::Input::Encrypt;
        let effects = row.actions.iter().filter_map(|&action| self.effect(action, input, message));
        let key = (input == client::Input::Encrypt).then_some(Effect::UseKey);
        let effects = effects.chain(key).collect();
        Some(Taken { rule: row.rule, changes_state: row.to.is_some(), effects })
    }

    fn effect(
        &mut self,
        action: client::Action,
        input: client::Input,
        message: Option<&ControlMessage>,
    ) -> Option<Effect> {
        use client::{Action, Input};
        let common = &self.config.common;
        let boxed = || message.cloned().map(Box::new);
        Some(match (action, message.map(|message| &message.body)) {
            (Action::SendLogin, _) if input == Input::OwnLogin => {
                Effect::Send(Body::Message(boxed()?))
            }
            (Action::SendLogin, _) => send(Message::Login(self.stock_login()), common),
            (Action::SendNetspeed, _) => send(Message::Netspeed { rate: self.config.rate }, common),
            (Action::SendJoin, _) => send(Message::Join, common),
            (Action::TellChallenge, _) => {
                Effect::Tell(Event::Challenge(boxed()?, Box::new(self.stock_login())))
            }
            (Action::TellNeedKey, _) => Effect::Tell(Event::NeedKey),
            (Action::TellWelcome, Some(Message::Welcome(welcome))) => {
                self.welcomed_to = Some(welcome.map.text());
                Effect::Tell(Event::Welcome(boxed()?))
            }
            (Action::TellJoined, _) => Effect::Tell(Event::Joined),
            (Action::TellMessage, _) => Effect::Tell(Event::Message(boxed()?)),
            (Action::EndRefused, Some(Message::Failure { reason })) => {
                Effect::End(EndReason::Refused(reason.text()).into())
            }
            (Action::EndVersions, Some(Message::Upgrade(upgrade))) => {
                let client = (common.network_version, common.features);
                let server = (upgrade.network_version, upgrade.features.unwrap_or(client.1));
                Effect::End(EndReason::VersionMismatch { client, server }.into())
            }
            (Action::EndViolation, Some(Message::Challenge { .. })) => {
                Effect::End(Violation::EncryptionDeclined.into())
            }
            (Action::EndViolation, Some(body)) => {
                Effect::End(Violation::UnknownMessage(body.id()).into())
            }
            _ => return None,
        })
    }
}

/// The login of either end.
#[derive(Debug)]
pub(crate) enum LoginModel {
    Server(ServerLogin),
    Client(ClientLogin),
}

impl LoginModel {
    pub fn state_name(&self) -> &'static str {
        match self {
            Self::Server(login) => login.state.name(),
            Self::Client(login) => login.state.name(),
        }
    }

    pub(super) fn stage(&self) -> Stage {
        match self {
            Self::Server(login) => login.stage(),
            Self::Client(login) => login.stage(),
        }
    }

    /// The rate that Netspeed stands for when the connection begins (Q4).
    pub(super) fn first_netspeed(&self) -> i32 {
        match self {
            Self::Server(login) => login.config.max_rate,
            Self::Client(login) => login.config.rate.max(1800),
        }
    }

    pub fn has_joined(&self) -> bool {
        match self {
            Self::Server(login) => login.state == server::State::Joined,
            Self::Client(login) => login.state == client::State::Joined,
        }
    }

    /// Whether Join awaits the verdict of a server's application (S7).
    pub(super) fn is_judging_join(&self) -> bool {
        matches!(self, Self::Server(login) if login.state == server::State::JudgeJoin)
    }

    pub(super) fn receive(&mut self, message: &ControlMessage, env: &mut Env) -> Option<Taken> {
        match self {
            Self::Server(login) => {
                let input = login.classify(&message.body);
                login.step(input, Some(message), env)
            }
            Self::Client(login) => {
                let input = login.classify(&message.body);
                login.step(input, Some(message), env)
            }
        }
    }

    /// Notes that the connection has ended for a reason outside the login.
    pub(super) fn end(&mut self, env: &mut Env) {
        match self {
            Self::Server(login) => _ = login.step(server::Input::OtherEnding, None, env),
            Self::Client(login) => _ = login.step(client::Input::OtherEnding, None, env),
        }
    }
}
