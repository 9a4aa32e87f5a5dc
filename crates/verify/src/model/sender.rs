//! What one end has queued and has in flight (R4 to R7), followed fragment by fragment on the wire.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{AddAssign, SubAssign};

use uewire_proto::codec::Context;
use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::message::{ControlMessage, Message, Messages};
use uewire_proto::{Config, Instant, Limits, SendId, WholeBunch};

use super::stream::{Arrival, Reassembly};
use super::{Digest, Env, extend};
use uewire_sim::report::{Checked, broken, require, require_eq};

/// How much waits to be sent or acked. The sender chooses where it splits a bunch, so the number
/// of fragments is known only within bounds until they have been seen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub fewest: usize,
    pub most: usize,
    bytes: usize,
}

impl Size {
    /// The size of a payload of `bits` behind these many small export blocks.
    pub fn of(bits: usize, exports: usize, export_bits: usize, config: &Config) -> Self {
        let datagram = config.profile.max_packet();
        let transform = if config.profile.handler_bits() > 0 { 32 } else { 0 };
        // The longest headers of a packet and of a bunch come to less than 100 bytes.
        let least_room = datagram - transform - 100;
        let fragments = |room: usize| exports + bits.div_ceil(room * 8).max(1);
        let bytes = (bits + export_bits) / 8;
        Self { fewest: fragments(datagram), most: fragments(least_room), bytes }
    }

    fn of_fragment(bytes: usize) -> Self {
        Self { fewest: 1, most: 1, bytes }
    }

    /// The least and the most that it counts against `send_bytes`: about 100 bytes a fragment more.
    pub fn counted_bytes(self) -> (usize, usize) {
        (self.bytes + 64 * self.fewest, self.bytes + 192 * self.most)
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, more: Self) {
        self.fewest += more.fewest;
        self.most += more.most;
        self.bytes += more.bytes;
    }
}

impl SubAssign for Size {
    fn sub_assign(&mut self, less: Self) {
        self.fewest -= less.fewest;
        self.most -= less.most;
        self.bytes -= less.bytes;
    }
}

/// What a bunch that must go out holds.
#[derive(Debug)]
pub(super) enum Body {
    Bunch(Digest),
    Message(Box<ControlMessage>),
    /// A Challenge of any text.
    Challenge,
    /// A Failure whose text has this word.
    FailureThatSays(&'static str),
    /// The close of the control channel.
    Close,
}

impl Body {
    fn check(&self, rule: &'static str, sent: &WholeBunch, cx: &Context) -> Checked {
        let digest = Digest::of(sent);
        if let Self::Bunch(expected) = self {
            require_eq!(rule, "the bunch", *expected, digest);
            return Ok(());
        }
        let messages = Messages::decode(&sent.payload, cx).unwrap_or_default().list;
        let is_alike = match (self, &messages[..]) {
            (Self::Close, []) => sent.payload.is_empty(),
            (Self::Message(expected), [sent]) => **expected == *sent,
            (Self::Challenge, [sent]) => matches!(sent.body, Message::Challenge { .. }),
            (Self::FailureThatSays(word), [sent]) => {
                matches!(&sent.body, Message::Failure { reason } if reason.text().contains(word))
            }
            _ => false,
        };
        require!(rule, is_alike, "{self:?}", "{messages:?}");
        let is_hello = messages.iter().any(|message| matches!(message.body, Message::Hello(_)));
        require_eq!("K1", "the open flag", is_hello, sent.open);
        require_eq!("E4", "the close flag", matches!(self, Self::Close), sent.close.is_some());
        Ok(())
    }
}

/// Who is told what became of a bunch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Receipt {
    Application(SendId),
    /// The client's login, of its Join.
    Join,
}

/// A bunch of which at least the last fragment has not gone out yet.
#[derive(Debug)]
pub(super) struct Queued {
    pub rule: &'static str,
    pub body: Body,
    pub receipt: Option<Receipt>,
    /// Whether it is of the control channel, and was queued before the key was given (S9).
    pub is_before_key: bool,
    pub unsent: Size,
    /// Whether a fragment has gone out.
    pub has_begun: bool,
    /// When it expires, if it is unreliable and has been polled under pacing (Q9).
    pub expires_at: Option<Instant>,
}

