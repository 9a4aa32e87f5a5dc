//! Numbers, strings, names and ids: what every other layer is made of.
//!
//! The functions are nom parsers over a [`Cursor`](crate::bits::Cursor), so they also serve for a game's own payloads.

mod guid;
mod int;
mod name;
mod player_id;
mod string;

pub use guid::{Guid, NetGuid};
pub use int::{bounded, flag, packed, uint, write_bounded, write_packed};
pub(crate) use int::{bounded_word, count, take_bits, uint_word, write_count, write_uint};
pub use name::Name;
pub use player_id::{PlayerId, Subsystem};
pub(crate) use string::string_field;
pub use string::{Encoding, NetStr, NetString};

pub use crate::grammar::Wire;
