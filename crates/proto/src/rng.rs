//! Randomness as an argument, since nothing here has a global source.

use core::convert::Infallible;

use rand_core::{Rng, TryCryptoRng, TryRng};

/// A generator (SplitMix64) that repeats itself for a seed, for tests and simulations.
///
/// It passes for a `CryptoRng` so that it can stand in for one, but anyone can predict it. A server
/// that is given one accepts forged cookies, and a cipher repeats its IVs in every run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InsecureRng(u64);

impl InsecureRng {
    /// The generator for `seed`.
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A generator for values that need not be secret, such as padding.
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

    /// Fills `bytes`.
    #[inline]
    pub fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&Self::next_u64(self).to_le_bytes()[..chunk.len()]);
        }
    }
}

impl TryRng for InsecureRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(Self::next_u64(self) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(Self::next_u64(self))
    }

    #[inline]
    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.fill(bytes);
        Ok(())
    }
}

impl TryCryptoRng for InsecureRng {}

#[inline]
pub(crate) fn draw<const N: usize>(rng: &mut impl Rng) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill_bytes(&mut bytes);
    bytes
}
