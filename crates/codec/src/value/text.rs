//! Localisable text.

use alloc::string::String;
use core::fmt;

use nom::{Parser, combinator::cond};

use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::grammar::fail;
use crate::primitive::{NetString, Wire};
use crate::{Context, DecodeFault, EncodeFault, Parsed};

const KIND_NONE: i8 = -1;
const KIND_BASE: i8 = 0;

/// Text for a player to read. No real bytes confirm its layout.
///
/// Kinds other than those of [`TextHistory`], such as formatted text, do not decode.
#[doc(alias = "FText")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Text {
    /// The engine's flags.
    pub flags: u32,
    /// Where the text comes from.
    pub history: TextHistory,
}

/// Where a [`Text`] comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum TextHistory {
    /// There is no text.
    Empty,
    /// A string that is never translated; from 4.23.
    Invariant(NetString),
    /// A string that the receiver translates if it knows the key.
    Base {
        /// The namespace of the key.
        namespace: NetString,
        /// The key.
        key: NetString,
        /// The string in its source language.
        source: NetString,
    },
}

impl Text {
    /// `text` with no key, in the one form that every release reads.
    pub fn new(text: &str) -> Self {
        let history = TextHistory::Base {
            namespace: NetString::default(),
            key: NetString::default(),
            source: text.into(),
        };
        Self { flags: 0, history }
    }

    /// The untranslated text. It is not escaped.
    pub fn text(&self) -> String {
        match &self.history {
            TextHistory::Empty => String::new(),
            TextHistory::Invariant(source) | TextHistory::Base { source, .. } => source.text(),
        }
    }
}

impl<'a> Wire<'a> for Text {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let string = |i| NetString::read_owned(i, cx);
        let (at_kind, flags) = u32::read(input, cx)?;
        let (i, history) = match i8::read(at_kind, cx)? {
            (i, KIND_BASE) => {
                let (i, (namespace, key, source)) = (string, string, string).parse(i)?;
                (i, TextHistory::Base { namespace, key, source })
            }
            (at_flag, KIND_NONE) => {
                match cond(cx.profile.has_invariant_text(), |i| u32::read(i, cx)).parse(at_flag)? {
                    (i, None | Some(0)) => (i, TextHistory::Empty),
                    (i, Some(1)) => string.map(TextHistory::Invariant).parse(i)?,
                    (_, Some(other)) => return fail(at_flag, DecodeFault::Undefined(other.into())),
                }
            }
            (_, kind) => return fail(at_kind, DecodeFault::Undefined(kind.cast_unsigned().into())),
        };
        Ok((i, Self { flags, history }))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.flags.write(out, cx)?;
        let has_flag = cx.profile.has_invariant_text();
        match &self.history {
            TextHistory::Empty if has_flag => (KIND_NONE, 0_u32).write(out, cx),
            TextHistory::Empty => KIND_NONE.write(out, cx),
            TextHistory::Invariant(source) => {
                ensure(has_flag, EncodeFault::NotInDialect)?;
                (KIND_NONE, 1_u32, source.borrowed()).write(out, cx)
            }
            TextHistory::Base { namespace, key, source } => {
                (KIND_BASE, namespace.borrowed(), key.borrowed(), source.borrowed()).write(out, cx)
            }
        }
    }
}

/// Quoted and escaped.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text())
    }
}
