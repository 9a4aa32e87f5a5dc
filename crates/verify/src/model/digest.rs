//! Bunches as the model remembers them: a few fields to show, and a checksum of all.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use uewire_proto::WholeBunch;
use uewire_proto::codec::bits::{self, Bits};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest {
    pub channel: ChannelIndex,
    pub is_reliable: bool,
    opens: bool,
    closes: bool,
    bits: usize,
    checksum: u64,
}

/// A bit string hashes a bit at a time, and its bytes many times faster.
fn hash_bits(bits: &Bits, hasher: &mut DefaultHasher) {
    bits.len().hash(hasher);
    if !bits.is_empty() {
        hasher.write(&bits::to_bytes(bits));
    }
}

impl Digest {
    pub fn of(bunch: &WholeBunch) -> Self {
        Self::with_kind(bunch, bunch.kind.as_ref())
    }

    /// The digest that `bunch` would have with this kind.
    pub fn with_kind(bunch: &WholeBunch, kind: Option<&ChannelKind<'static>>) -> Self {
        let mut hasher = DefaultHasher::new();
        let flags = [bunch.paused, bunch.must_be_mapped, bunch.inline_exports];
        (kind, bunch.close, flags, bunch.extra_flags).hash(&mut hasher);
        hash_bits(&bunch.payload, &mut hasher);
        for export in &bunch.exports {
            export.custom.hash(&mut hasher);
            hash_bits(&export.bits, &mut hasher);
        }
        Self {
            channel: bunch.channel,
            is_reliable: bunch.reliable,
            opens: bunch.open,
            closes: bunch.close.is_some(),
            bits: bunch.payload.len(),
            checksum: hasher.finish(),
        }
    }

    /// The digest of a bunch as it stands in a packet.
    pub fn of_fragment(bunch: &Bunch<'_>) -> Self {
        let mut hasher = DefaultHasher::new();
        let flags = [bunch.paused, bunch.must_be_mapped, bunch.exports];
        (&bunch.kind, bunch.close, bunch.partial, flags, bunch.extra_flags).hash(&mut hasher);
        hash_bits(&bunch.payload, &mut hasher);
        Self {
            channel: bunch.channel,
            is_reliable: bunch.reliable.is_some(),
            opens: bunch.open,
            closes: bunch.close.is_some(),
            bits: bunch.payload.len(),
            checksum: hasher.finish(),
        }
    }

    pub fn closes(&self) -> bool {
        self.closes
    }

    pub fn bytes(&self) -> usize {
        self.bits / 8
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reliability = if self.is_reliable { "reliable" } else { "unreliable" };
        let opens = if self.opens { ", opens" } else { "" };
        let closes = if self.closes { ", closes" } else { "" };
        let Self { channel, bits, checksum, .. } = self;
        let checksum = checksum >> 48;
        write!(
            f,
            "channel {channel}, {reliability}{opens}{closes}, {bits} bits, sum {checksum:04x}"
        )
    }
}
