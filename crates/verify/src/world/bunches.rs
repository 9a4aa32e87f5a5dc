//! An application's sending of the bunches that a step describes.

use uewire_proto::{CallError, WholeBunch};

use super::{EndId, World};
use uewire_sim::report::{Checked, require_eq};
use uewire_sim::scenario::Sending;

impl World {
    pub(super) fn send(&mut self, sending: &Sending) -> Checked {
        let Sending { from, client, bunch: spec, repeat, .. } = sending;
        let Some(end) = self.end_of((*from).into(), *client) else { return Ok(()) };
        if spec.channel == 0 {
            self.monitors.note_control_bunch((*from).into(), &spec.content);
        }
        for channel in repeat.channels(spec.channel) {
            for nth in 0..=repeat.more {
                let bunch = self.payloads.whole_bunch(sending, channel, nth);
                let mut refusal = self.send_once(end, &bunch, sending.tracked)?;
                if refusal == Some(CallError::Full) && sending.persist {
                    self.settle()?;
                    self.flush(2)?;
                    refusal = self.send_once(end, &bunch, sending.tracked)?;
                }
                // The next like it would be refused too.
                if refusal.is_some() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives why the endpoint refused the bunch, if it did.
    fn send_once(
        &mut self,
        end: EndId,
        bunch: &WholeBunch,
        is_tracked: bool,
    ) -> Checked<Option<CallError>> {
        let result = match end {
            EndId::Server(serial) => {
                let Some(id) = self.id_of(serial) else { return Ok(Some(CallError::Closed)) };
                self.server.with(|server| match is_tracked {
                    true => server.send_tracked(id, bunch).map(Some),
                    false => server.send(id, bunch).map(|()| None),
                })
            }
            // While a send waited for room, the client may have gone on to another connection.
            EndId::Client(index, serial) if self.players[index].model.serial != serial => {
                return Ok(Some(CallError::Closed));
            }
            EndId::Client(index, _) => self.players[index].client.with(|client| match is_tracked {
                true => client.send_tracked(bunch).map(Some),
                false => client.send(bunch).map(|()| None),
            }),
        };
        match self.connection(end) {
            Some(connection) => {
                if let Some(digest) = connection.check_send(bunch, result)? {
                    self.ledgers.note_sent(end, digest, result.unwrap_or_default());
                }
            }
            None => require_eq!("E1", "the send to give", Err(CallError::Closed), result),
        }
        Ok(result.err())
    }
}
