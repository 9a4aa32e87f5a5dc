//! The login tables, run on a connection.

use uewire_proto::codec::Side;
use uewire_proto::codec::message::{Hello, Message};
use uewire_proto::codec::url::Url;
use uewire_proto::{Instant, ServerConfig, Timers};

use super::{ConnectionModel, Seen, Taken};
use crate::tables::{CLIENT_LOGIN, LINK, SERVER_LOGIN};

/// S2: the ids that pass the server's filter.
const UNFILTERED: [u8; 9] = [16, 19, 20, 22, 23, 24, 29, 30, 33];

#[derive(Clone, Debug)]
pub(crate) struct LoginModel {
    pub state: &'static str,
    /// When it came into that state.
    pub since: Instant,
    /// The server's choices; `None` on a client.
    server: Option<ServerConfig>,
    own_login: bool,
    /// Whether Hello had a token, and on a client whether that is still unanswered.
    pub has_token: bool,
    /// The map in the Welcome that a client has just been given.
    pub welcomed_to: Option<String>,
}

impl LoginModel {
    pub fn server(config: &ServerConfig, now: Instant) -> Self {
        Self {
            state: "AwaitHello",
            since: now,
            server: Some(config.clone()),
            own_login: false,
            has_token: false,
            welcomed_to: None,
        }
    }

    pub fn client(own_login: bool, has_token: bool, now: Instant) -> Self {
        Self {
            state: "AwaitChallenge",
            since: now,
            server: None,
            own_login,
            has_token,
            welcomed_to: None,
        }
    }

    pub fn waits_on_application(&self) -> bool {
        matches!(
            self.state,
            "JudgeHello" | "JudgeLogin" | "JudgeJoin" | "NeedKey" | "NeedLogin" | "Welcomed"
        )
    }

    fn first_hello(&mut self, hello: &Hello, config: &ServerConfig) -> &'static str {
        let common = &config.common;
        let is_same = hello.network_version == common.network_version
            && hello.features.is_none_or(|features| features == common.features);
        self.has_token = hello.encryption_token.as_ref().is_some_and(|token| !token.is_empty());
        match () {
            () if hello.little_endian == 0 => "Hello, big-endian",
            () if !is_same && !config.judge_every_hello => "Hello of another build",
            () if config.require_encryption && !self.has_token => {
                "Hello without the required token"
            }
            () if self.has_token || config.judge_every_hello => "Hello to be judged",
            () => "Hello",
        }
    }

    /// Which input of the table a message is.
    fn classify(&mut self, message: &Message, wants_unknown: bool) -> &'static str {
        let is_first = matches!(self.state, "AwaitHello" | "AwaitChallenge");
        match (self.server.clone(), message) {
            (_, Message::Raw { .. }) if !wants_unknown => "Unknown message",
            (Some(config), Message::Hello(hello)) if is_first => self.first_hello(hello, &config),
            (Some(_), Message::Login(login))
                if self.state == "AwaitLogin" && Url::from_options(&login.url.text()).is_err() =>
            {
                "Login with no valid URL"
            }
            (Some(_), Message::Hello(_) | Message::Login(_) | Message::Netspeed { .. }) => {
                message.name()
            }
            (Some(_), Message::Join | Message::JoinNoPawn) => "Join",
            (Some(_), other) if other.kind().is_none() || UNFILTERED.contains(&other.id()) => {
                "Unfiltered message"
            }
            (None, Message::Challenge { .. }) if is_first && self.own_login => {
                "Challenge, for our own Login"
            }
            (None, Message::EncryptionAck) if is_first && std::mem::take(&mut self.has_token) => {
                "EncryptionAck for our token"
            }
            (
                None,
                Message::Challenge { .. }
                | Message::Welcome(_)
                | Message::Failure { .. }
                | Message::Upgrade(_),
            ) => message.name(),
            _ => "Other message",
        }
    }
}

impl ConnectionModel {
    pub(super) fn message(&mut self, message: &Message, now: Instant, taken: &mut Taken) {
        let input = self.login.classify(message, self.config.unknown_messages);
        self.run(input, Some(message), now, taken);
    }

    /// Gives the login an input other than a message, and says whether the table has a row for it.
    pub fn input(&mut self, input: &str, now: Instant, taken: &mut Taken) -> bool {
        self.run(input, None, now, taken)
    }

    fn run(
        &mut self,
        input: &str,
        message: Option<&Message>,
        now: Instant,
        taken: &mut Taken,
    ) -> bool {
        let table = if self.side == Side::Server { &SERVER_LOGIN } else { &CLIENT_LOGIN };
        let Some(row) = taken.step(table, &mut self.login.state, input) else { return false };
        if row.to != "=" {
            self.login.since = now;
        }
        for action in row.actions() {
            // EncryptionAck itself goes in clear, and all after it wrapped.
            self.has_key |= input == "encrypt" && action == ("send", "Challenge");
            match (action, message) {
                (("send", name), _) => self.output.expect_message(name, self.has_key),
                (("end", reason), _) => self.expected.push(Seen::Closed(reason)),
                ((_, "Message"), Some(message)) => self.expected.push(Seen::Message(message.id())),
                ((_, "Netspeed"), Some(&Message::Netspeed { rate })) => {
                    self.expected.extend(self.login.server.as_ref().map(|config| {
                        Seen::Netspeed(rate.clamp(config.min_rate, config.max_rate))
                    }));
                }
                ((_, name), message) => {
                    if let Some(Message::Welcome(welcome)) = message {
                        self.login.welcomed_to = Some(welcome.map.text());
                    }
                    self.expected.push(Seen::Named(name));
                }
            }
        }

        self.has_key |= input == "encrypt";
        if input == "accept_join" {
            self.ackable.append(&mut self.withheld);
        }
        true
    }

    /// Ends the connection, if it is open, for a reason outside the login.
    pub fn end(&mut self, reason: &'static str, now: Instant, taken: &mut Taken) {
        if self.input("Other ending", now, taken) {
            self.expected.push(Seen::Closed(reason));
        }
    }

    /// E3: the wait starts afresh. Says whether the call is legal.
    pub fn set_timers(&mut self, timers: Timers, now: Instant) -> bool {
        (self.config.timers, self.login.since) = (timers, now);
        self.is_open()
    }

    /// E3 and E5.
    pub fn tick(&mut self, now: Instant, taken: &mut Taken) {
        let timers = self.config.timers;
        let has_deadline = !self.login.waits_on_application() && self.login.state != "Joined";
        let deadline = self.login.since
            + if self.login.state == "AwaitJoin" { timers.join } else { timers.stage };
        let is_silent = self.is_open()
            && now >= self.last_heard + timers.silence
            && taken.step(&LINK, &mut "Open", "silence").is_some();
        if is_silent || (has_deadline && now >= deadline) {
            self.end("Timeout", now, taken);
        }
    }
}
