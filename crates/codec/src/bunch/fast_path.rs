//! The fast path of [`Bunch::parse`], for the bunches that make up nearly all traffic.
//!
//! It reports no error, and leaves all that it does not take to the general parser. The `packet`
//! fuzz target compares the two.

use nom::Input;

use super::channel::BOUNDED_INDICES;
use super::{Bunch, ChannelIndex, ChannelKind, Partial};
use crate::bits::Cursor;
use crate::{ChannelSeq, Profile};

/// The header of a plain bunch: one that neither opens nor closes, and whose index and name are
/// numbers below 16,384. Unlike a [`Bunch`] it is small and owns nothing, so it is cheap to keep.
#[derive(Clone, Copy, Debug)]
pub struct PlainHeader {
    /// See [`Bunch::channel`].
    pub channel: ChannelIndex,
    /// See [`Bunch::paused`].
    pub paused: bool,
    /// See [`Bunch::reliable`].
    pub reliable: Option<ChannelSeq>,
    /// See [`Bunch::extra_flags`].
    pub extra_flags: u8,
    /// See [`Bunch::exports`].
    pub exports: bool,
    /// See [`Bunch::must_be_mapped`].
    pub must_be_mapped: bool,
    /// See [`Bunch::partial`].
    pub partial: Option<Partial>,
    kind: Option<PlainKind>,
    payload_bits: u16,
    /// The offset of the payload in its datagram.
    payload_at: usize,
}

/// A [`ChannelKind`] that is sent as a number.
#[derive(Clone, Copy, Debug)]
enum PlainKind {
    Type(u8),
    Name(u16),
}

impl PlainHeader {
    /// Reads a header, and gives what follows its payload.
    #[inline]
    pub(crate) fn parse<'a>(i: Cursor<'a>, profile: &Profile) -> Option<(Cursor<'a>, Self)> {
        let mut w = i.window();
        let opens_or_closes = w.flag();
        let paused = w.flag();
        let is_reliable = w.flag();
        let channel = match profile.has_packed_channel_index() {
            _ if opens_or_closes => return None,
            true => ChannelIndex(w.packed()?),
            false => ChannelIndex(w.bounded(BOUNDED_INDICES)),
        };
        let extra_flags = w.uint(profile.bunch_bits()) as u8;
        let exports = w.flag();
        let must_be_mapped = w.flag();
        let is_partial = w.flag();
        let reliable = is_reliable
            .then(|| ChannelSeq::wrapping(w.uint(profile.reliable_bits()) as u16, profile));
        let partial = is_partial.then(|| Partial {
            first: w.flag(),
            ends_custom_exports: profile.has_custom_exports() && w.flag(),
            last: w.flag(),
        });

        // The fields so far take up to 45 bits, so the rest need a window of their own.
        let i = i.after(w)?;
        let mut w = i.window();
        let kind = match (is_reliable, profile.has_channel_names()) {
            (false, _) => None,
            (true, false) => Some(PlainKind::Type(w.uint(3) as u8)),
            (true, true) if w.flag() => Some(PlainKind::Name(w.packed()? as u16)),
            (true, true) => return None,
        };
        let payload_bits = w.bounded(profile.max_packet() as u32 * 8) as u16;
        let (rest, _) = i.split(w.taken() + usize::from(payload_bits))?;
        let header = Self {
            channel,
            paused,
            reliable,
            extra_flags,
            exports,
            must_be_mapped,
            partial,
            kind,
            payload_bits,
            payload_at: i.offset() + w.taken(),
        };
        Some((rest, header))
    }

    /// What follows the payload, and the payload, out of the bits that hold this header.
    #[inline]
    pub(crate) fn payload<'a>(&self, bits: Cursor<'a>) -> (Cursor<'a>, Cursor<'a>) {
        bits.take_from(self.payload_at - bits.offset()).take_split(self.payload_bits.into())
    }

    /// See [`Bunch::kind`].
    #[inline]
    pub fn kind(&self) -> Option<ChannelKind<'static>> {
        self.kind.map(|kind| match kind {
            PlainKind::Type(number) => ChannelKind::of_type(number),
            PlainKind::Name(index) => ChannelKind::of_name(index.into()),
        })
    }

    /// Whether it gives this kind, or none. This builds no [`ChannelKind`] to compare.
    #[inline]
    pub fn fits_kind(&self, kind: &ChannelKind<'_>) -> bool {
        match self.kind {
            None => true,
            Some(PlainKind::Type(number)) => kind.type_number() == Ok(number),
            Some(PlainKind::Name(index)) => kind.name_index() == Ok(Some(index.into())),
        }
    }

    /// The bunch that has this header.
    #[inline]
    pub fn with_payload<'a>(&self, payload: Cursor<'a>) -> Bunch<'a> {
        Bunch {
            paused: self.paused,
            reliable: self.reliable,
            extra_flags: self.extra_flags,
            exports: self.exports,
            must_be_mapped: self.must_be_mapped,
            partial: self.partial,
            kind: self.kind(),
            ..Bunch::new(self.channel, payload)
        }
    }
}
