use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::{NetString, Wire, count, take_bits, write_count, write_uint};
use crate::bits::{self, Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::write_hex;
use crate::{Context, EncodeFault, Parsed, Profile};

const PACKED: u8 = 0b001;
const EMPTY: u8 = 0b010;
const ODD: u8 = 0b100;
const NAMED_SUBSYSTEM: u8 = 31;
const ACCOUNT: u8 = 0xf1;

/// The online service that issued a [`PlayerId`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Subsystem {
    /// A place, 30 at most, in the build's own list: 0 is the receiver's default, then Null, MCP, Steam.
    Number(u8),
    /// A service that is not in that list.
    Named(NetString),
}

/// Who a player is, in the form in which it was sent.
#[doc(alias = "FUniqueNetIdRepl")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(tag = "form", rename_all = "snake_case", deny_unknown_fields)
)]
#[non_exhaustive]
pub enum PlayerId {
    /// The only form up to 4.19.
    Sized {
        /// The id's size in the sender's memory, not on the wire.
        size: i32,
        /// The id, present exactly when `size` is positive.
        text: Option<NetString>,
    },
    /// No id.
    Empty {
        /// The upper six bits of the flag byte, which engines leave 0.
        spare: u8,
    },
    /// Digits or lower-case hex, two to a byte.
    Packed {
        /// Who issued it.
        subsystem: Subsystem,
        /// Whether the first digit is a zero that only fills the byte.
        odd: bool,
        /// The digits, the high half of each byte first.
        #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bytes"))]
        bytes: Vec<u8>,
    },
    /// Any other text.
    Text {
        /// Who issued it.
        subsystem: Subsystem,
        /// Bits 1 and 2 of the flag byte, which mean nothing in this form.
        spare: u8,
        /// The id.
        text: NetString,
    },
    /// An account of UE5's online services.
    Account {
        /// Which services.
        services: u8,
        /// The id, in a form that only those services know.
        #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bytes"))]
        bytes: Vec<u8>,
    },
}

impl PlayerId {
    /// The id `text` of the default subsystem, in the form that an engine of this dialect chooses.
    /// An empty text gives "no id".
    pub fn new(text: &str, profile: &Profile) -> Self {
        let subsystem = Subsystem::Number(0);
        if !profile.has_player_id_flags() {
            let text = (!text.is_empty()).then_some(text);
            let size = text.map_or(0, |text| 2 * (text.encode_utf16().count() + 1));
            Self::Sized {
                size: size.try_into().unwrap_or(i32::MAX),
                text: text.map(NetString::new),
            }
        } else if text.is_empty() {
            Self::Empty { spare: 0 }
        } else if let Some(bytes) = pack(text) {
            Self::Packed { subsystem, odd: false, bytes }
        } else {
            Self::Text { subsystem, spare: 0, text: text.into() }
        }
    }

    /// The id as text, empty if there is none. It is not escaped.
    pub fn text(&self) -> String {
        let hex = |bytes: &[u8], odd: bool| {
            let mut text = String::new();
            write_hex(&mut text, bytes)
                .map_or(String::new(), |()| text.chars().skip(odd.into()).collect())
        };
        match self {
            Self::Sized { text: Some(text), .. } | Self::Text { text, .. } => text.text(),
            Self::Sized { text: None, .. } | Self::Empty { .. } => String::new(),
            Self::Packed { bytes, odd, .. } => hex(bytes, *odd),
            Self::Account { bytes, .. } => hex(bytes, false),
        }
    }
}

/// An odd number of digits stays text: releases disagree on how to mark the filling zero.
fn pack(text: &str) -> Option<Vec<u8>> {
    let digit = |digit: u8| char::from(digit).to_digit(16).filter(|_| !digit.is_ascii_uppercase());
    match text.as_bytes().as_chunks() {
        (pairs, []) if pairs.len() < 255 => {
            pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
        }
        _ => None,
    }
}

