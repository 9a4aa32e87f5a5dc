//! Bit strings, and the cursor and writer that move through them least significant bit first.

mod cursor;
mod writer;

use alloc::borrow::Cow;
use alloc::vec::Vec;

use bitvec::{order::Lsb0, slice::BitSlice, vec::BitVec};

pub use cursor::Cursor;
pub use writer::Writer;

/// A borrowed bit string in wire order.
pub type Bits = BitSlice<u8, Lsb0>;

/// An owned bit string in wire order.
pub type BitBuf = BitVec<u8, Lsb0>;

/// Appends `bits` to `buffer` a word at a time, which bitvec's own copy does not do when the two
/// are aligned differently.
#[inline]
pub fn append(buffer: &mut BitBuf, bits: &Bits) {
    extend(buffer, |out| out.bits(bits));
}

/// Makes `buffer` an aligned copy of `bits`, reusing its memory.
#[inline]
pub fn assign(buffer: &mut BitBuf, bits: &Bits) {
    let mut bytes = core::mem::take(buffer).into_vec();
    bytes.clear();
    Writer::new(&mut bytes).bits(bits);
    *buffer = from_bytes(bytes, bits.len());
}

/// Runs `write` with a writer that continues `buffer`.
#[inline]
pub fn extend<T>(buffer: &mut BitBuf, write: impl FnOnce(&mut Writer<'_>) -> T) -> T {
    let len = buffer.len();
    buffer.force_align();
    let mut bytes = core::mem::take(buffer).into_vec();
    let mut out = Writer::resume(&mut bytes, len);
    let result = write(&mut out);
    let len = out.len();
    *buffer = from_bytes(bytes, len);
    result
}

/// An aligned copy of `bits`.
pub fn copy(bits: &Bits) -> BitBuf {
    from_bytes(to_bytes(bits), bits.len())
}

/// `bits` as bytes, the last one filled with zeros.
pub fn to_bytes(bits: &Bits) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(bits.len() / 8 + 8);
    Writer::new(&mut bytes).bits(bits);
    bytes
}

/// The first `len` bits of `bytes`, or all of them if there are fewer.
#[inline]
pub fn from_bytes(bytes: Vec<u8>, len: usize) -> BitBuf {
    let mut bits = BitBuf::from_vec(bytes);
    bits.truncate(len);
    bits
}

/// The lowest `width` bits set, for a width of up to 64.
#[inline]
pub(crate) const fn mask(width: u32) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}

/// `bits`, borrowing nothing.
pub(crate) fn own(bits: Cow<'_, Bits>) -> Cow<'static, Bits> {
    Cow::Owned(match bits {
        Cow::Borrowed(bits) => copy(bits),
        Cow::Owned(bits) => bits,
    })
}

/// A bit string that is lent or handed over.
pub trait IntoBits<'a> {
    /// The bits, without a copy.
    fn into_bits(self) -> Cow<'a, Bits>;
}

impl<'a> IntoBits<'a> for &'a Bits {
    #[inline]
    fn into_bits(self) -> Cow<'a, Bits> {
        Cow::Borrowed(self)
    }
}

impl<'a> IntoBits<'a> for &'a [u8] {
    #[inline]
    fn into_bits(self) -> Cow<'a, Bits> {
        Cow::Borrowed(Bits::from_slice(self))
    }
}

impl<'a> IntoBits<'a> for BitBuf {
    #[inline]
    fn into_bits(self) -> Cow<'a, Bits> {
        Cow::Owned(self)
    }
}

impl<'a> IntoBits<'a> for Cow<'a, Bits> {
    #[inline]
    fn into_bits(self) -> Self {
        self
    }
}
