//! Cookies: how a server knows, with no state, that a client can receive at its address.

use core::fmt::{self, Write as _};
use core::net::{IpAddr, SocketAddr};

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::bits::{Cursor, Writer};
use crate::primitive::{Wire, uint};
use crate::timestamp::Timestamp;
use crate::{Context, EncodeFault, PacketSeq, Parsed, Profile, Side};

/// Twenty bytes that a client must echo. Only the server that made them can check them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cookie(pub [u8; 20]);

impl Cookie {
    pub(crate) const BITS: usize = 160;

    /// The number of the first packet that `sender` sends on the connection with this cookie.
    pub fn first_seq(&self, sender: Side, profile: &Profile) -> PacketSeq {
        let [server_low, server_high, client_low, client_high, ..] = self.0;
        PacketSeq::wrapping(match sender {
            _ if !profile.handshake().has_ack() => 0,
            Side::Server => u16::from_le_bytes([server_low, server_high]),
            Side::Client => u16::from_le_bytes([client_low, client_high]),
        })
    }
}

impl<'a> Wire<'a> for Cookie {
    #[inline(always)]
    fn read(input: Cursor<'a>, _: &Context) -> Parsed<'a, Self> {
        let (rest, first) = uint(64)(input)?;
        let (rest, second) = uint(64)(rest)?;
        let (rest, third) = uint(32)(rest)?;
        let mut cookie = [0; 20];
        cookie[..8].copy_from_slice(&first.to_le_bytes());
        cookie[8..16].copy_from_slice(&second.to_le_bytes());
        cookie[16..].copy_from_slice(&(third as u32).to_le_bytes());
        Ok((rest, Self(cookie)))
    }

    #[inline(always)]
    fn write(&self, out: &mut Writer<'_>, _: &Context) -> Result<(), EncodeFault> {
        let (words, tail) = self.0.as_chunks();
        for word in words {
            out.uint(u64::from_le_bytes(*word), 64);
        }
        for word in tail.as_chunks().0 {
            out.uint(u32::from_le_bytes(*word).into(), 32);
        }
        Ok(())
    }
}

impl fmt::Display for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::grammar::write_hex(f, &self.0)
    }
}

impl fmt::Debug for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cookie({self})")
    }
}

/// A key that makes and checks cookies. `Debug` does not show it.
#[derive(Clone)]
pub struct Secret(Hmac<Sha1>);

impl Secret {
    /// Keys the HMAC, once for all the cookies to come.
    pub fn new(key: &[u8; 64]) -> Self {
        Self(Hmac::new(key.into()))
    }

    /// The cookie for a client at `address`, issued at `timestamp`. `::ffff:a.b.c.d` is `a.b.c.d`.
    pub fn cookie(&self, timestamp: Timestamp, address: SocketAddr) -> Cookie {
        Cookie(self.mac(timestamp, address).finalize().into_bytes().into())
    }

    /// Whether `cookie` is the one for this timestamp and address, compared in constant time.
    pub fn verify(&self, cookie: &Cookie, timestamp: Timestamp, address: SocketAddr) -> bool {
        self.mac(timestamp, address).verify_slice(&cookie.0).is_ok()
    }

    #[inline(always)]
    fn mac(&self, timestamp: Timestamp, address: SocketAddr) -> Hmac<Sha1> {
        let mut input = MacInput { bytes: [0; 80], len: 0 };
        input.push(timestamp.to_bits().to_le_bytes(), timestamp.width() as usize / 8);
        input.address(address);
        self.0.clone().chain_update(&input.bytes[..input.len])
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What the HMAC is taken of. The longest has 71 bytes.
struct MacInput {
    bytes: [u8; 80],
    len: usize,
}

impl MacInput {
    /// Keeps the first `len` of `bytes`. Writing them all costs less than counting them out.
    #[inline]
    fn push<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.bytes[self.len..][..N].copy_from_slice(&bytes);
        self.len += len;
    }

    /// `a.b.c.d:port` or `[address%scope]:port`, as a string: its length, its bytes and a NUL.
    #[inline(always)]
    fn address(&mut self, address: SocketAddr) {
        let start = self.len + 4;
        self.len = start;
        match address.ip().to_canonical() {
            // `core::fmt` would cost about as much as the HMAC.
            IpAddr::V4(ip) => {
                for (octet, after) in ip.octets().into_iter().zip(*b"...:") {
                    self.number(octet.into(), true);
                    self.push([after], 1);
                }
            }
            // Writing to this type never fails.
            IpAddr::V6(ip) => {
                _ = match address {
                    // The same link-local address on another link is another client.
                    SocketAddr::V6(v6) if v6.scope_id() != 0 => {
                        write!(self, "[{ip}%{}]:", v6.scope_id())
                    }
                    _ => write!(self, "[{ip}]:"),
                }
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

    /// Appends the digits of a number up to 655, unless `is_wanted` is false.
    #[inline]
    fn number(&mut self, number: usize, is_wanted: bool) {
        let digits @ [.., len] = DIGITS[number];
        self.push(digits, if is_wanted { len.into() } else { 0 });
    }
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
