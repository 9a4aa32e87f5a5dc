//! The two logins (`spec/login.md`), and what their rows do.

mod client;
mod server;

use uewire_proto::codec::message::{ControlMessage, Hello, Message};
use uewire_proto::{Config, Stage};

pub(crate) use self::client::ClientLogin;
pub(crate) use self::server::ServerLogin;
use super::Env;
use super::event::{Ending, Event};
use super::sender::Body;
use crate::tables::Machine;
use crate::tables::rows::{client_login, server_login};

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
            Self::Server(login) => login.state == server_login::State::Joined,
            Self::Client(login) => login.state == client_login::State::Joined,
        }
    }

    /// Whether Join awaits the verdict of a server's application (S7).
    pub(super) fn is_judging_join(&self) -> bool {
        matches!(self, Self::Server(login) if login.state == server_login::State::JudgeJoin)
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
            Self::Server(login) => _ = login.step(server_login::Input::OtherEnding, None, env),
            Self::Client(login) => _ = login.step(client_login::Input::OtherEnding, None, env),
        }
    }
}
