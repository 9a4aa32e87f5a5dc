//! A client's travels: browse, pending game, map load, and the fall back to the default map.
//! See `spec/travel.md`.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use uewire_codec::url::{TravelType, Url, UrlError};

use crate::error::{CallError, EndReason};
use crate::logging::log;

/// Names one travel. An answer about an earlier one, or about another client's, fails and changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TravelId(u64);

/// Why a map is to be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoadKind {
    /// To play alone.
    Local,
    /// To play as the server: the URL has `?listen`.
    Listen,
    /// Because Welcome named it.
    Remote,
    /// While the connection stays.
    Seamless,
    /// Because a travel failed and no world is left.
    Fallback,
}

/// Why a travel did not arrive, or its world was lost.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum TravelFailure {
    /// The URL, or the map in Welcome, does not parse.
    #[error("invalid URL: {0}")]
    InvalidUrl(UrlError),
    /// The URL's protocol is not `unreal`.
    #[error("the protocol {0:?} is not ours; for a host without a dot, write unreal://host:port")]
    ForeignProtocol(String),
    /// The application found no address for this host.
    #[error("no address for {0:?}")]
    Unresolved(String),
    /// The connection ended.
    #[error("{0}")]
    Connection(EndReason),
    /// The application could not load the map.
    #[error("the map did not load: {0}")]
    Load(String),
}

/// Where a [`Travel`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TravelState {
    /// No world, and no travel under way.
    Nowhere,
    /// Loading a local map.
    LoadingLocal,
    /// Loading the default map after a failure.
    FallingBack,
    /// In a local world.
    Local,
    /// A pending game, before Welcome.
    Connecting,
    /// Welcome has come; the load has not begun.
    Welcomed,
    /// Loading the server's map.
    Loading,
    /// The server's map is loaded; the travel is not completed.
    Loaded,
    /// In the server's world.
    Playing,
    /// Loading another map on the same connection.
    Seamless,
}

impl TravelState {
    fn has_connection(self) -> bool {
        self >= Self::Connecting
    }
}

/// What a [`Travel`] wants done, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TravelAction {
    /// Close the connection, or stop making it.
    Disconnect,
    /// Connect and log in.
    Connect(TravelId, Box<Url>),
    /// Have the application load a map.
    Load(TravelId, Box<Url>, LoadKind),
    /// Send Join.
    Join,
    /// Tell the application.
    Failed(TravelFailure),
}

/// A travel that has been asked for and has not begun.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Request {
    url: String,
    how: TravelType,
    seamless: bool,
}

/// The travel machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Travel {
    state: TravelState,
    id: TravelId,
    request: Option<Request>,
    /// Where the travel under way goes.
    target: Url,
    /// The last URL that was arrived at.
    last: Url,
    /// Whether a local world still stands behind the pending game.
    has_local_world: bool,
    default_map: Url,
    load_is_held: bool,
    completion_is_held: bool,
}

impl Travel {
    /// A machine with no world.
    pub fn new(default_map: &str) -> Result<Self, UrlError> {
        let mut url = Url::default();
        url.set_map(default_map)?;
        Ok(Self {
            state: TravelState::Nowhere,
            id: TravelId::default(),
            request: None,
            target: Url::default(),
            last: Url::default(),
            has_local_world: false,
            default_map: url,
            load_is_held: false,
            completion_is_held: false,
        })
    }

    /// This machine, with ids that count on from a random number, so that no other has the same.
    pub(crate) fn numbered_from(self, start: u64) -> Self {
        Self { id: TravelId(start), ..self }
    }

    /// Where it stands.
    pub fn state(&self) -> TravelState {
        self.state
    }

    /// The last URL that was arrived at, against which a relative one is resolved.
    pub fn last_url(&self) -> &Url {
        &self.last
    }

    /// Asks for a travel at the next [`poll`](Self::poll). The last request wins (T1).
    pub fn request(&mut self, url: &str, how: TravelType, seamless: bool) {
        let seamless = seamless && how == TravelType::Relative;
        self.request = Some(Request { url: url.into(), how, seamless });
    }

    /// Asks for a seamless travel to a URL that has been resolved already.
    pub(crate) fn request_resolved(&mut self, url: &Url) {
        let url = alloc::format!("{url}");
        self.request = Some(Request { url, how: TravelType::Absolute, seamless: true });
    }

    /// Delays the load of a server's map, or lets it go on.
    pub fn hold_load(&mut self, held: bool) {
        self.load_is_held = held;
    }

    /// Delays Join after the load, or lets it go on.
    pub fn hold_completion(&mut self, held: bool) {
        self.completion_is_held = held;
    }

