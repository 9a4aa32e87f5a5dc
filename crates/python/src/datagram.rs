//! One datagram to a row, and back.

use std::io;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use uewire_capture::json::{Datagrams, JsonError};
use uewire_capture::{Captured, Decoder, Notice, Options, Output, Route};
use uewire_codec::Side;

use crate::settings::{self, Schema};
use crate::view::View;
use crate::{error, from_json};

/// The largest UDP payload.
const MAX_DATAGRAM: usize = 65_527;

#[pyfunction]
pub fn decode<'py>(
    py: Python<'py>,
    data: &[u8],
    engine: Option<&str>,
    sender: Option<&str>,
    key: Option<&str>,
    schema: Option<&Schema>,
) -> PyResult<Bound<'py, PyAny>> {
    if data.len() > MAX_DATAGRAM {
        return Err(error(format_args!("{} bytes are more than a UDP datagram", data.len())));
    }
    let route = match sender {
        Some("client") => Route::From(Side::Client),
        Some("server") => Route::From(Side::Server),
        Some(other) => return Err(error(format!("sender is client or server, not {other:?}"))),
        None => Route::Unknown,
    };
    let mut options = Options::default();
    options.profile = engine.map(settings::profile).transpose()?;
    options.key = settings::key(key)?;
    let schemas = schema.map(|schema| schema.for_reading(options.profile));

    let run = || -> io::Result<Vec<u8>> {
        let (mut view, mut row) = (View::new("rows", schemas), Vec::new());
        let mut sink = |output: Output<'_>| match output {
            Output::Notice(Notice::WrongKey(..)) => {
                Err(io::Error::other("wrong key: it opens the packet as neither GCM nor ECB"))
            }
            Output::Notice(Notice::GuessedSender(_)) => {
                Err(io::Error::other("the datagram does not show who sent it, so give `sender`"))
            }
            _ => view.write(&output, &mut row),
        };
        let mut decoder = Decoder::new(options);
        decoder.push(Captured::new(1, None, route, data.to_vec()), &mut sink)?;
        decoder.finish(&mut sink)?;
        Ok(row)
    };
    // Only a search for the dialect takes long enough to be worth releasing the GIL.
    let row = if options.profile.is_some() { run() } else { py.detach(run) }.map_err(error)?;
    if row.is_empty() {
        return Err(error("the datagram does not show its dialect, so give `engine`"));
    }
    from_json(py, &row)
}

#[pyfunction]
pub fn encode<'py>(
    py: Python<'py>,
    row: &str,
    engine: Option<&str>,
    key: Option<&str>,
) -> PyResult<Bound<'py, PyBytes>> {
    let profile = engine.map(settings::profile).transpose()?;
    let mut datagrams = Datagrams::new(row.as_bytes(), profile).map_err(error)?;
    if let Some(key) = settings::key(key)? {
        datagrams = datagrams.with_key(&key);
    }
    match datagrams.next() {
        Some(Ok((_, bytes))) => Ok(PyBytes::new(py, &bytes)),
        Some(Err(JsonError::Line(_, cause))) => Err(error(cause)),
        Some(Err(cause)) => Err(error(cause)),
        None => Err(error("there is no row")),
    }
}
