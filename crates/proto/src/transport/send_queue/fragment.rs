//! What is kept of a fragment while it waits to be sent or acked.

use uewire_codec::bunch::{Bunch, ChannelIndex, EncodedBunch};
use uewire_codec::{ChannelSeq, EncodeError};

use crate::transport::channel::{Pool, name_bytes};
use crate::transport::resources::Resources;

/// What a queued fragment counts against `send_bytes` beside its payload. Empty ones take memory too.
pub(super) const OVERHEAD_BYTES: usize = size_of::<Bunch<'_>>();
const _: () = assert!(size_of::<Fragment>() <= OVERHEAD_BYTES);

/// A fragment, encoded, with the few fields of its header that the sender still asks about.
#[derive(Clone, Debug)]
pub(crate) struct Fragment {
    pub encoded: EncodedBunch,
    pub channel: ChannelIndex,
    pub reliable: Option<ChannelSeq>,
    pub closes: bool,
    /// Whether it is unreliable, and not the first fragment of its bunch.
    pub continues_unreliable: bool,
    /// What it counts against `send_bytes`.
    pub counted_bytes: usize,
}

impl Fragment {
    #[inline]
    pub fn new(bunch: &Bunch<'_>, resources: &mut Resources) -> Result<Self, EncodeError> {
        let payload_bits = bunch.payload.len();
        let buffer = resources.pool.take(payload_bits);
        Ok(Self {
            encoded: EncodedBunch::new(bunch, buffer, &resources.tx)?,
            channel: bunch.channel,
            reliable: bunch.reliable,
            closes: bunch.close.is_some(),
            continues_unreliable: bunch.reliable.is_none()
                && bunch.partial.is_some_and(|partial| !partial.first),
            counted_bytes: OVERHEAD_BYTES + name_bytes(bunch.kind.as_ref()) + payload_bits / 8,
        })
    }

    /// Gives the payload's buffer back.
    #[inline]
    pub fn discard(self, pool: &mut Pool) {
        pool.put_bytes(self.encoded.into_buffer());
    }
}
