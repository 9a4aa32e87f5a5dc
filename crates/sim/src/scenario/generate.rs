//! Scenarios from bytes. Each step takes eight, so that a fuzzer's cuts and a shrinker's deletions
//! leave the other steps as they are, and zeros always mean the simplest thing.

use arbitrary::{Arbitrary, Unstructured};
use proptest::prelude::*;

use uewire_proto::codec::{Side, generate};

use super::{Call, End, Scenario, Setup, Shape, Start, Step, Switch};

pub(super) const SETUP_BYTES: usize = 24;
pub(super) const STEP_BYTES: usize = 8;
pub(super) const LEAST_STEPS: usize = 24;
pub(super) const MOST_STEPS: usize = 64;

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

    /// The kinds of step that it draws from, by their letters in [`step`], as often as they are listed.
    fn menu(self) -> &'static [u8] {
        match self {
            Self::Listener => b"dddffxrrrswwwuummmggggggcctaMk",
            Self::Server => b"ddffxrwuFFFFFFFFccccSSAMgk",
            Self::Client => b"ddffxrwuFFFFFFFFccccSSthAggk",
            Self::Channel => b"ddfffxxxxrssswuSSSSSSSSFFc",
            Self::Travel => b"dfffxwutttttccccchhAAM",
            Self::Pair => b"dddfffxxxrrsswwuumccSSSSthAMa",
        }
    }
}

#[rustfmt::skip]
const SERVER_CALLS: &[Call] = {
    use Call::*;
    &[Yes, Yes, Yes, Close, Encrypt, AcceptHello, Upgrade, AcceptLogin, AcceptLoginBadly, AcceptJoin,
      Refuse, Yes, SetTimers, CloseAll]
};

#[rustfmt::skip]
const CLIENT_CALLS: &[Call] = {
    use Call::*;
    &[Yes, Yes, Yes, Close, Encrypt, Login, MapLoaded, MapFailed, MapFailed, OldMapLoaded, Unresolved,
      SetTimers]
};

fn pick<T: Copy>(byte: u8, items: &[T]) -> T {
    items[usize::from(byte) % items.len()]
}

fn setup(bytes: [u8; SETUP_BYTES], focus: Focus) -> Setup {
    use Switch::*;
    // Each with how many of 256 values switch it on.
    let odds = [
        (SmallLimits, 96),
        (ClientNearWrap, 24),
        (ServerNearWrap, 24),
        (LongUptime, 48),
        (Token, 48),
        (OtherBuild, 16),
    ];
    let more_odds = [
        (JudgeEveryHello, 48),
        (RequireEncryption, 16),
        (UnknownMessages, 96),
        (OwnLogin, 40),
        (Manual, 80),
    ];
    let is_on = |(switch, odds): (Switch, u8), byte: u8| {
        byte.wrapping_mul(167) > u8::MAX - odds && (focus != Focus::Channel || switch != Manual)
    };
    let switches: Vec<Switch> = odds
        .into_iter()
        .chain(more_odds)
        .zip(&bytes[3..])
        .filter(|&(odds, &byte)| is_on(odds, byte))
        .map(|(odds, _)| odds.0)
        .collect();
    let mut profile = generate::clear_profile(&mut Unstructured::new(&bytes[14..]));
    if switches.contains(&Token) && profile.handler_bits() == 0 && !bytes[0].is_multiple_of(8) {
        profile = profile.with("handler-bits=1").unwrap_or(profile);
    }
    let start = match (focus, bytes[2] % 10) {
        (Focus::Channel, _) | (_, 7..) => Start::Joined,
        (_, 0) => Start::Asking,
        (_, exchanges) => Start::After(exchanges + bytes[2] / 128 * 3),
    };
    Setup {
        profile,
        seed: bytes[0],
        other_clients: pick(bytes[1], &[0, 0, 0, 1, 1, 2]),
        start,
        switches,
    }
}

