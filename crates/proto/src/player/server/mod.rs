//! The server's end: a controller for each player, and the calls that act on actors.

mod beacon;
mod channels;
mod player_state;
mod replica;
mod replication;
mod views;
mod world;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;

use uewire_codec::actor::{Block, ControllerRpc, Handle, LocalPlayer, NetField};
use uewire_codec::actor::{PropertyWriter, RpcTable, Target};
use uewire_codec::bunch::CloseReason;
use uewire_codec::message::{ControlMessage, Extra, Welcome};
use uewire_codec::primitive::{Name, NetGuid};
use uewire_codec::schema::{Class, ClassId, Value};
use uewire_codec::url::TravelType;
use uewire_codec::value::{Enum, Text};
use uewire_codec::{Context, Side};

use super::forward::forward;
use super::{ActorId, PackageMap, PlayerConfig, PlayerError, ServerPlayerEvent, Spawn};
use super::{TravelOrder, bunch};
use crate::endpoint::impl_endpoint;
use crate::transform::PacketTransform;
use crate::{
    CallError, ConnectionId, Instant, MustTravel, Pacing, Path, SendId, Server, ServerEvent,
    Timers, WholeBunch,
};
use player_state::Roster;
use replica::{CLOSED_BY_CLIENT, Purpose, Replica, sending};
use world::{Version, World};

/// The properties RemoteRole and Role with which a player's own controller opens: it is an
/// autonomous proxy on the client, and the server has authority.
const CONTROLLER_ROLES: [(Handle, Enum<4>); 2] = [(Handle(5), Enum(2)), (Handle(14), Enum(3))];

/// What a player's package map, controller and PlayerState count for in the server's budget (E13).
const PLAYER_BYTES: usize = 8 << 10;

type Replicas = BTreeMap<ConnectionId, Replica>;

/// Something that the layer sends of its own accord.
#[derive(Clone, Debug)]
enum Duty {
    SpawnController,
    OpenBeacon,
    Travel(TravelOrder),
}

/// A [`Server`] that gives each player a controller, and has calls on actors.
#[derive(Clone, Debug)]
pub struct PlayerServer {
    server: Server,
    config: PlayerConfig,
    world: World,
    roster: Roster,
    /// The id and the actor of each beacon that has been accepted and is yet to open.
    beacons: BTreeMap<ConnectionId, (NetGuid, Spawn)>,
    /// The clients that replication may have something to send to.
    due: VecDeque<ConnectionId>,
    /// One for each connection from `Joined` to `Drained`.
    replicas: Replicas,
    events: VecDeque<(ConnectionId, ServerPlayerEvent)>,
    /// What waits for room in a send buffer, in order.
    duties: Vec<(ConnectionId, Duty)>,
}

impl_endpoint!(PlayerServer);

impl PlayerServer {
    /// Takes over a server that has no players yet.
    pub fn new(mut server: Server, mut config: PlayerConfig) -> Self {
        server.count_layer_bytes(PLAYER_BYTES);
        // A beacon's actor has none of a controller's RPCs.
        config.rpcs = config
            .rpc_table(Some(&config.controller_class))
            .filter(|_| !server.config().beacon_host);
        Self {
            world: World::new(sending(&server), server.config().common.limits.bunch_bytes),
            roster: Roster::default(),
            beacons: BTreeMap::new(),
            due: VecDeque::new(),
            server,
            config,
            replicas: BTreeMap::new(),
            events: VecDeque::new(),
            duties: Vec::new(),
        }
    }

