//! The tester's end of a connection: numbers, acks and the control channel, all open to a script.
//!
//! It shares only the codec with our own machines, which refuse to send what the cases need.

use std::collections::{HashMap, HashSet, VecDeque};

use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::{Message, MessageKind, Messages};
use uewire_proto::codec::packet::{AckHistory, InlineAck, Packet, Record};
use uewire_proto::codec::{ChannelSeq, Context, Ids, PacketSeq, Side};

/// So many inline acks leave room for a bunch in the smallest packet.
const MOST_INLINE_ACKS: usize = 16;

#[derive(Debug)]
pub(super) struct Link {
    /// For reading what the subject sends.
    cx: Context,
    pub next_packet: PacketSeq,
    pub next_bunch: ChannelSeq,
    /// Whether the next control bunch opens the channel.
    opens: bool,
    /// How many words of ack history we send at least.
    pub history_words: usize,
    /// The newest packet taken, and a bit for it and each one before.
    pub newest: PacketSeq,
    history: [u32; AckHistory::MAX_WORDS],
    /// Our packets that the subject has not acked, each with the newest packet that it acked.
    acks_in_flight: VecDeque<(PacketSeq, PacketSeq)>,
    /// The newest ack of ours that the subject has seen. Our history reaches back to it.
    seen_ack: PacketSeq,
    pending_acks: Vec<PacketSeq>,
    /// How often the subject has acked each packet of ours.
    acks: HashMap<PacketSeq, u32>,
    /// The number of the subject's next control bunch.
    pub expected: ChannelSeq,
    held: HashMap<ChannelSeq, Bunch<'static>>,
    fragments: BitBuf,
    /// The subject's control messages, each once and in order.
    pub messages: Vec<Message>,
    /// How many reliable control bunches came again after we had them.
    pub duplicates: usize,
    /// The bunches that opened a channel other than the control channel.
    pub openings: HashSet<(ChannelIndex, Option<ChannelSeq>)>,
    pub is_closed: bool,
}

impl Link {
    pub fn new(cookie: Cookie, cx: Context) -> Self {
        let ours = cookie.first_seq(cx.sender.peer(), &cx.profile);
        let theirs = cookie.first_seq(cx.sender, &cx.profile);
        Self {
            cx,
            next_packet: ours,
            next_bunch: ChannelSeq::first(ours, &cx.profile),
            opens: cx.sender == Side::Server,
            history_words: 1,
            newest: theirs.offset(-1),
            history: [0; AckHistory::MAX_WORDS],
            acks_in_flight: VecDeque::new(),
            seen_ack: theirs.offset(-1),
            pending_acks: Vec::new(),
            acks: HashMap::new(),
            expected: ChannelSeq::first(theirs, &cx.profile),
            held: HashMap::new(),
            fragments: BitBuf::new(),
            messages: Vec::new(),
            duplicates: 0,
            openings: HashSet::new(),
            is_closed: false,
        }
    }

