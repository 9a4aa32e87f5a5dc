//! What the client and the server share: time, addresses and events as Python has them.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use uewire_proto::{Endpoint, Instant};

use crate::{about, error, from_json};

/// An event's class in `uewire.events`, and its fields.
pub type Event = (&'static str, serde_json::Value);
/// The class, the fields, and the length of those as JSON, by which a queue limits its memory.
pub type PyEvent<'py> = (&'static str, Bound<'py, PyAny>, usize);
/// A datagram, and the host and the port that it goes to.
pub type Transmit<'py> = (Bound<'py, PyBytes>, (String, u16));

/// Takes an endpoint for one call. Waiting for it could deadlock with the GIL.
pub fn lock<T>(state: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    state.try_lock().map_err(|cause| match cause {
        TryLockError::WouldBlock => error("the endpoint is in use by another call"),
        TryLockError::Poisoned(_) => error("the endpoint has failed in an earlier call"),
    })
}

pub fn instant(seconds: f64) -> PyResult<Instant> {
    Ok(Duration::try_from_secs_f64(seconds).map_err(about("now"))?.into())
}

pub fn address(ip: &str, port: u16, scope: u32) -> PyResult<SocketAddr> {
    let (bare, named_scope) = ip.split_once('%').unwrap_or((ip, ""));
    let mut address = SocketAddr::new(bare.parse().map_err(about(format_args!("{ip:?}")))?, port);
    if let SocketAddr::V6(v6) = &mut address {
        v6.set_scope_id(named_scope.parse().unwrap_or(scope));
    }
    Ok(address)
}

pub fn poll_transmit<'py>(
    py: Python<'py>,
    endpoint: &mut impl Endpoint,
    buffer: &mut Vec<u8>,
    now: f64,
) -> PyResult<Option<Transmit<'py>>> {
    Ok(endpoint.poll_transmit(instant(now)?, buffer).map(|path| {
        let host = match path.remote {
            SocketAddr::V6(v6) if v6.scope_id() != 0 => format!("{}%{}", v6.ip(), v6.scope_id()),
            remote => remote.ip().to_string(),
        };
        (PyBytes::new(py, buffer), (host, path.remote.port()))
    }))
}

/// Rounded up, so that a caller who wakes at that time finds the timer due.
pub fn poll_timeout(endpoint: &impl Endpoint) -> Option<f64> {
    endpoint.poll_timeout().map(|due| Duration::from(due).as_secs_f64() + 1e-6)
}

pub fn to_python<'py>(py: Python<'py>, value: &serde_json::Value) -> PyResult<Bound<'py, PyAny>> {
    from_json(py, &serde_json::to_vec(value).map_err(error)?)
}

pub fn event(py: Python<'_>, (class, fields): Event) -> PyResult<PyEvent<'_>> {
    let json = serde_json::to_vec(&fields).map_err(error)?;
    Ok((class, from_json(py, &json)?, json.len()))
}
