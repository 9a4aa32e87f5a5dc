//! Bunches as the model remembers them.

use std::sync::Arc;

use uewire_proto::WholeBunch;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::ChannelIndex;

/// A whole bunch with its bit strings as bytes, which compare many times faster than bitvec's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kept(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    /// The length in bits and the bytes of the payload, then of each export.
    strings: Vec<(usize, Vec<u8>)>,
    /// With those taken out.
    rest: WholeBunch,
}

impl Kept {
    pub fn new(mut bunch: WholeBunch) -> Self {
        let exports = bunch.exports.iter_mut().map(|export| &mut export.bits);
        let strings = std::iter::once(&mut bunch.payload).chain(exports).map(std::mem::take);
        let strings = strings.map(|bits: BitBuf| (bits.len(), bits::to_bytes(&bits))).collect();
        Self(Arc::new(Parts { strings, rest: bunch }))
    }

    pub fn channel(&self) -> ChannelIndex {
        self.0.rest.channel
    }

    pub fn is_reliable(&self) -> bool {
        self.0.rest.reliable
    }
}
