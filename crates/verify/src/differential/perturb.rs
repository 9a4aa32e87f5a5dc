//! Changes that take no care to keep a value valid.
//!
//! The generators build only what encodes, so they never meet the checks by which a writer
//! refuses a value. After one of these changes, a value must either be refused or obey the first law.

use arbitrary::Unstructured;
use uewire_codec::actor::{ActorBunch, Block, LocalPlayer, ObjectPath, ObjectRef, Opening, Target};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_codec::cookie::Cookie;
use uewire_codec::generate::{self, bits, name, string};
use uewire_codec::handshake::{Handshake, Step, Ticket, Timestamp};
use uewire_codec::packet::{FrameTime, InlineAck, Packet, PacketInfo, Record};
use uewire_codec::primitive::{Name, NetGuid, PlayerId, Subsystem};
use uewire_codec::{Context, Datagram};

use super::choices::{any, pick, within};

/// A number of up to `width` bits, each length as likely as any other.
fn sized(u: &mut Unstructured<'_>, width: u8) -> u16 {
    let most = (1 << within(u, 0..=width)) - 1;
    within(u, 0..=most)
}

pub fn datagram(u: &mut Unstructured<'_>, datagram: &mut Datagram<'static>, cx: &Context) {
    match datagram {
        Datagram::Handshake(it) => handshake(u, it, cx),
        Datagram::Packet(it) => packet(u, it, cx),
        Datagram::Opaque(it) => it.bits = bits(u, 24).into(),
    }
}

fn handshake(u: &mut Unstructured<'_>, handshake: &mut Handshake<'static>, cx: &Context) {
    let seconds = pick(u, &[0.0, -0.0, 1.5, -1.0, f64::NAN]);
    let timestamp = pick(u, &[Timestamp::F32(seconds as f32), Timestamp::F64(seconds)]);
    let mut ticket = Ticket::blank(&cx.profile);
    ticket.timestamp = timestamp;
    let steps = [
        Step::Initial(ticket),
        Step::Challenge(ticket),
        Step::Response(ticket),
        Step::Ack(ticket),
        Step::RestartRequest,
        Step::RestartResponse { ticket, original: Cookie::default() },
        Step::VersionUpgrade,
    ];
    match (within(u, 0..=4_u8), &mut handshake.header) {
        (0, _) => handshake.restart ^= true,
        (1, _) => handshake.padding = bits(u, 200).into(),
        (2, Some(header)) => header.version = within(u, 0..=2),
        _ => handshake.step = pick(u, &steps),
    }
}

fn packet(u: &mut Unstructured<'_>, packet: &mut Packet<'static>, cx: &Context) {
    let frame_time = pick(u, &[FrameTime::Absent, FrameTime::Requested, FrameTime::Millis(9)]);
    let infos = [
        PacketInfo::Absent,
        PacketInfo::Rate { frame_time, incoming_kibps: 1 },
        PacketInfo::Clock { jitter_clock: sized(u, 12), frame_time },
    ];
    let mut ack = InlineAck::new(packet.header.seq);
    ack.frame_time = frame_time;
    match (within(u, 0..=9_u8), &mut packet.header.feedback) {
        (0, _) => packet.terminator_gap = within(u, 0..=9),
        (1, _) => packet.header.extra_bits |= 1 << within(u, 0..=127_u8),
        (2, _) => packet.records.to_mut().push(Record::Ack(ack)),
        (3, Some(feedback)) => feedback.info = pick(u, &infos),
        _ => {
            let mut added = generate::bunch(u, cx, 16);
            bunch(u, &mut added, cx);
            packet.records.to_mut().push(Record::Bunch(added));
        }
    }
}

fn bunch(u: &mut Unstructured<'_>, bunch: &mut Bunch<'static>, cx: &Context) {
    match within(u, 0..=9_u8) {
        0 => bunch.idle_control ^= true,
        1 => bunch.open ^= true,
        2 => bunch.close = Some(CloseReason(sized(u, 8) as u8)),
        3 => bunch.channel = ChannelIndex(pick(u, &[10_239, 10_240, 16_384, u32::MAX])),
        4 => bunch.extra_flags = sized(u, 8) as u8,
        5 => bunch.partial.insert(Partial::default()).ends_custom_exports = true,
        6 => bunch.payload = bits(u, cx.profile.max_packet() * 8).into(),
        7 => bunch.kind = Some(ChannelKind::Type(within(u, 0..=8))),
        8 => bunch.kind = Some(ChannelKind::Name(Name::Hardcoded(pick(u, &[102, 255, 256])))),
        _ => bunch.kind = any::<bool>(u).then(|| ChannelKind::Name(name(u, cx))),
    }
}

/// A player id of any form, with any value in each field.
pub fn player_id(u: &mut Unstructured<'_>, cx: &Context) -> PlayerId {
    let subsystem = Subsystem::Number(pick(u, &[0, 30, 31, 32]));
    let len = pick(u, &[0, 1, 255, 256]);
    match within(u, 0..=4_u8) {
        0 => {
            PlayerId::Sized { size: within(u, -1..=1), text: any::<bool>(u).then(|| string(u, cx)) }
        }
        1 => PlayerId::Empty { spare: sized(u, 8) as u8 },
        2 => PlayerId::Packed { subsystem, odd: any(u), bytes: vec![any(u); len] },
        3 => PlayerId::Text { subsystem, spare: within(u, 0..=4), text: string(u, cx) },
        _ => PlayerId::Account { services: any(u), bytes: vec![any(u); len] },
    }
}

pub fn object(u: &mut Unstructured<'_>, object: &mut ObjectRef, cx: &Context) {
    match within(u, 0..=3_u8) {
        0 => object.guid = NetGuid(pick(u, &[0, 1, 2, 3, 1 << 32])),
        1 => object.flags = any(u),
        2 => object.path = None,
        _ => {
            for _ in 0..pick(u, &[1, 16, 17]) {
                let outer = core::mem::take(object);
                let path = ObjectPath { outer, name: string(u, cx), checksum: None };
                let flags = Some(ObjectRef::HAS_PATH);
                *object = ObjectRef { guid: NetGuid(1), flags, path: Some(Box::new(path)) };
            }
        }
    }
}

pub fn actor_bunch(u: &mut Unstructured<'_>, bunch: &mut ActorBunch<'_>, cx: &Context) {
    let small_id = |u: &mut Unstructured<'_>| ObjectRef::new(NetGuid(within(u, 0..=3)));
    let target = match within(u, 0..=7_u8) {
        0 => return bunch.transform = generate::actor_bunch(u, cx).transform,
        1 => {
            let player = bunch.player.insert(LocalPlayer::main(&cx.profile));
            return (player.index, player.first_id, player.second_id) = any(u);
        }
        2 => {
            let mut opening = Opening::placed(small_id(u).guid);
            if any(u) {
                object(u, &mut opening.actor, cx);
            }
            opening.archetype = maybe(u, small_id);
            opening.level = maybe(u, small_id);
            return bunch.opening = maybe(u, |_| opening);
        }
        3 => Target::Existing(small_id(u)),
        4 => Target::Deleted(small_id(u)),
        5 => Target::Destroyed { object: small_id(u), reason: any(u) },
        _ => Target::Created { object: small_id(u), class: small_id(u), outer: maybe(u, small_id) },
    };
    bunch.blocks.push(Block::new(target, any(u), bits(u, 2)));
}

fn maybe<'a, T>(
    u: &mut Unstructured<'a>,
    value: impl FnOnce(&mut Unstructured<'a>) -> T,
) -> Option<T> {
    any::<bool>(u).then(|| value(u))
}
