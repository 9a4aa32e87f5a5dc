//! A client's handshake (`spec/handshake.md`), and the connection that it leads to.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use uewire_proto::codec::handshake::{Handshake, Step, Ticket, VersionHeader};
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{Context, Datagram, Ids, Prefix, Side};
use uewire_proto::{ClientConfig, DropReason, EndReason, Instant, Stage};

use super::event::{Ending, Event, Expected};
use super::login::{ClientLogin, LoginModel};
use super::replies::{check_versioned, named_versions, speaks};
use super::{ConnectionModel, Env};
use crate::tables::rows::handshake::{Action, Input, State};
use uewire_sim::report::{Checked, require, require_eq};

#[derive(Debug)]
pub(crate) struct Session {
    config: Rc<ClientConfig>,
    url: Url,
    pub server: SocketAddr,
    pub state: State,
    /// The client chooses its id, so the model learns the ids from the first packet.
    pub ids: Option<Ids>,
    pub has_sent: bool,
    version: Option<u8>,
    pub connection: Option<ConnectionModel>,
    /// The events of the handshake that the client has yet to take over.
    expected: Expected,
    began: Instant,
    last_sent: Instant,
    /// The latest challenge, and when it came.
    challenge: Option<(Ticket, Instant)>,
    last_restart_request: Option<Instant>,
    last_data: Option<Instant>,
    /// The packet that must go out, and the rule that asks for it.
    due: Option<(&'static str, Action)>,
}

impl Session {
    pub(super) fn new(
        config: Rc<ClientConfig>,
        url: Url,
        server: SocketAddr,
        now: Instant,
    ) -> Self {
        Self {
            version: config.common.profile.handshake().version(),
            config,
            url,
            server,
            state: State::Asking,
            ids: None,
            has_sent: false,
            connection: None,
            expected: Expected::default(),
            began: now,
            last_sent: now,
            challenge: None,
            last_restart_request: None,
            last_data: None,
            due: Some(("H1", Action::SendInitial)),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.connection.as_ref().map_or(self.state == State::Failed, |it| !it.is_open())
    }

    pub(super) fn is_drained(&self) -> bool {
        self.connection.as_ref().map_or(self.state == State::Failed, ConnectionModel::is_drained)
    }

    /// Moves its events to the client's queue.
    pub(super) fn hand_over_events(&mut self, queue: &mut Expected) {
        queue.append(&mut self.expected);
        if let Some(connection) = &mut self.connection {
            queue.append(&mut connection.expected);
        }
    }

    /// Ends the session at the application's wish.
    pub(super) fn close(&mut self, env: &mut Env) {
        match &mut self.connection {
            Some(connection) => connection.close("T4", EndReason::Local, env),
            None if self.state == State::Failed => {}
            None => self.fail("T4", EndReason::Local.into()),
        }
    }

    /// A handshake ends with the same two events as a connection (E1).
    fn fail(&mut self, rule: &'static str, ending: Ending) {
        self.state = State::Failed;
        self.expected.push(rule, Event::Closed(ending));
        self.expected.push("E1", Event::Drained { complete: true });
    }

    /// Gives the table an input; `None` if it has no row for that.
    fn step(&mut self, input: Input, packet: Option<&Handshake<'_>>, env: &mut Env) -> Option<()> {
        let row = env.step(&mut self.state, input)?;
        self.due = None;
        if let Some(packet) = packet {
            self.ids = packet.ids;
            if let Step::Challenge(ticket) = packet.step {
                self.challenge = Some((ticket, env.now));
                self.version = packet.header.map(|header| header.version);
            }
        }
        for &action in row.actions {
            match action {
                Action::SendInitial | Action::SendResponse | Action::SendRestartResponse => {
                    self.due = Some((row.rule, action));
                }
                Action::Connect => self.connect(row.rule, packet?.step.ticket()?, env),
                Action::TellRestarted => self.expected.push(row.rule, Event::Restarted),
                Action::EndVersions => self.fail(row.rule, self.mismatch(packet?.header?)?.into()),
                Action::EndTimeout => {
                    let silent = self.challenge.is_none();
                    let stage = if silent { Stage::Cookie } else { Stage::CookieAck };
                    self.fail(row.rule, Ending::Timeout { stage, silent, missing: Vec::new() });
                }
            }
        }
        Some(())
    }

    fn connect(&mut self, rule: &'static str, ticket: &Ticket, env: &mut Env) {
        let (login, hello) = ClientLogin::new(self.config.clone(), self.url.clone());
        let login = LoginModel::Client(login);
        let connection =
            ConnectionModel::new(&self.config.common, ticket.cookie, self.ids, login, env.now);
        self.expected.push(rule, Event::Connected(self.server));
        self.connection.insert(connection).perform(Some(hello), env);
    }

    /// What a version upgrade with this header says of the two ends (H17).
    fn mismatch(&self, header: VersionHeader) -> Option<EndReason> {
        let common = &self.config.common;
        let client = named_versions(&common.profile)?;
        let server = (header.min_version, header.version);
        let share_a_version = server.0 <= client.1 && client.0 <= server.1;
        Some(match header.network_version {
            Some(version) if share_a_version => EndReason::VersionMismatch {
                client: (common.network_version, common.features),
                server: (version, header.features.unwrap_or_default()),
            },
            _ => EndReason::HandshakeVersion { client, server },
        })
    }

    /// Takes a datagram from the server, and says whether the link accepts it.
    pub(super) fn receive(&mut self, bytes: &[u8], unpolled_events: usize, env: &mut Env) -> bool {
        let cx = Context::new(self.config.common.profile, Side::Server);
        let Ok((_, prefix)) = Prefix::decode(bytes, &cx) else { return false };
        // Until it is connected the client adopts any session id (H11).
        let is_ours = match self.connection {
            Some(_) => prefix.ids == self.ids,
            None => prefix.ids.map(Ids::client) == self.ids.map(Ids::client),
        };
        if !prefix.handshake {
            let Some(connection) = &mut self.connection else { return false };
            if !is_ours {
                connection.count_drop(DropReason::WrongIds);
                return false;
            }
            connection.other_events = unpolled_events;
            let is_accepted = connection.receive(bytes, env);
            if is_accepted {
                self.last_data = Some(env.now);
                self.step(Input::Data, None, env);
            }
            return is_accepted;
        }
        if is_ours
            && !self.has_ended()
            && let Ok(Datagram::Handshake(packet)) = Datagram::decode(bytes, &cx)
            && let Some(input) = self.classify(&packet, env.now)
        {
            self.step(input, Some(&packet), env);
        }
        false
    }

    fn classify(&mut self, packet: &Handshake<'_>, now: Instant) -> Option<Input> {
        let profile = self.config.common.profile;
        match packet.step {
            Step::Challenge(ticket) => {
                let is_spoken = packet.header.is_none_or(|header| speaks(&profile, header.version));
                let has_ack = profile.handshake().has_ack();
                let input = if has_ack { Input::Challenge } else { Input::ChallengeWithoutAck };
                (is_spoken && ticket.timestamp.seconds() > 0.0).then_some(input)
            }
            // Only an ack with the original cookie ends a restart (H14).
            Step::Ack(ticket) => {
                let is_ours = self.connection.as_ref().is_none_or(|it| it.cookie == ticket.cookie);
                is_ours.then_some(Input::Ack)
            }
            Step::VersionUpgrade => Some(Input::VersionUpgrade),
            Step::RestartRequest if self.state == State::Done => {
                self.heeds_restart_request(now).then_some(Input::RestartRequest)
            }
            _ => None,
        }
    }

    /// A client ignores restart requests that may be stale or forged (H14).
    fn heeds_restart_request(&mut self, now: Instant) -> bool {
        let common = &self.config.common;
        let is_within = |time: Option<Instant>, millis: u64| {
            time.is_some_and(|time| now - time <= Duration::from_millis(millis))
        };
        let is_throttled = is_within(self.last_restart_request.replace(now), 1100)
            && is_within(self.last_data, 1000)
            && common.profile.handshake().has_double_timestamp();
        now - self.last_sent > common.timers.restart_guard && !is_throttled
    }

    pub(super) fn tick(&mut self, unpolled_events: usize, env: &mut Env) {
        let timers = self.config.common.timers;
        let now = env.now;
        if let Some(connection) = &mut self.connection {
            connection.other_events = unpolled_events;
            connection.tick(env);
        }
        let is_due = now >= self.last_sent + timers.resend;
        let is_old = self.challenge.is_some_and(|(_, came)| now - came >= timers.challenge_life);
        let inputs = [
            (now >= self.began + timers.stage, Input::Deadline),
            (is_due && is_old, Input::ChallengeTooOld),
            (is_due, Input::RetransmitTimer),
        ];
        _ = inputs
            .into_iter()
            .any(|(is_met, input)| is_met && self.step(input, None, env).is_some());
    }

    /// Checks a handshake packet that the client has sent.
    pub(super) fn check_sent(&mut self, packet: &Handshake<'_>, now: Instant) -> Checked {
        if !std::mem::replace(&mut self.has_sent, true) {
            self.ids = packet.ids;
        }
        self.last_sent = now;
        let due = self.due.take();
        let rule = due.map_or("H2", |(rule, _)| rule);
        let expected = match (due.map(|(_, action)| action), self.challenge, &self.connection) {
            (None, ..) => None,
            (Some(Action::SendResponse), Some((ticket, _)), _) => Some(Step::Response(ticket)),
            (Some(Action::SendRestartResponse), Some((ticket, _)), Some(connection)) => {
                Some(Step::RestartResponse { ticket, original: connection.cookie })
            }
            _ => Some(Step::Initial(Ticket::blank(&self.config.common.profile))),
        };
        require_eq!(rule, "the handshake packet", expected, Some(packet.step));
        require_eq!("H11", "the ids", self.ids, packet.ids);
        let is_restart = matches!(self.state, State::AskingAgain | State::RespondingAgain);
        require_eq!("H14", "the restart flag", is_restart, packet.restart);
        check_versioned(packet, self.version, (9, 16), &self.config.common.profile)
    }

    /// Checks that all that is due has gone out, now that the client has nothing more to send.
    pub(super) fn check_quiet(&mut self, env: &mut Env) -> Checked {
        if let Some((rule, action)) = self.due {
            require!(rule, self.has_ended(), "the client to {action:?}", "silence");
        }
        self.connection.as_mut().map_or(Ok(()), |connection| connection.check_quiet(env))
    }
}
