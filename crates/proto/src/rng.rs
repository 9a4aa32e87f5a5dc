//! Randomness as an argument, since nothing here has a global source.

/// A source of random bytes. A closure that fills a slice is one.
///
/// Machines draw from it only while they are built. A server's secrets come from it, so on a real
/// network it must be cryptographic.
pub trait Rng {
    /// Fills `bytes`.
    fn fill(&mut self, bytes: &mut [u8]);
}

impl<F: FnMut(&mut [u8])> Rng for F {
    fn fill(&mut self, bytes: &mut [u8]) {
        self(bytes);
    }
}

/// A small generator (SplitMix64) that repeats itself for a seed. It is not cryptographic.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SeededRng(u64);

impl SeededRng {
    /// The generator for `seed`.
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(crate) fn from_rng(rng: &mut impl Rng) -> Self {
        Self(u64::from_le_bytes(draw(rng)))
    }

    /// The next 64 bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

impl Rng for SeededRng {
    #[inline]
    fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next_u64().to_le_bytes()[..chunk.len()]);
        }
    }
}

#[inline]
pub(crate) fn draw<const N: usize>(rng: &mut impl Rng) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill(&mut bytes);
    bytes
}
