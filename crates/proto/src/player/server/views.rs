//! Replication to one client: which actors it sees, how far behind each is, and whose turn it is.
//!
//! An update is unreliable, and holds the present values. A lost one is not retransmitted: its
//! properties go out again as they are by then. So an older value never follows a newer one (P13).

use alloc::collections::VecDeque;

use foldhash::fast::FixedState;
use hashbrown::hash_map::{Entry, HashMap};
use uewire_codec::bunch::{ChannelIndex, CloseReason};
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::Schema;

use super::replica::{CLOSED_BY_CLIENT, OpenActor, Purpose, Replica};
use super::world::{Version, World};
use crate::player::PlayerError;
use crate::{CallError, SendId, Server};

/// About what a bunch takes on the wire beside its payload.
const HEADER_BYTES: usize = 5;
/// How many bursts' worth of openings may be unacked. That is a fifth of a second at the paced rate.
const OPENING_BURSTS: usize = 4;

/// One actor, as one client sees it.
#[derive(Clone, Copy, Debug, Default)]
struct View {
    /// The client has this version, or will unless a bunch in flight is lost.
    sent: Version,
    /// Whether it is in `updates`.
    is_queued: bool,
    /// Whether a reliable bunch with its properties is unacked. An update could overtake that.
    awaits_ack: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Views {
    views: HashMap<NetGuid, View, FixedState>,
    /// The actors that are to open, to be updated and to close, each longest waiting first (P14).
    openings: VecDeque<NetGuid>,
    updates: VecDeque<NetGuid>,
    closings: VecDeque<(NetGuid, ChannelIndex, CloseReason)>,
    /// What the reliable bunches of replication take that are unacked.
    unacked_bytes: usize,
    /// The latest update. No more are made until it has gone out, so that each is fresh.
    last_update: Option<SendId>,
}

impl Views {
    pub fn has_work(&self) -> bool {
        !(self.openings.is_empty() && self.updates.is_empty() && self.closings.is_empty())
    }

    pub fn objects(&self) -> impl Iterator<Item = NetGuid> {
        self.views.keys().copied()
    }

    /// Notes that an actor has changed.
    #[inline]
    pub fn queue_update(&mut self, object: NetGuid) {
        if let Some(view) =
            self.views.get_mut(&object).filter(|view| !view.is_queued && !view.awaits_ack)
        {
            view.is_queued = true;
            self.updates.push_back(object);
        }
    }

    /// Notes that an actor's opening has been queued.
    pub fn opened(&mut self, object: NetGuid, sent: Version, bytes: usize) {
        self.views.insert(object, View { sent, is_queued: false, awaits_ack: true });
        self.unacked_bytes += bytes;
    }

    pub fn forget(&mut self, object: NetGuid) {
        self.views.remove(&object);
    }

    /// Notes that a reliable bunch with an actor's properties has arrived. If the actor is no longer
    /// open, that was its old channel.
    pub fn handle_ack(&mut self, object: NetGuid, bytes: usize, is_open: bool) {
        self.unacked_bytes = self.unacked_bytes.saturating_sub(bytes);
        if let Some(view) = self.views.get_mut(&object).filter(|_| is_open) {
            view.awaits_ack = false;
            self.queue_update(object);
        }
    }

    /// Notes that the update from `since` was lost. The actor has waited longer than any in the queue.
    pub fn handle_loss(&mut self, object: NetGuid, since: Version) {
        let Some(view) = self.views.get_mut(&object) else { return };
        view.sent = view.sent.min(since);
        if !view.awaits_ack && !core::mem::replace(&mut view.is_queued, true) {
            self.updates.push_front(object);
        }
    }

    /// Withdraws the close that waits to be sent on this channel, and gives its actor.
    pub fn withdraw_close(&mut self, channel: ChannelIndex) -> Option<NetGuid> {
        let place = self.closings.iter().position(|&(_, waiting, _)| waiting == channel)?;
        self.closings.remove(place).map(|(object, ..)| object)
    }

    /// Notes that an actor's close has arrived, so that it may open again if it is wanted.
    pub fn handle_closed(&mut self, object: NetGuid) {
        self.openings.extend(self.views.contains_key(&object).then_some(object));
    }
}

impl Replica {
    /// Lets the client see a shared actor, which opens in its turn.
    pub fn show(&mut self, object: NetGuid) {
        if let Entry::Vacant(entry) = self.views.views.entry(object) {
            // No update is due before its opening has been acked.
            entry.insert(View { awaits_ack: true, ..View::default() });
            self.views.openings.push_back(object);
        }
    }

