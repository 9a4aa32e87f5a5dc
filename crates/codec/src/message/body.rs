//! The control messages as values, with their parser and their writer.

use alloc::vec::Vec;
use core::fmt::{self, Debug};

use nom::Input;

use super::field::{Label, MessageField};
use super::{Hello, Login, MessageKind, Upgrade, Welcome};
use crate::bits::{BitBuf, Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer, when};
use crate::message_table::control_messages;
use crate::primitive::{Guid, NetGuid, NetString, PlayerId, Wire};
use crate::{Context, EncodeError, EncodeFault, Layer, Parsed, Profile};

/// A field's name in words: `player_id` is "player id".
macro_rules! label {
    ($field:ident) => {{
        const WORDS: [u8; stringify!($field).len()] = with_spaces(stringify!($field));
        const LABEL: Label = match str::from_utf8(&WORDS) {
            Ok(label) => label,
            Err(_) => unreachable!(),
        };
        LABEL
    }};
}

const fn with_spaces<const LEN: usize>(name: &str) -> [u8; LEN] {
    let mut bytes = [b' '; LEN];
    let mut at = 0;
    while at < LEN {
        if name.as_bytes()[at] != b'_' {
            bytes[at] = name.as_bytes()[at];
        }
        at += 1;
    }
    bytes
}

macro_rules! define_messages {
    ($(
        $(#[$doc:meta])* $id:literal $alias:literal $name:ident
        $(($whole:ident: $whole_ty:ty))? $({ $($(#[$form:meta])* $field:ident: $ty:ty),* })?,
        $sender:expr, $releases:expr;
    )*) => {
        /// A control message as the stock engine defines it.
        #[derive(Clone, PartialEq, Eq, Hash)]
        #[cfg_attr(
            feature = "serde",
            derive(serde::Serialize, serde::Deserialize),
            serde(tag = "type", deny_unknown_fields)
        )]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each variant describes its fields")]
        pub enum Message {
            $($(#[$doc])* $name $(($whole_ty))? $({ $($(#[$form])* $field: $ty),* })?,)*
            /// An id that the dialect lacks, or a body that cannot be read. Messages have no
            /// length, so this takes the rest of the bunch.
            Raw {
                id: u8,
                #[cfg_attr(feature = "serde", serde(with = "crate::bits::as_hex::bits"))]
                body: BitBuf,
            },
        }

        impl Message {
            /// Which message this is; `None` for a raw one.
            pub const fn kind(&self) -> Option<MessageKind> {
                match self {
                    $(Self::$name { .. } => Some(MessageKind::$name),)*
                    Self::Raw { .. } => None,
                }
            }

            /// The byte that leads the message.
            pub const fn id(&self) -> u8 {
                match self {
                    $(Self::$name { .. } => $id,)*
                    Self::Raw { id, .. } => *id,
                }
            }

            fn parse_fields<'a>(
                s: Scope<'_, impl Tracer>,
                kind: MessageKind,
                i: Cursor<'a>,
            ) -> Parsed<'a, Self> {
                match kind {
                    $(MessageKind::$name => {
                        $(let (i, $whole) = <$whole_ty>::parse(s, label!($whole), i)?;)?
                        $($(let (i, $field) = <$ty>::parse(s, label!($field), i)?;)*)?
                        Ok((i, Self::$name $(($whole))? $({ $($field),* })?))
                    })*
                }
            }

            fn write_fields(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
                match self {
                    $(Self::$name $(($whole))? $({ $($field),* })? => {
                        $($whole.emit(label!($whole), out, cx)?;)?
                        $($($field.emit(label!($field), out, cx)?;)*)?
                    })*
                    Self::Raw { body, .. } => out.bits(body),
                }
                Ok(())
            }
        }

        impl Debug for Message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let name = self.name();
                match self {
                    $(Self::$name $(($whole))? $({ $($field),* })? => {
                        debug_variant!(f, name $(, ($whole))? $($(, $field)*)?)
                    })*
                    Self::Raw { id, body } => debug_variant!(f, name, id, body),
                }
            }
        }
    };
}

/// Prints a variant as the derived `Debug` would, but with each field as it is shown.
macro_rules! debug_variant {
    ($f:ident, $name:ident, ($whole:ident)) => { $f.debug_tuple($name).field($whole).finish() };
    ($f:ident, $name:ident $(, $field:ident)*) => {
        $f.debug_struct($name)$(.field(stringify!($field), &$field.shown()))*.finish()
    };
}

control_messages!(define_messages);

/// Whether the fields are led by a set bit, which says that the message holds a plain object id.
/// The other variants of the id differ between builds with and without Iris, so they stay raw.
fn has_variant_bit(kind: MessageKind, profile: &Profile) -> bool {
    kind == MessageKind::BeaconAssignGUID && profile.has_beacon_id_variant()
}

/// The kind as which a message with this id and first bit is read; `None` if it stays raw.
fn typed_kind(id: u8, first_bit: Option<bool>, profile: &Profile) -> Option<MessageKind> {
    let kind = MessageKind::from_id(id).filter(|&kind| profile.has_message(kind))?;
    (!has_variant_bit(kind, profile) || first_bit == Some(true)).then_some(kind)
}

impl Message {
    /// The name of the kind, or `Raw`.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("Raw", MessageKind::name)
    }

    /// Whether the message runs to the end of its bunch.
    pub(crate) fn takes_the_rest(&self) -> bool {
        matches!(self, Self::Raw { .. } | Self::DestructionInfo { .. })
    }

    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, i: Cursor<'a>) -> Parsed<'a, Self> {
        let profile = &s.cx.profile;
        let (i, id) = s.read("id")(i)?;
        let Some(kind) = typed_kind(id, i.iter_elements().next(), profile) else {
            return BitBuf::parse(s, "body", i).map(|(i, body)| (i, Self::Raw { id, body }));
        };
        let (i, _) = when(has_variant_bit(kind, profile), s.flag("is guid"))(i)?;
        Self::parse_fields(s, kind, i)
    }

    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        const L: Layer = Layer::Message;
        let profile = &cx.profile;
        self.id().write(out, cx)?;
        if let Some(kind) = self.kind() {
            L.put("id", ensure(profile.has_message(kind), EncodeFault::NotInDialect))?;
            out.uint(1, has_variant_bit(kind, profile).into());
        } else if let Self::Raw { id, body } = self {
            let typed = typed_kind(*id, body.first().map(|bit| *bit), profile);
            L.put("id", ensure(typed.is_none(), EncodeFault::Ambiguous))?;
        }
        self.write_fields(out, cx)
    }
}
