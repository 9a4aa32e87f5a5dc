//! The start of a bunch: the ids that must be mapped, and which actor the channel is for.

use alloc::vec::Vec;

use nom::{Parser, combinator::cond};

use super::ObjectRef;
use super::object::Form;
use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{NetGuid, Wire, take_bits, write_uint};
use crate::{Context, EncodeError, EncodeFault, Layer, Parsed, Profile};

const L: Layer = Layer::Actor;

/// Which actor a channel is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Opening {
    /// The actor.
    pub actor: ObjectRef,
    /// What it is made from, such as `Default__Pawn`: for a spawned actor, unless the bunch ends first.
    pub archetype: Option<ObjectRef>,
    /// Where it is; with an archetype, from 4.20.
    pub level: Option<ObjectRef>,
}

impl Opening {
    /// The opening of a static actor, which is part of the map. Its id is odd.
    pub const fn placed(actor: NetGuid) -> Self {
        Self { actor: ObjectRef::new(actor), archetype: None, level: None }
    }

    /// The opening of a spawned actor, whose id is even. `level` is left out if the dialect has no
    /// place for it; id 0 means the persistent level.
    pub fn spawned(actor: NetGuid, archetype: NetGuid, level: NetGuid, profile: &Profile) -> Self {
        Self {
            actor: actor.into(),
            archetype: Some(archetype.into()),
            level: profile.has_spawn_level().then(|| level.into()),
        }
    }

    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        let object = |name| move |i| ObjectRef::parse(s, name, Form::InPayload, i);
        let (i, actor) = object("actor")(input)?;
        let has_archetype = actor.is_spawned() && !i.is_empty();
        let (i, archetype) = cond(has_archetype, object("archetype")).parse(i)?;
        let has_level = has_archetype && s.cx.profile.has_spawn_level();
        let (i, level) = cond(has_level, object("level")).parse(i)?;
        Ok((i, Self { actor, archetype, level }))
    }

    /// Writes the opening. `ends_bunch` says that no bit will follow it.
    pub(super) fn write(
        &self,
        ends_bunch: bool,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        let reads_back = match self.archetype {
            Some(_) => self.actor.is_spawned(),
            None => !self.actor.is_spawned() || ends_bunch,
        };
        L.put("archetype", ensure(reads_back, EncodeFault::Ambiguous))?;
        let has_level = self.archetype.is_some() && cx.profile.has_spawn_level();
        let level = L.optional("level", has_level, self.level.as_ref())?;
        let mut objects = [&self.actor].into_iter().chain(&self.archetype).chain(level);
        objects.try_for_each(|object| object.write_as(Form::InPayload, out, cx))
    }
}

/// Reads the ids that must be mapped.
pub(super) fn parse_guids<'a>(
    s: Scope<'_, impl Tracer>,
    input: Cursor<'a>,
) -> Parsed<'a, Vec<NetGuid>> {
    let checked_count = |i| {
        let (i, len) = u16::read(i, s.cx)?;
        take_bits(i, u64::from(len) * 8).map(|_| (i, len))
    };
    let (i, len) = s.field("guid count", checked_count)(input)?;
    nom::multi::count(s.read("guid"), len.into()).parse(i)
}

pub(super) fn write_guids(
    guids: &[NetGuid],
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    L.put("guid count", write_uint(out, guids.len() as u64, 16))?;
    L.put("guid", guids.iter().try_for_each(|guid| guid.write(out, cx)))
}
