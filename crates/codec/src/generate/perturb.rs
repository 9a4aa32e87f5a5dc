//! Changes that take no care to keep a value valid.
//!
//! The other generators build only what encodes, so they never meet the checks by which a writer
//! refuses a value. After one of these changes, a value must either be refused or obey the first law.

use alloc::boxed::Box;

use arbitrary::Unstructured;

use super::primitive::bytes;
use super::{any, bits, name, pick, sized, string, within};
use crate::actor::{ActorStart, ObjectPath, ObjectRef};
use crate::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use crate::cookie::Cookie;
use crate::handshake::{Handshake, Step, Ticket, Timestamp};
use crate::packet::{FrameTime, InlineAck, Packet, PacketInfo, Record};
use crate::primitive::{Name, NetGuid, PlayerId, Subsystem};
use crate::{Context, Datagram};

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
    let ticket = Ticket { timestamp, ..Ticket::blank(&cx.profile) };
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
        PacketInfo::Clock { jitter_clock: sized(u, 12) as u16, frame_time },
    ];
    let ack = InlineAck { frame_time, ..InlineAck::new(packet.header.seq) };
    match (within(u, 0..=9_u8), &mut packet.header.feedback) {
        (0, _) => packet.terminator_gap = within(u, 0..=9),
        (1, _) => packet.header.extra_bits |= 1 << within(u, 0..=127_u8),
        (2, _) => packet.records.to_mut().push(Record::Ack(ack)),
        (3, Some(feedback)) => feedback.info = pick(u, &infos),
        _ => {
            let mut added = super::bunch(u, cx, 16);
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
        5 => bunch.partial = Some(Partial { ends_custom_exports: true, ..Partial::default() }),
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
        2 => PlayerId::Packed { subsystem, odd: any(u), bytes: bytes(u, len) },
        3 => PlayerId::Text { subsystem, spare: within(u, 0..=4), text: string(u, cx) },
        _ => PlayerId::Account { services: any(u), bytes: bytes(u, len) },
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

pub fn actor_start(u: &mut Unstructured<'_>, start: &mut ActorStart, cx: &Context) {
    let opening = start.opening.get_or_insert_default();
    match within(u, 0..=3_u8) {
        0 => object(u, &mut opening.actor, cx),
        1 => opening.archetype = any::<bool>(u).then(ObjectRef::default),
        2 => opening.level = any::<bool>(u).then(ObjectRef::default),
        _ => start.rest = bits(u, 24),
    }
}
