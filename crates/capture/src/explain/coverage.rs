//! What the capture lacks. A side is blamed for not sending something only if all that it sent was read.

use std::fmt;

use serde::Serialize;
use uewire_codec::cookie::Cookie;
use uewire_codec::packet::Packet;
use uewire_codec::{ChannelSeq, Context, PacketSeq, Side};

/// How many missing packets of one side are followed one by one.
const MAX_HOLES: usize = 64;
/// How far from the cookie's number a side's first packet may be. Some games do not use that number.
const NEAR_COOKIE: i32 = 256;

/// What a capture lacks, that a verdict would need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// All of one side's datagrams.
    Direction,
    /// A packet that the other side acked.
    AckedPacket,
    /// A packet whose number was skipped.
    Packet,
    /// The ends of frames that a snap length has cut.
    CutFrames,
    /// The contents of packets that are encrypted or compressed, or that do not decode.
    Unreadable,
}

/// Something of one side's that the capture lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gap {
    pub side: Side,
    pub missing: Missing,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = self.side;
        match self.missing {
            Missing::Direction => write!(
                f,
                "the capture has nothing that the {side} sent, as with a filter on one direction"
            ),
            Missing::AckedPacket => write!(
                f,
                "the capture lacks a packet of the {side}'s that the {} acked",
                side.peer()
            ),
            Missing::Packet => write!(f, "the capture lacks a packet of the {side}'s"),
            Missing::CutFrames => {
                write!(f, "frames from the {side} are cut short, as by a snap length")
            }
            Missing::Unreadable => {
                write!(f, "some packets of the {side}'s are compressed or do not decode")
            }
        }
    }
}

/// A packet that was sent, and whose contents the capture lacks.
#[derive(Clone, Copy, Debug)]
struct Hole {
    seq: PacketSeq,
    is_cut: bool,
    is_acked: bool,
    /// The other side's packet that reported this one lost.
    reported_lost_in: Option<PacketSeq>,
}

#[derive(Clone, Debug, Default)]
struct Direction {
    /// The newest packet that is known to have been sent, and the newest that the capture has.
    newest_sent: Option<PacketSeq>,
    newest_captured: Option<PacketSeq>,
    holes: Vec<Hole>,
    /// What is missing but has no number to follow it by.
    unnumbered: Option<Missing>,
    /// Whether any packet since the cookie's first has been missed, cut or out of order.
    has_skipped: bool,
    /// How many packets have directly followed the one before.
    in_order: u64,
}

impl Direction {
    /// Notes that all packets up to `seq` were sent. Each counts as a hole until the capture shows it.
    fn mark_sent(&mut self, seq: PacketSeq, first: Option<PacketSeq>) {
        let first = first.filter(|first| (-1..NEAR_COOKIE).contains(&seq.since(*first)));
        let newest = *self.newest_sent.get_or_insert(first.unwrap_or(seq).offset(-1));
        let count = seq.since(newest);
        if count <= 0 {
            return;
        }
        self.newest_sent = Some(seq);
        let room = (MAX_HOLES - self.holes.len()) as i32;
        if count > room {
            self.unnumbered.get_or_insert(Missing::Packet);
        }
        let hole = |age: i32| Hole {
            seq: seq.offset(-age),
            is_cut: false,
            is_acked: false,
            reported_lost_in: None,
        };
        self.holes.extend((0..count.min(room)).map(hole));
    }

    fn missing(&self) -> Option<Missing> {
        let worst = self.holes.iter().max_by_key(|hole| (hole.is_cut, hole.is_acked));
        let numbered = worst.map(|hole| match hole {
            Hole { is_cut: true, .. } => Missing::CutFrames,
            Hole { is_acked: true, .. } => Missing::AckedPacket,
            _ => Missing::Packet,
        });
        self.unnumbered
            .filter(|&missing| missing != Missing::Packet)
            .or(numbered)
            .or(self.unnumbered)
    }
}

/// The newest of the other side's packets that `packet` reports on.
fn newest_acked(packet: &Packet<'_>) -> Option<PacketSeq> {
    let in_header = packet.header.feedback.map(|feedback| feedback.acked);
    in_header.or_else(|| {
        packet.inline_acks().map(|ack| ack.seq).reduce(|a, b| if b.since(a) > 0 { b } else { a })
    })
}

/// Whether `packet` says that the other side's packet `seq` was delivered.
pub(super) fn acks(packet: &Packet<'_>, seq: PacketSeq) -> bool {
    match packet.header.feedback {
        Some(feedback) => usize::try_from(feedback.acked.since(seq))
            .is_ok_and(|age| feedback.history.delivered(age)),
        None => packet.inline_acks().any(|ack| ack.seq == seq),
    }
}

