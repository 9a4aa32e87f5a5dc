//! Bit strings, and the cursor and writer that move through them least significant bit first.

#[cfg(feature = "serde")]
pub(crate) mod as_hex;
mod cow;
mod cursor;
mod window;
mod word;
mod writer;

use alloc::vec::Vec;

use bitvec::{order::Lsb0, slice::BitSlice, vec::BitVec};

pub use cow::CowBits;
pub use cursor::Cursor;
pub(crate) use window::Window;
pub(crate) use word::Word;
pub use writer::Writer;

/// A borrowed bit string in wire order.
pub type Bits = BitSlice<u8, Lsb0>;

/// An owned bit string in wire order.
pub type BitBuf = BitVec<u8, Lsb0>;

/// Appends `bits` to `buffer` a word at a time, which bitvec's own copy does not do when the two
/// are aligned differently.
#[inline]
pub fn append(buffer: &mut BitBuf, bits: Cursor<'_>) {
    let len = buffer.len();
    let start = Cursor::from(&*buffer).offset();
    if start > 0 || !len.is_multiple_of(8) {
        return extend(buffer, |out| out.copy(bits));
    }
    let mut bytes = core::mem::take(buffer).into_vec();
    bits.copy_to(&mut bytes, len / 8);
    *buffer = from_bytes(bytes, len + bits.len());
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
    drop(out);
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
    // `from_vec` is the same, but passes the buffer through one more call.
    let Ok(mut bits) = BitBuf::try_from_vec(bytes) else { panic!("too many bits for a BitBuf") };
    bits.truncate(len);
    bits
}

/// The lowest `width` bits set, for a width of up to 64.
#[inline]
pub(crate) const fn mask(width: u32) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}

/// Fills `to`, of eight bytes or more, with the bits of `from`, which has one byte more, less the
/// first `skip`.
#[inline]
fn shift_down(from: &[u8], skip: u32, to: &mut [u8]) {
    // Each word is made of two loads a byte apart, and waits for no carry. That makes vector code.
    let word = |here: &[u8; 8], next: &[u8; 8]| {
        (u64::from_le_bytes(*here) >> skip | u64::from_le_bytes(*next) << (8 - skip)).to_le_bytes()
    };
    let here = &from[..to.len()];
    let next = &from[1..=to.len()];
    let loads = here.as_chunks().0.iter().zip(next.as_chunks().0);
    for (to, (here, next)) in to.as_chunks_mut().0.iter_mut().zip(loads) {
        *to = word(here, next);
    }
    // The bytes after the last whole word are covered by one more word, which overlaps it.
    if let (Some(to), Some(here), Some(next)) =
        (to.last_chunk_mut(), here.last_chunk(), next.last_chunk())
    {
        *to = word(here, next);
    }
}
