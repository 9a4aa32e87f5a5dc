//! Cookies: how a server knows, with no state, that a client can receive at its address.

mod mac_input;

use core::fmt;
use core::net::SocketAddr;

use hmac::digest::CtOutput;
use sha1::Sha1;
use sha1::block_api::compress;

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
pub struct Secret {
    /// SHA-1's state after the key's block, for each of the two hashes of an HMAC.
    inner: [u32; 5],
    outer: [u32; 5],
}

impl Secret {
    /// Keys the HMAC, once for all the cookies to come.
    pub fn new(key: &[u8; 64]) -> Self {
        const SHA1_START: [u32; 5] =
            [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476, 0xc3d2_e1f0];
        let keyed = |pad: u8| {
            let mut state = SHA1_START;
            compress(&mut state, &[key.map(|byte| byte ^ pad)]);
            state
        };
        Self { inner: keyed(0x36), outer: keyed(0x5c) }
    }

    /// The cookie for a client at `address`, issued at `timestamp`. `::ffff:a.b.c.d` is `a.b.c.d`.
    pub fn cookie(&self, timestamp: Timestamp, address: SocketAddr) -> Cookie {
        let mut input = MacInput::new();
        input.timestamp(timestamp);
        input.address(address);
        let mut outer_input = MacInput::new();
        outer_input.digest(input.hash(self.inner));
        Cookie(outer_input.hash(self.outer))
    }

    /// Whether `cookie` is the one for this timestamp and address, compared in constant time.
    pub fn verify(&self, cookie: &Cookie, timestamp: Timestamp, address: SocketAddr) -> bool {
        let guarded = |cookie: Cookie| CtOutput::<Sha1>::new(cookie.0.into());
        guarded(*cookie) == guarded(self.cookie(timestamp, address))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
