//! The verdicts and their causes.

use std::fmt;

use serde::Serialize;
use uewire_codec::{NetworkVersion, Side};

use super::coverage::{Gap, Missing};

/// How a login ended, as far as the capture shows. `Display` quotes and escapes text from the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The server took the client's Join.
    Joined,
    /// No initial packet drew a challenge.
    NoAnswer,
    /// The client got a challenge, and no response of its was acked.
    CookieNotAccepted,
    /// The server sent Upgrade, or the handshake's upgrade packet.
    #[non_exhaustive]
    VersionsDiffer {
        /// The client's checksum, if the capture has it.
        client_version: Option<NetworkVersion>,
        /// The server's.
        server_version: Option<NetworkVersion>,
    },
    /// The server sent Failure.
    #[non_exhaustive]
    Refused {
        /// Its text, not escaped.
        reason: String,
    },
    /// The client sent a message that a server does not accept at that point.
    #[non_exhaustive]
    OutOfOrder {
        /// The message.
        message: &'static str,
        /// What the server was doing.
        stage: String,
        /// The rule in `spec/login.md`.
        rule: &'static str,
    },
    /// The client was welcomed, and sent no Join.
    StalledLoading,
    /// The rest is encrypted, compressed or otherwise wrapped.
    Encrypted,
    /// The login got no further for a reason that the capture does not show.
    #[non_exhaustive]
    Unfinished {
        /// What should have come next.
        awaited: &'static str,
        /// Who closed the connection, if anyone did.
        closed_by: Option<Side>,
    },
    /// The login took place before the capture began.
    MidStream,
    /// The capture lacks what a verdict needs.
    #[non_exhaustive]
    Incomplete {
        /// What it lacks.
        missing: Missing,
        /// Whose that is.
        side: Side,
        /// What may be in it.
        awaited: &'static str,
    },
    /// A beacon connection was made. It has no map and no Join.
    #[non_exhaustive]
    Beacon {
        /// The class that the client asked for, not escaped.
        beacon_type: Option<String>,
    },
}

impl Verdict {
    /// Its name, as the JSON has it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Joined => "joined",
            Self::NoAnswer => "no_answer",
            Self::CookieNotAccepted => "cookie_not_accepted",
            Self::VersionsDiffer { .. } => "versions_differ",
            Self::Refused { .. } => "refused",
            Self::OutOfOrder { .. } => "out_of_order",
            Self::StalledLoading => "stalled_loading",
            Self::Encrypted => "encrypted",
            Self::Unfinished { .. } => "unfinished",
            Self::MidStream => "mid_stream",
            Self::Incomplete { .. } => "incomplete",
            Self::Beacon { .. } => "beacon",
        }
    }
}

/// Why a login failed, where the capture shows more than the verdict says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// ICMP says that nothing listens at the port.
    PortClosed,
    /// The server's replies come from another address than the one that the client asked.
    WrongSource,
    /// The server answers, and the client keeps asking.
    NoReturnPath,
    /// The far end sends the client's own datagrams back.
    Echo,
    /// A side's first reliable sequence number is not the one that the cookie sets.
    WrongReliableSequence,
}

impl Cause {
    /// Its name, as the JSON has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::PortClosed => "port_closed",
            Self::WrongSource => "wrong_source",
            Self::NoReturnPath => "no_return_path",
            Self::Echo => "echo",
            Self::WrongReliableSequence => "wrong_reliable_sequence",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = |version: &Option<NetworkVersion>| {
            version.map_or("unknown".into(), |version| version.to_string())
        };
        match self {
            Self::Joined => f.write_str("joined: the server took the client's Join"),
            Self::NoAnswer => f.write_str("no answer: the server is down, full, travelling, unreachable, or speaks another handshake"),
            Self::CookieNotAccepted => f.write_str("the cookie was never accepted: the client's address changed, the cookie expired, or another server got the response"),
            Self::VersionsDiffer { client_version, server_version } => {
                write!(f, "versions differ: the client has network version {}, the server {}", number(client_version), number(server_version))?;
                if client_version == server_version { f.write_str(", so it is their features or handshake versions") } else { Ok(()) }
            }
            Self::Refused { reason } => write!(f, "refused: {reason:?}"),
            Self::OutOfOrder { message, stage, rule } => write!(f, "a message out of order: {message} came while the server was {stage} (rule {rule} in spec/login.md)"),
            Self::StalledLoading => f.write_str("stalled while loading the map: the client was welcomed and never sent Join while the capture lasted"),
            Self::Encrypted => f.write_str("encrypted from here on, or compressed: the rest cannot be read"),
            Self::Unfinished { awaited, closed_by: Some(side) } => write!(f, "unfinished: the {side} closed before {awaited}, and gave no reason"),
            Self::Unfinished { awaited, closed_by: None } => write!(f, "unfinished: the capture ends before {awaited}"),
            &Self::Incomplete { missing, side, awaited } => write!(f, "incomplete: {}; {awaited} may be among what is missing", Gap { side, missing }),
            Self::Beacon { beacon_type: Some(name) } => write!(f, "a beacon connection was made: {name:?}"),
            Self::Beacon { beacon_type: None } => f.write_str("a beacon connection was made"),
            Self::MidStream => f.write_str("already in the game: the capture began after the login"),
        }
    }
}
