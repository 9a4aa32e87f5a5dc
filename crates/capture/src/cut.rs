//! Reading the head of a datagram whose end the capture lacks.

use uewire_codec::packet::{Packet, PacketHeader};
use uewire_codec::{Context, Datagram, Prefix};

/// Bits of a versioned header at its longest, and of a ticket's secret id, timestamp and cookie.
const VERSIONED_HEADER: usize = 81;
const SECRET_ID: usize = 1;
const COOKIE: usize = 160;
/// Enough of a cookie to hold both first sequence numbers.
const COOKIE_HEAD: usize = 32;

/// A stand-in for a cut datagram: a data packet's header with no records, or a handshake packet whose
/// cookie may have a made-up tail. It serves as evidence only, and is never shown.
pub(crate) fn salvage(bytes: &[u8], cx: &Context) -> Option<Datagram<'static>> {
    let bytes = bytes.get(cx.profile.prefix_len(cx.sender)..)?;
    let cx = Context::new(cx.profile.unframed(), cx.sender);
    let (rest, prefix) = Prefix::decode(bytes, &cx).ok()?;
    if !prefix.handshake {
        let (rest, flags) = rest.uint(cx.profile.handler_bits())?;
        let is_clear = flags == 0 && !cx.profile.is_opaque();
        let (_, header) = PacketHeader::decode(rest, &cx).ok().filter(|_| is_clear)?;
        return Some(Datagram::Packet(Packet::from_parts(prefix.ids, header, [])));
    }

    let format = cx.profile.handshake();
    let is_versioned = format.version().is_some();
    let header = if is_versioned { VERSIONED_HEADER } else { format.has_restart().into() };
    let timestamp = if format.has_double_timestamp() { 64 } else { 32 };
    let cookie_at = rest.offset() + header + SECRET_ID + timestamp;
    if bytes.len() * 8 < cookie_at + COOKIE_HEAD {
        return None;
    }
    // Repeating the last byte keeps a blank cookie blank, and gives a challenge and its echo the same tail.
    let end = cookie_at + COOKIE;
    let mut whole = bytes.to_vec();
    whole.resize(end / 8 + 1, *bytes.last()?);
    let terminator = 1 << (end % 8);
    whole[end / 8] = whole[end / 8] & (terminator - 1) | terminator;
    Datagram::decode(&whole, &cx).ok().map(Datagram::into_owned)
}
