//! Hiding passwords, tickets and player ids in text that is to be shown or logged.
//!
//! Only what is known to be harmless is kept, such as a host, a map and the option `Name`. The rest
//! becomes as many stars.
//!
//! ```
//! use uewire_codec::secrets::{Secrets, hide_url};
//!
//! let url = "10.0.0.1/Arena?Name=Ann?Password=hunter2?dGlja2V0==";
//! assert_eq!(hide_url(url), "10.0.0.1/Arena?Name=Ann?Password=*******?**********");
//!
//! let mut secrets = Secrets::default();
//! secrets.learn_url(url);
//! assert_eq!(secrets.hide_in("hunter2 is not the password"), "******* is not the password");
//! ```

mod message;
mod url;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::message::ControlMessage;
use crate::primitive::{Encoding, NetString};
use message::{Text, visit_texts};
use url::{JOINERS, Spans, hidden_in_options, hidden_in_url, is_known_option, starred};

/// Past this many bytes of values, or this many values, every reason is hidden whole.
const MAX_BYTES: usize = 64 << 10;
const MAX_VALUES: usize = 256;
/// A value that is shorter than this is hidden only as a whole word: `1` is not in `401`.
const SHORT: usize = 4;
/// A part of a value that is shorter than this may be a common word.
const PART: usize = 6;
/// This many bytes of a value give it away, as when a server quotes the start of a ticket.
const PIECE: usize = 12;

/// A URL, or the path of a map, with stars for all that is not known to be harmless.
pub fn hide_url(url: &str) -> String {
    starred(url, hidden_in_url(url))
}

/// The hidden values of one connection, kept so that they can be found in what a peer echoes.
#[derive(Clone, Default)]
pub struct Secrets {
    /// In lower case.
    values: Vec<String>,
    is_full: bool,
}

impl Secrets {
    /// Notes a value that is secret as a whole, such as a token or a player id.
    pub fn learn_value(&mut self, value: &str) {
        self.keep(value);
        // A server may name a part alone, such as the token of `Bearer TOKEN`.
        let parts = value.split([' ', ':', ',', '|']);
        parts.filter(|part| (PART..PIECE).contains(&part.len())).for_each(|part| self.keep(part));
    }

    fn keep(&mut self, value: &str) {
        let value = value.to_ascii_lowercase();
        if value.is_empty() || self.is_full || self.values.contains(&value) {
            return;
        }
        self.is_full =
            self.values.len() == MAX_VALUES || self.allocated_bytes() + value.len() > MAX_BYTES;
        self.values.extend((!self.is_full).then_some(value));
    }

    /// Notes all that [`hide_url`] hides.
    pub fn learn_url(&mut self, url: &str) {
        for hidden in hidden_in_url(url).into_iter().map(|span| &url[span]) {
            self.learn_value(hidden);
            for pair in hidden.split(['&', ';']) {
                let (name, value) = pair.split_once('=').unwrap_or(("", pair));
                value.split(JOINERS).for_each(|value| self.learn_value(value));
                // A name such as `Version` is a word that a reason may well use.
                let is_word = name.len() < PIECE && name.chars().all(char::is_alphabetic);
                if !is_known_option(name) && (!is_word || value.trim_matches('=').is_empty()) {
                    self.learn_value(name);
                }
            }
        }
    }

    /// Notes all that [`hide_message`](Self::hide_message) hides.
    pub fn learn(&mut self, message: &ControlMessage) {
        visit_texts(&mut message.clone(), &mut |kind: Text, string: &mut NetString| match kind {
            Text::Secret => self.learn_value(&string.text()),
            Text::Url => self.learn_url(&string.text()),
            Text::Reason => {}
        });
    }

    /// The reason for a refusal, a kick or a close, with stars for the options of any URL in it and for
    /// the values that have been learnt.
    pub fn hide_in(&self, reason: &str) -> String {
        let mut spans = options_in_prose(reason);
        spans.extend(self.echoes(&reason.to_ascii_lowercase()));
        spans.extend(self.is_full.then_some(0..reason.len()));
        starred(reason, spans)
    }

    /// Overwrites each field that is not known to be harmless. The message keeps its length in bits.
    pub fn hide_message(&self, message: &mut ControlMessage) {
        visit_texts(message, &mut |kind: Text, string: &mut NetString| {
            rewrite(string, |text: &str| match kind {
                Text::Secret => "*".repeat(text.encode_utf16().count()),
                Text::Url => hide_url(text),
                Text::Reason => self.hide_in(text),
            });
        });
    }

    /// Frees the values. From then on every reason is hidden whole, since any might hold one.
    pub fn forget(&mut self) {
        *self = Self { values: Vec::new(), is_full: true };
    }

    /// The heap that the values take.
    pub fn allocated_bytes(&self) -> usize {
        self.values.iter().map(|value| size_of::<String>() + value.len()).sum()
    }

    fn echoes(&self, text: &str) -> Spans {
        let mut spans = Spans::new();
        for value in self.values.iter().filter(|value| value.len() < PIECE) {
            let stands_alone = |at: usize| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + value.len()..].starts_with(char::is_alphanumeric)
            };
            let found = text.match_indices(value.as_str()).map(|(at, _)| at);
            let found = found.filter(|&at| value.len() >= SHORT || stands_alone(at));
            spans.extend(found.map(|at| at..at + value.len()));
        }
        let mut pieces: BTreeMap<&[u8], Spans> = BTreeMap::new();
        for (at, piece) in text.as_bytes().windows(PIECE).enumerate() {
            pieces.entry(piece).or_default().push(at..at + PIECE);
        }
        for piece in self.values.iter().flat_map(|value| value.as_bytes().windows(PIECE)) {
            spans.extend(pieces.remove(piece).into_iter().flatten());
        }
        spans
    }
}