    forward! { Server in server:
        handle_datagram(now: Instant, path: impl Into<Path>, bytes: &[u8]);
        handle_timeout(now: Instant);
        accept_hello(id: ConnectionId) -> Result<(), CallError>;
        encrypt(id: ConnectionId, transform: impl PacketTransform + 'static) -> Result<(), CallError>;
        upgrade(id: ConnectionId) -> Result<(), CallError>;
        accept_login(id: ConnectionId, welcome: Welcome) -> Result<(), CallError>;
        accept_login_with(id: ConnectionId, welcome: Welcome, extra: Vec<Extra>) -> Result<(), CallError>;
        accept_join(id: ConnectionId) -> Result<(), CallError>;
        refuse(id: ConnectionId, reason: &str) -> Result<(), CallError>;
        close as disconnect(id: ConnectionId) -> Result<(), CallError>;
        close_all as disconnect_all();
        send as send_bunch(id: ConnectionId, bunch: &WholeBunch) -> Result<(), CallError>;
        send_tracked(id: ConnectionId, bunch: &WholeBunch) -> Result<SendId, CallError>;
        send_message(id: ConnectionId, message: &ControlMessage) -> Result<(), CallError>;
        recycle(bunch: WholeBunch);
        set_timers(id: ConnectionId, timers: Timers) -> Result<(), CallError>;
        set_pacing(id: ConnectionId, pacing: Pacing) -> Result<(), CallError>;
        set_accepting(accepting: bool);
        set_map(map: &str);
        begin_map_change(map: &str, seamless: bool);
        finish_map_change() -> Result<(), CallError>;
    }

    /// As [`Server::poll_timeout`].
    pub fn poll_timeout(&self) -> Option<Instant> {
        let is_idle = self.events.is_empty() && self.due.is_empty() && !self.world.has_changes();
        if is_idle { self.server.poll_timeout() } else { Some(self.server.now()) }
    }

    /// The server below, for its configuration, its counters and the state of its connections.
    pub const fn server(&self) -> &Server {
        &self.server
    }

    /// The configuration of the player layer, with the controller's `rpcs` filled in from the schema.
    pub const fn config(&self) -> &PlayerConfig {
        &self.config
    }

    /// The controller of every player who has one.
    pub fn controllers(&self) -> impl Iterator<Item = ActorId> {
        self.replicas.keys().filter_map(|&id| self.controller(id))
    }

    /// A player's controller.
    pub fn controller(&self, id: ConnectionId) -> Option<ActorId> {
        let object = self.replicas.get(&id)?.controller?;
        Some(ActorId { connection: id, object })
    }

    /// An actor as one player has it, if it is open there.
    pub fn actor(&self, id: ConnectionId, object: NetGuid) -> Option<ActorId> {
        self.replicas.get(&id)?.actor(object).ok()?;
        Some(ActorId { connection: id, object })
    }

    /// The class of an actor in the schema.
    pub fn class(&self, actor: impl Into<NetGuid>) -> Result<Class<'_>, PlayerError> {
        self.world.class(actor.into(), &self.config.schema)
    }

    /// A player's package map, which gives the path of an object that the client refers to.
    pub fn package_map(&self, id: ConnectionId) -> Option<&PackageMap> {
        self.replicas.get(&id).map(|replica| &replica.map)
    }

    /// The next event, and its connection.
    pub fn poll_event(&mut self) -> Option<(ConnectionId, ServerPlayerEvent)> {
        use ServerPlayerEvent::{Block, Possessed, Rpc};
        loop {
            match self.events.pop_front() {
                // The application may close an actor between two calls of one bunch (P4).
                Some((_, Rpc { actor, .. } | Block { actor, .. } | Possessed { pawn: actor }))
                    if !self.is_open(actor) => {}
                Some(event) => return Some(event),
                None => {
                    let (id, event) = self.server.poll_event()?;
                    self.handle_event(id, event);
                }
            }
        }
    }

    /// The id by which a player's client will know the static object at `path`, such as a class
    /// that an RPC names. The path goes out with the layer's next bunch.
    pub fn export(&mut self, id: ConnectionId, path: &str) -> Result<NetGuid, PlayerError> {
        player(&mut self.replicas, id)?.offer(&self.server, path)
    }

    /// A new id for a sub-object that a block creates on a player's client.
    pub fn new_subobject(&mut self, id: ConnectionId) -> Result<NetGuid, PlayerError> {
        player(&mut self.replicas, id).map(|_| self.world.new_id())
    }

    /// Spawns an actor on one player's client. [`spawn_shared`](Self::spawn_shared) makes one for many.
    pub fn spawn(&mut self, id: ConnectionId, spawn: &Spawn) -> Result<ActorId, PlayerError> {
        player(&mut self.replicas, id)?;
        let class = self.config.schema.class(&spawn.archetype);
        let spawn = Spawn { bound: spawn.bound.or_else(|| class?.bound()), ..spawn.clone() };
        self.spawn_private(id, &spawn, class.map(Class::id), None)
    }

    /// Closes an actor's channel; a shared actor lives on for the others. What the client still sends on it is dropped.
    pub fn close(&mut self, actor: ActorId, reason: CloseReason) -> Result<(), PlayerError> {
        let replica = replica_of(&mut self.replicas, actor)?;
        let channel = replica.actor(actor.object)?.channel;
        replica.send_close(&mut self.server, actor.object, channel, reason)?;
        replica.retire(actor.object, channel);
        self.world.remove_viewer(actor.object, actor.connection);
        Ok(())
    }

