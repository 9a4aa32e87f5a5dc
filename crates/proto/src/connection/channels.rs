//! A connection's channels, and the rules for opening and closing them.

use alloc::vec::Vec;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::{ChannelSeq, PacketSeq, Side};

use super::role::Tools;
use crate::channel::{Arrival, ChannelError, ChannelReceiver, ChannelSender, name_bytes};
use crate::{CallError, Limits, SendId, WholeBunch};

/// How many empty slots a connection's senders keep between them, so as to allocate nothing.
const MAX_RESERVED_SLOTS: usize = 2048;

/// Who wants to open a channel, and when.
#[derive(Clone, Copy)]
pub(super) struct Opener {
    pub side: Side,
    pub has_player: bool,
}

impl Opener {
    /// R10.
    fn check(self, kind: &ChannelKind<'_>) -> Result<(), ChannelError> {
        match (kind, self.side) {
            (ChannelKind::Control | ChannelKind::Type(0), _) => Err(ChannelError::WrongKind),
            (_, Side::Server) => Ok(()),
            (ChannelKind::Actor, Side::Client) => Err(ChannelError::MayNotOpen),
            (_, Side::Client) if self.has_player => Ok(()),
            (_, Side::Client) => Err(ChannelError::MayNotOpen),
        }
    }
}

/// Where a channel's state is kept. It never moves, and is quicker to find than by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place(u32);

impl Place {
    pub const CONTROL: Self = Self(u32::MAX);
}

#[derive(Clone, Debug)]
pub(super) struct Channel {
    index: ChannelIndex,
    pub place: Place,
    pub sender: ChannelSender,
    receiver: ChannelReceiver,
    /// The kind that it has, or last had.
    pub kind: ChannelKind<'static>,
    is_open: bool,
    /// Whether we have sent an opening since the channel last closed.
    opened_by_us: bool,
    /// How many slots the sender may keep while they are empty.
    reserved_slots: u16,
}

impl Channel {
    /// The control channel.
    fn new([ours, theirs]: [ChannelSeq; 2], limits: &Limits) -> Self {
        Self {
            index: ChannelIndex::CONTROL,
            place: Place::CONTROL,
            sender: ChannelSender::new(ours, limits.reliable_buffer),
            receiver: ChannelReceiver::new(theirs),
            kind: ChannelKind::Control,
            is_open: true,
            opened_by_us: false,
            reserved_slots: 0,
        }
    }

    /// Applies a whole bunch, sent or received, to whether the channel is open.
    #[inline]
    pub fn note(&mut self, bunch: &WholeBunch, kind: &ChannelKind<'static>) {
        if bunch.open {
            (self.kind, self.is_open) = (kind.clone(), true);
        }
        self.is_open &= bunch.close.is_none();
        self.opened_by_us &= self.is_open;
    }
}

/// The state of a channel is made on first use and kept, since its counters outlive a close (R11).
#[derive(Clone, Debug)]
pub(super) struct Channels {
    /// The first reliable sequence that we send, and that we receive.
    firsts: [ChannelSeq; 2],
    control: Channel,
    others: Vec<Channel>,
    /// The hash needs no secret: the limit on indices leaves a peer few to collide.
    places: HashMap<ChannelIndex, Place, FixedState>,
    /// The place that was looked up last. Bunches come in runs.
    recent: Place,
    buffered: usize,
    /// The heap that the names of channels take. It counts against `receive_bytes`.
    name_bytes: usize,
    /// The sum of the channels' `reserved_slots`.
    reserved_slots: usize,
}

impl Channels {
    pub fn new(firsts: [ChannelSeq; 2], limits: &Limits) -> Self {
        let (control, others, places) =
            (Channel::new(firsts, limits), Vec::new(), HashMap::default());
        Self {
            firsts,
            control,
            others,
            places,
            recent: Place::CONTROL,
            buffered: 0,
            name_bytes: 0,
            reserved_slots: 0,
        }
    }

    #[inline(always)]
    pub fn control(&self) -> &Channel {
        &self.control
    }

    #[inline(always)]
    pub fn at(&self, place: Place) -> &Channel {
        self.others.get(place.0 as usize).unwrap_or(&self.control)
    }

    #[inline(always)]
    pub fn at_mut(&mut self, place: Place) -> &mut Channel {
        self.others.get_mut(place.0 as usize).unwrap_or(&mut self.control)
    }

    #[inline(always)]
    fn find(&self, index: ChannelIndex) -> Option<Place> {
        match index {
            _ if self.at(self.recent).index == index => Some(self.recent),
            ChannelIndex::CONTROL => Some(Place::CONTROL),
            _ => self.places.get(&index).copied(),
        }
    }

    #[inline(always)]
    pub fn get(&self, index: ChannelIndex) -> Option<&Channel> {
        self.find(index).map(|place| self.at(place))
    }

    #[inline(always)]
    fn get_mut(&mut self, index: ChannelIndex) -> Option<&mut Channel> {
        self.recent = self.find(index)?;
        Some(self.at_mut(self.recent))
    }

