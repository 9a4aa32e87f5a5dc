//! What the connections of one endpoint share.

use alloc::collections::VecDeque;

use uewire_codec::message::ControlMessage;

use super::Role;
use super::driver::{JOIN_RECEIPT, control_bunch};
use crate::error::CallError;
use crate::ids::SendId;
use crate::transport::Resources;
use crate::transport::channel::WholeBunch;

/// All that is kept once for an endpoint, not for each connection.
#[derive(Clone, Debug)]
pub(crate) struct Shared<R: Role> {
    pub config: R::Config,
    pub resources: Resources,
    pub events: VecDeque<R::QueuedEvent>,
    /// The counter is the endpoint's, so that a client's ids stay apart across its connections.
    pub last_send_id: SendId,
}

impl<R: Role> Shared<R> {
    pub fn new(config: R::Config) -> Self {
        let resources = Resources::new(R::common(&config), R::SIDE);
        Self { config, resources, events: VecDeque::new(), last_send_id: JOIN_RECEIPT }
    }

    /// Frees what is kept for reuse, once the endpoint has no connection.
    pub fn release_memory(&mut self) {
        self.resources.release_memory();
        self.events.shrink_to_fit();
    }

    /// The bunch of one message, if it can be sent.
    pub fn control_bunch(&self, message: &ControlMessage) -> Result<WholeBunch, CallError> {
        control_bunch(message, &self.resources)
    }
}
