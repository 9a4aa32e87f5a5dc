//! What a game's own nom parsers need: named fields, and the traits that nom's combinators ask for.

use core::cell::RefCell;
use core::fmt;

use nom::error::{ContextError, ErrorKind, FromExternalError};
use nom::{Offset, Parser};

use crate::bits::Cursor;
use crate::grammar::Scope;
use crate::primitive::Wire;
use crate::{Context, DecodeError, DecodeFault, Field, Layer, Parsed};

/// Names the fields of a parser of your own, as the codec names its own.
///
/// Each field that reads is reported with its bits and its value. One that fails gives its name and
/// its first bit to the error. For names in errors alone, nom's `context` is enough.
///
/// ```
/// use uewire_codec::nom::Parser;
/// use uewire_codec::{Context, Dissector, Side, bits::Cursor, primitive::uint};
///
/// let cx = Context::new("5.7".parse()?, Side::Client);
/// let mut seen = Vec::new();
/// let fields = Dissector::new(&cx, |field| seen.push((field.name, field.bits)));
/// let (_, shot) = (fields.field("slot", uint(3)), fields.read::<i16>("damage"))
///     .parse(Cursor::new(&[0xfa, 0xff, 0x07]))?;
/// assert_eq!(shot, (2, -1));
/// assert_eq!(seen, [("slot", 0..3), ("damage", 3..19)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Dissector<F> {
    cx: Context,
    visit: RefCell<F>,
}

impl<F: FnMut(Field<'_>)> Dissector<F> {
    /// A dissector that tells `visit` of each field.
    pub const fn new(cx: &Context, visit: F) -> Self {
        Self { cx: *cx, visit: RefCell::new(visit) }
    }

    /// `parser`, under a name.
    pub fn field<'a, O: fmt::Display>(
        &self,
        name: &'static str,
        mut parser: impl Parser<Cursor<'a>, Output = O, Error = DecodeError>,
    ) -> impl FnMut(Cursor<'a>) -> Parsed<'a, O> {
        Scope::new(&self.cx, &self.visit, Layer::Game).field(name, move |input| parser.parse(input))
    }

    /// A field whose type says how it is read.
    pub fn read<'a, O: Wire<'a> + fmt::Display>(
        &self,
        name: &'static str,
    ) -> impl FnMut(Cursor<'a>) -> Parsed<'a, O> {
        Scope::new(&self.cx, &self.visit, Layer::Game).read(name)
    }
}

impl<F> fmt::Debug for Dissector<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dissector").field("cx", &self.cx).finish_non_exhaustive()
    }
}

/// The distance in bits, which `recognize` and `consumed` need.
impl Offset for Cursor<'_> {
    fn offset(&self, second: &Self) -> usize {
        Cursor::offset(second).saturating_sub(Cursor::offset(self))
    }
}

/// The innermost `context` names the field.
impl ContextError<Cursor<'_>> for DecodeError {
    fn add_context(input: Cursor<'_>, field: &'static str, other: Self) -> Self {
        match other.layer {
            Layer::Primitive => Self { layer: Layer::Game, field, bit: input.offset(), ..other },
            _ => other,
        }
    }
}

/// A conversion that fails in `map_res` is [`DecodeFault::Grammar`].
impl<E> FromExternalError<Cursor<'_>, E> for DecodeError {
    fn from_external_error(input: Cursor<'_>, _: ErrorKind, _: E) -> Self {
        Self::new(input, DecodeFault::Grammar)
    }
}
