//! The kinds of JSON row that a decoder's output can become.

use std::io;

use uewire_capture::actors::{Interpreter, Schemas, Tracker};
use uewire_capture::explain::Explainer;
use uewire_capture::{Output, json};

pub enum View {
    /// `decode --json`.
    Rows,
    /// `decode --json --actors`.
    TypedRows(Box<Interpreter>),
    /// `explain --json`.
    Reports(Box<Explainer>),
    /// `actors --json`.
    Actors(Box<Tracker>),
}

impl View {
    /// Rows show actors if there are classes to read them by.
    pub fn new(name: &str, schemas: Option<Schemas>) -> Self {
        match (name, schemas) {
            ("reports", _) => Self::Reports(Box::default()),
            ("actors", schemas) => Self::Actors(Tracker::new(schemas.unwrap_or_default()).into()),
            (_, Some(schemas)) => Self::TypedRows(Interpreter::new(schemas).into()),
            (_, None) => Self::Rows,
        }
    }

    /// Appends the lines that `output` completes.
    pub fn write(&mut self, output: &Output<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        match (self, output) {
            (Self::Rows, Output::Row(row)) => json::write_row(row, out)?,
            (Self::TypedRows(interpreter), Output::Row(row)) => {
                json::write_row_with_actors(row, &interpreter.read(row), out)?
            }
            (Self::TypedRows(interpreter), Output::Ended(ended)) => interpreter.end(ended.id),
            (Self::Reports(explainer), _) => {
                explainer.handle(output).iter().try_for_each(|it| json::write_line(it, out))?
            }
            (Self::Actors(tracker), _) => {
                tracker.handle(output).iter().try_for_each(|it| json::write_line(it, out))?
            }
            _ => {}
        }
        Ok(())
    }
}
