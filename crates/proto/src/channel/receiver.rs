use alloc::collections::VecDeque;

use uewire_codec::bunch::Bunch;
use uewire_codec::{ChannelSeq, PacketSeq};

use super::assembly::Assembly;
use super::{ChannelError, Pool, WholeBunch, weight};
use crate::Limits;

/// What became of a bunch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// It is, or completes, this whole bunch.
    Whole(WholeBunch),
    /// It is a piece, and more must come.
    Piece,
    /// It is reliable and ahead of a gap, and is kept.
    Held,
    /// It is reliable and came before.
    Repeated,
    /// It is an unreliable piece that fits nothing. Its packet must not be acked.
    Skipped,
}

/// The receiving half of a channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "UChannel")]
pub struct ChannelReceiver {
    next: ChannelSeq,
    /// Reliable bunches ahead of `next`, in order.
    held: VecDeque<(ChannelSeq, Bunch<'static>)>,
    held_bytes: usize,
    assembly: Assembly,
}

impl ChannelReceiver {
    /// A receiver whose first reliable bunch will be `first`.
    pub fn new(first: ChannelSeq) -> Self {
        Self { next: first, held: VecDeque::new(), held_bytes: 0, assembly: Assembly::default() }
    }

    /// The reliable bunch that is due.
    pub fn next_seq(&self) -> ChannelSeq {
        self.next
    }

    /// How many reliable bunches wait behind a gap.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Whether a split bunch is under way, and if so whether it is reliable.
    #[inline]
    pub fn joining(&self) -> Option<bool> {
        self.assembly.is_reliable()
    }

    /// Roughly how many bytes are held or being joined.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.held_bytes + self.assembly.bytes()
    }

    /// Takes a bunch that came in `packet`. Then call [`poll_released`](Self::poll_released) until
    /// it gives `None`. After an error the split bunch under way is gone, and the receiver goes on.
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
                ahead => return self.hold(seq, ahead, bunch, limits, pool),
            }
        }
        self.assembly.add(bunch, packet, limits, pool)
    }

    /// Takes a bunch if it is whole and due while nothing waits, and says whether it is.
    #[inline(always)]
    pub(crate) fn passes(&mut self, bunch: &Bunch<'_>) -> bool {
        let passes = bunch.partial.is_none()
            && bunch.reliable.is_none_or(|seq| seq == self.next)
            && self.held.is_empty()
            && self.joining().is_none();
        self.next = self.next.offset((passes && bunch.reliable.is_some()).into());
        passes
    }

    fn hold(
        &mut self,
        seq: ChannelSeq,
        ahead: i32,
        bunch: &Bunch<'_>,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Result<Arrival, ChannelError> {
        let Err(place) = self.held.binary_search_by_key(&ahead, |held| held.0.since(self.next))
        else {
            return Ok(Arrival::Repeated);
        };
        if self.held.len() + 1 >= limits.reliable_buffer.into() {
            return Err(ChannelError::QueueFull);
        }
        self.held_bytes += weight(bunch);
        self.held.insert(place, (seq, pool.keep(bunch)));
        Ok(Arrival::Held)
    }

    /// The next whole bunch of those that were held and are now in order.
    #[inline]
    pub fn poll_released(
        &mut self,
        limits: &Limits,
        pool: &mut Pool,
    ) -> Option<Result<WholeBunch, ChannelError>> {
        while self.held.front()?.0 == self.next {
            let (_, bunch) = self.held.pop_front()?;
            self.held_bytes -= weight(&bunch);
            let arrival = self.handle_bunch(&bunch, PacketSeq::default(), limits, pool);
            pool.discard(bunch);
            match arrival {
                Ok(Arrival::Whole(whole)) => return Some(Ok(whole)),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
        None
    }

    /// Gives up on all before the first held bunch, or else before `until`, and on the split bunch
    /// under way. Returns how many bunches that skips.
    pub(crate) fn skip_gap(&mut self, until: ChannelSeq) -> i32 {
        let resume = self.held.front().map_or(until, |held| held.0);
        self.assembly.clear();
        resume.since(core::mem::replace(&mut self.next, resume))
    }
}
