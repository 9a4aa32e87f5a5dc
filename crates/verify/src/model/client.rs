//! A client: its travels (`spec/travel.md`), and the session of each.

use std::net::SocketAddr;
use std::rc::Rc;

use uewire_proto::ClientConfig;
use uewire_proto::codec::Datagram;
use uewire_proto::codec::handshake::Step;
use uewire_proto::codec::url::{TravelType, Url};
use uewire_proto::travel::LoadKind;

use super::handshake::Session;
use super::login::LoginModel;
use super::{Cause, ConnectionModel, Env, Event, Expected, Serial};
use crate::tables::rows::client_login;
use crate::tables::rows::travel::{Action, Input, State};
use uewire_sim::report::{Checked, broken, require_eq};

/// The server that the next session is with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// The application has been asked for its address (T10).
    Unresolved,
    At(SocketAddr),
}

#[derive(Debug)]
struct Request {
    url: String,
    how: TravelType,
    is_seamless: bool,
}

#[derive(Debug)]
pub(crate) struct ClientModel {
    config: Rc<ClientConfig>,
    pub state: State,
    request: Option<Request>,
    pub holds_load: bool,
    pub holds_completion: bool,
    /// Where the travel under way goes, and the last URL that was arrived at.
    pub target: Url,
    pub last: Url,
    pub next: Option<Destination>,
    pub session: Option<Session>,
    pub serial: Serial,
    /// Whether the travel machine still wants the session, and so hears how it ends.
    is_wanted: bool,
    pub expected: Expected,
    /// What the sessions that have drained have added to the spare buffers, and to the events.
    pub old_spare_bytes: usize,
    pub old_event_bytes: usize,
}

impl ClientModel {
    pub fn new(config: &ClientConfig) -> Self {
        Self {
            config: Rc::new(config.clone()),
            state: State::Nowhere,
            request: None,
            holds_load: false,
            holds_completion: false,
            target: Url::default(),
            last: Url::default(),
            next: None,
            session: None,
            serial: Serial(0),
            is_wanted: false,
            expected: Expected::default(),
            old_spare_bytes: 0,
            old_event_bytes: 0,
        }
    }

    pub fn connection(&self) -> Option<&ConnectionModel> {
        self.session.as_ref()?.connection.as_ref()
    }

    pub fn connection_mut(&mut self) -> Option<&mut ConnectionModel> {
        self.session.as_mut()?.connection.as_mut()
    }

    /// Notes a request, which takes effect at the next poll (T1).
    pub fn request(&mut self, url: &str, how: TravelType, is_seamless: bool) {
        self.request = Some(Request { url: url.into(), how, is_seamless });
    }

    pub fn close(&mut self, env: &mut Env) {
        self.request = None;
        self.travel(Input::Close, None, env);
    }

    /// Takes the application's answer about a host, and says whether it was asked (T10).
    pub fn resolved(&mut self, address: Option<SocketAddr>, env: &mut Env) -> bool {
        if self.next != Some(Destination::Unresolved) {
            return false;
        }
        self.next = address.map(Destination::At);
        if address.is_none() {
            let cause = Cause::Unresolved(self.target.host().into());
            self.travel(Input::ConnectionLost, Some(cause), env);
        }
        true
    }

    /// Gives the travel table an input, and says whether it has a row for it.
    pub fn travel(&mut self, input: Input, mut cause: Option<Cause>, env: &mut Env) -> bool {
        let Some(row) = env.step(&mut self.state, input) else { return false };
        if input == Input::MapLoaded {
            self.last = self.target.clone();
        }
        for &action in row.actions {
            let load = |kind: LoadKind| Some(Event::LoadMap(self.target.to_string(), kind));
            let event = match action {
                Action::LoadLocal if self.target.option("listen").is_some() => {
                    load(LoadKind::Listen)
                }
                Action::LoadLocal => load(LoadKind::Local),
                Action::LoadRemote => load(LoadKind::Remote),
                Action::LoadSeamless => load(LoadKind::Seamless),
                Action::LoadFallback => {
                    self.target = self.config.default_map.parse().unwrap_or_default();
                    Some(Event::LoadMap(self.target.to_string(), LoadKind::Fallback))
                }
                Action::Fail => cause.take().map(Event::TravelFailed),
                Action::Connect => {
                    self.target.remove_option("listen");
                    let address = self.target.socket_addr();
                    self.next = Some(address.map_or(Destination::Unresolved, Destination::At));
                    let question = Event::Resolve(self.target.host().into(), self.target.port());
                    address.is_none().then_some(question)
                }
                Action::Disconnect => {
                    self.next = None;
                    self.is_wanted = false;
                    self.session.iter_mut().for_each(|session| session.close(env));
                    None
                }
                Action::Join => {
                    let join = client_login::Input::Join;
                    _ = self.connection_mut().map(|it| it.client_input(join, None, env));
                    None
                }
            };
            if let Some(event) = event {
                self.expected.push(row.rule, event);
            }
        }
        true
    }

