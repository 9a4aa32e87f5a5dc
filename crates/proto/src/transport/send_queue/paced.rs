//! How the send queue keeps to a rate.
//!
//! Fragments are queued in the order of the calls, and go out so while the pacer has room. Data that
//! finds none moves to the backlog. Control bunches stay, and so never wait behind data.

use alloc::collections::VecDeque;
use core::num::NonZeroU32;

use uewire_codec::bunch::ChannelIndex;

use super::backlog::{Backlog, Barrier};
use super::pacer::Pacer;
use super::{Entry, Fragment, Gate, Receipt, SendQueue, Source};
use crate::ids::SendId;
use crate::time::{Instant, earliest};
use crate::transport::channel::Pool;
use crate::transport::channel_table::{ChannelSlot, ChannelTable};
use crate::transport::resources::Resources;

impl SendQueue {
    /// Sets the rate in bytes per second. With `None`, all that waits for the pacer goes at once.
    pub fn set_rate(
        &mut self,
        rate: Option<NonZeroU32>,
        channels: &ChannelTable,
        resources: &Resources,
    ) {
        match (rate, &mut self.pacer) {
            (Some(rate), Some(pacer)) => pacer.set_rate(rate),
            (Some(rate), None) => {
                self.pacer = Some(Pacer::new(rate, resources.tx.profile.max_packet()));
            }
            (None, _) => {
                self.pacer = None;
                self.release_backlog(channels);
            }
        }
    }

    #[inline]
    pub fn is_paced(&self) -> bool {
        self.pacer.is_some()
    }

    /// What the pacer lets through at once.
    #[inline]
    pub fn burst_bytes(&self) -> Option<usize> {
        self.pacer.as_ref().map(|pacer| pacer.burst_bytes as usize)
    }

    /// Holds the other channels' data back until the bunch with this receipt has been delivered.
    pub fn set_barrier(&mut self, channel: ChannelIndex, receipt: SendId) {
        self.backlog.get_or_insert_default().barrier = Some(Barrier { channel, receipt });
    }

    /// Lifts the barrier if this is its bunch.
    pub(super) fn handle_delivery(&mut self, id: SendId) {
        let Some(backlog) = &mut self.backlog else { return };
        // Most connections have a backlog only for their barrier.
        if backlog.barrier.take_if(|barrier| barrier.receipt == id).is_some()
            && !backlog.is_active()
        {
            self.backlog = None;
        }
    }

    /// The backlog, if new data must queue there.
    #[inline]
    pub(super) fn active_backlog(&self) -> Option<&Backlog> {
        self.backlog.as_deref().filter(|backlog| backlog.is_active())
    }

    /// When data in the backlog will expire or, if the link has room, be let through.
    #[inline]
    pub fn poll_timeout(&self, link_has_room: bool) -> Option<Instant> {
        let backlog = self.active_backlog()?;
        let pacer = self.pacer.as_ref().filter(|_| link_has_room && backlog.has_sendable());
        earliest(pacer.map(Pacer::next_send), backlog.next_expiry())
    }

    /// Says whether data may go out now. What may not moves to the backlog, and if it is unreliable
    /// it will expire at the time that `expires_at` gives.
    #[inline]
    pub fn poll_pacer(
        &mut self,
        now: Instant,
        link_has_room: bool,
        expires_at: impl FnOnce() -> Instant,
        channels: &ChannelTable,
    ) -> bool {
        let has_backlog = self.active_backlog().is_some();
        if !has_backlog && self.unsent.is_empty() && self.retransmit.is_empty() {
            return false;
        }
        let has_room = self.pacer.as_ref().is_none_or(|pacer| link_has_room && pacer.has_room(now));
        if has_backlog || !has_room {
            self.defer(expires_at(), channels);
        }
        has_room
    }

    /// Counts a datagram of `bytes` against the rate.
    #[inline]
    pub fn on_datagram_sent(&mut self, now: Instant, bytes: usize, has_data: bool) {
        if let Some(pacer) = &mut self.pacer {
            pacer.on_sent(now, bytes, has_data);
        }
    }

