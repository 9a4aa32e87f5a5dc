use core::fmt;

use super::{Wire, packed, uint, write_packed};
use crate::bits::{Cursor, Writer, mask};
use crate::error::at_most;
use crate::{Context, EncodeFault, Parsed};

/// A 128-bit id, as four numbers.
#[doc(alias = "FGuid")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Guid(pub [u32; 4]);

impl<'a> Wire<'a> for Guid {
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        let mut parts = [0; 4];
        let (rest, ()) = nom::Parser::parse(&mut nom::multi::fill(uint(32), &mut parts), input)?;
        Ok((rest, Self(parts.map(|part| part as u32))))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.0.iter().try_for_each(|part| part.write(out, cx))
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| write!(f, "{part:08X}"))
    }
}

/// The number by which a connection knows an object.
#[doc(alias = "FNetworkGUID")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NetGuid(pub u64);

impl<'a> Wire<'a> for NetGuid {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        packed(cx.profile.net_guid_bits())(input).map(|(rest, value)| (rest, Self(value)))
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        at_most(self.0, mask(cx.profile.net_guid_bits())).map(|()| write_packed(out, self.0))
    }
}

impl fmt::Display for NetGuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
