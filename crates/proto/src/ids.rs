//! The handles by which events and calls name things.

use core::fmt;

/// Tells the ids of one server from those of another. It is random.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ServerTag(pub u32);

/// Names one connection of a server. It is never reused, and no other server takes it for its own,
/// so a late or misdirected call fails and changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias = "UNetConnection")]
pub struct ConnectionId(pub(crate) slotmap::DefaultKey, pub(crate) ServerTag);

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", slotmap::Key::data(&self.0))
    }
}

/// Names a tracked bunch: one that is to be reported as delivered or lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SendId(pub(crate) u64);
