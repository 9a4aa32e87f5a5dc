//! A profile's text: parsing, checking, and the canonical form.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::num::NonZeroU8;
use core::ops::RangeInclusive;
use core::str::FromStr;

use super::features::{Features, HelloFormat, LONGEST_STRING, LoginFormat, PlayerIdFormat};
use super::{ExtraType, HandshakeFormat, MAX_EXTRAS, Magic, PacketFormat, Profile, Release};
use crate::message_kind::MessageKind;

/// Why a text is not a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    /// The text does not start with a release that we know.
    #[error("{0:?} is not a release from 4.14 to 4.27 or 5.0 to 5.7{advice}", advice = advice(.0))]
    UnknownRelease(String),
    /// No feature has this name.
    #[error("{0:?} is not a change; the changes are {names}, extra", names = join(CHANGES.iter().map(|c| c.name)))]
    UnknownChange(String),
    /// A feature cannot take this value.
    #[error("{name} cannot be {value:?}; it takes {expected}")]
    BadValue {
        /// The feature.
        name: &'static str,
        /// The value given.
        value: String,
        /// The values that it takes.
        expected: String,
    },
    /// There are more `extra=` fields than a profile holds.
    #[error("a profile holds at most {MAX_EXTRAS} extra fields")]
    TooManyExtras,
}

pub(super) const CLOSE_BITS: RangeInclusive<u8> = 1..=8;
pub(super) const FRAMING_BYTES: RangeInclusive<u8> = 0..=64;
pub(super) const MAX_PACKET: RangeInclusive<u16> = 256..=2048;
pub(super) const RELIABLE_BITS: RangeInclusive<u8> = 10..=16;
pub(super) const HANDLER_BITS: RangeInclusive<u8> = 0..=8;
pub(super) const HEADER_BITS: RangeInclusive<u8> = 0..=128;
pub(super) const BUNCH_BITS: RangeInclusive<u8> = 0..=4;

/// A feature as text. `set` fails with the values that it would have taken.
struct Setting {
    name: &'static str,
    differs: fn(&Features, &Features) -> bool,
    get: fn(&Features) -> String,
    set: fn(&mut Features, &str) -> Result<(), String>,
}

macro_rules! change {
    ($name:literal, $($field:ident).+, $range:expr) => {
        Setting {
            name: $name,
            differs: |a, b| a.$($field).+ != b.$($field).+,
            get: |f| f.$($field).+.to_string(),
            set: |f, text| number(text, $range).map(|value| f.$($field).+ = value),
        }
    };
    ($name:literal, $field:ident in $words:expr) => {
        Setting {
            name: $name,
            differs: |a, b| a.$field != b.$field,
            get: |f| word_for(f.$field, &$words).into(),
            set: |f, text| value_for(text, &$words).map(|value| f.$field = value),
        }
    };
}

