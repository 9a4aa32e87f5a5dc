//! Inferring the precision of a class's movement, which is never sent.

use uewire_codec::actor::{Handle, Transform};
use uewire_codec::primitive::packed;
use uewire_codec::schema::{BlockReader, Movement, MovementPrecision, RotatorWidth, Scale, Value};

/// A handle above this is taken for a misreading.
const MAX_HANDLE: u64 = 4096;
const CANDIDATES: usize = 18;

/// Why a block is read under every precision.
#[derive(Clone, Copy, Debug)]
pub(super) enum Trial {
    /// It has an actor's first movement, which is near where the actor was spawned.
    Spawn,
    /// It has an angle, without which the rotator's width does not show.
    Turn,
    /// It does not read under the present choice.
    Misfit,
}

impl Trial {
    /// How many of this kind one class gets, since each costs 18 readings.
    fn limit(self) -> u8 {
        match self {
            Self::Spawn => 4,
            Self::Turn => 8,
            Self::Misfit => 32,
        }
    }
}

/// What the blocks of one class have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct MovementEvidence {
    scores: [u16; CANDIDATES],
    trials: [u8; 3],
    /// How many more steps between updates were long for their velocity than were short.
    long_steps: i32,
    /// How far from the origin the latest location is, in steps of its scale.
    distance: f64,
    /// Whether that would be far outside the world if a step were a centimetre.
    is_far: bool,
}

/// Every precision. Where nothing else decides, the earlier one is the more common.
fn candidates() -> impl Iterator<Item = MovementPrecision> {
    [Scale::One, Scale::Hundred, Scale::Ten].into_iter().flat_map(|location| {
        [RotatorWidth::Byte, RotatorWidth::Short].into_iter().flat_map(move |rotation| {
            Scale::ALL.map(|velocity| MovementPrecision { location, rotation, velocity })
        })
    })
}

impl MovementEvidence {
    /// Scores every precision on one block, unless this kind of trial is used up. Says whether it did.
    pub fn try_all(
        &mut self,
        trial: Trial,
        reader: &BlockReader<'_, '_>,
        spawn: Option<&Transform>,
    ) -> bool {
        let count = &mut self.trials[trial as usize];
        if *count == trial.limit() {
            return false;
        }
        *count += 1;
        for (total, precision) in self.scores.iter_mut().zip(candidates()) {
            *total += score(reader.clone().with_movement(precision), spawn).unwrap_or(0);
        }
        true
    }

    /// Takes two updates of an actor whose opening is not in the capture, and says whether that changes
    /// the choice. Updates come several times a second, so a step that takes over half a second at its
    /// velocity shows that the location has the finer scale.
    pub fn add_step(&mut self, from: &Movement, to: &Movement) -> bool {
        let step = distance(from.location.get(), to.location.get()) * factor(to.location.scale);
        let speed = length(to.velocity.get()) * factor(to.velocity.scale);
        let was_fine = self.is_fine();
        self.distance = length(to.location.get()) * factor(to.location.scale);
        if speed > 0.0 && step > 0.0 && from.location.scale == to.location.scale {
            self.long_steps =
                self.long_steps.saturating_add(if step > speed / 2.0 { 1 } else { -1 });
        }
        was_fine != self.is_fine()
    }

    /// How far from the origin the actor is, if several steps have shown its scale.
    pub fn known_distance(&self) -> Option<f64> {
        let scale = if self.is_fine() { Scale::Hundred } else { Scale::One };
        (self.long_steps.unsigned_abs() >= 3).then(|| self.distance / factor(scale))
    }

    /// An actor that stands still takes no steps, but it is about where the others are. `radius` is
    /// the furthest of those from the origin. Says whether that changes the choice.
    pub fn place_within(&mut self, radius: f64) -> bool {
        let was_fine = self.is_fine();
        self.is_far = radius > 0.0 && self.distance > 10.0 * radius;
        was_fine != self.is_fine()
    }

    fn is_fine(&self) -> bool {
        self.long_steps > 0 || (self.long_steps == 0 && self.is_far)
    }

    /// The precision with the best score. Of several, it is the nearest to the `inherited` one.
    pub fn choose(&self, mut inherited: MovementPrecision) -> MovementPrecision {
        if self.is_fine() {
            inherited.location = Scale::Hundred;
        }
        let best = candidates().zip(self.scores).min_by_key(|&(it, score)| {
            let differences = [
                it.location != inherited.location,
                it.rotation != inherited.rotation,
                it.velocity != inherited.velocity,
            ];
            (std::cmp::Reverse(score), differences)
        });
        best.map_or(inherited, |(precision, _)| precision)
    }
}

pub(super) fn factor(scale: Scale) -> f64 {
    f64::from(scale as u32)
}

/// How well a block reads: `None` if its movement does not, or if no handle can follow that.
fn score(mut reader: BlockReader<'_, '_>, spawn: Option<&Transform>) -> Option<u16> {
    let (mut handle, movement) = loop {
        if let (property, Value::Movement(movement)) = reader.next_property().ok()?? {
            break (property.handle, movement);
        }
    };
    let (_, next) = packed(32)(reader.unread()).ok()?;
    if next != 0 && !can_follow(handle, Handle(next as u32)) {
        return None;
    }
    let mut score = 2;
    for _ in 0..8 {
        match reader.next_property() {
            Ok(Some((property, _))) if property.handle > handle => handle = property.handle,
            Ok(None) => {
                score = if reader.unread().is_empty() { score + 4 } else { score - 1 };
                break;
            }
            _ => break,
        }
        score += 1;
    }
    let matches = spawn.map_or([false; 3], |spawn| {
        [
            is_near(spawn.location(), movement.location.get()),
            is_near(spawn.rotation(), movement.rotation.degrees()),
            is_near(spawn.velocity(), movement.velocity.get()),
        ]
    });
    Some(score + 8 * matches.into_iter().map(u16::from).sum::<u16>())
}

/// Engines send handles in rising order.
pub(super) fn can_follow(previous: Handle, next: Handle) -> bool {
    next > previous && u64::from(next.0) <= MAX_HANDLE
}

/// Scales differ tenfold, so a loose match is enough. Near the origin all scales would match.
fn is_near(spawn: [f64; 3], moved: [f64; 3]) -> bool {
    let size = length(spawn);
    size >= 5.0 && distance(spawn, moved) <= size / 5.0
}

pub(super) fn length(vector: [f64; 3]) -> f64 {
    distance(vector, [0.0; 3])
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
}
