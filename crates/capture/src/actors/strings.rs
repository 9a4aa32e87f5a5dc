//! Finding strings in bits of unknown layout.

use uewire_codec::bits::Cursor;

/// A length counts the closing zero. One character is too often matched by chance.
const LENGTHS: std::ops::Range<u32> = 3..1 << LENGTH_BITS;
const LENGTH_BITS: u32 = 12;
/// A shorter string must start with a letter or a digit.
const SURE_LENGTH: u32 = 5;

/// Tells `found` of each string in `bits`, at any offset: a 32-bit length, that many bytes or UTF-16
/// units of text, and a closing zero.
pub(super) fn find(mut bits: Cursor<'_>, mut found: impl FnMut(String)) {
    // A window tests 32 offsets at once, and the shortest string is longer than the step.
    while let Some((_, window)) = bits.uint(bits.len().clamp(56, 64) as u32) {
        // Above its low bits, a length is all zeros or, for UTF-16, all ones.
        let mut runs = !(window ^ window >> 1);
        for shift in [1, 2, 4, 8] {
            runs &= runs >> shift;
        }
        // Each bit of `runs` starts 17 equal bits. A length has 20, and they do not reach its lowest bit.
        let offsets = ((runs & runs >> 3) >> LENGTH_BITS & !runs) as u32;
        let mut offsets =
            std::iter::successors(Some(offsets), |left| Some(left & left.wrapping_sub(1)))
                .take_while(|&left| left != 0)
                .map(u32::trailing_zeros);
        bits = match offsets.find_map(|offset| read(bits.uint(offset)?.0)) {
            Some((rest, text)) => {
                found(text);
                rest
            }
            None => bits.uint(32).map_or(Cursor::new(&[]), |(rest, _)| rest),
        };
    }
}

fn read(bits: Cursor<'_>) -> Option<(Cursor<'_>, String)> {
    let (bits, len) = bits.uint(32)?;
    let len = (len as u32).cast_signed();
    if !LENGTHS.contains(&len.unsigned_abs()) {
        return None;
    }
    let width = if len < 0 { 16 } else { 8 };
    let (end, mut body) = bits.split((len.unsigned_abs() as usize - 1) * width as usize)?;
    let (rest, _) = end.uint(width).filter(|&(_, closing)| closing == 0)?;
    let units = std::iter::from_fn(|| {
        let unit;
        (body, unit) = body.uint(width)?;
        Some(unit as u16)
    });
    let text: String =
        char::decode_utf16(units).map(|c| c.ok().filter(is_text)).collect::<Option<_>>()?;
    let is_chance = len.unsigned_abs() < SURE_LENGTH && !text.starts_with(char::is_alphanumeric);
    // An engine sends UTF-16 exactly when the text is not ASCII.
    (text.is_ascii() == (len > 0) && !is_chance).then_some((rest, text))
}

/// Almost any 16 bits are some character, so only the scripts and symbols in wide use count.
fn is_text(c: &char) -> bool {
    matches!(
        u32::from(*c),
        0x09 | 0x0a | 0x0d | 0x20..=0x7e
            | 0xa0..=0x6ff // Latin to Arabic
            | 0x900..=0x10ff // Devanagari to Georgian
            | 0x1e00..=0x27bf // More Latin, punctuation and symbols
            | 0x3000..=0x31ff // Kana
            | 0x4e00..=0x9fff // Han
            | 0xac00..=0xd7a3 // Hangul
            | 0xfe0f | 0xff01..=0xffef // Variants and full-width forms
            | 0x1f000..=0x1faff // Emoji
    )
}

#[cfg(test)]
mod tests {
    use uewire_codec::bits::{self, BitBuf};

    use super::*;

    fn found_in(lead: usize, fill: bool, bytes: &[u8]) -> Vec<String> {
        let mut bits = BitBuf::repeat(fill, lead);
        bits::append(&mut bits, Cursor::new(bytes));
        let mut texts = Vec::new();
        find((&bits).into(), |text| texts.push(text));
        texts
    }

    #[test]
    fn strings_of_both_widths_are_found_at_every_offset() {
        for (lead, fill) in (0..130).flat_map(|lead| [(lead, false), (lead, true)]) {
            assert_eq!(found_in(lead, fill, b"\x03\0\0\0Al\0"), ["Al"], "{lead}");
            let two = b"\xfc\xff\xff\xffZ\0o\0\xeb\0\0\0\x04\0\0\0Ann\0";
            assert_eq!(found_in(lead, fill, two), ["Zoë", "Ann"], "{lead}");
        }
    }

    #[test]
    fn what_is_cut_unclosed_or_not_text_is_no_string() {
        for bytes in [
            &b"\x09\0\0\0Ann\0"[..],
            b"\x04\0\0\0Anna",
            b"\x04\0\0\0@dy\0",
            b"\xfd\xff\xff\xffA\0\x30\x08\0\0",
            b"\x04\0\0\0A\x01n\0",
            &[0; 40],
            &[0xff; 40],
        ] {
            assert_eq!(found_in(3, true, bytes), [""; 0]);
        }
    }
}
