//! Logging through the `log` crate. Without the feature `log` it compiles to nothing.

use core::fmt::Debug;
use core::net::SocketAddr;

/// Logs at a level of `log::Level`. Text from the wire must be formatted with `{:?}`.
macro_rules! log {
    ($level:ident, $($argument:tt)*) => {{
        #[cfg(feature = "log")]
        ::log::log!(::log::Level::$level, $($argument)*);
        #[cfg(not(feature = "log"))]
        let _ = format_args!($($argument)*);
    }};
}
pub(crate) use log;

/// Logs that a state machine of the connection with `peer` has changed state, if it has.
#[inline]
pub(crate) fn log_transition<S: Debug + PartialEq>(
    peer: SocketAddr,
    machine: &str,
    old: S,
    new: S,
) {
    if old != new {
        log!(Debug, "{peer}: {machine} {old:?} -> {new:?}");
    }
}
