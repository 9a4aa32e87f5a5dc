//! One channel of one sender, as an observer sees it.

use alloc::collections::VecDeque;

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::{ChannelSeq, PacketSeq, Profile};

use super::{GAP_WAIT_PACKETS, Observation, Sink};
use crate::error::ChannelError;
use crate::transport::channel::{Arrival, ChannelReceiver, WholeBunch};

/// How many skipped bunches of a channel are still shown if they turn up.
const LATE_BUNCHES: usize = 32;

/// How much is known of where the channel's count stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Start {
    Unknown,
    /// From the cookie alone.
    Expected,
    /// From a reliable bunch.
    Known,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ObservedChannel {
    pub receiver: ChannelReceiver,
    start: Start,
    /// Whether fragments may be the tail of a bunch whose start was missed.
    may_be_mid_bunch: bool,
    /// Bunches before the first one seen or in a gap, latest last.
    skipped: VecDeque<ChannelSeq>,
    /// The packet since which bunches have waited behind a gap.
    pub blocked_since: PacketSeq,
    /// The packet that held the latest unreliable fragment.
    pub unreliable_in: PacketSeq,
}

impl ObservedChannel {
    pub fn new(first: Option<ChannelSeq>, profile: &Profile) -> Self {
        let receiver = ChannelReceiver::new(first.unwrap_or(ChannelSeq::wrapping(0, profile)));
        let start = if first.is_some() { Start::Expected } else { Start::Unknown };
        Self {
            receiver,
            start,
            may_be_mid_bunch: first.is_none(),
            skipped: VecDeque::new(),
            blocked_since: PacketSeq::default(),
            unreliable_in: PacketSeq::default(),
        }
    }

    pub fn handle_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        place: usize,
        packet: PacketSeq,
        sink: &mut Sink<'_>,
    ) {
        if let Some(seq) = bunch.reliable {
            self.synchronise(seq, bunch.open);
            if let Some(late) = self.skipped.iter().position(|&skipped| skipped == seq) {
                self.skipped.remove(late);
                // A late fragment is of no use, since the rest of its bunch has been given up (O4).
                if bunch.partial.is_none() {
                    sink.unfragmented(bunch, place);
                }
                return;
            }
            // A full buffer would be a violation to an endpoint. An observer gives up on the gap.
            if self.receiver.held() + 2 >= sink.limits.reliable_buffer.into() {
                self.skip(bunch.channel, seq, sink);
            }
        } else {
            self.unreliable_in = packet;
        }
        match self.receiver.handle_bunch(bunch, packet, sink.limits, sink.pool) {
            Ok(Arrival::Whole(whole)) => self.report(
                Ok(whole),
                bunch.channel,
                bunch.partial.is_none().then_some(place),
                sink,
            ),
            Ok(Arrival::Repeated) => sink.out.push(Observation::Resent(place)),
            Ok(Arrival::Piece | Arrival::Held | Arrival::Skipped) => {}
            Err(error) => self.report(Err(error), bunch.channel, None, sink),
        }
        self.release(bunch.channel, sink);
    }

    /// Takes the count from the first reliable bunch seen, unless the cookie says that some came
    /// before it (O1).
    fn synchronise(&mut self, seq: ChannelSeq, opens: bool) {
        let near = (0..GAP_WAIT_PACKETS).contains(&seq.since(self.receiver.next_seq()));
        match core::mem::replace(&mut self.start, Start::Known) {
            Start::Known => {
                // Before its number comes round again, a skipped bunch must be forgotten.
                let next = self.receiver.next_seq();
                self.skipped
                    .retain(|skipped| (0..GAP_WAIT_PACKETS).contains(&next.since(*skipped)));
            }
            Start::Expected if near && !opens => {}
            Start::Expected | Start::Unknown => {
                self.receiver = ChannelReceiver::new(seq);
                self.may_be_mid_bunch = !opens;
                self.record_skipped(if opens { 0 } else { LATE_BUNCHES as i32 });
            }
        }
    }

    /// Reports the first gap, and goes on after it, or at `until` if nothing is held.
    pub fn skip(&mut self, index: ChannelIndex, until: ChannelSeq, sink: &mut Sink<'_>) {
        let first = self.receiver.next_seq();
        let count = self.receiver.skip_gap(until);
        if count > 0 {
            sink.out.push(Observation::Gap(index, first, count as u16));
        }
        self.may_be_mid_bunch = true;
        self.record_skipped(count);
        self.release(index, sink);
    }

    /// Notes that the `count` bunches before the next one were skipped.
    fn record_skipped(&mut self, count: i32) {
        let next = self.receiver.next_seq();
        let count = count.clamp(0, LATE_BUNCHES as i32);
        // Making room first keeps the list from growing past its bound.
        self.skipped.drain(..(self.skipped.len() + count as usize).saturating_sub(LATE_BUNCHES));
        self.skipped.reserve_exact(count as usize);
        self.skipped.extend((1..=count).rev().map(|age| next.offset(-age)));
    }

    fn release(&mut self, index: ChannelIndex, sink: &mut Sink<'_>) {
        while let Some(released) = self.receiver.poll_released(sink.limits, sink.pool) {
            self.report(released, index, None, sink);
        }
    }

    fn report(
        &mut self,
        result: Result<WholeBunch, ChannelError>,
        index: ChannelIndex,
        place: Option<usize>,
        sink: &mut Sink<'_>,
    ) {
        match result {
            Ok(whole) => {
                self.may_be_mid_bunch &= !whole.reliable;
                sink.whole(whole, place);
            }
            Err(ChannelError::NoFirstPiece) if self.may_be_mid_bunch => {}
            Err(error) => {
                self.may_be_mid_bunch = true;
                sink.out.push(Observation::Fault(index, error));
            }
        }
    }
}
