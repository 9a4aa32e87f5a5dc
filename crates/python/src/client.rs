//! A sans-IO client that answers the steps of a login by itself.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;
use uewire_codec::actor::Handle;
use uewire_codec::primitive::{NetGuid, PlayerId};
use uewire_codec::schema::Value;
use uewire_codec::secrets::Secrets;
use uewire_codec::url::Url;
use uewire_proto::handshake::HandshakeState;
use uewire_proto::player::{Actor, ClientPlayerEvent, PlayerClient, PlayerError};
use uewire_proto::transform::PacketTransform;
use uewire_proto::travel::{LoadKind, TravelFailure, TravelId};
use uewire_proto::{ClientConfig, ClientEvent, EndReason, Stage};

use crate::endpoint::{self, Event, PyEvent, Transmit, instant, lock};
use crate::settings::{Dialect, Schema};
use crate::{about, error, values};

/// What Hello asks for a key with, unless the URL has an `EncryptionToken`.
const DEFAULT_TOKEN: &str = "uewire";

struct State {
    client: PlayerClient,
    transform: Option<Box<dyn PacketTransform>>,
    secrets: Secrets,
    /// The latest value of each property of each open actor.
    properties: HashMap<NetGuid, BTreeMap<Handle, Value>>,
    map: String,
    /// The travel that waits for an address.
    resolving: Option<TravelId>,
    events: VecDeque<Event>,
    has_joined: bool,
    /// Why the client is leaving. `Closed` is told once nothing is left to send.
    ending: Option<serde_json::Value>,
    is_closed: bool,
    /// Whether a travel leaves the present connection, whose end is then no failure.
    is_departing: bool,
    buffer: Vec<u8>,
}

impl State {
    fn next_event(&mut self) -> Option<Event> {
        while self.events.is_empty()
            && let Some(event) = self.client.poll_event()
        {
            let event = self.translate(event);
            self.events.extend(event);
        }
        let is_drained = self.client.client().handshake_state().is_none();
        if self.events.is_empty() && is_drained && self.ending.is_some() && !self.is_closed {
            self.is_closed = true;
            return self.ending.clone().map(|fields| ("Closed", fields));
        }
        self.events.pop_front()
    }

    fn leave(&mut self, failure: Option<&str>) {
        self.ending.get_or_insert(json!({ "error": failure }));
        self.client.close();
    }

    /// The controller can come before the ack of Join is reported, so either one is the arrival.
    fn arrive(&mut self) {
        if !std::mem::replace(&mut self.has_joined, true) {
            self.events.push_back(("Joined", json!({ "map": self.map })));
        }
    }

    fn opened(&mut self, class: &'static str, actor: &Actor) -> Event {
        self.properties.insert(actor.id, BTreeMap::new());
        let location = actor.transform.map(|it| it.location.map_or([0.0; 3], |it| it.get()));
        (class, json!({ "actor": actor.id.0, "path": actor.path, "location": location }))
    }

    fn translate(&mut self, event: ClientPlayerEvent) -> Option<Event> {
        use ClientPlayerEvent::*;
        Some(match event {
            Connection(event) => return self.answer(event),
            Controller { actor, .. } => {
                self.arrive();
                self.opened("Controller", &actor)
            }
            ActorOpened { actor, .. } => self.opened("ActorOpened", &actor),
            ActorClosed { actor, reason, .. } => {
                self.properties.remove(&actor);
                ("ActorClosed", json!({ "actor": actor.0, "reason": reason }))
            }
            Possessed { pawn, .. } => ("Possessed", json!({ "pawn": pawn.0 })),
            Rpc { actor, call, name, parameters, .. } => {
                let class = self.client.class(actor);
                ("Rpc", values::call_fields(actor, class, &call, name, parameters))
            }
            Property { actor, handle, name, value, .. } => {
                let ty = &self.client.class(actor)?.property(handle)?.ty;
                let known = self.properties.entry(actor).or_default();
                let latest = known.entry(handle).or_insert(Value::Bool(false));
                latest.apply(*value);
                ("Property", json!({ "actor": actor.0, "name": name, "value": ty.json(latest) }))
            }
            Block { actor, block, .. } => {
                let payload = hex::encode(uewire_codec::bits::to_bytes(&block.payload));
                let bits = block.payload.len();
                ("Block", json!({ "actor": actor.0, "payload": payload, "bits": bits }))
            }
            Travel { order, .. } => {
                self.secrets.learn_url(&order.url);
                self.is_departing |= !order.seamless;
                ("Travel", json!({ "url": order.url, "seamless": order.seamless }))
            }
            // The text is hidden before it is quoted, since an escape would disguise a secret.
            Kicked { reason, .. } => {
                return self.fail(&format!("kicked: {:?}", self.secrets.hide_in(&reason)));
            }
            ReturnToMenu { reason, .. } => {
                return self.fail(&format!("told to leave: {:?}", self.secrets.hide_in(&reason)));
            }
            _ => return None,
        })
    }