fn read_bytes(input: Cursor<'_>, len: usize) -> Parsed<'_, Vec<u8>> {
    take_bits(input, len as u64 * 8).map(|(rest, bytes)| (rest, bits::to_bytes(bytes.as_bits())))
}

impl Subsystem {
    /// Writes the flag byte, whose low three bits are `flags`, and the name if there is one.
    fn write(&self, flags: u8, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        match self {
            &Self::Number(number) => {
                at_most(number.into(), (NAMED_SUBSYSTEM - 1).into())?;
                let byte = number << 3 | flags;
                ensure(byte != ACCOUNT || !cx.profile.has_account_ids(), EncodeFault::Ambiguous)?;
                byte.write(out, cx)
            }
            Self::Named(name) => {
                (NAMED_SUBSYSTEM << 3 | flags).write(out, cx)?;
                name.write(out, cx)
            }
        }
    }
}

impl<'a> Wire<'a> for PlayerId {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        use nom::{Parser, combinator::cond};

        let string = |i| NetString::read_owned(i, cx);
        if !cx.profile.has_player_id_flags() {
            let (i, size) = i32::read(input, cx)?;
            let (i, text) = cond(size > 0, string).parse(i)?;
            return Ok((i, Self::Sized { size, text }));
        }
        let (i, flags) = u8::read(input, cx)?;
        if flags & (PACKED | EMPTY) == PACKED | EMPTY {
            return Ok((i, Self::Empty { spare: flags >> 2 }));
        }
        if flags == ACCOUNT && cx.profile.has_account_ids() {
            let (i, services) = u8::read(i, cx)?;
            let (i, len) = count(i, 8, cx)?;
            return read_bytes(i, len).map(|(i, bytes)| (i, Self::Account { services, bytes }));
        }
        let (i, name) = cond(flags >> 3 == NAMED_SUBSYSTEM, string).parse(i)?;
        let subsystem = name.map_or(Subsystem::Number(flags >> 3), Subsystem::Named);
        if flags & PACKED == 0 {
            return string(i)
                .map(|(i, text)| (i, Self::Text { subsystem, spare: flags >> 1 & 3, text }));
        }
        let (i, len) = u8::read(i, cx)?;
        read_bytes(i, len.into())
            .map(|(i, bytes)| (i, Self::Packed { subsystem, odd: flags & ODD != 0, bytes }))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        ensure(
            matches!(self, Self::Sized { .. }) != cx.profile.has_player_id_flags(),
            EncodeFault::NotInDialect,
        )?;
        match self {
            Self::Sized { size, text } => {
                ensure(text.is_some() == (*size > 0), EncodeFault::Ambiguous)?;
                size.write(out, cx)?;
                text.iter().try_for_each(|text| text.write(out, cx))?;
            }
            &Self::Empty { spare } => {
                out.uint((PACKED | EMPTY).into(), 2);
                write_uint(out, spare.into(), 6)?;
            }
            Self::Packed { subsystem, odd, bytes } => {
                subsystem.write(if *odd { PACKED | ODD } else { PACKED }, out, cx)?;
                write_uint(out, bytes.len() as u64, 8)?;
                out.bytes(bytes);
            }
            Self::Text { subsystem, spare, text } => {
                at_most((*spare).into(), 3)?;
                subsystem.write(spare << 1, out, cx)?;
                text.write(out, cx)?;
            }
            Self::Account { services, bytes } => {
                ensure(cx.profile.has_account_ids(), EncodeFault::NotInDialect)?;
                out.bytes(&[ACCOUNT, *services]);
                write_count(out, bytes.len(), cx)?;
                out.bytes(bytes);
            }
        }
        Ok(())
    }
}

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sized { text: None, .. } | Self::Empty { .. } => f.write_str("none"),
            Self::Sized { .. } => write!(f, "{:?}", self.text()),
            Self::Account { services, .. } => write!(f, "{:?} of services {services}", self.text()),
            Self::Packed { subsystem, .. } | Self::Text { subsystem, .. } => match subsystem {
                Subsystem::Number(number) => write!(f, "{:?} of subsystem {number}", self.text()),
                Subsystem::Named(name) => write!(f, "{:?} of subsystem {name}", self.text()),
            },
        }
    }
}
