//! Cookies: how a server knows, with no state, that a client can receive at its address.

mod mac_input;

use core::fmt;
use core::net::SocketAddr;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::bits::{Cursor, Writer};
use crate::primitive::{Wire, uint};
use crate::timestamp::Timestamp;
use crate::{Context, EncodeFault, PacketSeq, Parsed, Profile, Side};
use mac_input::MacInput;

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
        let mut input = MacInput::new(timestamp);
        input.address(address);
        self.0.clone().chain_update(input.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
