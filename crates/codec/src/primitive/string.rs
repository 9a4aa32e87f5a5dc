use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::{Wire, count, take_bits, write_count};
use crate::bits::{self, BitBuf, CowBits, Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::{Scope, Tracer, fail};
use crate::{Context, DecodeFault, EncodeFault, Parsed};

/// How the units of a string stand for characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Encoding {
    /// A byte for each character. Engines choose it for ASCII.
    #[default]
    Latin1,
    /// UTF-16, which may hold lone surrogates.
    Utf16,
    /// UTF-8, which may be malformed. Only the URL of a Login from 4.16 to 4.18 has it.
    Utf8,
}

impl Encoding {
    const fn unit_bytes(self) -> usize {
        if matches!(self, Self::Utf16) { 2 } else { 1 }
    }
}

/// A string exactly as it was sent: its encoding and every unit, the last one included.
///
/// The last unit should be a NUL. Readers drop it whatever it holds, and so does
/// [`text`](Self::text). `Display` quotes and escapes, so wire text is safe to print.
#[doc(alias = "FString")]
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NetStr<'a> {
    /// `Latin1` when there are no units, or they are ASCII and not UTF-16: one spelling, one value.
    encoding: Encoding,
    units: CowBits<'a>,
}

/// A [`NetStr`] that borrows nothing.
pub type NetString = NetStr<'static>;

impl NetString {
    /// `text` as an engine writes it: nothing if empty, bytes if ASCII, else UTF-16.
    pub fn new(text: &str) -> Self {
        let encoding = if text.is_ascii() { Encoding::Latin1 } else { Encoding::Utf16 };
        Self::encode(text, encoding, 0).filter(|_| !text.is_empty()).unwrap_or_default()
    }

    /// `text` in `encoding`, then the unit `last`; `None` if the encoding cannot hold them.
    pub fn encode(text: &str, encoding: Encoding, last: u16) -> Option<Self> {
        let units = match encoding {
            Encoding::Utf16 => {
                text.encode_utf16().chain([last]).flat_map(u16::to_le_bytes).collect()
            }
            Encoding::Utf8 => text.bytes().chain([u8::try_from(last).ok()?]).collect(),
            Encoding::Latin1 => {
                let points = text.chars().map(u32::from).chain([last.into()]);
                points.map(|point| u8::try_from(point).ok()).collect::<Option<_>>()?
            }
        };
        Self::from_units(encoding, units)
    }

    /// A string of these bytes, the last unit included; `None` if UTF-16 gets an odd number.
    pub fn from_units(encoding: Encoding, units: Vec<u8>) -> Option<Self> {
        let plain = units.is_empty() || (encoding == Encoding::Utf8 && units.is_ascii());
        let encoding = if plain { Encoding::Latin1 } else { encoding };
        units
            .len()
            .is_multiple_of(encoding.unit_bytes())
            .then(|| Self { encoding, units: BitBuf::from_vec(units).into() })
    }

    /// Reads a string into a value of its own.
    pub(crate) fn read_owned<'a>(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        NetStr::read(input, cx).map(|(rest, string)| (rest, string.into_owned()))
    }

    /// Reads an array of UTF-8 bytes.
    pub(crate) fn read_utf8<'a>(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let (rest, len) = count(input, 8, cx)?;
        let (rest, units) = take_bits(rest, len as u64 * 8)?;
        Ok((
            rest,
            Self::from_units(Encoding::Utf8, bits::to_bytes(units.as_bits())).unwrap_or_default(),
        ))
    }

    /// Reads a string whose length and units are big-endian.
    pub(crate) fn read_swapped<'a>(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let (rest, length) = i32::read(input, cx)?;
        NetStr::read_units(rest, length.swap_bytes(), cx)
            .map(|(rest, string)| (rest, string.swapped()))
    }
}

impl<'a> NetStr<'a> {
    /// The encoding.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The bytes of every unit, the last one included.
    pub fn units(&self) -> Vec<u8> {
        self.units.copy_in(Vec::new()).into_vec()
    }

    /// The last unit, which should be 0; `None` for the spelling of the empty string that has none.
    pub fn last_unit(&self) -> Option<u16> {
        let start = self.units.len().checked_sub(self.encoding.unit_bytes() * 8)?;
        Some(bitvec::field::BitField::load_le(&self.units[start..]))
    }

