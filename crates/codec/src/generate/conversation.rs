//! Whole conversations, from the first handshake packet to the end of the login.

use alloc::vec::Vec;
use core::fmt;

use arbitrary::Unstructured;

use super::datagram::{framing, ids};
use super::primitive::bytes;
use super::{any, one_in, plausible, within};
use crate::bits::BitBuf;
use crate::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use crate::cookie::Cookie;
use crate::grammar::write_hex;
use crate::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use crate::message::{ControlMessage, Hello, Message, MessageKind, Messages, Upgrade};
use crate::packet::{AckHistory, Packet};
use crate::{
    ChannelSeq, Context, Datagram, Framing, Ids, NetworkVersion, PacketSeq, Profile,
    RuntimeFeatures, Side, size,
};

/// All that passes between one client and its server.
///
/// `Debug` prints it as a hex transcript, which `uewire decode` reads.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversation {
    /// The dialect.
    pub profile: Profile,
    /// The datagrams that arrive, in order, each with its sender.
    pub datagrams: Vec<(Side, Vec<u8>)>,
    /// The control messages that a receiver should deliver from them, in order.
    pub messages: Vec<(Side, ControlMessage)>,
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "# {}:", self.profile)?;
        self.messages.iter().try_for_each(|(_, message)| write!(f, " {}", message.body.name()))?;
        self.datagrams.iter().try_for_each(|(sender, bytes)| {
            f.write_str(if *sender == Side::Client { "\nC " } else { "\nS " })?;
            write_hex(f, bytes)
        })
    }
}

/// A handshake and a login with plausible messages, whose sequence numbers and acks all agree.
///
/// Most logins end in Join, and the others in Upgrade or Failure. Now and then a message is split
/// into fragments, or a packet is lost and retransmitted. The cookie is made up, so this is input for
/// a gateway or an analyser, not for a server that checks its own cookies. Under `payload=opaque`
/// there is only the handshake.
pub fn conversation(u: &mut Unstructured<'_>, profile: &Profile) -> Conversation {
    let cookie = Cookie(any(u));
    let network_version = NetworkVersion(any(u));
    let ends = [Side::Client, Side::Server].map(|side| {
        let cx = Context::new(*profile, side);
        let first_seq = cookie.first_seq(side, profile);
        let next_reliable = ChannelSeq::first(first_seq, profile);
        End {
            cx,
            framing: framing(u, &cx),
            first_seq,
            next_reliable,
            arrived: Vec::new(),
            acked: 0,
        }
    });
    let conversation =
        Conversation { profile: *profile, datagrams: Vec::new(), messages: Vec::new() };
    let mut builder = Builder { ids: ids(u, &ends[0].cx), u, ends, conversation };
    builder.handshake(cookie, network_version);
    if !profile.is_opaque() {
        builder.login(network_version);
    }
    builder.conversation
}

/// What one side has sent so far.
struct End {
    cx: Context,
    framing: Framing<'static>,
    first_seq: PacketSeq,
    next_reliable: ChannelSeq,
    /// For each packet, whether it arrived.
    arrived: Vec<bool>,
    /// How many of those packets the peer's acks have covered.
    acked: usize,
}

impl End {
    fn seq(&self, index: usize) -> PacketSeq {
        self.first_seq.offset(index as i32)
    }

    /// The newest of this side's packets that has arrived, and which up to it the peer now acks.
    fn take_acks(&mut self) -> (PacketSeq, AckHistory) {
        let known = self.arrived.iter().rposition(|&arrived| arrived).map_or(0, |last| last + 1);
        // A header repeats its history, but an inline ack is sent once.
        let first = if self.cx.profile.packet().has_inline_acks() { self.acked } else { 0 };
        self.acked = known;
        let arrived = self.arrived[first..known].iter();
        let word = arrived.fold(0, |word, &arrived| word << 1 | u32::from(arrived));
        (self.seq(known).offset(-1), AckHistory::new(&[word]).unwrap_or_default())
    }
}

struct Builder<'u, 'data> {
    u: &'u mut Unstructured<'data>,
    ids: Option<Ids>,
    /// The client, then the server.
    ends: [End; 2],
    conversation: Conversation,
}

impl Builder<'_, '_> {
    fn handshake(&mut self, cookie: Cookie, network_version: NetworkVersion) {
        let profile = self.conversation.profile;
        let uptime = 1.0 + f64::from(any::<u16>(self.u));
        let ticket =
            Ticket { secret_id: any(self.u), timestamp: Timestamp::new(uptime, &profile), cookie };
        let mut steps = Vec::from([
            Step::Initial(Ticket::blank(&profile)),
            Step::Challenge(ticket),
            Step::Response(ticket),
        ]);
        steps.extend(
            profile.handshake().has_ack().then(|| Step::Ack(Ticket::accepted(cookie, &profile))),
        );

        // All four have as much padding, since a reply may be no larger than its request (H9).
        let padding_len = within(self.u, 9..=15);
        for (index, step) in steps.into_iter().enumerate() {
            let mut packet = Handshake::new(step);
            packet.ids = self.ids;
            packet.framing = self.ends[step.sender() as usize].framing.clone();
            if let Some(version) = profile.handshake().version() {
                // From 5.2 an engine names 3 as its oldest version (H17).
                let is_from_5_2 =
                    version == 4 || (version == 3 && profile.has_long_handshake_header());
                let oldest = if is_from_5_2 { 3 } else { 1 };
                let header = VersionHeader::new(
                    oldest,
                    version,
                    network_version,
                    RuntimeFeatures::default(),
                    &profile,
                );
                // The client counts its packets, and the server echoes the count.
                packet.header = Some(VersionHeader { send_count: index as u8 / 2, ..header });
                packet.padding = BitBuf::from_vec(bytes(self.u, padding_len)).into();
            }
            self.record(step.sender(), &Datagram::Handshake(packet));
        }
    }

