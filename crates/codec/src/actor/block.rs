//! Content blocks: a header that names the actor or one of its sub-objects, and a payload.

use nom::{Parser, combinator::cond};

use super::object::Form;
use super::{FieldBound, NetField, NetFields, ObjectRef, collect_bits};
use crate::bits::{CowBits, Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::{Scope, Tracer};
use crate::primitive::{Wire, packed, take_bits, write_packed};
use crate::{Context, DecodeFault, EncodeError, EncodeFault, Layer, Parsed, Side};

const L: Layer = Layer::Block;

/// The object that a content block is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Target {
    /// The channel's actor.
    Actor,
    /// A sub-object that the receiver already has. A client sends no other kind.
    Existing(ObjectRef),
    /// A sub-object that the receiver creates, unless an earlier block has made it do so.
    Created {
        /// The sub-object.
        object: ObjectRef,
        /// Its class, which is never id 0.
        class: ObjectRef,
        /// The object that holds it, if that is not the actor; from `net-version` 18.
        outer: Option<ObjectRef>,
    },
    /// A sub-object that is gone, shown by the class id 0. The block has no payload.
    Deleted(ObjectRef),
    /// A sub-object that is gone, from `net-version` 30. The block has no payload.
    Destroyed {
        /// The sub-object.
        object: ObjectRef,
        /// The engine's code for why.
        reason: u8,
    },
}

impl Target {
    /// The sub-object; `None` for the actor.
    pub const fn subobject(&self) -> Option<&ObjectRef> {
        match self {
            Self::Actor => None,
            Self::Existing(object)
            | Self::Deleted(object)
            | Self::Created { object, .. }
            | Self::Destroyed { object, .. } => Some(object),
        }
    }

    /// Whether a length and a payload follow the header.
    pub const fn has_payload(&self) -> bool {
        !matches!(self, Self::Deleted(_) | Self::Destroyed { .. })
    }

    fn parse<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        let reference = |name| move |i| ObjectRef::parse(s, name, Form::InPayload, i);
        let (start, is_actor) = s.flag("is the actor")(input)?;
        if is_actor {
            return Ok((start, Self::Actor));
        }
        let (i, object) = reference("sub-object")(start)?;
        // Without this check any run of zeros would pass for a list of deletions.
        if object.guid.0 == 0 {
            return Err(s.error("sub-object", start, DecodeFault::Undefined(0)));
        }
        let (i, is_named) = cond(s.cx.sender == Side::Server, s.flag("stably named")).parse(i)?;
        if is_named != Some(false) {
            return Ok((i, Self::Existing(object)));
        }
        let (i, destroy) =
            cond(s.cx.profile.has_subobject_destroy(), s.flag("destroy")).parse(i)?;
        if destroy == Some(true) {
            let (i, reason) = s.read("reason")(i)?;
            return Ok((i, Self::Destroyed { object, reason }));
        }
        let (i, class) = reference("class")(i)?;
        if class.guid.0 == 0 {
            return Ok((i, Self::Deleted(object)));
        }
        let has_outer_flag = s.cx.profile.has_subobject_outer();
        let (i, in_actor) = cond(has_outer_flag, s.flag("actor is the outer")).parse(i)?;
        let (i, outer) = cond(in_actor == Some(false), reference("outer")).parse(i)?;
        Ok((i, Self::Created { object, class, outer }))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        out.flag(*self == Self::Actor);
        let Some(object) = self.subobject() else { return Ok(()) };
        L.put("sub-object", ensure(object.guid.0 != 0, EncodeFault::Missing))?;
        L.put("sub-object", object.write(out, cx))?;

