//! What the server and the clients of a run share.

use std::net::SocketAddr;

use uewire_proto::Instant;
use uewire_proto::codec::Side;
use uewire_sim::Transit;
use uewire_sim::wire::{Flight, Wire};

use super::ledger::{Ledgers, Origin};
use super::story::Story;
use crate::model::Env;

/// The clock, the wire, and the records of the run.
pub(super) struct Surroundings {
    pub env: Env,
    pub wire: Wire<Origin>,
    pub ledgers: Ledgers,
    pub story: Story,
    /// The buffer that endpoints write to. It never grows, so it is no part of their heap.
    pub datagram: Vec<u8>,
}

impl Surroundings {
    pub fn new(now: Instant) -> Self {
        Self {
            env: Env::new(now),
            wire: Wire::for_steps(),
            ledgers: Ledgers::default(),
            story: Story::default(),
            datagram: Vec::with_capacity(4096),
        }
    }

    /// Puts the datagram in the buffer on the wire, and gives it.
    pub fn launch(&mut self, sender: Side, client: SocketAddr, origin: Option<Origin>) -> Transit {
        let transit = Transit::new(self.env.now, sender, client, self.datagram.clone());
        self.wire.launch(self.env.now, Flight { transit: transit.clone(), origin });
        transit
    }
}
