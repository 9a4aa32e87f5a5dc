//! Running, narrating and minimising a scenario.

use std::collections::BTreeSet;
use std::time::Duration;

use uewire_sim::report::{Failure, catch_panic};
use uewire_sim::scenario::{Interpreter, Scenario, Setup, Switch};

use super::World;
use super::game::Game;
use super::playable::Playable;
use super::surroundings::Surroundings;

/// How many steps a story tells at most.
const NARRATED_STEPS: usize = 1000;

/// What a scenario that passed has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether any client joined.
    pub joined: bool,
    /// Whether any connection was untouched by corruption and misbehaviour, so that delivery from
    /// end to end was checked on it.
    pub checked_delivery: bool,
    /// The rows of [the tables](crate::tables) that were taken, by the table's name and the row's index.
    pub rows: BTreeSet<(&'static str, usize)>,
    /// What happened that no table has a row for: `wait for key`, `writable` or `expiry`. A game
    /// has `rpc`, `not owned`, `export`, `possession`, `order`, `loaded world` and `resolved`.
    pub reached: BTreeSet<&'static str>,
    /// What happened, if it was asked for: the last 10,000 lines at most.
    pub story: Vec<String>,
}

/// Runs a [`Scenario`] against our own machines.
pub trait Run: Sized {
    /// Runs our client and server beside the reference model, and checks every invariant after every
    /// step. Then it heals the network, checks that all comes to rest, and closes all.
    fn run(&self) -> Result<Outcome, Failure>;

    /// As [`run`](Self::run), and the outcome has the story too.
    fn narrate(&self) -> Result<Outcome, Failure>;

    /// A scenario that breaks the same rule with as few steps, switches and repeats as could be
    /// found, and how it fails. `None` if this one passes.
    fn minimised(&self) -> Option<(Self, Failure)>;
}

impl Run for Scenario {
    fn run(&self) -> Result<Outcome, Failure> {
        play(self, None).or_else(|(steps, _)| narrate_up_to(self, steps))
    }

    fn narrate(&self) -> Result<Outcome, Failure> {
        match play(self, Some(self.steps.len().saturating_sub(NARRATED_STEPS))) {
            Err((steps, failure)) if failure.story.is_empty() => narrate_up_to(self, steps),
            result => result.map_err(|(_, failure)| *failure),
        }
    }

    fn minimised(&self) -> Option<(Self, Failure)> {
        minimised_within(self, Duration::MAX)
    }
}

/// As [`Run::minimised`], but it settles for the best that it has found after this much real time.
pub(crate) fn minimised_within(
    scenario: &Scenario,
    limit: Duration,
) -> Option<(Scenario, Failure)> {
    let start = std::time::Instant::now();
    let (steps, failure) = play(scenario, None).err()?;
    let mut best = scenario.clone();
    best.steps.truncate(steps);
    let breaks_the_rule = |smaller: &Scenario| {
        start.elapsed() < limit
            && play(smaller, None).is_err_and(|(_, other)| other.rule == failure.rule)
    };
    let best = best.shrunk(breaks_the_rule);
    let failure = best.run().err()?;
    Some((best, failure))
}

fn narrate_up_to(scenario: &Scenario, steps: usize) -> Result<Outcome, Failure> {
    play(scenario, Some(steps.saturating_sub(NARRATED_STEPS))).map_err(|(_, failure)| *failure)
}

/// Runs it, with a story from the given step on. A failure comes with how many steps had begun.
fn play(scenario: &Scenario, story_from: Option<usize>) -> Result<Outcome, (usize, Box<Failure>)> {
    let unplayable = |failure: Box<Failure>| (0, failure);
    if scenario.setup.has(Switch::Players) {
        play_on(Game::new(&scenario.setup).map_err(unplayable)?, scenario, story_from)
    } else {
        play_on(World::new(&scenario.setup).map_err(unplayable)?, scenario, story_from)
    }
}

fn play_on(
    mut world: impl Playable,
    scenario: &Scenario,
    story_from: Option<usize>,
) -> Result<Outcome, (usize, Box<Failure>)> {
    let mut interpreter = Interpreter::new(scenario.setup.profile, Setup::BUILD);
    let mut begun = 0;
    let result = catch_panic(|| {
        world.outside().story.is_told = story_from == Some(0);
        world.start(scenario.setup.start)?;
        for step in &scenario.steps {
            world.outside().story.is_told |= story_from == Some(begun);
            begun += 1;
            let Surroundings { story, env, .. } = world.outside();
            story.tell(|| format!("{:.3} s  {step}", Duration::from(env.now).as_secs_f64()));
            world.count_step()?;
            world.begin_step(step)?;
            interpreter.play(step, &mut world)?;
        }
        world.heal()
    });
    let story = std::mem::take(&mut world.outside().story).into_lines();
    match result {
        Ok(checked_delivery) => Ok(Outcome {
            joined: world.has_joined(),
            checked_delivery,
            rows: world.outside().env.rows(),
            reached: std::mem::take(&mut world.outside().env.reached),
            story,
        }),
        Err(mut failure) => {
            failure.story = story;
            Err((begun, failure))
        }
    }
}
