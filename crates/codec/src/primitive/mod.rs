//! Numbers, strings, names and ids: what every other layer is made of.
//!
//! The functions are nom parsers over a [`Cursor`], so they also serve for a game's own payloads.

mod guid;
mod int;
mod name;
mod player_id;
mod string;

pub use guid::{Guid, NetGuid};
pub use int::{bounded, flag, packed, uint, write_bounded, write_packed};
pub(crate) use int::{count, take_bits, write_count, write_uint};
pub use name::Name;
pub use player_id::{PlayerId, Subsystem};
pub use string::{Encoding, NetStr, NetString};

use crate::bits::{Cursor, Writer};
use crate::{Context, EncodeFault, Parsed};

/// A value whose type and context say how it lies on the wire.
pub trait Wire<'a>: Sized {
    /// Reads one value.
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self>;

    /// Writes the value. After an error, `out` may hold a part of it.
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault>;
}
