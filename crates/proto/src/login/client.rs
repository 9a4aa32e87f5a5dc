//! The client's end of the login, which for a beacon branches off after Hello.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec::Vec;

use uewire_codec::message::{ControlMessage, Hello, Login, Message, MessageKind};
use uewire_codec::url::Url;
use uewire_codec::{NetworkVersion, RuntimeFeatures};

use super::Action;
use crate::config::ClientConfig;
use crate::error::{CallError, EndReason, Stage, Violation};
use crate::event::ClientEvent;
use crate::travel::TravelId;

type Actions = Vec<Action<ClientEvent>>;

/// Where a [`ClientLogin`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ClientLoginState {
    /// Hello is sent.
    AwaitChallenge,
    /// Waiting for the application's key.
    NeedKey,
    /// Waiting for the application's Login.
    NeedLogin,
    /// Login is sent.
    AwaitWelcome,
    /// Waiting for the application to load the map.
    Welcomed,
    /// Join is sent.
    AwaitJoinAck,
    /// Hello is sent to a beacon host.
    AwaitBeaconWelcome,
    /// BeaconJoin is sent.
    AwaitBeaconId,
    /// The server has acked Join, or has accepted the beacon.
    Joined,
    /// The connection has ended.
    Ended,
}

impl ClientLoginState {
    /// What is awaited in this state.
    pub fn stage(self) -> Stage {
        match self {
            Self::AwaitChallenge => Stage::Challenge,
            Self::AwaitWelcome => Stage::Welcome,
            Self::AwaitJoinAck => Stage::JoinAck,
            Self::AwaitBeaconWelcome => Stage::BeaconWelcome,
            Self::AwaitBeaconId => Stage::BeaconAssignGUID,
            Self::NeedKey | Self::NeedLogin | Self::Welcomed => Stage::Application,
            Self::Joined | Self::Ended => Stage::Playing,
        }
    }
}

/// The client's end of one login.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClientLogin {
    state: ClientLoginState,
    /// The state in which it waits for the answer to Hello, and to which it returns once it has the key.
    after_hello: ClientLoginState,
    id: TravelId,
    /// The stock Login, until Challenge comes.
    login: Option<Box<Login>>,
    /// What our Hello said, for the ending that an Upgrade brings.
    build: (NetworkVersion, RuntimeFeatures),
    /// Whether Hello had a token that the server has not yet answered.
    offers_key: bool,
    has_key: bool,
}

impl ClientLogin {
    /// Sends Hello, for a travel to `url`. Questions to the application carry `id`.
    pub fn new(id: TravelId, url: &Url, config: &ClientConfig, out: &mut Actions) -> Self {
        let common = &config.common;
        let message = config.hello.clone().unwrap_or_else(|| {
            let mut hello = Hello::new(common.network_version, &common.profile);
            hello.encryption_token =
                hello.encryption_token.map(|_| url.option("EncryptionToken").unwrap_or("").into());
            hello.features = hello.features.map(|_| common.features);
            ControlMessage::new(Message::Hello(hello), &common.profile)
        });
        let mut build = (common.network_version, common.features);
        let mut offers_key = false;
        // The application's own Hello may be any message at all.
        if let Message::Hello(hello) = &message.body {
            build = (hello.network_version, hello.features.unwrap_or(common.features));
            offers_key = hello.encryption_token.as_ref().is_some_and(|token| !token.is_empty());
        }
        out.push(Action::Send(message));
        let after_hello = match config.beacon_type {
            Some(_) => ClientLoginState::AwaitBeaconWelcome,
            None => ClientLoginState::AwaitChallenge,
        };
        Self {
            state: after_hello,
            after_hello,
            id,
            login: Some(Box::new(stock_login(url, config))),
            build,
            offers_key,
            has_key: false,
        }
    }

    /// Where it stands.
    pub fn state(&self) -> ClientLoginState {
        self.state
    }

