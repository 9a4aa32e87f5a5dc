use super::Wire;
use crate::bits::{Cursor, Word, Writer, mask};
use crate::error::at_most;
use crate::grammar::fail;
use crate::{Context, DecodeFault, EncodeFault, NetworkVersion, Parsed, RuntimeFeatures};

/// One bit.
#[inline]
pub fn flag(input: Cursor<'_>) -> Parsed<'_, bool> {
    uint(1)(input).map(|(rest, bit)| (rest, bit == 1))
}

/// An unsigned number of `width` bits, 64 at most.
#[inline]
pub fn uint(width: u32) -> impl Fn(Cursor<'_>) -> Parsed<'_, u64> {
    #[inline(always)]
    move |input| match input.uint(width) {
        Some(parsed) => Ok(parsed),
        None => fail(input, DecodeFault::Truncated { needed: width, left: input.len() as u32 }),
    }
}

/// Writes `value` in `width` bits, if it fits.
#[inline]
pub(crate) fn write_uint(out: &mut Writer<'_>, value: u64, width: u32) -> Result<(), EncodeFault> {
    at_most(value, mask(width)).map(|()| out.uint(value, width))
}

/// The bits of `value`, if it fits a `width` below 64.
#[inline]
pub(crate) fn uint_word(value: u64, width: u32) -> Result<Word, EncodeFault> {
    at_most(value, mask(width)).map(|()| Word::uint(value, width))
}

/// The bits that every number below `bound` has, and the weight of the one more that some have.
#[inline]
const fn bounded_layout(bound: u32) -> (u32, u64) {
    let low = (bound | 1).ilog2();
    (low, 1 << low)
}

/// A number below `bound`. Its top bit is there only if setting it would stay below `bound`.
#[doc(alias = "SerializeInt")]
#[inline]
pub fn bounded(bound: u32) -> impl Fn(Cursor<'_>) -> Parsed<'_, u32> {
    move |input| {
        let (low_bits, top) = bounded_layout(bound);
        let (rest, low) = uint(low_bits)(input)?;
        let (rest, value) =
            if low + top < bound.into() { uint(low_bits + 1)(input)? } else { (rest, low) };
        Ok((rest, value as u32))
    }
}

/// Writes a number below `bound`; see [`bounded`].
#[inline]
pub fn write_bounded(out: &mut Writer<'_>, value: u64, bound: u32) -> Result<(), EncodeFault> {
    bounded_word(value, bound).map(|word| out.word(word))
}

/// The bits of a number below `bound`.
#[inline]
pub(crate) fn bounded_word(value: u64, bound: u32) -> Result<Word, EncodeFault> {
    at_most(value, bound.saturating_sub(1).into())?;
    let (low_bits, top) = bounded_layout(bound);
    Ok(Word::uint(value, low_bits + u32::from((value & (top - 1)) + top < bound.into())))
}

/// A number of up to `width` bits in groups of seven, each led by a flag that another follows.
#[doc(alias = "SerializeIntPacked")]
#[inline]
pub fn packed(width: u32) -> impl Fn(Cursor<'_>) -> Parsed<'_, u64> {
    move |input| {
        let mut rest = input;
        let mut value = 0;
        let mut shift = 0;
        while shift < width.min(64) {
            let group;
            (rest, group) = uint(8)(rest)?;
            // A last group of zero would not be written again, which breaks the second law.
            if group >> 1 > mask(width.min(64) - shift) || (group == 0 && shift > 0) {
                break;
            }
            value |= group >> 1 << shift;
            if group & 1 == 0 {
                return Ok((rest, value));
            }
            shift += 7;
        }
        fail(input, DecodeFault::Overlong)
    }
}

/// Writes a packed number; see [`packed`].
#[inline]
pub fn write_packed(out: &mut Writer<'_>, mut value: u64) {
    while value >= 0x80 {
        out.uint(value << 1 | 1, 8);
        value >>= 7;
    }
    out.uint(value << 1, 8);
}

/// The next `announced` bits, as a length field has promised them.
#[inline]
pub(crate) fn take_bits(input: Cursor<'_>, announced: u64) -> Parsed<'_, Cursor<'_>> {
    match usize::try_from(announced).ok().and_then(|count| input.split(count)) {
        Some(parsed) => Ok(parsed),
        None => fail(input, DecodeFault::Overrun { announced, left: input.len() as u32 }),
    }
}

/// The length of an array whose elements take at least `element_bits` each. It is checked against
/// the limits and the input, so the caller may allocate for it.
pub(crate) fn count<'a>(input: Cursor<'a>, element_bits: u64, cx: &Context) -> Parsed<'a, usize> {
    let (rest, count) = i32::read(input, cx)?;
    match u32::try_from(count) {
        Err(_) => fail(input, DecodeFault::Negative(count)),
        Ok(count) if count > cx.limits.elements => {
            fail(input, DecodeFault::TooLarge { value: count.into(), limit: cx.limits.elements })
        }
        Ok(count) => {
            take_bits(rest, u64::from(count) * element_bits).map(|_| (rest, count as usize))
        }
    }
}

/// Writes the length of an array.
pub(crate) fn write_count(
    out: &mut Writer<'_>,
    count: usize,
    cx: &Context,
) -> Result<(), EncodeFault> {
    at_most(count as u64, cx.limits.elements.min(i32::MAX as u32).into())
        .map(|()| out.uint(count as u64, 32))
}

macro_rules! fixed_width {
    ($($ty:ty: $width:literal, $from:expr, $to:expr;)*) => {$(
        impl<'a> Wire<'a> for $ty {
            #[inline(always)]
            fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
                uint($width)(input).map(|(rest, value)| (rest, $from(value)))
            }

            #[inline]
            fn write(&self, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
                out.uint($to(*self), $width);
                Ok(())
            }
        }
    )*};
}

fixed_width! {
    bool: 1, |value| value == 1, u64::from;
    u8: 8, |value| value as u8, u64::from;
    u16: 16, |value| value as u16, u64::from;
    u32: 32, |value| value as u32, u64::from;
    u64: 64, |value| value, u64::from;
    i32: 32, |value| value as i32, |value| value as u64;
    NetworkVersion: 32, |value| NetworkVersion(value as u32), |value: NetworkVersion| u64::from(value.0);
    RuntimeFeatures: 16, |value| RuntimeFeatures(value as u16), |value: RuntimeFeatures| u64::from(value.0);
    crate::PacketSeq: 14, |value| crate::PacketSeq::wrapping(value as u16), |seq: crate::PacketSeq| seq.get().into();
}
