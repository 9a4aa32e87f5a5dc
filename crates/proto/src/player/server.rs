//! The server's end: a controller for each player, and the calls that act on actors.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;

use uewire_codec::actor::{Block, ControllerRpc, Handle, LocalPlayer, NetField};
use uewire_codec::actor::{PropertyWriter, Target};
use uewire_codec::bunch::CloseReason;
use uewire_codec::primitive::{Name, NetGuid};
use uewire_codec::url::TravelType;
use uewire_codec::value::{Enum, Text};
use uewire_codec::{Context, Side};

use super::replica::{Replica, sending};
use super::{ActorId, PackageMap, PlayerConfig, PlayerError, ServerPlayerEvent, Spawn};
use super::{TravelOrder, bunch};
use crate::{CallError, ConnectionId, MustTravel, Server, ServerEvent, WholeBunch};

/// The properties RemoteRole and Role with which a player's own controller opens: it is an
/// autonomous proxy on the client, and the server has authority.
const CONTROLLER_ROLES: [(Handle, Enum<4>); 2] = [(Handle(5), Enum(2)), (Handle(14), Enum(3))];

/// Something that the layer sends of its own accord.
#[derive(Clone, Debug)]
enum Duty {
    SpawnController,
    Travel(TravelOrder),
}

/// The player layer of a [`Server`]. Pass the same server to every call.
#[derive(Clone, Debug)]
pub struct PlayerServer {
    config: PlayerConfig,
    /// One for each connection from `Joined` to `Drained`.
    replicas: BTreeMap<ConnectionId, Replica>,
    events: VecDeque<(ConnectionId, ServerPlayerEvent)>,
    /// What waits for room in a send buffer, in order.
    duties: Vec<(ConnectionId, Duty)>,
}

impl PlayerServer {
    /// A layer with no players.
    pub const fn new(config: PlayerConfig) -> Self {
        Self { config, replicas: BTreeMap::new(), events: VecDeque::new(), duties: Vec::new() }
    }

    /// The configuration.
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

    /// A player's package map, which gives the path of an object that the client refers to.
    pub fn package_map(&self, id: ConnectionId) -> Option<&PackageMap> {
        self.replicas.get(&id).map(|replica| &replica.map)
    }

    /// The next event. Call this in place of [`Server::poll_event`].
    pub fn poll_event(&mut self, server: &mut Server) -> Option<(ConnectionId, ServerPlayerEvent)> {
        use ServerPlayerEvent::{Block, Possessed, Rpc};
        loop {
            match self.events.pop_front() {
                // The application may close an actor between two calls of one bunch (P4).
                Some((_, Rpc(actor, _) | Block(actor, _) | Possessed(actor)))
                    if !self.is_open(actor) => {}
                Some(event) => return Some(event),
                None => match server.poll_event() {
                    Some((id, event)) => self.handle_event(server, id, event),
                    None => {
                        self.perform_duties(server);
                        return self.events.pop_front();
                    }
                },
            }
        }
    }

    /// The id by which a player's client will know the static object at `path`, such as a class
    /// that an RPC names. The path goes out with the layer's next bunch.
    pub fn export(
        &mut self,
        server: &Server,
        id: ConnectionId,
        path: &str,
    ) -> Result<NetGuid, PlayerError> {
        self.player(id)?.offer(server, path)
    }

    /// A new id for a sub-object that a block creates on a player's client.
    pub fn new_subobject(&mut self, id: ConnectionId) -> Result<NetGuid, PlayerError> {
        Ok(self.player(id)?.map.assign_spawned())
    }

    /// Spawns an actor on a player's client.
    pub fn spawn(
        &mut self,
        server: &mut Server,
        id: ConnectionId,
        spawn: &Spawn,
    ) -> Result<ActorId, PlayerError> {
        let object = self.player(id)?.spawn(server, spawn, None)?;
        Ok(ActorId { connection: id, object })
    }

    /// Closes an actor's channel. What the client still sends on it is dropped.
    pub fn close(
        &mut self,
        server: &mut Server,
        actor: ActorId,
        reason: CloseReason,
    ) -> Result<(), PlayerError> {
        self.replica_of(actor)?.close(server, actor.object, reason)
    }

    /// Gives the player this pawn in place of any other. `Possessed` follows when the client has it.
    #[doc(alias = "ClientRestart")]
    pub fn possess(&mut self, server: &mut Server, pawn: ActorId) -> Result<(), PlayerError> {
        self.replica_of(pawn)?.actor(pawn.object)?;
        let restart = ControllerRpc::ClientRestart { pawn: Some(pawn.object.into()) };
        self.call_controller(server, pawn.connection, &restart)?;
        self.replica_of(pawn)?.pawn = Some(pawn.object);
        Ok(())
    }

