//! Packets, acks and the control channel, for either end.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::{ControlMessage, Message, Messages};
use uewire_proto::codec::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo, Record,
};
use uewire_proto::codec::profile::PacketFormat;
use uewire_proto::codec::{ChannelSeq, Datagram, Ids, PacketSeq, Side};

use super::fault::Fault;
use super::settings::Settings;

const RETRANSMIT: Duration = Duration::from_millis(300);
const KEEP_ALIVE: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_BITS: usize = 8 << 16;

/// A reliable bunch of ours, until one of the packets that carried it is acked.
struct Unacked {
    bunch: Bunch<'static>,
    packets: Vec<PacketSeq>,
    due: Instant,
}

pub struct Link {
    settings: Settings,
    side: Side,
    pub ids: Option<Ids>,
    pub cookie: Cookie,
    next_packet: PacketSeq,
    first_bunch: ChannelSeq,
    next_bunch: ChannelSeq,
    unacked: Vec<Unacked>,
    /// The peer's newest packet, and a bit for it and for each one before.
    newest: PacketSeq,
    history: u128,
    pending_acks: VecDeque<PacketSeq>,
    owes_ack: bool,
    expected: ChannelSeq,
    held: HashMap<ChannelSeq, Bunch<'static>>,
    fragments: Option<BitBuf>,
    /// A server is silent until its client has spoken.
    may_send: bool,
    keep_alive_at: Instant,
    heard_at: Instant,
    /// A closed link takes nothing more, and sends what is due one last time.
    pub is_closed: bool,
}

impl Link {
    pub fn new(
        settings: Settings,
        side: Side,
        ids: Option<Ids>,
        cookie: Cookie,
        now: Instant,
    ) -> Self {
        let profile = &settings.profile;
        let ours = cookie.first_seq(side, profile);
        let theirs = cookie.first_seq(side.peer(), profile);
        let unless = |fault: Fault| if settings.has(fault) { PacketSeq::default() } else { ours };
        let first_bunch = ChannelSeq::first(unless(Fault::BunchesStartAtOne), profile);
        Self {
            settings,
            side,
            ids,
            cookie,
            next_packet: unless(Fault::PacketsStartAtZero),
            first_bunch,
            next_bunch: first_bunch,
            unacked: Vec::new(),
            newest: theirs.offset(-1),
            history: 0,
            pending_acks: VecDeque::new(),
            owes_ack: false,
            expected: ChannelSeq::first(theirs, profile),
            held: HashMap::new(),
            fragments: None,
            may_send: side == Side::Client,
            keep_alive_at: now + KEEP_ALIVE,
            heard_at: now,
            is_closed: false,
        }
    }

    fn queue(&mut self, bunch: Bunch<'static>) {
        self.unacked.push(Unacked { bunch, packets: Vec::new(), due: Instant::ZERO });
    }

