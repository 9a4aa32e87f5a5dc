//! The client's end: the controller, the other actors, possession, and orders to travel.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use uewire_codec::actor::{Block, ControllerRpc, FieldBound, NetField, Opening, RpcTable, Target};
use uewire_codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::message::ControlMessage;
use uewire_codec::primitive::{Name, NetGuid};
use uewire_codec::schema::{BlockReader, Class, ClassId, Entry, Value};
use uewire_codec::url::{TravelType, Url};
use uewire_codec::value::Text;
use uewire_codec::{Context, Side};

use super::forward::forward;
use super::references::References;
use super::{Actor, ClientPlayerEvent, PackageMap, PlayerConfig, PlayerError, TravelOrder, bunch};
use crate::endpoint::impl_endpoint;
use crate::transform::PacketTransform;
use crate::travel::{LoadKind, TravelId, TravelState};
use crate::{CallError, Client, ClientEvent, Instant, Pacing, Path, SendId, Timers, WholeBunch};

/// A part of a bunch that is yet to become an event.
///
/// A block is split into calls only when its turn comes, so that the application can first give the
/// bound of an actor that has just opened.
#[derive(Clone, Debug)]
enum Pending {
    Event(ClientPlayerEvent),
    Block(NetGuid, Block<'static>),
    Call(NetGuid, NetField<'static>),
    Close(ChannelIndex, CloseReason),
}

#[derive(Clone, Copy, Debug)]
struct OpenActor {
    channel: ChannelIndex,
    class: Option<ClassId>,
    bound: Option<FieldBound>,
}

/// All that ends with the connection.
#[derive(Clone, Debug)]
struct World {
    map: PackageMap,
    actors: BTreeMap<NetGuid, OpenActor>,
    by_channel: BTreeMap<ChannelIndex, NetGuid>,
    references: References,
    has_sent_join: bool,
    controller: Option<NetGuid>,
    /// The controller's bound and stock RPCs.
    rpcs: Option<RpcTable>,
    /// The id that a beacon host has assigned.
    beacon: Option<NetGuid>,
    pawn: Option<NetGuid>,
    /// The pawn that the last ClientRestart named, until that is acknowledged.
    offered_pawn: Option<NetGuid>,
    /// The URL of the server and its map.
    url: Option<Box<Url>>,
    /// Whether a seamless travel has begun that the server is yet to hear the end of.
    is_loading_seamlessly: bool,
    /// Whether an answer to the server waits for room to send.
    is_blocked: bool,
    /// Whether an order that ends the connection waits for the travel machine.
    is_leaving: bool,
}

impl World {
    fn new(config: &PlayerConfig) -> Self {
        Self {
            map: PackageMap::new(config.package_map_bytes),
            actors: BTreeMap::new(),
            by_channel: BTreeMap::new(),
            references: References::default(),
            has_sent_join: false,
            rpcs: None,
            controller: None,
            beacon: None,
            pawn: None,
            offered_pawn: None,
            url: None,
            is_loading_seamlessly: false,
            is_blocked: false,
            is_leaving: false,
        }
    }
}

/// A [`Client`] that finds its controller, follows orders to travel, and has calls on actors.
#[derive(Clone, Debug)]
pub struct PlayerClient {
    client: Client,
    config: PlayerConfig,
    world: World,
    pending: VecDeque<Pending>,
}

impl_endpoint!(PlayerClient);

impl PlayerClient {
    /// Takes over a client that has not joined yet.
    pub fn new(client: Client, config: PlayerConfig) -> Self {
        Self { client, world: World::new(&config), config, pending: VecDeque::new() }
    }

    forward! { Client in client:
        handle_datagram(now: Instant, path: impl Into<Path>, bytes: &[u8]);
        handle_timeout(now: Instant);
        poll_transmit(now: Instant, out: &mut Vec<u8>) -> Option<Path>;
        connect(url: impl Into<Url>);
        travel(url: &str, how: TravelType);
        travel_seamlessly(url: &str);
        resolved(id: TravelId, address: Option<SocketAddr>) -> Result<(), CallError>;
        encrypt(id: TravelId, transform: impl PacketTransform + 'static) -> Result<(), CallError>;
        login(id: TravelId, message: ControlMessage) -> Result<(), CallError>;
        map_loaded(id: TravelId) -> Result<(), CallError>;
        map_failed(id: TravelId, reason: &str) -> Result<(), CallError>;
        hold_load(held: bool);
        hold_completion(held: bool);
        close();
        send as send_bunch(bunch: &WholeBunch) -> Result<(), CallError>;
        send_tracked(bunch: &WholeBunch) -> Result<SendId, CallError>;
        send_message(message: &ControlMessage) -> Result<(), CallError>;
        recycle(bunch: WholeBunch);
        set_pacing(pacing: Pacing) -> Result<(), CallError>;
        set_timers(timers: Timers) -> Result<(), CallError>;
    }

    /// As [`Client::poll_timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        let owes_answer = self.owes_loaded_world() || self.pawn_to_acknowledge().is_some();
        let has_work = !self.pending.is_empty() || owes_answer;
        if has_work { Some(self.client.now()) } else { self.client.poll_timeout() }
    }

    /// The client below, for its configuration, its counters and its state.
    pub const fn client(&self) -> &Client {
        &self.client
    }

    /// The configuration of the player layer.
    pub const fn config(&self) -> &PlayerConfig {
        &self.config
    }

    /// The player's controller.
    pub const fn controller(&self) -> Option<NetGuid> {
        self.world.controller
    }

    /// The pawn that the player controls.
    pub const fn pawn(&self) -> Option<NetGuid> {
        self.world.pawn
    }

    /// The paths that the server has exported on this connection.
    pub const fn package_map(&self) -> &PackageMap {
        &self.world.map
    }

    /// Gives the bound of an actor's class, so that its RPCs can be read and called. In answer to
    /// `ActorOpened`, it applies from the actor's first block.
    pub fn set_bound(&mut self, actor: NetGuid, bound: FieldBound) -> Result<(), PlayerError> {
        self.world.actors.get_mut(&actor).ok_or(PlayerError::NotOpen)?.bound = Some(bound);
        Ok(())
    }

    /// Gives an actor a class of the schema, such as a stock class that its own derives from. In answer
    /// to `ActorOpened`, it applies from the actor's first block.
    pub fn set_class(&mut self, actor: NetGuid, name: &str) -> Result<(), PlayerError> {
        let class = self.config.schema.class(name).ok_or(PlayerError::UnknownClass)?;
        let actor = self.world.actors.get_mut(&actor).ok_or(PlayerError::NotOpen)?;
        actor.class = Some(class.id());
        actor.bound = actor.bound.or(class.bound());
        Ok(())
    }

    /// The class of an actor that is open, if the schema has it.
    pub fn class(&self, actor: NetGuid) -> Option<Class<'_>> {
        self.config.schema.get(self.world.actors.get(&actor)?.class?)
    }

    /// As [`call`](Self::call), for an RPC that the schema has for the actor's class.
    pub fn call_named(
        &mut self,
        actor: NetGuid,
        name: &str,
        parameters: impl IntoIterator<Item = Value>,
    ) -> Result<(), PlayerError> {
        self.actor(actor)?;
        let class = self.class(actor).ok_or(PlayerError::UnknownClass)?;
        let call = bunch::named_call(
            name,
            parameters,
            class,
            self.table_of(actor),
            &self.context(Side::Client),
        )?;
        self.call(actor, &call)
    }

    /// Calls an RPC on an actor, reliably. A server drops it unless the player owns the actor.
    pub fn call(&mut self, actor: NetGuid, rpc: &NetField<'_>) -> Result<(), PlayerError> {
        let bound = self.actor(actor)?.bound.ok_or(PlayerError::NoBound)?;
        self.send(actor, bunch::call_blocks(rpc, bound)?, true)
    }

    /// Sends any blocks on an actor's channel: unreliable RPCs, or those of a sub-object.
    pub fn send(
        &mut self,
        actor: NetGuid,
        blocks: Vec<Block<'_>>,
        reliable: bool,
    ) -> Result<(), PlayerError> {
        let cx = self.context(Side::Client);
        let channel = self.actor(actor)?.channel;
        // The channel may have gone to another actor in events that have yet to be polled (P4).
        let closes = |pending: &Pending| matches!(pending, Pending::Close(it, _) if *it == channel);
        if self.pending.iter().any(closes) || self.client.has_unpolled_close(channel) {
            return Err(PlayerError::NotOpen);
        }
        let bunch = bunch::of_blocks(channel, blocks, reliable, &cx)?;
        Ok(self.client.send(&bunch)?)
    }

    /// The next event.
    pub fn poll_event(&mut self) -> Option<ClientPlayerEvent> {
        loop {
            self.world.has_sent_join |= self.client.travel_state() == TravelState::Playing;
            self.notify_loaded_world();
            let event = match self.pending.pop_front() {
                Some(Pending::Event(event)) => return Some(event),
                Some(Pending::Block(actor, block)) => self.handle_block(actor, block),
                Some(Pending::Call(actor, call)) => self.handle_call(actor, call),
                Some(Pending::Close(channel, reason)) => self.handle_close(channel, reason),
                None => match self.acknowledge_possession() {
                    Some(pawn) => Some(ClientPlayerEvent::Possessed { pawn }),
                    None => {
                        let event = self.client.poll_event();
                        // With no event left, the travel machine has taken its request.
                        self.world.is_leaving &= event.is_some();
                        self.handle_event(event?)
                    }
                },
            };
            if event.is_some() {
                return event;
            }
        }
    }

    fn context(&self, sender: Side) -> Context {
        Context::new(self.client.config().common.profile, sender)
    }

    /// The stock RPCs, if this actor is the controller.
    fn table_of(&self, actor: NetGuid) -> Option<&RpcTable> {
        self.world.rpcs.as_ref().filter(|_| self.world.controller == Some(actor))
    }

    fn actor(&self, id: NetGuid) -> Result<OpenActor, PlayerError> {
        self.world.actors.get(&id).copied().ok_or(PlayerError::NotOpen)
    }

    fn call_controller(&mut self, rpc: &ControllerRpc) -> Result<(), PlayerError> {
        let controller = self.world.controller.ok_or(PlayerError::NoController)?;
        let table = self.world.rpcs.as_ref().ok_or(PlayerError::NoRpcTable)?;
        let field = rpc.encode(table, &self.context(Side::Client))?;
        self.call(controller, &field)
    }

    /// The pawn that ClientRestart has named, once its channel is open, which may be later (P7).
    fn pawn_to_acknowledge(&self) -> Option<NetGuid> {
        let World { offered_pawn, actors, controller, is_blocked, .. } = &self.world;
        offered_pawn.filter(|pawn| actors.contains_key(pawn) && controller.is_some() && !is_blocked)
    }

    /// Answers ClientRestart. A send that finds no room is tried again when there is some.
    fn acknowledge_possession(&mut self) -> Option<NetGuid> {
        let pawn = self.pawn_to_acknowledge()?;
        let answer = ControllerRpc::ServerAcknowledgePossession { pawn: Some(pawn.into()) };
        let result = self.call_controller(&answer);
        self.world.is_blocked = result == Err(CallError::Full.into());
        self.world.offered_pawn.take_if(|_| !self.world.is_blocked);
        result.ok()?;
        self.world.pawn = Some(pawn);
        Some(pawn)
    }

    fn owes_loaded_world(&self) -> bool {
        self.world.is_loading_seamlessly
            && !self.world.is_blocked
            && self.client.travel_state() == TravelState::Playing
    }

    /// Tells the server that a seamless travel is over (P9). A send that finds no room is tried
    /// again when there is some.
    fn notify_loaded_world(&mut self) {
        if !self.owes_loaded_world() {
            return;
        }
        let world =
            self.world.url.as_ref().map(|url| Name::Text { text: url.map().into(), number: 0 });
        let result = self.call_controller(&ControllerRpc::ServerNotifyLoadedWorld { world });
        self.world.is_blocked = result == Err(CallError::Full.into());
        self.world.is_loading_seamlessly = self.world.is_blocked;
    }

    fn handle_event(&mut self, event: ClientEvent) -> Option<ClientPlayerEvent> {
        match event {
            ClientEvent::Bunch(bunch) => {
                self.handle_bunch(bunch);
                return None;
            }
            ClientEvent::Closed { .. } => self.world = World::new(&self.config),
            ClientEvent::Writable => self.world.is_blocked = false,
            ClientEvent::BeaconAccepted { actor } => self.world.beacon = Some(actor),
            ClientEvent::Joined => self.world.has_sent_join = true,
            ClientEvent::LoadMap {
                ref url,
                kind: kind @ (LoadKind::Remote | LoadKind::Seamless),
                ..
            } => {
                self.world.url = Some(url.clone());
                self.world.is_loading_seamlessly = kind == LoadKind::Seamless;
            }
            _ => {}
        }
        Some(ClientPlayerEvent::Connection(event))
    }

    fn handle_bunch(&mut self, bunch: WholeBunch) {
        let cx = self.context(Side::Server);
        let opens_actor = bunch.open && bunch.kind == Some(ChannelKind::Actor);
        if !opens_actor && !self.world.by_channel.contains_key(&bunch.channel) {
            return self.emit(ClientPlayerEvent::Connection(ClientEvent::Bunch(bunch)));
        }
        self.world.map.learn(&bunch, &cx);
        let content = bunch.frame(&cx).ok();
        if let Some(opening) = bunch.actor_opening(&cx) {
            let player = content.as_ref().and_then(|content| content.player);
            let mut actor = self.open(bunch.channel, &opening);
            actor.transform = content.as_ref().and_then(|content| content.transform);
            if self.world.beacon == Some(actor.id) {
                // A host need not send the class, since the client has named it itself.
                if let Some(name) = self
                    .client
                    .config()
                    .beacon_type
                    .clone()
                    .filter(|_| self.class(actor.id).is_none())
                {
                    _ = self.set_class(actor.id, &name);
                }
                self.emit(ClientPlayerEvent::Beacon { actor });
            } else if player.is_some_and(|player| player.index == 0) && self.world.has_sent_join {
                self.world.controller = Some(actor.id);
                self.world.rpcs = self.config.rpc_table(actor.path.as_deref());
                let class = self.config.controller(actor.path.as_deref()).map(Class::id);
                let bound = self.world.rpcs.map(|table| table.bound);
                self.world
                    .actors
                    .insert(actor.id, OpenActor { channel: bunch.channel, class, bound });
                self.emit(ClientPlayerEvent::Controller { actor });
            } else {
                self.emit(ClientPlayerEvent::ActorOpened { actor });
            }
            self.resolve(opening.actor.guid);
        }

        let close = bunch.close.map(|reason| Pending::Close(bunch.channel, reason));
        match content.zip(self.world.by_channel.get(&bunch.channel).copied()) {
            Some((content, actor)) => {
                let blocks = content.blocks.into_iter().map(Block::into_owned);
                self.pending.extend(blocks.map(|block| Pending::Block(actor, block)));
                self.client.recycle(bunch);
            }
            None => self.emit(ClientPlayerEvent::Connection(ClientEvent::Bunch(bunch))),
        }
        self.pending.extend(close);
    }

    fn emit(&mut self, event: ClientPlayerEvent) {
        self.pending.push_back(Pending::Event(event));
    }

    fn open(&mut self, channel: ChannelIndex, opening: &Opening) -> Box<Actor> {
        let id = opening.actor.guid;
        // No engine opens a channel twice, but if a server does, the actor before is gone.
        if let Some(closed) = self.handle_close(channel, CloseReason::DESTROYED) {
            self.emit(closed);
        }
        self.world.by_channel.insert(channel, id);
        let path = self.world.map.path(opening.archetype.as_ref().unwrap_or(&opening.actor));
        let class = path.as_deref().and_then(|path| self.config.schema.class(path));
        let bound = class.and_then(Class::bound);
        self.world.actors.insert(id, OpenActor { channel, class: class.map(Class::id), bound });
        Box::new(Actor { id, channel, path, transform: None })
    }

    fn handle_close(
        &mut self,
        channel: ChannelIndex,
        reason: CloseReason,
    ) -> Option<ClientPlayerEvent> {
        let id = self.world.by_channel.remove(&channel)?;
        // An actor that wakes from dormancy can open its new channel before the old one's close arrives.
        self.actor(id).ok().filter(|actor| actor.channel == channel)?;
        self.world.actors.remove(&id);
        self.world.references.forget(id);
        self.world.controller.take_if(|controller| *controller == id);
        self.world.pawn.take_if(|pawn| *pawn == id);
        Some(ClientPlayerEvent::ActorClosed { actor: id, reason })
    }

    fn handle_block(&mut self, id: NetGuid, block: Block<'static>) -> Option<ClientPlayerEvent> {
        let bound = self.actor(id).ok().and_then(|actor| actor.bound);
        if block.has_properties && block.target == Target::Actor {
            self.handle_properties(id, block, bound);
            return None;
        }
        let Some(calls) = bunch::calls_in(&block, bound) else {
            return Some(ClientPlayerEvent::Block { actor: id, block: Box::new(block) });
        };
        calls.into_iter().rev().for_each(|call| self.pending.push_front(Pending::Call(id, call)));
        None
    }

    /// Tells of each property up to the first unknown one. The calls behind them are believed only if
    /// the block reads to its end, and otherwise it is told whole as well (P6).
    fn handle_properties(
        &mut self,
        actor: NetGuid,
        block: Block<'static>,
        bound: Option<FieldBound>,
    ) {
        let cx = self.context(Side::Server);
        let class = self.world.actors.get(&actor).and_then(|it| self.config.schema.get(it.class?));
        let reader = class.map(|class| class.read(&block, &cx));
        let mut is_read = reader.is_some();
        let mut parts = Vec::new();
        let mut calls = Vec::new();
        for entry in reader
            .map(|it| bound.into_iter().fold(it, BlockReader::with_bound))
            .into_iter()
            .flatten()
        {
            match entry {
                Ok(Entry::Property(property, value)) => {
                    // Only spawned objects, whose ids are even, arrive on channels of their own.
                    let is_spawned = |id: &NetGuid| id.0 != 0 && id.0.is_multiple_of(2);
                    self.world
                        .references
                        .set((actor, property.handle), value.as_object().filter(is_spawned));
                    let (handle, name) = (property.handle, property.name.clone());
                    let event =
                        ClientPlayerEvent::Property { actor, handle, name, value: Box::new(value) };
                    parts.push(Pending::Event(event));
                }
                Ok(Entry::Field(_, call)) => calls.push(Pending::Call(actor, call.into_owned())),
                Err(_) => is_read = false,
            }
        }
        if is_read {
            parts.append(&mut calls);
        } else {
            parts.push(Pending::Event(ClientPlayerEvent::Block { actor, block: Box::new(block) }));
        }
        parts.into_iter().rev().for_each(|part| self.pending.push_front(part));
    }

    /// Tells of the properties that name an actor which has just opened (P15).
    fn resolve(&mut self, target: NetGuid) {
        for (actor, handle) in self.world.references.to(target) {
            if let Some(property) = self.class(actor).and_then(|class| class.property(handle)) {
                let name = property.name.clone();
                self.emit(ClientPlayerEvent::Resolved { actor, handle, name, target });
            }
        }
    }

    fn handle_call(&mut self, id: NetGuid, call: NetField<'static>) -> Option<ClientPlayerEvent> {
        let cx = self.context(Side::Server);
        let stock = self.table_of(id).map(|table| ControllerRpc::decode(&call, table, &cx));
        let spelled = |reason: Option<Text>| reason.map_or(String::new(), |reason| reason.text());
        match stock.and_then(Result::ok).flatten() {
            Some(ControllerRpc::ClientRestart { pawn }) => {
                self.world.pawn = None;
                self.world.offered_pawn = pawn.map(|pawn| pawn.guid);
                self.acknowledge_possession().map(|pawn| ClientPlayerEvent::Possessed { pawn })
            }
            Some(ControllerRpc::ClientTravelInternal { url, travel_type, seamless, .. }) => {
                let order = TravelOrder {
                    url: url.map_or(String::new(), |url| url.text()),
                    how: travel_type.unwrap_or(TravelType::Absolute),
                    seamless,
                };
                if self.config.follow_travel {
                    self.follow(&order);
                }
                Some(ClientPlayerEvent::Travel { order })
            }
            Some(ControllerRpc::ClientWasKicked { reason }) => {
                Some(ClientPlayerEvent::Kicked { reason: spelled(reason) })
            }
            Some(ControllerRpc::ClientReturnToMainMenuWithTextReason { reason }) => {
                Some(ClientPlayerEvent::ReturnToMenu { reason: spelled(reason) })
            }
            _ => {
                let (name, parameters) =
                    bunch::describe_call(&call, self.class(id), self.table_of(id), &cx);
                Some(ClientPlayerEvent::Rpc { actor: id, call, name, parameters })
            }
        }
    }

    /// Starts the travel machine (P8).
    ///
    /// The server may have closed the connection right behind its order, and then the machine is
    /// already on its way to the default map. So the URL is resolved here, against the server's.
    fn follow(&mut self, order: &TravelOrder) {
        let here = self.world.url.as_ref();
        let url = here.and_then(|here| here.resolve(&order.url, order.how).ok());
        let is_seamless = order.seamless && order.how == TravelType::Relative;
        match url.filter(|url| url.protocol() == Url::DEFAULT_PROTOCOL) {
            Some(url) if !is_seamless => {
                self.world.is_leaving = true;
                self.client.connect(url);
            }
            // The machine keeps only its last request, and this one would undo the departure.
            _ if self.world.is_leaving => {}
            Some(url) => self.client.travel_seamlessly_to(&url),
            // The machine reports what is wrong with the URL.
            None => self.client.travel(&order.url, order.how),
        }
    }
}
