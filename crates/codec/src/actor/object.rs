//! Object references, and the exports that give objects their ids.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::fmt;

use nom::{Input, Parser, combinator::cond};

use super::collect_bits;
use crate::bits::{self, BitBuf, Bits, CowBits, Cursor, Writer};
use crate::error::at_most;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{NetGuid, NetString, Wire, count, write_count};
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Field, Layer, Parsed};

const L: Layer = Layer::Actor;
/// The most objects in one chain of outers, the last of which has no path.
const MAX_DEPTH: u32 = 17;

/// Where an object lives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ObjectPath {
    /// The object that holds it; id 0 for a package.
    pub outer: ObjectRef,
    /// A package's path, or one object's name.
    pub name: NetString,
    /// Present exactly when the flags have [`ObjectRef::HAS_CHECKSUM`].
    pub checksum: Option<u32>,
}

/// An object by its id, and perhaps by its path.
///
/// As a [`Wire`] type it has the form that parameters and properties use, not that of an export.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ObjectRef {
    /// 0 is none, 1 is not yet assigned, other odd ids are static, and even ones are spawned.
    pub guid: NetGuid,
    /// Present for id 1, and among exports for every id but 0.
    pub flags: Option<u8>,
    /// Present exactly when the flags have [`HAS_PATH`](Self::HAS_PATH).
    pub path: Option<Box<ObjectPath>>,
}

/// The two forms of a reference, which differ in the ids that are followed by flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    InPayload,
    Exported,
}

impl Form {
    fn has_flags(self, guid: NetGuid) -> bool {
        guid.0 == 1 || (self == Self::Exported && guid.0 != 0)
    }
}

impl ObjectRef {
    /// The flag that a path follows.
    pub const HAS_PATH: u8 = 1;
    /// The flag that the receiver must not load the object, but wait until its map brings it.
    pub const NO_LOAD: u8 = 2;
    /// The flag that the path ends in a checksum.
    pub const HAS_CHECKSUM: u8 = 4;

    /// A reference by id alone, for a payload.
    pub const fn new(guid: NetGuid) -> Self {
        Self { guid, flags: if guid.0 == 1 { Some(0) } else { None }, path: None }
    }

    /// An export that gives the id `guid` to the object `name` inside `outer`.
    pub fn with_path(guid: NetGuid, outer: Self, name: &str) -> Self {
        let path = ObjectPath { outer, name: name.into(), checksum: None };
        Self { guid, flags: Some(Self::HAS_PATH), path: Some(Box::new(path)) }
    }

    /// Whether the object was spawned at run time.
    pub const fn is_spawned(&self) -> bool {
        self.guid.0 != 0 && self.guid.0.is_multiple_of(2)
    }

    /// Reads a reference whose id is the field `name`.
    pub(super) fn parse<'a>(
        s: Scope<'_, impl Tracer>,
        name: &'static str,
        form: Form,
        input: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        Self::parse_at_depth(s, name, form, 1, input)
    }

    fn parse_at_depth<'a>(
        s: Scope<'_, impl Tracer>,
        name: &'static str,
        form: Form,
        depth: u32,
        input: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        if depth > MAX_DEPTH {
            let fault = DecodeFault::TooLarge { value: depth.into(), limit: MAX_DEPTH };
            return Err(s.error(name, input, fault));
        }
        let (i, guid) = s.read(name)(input)?;
        let (i, flags) = cond(form.has_flags(guid), s.read::<u8>("flags")).parse(i)?;
        let has = |flag: u8| flags.is_some_and(|flags| flags & flag != 0);
        if !has(Self::HAS_PATH) {
            return Ok((i, Self { guid, flags, path: None }));
        }
        let (i, outer) = Self::parse_at_depth(s, "outer", form, depth + 1, i)?;
        let (i, name) = s.field("name", |i| NetString::read_owned(i, s.cx))(i)?;
        let (i, checksum) = cond(has(Self::HAS_CHECKSUM), s.read("checksum")).parse(i)?;
        Ok((i, Self { guid, flags, path: Some(Box::new(ObjectPath { outer, name, checksum })) }))
    }

    pub(super) fn write_as(
        &self,
        form: Form,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        self.write_at_depth(form, 1, out, cx)
    }

    fn write_at_depth(
        &self,
        form: Form,
        depth: u32,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        L.put("outer", at_most(depth.into(), MAX_DEPTH.into()))?;
        L.put("guid", self.guid.write(out, cx))?;
        if let Some(flags) = L.optional("flags", form.has_flags(self.guid), self.flags)? {
            flags.write(out, cx)?;
        }
        let has = |flag: u8| self.flags.is_some_and(|flags| flags & flag != 0);
        if let Some(path) = L.optional("path", has(Self::HAS_PATH), self.path.as_deref())? {
            path.outer.write_at_depth(form, depth + 1, out, cx)?;
            L.put("name", path.name.write(out, cx))?;
            if let Some(sum) = L.optional("checksum", has(Self::HAS_CHECKSUM), path.checksum)? {
                sum.write(out, cx)?;
            }
        }
        Ok(())
    }
}