/// A reliable fragment that has gone out, and that is unacked or behind one that is.
#[derive(Debug)]
struct Sent {
    digest: Digest,
    receipt: Option<Receipt>,
    is_before_key: bool,
    is_acked: bool,
    /// How often it has been lost since E14 began to apply.
    late_losses: usize,
}

/// The reliable or the unreliable bunches of a channel that wait.
#[derive(Debug)]
struct Queue {
    bunches: VecDeque<Queued>,
    reassembly: Reassembly,
}

#[derive(Debug)]
struct Outbound {
    /// The number of the first fragment in the window.
    oldest: i64,
    window: VecDeque<Sent>,
    reliable: Queue,
    unreliable: Queue,
    /// All reliable fragments that are queued or in the window.
    backlog: Size,
}

#[derive(Clone, Copy, Debug)]
enum Carried {
    Reliable(ChannelIndex, i64),
    Unreliable { receipt: Receipt, is_last: bool },
}

/// What the model knows of a fragment that has just gone out.
pub(super) struct Passed {
    pub is_retransmission: bool,
    pub is_before_key: bool,
}

#[derive(Debug)]
pub(super) struct Sender {
    first: i64,
    /// How many reliable fragments of a channel may be in flight (R5).
    window: usize,
    channels: BTreeMap<ChannelIndex, Outbound>,
    /// The channels with bunches that wait.
    waiting: BTreeSet<ChannelIndex>,
    /// What each unresolved packet carried, in order.
    in_flight: VecDeque<(i64, Carried)>,
    /// The fragments that must be retransmitted.
    lost: BTreeSet<(ChannelIndex, i64)>,
    /// How many control fragments were acked while the first one was not.
    acked_before_first: i64,
    /// The tracked unreliable bunches that have lost a fragment.
    incomplete: BTreeSet<Receipt>,
    /// All that waits to be sent or acked.
    pub backlog: Size,
    /// How many reliable bunches of channels other than the control channel are not fully acked.
    unacked_elsewhere: Size,
    /// Whether a reliable fragment has been acked since this was last cleared (Q8).
    pub has_progressed: bool,
    has_given_up: bool,
}

impl Sender {
    pub fn new(first: i64, config: &Config) -> Self {
        let half = 1 << (config.profile.reliable_bits() - 1);
        Self {
            first,
            window: usize::from(config.limits.reliable_buffer.min(config.limits.reliable_window))
                .min(half - 1),
            channels: BTreeMap::new(),
            waiting: BTreeSet::new(),
            in_flight: VecDeque::new(),
            lost: BTreeSet::new(),
            acked_before_first: 0,
            incomplete: BTreeSet::new(),
            backlog: Size::default(),
            unacked_elsewhere: Size::default(),
            has_progressed: false,
            has_given_up: false,
        }
    }

    fn control(&self) -> Option<&Outbound> {
        self.channels.get(&ChannelIndex::CONTROL)
    }

    fn reliable_backlog(&self, channel: ChannelIndex) -> Size {
        self.channels.get(&channel).map_or(Size::default(), |channel| channel.backlog)
    }

    /// Whether all that was sent reliably on this channel is acked.
    pub fn is_idle(&self, channel: ChannelIndex) -> bool {
        self.reliable_backlog(channel).most == 0
    }

    pub fn other_channels_are_idle(&self) -> bool {
        self.unacked_elsewhere.most == 0
    }

    /// Whether nothing is left but what it has given up, and what waits behind that (E14).
    pub fn has_only_given_up(&self) -> bool {
        self.has_given_up
            && self.lost.is_empty()
            && self.waiting.iter().all(|&index| self.next_on(index).is_none())
            && self.in_flight.iter().all(|(_, it)| matches!(it, Carried::Unreliable { .. }))
    }

    pub fn has_acked_control(&self) -> bool {
        self.control().is_some_and(|control| control.oldest > self.first)
    }

    /// Whether a control bunch from before the key is unacked. They are the channel's oldest.
    pub fn has_control_from_before_key(&self) -> bool {
        self.control().is_some_and(|control| match control.window.front() {
            Some(sent) => sent.is_before_key,
            None => control.reliable.bunches.front().is_some_and(|next| next.is_before_key),
        })
    }