    /// Takes a message from the server. One that is no step of the login now is an event (K6).
    pub fn handle_message(
        &mut self,
        message: ControlMessage,
        config: &ClientConfig,
        out: &mut Actions,
    ) {
        use ClientLoginState::*;
        let stock = |body| ControlMessage::new(body, &config.common.profile);
        if self.state != Ended && config.common.is_game_message(&message, self.state.stage()) {
            return out.push(Action::Event(ClientEvent::Message { message: Box::new(message) }));
        }
        let beacon_type = || config.beacon_type.as_deref().unwrap_or_default().into();
        match (self.state, message.body) {
            (Ended, _) => {}
            (_, Message::Failure { reason }) => self.end(EndReason::Refused(reason.text()), out),
            (_, Message::Upgrade(upgrade)) => {
                let (_, our_features) = self.build;
                let server = (upgrade.network_version, upgrade.features.unwrap_or(our_features));
                self.end(EndReason::VersionMismatch { client: self.build, server }, out);
            }
            (_, Message::Raw { id, .. }) if !config.common.unknown_messages => {
                self.end(Violation::UnknownMessage(id).into(), out)
            }
            (AwaitChallenge | AwaitBeaconWelcome, Message::EncryptionAck) if self.offers_key => {
                self.state = NeedKey;
                self.offers_key = false;
                out.push(Action::Event(ClientEvent::NeedKey { id: self.id }));
            }
            // Whoever can strip EncryptionAck could otherwise read the credentials in Login (X4).
            (AwaitChallenge, Message::Challenge { .. })
            | (AwaitBeaconWelcome, Message::BeaconWelcome)
                if self.lacks_key(config) =>
            {
                self.end(Violation::EncryptionDeclined.into(), out)
            }
            (AwaitChallenge, body @ Message::Challenge { .. }) => {
                let Some(login) = self.login.take() else { return };
                if config.own_login {
                    self.state = NeedLogin;
                    let challenge = Box::new(ControlMessage { body, extra: message.extra });
                    out.push(Action::Event(ClientEvent::Challenge {
                        id: self.id,
                        challenge,
                        login,
                    }));
                } else {
                    self.state = AwaitWelcome;
                    out.push(Action::Send(stock(Message::Login(*login))));
                }
            }
            // The address is a game server's, and no beacon host's.
            (AwaitBeaconWelcome, Message::Challenge { .. }) => {
                let (kind, stage) = (MessageKind::Challenge, Stage::BeaconWelcome);
                self.end(Violation::OutOfOrder { kind, stage }.into(), out);
            }
            (AwaitBeaconWelcome, Message::BeaconWelcome) => {
                self.state = AwaitBeaconId;
                let player_id = config.player_id.clone();
                out.push(Action::Send(stock(Message::Netspeed { rate: config.rate })));
                out.push(Action::Send(stock(Message::BeaconJoin {
                    beacon_type: beacon_type(),
                    player_id,
                })));
            }
            (AwaitBeaconId, Message::BeaconAssignGUID { guid }) => {
                self.state = Joined;
                out.push(Action::Send(stock(Message::BeaconNetGUIDAck {
                    beacon_type: beacon_type(),
                })));
                out.push(Action::Event(ClientEvent::BeaconAccepted { actor: guid }));
                out.push(Action::Event(ClientEvent::Joined));
            }
            (AwaitWelcome, Message::Welcome(welcome)) => {
                self.state = Welcomed;
                out.push(Action::Send(stock(Message::Netspeed { rate: config.rate })));
                out.push(Action::Event(ClientEvent::Welcome {
                    welcome: Box::new(welcome),
                    extra: message.extra,
                }));
            }
            (_, body) => out.push(Action::Event(ClientEvent::Message {
                message: Box::new(ControlMessage { body, extra: message.extra }),
            })),
        }
    }

    /// Whether Login must be encrypted, and cannot be.
    fn lacks_key(&self, config: &ClientConfig) -> bool {
        let is_declined = self.offers_key && !config.common.unprotected.allow_cleartext;
        is_declined || (config.require_encryption && !self.has_key)
    }

    /// Whether the server may have begun to encrypt, while the application has yet to give the key.
    pub(crate) fn awaits_key(&self) -> bool {
        self.state == ClientLoginState::NeedKey
            || (self.state == self.after_hello && self.offers_key)
    }

    /// Notes that the application has supplied the key.
    pub fn key_supplied(&mut self) -> Result<(), CallError> {
        self.step(ClientLoginState::NeedKey, self.after_hello)?;
        self.has_key = true;
        Ok(())
    }

    /// Sends the application's own Login.
    pub fn login(&mut self, login: ControlMessage, out: &mut Actions) -> Result<(), CallError> {
        self.step(ClientLoginState::NeedLogin, ClientLoginState::AwaitWelcome)
            .map(|()| out.push(Action::Send(login)))
    }

    /// Sends Join, now that the map is loaded.
    pub fn join(&mut self, config: &ClientConfig, out: &mut Actions) -> Result<(), CallError> {
        self.step(ClientLoginState::Welcomed, ClientLoginState::AwaitJoinAck)?;
        out.push(Action::Send(ControlMessage::new(Message::Join, &config.common.profile)));
        Ok(())
    }

    /// Notes that the server has acked Join and all before it.
    pub fn handle_join_ack(&mut self, out: &mut Actions) {
        if self.step(ClientLoginState::AwaitJoinAck, ClientLoginState::Joined).is_ok() {
            out.push(Action::Event(ClientEvent::Joined));
        }
    }

    /// Notes that the connection has ended for a reason outside the login.
    pub fn handle_close(&mut self) {
        self.state = ClientLoginState::Ended;
    }

    fn step(&mut self, from: ClientLoginState, to: ClientLoginState) -> Result<(), CallError> {
        match self.state {
            ClientLoginState::Ended => return Err(CallError::Closed),
            current if current == from => self.state = to,
            _ => return Err(CallError::NotAsked),
        }
        Ok(())
    }

    fn end(&mut self, reason: EndReason, out: &mut Actions) {
        self.state = ClientLoginState::Ended;
        out.push(Action::End(reason));
    }
}

/// The Login that an engine would send: its URL has no host, has a map only in old releases, and
/// always has a name (K2).
fn stock_login(url: &Url, config: &ClientConfig) -> Login {
    let profile = &config.common.profile;
    let mut url = url.clone();
    url.clear_host();
    // `Client::new` has checked both values; a machine used alone sends the URL without a bad one.
    _ = url.set_map(if profile.release().defaults().login_url_has_map {
        &config.default_map
    } else {
        ""
    });
    if url.option("Name").is_none() {
        _ = url.set_option("Name", Some(&config.name));
    }
    let mut login = Login::new(&url.to_string(), profile);
    login.player_id = config.player_id.clone();
    login.platform = login.platform.map(|_| config.platform.as_str().into());
    login
}
