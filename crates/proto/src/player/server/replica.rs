//! What a server has made on one client: the actors, their channels and the package map.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;

use uewire_codec::actor::{ActorBunch, Block, FieldBound, LocalPlayer, Opening};
use uewire_codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::primitive::NetGuid;
use uewire_codec::{Context, Side, size};

use super::channels::ChannelIndices;
use super::views::Views;
use super::world::Version;
use crate::error::ChannelError;
use crate::player::{PackageMap, PlayerConfig, PlayerError, Spawn, bunch};
use crate::{CallError, Config, ConnectionId, SendId, Server, WholeBunch};

/// The most that an export takes beside its name, if it has a piece to itself.
const EXPORT_BYTES: usize = 64;
/// The number of channel indices in a dialect that does not pack them.
const BOUNDED_CHANNELS: u32 = 10_240;
/// As a level, this id means the persistent one.
const PERSISTENT_LEVEL: NetGuid = NetGuid(0);
/// What a send on an actor's channel gives once the client's close has arrived. The layer learns
/// of that close only when the application polls its event (P17).
pub(super) const CLOSED_BY_CLIENT: CallError = CallError::Channel(ChannelError::NotOpen);

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenActor {
    pub channel: ChannelIndex,
    pub bound: Option<FieldBound>,
    is_owned: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Replica {
    pub connection: ConnectionId,
    pub map: PackageMap,
    pub controller: Option<NetGuid>,
    /// The pawn that the last ClientRestart named, while its channel is open.
    pub pawn: Option<NetGuid>,
    /// The same pawn, open or not. It names the player until another takes its place.
    pub last_pawn: Option<NetGuid>,
    pub player_state: Option<NetGuid>,
    pub views: Views,
    /// Whether it is in the server's queue of clients that may have something to be sent.
    pub is_due: bool,
    /// The largest payload that is sure to fit one packet.
    pub fragment_bits: usize,
    actors: BTreeMap<NetGuid, OpenActor>,
    /// The actors whose close is unsent or unacked.
    closing: BTreeSet<NetGuid>,
    by_channel: BTreeMap<ChannelIndex, NetGuid>,
    indices: ChannelIndices,
    /// Ids that the application may name in any bunch, and that the client may still lack.
    offered: BTreeSet<NetGuid>,
    /// The layer's tracked bunches, by rising receipt.
    in_flight: VecDeque<InFlight>,
}

#[derive(Clone, Debug)]
struct InFlight {
    receipt: SendId,
    /// The ids whose paths it carries.
    exports: BTreeSet<NetGuid>,
    purpose: Purpose,
}

/// Why a bunch is tracked, besides its exports.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Exports,
    /// It is the controller's opening, for which all other channels wait (P1).
    Controller {
        object: NetGuid,
        bytes: usize,
    },
    /// It is reliable, and has the actor's properties.
    State {
        object: NetGuid,
        bytes: usize,
    },
    /// It is unreliable, and has the properties that have changed after `since`.
    Update {
        object: NetGuid,
        since: Version,
    },
    /// Once it has arrived, nothing more will come for the actor (P4).
    Close {
        object: NetGuid,
        channel: ChannelIndex,
    },
}

/// The context in which a server writes.
pub(super) fn sending(server: &Server) -> Context {
    Context::new(server.config().common.profile, Side::Server)
}

