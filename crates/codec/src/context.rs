//! What a parser or a writer is told beside the bits.

use crate::{Profile, Side};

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
