//! Finding the objects in JSON Lines, or in what tools make of them: an array, or indented text.

use std::io::BufRead;

use serde_json::Value;

use super::JsonError;
use crate::source::Lines;

pub(super) const MAX_OBJECT_BYTES: usize = 4 << 20;
/// A parsed value takes about a hundred bytes however short its text, so their number is bounded
/// too. A datagram of 2,048 bytes that is all empty bunches has under 12,000.
pub(super) const MAX_VALUES: usize = 32_768;

pub(super) struct Objects<R> {
    lines: Lines<R>,
    /// What is left of the present line.
    rest: std::vec::IntoIter<u8>,
    line_number: u64,
    /// The line on which an array of rows began, until it ends.
    array_start: Option<u64>,
}

impl<R: BufRead> Objects<R> {
    pub fn new(lines: Lines<R>) -> Self {
        Self { lines, rest: Vec::new().into_iter(), line_number: 0, array_start: None }
    }

    /// The text of the next object, and the line on which it starts.
    pub fn next_object(&mut self) -> Result<Option<(u64, Vec<u8>)>, JsonError> {
        while let Some(byte) = self.next_byte()? {
            match byte {
                b'{' => return self.read_object().map(Some),
                b'[' if self.array_start.is_none() => self.array_start = Some(self.line_number),
                b']' if self.array_start.is_some() => self.array_start = None,
                b',' | b' ' | b'\t' => {}
                _ => return Err(self.refuse(self.line_number, "a row is a JSON object".into())),
            }
        }
        match self.array_start.take() {
            Some(start) => {
                Err(self.refuse(start, "the array does not end; the file may be cut short".into()))
            }
            None => Ok(None),
        }
    }

    /// Reads on from an object's opening brace.
    fn read_object(&mut self) -> Result<(u64, Vec<u8>), JsonError> {
        let start = self.line_number;
        let mut text = vec![b'{'];
        let mut depth = 1_usize;
        let mut values = 0;
        let mut is_in_string = false;
        let mut is_escaped = false;
        while depth > 0 {
            let Some(byte) = self.next_byte()?.filter(|_| text.len() < MAX_OBJECT_BYTES) else {
                let what =
                    format!("the object does not end, or not within {MAX_OBJECT_BYTES} bytes");
                return Err(self.refuse(start, what));
            };
            match byte {
                _ if std::mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = is_in_string,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b'{' => depth += 1,
                b'}' => depth -= 1,
                _ => {}
            }
            values += usize::from(!is_in_string && matches!(byte, b',' | b'[' | b'{'));
            if values > MAX_VALUES {
                return Err(self.refuse(start, format!("a row has at most {MAX_VALUES} values")));
            }
            text.push(byte);
        }
        Ok((start, text))
    }

    /// Gives up the present line, so that reading can go on with the next.
    fn refuse(&mut self, line: u64, what: String) -> JsonError {
        self.rest = Vec::new().into_iter();
        JsonError::Line(line, what)
    }

    fn next_byte(&mut self) -> Result<Option<u8>, JsonError> {
        while self.rest.len() == 0 {
            let Some(line) = self.lines.next_line()? else { return Ok(None) };
            if !["#", "//", "```"].iter().any(|remark| line.text.starts_with(remark.as_bytes())) {
                self.line_number = line.number;
                self.rest = Vec::from(line.text).into_iter();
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
