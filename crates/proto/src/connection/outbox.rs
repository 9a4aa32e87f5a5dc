//! What waits to be sent, and what each packet in flight carried.

use alloc::collections::VecDeque;

use uewire_codec::bits::Writer;
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::packet::PacketWriter;
use uewire_codec::{ChannelSeq, EncodeFault, PacketSeq};

use super::channels::{Channel, Channels};
use super::role::Tools;
use crate::channel::{Pool, weight};
use crate::{CallError, SendId, WholeBunch};

/// How many of the opening bunch's pieces are resent on a timer.
const OPENING_PIECES: usize = 8;

/// A piece in a queue or in a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    /// Its channel keeps it.
    Reliable(ChannelIndex, ChannelSeq),
    /// Until it is sent it is the next of `unreliable`. A tracked one has its bunch's id, and says
    /// whether it is the last piece.
    Unreliable(Option<(SendId, bool)>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Outbox {
    /// Reliable pieces to be sent again, ahead of the new ones.
    again: VecDeque<Item>,
    fresh: VecDeque<Item>,
    unreliable: VecDeque<Bunch<'static>>,
    /// In the order of their packets, which is the order in which those are judged.
    in_flight: VecDeque<(PacketSeq, Item)>,
    /// The latest tracked unreliable bunch that has lost a piece.
    broken: Option<SendId>,
    bytes: usize,
    /// Reliable pieces kept on channels other than the control channel.
    kept_elsewhere: usize,
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn other_channels_are_idle(&self) -> bool {
        self.kept_elsewhere == 0
    }

    /// The ids of the tracked unreliable bunches whose fate is unknown.
    pub fn receipts(&self) -> impl Iterator<Item = SendId> {
        self.in_flight.iter().map(|sent| &sent.1).chain(&self.fresh).filter_map(|item| match item {
            Item::Unreliable(Some((id, true))) => Some(*id),
            _ => None,
        })
    }

    /// Queues all of a bunch or none of it.
    #[inline]
    pub fn push(
        &mut self,
        bunch: &WholeBunch,
        kind: ChannelKind<'static>,
        receipt: Option<SendId>,
        may_push_back: bool,
        channels: &mut Channels,
        tools: &mut Tools,
    ) -> Result<(), CallError> {
        let mut unsplit = bunch.as_piece();
        unsplit.kind = (bunch.reliable || bunch.open).then(|| kind.clone());
        let (count, piece_bytes) = plan(bunch, &mut unsplit, tools)?;
        let bytes = bunch.export_bytes() + bunch.payload.len() / 8 + count * size_of::<Bunch<'_>>();
        let is_over_budget = self.bytes > 0 && self.bytes + bytes > tools.limits.send_bytes;
        let is_full = |channel: &Channel| {
            bunch.reliable && channel.sender.is_full(count, bunch.close.is_some())
        };
        if may_push_back && (is_over_budget || channels.get(bunch.channel).is_some_and(is_full)) {
            return Err(CallError::Full);
        }

        let channel = channels.ensure(bunch.channel, &kind, false, &tools.limits);
        channel.note(bunch, &kind);
        let mut queue = |piece: Bunch<'static>, is_last: bool| {
            self.bytes += weight(&piece);
            if bunch.reliable {
                self.kept_elsewhere += usize::from(bunch.channel != ChannelIndex::CONTROL);
                channel.sender.push(piece, receipt.filter(|_| is_last));
                self.fresh.extend(
                    channel.sender.poll_admitted().map(|seq| Item::Reliable(bunch.channel, seq)),
                );
            } else {
                self.unreliable.push_back(piece);
                self.fresh.push_back(Item::Unreliable(receipt.map(|id| (id, is_last))));
            }
        };
        if count == 1 {
            unsplit.reliable = None;
            queue(tools.pool.keep(&unsplit), true);
            return Ok(());
        }
        for (index, mut piece) in bunch.split(piece_bytes).enumerate() {
            piece.kind = (bunch.reliable || piece.open).then(|| kind.clone());
            queue(tools.pool.keep(&piece), index + 1 == count);
        }
        Ok(())
    }

    /// Has the unacked start of the control channel sent again.
    pub fn resend_opening(&mut self, channels: &Channels) {
        let unacked = channels
            .control()
            .sender
            .in_flight()
            .map(|seq| Item::Reliable(ChannelIndex::CONTROL, seq));
        self.again = unacked
            .take(OPENING_PIECES)
            .filter(|item| !self.fresh.contains(item) && !self.again.contains(item))
            .chain(self.again.iter().copied())
            .collect();
    }

    /// The piece that goes out next. New ones wait while `congested`.
    #[inline]
    pub fn peek<'a>(
        &'a mut self,
        congested: bool,
        channels: &'a Channels,
    ) -> Option<&'a Bunch<'static>> {
        loop {
            let queue =
                if self.again.is_empty() && !congested { &mut self.fresh } else { &mut self.again };
            let Item::Reliable(index, seq) = *queue.front()? else {
                return self.unreliable.front();
            };
            match channels.get(index).and_then(|channel| channel.sender.unacked(seq)) {
                Some(piece) => return Some(piece),
                None => _ = queue.pop_front(),
            }
        }
    }

    /// Fills a packet with the next pieces, for as long as they fit and `belongs` takes them.
    #[inline]
    pub fn fill(
        &mut self,
        writer: &mut PacketWriter<'_>,
        packet: PacketSeq,
        congested: bool,
        channels: &Channels,
        pool: &mut Pool,
        belongs: impl Fn(&Bunch<'_>) -> bool,
    ) {
        // `push` has checked that each piece encodes.
        while self
            .peek(congested, channels)
            .is_some_and(|piece| belongs(piece) && writer.push_bunch(piece) == Ok(true))
        {
            let Some(item) = self.again.pop_front().or_else(|| self.fresh.pop_front()) else {
                break;
            };
            if let Item::Unreliable(_) = item
                && let Some(piece) = self.unreliable.pop_front()
            {
                self.bytes -= weight(&piece);
                pool.discard(piece);
            }
            if item != Item::Unreliable(None) {
                self.in_flight.push_back((packet, item));
            }
        }
    }

    /// Takes the fate of a packet (R4), and tells `settled` of each piece whose own fate that
    /// settles: the piece if it is reliable, its receipt, and whether it arrived.
    #[inline]
    pub fn handle_report(
        &mut self,
        packet: PacketSeq,
        delivered: bool,
        channels: &mut Channels,
        pool: &mut Pool,
        mut settled: impl FnMut(Option<&Bunch<'_>>, Option<SendId>, bool),
    ) {
        while let Some(&(_, item)) = self.in_flight.front().filter(|sent| sent.0 == packet) {
            self.in_flight.pop_front();
            match item {
                Item::Reliable(..) if !delivered => self.again.push_back(item),
                Item::Reliable(index, seq) => {
                    let Some(channel) = channels.get_mut(index) else { continue };
                    channel.sender.handle_ack(seq);
                    while let Some((piece, receipt)) = channel.sender.poll_delivered() {
                        self.bytes -= weight(&piece);
                        self.kept_elsewhere -= usize::from(index != ChannelIndex::CONTROL);
                        self.fresh.extend(
                            channel.sender.poll_admitted().map(|seq| Item::Reliable(index, seq)),
                        );
                        settled(Some(&piece), receipt, true);
                        pool.discard(piece);
                    }
                }
                Item::Unreliable(Some((id, true))) => {
                    settled(None, Some(id), delivered && self.broken != Some(id))
                }
                Item::Unreliable(Some((id, false))) if !delivered => self.broken = Some(id),
                Item::Unreliable(_) => {}
            }
        }
    }
}

/// Checks that `bunch` can be sent, and says in how many pieces of how many bytes.
#[inline]
fn plan(
    bunch: &WholeBunch,
    unsplit: &mut Bunch<'_>,
    tools: &mut Tools,
) -> Result<(usize, usize), CallError> {
    const PARTIAL_FLAGS: usize = 3;
    unsplit.reliable = bunch.reliable.then(|| ChannelSeq::wrapping(0, &tools.tx.profile));
    tools.scratch.clear();
    let mut header = Writer::new(&mut tools.scratch);
    // The length 0 takes as many bits as any other.
    unsplit.write_header(0, &mut header, &tools.tx)?;
    let room = tools.record_bits.saturating_sub(header.len());
    if bunch.payload.len().div_ceil(8).max(bunch.export_bytes()) > tools.limits.bunch_bytes
        || room < PARTIAL_FLAGS + 8
    {
        return Err(CallError::TooLarge);
    }
    if bunch.exports.is_empty() && bunch.payload.len() <= room {
        return Ok((1, room / 8));
    }
    let room = room - PARTIAL_FLAGS;
    if bunch.inline_exports
        || bunch.exports.iter().any(|export| !export.custom && export.bits.len() > room)
    {
        return Err(CallError::TooLarge);
    }
    if bunch.exports.iter().any(|export| export.custom) && !tools.tx.profile.has_custom_exports() {
        return Err(CallError::Encode(EncodeFault::NotInDialect.into()));
    }
    Ok((bunch.split(room / 8).count(), room / 8))
}
