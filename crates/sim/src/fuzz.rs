//! Changing a scenario's bytes by whole steps, which a fuzzer's own mutations seldom do.

use uewire_proto::InsecureRng;

use crate::scenario::generate::{LEAST_STEPS, MOST_STEPS, SETUP_BYTES, STEP_BYTES, filled_up};

/// Replaces the first `len` bytes of `buffer` with those of a nearby scenario, or of a new one, and
/// gives the new length. It is made for `libfuzzer_sys::fuzz_mutator!`.
pub fn mutate(buffer: &mut [u8], len: usize, seed: u32) -> usize {
    let mut rng = InsecureRng::new(seed.into());
    // A few bytes seed all the rest, so these are a scenario that has nothing to do with the last.
    let bytes = if below(&mut rng, 3) == 0 {
        random::<6>(&mut rng).to_vec()
    } else {
        let least = SETUP_BYTES + LEAST_STEPS * STEP_BYTES;
        nearby(&filled_up(&buffer[..len.min(buffer.len())], least), &mut rng)
    };
    buffer.iter_mut().zip(bytes).map(|(to, byte)| *to = byte).count()
}

fn nearby(bytes: &[u8], rng: &mut InsecureRng) -> Vec<u8> {
    let (setup, steps) = bytes.split_at(SETUP_BYTES);
    let (mut setup, mut steps) = (setup.to_vec(), steps.as_chunks::<STEP_BYTES>().0.to_vec());
    for _ in 0..=below(rng, 4) {
        let (here, there) = (below(rng, steps.len()), below(rng, steps.len()));
        match below(rng, 8) {
            0 => setup[below(rng, SETUP_BYTES)] = random::<1>(rng)[0],
            1 => steps[here][below(rng, STEP_BYTES)] = random::<1>(rng)[0],
            2 => steps[here] = random(rng),
            3 => steps.swap(here, there),
            4 => _ = steps.remove(here),
            5 => steps.insert(here, steps[there]),
            6 => steps.insert(here, random(rng)),
            _ => steps.extend((0..8).map(|_| random(rng))),
        }
    }
    steps.resize_with(steps.len().clamp(LEAST_STEPS, MOST_STEPS), || random(rng));
    [&setup, steps.as_flattened()].concat()
}

fn random<const N: usize>(rng: &mut InsecureRng) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill(&mut bytes);
    bytes
}

fn below(rng: &mut InsecureRng, bound: usize) -> usize {
    (rng.next_u64() % bound as u64) as usize
}
