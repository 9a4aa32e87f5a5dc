//! A client's travels (`spec/travel.md`).

use std::net::SocketAddr;

use uewire_proto::ClientConfig;
use uewire_proto::codec::url::{TravelType, Url};
use uewire_proto::travel::LoadKind;
use uewire_sim::scenario::TravelKind;

use super::{Cause, Env, Event};
use crate::differential::resolved;
use crate::tables::rows::travel::{Action, Input, State};

/// The server that the next session is with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// The application has been asked for its address (T10).
    Unresolved,
    At(SocketAddr),
}

/// What follows from an input, for the client to carry out in order.
#[derive(Debug)]
pub(super) enum Effect {
    Tell(&'static str, Event),
    Disconnect,
    Join,
}

/// A travel that has been asked for.
#[derive(Debug)]
struct Request {
    url: String,
    how: TravelKind,
    /// What the URL is resolved against, in place of the last one arrived at.
    base: Option<Url>,
}

pub(crate) const fn travel_type(how: TravelKind) -> TravelType {
    match how {
        TravelKind::Absolute => TravelType::Absolute,
        TravelKind::Partial => TravelType::Partial,
        TravelKind::Relative | TravelKind::Seamless => TravelType::Relative,
    }
}

/// The URL that a request leads to, or why it leads nowhere (T3).
pub(super) fn destination(base: &Url, url: &str, how: TravelKind) -> Result<Url, Cause> {
    match resolved(base, url, travel_type(how)) {
        Some(url) if url.protocol() == "unreal" => Ok(url),
        Some(url) => Err(Cause::ForeignProtocol(url.protocol().into())),
        None => Err(Cause::InvalidUrl),
    }
}

#[derive(Debug)]
pub(crate) struct TravelModel {
    pub state: State,
    request: Option<Request>,
    pub holds_load: bool,
    pub holds_completion: bool,
    /// Where the travel under way goes, and the last URL that was arrived at.
    pub target: Url,
    pub last: Url,
    default_map: Url,
    /// A beacon has no world, so its application is never asked to load one (N2).
    is_beacon: bool,
    pub next: Option<Destination>,
    /// Whether the machine still wants the present session, and so hears how it ends.
    pub(super) is_wanted: bool,
    pub(super) effects: Vec<Effect>,
}

impl TravelModel {
    pub fn new(config: &ClientConfig) -> Self {
        Self {
            state: State::Nowhere,
            request: None,
            holds_load: false,
            holds_completion: false,
            target: Url::default(),
            last: Url::default(),
            default_map: config.default_map.parse().unwrap_or_default(),
            is_beacon: config.beacon_type.is_some(),
            next: None,
            is_wanted: false,
            effects: Vec::new(),
        }
    }

    /// Notes a request, which takes effect at the next poll (T1).
    pub fn request(&mut self, url: &str, how: TravelKind, base: Option<&Url>) {
        self.request = Some(Request { url: url.into(), how, base: base.cloned() });
    }

    pub fn close(&mut self, env: &mut Env) {
        self.request = None;
        self.step(Input::Close, None, env);
    }

    /// Whether the application has been asked to load a map.
    pub fn is_loading(&self) -> bool {
        use State::{FallingBack, Loading, LoadingLocal, Seamless};
        matches!(self.state, LoadingLocal | FallingBack | Loading | Seamless) && !self.is_beacon
    }

    /// Takes the application's answer about a host, and says whether it was asked (T10).
    pub fn resolved(&mut self, address: Option<SocketAddr>, env: &mut Env) -> bool {
        if self.next != Some(Destination::Unresolved) {
            return false;
        }
        self.next = address.map(Destination::At);
        if address.is_none() {
            let cause = Cause::Unresolved(self.target.host().into());
            self.step(Input::ConnectionLost, Some(cause), env);
        }
        true
    }

    /// Gives the table an input, and says whether it has a row for it.
    pub fn step(&mut self, input: Input, mut cause: Option<Cause>, env: &mut Env) -> bool {
        if self.is_beacon && matches!(input, Input::MapLoaded | Input::MapFailed) {
            return false;
        }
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
                    self.target = self.default_map.clone();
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
                    self.effects.push(Effect::Disconnect);
                    None
                }
                Action::Join => {
                    self.effects.push(Effect::Join);
                    None
                }
            };
            let event = event.filter(|it| !(self.is_beacon && matches!(it, Event::LoadMap(..))));
            self.effects.extend(event.map(|event| Effect::Tell(row.rule, event)));
        }
        true
    }

    fn browse(&mut self, request: &Request, env: &mut Env) {
        let base = request.base.as_ref().unwrap_or(&self.last);
        let url = match destination(base, &request.url, request.how) {
            Ok(url) => url,
            Err(cause) => {
                self.step(Input::InvalidUrl, Some(cause), env);
                return;
            }
        };
        let is_same_server = (url.host(), url.port()) == (self.last.host(), self.last.port());
        let may_be_seamless = request.how == TravelKind::Seamless && is_same_server;
        let input = if url.host().is_empty() { Input::LocalUrl } else { Input::RemoteUrl };
        self.target = url;
        // The table has a row for a seamless URL only within a game (T5).
        if !(may_be_seamless && self.step(Input::SeamlessUrl, None, env)) {
            self.step(input, None, env);
        }
    }

    /// Welcome gives the map and may add options, but no host (T6).
    pub(super) fn welcome(&mut self, map: &str, env: &mut Env) {
        if !self.is_wanted {
            return;
        }
        let (name, options) = map.split_at(map.find(['?', '#']).unwrap_or(map.len()));
        let url = resolved(&self.target, options, TravelType::Relative);
        match url.and_then(|mut url| url.set_map(name).ok().map(|()| url)) {
            Some(url) => {
                self.target = url;
                self.step(Input::Welcome, None, env)
            }
            None => self.step(Input::InvalidWelcome, Some(Cause::InvalidUrl), env),
        };
    }

    /// Notes that the present session has ended.
    pub(super) fn session_ended(&mut self, env: &mut Env) {
        if std::mem::take(&mut self.is_wanted) {
            self.step(Input::ConnectionLost, Some(Cause::Connection), env);
        }
    }

    /// The server of the next session, if that can begin now that there is no other (T9).
    pub(super) fn begin_session(&mut self) -> Option<SocketAddr> {
        let Some(Destination::At(server)) = self.next else { return None };
        self.next = None;
        self.is_wanted = true;
        Some(server)
    }

    /// Takes the steps that wait for a poll (T1, T6).
    pub(super) fn poll(&mut self, env: &mut Env) {
        if let Some(request) = self.request.take() {
            self.browse(&request, env);
        }
        let is_held =
            if self.state == State::Loaded { self.holds_completion } else { self.holds_load };
        if !is_held {
            self.step(Input::Poll, None, env);
        }
    }
}