    /// Takes an actor from the client. That is told now, or as soon as there is room to say so.
    pub fn hide(&mut self, server: &mut Server, object: NetGuid, mut reason: CloseReason) {
        self.views.forget(object);
        let Ok(OpenActor { channel, .. }) = self.actor(object) else { return };
        self.retire(object, channel);
        // An older dialect has few reasons, and this is the one of them that removes the actor.
        if !server.config().common.profile.has_close_reason() {
            reason = CloseReason::DESTROYED;
        }
        if self.send_close(server, object, channel, reason).is_err() {
            self.views.closings.push_back((object, channel, reason));
        }
    }

    /// Opens a shared actor that the client is to see, unless it is open or its last close is unacked.
    pub fn open_shared(
        &mut self,
        server: &mut Server,
        world: &World,
        object: NetGuid,
        schema: &Schema,
    ) -> Result<(), PlayerError> {
        // An old opening that is retransmitted could otherwise arrive behind the new one.
        if !self.views.views.contains_key(&object)
            || self.actor(object).is_ok()
            || self.is_closing(object)
        {
            return Ok(());
        }
        let (spawn, version) = world.opening(object, schema)?;
        self.spawn(server, object, &spawn, version, None)
    }

    /// Sends as much of what the client lacks as its rate will soon carry.
    pub fn replicate(
        &mut self,
        server: &mut Server,
        world: &mut World,
        schema: &Schema,
    ) -> Result<(), PlayerError> {
        let Some(room) = server.send_room(self.connection) else { return Ok(()) };
        for _ in 0..self.views.closings.len() {
            let (object, channel, reason) = self.views.closings[0];
            match self.send_close(server, object, channel, reason) {
                Ok(()) => _ = self.views.closings.pop_front(),
                // The client's own close is among the events, and will take this one's place.
                Err(CLOSED_BY_CLIENT) => self.views.closings.rotate_left(1),
                Err(error) => return Err(error.into()),
            }
        }
        while self.views.unacked_bytes < OPENING_BURSTS * room.burst_bytes
            && let Some(&object) = self.views.openings.front()
        {
            match self.open_shared(server, world, object, schema) {
                // A close that is acked frees a channel, and the client is then served again.
                Err(PlayerError::NoChannel) => break,
                result @ Err(PlayerError::Call(CallError::Full)) => return result,
                result => {
                    self.views.openings.pop_front();
                    result?;
                }
            }
        }

        let is_last_out = self.views.last_update.is_none_or(|last| room.last_unreliable >= last);
        let mut room_bytes = if is_last_out { room.burst_bytes } else { 0 };
        // An actor whose own channel is full goes to the back, and gets no second try in this round.
        for _ in 0..self.views.updates.len() {
            let Some(object) = self.views.updates.front().copied().filter(|_| room_bytes > 0)
            else {
                break;
            };
            self.views.updates.pop_front();
            match self.send_update(server, world, object, schema) {
                Err(PlayerError::Call(CallError::Full)) => self.views.queue_update(object),
                Err(PlayerError::Call(CLOSED_BY_CLIENT)) => {}
                result => room_bytes = room_bytes.saturating_sub(result?),
            }
        }
        Ok(())
    }

    /// Sends an actor's changes, and gives how many bytes that takes.
    #[inline]
    fn send_update(
        &mut self,
        server: &mut Server,
        world: &mut World,
        object: NetGuid,
        schema: &Schema,
    ) -> Result<usize, PlayerError> {
        let Ok(actor) = self.actor(object) else { return Ok(0) };
        let Some(view) = self.views.views.get_mut(&object) else { return Ok(0) };
        view.is_queued = false;
        let since = view.sent;
        let update = if view.awaits_ack { None } else { world.update(object, since, schema)? };
        let Some((bunch, version)) = update else { return Ok(0) };

        // An unreliable bunch is lost with any of its fragments, so a large one might never arrive.
        let bytes = HEADER_BYTES + bunch.payload.len() / 8;
        bunch.reliable = bunch.payload.len() > self.fragment_bits;
        bunch.channel = actor.channel;
        let purpose = if bunch.reliable {
            Purpose::State { object, bytes }
        } else {
            Purpose::Update { object, since }
        };
        let receipt = self.send_tracked(server, bunch, None, purpose)?;
        self.views
            .views
            .insert(object, View { sent: version, is_queued: false, awaits_ack: bunch.reliable });
        if bunch.reliable {
            self.views.unacked_bytes += bytes;
        } else {
            self.views.last_update = Some(receipt);
        }
        Ok(bytes)
    }
}