/// The size of a payload that fits any packet.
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
            last_pawn: None,
            player_state: None,
            views: Views::default(),
            is_due: false,
            fragment_bits: piece_bits(common),
            actors: BTreeMap::new(),
            closing: BTreeSet::new(),
            by_channel: BTreeMap::new(),
            indices: ChannelIndices::new(config.first_channel, limit),
            offered: BTreeSet::new(),
            in_flight: VecDeque::new(),
        }
    }

    pub fn actor(&self, object: NetGuid) -> Result<OpenActor, PlayerError> {
        self.actors.get(&object).copied().ok_or(PlayerError::NotOpen)
    }

    pub fn actor_on(&self, channel: ChannelIndex) -> Option<NetGuid> {
        self.by_channel.get(&channel).copied()
    }

    pub fn is_closing(&self, object: NetGuid) -> bool {
        self.closing.contains(&object)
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
        self.map.assign(path, self.fragment_bits, &sending(server))
    }

    /// Opens a channel for an actor whose properties are at `version`. `player` makes it a player controller.
    pub fn spawn(
        &mut self,
        server: &mut Server,
        object: NetGuid,
        spawn: &Spawn,
        version: Version,
        player: Option<LocalPlayer>,
    ) -> Result<(), PlayerError> {
        let cx = sending(server);
        let channel = self.indices.peek().ok_or(PlayerError::NoChannel)?;
        let archetype = self.assign(server, &spawn.archetype)?;

        let mut content = ActorBunch::new(spawn.blocks.clone());
        content.opening = Some(Opening::spawned(object, archetype, PERSISTENT_LEVEL, &cx.profile));
        content.transform = Some(spawn.transform);
        content.player = player;
        let mut bunch = WholeBunch::opening(channel, ChannelKind::Actor, content.encode(&cx)?);
        let bytes = bunch.payload.len().div_ceil(8);
        let purpose = match player {
            Some(_) => Purpose::Controller { object, bytes },
            None => Purpose::State { object, bytes },
        };
        self.send_tracked(server, &mut bunch, Some(archetype), purpose)?;

        self.indices.take(channel);
        self.by_channel.insert(channel, object);
        self.actors
            .insert(object, OpenActor { channel, bound: spawn.bound, is_owned: spawn.owned });
        self.views.opened(object, version, bytes);
        Ok(())
    }

    pub fn send_blocks(
        &mut self,
        server: &mut Server,
        object: NetGuid,
        blocks: Vec<Block<'_>>,
        reliable: bool,
    ) -> Result<(), PlayerError> {
        let channel = self.actor(object)?.channel;
        let mut bunch = bunch::of_blocks(channel, blocks, reliable, &sending(server))?;
        if self.offered.is_empty() {
            return Ok(server.send(self.connection, &bunch)?);
        }
        self.send_tracked(server, &mut bunch, None, Purpose::Exports).map(drop)
    }

    pub fn send_close(
        &mut self,
        server: &mut Server,
        object: NetGuid,
        channel: ChannelIndex,
        reason: CloseReason,
    ) -> Result<(), CallError> {
        let receipt =
            server.send_tracked(self.connection, &WholeBunch::closing(channel, reason))?;
        let purpose = Purpose::Close { object, channel };
        self.in_flight.push_back(InFlight { receipt, exports: BTreeSet::new(), purpose });
        Ok(())
    }

    /// Stops all traffic of an actor that we close. It may open again once that close is acked.
    pub fn retire(&mut self, object: NetGuid, channel: ChannelIndex) {
        self.closing.insert(object);
        self.forget(object, channel);
    }

    /// Takes the client's close of an actor's channel. Only a reliable one is behind all its calls.
    pub fn handle_close(&mut self, object: NetGuid, bunch: &WholeBunch) {
        self.forget(object, bunch.channel);
        if bunch.reliable {
            self.indices.release(bunch.channel);
        }
    }

    /// Takes the client's close of a channel whose actor we have retired. If our own close is still
    /// unsent, this one stands in for it (P17).
    pub fn handle_crossing_close(&mut self, bunch: &WholeBunch) {
        let Some(object) = self.views.withdraw_close(bunch.channel) else { return };
        if bunch.reliable {
            self.indices.release(bunch.channel);
        }
        self.closing.remove(&object);
        self.views.handle_closed(object);
    }

    /// Notes that the connection has ended, and all its channels with it.
    pub fn forget_actors(&mut self) {
        self.actors.clear();
        self.by_channel.clear();
        (self.controller, self.pawn) = (None, None);
    }

    fn forget(&mut self, object: NetGuid, channel: ChannelIndex) {
        self.views.forget(object);
        self.actors.remove(&object);
        self.by_channel.remove(&channel);
        self.controller.take_if(|controller| *controller == object);
        self.pawn.take_if(|pawn| *pawn == object);
    }

    /// Sends a bunch with the exports that it may need and the client may still lack.
    ///
    /// Channels overtake each other, so a path that is merely on its way cannot be relied on (P2).
    #[inline]
    pub fn send_tracked(
        &mut self,
        server: &mut Server,
        bunch: &mut WholeBunch,
        archetype: Option<NetGuid>,
        purpose: Purpose,
    ) -> Result<SendId, PlayerError> {
        let mut exports = self.offered.clone();
        exports.extend(archetype.into_iter().flat_map(|id| self.map.unconfirmed(id)));
        bunch.exports.clear();
        if !exports.is_empty() {
            bunch.exports = self.map.exports(&exports, self.fragment_bits, &sending(server))?;
        }
        let receipt = match purpose {
            Purpose::Controller { .. } => server.send_first(self.connection, bunch)?,
            _ => server.send_tracked(self.connection, bunch)?,
        };
        self.in_flight.push_back(InFlight { receipt, exports, purpose });
        Ok(receipt)
    }

    /// Takes the fate of a tracked bunch, and says whether it was one of the layer's.
    pub fn handle_receipt(&mut self, receipt: SendId, was_delivered: bool) -> bool {
        // Receipts mostly come in order.
        let place = match self.in_flight.front() {
            Some(first) if first.receipt == receipt => Some(0),
            _ => self.in_flight.binary_search_by_key(&receipt, |it| it.receipt).ok(),
        };
        let Some(InFlight { exports, purpose, .. }) =
            place.and_then(|at| self.in_flight.remove(at))
        else {
            return false;
        };
        if !was_delivered {
            // A reliable bunch is lost only with its connection.
            if let Purpose::Update { object, since } = purpose {
                self.views.handle_loss(object, since);
            }
            return true;
        }
        for id in exports {
            self.map.confirm(id);
            self.offered.remove(&id);
        }
        match purpose {
            Purpose::Exports | Purpose::Update { .. } => {}
            Purpose::Controller { object, bytes } | Purpose::State { object, bytes } => {
                self.views.handle_ack(object, bytes, self.actors.contains_key(&object));
            }
            Purpose::Close { object, channel } => {
                self.indices.release(channel);
                self.closing.remove(&object);
                self.views.handle_closed(object);
            }
        }
        true
    }
}
