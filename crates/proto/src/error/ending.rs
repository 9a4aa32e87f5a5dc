//! Why a connection ends.

use alloc::string::{String, ToString};
use core::fmt;

use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::MessageKind;
use uewire_codec::secrets::Secrets;
use uewire_codec::{ChannelSeq, DecodeError, NetworkVersion, RuntimeFeatures};

use super::call::CallError;
use super::channel::ChannelError;

/// What a side is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// The client, for any answer to its initial packet.
    Cookie,
    /// The client, for the server to accept its cookie.
    CookieAck,
    /// The server, for Hello.
    Hello,
    /// The client, for Challenge.
    Challenge,
    /// The server, for Login.
    Login,
    /// The client, for Welcome.
    Welcome,
    /// The server, for Join.
    Join,
    /// The client, for the ack of its Join.
    JoinAck,
    /// A beacon's client, for BeaconWelcome.
    BeaconWelcome,
    /// A beacon host, for BeaconJoin.
    BeaconJoin,
    /// A beacon's client, for the id of its actor.
    BeaconAssignGUID,
    /// A beacon host, for the client to confirm that id.
    BeaconNetGUIDAck,
    /// Either, for its own application.
    Application,
    /// Neither: the player has joined.
    Playing,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cookie => f.write_str("waiting for an answer to the initial packet"),
            Self::CookieAck => f.write_str("waiting for the cookie to be accepted"),
            Self::JoinAck => f.write_str("waiting for Join to be acked"),
            Self::Application => f.write_str("waiting for the application"),
            Self::Playing => f.write_str("playing"),
            message => write!(f, "waiting for {message:?}"),
        }
    }
}

/// A rule that the peer broke.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named in the messages")]
pub enum Violation {
    /// A data packet or a control message did not decode.
    #[error("{0}")]
    Malformed(DecodeError),
    /// An encrypted or compressed packet did not pass its transform.
    #[doc(alias = "Decryption")]
    #[error("a packet did not decrypt or unwrap")]
    Unwrapping,
    /// Login came in clear although a key was agreed.
    #[error("Login came in clear although a key was agreed")]
    Unencrypted,
    /// The bunches of a channel do not fit together.
    #[error("channel {channel}: {error}")]
    Channel { channel: ChannelIndex, error: ChannelError },
    /// A control message came at the wrong time.
    #[error("{kind} came while {stage}")]
    OutOfOrder { kind: MessageKind, stage: Stage },
    /// A control message is not of this dialect.
    #[error("control message {0} is not of this dialect")]
    UnknownMessage(u8),
    /// Bits follow a control message that are not messages.
    #[error("{0} bits follow a control message; the profile may lack an extra= field")]
    UnreadBits(usize),
    /// The peer goes on sending but acks nothing.
    #[error("half of all sequence numbers are unacked")]
    NoAcks,
    /// One packet brought or released more control messages than can be queued.
    #[error("over 4,096 control messages came at once")]
    MessageFlood,
    /// Reliable data that came in clear was still undelivered when the peer began to encrypt.
    #[error("reliable data that came in clear was still waiting when encryption began")]
    ClearData,
    /// The server went on in clear, and this client requires encryption.
    #[error("Challenge came before a key was agreed, and encryption is required")]
    EncryptionDeclined,
}

/// Why a connection ended. Text from the peer is printed quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EndReason {
    /// Our application closed it, or travelled elsewhere.
    Local,
    /// The peer closed it, from 5.0 perhaps saying why.
    Peer(Option<String>),
    /// The server sent Failure with this text.
    Refused(String),
    /// The builds differ.
    VersionMismatch {
        /// The client's checksum and features.
        client: (NetworkVersion, RuntimeFeatures),
        /// The server's.
        server: (NetworkVersion, RuntimeFeatures),
    },
    /// The two have no handshake version in common.
    HandshakeVersion {
        /// The client's oldest and newest.
        client: (u8, u8),
        /// The server's.
        server: (u8, u8),
    },
    /// A wait ran out.
    #[non_exhaustive]
    Timeout {
        /// What was awaited.
        stage: Stage,
        /// Whether the peer had stopped sending altogether.
        silent: bool,
        /// A reliable bunch that never came although later ones did.
        missing: Option<(ChannelIndex, ChannelSeq)>,
    },
    /// The peer broke a rule.
    Violation(Violation),
    /// The client connected again from the same address.
    Replaced,
    /// The server finished a map change that was not seamless.
    MapChanged,
    /// A message of the login could not be sent.
    Unsendable(CallError),
    /// The client stalled before Welcome, and the server needed its place for another.
    Evicted,
    /// The server was over its `memory_bytes`, and this connection was the heaviest.
    OverBudget,
}

impl EndReason {
    /// The reason in words for a user, which hold none of the connection's secrets.
    pub fn explain(&self, secrets: &Secrets) -> String {
        // The text is hidden before it is quoted, since an escape would disguise a secret.
        match self {
            Self::Refused(text) => Self::Refused(secrets.hide_in(text)).to_string(),
            Self::Peer(Some(text)) => Self::Peer(Some(secrets.hide_in(text))).to_string(),
            Self::Violation(Violation::Unwrapping) => {
                "wrong key or cipher: a packet did not decrypt".into()
            }
            reason => reason.to_string(),
        }
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("closed by this side"),
            Self::Peer(None) => f.write_str("closed by the peer"),
            Self::Peer(Some(reason)) => write!(f, "closed by the peer: {reason:?}"),
            Self::Refused(reason) => write!(f, "refused: {reason:?}"),
            Self::VersionMismatch {
                client: (client_version, client_features),
                server: (server_version, server_features),
            } => {
                write!(
                    f,
                    "versions differ: the client has network version {client_version}, the server {server_version}"
                )?;
                if client_features != server_features {
                    write!(f, "; their features are {client_features} and {server_features}")?;
                }
                Ok(())
            }
            Self::HandshakeVersion { client, server } => {
                write!(
                    f,
                    "versions differ: the client speaks handshakes {} to {}, the server {} to {}",
                    client.0, client.1, server.0, server.1
                )
            }
            Self::Timeout { stage, silent, missing } => {
                write!(
                    f,
                    "timed out {stage}{}",
                    if *silent { "; the peer is silent" } else { "" }
                )?;
                missing.iter().try_for_each(|(channel, seq)| {
                    write!(f, "; reliable bunch {seq} of channel {channel} never came")
                })
            }
            Self::Violation(violation) => write!(f, "the peer broke the protocol: {violation}"),
            Self::Replaced => f.write_str("replaced by a new connection from the same address"),
            Self::OverBudget => f.write_str(
                "the server was over its memory budget, and this connection was the heaviest",
            ),
            Self::Evicted => {
                f.write_str("evicted: stalled while the server was at its cap on pending logins")
            }
            Self::MapChanged => f.write_str("the server changed its map"),
            Self::Unsendable(error) => write!(f, "a login message could not be sent: {error}"),
        }
    }
}

impl core::error::Error for EndReason {}

impl From<Violation> for EndReason {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}