    /// As [`close`](Self::close), with blocks that the client is told of just before, such as a last RPC.
    pub fn close_with(
        &mut self,
        actor: ActorId,
        blocks: Vec<Block<'_>>,
        reason: CloseReason,
    ) -> Result<(), PlayerError> {
        let replica = replica_of(&mut self.replicas, actor)?;
        let (object, channel) = (actor.object, replica.actor(actor.object)?.channel);
        let mut bunch = bunch::of_blocks(channel, blocks, true, &sending(&self.server))?;
        bunch.close = Some(reason);
        replica.send_tracked(
            &mut self.server,
            &mut bunch,
            None,
            Purpose::Close { object, channel },
        )?;
        replica.retire(object, channel);
        self.world.remove_viewer(object, actor.connection);
        Ok(())
    }

    /// Gives the player this pawn in place of any other. `Possessed` follows when the client has it.
    #[doc(alias = "ClientRestart")]
    pub fn possess(&mut self, pawn: ActorId) -> Result<(), PlayerError> {
        replica_of(&mut self.replicas, pawn)?.actor(pawn.object)?;
        let restart = ControllerRpc::ClientRestart { pawn: Some(pawn.object.into()) };
        self.call_controller(pawn.connection, &restart)?;
        let replica = replica_of(&mut self.replicas, pawn)?;
        replica.pawn = Some(pawn.object);
        let old_pawn = replica.last_pawn.replace(pawn.object);
        self.link_pawn(pawn, old_pawn);
        Ok(())
    }

    /// Calls an RPC on an actor, reliably.
    pub fn call(&mut self, actor: ActorId, rpc: &NetField<'_>) -> Result<(), PlayerError> {
        let bound = replica_of(&mut self.replicas, actor)?.actor(actor.object)?.bound;
        let blocks = bunch::call_blocks(rpc, bound.ok_or(PlayerError::NoBound)?)?;
        self.send(actor, blocks, true)
    }

    /// As [`call`](Self::call), for an RPC that the schema has for the actor's class.
    pub fn call_named(
        &mut self,
        actor: ActorId,
        name: &str,
        parameters: impl IntoIterator<Item = Value>,
    ) -> Result<(), PlayerError> {
        replica_of(&mut self.replicas, actor)?.actor(actor.object)?;
        let class = self.world.class(actor.object, &self.config.schema)?;
        let table =
            self.config.rpcs.as_ref().filter(|_| self.controller(actor.connection) == Some(actor));
        let call = bunch::named_call(name, parameters, class, table, &sending(&self.server))?;
        self.call(actor, &call)
    }

    /// Calls a stock RPC on a player's controller, and does nothing more.
    pub fn call_controller(
        &mut self,
        id: ConnectionId,
        rpc: &ControllerRpc,
    ) -> Result<(), PlayerError> {
        let controller = self.controller(id).ok_or(PlayerError::NoController)?;
        let table = self.config.rpcs.as_ref().ok_or(PlayerError::NoRpcTable)?;
        let field = rpc.encode(table, &sending(&self.server))?;
        self.call(controller, &field)
    }

    /// Sends any blocks on an actor's channel: properties, sub-objects, or unreliable RPCs.
    pub fn send(
        &mut self,
        actor: ActorId,
        blocks: Vec<Block<'_>>,
        reliable: bool,
    ) -> Result<(), PlayerError> {
        replica_of(&mut self.replicas, actor)?.send_blocks(
            &mut self.server,
            actor.object,
            blocks,
            reliable,
        )
    }

    /// Orders a player to travel. Unless that is seamless, the client then closes the connection.
    #[doc(alias = "ClientTravel")]
    pub fn travel(&mut self, id: ConnectionId, order: &TravelOrder) -> Result<(), PlayerError> {
        let rpc = ControllerRpc::ClientTravelInternal {
            url: (!order.url.is_empty()).then(|| order.url.as_str().into()),
            travel_type: Some(order.how).filter(|&how| how != TravelType::Absolute),
            seamless: order.seamless,
            map_guid: None,
        };
        self.call_controller(id, &rpc)
    }

    /// Tells a player why, then closes the connection. After an error the connection stays.
    #[doc(alias = "ClientWasKicked")]
    pub fn kick(&mut self, id: ConnectionId, reason: &str) -> Result<(), PlayerError> {
        let kick = ControllerRpc::ClientWasKicked { reason: Some(Text::new(reason)) };
        self.call_controller(id, &kick)?;
        Ok(self.server.close(id)?)
    }

