//! How many bits the headers take, for a sender that plans what fits a datagram.
//!
//! None of these counts the bytes of a [`Framing`](crate::Framing).
//!
//! ```
//! use uewire_codec::{Profile, size};
//!
//! // A payload of this many bits fits one datagram, whatever the two headers hold.
//! let profile: Profile = "4.21".parse()?;
//! let headers = size::max_packet_overhead_bits(&profile) + size::max_bunch_header_bits(&profile);
//! assert_eq!(profile.max_packet() * 8 - headers, 8097);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::bunch::{BOUNDED_INDICES, CloseReason};
use crate::cookie::Cookie;
use crate::handshake::{Step, Ticket, VersionHeader};
use crate::packet::{AckHistory, JITTER_BITS, TERMINATOR_BITS};
use crate::profile::PacketFormat;
use crate::{PacketSeq, Profile};

/// A packed integer of 32 bits takes up to five bytes.
const MAX_PACKED_BITS: usize = 40;
/// The flag, and the milliseconds that a server puts after it.
const MAX_FRAME_TIME_BITS: usize = 1 + 8;

/// The size of a [`Prefix`](crate::Prefix): the magic header, the ids and the handshake flag.
#[inline]
pub fn prefix_bits(profile: &Profile) -> usize {
    let magic = profile.magic().map_or(0, |magic| magic.width() as usize);
    let ids = if profile.handshake().has_ids() { 5 } else { 0 };
    magic + ids + 1
}

/// The size of a handshake packet with its prefix and terminator, but without its padding.
#[inline]
pub fn handshake_bits(step: &Step, header: Option<&VersionHeader>, profile: &Profile) -> usize {
    let restart = usize::from(profile.handshake().has_restart());
    let header = header.map_or(0, |header| {
        32 + header.network_version.map_or(0, |_| 32) + header.features.map_or(0, |_| 16)
    });
    let ticket = step.ticket().map_or(0, |_| Ticket::bits(profile));
    let original = if matches!(step, Step::RestartResponse { .. }) { Cookie::BITS } else { 0 };
    prefix_bits(profile) + restart + header + ticket + original + 1
}

/// The most that a data packet takes beside its records: the prefix, the handler flags, the
/// largest header, and two terminators with no gap.
pub fn max_packet_overhead_bits(profile: &Profile) -> usize {
    let numbers_and_history = 32 + 32 * AckHistory::MAX_WORDS;
    let header = match profile.packet() {
        PacketFormat::P1 => PacketSeq::BITS as usize,
        PacketFormat::P2 => numbers_and_history + MAX_FRAME_TIME_BITS + 8,
        PacketFormat::P3 => numbers_and_history + 1 + JITTER_BITS as usize + MAX_FRAME_TIME_BITS,
    };
    let added_by_game = (profile.handler_bits() + profile.header_bits()) as usize;
    prefix_bits(profile) + added_by_game + header + TERMINATOR_BITS
}

/// The most that a bunch takes beside its payload, unless its kind is a name given as text.
/// [`Bunch::write_header`](crate::bunch::Bunch::write_header) measures a particular one.
pub fn max_bunch_header_bits(profile: &Profile) -> usize {
    let is_ack = usize::from(profile.packet().has_inline_acks());
    // These are open-or-close, open, close, paused, reliable, exports, must-be-mapped and partial.
    let flags = 8;
    let close_reason = max_bounded_bits(CloseReason::bound(profile));
    let channel = match profile.has_packed_channel_index() {
        true => MAX_PACKED_BITS,
        false => max_bounded_bits(BOUNDED_INDICES),
    };
    let extra_flags = profile.bunch_bits() as usize;
    let seq = profile.reliable_bits() as usize;
    let partial_flags = 2 + usize::from(profile.has_custom_exports());
    let kind = if profile.has_channel_names() { 1 + MAX_PACKED_BITS } else { 3 };
    let length = max_bounded_bits(profile.max_packet() as u32 * 8);
    is_ack + flags + close_reason + channel + extra_flags + seq + partial_flags + kind + length
}

fn max_bounded_bits(bound: u32) -> usize {
    bound.next_power_of_two().ilog2() as usize
}
