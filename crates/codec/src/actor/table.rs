//! Which index each of a player controller's stock RPCs has.

use alloc::string::String;
use core::str::FromStr;

use super::stock::{Column, PLAYER_CONTROLLER};
use super::{FieldBound, FieldIndex, StockRpc};
use crate::Profile;

/// The bound of a player controller's class, and the indexes of its stock RPCs.
///
/// It is a small view of a [schema](crate::schema): `Class::rpc_table` takes one from a class, and
/// `Schema::with_rpcs` puts one back.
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
    indexes: [Option<FieldIndex>; StockRpc::ALL.len()],
}

impl RpcTable {
    /// The indexes of 4.22. The bound is that of one game's subclass; the stock one is not known.
    pub const UE_4_22: Self = Self::stock(Column::Ue4_22);
    /// The indexes of 5.7, with the bound of the stock class.
    pub const UE_5_7: Self = Self::stock(Column::Ue5_7);

    /// A table with no RPC in it.
    pub const fn empty(bound: FieldBound) -> Self {
        Self { bound, indexes: [None; StockRpc::ALL.len()] }
    }

    /// The table that was seen in this profile's release; `None` unless that is 4.22 or 5.7.
    pub fn known(profile: &Profile) -> Option<Self> {
        Column::of(profile).map(Self::stock)
    }

    const fn stock(column: Column) -> Self {
        let bound = PLAYER_CONTROLLER.bounds[column as usize].expect("both releases have one");
        let mut table = Self::empty(FieldBound(bound));
        let mut at = 0;
        while at < StockRpc::ALL.len() {
            if let Some(index) = PLAYER_CONTROLLER.rpcs[at].indexes[column as usize].get() {
                table.indexes[at] = Some(FieldIndex(index));
            }
            at += 1;
        }
        table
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
