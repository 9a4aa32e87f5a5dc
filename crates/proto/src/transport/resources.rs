//! What all the transports of one endpoint share.

use alloc::vec::Vec;

use uewire_codec::{Context, Side, size};

use super::channel::Pool;
use super::framer::Framer;
use crate::config::{Config, Limits, Timers, Unprotected};
use crate::drops::DropCounters;

/// The settings, buffers and counters that are kept once for an endpoint, so that an idle
/// connection stays small.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    /// How our datagrams are encoded.
    pub tx: Context,
    /// How the peers' datagrams are decoded.
    pub rx: Context,
    /// Neither context has the profile's prefixes and suffixes, which are handled here.
    framer: Option<Framer>,
    pub limits: Limits,
    pub timers: Timers,
    /// The size of the largest datagram before it is encrypted.
    pub packet_bytes: usize,
    /// The bits that are left for bunches beside the largest packet header.
    pub record_bits: usize,
    /// No bunch header is longer, unless its channel is named by a text.
    pub max_bunch_header_bits: usize,
    pub unprotected: Unprotected,
    pub pool: Pool,
    /// The datagrams that the endpoint has dropped, those of its connections included.
    pub drops: DropCounters,
    /// Working space that holds nothing between calls.
    pub scratch: Vec<u8>,
    /// Where an encrypted datagram is rebuilt in clear.
    pub plaintext: Vec<u8>,
}

impl Resources {
    pub fn new(config: &Config, side: Side) -> Self {
        let profile = config.profile.unframed();
        let packet_bytes = config.packet_bytes();
        // Our headers never hold a frame time, and up to 4.21 a flag comes before each bunch.
        let overhead_bits = match size::max_packet_overhead_bits(&profile) {
            bits if profile.packet().has_inline_acks() => bits + 1,
            bits => bits - u8::BITS as usize,
        };
        Self {
            tx: Context::new(profile, side),
            rx: Context::new(profile, side.peer()),
            framer: Framer::new(config, side),
            limits: config.limits,
            timers: config.timers,
            packet_bytes,
            record_bits: packet_bytes * 8 - overhead_bits,
            max_bunch_header_bits: size::max_bunch_header_bits(&profile),
            unprotected: config.unprotected,
            pool: Pool::default(),
            drops: DropCounters::default(),
            scratch: Vec::new(),
            plaintext: Vec::new(),
        }
    }

    /// Which end we are.
    #[inline]
    pub fn side(&self) -> Side {
        self.tx.sender
    }

    /// A received datagram without the peer's prefix and suffix.
    #[inline]
    pub fn strip_framing<'a>(&self, datagram: &'a [u8]) -> &'a [u8] {
        self.framer.as_ref().map_or(datagram, |framer| framer.strip(datagram))
    }

    /// Puts our prefix and suffix around a datagram that is about to be sent.
    #[inline]
    pub fn add_framing(&self, datagram: &mut Vec<u8>) {
        if let Some(framer) = &self.framer {
            framer.wrap(datagram);
        }
    }

    /// How many bytes [`add_framing`](Self::add_framing) adds.
    pub fn framing_bytes(&self) -> usize {
        self.framer.as_ref().map_or(0, Framer::added_bytes)
    }

    /// Frees the buffers that are kept for reuse.
    pub fn release_memory(&mut self) {
        self.pool = Pool::default();
        self.scratch = Vec::new();
        self.plaintext = Vec::new();
    }
}
