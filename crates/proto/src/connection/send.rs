//! Queueing bunches: the login's, and the application's.

use uewire_codec::Side;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::message::{ControlMessage, Message};

use super::{Connection, Role, SendId, Shared};
use crate::channel::ChannelError;
use crate::{CallError, WholeBunch};

impl<R: Role> Connection<R> {
    /// A login has a bounded number of messages, so these are never pushed back.
    pub(super) fn send_login_message(
        &mut self,
        message: &ControlMessage,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        let mut bunch = shared.control_bunch(message)?;
        bunch.open = R::SIDE == Side::Client
            && !self.control_is_open
            && self.channels.control().sender.is_empty();
        let receipt =
            (R::SIDE == Side::Client && message.body == Message::Join).then_some(SendId::JOIN);
        self.outbox.push(
            &bunch,
            &ChannelKind::Control,
            receipt,
            false,
            &mut self.channels,
            &mut shared.tools,
        )?;
        if let Some(wrapping) =
            self.wrapping.as_mut().filter(|_| message.body == Message::EncryptionAck)
        {
            wrapping.clear_until = self
                .channels
                .control()
                .sender
                .pieces()
                .next_back()
                .and_then(|(piece, _)| piece.reliable);
        }
        Ok(())
    }

    /// Queues a bunch of the application's.
    #[inline(always)]
    pub fn send(
        &mut self,
        bunch: &WholeBunch,
        receipt: Option<SendId>,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        self.check_open()?;
        if self.control_is_open
            && self.outbox.push_usual(bunch, receipt, &mut self.channels, &mut shared.tools)
        {
            return Ok(());
        }
        self.send_any(bunch, receipt, shared)
    }

    fn send_any(
        &mut self,
        bunch: &WholeBunch,
        receipt: Option<SendId>,
        shared: &mut Shared<R>,
    ) -> Result<(), CallError> {
        let kind = match bunch.channel {
            ChannelIndex::CONTROL if bunch.close.is_some() || !bunch.reliable => {
                return Err(CallError::ControlChannel);
            }
            ChannelIndex::CONTROL => ChannelKind::Control,
            _ if !self.control_is_open => return Err(ChannelError::BeforeControl.into()),
            _ => self.channels.kind_to_send(bunch, self.opener(R::SIDE), &shared.tools.limits)?,
        };
        self.outbox.push(bunch, &kind, receipt, true, &mut self.channels, &mut shared.tools)
    }

    pub fn send_tracked(
        &mut self,
        bunch: &WholeBunch,
        shared: &mut Shared<R>,
    ) -> Result<SendId, CallError> {
        // The counter is the endpoint's, so a client's receipts stay apart across its connections.
        let id = SendId(shared.receipts + 1);
        self.send(bunch, Some(id), shared)?;
        shared.receipts = id.0;
        Ok(id)
    }
}