    /// Calls an RPC on an actor, reliably.
    pub fn call(
        &mut self,
        server: &mut Server,
        actor: ActorId,
        rpc: &NetField<'_>,
    ) -> Result<(), PlayerError> {
        let bound = self.replica_of(actor)?.actor(actor.object)?.bound;
        let blocks = bunch::call_blocks(rpc, bound.ok_or(PlayerError::NoBound)?)?;
        self.send(server, actor, blocks, true)
    }

    /// Calls a stock RPC on a player's controller, and does nothing more.
    pub fn call_controller(
        &mut self,
        server: &mut Server,
        id: ConnectionId,
        rpc: &ControllerRpc,
    ) -> Result<(), PlayerError> {
        let controller = self.controller(id).ok_or(PlayerError::NoController)?;
        let field = rpc.encode(&self.config.rpcs, &sending(server))?;
        self.call(server, controller, &field)
    }

    /// Sends any blocks on an actor's channel: properties, sub-objects, or unreliable RPCs.
    pub fn send(
        &mut self,
        server: &mut Server,
        actor: ActorId,
        blocks: Vec<Block<'_>>,
        reliable: bool,
    ) -> Result<(), PlayerError> {
        self.replica_of(actor)?.send_blocks(server, actor.object, blocks, reliable)
    }

    /// Orders a player to travel. Unless that is seamless, the client then closes the connection.
    #[doc(alias = "ClientTravel")]
    pub fn travel(
        &mut self,
        server: &mut Server,
        id: ConnectionId,
        order: &TravelOrder,
    ) -> Result<(), PlayerError> {
        let rpc = ControllerRpc::ClientTravelInternal {
            url: (!order.url.is_empty()).then(|| order.url.as_str().into()),
            travel_type: Some(order.how).filter(|&how| how != TravelType::Absolute),
            seamless: order.seamless,
            map_guid: None,
        };
        self.call_controller(server, id, &rpc)
    }

    /// Tells a player why, then closes the connection. After an error the connection stays.
    #[doc(alias = "ClientWasKicked")]
    pub fn kick(
        &mut self,
        server: &mut Server,
        id: ConnectionId,
        reason: &str,
    ) -> Result<(), PlayerError> {
        let kick = ControllerRpc::ClientWasKicked { reason: Some(Text::new(reason)) };
        self.call_controller(server, id, &kick)?;
        Ok(server.close(id)?)
    }

    /// The replica of a connection that has a controller. Nothing is sent before that (P1).
    fn player(&mut self, id: ConnectionId) -> Result<&mut Replica, PlayerError> {
        let replica = self.replicas.get_mut(&id);
        replica.filter(|replica| replica.controller.is_some()).ok_or(PlayerError::NoController)
    }

    fn replica_of(&mut self, actor: ActorId) -> Result<&mut Replica, PlayerError> {
        self.replicas.get_mut(&actor.connection).ok_or(PlayerError::NotOpen)
    }

    fn is_open(&self, actor: ActorId) -> bool {
        let replica = self.replicas.get(&actor.connection);
        replica.is_some_and(|replica| replica.actor(actor.object).is_ok())
    }

    fn handle_event(&mut self, server: &mut Server, id: ConnectionId, event: ServerEvent) {
        let mut duty = None;
        match (&event, self.replicas.get_mut(&id)) {
            (ServerEvent::Joined, None) => {
                self.replicas.insert(id, Replica::new(id, &self.config, &server.config().common));
                duty = Some(Duty::SpawnController);
            }
            (ServerEvent::MustTravel(why), _) if self.config.enforce_map => {
                duty = Some(Duty::Travel(match why {
                    MustTravel::WrongMap(map) => TravelOrder::to_map(map, false),
                    MustTravel::Seamless(map) => TravelOrder::to_map(map, true),
                }));
            }
            (&(ServerEvent::Delivered(receipt) | ServerEvent::Lost(receipt)), Some(replica)) => {
                let was_delivered = matches!(event, ServerEvent::Delivered(_));
                if replica.handle_receipt(receipt, was_delivered) {
                    return;
                }
            }
            (ServerEvent::Closed(_), Some(replica)) => replica.controller = None,
            (ServerEvent::Drained { .. }, _) => _ = self.replicas.remove(&id),
            _ => {}
        }
        match event {
            ServerEvent::Bunch(bunch) => self.handle_bunch(server, id, bunch),
            event => self.events.push_back((id, ServerPlayerEvent::Connection(event))),
        }
        if let Some(duty) = duty {
            self.duties.push((id, duty));
            self.perform_duties(server);
        }
    }