    fn control_bunch(&mut self, payload: BitBuf) -> Bunch<'static> {
        let mut bunch = Bunch::new(ChannelIndex::CONTROL, payload);
        bunch.open = self.side == Side::Client && self.next_bunch == self.first_bunch;
        bunch.kind = Some(ChannelKind::Control);
        bunch.reliable = Some(self.next_bunch);
        if self.settings.has(Fault::SendsUnreliably) {
            (bunch.reliable, bunch.kind) = (None, None);
        }
        self.next_bunch = self.next_bunch.offset(1);
        bunch
    }

    pub fn send(&mut self, message: Message) {
        let cx = self.settings.context(self.side);
        let payload = ControlMessage::new(message, &cx.profile).encode(&cx);
        let bunch = self.control_bunch(payload.expect("our messages fit every dialect"));
        self.queue(bunch);
    }

    /// Opens an actor channel that has not been used, where a game would spawn something.
    pub fn open_actor(&mut self, channel: ChannelIndex) {
        let mut bunch = Bunch::new(channel, BitBuf::new());
        bunch.open = true;
        bunch.kind = Some(ChannelKind::Actor);
        bunch.reliable = Some(self.first_bunch);
        self.queue(bunch);
    }

    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            let mut bunch = self.control_bunch(BitBuf::new());
            bunch.close = Some(CloseReason::DESTROYED);
            self.queue(bunch);
        }
    }

    /// Takes a packet, and gives the control messages that it completes.
    pub fn receive(&mut self, now: Instant, packet: &Packet<'_>) -> Vec<Message> {
        let mut messages = Vec::new();
        if self.is_closed || packet.ids != self.ids || !self.accept(packet.header.seq) {
            return messages;
        }
        self.heard_at = now;
        if !self.settings.has(Fault::IgnoresAcks) {
            self.unacked.retain(|unacked| !unacked.packets.iter().any(|&seq| acks(packet, seq)));
        }
        for bunch in packet.bunches() {
            self.owes_ack = true;
            let is_control = bunch.channel == ChannelIndex::CONTROL
                || self.settings.has(Fault::IgnoresChannelIndex);
            if let Some(number) = bunch.reliable.filter(|_| is_control) {
                self.may_send = true;
                self.order(number, bunch, &mut messages);
            }
        }
        messages
    }

    /// Notes a packet number for the acks, and says whether it is new.
    fn accept(&mut self, seq: PacketSeq) -> bool {
        let ahead = match self.settings.fault {
            Some(Fault::PacketNumbersDoNotWrap) if self.history != 0 => {
                i32::from(seq.get()) - i32::from(self.newest.get())
            }
            _ => seq.since(self.newest),
        };
        if ahead <= 0 {
            return self.settings.has(Fault::TakesOldPackets);
        }
        let count = if self.settings.has(Fault::AcksEverything) { ahead.min(8) } else { 1 };
        self.history = self.history.unbounded_shl(ahead as u32) | ((1 << count) - 1);
        if self.settings.profile.packet().has_inline_acks() {
            self.pending_acks.extend((1 - count..=0).map(|age| seq.offset(age)));
        }
        self.newest = seq;
        true
    }

    /// Delivers reliable bunches once and in order.
    fn order(&mut self, number: ChannelSeq, bunch: Bunch<'_>, messages: &mut Vec<Message>) {
        match (number.since(self.expected), self.settings.fault) {
            (..=-1, Some(Fault::DeliversDuplicates)) => self.deliver(&bunch, messages),
            (1.., Some(Fault::DeliversAcrossGaps)) => {
                self.expected = number.offset(1);
                self.deliver(&bunch, messages);
            }
            (..=-1, _) | (1.., Some(Fault::ForgetsHeldBunches)) => {}
            (_, Some(Fault::BunchNumbersDoNotWrap)) if number.get() == 0 => {}
            _ => _ = self.held.insert(number, bunch.into_owned()),
        }
        while let Some(next) = self.held.remove(&self.expected) {
            self.expected = self.expected.offset(1);
            self.deliver(&next, messages);
        }
    }

    fn deliver(&mut self, bunch: &Bunch<'_>, messages: &mut Vec<Message>) {
        let partial = bunch.partial.filter(|_| !self.settings.has(Fault::NoReassembly));
        let Partial { first, last, .. } = partial.unwrap_or(Partial::new(true, true));
        let mut payload = match self.fragments.take() {
            _ if self.is_closed => return,
            None if first => BitBuf::new(),
            Some(start) if !first && start.len() + bunch.payload.len() <= MOST_BITS => start,
            _ => return self.close(),
        };
        bits::append(&mut payload, bunch.payload.cursor());
        if !last {
            self.fragments = Some(payload);
            return;
        }
        match Messages::decode(&payload, &self.settings.context(self.side.peer())) {
            Ok(read) if read.unread.is_empty() => {
                let most = if self.settings.has(Fault::ReadsOneMessage) { 1 } else { usize::MAX };
                messages.extend(read.list.into_iter().take(most).map(|message| message.body));
            }
            _ => self.close(),
        }
        self.is_closed |= bunch.close.is_some() && !self.settings.has(Fault::IgnoresClose);
    }

    /// The next datagram that is due, with one bunch at most.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<Vec<u8>> {
        self.is_closed |= now >= self.heard_at + TIMEOUT;
        let is_idle = self.keep_alive_at().is_some_and(|due| now >= due);
        let due = self.unacked.iter().position(|unacked| now >= unacked.due);
        if !self.may_send || (due.is_none() && !self.owes_ack && !is_idle) {
            return None;
        }
        let seq = self.next_packet;
        self.next_packet = seq.offset(1);
        self.keep_alive_at = now + KEEP_ALIVE;
        let acks = self.pending_acks.drain(..self.pending_acks.len().min(16));
        let mut records: Vec<Record<'_>> =
            acks.map(|seq| Record::Ack(InlineAck::new(seq))).collect();
        self.owes_ack = !self.pending_acks.is_empty();
        if let Some(index) = due {
            let unacked = &mut self.unacked[index];
            unacked.packets.push(seq);
            unacked.due = now + RETRANSMIT;
            records.push(Record::Bunch(unacked.bunch.clone()));
            if self.settings.has(Fault::NoRetransmission) || unacked.bunch.reliable.is_none() {
                self.unacked.remove(index);
            }
        }
        let packet = Packet::from_parts(self.ids, PacketHeader::new(seq, self.feedback()), records);
        let mut bytes = Vec::new();
        Datagram::Packet(packet).encode(&self.settings.context(self.side), &mut bytes).ok()?;
        Some(bytes)
    }

    fn feedback(&self) -> Option<Feedback> {
        let info = match self.settings.profile.packet() {
            PacketFormat::P1 => return None,
            PacketFormat::P2 => {
                PacketInfo::Rate { frame_time: FrameTime::Absent, incoming_kibps: 0 }
            }
            _ => PacketInfo::Absent,
        };
        let words = [0, 32, 64, 96].map(|shift| (self.history >> shift) as u32);
        Some(Feedback::new(self.newest, AckHistory::new(&words)?, info))
    }

    fn keep_alive_at(&self) -> Option<Instant> {
        match self.settings.fault {
            _ if !self.may_send || self.is_closed => None,
            Some(Fault::NoKeepAlive) => Some(self.keep_alive_at + TIMEOUT / 2),
            _ => Some(self.keep_alive_at),
        }
    }

    pub fn poll_timeout(&self) -> Instant {
        let retransmissions = self.unacked.iter().map(|unacked| unacked.due);
        retransmissions.chain(self.keep_alive_at()).fold(self.heard_at + TIMEOUT, Instant::min)
    }
}

fn acks(packet: &Packet<'_>, seq: PacketSeq) -> bool {
    match packet.header.feedback {
        Some(feedback) => usize::try_from(feedback.acked.since(seq))
            .is_ok_and(|age| feedback.history.delivered(age)),
        None => packet.inline_acks().any(|ack| ack.seq == seq),
    }
}
