#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

pub mod actor;
pub mod bits;
pub mod bunch;
mod context;
pub mod cookie;
mod datagram;
mod dissector;
mod error;
mod framing;
#[cfg(feature = "arbitrary")]
pub mod generate;
mod grammar;
pub mod handshake;
pub mod laws;
pub mod message;
mod message_kind;
mod message_table;
pub mod packet;
mod prefix;
pub mod primitive;
pub mod profile;
pub mod schema;
pub mod secrets;
mod seq;
#[cfg(feature = "serde")]
mod serde_forms;
mod side;
pub mod size;
#[cfg(feature = "proptest")]
pub mod strategy;
mod timestamp;
pub mod url;
pub mod value;
mod version;

pub use {bitvec, nom};

pub use context::{Context, Limits};
pub use datagram::{Datagram, Opaque};
pub use dissector::Dissector;
pub use error::{DecodeError, DecodeFault, EncodeError, EncodeFault, Layer};
pub use framing::Framing;
pub use grammar::{Field, Parsed};
pub use prefix::{Ids, Prefix};
pub use profile::Profile;
pub use seq::{ChannelSeq, PacketSeq};
pub use side::Side;
pub use version::{Build, ChecksumForm, NetworkVersion, RuntimeFeatures};
