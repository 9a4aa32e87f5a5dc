//! The start of an actor channel: exports, ids that must be mapped, and which actor it is.
//!
//! What follows, the transform and the properties, needs the game's classes and stays raw.

use alloc::boxed::Box;
use alloc::vec::Vec;

use nom::{Input, Parser, combinator::cond};

use crate::bits::{self, BitBuf, Bits, Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::Scope;
use crate::primitive::{NetGuid, NetString, Wire, count, take_bits, write_count, write_uint};
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Layer, Parsed};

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

impl ObjectRef {
    /// The flag that a path follows.
    pub const HAS_PATH: u8 = 1;
    /// The flag that the path ends in a checksum.
    pub const HAS_CHECKSUM: u8 = 4;

    /// Whether the object was spawned at run time.
    pub const fn is_spawned(&self) -> bool {
        self.guid.0 != 0 && self.guid.0.is_multiple_of(2)
    }

    const fn has_flags(guid: NetGuid, exported: bool) -> bool {
        guid.0 == 1 || (exported && guid.0 != 0)
    }

    fn parse<'a>(
        s: Scope<'_, ()>,
        exported: bool,
        depth: u32,
        input: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        if depth > MAX_DEPTH {
            return Err(s.error(
                "outer",
                input,
                DecodeFault::TooLarge { value: depth.into(), limit: MAX_DEPTH },
            ));
        }
        let (i, guid) = s.read("guid")(input)?;
        let (i, flags) = cond(Self::has_flags(guid, exported), s.read::<u8>("flags")).parse(i)?;
        let has = |flag: u8| flags.is_some_and(|flags| flags & flag != 0);
        if !has(Self::HAS_PATH) {
            return Ok((i, Self { guid, flags, path: None }));
        }
        let (i, outer) = Self::parse(s, exported, depth + 1, i)?;
        let (i, name) = s.field("name", |i| NetString::read_owned(i, s.cx))(i)?;
        let (i, checksum) = cond(has(Self::HAS_CHECKSUM), s.read("checksum")).parse(i)?;
        Ok((i, Self { guid, flags, path: Some(Box::new(ObjectPath { outer, name, checksum })) }))
    }

    fn write(
        &self,
        exported: bool,
        depth: u32,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeError> {
        L.put("outer", at_most(depth.into(), MAX_DEPTH.into()))?;
        L.put("guid", self.guid.write(out, cx))?;
        let flags = L.optional("flags", Self::has_flags(self.guid, exported), self.flags)?;
        flags.iter().try_for_each(|flags| flags.write(out, cx))?;
        let has = |flag: u8| flags.is_some_and(|flags| flags & flag != 0);
        if let Some(path) = L.optional("path", has(Self::HAS_PATH), self.path.as_deref())? {
            path.outer.write(exported, depth + 1, out, cx)?;
            L.put("name", path.name.write(out, cx))?;
            L.optional("checksum", has(Self::HAS_CHECKSUM), path.checksum)?
                .iter()
                .try_for_each(|sum| sum.write(out, cx))?;
        }
        Ok(())
    }
}

/// Runs `parser` on `bits`, and gives its value with the bits that it left.
fn parse_start<T>(
    bits: &Bits,
    cx: &Context,
    parser: impl for<'a> FnOnce(Scope<'_, ()>, Cursor<'a>) -> Parsed<'a, T>,
) -> Result<(T, BitBuf), DecodeError> {
    let bytes = bits::to_bytes(bits);
    let (rest, value) = parser(Scope::new(cx, (), L), Cursor::new(&bytes).take(bits.len()))?;
    Ok((value, bits::copy(rest.as_bits())))
}

fn write_start(
    rest: &Bits,
    write: impl FnOnce(&mut Writer<'_>) -> Result<(), EncodeError>,
) -> Result<BitBuf, EncodeError> {
    let mut bits = BitBuf::new();
    bits::extend(&mut bits, |out| write(out).map(|()| out.bits(rest))).map(|()| bits)
}

/// A block of the package map's exports, which gives objects their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Exports {
    /// The objects; `None` for the other kind of block, the field layouts that replays use.
    pub objects: Option<Vec<ObjectRef>>,
    /// What follows: those layouts, or the payload of a bunch that was not split.
    #[cfg_attr(feature = "serde", serde(with = "crate::serde_forms::bits"))]
    pub rest: BitBuf,
}

