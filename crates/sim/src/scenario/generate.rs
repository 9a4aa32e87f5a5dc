//! Scenarios from bytes. Each step takes sixteen, so that a fuzzer's cuts and a shrinker's deletions
//! leave the other steps as they are.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arbitrary::{Arbitrary, Unstructured};
#[cfg(feature = "proptest")]
use proptest::prelude::*;
use uewire_proto::InsecureRng;
use uewire_proto::codec::profile::Release;
use uewire_proto::codec::{Profile, generate};

use super::dice::Dice;
use super::draw::{Focus, Scale, StepDrawer};
use super::game::crossing_close;
use super::{GameCall, GameStep, Scenario, Setup, Start, Step, Switch};

pub(crate) const SETUP_BYTES: usize = 32;
pub(crate) const STEP_BYTES: usize = 16;
pub(crate) const LEAST_STEPS: usize = 24;
pub(crate) const MOST_STEPS: usize = 64;

/// The circumstances, each with once in how many scenarios it holds.
const CIRCUMSTANCES: &[(Switch, u8)] = &[
    (Switch::ClientNearWrap, 20),
    (Switch::ServerNearWrap, 20),
    (Switch::LongUptime, 5),
    (Switch::Token, 32),
    (Switch::OtherBuild, 16),
    (Switch::Manual, 3),
    (Switch::LargeBuffers, 24),
];

/// Likewise, among the three scenarios in four that may change the timers and the limits.
const TIMERS_AND_LIMITS: &[(Switch, u8)] = &[
    (Switch::ShortTimers, 1),
    (Switch::ShortLinger, 3),
    (Switch::NoExpiry, 4),
    (Switch::NoLoginLimit, 4),
    (Switch::SmallLimits, 3),
    (Switch::TightMemory, 4),
    (Switch::QuickEviction, 5),
];

/// Likewise, among the three scenarios in seven that may change the other settings.
const SETTINGS: &[(Switch, u8)] = &[
    (Switch::JudgeEveryHello, 3),
    (Switch::RequireEncryption, 12),
    (Switch::ClientsRequireEncryption, 12),
    (Switch::UnknownMessages, 2),
    (Switch::OwnLogin, 3),
    (Switch::NoPacing, 2),
    (Switch::NoReorderBuffer, 3),
    (Switch::NoEviction, 3),
    (Switch::CloseOnForgedPacket, 3),
    (Switch::AllowCleartext, 3),
];

/// The switches of a game, each with once in how many it holds.
const GAME_SWITCHES: &[(Switch, u8)] = &[
    (Switch::Players, 1),
    (Switch::Beacon, 16),
    (Switch::LongNames, 12),
    (Switch::Manual, 12),
    (Switch::SmallLimits, 8),
    (Switch::JudgeEveryHello, 24),
    (Switch::NoPacing, 24),
    (Switch::NoReorderBuffer, 16),
    (Switch::LowRate, 16),
    (Switch::EnforceMap, 8),
    (Switch::IgnoreOrders, 24),
    (Switch::SmallRoster, 20),
];

fn switches(dice: &mut Dice<'_>) -> Vec<Switch> {
    let changes_settings = dice.byte() % 7 >= 4;
    let changes_timers = !dice.byte().is_multiple_of(4);
    let lists =
        [(CIRCUMSTANCES, true), (TIMERS_AND_LIMITS, changes_timers), (SETTINGS, changes_settings)];
    let options = lists.into_iter().filter(|&(_, is_open)| is_open).flat_map(|(list, _)| list);
    let drawn = options.filter(|&&(_, times)| dice.one_in(times));
    let mut switches: Vec<Switch> = drawn.map(|&(switch, _)| switch).collect();
    // A login is encrypted only if both ends take part.
    if changes_settings && dice.one_in(2) {
        switches.retain(|&switch| switch != Switch::Token);
        switches.extend([Switch::Token, Switch::AcceptEncryption]);
    }
    switches.extend((changes_settings && dice.one_in(4)).then_some(Switch::Beacon));
    switches
}

fn game_setup(dice: &mut Dice<'_>, focus: Focus) -> Setup {
    let any = Release::all().nth(usize::from(dice.byte()) % Release::all().len());
    // Only these two have the stock classes, so they get half of the games.
    let stock = dice.pick(&["4.22", "5.7"]).parse().ok().filter(|_| dice.one_in(2));
    let profile = stock.unwrap_or(Profile::from(any.unwrap_or_default()));
    let small = profile.with("max-packet=256").ok().filter(|_| dice.one_in(4));
    let crowds = if focus == Focus::Player { [0, 0, 0, 1, 2] } else { [0, 1, 1, 2, 2] };
    Setup {
        profile: small.unwrap_or(profile),
        seed: dice.byte(),
        other_clients: dice.pick(&crowds),
        start: if dice.one_in(4) { Start::After(dice.byte() % 10) } else { Start::Joined },
        switches: GAME_SWITCHES.iter().filter(|it| dice.one_in(it.1)).map(|it| it.0).collect(),
    }
}