    fn login(&mut self, network_version: NetworkVersion) {
        use MessageKind::{Challenge, Failure, Join, Login, Netspeed, Welcome};
        let profile = self.conversation.profile;
        let outcome = within(self.u, 0..=7_u8);
        self.send(Side::Client, [Message::Hello(Hello::new(network_version, &profile))]);
        if outcome == 7 {
            let other_build = NetworkVersion(!network_version.0);
            let upgrade = Upgrade::new(other_build, RuntimeFeatures::default(), &profile);
            self.send(Side::Server, [Message::Upgrade(upgrade)]);
            return self.close(Side::Server);
        }
        self.send_plausible(Side::Server, &[Challenge]);
        self.send_plausible(Side::Client, &[Login]);
        if outcome == 6 {
            self.send_plausible(Side::Server, &[Failure]);
            return self.close(Side::Server);
        }
        self.send_plausible(Side::Server, &[Welcome]);
        if one_in(self.u, 3) {
            self.send_plausible(Side::Client, &[Netspeed, Join]);
        } else {
            self.send_plausible(Side::Client, &[Netspeed]);
            self.send_plausible(Side::Client, &[Join]);
        }
        if one_in(self.u, 3) {
            self.close(Side::Client);
        }
    }

    fn send_plausible(&mut self, sender: Side, kinds: &[MessageKind]) {
        let cx = self.ends[sender as usize].cx;
        let bodies: Vec<_> =
            kinds.iter().filter_map(|&kind| plausible::body(self.u, kind, &cx)).collect();
        self.send(sender, bodies);
    }

    /// Sends messages as one bunch, which may be split into fragments.
    fn send(&mut self, sender: Side, bodies: impl IntoIterator<Item = Message>) {
        let cx = self.ends[sender as usize].cx;
        let profile = &cx.profile;
        let messages: Messages =
            bodies.into_iter().map(|body| ControlMessage::new(body, profile)).collect();
        let payload = messages.encode(&cx).expect("the messages of a login encode");

        let headers =
            size::max_packet_overhead_bits(profile) + size::max_bunch_header_bits(profile);
        let framing = profile.prefix_len(sender) + profile.suffix_len(sender);
        let room = profile.max_packet() - framing - headers.div_ceil(8);
        // Every fragment but the last is whole bytes (R8).
        let fragment_bits =
            8 * if one_in(self.u, 6) { within(self.u, 16..=room.min(40)) } else { room };
        let count = payload.len().div_ceil(fragment_bits);
        let bunches = payload.chunks(fragment_bits).enumerate().map(|(index, fragment)| {
            let mut bunch = Bunch::new(ChannelIndex::CONTROL, fragment);
            bunch.open = index == 0 && self.conversation.messages.is_empty();
            bunch.partial = (count > 1).then(|| Partial::new(index == 0, index + 1 == count));
            bunch
        });
        self.deliver(sender, bunches.collect());
        self.conversation
            .messages
            .extend(messages.list.into_iter().map(|message| (sender, message)));
    }

    fn close(&mut self, sender: Side) {
        let mut bunch = Bunch::new(ChannelIndex::CONTROL, BitBuf::new());
        bunch.close = Some(CloseReason::DESTROYED);
        self.deliver(sender, Vec::from([bunch]));
    }

    /// Sends each bunch reliably in a packet of its own, until the peer has acked them all.
    fn deliver(&mut self, sender: Side, bunches: Vec<Bunch<'static>>) {
        let mut lost = Vec::new();
        for mut bunch in bunches {
            let end = &mut self.ends[sender as usize];
            bunch.kind = Some(ChannelKind::Control);
            bunch.reliable = Some(end.next_reliable);
            end.next_reliable = end.next_reliable.offset(1);
            if one_in(self.u, 12) {
                end.arrived.push(false);
                lost.push(bunch);
            } else {
                self.transmit(sender, Some(bunch));
            }
        }
        if !lost.is_empty() {
            // A loss shows only when a later packet is acked, so a keep-alive follows.
            self.transmit(sender, None);
            self.transmit(sender.peer(), None);
            lost.into_iter().for_each(|bunch| self.transmit(sender, Some(bunch)));
        }
        self.transmit(sender.peer(), None);
    }

    /// Sends a packet with the acks that are due, and perhaps a bunch.
    fn transmit(&mut self, sender: Side, bunch: Option<Bunch<'static>>) {
        let (newest, history) = self.ends[sender.peer() as usize].take_acks();
        let end = &mut self.ends[sender as usize];
        let mut packet = Packet::new(end.seq(end.arrived.len()), bunch, &end.cx)
            .with_ids(self.ids.unwrap_or_default())
            .with_acks(newest, history);
        packet.framing = end.framing.clone();
        end.arrived.push(true);
        self.record(sender, &Datagram::Packet(packet));
    }

    fn record(&mut self, sender: Side, datagram: &Datagram<'_>) {
        let mut bytes = Vec::new();
        let encoded = datagram.encode(&self.ends[sender as usize].cx, &mut bytes);
        encoded.expect("each field was made for this dialect");
        self.conversation.datagrams.push((sender, bytes));
    }
}
