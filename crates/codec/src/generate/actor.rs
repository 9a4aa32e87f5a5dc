use alloc::boxed::Box;
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::value::{quantized, rotator, vector};
use super::{any, bits, localized_text, name, net_guid, one_in, pick, sized, string, within};
use crate::actor::{
    ActorBunch, Block, ControllerRpc, Exports, FieldBound, FieldIndex, LocalPlayer, NetField,
    ObjectPath, ObjectRef, Opening, SpawnVector, Target, Transform,
};
use crate::bits::BitBuf;
use crate::primitive::{Guid, NetGuid};
use crate::url::TravelType;
use crate::{Context, Side};

/// An object with up to `outers` objects around it.
fn object(u: &mut Unstructured<'_>, exported: bool, outers: u8, cx: &Context) -> ObjectRef {
    let guid = if any(u) { net_guid(u, cx) } else { NetGuid(within(u, 0..=3)) };
    let allowed = if outers == 0 { !ObjectRef::HAS_PATH } else { u8::MAX };
    let flags = (guid.0 == 1 || (exported && guid.0 != 0))
        .then(|| pick(u, &[0, 1, 5, 7, 4, 6, 255]) & allowed);
    let path = flags.filter(|flags| flags & ObjectRef::HAS_PATH != 0).map(|flags| {
        let (outer, name) = (object(u, exported, outers - 1, cx), string(u, cx));
        Box::new(ObjectPath {
            outer,
            name,
            checksum: (flags & ObjectRef::HAS_CHECKSUM != 0).then(|| any(u)),
        })
    });
    ObjectRef { guid, flags, path }
}

/// A block of exports.
pub fn exports(u: &mut Unstructured<'_>, cx: &Context) -> Exports {
    let objects = (!one_in(u, 8))
        .then(|| (0..within(u, 0..=4_u8)).map(|_| object(u, true, 16, cx)).collect());
    Exports { objects, rest: bits(u, 100) }
}

/// A reference as parameters and properties have it.
pub fn object_ref(u: &mut Unstructured<'_>, cx: &Context) -> ObjectRef {
    object(u, false, 16, cx)
}

/// A reference to something, where id 0 has no meaning or another one.
fn some_object(u: &mut Unstructured<'_>, cx: &Context) -> ObjectRef {
    let object = object_ref(u, cx);
    if object.guid.0 == 0 { ObjectRef::new(NetGuid(2)) } else { object }
}

fn maybe<'a, T>(
    u: &mut Unstructured<'a>,
    value: impl FnOnce(&mut Unstructured<'a>) -> T,
) -> Option<T> {
    any::<bool>(u).then(|| value(u))
}

fn transform(u: &mut Unstructured<'_>, cx: &Context) -> Transform {
    let spawn_vector = |u: &mut Unstructured<'_>| {
        if cx.profile.has_plain_spawn_vectors() && one_in(u, 3) {
            SpawnVector::Plain(vector(u, cx))
        } else {
            SpawnVector::Quantized(quantized(u, cx))
        }
    };
    Transform {
        location: maybe(u, spawn_vector),
        rotation: maybe(u, rotator),
        scale: maybe(u, spawn_vector),
        velocity: maybe(u, spawn_vector),
    }
}

/// A content block of any kind that the sender has.
pub fn block(u: &mut Unstructured<'_>, cx: &Context) -> Block<'static> {
    let kinds = if cx.sender == Side::Server { 4 } else { 1_u8 };
    let target = match within(u, 0..=kinds) {
        0 => Target::Actor,
        1 => Target::Existing(some_object(u, cx)),
        2 => Target::Deleted(some_object(u, cx)),
        3 if cx.profile.has_subobject_destroy() => {
            Target::Destroyed { object: some_object(u, cx), reason: any(u) }
        }
        _ => Target::Created {
            object: some_object(u, cx),
            class: some_object(u, cx),
            outer: (cx.profile.has_subobject_outer() && any(u)).then(|| object_ref(u, cx)),
        },
    };
    let payload = if target.has_payload() { bits(u, 300) } else { BitBuf::new() };
    Block::new(target, any(u), payload)
}

/// A whole bunch of an actor channel.
pub fn actor_bunch(u: &mut Unstructured<'_>, cx: &Context) -> ActorBunch<'static> {
    let exports = one_in(u, 6).then(|| exports(u, cx).objects).flatten();
    let must_be_mapped =
        one_in(u, 4).then(|| (0..within(u, 0..=4_u8)).map(|_| net_guid(u, cx)).collect());
    let mut bunch = ActorBunch { exports, must_be_mapped, ..ActorBunch::default() };
    match within(u, 0..=7_u8) {
        0..=1 => {}
        2 => {
            let actor = Some(object_ref(u, cx)).filter(|actor| !actor.is_spawned());
            bunch.opening =
                Some(Opening { actor: actor.unwrap_or_default(), ..Opening::default() });
        }
        kind => {
            let actor = ObjectRef::new(NetGuid((net_guid(u, cx).0 & !1).max(2)));
            if kind == 3 {
                // A spawned actor goes without its archetype only where the bunch ends.
                let opening = Some(Opening { actor, archetype: None, level: None });
                return ActorBunch { opening, ..bunch };
            }
            let archetype = Some(object_ref(u, cx));
            let level = cx.profile.has_spawn_level().then(|| object_ref(u, cx));
            bunch.opening = Some(Opening { actor, archetype, level });
            bunch.transform = Some(transform(u, cx));
            bunch.player = maybe(u, |u| LocalPlayer {
                index: sized(u, 8) as u8,
                first_id: cx.profile.has_first_player_id().then(|| any(u)),
                second_id: cx.profile.has_second_player_id().then(|| any(u)),
            });
        }
    }
    bunch.blocks = (0..within(u, 0..=3_u8)).map(|_| block(u, cx)).collect();
    bunch
}

/// The bound of a class, and some of its fields.
pub fn net_fields(u: &mut Unstructured<'_>) -> (FieldBound, Vec<NetField<'static>>) {
    let bound = sized(u, 32) as u32;
    let field = |_| NetField {
        index: FieldIndex(within(u, 0..=bound.max(2) - 1)),
        bits: bits(u, 200).into(),
    };
    (FieldBound(bound), (0..bound % 4).map(field).collect())
}

/// A stock call on a player controller.
pub fn controller_rpc(u: &mut Unstructured<'_>, cx: &Context) -> ControllerRpc {
    let types = [TravelType::Absolute, TravelType::Partial, TravelType::Relative];
    match within(u, 0..=5_u8) {
        0 => ControllerRpc::ClientRestart { pawn: maybe(u, |u| object_ref(u, cx)) },
        1 => ControllerRpc::ServerAcknowledgePossession { pawn: maybe(u, |u| object_ref(u, cx)) },
        2 => ControllerRpc::ClientTravelInternal {
            url: maybe(u, |u| string(u, cx)),
            travel_type: maybe(u, |u| pick(u, &types)),
            seamless: any(u),
            map_guid: maybe(u, |u| Guid(any(u))),
        },
        3 => ControllerRpc::ServerNotifyLoadedWorld { world: maybe(u, |u| name(u, cx)) },
        4 => ControllerRpc::ClientWasKicked { reason: maybe(u, |u| localized_text(u, cx)) },
        _ => ControllerRpc::ClientReturnToMainMenuWithTextReason {
            reason: maybe(u, |u| localized_text(u, cx)),
        },
    }
}
