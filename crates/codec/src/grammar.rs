//! What every parser shares: naming a field for errors and for dissection.

use core::fmt;
use core::ops::Range;

use crate::bits::{Cursor, Writer};
use crate::{Context, DecodeError, DecodeFault, EncodeFault, Layer};

/// The result of a parser: the input that is left and the value, as nom has it.
pub type Parsed<'a, T> = nom::IResult<Cursor<'a>, T, DecodeError>;

/// A value whose type and context say how it lies on the wire.
pub trait Wire<'a>: Sized {
    /// Reads one value.
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self>;

    /// Writes the value. After an error, `out` may hold a part of it.
    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault>;
}

/// One field, as reported while dissecting.
#[non_exhaustive]
pub struct Field<'a> {
    /// The layer that it belongs to.
    pub layer: Layer,
    /// Which ack, bunch, message or block it is in, counted from 1; 0 in other layers.
    pub item: u32,
    /// Its name.
    pub name: &'static str,
    /// The bits that it takes.
    pub bits: Range<usize>,
    /// Its value. Text from the wire comes quoted and escaped.
    pub value: &'a dyn fmt::Display,
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {:?} = {}", self.layer, self.item, self.name, self.bits, self.value)
    }
}

/// Receives each field as it is parsed. The plain decoders pass `()`, which compiles to nothing.
pub(crate) trait Tracer: Copy {
    /// Whether fields go unreported, so that a parser may take its fast path.
    const IS_NOOP: bool = false;
    fn report(self, field: Field<'_>);
}

impl Tracer for () {
    const IS_NOOP: bool = true;
    #[inline]
    fn report(self, _: Field<'_>) {}
}

impl<F: FnMut(Field<'_>)> Tracer for &core::cell::RefCell<F> {
    fn report(self, field: Field<'_>) {
        (self.borrow_mut())(field);
    }
}

/// Where in the protocol a parser is.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'c, T> {
    pub cx: &'c Context,
    tracer: T,
    layer: Layer,
    item: u32,
}

impl<'c, T: Tracer> Scope<'c, T> {
    #[inline]
    pub fn new(cx: &'c Context, tracer: T, layer: Layer) -> Self {
        Self { cx, tracer, layer, item: 0 }
    }

    #[inline]
    pub fn enter(self, layer: Layer, item: u32) -> Self {
        Self { layer, item, ..self }
    }

    pub fn with_context(self, cx: &Context) -> Scope<'_, T> {
        Scope { cx, tracer: self.tracer, layer: self.layer, item: self.item }
    }

    /// `parser`, under a name.
    #[inline]
    pub fn field<'a, O: fmt::Display>(
        self,
        name: &'static str,
        mut parser: impl FnMut(Cursor<'a>) -> Parsed<'a, O>,
    ) -> impl FnMut(Cursor<'a>) -> Parsed<'a, O> {
        #[inline(always)]
        move |input| match parser(input) {
            Ok((rest, value)) => {
                self.report(name, input.offset()..rest.offset(), &value);
                Ok((rest, value))
            }
            Err(error) => Err(self.error(name, input, DecodeError::from(error).fault)),
        }
    }

    /// A field of one bit.
    #[inline]
    pub fn flag<'a>(self, name: &'static str) -> impl FnMut(Cursor<'a>) -> Parsed<'a, bool> {
        self.read(name)
    }

    /// A field whose type says how it is read.
    #[inline]
    pub fn read<'a, O: Wire<'a> + fmt::Display>(
        self,
        name: &'static str,
    ) -> impl FnMut(Cursor<'a>) -> Parsed<'a, O> {
        self.field(
            name,
            #[inline(always)]
            move |input| O::read(input, self.cx),
        )
    }

    #[inline]
    pub fn report(self, name: &'static str, bits: Range<usize>, value: &dyn fmt::Display) {
        self.tracer.report(Field { layer: self.layer, item: self.item, name, bits, value });
    }

    #[inline]
    pub fn error(
        self,
        field: &'static str,
        at: Cursor<'_>,
        fault: DecodeFault,
    ) -> nom::Err<DecodeError> {
        nom::Err::Error(DecodeError {
            layer: self.layer,
            item: self.item,
            field,
            bit: at.offset(),
            fault,
        })
    }
}

// These two are nom's `cond` and `map`. The compiler does not inline nom's own, and a cursor that
// passes through memory for each field makes a bunch several times slower to read.

/// `parser`, if the field is there.
#[inline]
pub(crate) fn when<'a, O>(
    is_there: bool,
    mut parser: impl FnMut(Cursor<'a>) -> Parsed<'a, O>,
) -> impl FnMut(Cursor<'a>) -> Parsed<'a, Option<O>> {
    #[inline(always)]
    move |input| {
        if !is_there {
            return Ok((input, None));
        }
        let (rest, value) = parser(input)?;
        Ok((rest, Some(value)))
    }
}

/// `parser`, with its value converted.
#[inline]
pub(crate) fn map<'a, I, O>(
    mut parser: impl FnMut(Cursor<'a>) -> Parsed<'a, I>,
    convert: impl Fn(I) -> O,
) -> impl FnMut(Cursor<'a>) -> Parsed<'a, O> {
    #[inline(always)]
    move |input| {
        let (rest, value) = parser(input)?;
        Ok((rest, convert(value)))
    }
}

/// The failure of a primitive, which [`Scope::field`] goes on to name.
#[inline]
pub(crate) fn fail<T>(at: Cursor<'_>, fault: DecodeFault) -> Parsed<'_, T> {
    Err(nom::Err::Error(DecodeError::new(at, fault)))
}

/// A number shown as hex.
pub(crate) struct Hex<N>(pub N);

impl<N: fmt::LowerHex> fmt::Display for Hex<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Prints `bytes` as lower-case hex.
pub(crate) fn write_hex(f: &mut impl fmt::Write, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
}