    /// The next reliable bunch of the control channel.
    pub fn control_bunch(&mut self, payload: BitBuf) -> Bunch<'static> {
        let mut bunch = Bunch::control(self.next_bunch, payload);
        bunch.open = std::mem::take(&mut self.opens);
        self.next_bunch = self.next_bunch.offset(1);
        bunch
    }

    /// An empty bunch with a number that is used up. It changes nothing, but its packet is acked
    /// even by a subject that sends no keep-alives.
    pub fn old_bunch(&self) -> Bunch<'static> {
        Bunch::control(self.next_bunch.offset(-1), BitBuf::new())
    }

    /// The next packet, with these bunches and the acks that are due.
    pub fn packet(&mut self, ids: Option<Ids>, bunches: &[Bunch<'static>]) -> Packet<'static> {
        let seq = self.next_packet;
        self.next_packet = seq.offset(1);
        self.acks.remove(&seq);
        self.acks_in_flight.push_back((seq, self.newest));
        let cx = Context::new(self.cx.profile.unframed(), self.cx.sender.peer());
        let mut packet = Packet::new(seq, bunches.to_vec(), &cx).with_ids(ids.unwrap_or_default());
        if let Some(feedback) = &mut packet.header.feedback {
            let reach = self.newest.since(self.seen_ack).unsigned_abs() as usize;
            let words = reach.div_ceil(32).clamp(self.history_words, AckHistory::MAX_WORDS);
            feedback.acked = self.newest;
            feedback.history = AckHistory::new(&self.history[..words]).unwrap_or_default();
        }
        let due = self.pending_acks.len().min(MOST_INLINE_ACKS);
        let acks = self.pending_acks.drain(..due).map(|seq| Record::Ack(InlineAck::new(seq)));
        packet.records.to_mut().splice(..0, acks);
        packet
    }

    /// Reads the acks in a packet of the subject's.
    pub fn take_acks(&mut self, packet: &Packet<'_>) {
        if let Some(feedback) = packet.header.feedback {
            let ages = 0..32 * feedback.history.words().len();
            for age in ages.filter(|&age| feedback.history.delivered(age)) {
                self.acks.insert(feedback.acked.offset(-(age as i32)), 1);
            }
        }
        packet.inline_acks().for_each(|ack| *self.acks.entry(ack.seq).or_default() += 1);
        if let Some(last) = self.acks_in_flight.iter().rposition(|&(seq, _)| self.is_acked(seq)) {
            self.seen_ack = self.acks_in_flight[last].1;
            self.acks_in_flight.drain(..=last);
        }
    }

    /// Whether a packet of the subject's has the control bunch that is due.
    pub fn is_awaited(&self, packet: &Packet<'_>) -> bool {
        let awaited = (ChannelIndex::CONTROL, Some(self.expected));
        packet.bunches().any(|bunch| (bunch.channel, bunch.reliable) == awaited)
    }

    /// Takes a packet of the subject's, unless it is old.
    pub fn take(&mut self, packet: &Packet<'_>) {
        let seq = packet.header.seq;
        let Ok(ahead @ 1..) = u32::try_from(seq.since(self.newest)) else { return };
        self.newest = seq;
        for _ in 0..ahead.min(256) {
            let mut carry = 0;
            for word in &mut self.history {
                carry = std::mem::replace(word, *word << 1 | carry) >> 31;
            }
        }
        self.history[0] |= 1;
        self.pending_acks.extend(packet.header.feedback.is_none().then_some(seq));
        self.take_acks(packet);
        for bunch in packet.bunches() {
            match bunch.reliable {
                _ if bunch.channel != ChannelIndex::CONTROL => {
                    self.openings.extend(bunch.open.then_some((bunch.channel, bunch.reliable)));
                }
                None => self.deliver(&bunch),
                Some(seq) if seq.since(self.expected) < 0 => self.duplicates += 1,
                Some(seq) => _ = self.held.insert(seq, bunch.into_owned()),
            }
            while let Some(next) = self.held.remove(&self.expected) {
                self.expected = self.expected.offset(1);
                self.deliver(&next);
            }
        }
    }

    fn deliver(&mut self, bunch: &Bunch<'_>) {
        self.is_closed |= bunch.close.is_some();
        bits::append(&mut self.fragments, bunch.payload.cursor());
        if bunch.partial.is_none_or(|partial| partial.last) {
            let payload = std::mem::take(&mut self.fragments);
            let messages = Messages::decode(&payload, &self.cx).unwrap_or_default();
            self.messages.extend(messages.list.into_iter().map(|message| message.body));
        }
    }

    /// How often the subject has acked this packet. A history counts once.
    pub fn ack_count(&self, seq: PacketSeq) -> u32 {
        self.acks.get(&seq).copied().unwrap_or(0)
    }

    pub fn is_acked(&self, seq: PacketSeq) -> bool {
        self.ack_count(seq) > 0
    }

    /// How many messages of this kind the subject has sent.
    pub fn count(&self, kind: MessageKind) -> usize {
        self.messages.iter().filter(|message| message.kind() == Some(kind)).count()
    }

    /// Whether the subject has closed, or sent a message on which its peer closes.
    pub fn has_ended(&self) -> bool {
        self.is_closed || self.count(MessageKind::Failure) + self.count(MessageKind::Upgrade) > 0
    }
}
