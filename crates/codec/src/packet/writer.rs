//! Writing a data packet.

use alloc::vec::Vec;

use super::{InlineAck, PacketHeader, records};
use crate::bits::{Word, Writer};
use crate::bunch::{Bunch, EncodedBunch};
use crate::error::ensure;
use crate::{Context, EncodeError, EncodeFault, Ids, Layer, Prefix};

pub(crate) const TERMINATOR_BITS: usize = 2;

/// Writes a data packet record by record, for a sender that fills datagrams up to a size.
#[derive(Debug)]
pub struct PacketWriter<'a> {
    out: Writer<'a>,
    cx: &'a Context,
    /// The most bits before the terminators.
    capacity: usize,
}

impl<'a> PacketWriter<'a> {
    /// Starts a datagram of at most `max_bytes` at the end of `out`.
    ///
    /// It writes no [`Framing`](crate::Framing), so it refuses a profile that has any. Pass the
    /// [unframed](crate::Profile::unframed) profile, and put the framing around the result.
    #[inline]
    pub fn new(
        ids: Option<Ids>,
        header: &PacketHeader,
        max_bytes: usize,
        cx: &'a Context,
        out: &'a mut Vec<u8>,
    ) -> Result<Self, EncodeError> {
        Layer::Datagram.put("framing", ensure(!cx.profile.is_framed(), EncodeFault::Missing))?;
        let capacity =
            (max_bytes.min(cx.limits.datagram_bytes as usize) * 8).saturating_sub(TERMINATOR_BITS);
        let mut out = Writer::new(out);
        let error = match begin(ids, header, &mut out, cx) {
            Ok(()) if out.len() <= capacity => return Ok(Self { out, cx, capacity }),
            Ok(()) => {
                let fault =
                    EncodeFault::TooLarge { value: max_bytes as u64 + 1, limit: max_bytes as u64 };
                EncodeError { layer: Layer::Packet, field: "length in bytes", fault }
            }
            Err(error) => error,
        };
        out.abandon();
        Err(error)
    }

    /// How many more bits of records fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.capacity - self.out.len()
    }

    /// Adds a bunch if it fits, and says whether it did. After an error the packet is as it was.
    #[inline]
    pub fn push_bunch(&mut self, bunch: &Bunch<'_>) -> Result<bool, EncodeError> {
        let cx = self.cx;
        let fits =
            self.try_write(bunch.payload.len(), |out| records::write_bunch_header(bunch, out, cx))?;
        if fits {
            self.out.copy(bunch.payload.cursor());
        }
        Ok(fits)
    }

    /// As [`push_bunch`](Self::push_bunch), for a bunch that was encoded in this packet's dialect.
    #[inline]
    pub fn push_encoded(&mut self, bunch: &EncodedBunch) -> bool {
        // Where acks are inline, a clear flag says that a record is not one.
        let has_flag = self.cx.profile.packet().has_inline_acks();
        let fits = usize::from(has_flag) + bunch.bits() <= self.room();
        if fits {
            if has_flag {
                self.out.flag(false);
            }
            bunch.write(&mut self.out);
        }
        fits
    }

    /// Adds an inline ack if it fits, and says whether it did. After an error the packet is as it was.
    #[inline]
    pub fn push_ack(&mut self, ack: &InlineAck) -> Result<bool, EncodeError> {
        let cx = self.cx;
        self.try_write(0, |out| ack.write(out, cx))
    }

    /// Ends the datagram.
    #[inline]
    pub fn finish(mut self) {
        terminate(0, &mut self.out);
    }

    /// Keeps what `write` adds only if it succeeds and leaves room for `more` bits.
    #[inline]
    fn try_write(
        &mut self,
        more: usize,
        write: impl FnOnce(&mut Writer<'a>) -> Result<(), EncodeError>,
    ) -> Result<bool, EncodeError> {
        let before = self.out.len();
        let fits = write(&mut self.out).map(|()| self.out.len() + more <= self.capacity);
        if fits != Ok(true) {
            self.out.truncate(before);
        }
        fits
    }
}

/// Writes all that comes before the records.
#[inline]
pub(super) fn begin(
    ids: Option<Ids>,
    header: &PacketHeader,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    Layer::Packet
        .put("clear payload", ensure(!cx.profile.is_opaque(), EncodeFault::NotInDialect))?;
    out.word(Prefix::data(ids).word(cx)?.then(Word::uint(0_u8, cx.profile.handler_bits())));
    header.write(out, cx)
}

/// Writes the connection's terminator, `gap` zeros, and the handlers' terminator.
#[inline]
pub(super) fn terminate(gap: u8, out: &mut Writer<'_>) {
    out.uint(1 | 2 << gap, u32::from(gap) + 2);
}
