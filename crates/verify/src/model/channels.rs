//! A connection's channels: which are open, and who may open one (R9 to R11).

use std::collections::BTreeMap;

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::Side;
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_proto::{Limits, WholeBunch};

use super::stream::{Arrival, Reassembly, Stream, name_bytes};
use super::{Env, extend};

/// Who wants to open a channel.
#[derive(Clone, Copy)]
pub(super) struct Opener {
    pub side: Side,
    pub has_joined: bool,
}

impl Opener {
    /// Why it may not open a channel of this kind (R10).
    fn refusal(self, kind: &ChannelKind<'_>) -> Option<ChannelError> {
        let is_allowed =
            self.side == Side::Server || (self.has_joined && *kind != ChannelKind::Actor);
        match kind {
            ChannelKind::Control | ChannelKind::Type(0) => Some(ChannelError::WrongKind),
            _ => (!is_allowed).then_some(ChannelError::MayNotOpen),
        }
    }
}

#[derive(Debug)]
struct Channel {
    kind: ChannelKind<'static>,
    is_open: bool,
    /// Whether this end has sent an opening since the last close.
    opened_here: bool,
    stream: Stream,
}

impl Channel {
    fn new(kind: ChannelKind<'static>, is_open: bool, first_in: i64) -> Self {
        Self { kind, is_open, opened_here: false, stream: Stream::new(first_in) }
    }

    /// Applies a whole bunch, sent or received, to whether the channel is open.
    fn apply(&mut self, bunch: &WholeBunch) {
        if bunch.open {
            self.kind = bunch.kind.clone().unwrap_or_else(|| self.kind.clone());
            self.is_open = true;
        }
        if bunch.close.is_some() {
            self.is_open = false;
            self.opened_here = false;
        }
    }

    /// Why a whole bunch from the peer does not belong on this channel (R10).
    fn misfit(&self, bunch: &WholeBunch, peer: Opener) -> Option<ChannelError> {
        let kind = bunch.kind.as_ref()?;
        if bunch.open && !self.is_open {
            peer.refusal(kind)
        } else {
            (*kind != self.kind).then_some(ChannelError::WrongKind)
        }
    }
}

#[derive(Debug)]
pub(crate) struct Channels {
    first_in: i64,
    /// Each channel that has been used.
    all: BTreeMap<ChannelIndex, Channel>,
    /// What the bunches that wait count against `receive_bytes`, and what the channels' kinds do.
    pub waiting_bytes: usize,
    pub(super) name_bytes: usize,
}

impl Channels {
    pub(super) fn new(first_in: i64) -> Self {
        let all = [
            (ChannelIndex::CONTROL, Channel::new(ChannelKind::Control, true, first_in)),
            (ChannelIndex::VOICE, Channel::new(ChannelKind::Voice, true, first_in)),
        ];
        Self { first_in, all: all.into(), waiting_bytes: 0, name_bytes: 0 }
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    /// The reliable number that is due on a channel.
    pub fn next_reliable(&self, index: ChannelIndex) -> i64 {
        self.all.get(&index).map_or(self.first_in, |channel| channel.stream.next)
    }

    /// How far a reliable bunch is ahead of the one that is due on its channel.
    pub(super) fn lead(&self, bunch: &Bunch<'_>) -> Option<i64> {
        let next = self.next_reliable(bunch.channel);
        bunch.reliable.map(|seq| extend(seq.get(), next, seq.bits()) - next)
    }

    /// The reliable bunches that others wait behind.
    pub(super) fn missing(&self) -> impl Iterator<Item = (ChannelIndex, i64)> {
        let stuck = self.all.iter().filter(|(_, channel)| channel.stream.has_gap());
        stuck.map(|(&index, channel)| (index, channel.stream.next))
    }

    pub(super) fn discard_unreliable(&mut self) {
        for Channel { stream, .. } in self.all.values_mut() {
            if stream.reassembly.is_unreliable() {
                self.waiting_bytes -= stream.counted_bytes();
                stream.reassembly = Reassembly::EMPTY;
                self.waiting_bytes += stream.counted_bytes();
            }
        }
    }

    /// An ending leaves nothing waiting (E4).
    pub(super) fn discard_waiting(&mut self) {
        for Channel { stream, .. } in self.all.values_mut() {
            *stream = Stream::new(stream.next);
        }
        self.waiting_bytes = 0;
    }

    /// Takes a bunch from the peer. A violation, if there is one, is the last that comes of it.
    pub(super) fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        peer: Opener,
        limits: &Limits,
        env: &mut Env,
    ) -> Vec<Arrival> {
        let channel = match self.channel_for(bunch, peer, limits) {
            Ok(channel) => channel,
            Err(refusal) => return vec![refusal],
        };
        let old_waiting = channel.stream.counted_bytes();
        let old_name = name_bytes(Some(&channel.kind));
        let mut arrivals = channel.stream.receive(bunch, packet, limits, env);
        for arrival in &mut arrivals {
            if let Arrival::Whole(whole) = arrival {
                match channel.misfit(whole, peer) {
                    Some(error) => *arrival = Arrival::Violation("R17", error),
                    None => channel.apply(whole),
                }
            }
        }
        let new_waiting = channel.stream.counted_bytes();
        let new_name = name_bytes(Some(&channel.kind));
        self.waiting_bytes = self.waiting_bytes + new_waiting - old_waiting;
        self.name_bytes = self.name_bytes + new_name - old_name;

        if self.waiting_bytes + self.name_bytes > limits.receive_bytes {
            arrivals.push(Arrival::Violation("R3", ChannelError::BufferFull));
        }
        let violation = arrivals.iter().position(|it| matches!(it, Arrival::Violation(..)));
        arrivals.truncate(violation.map_or(usize::MAX, |place| place + 1));
        arrivals
    }

