//! The budget for the memory of all connections together (E13).
//!
//! Connections are kept in classes by their weight, so that the heaviest is found without a scan.

use alloc::vec::Vec;

use super::{Peer, Server};
use crate::error::EndReason;
use crate::ids::ConnectionId;

/// What a connection takes in the server's indexes and queues, which grow by doubling.
const INDEX_BYTES: usize = 384;
/// All that weigh less are in the first class, so an ordinary connection never changes its class.
const LIGHT_BYTES: usize = 32 << 10;
/// Each doubling of the weight has eight classes.
const CLASS_BITS: u32 = 3;

/// A connection's part of the budget.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    bytes: usize,
    /// Its class, and its position in that class's list.
    place: Option<(u16, u32)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Budget {
    pub total_bytes: usize,
    /// What the layer above keeps for each connection.
    layer_bytes: usize,
    /// The connections of each class, lightest class first.
    classes: Vec<Vec<ConnectionId>>,
}

#[inline]
fn class_of(bytes: usize) -> u16 {
    if bytes < LIGHT_BYTES {
        return 0;
    }
    let doublings = bytes.ilog2() - LIGHT_BYTES.ilog2();
    let step = (bytes >> (bytes.ilog2() - CLASS_BITS)) % (1 << CLASS_BITS);
    1 + (doublings << CLASS_BITS) as u16 + step as u16
}

impl Budget {
    /// Counts what a connection takes now, and says whether [`Server::enforce_budget`] has work to do.
    #[inline]
    pub fn weigh(&mut self, peer: &mut Peer, most_bytes: usize) -> bool {
        let fixed_bytes = size_of::<Peer>() + INDEX_BYTES + self.layer_bytes;
        let bytes = fixed_bytes + peer.connection.transport.allocated_bytes();
        self.total_bytes = self.total_bytes + bytes - peer.share.bytes;
        peer.share.bytes = bytes;
        self.total_bytes > most_bytes
            || peer.share.place.is_none_or(|(class, _)| class != class_of(bytes))
    }
}

impl Server {
    /// Has each connection count for this much more, which the layer above keeps for it.
    pub(crate) fn count_layer_bytes(&mut self, bytes: usize) {
        self.budget.layer_bytes = bytes;
    }

    /// Puts a connection that has just been weighed in its class, and then ends the heaviest ones
    /// until all are within the budget.
    #[cold]
    pub(super) fn enforce_budget(&mut self, id: ConnectionId) {
        self.leave_class(id);
        let Some(Peer { share, .. }) = self.peers.get_mut(id.0).map(|peer| &mut **peer) else {
            return;
        };
        let class = class_of(share.bytes);
        let classes = &mut self.budget.classes;
        classes.resize_with(classes.len().max(usize::from(class) + 1), Vec::new);
        let members = &mut classes[usize::from(class)];
        share.place = Some((class, members.len() as u32));
        members.push(id);

        // The last of a class is the latest to have grown, or among the light ones the newest.
        while self.budget.total_bytes > self.shared.config.memory_bytes
            && let Some(&heaviest) = self.budget.classes.iter().rev().find_map(|class| class.last())
        {
            self.abort(heaviest, EndReason::OverBudget);
        }
    }

    /// Gives back the share of a connection that is about to be removed.
    pub(super) fn leave_budget(&mut self, id: ConnectionId) {
        self.leave_class(id);
        self.budget.total_bytes -= self.peers.get(id.0).map_or(0, |peer| peer.share.bytes);
    }

    fn leave_class(&mut self, id: ConnectionId) {
        let place = self.peers.get_mut(id.0).and_then(|peer| peer.share.place.take());
        let Some((class, position)) = place else { return };
        let members = &mut self.budget.classes[usize::from(class)];
        members.swap_remove(position as usize);
        if let Some(moved) = members.get(position as usize).and_then(|id| self.peers.get_mut(id.0))
        {
            moved.share.place = place;
        }
    }
}
