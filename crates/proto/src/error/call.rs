//! The ways in which a call can fail.

use uewire_codec::EncodeError;

use super::channel::ChannelError;
use super::config::ConfigError;

/// Why a call did nothing. The connection is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The connection has ended, or there is none.
    #[error("there is no such connection, or it has ended")]
    Closed,
    /// No event asked for this answer, or it has been given.
    #[error("no such answer is awaited")]
    NotAsked,
    /// The send buffer is full. The event `Writable` says when to try again.
    #[error("the send buffer is full")]
    Full,
    /// The bunch is over `bunch_bytes`, or a part of it that cannot be fragmented does not fit a packet.
    #[error("the bunch is too large")]
    TooLarge,
    /// The control channel takes only reliable bunches, and is closed with `close`.
    #[error("the control channel takes only reliable bunches that do not close it")]
    ControlChannel,
    /// The peer would not accept the bunch on that channel.
    #[error(transparent)]
    Channel(#[from] ChannelError),
    /// The value does not encode in this dialect.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The timers cannot work.
    #[error(transparent)]
    Config(ConfigError),
    /// A key was supplied, but data packets have no flag to mark them encrypted.
    #[error("a key needs a profile with handler-bits")]
    NoHandlerBit,
    /// The transform adds more than the limit `transform_bytes` leaves free.
    #[error("the transform's overhead is over the limit `transform_bytes`")]
    Overhead,
    /// A key was supplied, but Hello had no token.
    #[error("the client sent no encryption token")]
    NoToken,
    /// Hello was accepted in clear by a server that requires encryption.
    #[error("this server requires encryption")]
    EncryptionRequired,
}
