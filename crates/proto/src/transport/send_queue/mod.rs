//! What waits to be sent, what each packet in flight carried, and the retransmission of what is lost.

mod backlog;
mod fragment;
mod paced;
mod pacer;

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use slotmap::DefaultKey;
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::packet::PacketWriter;
use uewire_codec::{ChannelSeq, EncodeError, PacketSeq};

use super::channel::{Pool, WholeBunch};
use super::channel_table::{Channel, ChannelSlot, ChannelTable};
use super::resources::Resources;
use crate::config::Limits;
use crate::ids::SendId;
use backlog::Backlog;
pub(super) use fragment::Fragment;
use pacer::Pacer;

/// How many unacked control fragments a client retransmits on its timer (R12).
const OPENING_FRAGMENTS: usize = 8;

/// How often a server that has ended retransmits a fragment of a closed actor (E14).
const LAST_RETRANSMISSIONS: u8 = 5;

/// What may go into the next packet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gate {
    /// While the link is congested, only retransmissions do (L7).
    pub is_congested: bool,
    /// Whether the pacer lets the backlog through.
    pub is_open_to_data: bool,
}

/// Where the next fragment waits.
#[derive(Clone, Copy, Debug)]
enum Source {
    Retransmit,
    Unsent,
    /// Among the backlog's retransmissions.
    Lost,
    /// In one of the backlog's lanes.
    Lane(DefaultKey),
}

/// The room that a bunch needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub channel: ChannelIndex,
    bytes: u32,
    fragments: u16,
    is_reliable: bool,
    closes: bool,
    /// Whether its channel is closed, and it opens that again.
    reopens: bool,
}

impl Demand {
    #[inline]
    pub fn new(bunch: &WholeBunch, fragments: usize, reopens: bool) -> Self {
        let bytes =
            bunch.export_bytes() + bunch.payload.len() / 8 + fragments * fragment::OVERHEAD_BYTES;
        Self {
            channel: bunch.channel,
            bytes: bytes.try_into().unwrap_or(u32::MAX),
            fragments: fragments.try_into().unwrap_or(u16::MAX),
            is_reliable: bunch.reliable,
            closes: bunch.close.is_some(),
            reopens,
        }
    }
}

/// Ties a fragment to the tracked bunch that it is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Receipt {
    pub id: SendId,
    pub is_last: bool,
}

/// Stands for a fragment in a queue or in a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    /// The fragment is kept by its channel's sender until it is acked.
    Reliable(ChannelSlot, ChannelSeq),
    /// The fragment is in `unreliable` until it is sent, and then gone.
    Unreliable(Option<Receipt>),
}

/// What follows from an ack or a loss, beyond the queue itself.
pub(super) enum Outcome {
    /// The control channel's fragment with this number, and all before it, have been acked.
    ControlAcked(Option<ChannelSeq>),
    /// A tracked bunch was delivered, or is not known to have been.
    Receipt { id: SendId, delivered: bool },
}

#[derive(Clone, Debug, Default)]
pub(super) struct SendQueue {
    /// Reliable fragments that were lost. They go first, since the peer holds others behind them.
    retransmit: VecDeque<Entry>,
    /// Fragments that have never been sent.
    unsent: VecDeque<Entry>,
    /// The unreliable fragments of `unsent`, in the same order.
    unreliable: VecDeque<Fragment>,
    /// Oldest packet first, which is the order in which the link resolves them.
    in_flight: VecDeque<(PacketSeq, Entry)>,
    /// The latest tracked unreliable bunch of which a fragment before the last was lost.
    incomplete: Option<SendId>,
    /// The sum of `counted_bytes` over all that is unsent, or reliable and unacked.
    bytes: usize,
    /// How many reliable fragments are unacked on channels other than the control channel.
    unacked_data: usize,
    /// Whether a reliable fragment has been acked since [`take_progress`](Self::take_progress).
    has_progress: bool,
    /// Whether the connection is a server's and has ended, and whether it has since given up a
    /// fragment (E14).
    pub may_give_up: bool,
    has_given_up: bool,
    /// How many unreliable bunches have expired since the application was last told.
    pub expired: u32,
    /// The latest tracked unreliable bunch that has gone out or has expired.
    pub last_unreliable: SendId,
    pacer: Option<Pacer>,
    /// It is made when data first has to wait.
    backlog: Option<Box<Backlog>>,
}

