//! Finding the objects in JSON Lines, or in what tools make of them: an array, or indented text.

use std::io::BufRead;

use serde_json::Value;

use super::JsonError;
use crate::source::Lines;

const MAX_OBJECT: usize = 4 << 20;

pub(super) struct Objects<R> {
    lines: Lines<R>,
    /// The present line, and its number.
    rest: std::vec::IntoIter<u8>,
    number: u64,
}

impl<R: BufRead> Objects<R> {
    pub fn new(lines: Lines<R>) -> Self {
        Self { lines, rest: Vec::new().into_iter(), number: 0 }
    }

    /// The text of the next object, and the line on which it starts.
    pub fn next_object(&mut self) -> Result<Option<(u64, Vec<u8>)>, JsonError> {
        let (mut text, mut start, mut depth) = (Vec::new(), 0, 0_usize);
        let (mut in_string, mut is_escaped) = (false, false);
        while let Some(byte) = self.next_byte()? {
            match byte {
                b'[' | b']' | b',' | b' ' | b'\t' if depth == 0 => continue,
                b'{' if depth == 0 => (start, depth) = (self.number, 1),
                _ if depth == 0 => {
                    self.rest = Vec::new().into_iter();
                    return Err(JsonError::Line(self.number, "a row is a JSON object".into()));
                }
                _ if text.len() >= MAX_OBJECT => break,
                _ if std::mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = in_string,
                b'"' => in_string = !in_string,
                b'{' if !in_string => depth += 1,
                b'}' if !in_string => depth -= 1,
                _ => {}
            }
            text.push(byte);
            if depth == 0 {
                return Ok(Some((start, text)));
            }
        }
        if depth == 0 {
            Ok(None)
        } else {
            Err(JsonError::Line(
                start,
                format!("the object does not end, or not within {MAX_OBJECT} bytes"),
            ))
        }
    }

    fn next_byte(&mut self) -> Result<Option<u8>, JsonError> {
        while self.rest.len() == 0 {
            let Some((number, line)) = self.lines.next_line()? else { return Ok(None) };
            if !["#", "//", "```"].iter().any(|remark| line.starts_with(remark.as_bytes())) {
                (self.number, self.rest) = (number, Vec::from(line).into_iter());
            }
        }
        Ok(self.rest.next())
    }
}

/// Turns `3.0` back into `3`, as a data frame or a spreadsheet leaves it.
pub(super) fn restore_integers(value: &mut Value) {
    const EXACT: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        // A timestamp of -0.0 has a sign to keep.
        Value::Object(keys) => keys
            .iter_mut()
            .filter(|(key, _)| *key != "timestamp")
            .for_each(|(_, value)| restore_integers(value)),
        _ => {
            if let Some(whole) = value
                .as_f64()
                .filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() <= EXACT)
            {
                *value = (whole as i64).into();
            }
        }
    }
}
