//! The timers of all connections, earliest first.

use alloc::collections::{BinaryHeap, VecDeque};
use core::cmp::Reverse;

use crate::ids::ConnectionId;
use crate::time::{Instant, earliest};

type Entry = (Instant, ConnectionId);

/// A priority queue. The keep-alives of idle connections are set in the order in which they fall
/// due, so they pass through a plain queue and never climb the heap.
#[derive(Clone, Debug, Default)]
pub(super) struct TimerQueue {
    /// Earliest first.
    in_order: VecDeque<Entry>,
    /// The entries that would have broken that order.
    others: BinaryHeap<Reverse<Entry>>,
}

impl TimerQueue {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    #[inline(always)]
    pub fn push(&mut self, due: Instant, id: ConnectionId) {
        // One far deadline must not keep all that follow out of the queue.
        if self.is_before_last(due) {
            self.others.extend(self.in_order.pop_back().map(Reverse));
        }
        if self.is_before_last(due) {
            self.others.push(Reverse((due, id)));
        } else {
            self.in_order.push_back((due, id));
        }
    }

    /// The earliest time.
    #[inline]
    pub fn next_due(&self) -> Option<Instant> {
        let in_order = self.in_order.front().map(|&(due, _)| due);
        earliest(in_order, self.others.peek().map(|&Reverse((due, _))| due))
    }

    /// The earliest entry, if it is due.
    #[inline]
    pub fn pop(&mut self, now: Instant) -> Option<Entry> {
        let due = self.next_due().filter(|&due| due <= now)?;
        match self.in_order.front() {
            Some(&(first, _)) if first == due => self.in_order.pop_front(),
            _ => self.others.pop().map(|Reverse(entry)| entry),
        }
    }

    /// The entries of the plain queue that are due, earliest first.
    #[inline]
    pub fn due_in_order(&self, now: Instant) -> impl Iterator<Item = ConnectionId> + Clone {
        self.in_order.iter().map_while(move |&(due, id)| (due <= now).then_some(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.in_order.iter().copied().chain(self.others.iter().map(|&Reverse(entry)| entry))
    }

    pub fn retain(&mut self, keep: impl Fn(Entry) -> bool) {
        self.in_order.retain(|&entry| keep(entry));
        self.others.retain(|&Reverse(entry)| keep(entry));
    }

    #[inline]
    fn is_before_last(&self, due: Instant) -> bool {
        self.in_order.back().is_some_and(|&(last, _)| due < last)
    }
}
