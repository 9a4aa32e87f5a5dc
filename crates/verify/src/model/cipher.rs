//! The cipher of the scenarios, and the layout of an encrypted datagram (`spec/wire/datagram.md`).

use uewire_proto::codec::bits::{self, Bits, Writer};
use uewire_proto::codec::{Context, Opaque, Prefix};
use uewire_proto::transform::{PacketTransform, UnwrapError};

/// It is quick, and it notices any flipped bit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mask;

impl PacketTransform for Mask {
    fn overhead(&self) -> usize {
        1
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        packet.iter_mut().for_each(|byte| *byte ^= 0x5a);
        packet.push(packet.iter().fold(1, |sum, byte| sum ^ byte));
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        let sum = packet.iter().fold(1, |sum, byte| sum ^ byte);
        packet.iter_mut().for_each(|byte| *byte ^= 0x5a);
        packet.pop().filter(|_| sum == 0).map(drop).ok_or(UnwrapError)
    }
}

impl Mask {
    /// The clear datagram inside an encrypted one.
    pub fn decrypt(opaque: &Opaque<'_>, cx: &Context) -> Option<Vec<u8>> {
        let (flag, text) = opaque.bits.split_first()?;
        if !*flag || !text.len().is_multiple_of(8) {
            return None;
        }
        let mut plain = bits::to_bytes(text);
        Self.unwrap(&mut plain).ok()?;
        // The last byte holds the terminator, since the text is filled only to a byte.
        plain.last().filter(|&&last| last != 0)?;
        let plain = Bits::from_slice(&plain);

        let mut clear = Vec::new();
        let mut out = Writer::new(&mut clear);
        Prefix::data(opaque.ids).write(&mut out, cx).ok()?;
        out.flag(false);
        out.bits(&plain[..=plain.last_one()?]);
        drop(out);
        Some(clear)
    }

    /// The encrypted form of a clear datagram.
    pub fn encrypt(clear: &[u8], cx: &Context) -> Option<Vec<u8>> {
        let (body, prefix) = Prefix::decode(clear, cx).ok()?;
        let body = body.as_bits();
        let mut text = bits::to_bytes(body.get(1..=body.last_one()?)?);
        Self.wrap(&mut text);

        let mut encrypted = Vec::new();
        let mut out = Writer::new(&mut encrypted);
        prefix.write(&mut out, cx).ok()?;
        out.flag(true);
        out.bytes(&text);
        out.flag(true);
        drop(out);
        Some(encrypted)
    }
}