    /// Moves the data of both queues to the backlog.
    #[inline(never)]
    fn defer(&mut self, expires_at: Instant, channels: &ChannelTable) {
        let Self { retransmit, unsent, unreliable, backlog, .. } = self;
        retransmit.retain(|&entry| {
            let is_control = matches!(entry, Entry::Reliable(ChannelSlot::CONTROL, _));
            if !is_control {
                backlog.get_or_insert_default().lost.push_back(entry);
            }
            is_control
        });
        // The rest of an unreliable bunch that has begun to go out must follow at once (R8).
        let begun = unreliable.iter().take_while(|fragment| fragment.continues_unreliable).count();
        let mut fragments = unreliable.drain(begun..);
        let mut skipped = 0;
        unsent.retain(|&entry| {
            let fragment = match entry {
                Entry::Reliable(ChannelSlot::CONTROL, _) => return true,
                Entry::Reliable(..) => None,
                Entry::Unreliable(_) if skipped < begun => {
                    skipped += 1;
                    return true;
                }
                Entry::Unreliable(_) => fragments.next(),
            };
            let channel = match (entry, &fragment) {
                (Entry::Reliable(slot, _), _) => channels.at(slot).index,
                (_, fragment) => fragment.as_ref().map_or(ChannelIndex::CONTROL, |it| it.channel),
            };
            backlog.get_or_insert_default().push(channel, entry, fragment, expires_at);
            false
        });
    }

    /// Moves the backlog back to the queues, unless a barrier holds it.
    fn release_backlog(&mut self, channels: &ChannelTable) {
        if self.active_backlog().is_none_or(|backlog| backlog.barrier.is_some()) {
            return;
        }
        // Newer data must come out behind what has waited.
        self.defer(Instant::ZERO, channels);
        let Some(mut backlog) = self.backlog.take() else { return };
        self.retransmit.append(&mut backlog.lost);
        while let Some((entry, fragment)) =
            backlog.next_turn().and_then(|key| backlog.remove(key, 0))
        {
            self.unsent.push_back(entry);
            self.unreliable.extend(fragment);
        }
    }

    /// The fragment of the backlog that goes out next, and where it is.
    #[inline(never)]
    pub(super) fn peek_backlog<'a>(
        backlog: &'a mut Backlog,
        gate: Gate,
        channels: &'a ChannelTable,
    ) -> Option<(&'a Fragment, Source)> {
        let unacked = |entry: Entry| match entry {
            Entry::Reliable(slot, seq) => channels.at(slot).sender.unacked(seq),
            Entry::Unreliable(_) => None,
        };
        let turn = backlog.next_turn();
        if !turn.is_some_and(|key| backlog.continues(key)) {
            if !gate.is_open_to_data {
                return None;
            }
            if let Some(fragment) = first_unacked(&mut backlog.lost, unacked) {
                return Some((fragment, Source::Lost));
            }
        }
        let key = turn?;
        let fragment = backlog.fragment(key).or_else(|| unacked(backlog.entry(key)))?;
        Some((fragment, Source::Lane(key)))
    }

    /// Drops the unreliable bunches that have waited too long, and tells `report` of the tracked ones (Q9).
    #[inline]
    pub fn expire(&mut self, now: Instant, pool: &mut Pool, mut report: impl FnMut(SendId)) {
        let Some(backlog) = &mut self.backlog else { return };
        while backlog.expire(now, |entry, fragment| {
            self.bytes -= fragment.counted_bytes;
            fragment.discard(pool);
            if let Entry::Unreliable(Some(Receipt { id, is_last: true })) = entry {
                self.last_unreliable = self.last_unreliable.max(id);
                report(id);
            }
        }) {
            self.expired = self.expired.saturating_add(1);
        }
    }
}

/// The fragment of the first entry that still has one. Another copy of those before it has been acked.
fn first_unacked<'a>(
    entries: &mut VecDeque<Entry>,
    unacked: impl Fn(Entry) -> Option<&'a Fragment>,
) -> Option<&'a Fragment> {
    loop {
        match unacked(*entries.front()?) {
            None => _ = entries.pop_front(),
            fragment => return fragment,
        }
    }
}
