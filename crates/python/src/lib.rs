//! `uewire._native`: the part of the Python package that calls the Rust crates.
//!
//! The public names, their defaults and their docstrings are in `python/uewire/`. Rows and events
//! cross as JSON, so that they have the one form that the command gives them.

mod capture;
mod client;
mod conformance;
mod datagram;
mod endpoint;
mod server;
mod settings;
mod values;
mod view;

use std::fmt::Display;

use pyo3::prelude::*;

pyo3::import_exception!(uewire._errors, Error);

/// A `uewire.Error` with this cause.
fn error(cause: impl Display) -> PyErr {
    Error::new_err(cause.to_string())
}

/// Makes a `uewire.Error` that says what its cause is about.
fn about<E: Display>(subject: impl Display) -> impl FnOnce(E) -> PyErr {
    move |cause| error(format_args!("{subject}: {cause}"))
}

/// The Python value of a JSON text.
fn from_json<'py>(py: Python<'py>, json: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let parser =
        jiter::PythonParse { cache_mode: jiter::StringCacheMode::Keys, ..Default::default() };
    parser.python_parse(py, json).map_err(error)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        capture::Capture,
        client::Client,
        conformance::{Target, cases, check},
        datagram::{decode, encode},
        server::Server,
        settings::{Dialect, Schema},
    };
}
