//! What the layer tells its application.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use uewire_codec::EncodeError;
use uewire_codec::actor::{Block, Handle, NetField, Transform};
use uewire_codec::bunch::{ChannelIndex, CloseReason};
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::Value;
use uewire_codec::url::TravelType;

use crate::{CallError, ClientEvent, ConnectionId, ServerEvent};

/// Names an actor as one client sees it. It never comes to name another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActorId {
    pub(super) connection: ConnectionId,
    pub(super) object: NetGuid,
}

impl ActorId {
    /// The player who has it.
    pub const fn connection(self) -> ConnectionId {
        self.connection
    }

    /// Its id on every connection, by which parameters and properties refer to it.
    pub const fn object(self) -> NetGuid {
        self.object
    }
}

impl From<ActorId> for NetGuid {
    fn from(actor: ActorId) -> Self {
        actor.object
    }
}

/// An actor whose channel a client has seen open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Actor {
    /// Its id.
    pub id: NetGuid,
    /// Its channel.
    pub channel: ChannelIndex,
    /// The path of its archetype or, for a static actor, its own; `None` if that was not exported.
    /// It is text from the wire, not escaped.
    pub path: Option<String>,
    /// Where it starts; `None` for a static actor, or if the opening does not frame.
    pub transform: Option<Transform>,
}

/// Where a server sends a player.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "ClientTravel")]
#[non_exhaustive]
pub struct TravelOrder {
    /// The URL.
    pub url: String,
    /// What it inherits from the URL that the player is on.
    pub how: TravelType,
    /// Whether the connection stays. Only a relative travel on the same server can be seamless.
    pub seamless: bool,
}

impl TravelOrder {
    /// To another server, such as `10.0.0.2:7777?Ticket=1`. The player's options are kept.
    pub fn to_server(url: &str) -> Self {
        Self { url: url.into(), how: TravelType::Partial, seamless: false }
    }

    /// To another map on this server. Unless it is seamless, the player logs in again.
    pub fn to_map(map: &str, seamless: bool) -> Self {
        Self { url: map.into(), how: TravelType::Relative, seamless }
    }
}

/// What happened on one of a server's connections, with the player layer on top.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerPlayerEvent {
    /// An event of the server's own. A bunch comes this way if its channel is no actor's, or if it
    /// is on an actor that the player owns and does not frame.
    Connection(ServerEvent),
    /// The player's controller is on its way. This follows `Joined`, once.
    #[non_exhaustive]
    Controller {
        /// The controller.
        actor: ActorId,
    },
    /// A beacon's actor is on its way. On a beacon host this comes in place of `Controller`.
    #[non_exhaustive]
    Beacon {
        /// The actor, which the client owns.
        actor: ActorId,
    },
    /// The client has taken control of the pawn that it was last given.
    #[non_exhaustive]
    Possessed {
        /// The pawn.
        pawn: ActorId,
    },
    /// The client has finished a seamless travel.
    #[non_exhaustive]
    LoadedWorld {
        /// The map. It is text from the wire, not escaped.
        map: String,
    },
    /// The client has called an RPC on an actor that it owns.
    #[non_exhaustive]
    Rpc {
        /// The actor.
        actor: ActorId,
        /// Its index, and its parameters as bits.
        call: NetField<'static>,
        /// Its name, if the actor's class has the index.
        name: Option<String>,
        /// Its parameters in declared order, if they read as the class says.
        parameters: Option<Vec<Value>>,
    },
    /// A block that is not plainly RPCs, on an actor that the client owns.
    #[non_exhaustive]
    Block {
        /// The actor.
        actor: ActorId,
        /// The block.
        block: Box<Block<'static>>,
    },
    /// The client has sent a bunch on an actor that it does not own. It was dropped.
    #[non_exhaustive]
    NotOwned {
        /// The actor.
        actor: ActorId,
    },
    /// The client has closed an actor's channel.
    #[non_exhaustive]
    ActorClosed {
        /// The actor.
        actor: ActorId,
    },
    /// Something that the layer sends by itself could not be sent: the controller, an actor, an update
    /// of its properties, or a travel that `enforce_map` calls for.
    #[non_exhaustive]
    Failed {
        /// Why not.
        error: PlayerError,
    },
}

