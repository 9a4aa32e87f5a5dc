//! After the last step: the network heals, all comes to rest, and all is closed and freed.

use std::time::Duration;

use uewire_sim::report::{Checked, require};
use uewire_sim::scenario::{Call, Handle, Testbed};

use super::World;
use super::client::ClientEnd;
use super::ledger::EndId;
use super::playable::Playable;
use crate::model::ConnectionModel;

impl World {
    fn open_ends(&self) -> impl Iterator<Item = (EndId, &ConnectionModel)> {
        self.ends().filter_map(|end| Some((end, self.connection(end).filter(|it| it.is_open())?)))
    }

    /// Whether every handshake and login has ended in Join or a failure.
    fn logins_are_over(&self) -> bool {
        let is_connecting = self.clients.iter().map(ClientEnd::model).any(|model| {
            let is_shaking_hands = model.session.is_some() && model.connection().is_none();
            is_shaking_hands || model.travel.next.is_some()
        });
        !is_connecting && self.open_ends().all(|(_, connection)| connection.login.has_joined())
    }

    fn is_at_rest(&self) -> bool {
        self.logins_are_over() && self.open_ends().all(|(_, connection)| connection.is_idle())
    }

    fn has_drained(&self) -> bool {
        let has_session = |client: &ClientEnd| client.model().session.is_some();
        self.server.model().peers.is_empty() && !self.clients.iter().any(has_session)
    }

    pub(super) fn finish(&mut self) -> Checked<bool> {
        self.outside.story.tell(|| "the network heals, and the applications answer".into());
        self.resume()?;
        self.is_answering = true;
        self.clients.iter_mut().for_each(|client| client.hold(false, false));
        self.settle()?;
        let timers = self.server.model().config.common.timers;
        // No scenario paces to less than a byte in each millisecond.
        let backlog = self.open_ends().map(|(_, connection)| connection.paced_backlog()).max();
        let paced = Duration::from_millis(backlog.unwrap_or(0) as u64);
        // That is longer than all the deadlines of a login together.
        self.run_until(6 * timers.stage + timers.join + paced, Self::is_at_rest)?;
        require!("E3", self.logins_are_over(), "each login to join or fail", "one that goes on");
        let has_checked =
            self.outside.ledgers.check(&self.open_ends().map(|end| end.0).collect())?;

        self.outside.story.tell(|| "all is closed".into());
        self.server.act(Call::CloseAll, &mut self.outside.env);
        for index in 0..self.clients.len() {
            self.call_on(self.clients[index].end(), Handle::Live, Call::Close)?;
        }
        self.settle()?;
        // A handshake packet that is still on its way would make a new connection.
        self.server.set_accepting(false);
        // The model knows the moment. A paced close may go on for as long as a silence (Q8).
        let has_drained = self.run_until(timers.linger + 2 * timers.silence, Self::has_drained)?;
        require!("E4", has_drained, "every connection to drain in time", "one that goes on");
        self.jump(timers.cookie_life + Duration::from_secs(1))?;
        self.server.check_heap_is_freed()?;
        self.clients.iter().try_for_each(ClientEnd::check_heap_is_freed)?;
        Ok(has_checked)
    }
}