    fn browse(&mut self, request: &Request, env: &mut Env) {
        let url = match self.last.resolve(&request.url, request.how) {
            Ok(url) if url.protocol() == "unreal" => url,
            other => {
                let foreign = |url: Url| Cause::ForeignProtocol(url.protocol().into());
                self.travel(Input::InvalidUrl, Some(other.map_or(Cause::InvalidUrl, foreign)), env);
                return;
            }
        };
        let is_same_server = (url.host(), url.port()) == (self.last.host(), self.last.port());
        let input = if url.host().is_empty() { Input::LocalUrl } else { Input::RemoteUrl };
        self.target = url;
        // The table has a row for a seamless URL only within a game (T5).
        if !(request.is_seamless && is_same_server && self.travel(Input::SeamlessUrl, None, env)) {
            self.travel(input, None, env);
        }
    }

    /// Welcome gives the map and may add options, but no host (T6).
    fn welcome(&mut self, map: &str, env: &mut Env) {
        let (name, options) = map.split_at(map.find(['?', '#']).unwrap_or(map.len()));
        let url = self.target.resolve(options, TravelType::Relative);
        match url.and_then(|mut url| url.set_map(name).map(|()| url)) {
            Ok(url) => {
                self.target = url;
                self.travel(Input::Welcome, None, env)
            }
            Err(_) => self.travel(Input::InvalidWelcome, Some(Cause::InvalidUrl), env),
        };
    }

    /// Does what follows from an input with no poll: the travel machine hears of the session, and
    /// once that has drained the next one begins (T9).
    pub fn follow_up(&mut self, env: &mut Env) {
        if let Some(LoginModel::Client(login)) = self.connection_mut().map(|it| &mut it.login)
            && let Some(map) = login.welcomed_to.take()
            && self.is_wanted
        {
            self.welcome(&map, env);
        }
        if self.is_wanted && self.session.as_ref().is_some_and(Session::has_ended) {
            self.is_wanted = false;
            self.travel(Input::ConnectionLost, Some(Cause::Connection), env);
        }
        if let Some(session) = &mut self.session {
            session.hand_over_events(&mut self.expected);
        }
        if let Some(session) = self.session.take_if(|session| session.is_drained()) {
            let memory = session.connection.map(|it| it.memory()).unwrap_or_default();
            self.old_spare_bytes += memory.spare_bytes;
            self.old_event_bytes += memory.event_bytes;
            self.serial.0 += 1;
        }
        if let (None, Some(Destination::At(server))) = (&self.session, self.next) {
            self.session =
                Some(Session::new(self.config.clone(), self.target.clone(), server, env.now));
            self.next = None;
            self.is_wanted = true;
        }
    }

    /// Takes the steps of the travel machine that wait for a poll (T1, T6).
    pub fn poll(&mut self, env: &mut Env) {
        if let Some(request) = self.request.take() {
            self.browse(&request, env);
        }
        let is_held =
            if self.state == State::Loaded { self.holds_completion } else { self.holds_load };
        if !is_held {
            self.travel(Input::Poll, None, env);
        }
        self.follow_up(env);
    }

    /// Takes a datagram, and says whether the link accepts it.
    pub fn receive(&mut self, from: SocketAddr, bytes: &[u8], env: &mut Env) -> bool {
        let session = self.session.as_mut().filter(|session| session.server == from);
        let is_accepted = session.is_some_and(|it| it.receive(bytes, self.expected.len(), env));
        self.follow_up(env);
        is_accepted
    }

    /// Takes the application's key, and says whether it was asked for (K4, K11).
    pub fn encrypt(&mut self, env: &mut Env) -> bool {
        let Some(Session { connection: Some(connection), server, .. }) = &mut self.session else {
            return false;
        };
        let can_encrypt = self.config.common.profile.handler_bits() > 0;
        if !(can_encrypt && connection.client_input(client_login::Input::Encrypt, None, env)) {
            return false;
        }
        let server = *server;
        for datagram in std::mem::take(&mut connection.before_key) {
            self.receive(server, &datagram, env);
        }
        true
    }

    pub fn tick(&mut self, env: &mut Env) {
        self.session.iter_mut().for_each(|session| session.tick(self.expected.len(), env));
        self.follow_up(env);
    }

    /// Checks a datagram that the client has sent.
    pub fn check_sent(
        &mut self,
        to: SocketAddr,
        datagram: &Datagram<'_>,
        bytes: usize,
        env: &mut Env,
    ) -> Checked {
        // A new handshake shows that the old connection has sent its last.
        if let Datagram::Handshake(packet) = datagram
            && matches!(packet.step, Step::Initial(_))
            && !packet.restart
            && self.connection().is_some()
        {
            self.check_session_quiet(env)?;
        }
        let session =
            self.session.as_mut().ok_or_else(|| broken!("T9", "silence", "a datagram"))?;
        require_eq!("T10", "a datagram to", session.server, to);
        match (datagram, &mut session.connection) {
            (Datagram::Handshake(packet), _) => session.check_sent(packet, env.now),
            (_, Some(connection)) => connection.check_sent(datagram, bytes, env),
            (_, None) => Err(broken!("H1", "no data before the handshake is done", "a packet")),
        }
    }

    fn check_session_quiet(&mut self, env: &mut Env) -> Checked {
        self.session.as_mut().map_or(Ok(()), |session| session.check_quiet(env))?;
        self.follow_up(env);
        Ok(())
    }

    /// Checks that all that is due has gone out, now that the client has nothing more to send.
    pub fn check_quiet(&mut self, env: &mut Env) -> Checked {
        let serial = self.serial;
        self.check_session_quiet(env)?;
        // If that session has just drained, the first packet of the next is due.
        if self.serial != serial {
            self.check_session_quiet(env)?;
        }
        Ok(())
    }
}