/// What happened to a client, with the player layer on top.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientPlayerEvent {
    /// An event of the client's own. A bunch comes this way if its channel is no actor's, or if it
    /// does not frame.
    Connection(ClientEvent),
    /// The player's controller has arrived, which completes the login. One that comes later, as
    /// engines send after a seamless travel, takes its place.
    #[non_exhaustive]
    Controller {
        /// The controller.
        actor: Box<Actor>,
    },
    /// The beacon's actor has opened, and takes calls.
    #[non_exhaustive]
    Beacon {
        /// The actor. Its class is the one that its path names, or else the beacon's type.
        actor: Box<Actor>,
    },
    /// Another actor's channel has opened.
    #[non_exhaustive]
    ActorOpened {
        /// The actor.
        actor: Box<Actor>,
    },
    /// An actor's channel has closed. All end with the connection, and have no event then.
    #[non_exhaustive]
    ActorClosed {
        /// The actor.
        actor: NetGuid,
        /// Why.
        reason: CloseReason,
    },
    /// The player controls a pawn, and the server has been told so.
    #[non_exhaustive]
    Possessed {
        /// The pawn.
        pawn: NetGuid,
    },
    /// The server has called an RPC that the layer does not act on.
    #[non_exhaustive]
    Rpc {
        /// The actor.
        actor: NetGuid,
        /// Its index, and its parameters as bits.
        call: NetField<'static>,
        /// Its name, if the actor's class has the index.
        name: Option<String>,
        /// Its parameters in declared order, if they read as the class says.
        parameters: Option<Vec<Value>>,
    },
    /// A property has a new value, or has been sent again.
    #[non_exhaustive]
    Property {
        /// The actor.
        actor: NetGuid,
        /// The property's handle.
        handle: Handle,
        /// Its name in the schema.
        name: String,
        /// The value. An array from an engine may have only the elements that have changed.
        value: Box<Value>,
    },
    /// An actor has opened that a property has named before it was there.
    #[non_exhaustive]
    Resolved {
        /// The actor with the property.
        actor: NetGuid,
        /// The property's handle.
        handle: Handle,
        /// Its name in the schema.
        name: String,
        /// The actor that it names.
        target: NetGuid,
    },
    /// A block that the actor's class does not read to its end, or one of a sub-object. The properties
    /// before an unknown one have been told already.
    #[non_exhaustive]
    Block {
        /// The actor.
        actor: NetGuid,
        /// The block.
        block: Box<Block<'static>>,
    },
    /// The server has ordered a travel. With `follow_travel` it is under way.
    #[non_exhaustive]
    Travel {
        /// Where to.
        order: TravelOrder,
    },
    /// The server is about to close the connection.
    #[non_exhaustive]
    Kicked {
        /// Why. It is text from the wire, not escaped.
        reason: String,
    },
    /// The server asks the player to leave.
    #[non_exhaustive]
    ReturnToMenu {
        /// Why. It is text from the wire, not escaped.
        reason: String,
    },
}

/// Why a call on the layer sent nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum PlayerError {
    /// The connection has no controller: it has not joined, or has ended.
    #[error("the connection has no player controller")]
    NoController,
    /// The actor's channel is not open.
    #[error("the actor's channel is not open")]
    NotOpen,
    /// An RPC needs the bound of the actor's class.
    #[error("the bound of the actor's class is not known")]
    NoBound,
    /// The call is a stock RPC, whose index is not known in this release.
    #[error(
        "the indexes of the stock RPCs are known only for 4.22 and 5.7: name a table for this release"
    )]
    NoRpcTable,
    /// No actor has this id.
    #[error("there is no such actor")]
    NoSuchActor,
    /// The actor was spawned on one client, and cannot be shown to any.
    #[error("the actor is not a shared one")]
    NotShared,
    /// The schema has no class of that name, or none for the actor.
    #[error("the schema does not have the class")]
    UnknownClass,
    /// The actor's class has no such property.
    #[error("the schema has no such property for the actor's class in this release")]
    UnknownProperty,
    /// The actor's class has no RPC of that name.
    #[error("the schema has no such RPC for the actor's class in this release")]
    UnknownRpc,
    /// Every channel index is in use.
    #[error("every channel is in use")]
    NoChannel,
    /// The text is not an object's path.
    #[error(
        "not a path such as /Script/Engine.Pawn: it must start with /, and have at most 16 names and 1,024 bytes"
    )]
    InvalidPath,
    /// The package map is at its limit.
    #[error("the package map is full")]
    MapFull,
    /// The paths that `export` has been given would fill half a bunch. Send one, and wait for its ack.
    #[error("too many exports are waiting for a bunch to carry them")]
    ExportsWaiting,
    /// The endpoint refused the bunch. After [`CallError::Full`], try again at the event `Writable`.
    #[error(transparent)]
    Call(#[from] CallError),
}

impl From<EncodeError> for PlayerError {
    fn from(error: EncodeError) -> Self {
        Self::Call(error.into())
    }
}
