//! Which index each of a player controller's stock RPCs has.

use alloc::string::{String, ToString};
use core::fmt;
use core::str::FromStr;

use super::{FieldBound, FieldIndex};
use crate::{Profile, Side};

macro_rules! stock_rpcs {
    ($($name:ident: $ue4:literal, $ue5:literal;)*) => {
        /// An RPC of the engine's own player controller, by the engine's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "the engine's documentation knows them by these names")]
        pub enum StockRpc {
            $($name,)*
        }

        impl StockRpc {
            /// All that we know.
            pub const ALL: &'static [Self] = &[$(Self::$name,)*];

            /// The engine's name.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }

        const INDEXES_4_22: Indexes = [$(Some(FieldIndex($ue4)),)*];
        const INDEXES_5_7: Indexes = [$(Some(FieldIndex($ue5)),)*];
    };
}

// The name, the index in 4.22, and the index in 5.7.
stock_rpcs! {
    ClientSetRotation: 11, 13;
    ClientCapBandwidth: 16, 20;
    ClientEnableNetworkVoice: 19, 23;
    ClientFlushLevelStreaming: 21, 25;
    ClientRestart: 39, 41;
    ClientReturnToMainMenuWithTextReason: 42, 43;
    ClientSetCameraMode: 45, 46;
    ClientSetHUD: 48, 49;
    ClientSetViewTarget: 50, 52;
    ClientTravelInternal: 57, 60;
    ClientUpdateMultipleLevelsStreamingStatus: 60, 64;
    ClientVoiceHandshakeComplete: 61, 65;
    ClientWasKicked: 62, 66;
    ServerAcknowledgePossession: 64, 68;
    ServerNotifyLoadedWorld: 70, 76;
    ServerShortTimeout: 75, 82;
    ServerUpdateCamera: 78, 86;
    ServerUpdateLevelVisibility: 79, 87;
}

type Indexes = [Option<FieldIndex>; StockRpc::ALL.len()];

impl StockRpc {
    /// The side that calls it.
    pub fn sender(self) -> Side {
        if self.name().starts_with("Client") { Side::Server } else { Side::Client }
    }
}

impl fmt::Display for StockRpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The bound of a player controller's class, and the indexes of its stock RPCs.
///
/// No peer sends its table. A game's subclass changes only the bound, but **another release or a
/// changed engine moves the indexes**. Two tables are known, and no real bytes confirm their indexes
/// for travel or kicks. As text, a table is one of the two followed by changes:
///
/// ```
/// use uewire_codec::actor::{FieldIndex, RpcTable, StockRpc};
///
/// let table: RpcTable = "5.7, bound=96, ClientRestart=40".parse()?;
/// assert_eq!(table.index(StockRpc::ClientRestart), Some(FieldIndex(40)));
/// # Ok::<(), uewire_codec::actor::RpcTableError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RpcTable {
    /// The bound of the class.
    pub bound: FieldBound,
    indexes: Indexes,
}

impl RpcTable {
    /// The indexes of 4.22. The bound is that of one game's subclass; the stock one is not known.
    pub const UE_4_22: Self = Self { bound: FieldBound(205), indexes: INDEXES_4_22 };
    /// The indexes of 5.7, with the bound of the stock class.
    pub const UE_5_7: Self = Self { bound: FieldBound(94), indexes: INDEXES_5_7 };

    /// A table with no RPC in it.
    pub const fn empty(bound: FieldBound) -> Self {
        Self { bound, indexes: [None; StockRpc::ALL.len()] }
    }

    /// The table that was seen in this profile's release; `None` unless that is 4.22 or 5.7.
    pub fn known(profile: &Profile) -> Option<Self> {
        Self::of_release(&profile.release().to_string())
    }

    /// The known table of the same generation of the engine. Two ends that both use it understand
    /// each other, but a real engine of another release may not.
    pub fn nearest(profile: &Profile) -> Self {
        if profile.has_declared_field_order() { Self::UE_5_7 } else { Self::UE_4_22 }
    }

    fn of_release(release: &str) -> Option<Self> {
        match release {
            "4.22" => Some(Self::UE_4_22),
            "5.7" => Some(Self::UE_5_7),
            _ => None,
        }
    }

    /// The index of an RPC.
    pub const fn index(&self, rpc: StockRpc) -> Option<FieldIndex> {
        self.indexes[rpc as usize]
    }

    /// The stock RPC that has this index.
    pub fn rpc(&self, index: FieldIndex) -> Option<StockRpc> {
        StockRpc::ALL.iter().copied().find(|&rpc| self.index(rpc) == Some(index))
    }

    /// Gives an RPC an index, or takes it out. Any other RPC that had the index is taken out.
    pub fn set(&mut self, rpc: StockRpc, index: Option<FieldIndex>) {
        if let Some(displaced) = index.and_then(|index| self.rpc(index)) {
            self.indexes[displaced as usize] = None;
        }
        self.indexes[rpc as usize] = index;
    }

    fn change(&mut self, change: &str) -> Option<()> {
        let (name, value) = change.split_once('=')?;
        let name = name.trim();
        let value = value.trim();
        if name == "bound" {
            self.bound = FieldBound(value.parse().ok()?);
            return Some(());
        }
        let rpc = StockRpc::ALL.iter().find(|rpc| rpc.name().eq_ignore_ascii_case(name))?;
        let index = if value == "none" { None } else { Some(FieldIndex(value.parse().ok()?)) };
        self.set(*rpc, index);
        Some(())
    }
}

/// Why a text is not an [`RpcTable`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RpcTableError {
    /// It does not start with a known table.
    #[error("no table is known for {0:?}; start from 4.22 or 5.7")]
    UnknownTable(String),
    /// A change is misspelled.
    #[error("{0:?} is neither bound=N nor a stock RPC with an index, such as ClientRestart=41")]
    UnknownChange(String),
    /// An index is not below the bound.
    #[error("the index of {0} is not below the bound; give it another, or {0}=none")]
    OverBound(StockRpc),
}

impl FromStr for RpcTable {
    type Err = RpcTableError;

    fn from_str(text: &str) -> Result<Self, RpcTableError> {
        let mut parts = text.split(',').map(str::trim);
        let release = parts.next().unwrap_or_default();
        let mut table =
            Self::of_release(release).ok_or_else(|| RpcTableError::UnknownTable(release.into()))?;
        for change in parts {
            table.change(change).ok_or_else(|| RpcTableError::UnknownChange(change.into()))?;
        }
        let is_over = |rpc: &&StockRpc| table.index(**rpc).is_some_and(|at| at.0 >= table.bound.0);
        match StockRpc::ALL.iter().find(is_over) {
            Some(&rpc) => Err(RpcTableError::OverBound(rpc)),
            None => Ok(table),
        }
    }
}
