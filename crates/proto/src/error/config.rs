//! The ways in which a configuration can be unusable.

/// Why a configuration cannot work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The profile has `payload=opaque`.
    #[error("with payload=opaque only the handshake can be spoken")]
    Opaque,
    /// A timer that repeats is under a millisecond, or `rotation_max` is below `rotation_min`.
    #[error(
        "resend, keep_alive and rotation_min must be 1 ms or more, and rotation_max no less than rotation_min"
    )]
    Timers,
    /// A limit leaves no room to work in.
    #[error("the limit `{0}` leaves no room")]
    Limit(&'static str),
    /// Encryption is required, but the dialect has no token or no handler bit.
    #[error("encryption needs a release from 4.18 and a profile with handler-bits")]
    NoEncryption,
    /// This setting cannot be part of a URL.
    #[error("`{0}` cannot be part of a URL")]
    NotInUrl(&'static str),
    /// The timer `reorder` is under a millisecond or over a second.
    #[error(
        "the reorder wait must be from 1 ms to 1 s; `unprotected.no_reorder_buffer` turns it off"
    )]
    ReorderWait,
    /// The bytes of `framing` are not as many as the profile says.
    #[error("the prefix and the suffix must have the lengths that the profile gives this side")]
    Framing,
}