    fn perform_duties(&mut self, server: &mut Server) {
        for (id, duty) in core::mem::take(&mut self.duties) {
            // A travel order must stay behind the controller that is to carry it.
            let is_behind = self.duties.iter().any(|(waiting, _)| *waiting == id);
            let result = match &duty {
                _ if is_behind => Err(CallError::Full.into()),
                Duty::SpawnController => self.spawn_controller(server, id),
                Duty::Travel(order) => self.travel(server, id, order),
            };
            match result {
                // The connection has ended, or the controller has failed. Both have their own event.
                Ok(()) | Err(PlayerError::Call(CallError::Closed) | PlayerError::NoController) => {}
                Err(PlayerError::Call(CallError::Full)) => self.duties.push((id, duty)),
                Err(error) => self.events.push_back((id, ServerPlayerEvent::Failed(error))),
            }
        }
    }

    fn spawn_controller(
        &mut self,
        server: &mut Server,
        id: ConnectionId,
    ) -> Result<(), PlayerError> {
        let cx = sending(server);
        let mut roles = PropertyWriter::new(&cx);
        CONTROLLER_ROLES.iter().try_for_each(|(handle, role)| roles.write(*handle, role))?;
        let mut spawn = Spawn::new(&self.config.controller_class);
        spawn.bound = Some(self.config.rpcs.bound);
        spawn.owned = true;
        spawn.blocks.push(roles.finish(Target::Actor));

        let replica = self.replicas.get_mut(&id).ok_or(CallError::Closed)?;
        let object = replica.spawn(server, &spawn, Some(LocalPlayer::main(&cx.profile)))?;
        replica.controller = Some(object);
        let controller = ActorId { connection: id, object };
        self.events.push_back((id, ServerPlayerEvent::Controller(controller)));
        Ok(())
    }

    fn handle_bunch(&mut self, server: &mut Server, id: ConnectionId, bunch: WholeBunch) {
        let mut emit = |event| self.events.push_back((id, event));
        let replica = self.replicas.get_mut(&id).filter(|replica| replica.has_used(bunch.channel));
        let Some(replica) = replica else {
            return emit(ServerPlayerEvent::Connection(ServerEvent::Bunch(bunch)));
        };
        // A reliable bunch that has crossed our close is still delivered, but its actor is gone (P4).
        let Some(object) = replica.actor_on(bunch.channel) else { return server.recycle(bunch) };
        let actor = ActorId { connection: id, object };
        if bunch.close.is_some() {
            replica.forget(object);
            emit(ServerPlayerEvent::ActorClosed(actor));
        } else if !replica.owns(object) {
            emit(ServerPlayerEvent::NotOwned(actor));
        } else {
            let cx = Context::new(server.config().common.profile, Side::Client);
            let Ok(content) = bunch.frame(&cx) else {
                return emit(ServerPlayerEvent::Connection(ServerEvent::Bunch(bunch)));
            };
            let bound = replica.actor(object).ok().and_then(|actor| actor.bound);
            for block in content.blocks {
                match bunch::calls_in(&block, bound) {
                    Some(calls) => calls.into_iter().for_each(|call| {
                        emit(call_event(actor, call, replica, &self.config, &cx));
                    }),
                    None => emit(ServerPlayerEvent::Block(actor, Box::new(block.into_owned()))),
                }
            }
        }
        server.recycle(bunch);
    }
}

/// What a client's call means: one of the two stock answers, or just an RPC.
fn call_event(
    actor: ActorId,
    call: NetField<'static>,
    replica: &Replica,
    config: &PlayerConfig,
    cx: &Context,
) -> ServerPlayerEvent {
    let is_controller = replica.controller == Some(actor.object);
    match is_controller.then(|| ControllerRpc::decode(&call, &config.rpcs, cx)) {
        Some(Ok(Some(ControllerRpc::ServerAcknowledgePossession { pawn: Some(pawn) })))
            if replica.pawn == Some(pawn.guid) =>
        {
            ServerPlayerEvent::Possessed(ActorId { object: pawn.guid, ..actor })
        }
        Some(Ok(Some(ControllerRpc::ServerNotifyLoadedWorld {
            world: Some(Name::Text { text, number }),
        }))) => ServerPlayerEvent::LoadedWorld(spell(text.text(), number)),
        _ => ServerPlayerEvent::Rpc(actor, call),
    }
}

/// An engine sends the name `Map_2` as `Map` and the number 3.
fn spell(text: String, number: i32) -> String {
    if number == 0 { text } else { alloc::format!("{text}_{}", i64::from(number) - 1) }
}