    /// Whether all reliable data is acked, but perhaps for the close of the control channel.
    pub fn is_complete(&self) -> bool {
        let has_only_close = |control: &Outbound| {
            control.window.iter().all(|sent| sent.digest.closes())
                && control.reliable.bunches.iter().all(|next| matches!(next.body, Body::Close))
        };
        self.other_channels_are_idle() && self.control().is_none_or(has_only_close)
    }

    /// Whether a bunch of this size must be pushed back, and whether it may be (R6).
    pub fn is_full(&self, bunch: &WholeBunch, size: Size, send_bytes: usize) -> (bool, bool) {
        let mut in_window = self.reliable_backlog(bunch.channel);
        let has_window = bunch.reliable && in_window.most > 0;
        in_window += size;
        let slots = self.window - usize::from(bunch.close.is_none());

        let has_budget = self.backlog.most > 0;
        let mut in_all = self.backlog;
        in_all += size;
        let (least_bytes, most_bytes) = in_all.counted_bytes();
        let is_over = |fragments: usize, bytes: usize| {
            (has_window && fragments > slots) || (has_budget && bytes > send_bytes)
        };
        (is_over(in_window.fewest, least_bytes), is_over(in_window.most, most_bytes))
    }

    pub fn queue(&mut self, index: ChannelIndex, is_reliable: bool, queued: Queued) {
        let size = queued.unsent;
        let queue = || Queue { bunches: VecDeque::new(), reassembly: Reassembly::EMPTY };
        let channel = self.channels.entry(index).or_insert_with(|| Outbound {
            oldest: self.first,
            window: VecDeque::new(),
            reliable: queue(),
            unreliable: queue(),
            backlog: Size::default(),
        });
        let queue = if is_reliable { &mut channel.reliable } else { &mut channel.unreliable };
        queue.bunches.push_back(queued);
        self.waiting.insert(index);
        self.resize(index, is_reliable, Size::default(), size);
    }

    /// Replaces `old` with `new` in each sum that it is part of.
    fn resize(&mut self, index: ChannelIndex, is_reliable: bool, old: Size, new: Size) {
        let channel = self.channels.get_mut(&index).filter(|_| is_reliable);
        let is_elsewhere = is_reliable && index != ChannelIndex::CONTROL;
        let sums = [
            Some(&mut self.backlog),
            channel.map(|channel| &mut channel.backlog),
            is_elsewhere.then_some(&mut self.unacked_elsewhere),
        ];
        for sum in sums.into_iter().flatten() {
            *sum += new;
            *sum -= old;
        }
    }

    /// Takes the fate of a packet, and appends the receipts that it settles (R4).
    pub fn resolve(
        &mut self,
        (packet, is_delivered): (i64, bool),
        may_give_up: impl Fn(ChannelIndex) -> bool,
        settled: &mut Vec<(Receipt, bool)>,
    ) {
        while let Some(&(_, carried)) = self.in_flight.front().filter(|sent| sent.0 == packet) {
            self.in_flight.pop_front();
            match carried {
                Carried::Reliable(index, number) if is_delivered => {
                    self.has_progressed = true;
                    self.ack(index, number, settled)
                }
                Carried::Reliable(index, number) => {
                    let Some(sent) = self.unacked(index, number) else { continue };
                    sent.late_losses += usize::from(may_give_up(index));
                    if sent.late_losses == 6 {
                        self.has_given_up = true;
                    } else {
                        self.lost.insert((index, number));
                    }
                }
                Carried::Unreliable { receipt, is_last: true } => {
                    let is_whole = !self.incomplete.remove(&receipt);
                    settled.push((receipt, is_delivered && is_whole));
                }
                Carried::Unreliable { receipt, is_last: false } => {
                    self.incomplete.extend((!is_delivered).then_some(receipt));
                }
            }
        }
    }

    fn unacked(&mut self, index: ChannelIndex, number: i64) -> Option<&mut Sent> {
        let channel = self.channels.get_mut(&index)?;
        let sent = channel.window.get_mut(usize::try_from(number - channel.oldest).ok()?)?;
        (!sent.is_acked).then_some(sent)
    }

