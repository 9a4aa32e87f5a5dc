//! The server's end of the login, which for a beacon host branches off after Hello.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use uewire_codec::message::{ControlMessage, Extra, Hello, Login, Message, MessageKind, Upgrade};
use uewire_codec::primitive::{NetGuid, NetString, PlayerId};
use uewire_codec::url::Url;
use uewire_codec::{NetworkVersion, RuntimeFeatures};

use super::Action;
use crate::config::ServerConfig;
use crate::error::{CallError, EndReason, Stage, Violation};
use crate::event::{LoginRequest, ServerEvent};

/// Every release reads a string of this many characters, in either encoding.
const MAX_REASON_CHARS: usize = 500;

type Actions = Vec<Action<ServerEvent>>;

/// Where a [`ServerLogin`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ServerLoginState {
    /// Waiting for Hello.
    AwaitHello,
    /// Waiting for the application's verdict on Hello.
    JudgeHello,
    /// Challenge is sent.
    AwaitLogin,
    /// Waiting for the application's verdict on Login.
    JudgeLogin,
    /// Welcome is sent.
    AwaitJoin,
    /// Waiting for the application's verdict on Join.
    JudgeJoin,
    /// BeaconWelcome is sent.
    AwaitBeaconJoin,
    /// Waiting for the application's verdict on BeaconJoin.
    JudgeBeacon,
    /// BeaconAssignGUID is sent.
    AwaitBeaconAck,
    /// The player or the beacon exists.
    Joined,
    /// The connection has ended.
    Ended,
}

impl ServerLoginState {
    /// What is awaited in this state.
    pub fn stage(self) -> Stage {
        match self {
            Self::AwaitHello => Stage::Hello,
            Self::AwaitLogin => Stage::Login,
            Self::AwaitJoin => Stage::Join,
            Self::AwaitBeaconJoin => Stage::BeaconJoin,
            Self::AwaitBeaconAck => Stage::BeaconNetGUIDAck,
            Self::JudgeHello | Self::JudgeLogin | Self::JudgeJoin | Self::JudgeBeacon => {
                Stage::Application
            }
            Self::Joined | Self::Ended => Stage::Playing,
        }
    }

    /// Whether a client may send a message of this kind now (S2).
    pub fn allows(self, kind: MessageKind) -> bool {
        use MessageKind::*;
        match (self, kind) {
            (Self::AwaitHello, kind) => kind == Hello,
            (Self::AwaitLogin, Login) => true,
            (_, Hello | Login) => false,
            (Self::AwaitJoin | Self::JudgeJoin | Self::Joined, _) => true,
            (Self::AwaitBeaconJoin, BeaconJoin) | (Self::AwaitBeaconAck, BeaconNetGUIDAck) => true,
            (Self::AwaitBeaconJoin | Self::JudgeBeacon | Self::AwaitBeaconAck, Netspeed) => true,
            // The engine's control channel handles these before the filter sees them.
            (
                _,
                ActorChannelFailure | SecurityViolation | GameSpecific | DestructionInfo
                | CloseReason | NetPing,
            ) => true,
            (_, IrisProtocolMismatch | IrisNetRefHandleError | IrisNetRefHandleErrorWithArray) => {
                true
            }
            _ => false,
        }
    }
}

/// The server's end of one login.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServerLogin {
    state: ServerLoginState,
    challenge: u32,
    /// What its Hello said, for the ending that an Upgrade brings.
    client_build: (NetworkVersion, RuntimeFeatures),
    /// Whether its Hello had an encryption token.
    has_token: bool,
}

impl ServerLogin {
    /// A login that will send `challenge`, as eight hex digits. Nothing depends on its value.
    pub fn new(challenge: u32) -> Self {
        Self {
            state: ServerLoginState::AwaitHello,
            challenge,
            client_build: Default::default(),
            has_token: false,
        }
    }

    /// Where it stands.
    pub fn state(&self) -> ServerLoginState {
        self.state
    }

