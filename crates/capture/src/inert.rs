//! JSON text in which nothing from the wire can act on a terminal.

use std::io::{self, Write};

/// Any value as one line of JSON.
pub(crate) fn to_text(value: &impl serde::Serialize) -> String {
    let mut text = Vec::new();
    _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Inert));
    String::from_utf8(text).unwrap_or_default()
}

/// JSON escapes only the controls below the space; this adds the others, and those that turn text round.
pub(crate) struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match c.is_control() || turns_text(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

/// Whether a character changes the direction of the text around it, or breaks its line.
pub(crate) fn turns_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
