//! Replicated properties: pairs of a handle and a value, at the start of a block's payload.

use core::num::NonZeroU32;

use super::field::named;
use super::{Block, FieldBound, NetField, NetFields, Target};
use crate::bits::{self, BitBuf, Cursor};
use crate::error::ensure;
use crate::primitive::{Wire, flag, packed, uint, write_packed};
use crate::{Context, DecodeError, EncodeError, EncodeFault, Layer, Parsed};

const L: Layer = Layer::Block;

/// The number of a property in its class, counted from 1, or of a member of an array's element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Handle(pub u32);

impl Handle {
    /// Inside an array whose elements have `members` members each: the element, counted from 0, and
    /// the member, counted from 1.
    pub const fn in_array(self, members: NonZeroU32) -> (u32, Self) {
        let place = self.0.saturating_sub(1);
        (place / members.get(), Self(place % members.get() + 1))
    }
}

/// Reads properties, led by a caller who knows the type behind each handle.
///
/// A value has no length and no type on the wire, so an unknown handle hides the rest of the block.
///
/// ```
/// use uewire_codec::actor::{Handle, PropertyReader, PropertyWriter, Target};
/// use uewire_codec::{Context, Side};
///
/// let cx = Context::new("5.7".parse()?, Side::Server);
/// let mut writer = PropertyWriter::new(&cx);
/// writer.write(Handle(20), &87.5_f32)?;
/// let block = writer.finish(Target::Actor);
///
/// let mut reader = PropertyReader::new(block.payload.cursor(), &cx)?;
/// while let Some(handle) = reader.next_handle()? {
///     match handle {
///         Handle(20) => assert_eq!(reader.read::<f32>()?, 87.5),
///         _ => break,
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct PropertyReader<'a> {
    input: Cursor<'a>,
    cx: Context,
    /// 32 where a debugging build puts a checksum after each handle and each value, else 0.
    checksum_bits: u32,
}

impl<'a> PropertyReader<'a> {
    /// Starts on the payload of a block that has properties.
    pub fn new(payload: Cursor<'a>, cx: &Context) -> Result<Self, DecodeError> {
        let (input, has_checksums) = flag(payload).map_err(named("has checksums"))?;
        Ok(Self { input, cx: *cx, checksum_bits: if has_checksums { 32 } else { 0 } })
    }

    /// The next handle; `None` at the end of the properties, or of the array that is being read.
    pub fn next_handle(&mut self) -> Result<Option<Handle>, DecodeError> {
        let handle = self.step("handle", packed(32))?;
        Ok((handle != 0).then_some(Handle(handle as u32)))
    }

    /// The value behind the last handle.
    pub fn read<T: Wire<'a>>(&mut self) -> Result<T, DecodeError> {
        let cx = self.cx;
        self.read_with(|input| T::read(input, &cx))
    }

    /// The value behind the last handle, read by any nom parser.
    pub fn read_with<T>(
        &mut self,
        parser: impl FnOnce(Cursor<'a>) -> Parsed<'a, T>,
    ) -> Result<T, DecodeError> {
        self.step("property", parser)
    }

    /// The size of the array behind the last handle. The handles of its changed elements follow, up
    /// to a `None` of their own; see [`Handle::in_array`].
    pub fn array_size(&mut self) -> Result<u16, DecodeError> {
        let (rest, size) = u16::read(self.input, &self.cx).map_err(named("array size"))?;
        self.input = rest;
        Ok(size)
    }

    /// The fields behind the properties, once those have ended.
    pub const fn into_fields(self, bound: FieldBound) -> NetFields<'a> {
        NetFields::new(self.input, bound)
    }

    /// Reads one handle or value, and skips its checksum. After an error nothing has moved.
    fn step<T>(
        &mut self,
        name: &'static str,
        parser: impl FnOnce(Cursor<'a>) -> Parsed<'a, T>,
    ) -> Result<T, DecodeError> {
        let (rest, value) = parser(self.input).map_err(named(name))?;
        (self.input, _) = uint(self.checksum_bits)(rest).map_err(named("checksum"))?;
        Ok(value)
    }
}

/// Builds a block of properties. Engines expect the handles in rising order.
#[derive(Clone, Debug)]
pub struct PropertyWriter {
    bits: BitBuf,
    cx: Context,
}

impl PropertyWriter {
    /// A list with no property yet.
    pub fn new(cx: &Context) -> Self {
        // The first bit says that there are no checksums.
        Self { bits: BitBuf::repeat(false, 1), cx: *cx }
    }

    /// Adds a property. After an error the list is as it was.
    pub fn write<'v>(&mut self, handle: Handle, value: &impl Wire<'v>) -> Result<(), EncodeError> {
        L.put("handle", ensure(handle.0 != 0, EncodeFault::Ambiguous))?;
        bits::extend(&mut self.bits, |out| {
            let before = out.len();
            write_packed(out, handle.0.into());
            L.put("property", value.write(out, &self.cx)).inspect_err(|_| out.truncate(before))
        })
    }

    /// Adds an array of `size` elements, of which `elements` writes those that have changed. After
    /// an error the list is as it was.
    pub fn write_array(
        &mut self,
        handle: Handle,
        size: u16,
        elements: impl FnOnce(&mut Self) -> Result<(), EncodeError>,
    ) -> Result<(), EncodeError> {
        let before = self.bits.len();
        self.write(handle, &size)?;
        elements(self).inspect_err(|_| self.bits.truncate(before))?;
        self.end_list();
        Ok(())
    }

    /// The block.
    pub fn finish(mut self, target: Target) -> Block<'static> {
        self.end_list();
        Block::new(target, true, self.bits)
    }

    /// The block, with these fields behind the properties.
    pub fn finish_with_fields(
        self,
        target: Target,
        fields: &[NetField<'_>],
        bound: FieldBound,
    ) -> Result<Block<'static>, EncodeError> {
        let mut block = self.finish(target);
        bits::extend(block.payload.to_mut(), |out| {
            fields.iter().try_for_each(|field| field.write(out, bound))
        })?;
        Ok(block)
    }

    fn end_list(&mut self) {
        bits::extend(&mut self.bits, |out| write_packed(out, 0));
    }
}
