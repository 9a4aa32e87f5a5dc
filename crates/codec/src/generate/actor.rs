use alloc::boxed::Box;

use arbitrary::Unstructured;

use super::{any, bits, net_guid, one_in, pick, string, within};
use crate::Context;
use crate::actor::{ActorStart, Exports, ObjectPath, ObjectRef, Opening};
use crate::bits::BitBuf;
use crate::primitive::NetGuid;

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

/// The start of an actor's bunch.
pub fn actor_start(u: &mut Unstructured<'_>, cx: &Context) -> ActorStart {
    let must_be_mapped =
        any::<bool>(u).then(|| (0..within(u, 0..=4_u8)).map(|_| net_guid(u, cx)).collect());
    let opening = (!one_in(u, 4)).then(|| {
        let actor = object(u, false, 16, cx);
        let archetype = (actor.is_spawned() && !one_in(u, 4)).then(|| object(u, false, 16, cx));
        let level =
            (archetype.is_some() && cx.profile.has_spawn_level()).then(|| object(u, false, 16, cx));
        Opening { actor, archetype, level }
    });
    let ends_early = opening
        .as_ref()
        .is_some_and(|opening| opening.actor.is_spawned() && opening.archetype.is_none());
    ActorStart {
        must_be_mapped,
        opening,
        rest: if ends_early { BitBuf::new() } else { bits(u, 200) },
    }
}
