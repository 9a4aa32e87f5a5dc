//! The stage in front of the send queue, where data waits for the pacer.
//!
//! Control bunches and acks do not pass through here, so they never wait behind data.

use alloc::boxed::Box;
use core::num::NonZeroU32;

use slotmap::{DefaultKey, SlotMap};
use uewire_codec::bunch::{Bunch, ChannelKind};
use uewire_codec::primitive::Name;

use super::pacer::Pacer;
use super::{Entry, SendQueue};
use crate::time::Instant;
use crate::transport::channel::name_bytes;
use crate::transport::channel_table::{Channel, ChannelTable};
use crate::transport::fair_queue::{FairQueue, Turn};
use crate::transport::resources::Resources;

#[derive(Clone, Debug)]
pub(super) struct Paced {
    /// `None` once pacing is turned off. The queue stays, since the channels' clocks refer to it.
    pacer: Option<Pacer>,
    /// Each entry, with its fragment if that is unreliable.
    waiting: FairQueue<(Entry, Option<DefaultKey>)>,
    fragments: SlotMap<DefaultKey, Bunch<'static>>,
    max_header_bits: usize,
    /// Whether the send queue holds fragments that have come from here.
    is_releasing: bool,
}

impl Paced {
    /// The most that a fragment takes in a packet. Were it more, one turn could spill into two datagrams.
    fn size_bits(&self, fragment: &Bunch<'_>) -> usize {
        /// A name that is given as text also has a length, a terminator and a number.
        const AROUND_TEXT: usize = 32 + 16 + 32;
        let name = match &fragment.kind {
            kind @ Some(ChannelKind::Name(Name::Text { .. })) => {
                AROUND_TEXT + 8 * name_bytes(kind.as_ref())
            }
            _ => 0,
        };
        self.max_header_bits + name + fragment.payload.len()
    }

    pub fn is_on(&self) -> bool {
        self.pacer.is_some()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.waiting.iter().map(|(entry, _)| entry)
    }

    #[inline(never)]
    pub fn push_unreliable(
        &mut self,
        entry: Entry,
        fragment: Bunch<'static>,
        channel: &mut Channel,
    ) {
        let bits = self.size_bits(&fragment);
        // A receiver reassembles unreliable fragments only from adjacent packets (R8), so the
        // fragments of one bunch go out together.
        let turn = match fragment.partial {
            Some(partial) if !partial.first => Turn::Same(&mut channel.clock),
            _ => Turn::Next(&mut channel.clock),
        };
        self.waiting.push((entry, Some(self.fragments.insert(fragment))), bits, turn);
    }

    #[inline(never)]
    pub fn push_reliable(&mut self, entry: Entry, is_retransmission: bool, channel: &mut Channel) {
        let Entry::Reliable(_, seq) = entry else { return };
        let bits = channel.sender.unacked(seq).map_or(0, |fragment| self.size_bits(fragment));
        let turn = if is_retransmission { Turn::First } else { Turn::Next(&mut channel.clock) };
        self.waiting.push((entry, None), bits, turn);
    }
}

impl SendQueue {
    /// Sets the rate in bytes per second. With `None`, all that waits for the pacer goes at once.
    pub fn set_rate(&mut self, rate: Option<NonZeroU32>, resources: &Resources) {
        match (rate, &mut self.paced) {
            (None, None) => {}
            (None, Some(paced)) => {
                paced.pacer = None;
                self.release(usize::MAX);
            }
            (Some(rate), paced) => {
                let paced = paced.get_or_insert_with(|| {
                    Box::new(Paced {
                        pacer: None,
                        waiting: FairQueue::new(),
                        fragments: SlotMap::new(),
                        max_header_bits: resources.max_bunch_header_bits,
                        is_releasing: false,
                    })
                });
                let max_datagram = resources.tx.profile.max_packet();
                paced.pacer.get_or_insert_with(|| Pacer::new(rate, max_datagram)).set_rate(rate);
            }
        }
    }

    #[inline]
    pub fn is_paced(&self) -> bool {
        self.paced.as_deref().is_some_and(Paced::is_on)
    }

    /// When the pacer will let more data through; `None` if none waits.
    pub fn next_release(&self) -> Option<Instant> {
        let paced = self.paced.as_deref()?;
        paced.waiting.peek().and(paced.pacer.as_ref()).map(Pacer::next_send)
    }

    /// Lets a packet's worth of data through, if its time has come and nothing else is queued.
    #[inline(never)]
    pub fn poll_pacer(
        &mut self,
        now: Instant,
        may_release: bool,
        channels: &ChannelTable,
        resources: &Resources,
    ) {
        if self.peek(false, channels).is_some() {
            return;
        }
        let is_due = may_release && self.next_release().is_some_and(|due| now >= due);
        let Some(Paced { pacer: Some(pacer), is_releasing, .. }) = self.paced.as_deref_mut() else {
            return;
        };
        *is_releasing = is_due;
        if is_due {
            // At a low rate, smaller packets keep the flow even.
            let bits = (8 * pacer.burst_bytes()).min(resources.record_bits as u64);
            self.release(bits as usize);
        }
    }

    /// Counts a datagram of `bytes`, and the framing that it is about to get, against the rate.
    #[inline]
    pub fn on_datagram_sent(&mut self, now: Instant, bytes: usize, resources: &Resources) {
        if let Some(Paced { pacer: Some(pacer), is_releasing, .. }) = self.paced.as_deref_mut() {
            pacer.on_sent(now, bytes + resources.framing_bytes(), *is_releasing);
        }
    }

    /// Moves fragments on to be sent: as many as fit in `room` bits, and one at least.
    fn release(&mut self, mut room: usize) {
        let Some(paced) = &mut self.paced else { return };
        let mut is_first = true;
        while let Some(next) = paced.waiting.peek()
            && (is_first || next.continues || next.bits <= room)
        {
            is_first = false;
            room = room.saturating_sub(next.bits);
            let queue = if next.goes_first() { &mut self.retransmit } else { &mut self.unsent };
            let Some((entry, fragment)) = paced.waiting.pop() else { break };
            queue.push_back(entry);
            self.unreliable.extend(fragment.and_then(|key| paced.fragments.remove(key)));
        }
    }
}
