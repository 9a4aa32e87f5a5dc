//! The serialised forms of types whose fields are private, or would be unreadable as derived.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::de::{Error, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::bits::CowBits;
use crate::bits::as_hex::{bits, bytes};
use crate::cookie::Cookie;
use crate::packet::{AckHistory, Record, Records};
use crate::primitive::{Encoding, NetStr, NetString};
use crate::timestamp::Timestamp;
use crate::url::Url;
use crate::{ChannelSeq, Framing, Ids, Profile};

impl Serialize for CowBits<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        bits::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for CowBits<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        bits::deserialize(deserializer).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FramingForm {
    #[serde(default, with = "bytes")]
    prefix: Vec<u8>,
    #[serde(default, with = "bytes")]
    suffix: Vec<u8>,
}

impl Serialize for Framing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        FramingForm { prefix: self.prefix().into(), suffix: self.suffix().into() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Framing<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        FramingForm::deserialize(deserializer).map(|form| Self::new(&form.prefix, &form.suffix))
    }
}

macro_rules! as_text {
    ($($ty:ty: $parse:expr;)*) => {$(
        impl Serialize for $ty {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.to_string().serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $ty {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $parse(String::deserialize(deserializer)?.as_str()).map_err(Error::custom)
            }
        }
    )*};
}

as_text! {
    Profile: str::parse::<Profile>;
    Url: str::parse::<Url>;
    Cookie: |text| hex::FromHex::from_hex(text).map(Cookie).or(Err("a cookie is 40 hex digits"));
}

/// A string that an engine would have spelled differently.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StringForm {
    text: String,
    encoding: Encoding,
    last_unit: u16,
    /// Every unit as hex, if `text` cannot hold them. Used for as long as `text` is unchanged.
    units: Option<String>,
}

impl StringForm {
    fn into_string(self) -> Result<NetString, &'static str> {
        let exact = self.units.map(|units| {
            hex::decode(units)
                .ok()
                .and_then(|units| NetString::from_units(self.encoding, units))
                .ok_or("bad `units`")
        });
        if let Some(exact) = exact.transpose()?.filter(|exact| exact.text() == self.text) {
            let agrees = exact.last_unit() == Some(self.last_unit);
            return agrees.then_some(exact).ok_or("`last_unit` and `units` disagree");
        }
        // An edit may have added characters that the old encoding lacks.
        [self.encoding, Encoding::Utf16]
            .into_iter()
            .find_map(|encoding| NetString::encode(&self.text, encoding, self.last_unit))
            .ok_or("the text cannot be encoded")
    }
}

/// Plain text if that says it all and the format is one for people; else the text with its spelling.
impl Serialize for NetStr<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.text();
        let encoding = self.encoding();
        if !serializer.is_human_readable() {
            return (encoding, self.units()).serialize(serializer);
        }
        if *self == NetString::new(&text) {
            return text.serialize(serializer);
        }
        let last_unit = self.last_unit().unwrap_or(0);
        let lossy =
            NetString::encode(&text, encoding, last_unit).is_none_or(|again| again != *self);
        StringForm { text, encoding, last_unit, units: lossy.then(|| hex::encode(self.units())) }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for NetStr<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrForm;

        impl<'de> Visitor<'de> for TextOrForm {
            type Value = NetString;

            fn expecting(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<NetString, E> {
                Ok(text.into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<NetString, A::Error> {
                StringForm::deserialize(MapAccessDeserializer::new(map))?
                    .into_string()
                    .map_err(Error::custom)
            }
        }

        if deserializer.is_human_readable() {
            return deserializer.deserialize_any(TextOrForm);
        }
        let (encoding, units) = Deserialize::deserialize(deserializer)?;
        NetString::from_units(encoding, units).ok_or_else(|| Error::custom("half a UTF-16 unit"))
    }
}

impl Serialize for Records<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Records<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Record<'_>>::deserialize(deserializer).map(Self::from_iter)
    }
}

/// By its bits, since JSON has no NaN.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TimestampForm {
    F32Bits(u32),
    F64Bits(u64),
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::F32(seconds) => TimestampForm::F32Bits(seconds.to_bits()).serialize(serializer),
            Self::F64(seconds) => TimestampForm::F64Bits(seconds.to_bits()).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match TimestampForm::deserialize(deserializer)? {
            TimestampForm::F32Bits(bits) => Self::F32(f32::from_bits(bits)),
            TimestampForm::F64Bits(bits) => Self::F64(f64::from_bits(bits)),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdsForm {
    session: u8,
    client: u8,
}

impl<'de> Deserialize<'de> for Ids {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let IdsForm { session, client } = IdsForm::deserialize(deserializer)?;
        (session < 4 && client < 8)
            .then(|| Self::wrapping(session, client))
            .ok_or_else(|| Error::custom("a session id is 0 to 3, a client id 0 to 7"))
    }
}

#[derive(Deserialize)]
struct ChannelSeqForm {
    value: u16,
    bits: u8,
}

impl<'de> Deserialize<'de> for ChannelSeq {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ChannelSeqForm { value, bits } = ChannelSeqForm::deserialize(deserializer)?;
        let seq = (10..=16).contains(&bits).then(|| Self::with_width(value, bits));
        seq.filter(|seq| seq.get() == value)
            .ok_or_else(|| Error::custom("a reliable sequence has 10 to 16 bits and must fit them"))
    }
}

impl TryFrom<Vec<u32>> for AckHistory {
    type Error = &'static str;

    fn try_from(words: Vec<u32>) -> Result<Self, Self::Error> {
        Self::new(&words).ok_or("an ack history has 1 to 8 words")
    }
}

impl From<AckHistory> for Vec<u32> {
    fn from(history: AckHistory) -> Self {
        history.words().into()
    }
}
