//! A connection's channels, and the rules for opening and closing them.

use alloc::boxed::Box;
use alloc::vec::Vec;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use uewire_codec::bits::{BitBuf, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, PlainHeader};
use uewire_codec::{ChannelSeq, PacketSeq, Side};

use super::channel::{Arrival, ChannelReceiver, ChannelSender, Pool, WholeBunch, name_bytes};
use super::link::PacketPlace;
use super::resources::Resources;
use super::send_queue::Fragment;
use crate::config::Limits;
use crate::error::{CallError, ChannelError};
use crate::ids::SendId;

/// The heap of one channel, with the allocator's header.
const CHANNEL_BYTES: usize = size_of::<Channel>() + 16;

/// For how many fragments a connection's senders keep memory between them, so as to allocate nothing.
const MAX_RESERVED_FRAGMENTS: usize = 2048;

/// Who wants to open a channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opener {
    side: Side,
    client_may_open: bool,
}

impl Opener {
    pub fn new(side: Side, client_may_open: bool) -> Self {
        Self { side, client_may_open }
    }

    /// Nobody opens a second control channel, and only the server spawns actors (R10).
    fn check(self, kind: &ChannelKind<'_>) -> Result<(), ChannelError> {
        match (kind, self.side) {
            (ChannelKind::Control | ChannelKind::Type(0), _) => Err(ChannelError::WrongKind),
            (_, Side::Server) => Ok(()),
            (ChannelKind::Actor, Side::Client) => Err(ChannelError::MayNotOpen),
            (_, Side::Client) if self.client_may_open => Ok(()),
            (_, Side::Client) => Err(ChannelError::MayNotOpen),
        }
    }
}

/// A channel's position in its table. It never changes, and needs no hashing as the index does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ChannelSlot(u32);

impl ChannelSlot {
    pub const CONTROL: Self = Self(u32::MAX);
}

/// Both halves of one channel.
#[derive(Clone, Debug)]
pub(super) struct Channel {
    pub index: ChannelIndex,
    pub slot: ChannelSlot,
    pub sender: ChannelSender<Fragment>,
    receiver: ChannelReceiver,
    /// The packet of the latest unreliable fragment.
    last_fragment: PacketPlace,
    /// The kind that it has, or last had.
    pub kind: ChannelKind<'static>,
    pub is_open: bool,
    /// Whether we have sent an opening since the channel last closed.
    opened_by_us: bool,
    /// For how many fragments the sender may keep memory while it has none.
    reserved_fragments: u16,
}

impl Channel {
    pub fn is_closed_actor(&self) -> bool {
        !self.is_open && self.kind == ChannelKind::Actor
    }

    fn control(first_outgoing: ChannelSeq, first_incoming: ChannelSeq, limits: &Limits) -> Self {
        Self {
            index: ChannelIndex::CONTROL,
            slot: ChannelSlot::CONTROL,
            sender: ChannelSender::new(
                first_outgoing,
                limits.reliable_window.min(limits.reliable_buffer),
            ),
            receiver: ChannelReceiver::new(first_incoming),
            last_fragment: PacketPlace::default(),
            kind: ChannelKind::Control,
            is_open: true,
            opened_by_us: false,
            reserved_fragments: 0,
        }
    }

    /// Whether the sender has much more memory than it needs, beyond what it may keep.
    #[inline]
    pub fn has_excess_memory(&self) -> bool {
        let capacity = self.sender.capacity();
        capacity > self.reserved_fragments.into() && capacity > 4 * self.sender.len()
    }

    /// Opens or closes the channel as a whole bunch says, whether it is sent or received.
    #[inline]
    fn apply_flags(&mut self, bunch: &WholeBunch, kind: &ChannelKind<'static>) {
        if bunch.open {
            self.kind = kind.clone();
            self.is_open = true;
        }
        if bunch.close.is_some() {
            self.is_open = false;
        }
        self.opened_by_us &= self.is_open;
    }

    /// The receiver knows adjacent packets by their numbers. A bunch that has waited until those may
    /// have come round is discarded, or this fragment could pass for its next one (R8).
    fn note_unreliable_fragment(&mut self, packet: PacketPlace) {
        if packet.since(self.last_fragment) >= 1 << PacketSeq::BITS {
            self.receiver.discard_unreliable();
        }
        self.last_fragment = packet;
    }

