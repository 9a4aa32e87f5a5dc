//! The ways in which a bunch can break the rules of its channel.

/// Why the bunches of a channel cannot be accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum ChannelError {
    /// As many bunches as the reliable buffer holds wait behind a gap.
    #[error("too many reliable bunches wait behind a gap")]
    QueueFull,
    /// The connection's `receive_bytes` are used up.
    #[error("too many bytes wait behind gaps or to be reassembled")]
    BufferFull,
    /// The fragments add up to more than `bunch_bytes`.
    #[error("a fragmented bunch is over the limit of {0} bytes")]
    TooLarge(usize),
    /// A fragment before the last is not whole bytes.
    #[error("a fragment before the last is not whole bytes")]
    Misaligned,
    /// The last fragment holds exports.
    #[error("the last fragment holds exports")]
    EndsInExports,
    /// A reliable fragment continues nothing.
    #[error("a reliable fragment continues nothing")]
    #[doc(alias = "NoFirstFragment")]
    NoFirstPiece,
    /// A reliable bunch came between the fragments of another.
    #[error("a reliable bunch came between the fragments of another")]
    Interrupted,
    /// The index is not below the limit on channels.
    #[error("the index is over the limit")]
    IndexTooLarge,
    /// The kind is none, or not the channel's.
    #[error("the kind is not the channel's")]
    WrongKind,
    /// The control channel is not open yet.
    #[error("the control channel is not open yet")]
    BeforeControl,
    /// This side may not open this channel, or not yet.
    #[error("this side may not open such a channel now")]
    MayNotOpen,
    /// The channel is not open, and the bunch does not open it.
    #[error("the channel is not open")]
    NotOpen,
    /// The bunch opens a channel that has been opened and not closed since.
    #[error("the channel is already open")]
    AlreadyOpen,
}