    /// Whether [`poll`](Self::poll) has something to do.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.request.is_some()
            || (self.state == TravelState::Welcomed && !self.load_is_held)
            || (self.state == TravelState::Loaded && !self.completion_is_held)
    }

    /// Takes one step that is due: a request first, then a load or a completion.
    pub fn poll(&mut self, out: &mut Vec<TravelAction>) {
        if let Some(Request { url, how, seamless }) = self.request.take() {
            return self.browse(&url, how, seamless, out);
        }
        match self.state {
            _ if !self.is_due() => {}
            TravelState::Welcomed => self.load(TravelState::Loading, LoadKind::Remote, out),
            _ => {
                self.set_state(TravelState::Playing);
                out.push(TravelAction::Join);
            }
        }
    }

    fn browse(&mut self, text: &str, how: TravelType, seamless: bool, out: &mut Vec<TravelAction>) {
        let mut url = match self.last.resolve(text, how) {
            Ok(url) if url.protocol() == Url::DEFAULT_PROTOCOL => url,
            Ok(url) => {
                return self.reject(TravelFailure::ForeignProtocol(url.protocol().into()), out);
            }
            Err(error) => return self.reject(TravelFailure::InvalidUrl(error), out),
        };
        let same_server = (url.host(), url.port()) == (self.last.host(), self.last.port());
        let in_game = matches!(self.state, TravelState::Playing | TravelState::Seamless);
        if seamless && in_game && same_server {
            self.begin(url);
            return self.load(TravelState::Seamless, LoadKind::Seamless, out);
        }
        self.disconnect(out);
        if url.host().is_empty() {
            let kind =
                if url.option("listen").is_some() { LoadKind::Listen } else { LoadKind::Local };
            self.begin(url);
            return self.load(TravelState::LoadingLocal, kind, out);
        }
        // A relative URL may have inherited this option, and a client cannot also be a server.
        url.remove_option("listen");
        self.begin(url.clone());
        self.set_state(TravelState::Connecting);
        out.push(TravelAction::Connect(self.id, Box::new(url)));
    }

    /// Reports a URL that leads nowhere, and leaves what is under way as it is (T3).
    fn reject(&mut self, failure: TravelFailure, out: &mut Vec<TravelAction>) {
        if self.state == TravelState::Nowhere {
            self.fail(failure, out)
        } else {
            out.push(TravelAction::Failed(failure))
        }
    }

    /// Takes the map that Welcome names, which may have options.
    pub fn handle_welcome(&mut self, map: &str, out: &mut Vec<TravelAction>) {
        if self.state != TravelState::Connecting {
            return;
        }
        // The server chooses the map and adds options, but cannot send us to another host.
        let (name, options) = Url::split(map);
        let url = self
            .target
            .resolve(options, TravelType::Relative)
            .and_then(|mut url| url.set_map(name).map(|()| url));
        match url {
            Ok(url) => {
                self.target = url;
                self.set_state(TravelState::Welcomed);
            }
            Err(error) => {
                self.disconnect(out);
                self.fail(TravelFailure::InvalidUrl(error), out);
            }
        }
    }

    /// Takes the application's word that the map of travel `id` is loaded.
    pub fn map_loaded(&mut self, id: TravelId) -> Result<(), CallError> {
        let next = match self.loading(id)? {
            TravelState::Loading => TravelState::Loaded,
            TravelState::Seamless => TravelState::Playing,
            _ => TravelState::Local,
        };
        self.set_state(next);
        self.has_local_world = self.state == TravelState::Local;
        self.last = self.target.clone();
        Ok(())
    }

    /// Takes the application's word that the map of travel `id` did not load.
    pub fn map_failed(
        &mut self,
        id: TravelId,
        reason: &str,
        out: &mut Vec<TravelAction>,
    ) -> Result<(), CallError> {
        let failure = TravelFailure::Load(reason.into());
        if self.loading(id)? == TravelState::FallingBack {
            self.set_state(TravelState::Nowhere);
            out.push(TravelAction::Failed(failure));
        } else {
            self.disconnect(out);
            self.fail(failure, out);
        }
        Ok(())
    }

    /// Notes that the connection has ended, or could not be made.
    pub fn handle_failure(&mut self, failure: TravelFailure, out: &mut Vec<TravelAction>) {
        if self.state.has_connection() {
            self.fail(failure, out);
        }
    }

    /// Forgets any request, and leaves the server with no fall back.
    pub fn cancel(&mut self, out: &mut Vec<TravelAction>) {
        self.request = None;
        self.disconnect(out);
    }

    /// The state, if the map of travel `id` is being loaded.
    fn loading(&self, id: TravelId) -> Result<TravelState, CallError> {
        use TravelState::*;
        let is_asked =
            id == self.id && matches!(self.state, LoadingLocal | FallingBack | Loading | Seamless);
        if is_asked { Ok(self.state) } else { Err(CallError::NotAsked) }
    }

    fn set_state(&mut self, next: TravelState) {
        log!(Debug, "travel {:?} -> {next:?}", self.state);
        self.state = next;
    }

    /// Starts a new travel, which makes answers about the last one stale (T8).
    fn begin(&mut self, url: Url) {
        self.id.0 = self.id.0.wrapping_add(1);
        self.target = url;
    }

    fn load(&mut self, state: TravelState, kind: LoadKind, out: &mut Vec<TravelAction>) {
        self.set_state(state);
        self.has_local_world = false;
        out.push(TravelAction::Load(self.id, Box::new(self.target.clone()), kind));
    }

    fn disconnect(&mut self, out: &mut Vec<TravelAction>) {
        if self.state.has_connection() {
            self.set_state(if self.has_local_world {
                TravelState::Local
            } else {
                TravelState::Nowhere
            });
            out.push(TravelAction::Disconnect);
        }
    }

    /// Reports a failure, and loads the default map unless a local world still stands (T7).
    fn fail(&mut self, failure: TravelFailure, out: &mut Vec<TravelAction>) {
        out.push(TravelAction::Failed(failure));
        if self.has_local_world {
            self.set_state(TravelState::Local);
        } else {
            self.begin(self.default_map.clone());
            self.load(TravelState::FallingBack, LoadKind::Fallback, out);
        }
    }
}
