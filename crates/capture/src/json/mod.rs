//! JSON Lines: one object for each datagram, which can be edited and encoded again.

mod actors;
mod bunch;
mod encryption;
mod handshake;
mod message;
mod objects;
mod read;
mod row;
mod write;

use std::io::{self, Write};

pub use read::{Datagrams, JsonError};

use crate::Row;
use crate::actors::TypedBunch;
use crate::inert::Inert;

/// Writes a row as one line. For many rows, [`Lines`] is quicker.
pub fn write_row(row: &Row<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut lines = Lines::default();
    lines.push(row)?;
    lines.drain_to(out)
}

/// As [`write_row`], and a packet gains the key `actors`. An
/// [`Interpreter`](crate::actors::Interpreter) gives those.
pub fn write_row_with_actors(
    row: &Row<'_>,
    actors: &[TypedBunch<'_>],
    out: &mut impl Write,
) -> io::Result<()> {
    let mut lines = Lines::default();
    lines.push_with_actors(row, actors)?;
    lines.drain_to(out)
}

/// Rows as JSON Lines, gathered so that they can be written in large blocks.
#[derive(Debug, Default)]
pub struct Lines(write::Json);

impl Lines {
    /// Adds a row, as [`write_row`] writes it.
    pub fn push(&mut self, row: &Row<'_>) -> io::Result<()> {
        write::row(&mut self.0, row, None)
    }

    /// Adds a row, as [`write_row_with_actors`] writes it.
    pub fn push_with_actors(&mut self, row: &Row<'_>, actors: &[TypedBunch<'_>]) -> io::Result<()> {
        write::row(&mut self.0, row, Some(actors::of_row(row, actors)))
    }

    /// Adds the key `input_error` to the latest row, if that is still here, to say that the input goes on
    /// and could not be read. [`Datagrams`] refuses such a row, so a pipeline does not save a part in
    /// place of the whole.
    pub fn mark_last(&mut self, error: &str) -> io::Result<()> {
        let text = &mut self.0.text;
        if text.ends_with(b"}\n") {
            text.truncate(text.len() - 2);
            text.extend(b",\"input_error\":");
            write_line(&error, text)?;
            text.insert(text.len() - 1, b'}');
        }
        Ok(())
    }

    /// How many bytes wait.
    pub fn buffered_bytes(&self) -> usize {
        self.0.text.len()
    }

    /// Writes all that waits.
    pub fn drain_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(self.0.text.drain(..).as_slice())
    }
}

/// Writes any value as one line, with every character that a terminal could act on escaped.
pub fn write_line(value: &impl serde::Serialize, out: &mut impl Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Inert))?;
    out.write_all(b"\n")
}

type Refusal = Box<dyn std::error::Error>;

/// The value of a key that this kind of row must have.
fn required<T>(value: Option<T>, key: &str) -> Result<T, Refusal> {
    value.ok_or_else(|| format!("`{key}` is missing").into())
}

/// The first `len` bits of some hex, which must hold no more than those.
fn unhex(text: &str, len: Option<usize>, key: &str) -> Result<uewire_codec::bits::BitBuf, Refusal> {
    let bytes = hex::decode(text).map_err(|error| format!("`{key}` is not hex: {error}"))?;
    let len = len.unwrap_or(bytes.len() * 8);
    let bits = uewire_codec::bits::from_bytes(bytes.clone(), len);
    if bits.len() != len || uewire_codec::bits::to_bytes(&bits) != bytes {
        return Err(
            format!("`{key}` does not hold exactly {len} bits; change its length with it").into()
        );
    }
    Ok(bits)
}