    /// The channel that takes a bunch from the peer, made if this is its first (R9, R10).
    fn channel_for(
        &mut self,
        bunch: &Bunch<'_>,
        peer: Opener,
        limits: &Limits,
    ) -> Result<&mut Channel, Arrival> {
        let index = bunch.channel;
        if index.0 >= limits.channels {
            return Err(Arrival::Violation("R17", ChannelError::IndexTooLarge));
        }
        let stands_alone = bunch.reliable.is_some()
            || (bunch.open && (bunch.close.is_some() || bunch.partial.is_some()));
        if let Some(kind) = &bunch.kind
            && stands_alone
            && !self.all.contains_key(&index)
        {
            if let Some(error) = peer.refusal(kind) {
                return Err(Arrival::Violation("R17", error));
            }
            let opens_unasked = self.lead(bunch) == Some(0) && !bunch.open;
            self.insert(index, kind.to_static(), opens_unasked);
        }
        let continues = |channel: &Channel| {
            bunch.partial.is_some_and(|partial| !partial.first)
                && channel.stream.reassembly.is_unreliable()
        };
        let channel = self.all.get_mut(&index);
        let channel = channel.filter(|it| it.is_open || stands_alone || continues(it));
        channel.ok_or(Arrival::Skipped)
    }

    fn insert(&mut self, index: ChannelIndex, kind: ChannelKind<'static>, is_open: bool) {
        self.name_bytes += name_bytes(Some(&kind));
        self.all.insert(index, Channel::new(kind, is_open, self.first_in));
    }

    pub(super) fn is_closed_actor(&self, index: ChannelIndex) -> bool {
        self.all.get(&index).is_some_and(|it| !it.is_open && it.kind == ChannelKind::Actor)
    }

    /// Whether a bunch of the application's opens a channel that has been closed.
    pub(super) fn is_reopened_by(&self, bunch: &WholeBunch) -> bool {
        bunch.open && self.all.get(&bunch.channel).is_some_and(|channel| !channel.is_open)
    }

    /// Why the application may not send this bunch on a channel other than the control channel.
    pub(super) fn refusal(
        &self,
        bunch: &WholeBunch,
        sender: Opener,
        limits: &Limits,
    ) -> Option<(&'static str, ChannelError)> {
        let known = self.all.get(&bunch.channel);
        if bunch.channel.0 >= limits.channels {
            return Some(("R10", ChannelError::IndexTooLarge));
        }
        if let Some(channel) = known.filter(|channel| channel.is_open) {
            let has_one_opening = channel.kind == ChannelKind::Actor || channel.opened_here;
            return if bunch.kind.as_ref().is_some_and(|kind| *kind != channel.kind) {
                Some(("R10", ChannelError::WrongKind))
            } else {
                (bunch.open && has_one_opening).then_some(("R11", ChannelError::AlreadyOpen))
            };
        }
        let is_first_reliable = known.is_none() && bunch.reliable && bunch.kind.is_some();
        let opens = bunch.open && (bunch.reliable || bunch.close.is_some());
        match &bunch.kind {
            _ if !opens && !is_first_reliable => Some(("R9", ChannelError::NotOpen)),
            None => Some(("R10", ChannelError::WrongKind)),
            Some(kind) => sender.refusal(kind).map(|error| ("R10", error)),
        }
    }

    /// Takes a bunch that the application has sent, and gives its channel's kind.
    pub(super) fn send(&mut self, bunch: &WholeBunch) -> ChannelKind<'static> {
        let index = bunch.channel;
        if let Some(kind) = bunch.kind.as_ref().filter(|_| !self.all.contains_key(&index)) {
            self.insert(index, kind.clone(), true);
        }
        let Some(channel) = self.all.get_mut(&index).filter(|_| index != ChannelIndex::CONTROL)
        else {
            return ChannelKind::Control;
        };
        self.name_bytes -= name_bytes(Some(&channel.kind));
        channel.opened_here |= bunch.open;
        channel.apply(bunch);
        self.name_bytes += name_bytes(Some(&channel.kind));
        channel.kind.clone()
    }
}