    /// The channel, made with `kind` if this is its first use.
    #[inline]
    pub fn ensure(
        &mut self,
        index: ChannelIndex,
        kind: &ChannelKind<'_>,
        is_open: bool,
        limits: &Limits,
    ) -> &mut Channel {
        self.recent = self.find(index).unwrap_or_else(|| {
            let (place, kind) = (Place(self.others.len() as u32), kind.to_static());
            let is_open = is_open || index == ChannelIndex::VOICE;
            self.name_bytes += name_bytes(Some(&kind));
            // Most connections use few channels, and `push` would make room for four at once.
            self.others.reserve_exact(usize::from(self.others.is_empty()));
            self.others.push(Channel {
                index,
                place,
                kind,
                is_open,
                ..Channel::new(self.firsts, limits)
            });
            self.places.insert(index, place);
            place
        });
        self.at_mut(self.recent)
    }

    /// The channel, if it is open, is not the control channel, and has this kind if one is given.
    #[inline(always)]
    pub fn open_mut(
        &mut self,
        index: ChannelIndex,
        kind: Option<&ChannelKind<'_>>,
    ) -> Option<&mut Channel> {
        let channel = self.get_mut(index).filter(|_| index != ChannelIndex::CONTROL)?;
        (channel.is_open && kind.is_none_or(|kind| *kind == channel.kind)).then_some(channel)
    }

    /// Records a bunch that has been queued with `kind`, and gives its channel.
    pub fn note_sent(
        &mut self,
        bunch: &WholeBunch,
        kind: &ChannelKind<'static>,
        limits: &Limits,
    ) -> &mut Channel {
        let channel = self.ensure(bunch.channel, kind, true, limits);
        let old_name = name_bytes(Some(&channel.kind));
        channel.opened_by_us |= bunch.open;
        channel.note(bunch, kind);
        let new_name = name_bytes(Some(&channel.kind));
        let place = channel.place;
        self.name_bytes = self.name_bytes + new_name - old_name;
        self.at_mut(place)
    }

    /// Frees a sender's empty slots after acks, unless the connection can still afford to keep them.
    /// Otherwise each of thousands of channels would keep the memory of its busiest moment.
    #[inline]
    pub fn trim_sender(&mut self, place: Place) {
        let unreserved = MAX_RESERVED_SLOTS - self.reserved_slots;
        let channel = self.at_mut(place);
        let capacity = channel.sender.capacity();
        let excess = capacity.saturating_sub(channel.reserved_slots.into());
        if excess == 0 || capacity <= 4 * channel.sender.len() {
            return;
        }
        if excess <= unreserved {
            channel.reserved_slots = capacity as u16;
            self.reserved_slots += excess;
        } else {
            channel.sender.shrink();
        }
    }

    /// Whether `bunch` is reliable and has been delivered before.
    pub fn is_duplicate(&self, bunch: &Bunch<'_>) -> bool {
        let due =
            self.get(bunch.channel).map_or(self.firsts[1], |channel| channel.receiver.next_seq());
        bunch.reliable.is_some_and(|seq| seq.since(due) < 0)
    }

    /// Discards every unreliable bunch under reassembly.
    pub fn discard_unreliable(&mut self) {
        for channel in [&mut self.control].into_iter().chain(&mut self.others) {
            self.buffered -= channel.receiver.buffered_bytes();
            channel.receiver.discard_unreliable();
            self.buffered += channel.receiver.buffered_bytes();
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered
    }

    fn all(&self) -> impl Iterator<Item = &Channel> {
        [&self.control].into_iter().chain(&self.others)
    }

    /// The first reliable bunch that others wait behind.
    pub fn missing(&self) -> Option<(ChannelIndex, ChannelSeq)> {
        let stuck = self.all().find(|channel| channel.receiver.held() > 0);
        stuck.map(|channel| (channel.index, channel.receiver.next_seq()))
    }

    pub fn receipts(&self) -> impl Iterator<Item = SendId> {
        self.all().flat_map(|channel| channel.sender.pieces().filter_map(|(_, receipt)| receipt))
    }

    /// The kind of the channel if it is open. The voice channel is, before its first use.
    #[inline]
    fn open_kind(&self, index: ChannelIndex) -> Option<&ChannelKind<'static>> {
        match self.get(index) {
            Some(channel) => channel.is_open.then_some(&channel.kind),
            None => (index == ChannelIndex::VOICE).then_some(&ChannelKind::Voice),
        }
    }