impl SendQueue {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether nothing waits to be sent, and nothing is held back.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.retransmit.is_empty() && self.active_backlog().is_none()
    }

    /// Whether all reliable data outside the control channel has been acked.
    pub fn is_data_acked(&self) -> bool {
        self.unacked_data == 0
    }

    /// Whether a close that is queued now would cut off no data.
    pub fn is_flushed(&self) -> bool {
        // Without pacing, the close is queued behind the unreliable data and cannot overtake it.
        let could_overtake = (self.is_paced() && !self.unreliable.is_empty())
            || self.active_backlog().is_some_and(Backlog::has_unreliable);
        let is_reliable = |(_, entry): &(PacketSeq, Entry)| matches!(entry, Entry::Reliable(..));
        let is_rest_acked =
            self.has_given_up && self.is_idle() && !self.in_flight.iter().any(is_reliable);
        (self.is_data_acked() || is_rest_acked) && !could_overtake
    }

    /// Whether a reliable fragment has been acked since the last call.
    pub fn take_progress(&mut self) -> bool {
        core::mem::take(&mut self.has_progress)
    }

    /// Whether an unreliable fragment of this channel has yet to go out.
    pub fn has_unreliable_of(&self, channel: ChannelIndex) -> bool {
        self.unreliable.iter().any(|fragment| fragment.channel == channel)
            || self.active_backlog().is_some_and(|backlog| backlog.has_data_of(channel))
    }

    /// About the heap that it takes, with the fragments that the channels keep for it.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        // A payload's buffer and a sender's list are each up to twice what they hold.
        2 * self.bytes
            + (self.retransmit.capacity() + self.unsent.capacity()) * size_of::<Entry>()
            + self.unreliable.capacity() * size_of::<Fragment>()
            + self.in_flight.capacity() * size_of::<(PacketSeq, Entry)>()
            + self.backlog.as_deref().map_or(0, Backlog::allocated_bytes)
    }

    /// The tracked unreliable bunches that have yet to be reported.
    pub fn receipts(&self) -> impl Iterator<Item = SendId> {
        let in_flight = self.in_flight.iter().map(|(_, entry)| entry);
        let deferred = self.backlog.iter().flat_map(|backlog| backlog.entries());
        in_flight.chain(&self.unsent).chain(deferred).filter_map(|entry| match entry {
            Entry::Unreliable(Some(Receipt { id, is_last: true })) => Some(*id),
            _ => None,
        })
    }

    /// The back-pressure: whether a bunch fits both the limit in bytes and its channel's window.
    /// An empty queue takes any bunch, or a large one could never go (R6).
    #[inline(always)]
    pub fn has_room(&self, demand: Demand, channel: Option<&Channel>, limits: &Limits) -> bool {
        let fits = |limit: usize| self.bytes == 0 || self.bytes + demand.bytes as usize <= limit;
        // Paced data keeps the queue full for long, and must not lock the control channel out (Q6).
        let fits_bytes = fits(limits.send_bytes)
            || (demand.channel == ChannelIndex::CONTROL
                && self.is_paced()
                && fits(limits.send_bytes.saturating_add(limits.bunch_bytes)));
        let is_window_full = channel.is_some_and(|channel| {
            // An engine drops what it has queued behind a close, so that must be acked first (R11).
            (demand.reopens && !channel.sender.is_empty())
                || (demand.is_reliable
                    && channel.sender.is_full(demand.fragments.into(), demand.closes))
        });
        fits_bytes && !is_window_full
    }

    /// Queues a copy of one fragment of `channel`.
    pub fn push(
        &mut self,
        fragment: &Bunch<'_>,
        receipt: Option<Receipt>,
        channel: &mut Channel,
        resources: &mut Resources,
    ) -> Result<(), EncodeError> {
        let fragment = Fragment::new(fragment, resources)?;
        self.bytes += fragment.counted_bytes;
        if fragment.reliable.is_some() {
            self.unacked_data += usize::from(channel.slot != ChannelSlot::CONTROL);
            // A sender gives its fragments back in order, so the last one speaks for the bunch.
            let id = receipt.filter(|receipt| receipt.is_last).map(|receipt| receipt.id);
            channel.sender.push(fragment, id);
            self.fill_window(channel);
        } else {
            self.unreliable.push_back(fragment);
            self.unsent.push_back(Entry::Unreliable(receipt));
        }
        Ok(())
    }

    /// Queues the channel's next reliable fragment, if its window has room (R5).
    #[inline(always)]
    fn fill_window(&mut self, channel: &mut Channel) {
        if let Some(seq) = channel.sender.poll_admitted() {
            self.unsent.push_back(Entry::Reliable(channel.slot, seq));
        }
    }

    /// Retransmits the unacked start of the control channel, ahead of all else.
    pub fn retransmit_opening(&mut self, channels: &ChannelTable) {
        let unacked = channels.control().sender.in_flight().take(OPENING_FRAGMENTS);
        self.retransmit = unacked
            .map(|seq| Entry::Reliable(ChannelSlot::CONTROL, seq))
            .filter(|entry| !self.unsent.contains(entry) && !self.retransmit.contains(entry))
            .chain(self.retransmit.iter().copied())
            .collect();
    }

    /// The fragment that goes out next.
    #[inline]
    pub fn peek<'a>(&'a mut self, gate: Gate, channels: &'a ChannelTable) -> Option<&'a Fragment> {
        self.find_next(gate, channels).map(|(fragment, _)| fragment)
    }

    #[inline(always)]
    fn find_next<'a>(
        &'a mut self,
        gate: Gate,
        channels: &'a ChannelTable,
    ) -> Option<(&'a Fragment, Source)> {
        loop {
            let (queue, source) = match self.retransmit.is_empty() {
                false => (&mut self.retransmit, Source::Retransmit),
                true if gate.is_congested => return None,
                true => (&mut self.unsent, Source::Unsent),
            };
            let fragment = match queue.front() {
                None => return Self::peek_backlog(self.backlog.as_mut()?, gate, channels),
                Some(Entry::Unreliable(_)) => return Some((self.unreliable.front()?, source)),
                Some(&Entry::Reliable(slot, seq)) => channels.at(slot).sender.unacked(seq),
            };
            match fragment {
                Some(fragment) => return Some((fragment, source)),
                // Another copy was acked while this one waited.
                None => _ = queue.pop_front(),
            }
        }
    }

    /// Fills a packet with the next fragments, for as long as they fit and `belongs` takes them.
    /// Says whether any was data, which is all but the control channel's.
    #[inline]
    pub fn fill_packet(
        &mut self,
        writer: &mut PacketWriter<'_>,
        packet: PacketSeq,
        gate: Gate,
        channels: &ChannelTable,
        pool: &mut Pool,
        belongs: impl Fn(&Fragment) -> bool,
    ) -> bool {
        /// About what a bunch's header takes, so that empty bunches are not free.
        const HEADER_BITS: usize = 64;
        // At a low rate, packets of one burst keep the flow even.
        let most_bits = self.burst_bytes().map_or(usize::MAX, |bytes| bytes.saturating_mul(8));
        let mut data_bits = 0;
        while let Some((fragment, source)) = self.find_next(gate, channels)
            && belongs(fragment)
        {
            let is_data = fragment.channel != ChannelIndex::CONTROL;
            let bits = if is_data { HEADER_BITS + fragment.encoded.payload_bits() } else { 0 };
            if data_bits + bits > most_bits && data_bits > 0 && !fragment.continues_unreliable {
                break;
            }
            if !writer.push_encoded(&fragment.encoded) {
                break;
            }
            data_bits += bits;
            self.mark_sent(source, bits, packet, pool);
        }
        data_bits > 0
    }

    /// Moves the fragment that [`find_next`](Self::find_next) gave from its queue into `packet`.
    #[inline]
    fn mark_sent(&mut self, source: Source, bits: usize, packet: PacketSeq, pool: &mut Pool) {
        let mut discard = |fragment: Option<Fragment>| {
            if let Some(fragment) = fragment {
                self.bytes -= fragment.counted_bytes;
                fragment.discard(pool);
            }
        };
        let entry = match (source, &mut self.backlog) {
            (Source::Retransmit, _) => self.retransmit.pop_front(),
            (Source::Unsent, _) => self.unsent.pop_front().inspect(|entry| {
                if let Entry::Unreliable(_) = entry {
                    discard(self.unreliable.pop_front());
                }
            }),
            (Source::Lost, Some(backlog)) => backlog.lost.pop_front(),
            (Source::Lane(key), Some(backlog)) => {
                backlog.remove(key, bits).map(|(entry, fragment)| {
                    discard(fragment);
                    entry
                })
            }
            (Source::Lost | Source::Lane(_), None) => None,
        };
        let entry = match entry {
            Some(Entry::Reliable(slot, seq)) => Entry::Reliable(slot, seq),
            Some(Entry::Unreliable(Some(receipt))) => {
                self.last_unreliable = self.last_unreliable.max(receipt.id);
                Entry::Unreliable(Some(receipt))
            }
            // Nobody asks what became of an unreliable fragment that is not tracked.
            Some(Entry::Unreliable(None)) | None => return,
        };
        self.in_flight.push_back((packet, entry));
    }

    /// Takes the link's word that one of our packets was acked or lost (R4).
    #[inline]
    pub fn resolve_packet(
        &mut self,
        packet: PacketSeq,
        is_acked: bool,
        channels: &mut ChannelTable,
        pool: &mut Pool,
        mut report: impl FnMut(Outcome),
    ) {
        while let Some(&(_, entry)) = self.in_flight.front().filter(|(seq, _)| *seq == packet) {
            self.in_flight.pop_front();
            match entry {
                Entry::Reliable(slot, seq) if !is_acked => {
                    self.handle_fragment_loss(channels.at_mut(slot), seq);
                }
                Entry::Reliable(slot, seq) => {
                    let channel = channels.at_mut(slot);
                    self.handle_fragment_ack(channel, seq, pool, &mut report);
                    if channel.has_excess_memory() {
                        channels.trim_sender(slot);
                    }
                }
                Entry::Unreliable(Some(Receipt { id, is_last: true })) => {
                    let delivered = is_acked && self.incomplete != Some(id);
                    report(Outcome::Receipt { id, delivered });
                }
                Entry::Unreliable(Some(Receipt { id, .. })) if !is_acked => {
                    self.incomplete = Some(id)
                }
                Entry::Unreliable(_) => {}
            }
        }
    }

    /// A lost fragment goes out again under the same reliable number (R4).
    ///
    /// A client acks a closed actor's bunch only once its own calls on that actor are acked (R19),
    /// and a server that has ended acks none (E4). So that server gives up in the end (E14).
    fn handle_fragment_loss(&mut self, channel: &mut Channel, seq: ChannelSeq) {
        let is_counted = self.may_give_up && channel.is_closed_actor();
        if is_counted && channel.sender.count_loss(seq) > LAST_RETRANSMISSIONS {
            self.has_given_up = true;
        } else {
            self.retransmit.push_back(Entry::Reliable(channel.slot, seq));
        }
    }

    /// Frees the fragments that are now acked with no gap before them, which slides the window on.
    #[inline]
    fn handle_fragment_ack(
        &mut self,
        channel: &mut Channel,
        seq: ChannelSeq,
        pool: &mut Pool,
        report: &mut impl FnMut(Outcome),
    ) {
        channel.sender.handle_ack(seq);
        self.has_progress = true;
        while let Some((fragment, id)) = channel.sender.poll_delivered() {
            self.bytes -= fragment.counted_bytes;
            self.fill_window(channel);
            if channel.slot == ChannelSlot::CONTROL {
                report(Outcome::ControlAcked(fragment.reliable));
            } else {
                self.unacked_data -= 1;
            }
            if let Some(id) = id {
                self.handle_delivery(id);
                report(Outcome::Receipt { id, delivered: true });
            }
            fragment.discard(pool);
        }
    }
}
