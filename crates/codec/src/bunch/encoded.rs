//! A bunch as a sender keeps it, between queueing it and its last retransmission.

use alloc::vec::Vec;

use nom::Input;

use super::{Bunch, length_word};
use crate::bits::{Cursor, Word, Writer};
use crate::{Context, EncodeError};

/// A bunch that is known to encode, with its header already turned into bits. It is added to a
/// packet of the same dialect with [`push_encoded`](crate::packet::PacketWriter::push_encoded).
#[derive(Clone, Debug)]
pub struct EncodedBunch {
    /// The header, unless it is too long for these. They are then empty.
    header: [Word; 2],
    /// The payload, and from the next byte on any longer header.
    bytes: Vec<u8>,
    payload_bits: usize,
    long_header_bits: usize,
}

impl EncodedBunch {
    /// Encodes `bunch`. Its payload is copied into the memory of `spare`, whatever that holds.
    #[inline]
    pub fn new(bunch: &Bunch<'_>, spare: Vec<u8>, cx: &Context) -> Result<Self, EncodeError> {
        let payload_bits = bunch.payload.len();
        let mut bytes = spare;
        bunch.payload.cursor().copy_to(&mut bytes, 0);
        let (header, long_header_bits) = match bunch.header_words(&cx.profile)? {
            ([first, second], None) => {
                ([first, second.then(length_word(payload_bits, &cx.profile)?)], 0)
            }
            (_, Some(_)) => (Default::default(), append_header(bunch, &mut bytes, cx)?),
        };
        Ok(Self { header, bytes, payload_bits, long_header_bits })
    }

    /// The length of the payload.
    #[inline]
    pub fn payload_bits(&self) -> usize {
        self.payload_bits
    }

    /// The payload's buffer, to be used again.
    #[inline]
    pub fn into_buffer(self) -> Vec<u8> {
        self.bytes
    }

    /// The length of the header and the payload.
    #[inline]
    pub(crate) fn bits(&self) -> usize {
        let [first, second] = self.header;
        first.len() + second.len() + self.long_header_bits + self.payload_bits
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Writer<'_>) {
        let [first, second] = self.header;
        out.word(first);
        out.word(second);
        if self.long_header_bits > 0 {
            self.write_long_header(out);
        }
        out.copy(Cursor::new(&self.bytes).take(self.payload_bits));
    }

    #[cold]
    fn write_long_header(&self, out: &mut Writer<'_>) {
        let header = &self.bytes[self.payload_bits.div_ceil(8)..];
        out.copy(Cursor::new(header).take(self.long_header_bits));
    }
}

/// Appends a header whose kind is a text or a rare number, and gives its length in bits.
#[cold]
fn append_header(
    bunch: &Bunch<'_>,
    bytes: &mut Vec<u8>,
    cx: &Context,
) -> Result<usize, EncodeError> {
    let mut out = Writer::new(bytes);
    bunch.write_header(bunch.payload.len(), &mut out, cx)?;
    Ok(out.len())
}