    /// Takes a message from the client.
    pub fn handle_message(
        &mut self,
        message: ControlMessage,
        config: &ServerConfig,
        out: &mut Actions,
    ) {
        use ServerLoginState::*;
        let violation = match message.body.kind() {
            _ if self.state == Ended => return,
            _ if config.common.is_game_message(&message, self.state.stage()) => {
                return out
                    .push(Action::Event(ServerEvent::Message { message: Box::new(message) }));
            }
            Some(kind) if !self.state.allows(kind) => {
                Some(Violation::OutOfOrder { kind, stage: self.state.stage() })
            }
            None if self.state == AwaitHello || !config.common.unknown_messages => {
                Some(Violation::UnknownMessage(message.body.id()))
            }
            _ => None,
        };
        match (violation, message.body) {
            // A beacon host says what is wrong, where a game server only closes (N2).
            (Some(violation), _) if config.beacon_host => {
                self.fail(&violation.to_string(), config, out)
            }
            (Some(violation), _) => self.end(violation.into(), out),
            (_, Message::BeaconJoin { beacon_type, player_id })
                if self.state == AwaitBeaconJoin =>
            {
                self.state = JudgeBeacon;
                let (beacon_type, player_id) = (beacon_type.text(), Box::new(player_id));
                out.push(Action::Event(ServerEvent::BeaconRequest { beacon_type, player_id }));
            }
            (_, Message::BeaconNetGUIDAck { .. }) if self.state == AwaitBeaconAck => {
                self.state = Joined;
                out.push(Action::Event(ServerEvent::Joined));
            }
            (_, Message::JoinSplit { url, player_id }) => {
                tell_split(url, player_id, false, message.extra, out)
            }
            (_, Message::JoinNoPawnSplit { url, player_id }) => {
                tell_split(url, player_id, true, message.extra, out)
            }
            (_, Message::PCSwap { child }) => {
                out.push(Action::Event(ServerEvent::ControllerSwap {
                    child,
                    extra: message.extra,
                }));
            }
            (_, Message::Hello(hello)) => self.handle_hello(hello, message.extra, config, out),
            (_, Message::Login(login)) => self.handle_login(login, message.extra, config, out),
            (_, Message::Netspeed { rate }) => {
                // `clamp` would panic on a configuration whose bounds cross (S5).
                let granted = rate.min(config.max_rate).max(config.min_rate);
                out.push(Action::Event(ServerEvent::Netspeed { rate: granted }));
            }
            (_, body @ (Message::Join | Message::JoinNoPawn)) => {
                // A second Join must not make a second player (S6).
                if self.state == AwaitJoin {
                    self.state = JudgeJoin;
                    out.push(Action::Event(ServerEvent::JoinRequest {
                        no_pawn: body == Message::JoinNoPawn,
                    }));
                }
            }
            (_, body) => out.push(Action::Event(ServerEvent::Message {
                message: Box::new(ControlMessage { body, extra: message.extra }),
            })),
        }
    }

    fn handle_hello(
        &mut self,
        hello: Hello,
        extra: Vec<Extra>,
        config: &ServerConfig,
        out: &mut Actions,
    ) {
        self.client_build =
            (hello.network_version, hello.features.unwrap_or(config.common.features));
        self.has_token = hello.encryption_token.as_ref().is_some_and(|token| !token.is_empty());
        let same_build =
            self.client_build == (config.common.network_version, config.common.features);
        if hello.little_endian == 0 {
            self.fail("Big-endian clients are not supported.", config, out);
        } else if !same_build && !config.judge_every_hello {
            self.send_upgrade(config, out);
        } else if config.require_encryption && !self.has_token {
            self.fail(
                "This server requires encryption, and the client sent no EncryptionToken.",
                config,
                out,
            );
        } else if config.judge_every_hello || (self.has_token && config.has_keys()) {
            self.state = ServerLoginState::JudgeHello;
            out.push(Action::Event(ServerEvent::Hello { hello: Box::new(hello), extra }));
        } else if self.has_token && !config.common.unprotected.allow_cleartext {
            self.fail(
                "The client sent an EncryptionToken, and this server has no encryption set up.",
                config,
                out,
            );
        } else {
            self.answer_hello(config, out);
        }
    }

    fn handle_login(
        &mut self,
        login: Login,
        extra: Vec<Extra>,
        config: &ServerConfig,
        out: &mut Actions,
    ) {
        match Url::from_options(&login.url.text()) {
            Ok(url) => {
                self.state = ServerLoginState::JudgeLogin;
                out.push(Action::Event(ServerEvent::Login(Box::new(LoginRequest {
                    url,
                    login,
                    extra,
                }))));
            }
            Err(error) => self.fail(&format!("Invalid URL: {error}"), config, out),
        }
    }

