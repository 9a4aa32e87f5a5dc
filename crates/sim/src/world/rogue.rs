//! A misbehaving peer. It knows what its victim expects, so its packets get past the link.

use arbitrary::Unstructured;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, CloseReason, Partial};
use uewire_proto::codec::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use uewire_proto::codec::message::{ControlMessage, Hello, Login, Message, MessageKind, Welcome};
use uewire_proto::codec::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo, Record,
};
use uewire_proto::codec::profile::PacketFormat;
use uewire_proto::codec::url::Url;
use uewire_proto::codec::{
    ChannelSeq, Context, Datagram, Ids, NetworkVersion, PacketSeq, Profile, Side, generate,
};

use super::calls::channel_of;
use super::{Flight, World};
use crate::model::{Broken, Mask};
use crate::scenario::{End, Shape};

/// The payload of a control bunch, mostly one of the login's messages. With `is_tame` it is mostly
/// one that ends nothing.
pub(super) fn control_payload(
    choice: u8,
    profile: &Profile,
    sender: Side,
    is_tame: bool,
) -> BitBuf {
    let cx = Context::new(*profile, sender);
    let hello = |version, little_endian, token: &str| {
        let mut hello = Hello::new(NetworkVersion(version), profile);
        (hello.little_endian, hello.encryption_token) =
            (little_endian, hello.encryption_token.map(|_| token.into()));
        Message::Hello(hello)
    };
    let body = match choice % 20 {
        _ if is_tame && choice < 192 => {
            Message::GameSpecific { subtype: choice, text: "hi".into() }
        }
        0 => Message::Join,
        1 => hello(1, 1, ""),
        2 if is_tame || choice < 220 => Message::Login(Login::new("?Name=Eve", profile)),
        2 => {
            let too_many: String = (0..=Url::MAX_OPTIONS).map(|key| format!("?{key:x}")).collect();
            Message::Login(Login::new(&too_many, profile))
        }
        3 => Message::Netspeed { rate: [0, 5000, i32::MAX][usize::from(choice / 20 % 3)] },
        4 => Message::Challenge { challenge: "0".into() },
        5 => Message::Welcome(Welcome::new("Map0", "")),
        6 => hello(2, 1, ""),
        7 => hello(1, 0, ""),
        8 => hello(1, 1, "t"),
        9 => Message::EncryptionAck,
        10 => Message::Raw { id: 99, body: BitBuf::new() },
        11 => Message::Failure { reason: "No.\x1b[2J".into() },
        12 => return BitBuf::from_vec(vec![if choice < 128 { 9 } else { 4 }, 17, 1]),
        13 => return BitBuf::from_vec(vec![4, 0, 0, 0, 0, 9, 9]),
        other => {
            let kind =
                MessageKind::ALL[usize::from(choice / 20 * 6 + other) % MessageKind::ALL.len()];
            generate::message_of_kind(&mut Unstructured::new(&[]), kind, &cx).body
        }
    };
    ControlMessage::new(body, profile).encode(&cx).unwrap_or_default()
}

impl World {
    fn inject(
        &mut self,
        End(victim, client): End,
        datagram: &Datagram<'_>,
        wrap: bool,
    ) -> Result<(), Broken> {
        let (cx, mut bytes) = (Context::new(self.profile(), victim.peer()), Vec::new());
        // A step can ask for what the dialect has no room for; then nothing is sent.
        let bytes = datagram
            .encode(&cx, &mut bytes)
            .ok()
            .and_then(|()| if wrap { Mask::seal(&bytes, &cx) } else { Some(bytes) });
        let address = self.players[self.player(client)].address;
        bytes.map_or(Ok(()), |bytes| {
            self.deliver(&Flight { sender: victim.peer(), address, bytes, origin: None })
        })
    }

    /// `nth` counts the packets of one step: later pieces continue the first.
    pub(super) fn forge(
        &mut self,
        victim: End,
        shape: Shape,
        offsets: (i8, i8),
        nth: u8,
    ) -> Result<(), Broken> {
        let profile = self.profile();
        let most_bits = (profile.max_packet() - 80) * 8;
        let payload = match channel_of(shape, &profile).0 {
            ChannelIndex::CONTROL => control_payload(shape.size, &profile, victim.0.peer(), false),
            _ => self.payload([40, 37, 0, 800, most_bits][usize::from(shape.size) % 5]),
        };
        if payload.len() <= most_bits {
            return self.forge_bunch(victim, shape, payload, offsets, nth);
        }
        // A message that no packet holds goes in well-formed reliable pieces.
        let last = (payload.len() - 1) / most_bits;
        payload.chunks(most_bits).enumerate().try_for_each(|(index, piece)| {
            let flags = 0x22 | u8::from(index > 0) << 6 | u8::from(index == last) << 7;
            self.forge_bunch(
                victim,
                Shape { flags, size: 1, ..shape },
                bits::copy(piece),
                (0, 0),
                0,
            )
        })
    }

