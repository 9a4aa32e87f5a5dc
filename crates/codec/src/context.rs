use core::fmt;

use crate::Profile;

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Side {
    /// The end that starts the handshake.
    Client,
    /// The end that listens.
    Server,
}

impl Side {
    /// The other end.
    pub const fn peer(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

/// Caps on what is read or written, whatever the dialect allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// The longest datagram in bytes; 2,048 by default.
    ///
    /// This is not the profile's `max-packet`: handlers make real datagrams longer than that.
    /// A sender gets that limit from [`Context::within_max_packet`].
    pub datagram_bytes: u32,
    /// The most units in a string or elements in an array; 65,536 by default.
    pub elements: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { datagram_bytes: 2048, elements: 65_536 }
    }
}

/// All that a parser or a writer must be told, since no datagram says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Context {
    /// The dialect.
    pub profile: Profile,
    /// Who sends the bits. Some layouts depend on it.
    pub sender: Side,
    /// Caps on sizes.
    pub limits: Limits,
}

impl Context {
    /// A context with the default limits.
    pub fn new(profile: Profile, sender: Side) -> Self {
        Self { profile, sender, limits: Limits::default() }
    }

    /// This context, refusing any datagram over the profile's `max-packet`, as a sender should. The
    /// sender's prefix and suffix come on top of that.
    #[must_use]
    pub fn within_max_packet(mut self) -> Self {
        let framing = self.profile.prefix_len(self.sender) + self.profile.suffix_len(self.sender);
        let most = (self.profile.max_packet() + framing) as u32;
        self.limits.datagram_bytes = self.limits.datagram_bytes.min(most);
        self
    }
}
