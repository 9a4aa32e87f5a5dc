//! Values made of other values: optional ones, tuples and arrays.

use alloc::vec::Vec;

use nom::{Parser, combinator::cond};

use crate::bits::{Cursor, Writer};
use crate::error::at_most;
use crate::grammar::fail;
use crate::primitive::{Wire, flag, write_uint};
use crate::{Context, DecodeFault, EncodeFault, Parsed};

/// One bit, then the value if the bit is set.
impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let (rest, is_present) = flag(input)?;
        cond(is_present, |i| T::read(i, cx)).parse(rest)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        out.flag(self.is_some());
        self.iter().try_for_each(|value| value.write(out, cx))
    }
}

/// No bits: the parameters of an RPC that has none.
impl<'a> Wire<'a> for () {
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        Ok((input, ()))
    }

    fn write(&self, _: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
        Ok(())
    }
}

macro_rules! tuples {
    ($(($($ty:ident $place:tt),+))*) => {$(
        /// The members in order, with nothing between them.
        impl<'a, $($ty: Wire<'a>),+> Wire<'a> for ($($ty,)+) {
            fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
                ($(|i| $ty::read(i, cx),)+).parse(input)
            }

            fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
                $(self.$place.write(out, cx)?;)+
                Ok(())
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// An array among an RPC's parameters: a 16-bit size, then the elements.
///
/// An array among properties is read with [`PropertyReader`](crate::actor::PropertyReader).
#[doc(alias = "TArray")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Array<T>(pub Vec<T>);

impl<'a, T: Wire<'a>> Wire<'a> for Array<T> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        let (mut rest, size) = u16::read(input, cx)?;
        let limit = cx.limits.elements;
        if u32::from(size) > limit {
            return fail(input, DecodeFault::TooLarge { value: size.into(), limit });
        }
        // The size is the peer's word, so room is made only for elements that are there.
        let mut elements = Vec::new();
        for _ in 0..size {
            let (next, element) = T::read(rest, cx)?;
            elements.push(element);
            rest = next;
        }
        Ok((rest, Self(elements)))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        let size = self.0.len() as u64;
        at_most(size, cx.limits.elements.into())?;
        write_uint(out, size, 16)?;
        self.0.iter().try_for_each(|element| element.write(out, cx))
    }
}
