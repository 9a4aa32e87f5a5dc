//! The bits of a value of each type.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::types::{MOVEMENT_LIMITS, VECTOR_LIMITS, WidthLimits, signed};
use super::{Array, Member, Movement, RotatorWidth, Scale, Scaled, Slot, Type, Value};
use crate::bits::{Cursor, Writer};
use crate::error::{at_most, ensure};
use crate::grammar::{fail, map};
use crate::primitive::{Name, NetString, Wire, packed, uint, write_packed, write_uint};
use crate::value::{ByteRotator, Quantized, Rotator};
use crate::{Context, DecodeFault, EncodeFault, Parsed};

/// Reads or writes the values of one list of properties, or of one call.
#[derive(Clone, Debug)]
pub(super) struct Values<'c> {
    cx: &'c Context,
    /// A call sends an array whole, and a property sends the members that have changed.
    is_call: bool,
    /// How many members the arrays and structs so far have announced. A few bits can announce
    /// many, so the sum is held to the context's limit.
    announced: u64,
}

impl<'c> Values<'c> {
    pub const fn of_properties(cx: &'c Context) -> Self {
        Self { cx, is_call: false, announced: 0 }
    }

    pub const fn of_call(cx: &'c Context) -> Self {
        Self { cx, is_call: true, announced: 0 }
    }

    /// Counts `len` more elements of these members, and says whether the sum is within the limit.
    fn announce(&mut self, len: u16, members: &[Member]) -> bool {
        self.announced += u64::from(len) * members.len() as u64;
        self.announced <= self.cx.limits.elements.into()
    }

    fn too_many<'a, T>(&self, at: Cursor<'a>) -> Parsed<'a, T> {
        fail(at, DecodeFault::TooLarge { value: self.announced, limit: self.cx.limits.elements })
    }

    pub fn read<'a>(&mut self, ty: &Type, i: Cursor<'a>) -> Parsed<'a, Value> {
        let cx = self.cx;
        match ty {
            Type::Bool => read_as(Value::Bool, i, cx),
            &Type::Unsigned(width) => map(uint(width.into()), Value::Unsigned)(i),
            &Type::Signed(width) => map(uint(width.into()), |code| {
                let spare = 64 - u32::from(width);
                Value::Signed(code.wrapping_shl(spare).cast_signed().wrapping_shr(spare))
            })(i),
            Type::F32 => read_as(Value::F32, i, cx),
            Type::F64 => read_as(Value::F64, i, cx),
            Type::String => map(|i| NetString::read_owned(i, cx), Value::String)(i),
            Type::Name => read_as(|name: Name<'_>| Value::Name(name.into_owned()), i, cx),
            Type::Text => read_as(Value::Text, i, cx),
            Type::PlayerId => read_as(Value::PlayerId, i, cx),
            Type::Object => read_as(Value::Object, i, cx),
            Type::Vector => read_as(Value::Vector, i, cx),
            &Type::Scaled(scale) => {
                map(|i| read_scaled(scale, VECTOR_LIMITS, i, cx), Value::Scaled)(i)
            }
            Type::Normal => read_as(Value::Normal, i, cx),
            Type::Rotator => read_as(Value::Rotator, i, cx),
            Type::Movement(precision) => {
                let (i, movement) = Movement::read_parts(
                    i,
                    |i| read_scaled(precision.location, MOVEMENT_LIMITS, i, cx),
                    |i| read_rotator(precision.rotation, i, cx),
                    |i| read_scaled(precision.velocity, MOVEMENT_LIMITS, i, cx),
                    cx,
                )?;
                Ok((i, Value::Movement(movement)))
            }
            Type::Array(members) => {
                let (rest, len) = u16::read(i, cx)?;
                if !self.announce(len, members) {
                    return self.too_many(i);
                }
                let (rest, items) = self.read_items(len, members, rest)?;
                Ok((rest, Value::Array(Array { len, items })))
            }
            Type::Struct(members) => {
                if !self.announce(1, members) {
                    return self.too_many(i);
                }
                let mut rest = i;
                let mut values = Vec::new();
                for member in members {
                    let value;
                    (rest, value) = self.read(&member.ty, rest)?;
                    values.push(value);
                }
                Ok((rest, Value::Struct(values)))
            }
        }
    }

    fn read_items<'a>(
        &mut self,
        len: u16,
        members: &[Member],
        mut i: Cursor<'a>,
    ) -> Parsed<'a, BTreeMap<Slot, Value>> {
        let width = members.len() as u64;
        let last_handle = u64::from(len) * width;
        let mut items = BTreeMap::new();
        let mut previous = 0;
        loop {
            let (rest, handle) = match self.is_call {
                true if previous == last_handle => (i, 0),
                true => (i, previous + 1),
                false => packed(32)(i)?,
            };
            if handle == 0 {
                return Ok((rest, items));
            }
            if handle <= previous || handle > last_handle {
                return fail(i, DecodeFault::Undefined(handle));
            }
            let member = (handle - 1) % width;
            let value;
            (i, value) = self.read(&members[member as usize].ty, rest)?;
            items.insert(
                Slot { element: ((handle - 1) / width) as u16, member: member as u16 },
                value,
            );
            previous = handle;
        }
    }

    pub fn write(
        &mut self,
        ty: &Type,
        value: &Value,
        out: &mut Writer<'_>,
    ) -> Result<(), EncodeFault> {
        let cx = self.cx;
        match (ty, value) {
            (Type::Bool, Value::Bool(value)) => value.write(out, cx),
            (&Type::Unsigned(width), &Value::Unsigned(value)) => {
                write_uint(out, value, width.into())
            }
            (&Type::Signed(width), &Value::Signed(value)) => signed(value.into(), width)
                .map(|value| out.uint(value.cast_unsigned(), width.into())),
            (Type::F32, Value::F32(value)) => value.write(out, cx),
            (Type::F64, Value::F64(value)) => value.write(out, cx),
            (Type::String, Value::String(value)) => value.write(out, cx),
            (Type::Name, Value::Name(value)) => value.write(out, cx),
            (Type::Text, Value::Text(value)) => value.write(out, cx),
            (Type::PlayerId, Value::PlayerId(value)) => value.write(out, cx),
            (Type::Object, Value::Object(value)) => value.write(out, cx),
            (Type::Vector, Value::Vector(value)) => value.write(out, cx),
            (&Type::Scaled(scale), Value::Scaled(value)) => {
                write_scaled(value, scale, VECTOR_LIMITS, out, cx)
            }
            (Type::Normal, Value::Normal(value)) => value.write(out, cx),
            (Type::Rotator, Value::Rotator(value)) => value.write(out, cx),
            (Type::Movement(precision), Value::Movement(movement)) => movement.write_parts(
                out,
                |value, out| write_scaled(value, precision.location, MOVEMENT_LIMITS, out, cx),
                |value, out| write_rotator(value, precision.rotation, out, cx),
                |value, out| write_scaled(value, precision.velocity, MOVEMENT_LIMITS, out, cx),
                cx,
            ),
            (Type::Array(members), Value::Array(array)) => self.write_array(members, array, out),
            (Type::Struct(members), Value::Struct(values)) if members.len() == values.len() => {
                self.announce(1, members);
                at_most(self.announced, cx.limits.elements.into())?;
                members
                    .iter()
                    .zip(values)
                    .try_for_each(|(it, value)| self.write(&it.ty, value, out))
            }
            _ => Err(EncodeFault::WrongType),
        }
    }

    fn write_array(
        &mut self,
        members: &[Member],
        array: &Array,
        out: &mut Writer<'_>,
    ) -> Result<(), EncodeFault> {
        self.announce(array.len, members);
        at_most(self.announced, self.cx.limits.elements.into())?;
        let is_whole = array.items.len() == usize::from(array.len) * members.len();
        ensure(is_whole || !self.is_call, EncodeFault::Missing)?;
        array.len.write(out, self.cx)?;
        for (slot, value) in &array.items {
            let member = members.get(usize::from(slot.member)).ok_or(EncodeFault::WrongType)?;
            at_most(u64::from(slot.element) + 1, array.len.into())?;
            if !self.is_call {
                let before = u64::from(slot.element) * members.len() as u64;
                write_packed(out, before + u64::from(slot.member) + 1);
            }
            self.write(&member.ty, value, out)?;
        }
        if !self.is_call {
            write_packed(out, 0);
        }
        Ok(())
    }
}

