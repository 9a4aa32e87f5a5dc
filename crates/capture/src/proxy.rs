//! The headers with which a proxy tells a server the client's address.

use uewire_codec::{Profile, Side};

const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V1_LONGEST: usize = 107;

/// The length of the PROXY protocol header that leads a datagram; 0 if there is none.
pub(crate) fn header_len(bytes: &[u8]) -> usize {
    let len = match bytes.strip_prefix(V2_SIGNATURE) {
        Some(&[0x20 | 0x21, _, high, low, ..]) => 16 + usize::from(u16::from_be_bytes([high, low])),
        _ if bytes.starts_with(b"PROXY ") => {
            let line_end = bytes.windows(2).take(V1_LONGEST).position(|two| two == b"\r\n");
            line_end.map_or(0, |at| at + 2)
        }
        _ => 0,
    };
    if len <= bytes.len() { len } else { 0 }
}

/// How many bytes to take off a datagram before `profile` can read it. A header that leads every
/// datagram is part of the profile's prefix, but some proxies send it only with the first.
pub(crate) fn unread_len(bytes: &[u8], profile: &Profile) -> usize {
    let len = header_len(bytes);
    let prefix = profile.prefix_len(Side::Client).max(profile.prefix_len(Side::Server));
    if len > prefix { len } else { 0 }
}

/// The name of the header that leads a datagram whose sender has a prefix of this length.
pub(crate) fn name(bytes: &[u8], prefix_len: usize) -> Option<&'static str> {
    match bytes {
        [b'\r', ..] if header_len(bytes) > 0 => Some("PROXY v2 header"),
        [b'P', ..] if header_len(bytes) > 0 => Some("PROXY v1 header"),
        [0x56, 0xec, ..] if prefix_len >= 38 => Some("Simple Proxy Protocol header"),
        _ => None,
    }
}
