//! A sliding window of one bit for each packet.

/// A bit for each of the latest 256 packets, by age. The newest has age 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PacketBitmap {
    recent: u128,
    older: u128,
}

impl PacketBitmap {
    /// Makes every bit `count` packets older.
    #[inline]
    pub fn advance(&mut self, count: u32) {
        // Packets mostly come in order, and a shift by a constant is much the cheaper.
        if count == 1 {
            self.older = self.older << 1 | self.recent >> 127;
            self.recent <<= 1;
            return;
        }
        let carried = if count < 128 {
            self.recent.unbounded_shr(128 - count)
        } else {
            self.recent.unbounded_shl(count - 128)
        };
        self.older = self.older.unbounded_shl(count) | carried;
        self.recent = self.recent.unbounded_shl(count);
    }

    #[inline]
    pub fn set(&mut self, age: i32) {
        match age {
            0 => self.recent |= 1,
            1..128 => self.recent |= 1 << age,
            128..256 => self.older |= 1 << (age - 128),
            _ => {}
        }
    }

    #[inline]
    pub fn get(&self, age: i32) -> bool {
        (0..256).contains(&age) && self.word(age as usize / 32) >> (age % 32) & 1 == 1
    }

    /// Thirty-two bits as an ack history has them. Word 0 is the newest.
    #[inline]
    pub fn word(&self, index: usize) -> u32 {
        (if index < 4 { self.recent } else { self.older } >> (index % 4 * 32)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bit_ages_by_each_advance_until_it_is_256_old() {
        for (age, count) in (-1..257).flat_map(|age| (0..258).map(move |count| (age, count))) {
            let mut bitmap = PacketBitmap::default();
            bitmap.set(age);
            bitmap.set(age);
            bitmap.advance(count as u32);
            let expected = (age >= 0 && age + count < 256).then_some(age + count);
            assert!((-1..257).filter(|&age| bitmap.get(age)).eq(expected), "{age} + {count}");
        }
    }
}
