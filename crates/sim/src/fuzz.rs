//! What the stateful fuzz targets and property tests run.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};

use uewire_proto::transform::{AesGcm, PacketTransform, UnwrapError};
use uewire_proto::{Rng, SeededRng};

use crate::scenario::{Focus, Outcome, Scenario};

pub use crate::scenario::mutate::mutate;

/// A fuzzer starts with a few bytes, so those seed what is missing from `len`.
pub(crate) fn filled_up(bytes: &[u8], len: usize) -> Vec<u8> {
    let mix = |seed: u64, &byte: &u8| seed.rotate_left(11) ^ u64::from(byte);
    let mut all = vec![0; bytes.len().max(len)];
    SeededRng::new(bytes.iter().take(24).fold(0, mix)).fill(&mut all);
    all[..bytes.len()].copy_from_slice(bytes);
    all
}

/// Runs a scenario.
///
/// # Panics
///
/// If it breaks an invariant. The message has its story, and names the file, in the system's folder
/// for temporary files, from which `uewire replay` runs it again.
#[track_caller]
pub fn check(scenario: &Scenario) -> Outcome {
    scenario.run().unwrap_or_else(|failure| {
        let (text, mut hasher) = (scenario.to_string(), DefaultHasher::new());
        // One file for each thread, so that the last to be written while shrinking is the one that stays.
        (std::process::id(), std::thread::current().id()).hash(&mut hasher);
        let path =
            std::env::temp_dir().join(format!("uewire-{:08x}.scenario", hasher.finish() as u32));
        let saved = std::fs::write(&path, &text)
            .map_or_else(|_| text, |()| format!("uewire replay {}", path.display()));
        panic!("{failure}\n{saved}")
    })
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
}

/// Streams bunches over a lossy network, and checks what observers make of it: one that sees all,
/// one that sees all twice, one that starts late and misses some, and one that sees damage.
///
/// # Panics
///
/// If a rule of `spec/observer.md` is broken.
pub fn observer(data: &[u8]) {
    crate::watching::check(data);
}

/// AES-GCM: a packet unwraps to itself, and not with any bit flipped; nor do other bytes unwrap.
///
/// # Panics
///
/// If one of those does not hold.
pub fn cipher(data: &[u8]) {
    // Under a fixed key, a fuzzer would learn a valid packet from the comparisons that it traces.
    let mut key = [0; 32];
    SeededRng::new(BuildHasherDefault::<DefaultHasher>::new().hash_one(data)).fill(&mut key);
    let [mut ours, mut theirs] = [1, 2].map(|seed| AesGcm::new(&key, &mut SeededRng::new(seed)));
    assert_eq!(theirs.unwrap(&mut data.to_vec()), Err(UnwrapError));
    let [mut first, mut second] = [data.to_vec(), data.to_vec()];
    ours.wrap(&mut first);
    ours.wrap(&mut second);
    assert_ne!(first, second, "an IV is used twice");
    assert_eq!(first.len(), data.len() + ours.overhead());
    assert_eq!(theirs.unwrap(&mut first).map(|()| &first[..]), Ok(data));
    let bit = data.iter().map(|&byte| usize::from(byte)).sum::<usize>() % (second.len() * 8);
    second[bit / 8] ^= 1 << (bit % 8);
    assert_eq!(theirs.unwrap(&mut second), Err(UnwrapError));
}