    fn ack(&mut self, index: ChannelIndex, number: i64, settled: &mut Vec<(Receipt, bool)>) {
        let Some(sent) = self.unacked(index, number) else { return };
        sent.is_acked = true;
        self.lost.remove(&(index, number));
        let is_before_first = number > self.first && !self.has_acked_control();
        self.acked_before_first += i64::from(index == ChannelIndex::CONTROL && is_before_first);
        while let Some(channel) = self.channels.get_mut(&index)
            && channel.window.front().is_some_and(|sent| sent.is_acked)
            && let Some(sent) = channel.window.pop_front()
        {
            channel.oldest += 1;
            settled.extend(sent.receipt.zip(Some(true)));
            self.resize(index, true, Size::of_fragment(sent.digest.bytes()), Size::default());
        }
    }

    /// Drops the unreliable bunches that have expired unsent, and gives their receipts. Those that are
    /// polled for the first time will expire at `deadline`; with `None`, none ever does (Q9).
    pub fn expire(&mut self, now: Instant, deadline: Option<Instant>) -> Vec<Option<Receipt>> {
        let mut expired = Vec::new();
        self.waiting.retain(|index| {
            let Some(Outbound { reliable, unreliable, .. }) = self.channels.get_mut(index) else {
                return false;
            };
            unreliable.bunches.retain_mut(|queued| {
                let is_stale = deadline.is_some() && queued.expires_at.is_some_and(|at| now >= at);
                queued.expires_at = deadline.map(|deadline| queued.expires_at.unwrap_or(deadline));
                if is_stale && !queued.has_begun {
                    self.backlog -= queued.unsent;
                    expired.push(queued.receipt);
                }
                !is_stale || queued.has_begun
            });
            !(reliable.bunches.is_empty() && unreliable.bunches.is_empty())
        });
        expired
    }

    /// When the next unreliable bunch expires.
    pub fn next_expiry(&self) -> Option<Instant> {
        let unreliable = self.waiting.iter().flat_map(|it| &self.channels[it].unreliable.bunches);
        unreliable.filter(|queued| !queued.has_begun).filter_map(|queued| queued.expires_at).min()
    }

    /// Whether anything of this channel is unsent, or reliable and unacked.
    pub fn has_data_of(&self, channel: ChannelIndex) -> bool {
        self.waiting.contains(&channel) || !self.is_idle(channel)
    }

    /// The receipts that are still open.
    pub fn open_receipts(&self) -> impl Iterator<Item = Receipt> {
        let kept = self.channels.values().flat_map(|channel| {
            let queued = channel.reliable.bunches.iter().chain(&channel.unreliable.bunches);
            let sent = channel.window.iter().map(|sent| sent.receipt);
            queued.map(|queued| queued.receipt).chain(sent).flatten()
        });
        kept.chain(self.in_flight.iter().filter_map(|(_, carried)| match carried {
            Carried::Unreliable { receipt, is_last: true } => Some(*receipt),
            _ => None,
        }))
    }

