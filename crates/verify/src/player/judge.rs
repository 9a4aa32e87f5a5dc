//! Holds the events of both ends to `spec/player.md`.
//!
//! It knows only what the applications have asked for and what they have been told. Each RPC carries
//! a serial number and each actor has a place of its own, so nothing can pass for anything else.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::SocketAddr;

use uewire_proto::codec::actor::{NetField, ObjectRef};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::{Context, Profile, Side};
use uewire_proto::player::{
    Actor, ActorId, ClientPlayerEvent, PackageMap, PlayerError, ServerPlayerEvent, TravelOrder,
};
use uewire_proto::{CallError, ClientEvent, ConnectionId, EndReason, ServerEvent};

use super::Reached;
use uewire_sim::Network;

const CONTROLLER: &str = "/Script/Engine.Default__PlayerController";

/// The number of an RPC among all that a scenario has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Serial(pub u32);

/// An RPC that has been sent.
#[derive(Debug)]
pub(super) struct Call {
    sender: Side,
    object: NetGuid,
    reliable: bool,
    /// The path of the object that it names.
    names: Option<String>,
    has_arrived: bool,
}

impl Call {
    pub fn new(sender: Side, object: NetGuid, reliable: bool, names: Option<String>) -> Self {
        Self { sender, object, reliable, names, has_arrived: false }
    }
}

/// An actor that a server has spawned.
#[derive(Debug)]
struct Spawned {
    id: ActorId,
    path: String,
    place: f64,
    owned: bool,
    is_closed: bool,
    /// `None` until the client has seen it open.
    is_open_on_client: Option<bool>,
}

/// One connection, as both ends have seen it.
#[derive(Debug, Default)]
struct Session {
    has_asked_to_join: bool,
    has_joined: bool,
    has_ended: bool,
    /// The controller comes first.
    actors: Vec<Spawned>,
    calls: BTreeMap<Serial, Call>,
    /// The pawn that the server gave last.
    pawn: Option<NetGuid>,
    offered: BTreeSet<NetGuid>,
    taken: BTreeSet<NetGuid>,
    /// The pawn that the server saw acknowledged last.
    acknowledged: Option<NetGuid>,
    /// The orders that the client has yet to get.
    orders: Vec<TravelOrder>,
    /// The map of the last seamless order, until the server hears that it is loaded.
    loading: Option<String>,
    is_kicked: bool,
}

impl Session {
    fn actor(&mut self, object: NetGuid) -> Option<&mut Spawned> {
        self.actors.iter_mut().find(|actor| actor.id.object() == object)
    }

    fn is_open(&mut self, object: NetGuid) -> bool {
        self.actor(object).is_some_and(|actor| !actor.is_closed)
    }

    fn is_open_on_client(&mut self, object: NetGuid) -> bool {
        self.actor(object).is_some_and(|actor| actor.is_open_on_client == Some(true))
    }

    fn is_owned(&mut self, object: NetGuid) -> bool {
        self.pawn == Some(object) || self.actor(object).is_some_and(|actor| actor.owned)
    }
}

/// A broken rule, and what is wrong.
type Verdict = Result<(), &'static str>;

fn require(condition: bool, otherwise: &'static str) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise) }
}

#[derive(Debug)]
pub(super) struct Judge {
    profile: Profile,
    /// By the client's address, which is new for each.
    sessions: BTreeMap<SocketAddr, Session>,
    /// Each server's connections, in the order of their handshakes.
    connections: Vec<((usize, ConnectionId), SocketAddr)>,
    client_address: SocketAddr,
    /// Whether the client has left every connection of its own accord, and so should end up in a game.
    should_play: bool,
    counter: u32,
    reached: Reached,
    story: Vec<String>,
}

impl Judge {
    pub fn new(profile: Profile, setting: String) -> Self {
        Self {
            profile,
            sessions: BTreeMap::new(),
            connections: Vec::new(),
            client_address: Network::CLIENT,
            should_play: true,
            counter: 0,
            reached: Reached::default(),
            story: vec![setting],
        }
    }

    pub fn note(&mut self, line: String) {
        self.counter += 1;
        self.story.push(line);
    }

    #[track_caller]
    fn enforce(&self, verdict: Verdict, what: &dyn Debug) {
        if let Err(fault) = verdict {
            panic!("{fault}: {what:?}\nafter\n  {}", self.story.join("\n  "));
        }
    }

    /// How many steps and events there have been.
    pub fn story_len(&self) -> usize {
        self.story.len()
    }

    pub fn client_address(&self) -> SocketAddr {
        self.client_address
    }

    pub fn latest_connection(&self) -> Option<(usize, ConnectionId)> {
        self.connections.last().map(|connection| connection.0)
    }

