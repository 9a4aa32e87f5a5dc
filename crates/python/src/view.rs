//! The three kinds of JSON row that a decoder's output can become.

use std::io;

use uewire_capture::actors::Interpreter;
use uewire_capture::explain::Explainer;
use uewire_capture::{Output, json};

use crate::settings::Schema;

pub enum View {
    /// `decode --json`.
    Rows,
    /// `decode --json --actors`.
    TypedRows(Interpreter),
    /// `explain --json`.
    Reports(Box<Explainer>),
}

impl View {
    pub fn new(name: &str, schema: Option<&Schema>) -> Self {
        match (name, schema) {
            ("reports", _) => Self::Reports(Box::default()),
            (_, Some(_)) => Self::TypedRows(Interpreter::default()),
            (_, None) => Self::Rows,
        }
    }

    /// Appends the lines that `output` completes.
    pub fn write(&mut self, output: &Output<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        match (self, output) {
            (Self::Rows, Output::Row(row)) => json::write_row(row, out),
            (Self::TypedRows(interpreter), Output::Row(row)) => json::write_row_with_actors(row, &interpreter.read(row), out),
            (Self::Reports(explainer), _) => {
                explainer.handle(output).map_or(Ok(()), |report| json::write_line(&report, out))
            }
            _ => Ok(()),
        }
    }
}
