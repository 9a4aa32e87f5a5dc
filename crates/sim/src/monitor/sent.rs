//! The rules for the data packets that the subject sends.

use std::collections::BTreeMap;

use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::{MessageKind, Messages};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{ChannelSeq, PacketSeq, Side, bits};

use super::handshake::Progress;
use super::judge::Judge;
use super::received::Received;

/// A packet further than this from the newest is taken to be another connection's.
const WINDOW: i32 = 256;
/// With more packets missed than this, a channel's numbers may have gone all the way round.
const MOST_MISSED: i32 = 4;
/// How many reliable bunches are kept to compare their retransmissions with.
const SLOTS: u32 = 64;

/// What is remembered of the connection's packets.
#[derive(Clone, Debug, Default)]
pub(super) struct Sent {
    /// The newest packet's number, and its datagram's.
    newest: Option<(PacketSeq, u64)>,
    newest_bytes: Vec<u8>,
    /// What that packet's header acked.
    acked: Option<PacketSeq>,
    /// Where that packet lies among the peer's.
    acked_position: i64,
    /// A bunch's slot follows from its number, so a later bunch evicts it before the number recurs.
    reliable: BTreeMap<u32, Transmission>,
    /// The number of the bunch with the server's Welcome, and its datagram's.
    welcome: Option<(Option<ChannelSeq>, u64)>,
    /// The number that the first reliable control bunch must have. It is known until that bunch is
    /// sent or a packet is missed.
    first_number: Option<ChannelSeq>,
    may_be_replaced: bool,
}

#[derive(Clone, Debug)]
struct Transmission {
    id: (ChannelIndex, ChannelSeq),
    /// The length in bits, and the bits.
    payload: (usize, Vec<u8>),
    datagram: u64,
}

impl Sent {
    /// Follows the handshake from one connection to the next.
    pub fn follow(&mut self, progress: Progress) {
        match progress {
            Progress::None => {}
            Progress::MayBegin => self.may_be_replaced = true,
            Progress::Begins | Progress::Claims(_) => *self = Self::default(),
        }
    }

    pub fn judge(
        &mut self,
        packet: &Packet<'_>,
        bytes: &[u8],
        cookie: Option<Cookie>,
        received: &mut Received,
        judge: &mut Judge<'_>,
    ) {
        let profile = &judge.cx.profile;
        let len = bytes.len() - packet.framing.prefix().len() - packet.framing.suffix().len();
        if len > profile.max_packet() {
            let got = format!("{len} bytes");
            judge.report("L9", None, "a datagram within max-packet", got);
        }
        let is_early = judge.cx.sender == Side::Server && !received.may_have_control_bunch();
        if is_early && judge.is_complete && profile.handshake().has_ack() {
            judge.report("E2", None, "silence until the client has spoken", "a data packet");
        }
        packet.bunches().for_each(|bunch| judge_flags(&bunch, judge));

        let previous = self.newest;
        if !self.advance(packet.header.seq, bytes, judge) {
            return;
        }
        let seq = packet.header.seq;
        if previous.is_none_or(|(previous, _)| seq != previous.offset(1)) {
            let first = cookie.map(|cookie| cookie.first_seq(judge.cx.sender, profile));
            let is_first = previous.is_none() && first == Some(seq);
            self.first_number = is_first.then(|| ChannelSeq::first(seq, profile));
        }
        self.judge_acks(packet, previous.map(|(_, datagram)| datagram), cookie, received, judge);
        for bunch in packet.bunches() {
            self.judge_retransmission(&bunch, judge);
            if bunch.channel != ChannelIndex::CONTROL {
                continue;
            }
            let first = self.first_number.take_if(|_| bunch.reliable.is_some());
            if let Some((number, first)) = bunch.reliable.zip(first)
                && number != first
            {
                let got = format!("bunch {number} where the cookie says {first}");
                judge.report("R1", None, "reliable numbers that start from the cookie", got);
            }
            if bunch.partial.is_none() {
                self.judge_messages(&bunch, first.is_some(), received, judge);
            }
        }
    }

    /// Makes this packet the newest, unless it is a duplicate or was overtaken.
    fn advance(&mut self, seq: PacketSeq, bytes: &[u8], judge: &mut Judge<'_>) -> bool {
        if let Some((newest, datagram)) = self.newest {
            let ahead = seq.since(newest);
            if ahead.abs() > WINDOW || (ahead <= 0 && self.may_be_replaced) {
                *self = Self::default();
            } else if ahead <= 0 {
                // A capture may have missed the handshake of a connection that reuses the number.
                if ahead == 0 && bytes != self.newest_bytes && judge.is_complete {
                    let got = format!("two packets numbered {seq}");
                    judge.report("L12", Some(datagram), "a new number for each packet", got);
                }
                return false;
            } else if ahead > MOST_MISSED + 1 {
                self.reliable.clear();
            }
        }
        self.newest = Some((seq, judge.number));
        bytes.clone_into(&mut self.newest_bytes);
        true
    }