fn read_as<'a, T: Wire<'a>>(
    variant: impl Fn(T) -> Value,
    i: Cursor<'a>,
    cx: &Context,
) -> Parsed<'a, Value> {
    map(|i| T::read(i, cx), variant)(i)
}

fn read_scaled<'a>(
    scale: Scale,
    limits: WidthLimits,
    i: Cursor<'a>,
    cx: &Context,
) -> Parsed<'a, Scaled> {
    Quantized::read_within(limits.of(scale), i, cx).map(|(i, steps)| (i, Scaled { scale, steps }))
}

fn write_scaled(
    value: &Scaled,
    scale: Scale,
    limits: WidthLimits,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeFault> {
    ensure(value.scale == scale, EncodeFault::WrongType)?;
    value.steps.write_within(limits.of(scale), out, cx)
}

fn read_rotator<'a>(width: RotatorWidth, i: Cursor<'a>, cx: &Context) -> Parsed<'a, Rotator> {
    let widened = |bytes: ByteRotator| Rotator(bytes.0.map(|angle| angle.map(|steps| steps << 8)));
    match width {
        RotatorWidth::Byte => map(|i| ByteRotator::read(i, cx), widened)(i),
        RotatorWidth::Short => Rotator::read(i, cx),
    }
}

fn write_rotator(
    value: &Rotator,
    width: RotatorWidth,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeFault> {
    if width == RotatorWidth::Short {
        return value.write(out, cx);
    }
    ensure(value.0.iter().flatten().all(|steps| steps & 0xff == 0), EncodeFault::WrongType)?;
    Rotator::<8>(value.0.map(|angle| angle.map(|steps| steps >> 8))).write(out, cx)
}
