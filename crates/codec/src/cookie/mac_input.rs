//! The bytes that a cookie's HMAC is taken of: a timestamp, and the client's address as a string.
//!
//! The address is printed here, since `core::fmt` would cost about as much as the HMAC. The bytes
//! are also padded here, where they lie, since a hasher's copies of them cost half as much again.

use core::fmt::{self, Write as _};
use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::ops::Range;

use sha1::block_api::compress;

use crate::timestamp::Timestamp;

const BLOCK_BYTES: usize = 64;

/// The input of one of an HMAC's two hashes, less the key's block. The longest has 71 bytes.
pub(super) struct MacInput {
    bytes: [u8; 2 * BLOCK_BYTES],
    len: usize,
}

impl MacInput {
    #[inline]
    pub fn new() -> Self {
        Self { bytes: [0; 2 * BLOCK_BYTES], len: 0 }
    }

    #[inline]
    pub fn timestamp(&mut self, timestamp: Timestamp) {
        self.push(timestamp.to_bits().to_le_bytes(), timestamp.width() as usize / 8);
    }

    #[inline]
    pub fn digest(&mut self, digest: [u8; 20]) {
        self.push(digest, digest.len());
    }

    /// The SHA-1 of a key's block, which has led to `state`, and these bytes.
    #[inline]
    pub fn hash(&mut self, mut state: [u32; 5]) -> [u8; 20] {
        // The padding is a set bit, then zeros, then the length in bits at the end of a block.
        let length = (8 * (BLOCK_BYTES + self.len) as u64).to_be_bytes();
        let end = (self.len + 1 + length.len()).next_multiple_of(BLOCK_BYTES);
        // This also clears what the last push has left past the end.
        self.push([0x80, 0, 0, 0], 1);
        self.bytes[end - length.len()..end].copy_from_slice(&length);
        compress(&mut state, self.bytes[..end].as_chunks().0);
        let mut digest = [0; 20];
        digest.copy_from_slice(state.map(u32::to_be_bytes).as_flattened());
        digest
    }

    /// Keeps the first `len` of `bytes`. Writing them all costs less than counting them out.
    #[inline]
    fn push<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.bytes[self.len..][..N].copy_from_slice(&bytes);
        self.len += len;
    }

    /// `a.b.c.d:port` or `[address%scope]:port`, as a string: its length, its bytes and a NUL.
    #[inline]
    pub fn address(&mut self, address: SocketAddr) {
        let start = self.len + 4;
        self.len = start;
        match address.ip().to_canonical() {
            IpAddr::V4(ip) => {
                for (octet, after) in ip.octets().into_iter().zip(*b"...:") {
                    self.number(octet.into(), true);
                    self.push([after], 1);
                }
            }
            IpAddr::V6(ip) => {
                self.push([b'['], 1);
                self.ipv6(ip);
                // The same link-local address on another link is another client.
                if let SocketAddr::V6(v6) = address
                    && v6.scope_id() != 0
                {
                    // Writing to this type never fails.
                    _ = write!(self, "%{}", v6.scope_id());
                }
                self.push(*b"]:", 2);
            }
        }
        // The table stops at 655, so the port is printed as its hundreds and the rest.
        let high = usize::from(address.port() / 100);
        let low = usize::from(address.port() % 100);
        self.number(high, high > 0);
        self.push([b'0'], usize::from(high > 0 && low < 10));
        self.number(low, true);
        self.push([0], 1);
        let length = (self.len - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    /// The form of RFC 5952: groups in hex with no leading zeros, and `::` for the longest run of zeros.
    fn ipv6(&mut self, ip: Ipv6Addr) {
        let groups = ip.segments();
        let zeros = longest_zeros(&groups);
        for (index, group) in groups.into_iter().enumerate() {
            if zeros.contains(&index) {
                self.push(*b"::", if index == zeros.start { 2 } else { 0 });
                continue;
            }
            self.push([b':'], usize::from(index > 0 && index != zeros.end));
            let len = (group | 1).ilog2() as usize / 4 + 1;
            let aligned = usize::from(group) << (16 - 4 * len);
            self.push([12, 8, 4, 0].map(|shift| b"0123456789abcdef"[aligned >> shift & 15]), len);
        }
    }

    /// Appends the digits of a number up to 655, unless `is_wanted` is false.
    #[inline]
    fn number(&mut self, number: usize, is_wanted: bool) {
        let digits @ [.., len] = DIGITS[number];
        self.push(digits, if is_wanted { len.into() } else { 0 });
    }
}

/// The first of the longest runs of zeros. A lone zero is not a run.
fn longest_zeros(groups: &[u16; 8]) -> Range<usize> {
    let mut longest = 0..0;
    let mut start = 0;
    for (index, &group) in groups.iter().enumerate() {
        if group != 0 {
            start = index + 1;
        } else if index > start && index + 1 - start > longest.len() {
            longest = start..index + 1;
        }
    }
    longest
}

/// For each number, its digits in three bytes, then their count.
static DIGITS: [[u8; 4]; 656] = {
    let mut table = [[0; 4]; 656];
    let mut number = 0;
    while number < table.len() {
        let [a, b, c] = [
            b'0' + (number / 100) as u8,
            b'0' + (number / 10 % 10) as u8,
            b'0' + (number % 10) as u8,
        ];
        table[number] = match number {
            0..10 => [c, 0, 0, 1],
            10..100 => [b, c, 0, 2],
            _ => [a, b, c, 3],
        };
        number += 1;
    }
    table
};

impl fmt::Write for MacInput {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| self.push([byte], 1));
        Ok(())
    }
}
