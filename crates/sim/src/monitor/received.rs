//! What the subject may have received.
//!
//! We cannot know which packets it dropped, so this only grows, and errs on the side of too much.
//! After 16,384 packets every number has been seen, and no ack can be faulted any more.

use std::collections::BTreeMap;

use uewire_proto::codec::bunch::{Bunch, ChannelIndex};
use uewire_proto::codec::message::{MessageKind, Messages};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Context, PacketSeq};

/// Packet numbers further apart than this are a leap, not loss or reordering.
const LEAP: i32 = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Received {
    /// A bit for each packet number, in words by the number's high bits.
    packets: BTreeMap<u16, u64>,
    newest: Option<PacketSeq>,
    /// How far `newest` has moved in all, which does not wrap.
    progress: i64,
    messages: MessageSet,
    has_control_bunch: bool,
    has_leapt: bool,
    /// Whether a data packet was encrypted or did not decode, and so may have held anything.
    pub has_unreadable: bool,
}

impl Received {
    pub fn note(&mut self, packet: &Packet<'_>, cx: &Context) {
        let seq = packet.header.seq;
        *self.packets.entry(seq.get() / 64).or_default() |= 1 << (seq.get() % 64);
        self.advance(seq);
        for bunch in packet.bunches().filter(|bunch| bunch.channel == ChannelIndex::CONTROL) {
            self.has_control_bunch = true;
            self.messages.0 |= MessageSet::possibly_in(&bunch, cx).0;
        }
    }

    /// Notes that the peer's numbers have reached `seq`.
    pub fn advance(&mut self, seq: PacketSeq) {
        let ahead = self.newest.map_or(1, |newest| seq.since(newest));
        self.has_leapt |= ahead.abs() > LEAP;
        if ahead > 0 {
            self.newest = Some(seq);
            self.progress += i64::from(ahead);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&index, word) in &other.packets {
            *self.packets.entry(index).or_default() |= word;
        }
        self.messages.0 |= other.messages.0;
        other.newest.into_iter().for_each(|seq| self.advance(seq));
        self.has_control_bunch |= other.has_control_bunch;
        self.has_leapt |= other.has_leapt;
        self.has_unreadable |= other.has_unreadable;
    }

    pub fn may_have_packet(&self, seq: PacketSeq) -> bool {
        let word = self.packets.get(&(seq.get() / 64));
        self.has_unreadable || word.is_some_and(|word| word >> (seq.get() % 64) & 1 == 1)
    }

    /// Whether a packet this new, or a newer one, may have come.
    pub fn may_have_reached(&self, seq: PacketSeq) -> bool {
        self.may_have_leapt() || self.newest.is_some_and(|newest| seq.since(newest) <= 0)
    }

    /// Where a packet that has come lies on a count that does not wrap.
    pub fn position(&self, seq: PacketSeq) -> i64 {
        let age = self.newest.map_or(0, |newest| newest.since(seq));
        self.progress - i64::from(age.rem_euclid(1 << PacketSeq::BITS))
    }

    /// Whether the peer has used under half of all numbers since that position. Only then can an
    /// ack that goes ahead be told from one that goes back.
    pub fn is_near(&self, position: i64) -> bool {
        self.progress - position < 1 << (PacketSeq::BITS - 1)
    }

    pub fn may_have_message(&self, kind: MessageKind) -> bool {
        self.has_unreadable || self.messages.has(kind)
    }

    pub fn may_have_control_bunch(&self) -> bool {
        self.has_unreadable || self.has_control_bunch
    }

    /// Whether the peer's numbers may have gone so far ahead that the acks of them seem to go back.
    pub fn may_have_leapt(&self) -> bool {
        self.has_unreadable || self.has_leapt
    }
}

/// A bit for each id of a control message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MessageSet(u64);

impl MessageSet {
    const ALL: Self = Self(u64::MAX);

    /// The messages that a control bunch may hold. Fragments are not reassembled here.
    pub fn possibly_in(bunch: &Bunch<'_>, cx: &Context) -> Self {
        if bunch.partial.is_some() {
            return Self::ALL;
        }
        match Messages::decode(&bunch.payload, cx) {
            Ok(messages) if messages.unread.is_empty() => {
                let kinds = messages.list.iter().filter_map(|message| message.body.kind());
                Self(kinds.fold(0, |ids, kind| ids | 1 << kind.id()))
            }
            _ => Self::ALL,
        }
    }

    pub fn has(self, kind: MessageKind) -> bool {
        self.0 >> kind.id() & 1 == 1
    }
}
