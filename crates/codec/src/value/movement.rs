//! An actor's replicated movement.

use nom::{Parser, combinator::cond};

use super::{ByteRotator, Quantized};
use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::primitive::{Wire, flag, packed, write_packed};
use crate::{Context, EncodeFault, Parsed};

/// Where an actor is, and how it moves.
///
/// The precision of the location `L`, the rotation `R` and the velocities `V` is a setting of the
/// class and is not sent. The defaults here are a character's. A vector is `Quantized<1, 24>`,
/// `Quantized<10, 27>` or `Quantized<100, 30>`.
#[doc(alias = "FRepMovement")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Movement<L = Quantized<100, 30>, R = ByteRotator, V = Quantized<1, 24>> {
    /// Whether the physics body is asleep.
    pub asleep: bool,
    /// The location.
    pub location: L,
    /// The rotation.
    pub rotation: R,
    /// The linear velocity.
    pub velocity: V,
    /// Present exactly when physics moves the actor.
    pub angular_velocity: Option<V>,
    /// The server's physics frame; from 5.1.
    pub frame: Option<u32>,
    /// The server's physics handle; from 5.1.
    pub handle: Option<u32>,
    /// The acceleration; from 5.5.
    pub acceleration: Option<V>,
}

impl<L, R, V> Movement<L, R, V> {
    /// The movement of an actor without physics.
    pub const fn new(location: L, rotation: R, velocity: V) -> Self {
        Self {
            asleep: false,
            location,
            rotation,
            velocity,
            angular_velocity: None,
            frame: None,
            handle: None,
            acceleration: None,
        }
    }
}

impl<'a, L: Wire<'a>, R: Wire<'a>, V: Wire<'a>> Wire<'a> for Movement<L, R, V> {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        Self::read_parts(input, |i| L::read(i, cx), |i| R::read(i, cx), |i| V::read(i, cx), cx)
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        self.write_parts(
            out,
            |location, out| location.write(out, cx),
            |rotation, out| rotation.write(out, cx),
            |velocity, out| velocity.write(out, cx),
            cx,
        )
    }
}

/// A schema gives the precision at run time, so these take the parser or the writer of each part.
impl<L, R, V> Movement<L, R, V> {
    pub(crate) fn read_parts<'a>(
        input: Cursor<'a>,
        location: impl Fn(Cursor<'a>) -> Parsed<'a, L>,
        rotation: impl Fn(Cursor<'a>) -> Parsed<'a, R>,
        rate: impl Fn(Cursor<'a>) -> Parsed<'a, V>,
        cx: &Context,
    ) -> Parsed<'a, Self> {
        let number = |is_sent| cond(is_sent, packed(32).map(|number| number as u32));
        let (i, (asleep, has_physics)) = (flag, flag).parse(input)?;
        let (i, flags) = cond(cx.profile.has_movement_frame(), (flag, flag)).parse(i)?;
        let (has_frame, has_handle) = flags.unwrap_or_default();
        let (i, (location, rotation, velocity)) = (location, rotation, &rate).parse(i)?;
        let (i, angular_velocity) = cond(has_physics, &rate).parse(i)?;
        let (i, frame) = number(has_frame).parse(i)?;
        let (i, handle) = number(has_handle).parse(i)?;
        let (i, has_acceleration) = cond(cx.profile.has_movement_acceleration(), flag).parse(i)?;
        let (i, acceleration) = cond(has_acceleration == Some(true), &rate).parse(i)?;
        let basic = Self::new(location, rotation, velocity);
        Ok((i, Self { asleep, angular_velocity, frame, handle, acceleration, ..basic }))
    }

    pub(crate) fn write_parts(
        &self,
        out: &mut Writer<'_>,
        location: impl Fn(&L, &mut Writer<'_>) -> Result<(), EncodeFault>,
        rotation: impl Fn(&R, &mut Writer<'_>) -> Result<(), EncodeFault>,
        rate: impl Fn(&V, &mut Writer<'_>) -> Result<(), EncodeFault>,
        cx: &Context,
    ) -> Result<(), EncodeFault> {
        out.flag(self.asleep);
        out.flag(self.angular_velocity.is_some());
        for number in [self.frame, self.handle] {
            if cx.profile.has_movement_frame() {
                out.flag(number.is_some());
            } else {
                ensure(number.is_none(), EncodeFault::NotInDialect)?;
            }
        }
        location(&self.location, out)?;
        rotation(&self.rotation, out)?;
        rate(&self.velocity, out)?;
        if let Some(angular_velocity) = &self.angular_velocity {
            rate(angular_velocity, out)?;
        }
        for number in self.frame.into_iter().chain(self.handle) {
            write_packed(out, number.into());
        }
        if cx.profile.has_movement_acceleration() {
            out.flag(self.acceleration.is_some());
            self.acceleration.iter().try_for_each(|acceleration| rate(acceleration, out))
        } else {
            ensure(self.acceleration.is_none(), EncodeFault::NotInDialect)
        }
    }
}
