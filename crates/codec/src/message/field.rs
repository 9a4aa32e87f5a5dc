//! The types that a field of a control message can have.

use alloc::vec::Vec;
use core::fmt::Debug;

use nom::{Parser, combinator::cond};

use crate::bits::{self, BitBuf, CowBits, Cursor, Writer};
use crate::grammar::{Scope, Tracer, map};
use crate::primitive::{Guid, NetGuid, NetString, PlayerId, Wire, count, write_count};
use crate::{Context, EncodeError, Layer, Parsed};

const L: Layer = Layer::Message;

/// The name of a field in errors and dissections.
pub(super) type Label = &'static str;

/// A type that the table of control messages may give to a field.
pub(super) trait MessageField: Debug + Sized {
    fn parse<'a>(s: Scope<'_, impl Tracer>, label: Label, i: Cursor<'a>) -> Parsed<'a, Self>;

    fn emit(&self, label: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError>;

    /// What the message's `Debug` prints for it.
    fn shown(&self) -> impl Debug {
        self
    }
}

macro_rules! single_values {
    ($($ty:ty: $read:path;)*) => {$(
        impl MessageField for $ty {
            fn parse<'a>(s: Scope<'_, impl Tracer>, label: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
                s.field(label, |i| $read(i, s.cx))(i)
            }

            fn emit(&self, label: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
                L.put(label, self.write(out, cx))
            }
        }
    )*};
}

single_values! {
    u8: Wire::read;
    u32: Wire::read;
    u64: Wire::read;
    i32: Wire::read;
    Guid: Wire::read;
    NetGuid: Wire::read;
    PlayerId: Wire::read;
    NetString: NetString::read_owned;
}

/// The rest of the bunch.
impl MessageField for BitBuf {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        map(s.field("raw bits", nom::combinator::rest), |rest| bits::copy(rest.as_bits()))(i)
    }

    fn emit(&self, _: Label, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeError> {
        out.bits(self);
        Ok(())
    }

    /// bitvec prints an address and a digit for each bit, which buries the rest of a failing value.
    fn shown(&self) -> impl Debug {
        CowBits::from(self)
    }
}

/// Iris's handles, led by their count.
impl MessageField for Vec<u64> {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, len) = s.field("handle count", |i| count(i, 64, s.cx))(i)?;
        nom::multi::count(s.read("handle"), len).parse(i)
    }

    fn emit(&self, label: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        L.put(label, write_count(out, self.len(), cx))?;
        self.iter().try_for_each(|handle| handle.emit(label, out, cx))
    }
}

/// Iris's handles, in the dialects where its error has them.
impl MessageField for Option<Vec<u64>> {
    fn parse<'a>(s: Scope<'_, impl Tracer>, label: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        cond(s.cx.profile.has_iris_error_array(), |i| Vec::parse(s, label, i)).parse(i)
    }

    fn emit(&self, label: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        let handles = L.optional(label, cx.profile.has_iris_error_array(), self.as_ref())?;
        handles.map_or(Ok(()), |handles| handles.emit(label, out, cx))
    }
}