impl Exports {
    /// Reads an export piece, or the payload of an unsplit bunch that has exports.
    pub fn decode(bits: &Bits, cx: &Context) -> Result<Self, DecodeError> {
        let parsed = parse_start(bits, cx, |s, i| match s.read("is field layouts")(i)? {
            (i, true) => Ok((i, None)),
            (i, false) => {
                let (i, len) = s.field("export count", |i| count(i, 8, s.cx))(i)?;
                nom::multi::count(|i| ObjectRef::parse(s, true, 1, i), len).map(Some).parse(i)
            }
        });
        parsed.map(|(objects, rest)| Self { objects, rest })
    }

    /// The bits.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        write_start(&self.rest, |out| {
            out.flag(self.objects.is_none());
            let Some(objects) = &self.objects else { return Ok(()) };
            L.put("export count", write_count(out, objects.len(), cx))?;
            objects.iter().try_for_each(|object| object.write(true, 1, out, cx))
        })
    }
}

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

/// The start of a whole bunch on an actor channel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ActorStart {
    /// The ids that the receiver must know first, if the bunch has that flag.
    pub must_be_mapped: Option<Vec<NetGuid>>,
    /// The actor, if the bunch opens the channel.
    pub opening: Option<Opening>,
    /// The rest of the payload.
    #[cfg_attr(feature = "serde", serde(with = "crate::serde_forms::bits"))]
    pub rest: BitBuf,
}

impl ActorStart {
    /// Reads the payload of a whole bunch with these two flags.
    pub fn decode(
        payload: &Bits,
        must_be_mapped: bool,
        open: bool,
        cx: &Context,
    ) -> Result<Self, DecodeError> {
        let parsed = parse_start(payload, cx, |s, i| {
            (cond(must_be_mapped, |i| parse_guids(s, i)), cond(open, |i| parse_opening(s, i)))
                .parse(i)
        });
        parsed.map(|((must_be_mapped, opening), rest)| Self { must_be_mapped, opening, rest })
    }

    /// The payload.
    pub fn encode(&self, cx: &Context) -> Result<BitBuf, EncodeError> {
        write_start(&self.rest, |out| {
            if let Some(guids) = &self.must_be_mapped {
                L.put("guid count", write_uint(out, guids.len() as u64, 16))?;
                L.put("guid", guids.iter().try_for_each(|guid| guid.write(out, cx)))?;
            }
            let Some(Opening { actor, archetype, level }) = &self.opening else { return Ok(()) };
            let reads_back = if archetype.is_some() {
                actor.is_spawned()
            } else {
                !actor.is_spawned() || self.rest.is_empty()
            };
            L.put("archetype", ensure(reads_back, EncodeFault::Ambiguous))?;
            let level = L.optional(
                "level",
                archetype.is_some() && cx.profile.has_spawn_level(),
                level.as_ref(),
            )?;
            [actor]
                .into_iter()
                .chain(archetype)
                .chain(level)
                .try_for_each(|object| object.write(false, 1, out, cx))
        })
    }
}

fn parse_guids<'a>(s: Scope<'_, ()>, i: Cursor<'a>) -> Parsed<'a, Vec<NetGuid>> {
    let checked = |i| {
        u16::read(i, s.cx).and_then(|(i, len)| take_bits(i, u64::from(len) * 8).map(|_| (i, len)))
    };
    let (i, len) = s.field("guid count", checked)(i)?;
    nom::multi::count(s.read("guid"), len.into()).parse(i)
}

fn parse_opening<'a>(s: Scope<'_, ()>, i: Cursor<'a>) -> Parsed<'a, Opening> {
    let object = |i| ObjectRef::parse(s, false, 1, i);
    let (i, actor) = object(i)?;
    let (i, archetype) = cond(actor.is_spawned() && !i.is_empty(), object).parse(i)?;
    let (i, level) =
        cond(archetype.is_some() && s.cx.profile.has_spawn_level(), object).parse(i)?;
    Ok((i, Opening { actor, archetype, level }))
}
