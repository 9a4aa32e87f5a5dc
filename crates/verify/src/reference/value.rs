//! `spec/wire/values.md`.

use super::primitive::Reader;
use super::{Fields, Read, Value, require};

/// The bits of three floats.
fn floats(components: [f64; 3]) -> Value {
    Value::List(components.map(|component| component.to_bits().into()).into())
}

impl Reader<'_> {
    /// Whether the dialect has what came with this network version.
    pub(super) fn since(&self, version: usize) -> bool {
        self.profile.number("net-version") >= version
    }

    /// As `since`, for a change that the late branch of UE4 lacks.
    fn since_in_ue5(&self, version: usize) -> bool {
        self.since(version) && self.profile.number("net-version") != 26
    }

    fn three<T>(&mut self, item: impl Fn(&mut Self) -> Read<T>) -> Read<[T; 3]> {
        Ok([item(self)?, item(self)?, item(self)?])
    }

    /// A flag, and if it is set the value, which is put in `fields`.
    pub(super) fn optional(
        &mut self,
        fields: &mut Fields,
        name: &'static str,
        value: impl Fn(&mut Self) -> Read<Value>,
    ) -> Read<()> {
        if self.flag()? {
            fields.insert(name, value(self)?);
        }
        Ok(())
    }

    /// A two's-complement number.
    pub fn signed(&mut self, width: usize) -> Read<i128> {
        let code = i128::from(self.uint(width)?);
        Ok(if code >= 1 << (width - 1) { code - (1 << width) } else { code })
    }

    pub fn enum_value(&mut self, max: u64) -> Read<Value> {
        let highest = if self.since(12) { max } else { max - 1 };
        Ok(self.uint(format!("{highest:b}").len())?.into())
    }

    fn raw_floats(&mut self, width: usize) -> Read<Value> {
        let form = if width == 64 { "f64" } else { "f32" };
        let components = self.list(3, |reader| Ok(reader.uint(width)?.into()))?;
        Ok(Value::Fields(Fields::from([(form, components)])))
    }

    pub fn plain_vector(&mut self) -> Read<Value> {
        self.raw_floats(if self.since_in_ue5(22) { 64 } else { 32 })
    }

    pub fn unit_vector(&mut self) -> Read<Value> {
        self.three(|reader| Ok((reader.uint(16)? as f64 - 32_768.0) / 32_767.0)).map(floats)
    }

    /// In degrees.
    pub fn rotator(&mut self, width: usize) -> Read<Value> {
        let turn = f64::from(1 << width);
        let steps = self.three(|reader| if reader.flag()? { reader.uint(width) } else { Ok(0) })?;
        Ok(floats(steps.map(|steps| steps as f64 / turn * 360.0)))
    }

    pub fn quantized(&mut self, mut scale: u32, limit: usize) -> Read<Value> {
        let numbers = if self.since_in_ue5(23) {
            let n = self.uint(6)? as usize;
            let flag = self.flag()?;
            if n == 0 {
                return self.raw_floats(if flag { 64 } else { 32 });
            }
            if !flag {
                scale = 1;
            }
            self.three(|reader| reader.signed(n))?
        } else {
            let n = self.bounded(limit)? as usize;
            self.three(|reader| Ok(i128::from(reader.uint(n + 2)?) - (1 << (n + 1))))?
        };
        Ok(floats(numbers.map(|number| number as f64 / f64::from(scale))))
    }

    pub fn array(&mut self, element: impl Fn(&mut Self) -> Read<Value>) -> Read<Value> {
        let size = self.uint(16)? as usize;
        self.list(size, element)
    }

    pub fn text(&mut self) -> Read<Value> {
        let mut text = Fields::from([("flags", self.uint(32)?.into())]);
        match self.uint(8)? {
            0 => {
                for name in ["namespace", "key", "source"] {
                    text.insert(name, self.string()?);
                }
            }
            255 if self.since(11) => {
                let has_string = self.uint(32)?;
                require(has_string <= 1, "a text's flag is above 1")?;
                if has_string == 1 {
                    text.insert("string", self.string()?);
                }
            }
            255 => {}
            _ => return Err("a text is of an unknown kind"),
        }
        Ok(Value::Fields(text))
    }

    /// With the scale of the location, the width of the rotator, and the scale of the velocity.
    pub fn movement(&mut self, location: u32, rotator: usize, velocity: u32) -> Read<Value> {
        let limit = |scale| match scale {
            1 => 24,
            10 => 27,
            _ => 30,
        };
        let velocity = |reader: &mut Self| reader.quantized(velocity, limit(velocity));
        let mut movement = Fields::from([("asleep", self.flag()?.into())]);
        let has_physics = self.flag()?;
        let has_frame = self.since_in_ue5(25) && self.flag()?;
        let has_handle = self.since_in_ue5(25) && self.flag()?;
        movement.insert("location", self.quantized(location, limit(location))?);
        movement.insert("rotation", self.rotator(rotator)?);
        movement.insert("velocity", velocity(self)?);
        if has_physics {
            movement.insert("angular_velocity", velocity(self)?);
        }
        if has_frame {
            movement.insert("frame", self.packed(32)?.into());
        }
        if has_handle {
            movement.insert("handle", self.packed(32)?.into());
        }
        if self.since(35) {
            self.optional(&mut movement, "acceleration", velocity)?;
        }
        Ok(Value::Fields(movement))
    }
}
