//! A channel's index and its kind.

use core::fmt;

use crate::bits::{Cursor, Writer};
use crate::primitive::{
    Name, Wire, bounded, packed, uint, write_bounded, write_packed, write_uint,
};
use crate::{Context, EncodeFault, Parsed};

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
        if cx.profile.has_packed_channel_index() {
            write_packed(out, self.0.into());
            return Ok(());
        }
        write_bounded(out, self.0.into(), BOUNDED_INDICES)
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
        let named = cx.profile.has_channel_names();
        let (number, index) = match self {
            Self::Control => (1, 255),
            Self::Actor => (2, 102),
            Self::Voice => (4, 256),
            Self::Type(1 | 2 | 4) | Self::Name(Name::Hardcoded(255 | 102 | 256)) => {
                return Err(EncodeFault::Ambiguous);
            }
            &Self::Type(number) if !named => return write_uint(out, number.into(), 3),
            Self::Name(name) if named => return name.write(out, cx),
            Self::Type(_) | Self::Name(_) => return Err(EncodeFault::NotInDialect),
        };
        if named { Name::Hardcoded(index).write(out, cx) } else { write_uint(out, number, 3) }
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
