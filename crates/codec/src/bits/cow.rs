use alloc::vec::Vec;
use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::Deref;

use super::{BitBuf, Bits, Cursor, from_bytes};

/// A bit string that is borrowed or owned, as `Cow<Bits>` would be. It dereferences to [`Bits`].
///
/// Unlike a `&Bits` it knows its bytes, so it is copied by the word with no set-up.
#[derive(Clone)]
pub struct CowBits<'a>(Repr<'a>);

#[derive(Clone)]
enum Repr<'a> {
    Borrowed(Cursor<'a>),
    Owned(BitBuf),
}

impl CowBits<'_> {
    /// How many bits there are.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Repr::Borrowed(cursor) => cursor.len(),
            Repr::Owned(buffer) => buffer.len(),
        }
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A cursor over the bits, for the parsers in [`primitive`](crate::primitive).
    #[inline]
    pub fn cursor(&self) -> Cursor<'_> {
        match &self.0 {
            Repr::Borrowed(cursor) => *cursor,
            Repr::Owned(buffer) => buffer.into(),
        }
    }

    /// A copy that starts on a byte. It takes over the memory of `spare`, whatever that holds.
    #[inline(always)]
    pub fn copy_in(&self, mut spare: Vec<u8>) -> BitBuf {
        self.cursor().copy_to(&mut spare, 0);
        from_bytes(spare, self.len())
    }

    /// The buffer, if the bits are owned.
    #[inline]
    pub fn into_buffer(self) -> Option<BitBuf> {
        match self.0 {
            Repr::Borrowed(_) => None,
            Repr::Owned(buffer) => Some(buffer),
        }
    }

    /// These bits, borrowing nothing.
    pub fn into_owned(mut self) -> CowBits<'static> {
        core::mem::take(self.to_mut()).into()
    }

    /// The bits as a buffer that can be changed.
    pub fn to_mut(&mut self) -> &mut BitBuf {
        match self.0 {
            Repr::Owned(ref mut buffer) => buffer,
            Repr::Borrowed(_) => {
                self.0 = Repr::Owned(self.copy_in(Vec::new()));
                self.to_mut()
            }
        }
    }
}

impl Default for CowBits<'_> {
    #[inline]
    fn default() -> Self {
        Cursor::new(&[]).into()
    }
}

impl Deref for CowBits<'_> {
    type Target = Bits;

    #[inline]
    fn deref(&self) -> &Bits {
        match &self.0 {
            Repr::Borrowed(cursor) => cursor.as_bits(),
            Repr::Owned(buffer) => buffer,
        }
    }
}

impl<'a> From<Cursor<'a>> for CowBits<'a> {
    #[inline]
    fn from(cursor: Cursor<'a>) -> Self {
        Self(Repr::Borrowed(cursor))
    }
}

impl<'a> From<&'a [u8]> for CowBits<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Cursor::new(bytes).into()
    }
}

impl<'a> From<&'a BitBuf> for CowBits<'a> {
    #[inline]
    fn from(buffer: &'a BitBuf) -> Self {
        Cursor::from(buffer).into()
    }
}

impl From<BitBuf> for CowBits<'_> {
    #[inline]
    fn from(buffer: BitBuf) -> Self {
        Self(Repr::Owned(buffer))
    }
}

/// This copies the bits.
impl From<&Bits> for CowBits<'_> {
    fn from(bits: &Bits) -> Self {
        super::copy(bits).into()
    }
}

impl PartialEq for CowBits<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.cursor().words().eq(other.cursor().words())
    }
}

impl Eq for CowBits<'_> {}

impl Hash for CowBits<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        self.cursor().words().for_each(|word| word.hash(state));
    }
}

impl fmt::Debug for CowBits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bits {:02x?}", self.len(), super::to_bytes(self))
    }
}
