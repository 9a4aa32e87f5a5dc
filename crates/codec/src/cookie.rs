//! Cookies: how a server knows, with no state, that a client can receive at its address.

use core::fmt::{self, Write as _};
use core::net::SocketAddr;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::handshake::Timestamp;
use crate::{PacketSeq, Profile, Side};

/// Twenty bytes that a client must echo. Only the server that made them can check them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cookie(pub [u8; 20]);

impl Cookie {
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

    /// The cookie for a client at `address`, issued at `timestamp`.
    pub fn cookie(&self, timestamp: Timestamp, address: SocketAddr) -> Cookie {
        Cookie(self.mac(timestamp, address).finalize().into_bytes().into())
    }

    /// Whether `cookie` is the one for this timestamp and address, compared in constant time.
    pub fn verify(&self, cookie: &Cookie, timestamp: Timestamp, address: SocketAddr) -> bool {
        self.mac(timestamp, address).verify_slice(&cookie.0).is_ok()
    }

    fn mac(&self, timestamp: Timestamp, address: SocketAddr) -> Hmac<Sha1> {
        let text = AddressText::new(address);
        let mut mac = self.0.clone();
        match timestamp {
            Timestamp::F32(seconds) => mac.update(&seconds.to_le_bytes()),
            Timestamp::F64(seconds) => mac.update(&seconds.to_le_bytes()),
        }
        mac.update(&(text.len as u32 + 1).to_le_bytes());
        mac.update(&text.bytes[..=text.len]);
        mac
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// `a.b.c.d:port` or `[address]:port`, with NULs after it. The longest takes 53 bytes.
struct AddressText {
    bytes: [u8; 56],
    len: usize,
}

impl AddressText {
    fn new(address: SocketAddr) -> Self {
        let mut text = Self { bytes: [0; 56], len: 0 };
        match address {
            // `core::fmt` would cost about as much as the HMAC.
            SocketAddr::V4(address) => {
                for (octet, separator) in address.ip().octets().into_iter().zip(*b"...:") {
                    text.number(octet.into());
                    text.push(separator);
                }
            }
            // Writing to this type never fails.
            SocketAddr::V6(address) => _ = write!(text, "[{}]:", address.ip()),
        }
        text.number(address.port());
        text
    }

    fn push(&mut self, byte: u8) {
        self.bytes[self.len] = byte;
        self.len += 1;
    }

    fn number(&mut self, mut number: u16) {
        let end = self.len + number.max(1).ilog10() as usize + 1;
        for digit in self.bytes[self.len..end].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        self.len = end;
    }
}

impl fmt::Write for AddressText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| self.push(byte));
        Ok(())
    }
}
