//! A connection's channels, and the rules for opening and closing them.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;

use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::{ChannelSeq, PacketSeq, Side};

use super::role::Tools;
use crate::channel::{Arrival, ChannelError, ChannelReceiver, ChannelSender};
use crate::{CallError, Limits, SendId, WholeBunch};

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

#[derive(Clone, Debug)]
pub(super) struct Channel {
    pub sender: ChannelSender,
    receiver: ChannelReceiver,
    /// The kind that it has, or last had.
    kind: ChannelKind<'static>,
    is_open: bool,
}

impl Channel {
    /// Applies a whole bunch, sent or received, to whether the channel is open.
    #[inline]
    pub fn note(&mut self, bunch: &WholeBunch, kind: &ChannelKind<'static>) {
        if bunch.open {
            (self.kind, self.is_open) = (kind.clone(), true);
        }
        self.is_open &= bunch.close.is_none();
    }
}

/// The state of a channel is made on first use and kept, since its counters outlive a close (R11).
#[derive(Clone, Debug)]
pub(super) struct Channels {
    /// The first reliable sequence that we send, and that we receive.
    firsts: [ChannelSeq; 2],
    control: Channel,
    others: BTreeMap<ChannelIndex, Box<Channel>>,
    buffered: usize,
}

fn channel(
    [ours, theirs]: [ChannelSeq; 2],
    kind: ChannelKind<'static>,
    is_open: bool,
    limits: &Limits,
) -> Channel {
    Channel {
        sender: ChannelSender::new(ours, limits.reliable_buffer),
        receiver: ChannelReceiver::new(theirs),
        kind,
        is_open,
    }
}

impl Channels {
    pub fn new(firsts: [ChannelSeq; 2], limits: &Limits) -> Self {
        Self {
            firsts,
            control: channel(firsts, ChannelKind::Control, true, limits),
            others: BTreeMap::new(),
            buffered: 0,
        }
    }

    #[inline]
    pub fn control(&self) -> &Channel {
        &self.control
    }

    #[inline]
    pub fn get(&self, index: ChannelIndex) -> Option<&Channel> {
        if index == ChannelIndex::CONTROL {
            Some(&self.control)
        } else {
            self.others.get(&index).map(Box::as_ref)
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: ChannelIndex) -> Option<&mut Channel> {
        if index == ChannelIndex::CONTROL {
            Some(&mut self.control)
        } else {
            self.others.get_mut(&index).map(Box::as_mut)
        }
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
        if index == ChannelIndex::CONTROL {
            return &mut self.control;
        }
        let is_open = is_open || index == ChannelIndex::VOICE;
        self.others.entry(index).or_insert_with(|| {
            Box::new(channel(self.firsts, kind.borrowed().into_owned(), is_open, limits))
        })
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered
    }

    fn all(&self) -> impl Iterator<Item = (ChannelIndex, &Channel)> {
        [(ChannelIndex::CONTROL, &self.control)]
            .into_iter()
            .chain(self.others.iter().map(|(index, channel)| (*index, &**channel)))
    }

    /// The first reliable bunch that others wait behind.
    pub fn missing(&self) -> Option<(ChannelIndex, ChannelSeq)> {
        self.all()
            .find(|(_, channel)| channel.receiver.held() > 0)
            .map(|(index, channel)| (index, channel.receiver.next_seq()))
    }

    pub fn receipts(&self) -> impl Iterator<Item = SendId> {
        self.all()
            .flat_map(|(_, channel)| channel.sender.pieces().filter_map(|(_, receipt)| receipt))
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
            (Some(open), given) if given.as_ref().is_none_or(|given| given == open) => Ok(open),
            (Some(_), _) => Err(ChannelError::WrongKind),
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
        Ok(kind?.clone())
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
        let others_hold = self.buffered;
        let Some(channel) = self.admit(bunch, opener, limits)? else { return Ok(false) };
        let others_hold = others_hold - channel.receiver.buffered_bytes();
        let mut next = match channel.receiver.handle_bunch(bunch, packet, limits, pool) {
            Ok(Arrival::Whole(whole)) => Some(Ok(whole)),
            Ok(Arrival::Skipped) => {
                self.buffered = others_hold + channel.receiver.buffered_bytes();
                return Ok(false);
            }
            Ok(_) => channel.receiver.poll_released(limits, pool),
            Err(error) => Some(Err(error)),
        };
        let result = loop {
            match next.map(|whole| whole.and_then(|whole| channel.accept(whole, opener))) {
                Some(Ok(whole)) => deliver(whole),
                Some(Err(error)) => break Err(error),
                None => break Ok(true),
            }
            next = channel.receiver.poll_released(limits, pool);
        };
        self.buffered = others_hold + channel.receiver.buffered_bytes();
        if self.buffered > limits.receive_bytes {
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