        let is_existing = matches!(self, Self::Existing(_));
        if cx.sender == Side::Client {
            return L.put("stably named", ensure(is_existing, EncodeFault::NotInDialect));
        }
        out.flag(is_existing);
        if !is_existing && cx.profile.has_subobject_destroy() {
            out.flag(matches!(self, Self::Destroyed { .. }));
        }
        match self {
            Self::Actor | Self::Existing(_) => Ok(()),
            Self::Deleted(_) => L.put("class", ObjectRef::default().write(out, cx)),
            Self::Destroyed { reason, .. } => {
                let in_dialect = cx.profile.has_subobject_destroy();
                L.put("destroy", ensure(in_dialect, EncodeFault::NotInDialect))?;
                L.put("reason", reason.write(out, cx))
            }
            Self::Created { class, outer, .. } => {
                L.put("class", ensure(class.guid.0 != 0, EncodeFault::Ambiguous))?;
                L.put("class", class.write(out, cx))?;
                if !cx.profile.has_subobject_outer() {
                    return L.put("outer", ensure(outer.is_none(), EncodeFault::NotInDialect));
                }
                out.flag(outer.is_none());
                outer.iter().try_for_each(|outer| L.put("outer", outer.write(out, cx)))
            }
        }
    }
}

/// The properties and RPCs of one object, within a bunch.
#[doc(alias = "content block")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Block<'a> {
    /// Whether the payload starts with properties, for a [`PropertyReader`](super::PropertyReader).
    pub has_properties: bool,
    /// The object.
    pub target: Target,
    /// Any properties, then fields. An empty one only announces a sub-object.
    pub payload: CowBits<'a>,
}

impl<'a> Block<'a> {
    /// A block with this payload.
    pub fn new(target: Target, has_properties: bool, payload: impl Into<CowBits<'a>>) -> Self {
        Self { has_properties, target, payload: payload.into() }
    }

    /// A block of these fields and no properties, for an object whose class has this bound.
    pub fn of_fields(
        target: Target,
        fields: &[NetField<'_>],
        bound: FieldBound,
    ) -> Result<Self, EncodeError> {
        let payload =
            collect_bits(|out| fields.iter().try_for_each(|field| field.write(out, bound)))?;
        Ok(Self::new(target, false, payload))
    }

    /// The fields; `None` if properties stand before them. Only a
    /// [`PropertyReader`](super::PropertyReader) can find where those end.
    pub fn fields(&self, bound: FieldBound) -> Option<NetFields<'_>> {
        (!self.has_properties).then(|| NetFields::new(self.payload.cursor(), bound))
    }

    /// This block, borrowing nothing.
    pub fn into_owned(self) -> Block<'static> {
        Block::new(self.target, self.has_properties, self.payload.into_owned())
    }

    pub(super) fn parse(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, has_properties) = s.flag("has properties")(input)?;
        let (i, target) = Target::parse(s, i)?;
        if !target.has_payload() {
            return Ok((i, Self::new(target, has_properties, CowBits::default())));
        }
        let (i, payload) = parse_payload(s, i)?;
        Ok((i, Self::new(target, has_properties, payload)))
    }

    /// Writes the block without allocating, for a sender that builds a bunch in its own buffer.
    pub fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        out.flag(self.has_properties);
        self.target.write(out, cx)?;
        if self.target.has_payload() {
            L.put("payload length", write_sized(self.payload.cursor(), out))
        } else {
            L.put("payload", ensure(self.payload.is_empty(), EncodeFault::NotInDialect))
        }
    }
}

/// A packed length, and that many bits.
pub(super) fn sized(input: Cursor<'_>) -> Parsed<'_, Cursor<'_>> {
    let (i, len) = packed(32)(input)?;
    take_bits(i, len)
}

/// As [`sized`], reported as two fields.
fn parse_payload<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Cursor<'a>> {
    let checked_length = |i| {
        let (i, len) = packed(32)(i)?;
        take_bits(i, len).map(|_| (i, len))
    };
    let (i, len) = s.field("payload length", checked_length)(input)?;
    s.field("payload", |i| take_bits(i, len))(i)
}

pub(super) fn write_sized(bits: Cursor<'_>, out: &mut Writer<'_>) -> Result<(), EncodeFault> {
    at_most(bits.len() as u64, u32::MAX.into())?;
    write_packed(out, bits.len() as u64);
    out.copy(bits);
    Ok(())
}
