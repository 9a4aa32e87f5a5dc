//! Choices from the bytes of one step. Zeros always mean the simplest thing.

use uewire_proto::InsecureRng;

/// What texts are made of: the parts of URLs, and what a terminal or a parser may trip on.
const WORDS: [&str; 24] = [
    "",
    "?Name=Eve",
    "Map0",
    "t",
    "127.0.0.1",
    "?EncryptionToken=t",
    "?listen",
    "#Portal",
    "?",
    "=",
    "/Game/Next",
    "play.example",
    ":7777",
    ":7778",
    "steam://",
    "unreal://",
    "//",
    "?name=",
    "?x=1",
    "[::1]",
    " ",
    "é",
    "名\u{202e}",
    "\x1b[2J",
];

pub(super) struct Dice<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// Gives what is drawn after the bytes have run out. It is `None` if they are all zero.
    more: Option<InsecureRng>,
}

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let seed = bytes.iter().fold(0, |seed: u64, &byte| seed.rotate_left(11) ^ u64::from(byte));
        Self { bytes: bytes.iter(), more: (seed != 0).then(|| InsecureRng::new(seed)) }
    }

    pub fn byte(&mut self) -> u8 {
        let more = &mut self.more;
        self.bytes
            .next()
            .copied()
            .unwrap_or_else(|| more.as_mut().map_or(0, |it| it.next_u64() as u8))
    }

    pub fn word(&mut self) -> u16 {
        u16::from_le_bytes([self.byte(), self.byte()])
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[usize::from(self.byte()) % items.len()]
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: u8) -> bool {
        self.byte() % times == times - 1
    }

    /// Any number, and often one at an edge: small, near a power of two, or near the lowest rate.
    pub fn number(&mut self) -> i32 {
        let near = self.pick(&[0, 1, -1]);
        match self.byte() % 6 {
            0 | 1 => 1 + near,
            2 => (1_i32 << (self.byte() % 32)).wrapping_add(near).wrapping_mul(self.pick(&[1, -1])),
            3 => self.pick(&[1800, 10_000, 15_000, 100_000, 0]) + near,
            4 => self.word().into(),
            _ => i32::from(self.word()) << 16 | i32::from(self.word()),
        }
    }

    /// Up to three words, or characters of any value.
    pub fn text(&mut self) -> String {
        let mut text = String::new();
        for _ in 0..=self.byte() % 3 {
            if self.one_in(8) {
                text.push(self.byte().max(1).into());
            } else {
                text.push_str(self.pick(&WORDS));
            }
        }
        text
    }
}