/// The gaps in both directions since the login's latest step.
#[derive(Clone, Debug, Default)]
pub(super) struct Coverage {
    /// By sender.
    directions: [Direction; 2],
    cookie: Option<Cookie>,
    /// Whether the server has acked that cookie. A client may be offered several.
    is_cookie_acked: bool,
}

impl Coverage {
    pub fn add_cookie(&mut self, cookie: Cookie, is_acked: bool) {
        if is_acked || !self.is_cookie_acked {
            self.cookie = Some(cookie);
            self.is_cookie_acked = is_acked;
        }
    }

    /// The sender's first reliable number, if an ack or the packet numbers confirm the cookie.
    pub fn first_reliable(&self, cx: &Context) -> Option<ChannelSeq> {
        let cookie =
            self.cookie.filter(|_| self.is_cookie_acked || !self.has_skipped(cx.sender))?;
        Some(ChannelSeq::first(cookie.first_seq(cx.sender, &cx.profile), &cx.profile))
    }

    pub fn has_skipped(&self, side: Side) -> bool {
        self.directions[side as usize].has_skipped
    }

    /// How many packets of `side` have come in order, unless there is a gap since the latest step.
    pub fn gapless_count(&self, side: Side) -> Option<u64> {
        let direction = &self.directions[side as usize];
        direction.missing().is_none().then_some(direction.in_order)
    }

    /// Takes a data packet. If it `is_cut`, it has only its header.
    pub fn add_packet(&mut self, packet: &Packet<'_>, is_cut: bool, cx: &Context) {
        let cookie = self.cookie;
        let first = |side: Side| cookie.map(|cookie| cookie.first_seq(side, &cx.profile));
        let [client, server] = &mut self.directions;
        let (own, peer) =
            if cx.sender == Side::Client { (client, server) } else { (server, client) };

        let seq = packet.header.seq;
        let due = own.newest_captured.map(|newest| newest.offset(1)).or(first(cx.sender));
        own.has_skipped |= is_cut || due != Some(seq);
        own.in_order += u64::from(due == Some(seq));
        own.mark_sent(seq, first(cx.sender));
        own.newest_captured =
            own.newest_captured.filter(|newest| newest.since(seq) > 0).or(Some(seq));
        own.holes.retain_mut(|hole| {
            hole.is_cut |= is_cut && hole.seq == seq;
            is_cut || hole.seq != seq
        });

        let Some(acked) = newest_acked(packet) else { return };
        if peer.newest_sent.is_none() && !acks(packet, acked) {
            // Before anything has arrived, a header names the number before the other side's first.
            peer.newest_sent = Some(acked);
        }
        peer.mark_sent(acked, first(cx.sender.peer()));
        for hole in &mut peer.holes {
            hole.is_acked |= acks(packet, hole.seq);
            let age = acked.since(hole.seq);
            let is_reported = match packet.header.feedback {
                Some(feedback) => (0..32 * feedback.history.words().len() as i32).contains(&age),
                // An inline ack is sent once, and may be in a packet that the capture lacks.
                None => age > 0 && own.missing().is_none(),
            };
            if is_reported && !hole.is_acked {
                hole.reported_lost_in.get_or_insert(seq);
            }
        }
        // A packet that the network lost hides nothing once its sender has heard of the loss and
        // moved on, since it has retransmitted whatever was reliable in it.
        own.holes.retain(|hole| {
            hole.is_acked || hole.reported_lost_in.is_none_or(|report| acked.since(report) < 1)
        });
    }

    pub fn set_unreadable(&mut self, sender: Side, missing: Option<Missing>) {
        self.directions[sender as usize].unnumbered = missing;
    }

    /// Forgets the gaps before a step of the login that `sender` took, since the next step comes after it.
    pub fn begin_step(&mut self, sender: Side) {
        // If the sender has gaps, this may be a retransmission, and the answer may lie in the other side's.
        let may_be_answered = self.gap_of(sender).is_some();
        for side in [sender].into_iter().chain((!may_be_answered).then_some(sender.peer())) {
            self.directions[side as usize].holes.clear();
            self.directions[side as usize].unnumbered = None;
        }
    }

    pub fn gap_of(&self, side: Side) -> Option<Gap> {
        self.directions[side as usize].missing().map(|missing| Gap { side, missing })
    }

    /// Whether acks show that `side` went on sending after the last of its packets in the capture.
    pub fn went_on_unseen(&self, side: Side) -> bool {
        let Direction { newest_sent, newest_captured, .. } = self.directions[side as usize];
        newest_sent.zip(newest_captured).is_some_and(|(sent, captured)| sent.since(captured) > 0)
    }
}
