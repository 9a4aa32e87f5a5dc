//! Start-time fair queueing, by which the channels of a paced connection share its rate.
//!
//! Each channel has a virtual clock that advances by the size of what it queues, and the item with
//! the earliest start goes first. So busy channels get equal bytes, and one that was idle goes next.

use alloc::collections::BinaryHeap;
use core::cmp::{Ordering, Reverse};

/// A start before any that a channel can have.
const FIRST: u64 = 0;

/// The virtual time at which all that a channel has queued will have gone out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ChannelClock(u64);

/// Where an item takes its place.
pub(super) enum Turn<'a> {
    /// Ahead of every channel's turn.
    First,
    /// In this channel's next turn.
    Next(&'a mut ChannelClock),
    /// Straight after the item that was pushed before it, which is this channel's too.
    Same(&'a mut ChannelClock),
}

#[derive(Clone, Debug)]
pub(super) struct Queued<T> {
    start: u64,
    /// The order of pushing, which decides between equal starts.
    serial: u64,
    pub bits: usize,
    /// Whether it shares the turn of the item before it.
    pub continues: bool,
    pub item: T,
}

#[derive(Clone, Debug)]
pub(super) struct FairQueue<T> {
    heap: BinaryHeap<Reverse<Queued<T>>>,
    /// The start of the latest item that has left.
    virtual_time: u64,
    /// The start of the latest item that was pushed.
    last_start: u64,
    pushed: u64,
}

impl<T> FairQueue<T> {
    pub fn new() -> Self {
        Self { heap: BinaryHeap::new(), virtual_time: FIRST + 1, last_start: FIRST, pushed: 0 }
    }

    pub fn push(&mut self, item: T, bits: usize, turn: Turn<'_>) {
        let continues = matches!(turn, Turn::Same(_));
        match turn {
            Turn::First => self.last_start = FIRST,
            Turn::Next(clock) => {
                // A channel earns no credit for the time in which it was idle.
                self.last_start = clock.0.max(self.virtual_time);
                clock.0 = self.last_start + bits as u64;
            }
            Turn::Same(clock) => clock.0 += bits as u64,
        }
        self.pushed += 1;
        let queued = Queued { start: self.last_start, serial: self.pushed, bits, continues, item };
        self.heap.push(Reverse(queued));
    }

    pub fn peek(&self) -> Option<&Queued<T>> {
        self.heap.peek().map(|Reverse(queued)| queued)
    }

    pub fn pop(&mut self) -> Option<T> {
        let Reverse(queued) = self.heap.pop()?;
        self.virtual_time = self.virtual_time.max(queued.start);
        Some(queued.item)
    }

    /// The items, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.heap.iter().map(|Reverse(queued)| &queued.item)
    }
}

impl<T> Queued<T> {
    /// Whether it was pushed with [`Turn::First`].
    pub fn goes_first(&self) -> bool {
        self.start == FIRST
    }
}

impl<T> Ord for Queued<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.start, self.serial).cmp(&(other.start, other.serial))
    }
}

impl<T> PartialOrd for Queued<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Queued<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Queued<T> {}
