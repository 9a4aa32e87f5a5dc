//! Which channel index the next actor gets.

use alloc::collections::VecDeque;

use uewire_codec::bunch::ChannelIndex;

/// How many channels must close after one before its index is used again, while there are others.
///
/// The ack of a close is proof enough from an engine and from our own client. This margin is for
/// clients that ack a close and then still retransmit a call, which names only the index (P4).
const QUARANTINE: usize = 256;

/// The channel indices of one connection's actors.
#[derive(Clone, Debug)]
pub(super) struct ChannelIndices {
    first: u32,
    /// The lowest index that has never been used.
    unused: u32,
    limit: u32,
    /// Channels whose close has been acked, oldest first.
    released: VecDeque<ChannelIndex>,
}

impl ChannelIndices {
    /// Indices from `first` to just below `limit`.
    pub fn new(first: ChannelIndex, limit: u32) -> Self {
        Self { first: first.0, unused: first.0, limit, released: VecDeque::new() }
    }

    /// Whether an actor has ever had this index.
    pub fn has_used(&self, index: ChannelIndex) -> bool {
        (self.first..self.unused).contains(&index.0)
    }

    /// The index for the next actor. It stays free until [`take`](Self::take).
    pub fn peek(&self) -> Option<ChannelIndex> {
        if self.unused < self.limit && self.released.len() <= QUARANTINE {
            Some(ChannelIndex(self.unused))
        } else {
            self.released.front().copied()
        }
    }

    /// Takes the index that [`peek`](Self::peek) gave.
    pub fn take(&mut self, index: ChannelIndex) {
        if index.0 == self.unused {
            self.unused += 1;
        } else {
            self.released.pop_front();
        }
    }

    pub fn release(&mut self, index: ChannelIndex) {
        self.released.push_back(index);
    }
}
