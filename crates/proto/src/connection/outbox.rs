//! What waits to be sent, and what each packet in flight carried.

use alloc::collections::VecDeque;

use uewire_codec::bits::{CowBits, Writer};
use uewire_codec::bunch::{Bunch, ChannelKind};
use uewire_codec::packet::PacketWriter;
use uewire_codec::primitive::Name;
use uewire_codec::{ChannelSeq, EncodeFault, PacketSeq};

use super::channels::{Channel, Channels, Place};
use super::role::Tools;
use crate::channel::{Pool, name_bytes};
use crate::{CallError, Limits, SendId, WholeBunch};

/// How many of the opening bunch's pieces are resent on a timer.
const OPENING_PIECES: usize = 8;

/// What a queued piece counts against `send_bytes`. Empty ones are not free.
#[inline]
fn weight(piece: &Bunch<'_>) -> usize {
    size_of::<Bunch<'_>>() + name_bytes(piece.kind.as_ref()) + piece.payload.len() / 8
}

/// A piece in a queue or in a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    /// Its channel keeps it.
    Reliable(Place, ChannelSeq),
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

    /// R6: whether `pieces` pieces of `bunch` can be taken on top of what `channel` has.
    #[inline(always)]
    fn has_room(
        &self,
        bunch: &WholeBunch,
        pieces: usize,
        channel: Option<&Channel>,
        limits: &Limits,
    ) -> bool {
        let bytes =
            bunch.export_bytes() + bunch.payload.len() / 8 + pieces * size_of::<Bunch<'_>>();
        let is_full = |channel: &Channel| channel.sender.is_full(pieces, bunch.close.is_some());
        (self.bytes == 0 || self.bytes + bytes <= limits.send_bytes)
            && !(bunch.reliable && channel.is_some_and(is_full))
    }

    /// Queues a bunch of the usual sort, of which [`push`](Self::push) would have nothing to check:
    /// one piece that leaves an open channel open, with a header that the channel has had before.
    /// Says whether this is one.
    #[inline(always)]
    pub fn push_usual(
        &mut self,
        bunch: &WholeBunch,
        receipt: Option<SendId>,
        channels: &mut Channels,
        tools: &mut Tools,
    ) -> bool {
        /// The longest such header, unless the channel's name is a text.
        const HEADER_BITS: usize = 128;
        let is_usual = !(bunch.open || bunch.close.is_some() || bunch.extra_flags > 0)
            && bunch.exports.is_empty()
            && bunch.payload.len() + HEADER_BITS <= tools.record_bits
            && bunch.payload.len().div_ceil(8) <= tools.limits.bunch_bytes;
        let Some(channel) =
            channels.open_mut(bunch.channel, bunch.kind.as_ref()).filter(|channel| {
                is_usual
                    && !matches!(channel.kind, ChannelKind::Name(Name::Text { .. }))
                    && self.has_room(bunch, 1, Some(channel), &tools.limits)
            })
        else {
            return false;
        };
        let mut piece = bunch.as_piece(tools.pool.copy(&(&bunch.payload).into()).into());
        piece.kind = bunch.reliable.then(|| channel.kind.to_static());
        self.queue(piece, bunch.reliable, receipt.zip(Some(true)), channel);
        true
    }

    /// Queues all of a bunch or none of it.
    pub fn push(
        &mut self,
        bunch: &WholeBunch,
        kind: &ChannelKind<'static>,
        receipt: Option<SendId>,
        may_push_back: bool,
        channels: &mut Channels,
        tools: &mut Tools,
    ) -> Result<(), CallError> {
        let (count, piece_bytes) = plan(bunch, kind, tools)?;
        if may_push_back && !self.has_room(bunch, count, channels.get(bunch.channel), &tools.limits)
        {
            return Err(CallError::Full);
        }
        let channel = channels.note_sent(bunch, kind, &tools.limits);
        for (index, piece) in bunch.split(piece_bytes).enumerate() {
            let mut piece = tools.pool.copy_bunch(&piece);
            piece.kind = (bunch.reliable || piece.open).then(|| kind.to_static());
            self.queue(piece, bunch.reliable, receipt.zip(Some(index + 1 == count)), channel);
        }
        Ok(())
    }

    /// `receipt` is that of the piece's bunch, with whether this is its last piece.
    #[inline(always)]
    fn queue(
        &mut self,
        piece: Bunch<'static>,
        is_reliable: bool,
        receipt: Option<(SendId, bool)>,
        channel: &mut Channel,
    ) {
        self.bytes += weight(&piece);
        if is_reliable {
            self.kept_elsewhere += usize::from(channel.place != Place::CONTROL);
            channel.sender.push(piece, receipt.and_then(|(id, is_last)| is_last.then_some(id)));
            self.admit(channel);
        } else {
            self.unreliable.push_back(piece);
            self.fresh.push_back(Item::Unreliable(receipt));
        }
    }

    /// Queues the channel's next piece, if its window has room.
    #[inline(always)]
    fn admit(&mut self, channel: &mut Channel) {
        if let Some(seq) = channel.sender.poll_admitted() {
            self.fresh.push_back(Item::Reliable(channel.place, seq));
        }
    }

    /// Has the unacked start of the control channel sent again.
    pub fn resend_opening(&mut self, channels: &Channels) {
        let unacked =
            channels.control().sender.in_flight().map(|seq| Item::Reliable(Place::CONTROL, seq));
        self.again = unacked
            .take(OPENING_PIECES)
            .filter(|item| !self.fresh.contains(item) && !self.again.contains(item))
            .chain(self.again.iter().copied())
            .collect();
    }

    /// The piece that goes out next. New ones wait while `congested`.
    #[inline(always)]
    pub fn peek<'a>(
        &'a mut self,
        congested: bool,
        channels: &'a Channels,
    ) -> Option<&'a Bunch<'static>> {
        loop {
            let queue =
                if self.again.is_empty() && !congested { &mut self.fresh } else { &mut self.again };
            let Item::Reliable(place, seq) = *queue.front()? else {
                return self.unreliable.front();
            };
            match channels.at(place).sender.unacked(seq) {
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
            let queue = if self.again.is_empty() { &mut self.fresh } else { &mut self.again };
            match queue.front() {
                Some(&Item::Reliable(place, seq)) => {
                    self.in_flight.push_back((packet, Item::Reliable(place, seq)))
                }
                Some(&item @ Item::Unreliable(receipt)) => {
                    self.in_flight.extend(receipt.map(|_| (packet, item)));
                    if let Some(piece) = self.unreliable.pop_front() {
                        self.bytes -= weight(&piece);
                        pool.discard(piece);
                    }
                }
                None => {}
            }
            queue.pop_front();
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
                Item::Reliable(place, seq) => {
                    let channel = channels.at_mut(place);
                    channel.sender.handle_ack(seq);
                    while let Some((piece, receipt)) = channel.sender.poll_delivered() {
                        self.bytes -= weight(&piece);
                        self.kept_elsewhere -= usize::from(place != Place::CONTROL);
                        self.admit(channel);
                        settled(Some(&piece), receipt, true);
                        pool.discard(piece);
                    }
                    channels.trim_sender(place);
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
    kind: &ChannelKind<'_>,
    tools: &mut Tools,
) -> Result<(usize, usize), CallError> {
    const PARTIAL_FLAGS: usize = 3;
    let mut unsplit = bunch.as_piece(CowBits::default());
    unsplit.kind = (bunch.reliable || bunch.open).then(|| kind.borrowed());
    unsplit.reliable = bunch.reliable.then(|| ChannelSeq::wrapping(0, &tools.tx.profile));
    tools.scratch.clear();
    let mut header = Writer::new(&mut tools.scratch);
    // The length 0 takes as many bits as any other.
    unsplit.write_header(0, &mut header, &tools.tx)?;
    let room = tools.record_bits.saturating_sub(header.len());
    drop(header);
    if bunch.payload.len().div_ceil(8).max(bunch.export_bytes()) > tools.limits.bunch_bytes
        || room < PARTIAL_FLAGS + 8
    {
        return Err(CallError::TooLarge);
    }
    if bunch.exports.is_empty() && bunch.payload.len() <= room {
        return Ok((1, room.div_ceil(8)));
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
    Ok((bunch.runs(room / 8).count(), room / 8))
}
