//! Proof that a server took a Join with no Login, and kept the connection.
//!
//! Join has no reply, so the only sign is that the server acks it and goes on.

use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::MessageKind;
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{ChannelSeq, Context, PacketSeq, Side};

use super::judge::Judge;
use super::received::{MessageSet, Received};

/// How long a server may go on sending after it has ended a connection without a word.
const LINGER: Duration = Duration::from_secs(5);
/// With more control bunches than this before a Login, we stop following.
const MOST_BUNCHES: usize = 32;

#[derive(Clone, Copy, Debug)]
struct ControlBunch {
    packet: PacketSeq,
    number: ChannelSeq,
    datagram: u64,
    has_join: bool,
    is_acked: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct EarlyJoin {
    bunches: Vec<ControlBunch>,
    /// When the server's acks showed that it had delivered the Join, and the Join's datagram.
    delivered: Option<(Instant, u64)>,
    /// Whether nothing can be proved any more.
    pub is_over: bool,
}

impl EarlyJoin {
    /// Notes a packet of the client's, before `received` has.
    pub fn note(&mut self, packet: &Packet<'_>, datagram: u64, received: &Received, cx: &Context) {
        // An ack of a number that two packets bore does not say which was taken.
        self.is_over |= self.delivered.is_none() && received.may_have_packet(packet.header.seq);
        if self.is_over || self.delivered.is_some() {
            return;
        }
        for bunch in packet.bunches().filter(|bunch| bunch.channel == ChannelIndex::CONTROL) {
            let messages = MessageSet::possibly_in(&bunch, cx);
            // A beacon's client joins with no Login.
            let has_login =
                messages.has(MessageKind::Login) || messages.has(MessageKind::BeaconJoin);
            self.is_over |= has_login || self.bunches.len() >= MOST_BUNCHES;
            if let Some(number) = bunch.reliable.filter(|_| !self.is_over) {
                self.bunches.push(ControlBunch {
                    packet: packet.header.seq,
                    number,
                    datagram,
                    has_join: messages.has(MessageKind::Join),
                    is_acked: false,
                });
            }
        }
    }

    /// Notes a valid response. If the server had ended the connection, it may now make it again.
    pub fn note_response(&mut self) {
        self.is_over |= !self.bunches.is_empty();
    }

    /// Judges a packet of the server's. `cookie` is that of the only connection at this address.
    pub fn judge(&mut self, packet: &Packet<'_>, cookie: Option<Cookie>, judge: &mut Judge<'_>) {
        let Some(cookie) = cookie.filter(|_| !self.is_over) else { return };
        self.is_over = packet.bunches().any(|bunch| {
            let is_refusal = |messages: MessageSet| {
                messages.has(MessageKind::Failure) || messages.has(MessageKind::Upgrade)
            };
            bunch.channel == ChannelIndex::CONTROL
                && (bunch.close.is_some() || is_refusal(MessageSet::possibly_in(&bunch, judge.cx)))
        });
        match self.delivered {
            _ if self.is_over => {}
            Some((since, datagram)) if judge.now - since >= LINGER => {
                let expected = "an end to the connection after a Join with no Login";
                judge.report(
                    "S2",
                    Some(datagram),
                    expected,
                    "an ack, and a connection that goes on",
                );
            }
            Some(_) => {}
            None => {
                for bunch in &mut self.bunches {
                    bunch.is_acked |= acks(packet, bunch.packet);
                }
                let profile = &judge.cx.profile;
                let first = ChannelSeq::first(cookie.first_seq(Side::Client, profile), profile);
                self.delivered = self.delivered_join(first).map(|datagram| (judge.now, datagram));
            }
        }
    }

    /// The datagram of a Join that is acked, as are all bunches before it.
    fn delivered_join(&self, mut number: ChannelSeq) -> Option<u64> {
        loop {
            let mut copies = self.bunches.iter().filter(|bunch| bunch.number == number);
            let acked = copies.clone().find(|bunch| bunch.is_acked)?;
            if copies.all(|bunch| bunch.has_join) {
                return Some(acked.datagram);
            }
            number = number.offset(1);
        }
    }
}

fn acks(packet: &Packet<'_>, seq: PacketSeq) -> bool {
    match packet.header.feedback {
        Some(feedback) => usize::try_from(feedback.acked.since(seq))
            .is_ok_and(|age| feedback.history.delivered(age)),
        None => packet.inline_acks().any(|ack| ack.seq == seq),
    }
}
