//! What all the transports of one endpoint share.

use alloc::vec::Vec;

use uewire_codec::{Context, Side};

use super::channel::Pool;
use crate::config::{Config, Limits, Timers};
use crate::drops::DropCounters;

/// The settings, buffers and counters that are kept once for an endpoint, so that an idle
/// connection stays small.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    /// How our datagrams are encoded.
    pub tx: Context,
    /// How the peers' datagrams are decoded.
    pub rx: Context,
    pub limits: Limits,
    pub timers: Timers,
    /// The size of the largest datagram before it is encrypted.
    pub packet_bytes: usize,
    /// The bits that are left for bunches beside the largest packet header.
    pub record_bits: usize,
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
        let profile = config.profile;
        let packet_bytes = config.packet_bytes();
        let prefix = profile.magic().map_or(0, |magic| magic.width()) + 6 + profile.handler_bits();
        // A sequence and the record's flag; or a header word, eight of history, and the packet info.
        let header = profile.header_bits()
            + if profile.packet().has_inline_acks() { 15 } else { 9 * 32 + 12 };
        Self {
            tx: Context::new(profile, side),
            rx: Context::new(profile, side.peer()),
            limits: config.limits,
            timers: config.timers,
            packet_bytes,
            record_bits: packet_bytes * 8 - (prefix + header + 2) as usize,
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

    /// Frees the buffers that are kept for reuse.
    pub fn release_memory(&mut self) {
        self.pool = Pool::default();
        self.scratch = Vec::new();
        self.plaintext = Vec::new();
    }
}