    fn is_open(&self, actor: ActorId) -> bool {
        let replica = self.replicas.get(&actor.connection);
        replica.is_some_and(|replica| replica.actor(actor.object).is_ok())
    }

    fn handle_event(&mut self, id: ConnectionId, event: ServerEvent) {
        let mut duty = None;
        let has_room = matches!(event, ServerEvent::Writable);
        match (&event, self.replicas.get_mut(&id)) {
            (ServerEvent::Joined, None) => {
                self.replicas
                    .insert(id, Replica::new(id, &self.config, &self.server.config().common));
                let is_beacon = self.server.config().beacon_host;
                duty = Some(if is_beacon { Duty::OpenBeacon } else { Duty::SpawnController });
            }
            (ServerEvent::MustTravel { reason: why }, _) if self.config.enforce_map => {
                duty = Some(Duty::Travel(match why {
                    MustTravel::WrongMap(map) => TravelOrder::to_map(map, false),
                    MustTravel::Seamless(map) => TravelOrder::to_map(map, true),
                }));
            }
            (
                &(ServerEvent::Delivered { id: receipt } | ServerEvent::Lost { id: receipt }),
                Some(replica),
            ) => {
                let was_delivered = matches!(event, ServerEvent::Delivered { .. });
                if replica.handle_receipt(receipt, was_delivered) {
                    return replica.mark_due(&mut self.due);
                }
            }
            (ServerEvent::Login(request), _) => self.roster.note_login(id, &request.url),
            (ServerEvent::Writable, Some(replica)) => replica.mark_due(&mut self.due),
            (ServerEvent::Closed { .. }, _) => self.remove_player(id),
            (ServerEvent::Drained { .. }, _) => {
                self.replicas.remove(&id);
                self.duties.retain(|(waiting, _)| *waiting != id);
            }
            _ => {}
        }
        match event {
            ServerEvent::Bunch(bunch) => self.handle_bunch(id, bunch),
            event => self.events.push_back((id, ServerPlayerEvent::Connection(event))),
        }
        if duty.is_some() || has_room {
            self.duties.extend(duty.map(|duty| (id, duty)));
            self.perform_duties();
        }
    }

    fn perform_duties(&mut self) {
        for (id, duty) in core::mem::take(&mut self.duties) {
            // A travel order must stay behind the controller that is to carry it.
            let is_behind = self.duties.iter().any(|(waiting, _)| *waiting == id);
            let result = match &duty {
                _ if is_behind => Err(CallError::Full.into()),
                Duty::SpawnController => self.spawn_controller(id),
                Duty::OpenBeacon => self.open_beacon(id),
                Duty::Travel(order) => self.travel(id, order),
            };
            match result {
                // The connection has ended, or the controller has failed or closed. Each has its own event.
                Ok(())
                | Err(PlayerError::Call(CallError::Closed | CLOSED_BY_CLIENT))
                | Err(PlayerError::NoController) => {}
                Err(PlayerError::Call(CallError::Full)) => self.duties.push((id, duty)),
                Err(error) => self.events.push_back((id, ServerPlayerEvent::Failed { error })),
            }
        }
    }

    fn spawn_controller(&mut self, id: ConnectionId) -> Result<(), PlayerError> {
        let cx = sending(&self.server);
        let mut roles = PropertyWriter::new(&cx);
        CONTROLLER_ROLES.iter().try_for_each(|(handle, role)| roles.write(*handle, role))?;
        let mut spawn = Spawn::new(&self.config.controller_class);
        spawn.bound = self.config.rpcs.map(|table| table.bound);
        spawn.owned = true;
        spawn.blocks.push(roles.finish(Target::Actor));

        let class = self.config.controller(Some(&spawn.archetype)).map(Class::id);
        let controller =
            self.spawn_private(id, &spawn, class, Some(LocalPlayer::main(&cx.profile)))?;
        replica_of(&mut self.replicas, controller)?.controller = Some(controller.object);
        self.events.push_back((id, ServerPlayerEvent::Controller { actor: controller }));
        self.show_public_actors(id);
        self.spawn_player_state(controller)
    }

    fn spawn_private(
        &mut self,
        id: ConnectionId,
        spawn: &Spawn,
        class: Option<ClassId>,
        player: Option<LocalPlayer>,
    ) -> Result<ActorId, PlayerError> {
        let replica = self.replicas.get_mut(&id).ok_or(CallError::Closed)?;
        let object = self.world.new_id();
        replica.spawn(&mut self.server, object, spawn, Version::default(), player)?;
        self.world.insert(object, None, class, Some([id].into()));
        Ok(ActorId { connection: id, object })
    }

