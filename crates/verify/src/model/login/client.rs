//! The client's login table, with the bodies of the messages and events in it.

use std::rc::Rc;

use uewire_proto::codec::message::{ControlMessage, Hello, Login, Message, MessageKind};
use uewire_proto::codec::url::Url;
use uewire_proto::{ClientConfig, EndReason, Stage, Violation};

use super::{Effect, Taken, has_token, send};
use crate::model::Env;
use crate::model::event::Event;
use crate::model::sender::Body;
use crate::tables::rows::client_login as client;

#[derive(Debug)]
pub(crate) struct ClientLogin {
    pub state: client::State,
    pub(super) config: Rc<ClientConfig>,
    url: Url,
    /// Whether Hello had a token that is still unanswered.
    offers_token: bool,
    has_key: bool,
    /// The map of a Welcome that the travel machine has yet to hear of.
    pub(in crate::model) welcomed_to: Option<String>,
}

impl ClientLogin {
    /// The login of a travel to `url`, and the Hello that it begins with (K1).
    pub(in crate::model) fn new(config: Rc<ClientConfig>, url: Url) -> (Self, Taken) {
        let common = &config.common;
        let mut hello = Hello::new(common.network_version, &common.profile);
        if let Some(token) = &mut hello.encryption_token {
            *token = url.option("EncryptionToken").unwrap_or_default().into();
        }
        let offers_token = has_token(&hello);
        let effects = vec![send(Message::Hello(hello), common)];
        let state = if config.beacon_type.is_some() {
            client::State::AwaitBeaconWelcome
        } else {
            client::State::AwaitChallenge
        };
        let login = Self { state, config, url, offers_token, has_key: false, welcomed_to: None };
        (login, Taken { rule: "K1", changes_state: true, effects })
    }

    pub(super) fn stage(&self) -> Stage {
        use client::State::*;
        match self.state {
            AwaitChallenge => Stage::Challenge,
            AwaitWelcome => Stage::Welcome,
            AwaitJoinAck => Stage::JoinAck,
            AwaitBeaconWelcome => Stage::BeaconWelcome,
            AwaitBeaconId => Stage::BeaconAssignGUID,
            NeedKey | NeedLogin | Welcomed => Stage::Application,
            Joined | Ended => Stage::Playing,
        }
    }

    /// Whether it has offered a token, and has neither been given the key nor gone on without (K11).
    pub(in crate::model) fn awaits_key(&self) -> bool {
        use client::State::{AwaitBeaconWelcome, AwaitChallenge, NeedKey};
        matches!(
            (self.state, self.offers_token),
            (AwaitChallenge | AwaitBeaconWelcome, true) | (NeedKey, _)
        )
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

    pub(super) fn classify(&mut self, message: &Message) -> client::Input {
        use client::Input;
        let is_first = self.state == client::State::AwaitChallenge;
        let is_first_of_beacon = self.state == client::State::AwaitBeaconWelcome;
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
            Message::BeaconWelcome if is_first_of_beacon && needs_key && !self.has_key => {
                Input::BeaconWelcomeWithoutKey
            }
            Message::BeaconWelcome if is_first_of_beacon => Input::BeaconWelcome,
            Message::BeaconAssignGUID { .. } if self.state == client::State::AwaitBeaconId => {
                Input::BeaconId
            }
            Message::EncryptionAck
                if (is_first || is_first_of_beacon) && std::mem::take(&mut self.offers_token) =>
            {
                Input::EncryptionAck
            }
            Message::Welcome(_) => Input::Welcome,
            Message::Failure { .. } => Input::Failure,
            Message::Upgrade(_) => Input::Upgrade,
            _ => Input::OtherMessage,
        }
    }

    /// `message` is the one that came, or the one that the application gave with its call.
    pub(in crate::model) fn step(
        &mut self,
        input: client::Input,
        message: Option<&ControlMessage>,
        env: &mut Env,
    ) -> Option<Taken> {
        let is_key = input == client::Input::Encrypt;
        let is_beacons_key = is_key && self.config.beacon_type.is_some();
        let row = env.step(
            &mut self.state,
            if is_beacons_key { client::Input::EncryptBeacon } else { input },
        )?;
        self.has_key |= is_key;
        let effects = row.actions.iter().filter_map(|&action| self.effect(action, input, message));
        let key = is_key.then_some(Effect::UseKey);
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
        let beacon_type = || self.config.beacon_type.as_deref().map(Into::into);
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
            (Action::SendBeaconJoin, _) => {
                let player_id = self.config.player_id.clone();
                send(Message::BeaconJoin { beacon_type: beacon_type()?, player_id }, common)
            }
            (Action::SendBeaconAck, _) => {
                send(Message::BeaconNetGUIDAck { beacon_type: beacon_type()? }, common)
            }
            (Action::TellBeaconAccepted, Some(Message::BeaconAssignGUID { guid })) => {
                Effect::Tell(Event::BeaconAccepted(*guid))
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
            (Action::EndViolation, _) if input == Input::Challenge => {
                let (kind, stage) = (MessageKind::Challenge, Stage::BeaconWelcome);
                Effect::End(Violation::OutOfOrder { kind, stage }.into())
            }
            (Action::EndViolation, Some(Message::Challenge { .. } | Message::BeaconWelcome)) => {
                Effect::End(Violation::EncryptionDeclined.into())
            }
            (Action::EndViolation, Some(body)) => {
                Effect::End(Violation::UnknownMessage(body.id()).into())
            }
            _ => return None,
        })
    }
}