    /// The session of the latest connection, on which the servers' steps act.
    fn latest(&mut self) -> &mut Session {
        let address = self.connections.last().map_or(self.client_address, |last| last.1);
        self.sessions.entry(address).or_default()
    }

    /// The session that the client is in.
    fn current(&mut self) -> &mut Session {
        self.sessions.entry(self.client_address).or_default()
    }

    pub fn has_asked_to_join(&self) -> bool {
        self.sessions.get(&self.client_address).is_some_and(|session| session.has_asked_to_join)
    }

    pub fn next_serial(&self) -> Serial {
        Serial(self.counter)
    }

    pub fn next_place(&self) -> f64 {
        self.counter.into()
    }

    pub fn next_map(&self) -> String {
        format!("/Game/Maps/M{}", self.counter)
    }

    pub fn pick(&mut self, back: u8) -> Option<ActorId> {
        self.latest().actors.iter().rev().cycle().nth(back.into()).map(|actor| actor.id)
    }

    pub fn pick_on_client(&mut self, back: u8) -> Option<NetGuid> {
        let seen = self.current().actors.iter().filter(|actor| actor.is_open_on_client.is_some());
        seen.rev().cycle().nth(back.into()).map(|actor| actor.id.object())
    }

    pub fn is_controller(&mut self, id: ActorId) -> bool {
        self.latest().actors.first().is_some_and(|actor| actor.id == id)
    }

    /// Checks the result of a server's call, and gives the session if the call was made.
    fn accepted<T: Debug>(
        &mut self,
        actor: Option<ActorId>,
        result: &Result<T, PlayerError>,
    ) -> Option<&mut Session> {
        let session = self.latest();
        let is_possible = match actor {
            Some(actor) => session.is_open(actor.object()),
            None => !session.actors.is_empty(),
        };
        let verdict = match result {
            Ok(_) => require(is_possible, "P1, P4: a call without an open actor was accepted"),
            Err(PlayerError::Call(CallError::Full)) => Ok(()),
            Err(_) => require(!is_possible || session.has_ended, "a sound call was refused"),
        };
        self.enforce(verdict, result);
        result.is_ok().then(|| self.latest())
    }

    pub fn spawned(&mut self, result: Result<ActorId, PlayerError>, path: String, owned: bool) {
        let place = self.next_place();
        if let Some((session, id)) = self.accepted(None, &result).zip(result.ok()) {
            let is_new = session.actor(id.object()).is_none();
            let actor =
                Spawned { id, path, place, owned, is_closed: false, is_open_on_client: None };
            session.actors.push(actor);
            self.enforce(require(is_new, "P4: an id was used again"), &id);
        }
    }

    pub fn closed(&mut self, id: ActorId, result: Result<(), PlayerError>) {
        if let Some(actor) = self.accepted(Some(id), &result).and_then(|it| it.actor(id.object())) {
            actor.is_closed = true;
        }
    }

    pub fn offered(&mut self, pawn: ActorId, result: Result<(), PlayerError>) {
        if let Some(session) = self.accepted(Some(pawn), &result) {
            session.pawn = Some(pawn.object());
            session.offered.insert(pawn.object());
        }
    }

    pub fn kicked(&mut self, result: Result<(), PlayerError>) {
        if let Some(session) = self.accepted(None, &result) {
            session.is_kicked = true;
            session.has_ended = true;
        }
    }

    pub fn ordered(&mut self, result: Result<(), PlayerError>, order: TravelOrder) {
        if let Some(session) = self.accepted(None, &result) {
            session.loading = order.seamless.then(|| order.url.clone());
            session.orders.push(order);
        }
    }

    pub fn server_called(&mut self, actor: ActorId, call: Call, result: Result<(), PlayerError>) {
        let serial = self.next_serial();
        if let Some(session) = self.accepted(Some(actor), &result) {
            session.calls.insert(serial, call);
        }
    }

    pub fn client_called(&mut self, call: Call, result: Result<(), PlayerError>) {
        let serial = self.next_serial();
        let session = self.current();
        let is_open = session.is_open_on_client(call.object);
        let verdict = match result {
            Ok(()) => require(is_open, "P4: the client sent on a closed channel"),
            Err(PlayerError::Call(CallError::Full)) => Ok(()),
            Err(_) => require(!is_open || session.has_ended, "a sound call was refused"),
        };
        if result.is_ok() {
            session.calls.insert(serial, call);
        }
        self.enforce(verdict, &result);
    }

    /// Takes an event of one of the servers.
    pub fn server(&mut self, server: usize, id: ConnectionId, event: ServerPlayerEvent) {
        if let ServerPlayerEvent::Connection(ServerEvent::Connected { address, .. }) = event {
            self.connections.push(((server, id), address));
        }
        let connection = self.connections.iter().find(|it| it.0 == (server, id));
        let address = connection.expect("Connected is the first event").1;
        let verdict = self.judge_server(address, &event);
        self.enforce(verdict, &event);
        self.story.push(format!("  server {server}: {event:?}"));
    }

