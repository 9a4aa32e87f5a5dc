//! Putting the profile's prefix and suffix around our datagrams, and taking the peers' off.

use alloc::vec;
use alloc::vec::Vec;

use uewire_codec::{Context, Framing, Side};

use crate::config::Config;

/// It works at the edge of an endpoint, so that all within sees only the unframed dialect.
#[derive(Clone, Debug)]
pub(crate) struct Framer {
    own: Framing<'static>,
    /// The peers' context, framing included.
    rx: Context,
}

impl Framer {
    /// `None` if the profile has no framing.
    pub fn new(config: &Config, side: Side) -> Option<Self> {
        let profile = config.profile;
        let zeros =
            || Framing::new(&vec![0; profile.prefix_len(side)], &vec![0; profile.suffix_len(side)]);
        profile.is_framed().then(|| Self {
            own: if config.framing.is_empty() { zeros() } else { config.framing.clone() },
            rx: Context::new(profile, side.peer()),
        })
    }

    /// How much longer [`wrap`](Self::wrap) makes a datagram.
    pub fn added_bytes(&self) -> usize {
        self.own.prefix().len() + self.own.suffix().len()
    }

    /// What stands between a peer's prefix and suffix. It is empty, and so malformed, if they do not fit.
    #[cold]
    pub fn strip<'a>(&self, datagram: &'a [u8]) -> &'a [u8] {
        Framing::split(datagram, &self.rx).map_or(&[], |(_, inner)| inner)
    }

    #[cold]
    pub fn wrap(&self, datagram: &mut Vec<u8>) {
        datagram.splice(..0, self.own.prefix().iter().copied());
        datagram.extend_from_slice(self.own.suffix());
    }
}