    fn forge_bunch(
        &mut self,
        victim: End,
        shape: Shape,
        payload: BitBuf,
        (packet_off, reliable_off): (i8, i8),
        nth: u8,
    ) -> Result<(), Broken> {
        let (profile, flag) = (self.profile(), |bit: u8| shape.flags >> bit & 1 == 1);
        let (channel, kind) = channel_of(shape, &profile);
        let Some(model) = self.end_of(victim).and_then(|end| self.connection(end)) else {
            return Ok(());
        };

        let mut bunch = Bunch::new(channel, payload);
        (bunch.open, bunch.close, bunch.exports) =
            (!flag(1), flag(2).then_some(CloseReason::DESTROYED), flag(3));
        let number = model.next_reliable(channel)
            + i64::from(reliable_off)
            + i64::from(nth) * i64::from(reliable_off > 0);
        bunch.reliable = (!flag(0)).then(|| ChannelSeq::wrapping(number as u16, &profile));
        bunch.kind = (bunch.open || bunch.reliable.is_some()).then_some(kind);
        bunch.partial = flag(5).then(|| Partial::new(!flag(6) && nth == 0, flag(7)));
        bunch.partial.iter_mut().for_each(|partial| {
            partial.ends_custom_exports = profile.has_custom_exports() && shape.size > 220
        });

        let (oldest, newest) = model.ackable_by_peer();
        let acked = PacketSeq::wrapping(match packet_off {
            i8::MAX => newest + 1,
            i8::MIN => oldest - 1,
            _ => {
                if shape.channel < 128 {
                    newest
                } else {
                    oldest
                }
            }
        } as u16);
        let step = if packet_off == i8::MAX || packet_off == i8::MIN {
            1
        } else {
            1 + i64::from(packet_off)
        };
        let history =
            AckHistory::new(&[if shape.size.is_multiple_of(3) { 0xaaaa_aaaa } else { u32::MAX }])
                .unwrap_or_default();
        let (feedback, ack) = match profile.packet() {
            PacketFormat::P1 => (None, Some(Record::Ack(InlineAck::new(acked)))),
            PacketFormat::P2 => (
                Some(Feedback::new(
                    acked,
                    history,
                    PacketInfo::Rate { frame_time: FrameTime::Absent, incoming_kibps: 0 },
                )),
                None,
            ),
            _ => (Some(Feedback::new(acked, history, PacketInfo::Absent)), None),
        };
        let header =
            PacketHeader::new(PacketSeq::wrapping((model.last_in + step) as u16), feedback);
        let (packet, wrap) = (
            Packet::new(model.ids, header, ack.into_iter().chain([Record::Bunch(bunch)])),
            model.has_key && shape.size % 8 != 2,
        );
        self.inject(victim, &Datagram::Packet(packet), wrap)
    }

    pub(super) fn greet(
        &mut self,
        victim: End,
        step: u8,
        cookie: u8,
        fault: u8,
    ) -> Result<(), Broken> {
        let (profile, challenges) = (self.profile(), &self.model.challenges);
        let nth_latest = |nth: u8, len: usize| len.saturating_sub(1 + usize::from(nth));
        let mut ticket = challenges
            .get(nth_latest(cookie, challenges.len()))
            .map_or(Ticket::blank(&profile), |challenge| challenge.1);
        let owner = self
            .model
            .peers
            .get(nth_latest(u8::from(fault == 1), self.model.peers.len()))
            .map(|peer| &peer.connection);
        let mut original = owner.map(|owner| owner.cookie).unwrap_or_default();
        let own_ids = self.players[self.player(victim.1)]
            .model
            .session
            .as_ref()
            .and_then(|session| session.ids);
        let mut ids = Ids::wrapping(self.model.session, own_ids.map_or(0, Ids::client));
        let (mut versions, mut padding) =
            (profile.handshake().version().map(|version| (1, version)), 12);
        match fault {
            2 => ticket.secret_id ^= true,
            3 => ticket.cookie.0[19] ^= 1,
            4 => ticket.timestamp = Timestamp::new(ticket.timestamp.seconds() + 1.0, &profile),
            5 => original.0[0] ^= 1,
            6 => ids = Ids::wrapping(ids.session() + 1, ids.client()),
            7 => ids = Ids::wrapping(ids.session(), ids.client() + 1),
            8 => versions = versions.map(|_| (5, 5)),
            9 => versions = versions.map(|(_, version)| (1, version.max(2) - 1)),
            10 => padding = 7,
            11 => padding = 8,
            _ => {}
        }
        let mut packet = Handshake::new(match (victim.0, step % 7) {
            (Side::Server, 0..=2) => Step::Response(ticket),
            (Side::Server, 3 | 4) => Step::Initial(Ticket::blank(&profile)),
            (Side::Server, _) => Step::RestartResponse { ticket, original },
            (Side::Client, 0 | 1) => Step::Challenge(ticket),
            (Side::Client, 2 | 3) => Step::Ack(Ticket::accepted(original, &profile)),
            (Side::Client, 4 | 5) => Step::RestartRequest,
            (Side::Client, _) => Step::VersionUpgrade,
        });
        packet.restart |= step % 7 == 4 && profile.handshake().has_restart();
        packet.ids = profile.handshake().has_ids().then_some(ids);
        if let Some((oldest, version)) = versions {
            packet.header = Some(VersionHeader::new(
                oldest,
                version,
                NetworkVersion(2),
                Default::default(),
                &profile,
            ));
            packet.padding = BitBuf::from_vec(vec![0; padding]).into();
        }
        self.inject(victim, &Datagram::Handshake(packet), false)
    }
}
