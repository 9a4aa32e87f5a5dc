//! A second reader of the wire format, to judge `uewire-codec` by.
//!
//! A codec whose reader and writer make the same mistake passes every round trip. This reader
//! follows `spec/` a bit at a time and shares no code or type with the codec, so it notices. Keep it
//! that way: when the two disagree, settle the matter in the spec, then follow the spec here.
//!
//! ```
//! use uewire_verify::reference::{self, Profile, Sender, Value};
//!
//! let profile = Profile::parse("4.21")?;
//! let fields = reference::datagram(&profile, Sender::Client, &[0x0a, 0x80, 0x01])?;
//! assert_eq!(fields["seq"], Value::Number(5));
//! # Ok::<(), reference::Refusal>(())
//! ```

mod actor;
mod block;
mod datagram;
pub(crate) mod derived;
mod message;
mod primitive;
mod profile;
mod schema;
mod url;
mod value;

use std::collections::BTreeMap;

use bitvec::prelude::{BitSlice, BitVec, Lsb0};

pub(crate) use self::block::Told;
pub use self::datagram::datagram;
pub use self::message::messages;
pub(crate) use self::primitive::Reader;
pub use self::profile::Profile;
pub(crate) use self::schema::Lineage;
pub use self::url::{Travel, Url};

/// Why the input is not of the format.
pub type Refusal = &'static str;

/// What was read, by name. A field that is not on the wire has no entry.
pub type Fields = BTreeMap<&'static str, Value>;

type Bits = BitSlice<u8, Lsb0>;
type Read<T> = Result<T, Refusal>;

/// The side that sent the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// The side that connects.
    Client,
    /// The side that listens.
    Server,
}

/// The value of one field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// An integer, a flag as 0 or 1, or the bits of a float.
    Number(i128),
    /// The spec's word for a form, such as `challenge` or `Hello`.
    Word(&'static str),
    /// Bits that are kept raw.
    Bits(BitVec<u8, Lsb0>),
    /// Every unit of a string of bytes, the closing one included.
    Narrow(Vec<u16>),
    /// Every unit of a UTF-16 string, the closing one included.
    Wide(Vec<u16>),
    /// Repeated fields, in wire order.
    List(Vec<Value>),
    /// A structure.
    Fields(Fields),
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

impl From<&Bits> for Value {
    fn from(bits: &Bits) -> Self {
        Self::Bits(bits.iter().by_vals().collect())
    }
}

fn require(condition: bool, refusal: Refusal) -> Read<()> {
    if condition { Ok(()) } else { Err(refusal) }
}
