//! The fields of a content block: RPCs, and properties that have their own delta format.

use core::fmt;

use super::block::{sized, write_sized};
use super::collect_bits;
use crate::bits::{CowBits, Cursor, Writer};
use crate::primitive::{Wire, bounded, write_bounded};
use crate::{Context, DecodeError, DecodeFault, EncodeError, Layer};

const L: Layer = Layer::Block;

/// The place of a field among its class's replicated properties and network functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct FieldIndex(pub u32);

impl fmt::Display for FieldIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One more than the number of fields in a class. It decides how many bits each index takes, and
/// is never sent. A bound below 2 counts as 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct FieldBound(pub u32);

impl FieldBound {
    fn effective(self) -> u32 {
        self.0.max(2)
    }
}

/// One field, most often an RPC. It has a length, so an unknown one can be skipped.
///
/// An RPC's parameters are a tuple of [`Wire`] types in declared order. A `bool` stands for itself.
/// Any other is an `Option`, since a parameter that is zero or empty is not sent.
///
/// ```
/// use uewire_codec::actor::{FieldIndex, NetField};
/// use uewire_codec::{Context, Side};
///
/// let cx = Context::new("5.7".parse()?, Side::Client);
/// let call = NetField::rpc(FieldIndex(7), &(Some(250_i32), true), &cx)?;
/// assert_eq!(call.bits.len(), 34);
/// assert_eq!(call.parameters::<(Option<i32>, bool)>(&cx)?, (Some(250), true));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "RPC")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NetField<'a> {
    /// Which field it is.
    pub index: FieldIndex,
    /// Its content.
    pub bits: CowBits<'a>,
}

impl NetField<'static> {
    /// A call of the RPC `index`.
    pub fn rpc<'p>(
        index: FieldIndex,
        parameters: &impl Wire<'p>,
        cx: &Context,
    ) -> Result<Self, EncodeError> {
        let bits = collect_bits(|out| L.put("parameters", parameters.write(out, cx)))?;
        Ok(Self { index, bits: bits.into() })
    }
}

impl<'a> NetField<'a> {
    /// Reads one field, and gives what follows it.
    pub(crate) fn read(
        input: Cursor<'a>,
        bound: FieldBound,
    ) -> Result<(Cursor<'a>, Self), DecodeError> {
        let (i, index) = bounded(bound.effective())(input).map_err(named("field index"))?;
        let (i, bits) = sized(i).map_err(named("field length"))?;
        Ok((i, Self { index: FieldIndex(index), bits: bits.into() }))
    }

    /// Reads the content as an RPC's parameters, which must end at its last bit.
    pub fn parameters<'s, T: Wire<'s>>(&'s self, cx: &Context) -> Result<T, DecodeError> {
        let (rest, parameters) = T::read(self.bits.cursor(), cx).map_err(named("parameters"))?;
        if !rest.is_empty() {
            let error = DecodeError::new(rest, DecodeFault::Unread(rest.len() as u32));
            return Err(named("parameters")(nom::Err::Error(error)));
        }
        Ok(parameters)
    }

    /// Writes the field, for a class with this bound.
    pub fn write(&self, out: &mut Writer<'_>, bound: FieldBound) -> Result<(), EncodeError> {
        L.put("field index", write_bounded(out, self.index.0.into(), bound.effective()))?;
        L.put("field length", write_sized(self.bits.cursor(), out))
    }

    /// This field, borrowing nothing.
    pub fn into_owned(self) -> NetField<'static> {
        NetField { index: self.index, bits: self.bits.into_owned() }
    }
}

/// The fields from some point of a block's payload to its end. It stops after an error.
#[derive(Clone, Debug)]
pub struct NetFields<'a> {
    input: Cursor<'a>,
    bound: FieldBound,
}

impl<'a> NetFields<'a> {
    /// The fields in `input`, for a class with this bound.
    pub const fn new(input: Cursor<'a>, bound: FieldBound) -> Self {
        Self { input, bound }
    }
}

impl<'a> Iterator for NetFields<'a> {
    type Item = Result<NetField<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        // Only a field that reads puts the rest back, so an error is the last item.
        let input = core::mem::replace(&mut self.input, Cursor::new(&[]));
        let read = (!input.is_empty()).then(|| NetField::read(input, self.bound))?;
        Some(read.map(|(rest, field)| {
            self.input = rest;
            field
        }))
    }
}

/// Gives the error of a primitive the name of the part of a block in which it stands.
pub(crate) fn named(field: &'static str) -> impl Fn(nom::Err<DecodeError>) -> DecodeError {
    move |error| DecodeError { layer: L, field, ..error.into() }
}