    /// Whether the text is empty, in either spelling.
    pub fn is_empty(&self) -> bool {
        self.len() <= 1
    }

    /// The text, with U+FFFD for what is not Unicode. It is not escaped.
    pub fn text(&self) -> String {
        let mut bytes = self.units();
        bytes.truncate(bytes.len().saturating_sub(self.encoding.unit_bytes()));
        match self.encoding {
            Encoding::Latin1 if bytes.is_ascii() => String::from_utf8(bytes).unwrap_or_default(),
            Encoding::Latin1 => bytes.into_iter().map(char::from).collect(),
            Encoding::Utf8 => String::from_utf8_lossy(&bytes).into_owned(),
            Encoding::Utf16 => {
                char::decode_utf16(bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)))
                    .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            }
        }
    }

    /// This string, borrowing nothing.
    pub fn into_owned(self) -> NetString {
        NetStr { encoding: self.encoding, units: self.units.into_owned() }
    }

    /// This string, borrowed from `self`.
    pub fn borrowed(&self) -> NetStr<'_> {
        NetStr { encoding: self.encoding, units: self.units.cursor().into() }
    }

    /// The number of units, the last one included.
    fn len(&self) -> usize {
        self.units.len() / 8 / self.encoding.unit_bytes()
    }

    fn limit(cx: &Context) -> u32 {
        cx.profile.max_string().min(cx.limits.elements)
    }

    fn read_units(input: Cursor<'a>, length: i32, cx: &Context) -> Parsed<'a, Self> {
        let encoding = if length < 0 { Encoding::Utf16 } else { Encoding::Latin1 };
        let len = length.unsigned_abs();
        let limit = Self::limit(cx);
        if len > limit {
            return fail(input, DecodeFault::TooLarge { value: len.into(), limit });
        }
        let (rest, units) = take_bits(input, u64::from(len) * 8 * encoding.unit_bytes() as u64)?;
        Ok((rest, Self { encoding, units: units.into() }))
    }

    /// The signed length that leads the string.
    fn length(&self, cx: &Context) -> Result<i32, EncodeFault> {
        at_most(self.len() as u64, Self::limit(cx).into())?;
        match self.encoding {
            Encoding::Latin1 => Ok(self.len() as i32),
            Encoding::Utf16 => Ok(-(self.len() as i32)),
            Encoding::Utf8 => Err(EncodeFault::NotInDialect),
        }
    }

    fn swapped(&self) -> NetString {
        let mut units = self.units();
        units.chunks_exact_mut(self.encoding.unit_bytes()).for_each(<[u8]>::reverse);
        NetStr { encoding: self.encoding, units: BitBuf::from_vec(units).into() }
    }

    pub(crate) fn write_swapped(
        &self,
        out: &mut Writer<'_>,
        cx: &Context,
    ) -> Result<(), EncodeFault> {
        self.length(cx)?.swap_bytes().write(out, cx)?;
        out.bits(&self.swapped().units);
        Ok(())
    }

    pub(crate) fn write_utf8(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        let is_utf8 = self.encoding == Encoding::Utf8
            || (self.encoding == Encoding::Latin1 && self.units().is_ascii());
        ensure(is_utf8, EncodeFault::NotInDialect)?;
        write_count(out, self.len(), cx)?;
        out.copy(self.units.cursor());
        Ok(())
    }
}

impl<'a> Wire<'a> for NetStr<'a> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let (rest, length) = i32::read(input, cx)?;
        Self::read_units(rest, length, cx)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.length(cx)?.write(out, cx)?;
        out.copy(self.units.cursor());
        Ok(())
    }
}

/// A field that is a string, read into a value of its own.
pub(crate) fn string_field<'a>(
    s: Scope<'_, impl Tracer>,
    name: &'static str,
) -> impl FnMut(Cursor<'a>) -> Parsed<'a, NetString> {
    s.field(name, move |i| NetString::read_owned(i, s.cx))
}

impl From<&str> for NetString {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl fmt::Display for NetStr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text())
    }
}

impl fmt::Debug for NetStr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        if *self != NetString::new(&self.text()) {
            write!(f, " ({:?} ", self.encoding)?;
            crate::grammar::write_hex(f, &self.units())?;
            f.write_str(")")?;
        }
        Ok(())
    }
}
