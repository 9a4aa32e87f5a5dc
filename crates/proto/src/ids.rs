//! The handles by which events and calls name things.

use core::fmt;

/// Names one connection of a server. It is never reused, so a late call is harmless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias = "UNetConnection")]
pub struct ConnectionId(pub(crate) slotmap::DefaultKey);

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", slotmap::Key::data(&self.0))
    }
}

/// Names a tracked bunch: one that is to be reported as delivered or lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SendId(pub(crate) u64);
