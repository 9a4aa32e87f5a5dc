use core::fmt;

use super::{NetStr, Wire, bounded, flag, packed, write_bounded, write_packed};
use crate::bits::{Cursor, Writer};
use crate::{Context, EncodeFault, Parsed};

/// One more than the highest hardcoded index that an engine without channel names sends.
const BOUNDED_INDICES: u32 = 411;

/// An entry of the engine's name table.
#[doc(alias = "FName")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Name<'a> {
    /// A name that every build knows by this index.
    Hardcoded(u32),
    /// Any other name.
    Text {
        /// The name without its number.
        text: NetStr<'a>,
        /// One more than the numeric suffix; 0 for none.
        number: i32,
    },
}

impl Name<'_> {
    /// This name, borrowing nothing.
    #[inline]
    pub fn into_owned(self) -> Name<'static> {
        match self {
            Self::Hardcoded(index) => Name::Hardcoded(index),
            Self::Text { text, number } => Name::Text { text: text.into_owned(), number },
        }
    }

    /// This name, borrowed from `self`.
    #[inline]
    pub fn borrowed(&self) -> Name<'_> {
        match self {
            Self::Hardcoded(index) => Name::Hardcoded(*index),
            Self::Text { text, number } => Name::Text { text: text.borrowed(), number: *number },
        }
    }
}

impl<'a> Wire<'a> for Name<'a> {
    #[inline]
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        match flag(input)? {
            (i, true) if cx.profile.has_channel_names() => {
                packed(32)(i).map(|(i, index)| (i, Self::Hardcoded(index as u32)))
            }
            (i, true) => bounded(BOUNDED_INDICES)(i).map(|(i, index)| (i, Self::Hardcoded(index))),
            (i, false) => {
                let (i, text) = NetStr::read(i, cx)?;
                let (i, number) = i32::read(i, cx)?;
                Ok((i, Self::Text { text, number }))
            }
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        out.flag(matches!(self, Self::Hardcoded(_)));
        match self {
            &Self::Hardcoded(index) if cx.profile.has_channel_names() => {
                write_packed(out, index.into())
            }
            &Self::Hardcoded(index) => write_bounded(out, index.into(), BOUNDED_INDICES)?,
            Self::Text { text, number } => {
                text.write(out, cx)?;
                number.write(out, cx)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hardcoded(index) => write!(f, "name {index}"),
            Self::Text { text, number: 0 } => text.fmt(f),
            Self::Text { text, number } => write!(f, "{text}_{}", i64::from(*number) - 1),
        }
    }
}