    fn judge_server(&mut self, address: SocketAddr, event: &ServerPlayerEvent) -> Verdict {
        use ServerPlayerEvent as E;
        let session = self.sessions.entry(address).or_default();
        match event {
            E::Connection(ServerEvent::JoinRequest { .. }) => session.has_asked_to_join = true,
            E::Connection(ServerEvent::Joined) => session.has_joined = true,
            E::Connection(ServerEvent::Closed { .. }) => session.has_ended = true,
            E::Connection(ServerEvent::Bunch(_)) => return Err("an actor's bunch came out raw"),
            E::Connection(ServerEvent::Delivered { .. } | ServerEvent::Lost { .. }) => {
                return Err("one of the layer's own receipts came out");
            }
            E::Connection(_) => {}
            E::Controller { actor: id, .. } => {
                require(session.has_joined, "P1: a controller before Join")?;
                require(session.actors.is_empty(), "P1: a second controller")?;
                session.actors.push(Spawned {
                    id: *id,
                    path: CONTROLLER.into(),
                    place: 0.0,
                    owned: true,
                    is_closed: false,
                    is_open_on_client: None,
                });
            }
            E::Rpc { actor: id, call: rpc, .. } => {
                let object = id.object();
                require(session.is_open(object), "P4: an RPC on a closed channel")?;
                require(session.is_owned(object), "P5: an RPC on an actor of someone else's")?;
                // An acknowledgement that a later ClientRestart has overtaken is an ordinary RPC.
                let cx = Context::new(self.profile, Side::Client);
                match rpc.parameters::<Option<ObjectRef>>(&cx) {
                    Ok(Some(pawn)) if session.taken.contains(&pawn.guid) => {}
                    _ => {
                        arrive(session, object, rpc, &cx)?;
                        self.reached.calls += 1;
                    }
                }
            }
            E::NotOwned { actor: id, .. } => {
                require(!session.is_owned(id.object()), "P5: the owner's bunch was dropped")?;
                let is_cause =
                    |call: &Call| call.sender == Side::Client && call.object == id.object();
                require(session.calls.values().any(is_cause), "P4: another actor's bunch")?;
                self.reached.not_owned += 1;
            }
            E::Possessed { pawn, .. } => {
                require(session.pawn == Some(pawn.object()), "P7: not the pawn that was given")?;
                session.acknowledged = session.pawn;
                self.reached.possessions += 1;
            }
            E::LoadedWorld { map, .. } => _ = session.loading.take_if(|loading| loading == map),
            _ => return Err("nothing called for this event"),
        }
        Ok(())
    }

    /// Takes the client's events of one moment, with its package map after them.
    pub fn client(&mut self, events: Vec<ClientPlayerEvent>, map: &PackageMap) {
        let ends =
            |event: &_| matches!(event, ClientPlayerEvent::Connection(ClientEvent::Closed { .. }));
        let map = (!events.iter().any(ends)).then_some(map);
        for event in events {
            let verdict = self.judge_client(&event, map);
            self.enforce(verdict, &event);
            self.story.push(format!("  client: {event:?}"));
        }
    }

    fn judge_client(&mut self, event: &ClientPlayerEvent, map: Option<&PackageMap>) -> Verdict {
        use ClientPlayerEvent as E;
        let session = self.sessions.entry(self.client_address).or_default();
        match event {
            E::Connection(ClientEvent::Closed { reason, .. }) => {
                session.has_ended = true;
                // A client that follows an order closes by itself. Any other end may be its last.
                self.should_play &= *reason == EndReason::Local;
            }
            E::Connection(ClientEvent::Drained { .. }) => {
                self.client_address.set_port(self.client_address.port() + 1)
            }
            E::Connection(ClientEvent::Bunch(_)) => return Err("an actor's bunch came out raw"),
            E::Connection(_) => {}
            E::Controller { actor, .. } => {
                let controller = session.actors.first().map(|it| it.id.object());
                require(controller == Some(actor.id), "P1: a controller that no server gave")?;
                open(session, actor)?;
                self.reached.controllers += 1;
            }
            E::ActorOpened { actor, .. } => {
                require(
                    actor.path.as_deref() != Some(CONTROLLER),
                    "P1: the controller was missed",
                )?;
                let has_controller =
                    session.actors.first().is_some_and(|it| it.is_open_on_client.is_some());
                require(has_controller, "P1: an actor opened before the controller")?;
                open(session, actor)?;
            }
            E::ActorClosed { actor: object, .. } => {
                require(session.is_open_on_client(*object), "P4: a closed actor closed")?;
                require(!session.is_open(*object), "P4: an actor closed by itself")?;
                session
                    .actor(*object)
                    .into_iter()
                    .for_each(|it| it.is_open_on_client = Some(false));
            }
            E::Rpc { actor: object, call: rpc, .. } => {
                require(session.is_open_on_client(*object), "P4: an RPC on a closed channel")?;
                let cx = Context::new(self.profile, Side::Server);
                let (expected, named) = arrive(session, *object, rpc, &cx)?;
                let is_known = |map: &PackageMap| named.and_then(|it| map.path(&it)) == expected;
                require(map.is_none_or(is_known), "P2: an RPC came before the path that it names")?;
                self.reached.calls += 1;
            }
            // The controller opens with its roles.
            E::Block { actor: object, block, .. } if block.has_properties => {
                require(session.is_open_on_client(*object), "P4: a block on a closed channel")?
            }
            E::Property { actor: object, .. } => {
                require(session.is_open_on_client(*object), "P4: a property of a closed actor")?
            }
            E::Possessed { pawn, .. } => {
                require(session.offered.contains(pawn), "P7: a pawn that was not given")?;
                require(session.is_open_on_client(*pawn), "P7: a pawn that is not open")?;
                session.taken.insert(*pawn);
            }
            E::Travel { order, .. } => {
                require(session.orders.first() == Some(order), "P8: not the next order")?;
                session.orders.remove(0);
                session.has_ended |= !order.seamless;
                self.reached.travels += 1;
            }
            E::Kicked { reason, .. } => {
                require(session.is_kicked && reason == "Bye", "P10: no such kick")?
            }
            _ => return Err("nothing called for this event"),
        }
        Ok(())
    }

