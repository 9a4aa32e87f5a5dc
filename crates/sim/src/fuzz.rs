//! What the stateful fuzz targets and property tests run.

use std::hash::{DefaultHasher, Hash, Hasher};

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
