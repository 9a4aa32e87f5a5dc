//! The types of RPC parameters and of replicated properties. Each is a [`Wire`](crate::primitive::Wire) type.
//!
//! | In the engine | Here |
//! |---|---|
//! | `bool`, integers, `float`, `double` | Rust's own |
//! | An enum | [`Enum`] |
//! | `FString`, `FName`, `FGuid` | In [`primitive`](crate::primitive) |
//! | An object or a class | [`ObjectRef`](crate::actor::ObjectRef) |
//! | `FText` | [`Text`] |
//! | `FVector` | [`Vector`] |
//! | `FVector_NetQuantize`, `10`, `100`, `Normal` | [`NetQuantize`], [`NetQuantize10`], [`NetQuantize100`], [`UnitVector`] |
//! | `FRotator` | [`Rotator`] |
//! | `FRepMovement` | [`Movement`] |
//! | `TArray` in an RPC | [`Array`] |
//! | A struct with no serializer of its own, in an RPC | A tuple |
//! | A parameter other than a `bool` | An `Option`: one bit, then the value if the bit is set |
//!
//! A value keeps the form in which it was sent, so that it encodes to the same bits. Its
//! constructor picks the form that an engine would.

mod composite;
mod movement;
mod number;
mod quantized;
mod rotator;
mod text;
mod vector;

pub use composite::Array;
pub use movement::Movement;
pub use number::Enum;
pub use quantized::{NetQuantize, NetQuantize10, NetQuantize100, Quantized};
pub use rotator::{ByteRotator, Rotator};
pub use text::{Text, TextHistory};
pub use vector::{UnitVector, Vector};

use crate::Parsed;
use crate::bits::Cursor;

/// Three values in a row.
fn three<'a, T>(
    input: Cursor<'a>,
    parser: impl Fn(Cursor<'a>) -> Parsed<'a, T>,
) -> Parsed<'a, [T; 3]> {
    let (i, x) = parser(input)?;
    let (i, y) = parser(i)?;
    let (i, z) = parser(i)?;
    Ok((i, [x, y, z]))
}

/// The nearest integer, with halves away from zero. `f64::round` needs `std`.
fn round(value: f64) -> i64 {
    (value + 0.5_f64.copysign(value)) as i64
}