/// In canonical order.
#[rustfmt::skip]
const CHANGES: [Setting; 26] = {
    use {HandshakeFormat::*, PacketFormat::*};
    [
        change!("net-version", net_version, 1..=255),
        change!("handshake", handshake in
            [("h1", H1), ("h2", H2), ("h3", H3), ("h4", H4), ("v1", V1), ("v2", V2), ("v3", V3), ("v4", V4)]),
        change!("handshake-header", long_handshake_header in [("short", false), ("long", true)]),
        change!("handshake-tail", any_handshake_tail in [("string", false), ("any", true)]),
        change!("packet", packet in [("p1", P1), ("p2", P2), ("p3", P3)]),
        change!("channel-index", packed_channel_index in [("bounded", false), ("packed", true)]),
        change!("channel-kind", channel_names in [("type", false), ("name", true)]),
        change!("close", close_reason in [("dormant", false), ("reason", true)]),
        Setting { name: "close-bits", differs: |a, b| a.close_bits != b.close_bits, get: close_bits_text, set: set_close_bits },
        change!("partial-flags", custom_exports in [("2", false), ("3", true)]),
        change!("hello", hello in
            [("plain", HelloFormat::Plain), ("token", HelloFormat::Token), ("features", HelloFormat::Features)]),
        change!("login", login in
            [("no-platform", LoginFormat::NoPlatform), ("url-bytes", LoginFormat::UrlBytes), ("url-string", LoginFormat::UrlString)]),
        change!("player-id", player_id in
            [("sized", PlayerIdFormat::Sized), ("flags", PlayerIdFormat::Flags), ("accounts", PlayerIdFormat::Accounts)]),
        change!("net-guid-bits", wide_net_guids in [("32", false), ("64", true)]),
        change!("max-string", max_string, 1024..=LONGEST_STRING),
        change!("client-prefix", framing.client_prefix, FRAMING_BYTES),
        change!("server-prefix", framing.server_prefix, FRAMING_BYTES),
        change!("client-suffix", framing.client_suffix, FRAMING_BYTES),
        change!("server-suffix", framing.server_suffix, FRAMING_BYTES),
        Setting { name: "magic", differs: |a, b| a.magic != b.magic, get: magic_text, set: set_magic },
        change!("max-packet", max_packet, MAX_PACKET),
        change!("reliable-bits", reliable_bits, RELIABLE_BITS),
        change!("handler-bits", handler_bits, HANDLER_BITS),
        change!("header-bits", header_bits, HEADER_BITS),
        change!("bunch-bits", bunch_bits, BUNCH_BITS),
        change!("payload", opaque in [("clear", false), ("opaque", true)]),
    ]
};

const EXTRA_TYPES: [(&str, ExtraType); 9] = [
    ("flag", ExtraType::Flag),
    ("u8", ExtraType::U8),
    ("u16", ExtraType::U16),
    ("u32", ExtraType::U32),
    ("u64", ExtraType::U64),
    ("i32", ExtraType::I32),
    ("string", ExtraType::String),
    ("guid", ExtraType::Guid),
    ("player-id", ExtraType::PlayerId),
];

/// What to try in place of a release that exists, but whose layouts we do not know.
fn advice(release: &str) -> &'static str {
    if release.trim().split('.').take(2).eq(["5", "8"]) {
        "; the packet header of 5.8 is unknown, and the nearest dialect is 5.7,net-version=44"
    } else {
        ""
    }
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<Vec<_>>().join(", ")
}

fn number<N: FromStr + PartialOrd + fmt::Display>(
    text: &str,
    range: RangeInclusive<N>,
) -> Result<N, String> {
    let value = text.parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("{} to {}", range.start(), range.end()))
}

