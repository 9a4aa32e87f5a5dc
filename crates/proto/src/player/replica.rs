//! What a server has made on one client: the actors, their channels and the package map.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use uewire_codec::actor::{ActorBunch, Block, FieldBound, LocalPlayer, Opening};
use uewire_codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::primitive::NetGuid;
use uewire_codec::{Context, Side, size};

use super::channels::ChannelIndices;
use super::{PackageMap, PlayerConfig, PlayerError, Spawn, bunch};
use crate::{Config, ConnectionId, SendId, Server, WholeBunch};

/// The most that an export takes beside its name, if it has a piece to itself.
const EXPORT_BYTES: usize = 64;
/// The number of channel indices in a dialect that does not pack them.
const BOUNDED_CHANNELS: u32 = 10_240;
/// As a level, this id means the persistent one.
const PERSISTENT_LEVEL: NetGuid = NetGuid(0);

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenActor {
    pub channel: ChannelIndex,
    pub bound: Option<FieldBound>,
    is_owned: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Replica {
    connection: ConnectionId,
    pub map: PackageMap,
    pub controller: Option<NetGuid>,
    /// The pawn that the last ClientRestart named, while its channel is open.
    pub pawn: Option<NetGuid>,
    actors: BTreeMap<NetGuid, OpenActor>,
    by_channel: BTreeMap<ChannelIndex, NetGuid>,
    indices: ChannelIndices,
    /// Ids that the application may name in any bunch, and that the client may still lack.
    offered: BTreeSet<NetGuid>,
    receipts: BTreeMap<SendId, InFlight>,
}

/// What follows when one of the layer's bunches has arrived.
#[derive(Clone, Debug)]
enum InFlight {
    /// The client knows the paths of these ids.
    Exports(BTreeSet<NetGuid>),
    /// Nothing more will come for the actor that had this channel (P4).
    Close(ChannelIndex),
}

/// The context in which a server writes.
pub(super) fn sending(server: &Server) -> Context {
    Context::new(server.config().common.profile, Side::Server)
}

/// The size of an export piece that fits any packet.
fn piece_bits(config: &Config) -> usize {
    let profile = &config.profile.unframed();
    let headers = size::max_packet_overhead_bits(profile) + size::max_bunch_header_bits(profile);
    (config.packet_bytes() * 8).saturating_sub(headers)
}

impl Replica {
    pub fn new(connection: ConnectionId, config: &PlayerConfig, common: &Config) -> Self {
        let mut limit = common.limits.channels;
        if !common.profile.has_packed_channel_index() {
            limit = limit.min(BOUNDED_CHANNELS);
        }
        Self {
            connection,
            map: PackageMap::new(config.package_map_bytes),
            controller: None,
            pawn: None,
            actors: BTreeMap::new(),
            by_channel: BTreeMap::new(),
            indices: ChannelIndices::new(config.first_channel, limit),
            offered: BTreeSet::new(),
            receipts: BTreeMap::new(),
        }
    }

    pub fn actor(&self, object: NetGuid) -> Result<OpenActor, PlayerError> {
        self.actors.get(&object).copied().ok_or(PlayerError::NotOpen)
    }

    pub fn actor_on(&self, channel: ChannelIndex) -> Option<NetGuid> {
        self.by_channel.get(&channel).copied()
    }

    /// Whether the channel is, or has been, an actor's.
    pub fn has_used(&self, channel: ChannelIndex) -> bool {
        self.indices.has_used(channel)
    }

    /// Whether the player may send on the actor's channel (P5).
    pub fn owns(&self, object: NetGuid) -> bool {
        self.pawn == Some(object) || self.actor(object).is_ok_and(|actor| actor.is_owned)
    }

    /// Assigns an id whose path then goes with every bunch, until one of those has arrived.
    pub fn offer(&mut self, server: &Server, path: &str) -> Result<NetGuid, PlayerError> {
        let id = self.assign(server, path)?;
        let mut offered = self.offered.clone();
        offered.extend(self.map.unconfirmed(id));
        // Exports over the limit on a bunch could never be sent, and would block all else.
        let names = offered.iter().filter_map(|&id| self.map.name(id));
        let bytes: usize = names.map(|name| EXPORT_BYTES + 2 * name.len()).sum();
        if bytes > server.config().common.limits.bunch_bytes / 2 {
            return Err(PlayerError::ExportsWaiting);
        }
        self.offered = offered;
        Ok(id)
    }

    fn assign(&mut self, server: &Server, path: &str) -> Result<NetGuid, PlayerError> {
        self.map.assign(path, piece_bits(&server.config().common), &sending(server))
    }

    /// Opens a channel for a new actor. `player` makes it a player controller.
    pub fn spawn(
        &mut self,
        server: &mut Server,
        spawn: &Spawn,
        player: Option<LocalPlayer>,
    ) -> Result<NetGuid, PlayerError> {
        let cx = sending(server);
        let channel = self.indices.peek().ok_or(PlayerError::NoChannel)?;
        let archetype = self.assign(server, &spawn.archetype)?;
        let object = self.map.assign_spawned();

        let mut content = ActorBunch::new(spawn.blocks.clone());
        content.opening = Some(Opening::spawned(object, archetype, PERSISTENT_LEVEL, &cx.profile));
        content.transform = Some(spawn.transform);
        content.player = player;
        let bunch = WholeBunch::opening(channel, ChannelKind::Actor, content.encode(&cx)?);
        self.send(server, bunch, Some(archetype), player.is_some())?;

        self.indices.take(channel);
        self.by_channel.insert(channel, object);
        self.actors
            .insert(object, OpenActor { channel, bound: spawn.bound, is_owned: spawn.owned });
        Ok(object)
    }

    pub fn send_blocks(
        &mut self,
        server: &mut Server,
        object: NetGuid,
        blocks: Vec<Block<'_>>,
        reliable: bool,
    ) -> Result<(), PlayerError> {
        let channel = self.actor(object)?.channel;
        let bunch = bunch::of_blocks(channel, blocks, reliable, &sending(server))?;
        self.send(server, bunch, None, false)
    }

    pub fn close(
        &mut self,
        server: &mut Server,
        object: NetGuid,
        reason: CloseReason,
    ) -> Result<(), PlayerError> {
        let channel = self.actor(object)?.channel;
        let receipt =
            server.send_tracked(self.connection, &WholeBunch::closing(channel, reason))?;
        self.receipts.insert(receipt, InFlight::Close(channel));
        self.forget(object, channel);
        Ok(())
    }

    /// Takes the client's close of an actor's channel. Only a reliable one is behind all its calls.
    pub fn handle_close(&mut self, object: NetGuid, bunch: &WholeBunch) {
        self.forget(object, bunch.channel);
        if bunch.reliable {
            self.indices.release(bunch.channel);
        }
    }

    fn forget(&mut self, object: NetGuid, channel: ChannelIndex) {
        self.actors.remove(&object);
        self.by_channel.remove(&channel);
        self.controller.take_if(|controller| *controller == object);
        self.pawn.take_if(|pawn| *pawn == object);
    }

    /// Sends a bunch with the exports that it may need and the client may still lack.
    ///
    /// Channels overtake each other, so a path that is merely on its way cannot be relied on (P2).
    /// For the same reason, all others wait for a bunch that `goes_first` (P1).
    fn send(
        &mut self,
        server: &mut Server,
        mut bunch: WholeBunch,
        archetype: Option<NetGuid>,
        goes_first: bool,
    ) -> Result<(), PlayerError> {
        let mut ids = self.offered.clone();
        ids.extend(archetype.into_iter().flat_map(|id| self.map.unconfirmed(id)));
        if ids.is_empty() && !goes_first {
            return Ok(server.send(self.connection, &bunch)?);
        }
        let piece_bits = piece_bits(&server.config().common);
        bunch.exports = self.map.exports(&ids, piece_bits, &sending(server))?;
        let send = if goes_first { Server::send_first } else { Server::send_tracked };
        self.receipts.insert(send(server, self.connection, &bunch)?, InFlight::Exports(ids));
        Ok(())
    }

    /// Takes the fate of a tracked bunch, and says whether it was one of the layer's.
    pub fn handle_receipt(&mut self, receipt: SendId, was_delivered: bool) -> bool {
        match self.receipts.remove(&receipt) {
            None => return false,
            Some(_) if !was_delivered => {}
            Some(InFlight::Close(channel)) => self.indices.release(channel),
            Some(InFlight::Exports(ids)) => {
                for id in ids {
                    self.map.confirm(id);
                    self.offered.remove(&id);
                }
            }
        }
        true
    }
}