    fn fail(&mut self, reason: &str) -> Option<Event> {
        self.leave(Some(reason));
        None
    }

    /// An answer fails only if the connection has ended since, and that has its own event.
    fn answer(&mut self, event: ClientEvent) -> Option<Event> {
        use ClientEvent::*;
        match event {
            Resolve { id, host, port, .. } => {
                self.resolving = Some(id);
                return Some(("Resolve", json!({ "host": host, "port": port })));
            }
            NeedKey { id, .. } => match &self.transform {
                Some(transform) => _ = self.client.encrypt(id, transform.clone_transform()),
                None => return self.fail("the server wants encryption, so give `key`"),
            },
            LoadMap { kind: LoadKind::Local | LoadKind::Listen, .. } => {
                return self.fail("the order to travel names no server");
            }
            LoadMap { id, url, kind: kind @ (LoadKind::Remote | LoadKind::Seamless), .. } => {
                self.map = url.map().into();
                _ = self.client.map_loaded(id);
                return (kind == LoadKind::Seamless)
                    .then(|| ("Joined", json!({ "map": self.map })));
            }
            Joined => self.arrive(),
            TravelFailed { failure: TravelFailure::Connection(_), .. } if self.is_departing => {}
            TravelFailed { failure: TravelFailure::Connection(reason), .. } => {
                return self.fail(&reason.explain(&self.secrets));
            }
            TravelFailed { failure, .. } => {
                return self.fail(&self.secrets.hide_in(&failure.to_string()));
            }
            Writable => return Some(("Writable", json!({}))),
            Bunch(bunch) => self.client.recycle(bunch),
            Closed { reason, .. } => {
                self.is_departing |= reason == EndReason::Local;
                self.has_joined = false;
                self.properties.clear();
            }
            Drained { .. } => self.is_departing = false,
            _ => {}
        }
        None
    }
}

#[pyclass(frozen)]
pub struct Client(Mutex<State>);

#[pymethods]
impl Client {
    #[new]
    fn new(url: &str, dialect: &Dialect, schema: &Schema, id: Option<&str>) -> PyResult<Self> {
        let mut url = Url::remote(url).map_err(about("the URL"))?;
        let transform = dialect.transform();
        if transform.is_some() && url.option("EncryptionToken").is_none() {
            url.set_option("EncryptionToken", Some(DEFAULT_TOKEN)).map_err(about("the URL"))?;
        }
        let mut secrets = Secrets::default();
        secrets.learn_url(&url.to_string());
        let mut config = ClientConfig::new(dialect.profile, dialect.network_version);
        config.common.features = dialect.features;
        config.require_encryption = transform.is_some();
        if let Some(id) = id {
            secrets.learn_value(id);
            config.player_id = PlayerId::new(id, &dialect.profile);
        }
        let client = uewire_proto::Client::new(config, &mut rand::rng()).map_err(error)?;
        let mut client = PlayerClient::new(client, schema.layer(&dialect.profile)?);
        client.connect(url);
        Ok(Self(Mutex::new(State {
            client,
            transform,
            secrets,
            properties: HashMap::new(),
            map: String::new(),
            resolving: None,
            events: VecDeque::new(),
            has_joined: false,
            ending: None,
            is_closed: false,
            is_departing: false,
            buffer: Vec::new(),
        })))
    }

    fn handle_datagram(
        &self,
        now: f64,
        data: &[u8],
        ip: &str,
        port: u16,
        scope: u32,
    ) -> PyResult<()> {
        let from = endpoint::address(ip, port, scope)?;
        lock(&self.0)?.client.handle_datagram(instant(now)?, from, data);
        Ok(())
    }

