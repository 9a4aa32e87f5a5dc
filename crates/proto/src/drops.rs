//! Why datagrams are dropped, and how many have been.

use core::fmt;
use core::net::SocketAddr;

use crate::logging::log;

macro_rules! drop_reasons {
    ($($name:ident => $text:literal,)*) => {
        /// Why a datagram was dropped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DropReason {
            $(#[doc = concat!("Dropped because ", $text, ".")] $name,)*
        }

        impl DropReason {
            const ALL: &[Self] = &[$(Self::$name),*];
        }

        impl fmt::Display for DropReason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

// Those that a connection can have come first.
drop_reasons! {
    Malformed => "it does not decode in this dialect",
    WrongIds => "its session id or client id is not the connection's",
    Stale => "it is a duplicate, or a later packet has overtaken it",
    ImpossibleAck => "it acks less than an earlier packet did, or a packet that was never sent",
    Closed => "its connection has ended",
    Unencrypted => "it came in clear on an encrypted connection",
    NoKey => "it is encrypted, and there is no key",
    DecryptionFailed => "it does not decrypt",
    NoConnection => "its address has no connection",
    UnexpectedHandshake => "it is not a step of the handshake that is due",
    HandshakeVersion => "its handshake version is not spoken here",
    InvalidCookie => "its cookie is forged, has expired, or is for another address",
    ReplayedCookie => "its cookie would be that of an earlier connection",
    NotAccepting => "the server is not accepting connections",
    TooManyPendingLogins => "the server is at its cap on pending logins",
    ReplyQueueFull => "too many handshake replies wait to be polled",
}

/// How many datagrams have been dropped, by reason.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DropCounters([u64; DropReason::ALL.len()]);

impl DropCounters {
    /// How many were dropped for this reason.
    pub fn get(&self, reason: DropReason) -> u64 {
        self.0[reason as usize]
    }

    /// How many were dropped in all.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Each reason that has occurred, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (DropReason, u64)> + use<> {
        DropReason::ALL.iter().copied().zip(self.0).filter(|&(_, count)| count > 0)
    }

    /// Counts and logs a datagram that an endpoint drops. Every drop passes through here.
    #[cold]
    pub(crate) fn record(
        &mut self,
        reason: DropReason,
        sender: SocketAddr,
        connection: Option<&mut ConnectionDrops>,
    ) {
        log!(Debug, "{sender}: dropped a datagram ({reason:?}): {reason}");
        self.0[reason as usize] += 1;
        if let Some(count) = connection.and_then(|drops| drops.0.get_mut(reason as usize)) {
            *count += 1;
        }
    }
}

/// The counters of one connection. They leave out the endpoint's own reasons, to keep it small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ConnectionDrops([u64; DropReason::NoConnection as usize]);

impl ConnectionDrops {
    pub fn counters(&self) -> DropCounters {
        DropCounters(core::array::from_fn(|index| self.0.get(index).copied().unwrap_or(0)))
    }
}

impl fmt::Debug for DropCounters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