    /// Delivers what `bunch` completes, and then all that was held behind it. Returns whether the
    /// packet may still be acked.
    #[inline]
    fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        opener: Opener,
        limits: &Limits,
        pool: &mut Pool,
        mut deliver: impl FnMut(WholeBunch),
    ) -> Result<bool, ChannelError> {
        match self.receiver.handle_bunch(bunch, packet, limits, pool)? {
            Arrival::Whole(whole) => deliver(self.accept(whole, opener)?),
            Arrival::Skipped => return Ok(false),
            Arrival::Piece | Arrival::Held | Arrival::Repeated => {}
        }
        while let Some(whole) = self.receiver.poll_released(limits, pool) {
            deliver(self.accept(whole?, opener)?);
        }
        Ok(true)
    }

    /// Whether the general path, with `due` as the next number, would deliver this bunch and leave the
    /// receiver as it now is. Debug builds, and so the fuzz targets, ask this after the fast path.
    fn matches_general_path(
        &self,
        due: ChannelSeq,
        header: &PlainHeader,
        resources: &mut Resources,
    ) -> bool {
        let Resources { limits, pool, .. } = resources;
        let bunch = header.with_payload(Cursor::new(&[]));
        let mut general = ChannelReceiver::new(due);
        let Ok(Arrival::Whole(whole)) =
            general.handle_bunch(&bunch, PacketSeq::default(), limits, pool)
        else {
            return false;
        };
        let has_its_kind = whole.kind.as_ref().is_none_or(|kind| *kind == self.kind);
        let is_same = whole == WholeBunch::from_plain(header, BitBuf::new());
        pool.recycle(whole);
        has_its_kind && is_same && general == self.receiver
    }

    /// Checks the kind of a whole bunch. That has to wait until the bunch is in order, since a
    /// channel may close and reopen with another kind.
    #[inline]
    fn accept(&mut self, bunch: WholeBunch, opener: Opener) -> Result<WholeBunch, ChannelError> {
        match &bunch.kind {
            Some(kind) if bunch.open && !self.is_open => opener.check(kind)?,
            Some(kind) if *kind != self.kind => return Err(ChannelError::WrongKind),
            _ => {}
        }
        self.apply_flags(&bunch, bunch.kind.as_ref().unwrap_or(&ChannelKind::Control));
        Ok(bunch)
    }
}

/// A channel is added on first use and never removed, since its counters outlive a close (R11).
///
/// What each weighing reads comes first, in a fixed order. See [`Transport`](super::Transport).
#[derive(Clone, Debug)]
#[repr(C)]
pub(super) struct ChannelTable {
    /// The other channels, by slot. Each is an allocation of its own, so that it can reuse the small
    /// blocks that ended connections have freed. One array of megabytes could not, and a server
    /// would grow far past its budget.
    #[allow(clippy::vec_box)]
    others: Vec<Box<Channel>>,
    /// The hash needs no secret: the limit on indices leaves a peer few to collide.
    slots: HashMap<ChannelIndex, ChannelSlot, FixedState>,
    /// The sum of the receivers' `buffered_bytes`.
    buffered_bytes: usize,
    /// The heap that the names of channels take. It counts against `receive_bytes`.
    name_bytes: usize,
    /// The sum of the channels' `reserved_fragments`.
    reserved_fragments: usize,
    /// The slot that was looked up last. It saves most lookups, since bunches come in runs.
    last_used: ChannelSlot,
    /// The first reliable number that we send on each channel.
    first_outgoing: ChannelSeq,
    /// The first that we receive.
    first_incoming: ChannelSeq,
    control: Channel,
}

impl ChannelTable {
    pub fn new(first_outgoing: ChannelSeq, first_incoming: ChannelSeq, limits: &Limits) -> Self {
        Self {
            first_outgoing,
            first_incoming,
            control: Channel::control(first_outgoing, first_incoming, limits),
            others: Vec::new(),
            slots: HashMap::default(),
            last_used: ChannelSlot::CONTROL,
            buffered_bytes: 0,
            name_bytes: 0,
            reserved_fragments: 0,
        }
    }

