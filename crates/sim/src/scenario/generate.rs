//! Scenarios from bytes. Each step takes sixteen, so that a fuzzer's cuts and a shrinker's deletions
//! leave the other steps as they are.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arbitrary::{Arbitrary, Unstructured};
#[cfg(feature = "proptest")]
use proptest::prelude::*;
use uewire_proto::InsecureRng;
use uewire_proto::codec::generate;

use super::dice::Dice;
use super::draw::{Kind, Scale, StepDrawer};
use super::{Scenario, Setup, Start, Switch};

pub(crate) const SETUP_BYTES: usize = 32;
pub(crate) const STEP_BYTES: usize = 16;
pub(crate) const LEAST_STEPS: usize = 24;
pub(crate) const MOST_STEPS: usize = 64;

/// Which part of the protocol the steps of a scenario dwell on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Focus {
    /// The handshake, with real cookies in the wrong hands, places and times.
    Listener,
    /// The server, against a misbehaving client.
    Server,
    /// The client, against a misbehaving server.
    Client,
    /// Bunches on a joined connection.
    Channel,
    /// Travel.
    Travel,
    /// Honest ends on a bad network.
    Pair,
}

impl Focus {
    /// Every focus.
    pub const ALL: &[Self] =
        &[Self::Listener, Self::Server, Self::Client, Self::Channel, Self::Travel, Self::Pair];

    /// The kinds of step that it draws from, each with its weight.
    #[rustfmt::skip]
    pub(super) fn menu(self) -> &'static [(Kind, u8)] {
        use Kind::*;
        match self {
            Self::Listener => &[
                (Deliver, 3), (Flush, 2), (Drop, 1), (Duplicate, 3), (Swap, 1), (Wait, 3), (Run, 2),
                (Move, 3), (ForgeHandshake, 6), (Call, 2), (Travel, 1), (SetAccepting, 1),
                (MapChange, 1), (Corrupt, 1), (Pause, 1),
            ],
            Self::Server => &[
                (Deliver, 2), (Flush, 2), (Drop, 1), (Duplicate, 1), (Wait, 1), (Run, 1),
                (ForgePacket, 9), (Call, 4), (Send, 2), (SetAnswering, 1), (MapChange, 1),
                (ForgeHandshake, 1), (Corrupt, 1), (Pause, 1),
            ],
            Self::Client => &[
                (Deliver, 2), (Flush, 2), (Drop, 1), (Duplicate, 1), (Wait, 1), (Run, 1),
                (ForgePacket, 9), (Call, 4), (Send, 2), (Travel, 1), (Hold, 1), (SetAnswering, 1),
                (ForgeHandshake, 2), (Corrupt, 1), (Pause, 1),
            ],
            Self::Channel => &[
                (Deliver, 4), (Flush, 6), (Drop, 8), (Duplicate, 2), (Swap, 5), (Wait, 3), (Run, 1),
                (Send, 16), (ForgePacket, 5), (Call, 1), (Pause, 2),
            ],
            Self::Travel => &[
                (Deliver, 1), (Flush, 3), (Drop, 1), (Wait, 1), (Run, 1), (Travel, 5), (Call, 5),
                (Hold, 2), (SetAnswering, 2), (MapChange, 1), (Pause, 1),
            ],
            Self::Pair => &[
                (Deliver, 3), (Flush, 3), (Drop, 3), (Duplicate, 2), (Swap, 2), (Wait, 2), (Run, 2),
                (Move, 1), (Call, 2), (Send, 4), (Travel, 1), (Hold, 1), (SetAnswering, 1),
                (MapChange, 1), (SetAccepting, 1), (Pause, 1),
            ],
        }
    }
}

/// Each switch, and once in how many scenarios it is on.
const SWITCHES: [(Switch, u8); 19] = [
    (Switch::SmallLimits, 3),
    (Switch::ClientNearWrap, 20),
    (Switch::ServerNearWrap, 20),
    (Switch::LongUptime, 5),
    (Switch::Token, 5),
    (Switch::OtherBuild, 16),
    (Switch::JudgeEveryHello, 5),
    (Switch::RequireEncryption, 16),
    (Switch::UnknownMessages, 3),
    (Switch::OwnLogin, 6),
    (Switch::Manual, 3),
    (Switch::TightMemory, 5),
    (Switch::DefaultTimers, 40),
    (Switch::LargeBuffers, 24),
    (Switch::Reorder, 4),
    (Switch::Pacing, 4),
    (Switch::Evict, 6),
    (Switch::DropUnauthenticated, 2),
    (Switch::ClientsRequireEncryption, 16),
];

fn setup(bytes: &[u8], focus: Focus) -> Setup {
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
    let drawn = SWITCHES.into_iter().filter(|&(_, times)| dice.one_in(times));
    let mut switches: Vec<Switch> = drawn.map(|(switch, _)| switch).collect();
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
        Self {
            setup,
            steps: steps.iter().map(|bytes| drawer.step(&mut Dice::new(bytes))).collect(),
        }
    }

    /// The scenario, of 24 to 64 steps, that these bytes choose. Which one that is may change between
    /// releases; to keep a scenario, keep its text.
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
        let focus = super::version1::pick(u.arbitrary()?, Focus::ALL);
        Ok(Self::from_bytes(u.bytes(u.len().min(SETUP_BYTES + MOST_STEPS * STEP_BYTES))?, focus))
    }
}