impl From<NetGuid> for ObjectRef {
    fn from(guid: NetGuid) -> Self {
        Self::new(guid)
    }
}

impl<'a> Wire<'a> for ObjectRef {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        Self::parse(Scope::new(cx, (), Layer::Primitive), "value", Form::InPayload, input)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.write_as(Form::InPayload, out, cx).map_err(|error| error.fault)
    }
}

/// The id, then the object's own name if the reference has one, quoted and escaped.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => write!(f, "{} {}", self.guid, path.name),
            None => self.guid.fmt(f),
        }
    }
}

/// A block of the package map's exports, which gives objects their ids.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Exports {
    /// The objects; `None` for the other kind of block, the field layouts that replays use.
    pub objects: Option<Vec<ObjectRef>>,
    /// What follows: those layouts, or the payload of a bunch that was not split.
    #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bits"))]
    pub rest: BitBuf,
}

impl fmt::Debug for Exports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exports")
            .field("objects", &self.objects)
            .field("rest", &CowBits::from(&self.rest))
            .finish()
    }
}

impl Exports {
    /// A block that exports these objects.
    pub fn new(objects: Vec<ObjectRef>) -> Self {
        Self { objects: Some(objects), rest: BitBuf::new() }
    }

    /// Reads an export piece, or the payload of an unsplit bunch that has exports.
    pub fn decode(bits: &Bits, cx: &Context) -> Result<Self, DecodeError> {
        Self::read(Scope::new(cx, (), L), bits)
    }

    /// As [`decode`](Self::decode), and tells `visit` of each field, up to the error if there is one.
    pub fn dissect(
        bits: &Bits,
        cx: &Context,
        visit: impl FnMut(Field<'_>),
    ) -> Result<Self, DecodeError> {
        Self::read(Scope::new(cx, &RefCell::new(visit), L), bits)
    }

    fn read(s: Scope<'_, impl Tracer>, bits: &Bits) -> Result<Self, DecodeError> {
        let bytes = bits::to_bytes(bits);
        let (rest, objects) = parse_exports(s, Cursor::new(&bytes).take(bits.len()))?;
        Ok(Self { objects, rest: bits::copy(rest.as_bits()) })
    }

    /// The bits.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        collect_bits(|out| {
            match &self.objects {
                Some(objects) => write_exports(objects, out, cx)?,
                None => out.flag(true),
            }
            out.bits(&self.rest);
            Ok(())
        })
    }
}

/// Reads a block of exports; `None` if it holds field layouts, which are left unread.
pub(super) fn parse_exports<'a>(
    s: Scope<'_, impl Tracer>,
    input: Cursor<'a>,
) -> Parsed<'a, Option<Vec<ObjectRef>>> {
    let (i, is_layouts) = s.flag("is field layouts")(input)?;
    if is_layouts {
        return Ok((i, None));
    }
    let (i, len) = s.field("export count", |i| count(i, 8, s.cx))(i)?;
    nom::multi::count(|i| ObjectRef::parse(s, "guid", Form::Exported, i), len).map(Some).parse(i)
}

pub(super) fn write_exports(
    objects: &[ObjectRef],
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    out.flag(false);
    L.put("export count", write_count(out, objects.len(), cx))?;
    objects.iter().try_for_each(|object| object.write_as(Form::Exported, out, cx))
}