fn step([kind, a, b, c, d, e, f, g]: [u8; STEP_BYTES], focus: Focus) -> Step {
    let client = pick(a, &[0, 0, 0, 0, 1, 1, 2]);
    let end = End(pick(a / 8, &[Side::Server, Side::Client]), client);
    let victim = match focus {
        Focus::Server => End(Side::Server, client),
        Focus::Client => End(Side::Client, client),
        _ => end,
    };
    let shape =
        Shape { channel: b, flags: c & pick(d, &[0, 0x07, 0x0f, 0xe1, 0xe1, 0xff]), size: e };
    match pick(kind, focus.menu()) {
        b'd' => Step::Deliver(pick(a, &[0, 0, 1, b])),
        b'f' => Step::Flush(a % 4),
        b'x' => Step::Drop(pick(a, &[0, 0, 1, b])),
        b'r' => Step::Repeat(a),
        b's' => Step::Swap(pick(a, &[0, 1, b])),
        b'k' => Step::Corrupt(a % 4, u16::from_le_bytes([b, c % 4])),
        b'w' => Step::Wait(pick(
            a,
            &[
                1,
                100,
                900,
                1000,
                1100,
                2000,
                5001,
                10_001,
                15_000,
                21_000,
                41_000,
                u32::from(b) * 100,
            ],
        )),
        b'u' => Step::Run(pick(a, &[1, 2, 3, 11])),
        b'm' => Step::Move(client, b % 6),
        b'c' if end.0 == Side::Server => Step::Call(end, pick(b, SERVER_CALLS)),
        b'c' => Step::Call(end, pick(b, CLIENT_CALLS)),
        b'S' => {
            let more =
                pick(f, &[0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 7, 7, if g >= 240 { 300 } else { 20 }]);
            // Long bunches cost many packets, and a few of them show as much as many.
            let may_be_long = g.is_multiple_of(if more < 7 { 2 } else { 8 });
            Step::Send(end, Shape { size: if may_be_long { e } else { e % 5 }, ..shape }, more)
        }
        b't' => Step::Travel(client, b % 12),
        b'h' => Step::Hold(client, b % 2 == 1, c % 2 == 1),
        b'a' => Step::Accepting(b % 3 != 1),
        b'M' => Step::MapChange(b % 2 == 0),
        b'A' => Step::Answer(b % 2 == 0),
        b'g' => Step::Greet(
            if focus == Focus::Listener && f % 4 > 0 { End(Side::Server, client) } else { victim },
            b % 7,
            c % 4,
            pick(d, &[0, 0, e % 12]),
        ),
        _ => {
            let shape = if focus != Focus::Channel && b % 2 == 0 {
                Shape { channel: 7, flags: shape.flags & pick(b / 2, &[0, 0, 0, 0xff]), ..shape }
            } else {
                shape
            };
            Step::Forge(
                victim,
                shape,
                pick(f, &[0, 0, 0, 0, 0, 0, 1, -1, 40, 127, -128]),
                pick(g, &[0, 0, 0, 0, 0, 0, 1, 2, -1]),
                pick(g / 16, &[0, 0, 0, 0, 0, 1, 3, 8]),
            )
        }
    }
}

/// `bytes`, and what a setup and the fewest steps still lack, which they seed.
pub(super) fn filled_up(bytes: &[u8]) -> Vec<u8> {
    crate::fuzz::filled_up(bytes, SETUP_BYTES + LEAST_STEPS * STEP_BYTES)
}

impl Scenario {
    /// The scenario, of 24 to 64 steps, that these bytes choose. Which one that is may change between
    /// releases; to keep a scenario, keep its text.
    pub fn from_bytes(bytes: &[u8], focus: Focus) -> Self {
        let all = filled_up(bytes);
        let steps = all[SETUP_BYTES..]
            .as_chunks()
            .0
            .iter()
            .take(MOST_STEPS)
            .map(|&bytes| step(bytes, focus));
        Self {
            setup: setup(std::array::from_fn(|index| all[index]), focus),
            steps: steps.collect(),
        }
    }

    /// Scenarios of up to 40 steps. They shrink by losing steps, and by simpler steps and setups.
    pub fn strategy(focus: Focus) -> impl Strategy<Value = Self> {
        let steps = prop::collection::vec(
            any::<[u8; STEP_BYTES]>().prop_map(move |bytes| step(bytes, focus)),
            0..=40,
        );
        (steps, any::<[u8; SETUP_BYTES]>())
            .prop_map(move |(steps, bytes)| Self { setup: setup(bytes, focus), steps })
    }
}

impl<'a> Arbitrary<'a> for Scenario {
    fn arbitrary(u: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let focus = pick(u.arbitrary()?, Focus::ALL);
        Ok(Self::from_bytes(u.bytes(u.len().min(SETUP_BYTES + MOST_STEPS * STEP_BYTES))?, focus))
    }
}