    #[inline]
    pub fn control(&self) -> &Channel {
        &self.control
    }

    #[inline]
    pub fn at(&self, slot: ChannelSlot) -> &Channel {
        self.others.get(slot.0 as usize).map_or(&self.control, Box::as_ref)
    }

    #[inline]
    pub fn at_mut(&mut self, slot: ChannelSlot) -> &mut Channel {
        self.others.get_mut(slot.0 as usize).map_or(&mut self.control, Box::as_mut)
    }

    #[inline]
    fn find(&self, index: ChannelIndex) -> Option<ChannelSlot> {
        if self.at(self.last_used).index == index {
            Some(self.last_used)
        } else if index == ChannelIndex::CONTROL {
            Some(ChannelSlot::CONTROL)
        } else {
            self.slots.get(&index).copied()
        }
    }

    #[inline]
    pub fn get(&self, index: ChannelIndex) -> Option<&Channel> {
        self.find(index).map(|slot| self.at(slot))
    }

    #[inline]
    fn get_mut(&mut self, index: ChannelIndex) -> Option<&mut Channel> {
        self.last_used = self.find(index)?;
        Some(self.at_mut(self.last_used))
    }

    /// The channel, which is added with `kind` and `is_open` if this is its first use.
    #[inline]
    fn get_or_insert(
        &mut self,
        index: ChannelIndex,
        kind: &ChannelKind<'_>,
        is_open: bool,
        limits: &Limits,
    ) -> &mut Channel {
        self.last_used = self.find(index).unwrap_or_else(|| {
            let slot = ChannelSlot(self.others.len() as u32);
            self.name_bytes += name_bytes(Some(kind));
            // Most connections use few channels, and `push` would make room for four at once.
            self.others.reserve_exact(usize::from(self.others.is_empty()));
            self.others.push(Box::new(Channel {
                index,
                slot,
                kind: kind.to_static(),
                is_open,
                ..Channel::control(self.first_outgoing, self.first_incoming, limits)
            }));
            self.slots.insert(index, slot);
            slot
        });
        self.at_mut(self.last_used)
    }

    /// The channel, if it is open and is not the control channel.
    #[inline]
    pub fn open_data_channel(&mut self, index: ChannelIndex) -> Option<&mut Channel> {
        // The control channel is not among `others`, and has no entry in `slots`.
        if self.others.get(self.last_used.0 as usize).is_none_or(|last| last.index != index) {
            self.last_used = *self.slots.get(&index)?;
        }
        self.others
            .get_mut(self.last_used.0 as usize)
            .map(Box::as_mut)
            .filter(|channel| channel.is_open)
    }

    fn iter(&self) -> impl Iterator<Item = &Channel> {
        [&self.control].into_iter().chain(self.others.iter().map(Box::as_ref))
    }

    /// The bytes allocated for bunches that are held behind gaps or are being reassembled.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// All that counts against `receive_bytes` (R3).
    pub fn counted_bytes(&self) -> usize {
        self.buffered_bytes + self.name_bytes
    }

