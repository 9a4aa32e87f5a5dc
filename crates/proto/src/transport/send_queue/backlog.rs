//! Data that could not go out when it was first polled.
//!
//! Each channel has a lane, which keeps that channel's order. The lanes take turns by deficit round
//! robin, so busy channels get equal bytes. An unreliable bunch leaves its lane when it is too old.

use alloc::collections::VecDeque;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use slotmap::{DefaultKey as Key, SlotMap};
use uewire_codec::bunch::ChannelIndex;

use super::{Entry, Fragment};
use crate::ids::SendId;
use crate::time::Instant;

/// What a lane may send in each round. A smaller one lets a channel that was idle go sooner.
const QUANTUM_BITS: i32 = 8 * 256;

/// One fragment in a lane. All lanes are linked lists in one arena, so that a warm backlog allocates
/// nothing however many channels come and go.
#[derive(Clone, Debug)]
struct Node {
    entry: Entry,
    /// Where the fragment is, if it is unreliable.
    fragment: Option<Key>,
    channel: ChannelIndex,
    previous: Option<Key>,
    next: Option<Key>,
}

#[derive(Clone, Debug)]
struct Lane {
    first: Option<Key>,
    last: Option<Key>,
    /// What it may still send in this round. A lane that is in debt sits rounds out, even if it is empty.
    credit_bits: i32,
}

/// A bunch that must arrive before any other channel sends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Barrier {
    pub channel: ChannelIndex,
    pub receipt: SendId,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Backlog {
    /// Reliable fragments that were lost. They go before any lane's turn.
    pub lost: VecDeque<Entry>,
    pub barrier: Option<Barrier>,
    nodes: SlotMap<Key, Node>,
    fragments: SlotMap<Key, Fragment>,
    lanes: HashMap<ChannelIndex, Lane, FixedState>,
    /// The channels that have a lane. It is the first one's turn.
    round: VecDeque<ChannelIndex>,
    /// When each unreliable bunch expires, and its first node, earliest first. A bunch that has gone
    /// out keeps its place until it comes up.
    expiries: VecDeque<(Instant, Key)>,
}

impl Backlog {
    /// Whether new data must queue here.
    #[inline]
    pub fn is_active(&self) -> bool {
        !self.nodes.is_empty() || !self.lost.is_empty() || self.barrier.is_some()
    }

    /// Whether a fragment waits for nothing but the pacer.
    pub fn has_sendable(&self) -> bool {
        let has_new = match self.barrier {
            Some(barrier) => self.has_data_of(barrier.channel),
            None => !self.nodes.is_empty(),
        };
        has_new || !self.lost.is_empty()
    }

    pub fn has_unreliable(&self) -> bool {
        !self.fragments.is_empty()
    }

    pub fn has_data_of(&self, channel: ChannelIndex) -> bool {
        self.first_of(channel).is_some()
    }

    /// The entries of the lanes, in no order.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.nodes.values().map(|node| &node.entry)
    }

    /// The heap that it takes, but for the payloads.
    pub fn allocated_bytes(&self) -> usize {
        size_of::<Self>()
            + self.nodes.capacity() * size_of::<(Node, u32)>()
            + self.fragments.capacity() * size_of::<(Fragment, u32)>()
            + self.lanes.allocation_size()
            + self.expiries.capacity() * size_of::<(Instant, Key)>()
    }

    /// Appends an entry to its channel's lane. `fragment` is its fragment if that is unreliable.
    pub fn push(
        &mut self,
        channel: ChannelIndex,
        entry: Entry,
        fragment: Option<Fragment>,
        expires_at: Instant,
    ) {
        let begins_unreliable = fragment.as_ref().is_some_and(|it| !it.continues_unreliable);
        let fragment = fragment.map(|fragment| self.fragments.insert(fragment));
        let lane = self.lanes.entry(channel).or_insert_with(|| {
            self.round.push_back(channel);
            Lane { first: None, last: None, credit_bits: QUANTUM_BITS }
        });
        let key =
            self.nodes.insert(Node { entry, fragment, channel, previous: lane.last, next: None });
        match lane.last.replace(key) {
            Some(previous) => self.nodes[previous].next = Some(key),
            None => lane.first = Some(key),
        }
        if begins_unreliable {
            self.expiries.push_back((expires_at, key));
        }
    }

    /// The node whose turn it is.
    pub fn next_turn(&mut self) -> Option<Key> {
        if let Some(barrier) = self.barrier {
            return self.first_of(barrier.channel);
        }
        while !self.nodes.is_empty() {
            let channel = *self.round.front()?;
            let Lane { first, credit_bits, .. } = *self.lanes.get(&channel)?;
            match first {
                // A receiver reassembles unreliable fragments only from adjacent packets (R8).
                Some(key) if credit_bits > 0 || self.continues(key) => return first,
                None if credit_bits > 0 => {
                    self.round.pop_front();
                    self.lanes.remove(&channel);
                }
                _ => {
                    self.lanes.get_mut(&channel)?.credit_bits += QUANTUM_BITS;
                    self.round.rotate_left(1);
                }
            }
        }
        None
    }

    pub fn entry(&self, key: Key) -> Entry {
        self.nodes[key].entry
    }

    /// A node's fragment, if that is unreliable.
    pub fn fragment(&self, key: Key) -> Option<&Fragment> {
        self.fragments.get(self.nodes[key].fragment?)
    }

    /// Whether a node is an unreliable fragment other than the first of its bunch.
    pub fn continues(&self, key: Key) -> bool {
        self.fragment(key).is_some_and(|it| it.continues_unreliable)
    }

    /// Takes a node out, and counts `sent_bits` against its lane's turn.
    pub fn remove(&mut self, key: Key, sent_bits: usize) -> Option<(Entry, Option<Fragment>)> {
        let Node { entry, fragment, channel, previous, next } = self.nodes.remove(key)?;
        let lane = self.lanes.get_mut(&channel)?;
        lane.credit_bits = lane.credit_bits.saturating_sub_unsigned(sent_bits as u32);
        match previous {
            Some(previous) => self.nodes[previous].next = next,
            None => lane.first = next,
        }
        match next {
            Some(next) => self.nodes[next].previous = previous,
            None => lane.last = previous,
        }
        // Nobody has waited while the lanes were empty, so no lane carries a debt over that time.
        if self.nodes.is_empty() {
            self.lanes.clear();
            self.round.clear();
        }
        while self.expiries.front().is_some_and(|&(_, first)| !self.nodes.contains_key(first)) {
            self.expiries.pop_front();
        }
        Some((entry, fragment.and_then(|fragment| self.fragments.remove(fragment))))
    }

    /// When the oldest unreliable bunch expires.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.expiries.front().map(|&(expires_at, _)| expires_at)
    }

    /// Takes out the oldest unreliable bunch if it has expired, and gives `discard` each fragment.
    pub fn expire(&mut self, now: Instant, mut discard: impl FnMut(Entry, Fragment)) -> bool {
        let expired = self.expiries.front().filter(|(expires_at, _)| now >= *expires_at);
        let mut next = expired.map(|&(_, first)| first);
        let has_expired = next.is_some();
        while let Some(key) = next {
            next = self.nodes[key].next.filter(|&later| self.continues(later));
            if let Some((entry, Some(fragment))) = self.remove(key, 0) {
                discard(entry, fragment);
            }
        }
        has_expired
    }

    fn first_of(&self, channel: ChannelIndex) -> Option<Key> {
        self.lanes.get(&channel)?.first
    }
}
