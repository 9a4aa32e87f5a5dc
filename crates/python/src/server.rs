//! A sans-IO server that numbers its players.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;
use uewire_codec::actor::Transform;
use uewire_codec::message::{ControlMessage, Message, Welcome};
use uewire_codec::primitive::NetGuid;
use uewire_codec::secrets::Secrets;
use uewire_codec::{Context, Side};
use uewire_proto::player::{
    ActorId, Audience, PlayerError, PlayerServer, ServerPlayerEvent, Spawn, TravelOrder,
};
use uewire_proto::transform::PacketTransform;
use uewire_proto::{ConnectionId, ServerConfig, ServerEvent};

use crate::endpoint::{self, Event, PyEvent, Transmit, instant, lock};
use crate::settings::{Dialect, Schema};
use crate::{about, error, values};

/// A connection that has sent Login. Python hears of no other.
struct Guest {
    number: u64,
    name: String,
    secrets: Secrets,
}

struct State {
    server: PlayerServer,
    transform: Option<Box<dyn PacketTransform>>,
    welcome: Welcome,
    auto_accept: bool,
    guests: HashMap<ConnectionId, Guest>,
    connections: HashMap<u64, ConnectionId>,
    last_number: u64,
    buffer: Vec<u8>,
}

impl State {
    fn connection(&self, player: u64) -> PyResult<ConnectionId> {
        let id = self.connections.get(&player).copied();
        id.ok_or_else(|| error(format_args!("there is no player {player}, or it has left")))
    }

    /// An actor as a player has it, by default the controller.
    fn actor(&self, player: u64, actor: Option<u64>) -> PyResult<ActorId> {
        let id = self.connection(player)?;
        let found = match actor {
            Some(actor) => self.server.actor(id, NetGuid(actor)).ok_or(PlayerError::NotOpen),
            None => self.server.controller(id).ok_or(PlayerError::NoController),
        };
        found.map_err(error)
    }

    fn next_event(&mut self) -> Option<Event> {
        loop {
            let (id, event) = self.server.poll_event()?;
            let is_last =
                matches!(event, ServerPlayerEvent::Connection(ServerEvent::Closed { .. }));
            if let Some((class, mut fields)) = self.translate(id, event)
                && let Some(&Guest { number, .. }) = self.guests.get(&id)
            {
                fields["player"] = number.into();
                if is_last {
                    self.guests.remove(&id);
                    self.connections.remove(&number);
                }
                return Some((class, fields));
            }
        }
    }

    fn translate(&mut self, id: ConnectionId, event: ServerPlayerEvent) -> Option<Event> {
        use ServerPlayerEvent::*;
        Some(match event {
            Connection(event) => return self.answer(id, event),
            Controller { actor, .. } => {
                let name = &self.guests.get(&id)?.name;
                ("PlayerJoined", json!({ "name": name, "controller": actor.object().0 }))
            }
            Possessed { pawn, .. } => ("PlayerPossessed", json!({ "pawn": pawn.object().0 })),
            Rpc { actor, call, name, parameters, .. } => {
                let class = self.server.class(actor).ok();
                ("PlayerRpc", values::call_fields(actor.object(), class, &call, name, parameters))
            }
            Failed { error, .. } => ("SendFailed", json!({ "reason": error.to_string() })),
            _ => return None,
        })
    }

    /// An answer fails only if the connection has ended since, and that has its own event.
    fn answer(&mut self, id: ConnectionId, event: ServerEvent) -> Option<Event> {
        let server = &mut self.server;
        match event {
            ServerEvent::Hello { .. } => match &self.transform {
                Some(transform) => _ = server.encrypt(id, transform.clone_transform()),
                None => _ = server.accept_hello(id),
            },
            ServerEvent::Login(request) => {
                let name = request.url.option("Name").unwrap_or_default().to_owned();
                let options = request.url.options().map(|(key, value)| (key, json!(value)));
                let address = server.server().info(id).map(|info| info.path.remote);
                let fields = json!({
                    "name": name,
                    "address": address.as_ref().map(SocketAddr::to_string).unwrap_or_default(),
                    "options": options.collect::<serde_json::Value>(),
                    "player_id": request.login.player_id.text(),
                });
                let mut secrets = Secrets::default();
                let body = Message::Login(request.login);
                secrets.learn(&ControlMessage { body, extra: request.extra });
                self.last_number += 1;
                self.guests.insert(id, Guest { number: self.last_number, name, secrets });
                self.connections.insert(self.last_number, id);
                if self.auto_accept {
                    _ = server.accept_login(id, self.welcome.clone());
                }
                return Some(("Login", fields));
            }
            ServerEvent::JoinRequest { .. } => _ = server.accept_join(id),
            ServerEvent::Writable => return Some(("PlayerWritable", json!({}))),
            ServerEvent::Bunch(bunch) => server.recycle(bunch),
            ServerEvent::Closed { reason, .. } => {
                let reason = reason.explain(&self.guests.get(&id)?.secrets);
                return Some(("PlayerLeft", json!({ "reason": reason })));
            }
            _ => {}
        }
        None
    }
}

#[pyclass(frozen)]
pub struct Server(Mutex<State>);

