//! The fast path of [`Packet::parse`], for the data packets that stock engines write.
//!
//! It reports no error, and leaves all that it does not take to the general parser. The `packet`
//! fuzz target compares the two.

use nom::Input;

use super::header::JITTER_BITS;
use super::writer::TERMINATOR_BITS;
use super::{AckHistory, Feedback, FrameTime, Packet, PacketHeader, PacketInfo, Records};
use crate::bits::{Cursor, Window};
use crate::bunch::PlainHeader;
use crate::profile::PacketFormat;
use crate::{Context, Framing, PacketSeq, Prefix, Side};

impl<'a> Packet<'a> {
    /// A clear packet with no extra bits in its header and no gap between its terminators.
    #[inline]
    pub(crate) fn parse_fast(
        bytes: &'a [u8],
        cx: &Context,
        headers: &'a mut [Option<PlainHeader>],
    ) -> Option<Self> {
        let (i, Prefix { ids, handshake }) = Prefix::parse_fast(bytes, cx)?;
        if handshake || cx.profile.is_opaque() || cx.profile.header_bits() > 0 {
            return None;
        }
        // The datagram must end in two set bits, the terminators, and then at most seven zeros.
        let end = u16::from_le_bytes(*bytes.last_chunk()?);
        let zeros = end.leading_zeros();
        if zeros > 7 || end << zeros < 0xc000 {
            return None;
        }
        let body = i.take(i.len().checked_sub(zeros as usize + TERMINATOR_BITS)?);
        let (i, header) = parse_header(body, cx)?;
        Some(Self {
            ids,
            header,
            records: Records::parse_fast(i, cx, headers)?,
            terminator_gap: 0,
            framing: Framing::default(),
        })
    }
}

#[inline(always)]
fn parse_header<'a>(i: Cursor<'a>, cx: &Context) -> Option<(Cursor<'a>, PacketHeader)> {
    let mut w = i.window();
    if w.uint(cx.profile.handler_bits()) != 0 {
        return None;
    }
    if cx.profile.packet().has_inline_acks() {
        let header = PacketHeader::new(seq(&mut w), None);
        return Some((i.after(w)?, header));
    }
    let len = w.uint(4) as u8 + 1;
    let acked = seq(&mut w);
    let seq = seq(&mut w);
    let mut i = i.after(w)?;
    // The history's first word is nearly always its only one, and the info then shares its window.
    let mut w = i.window();
    let first = w.uint(32);
    let mut later = [0; AckHistory::MAX_WORDS - 1];
    if len > 1 {
        i = read_words(i.after(w)?, later.get_mut(..usize::from(len) - 1)?)?;
        w = i.window();
    }
    let words =
        core::array::from_fn(|index| index.checked_sub(1).map_or(first, |index| later[index]));
    let history = AckHistory { words, len };
    let info = if cx.profile.packet() == PacketFormat::P2 {
        PacketInfo::Rate {
            frame_time: frame_time(&mut w, cx.sender),
            incoming_kibps: w.uint(8) as u8,
        }
    } else if w.flag() {
        PacketInfo::Clock {
            jitter_clock: w.uint(JITTER_BITS) as u16,
            frame_time: frame_time(&mut w, cx.sender),
        }
    } else {
        PacketInfo::Absent
    };
    Some((i.after(w)?, PacketHeader::new(seq, Some(Feedback { acked, history, info }))))
}

/// Fills `words`, and gives what follows them.
fn read_words<'a>(mut i: Cursor<'a>, words: &mut [u32]) -> Option<Cursor<'a>> {
    for word in words {
        let mut w = i.window();
        *word = w.uint(32);
        i = i.after(w)?;
    }
    Some(i)
}

#[inline]
fn seq(w: &mut Window) -> PacketSeq {
    PacketSeq::wrapping(w.uint(PacketSeq::BITS) as u16)
}

#[inline]
fn frame_time(w: &mut Window, sender: Side) -> FrameTime {
    match (w.flag(), sender) {
        (false, _) => FrameTime::Absent,
        (true, Side::Client) => FrameTime::Requested,
        (true, Side::Server) => FrameTime::Millis(w.uint(8) as u8),
    }
}
