//! The fast path of [`Bunch::parse`], for the bunches that make up nearly all traffic.
//!
//! It reports no error, and leaves all that it does not take to the general parser. The `packet`
//! fuzz target compares the two.

use super::channel::BOUNDED_INDICES;
use super::{Bunch, ChannelIndex, ChannelKind, Partial};
use crate::bits::Cursor;
use crate::{ChannelSeq, Profile};

/// A bunch that neither opens nor closes, and whose index and name are numbers below 16,384.
///
/// Unlike a [`Bunch`] it owns nothing, so checking a packet costs no code to drop one.
pub(crate) struct FastBunch<'a> {
    channel: ChannelIndex,
    paused: bool,
    reliable: Option<ChannelSeq>,
    extra_flags: u8,
    exports: bool,
    must_be_mapped: bool,
    partial: Option<Partial>,
    /// The type or the hardcoded name, if it is reliable.
    kind: u32,
    payload: Cursor<'a>,
}

impl<'a> FastBunch<'a> {
    #[inline]
    pub fn parse(i: Cursor<'a>, profile: &Profile) -> Option<(Cursor<'a>, Self)> {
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
            (false, _) => 0,
            (true, false) => w.uint(3),
            (true, true) if w.flag() => w.packed()?,
            (true, true) => return None,
        };
        let length = w.bounded(profile.max_packet() as u32 * 8);
        let (rest, payload) = i.after(w)?.split(length as usize)?;
        Some((
            rest,
            Self {
                channel,
                paused,
                reliable,
                extra_flags,
                exports,
                must_be_mapped,
                partial,
                kind,
                payload,
            },
        ))
    }

    #[inline]
    pub fn into_bunch(self, profile: &Profile) -> Bunch<'a> {
        let Self {
            channel, paused, reliable, extra_flags, exports, must_be_mapped, partial, ..
        } = self;
        let payload = self.payload.into();
        let kind = match (reliable, profile.has_channel_names()) {
            (None, _) => None,
            (Some(_), true) => Some(ChannelKind::of_name(self.kind)),
            (Some(_), false) => Some(ChannelKind::of_type(self.kind as u8)),
        };
        Bunch {
            channel,
            open: false,
            close: None,
            idle_control: false,
            paused,
            reliable,
            extra_flags,
            exports,
            must_be_mapped,
            partial,
            kind,
            payload,
        }
    }
}
