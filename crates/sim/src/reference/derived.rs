//! What the spec works out from fields that have been read.

use std::net::SocketAddr;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::Bits;

const SEQUENCES: i64 = 16_384;

pub(super) fn is_newer(a: u16, b: u16) -> bool {
    (1..=8191).contains(&(i64::from(a) - i64::from(b)).rem_euclid(SEQUENCES))
}

/// Whether a history that starts at `acked` says that `packet` was delivered.
pub(super) fn is_delivered(acked: u16, history: &Bits, packet: u16) -> bool {
    let at = (i64::from(acked) - i64::from(packet)).rem_euclid(SEQUENCES);
    history.get(at as usize).is_some_and(|bit| *bit)
}

/// The first packet numbers of the server and of the client.
pub(super) fn first_packets(cookie: &[u8; 20]) -> [u16; 2] {
    [0, 2].map(|at| (u16::from(cookie[at]) + 256 * u16::from(cookie[at + 1])) % 16_384)
}

/// The cookie for a timestamp, which is given as its bytes on the wire.
pub(super) fn cookie(secret: &[u8], timestamp: &[u8], client: SocketAddr) -> Vec<u8> {
    let address = match client {
        SocketAddr::V4(client) => format!("{}:{}\0", client.ip(), client.port()),
        SocketAddr::V6(client) => format!("[{}]:{}\0", client.ip(), client.port()),
    };
    let mut mac = Hmac::<Sha1>::new_from_slice(secret).expect("HMAC takes a key of any length");
    mac.update(timestamp);
    mac.update(&(address.len() as i32).to_le_bytes());
    mac.update(address.as_bytes());
    mac.finalize().into_bytes().to_vec()
}
