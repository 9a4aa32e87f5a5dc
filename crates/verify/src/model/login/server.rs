//! The server's login table, with the bodies of the messages and events in it.

use std::rc::Rc;

use uewire_proto::codec::message::{ControlMessage, Hello, Login, Message, MessageKind, Upgrade};
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{NetworkVersion, RuntimeFeatures};
use uewire_proto::{EndReason, ServerConfig, Stage, Violation};

use super::{Effect, Taken, has_token, send};
use crate::model::Env;
use crate::model::event::{Ending, Event};
use crate::model::sender::Body;
use crate::tables::rows::server_login as server;

/// The ids that pass the server's filter (S2).
const UNFILTERED: [u8; 9] = [16, 19, 20, 22, 23, 24, 29, 30, 33];

type Build = (NetworkVersion, RuntimeFeatures);

#[derive(Debug)]
pub(crate) struct ServerLogin {
    pub state: server::State,
    pub(super) config: Rc<ServerConfig>,
    client_build: Build,
    pub has_token: bool,
}

impl ServerLogin {
    pub(in crate::model) fn new(config: Rc<ServerConfig>) -> Self {
        let client_build = Build::default();
        Self { state: server::State::AwaitHello, config, client_build, has_token: false }
    }

    pub(super) fn stage(&self) -> Stage {
        use server::State::*;
        match self.state {
            AwaitHello => Stage::Hello,
            AwaitLogin => Stage::Login,
            AwaitJoin => Stage::Join,
            AwaitBeaconJoin => Stage::BeaconJoin,
            AwaitBeaconAck => Stage::BeaconNetGUIDAck,
            JudgeHello | JudgeLogin | JudgeJoin | JudgeBeacon => Stage::Application,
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

    pub(super) fn classify(&mut self, message: &Message) -> server::Input {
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
            Message::BeaconJoin { .. } if self.state == State::AwaitBeaconJoin => Input::BeaconJoin,
            Message::BeaconNetGUIDAck { .. } if self.state == State::AwaitBeaconAck => {
                Input::BeaconAck
            }
            Message::Join | Message::JoinNoPawn => Input::Join,
            other if UNFILTERED.contains(&other.id()) => Input::UnfilteredMessage,
            _ => Input::OtherMessage,
        }
    }

    /// `message` is the one that came, or the one that the application gave with its call.
    pub(in crate::model) fn step(
        &mut self,
        input: server::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> Option<Taken> {
        use server::{Input, State};
        let stage = self.stage();
        let input = match input {
            _ if !self.config.beacon_host => input,
            Input::Hello if self.state == State::AwaitHello => Input::BeaconHello,
            Input::AcceptHello => Input::AcceptBeaconHello,
            Input::Encrypt => Input::EncryptBeacon,
            _ => input,
        };
        let row = env.step(&mut self.state, input)?;
        // A beacon host says what is wrong, where a game server only closes.
        if self.config.beacon_host && row.actions == [server::Action::EndViolation] {
            let name = message?.body.kind().map_or("control message", MessageKind::name);
            let effects = vec![
                Effect::Send(Body::FailureThatSays(name)),
                Effect::End(Ending::RefusalThatSays(name)),
            ];
            return Some(Taken { rule: "N2", changes_state: true, effects });
        }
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
            (Action::SendBeaconWelcome, _) => send(Message::BeaconWelcome, common),
            (Action::TellBeaconRequest, Some(Message::BeaconJoin { beacon_type, player_id })) => {
                Effect::Tell(Event::BeaconRequest(beacon_type.text(), Box::new(player_id.clone())))
            }
            (Action::SendFailure | Action::SendWelcome | Action::SendBeaconId, _) => {
                Effect::Send(Body::Message(boxed()?))
            }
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
            _ => return None,
        })
    }
}
