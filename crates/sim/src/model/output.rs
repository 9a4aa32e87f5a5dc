//! What one end of a connection may send, and must.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::message::Messages;
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Context, Datagram, PacketSeq, Side};
use uewire_proto::{Instant, WholeBunch};

use super::stream::{Outcome, Stream};
use super::{Broken, ConnectionModel, Kept, Mask, Taken, require, unwrap};
use crate::tables::LINK;

/// A reliable bunch that must go out.
#[derive(Clone, Debug)]
enum Due {
    /// A message of the login by its name, and whether it must be wrapped.
    Message(&'static str, bool),
    Bunch(Kept),
}

/// The reliable pieces of one channel, as they pass on the wire.
#[derive(Clone, Debug)]
struct Tap {
    stream: Stream,
    due: VecDeque<Due>,
    unacked: BTreeMap<i64, Bunch<'static>>,
    lost: BTreeSet<i64>,
}

impl Tap {
    fn oldest(&self) -> i64 {
        self.unacked.keys().next().copied().unwrap_or(self.stream.next)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    first: i64,
    next: i64,
    judged: i64,
    last_sent: Instant,
    /// When a client last sent its opening bunch.
    last_opening: Instant,
    taps: BTreeMap<ChannelIndex, Tap>,
    in_flight: BTreeMap<i64, Vec<(ChannelIndex, i64)>>,
    /// The number of the last piece of the login's Join.
    join: Option<i64>,
    /// Whether an unreliable bunch has been queued since the last packet.
    has_unreliable: bool,
}

impl Output {
    pub fn new(first: i64, now: Instant) -> Self {
        Self {
            first,
            next: first,
            judged: first - 1,
            last_sent: now,
            last_opening: now,
            taps: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            join: None,
            has_unreliable: false,
        }
    }

    fn tap(&mut self, channel: ChannelIndex) -> &mut Tap {
        let stream = Stream::new(self.first + 1);
        self.taps.entry(channel).or_insert_with(|| Tap {
            stream,
            due: VecDeque::new(),
            unacked: BTreeMap::new(),
            lost: BTreeSet::new(),
        })
    }

    pub fn expect_message(&mut self, name: &'static str, is_secret: bool) {
        self.tap(ChannelIndex::CONTROL).due.push_back(Due::Message(name, is_secret));
    }

    /// How many control pieces have been acked with all before them.
    pub fn control_acked(&self) -> i64 {
        self.taps.get(&ChannelIndex::CONTROL).map_or(0, |tap| tap.oldest() - (self.first + 1))
    }

    pub fn join_is_acked(&self) -> bool {
        self.join.is_some_and(|join| join <= self.first + self.control_acked())
    }

    pub fn could_be_acked(&self, seq: PacketSeq) -> bool {
        (self.judged..self.next).contains(&unwrap(seq.get(), self.judged, PacketSeq::BITS))
    }

    /// L3.
    pub fn read_acks(&mut self, packet: &Packet<'_>, taken: &mut Taken) {
        let history =
            packet.header.feedback.map(|feedback| (feedback.acked, Some(feedback.history)));
        for (acked, history) in
            history.into_iter().chain(packet.inline_acks().map(|ack| (ack.seq, None)))
        {
            let newest = if self.could_be_acked(acked) {
                unwrap(acked.get(), self.judged, PacketSeq::BITS)
            } else {
                continue;
            };
            for number in self.judged + 1..=newest {
                let is_delivered = history.map_or(number == newest, |history| {
                    history.delivered((newest - number) as usize)
                });
                taken.step(
                    &LINK,
                    &mut "Open",
                    if is_delivered { "ack of a packet" } else { "ack past a packet" },
                );
                for (channel, piece) in self.in_flight.remove(&number).unwrap_or_default() {
                    let tap = self.tap(channel);
                    if is_delivered {
                        tap.unacked.remove(&piece);
                        tap.lost.remove(&piece);
                    } else if tap.unacked.contains_key(&piece) {
                        tap.lost.insert(piece);
                    }
                }
            }
            self.judged = newest;
        }
    }
}

impl ConnectionModel {
    /// The oldest and the newest packet of ours that the peer could ack now.
    pub fn ackable_by_peer(&self) -> (i64, i64) {
        (self.output.judged, self.output.next - 1)
    }

    /// Whether all reliable data has been sent and acked.
    pub fn is_idle(&self) -> bool {
        self.output.taps.values().all(|tap| tap.due.is_empty() && tap.unacked.is_empty())
    }