    /// The kind that `bunch` goes out with, if the peer will accept it.
    #[inline]
    pub fn kind_to_send(
        &self,
        bunch: &WholeBunch,
        opener: Opener,
        limits: &Limits,
    ) -> Result<ChannelKind<'static>, CallError> {
        let kind = match (self.open_kind(bunch.channel), &bunch.kind) {
            _ if bunch.channel.0 >= limits.channels => Err(ChannelError::IndexTooLarge),
            (Some(open), given) if given.as_ref().is_none_or(|given| given == open) => {
                // Both ends may open a channel of another kind at once, but an actor has one opening.
                let is_opened = *open == ChannelKind::Actor
                    || self.get(bunch.channel).is_some_and(|channel| channel.opened_by_us);
                if bunch.open && is_opened { Err(ChannelError::AlreadyOpen) } else { Ok(open) }
            }
            (Some(_), _) => Err(ChannelError::WrongKind),
            // R10: a gateway must be able to pass on a first bunch that does not say that it opens.
            (None, Some(given)) if bunch.reliable && self.get(bunch.channel).is_none() => {
                opener.check(given).map(|()| given)
            }
            (None, _) if !bunch.open || !(bunch.reliable || bunch.close.is_some()) => {
                Err(ChannelError::NotOpen)
            }
            // An engine drops what it has queued behind a close, so the close must be acked first.
            (None, _) if self.get(bunch.channel).is_some_and(|old| !old.sender.is_empty()) => {
                return Err(CallError::Full);
            }
            (None, Some(given)) => opener.check(given).map(|()| given),
            (None, None) => Err(ChannelError::WrongKind),
        };
        Ok(kind?.to_static())
    }

    /// Takes a bunch of the usual sort, which [`receive`](Self::receive) would only hand on: it is
    /// whole and due, and of an open channel that it leaves open. Says whether this is one.
    #[inline(always)]
    pub fn passes(&mut self, bunch: &Bunch<'_>) -> bool {
        !bunch.open
            && bunch.close.is_none()
            && self
                .open_mut(bunch.channel, bunch.kind.as_ref())
                .is_some_and(|channel| channel.receiver.try_accept_in_order(bunch))
    }

    /// Takes one bunch, and gives `deliver` each whole bunch that comes of it. Returns whether the
    /// packet may still be acked.
    #[inline]
    pub fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        opener: Opener,
        tools: &mut Tools,
        mut deliver: impl FnMut(WholeBunch),
    ) -> Result<bool, ChannelError> {
        let (limits, pool) = (&tools.limits, &mut tools.pool);
        let Some(channel) = self.admit(bunch, opener, limits)? else { return Ok(false) };
        let old_buffered = channel.receiver.buffered_bytes();
        let old_name = name_bytes(Some(&channel.kind));
        let mut is_taken = true;
        let mut next = match channel.receiver.handle_bunch(bunch, packet, limits, pool) {
            Ok(Arrival::Whole(whole)) => Some(Ok(whole)),
            Ok(Arrival::Skipped) => {
                is_taken = false;
                None
            }
            Ok(_) => channel.receiver.poll_released(limits, pool),
            Err(error) => Some(Err(error)),
        };
        let result = loop {
            match next.map(|whole| whole.and_then(|whole| channel.accept(whole, opener))) {
                Some(Ok(whole)) => deliver(whole),
                Some(Err(error)) => break Err(error),
                None => break Ok(is_taken),
            }
            next = channel.receiver.poll_released(limits, pool);
        };
        let new_buffered = channel.receiver.buffered_bytes();
        let new_name = name_bytes(Some(&channel.kind));
        self.buffered = self.buffered + new_buffered - old_buffered;
        self.name_bytes = self.name_bytes + new_name - old_name;
        if self.buffered + self.name_bytes > limits.receive_bytes {
            result.and(Err(ChannelError::BufferFull))
        } else {
            result
        }
    }

    /// The channel that takes this bunch; `None` if it is to be skipped (R9).
    #[inline]
    fn admit(
        &mut self,
        bunch: &Bunch<'_>,
        opener: Opener,
        limits: &Limits,
    ) -> Result<Option<&mut Channel>, ChannelError> {
        let index = bunch.channel;
        let is_brief = bunch.open && (bunch.close.is_some() || bunch.partial.is_some());
        let stands_alone = bunch.reliable.is_some() || is_brief;
        match (self.get(index), &bunch.kind) {
            (Some(channel), _) => {
                let continues = bunch.partial.is_some_and(|partial| !partial.first)
                    && channel.receiver.joining() == Some(false);
                Ok(if channel.is_open || stands_alone || continues {
                    self.get_mut(index)
                } else {
                    None
                })
            }
            _ if index.0 >= limits.channels => Err(ChannelError::IndexTooLarge),
            _ if index == ChannelIndex::VOICE => {
                Ok(Some(self.ensure(index, &ChannelKind::Voice, true, limits)))
            }
            (None, Some(kind)) if stands_alone => {
                opener.check(kind)?;
                // Engines make some channels on both ends at once, so a first bunch need not open.
                let is_due = bunch.reliable == Some(self.firsts[1]);
                Ok(Some(self.ensure(index, kind, is_due && !bunch.open, limits)))
            }
            (None, _) => Ok(None),
        }
    }
}

impl Channel {
    /// Checks a whole bunch, in order, against the channel's kind.
    #[inline]
    fn accept(&mut self, bunch: WholeBunch, opener: Opener) -> Result<WholeBunch, ChannelError> {
        match &bunch.kind {
            Some(kind) if bunch.open && !self.is_open => opener.check(kind)?,
            Some(kind) if *kind != self.kind => return Err(ChannelError::WrongKind),
            _ => {}
        }
        self.note(&bunch, bunch.kind.as_ref().unwrap_or(&ChannelKind::Control));
        Ok(bunch)
    }
}
