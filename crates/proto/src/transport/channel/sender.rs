//! The sending half of a channel: it numbers reliable fragments, and keeps them for retransmission.

use alloc::collections::VecDeque;

use uewire_codec::ChannelSeq;

use crate::ids::SendId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Slot<F> {
    fragment: F,
    receipt: Option<SendId>,
    acked: bool,
    /// How many of its losses have been counted.
    losses: u8,
}

/// The sending half of a channel: it numbers reliable fragments and keeps each until it is acked.
/// `F` is the form in which a fragment is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChannelSender<F> {
    /// The number of the first slot.
    oldest: ChannelSeq,
    slots: VecDeque<Slot<F>>,
    /// How many slots have been let into the window.
    admitted: u16,
    /// The most fragments that may be in flight, counted from the oldest.
    window: u16,
}

impl<F> ChannelSender<F> {
    /// The heap that a sender takes for each fragment that it has room for.
    pub(crate) const SLOT_BYTES: usize = size_of::<Slot<F>>();

    /// A sender that starts at `first`, for a receiver that buffers `reliable_buffer` bunches.
    pub fn new(first: ChannelSeq, reliable_buffer: u16) -> Self {
        // A bunch half the number space ahead would be taken for a duplicate (R5).
        let window = reliable_buffer.min((1 << (first.bits() - 1)) - 1);
        Self { oldest: first, slots: VecDeque::new(), admitted: 0, window }
    }

    /// How many fragments are kept.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether every fragment has been acked.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether the caller should hold back a bunch of `fragments` fragments (R6). The window's last slot
    /// is kept for a close, and an empty sender takes a bunch of any size.
    #[inline]
    pub fn is_full(&self, fragments: usize, closes: bool) -> bool {
        !self.is_empty() && self.len() + fragments + usize::from(!closes) > self.window.into()
    }

    /// The number that the next fragment must have.
    #[inline]
    pub fn next_seq(&self) -> ChannelSeq {
        self.oldest.offset(self.slots.len() as i32)
    }

    /// Keeps the fragment [`next_seq`](Self::next_seq). `receipt` comes back when it and all before
    /// it are acked.
    #[inline]
    pub fn push(&mut self, fragment: F, receipt: Option<SendId>) {
        self.slots.push_back(Slot { fragment, receipt, acked: false, losses: 0 });
    }

    /// The next fragment that may go out for the first time.
    #[inline(always)]
    pub fn poll_admitted(&mut self) -> Option<ChannelSeq> {
        (usize::from(self.admitted) < self.slots.len().min(self.window.into())).then(|| {
            self.admitted += 1;
            self.oldest.offset(i32::from(self.admitted) - 1)
        })
    }

    /// The fragment with this number, if it has been admitted and not acked.
    #[inline]
    pub fn unacked(&self, seq: ChannelSeq) -> Option<&F> {
        self.slots.get(self.index(seq)?).filter(|slot| !slot.acked).map(|slot| &slot.fragment)
    }

    /// The numbers of the fragments that have been admitted and not acked.
    pub fn in_flight(&self) -> impl Iterator<Item = ChannelSeq> {
        let admitted = (0..self.admitted.into()).zip(&self.slots);
        admitted.filter(|(_, slot)| !slot.acked).map(|(index, _)| self.oldest.offset(index))
    }

    /// Notes that a packet with this fragment was delivered.
    #[inline]
    pub fn handle_ack(&mut self, seq: ChannelSeq) {
        if let Some(index) = self.index(seq) {
            self.slots[index].acked = true;
        }
    }

    /// Counts a loss of this fragment, and gives the count.
    pub(crate) fn count_loss(&mut self, seq: ChannelSeq) -> u8 {
        let Some(index) = self.index(seq) else { return 0 };
        self.slots[index].losses += 1;
        self.slots[index].losses
    }

    /// The oldest fragment and its receipt, if it has been acked. This makes room in the window.
    #[inline]
    pub fn poll_delivered(&mut self) -> Option<(F, Option<SendId>)> {
        self.slots.front().filter(|slot| slot.acked)?;
        self.oldest = self.oldest.offset(1);
        self.admitted -= 1;
        self.slots.pop_front().map(|slot| (slot.fragment, slot.receipt))
    }

    /// How many fragments there is memory for.
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// Frees the memory of the fragments that have been acked.
    pub(crate) fn shrink(&mut self) {
        self.slots.shrink_to_fit();
    }

    /// The fragments that are kept, oldest first, with their receipts.
    pub(crate) fn fragments(&self) -> impl DoubleEndedIterator<Item = (&F, Option<SendId>)> {
        self.slots.iter().map(|slot| (&slot.fragment, slot.receipt))
    }

    #[inline]
    fn index(&self, seq: ChannelSeq) -> Option<usize> {
        usize::try_from(seq.since(self.oldest)).ok().filter(|&index| index < self.admitted.into())
    }
}