    /// R6: whether a send may be pushed back, which takes something that is not yet acked.
    pub fn may_be_full(&self) -> bool {
        !self.is_idle() || self.output.has_unreliable || self.output.next - self.output.judged > 255
    }

    /// R5.
    fn window(&self) -> i64 {
        i64::from(self.config.limits.reliable_buffer)
            .min((1 << (self.config.profile.reliable_bits() - 1)) - 1)
    }

    /// Whether the peer would take this bunch from the application.
    pub fn may_send(&self, bunch: &WholeBunch) -> bool {
        let fits_channel = match (self.channels.get(&bunch.channel), &bunch.kind) {
            _ if bunch.channel == ChannelIndex::CONTROL => {
                return self.is_open() && bunch.reliable && bunch.close.is_none();
            }
            (Some((kind, true)), given) => {
                let is_opened = *kind == uewire_proto::codec::bunch::ChannelKind::Actor
                    || self.opened.contains(&bunch.channel);
                given.as_ref().is_none_or(|given| given == kind) && !(bunch.open && is_opened)
            }
            (known, given) => {
                (bunch.open || (known.is_none() && bunch.reliable))
                    && (bunch.reliable || bunch.close.is_some())
                    && given.as_ref().is_some_and(|kind| self.may_open(self.side, kind))
            }
        };
        self.is_open()
            && self.control_is_open
            && bunch.channel.0 < self.config.limits.channels
            && fits_channel
    }

    /// Takes a bunch that the endpoint has accepted, and gives it as the peer must get it.
    pub fn send(&mut self, mut bunch: WholeBunch) -> Result<Kept, Broken> {
        let window = self.window();
        let kind = bunch
            .kind
            .clone()
            .or_else(|| self.channels.get(&bunch.channel).map(|channel| channel.0.clone()));
        bunch.kind = kind.filter(|_| bunch.reliable || bunch.open);
        self.opened.extend(bunch.open.then_some(bunch.channel));
        self.note(&bunch);
        self.output.has_unreliable |= !bunch.reliable;
        let bunch = Kept::new(bunch);
        if bunch.is_reliable() {
            let tap = self.output.tap(bunch.channel());
            let queued = tap.stream.next - tap.oldest() + tap.due.len() as i64;
            require!(
                queued < window,
                "R6: a bunch was taken with {queued} already unacked on its channel"
            );
            tap.due.push_back(Due::Bunch(bunch.clone()));
        }
        Ok(bunch)
    }

    /// Checks a data packet that the endpoint has sent.
    pub fn check_sent(
        &mut self,
        now: Instant,
        bytes: &[u8],
        taken: &mut Taken,
    ) -> Result<(), Broken> {
        let (cx, clear) = (Context::new(self.config.profile, self.side), &mut Vec::new());
        require!(
            self.side == Side::Client || self.control_is_open,
            "E2: the server sent data before it had a control bunch"
        );
        let mut decoded = Datagram::decode(bytes, &cx);
        if let Ok(Datagram::Opaque(opaque)) = &decoded {
            require!(self.has_key, "S9: a packet is wrapped although no key was given");
            *clear = Mask::open(opaque.ids, &opaque.bits, &cx).unwrap_or_default();
            decoded = Datagram::decode(clear, &cx);
        }
        let Ok(Datagram::Packet(packet)) = decoded else {
            return Err(format!("the peer would read what was sent as {decoded:?}"));
        };
        require!(packet.ids == self.ids, "H11: a packet has the ids {:?}", packet.ids);
        require!(
            packet.header.seq == PacketSeq::wrapping(self.output.next as u16),
            "L1: packet {} is out of turn",
            packet.header.seq
        );
        let number = self.output.next;
        (self.output.next, self.output.last_sent, self.output.has_unreliable) =
            (number + 1, now, false);
        if self.is_open() {
            self.check_acks(&packet)?;
        }
        for bunch in packet.bunches() {
            require!(
                !self.has_key || !clear.is_empty() || bunch.channel == ChannelIndex::CONTROL,
                "S9: a bunch went out in clear"
            );
            self.check_bunch(now, &bunch, number, !clear.is_empty(), taken)?;
        }
        Ok(())
    }

