//! The player layer (`spec/player.md`): games of several clients on several servers.
//!
//! It knows only what the applications have asked for and what they have been told. Each RPC carries
//! a serial number and each actor has a place of its own, so nothing can pass for anything else.

mod actors;
mod at_rest;
mod client_events;
mod rpcs;
mod server_events;
mod session;
mod traveller;
mod view;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uewire_proto::codec::Profile;
use uewire_proto::codec::actor::FieldBound;
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::Value;
use uewire_proto::player::PlayerConfig;
use uewire_proto::{ConnectionId, Limits, ServerConfig};
use uewire_sim::report::Checked;

pub(crate) use actors::{Actor, Actors, Kind, Reach};
pub(crate) use rpcs::{RpcSerial, SentRpc, VOICE};
pub(crate) use session::{Notice, Question, Session};
pub(crate) use traveller::Traveller;
pub(crate) use view::GAME_PROPERTIES;

/// The archetype of the one class that a game's schema adds.
pub(crate) const HERO: &str = "/Game/Hero.Default__Hero_C";
/// The bound of every class that a game spawns.
pub(crate) const BOUND: FieldBound = FieldBound(13);

/// Which of a game's servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ServerIndex(pub usize);

#[derive(Debug)]
pub(crate) struct GameModel {
    profile: Profile,
    roster_size: usize,
    enforces_map: bool,
    pub has_beacons: bool,
    has_player_states: bool,
    /// How many actors a client can have open.
    most_actors: usize,
    /// Whether the send buffers are small enough for a game to fill them.
    may_lack_room: bool,
    /// Whether the scenario has given a wait the time to run out.
    pub may_time_out: bool,
    /// The actors of each server.
    pub actors: [Actors; 2],
    /// By the client's address, which is new for each.
    pub sessions: BTreeMap<SocketAddr, Session>,
}

impl GameModel {
    pub fn new(server: &ServerConfig, config: &PlayerConfig) -> Self {
        let state = config.schema.class("PlayerState");
        Self {
            profile: server.common.profile,
            has_beacons: server.beacon_host,
            roster_size: config.roster_size,
            enforces_map: config.enforce_map,
            has_player_states: state
                .is_some_and(|it| it.property_named("PlayerNamePrivate").is_some()),
            most_actors: server.common.limits.channels as usize - 3,
            may_lack_room: server.common.limits.send_bytes
                < Limits::new(&server.common.profile).send_bytes,
            may_time_out: false,
            actors: Default::default(),
            sessions: BTreeMap::new(),
        }
    }

    pub fn session(&mut self, address: SocketAddr) -> &mut Session {
        self.sessions.entry(address).or_default()
    }

    /// The address of the client that a server knows by this id.
    pub fn address_of(&self, server: ServerIndex, id: ConnectionId) -> Option<SocketAddr> {
        let mut sessions = self.sessions.iter();
        sessions
            .find(|(_, it)| it.server == server && it.id == Some(id))
            .map(|(&address, _)| address)
    }

    fn sessions_on(&mut self, server: ServerIndex) -> impl Iterator<Item = &mut Session> {
        self.sessions.values_mut().filter(move |session| session.server == server)
    }

    /// Notes a new actor. One that is for everyone comes into the sight of each player.
    pub fn spawned(&mut self, server: ServerIndex, object: NetGuid, actor: Actor) -> Checked {
        if actor.reach == Reach::Everyone {
            let players = self.sessions_on(server).filter(|session| session.has_controller());
            players.for_each(|session| session.shown(object, &actor.values));
        }
        self.actors[server.0].insert(object, actor)
    }

    pub fn shown(&mut self, address: SocketAddr, object: NetGuid) {
        let session = self.sessions.entry(address).or_default();
        session.shown(object, &self.actors[session.server.0][object].values);
    }

    /// Notes that an actor has left a client's sight. One that was spawned there alone is gone.
    pub fn closed(&mut self, address: SocketAddr, object: NetGuid, reason: CloseReason) {
        let session = self.sessions.entry(address).or_default();
        let actor = &mut self.actors[session.server.0][object];
        actor.is_alive &= actor.reach != Reach::OneClient;
        // An older dialect has no reason for an actor that is out of sight.
        session.closed(
            object,
            if self.profile.has_close_reason() { reason } else { CloseReason::DESTROYED },
        );
    }

    pub fn destroyed(&mut self, server: ServerIndex, object: NetGuid) {
        self.actors[server.0][object].is_alive = false;
        self.sessions_on(server).for_each(|session| session.closed(object, CloseReason::DESTROYED));
    }

    pub fn set(&mut self, server: ServerIndex, object: NetGuid, name: &str, value: Value) {
        let viewers = self.sessions_on(server).filter(|session| session.sight.contains(&object));
        viewers.for_each(|session| session.view.allow_value(object, name, &value));
        self.actors[server.0][object].values.insert(name.into(), value);
    }

    pub fn possessed(&mut self, address: SocketAddr, pawn: NetGuid) {
        let session = self.sessions.entry(address).or_default();
        let actors = &mut self.actors[session.server.0];
        if let Some(old) = session.offer(pawn) {
            actors[old].possessor.take_if(|possessor| *possessor == address);
        }
        actors[pawn].possessor = Some(address);
        actors[pawn].was_possessed = true;
    }
}
