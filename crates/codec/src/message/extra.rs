use nom::Parser;

use crate::bits::{Cursor, Writer};
use crate::grammar::{Scope, Tracer};
use crate::primitive::{Guid, NetString, PlayerId, Wire, string_field};
use crate::profile::ExtraType;
use crate::{Context, EncodeFault, Parsed, Profile};

/// The value of a field that a game has added to a message; see [`ExtraType`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
#[allow(missing_docs, reason = "one variant for each `ExtraType`")]
pub enum Extra {
    Flag(bool),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    I32(i32),
    String(NetString),
    Guid(Guid),
    PlayerId(PlayerId),
}

impl Extra {
    pub(super) fn blank(ty: ExtraType, profile: &Profile) -> Self {
        match ty {
            ExtraType::Flag => Self::Flag(false),
            ExtraType::U8 => Self::U8(0),
            ExtraType::U16 => Self::U16(0),
            ExtraType::U32 => Self::U32(0),
            ExtraType::U64 => Self::U64(0),
            ExtraType::I32 => Self::I32(0),
            ExtraType::String => Self::String(NetString::default()),
            ExtraType::Guid => Self::Guid(Guid::default()),
            ExtraType::PlayerId => Self::PlayerId(PlayerId::new("", profile)),
        }
    }

    pub(crate) fn parse<'a>(
        s: Scope<'_, impl Tracer>,
        ty: ExtraType,
        i: Cursor<'a>,
    ) -> Parsed<'a, Self> {
        const NAME: &str = "extra";
        match ty {
            ExtraType::Flag => s.read(NAME).map(Self::Flag).parse(i),
            ExtraType::U8 => s.read(NAME).map(Self::U8).parse(i),
            ExtraType::U16 => s.read(NAME).map(Self::U16).parse(i),
            ExtraType::U32 => s.read(NAME).map(Self::U32).parse(i),
            ExtraType::U64 => s.read(NAME).map(Self::U64).parse(i),
            ExtraType::I32 => s.read(NAME).map(Self::I32).parse(i),
            ExtraType::String => string_field(s, NAME).map(Self::String).parse(i),
            ExtraType::Guid => s.read(NAME).map(Self::Guid).parse(i),
            ExtraType::PlayerId => s.read(NAME).map(Self::PlayerId).parse(i),
        }
    }

    pub(super) fn write(
        &self,
        ty: ExtraType,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeFault> {
        match (self, ty) {
            (Self::Flag(value), ExtraType::Flag) => value.write(out, cx),
            (Self::U8(value), ExtraType::U8) => value.write(out, cx),
            (Self::U16(value), ExtraType::U16) => value.write(out, cx),
            (Self::U32(value), ExtraType::U32) => value.write(out, cx),
            (Self::U64(value), ExtraType::U64) => value.write(out, cx),
            (Self::I32(value), ExtraType::I32) => value.write(out, cx),
            (Self::String(value), ExtraType::String) => value.write(out, cx),
            (Self::Guid(value), ExtraType::Guid) => value.write(out, cx),
            (Self::PlayerId(value), ExtraType::PlayerId) => value.write(out, cx),
            _ => Err(EncodeFault::NotInDialect),
        }
    }
}