/// It shows how many values there are, and none of them.
impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("values", &self.values.len()).finish_non_exhaustive()
    }
}

/// What is hidden of the words of a sentence that are URLs or options.
fn options_in_prose(text: &str) -> Spans {
    let mut spans = Spans::new();
    let mut start = 0;
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end().trim_end_matches(['"', '\'', ')', ']', '>', '.', ',', ':']);
        let ends_known_name = |at: usize| {
            let name = word[..at].rsplit(|c: char| !c.is_alphanumeric()).next()?;
            is_known_option(name).then_some(at - name.len())
        };
        let options = word.match_indices('=').find_map(|(at, _)| ends_known_name(at));
        let options = options.into_iter().chain(word.find('?')).min();
        // `Error #4` and `Ann#1234` have no portal.
        let is_url = word.contains("://") || (word.contains('/') && word.contains('#'));
        let url_start = word.find(|c: char| c.is_alphanumeric() || "/?#".contains(c)).unwrap_or(0);
        let shifted = |span: core::ops::Range<usize>, by: usize| span.start + by..span.end + by;
        if is_url {
            let hidden = hidden_in_url(&word[url_start..]);
            spans.extend(hidden.into_iter().map(|span| shifted(span, start + url_start)));
        }
        let hidden = options.into_iter().flat_map(|at| hidden_in_options(word, at));
        spans.extend(hidden.map(|span| shifted(span, start)));
        start += piece.len();
    }
    spans
}

/// Replaces a string's text with one of the same length, in the same encoding.
fn rewrite(string: &mut NetString, hide: impl FnOnce(&str) -> String) {
    let Some(last) = string.last_unit() else { return };
    // Some servers leave out the closing NUL, and then the last unit is part of the secret.
    let last = if last == 0 { 0 } else { b'*'.into() };
    // UTF-8 is hidden a byte at a time, since one star cannot take the room of a longer character.
    let unit = match string.encoding() {
        Encoding::Utf16 => Encoding::Utf16,
        Encoding::Latin1 | Encoding::Utf8 => Encoding::Latin1,
    };
    let hidden = NetString::from_units(unit, string.units())
        .and_then(|units| NetString::encode(&hide(&units.text()), unit, last))
        .and_then(|hidden| NetString::from_units(string.encoding(), hidden.units()));
    *string = hidden.unwrap_or_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_what_is_harmless() {
        for (url, shown) in [
            (
                "[::1]:7777/Game/Map?name=Zoë?listen?-Team",
                "[::1]:7777/Game/Map?name=Zoë?listen?-Team",
            ),
            ("?Name=Ann&Password=x", "?Name=Ann&**********"),
            ("?Name=Ann;x?Team=1=2?Game=a%26b", "?Name=Ann;*?Team=1=*?Game=a%***"),
            ("Map?dGlja2V0==?t1ck?Key=v", "Map?**********?****?*****"),
            ("Map#Name=x?Password=é😀", "Map#******?Password=***"),
            ("/Game/Map&Token=x", "/Game/Map&*******"),
            ("ann:pw@host/Map", "******@host/Map"),
            ("https://ann:pw@cdn/signed/a.pak?sig=1", "https://******@cdn/************?*****"),
        ] {
            assert_eq!(hide_url(url), shown);
        }
    }

    #[test]
    fn a_reason_keeps_its_words_and_loses_what_it_echoes() {
        let mut secrets = Secrets::default();
        secrets.learn_url("?Name=Ann&Pin=1?Version=open sesame?Ticket=abcdefghijklmnopqrstuvwxyz");
        for (reason, shown) in [
            (
                "Who are you? Error #401, code=7: Version",
                "Who are you? Error #401, code=7: Version",
            ),
            ("Ann, 1 and 'OPEN SESAME' are wrong", "Ann, * and '***********' are wrong"),
            ("bad ticket abcdefghijklm...", "bad ticket *************..."),
            ("refused \"?Name=Bob?Other=x#y\": full", "refused \"?Name=Bob?*******#*\": full"),
            ("options:Name=Bob&Key=x; Password=y", "options:Name=Bob&****** Password=*"),
            ("no /Game/Map#portal here", "no /Game/Map#****** here"),
        ] {
            assert_eq!(secrets.hide_in(reason), shown);
        }
    }

    #[test]
    fn values_that_are_forgotten_stay_hidden() {
        let mut secrets = Secrets::default();
        secrets.learn_value("hunter2");
        secrets.forget();
        secrets.learn_value("swordfish");
        assert_eq!((secrets.allocated_bytes(), &*secrets.hide_in("no hunter2")), (0, "**********"));
    }

    #[test]
    fn more_values_than_can_be_kept_hide_the_whole_reason() {
        let mut secrets = Secrets::default();
        (0..=MAX_VALUES).for_each(|number| secrets.learn_value(&alloc::format!("v{number}")));
        assert_eq!(secrets.hide_in("v256 no"), "*******");
    }
}
