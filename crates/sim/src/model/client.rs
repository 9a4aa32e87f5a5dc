//! A client: travel, the handshake and its connection.

use std::time::Duration;

use uewire_proto::codec::handshake::{Handshake, Step, Ticket};
use uewire_proto::codec::url::{TravelType, Url};
use uewire_proto::codec::{Context, Datagram, Ids, Prefix, Side};
use uewire_proto::{ClientConfig, Instant};

use super::login::LoginModel;
use super::{Broken, ConnectionModel, Seen, Taken, require};
use crate::tables::{HANDSHAKE_CLIENT, TRAVEL};

#[derive(Clone, Debug)]
pub(crate) struct SessionModel {
    pub handshake: &'static str,
    /// Unknown until the first packet shows the client id.
    pub ids: Option<Ids>,
    pub connection: Option<ConnectionModel>,
    has_token: bool,
    is_wanted: bool,
    began: Instant,
    last_sent: Instant,
    challenge: Option<(Ticket, Instant)>,
    last_request: Option<Instant>,
    last_data: Option<Instant>,
    /// The step that must go out.
    due: Option<&'static str>,
}

impl SessionModel {
    pub fn has_ended(&self) -> bool {
        self.handshake == "Failed"
            || self.connection.as_ref().is_some_and(|connection| !connection.is_open())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ClientModel {
    config: ClientConfig,
    pub travel: &'static str,
    pub request: Option<(&'static str, TravelType, bool)>,
    pub holds: (bool, bool),
    target: Url,
    last: Url,
    /// Whether the server to go to next has an address yet.
    pub next: Option<bool>,
    pub session: Option<SessionModel>,
    pub expected: Vec<Seen>,
}

impl ClientModel {
    pub fn new(config: &ClientConfig) -> Self {
        let (request, holds, target, last, next, session, expected) = Default::default();
        Self {
            config: config.clone(),
            travel: "Nowhere",
            request,
            holds,
            target,
            last,
            next,
            session,
            expected,
        }
    }

    pub fn connection(&mut self) -> Option<&mut ConnectionModel> {
        self.session.as_mut()?.connection.as_mut()
    }

    /// Gives the travel table an input, and says whether it has a row for it.
    pub fn travel(&mut self, input: &str, now: Instant, taken: &mut Taken) -> bool {
        let Some(row) = taken.step(&TRAVEL, &mut self.travel, input) else { return false };
        if input == "map_loaded" {
            self.last = self.target.clone();
        }
        for action in row.actions() {
            match action {
                ("load", "Local") if self.target.option("listen").is_some() => {
                    self.expected.push(Seen::Load("Listen"))
                }
                ("load", kind) => {
                    self.target = if kind == "Fallback" {
                        self.config.default_map.parse().unwrap_or_default()
                    } else {
                        self.target.clone()
                    };
                    self.expected.push(Seen::Load(kind));
                }
                ("connect", _) => {
                    self.target.remove_option("listen");
                    self.next = Some(self.target.socket_addr().is_some());
                    self.expected
                        .extend((self.next == Some(false)).then_some(Seen::Named("Resolve")));
                }
                ("disconnect", _) => self.disconnect(now, taken),
                ("join", _) => {
                    _ = self.connection().map(|connection| connection.input("join", now, taken))
                }
                _ => self.expected.push(Seen::Named("TravelFailed")),
            }
        }
        true
    }

    fn disconnect(&mut self, now: Instant, taken: &mut Taken) {
        self.next = None;
        let Some(session) = &mut self.session else { return };
        session.is_wanted = false;
        match &mut session.connection {
            Some(connection) => connection.end("Local", now, taken),
            None if session.handshake == "Failed" => {}
            None => {
                (session.handshake, session.due) = ("Failed", None);
                self.expected.push(Seen::Closed("Local"));
            }
        }
    }

    fn browse(
        &mut self,
        (text, how, seamless): (&str, TravelType, bool),
        now: Instant,
        taken: &mut Taken,
    ) {
        let Some(url) = self.last.resolve(text, how).ok().filter(|url| url.protocol() == "unreal")
        else {
            self.travel("invalid URL", now, taken);
            return;
        };
        let stays = seamless && (url.host(), url.port()) == (self.last.host(), self.last.port());
        let input = if url.host().is_empty() { "local URL" } else { "remote URL" };
        self.target = url;
        _ = (stays && self.travel("seamless URL", now, taken)) || self.travel(input, now, taken);
    }

    /// Does what follows from the last input without another: the travel machine hears of the
    /// connection, takes its request, and a new handshake begins.
    pub fn settle(&mut self, now: Instant, taken: &mut Taken) {
        let is_wanted = self.session.as_ref().is_some_and(|session| session.is_wanted);
        if let Some(map) = self
            .connection()
            .and_then(|connection| connection.login.welcomed_to.take())
            .filter(|_| is_wanted)
        {
            let (name, options) = map.split_at(map.find(['?', '#']).unwrap_or(map.len()));
            let url = self
                .target
                .resolve(options, TravelType::Relative)
                .and_then(|mut url| url.set_map(name).map(|()| url));
            let input = if url.is_ok() { "Welcome" } else { "Welcome to no valid map" };
            self.target = url.unwrap_or_default();
            self.travel(input, now, taken);
        }
        if let Some(session) =
            self.session.as_mut().filter(|session| session.is_wanted && session.has_ended())
        {
            session.is_wanted = false;
            self.travel("Connection lost", now, taken);
        }
        if let Some(request) = self.request.take() {
            self.browse(request, now, taken);
        }
        if !(if self.travel == "Loaded" { self.holds.1 } else { self.holds.0 }) {
            self.travel("poll, not held", now, taken);
        }
        let news = self.connection().map(|connection| std::mem::take(&mut connection.expected));
        self.expected.extend(news.unwrap_or_default());
        self.begin(now);
    }

    /// T9.
    fn begin(&mut self, now: Instant) {
        if self.session.is_none() && self.next.take_if(|has_address| *has_address).is_some() {
            let has_token = self.config.common.profile.has_encryption_token()
                && self.target.option("EncryptionToken").is_some();
            let (ids, connection, challenge, last_request, last_data) = Default::default();
            let (handshake, due) = ("Asking", Some("initial"));
            self.session = Some(SessionModel {
                handshake,
                ids,
                connection,
                has_token,
                is_wanted: true,
                began: now,
                last_sent: now,
                challenge,
                last_request,
                last_data,
                due,
            });
        }
    }

    pub fn drained(&mut self, now: Instant) -> Result<(), Broken> {
        let was_closed = !self.expected.iter().any(|seen| matches!(seen, Seen::Closed(_)));
        require!(
            self.session.take().is_some_and(|session| session.has_ended()) && was_closed,
            "E1: Drained came with no Closed before it"
        );
        self.begin(now);
        Ok(())
    }

    fn handshake(
        &mut self,
        input: &str,
        now: Instant,
        packet: Option<&Handshake<'_>>,
        taken: &mut Taken,
    ) -> Option<()> {
        let session = self.session.as_mut()?;
        let row = taken.step(&HANDSHAKE_CLIENT, &mut session.handshake, input)?;
        let ticket = packet.and_then(|packet| packet.step.ticket().copied());
        if let Some(packet) = packet.filter(|_| row.to != "Failed") {
            session.ids = packet.ids;
            session.challenge = ticket
                .filter(|_| input.starts_with("challenge"))
                .map(|ticket| (ticket, now))
                .or(session.challenge);
        }
        for action in row.actions() {
            match action {
                ("send", step) => session.due = Some(step),
                ("tell", event) => self.expected.push(Seen::Named(event)),
                ("end", reason) => self.expected.push(Seen::Closed(reason)),
                _ => {
                    let login = LoginModel::client(self.config.own_login, session.has_token, now);
                    let connection = ConnectionModel::new(
                        Side::Client,
                        &self.config.common,
                        ticket?.cookie,
                        session.ids,
                        login,
                        now,
                    );
                    session.connection.insert(connection).output.expect_message("Hello", false);
                    self.expected.push(Seen::Named("Connected"));
                }
            }
        }
        Some(())
    }

    /// Takes a datagram from the server, and says whether the link accepts it.
    pub fn receive(&mut self, now: Instant, bytes: &[u8], taken: &mut Taken) -> Option<()> {
        let (cx, timers) =
            (Context::new(self.config.common.profile, Side::Server), self.config.common.timers);
        let (format, session) =
            (cx.profile.handshake(), self.session.as_mut().filter(|session| !session.has_ended())?);
        let prefix = Prefix::decode(bytes, &cx).ok()?.1;
        let is_ours = if session.connection.is_some() {
            prefix.ids == session.ids
        } else {
            prefix.ids.map(Ids::client) == session.ids.map(Ids::client)
        };
        is_ours.then_some(())?;
        if !prefix.handshake {
            session.connection.as_mut()?.receive(now, bytes, taken).then_some(())?;
            session.last_data = Some(now);
            self.handshake("data", now, None, taken);
            return Some(());
        }
        let Datagram::Handshake(packet) = Datagram::decode(bytes, &cx).ok()? else { return None };
        let is_spoken = packet.header.zip(format.version()).is_none_or(|(header, newest)| {
            header.version <= newest && (header.version >= 3 || !format.has_ids())
        });
        let input = match packet.step {
            Step::Challenge(ticket) if ticket.timestamp.seconds() > 0.0 && is_spoken => {
                if format.has_ack() { "challenge" } else { "challenge, with h1" }
            }
            Step::Ack(ticket)
                if session
                    .connection
                    .as_ref()
                    .is_none_or(|connection| connection.cookie == ticket.cookie) =>
            {
                "ack"
            }
            Step::VersionUpgrade => "version upgrade",
            Step::RestartRequest if session.handshake == "Done" => {
                let is_within = |time: Option<Instant>, millis| {
                    time.is_some_and(|time| now - time <= Duration::from_millis(millis))
                };
                let is_throttled = is_within(session.last_request.replace(now), 1100)
                    && is_within(session.last_data, 1000)
                    && format.has_double_timestamp();
                (now - session.last_sent > timers.restart_guard && !is_throttled)
                    .then_some("restart request")?
            }
            _ => return None,
        };
        self.handshake(input, now, Some(&packet), taken);
        None
    }

    pub fn tick(&mut self, now: Instant, taken: &mut Taken) {
        let timers = self.config.common.timers;
        let Some(session) = &mut self.session else { return };
        session.connection.iter_mut().for_each(|connection| connection.tick(now, taken));
        let is_old = session.challenge.is_some_and(|(_, came)| now - came >= timers.challenge_life);
        let (is_late, is_due) =
            (now >= session.began + timers.stage, now >= session.last_sent + timers.resend);
        let inputs = [
            (is_late, "deadline"),
            (is_due && is_old, "challenge too old"),
            (is_due, "resend timer"),
        ];
        _ = inputs
            .into_iter()
            .any(|(applies, input)| applies && self.handshake(input, now, None, taken).is_some());
    }

    /// Checks a handshake packet that the client has sent.
    pub fn check_sent(&mut self, now: Instant, packet: &Handshake<'_>) -> Result<(), Broken> {
        let session = self
            .session
            .as_mut()
            .ok_or("a handshake packet went out with no handshake under way")?;
        let (due, name) = (session.due.take(), packet.step.name());
        session.last_sent = now;
        if session.has_ended() {
            return Ok(());
        }
        session.ids = session.ids.or(packet.ids);
        require!(
            due == Some(name) && packet.ids == session.ids,
            "a {name} with {:?} went out, and the model expects {due:?}",
            packet.ids
        );
        require!(
            packet.restart == session.handshake.ends_with("Again"),
            "H14: the restart flag is {}",
            packet.restart
        );
        require!(
            name == "initial"
                || packet.step.ticket() == session.challenge.as_ref().map(|challenge| &challenge.0),
            "H1: the response is not to the latest challenge"
        );
        if let Step::RestartResponse { original, .. } = packet.step {
            require!(
                session.connection.as_ref().is_some_and(|connection| connection.cookie == original),
                "H14: the original cookie is wrong"
            );
        }
        Ok(())
    }

    pub fn check_quiet(&self, now: Instant) -> Result<(), Broken> {
        require!(
            self.expected.is_empty(),
            "the model expects the events {:?}, which did not come",
            self.expected
        );
        let Some(session) = &self.session else { return Ok(()) };
        require!(session.handshake != "Failed", "E1: a handshake has ended and not drained");
        require!(
            session.due.is_none() || session.has_ended(),
            "the model expects a {:?}, which did not go out",
            session.due
        );
        let Some(connection) = &session.connection else { return Ok(()) };
        require!(
            connection.is_open() || now < connection.login.since + self.config.common.timers.linger,
            "E4: a connection lingers too long"
        );
        connection.check_quiet(now)
    }
}
