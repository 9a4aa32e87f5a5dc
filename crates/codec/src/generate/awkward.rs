//! Values that are legal on the wire and awkward to handle.
//!
//! Each table starts with its plainest entry, and a lower choice picks an earlier one. So a failing
//! value shrinks to the plainest that still fails.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::any;
use crate::message::Login;
use crate::primitive::{Encoding, NetString, PlayerId};
use crate::{Context, Profile};

/// Stands for a lone surrogate, which a `String` cannot hold, until the text is encoded.
const SURROGATE: char = '\u{e000}';
/// The most units in a string that every dialect takes, less its NUL.
const LONGEST_STRING: usize = 1023;
/// The most units in a URL. At three bytes each, its Login still fits the 64 KiB of one bunch.
const LONGEST_URL: usize = 18_000;
const MOST_ODDITIES: usize = 6;

const KEYS: [&str; 5] = ["Name", "Password", "Team", "SplitscreenCount", "SpectatorOnly"];
const BLANKS: [&str; 4] = ["", " ", " Ann ", "\u{a0}"];
const SEPARATORS: [&str; 12] =
    ["a=b", "a==", "a&b=c", "a,b", "a;b", "a\"b", "a'b", "a\\b", "../a", "%", "%s{}", "a#b"];
const CONTROLS: [&str; 6] = ["a\nb", "a\r\nb", "a\0b", "a\tb", "\x1b[2J", "a\u{202e}b"];
/// Among them are characters whose length changes with their case, and one of two UTF-16 units.
const WIDE: [&str; 8] = ["é", "玩家", "İ", "ß", "e\u{301}", "🙂", "\u{e000}", "a\u{e000}b"];
const NUMBERS: [&str; 12] = [
    "0",
    "-1",
    "255",
    "256",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967296",
    "18446744073709551616",
    "+1",
    "1e999",
    "NaN",
];
const LENGTHS: [usize; 6] = [17, 33, 65, 257, 1000, LONGEST_URL];

/// One of `items`. Unlike a remainder, a share of the range falls as the choice does.
fn ranked<T: Copy>(choice: u8, items: &[T]) -> T {
    items[usize::from(choice) * items.len() / 256]
}

fn text(kind: u8, which: u8) -> String {
    let tables: [&[&str]; 5] = [&BLANKS, &NUMBERS, &SEPARATORS, &CONTROLS, &WIDE];
    match ranked(kind, &[0, 1, 2, 3, 4, 5, 6]) {
        5 => "a".repeat(ranked(which, &LENGTHS)),
        // A cut at a power of two falls inside a character of three bytes.
        6 => "玩".repeat(ranked(which, &LENGTHS)),
        table => ranked(which, tables[table]).into(),
    }
}

/// Up to `most` units of `text` and a NUL, with each stand-in made a lone surrogate.
fn encode(text: &str, most: usize, is_utf8: bool) -> NetString {
    let units: Vec<u16> = text.encode_utf16().take(most).collect();
    let text = String::from_utf16_lossy(&units);
    if is_utf8 {
        let parts: Vec<&[u8]> = text.split(SURROGATE).map(str::as_bytes).collect();
        let bytes = [parts.join(&b"\xed\xa0\x80"[..]), Vec::from([0])].concat();
        return NetString::from_units(Encoding::Utf8, bytes).unwrap_or_default();
    }
    if text.is_ascii() {
        return NetString::new(&text);
    }
    let units = units.into_iter().map(|unit| if unit == SURROGATE as u16 { 0xd800 } else { unit });
    NetString::from_units(Encoding::Utf16, units.chain([0]).flat_map(u16::to_le_bytes).collect())
        .unwrap_or_default()
}

/// A string that is empty, blank or long, an extreme number, or holds separators, control
/// characters, wide characters or a lone surrogate.
pub fn awkward_string(u: &mut Unstructured<'_>, cx: &Context) -> NetString {
    let most = LONGEST_STRING.min((cx.limits.elements as usize).saturating_sub(1));
    encode(&text(any(u), any(u)), most, false)
}

pub(super) fn player_id(u: &mut Unstructured<'_>, profile: &Profile) -> PlayerId {
    let id = encode(&text(any(u), any(u)), LONGEST_STRING, false);
    PlayerId::new(&id.text(), profile)
}

/// One way in which a Login departs from `?Name=Ann`.
#[derive(Clone, Copy)]
enum Oddity {
    None,
    Name,
    Option,
    Number,
    RepeatedName,
    Case,
    Syntax,
    ManyOptions,
    Map,
    PlayerId,
    Platform,
}

/// The name and the options come up most, since handlers do the most with them.
const ODDITIES: [Oddity; 16] = {
    use Oddity::*;
    [
        None,
        Name,
        Name,
        Name,
        Option,
        Option,
        Number,
        Number,
        RepeatedName,
        Case,
        Syntax,
        Syntax,
        ManyOptions,
        Map,
        PlayerId,
        Platform,
    ]
};

/// A Login that encodes in the profile, and departs from `?Name=Ann` in up to six ways.
///
/// Its options may be empty, huge, repeated, in another case, or without a value or a key. Its name,
/// map, player id and platform may be [awkward strings](awkward_string).
pub fn awkward_login(u: &mut Unstructured<'_>, profile: &Profile) -> Login {
    let mut login = Login::new("", profile);
    let mut map = String::new();
    let mut name_key = "Name";
    let mut name = String::from("Ann");
    let mut options = String::new();
    for _ in 0..MOST_ODDITIES {
        let [oddity, key, kind, which]: [u8; 4] = any(u);
        let other_key = ranked(key, &KEYS[1..]);
        match ranked(oddity, &ODDITIES) {
            Oddity::None => {}
            Oddity::Name => name = text(kind, which),
            Oddity::Option => options += &format!("?{other_key}={}", text(kind, which)),
            Oddity::Number => options += &format!("?{other_key}={}", ranked(which, &NUMBERS)),
            Oddity::RepeatedName => options += ranked(which, &["?Name=Bob", "?name=Bob"]),
            Oddity::Case => name_key = ranked(which, &["name", "NAME"]),
            Oddity::Syntax => {
                let key = ranked(key, &KEYS);
                let [before, after] = ranked(
                    which,
                    &[["?", ""], ["?", "="], ["??", "=1"], ["?=", ""], ["?-", ""], ["#", "=1"]],
                );
                options += &format!("{before}{key}{after}");
            }
            Oddity::ManyOptions => {
                options.extend((0..ranked(which, &[17, 257, 1025])).map(|n| format!("?k{n}=1")));
            }
            Oddity::Map => map = text(kind, which),
            Oddity::PlayerId => {
                login.player_id = player_id(&mut Unstructured::new(&[kind, which]), profile);
            }
            Oddity::Platform => {
                let platform = encode(&text(kind, which), LONGEST_STRING, false);
                login.platform = login.platform.and(Some(platform));
            }
        }
    }
    let is_unlimited = profile.has_login_url_bytes() || profile.has_long_login_strings();
    let most = if is_unlimited { LONGEST_URL } else { LONGEST_STRING };
    let url = format!("{map}?{name_key}={name}{options}");
    Login { url: encode(&url, most, profile.has_login_url_bytes()), ..login }
}
