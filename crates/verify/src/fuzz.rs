//! What the stateful fuzz targets and property tests run.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use uewire_proto::InsecureRng;
use uewire_proto::transform::{AesGcm, PacketTransform, UnwrapError};

use uewire_sim::scenario::{Failure, Focus, Scenario};

use crate::world::minimised_within;
use crate::{Outcome, Run};

/// A fuzzer takes an input that runs for 25 s or more for a hang, and would then print no report.
const MINIMISING_TIME: Duration = Duration::from_secs(15);

/// Runs a scenario.
///
/// # Panics
///
/// If it breaks an invariant. The message has the [minimised](Run::minimised) scenario, which
/// `uewire replay` runs, its story, and the rule that it breaks.
#[track_caller]
pub fn check(scenario: &Scenario) -> Outcome {
    match scenario.run() {
        Ok(outcome) => outcome,
        Err(failure) => panic!("{}", report(scenario, failure)),
    }
}

/// What [`check`] says of a scenario that has failed.
pub fn report(scenario: &Scenario, failure: Failure) -> String {
    let minimised = minimised_within(scenario, MINIMISING_TIME);
    let (scenario, failure) = minimised.unwrap_or_else(|| (scenario.clone(), failure));
    format!("this scenario fails; `uewire replay -` runs it\n\n{scenario}\n{failure}")
}

macro_rules! targets {
    ($($name:ident $focus:ident)*) => {$(
        #[doc = concat!("[Checks](check) the scenario that `data` chooses with [`Focus::", stringify!($focus), "`].")]
        pub fn $name(data: &[u8]) {
            check(&Scenario::from_bytes(data, Focus::$focus));
        }
    )*};
}

targets! {
    listener Listener
    server Server
    client Client
    channel Channel
    travel Travel
    pair Pair
    player Player
    replication Replication
}

/// Streams bunches over a lossy network, and checks what observers make of it: one that sees all,
/// one that sees all twice, one that starts late and misses some, one that sees damage, and one that
/// sees a hostile sender.
///
/// # Panics
///
/// If a rule of `spec/observer.md` is broken.
pub fn observer(data: &[u8]) {
    if let Err(failure) = crate::observer::check(data) {
        panic!("{failure}");
    }
}

/// AES-GCM: a packet unwraps to itself, and not with any bit flipped; nor do other bytes unwrap.
///
/// # Panics
///
/// If one of those does not hold.
pub fn cipher(data: &[u8]) {
    // Under a fixed key, a fuzzer would learn a valid packet from the comparisons that it traces.
    let mut key = [0; 32];
    InsecureRng::new(BuildHasherDefault::<DefaultHasher>::new().hash_one(data)).fill(&mut key);
    let [mut ours, mut theirs] = [1, 2].map(|seed| AesGcm::new(&key, &mut InsecureRng::new(seed)));
    assert_eq!(theirs.unwrap(&mut data.to_vec()), Err(UnwrapError));
    let mut clone = ours.clone();
    let [mut first, mut second, mut of_clone] = [(); 3].map(|()| data.to_vec());
    ours.wrap(&mut first);
    clone.wrap(&mut of_clone);
    ours.wrap(&mut second);
    assert!(first != second && first != of_clone && second != of_clone, "X5: an IV is used twice");
    assert_eq!(first.len(), data.len() + ours.overhead());
    assert_eq!(theirs.unwrap(&mut first).map(|()| &first[..]), Ok(data));
    let bit = data.iter().map(|&byte| usize::from(byte)).sum::<usize>() % (second.len() * 8);
    second[bit / 8] ^= 1 << (bit % 8);
    assert_eq!(theirs.unwrap(&mut second), Err(UnwrapError));
}