    /// Frees all that the world holds for a player whose connection has ended.
    fn remove_player(&mut self, id: ConnectionId) {
        self.remove_player_state(id);
        self.beacons.remove(&id);
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.forget_actors();
            let views = core::mem::take(&mut replica.views);
            views.objects().for_each(|object| self.world.remove_viewer(object, id));
        }
    }

    fn handle_bunch(&mut self, id: ConnectionId, bunch: WholeBunch) {
        let mut emit = |event| self.events.push_back((id, event));
        let replica = self.replicas.get_mut(&id).filter(|replica| replica.has_used(bunch.channel));
        let Some(replica) = replica else {
            return emit(ServerPlayerEvent::Connection(ServerEvent::Bunch(bunch)));
        };
        // A reliable bunch that has crossed our close is still delivered, but its actor is gone (P4).
        let Some(object) = replica.actor_on(bunch.channel) else {
            if bunch.close.is_some() {
                replica.handle_crossing_close(&bunch);
                replica.mark_due(&mut self.due);
            }
            return self.server.recycle(bunch);
        };
        let actor = ActorId { connection: id, object };
        if bunch.close.is_some() {
            replica.handle_close(object, &bunch);
            self.world.remove_viewer(object, id);
            emit(ServerPlayerEvent::ActorClosed { actor });
        } else if !replica.owns(object) {
            emit(ServerPlayerEvent::NotOwned { actor });
        } else {
            let cx = Context::new(self.server.config().common.profile, Side::Client);
            let Ok(content) = bunch.frame(&cx) else {
                return emit(ServerPlayerEvent::Connection(ServerEvent::Bunch(bunch)));
            };
            let bound = replica.actor(object).ok().and_then(|actor| actor.bound);
            let class = self.world.class(object, &self.config.schema).ok();
            for block in content.blocks {
                match bunch::calls_in(&block, bound) {
                    Some(calls) => calls.into_iter().for_each(|call| {
                        emit(call_event(
                            actor,
                            call,
                            replica,
                            class,
                            self.config.rpcs.as_ref(),
                            &cx,
                        ));
                    }),
                    None => emit(ServerPlayerEvent::Block {
                        actor,
                        block: Box::new(block.into_owned()),
                    }),
                }
            }
        }
        self.server.recycle(bunch);
    }
}

/// The replica of a connection that has a controller. Nothing is sent before that (P1).
fn player(replicas: &mut Replicas, id: ConnectionId) -> Result<&mut Replica, PlayerError> {
    let replica = replicas.get_mut(&id);
    replica.filter(|replica| replica.controller.is_some()).ok_or(PlayerError::NoController)
}

fn replica_of(replicas: &mut Replicas, actor: ActorId) -> Result<&mut Replica, PlayerError> {
    replicas.get_mut(&actor.connection).ok_or(PlayerError::NotOpen)
}

/// What a client's call means: one of the two stock answers, or just an RPC.
fn call_event(
    actor: ActorId,
    call: NetField<'static>,
    replica: &Replica,
    class: Option<Class<'_>>,
    table: Option<&RpcTable>,
    cx: &Context,
) -> ServerPlayerEvent {
    let is_controller = replica.controller == Some(actor.object);
    let table = table.filter(|_| is_controller);
    match table.map(|table| ControllerRpc::decode(&call, table, cx)) {
        Some(Ok(Some(ControllerRpc::ServerAcknowledgePossession { pawn: Some(pawn) })))
            if replica.pawn == Some(pawn.guid) =>
        {
            ServerPlayerEvent::Possessed { pawn: ActorId { object: pawn.guid, ..actor } }
        }
        Some(Ok(Some(ControllerRpc::ServerNotifyLoadedWorld {
            world: Some(Name::Text { text, number }),
        }))) => ServerPlayerEvent::LoadedWorld { map: spell(text.text(), number) },
        _ => {
            let (name, parameters) = bunch::describe_call(&call, class, table, cx);
            ServerPlayerEvent::Rpc { actor, call, name, parameters }
        }
    }
}

/// An engine sends the name `Map_2` as `Map` and the number 3.
fn spell(text: String, number: i32) -> String {
    if number == 0 { text } else { alloc::format!("{text}_{}", i64::from(number) - 1) }
}
