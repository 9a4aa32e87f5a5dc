//! Putting a datagram through a connection's transform.

use alloc::boxed::Box;
use alloc::vec::Vec;

use uewire_codec::bits::{Bits, Writer};
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::{ChannelSeq, Context, Opaque, Prefix};

use crate::transform::{PacketTransform, UnwrapError};
use crate::{CallError, Config};

#[derive(Clone, Debug)]
pub(super) struct Wrapping {
    transform: Box<dyn PacketTransform>,
    /// The last piece of the control channel that goes out in clear: EncryptionAck, which the
    /// client must be able to read even when it is resent (S9).
    pub clear_until: Option<ChannelSeq>,
    /// Whether the peer has shown that it has the key. From then on clear packets are dropped.
    pub peer_wraps: bool,
}

impl Wrapping {
    pub fn new(transform: Box<dyn PacketTransform>, config: &Config) -> Result<Self, CallError> {
        if config.profile.handler_bits() == 0 {
            return Err(CallError::NoHandlerBit);
        }
        // Filling to a byte and the terminator take up to two more.
        if transform.overhead().saturating_add(2) > config.limits.transform_bytes {
            return Err(CallError::Overhead);
        }
        Ok(Self { transform, clear_until: None, peer_wraps: false })
    }

    pub fn goes_in_clear(&self, piece: &Bunch<'_>) -> bool {
        let is_early =
            piece.reliable.zip(self.clear_until).is_some_and(|(seq, until)| seq.since(until) <= 0);
        piece.channel == ChannelIndex::CONTROL && is_early
    }

    /// Replaces the clear datagram in `datagram` with its wrapped form.
    pub fn wrap(
        &mut self,
        datagram: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
        cx: &Context,
    ) -> Option<()> {
        let (body, _) = Prefix::decode(datagram, cx).ok()?;
        let (_, zeros) = body.strip_terminator()?;
        let (prefix_bits, plain) =
            (body.offset(), body.as_bits().get(1..body.len() - usize::from(zeros))?);
        scratch.clear();
        Writer::new(scratch).bits(plain);
        self.transform.wrap(scratch);

        // The prefix is at most five bytes long.
        let prefix: [u8; 5] =
            core::array::from_fn(|index| datagram.get(index).copied().unwrap_or(0));
        datagram.clear();
        let mut out = Writer::new(datagram);
        out.bits(&Bits::from_slice(&prefix)[..prefix_bits]);
        out.flag(true);
        out.bytes(scratch);
        out.flag(true);
        Some(())
    }

    /// Rebuilds in `clear` the datagram that `opaque` was made of.
    pub fn unwrap(
        &mut self,
        opaque: &Opaque<'_>,
        clear: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
        cx: &Context,
    ) -> Result<(), UnwrapError> {
        let (_, wrapped) = opaque
            .bits
            .split_first()
            .filter(|(flag, rest)| **flag && rest.len() % 8 == 0)
            .ok_or(UnwrapError)?;
        scratch.clear();
        Writer::new(scratch).bits(wrapped);
        self.transform.unwrap(scratch)?;

        let plain = Bits::from_slice(scratch);
        clear.clear();
        let mut out = Writer::new(clear);
        Prefix::data(opaque.ids).write(&mut out, cx).or(Err(UnwrapError))?;
        out.flag(false);
        out.bits(&plain[..=plain.last_one().ok_or(UnwrapError)?]);
        (self.peer_wraps, self.clear_until) = (true, None);
        Ok(())
    }
}
