use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::primitive::bytes;
use super::{any, bits, name, one_in, pick, plausible_message, sized, within};
use crate::bits::CowBits;
use crate::bits::{BitBuf, mask};
use crate::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use crate::cookie::Cookie;
use crate::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use crate::message::Message;
use crate::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo, Record,
};
use crate::primitive::Name;
use crate::profile::PacketFormat;
use crate::{
    ChannelSeq, Context, Datagram, Framing, Ids, NetworkVersion, Opaque, PacketSeq,
    RuntimeFeatures, Side, size,
};

/// More than any record's header takes, with the names that [`name`] makes.
const RECORD_OVERHEAD_BITS: usize = 576;

/// A datagram of any kind that the dialect has.
pub fn datagram(u: &mut Unstructured<'_>, cx: &Context) -> Datagram<'static> {
    match within(u, 0..=7_u8) {
        1 | 2 => Datagram::Handshake(handshake(u, cx)),
        _ if cx.profile.is_opaque() => Datagram::Opaque(opaque(u, cx)),
        3 if cx.profile.handler_bits() > 0 => Datagram::Opaque(opaque(u, cx)),
        _ => Datagram::Packet(packet(u, cx)),
    }
}

pub(super) fn ids(u: &mut Unstructured<'_>, cx: &Context) -> Option<Ids> {
    cx.profile.handshake().has_ids().then(|| Ids::wrapping(any(u), any(u)))
}

pub(super) fn framing(u: &mut Unstructured<'_>, cx: &Context) -> Framing<'static> {
    let prefix = bytes(u, cx.profile.prefix_len(cx.sender));
    let suffix = bytes(u, cx.profile.suffix_len(cx.sender));
    Framing::new(&prefix, &suffix)
}

fn opaque(u: &mut Unstructured<'_>, cx: &Context) -> Opaque<'static> {
    let ids = ids(u, cx);
    let mut body = bits(u, 1600);
    if cx.profile.is_opaque() {
        let prefix = size::prefix_bits(&cx.profile);
        body.resize((prefix + body.len()).next_multiple_of(8) - prefix, false);
    } else {
        let flags = cx.profile.handler_bits() as usize;
        body.resize(body.len().max(flags), false);
        body.set(within(u, 0..=flags - 1), true);
    }
    Opaque { framing: framing(u, cx), ..Opaque::new(ids, body) }
}

fn ticket(u: &mut Unstructured<'_>, cx: &Context) -> Ticket {
    let timestamp = match (within(u, 0..=3_u8), cx.profile.handshake().has_double_timestamp()) {
        (0 | 1, _) => {
            Timestamp::new(pick(u, &[0.0, -1.0, 1.5, -0.0, f64::INFINITY, f64::NAN]), &cx.profile)
        }
        (_, true) => Timestamp::F64(any(u)),
        (_, false) => Timestamp::F32(any(u)),
    };
    Ticket { secret_id: any(u), timestamp, cookie: Cookie(any(u)) }
}

/// A handshake packet.
pub fn handshake(u: &mut Unstructured<'_>, cx: &Context) -> Handshake<'static> {
    let format = cx.profile.handshake();
    let choice = within(u, 0..=6_u8);
    let ticket = ticket(u, cx);
    let step = match (choice, format.version().is_some()) {
        (0, true) => Step::Initial(ticket),
        (1, true) => Step::Challenge(ticket),
        (2, true) => Step::Response(ticket),
        (3, true) => Step::Ack(ticket),
        (4, _) if format.has_restart() => Step::RestartRequest,
        (5, _) if format.has_restart() => {
            Step::RestartResponse { ticket, original: Cookie(any(u)) }
        }
        (_, true) => Step::VersionUpgrade,
        (_, false) => Step::implied(ticket, cx.sender),
    };
    let mut handshake = Handshake::new(step);
    handshake.ids = ids(u, cx);
    handshake.restart |= format.has_restart() && any(u);
    if let Some(stock) = format.version() {
        let version = if one_in(u, 3) { pick(u, &[1, 2, 3, 4, 5, 255]) } else { stock };
        let header = VersionHeader::new(
            any(u),
            version,
            NetworkVersion(any(u)),
            RuntimeFeatures(any(u)),
            &cx.profile,
        );
        handshake.header = Some(VersionHeader { send_count: any(u), ..header });
        handshake.restart = any(u);
        let stock_len = within(u, 8..=16);
        handshake.padding = CowBits::from(if one_in(u, 3) {
            bits(u, 800)
        } else {
            BitBuf::from_vec(bytes(u, stock_len))
        });
    }
    handshake.framing = framing(u, cx);
    handshake
}

fn frame_time(u: &mut Unstructured<'_>, cx: &Context) -> FrameTime {
    match (any(u), cx.sender) {
        (false, _) => FrameTime::Absent,
        (true, Side::Client) => FrameTime::Requested,
        (true, Side::Server) => FrameTime::Millis(any(u)),
    }
}

fn header(u: &mut Unstructured<'_>, cx: &Context) -> PacketHeader {
    let info = match cx.profile.packet() {
        PacketFormat::P1 => None,
        PacketFormat::P2 => {
            Some(PacketInfo::Rate { frame_time: frame_time(u, cx), incoming_kibps: any(u) })
        }
        PacketFormat::P3 if any(u) => Some(PacketInfo::Clock {
            jitter_clock: within(u, 0..=1023),
            frame_time: frame_time(u, cx),
        }),
        PacketFormat::P3 => Some(PacketInfo::Absent),
    };
    let feedback = info.map(|info| {
        let words: Vec<u32> = (0..pick(u, &[1, 1, 1, 2, 3, 7, 8])).map(|_| any(u)).collect();
        Feedback::new(
            PacketSeq::wrapping(any(u)),
            AckHistory::new(&words).unwrap_or_default(),
            info,
        )
    });
    let extra_bits = within(u, 0..=u128::MAX.unbounded_shr(128 - cx.profile.header_bits()));
    PacketHeader { seq: PacketSeq::wrapping(any(u)), feedback, extra_bits }
}

/// A data packet of at most the profile's `max-packet`. It does not encode under `payload=opaque`.
pub fn packet(u: &mut Unstructured<'_>, cx: &Context) -> Packet<'static> {
    let mut packet = Packet::from_parts(ids(u, cx), header(u, cx), []);
    packet.framing = framing(u, cx);
    let framing_bytes = packet.framing.prefix().len() + packet.framing.suffix().len();
    let mut room = cx.profile.max_packet().min(cx.limits.datagram_bytes as usize) * 8;
    room = room.saturating_sub(size::max_packet_overhead_bits(&cx.profile) + framing_bytes * 8);
    for _ in 0..within(u, 0..=6_u8) {
        let Some(payload_room) = room.checked_sub(RECORD_OVERHEAD_BITS) else { break };
        room = payload_room;
        let record = if cx.profile.packet().has_inline_acks() && any(u) {
            let seq = PacketSeq::wrapping(any(u));
            let incoming_kibps = sized(u, 32) as u32;
            Record::Ack(InlineAck { seq, frame_time: frame_time(u, cx), incoming_kibps })
        } else {
            let bunch = bunch(u, cx, room);
            room -= bunch.payload.len();
            Record::Bunch(bunch)
        };
        packet.records.to_mut().push(record);
    }
    packet.terminator_gap = if one_in(u, 8) { within(u, 1..=7) } else { 0 };
    packet
}

fn channel_kind(u: &mut Unstructured<'_>, cx: &Context) -> ChannelKind<'static> {
    match within(u, 0..=3_u8) {
        0 => ChannelKind::Control,
        1 => ChannelKind::Actor,
        2 => ChannelKind::Voice,
        _ if !cx.profile.has_channel_names() => ChannelKind::Type(pick(u, &[0, 3, 5, 6, 7])),
        _ => match name(u, cx) {
            Name::Hardcoded(102 | 255 | 256) => ChannelKind::DATA_STREAM,
            other => ChannelKind::Name(other),
        },
    }
}

/// A bunch with a payload of up to `most` bits. One in four is a control bunch with a plausible
/// message, and the others have any flags and any bits.
pub fn bunch(u: &mut Unstructured<'_>, cx: &Context, most: usize) -> Bunch<'static> {
    let most = most.min(cx.profile.max_packet() * 8 - 1);
    let control = one_in(u, 4).then(|| control_bunch(u, cx, most)).flatten();
    control.unwrap_or_else(|| any_bunch(u, cx, most))
}

/// A whole control bunch as an engine sends it; `None` if the message is over `most` bits.
fn control_bunch(u: &mut Unstructured<'_>, cx: &Context, most: usize) -> Option<Bunch<'static>> {
    let message = plausible_message(u, cx);
    let payload = message.encode(cx).ok().filter(|payload| payload.len() <= most)?;
    let bunch = Bunch::control(ChannelSeq::wrapping(any(u), &cx.profile), payload);
    Some(Bunch { open: matches!(message.body, Message::Hello(_)), ..bunch })
}

fn any_bunch(u: &mut Unstructured<'_>, cx: &Context, most: usize) -> Bunch<'static> {
    let profile = &cx.profile;
    let flags: u16 = any(u);
    let flag = |place: u32| flags >> place & 1 == 1;
    let open = flag(0);
    let closes = flag(1) && flag(2);
    let reliable = flag(3);
    let channel = match within(u, 0..=2_u8) {
        0 => within(u, 0..=3),
        1 if profile.has_packed_channel_index() => sized(u, 32) as u32,
        _ => within(u, 0..=10_239),
    };
    Bunch {
        channel: ChannelIndex(channel),
        open,
        close: closes.then(|| CloseReason(within(u, 0..=(CloseReason::bound(profile) - 1) as u8))),
        idle_control: !open && !closes && flag(4) && flag(5),
        paused: flag(6),
        reliable: reliable.then(|| ChannelSeq::wrapping(any(u), profile)),
        extra_flags: within(u, 0..=mask(profile.bunch_bits()) as u8),
        exports: flag(7),
        must_be_mapped: flag(8),
        partial: flag(9).then(|| Partial {
            first: flag(10),
            ends_custom_exports: flag(11) && profile.has_custom_exports(),
            last: flag(12),
        }),
        kind: (reliable || open).then(|| channel_kind(u, cx)),
        payload: CowBits::from(bits(u, most)),
    }
}
