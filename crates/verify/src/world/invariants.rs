//! What must hold after every step, beyond the events and datagrams that the model has checked.

use std::fmt::Debug;
use std::io::Write;

use uewire_proto::{ConnectionInfo, Instant};

use super::{Player, World};
use crate::model::ConnectionModel;
use crate::tables::Machine;
use uewire_sim::report::{Checked, require, require_eq};

/// Checks that a state's `Debug` form is this name. It runs often, so it allocates nothing.
fn check_state(rule: &'static str, name: &str, state: impl Debug) -> Checked {
    const LONGEST: usize = 24;
    let mut buffer = [0; LONGEST];
    let mut rest = &mut buffer[..];
    let len = write!(rest, "{state:?}").map_or(0, |()| LONGEST - rest.len());
    require!(rule, buffer[..len] == *name.as_bytes(), "the state {name}", "{state:?}");
    Ok(())
}

fn check_connection(
    model: Option<&ConnectionModel>,
    info: Option<&ConnectionInfo<impl Debug>>,
) -> Checked {
    let model = model.filter(|model| !model.is_drained());
    require_eq!("E1", "a connection:", model.is_some(), info.is_some());
    let Some((model, info)) = model.zip(info) else { return Ok(()) };
    check_state("S2", model.login.state_name(), &info.login)?;
    model.check_info(info)
}

/// With nothing left to poll, an endpoint that has a connection must sleep, and must wake again.
fn check_timer(due: Option<Instant>, has_connection: bool, now: Instant) -> Checked {
    let moves_on = due.map_or(!has_connection, |due| due > now);
    require!("poll_timeout", moves_on, "a time after {now:?}", "{due:?}");
    Ok(())
}

impl Player {
    pub(super) fn check(&mut self, is_all_polled: bool, now: Instant) -> Checked {
        self.check_states(now)?;
        if is_all_polled {
            check_timer(self.client.poll_timeout(), self.model.session.is_some(), now)?;
            self.model.connection().map_or(Ok(()), ConnectionModel::check_nothing_untold)?;
        }
        self.check_heap()
    }

    fn check_states(&self, now: Instant) -> Checked {
        let Self { client, model, .. } = self;
        check_connection(model.connection(), client.info().as_ref())?;
        if let Some(connection) = model.connection() {
            connection.check_drops(client.connection_drops())?;
            connection.check_wakes_in_time(client.poll_timeout(), now)?;
        }
        // The product keeps apart from its state whether a local world stands behind a pending game.
        check_state("T1", model.state.name().trim_end_matches("Home"), client.travel_state())?;
        let state = client.handshake_state();
        require_eq!("T9", "a handshake:", model.session.is_some(), state.is_some());
        match model.session.as_ref().zip(state) {
            Some((session, state)) => check_state("H1", session.state.name(), state),
            None => Ok(()),
        }
    }
}

impl World {
    pub(super) fn check_server(&mut self, is_all_polled: bool) -> Checked {
        let now = self.env.now;
        let live = self.model.peers.values().filter(|peer| !peer.connection.is_drained()).count();
        require_eq!("H4", "connections:", live, self.server.connections());
        for peer in self.model.peers.values() {
            let Some(id) = peer.id else { continue };
            let info = self.server.info(id);
            check_connection(Some(&peer.connection), info.as_ref())?;
            if let Some(info) = info {
                require_eq!("H12", "the address", peer.address, info.path.remote);
                peer.connection.check_drops(self.server.connection_drops(id))?;
                peer.connection.check_wakes_in_time(self.server.poll_timeout(), now)?;
            }
        }
        if is_all_polled {
            check_timer(self.server.poll_timeout(), live > 0, now)?;
            self.model
                .peers
                .values()
                .try_for_each(|peer| peer.connection.check_nothing_untold())?;
        }
        self.check_server_heap()
    }
}