    fn check_acks(&mut self, packet: &Packet<'_>) -> Result<(), Broken> {
        for ack in packet.inline_acks() {
            let number =
                self.last_in - (self.last_in - i64::from(ack.seq.get())).rem_euclid(16_384);
            require!(
                self.ackable.contains(&number),
                "L3: packet {number} is acked, and was not taken"
            );
            self.ack_due.take_if(|due| *due == number);
        }
        let Some(feedback) = packet.header.feedback else { return Ok(()) };
        require!(
            feedback.acked == PacketSeq::wrapping(self.last_in as u16),
            "L3: the header acks {}",
            feedback.acked
        );
        for (&word, newest) in
            feedback.history.words().iter().zip((0..).map(|nth| self.last_in - nth * 32))
        {
            let taken = self
                .ackable
                .range(newest - 31..=newest)
                .fold(0, |taken, number| taken | 1 << (newest - number));
            require!(
                word & !taken == 0,
                "L3: back from {newest}, {word:#b} are acked and {taken:#b} were taken"
            );
        }
        self.ack_due.take_if(|due| feedback.history.delivered((self.last_in - *due) as usize));
        Ok(())
    }

    fn check_bunch(
        &mut self,
        now: Instant,
        bunch: &Bunch<'_>,
        packet: i64,
        is_wrapped: bool,
        taken: &mut Taken,
    ) -> Result<(), Broken> {
        let Some(seq) = bunch.reliable else { return Ok(()) };
        let (window, is_open, cx) =
            (self.window(), self.is_open(), Context::new(self.config.profile, self.side));
        let number = unwrap(seq.get(), self.output.tap(bunch.channel).stream.next, seq.bits());
        self.output.in_flight.entry(packet).or_default().push((bunch.channel, number));
        if (bunch.channel, number) == (ChannelIndex::CONTROL, self.output.first + 1) {
            self.output.last_opening = now;
        }
        let tap = self.output.tap(bunch.channel);
        if number < tap.stream.next {
            tap.lost.remove(&number);
            require!(
                tap.unacked.get(&number).map_or(!is_open, |first| first == bunch),
                "R4: the resend {bunch:?} is not an unacked piece"
            );
            return Ok(());
        }
        require!(
            number == tap.stream.next,
            "R1: piece {seq} of channel {} is out of turn",
            bunch.channel
        );
        require!(
            number - tap.oldest() < window || !is_open,
            "R5: piece {seq} is outside the window"
        );
        tap.unacked.insert(number, bunch.clone().into_owned());
        let whole = match tap.stream.receive(bunch, packet, &self.config.limits, taken).pop() {
            None => return Ok(()),
            Some(Outcome::Whole(whole)) => whole,
            Some(_) => return Err(format!("R7: the peer could not join {bunch:?}")),
        };
        match self.output.tap(bunch.channel).due.pop_front() {
            Some(Due::Bunch(due)) => {
                let whole = Kept::new(whole);
                require!(whole == due, "R7: {whole:?} went out for {due:?}");
            }
            Some(Due::Message(name, is_secret)) => {
                let names: Vec<_> = Messages::decode(&whole.payload, &cx)
                    .unwrap_or_default()
                    .list
                    .iter()
                    .map(|message| message.body.name())
                    .collect();
                require!(
                    names == [name] && whole.open == (name == "Hello"),
                    "{names:?} went out, and the model expects {name}"
                );
                require!(is_wrapped || !is_secret, "S9: {name} went out in clear");
                self.output.join = self.output.join.or((name == "Join").then_some(number));
            }
            None => require!(
                !is_open && whole.close.is_some(),
                "{whole:?} went out, and the model expects nothing"
            ),
        }
        Ok(())
    }

    /// Checks that all that is due has gone out, now that the endpoint has nothing more to send.
    pub fn check_quiet(&self, now: Instant) -> Result<(), Broken> {
        let (output, timers) = (&self.output, &self.config.timers);
        require!(
            self.expected.is_empty(),
            "the model expects the events {:?}, which did not come",
            self.expected
        );
        if !self.is_open() || (self.side == Side::Server && !self.control_is_open) {
            return Ok(());
        }
        require!(now < output.last_sent + timers.keep_alive, "L6: a keep-alive is overdue");
        require!(
            self.ack_due.is_none(),
            "L6: packet {:?} had bunches and was not acked at once",
            self.ack_due
        );
        require!(
            self.control_is_open || now < output.last_opening + timers.resend,
            "R12: the opening bunch was not resent"
        );
        for (channel, tap) in &output.taps {
            let is_blocked = output.next - output.judged > 255
                || tap.stream.next - tap.oldest() >= self.window();
            require!(tap.lost.is_empty(), "R4: lost pieces of channel {channel} were not resent");
            require!(tap.due.is_empty() || is_blocked, "{:?} did not go out", tap.due.front());
        }
        Ok(())
    }
}
