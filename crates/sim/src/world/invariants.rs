//! What must hold after every step, and once the network has healed.

use std::time::Duration;

use uewire_proto::ConnectionInfo;
use uewire_proto::codec::Side;
use uewire_proto::codec::bunch::ChannelIndex;

use super::{EndId, Ledger, World};
use crate::model::{Broken, ConnectionModel, Kept, require};
use crate::scenario::End;

/// Longer than all the deadlines of a login together.
const HEALING: Duration = Duration::from_secs(150);

/// Whether a state's `Debug` form is this name, found without allocating.
fn is_named(state: impl std::fmt::Debug, name: &str) -> bool {
    use std::io::Write;
    let mut buffer = [0; 24];
    let mut rest = &mut buffer[..];
    let len = write!(rest, "{state:?}").map_or(0, |()| 24 - rest.len());
    buffer[..len] == *name.as_bytes()
}

fn check_connection(
    info: Option<ConnectionInfo<impl std::fmt::Debug>>,
    model: Option<&ConnectionModel>,
) -> Result<(), Broken> {
    require!(
        info.is_some() == model.is_some(),
        "there is the connection {info:?}, and the model differs"
    );
    let Some((info, model)) = info.zip(model) else { return Ok(()) };
    require!(
        is_named(&info.login, model.login.state),
        "the login is in {:?}, and the model's in {}",
        info.login,
        model.login.state
    );
    let limits = &model.config.limits;
    // One bunch of any size, and the login's messages, are taken on top of the limit.
    require!(
        info.send_bytes <= limits.send_bytes + 2 * limits.bunch_bytes + 4096,
        "R6: {} bytes wait to be sent",
        info.send_bytes
    );
    require!(
        info.receive_bytes <= limits.receive_bytes,
        "R3: {} bytes wait to be delivered",
        info.receive_bytes
    );
    let is_open = model.is_open();
    require!(
        !is_open || info.receive_bytes == 0 || model.holds_pieces(),
        "R3: {} bytes are counted, and nothing is held",
        info.receive_bytes
    );
    require!(
        !is_open || info.send_bytes == 0 || model.may_be_full(),
        "R6: {} bytes are counted, and all is acked",
        info.send_bytes
    );
    Ok(())
}

fn reliable_on(channel: ChannelIndex, bunches: &[Kept]) -> Vec<&Kept> {
    bunches.iter().filter(|bunch| bunch.is_reliable() && bunch.channel() == channel).collect()
}

impl World {
    pub(super) fn check_invariants(&mut self) -> Result<(), Broken> {
        self.model.check_quiet(self.now)?;
        let live = self.model.peers.iter().filter(|peer| !peer.is_drained).count();
        require!(
            self.server.connections() == live,
            "the server has {} connections, and the model {live}",
            self.server.connections()
        );
        require!(
            self.server.poll_timeout().map_or(live == 0, |due| due > self.now),
            "the server's timer does not move forward"
        );
        for (peer, &id) in self.model.peers.iter().zip(&self.ids) {
            check_connection(self.server.info(id), (!peer.is_drained).then_some(&peer.connection))?;
        }
        for player in &self.players {
            let (client, model, session) =
                (&player.client, &player.model, player.model.session.as_ref());
            model.check_quiet(self.now)?;
            check_connection(
                client.info(),
                session.and_then(|session| session.connection.as_ref()),
            )?;
            require!(
                is_named(
                    client.travel_state(),
                    model.travel.strip_suffix("Home").unwrap_or(model.travel)
                ),
                "travel is in {:?}, and the model's in {}",
                client.travel_state(),
                model.travel
            );
            require!(
                client.poll_timeout().map_or(session.is_none(), |due| due > self.now),
                "the client's timer does not move forward"
            );
            let is_alike = match (client.handshake_state(), session) {
                (Some(state), Some(session)) => {
                    session.has_ended() || is_named(state, session.handshake)
                }
                (state, session) => state.is_none() && session.is_none(),
            };
            require!(
                is_alike,
                "the handshake is in {:?}, and the model's in {:?}",
                client.handshake_state(),
                session.map(|session| session.handshake)
            );
        }
        Ok(())
    }

