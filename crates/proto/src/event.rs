//! What a client and a server tell their applications.
//!
//! An event can gain fields, so a pattern for one ends in `..`.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use uewire_codec::bits::BitBuf;
use uewire_codec::message::{ControlMessage, Extra, Hello, Login, Welcome};
use uewire_codec::primitive::{NetGuid, NetString, PlayerId};
use uewire_codec::url::Url;

use crate::error::EndReason;
use crate::ids::SendId;
use crate::transport::Notice;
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
    #[non_exhaustive]
    Connected {
        /// The client's address.
        address: SocketAddr,
    },
    /// A Hello has a token, or the server judges every one.
    /// Answer with [`accept_hello`](crate::Server::accept_hello), [`encrypt`](crate::Server::encrypt),
    /// [`upgrade`](crate::Server::upgrade) or [`refuse`](crate::Server::refuse).
    #[non_exhaustive]
    Hello {
        /// The message.
        hello: Box<Hello>,
        /// The fields that the game has added.
        extra: Vec<Extra>,
    },
    /// Answer with [`accept_login`](crate::Server::accept_login) or [`refuse`](crate::Server::refuse).
    Login(Box<LoginRequest>),
    /// The client has asked for a rate. Unless it has [another pacing](crate::Pacing), the
    /// connection keeps to what was granted.
    #[non_exhaustive]
    Netspeed {
        /// The rate granted, in bytes per second.
        rate: i32,
    },
    /// Answer with [`accept_join`](crate::Server::accept_join) or [`refuse`](crate::Server::refuse).
    #[non_exhaustive]
    JoinRequest {
        /// Whether the message was JoinNoPawn.
        no_pawn: bool,
    },
    /// A client asks a beacon host for a beacon. Answer with
    /// [`accept_beacon`](crate::Server::accept_beacon) or [`refuse`](crate::Server::refuse).
    #[non_exhaustive]
    BeaconRequest {
        /// The name of the client actor's class. It is text from the wire, not escaped.
        beacon_type: String,
        /// Who asks.
        player_id: Box<PlayerId>,
    },
    /// The client asks for another player on its connection, for a split screen. Nothing is made for it.
    #[non_exhaustive]
    JoinSplit {
        /// That player's URL, as it was sent. [`Url::from_options`] reads it.
        url: Box<NetString>,
        /// Who that player is.
        player_id: Box<PlayerId>,
        /// Whether the message was JoinNoPawnSplit.
        no_pawn: bool,
        /// The fields that the game has added.
        extra: Vec<Extra>,
    },
    /// The client has taken a new controller in place of its old one.
    #[non_exhaustive]
    #[doc(alias = "PCSwap")]
    ControllerSwap {
        /// Which split-screen player has, counted from 0. It is negative for the main player.
        child: i32,
        /// The fields that the game has added.
        extra: Vec<Extra>,
    },
    /// The player exists, or the beacon's client has confirmed its id.
    Joined,
    /// The player is not on the server's map.
    #[non_exhaustive]
    MustTravel {
        /// Where the server is.
        reason: MustTravel,
    },
    /// The client has restarted from another address.
    #[non_exhaustive]
    Moved {
        /// Its new address.
        address: SocketAddr,
    },
    /// A control message that is no step of the login.
    #[non_exhaustive]
    Message {
        /// The message.
        message: Box<ControlMessage>,
    },
    /// Bits after a control message that are not messages; only with `unknown_messages`.
    #[non_exhaustive]
    UnreadBits {
        /// The rest of the bunch.
        bits: BitBuf,
    },
    /// A whole bunch on any channel but the control channel. [Recycle](crate::Server::recycle) it.
    Bunch(WholeBunch),
    /// A tracked bunch arrived.
    #[non_exhaustive]
    Delivered {
        /// What `send_tracked` gave.
        id: SendId,
    },
    /// A tracked bunch is not known to have arrived.
    #[non_exhaustive]
    Lost {
        /// What `send_tracked` gave.
        id: SendId,
    },
    /// The bunch that was last refused with [`Full`](crate::CallError::Full) would now be taken.
    #[doc(alias = "unblocked", alias = "DatagramsUnblocked")]
    Writable,
    /// Unreliable bunches were dropped unsent, since more was queued than the rate could carry within
    /// [`unreliable_life`](crate::Timers::unreliable_life). A tracked one is reported `Lost` as well.
    #[non_exhaustive]
    Expired {
        /// How many, since this was last told.
        bunches: u32,
    },
    /// The connection has ended. Only receipts and `Drained` follow.
    #[non_exhaustive]
    Closed {
        /// Why.
        reason: EndReason,
    },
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
    #[non_exhaustive]
    Resolve {
        /// The travel that asks, which the answer must name.
        id: TravelId,
        /// The name.
        host: String,
        /// The port.
        port: u16,
    },
    /// The handshake is done, and Hello is on its way.
    #[non_exhaustive]
    Connected {
        /// The server's address.
        address: SocketAddr,
    },
    /// The server has a key for our token. Answer with [`encrypt`](crate::Client::encrypt), or close.
    #[non_exhaustive]
    NeedKey {
        /// The travel that asks, which the answer must name.
        id: TravelId,
    },
    /// The server has sent Challenge; only with `own_login`. Answer with
    /// [`login`](crate::Client::login).
    #[non_exhaustive]
    Challenge {
        /// The travel that asks, which the answer must name.
        id: TravelId,
        /// The server's message.
        challenge: Box<ControlMessage>,
        /// The Login that the client would have sent by itself.
        login: Box<Login>,
    },
    /// The server has let us in.
    #[non_exhaustive]
    Welcome {
        /// Its map, game mode and redirect URL.
        welcome: Box<Welcome>,
        /// The fields that the game has added.
        extra: Vec<Extra>,
    },
    /// Answer with [`map_loaded`](crate::Client::map_loaded) or [`map_failed`](crate::Client::map_failed).
    #[non_exhaustive]
    LoadMap {
        /// The travel that asks, which the answer must name.
        id: TravelId,
        /// The map, with its options.
        url: Box<Url>,
        /// Why it is loaded.
        kind: LoadKind,
    },
    /// A beacon host has accepted the client. `Joined` follows.
    #[non_exhaustive]
    BeaconAccepted {
        /// The id of the beacon's actor.
        actor: NetGuid,
    },
    /// The server has acked Join, or has accepted the beacon.
    Joined,
    /// A travel did not arrive, or its world is lost.
    #[non_exhaustive]
    TravelFailed {
        /// What went wrong.
        failure: TravelFailure,
    },
    /// The connection has restarted from our new address.
    Restarted,
    /// A control message that is no step of the login.
    #[non_exhaustive]
    Message {
        /// The message.
        message: Box<ControlMessage>,
    },
    /// Bits after a control message that are not messages; only with `unknown_messages`.
    #[non_exhaustive]
    UnreadBits {
        /// The rest of the bunch.
        bits: BitBuf,
    },
    /// A whole bunch on any channel but the control channel. [Recycle](crate::Client::recycle) it.
    Bunch(WholeBunch),
    /// A tracked bunch arrived.
    #[non_exhaustive]
    Delivered {
        /// What `send_tracked` gave.
        id: SendId,
    },
    /// A tracked bunch is not known to have arrived.
    #[non_exhaustive]
    Lost {
        /// What `send_tracked` gave.
        id: SendId,
    },
    /// The bunch that was last refused with [`Full`](crate::CallError::Full) would now be taken.
    #[doc(alias = "unblocked", alias = "DatagramsUnblocked")]
    Writable,
    /// Unreliable bunches were dropped unsent, since more was queued than the rate could carry within
    /// [`unreliable_life`](crate::Timers::unreliable_life). A tracked one is reported `Lost` as well.
    #[non_exhaustive]
    Expired {
        /// How many, since this was last told.
        bunches: u32,
    },
    /// The connection, or the handshake for one, has ended.
    #[non_exhaustive]
    Closed {
        /// Why.
        reason: EndReason,
    },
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
    fn notice(notice: Notice) -> Self;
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
                Self::UnreadBits { bits }
            }

            fn receipt(id: SendId, delivered: bool) -> Self {
                if delivered { Self::Delivered { id } } else { Self::Lost { id } }
            }

            fn notice(notice: Notice) -> Self {
                match notice {
                    Notice::Writable => Self::Writable,
                    Notice::Expired(bunches) => Self::Expired { bunches },
                }
            }

            fn closed(reason: EndReason) -> Self {
                Self::Closed { reason }
            }

            fn drained(complete: bool) -> Self {
                Self::Drained { complete }
            }
        }
    )*};
}

common_events!(ServerEvent, ClientEvent);