fn word_for<V: PartialEq>(value: V, words: &[(&'static str, V)]) -> &'static str {
    words.iter().find(|word| word.1 == value).map_or("", |word| word.0)
}

fn value_for<V: Copy>(text: &str, words: &[(&str, V)]) -> Result<V, String> {
    let found = words.iter().find(|word| word.0 == text);
    found.map(|word| word.1).ok_or_else(|| join(words.iter().map(|word| word.0)))
}

fn close_bits_text(features: &Features) -> String {
    features.close_bits.map_or_else(|| "stock".into(), |bits| bits.to_string())
}

fn set_close_bits(features: &mut Features, text: &str) -> Result<(), String> {
    features.close_bits = match text {
        "stock" => None,
        _ => {
            NonZeroU8::new(number(text, CLOSE_BITS).map_err(|range| format!("{range}, or stock"))?)
        }
    };
    Ok(())
}

fn magic_text(features: &Features) -> String {
    features.magic.map_or_else(|| "none".into(), |magic| magic.to_string())
}

fn set_magic(features: &mut Features, text: &str) -> Result<(), String> {
    features.magic = match text {
        "none" => None,
        _ => Some(
            Magic::parse(text).ok_or("1 to 32 binary digits, 0x and a 32-bit number, or none")?,
        ),
    };
    Ok(())
}

fn parse_extra(text: &str) -> Result<(MessageKind, ExtraType), String> {
    let expected =
        |types: String| format!("MESSAGE:TYPE, with a control message and one of {types}");
    let (message, ty) = text.split_once(':').unwrap_or((text, ""));
    let ty = value_for(ty.trim(), &EXTRA_TYPES).map_err(expected)?;
    match MessageKind::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(message.trim())) {
        // Its body runs to the end of the bunch, so nothing can follow it.
        Some(MessageKind::DestructionInfo) | None => {
            Err("the name of a control message with known fields".into())
        }
        Some(&kind) => Ok((kind, ty)),
    }
}

impl Profile {
    /// This profile with more changes, such as `max-packet=512,reliable-bits=12`.
    pub fn with(mut self, changes: &str) -> Result<Self, ProfileError> {
        for change in changes.split(',').map(str::trim).filter(|change| !change.is_empty()) {
            let change = change.to_ascii_lowercase();
            let (name, value) = change.split_once('=').unwrap_or((&change, ""));
            let name = name.trim();
            let value = value.trim();
            let bad =
                |name, expected| ProfileError::BadValue { name, value: value.into(), expected };
            if name == "extra" {
                let extra = parse_extra(value).map_err(|expected| bad("extra", expected))?;
                self.add_extra(extra)?;
            } else {
                let known = CHANGES.iter().find(|known| known.name == name);
                let known = known.ok_or_else(|| ProfileError::UnknownChange(name.into()))?;
                (known.set)(&mut self.features, value)
                    .map_err(|expected| bad(known.name, expected))?;
            }
        }
        Ok(self)
    }

    pub(super) fn add_extra(
        &mut self,
        extra: (MessageKind, ExtraType),
    ) -> Result<(), ProfileError> {
        let free = self.extras.iter_mut().find(|slot| slot.is_none());
        *free.ok_or(ProfileError::TooManyExtras)? = Some(extra);
        self.extras.sort_by_key(|slot| slot.map_or(u8::MAX, |(kind, _)| kind.id()));
        Ok(())
    }

    /// The length of [`changes`](Self::changes), found without writing them.
    #[doc(hidden)]
    pub fn change_count(&self) -> usize {
        let stock = self.release.features();
        let changed = CHANGES.iter().filter(|change| (change.differs)(&self.features, &stock));
        changed.count() + self.extras.iter().flatten().count()
    }

    /// How this profile differs from its release, each change as `name=value`, in canonical order.
    pub fn changes(&self) -> Vec<String> {
        let stock = self.release.features();
        let changed = CHANGES.iter().filter(|change| (change.differs)(&self.features, &stock));
        let features =
            changed.map(|change| format!("{}={}", change.name, (change.get)(&self.features)));
        let extras = self.extras.iter().flatten();
        features
            .chain(extras.map(|&(kind, ty)| format!("extra={kind}:{}", word_for(ty, &EXTRA_TYPES))))
            .collect()
    }
}

impl FromStr for Release {
    type Err = ProfileError;

    fn from_str(text: &str) -> Result<Self, ProfileError> {
        let parse = || {
            let mut numbers = text.trim().split('.').map(|number| number.parse::<u8>().ok());
            let release = Self::new(numbers.next()??, numbers.next()??)?;
            // A hotfix such as 4.27.2 speaks as its release does.
            (numbers.next() != Some(None) && numbers.next().is_none()).then_some(release)
        };
        parse().ok_or_else(|| ProfileError::UnknownRelease(text.into()))
    }
}

impl FromStr for Profile {
    type Err = ProfileError;

    fn from_str(text: &str) -> Result<Self, ProfileError> {
        let (release, changes) = text.split_once(',').unwrap_or((text, ""));
        Self::from(release.parse::<Release>()?).with(changes)
    }
}

/// The canonical text.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.release)?;
        self.changes().iter().try_for_each(|change| write!(f, ",{change}"))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profile({self})")
    }
}