#[pymethods]
impl Server {
    #[new]
    fn new(
        now: f64,
        dialect: &Dialect,
        schema: &Schema,
        map: &str,
        controller: &str,
        auto_accept: bool,
    ) -> PyResult<Self> {
        let profile = dialect.profile;
        let welcome = Welcome::new(map, "/Script/Engine.GameModeBase");
        ControlMessage::new(Message::Welcome(welcome.clone()), &profile)
            .encode(&Context::new(profile, Side::Server))
            .map_err(about("map"))?;
        let mut config = ServerConfig::new(profile, dialect.network_version);
        config.common.features = dialect.features;
        config.require_encryption = dialect.cipher.is_some();
        let mut layer = schema.layer(&profile)?;
        layer.controller_class = controller.into();
        let server = uewire_proto::Server::new(config, instant(now)?, &mut rand::rng());
        Ok(Self(Mutex::new(State {
            server: PlayerServer::new(server.map_err(error)?, layer),
            transform: dialect.transform(),
            welcome,
            auto_accept,
            guests: HashMap::new(),
            connections: HashMap::new(),
            last_number: 0,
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
        lock(&self.0)?.server.handle_datagram(instant(now)?, from, data);
        Ok(())
    }

    fn handle_timeout(&self, now: f64) -> PyResult<()> {
        lock(&self.0)?.server.handle_timeout(instant(now)?);
        Ok(())
    }

    fn poll_transmit<'py>(&self, py: Python<'py>, now: f64) -> PyResult<Option<Transmit<'py>>> {
        let State { server, buffer, .. } = &mut *lock(&self.0)?;
        endpoint::poll_transmit(py, server, buffer, now)
    }

    fn poll_timeout(&self) -> PyResult<Option<f64>> {
        Ok(endpoint::poll_timeout(&lock(&self.0)?.server))
    }

    fn poll_event<'py>(&self, py: Python<'py>) -> PyResult<Option<PyEvent<'py>>> {
        let event = lock(&self.0)?.next_event();
        event.map(|event| endpoint::event(py, event)).transpose()
    }

    fn connections(&self) -> PyResult<usize> {
        Ok(lock(&self.0)?.server.server().connections())
    }

    fn players(&self) -> PyResult<Vec<u64>> {
        let state = lock(&self.0)?;
        let guests = state.server.controllers().filter_map(|it| state.guests.get(&it.connection()));
        Ok(guests.map(|guest| guest.number).collect())
    }

    fn close(&self, reason: &str) -> PyResult<()> {
        let State { server, guests, .. } = &mut *lock(&self.0)?;
        server.set_accepting(false);
        guests.keys().for_each(|&id| _ = server.refuse(id, reason));
        server.disconnect_all();
        Ok(())
    }

    fn accept(&self, player: u64) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.accept_login(state.connection(player)?, state.welcome.clone()).map_err(error)
    }

    fn refuse(&self, player: u64, reason: &str) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.refuse(state.connection(player)?, reason).map_err(error)
    }

    fn kick(&self, player: u64, reason: &str) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.kick(state.connection(player)?, reason).map_err(error)
    }

    fn travel(&self, player: u64, url: &str) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.travel(state.connection(player)?, &TravelOrder::to_server(url)).map_err(error)
    }

    fn player_state(&self, player: u64) -> PyResult<Option<u64>> {
        let state = lock(&self.0)?;
        Ok(state.server.player_state(state.connection(player)?).map(|id| id.0))
    }

    fn spawn(&self, class: &str, at: [f64; 3], facing: [f64; 3], visible: bool) -> PyResult<u64> {
        let server = &mut lock(&self.0)?.server;
        let mut spawn = Spawn::new(class);
        spawn.transform = Transform::new(at, facing, &server.server().config().common.profile);
        let audience = if visible { Audience::Everyone } else { Audience::Nobody };
        Ok(server.spawn_shared(&spawn, audience).map_err(about(class))?.0)
    }

    fn destroy(&self, actor: u64) -> PyResult<()> {
        lock(&self.0)?.server.destroy(NetGuid(actor)).map_err(error)
    }

    fn show(&self, player: u64, actor: u64) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.show(NetGuid(actor), state.connection(player)?).map(drop).map_err(error)
    }

    fn hide(&self, player: u64, actor: u64) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        state.server.hide(NetGuid(actor), state.connection(player)?).map_err(error)
    }

    fn possess(&self, player: u64, pawn: u64) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        let pawn = state.server.show(NetGuid(pawn), state.connection(player)?).map_err(error)?;
        state.server.possess(pawn).map_err(error)
    }

    fn set(&self, actor: u64, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let server = &mut lock(&self.0)?.server;
        let property = values::property(server.class(NetGuid(actor)).map_err(about(name))?, name)?;
        let (handle, value) = (property.handle, values::from_python(name, &property.ty, value)?);
        server.set(NetGuid(actor), handle, value).map_err(about(name))
    }

    fn get<'py>(&self, py: Python<'py>, actor: u64, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let server = &lock(&self.0)?.server;
        let property = values::property(server.class(NetGuid(actor)).map_err(about(name))?, name)?;
        let value = server.get(NetGuid(actor), property.handle);
        endpoint::to_python(py, &json!(value.map(|value| property.ty.json(value))))
    }

    fn call(
        &self,
        player: u64,
        actor: Option<u64>,
        name: &str,
        placed: Vec<Bound<'_, PyAny>>,
        named: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let state = &mut *lock(&self.0)?;
        let actor = state.actor(player, actor)?;
        let class = state.server.class(actor).map_err(about(name))?;
        let parameters = values::parameters(class, name, &placed, named)?;
        state.server.call_named(actor, name, parameters).map_err(about(name))
    }
}