    /// Accepts Hello. With `encrypted`, EncryptionAck goes ahead of Challenge.
    pub fn accept_hello(
        &mut self,
        encrypted: bool,
        config: &ServerConfig,
        out: &mut Actions,
    ) -> Result<(), CallError> {
        self.expect(ServerLoginState::JudgeHello)?;
        match (encrypted, self.has_token) {
            (true, false) => return Err(CallError::NoToken),
            (true, true) => send(Message::EncryptionAck, config, out),
            (false, _) if config.require_encryption => return Err(CallError::EncryptionRequired),
            (false, _) => {}
        }
        self.answer_hello(config, out);
        Ok(())
    }

    /// Refuses Hello with Upgrade.
    pub fn upgrade(&mut self, config: &ServerConfig, out: &mut Actions) -> Result<(), CallError> {
        self.expect(ServerLoginState::JudgeHello).map(|()| self.send_upgrade(config, out))
    }

    /// Accepts Login, and sends `welcome`.
    pub fn accept_login(
        &mut self,
        welcome: ControlMessage,
        out: &mut Actions,
    ) -> Result<(), CallError> {
        self.expect(ServerLoginState::JudgeLogin)?;
        self.state = ServerLoginState::AwaitJoin;
        out.push(Action::Send(welcome));
        Ok(())
    }

    /// Accepts Join.
    pub fn accept_join(&mut self, out: &mut Actions) -> Result<(), CallError> {
        self.expect(ServerLoginState::JudgeJoin)?;
        self.state = ServerLoginState::Joined;
        out.push(Action::Event(ServerEvent::Joined));
        Ok(())
    }

    /// Accepts BeaconJoin, and tells the client the id of the beacon's actor.
    pub fn accept_beacon(
        &mut self,
        actor: NetGuid,
        config: &ServerConfig,
        out: &mut Actions,
    ) -> Result<(), CallError> {
        self.expect(ServerLoginState::JudgeBeacon)?;
        self.state = ServerLoginState::AwaitBeaconAck;
        send(Message::BeaconAssignGUID { guid: actor }, config, out);
        Ok(())
    }

    /// Sends Failure and ends, at any time. `reason` is cut to 500 characters.
    pub fn refuse(
        &mut self,
        reason: &str,
        config: &ServerConfig,
        out: &mut Actions,
    ) -> Result<(), CallError> {
        if self.state == ServerLoginState::Ended {
            return Err(CallError::Closed);
        }
        self.fail(reason, config, out);
        Ok(())
    }

    /// Notes that the connection has ended for a reason outside the login.
    pub fn handle_close(&mut self) {
        self.state = ServerLoginState::Ended;
    }

    fn expect(&self, state: ServerLoginState) -> Result<(), CallError> {
        match self.state {
            ServerLoginState::Ended => Err(CallError::Closed),
            current if current == state => Ok(()),
            _ => Err(CallError::NotAsked),
        }
    }

    fn answer_hello(&mut self, config: &ServerConfig, out: &mut Actions) {
        if config.beacon_host {
            self.state = ServerLoginState::AwaitBeaconJoin;
            return send(Message::BeaconWelcome, config, out);
        }
        self.state = ServerLoginState::AwaitLogin;
        send(
            Message::Challenge { challenge: format!("{:08X}", self.challenge).as_str().into() },
            config,
            out,
        );
    }

    fn send_upgrade(&mut self, config: &ServerConfig, out: &mut Actions) {
        let server @ (version, features) = (config.common.network_version, config.common.features);
        send(
            Message::Upgrade(Upgrade::new(version, features, &config.common.profile)),
            config,
            out,
        );
        self.end(EndReason::VersionMismatch { client: self.client_build, server }, out);
    }

    fn fail(&mut self, reason: &str, config: &ServerConfig, out: &mut Actions) {
        let reason: String = reason.chars().take(MAX_REASON_CHARS).collect();
        send(Message::Failure { reason: reason.as_str().into() }, config, out);
        self.end(EndReason::Refused(reason), out);
    }

    fn end(&mut self, reason: EndReason, out: &mut Actions) {
        self.state = ServerLoginState::Ended;
        out.push(Action::End(reason));
    }
}

fn tell_split(
    url: NetString,
    player_id: PlayerId,
    no_pawn: bool,
    extra: Vec<Extra>,
    out: &mut Actions,
) {
    let (url, player_id) = (Box::new(url), Box::new(player_id));
    out.push(Action::Event(ServerEvent::JoinSplit { url, player_id, no_pawn, extra }));
}

fn send(body: Message, config: &ServerConfig, out: &mut Actions) {
    out.push(Action::Send(ControlMessage::new(body, &config.common.profile)));
}
