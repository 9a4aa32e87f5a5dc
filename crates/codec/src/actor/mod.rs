//! What travels on an actor channel: exports, the opening, content blocks, properties and RPCs.
//!
//! A whole bunch splits into its opening and its blocks with no knowledge of the game:
//!
//! ```
//! use uewire_codec::actor::{ActorBunch, ControllerRpc, Layout, ObjectRef, RpcTable};
//! use uewire_codec::bits::{self, Cursor};
//! use uewire_codec::primitive::NetGuid;
//! use uewire_codec::{Context, Side};
//!
//! let cx = Context::new("5.7".parse()?, Side::Server);
//! let payload = bits::from_bytes(vec![0xba, 0xa4, 0x12, 0x11, 0x00], 33);
//! let bunch = ActorBunch::frame(Cursor::from(&payload), Layout::default(), &cx)?;
//!
//! // The inside of a block needs the class: here, the table of a player controller.
//! let table = RpcTable::UE_5_7;
//! let field = bunch.blocks[0].fields(table.bound).unwrap().next().unwrap()?;
//! let pawn = Some(ObjectRef::new(NetGuid(4)));
//! assert_eq!(ControllerRpc::decode(&field, &table, &cx)?, Some(ControllerRpc::ClientRestart { pawn }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The types of parameters and properties are in [`value`](crate::value). A
//! [`schema`](crate::schema) reads whole blocks by their class.

mod block;
mod bunch;
mod features;
mod field;
mod object;
mod property;
mod rpc;
mod spawn;
mod start;
pub(crate) mod stock;
mod table;

pub use block::{Block, Target};
pub use bunch::{ActorBunch, Layout};
pub(crate) use field::named;
pub use field::{FieldBound, FieldIndex, NetField, NetFields};
pub use object::{Exports, ObjectPath, ObjectRef};
pub use property::{Handle, PropertyReader, PropertyWriter};
pub use rpc::ControllerRpc;
pub use spawn::{LocalPlayer, SpawnVector, Transform};
pub use start::Opening;
pub use stock::StockRpc;
pub use table::{RpcTable, RpcTableError};

use crate::EncodeError;
use crate::bits::{self, BitBuf, Writer};

/// The bits that `write` writes, unless it fails.
pub(crate) fn collect_bits(
    write: impl FnOnce(&mut Writer<'_>) -> Result<(), EncodeError>,
) -> Result<BitBuf, EncodeError> {
    let mut bits = BitBuf::new();
    bits::extend(&mut bits, write)?;
    Ok(bits)
}