    /// Checks a bunch that the endpoint has put in a packet. Until the control channel's first
    /// fragment is acked, `timed_fragments` unacked ones may be retransmitted though not lost (R12).
    pub fn check_sent(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        timed_fragments: i64,
        (cx, limits): (&Context, &Limits),
        env: &mut Env,
    ) -> Checked<Passed> {
        let index = bunch.channel;
        let digest = Digest::of_fragment(bunch);
        let nothing = || broken!("R4", "nothing on channel {index}", "{digest:?}");
        let channel = self.channels.get_mut(&index).ok_or_else(nothing)?;
        if let Some(seq) = bunch.reliable {
            let next = channel.oldest + channel.window.len() as i64;
            let number = extend(seq.get(), next, seq.bits());
            self.in_flight.push_back((packet, Carried::Reliable(index, number)));
            if number < next {
                let is_timed = index == ChannelIndex::CONTROL
                    && timed_fragments > 0
                    && number < self.first + self.acked_before_first + timed_fragments;
                return self.check_retransmission(digest, number, is_timed);
            }
            require_eq!("R1", "on channel {index} the reliable number", next, number);
            let window = self.window;
            let has_room = channel.window.len() < window;
            require!("R5", has_room, "{window} fragments in flight at most", "one more");
        }

        let is_reliable = digest.is_reliable;
        let queue = if is_reliable { &mut channel.reliable } else { &mut channel.unreliable };
        let queued = queue.bunches.front_mut().ok_or_else(nothing)?;
        if let Some(partial) = bunch.partial {
            let are_flags_right =
                (partial.first || !bunch.open) && (partial.last || !digest.closes());
            require!("R7", are_flags_right, "open on the first, close on the last", "{digest:?}");
        }
        let old = queued.unsent;
        queued.has_begun = true;
        // Retransmissions may come between unreliable fragments, so their packets are not compared.
        let is_last = match queue.reassembly.add(bunch, 0, limits, env) {
            None => false,
            Some(Arrival::Whole(whole)) => {
                queued.body.check(queued.rule, &whole, cx).map(|()| true)?
            }
            Some(other) => return Err(broken!("R7", "fragments that reassemble", "{other:?}")),
        };
        require!("R7", is_last || old.most > 1, "no more fragments than needed", "{digest:?}");
        queued.unsent = if is_last {
            Size::default()
        } else {
            let bytes = old.bytes.saturating_sub(digest.bytes());
            Size { fewest: (old.fewest - 1).max(1), most: old.most - 1, bytes }
        };

        let Queued { receipt, is_before_key, unsent: mut new, .. } = *queued;
        if is_last {
            queue.bunches.pop_front();
        }
        if is_reliable {
            let receipt = receipt.filter(|_| is_last);
            let sent = Sent { digest, receipt, is_before_key, is_acked: false, late_losses: 0 };
            channel.window.push_back(sent);
            new += Size::of_fragment(digest.bytes());
        } else if let Some(receipt) = receipt {
            self.in_flight.push_back((packet, Carried::Unreliable { receipt, is_last }));
        }
        if channel.reliable.bunches.is_empty() && channel.unreliable.bunches.is_empty() {
            self.waiting.remove(&index);
        }
        self.resize(index, is_reliable, old, new);
        Ok(Passed { is_retransmission: false, is_before_key })
    }

    fn check_retransmission(
        &mut self,
        digest: Digest,
        number: i64,
        is_timed: bool,
    ) -> Checked<Passed> {
        let is_lost = self.lost.remove(&(digest.channel, number));
        let sent = self.unacked(digest.channel, number).filter(|_| is_lost || is_timed);
        let sent = sent.ok_or_else(|| {
            broken!("R4", "no retransmission of {number}, which is not lost", "{digest:?}")
        })?;
        require_eq!("R4", "as number {number} again", sent.digest, digest);
        Ok(Passed { is_retransmission: true, is_before_key: sent.is_before_key })
    }

    /// The bunch that a channel could send next.
    fn next_on(&self, index: ChannelIndex) -> Option<&Queued> {
        let channel = self.channels.get(&index)?;
        let has_room = channel.window.len() < self.window;
        channel.reliable.bunches.front().filter(|_| has_room).or(channel.unreliable.bunches.front())
    }

    /// Whether a channel other than this one and the control channel has a new bunch to send.
    pub fn has_new_data_besides(&self, index: ChannelIndex) -> bool {
        let mut others =
            self.waiting.iter().filter(|&&it| it != index && it != ChannelIndex::CONTROL);
        others.any(|&other| self.next_on(other).is_some())
    }

    /// Whether a fragment outside the control channel waits to be retransmitted.
    pub fn has_lost_data(&self) -> bool {
        self.lost.last().is_some_and(|&(channel, _)| channel != ChannelIndex::CONTROL)
    }

    pub fn has_unreliable(&self) -> bool {
        self.waiting.iter().any(|index| !self.channels[index].unreliable.bunches.is_empty())
    }

    /// Checks that all has gone out that may, now that the endpoint has nothing more to send. While
    /// `data_may_wait`, that is only what the control channel has.
    pub fn check_quiet(&self, is_congested: bool, data_may_wait: bool) -> Checked {
        // The control channel has the lowest index, so it comes first in both sets.
        let is_due = |index: &ChannelIndex| !data_may_wait || *index == ChannelIndex::CONTROL;
        if let Some((channel, number)) = self.lost.first().filter(|(channel, _)| is_due(channel)) {
            return Err(broken!("R4", "number {number} of channel {channel} again", "nothing"));
        }
        for &index in self.waiting.iter().take_while(|index| !is_congested && is_due(index)) {
            if let Some(Queued { rule, body, .. }) = self.next_on(index) {
                return Err(broken!(*rule, "{body:?} to go out", "nothing"));
            }
        }
        Ok(())
    }
}
