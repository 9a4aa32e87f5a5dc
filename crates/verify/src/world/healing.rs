//! After the last step: the network heals, all comes to rest, and all is closed and freed.

use std::time::Duration;

use uewire_proto::EndReason;

use super::{EndId, World};
use crate::model::ConnectionModel;
use uewire_sim::report::{Checked, require};
use uewire_sim::scenario::Call;

impl World {
    fn open_ends(&self) -> impl Iterator<Item = (EndId, &ConnectionModel)> {
        let servers = self.model.peers.iter();
        let servers = servers.map(|(&serial, peer)| (EndId::Server(serial), &peer.connection));
        let clients = self.players.iter().enumerate().filter_map(|(index, player)| {
            Some((EndId::Client(index, player.model.serial), player.model.connection()?))
        });
        servers.chain(clients).filter(|(_, connection)| connection.is_open())
    }

    /// Whether every handshake and login has ended in Join or a failure.
    fn logins_are_over(&self) -> bool {
        let is_connecting = self.players.iter().any(|player| {
            let is_shaking_hands =
                player.model.session.is_some() && player.model.connection().is_none();
            is_shaking_hands || player.model.next.is_some()
        });
        !is_connecting && self.open_ends().all(|(_, connection)| connection.login.has_joined())
    }

    fn is_at_rest(&self) -> bool {
        self.logins_are_over() && self.open_ends().all(|(_, connection)| connection.is_idle())
    }

    fn has_drained(&self) -> bool {
        self.model.peers.is_empty() && self.players.iter().all(|it| it.model.session.is_none())
    }

    pub(super) fn heal(&mut self) -> Checked {
        self.story.tell(|| "the network heals, and the applications answer".into());
        self.resume()?;
        self.is_answering = true;
        (0..self.players.len()).for_each(|index| self.hold(index, false, false));
        self.settle()?;
        // That is longer than all the deadlines of a login together.
        let timers = self.model.config.common.timers;
        // No scenario paces to less than a byte in each millisecond.
        let backlog = self.open_ends().map(|(_, connection)| connection.paced_backlog()).max();
        let paced = Duration::from_millis(backlog.unwrap_or(0) as u64);
        self.run_until(6 * timers.stage + timers.join + paced, Self::is_at_rest)?;
        require!("E3", self.logins_are_over(), "each login to join or fail", "one that goes on");
        self.has_checked_delivery =
            self.ledgers.check(&self.open_ends().map(|end| end.0).collect())?;

        self.story.tell(|| "all is closed".into());
        self.server.with(|server| server.close_all());
        self.model.close_all("E4", &EndReason::Local, &mut self.env);
        for index in 0..self.players.len() {
            self.client_call(index, Call::Close)?;
        }
        self.settle()?;
        // A handshake packet that is still on its way would make a new connection.
        self.server.with(|server| server.set_accepting(false));
        self.model.is_accepting = false;
        // The model knows the moment. A paced close may go on for as long as a silence (Q8).
        let longest = timers.linger + 2 * timers.silence;
        let has_drained = self.run_until(longest, Self::has_drained)?;
        require!(
            "E4",
            has_drained,
            "every connection to drain within its linger",
            "one that goes on"
        );
        self.tick(self.env.now + timers.cookie_life + Duration::from_secs(1))?;
        self.check_heap_is_freed()
    }
}