    fn open_end(&self, (side, index, count): EndId) -> Option<&ConnectionModel> {
        let connection = match side {
            Side::Server => Some(&self.model.peers[index].connection),
            Side::Client => self.players[index]
                .model
                .session
                .as_ref()
                .filter(|_| self.players[index].connections == count)?
                .connection
                .as_ref(),
        };
        connection.filter(|connection| connection.is_open())
    }

    /// Whether every login has ended in Join or a failure, and all reliable data is acked.
    fn is_at_rest(&self) -> bool {
        let rests = |connection: &ConnectionModel| {
            !connection.is_open() || (connection.login.state == "Joined" && connection.is_idle())
        };
        let sessions = self.players.iter().filter_map(|player| player.model.session.as_ref());
        let is_waiting = self.players.iter().any(|player| player.model.next.is_some());
        let mut connections = sessions
            .map(|session| session.connection.as_ref())
            .chain(self.model.peers.iter().map(|peer| Some(&peer.connection)));
        !is_waiting && connections.all(|connection| connection.is_some_and(rests))
    }

    /// The pairs of ends whose packets have been each other's alone, and unchanged.
    pub(super) fn untouched(&self) -> impl Iterator<Item = ((EndId, &Ledger), (EndId, &Ledger))> {
        self.ledgers.iter().filter(|(_, ledger)| !ledger.is_tainted).filter_map(|(&end, ledger)| {
            let (&partner, theirs) = self.ledgers.get_key_value(&ledger.partner?)?;
            (!theirs.is_tainted && theirs.partner.is_none_or(|back| back == end))
                .then_some(((end, ledger), (partner, theirs)))
        })
    }

    pub(super) fn heal(&mut self) -> Result<(), Broken> {
        self.tell(|| "the network heals, and the applications answer".into());
        self.answers = true;
        (0..self.players.len()).for_each(|index| self.hold(index, false, false));
        self.settle()?;
        let has_rested = self.run_until(HEALING, Self::is_at_rest)?;
        let is_stuck = |end: EndId| {
            self.open_end(end).is_some_and(|connection| connection.login.state != "Joined")
        };
        require!(
            has_rested || !self.ledgers.keys().any(|&end| is_stuck(end)),
            "E3: a login has neither joined nor failed within its deadlines"
        );

        for ((receiver_id, receiver), (sender_id, sender)) in self.untouched() {
            let both_are_open =
                self.open_end(receiver_id).is_some() && self.open_end(sender_id).is_some();
            let channels: std::collections::BTreeSet<_> =
                receiver.received.iter().chain(&sender.sent).map(Kept::channel).collect();
            for channel in channels {
                let (sent, received) =
                    (reliable_on(channel, &sender.sent), reliable_on(channel, &receiver.received));
                require!(
                    sent.starts_with(&received),
                    "R2: channel {channel} got other reliable bunches than were sent"
                );
                require!(
                    !both_are_open || sent.len() == received.len(),
                    "R4: channel {channel} got {} of {} reliable bunches",
                    received.len(),
                    sent.len()
                );
            }
            require!(
                receiver
                    .received
                    .iter()
                    .all(|bunch| bunch.is_reliable() || sender.sent.contains(bunch)),
                "R8: an unreliable bunch arrived that was not sent"
            );
            require!(
                sender.delivered.iter().all(|bunch| receiver.received.contains(bunch)),
                "R4: a bunch was reported delivered, and did not arrive"
            );
        }
        Ok(())
    }

    /// The end that a step names, if it has a connection.
    pub(super) fn end_of(&self, End(side, client): End) -> Option<EndId> {
        let index = self.player(client);
        match side {
            Side::Client => Some(self.client_end(index)),
            // One that has ended will do, so that late calls are tried too.
            Side::Server => self
                .model
                .at(self.players[index].address)
                .or(self.model.peers.len().checked_sub(1))
                .map(|peer| (Side::Server, peer, 0)),
        }
    }
}
