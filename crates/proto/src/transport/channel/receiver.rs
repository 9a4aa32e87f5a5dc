//! The receiving half of a channel: it puts reliable bunches in order and drops duplicates (R2).

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use uewire_codec::bunch::{Bunch, PlainHeader};
use uewire_codec::{ChannelSeq, PacketSeq};

use super::pool::Pool;
use super::reassembly::{Arrival, Reassembly};
use super::whole::{WholeBunch, name_bytes};
use crate::config::Limits;
use crate::error::ChannelError;

/// What a held bunch counts beside its payload: itself, and its share of the queue.
const OVERHEAD_BYTES: usize = 192;
const _: () = assert!(
    size_of::<HeldBunch>() + size_of::<HeldQueue>() + 4 * size_of::<usize>() <= OVERHEAD_BYTES
);

type HeldBunch = (ChannelSeq, Bunch<'static>);

/// Reliable bunches ahead of a gap, in order. It exists only while there are some.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct HeldQueue {
    bunches: VecDeque<Box<HeldBunch>>,
    allocated_bytes: usize,
}

/// The heap that a held bunch takes (R3).
fn held_bytes(bunch: &Bunch<'_>) -> usize {
    OVERHEAD_BYTES + bunch.payload.len().div_ceil(8) + name_bytes(bunch.kind.as_ref())
}

/// The receiving half of a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "UChannel")]
pub struct ChannelReceiver {
    next: ChannelSeq,
    held: Option<Box<HeldQueue>>,
    reassembly: Reassembly,
}

impl ChannelReceiver {
    /// A receiver whose first reliable bunch will be `first`.
    pub fn new(first: ChannelSeq) -> Self {
        Self { next: first, held: None, reassembly: Reassembly::default() }
    }

    /// The reliable bunch that is due.
    pub fn next_seq(&self) -> ChannelSeq {
        self.next
    }

    /// How many reliable bunches wait behind a gap.
    pub fn held(&self) -> usize {
        self.held.as_ref().map_or(0, |held| held.bunches.len())
    }

    /// Whether a bunch is being reassembled, and if so whether it is reliable.
    #[inline]
    #[doc(alias = "reassembling")]
    pub fn joining(&self) -> Option<bool> {
        self.reassembly.is_reliable()
    }

    /// How many bytes are allocated for bunches that are held or being reassembled.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        let held = self.held.as_ref().map_or(0, |held| held.allocated_bytes);
        held + self.reassembly.allocated_bytes()
    }

    /// Takes a bunch that came in `packet`, unless it is a duplicate. Then call
    /// [`poll_released`](Self::poll_released) until it gives `None`. After an error the bunch under
    /// reassembly is gone, and the receiver goes on.
    #[inline]
    pub fn handle_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        if let Some(seq) = bunch.reliable {
            match seq.since(self.next) {
                0 => self.next = seq.offset(1),
                ..0 => return Ok(Arrival::Repeated),
                _ => return self.hold(seq, bunch, limits),
            }
        }
        self.reassembly.add(bunch, packet, limits, pool)
    }

    /// The fast path: takes a bunch that is whole and due while nothing waits, and says whether it
    /// did. The caller delivers it.
    #[inline]
    pub(crate) fn try_accept_in_order(&mut self, bunch: &PlainHeader) -> bool {
        let is_in_order = bunch.partial.is_none()
            && bunch.reliable.is_none_or(|seq| seq == self.next)
            && self.held.is_none()
            && self.joining().is_none();
        if is_in_order && bunch.reliable.is_some() {
            self.next = self.next.offset(1);
        }
        is_in_order
    }

    fn hold(
        &mut self,
        seq: ChannelSeq,
        bunch: &Bunch<'_>,
        limits: &Limits,
    ) -> Result<Arrival, ChannelError> {
        let ahead = seq.since(self.next);
        let position = self.held.as_ref().map_or(Err(0), |held| {
            held.bunches.binary_search_by_key(&ahead, |held| held.0.since(self.next))
        });
        let Err(position) = position else { return Ok(Arrival::Repeated) };
        if self.held() + 1 >= limits.reliable_buffer.into() {
            return Err(ChannelError::QueueFull);
        }
        // It may wait for long, so it gets a buffer of its exact size and not one of the pool's.
        let payload = bunch.payload.copy_in(Vec::with_capacity(bunch.payload.len().div_ceil(8)));
        let held = self.held.get_or_insert_default();
        held.allocated_bytes += held_bytes(bunch);
        held.bunches.insert(position, Box::new((seq, bunch.with_payload(payload))));
        Ok(Arrival::Held)
    }

    /// The next whole bunch of those that were held and are now in order.
    #[inline]
    pub fn poll_released(
        &mut self,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Option<Result<WholeBunch, ChannelError>> {
        while self.first_held()? == self.next {
            let bunch = self.pop_held()?;
            // Only unreliable fragments depend on their packet, and those are never held.
            match self.handle_bunch(&bunch, PacketSeq::default(), limits, pool) {
                Ok(Arrival::Whole(whole)) => return Some(Ok(whole)),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
        None
    }

    #[inline]
    fn first_held(&self) -> Option<ChannelSeq> {
        self.held.as_ref()?.bunches.front().map(|held| held.0)
    }

    fn pop_held(&mut self) -> Option<Bunch<'static>> {
        let held = self.held.as_mut()?;
        let (_, bunch) = *held.bunches.pop_front()?;
        held.allocated_bytes -= held_bytes(&bunch);
        // Spare capacity is not counted, so a peer must not be able to leave it on every channel.
        if held.bunches.is_empty() {
            self.held = None;
        } else if held.bunches.capacity() > 4 * held.bunches.len() {
            held.bunches.shrink_to_fit();
        }
        Some(bunch)
    }

    /// Discards the bunch under reassembly, if it is unreliable.
    pub(crate) fn discard_unreliable(&mut self) {
        if self.joining() == Some(false) {
            self.reassembly.clear();
        }
    }

    /// Gives up on all before the first held bunch, or else before `until`, and on the bunch under
    /// reassembly. Returns how many bunches that skips.
    pub(crate) fn skip_gap(&mut self, until: ChannelSeq) -> i32 {
        let resume = self.first_held().unwrap_or(until);
        self.reassembly.clear();
        resume.since(core::mem::replace(&mut self.next, resume))
    }
}