    fn handle_timeout(&self, now: f64) -> PyResult<()> {
        lock(&self.0)?.client.handle_timeout(instant(now)?);
        Ok(())
    }

    fn poll_transmit<'py>(&self, py: Python<'py>, now: f64) -> PyResult<Option<Transmit<'py>>> {
        let State { client, buffer, .. } = &mut *lock(&self.0)?;
        endpoint::poll_transmit(py, client, buffer, now)
    }

    fn poll_timeout(&self) -> PyResult<Option<f64>> {
        let state = lock(&self.0)?;
        let is_drained = state.client.client().handshake_state().is_none();
        let owes_closed = is_drained && state.ending.is_some() && !state.is_closed;
        let has_event = owes_closed || !state.events.is_empty();
        Ok(if has_event { Some(0.0) } else { endpoint::poll_timeout(&state.client) })
    }

    fn poll_event<'py>(&self, py: Python<'py>) -> PyResult<Option<PyEvent<'py>>> {
        let event = lock(&self.0)?.next_event();
        event.map(|event| endpoint::event(py, event)).transpose()
    }

    fn resolved(&self, address: Option<(String, u16, u32)>) -> PyResult<()> {
        let address = address.map(|(ip, port, scope)| endpoint::address(&ip, port, scope));
        let mut state = lock(&self.0)?;
        let id = state.resolving.ok_or_else(|| error("no address was asked for"))?;
        // The answer is refused only if that travel has been given up since.
        _ = state.client.resolved(id, address.transpose()?);
        Ok(())
    }

    fn close(&self, failure: Option<&str>) -> PyResult<()> {
        lock(&self.0)?.leave(failure);
        Ok(())
    }

    /// Why the client is leaving, unless that is its own wish.
    fn failure(&self) -> PyResult<Option<String>> {
        Ok(lock(&self.0)?.ending.as_ref().and_then(|it| it["error"].as_str()).map(String::from))
    }

    /// What the login waits for, in words.
    fn stage(&self) -> PyResult<String> {
        let state = lock(&self.0)?;
        let client = state.client.client();
        let stage = match (client.info(), client.handshake_state()) {
            (Some(info), _) => info.login.stage(),
            (None, Some(HandshakeState::Responding)) => Stage::CookieAck,
            (None, _) => Stage::Cookie,
        };
        Ok(stage.to_string())
    }

    fn map(&self) -> PyResult<String> {
        Ok(lock(&self.0)?.map.clone())
    }

    fn controller(&self) -> PyResult<Option<u64>> {
        Ok(lock(&self.0)?.client.controller().map(|id| id.0))
    }

    fn pawn(&self) -> PyResult<Option<u64>> {
        Ok(lock(&self.0)?.client.pawn().map(|id| id.0))
    }

    fn rtt(&self) -> PyResult<Option<f64>> {
        let info = lock(&self.0)?.client.client().info();
        Ok(info.and_then(|info| info.stats.rtt).map(|rtt| rtt.as_secs_f64()))
    }

    fn properties<'py>(&self, py: Python<'py>, actor: u64) -> PyResult<Bound<'py, PyAny>> {
        let (state, actor) = (lock(&self.0)?, NetGuid(actor));
        let known = state.properties.get(&actor).ok_or_else(|| error(PlayerError::NotOpen))?;
        let named = known.iter().filter_map(|(&handle, value)| {
            let property = state.client.class(actor)?.property(handle)?;
            Some((property.name.clone(), json!(property.ty.json(value))))
        });
        endpoint::to_python(py, &named.collect())
    }

    fn call(
        &self,
        actor: Option<u64>,
        name: &str,
        placed: Vec<Bound<'_, PyAny>>,
        named: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let State { client, properties, .. } = &mut *lock(&self.0)?;
        let actor = actor.map(NetGuid).or(client.controller());
        let actor = actor.ok_or(PlayerError::NoController).map_err(about(name))?;
        let is_open = properties.contains_key(&actor);
        let missing = if is_open { PlayerError::UnknownClass } else { PlayerError::NotOpen };
        let class = client.class(actor).ok_or(missing).map_err(about(name))?;
        let parameters = values::parameters(class, name, &placed, named)?;
        client.call_named(actor, name, parameters).map_err(about(name))
    }
}