    /// About the heap that the table takes, but for the fragments that wait to be sent or acked.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.counted_bytes()
            + self.others.capacity() * size_of::<Box<Channel>>()
            + self.others.len() * CHANNEL_BYTES
            + self.slots.allocation_size()
            + self.reserved_fragments * ChannelSender::<Fragment>::SLOT_BYTES
    }

    /// The channel, if it is an actor's and has closed.
    pub fn closed_actor(&self, index: ChannelIndex) -> Option<&Channel> {
        self.get(index).filter(|channel| channel.is_closed_actor())
    }

    /// Whether the control channel has got past its first reliable bunch.
    pub fn has_delivered_control(&self) -> bool {
        self.control.receiver.next_seq() != self.first_incoming
    }

    /// The first reliable number that the peer sends on each channel.
    pub fn first_incoming(&self) -> ChannelSeq {
        self.first_incoming
    }

    /// The first reliable bunch that others are held behind.
    pub fn first_gap(&self) -> Option<(ChannelIndex, ChannelSeq)> {
        let blocked = self.iter().find(|channel| channel.receiver.held() > 0)?;
        Some((blocked.index, blocked.receiver.next_seq()))
    }

    /// The tracked reliable bunches that have yet to be reported.
    pub fn receipts(&self) -> impl Iterator<Item = SendId> {
        self.iter().flat_map(|channel| channel.sender.fragments().filter_map(|(_, id)| id))
    }

    /// The kind that `bunch` goes out with, if the peer will accept it.
    #[inline]
    pub fn kind_to_send(
        &self,
        bunch: &WholeBunch,
        opener: Opener,
        limits: &Limits,
    ) -> Result<ChannelKind<'static>, CallError> {
        if bunch.channel.0 >= limits.channels {
            return Err(ChannelError::IndexTooLarge.into());
        }
        let channel = self.get(bunch.channel);
        let open_kind = match channel {
            Some(channel) => channel.is_open.then_some(&channel.kind),
            // The voice channel is open from the start.
            None => (bunch.channel == ChannelIndex::VOICE).then_some(&ChannelKind::Voice),
        };
        if let Some(kind) = open_kind {
            if bunch.kind.as_ref().is_some_and(|given| given != kind) {
                return Err(ChannelError::WrongKind.into());
            }
            // Both ends may open a channel of another kind at once, but an actor has one opening.
            let has_opening =
                *kind == ChannelKind::Actor || channel.is_some_and(|channel| channel.opened_by_us);
            if bunch.open && has_opening {
                return Err(ChannelError::AlreadyOpen.into());
            }
            return Ok(kind.to_static());
        }

        // A gateway must be able to pass on a first bunch that does not say that it opens (R10).
        let opens_implicitly = channel.is_none() && bunch.reliable && bunch.kind.is_some();
        let opens = bunch.open && (bunch.reliable || bunch.close.is_some());
        if !opens && !opens_implicitly {
            return Err(ChannelError::NotOpen.into());
        }
        let kind = bunch.kind.as_ref().ok_or(ChannelError::WrongKind)?;
        opener.check(kind)?;
        Ok(kind.to_static())
    }

    /// Records that a bunch is being queued with `kind`, and gives its channel.
    pub fn record_sent(
        &mut self,
        bunch: &WholeBunch,
        kind: &ChannelKind<'static>,
        limits: &Limits,
    ) -> &mut Channel {
        let channel = self.get_or_insert(bunch.channel, kind, true, limits);
        let old_name = name_bytes(Some(&channel.kind));
        channel.opened_by_us |= bunch.open;
        channel.apply_flags(bunch, kind);
        let new_name = name_bytes(Some(&channel.kind));
        let slot = channel.slot;
        self.name_bytes = self.name_bytes + new_name - old_name;
        self.at_mut(slot)
    }

    /// Frees a sender's excess memory after acks, unless the connection can still afford to keep it.
    /// Otherwise each of thousands of channels would keep the memory of its busiest moment.
    #[cold]
    pub fn trim_sender(&mut self, slot: ChannelSlot) {
        let unreserved = MAX_RESERVED_FRAGMENTS - self.reserved_fragments;
        let channel = self.at_mut(slot);
        let capacity = channel.sender.capacity();
        let excess = capacity.saturating_sub(channel.reserved_fragments.into());
        if excess <= unreserved {
            channel.reserved_fragments = capacity as u16;
            self.reserved_fragments += excess;
        } else {
            channel.sender.shrink();
        }
    }

    /// Whether `bunch` is reliable and has been delivered before. This is for clear bunches after
    /// the key; other duplicates are found in `ChannelReceiver::handle_bunch`.
    pub fn is_duplicate(&self, bunch: &Bunch<'_>) -> bool {
        let channel = self.get(bunch.channel);
        let due = channel.map_or(self.first_incoming, |channel| channel.receiver.next_seq());
        bunch.reliable.is_some_and(|seq| seq.since(due) < 0)
    }

    /// Discards every unreliable bunch under reassembly.
    pub fn discard_unreliable(&mut self) {
        for channel in
            [&mut self.control].into_iter().chain(self.others.iter_mut().map(Box::as_mut))
        {
            self.buffered_bytes -= channel.receiver.buffered_bytes();
            channel.receiver.discard_unreliable();
            self.buffered_bytes += channel.receiver.buffered_bytes();
        }
    }

    /// Discards every bunch that is held or under reassembly.
    pub fn discard_buffered(&mut self) {
        for channel in
            [&mut self.control].into_iter().chain(self.others.iter_mut().map(Box::as_mut))
        {
            channel.receiver = ChannelReceiver::new(channel.receiver.next_seq());
        }
        self.buffered_bytes = 0;
    }

    /// The fast path, for a bunch that [`receive`](Self::receive) would only hand on: it is whole and
    /// in order, on an open channel that stays open. Says whether this is one; the caller delivers it.
    #[inline]
    pub fn try_fast_receive(&mut self, bunch: &PlainHeader, resources: &mut Resources) -> bool {
        let channel = self.open_data_channel(bunch.channel);
        let Some(channel) = channel.filter(|channel| bunch.fits_kind(&channel.kind)) else {
            return false;
        };
        let due = channel.receiver.next_seq();
        let is_taken = channel.receiver.try_accept_in_order(bunch);
        debug_assert!(
            !is_taken || channel.matches_general_path(due, bunch, resources),
            "the two paths disagree"
        );
        is_taken
    }

    /// Takes one bunch, and gives `deliver` each whole bunch that comes of it. Returns whether the
    /// packet may still be acked.
    #[inline]
    pub fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: PacketSeq,
        place: PacketPlace,
        opener: Opener,
        resources: &mut Resources,
        deliver: impl FnMut(WholeBunch),
    ) -> Result<bool, ChannelError> {
        let limits = &resources.limits;
        let Some(channel) = self.channel_for(bunch, opener, limits)? else { return Ok(false) };
        let old_buffered = channel.receiver.buffered_bytes();
        let old_name = name_bytes(Some(&channel.kind));
        if bunch.partial.is_some() && bunch.reliable.is_none() {
            channel.note_unreliable_fragment(place);
        }
        let result = channel.receive(bunch, packet, opener, limits, &mut resources.pool, deliver);
        let new_buffered = channel.receiver.buffered_bytes();
        let new_name = name_bytes(Some(&channel.kind));
        self.buffered_bytes = self.buffered_bytes + new_buffered - old_buffered;
        self.name_bytes = self.name_bytes + new_name - old_name;

        result
    }

    /// The channel that takes a received bunch. It is `None` for an unreliable bunch whose channel
    /// is not open, as happens when the opening was lost (R9).
    #[inline(always)]
    fn channel_for(
        &mut self,
        bunch: &Bunch<'_>,
        opener: Opener,
        limits: &Limits,
    ) -> Result<Option<&mut Channel>, ChannelError> {
        let index = bunch.channel;
        // An unreliable opening is taken only if it also closes, which a later fragment may do.
        let may_be_temporary = bunch.open && (bunch.close.is_some() || bunch.partial.is_some());
        let needs_no_open_channel = bunch.reliable.is_some() || may_be_temporary;

        if let Some(channel) = self.get(index) {
            let continues_unreliable = bunch.partial.is_some_and(|partial| !partial.first)
                && channel.receiver.joining() == Some(false);
            let is_taken = channel.is_open || needs_no_open_channel || continues_unreliable;
            return Ok(if is_taken { self.get_mut(index) } else { None });
        }
        if index.0 >= limits.channels {
            return Err(ChannelError::IndexTooLarge);
        }
        if index == ChannelIndex::VOICE {
            return Ok(Some(self.get_or_insert(index, &ChannelKind::Voice, true, limits)));
        }
        let Some(kind) = bunch.kind.as_ref().filter(|_| needs_no_open_channel) else {
            return Ok(None);
        };
        opener.check(kind)?;
        // Engines make some channels on both ends at once, so a first bunch need not open.
        let opens_implicitly = bunch.reliable == Some(self.first_incoming) && !bunch.open;
        Ok(Some(self.get_or_insert(index, kind, opens_implicitly, limits)))
    }
}
