//! What follows the archetype in the opening of a spawned actor.

use core::fmt;

use nom::{Parser, combinator::cond};

use crate::bits::{Cursor, Writer};
use crate::error::ensure;
use crate::grammar::{Scope, Tracer};
use crate::primitive::{Wire, flag};
use crate::value::{NetQuantize10, Rotator, Vector};
use crate::{Context, EncodeError, EncodeFault, Layer, Parsed, Profile};

const L: Layer = Layer::Actor;

/// A location, scale or velocity in an opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum SpawnVector {
    /// In tenths, as engines send it by default.
    Quantized(NetQuantize10),
    /// At full precision; from 4.24.
    Plain(Vector),
}

impl SpawnVector {
    /// The components.
    pub fn get(&self) -> [f64; 3] {
        match self {
            Self::Quantized(vector) => vector.get(),
            Self::Plain(vector) => vector.get(),
        }
    }
}

impl<'a> Wire<'a> for SpawnVector {
    fn read(input: Cursor<'a>, cx: &Context) -> Parsed<'a, Self> {
        match cond(cx.profile.has_plain_spawn_vectors(), flag).parse(input)? {
            (i, Some(false)) => Vector::read(i, cx).map(|(i, vector)| (i, Self::Plain(vector))),
            (i, _) => NetQuantize10::read(i, cx).map(|(i, vector)| (i, Self::Quantized(vector))),
        }
    }

    fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeFault> {
        let has_choice = cx.profile.has_plain_spawn_vectors();
        if has_choice {
            out.flag(matches!(self, Self::Quantized(_)));
        }
        match self {
            Self::Quantized(vector) => vector.write(out, cx),
            Self::Plain(vector) => {
                ensure(has_choice, EncodeFault::NotInDialect)?;
                vector.write(out, cx)
            }
        }
    }
}

impl fmt::Display for SpawnVector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Vector::Double(self.get()).fmt(f)
    }
}

/// Where a spawned actor starts. A part that has its default value is not sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Transform {
    /// By default the origin.
    pub location: Option<SpawnVector>,
    /// By default no rotation.
    pub rotation: Option<Rotator>,
    /// By default 1 on each axis.
    pub scale: Option<SpawnVector>,
    /// By default at rest.
    pub velocity: Option<SpawnVector>,
}

impl Transform {
    /// An actor at rest, as an engine sends it. `rotation` is pitch, yaw and roll in degrees.
    pub fn new(location: [f64; 3], rotation: [f64; 3], profile: &Profile) -> Self {
        let quantized = SpawnVector::Quantized(NetQuantize10::new(location, profile));
        let rotator = Rotator::from_degrees(rotation);
        Self {
            location: (quantized.get() != [0.0; 3]).then_some(quantized),
            rotation: (rotator != Rotator::default()).then_some(rotator),
            scale: None,
            velocity: None,
        }
    }

    /// The location, sent or not.
    pub fn location(&self) -> [f64; 3] {
        self.location.map_or([0.0; 3], |vector| vector.get())
    }

    /// Pitch, yaw and roll in degrees, sent or not.
    pub fn rotation(&self) -> [f64; 3] {
        self.rotation.unwrap_or_default().degrees()
    }

    /// The scale, sent or not.
    pub fn scale(&self) -> [f64; 3] {
        self.scale.map_or([1.0; 3], |vector| vector.get())
    }

    /// The velocity, sent or not.
    pub fn velocity(&self) -> [f64; 3] {
        self.velocity.map_or([0.0; 3], |vector| vector.get())
    }

    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, location) = optional(s, "has location", "location", input)?;
        let (i, rotation) = optional(s, "has rotation", "rotation", i)?;
        let (i, scale) = optional(s, "has scale", "scale", i)?;
        let (i, velocity) = optional(s, "has velocity", "velocity", i)?;
        Ok((i, Self { location, rotation, scale, velocity }))
    }

    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        L.put("location", self.location.write(out, cx))?;
        L.put("rotation", self.rotation.write(out, cx))?;
        L.put("scale", self.scale.write(out, cx))?;
        L.put("velocity", self.velocity.write(out, cx))
    }
}

/// A flag, then the value if the flag is set.
fn optional<'a, T: Wire<'a> + fmt::Display>(
    s: Scope<'_, impl Tracer>,
    flag_name: &'static str,
    name: &'static str,
    input: Cursor<'a>,
) -> Parsed<'a, Option<T>> {
    let (i, is_present) = s.flag(flag_name)(input)?;
    cond(is_present, s.read(name)).parse(i)
}

/// Which of a client's players a controller is for. Only a player controller's opening has this.
#[doc(alias = "NetPlayerIndex")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct LocalPlayer {
    /// 0 for the main player; others share its screen.
    pub index: u8,
    /// From `net-version` 41. Only 0 has been seen.
    pub first_id: Option<u32>,
    /// From `net-version` 43. Only 0 has been seen.
    pub second_id: Option<i32>,
}

impl LocalPlayer {
    /// The main player.
    pub fn main(profile: &Profile) -> Self {
        Self {
            index: 0,
            first_id: profile.has_first_player_id().then_some(0),
            second_id: profile.has_second_player_id().then_some(0),
        }
    }

    pub(super) fn parse<'a>(s: Scope<'_, impl Tracer>, input: Cursor<'a>) -> Parsed<'a, Self> {
        let profile = &s.cx.profile;
        let (i, index) = s.read("player index")(input)?;
        let (i, first_id) = cond(profile.has_first_player_id(), s.read("first id")).parse(i)?;
        let (i, second_id) = cond(profile.has_second_player_id(), s.read("second id")).parse(i)?;
        Ok((i, Self { index, first_id, second_id }))
    }

    pub(super) fn write(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        self.index.write(out, cx)?;
        if let Some(id) = L.optional("first id", cx.profile.has_first_player_id(), self.first_id)? {
            id.write(out, cx)?;
        }
        if let Some(id) =
            L.optional("second id", cx.profile.has_second_player_id(), self.second_id)?
        {
            id.write(out, cx)?;
        }
        Ok(())
    }
}