    /// Checks that all has arrived, once the network has been faultless for a while.
    pub fn finish(mut self) -> Reached {
        let should_play = self.should_play;
        let verdict = completed(self.current(), should_play);
        self.enforce(verdict, &self.sessions[&self.client_address]);
        self.reached
    }
}

fn open(session: &mut Session, seen: &Actor) -> Verdict {
    let actor = session.actor(seen.id).ok_or("P4: an actor that no server spawned")?;
    require(actor.is_open_on_client.replace(true).is_none(), "P1, P4: an actor opened twice")?;
    require(seen.path.as_ref() == Some(&actor.path), "P2: an actor came without its path")?;
    let location = seen.transform.map(|transform| transform.location());
    require(location == Some([actor.place, 0.0, 0.0]), "an actor is in the wrong place")
}

/// Notes the arrival of an RPC. Gives the path that it should name, and the reference in it.
fn arrive(
    session: &mut Session,
    object: NetGuid,
    rpc: &NetField<'_>,
    cx: &Context,
) -> Result<(Option<String>, Option<ObjectRef>), &'static str> {
    let Ok((Some(serial), named)) = rpc.parameters(cx) else { return Err("P6: a garbled RPC") };
    let serial = Serial(serial);
    let is_later = |call: &Call| call.sender == cx.sender && call.object == object && call.reliable;
    let overtaken =
        session.calls.range(serial..).any(|(_, call)| is_later(call) && call.has_arrived);
    let call = session.calls.get_mut(&serial).ok_or("P4: an RPC that nobody sent")?;
    require((call.sender, call.object) == (cx.sender, object), "P4: an RPC reached another actor")?;
    require(!call.has_arrived, "an RPC came twice")?;
    require(!(call.reliable && overtaken), "reliable RPCs came out of order")?;
    call.has_arrived = true;
    Ok((call.names.clone(), named))
}

fn completed(session: &mut Session, should_play: bool) -> Verdict {
    let is_playing = session.has_joined && !session.has_ended;
    require(is_playing || !should_play || session.is_kicked, "P8: the client is in no game")?;
    if !is_playing {
        return Ok(());
    }
    require(!session.actors.is_empty(), "P1: a player has no controller")?;
    let is_in_step = |actor: &Spawned| actor.is_open_on_client == Some(!actor.is_closed);
    require(session.actors.iter().all(is_in_step), "an opening or a close never arrived")?;
    for call in session.calls.values().filter(|call| call.reliable && !call.has_arrived) {
        let takes_it = |it: &Spawned| it.id.object() == call.object && it.owned && !it.is_closed;
        let may_be_dropped = call.sender == Side::Client && !session.actors.iter().any(takes_it);
        require(may_be_dropped, "a reliable RPC never arrived")?;
    }
    let pawn = session.pawn.filter(|pawn| session.actors.iter().any(|it| is_open_as(it, *pawn)));
    require(pawn.is_none() || pawn == session.acknowledged, "P7: a pawn was never acknowledged")?;
    require(session.orders.is_empty(), "P8: an order never arrived")?;
    require(session.loading.is_none(), "P9: the server never heard of the loaded world")
}

fn is_open_as(actor: &Spawned, object: NetGuid) -> bool {
    actor.id.object() == object && !actor.is_closed
}
