//! Where a transform's input and output stand in a datagram (`spec/wire/datagram.md`).

use alloc::vec::Vec;

use uewire_codec::bits::{Cursor, Writer};
use uewire_codec::{Context, Ids, Prefix};

/// A packet did not unwrap: the key is wrong, or the packet is damaged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("the packet did not unwrap")]
pub struct UnwrapError;

/// How a datagram shows that a transform has wrapped it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// The first handler bit is set, and the transform's output follows it. The input is all of
    /// the clear datagram after that bit, with both terminators, filled with zeros to a byte.
    #[default]
    Bit,
    /// The output stands in the place of a zero byte, so its first byte must never be zero. The
    /// input is all after that byte, without the last terminator, filled with zeros to a byte.
    Byte,
}

impl Layout {
    /// How many handler bits a profile needs for this layout.
    pub const fn handler_bits(self) -> u32 {
        match self {
            Self::Bit => 1,
            Self::Byte => 8,
        }
    }

    /// Replaces a clear data packet with its wrapped form, less any prefix and suffix of the profile.
    pub(crate) fn wrap(
        self,
        datagram: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
        cx: &Context,
        wrap: impl FnOnce(&mut Vec<u8>),
    ) -> Option<()> {
        let (ids, body) = data_body(datagram, cx)?;
        let (packet, 0) = body.uint(self.handler_bits())? else { return None };
        scratch.clear();
        let mut input = Writer::new(scratch);
        input.copy(packet);
        if self == Self::Bit {
            input.flag(true);
        }
        drop(input);
        wrap(scratch);

        // The prefix stays in clear, since the receiver needs it to find the connection.
        datagram.clear();
        let mut out = Writer::new(datagram);
        Prefix::data(ids).write(&mut out, cx).ok()?;
        if self == Self::Bit {
            out.flag(true);
        }
        out.bytes(scratch);
        out.flag(true);
        Some(())
    }

    /// Rebuilds in `datagram` the clear form of a wrapped packet, of which `body` is all between
    /// the handshake flag and the last terminator.
    pub(crate) fn unwrap(
        self,
        (ids, body): (Option<Ids>, Cursor<'_>),
        datagram: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
        cx: &Context,
        unwrap: impl FnOnce(&mut Vec<u8>) -> Result<(), UnwrapError>,
    ) -> Result<(), UnwrapError> {
        let (after_flags, flags) = body.uint(self.handler_bits()).ok_or(UnwrapError)?;
        let wrapped = if self == Self::Bit { after_flags } else { body };
        if flags == 0 || !wrapped.len().is_multiple_of(8) {
            return Err(UnwrapError);
        }
        scratch.clear();
        Writer::new(scratch).copy(wrapped);
        unwrap(scratch)?;

        let packet = match self {
            Self::Bit => Cursor::new(scratch).strip_terminator().ok_or(UnwrapError)?.0,
            Self::Byte => Cursor::new(scratch),
        };
        datagram.clear();
        let mut out = Writer::new(datagram);
        Prefix::data(ids).write(&mut out, cx).or(Err(UnwrapError))?;
        out.uint(0, self.handler_bits());
        out.copy(packet);
        out.flag(true);
        Ok(())
    }
}

/// The ids of a data packet, and all between its handshake flag and its last terminator.
pub(super) fn data_body<'a>(datagram: &'a [u8], cx: &Context) -> Option<(Option<Ids>, Cursor<'a>)> {
    let (rest, prefix) = Prefix::decode(datagram, cx).ok()?;
    let (body, _) = rest.strip_terminator()?;
    (!prefix.handshake).then_some((prefix.ids, body))
}
