//! The stock RPCs of the login and of travel, with their parameters.

use super::{NetField, ObjectRef, RpcTable, StockRpc};
use crate::bits::{Cursor, Writer};
use crate::grammar::fail;
use crate::primitive::{Guid, Name, NetStr, NetString, Wire, uint};
use crate::url::TravelType;
use crate::value::Text;
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Layer, Parsed};

/// A call on a player controller. A parameter that is `None` is zero or empty.
///
/// Real bytes confirm the first two. No capture has a travel or a kick.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerRpc {
    /// The server gives the player a pawn.
    ClientRestart {
        /// The pawn. Its channel may open later.
        pawn: Option<ObjectRef>,
    },
    /// The client has taken control of the pawn.
    ServerAcknowledgePossession {
        /// The pawn.
        pawn: Option<ObjectRef>,
    },
    /// The server sends the player to another map or server.
    #[doc(alias = "ClientTravel")]
    ClientTravelInternal {
        /// Where to.
        url: Option<NetString>,
        /// What the URL inherits from the last one; `None` is absolute.
        travel_type: Option<TravelType>,
        /// Whether the connection stays. That needs a relative travel.
        seamless: bool,
        /// The GUID of the map's package.
        map_guid: Option<Guid>,
    },
    /// The client has finished a seamless travel.
    ServerNotifyLoadedWorld {
        /// The name of the world's package.
        world: Option<Name<'static>>,
    },
    /// The server is about to close the connection.
    ClientWasKicked {
        /// Why.
        reason: Option<Text>,
    },
    /// The server asks the player to leave.
    ClientReturnToMainMenuWithTextReason {
        /// Why.
        reason: Option<Text>,
    },
}

impl ControllerRpc {
    /// Which RPC it is.
    pub const fn kind(&self) -> StockRpc {
        match self {
            Self::ClientRestart { .. } => StockRpc::ClientRestart,
            Self::ServerAcknowledgePossession { .. } => StockRpc::ServerAcknowledgePossession,
            Self::ClientTravelInternal { .. } => StockRpc::ClientTravelInternal,
            Self::ServerNotifyLoadedWorld { .. } => StockRpc::ServerNotifyLoadedWorld,
            Self::ClientWasKicked { .. } => StockRpc::ClientWasKicked,
            Self::ClientReturnToMainMenuWithTextReason { .. } => {
                StockRpc::ClientReturnToMainMenuWithTextReason
            }
        }
    }

    /// Reads a field of a controller; `None` if `table` does not make it one of these RPCs.
    pub fn decode(
        field: &NetField<'_>,
        table: &RpcTable,
        cx: &Context,
    ) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match table.rpc(field.index) {
            Some(StockRpc::ClientRestart) => Self::ClientRestart { pawn: field.parameters(cx)? },
            Some(StockRpc::ServerAcknowledgePossession) => {
                Self::ServerAcknowledgePossession { pawn: field.parameters(cx)? }
            }
            Some(StockRpc::ClientTravelInternal) => {
                let (url, travel_type, seamless, map_guid): (Option<NetStr<'_>>, _, _, _) =
                    field.parameters(cx)?;
                let url = url.map(NetStr::into_owned);
                Self::ClientTravelInternal { url, travel_type, seamless, map_guid }
            }
            Some(StockRpc::ServerNotifyLoadedWorld) => {
                let world: Option<Name<'_>> = field.parameters(cx)?;
                Self::ServerNotifyLoadedWorld { world: world.map(Name::into_owned) }
            }
            Some(StockRpc::ClientWasKicked) => {
                Self::ClientWasKicked { reason: field.parameters(cx)? }
            }
            Some(StockRpc::ClientReturnToMainMenuWithTextReason) => {
                Self::ClientReturnToMainMenuWithTextReason { reason: field.parameters(cx)? }
            }
            _ => return Ok(None),
        }))
    }

    /// The field that makes this call. It fails if `table` has no index for it.
    pub fn encode(&self, table: &RpcTable, cx: &Context) -> Result<NetField<'static>, EncodeError> {
        let index = table.index(self.kind()).ok_or(EncodeFault::NotInDialect);
        let index = Layer::Block.put(self.kind().name(), index)?;
        match self {
            Self::ClientRestart { pawn } | Self::ServerAcknowledgePossession { pawn } => {
                NetField::rpc(index, pawn, cx)
            }
            Self::ClientTravelInternal { url, travel_type, seamless, map_guid } => {
                let url = url.as_ref().map(NetStr::borrowed);
                NetField::rpc(index, &(url, *travel_type, *seamless, *map_guid), cx)
            }
            Self::ServerNotifyLoadedWorld { world } => NetField::rpc(index, world, cx),
            Self::ClientWasKicked { reason }
            | Self::ClientReturnToMainMenuWithTextReason { reason } => {
                NetField::rpc(index, reason, cx)
            }
        }
    }
}

impl<'a> Wire<'a> for TravelType {
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        match uint(2)(input)? {
            (rest, 0) => Ok((rest, Self::Absolute)),
            (rest, 1) => Ok((rest, Self::Partial)),
            (rest, 2) => Ok((rest, Self::Relative)),
            (_, other) => fail(input, DecodeFault::Undefined(other)),
        }
    }

    fn write(&self, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
        let code = match self {
            Self::Absolute => 0,
            Self::Partial => 1,
            Self::Relative => 2,
        };
        out.uint(code, 2);
        Ok(())
    }
}
