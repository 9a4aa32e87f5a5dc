//! Telling who sent a datagram that came with no `C` or `S`.

use uewire_codec::bunch::ChannelIndex;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::packet::Packet;
use uewire_codec::{Context, Datagram, PacketSeq, Profile, Side};

use crate::plausible::first_kind;

pub(crate) const SIDES: [Side; 2] = [Side::Client, Side::Server];
const NEAR: i32 = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Guesser {
    /// The latest packet of the client and of the server.
    latest: [Option<PacketSeq>; 2],
    /// The latest cookies that the server has issued.
    challenges: [Option<Cookie>; 4],
    /// Whether `latest` rests on a guess.
    is_unsure: bool,
}

impl Guesser {
    /// The sender, and whether anything shows it.
    pub fn sender(&mut self, bytes: &[u8], profile: &Profile) -> (Side, bool) {
        let [as_client, as_server] =
            SIDES.map(|side| Datagram::decode(bytes, &Context::new(*profile, side)));
        let (packet, only) = match (&as_client, &as_server) {
            (Ok(Datagram::Handshake(handshake)), _) => {
                return (self.of_handshake(handshake, profile), true);
            }
            // Only framing that differs by side makes a handshake packet the server's alone.
            (Err(_), Ok(Datagram::Handshake(_))) => return (Side::Server, true),
            (Ok(Datagram::Packet(packet)), Ok(_)) => (packet, None),
            (Ok(Datagram::Packet(packet)), Err(_)) => (packet, Some(Side::Client)),
            (Err(_), Ok(Datagram::Packet(packet))) => (packet, Some(Side::Server)),
            _ => return (Side::Client, false),
        };
        let shown = only.or_else(|| by_message(packet)).or_else(|| by_actor(packet));
        let followed = self.by_sequence(packet);
        if shown.is_some() && std::mem::take(&mut self.is_unsure) && shown != followed {
            self.latest.reverse();
        }
        let side = shown.or(followed);
        self.is_unsure |= side.is_none();
        let side = side.unwrap_or(Side::Client);
        self.latest[side as usize] = Some(packet.header.seq);
        (side, !self.is_unsure)
    }

    fn of_handshake(&mut self, handshake: &Handshake<'_>, profile: &Profile) -> Side {
        // With no type field a challenge and its response are the same bytes, and the challenge is first.
        let (side, cookie) = match handshake.step {
            Step::Response(ticket) if handshake.header.is_none() => {
                let is_echo = ticket.timestamp.seconds() > 0.0
                    && self.challenges.contains(&Some(ticket.cookie));
                (if is_echo { Side::Client } else { Side::Server }, Some(ticket.cookie))
            }
            Step::Response(ticket) | Step::Ack(ticket) => {
                (handshake.step.sender(), Some(ticket.cookie))
            }
            step => (step.sender(), None),
        };
        if cookie.is_some() && !self.challenges.contains(&cookie) {
            self.challenges.rotate_right(1);
            self.challenges[0] = cookie;
        }
        if let Some(cookie) = cookie.filter(|_| self.latest == [None; 2] || side == Side::Client) {
            self.latest = SIDES.map(|side| Some(cookie.first_seq(side, profile).offset(-1)));
        }
        side
    }

    fn by_sequence(&self, packet: &Packet<'_>) -> Option<Side> {
        let distance = |side: Side| {
            self.latest[side as usize]
                .map(|latest| (packet.header.seq.since(latest) - 1).abs())
                .filter(|&d| d < NEAR)
        };
        let nearest = SIDES.into_iter().filter_map(|side| Some((distance(side)?, side))).min();
        nearest.map(|(_, side)| side).or(match self.latest {
            [Some(_), None] => Some(Side::Server),
            [None, Some(_)] => Some(Side::Client),
            _ => None,
        })
    }
}

fn by_message(packet: &Packet<'_>) -> Option<Side> {
    let first = packet.bunches().find(|bunch| {
        bunch.channel == ChannelIndex::CONTROL && bunch.partial.is_none_or(|partial| partial.first)
    })?;
    first_kind(&first.payload)?.sender()
}

fn by_actor(packet: &Packet<'_>) -> Option<Side> {
    packet
        .bunches()
        .any(|bunch| bunch.open && bunch.kind == Some(uewire_codec::bunch::ChannelKind::Actor))
        .then_some(Side::Server)
}
