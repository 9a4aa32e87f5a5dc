//! Schemas: a game's classes with their properties and RPCs, and typed values in both directions.
//!
//! The wire gives a property no type and no length, so only its class can read a block:
//!
//! ```
//! use uewire_codec::actor::{Block, Target};
//! use uewire_codec::bits::{self, BitBuf};
//! use uewire_codec::schema::{Entry, Schema, write_properties};
//! use uewire_codec::{Context, Side};
//!
//! let cx = Context::new("5.7".parse()?, Side::Server);
//! let schema = Schema::stock(&cx.profile);
//! let class = schema.class("/Script/Engine.Default__PlayerState").unwrap();
//!
//! let property = class.property_named("PlayerNamePrivate").unwrap();
//! let name = property.ty.fit("Ann".into(), &cx.profile)?;
//! let mut payload = BitBuf::new();
//! bits::extend(&mut payload, |out| write_properties([(property, &name)], out, &cx))?;
//!
//! let block = Block::new(Target::Actor, true, &payload);
//! let entries: Result<Vec<_>, _> = class.read(&block, &cx).collect();
//! assert_eq!(entries?, [Entry::Property(property, name)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A game's own classes are a [`SchemaFile`], which the `serde` feature reads from JSON and writes
//! back. [`Schema::with`] adds them to the stock classes.

mod block;
mod class;
mod definition;
mod error;
#[cfg(feature = "serde")]
mod file;
mod fit;
#[cfg(feature = "serde")]
mod json;
mod stock;
mod types;
mod value;
mod wire;

pub use block::{BlockReader, Entry, ReadError, write_properties};
pub use class::{Class, ClassId, Schema};
pub use definition::{ClassDef, Property, Rpc, SchemaFile};
pub use error::{SchemaError, SchemaFault};
#[cfg(feature = "arbitrary")]
pub(crate) use types::{MOVEMENT_LIMITS, VECTOR_LIMITS, WidthLimits};
pub use types::{Member, MovementPrecision, RotatorWidth, Scale, Type};
pub use value::{Array, Movement, Scaled, Slot, Value};

/// The most bytes in a schema file.
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// The most classes in a schema.
pub const MAX_CLASSES: usize = 65_536;
/// The most ancestors of one class.
pub const MAX_ANCESTORS: usize = 64;
/// The most arrays and structs inside one another.
pub const MAX_NESTING: usize = 16;
/// The most members of one array or struct, and the most parameters of one RPC.
pub const MAX_MEMBERS: usize = 4096;