    fn judge_acks(
        &mut self,
        packet: &Packet<'_>,
        previous_datagram: Option<u64>,
        cookie: Option<Cookie>,
        received: &mut Received,
        judge: &mut Judge<'_>,
    ) {
        // Until a packet has come, a header acks the number before the peer's first.
        let before_first = cookie
            .map(|cookie| cookie.first_seq(judge.cx.sender.peer(), &judge.cx.profile).offset(-1));
        if let Some(feedback) = packet.header.feedback
            && self.acked.is_none()
            && before_first.is_none_or(|before_first| feedback.acked == before_first)
        {
            // The peer's very first packet can be a leap from there.
            received.advance(feedback.acked);
        }
        let check = |seq: PacketSeq, judge: &mut Judge<'_>| {
            if judge.is_complete && !received.may_have_packet(seq) {
                let got = format!("an ack of packet {seq}, which never came");
                judge.report("L13", None, "acks only of packets that came", got);
            }
        };
        packet.inline_acks().for_each(|ack| check(ack.seq, judge));
        let Some(feedback) = packet.header.feedback else { return };
        let acked = feedback.acked;
        let previous = self.acked.replace(acked);
        let previous_position =
            std::mem::replace(&mut self.acked_position, received.position(acked));
        if !received.is_near(previous_position) {
            return;
        }
        if let Some(previous) = previous.filter(|&previous| acked.since(previous) < 0)
            && !received.may_have_leapt()
        {
            let got = format!("{acked} after {previous}");
            judge.report("L13", previous_datagram, "an acked number that never goes back", got);
        }
        // The peer reads only the bits for packets that no earlier header has covered.
        let Some(covered) = previous.or(before_first) else { return };
        if judge.is_complete && acked != covered && !received.may_have_reached(acked) {
            let got = format!("{acked}, which is ahead of every packet that came");
            judge.report("L13", None, "an acked number that the peer has used", got);
        }
        for age in 0..acked.since(covered).min(WINDOW) {
            if feedback.history.delivered(age as usize) {
                check(acked.offset(-age), judge);
            }
        }
    }

    fn judge_retransmission(&mut self, bunch: &Bunch<'_>, judge: &mut Judge<'_>) {
        let Some(seq) = bunch.reliable else { return };
        let slot = bunch.channel.0.wrapping_mul(7).wrapping_add(seq.get().into()) % SLOTS;
        let this = Transmission {
            id: (bunch.channel, seq),
            payload: (bunch.payload.len(), bits::to_bytes(&bunch.payload)),
            datagram: judge.number,
        };
        if let Some(earlier) = self.reliable.get(&slot)
            && earlier.id == this.id
            && earlier.payload != this.payload
        {
            let got = format!("two payloads for bunch {seq} of channel {}", bunch.channel);
            judge.report("R4", Some(earlier.datagram), "a retransmission that is unchanged", got);
        }
        self.reliable.insert(slot, this);
    }

    fn judge_messages(
        &mut self,
        bunch: &Bunch<'_>,
        is_first: bool,
        received: &Received,
        judge: &mut Judge<'_>,
    ) {
        use MessageKind::{Challenge, Hello, Join, Login, Welcome};
        // A game may change its messages, so one that we cannot read proves nothing.
        let Ok(messages) = Messages::decode(&bunch.payload, judge.cx) else { return };
        let mut kinds = messages.list.iter().filter_map(|message| message.body.kind()).peekable();
        if judge.cx.sender == Side::Client
            && is_first
            && let Some(first) = kinds.peek().filter(|&&first| first != Hello)
        {
            judge.report("K1", None, "Hello as the first message", first.name());
        }
        for kind in kinds {
            let (cause, rule, expected) = match (judge.cx.sender, kind) {
                (Side::Server, Challenge) => (Hello, "S2", "no Challenge without a Hello"),
                (Side::Server, Welcome) => (Login, "S2", "no Welcome without a Login"),
                (Side::Client, Login) => (Challenge, "K2", "no Login before Challenge"),
                (Side::Client, Join) => (Welcome, "K8", "no Join before Welcome"),
                _ => continue,
            };
            if judge.is_complete && !received.may_have_message(cause) {
                judge.report(rule, None, expected, kind.name());
            }
            if kind == Welcome {
                let (seq, datagram) = *self.welcome.get_or_insert((bunch.reliable, judge.number));
                if seq != bunch.reliable {
                    judge.report("S2", Some(datagram), "one Welcome", "a second, in a new bunch");
                }
            }
        }
    }
}

/// The rules that a bunch keeps or breaks on its own.
fn judge_flags(bunch: &Bunch<'_>, judge: &mut Judge<'_>) {
    let channel = bunch.channel;
    if let Some(kind) = &bunch.kind
        && (channel == ChannelIndex::CONTROL) != (*kind == ChannelKind::Control)
    {
        let got = format!("another pairing of kind and index on channel {channel}");
        judge.report("R10", None, "the control kind on channel 0, and only there", got);
    }
    if judge.cx.sender == Side::Client && bunch.open && bunch.kind == Some(ChannelKind::Actor) {
        let got = format!("a client that opens channel {channel} for an actor");
        judge.report("R10", None, "actor channels that only the server opens", got);
    }
    let Some(partial) = bunch.partial else { return };
    if (bunch.open && !partial.first) || (bunch.close.is_some() && !partial.last) {
        let expected = "only a first fragment that opens, and only a last one that closes";
        judge.report("R7", None, expected, format_args!("another on channel {channel}"));
    }
    let is_aligned = bunch.payload.len().is_multiple_of(8);
    if !(is_aligned || partial.last || partial.ends_custom_exports || bunch.exports) {
        let got = format!("{} bits", bunch.payload.len());
        judge.report("R8", None, "whole bytes in every fragment but the last", got);
    }
}