fn setup(bytes: &[u8], focus: Focus) -> Setup {
    if focus.is_game() {
        return game_setup(&mut Dice::new(bytes), focus);
    }
    let (profile_bytes, bytes) = bytes.split_at(10);
    let dice = &mut Dice::new(bytes);
    let seed = dice.byte();
    let other_clients = dice.pick(&[0, 0, 0, 0, 1, 1, 2]);
    let start = match (focus, dice.byte()) {
        (Focus::Channel, _) => Start::Joined,
        (_, choice) if choice % 10 >= 7 => Start::Joined,
        (_, choice) if choice % 10 == 0 => Start::Asking,
        (_, choice) => Start::After(choice % 10 + choice / 128 * 3),
    };
    let mut switches = switches(dice);
    switches.retain(|&switch| focus != Focus::Channel || switch != Switch::Manual);

    let mut profile = generate::clear_profile(&mut Unstructured::new(profile_bytes));
    if switches.contains(&Switch::Token) && profile.handler_bits() == 0 && !dice.one_in(8) {
        profile = profile.with("handler-bits=1").unwrap_or(profile);
    }
    Setup { profile, seed, other_clients, start, switches }
}

/// `bytes`, and what they lack of `len`. A fuzzer starts with a few bytes, so those seed the rest.
pub fn filled_up(bytes: &[u8], len: usize) -> Vec<u8> {
    let mix = |seed: u64, &byte: &u8| seed.rotate_left(11) ^ u64::from(byte);
    let mut all = vec![0; bytes.len().max(len)];
    InsecureRng::new(bytes.iter().take(24).fold(0, mix)).fill(&mut all);
    all[..bytes.len()].copy_from_slice(bytes);
    all
}

/// How large the steps of a scenario may be. It rests on a hash, so that a fuzzer cannot breed
/// slow scenarios: few mutations of a large one are large too.
fn scale(bytes: &[u8]) -> Scale {
    match BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes) % 400 {
        0 => Scale::Huge,
        1..=25 => Scale::Large,
        _ => Scale::Small,
    }
}

impl Scenario {
    fn from_parts(
        setup_bytes: &[u8],
        steps: &[[u8; STEP_BYTES]],
        focus: Focus,
        scale: Scale,
    ) -> Self {
        let mut setup = setup(setup_bytes, focus);
        // Small limits would refuse most of what the large steps send.
        if scale == Scale::Huge {
            setup.switches.retain(|&switch| switch != Switch::SmallLimits);
        }
        let mut drawer = StepDrawer::new(focus, scale);
        let mut drawn = Vec::new();
        // A game has two actors from the start, so that most steps have an effect.
        if focus.is_game() {
            let second =
                if focus == Focus::Player { GameCall::Spawn } else { GameCall::SpawnHidden };
            let spawn =
                |call: GameCall| GameStep { call, owned: call == second, ..GameStep::default() };
            drawn.extend([GameCall::SpawnPublic, second].map(spawn).map(Step::Game));
        }
        // Only small limits show a channel index that is lost, and later they seldom leave one free.
        // A game about travel seldom keeps its first connection to the end, where that is checked.
        if focus == Focus::Replication && setup.has(Switch::SmallLimits) {
            drawn.push(Step::Game(GameStep { call: GameCall::Spawn, ..GameStep::default() }));
            let choices = steps.first().map_or(setup_bytes, |bytes| &bytes[STEP_BYTES / 2..]);
            drawn.extend(crossing_close(0, &mut Dice::new(choices)));
        }
        for bytes in steps {
            let dice = &mut Dice::new(bytes);
            if focus.is_game() {
                drawer.game_steps(dice, &mut drawn);
            } else {
                drawn.push(drawer.step(dice));
            }
        }
        Self { setup, steps: drawn }
    }

    /// The scenario, of 24 to 64 steps or in a game several times that, that these bytes choose. Which one that
    /// is may change between releases; to keep a scenario, keep its text.
    pub fn from_bytes(bytes: &[u8], focus: Focus) -> Self {
        let all = filled_up(bytes, SETUP_BYTES + LEAST_STEPS * STEP_BYTES);
        let (setup, steps) = all.split_at(SETUP_BYTES);
        let steps = steps.as_chunks().0;
        Self::from_parts(setup, &steps[..steps.len().min(MOST_STEPS)], focus, scale(&all))
    }

    /// Scenarios of up to 40 steps. They shrink by losing steps, and by simpler steps and setups.
    #[cfg(feature = "proptest")]
    pub fn strategy(focus: Focus) -> impl Strategy<Value = Self> {
        let steps = prop::collection::vec(any::<[u8; STEP_BYTES]>(), 0..=40);
        (steps, any::<[u8; SETUP_BYTES]>())
            .prop_map(move |(steps, setup)| Self::from_parts(&setup, &steps, focus, scale(&setup)))
    }
}

impl<'a> Arbitrary<'a> for Scenario {
    fn arbitrary(u: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let focus = super::migrate::pick(u.arbitrary()?, Focus::ALL);
        Ok(Self::from_bytes(u.bytes(u.len().min(SETUP_BYTES + MOST_STEPS * STEP_BYTES))?, focus))
    }
}
