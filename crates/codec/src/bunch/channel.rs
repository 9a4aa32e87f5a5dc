//! A channel's index and its kind.

use core::fmt;

use crate::bits::{Cursor, Word, Writer};
use crate::primitive::{Name, Wire, bounded, bounded_word, packed, uint, uint_word};
use crate::{Context, EncodeFault, Parsed, Profile};

/// One more than the highest index that a dialect without packed indices can send.
pub(crate) const BOUNDED_INDICES: u32 = 10_240;

/// Which channel of a connection a bunch is on.
#[doc(alias = "ChIndex")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ChannelIndex(pub u32);

impl ChannelIndex {
    /// The channel of the control messages.
    pub const CONTROL: Self = Self(0);
    /// The voice channel.
    pub const VOICE: Self = Self(1);

    #[inline]
    pub(super) fn word(self, profile: &Profile) -> Result<Word, EncodeFault> {
        if profile.has_packed_channel_index() {
            Ok(Word::packed(self.0))
        } else {
            bounded_word(self.0.into(), BOUNDED_INDICES)
        }
    }
}

impl<'a> Wire<'a> for ChannelIndex {
    #[inline]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if cx.profile.has_packed_channel_index() {
            packed(32)(input).map(|(rest, index)| (rest, Self(index as u32)))
        } else {
            bounded(BOUNDED_INDICES)(input).map(|(rest, index)| (rest, Self(index)))
        }
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.word(&cx.profile).map(|word| out.word(word))
    }
}

impl fmt::Display for ChannelIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a channel is for. The stock kinds are the same values in every dialect.
#[doc(alias("ChType", "ChName"))]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum ChannelKind<'a> {
    /// Control messages.
    Control,
    /// The replication of one actor.
    Actor,
    /// Voice chat.
    Voice,
    /// Another three-bit type, up to 4.21: 0 is none, 3 is a file.
    Type(u8),
    /// Another name, from 4.22.
    Name(Name<'a>),
}

impl ChannelKind<'_> {
    /// The stream of Iris, UE5's other way to replicate.
    pub const DATA_STREAM: ChannelKind<'static> = ChannelKind::Name(Name::Hardcoded(295));

    #[inline]
    pub(super) fn of_type(number: u8) -> Self {
        match number {
            1 => Self::Control,
            2 => Self::Actor,
            4 => Self::Voice,
            other => Self::Type(other),
        }
    }

    #[inline]
    pub(super) fn of_name(index: u32) -> Self {
        match index {
            255 => Self::Control,
            102 => Self::Actor,
            256 => Self::Voice,
            other => Self::Name(Name::Hardcoded(other)),
        }
    }

    /// The type that stands for this kind up to 4.21.
    #[inline]
    pub(super) fn type_number(&self) -> Result<u8, EncodeFault> {
        match *self {
            Self::Control => Ok(1),
            Self::Actor => Ok(2),
            Self::Voice => Ok(4),
            _ if self.is_stock_by_number() => Err(EncodeFault::Ambiguous),
            Self::Type(number) => Ok(number),
            Self::Name(_) => Err(EncodeFault::NotInDialect),
        }
    }

    /// The hardcoded name that stands for this kind from 4.22; `None` if its name is a text.
    #[inline]
    pub(super) fn name_index(&self) -> Result<Option<u32>, EncodeFault> {
        match *self {
            Self::Control => Ok(Some(255)),
            Self::Actor => Ok(Some(102)),
            Self::Voice => Ok(Some(256)),
            _ if self.is_stock_by_number() => Err(EncodeFault::Ambiguous),
            Self::Type(_) => Err(EncodeFault::NotInDialect),
            Self::Name(Name::Hardcoded(index)) => Ok(Some(index)),
            Self::Name(Name::Text { .. }) => Ok(None),
        }
    }

    /// Whether this is a second spelling of a stock kind, which would be read back as the first.
    #[inline]
    fn is_stock_by_number(&self) -> bool {
        matches!(self, Self::Type(1 | 2 | 4) | Self::Name(Name::Hardcoded(255 | 102 | 256)))
    }

    /// The bits of this kind, 17 at most; `None` for a name that takes more.
    #[inline]
    pub(super) fn word(&self, profile: &Profile) -> Result<Option<Word>, EncodeFault> {
        if !profile.has_channel_names() {
            return uint_word(self.type_number()?.into(), 3).map(Some);
        }
        let index = self.name_index()?.filter(|&index| index < 1 << 14);
        Ok(index.map(|index| Word::flag(true).then(Word::packed(index))))
    }

    /// A clone that borrows nothing.
    #[inline(always)]
    pub fn to_static(&self) -> ChannelKind<'static> {
        match *self {
            Self::Control => ChannelKind::Control,
            Self::Actor => ChannelKind::Actor,
            Self::Voice => ChannelKind::Voice,
            Self::Type(number) => ChannelKind::Type(number),
            Self::Name(ref name) => ChannelKind::Name(name.clone().into_owned()),
        }
    }

    /// This kind, borrowed from `self`.
    #[inline]
    pub fn borrowed(&self) -> ChannelKind<'_> {
        match self {
            Self::Name(name) => ChannelKind::Name(name.borrowed()),
            other => other.clone(),
        }
    }
}

impl<'a> Wire<'a> for ChannelKind<'a> {
    #[inline]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        if !cx.profile.has_channel_names() {
            return uint(3)(input).map(|(rest, number)| (rest, Self::of_type(number as u8)));
        }
        Name::read(input, cx).map(|(rest, name)| match name {
            Name::Hardcoded(index) => (rest, Self::of_name(index)),
            text => (rest, Self::Name(text)),
        })
    }

    #[inline]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        match (self.word(&cx.profile)?, self) {
            (None, Self::Name(name)) => name.write(out, cx)?,
            (word, _) => out.word(word.unwrap_or_default()),
        }
        Ok(())
    }
}

impl fmt::Display for ChannelKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control => f.write_str("Control"),
            Self::Actor => f.write_str("Actor"),
            Self::Voice => f.write_str("Voice"),
            Self::Type(number) => write!(f, "type {number}"),
            kind if *kind == Self::DATA_STREAM => f.write_str("DataStream"),
            Self::Name(name) => name.fmt(f),
        }
    }
}
