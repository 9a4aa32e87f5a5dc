//! What a client and a server tell their applications.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use uewire_codec::bits::BitBuf;
use uewire_codec::message::{ControlMessage, Extra, Hello, Login, Welcome};
use uewire_codec::url::Url;

use crate::error::EndReason;
use crate::ids::SendId;
use crate::transport::channel::WholeBunch;
use crate::travel::{LoadKind, TravelFailure, TravelId};

/// A client's Login, for the server's application to accept or refuse.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoginRequest {
    /// The options and portal of its URL.
    pub url: Url,
    /// The message: the raw URL, the player id and the platform.
    pub login: Login,
    /// The fields that the game has added.
    pub extra: Vec<Extra>,
}

/// Why a player who has just joined must be told to travel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MustTravel {
    /// The server is on this map, which is not the one in the player's Welcome.
    WrongMap(String),
    /// A seamless travel to this map is under way.
    Seamless(String),
}

/// What happened on one of a server's connections.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A cookie was verified, and the connection exists.
    Connected(SocketAddr),
    /// Answer with [`accept_hello`](crate::Server::accept_hello), [`encrypt`](crate::Server::encrypt),
    /// [`upgrade`](crate::Server::upgrade) or [`refuse`](crate::Server::refuse).
    Hello(Box<Hello>, Vec<Extra>),
    /// Answer with [`accept_login`](crate::Server::accept_login) or [`refuse`](crate::Server::refuse).
    Login(Box<LoginRequest>),
    /// The rate granted, in bytes per second. With [`Pacing::Netspeed`](crate::Pacing) the
    /// connection keeps to it; otherwise that is the application's job.
    Netspeed(i32),
    /// Answer with [`accept_join`](crate::Server::accept_join) or [`refuse`](crate::Server::refuse).
    #[non_exhaustive]
    JoinRequest {
        /// Whether the message was JoinNoPawn.
        no_pawn: bool,
    },
    /// The player exists.
    Joined,
    /// The player is not on the server's map.
    MustTravel(MustTravel),
    /// The client has restarted from this address.
    Moved(SocketAddr),
    /// A control message that is no step of the login.
    Message(Box<ControlMessage>),
    /// Bits after a control message that are not messages; only with `unknown_messages`.
    UnreadBits(BitBuf),
    /// A whole bunch on any channel but the control channel. [Recycle](crate::Server::recycle) it.
    Bunch(WholeBunch),
    /// A tracked bunch arrived.
    Delivered(SendId),
    /// A tracked bunch is not known to have arrived.
    Lost(SendId),
    /// The connection has ended. Only receipts and `Drained` follow.
    Closed(EndReason),
    /// Nothing more will be sent. This is the last event.
    #[non_exhaustive]
    Drained {
        /// Whether all reliable data was acked.
        complete: bool,
    },
}

/// What happened to a client.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientEvent {
    /// The URL's host is a name. Answer with [`resolved`](crate::Client::resolved).
    Resolve(TravelId, String, u16),
    /// The handshake is done, and Hello is on its way.
    Connected(SocketAddr),
    /// The server has a key for our token. Answer with [`encrypt`](crate::Client::encrypt), or close.
    NeedKey(TravelId),
    /// The server's challenge, and the stock Login; only with `own_login`. Answer with
    /// [`login`](crate::Client::login).
    Challenge(TravelId, Box<ControlMessage>, Box<Login>),
    /// The server has let us in: its map, game mode and redirect URL.
    Welcome(Box<Welcome>, Vec<Extra>),
    /// Answer with [`map_loaded`](crate::Client::map_loaded) or [`map_failed`](crate::Client::map_failed).
    LoadMap(TravelId, Box<Url>, LoadKind),
    /// The server has acked Join.
    Joined,
    /// A travel did not arrive, or its world is lost.
    TravelFailed(TravelFailure),
    /// The connection has restarted from our new address.
    Restarted,
    /// A control message that is no step of the login.
    Message(Box<ControlMessage>),
    /// Bits after a control message that are not messages; only with `unknown_messages`.
    UnreadBits(BitBuf),
    /// A whole bunch on any channel but the control channel. [Recycle](crate::Client::recycle) it.
    Bunch(WholeBunch),
    /// A tracked bunch arrived.
    Delivered(SendId),
    /// A tracked bunch is not known to have arrived.
    Lost(SendId),
    /// The connection, or the handshake for one, has ended.
    Closed(EndReason),
    /// Nothing more will be sent on that connection.
    #[non_exhaustive]
    Drained {
        /// Whether all reliable data was acked.
        complete: bool,
    },
}

/// The events that both ends have, for the code that they share.
pub(crate) trait CommonEvent {
    fn bunch(bunch: WholeBunch) -> Self;
    fn unread_bits(bits: BitBuf) -> Self;
    fn receipt(id: SendId, delivered: bool) -> Self;
    fn closed(reason: EndReason) -> Self;
    fn drained(complete: bool) -> Self;
}

macro_rules! common_events {
    ($($event:ty),*) => {$(
        impl CommonEvent for $event {
            #[inline]
            fn bunch(bunch: WholeBunch) -> Self {
                Self::Bunch(bunch)
            }

            fn unread_bits(bits: BitBuf) -> Self {
                Self::UnreadBits(bits)
            }

            fn receipt(id: SendId, delivered: bool) -> Self {
                if delivered { Self::Delivered(id) } else { Self::Lost(id) }
            }

            fn closed(reason: EndReason) -> Self {
                Self::Closed(reason)
            }

            fn drained(complete: bool) -> Self {
                Self::Drained { complete }
            }
        }
    )*};
}

common_events!(ServerEvent, ClientEvent);
