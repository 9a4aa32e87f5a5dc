//! After the last step of a game: the network heals, all must agree, and all is closed and freed.

use std::collections::BTreeMap;
use std::time::Duration;

use uewire_proto::codec::primitive::NetGuid;
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::scenario::{Call, GameStep, Handle, Switch, Testbed};

use super::{Game, SHORTEST_WAIT};
use crate::heap::measure;
use crate::model::player::{Kind, Reach, ServerIndex};
use crate::tables::rows::travel::State;
use crate::world::playable::Playable;

/// By then every login has joined or failed, and every backlog has gone out.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

impl Game {
    /// Ends the run, and says whether any player was in a game whose delivery could be checked.
    pub(super) fn finish(&mut self) -> Checked<bool> {
        self.outside.story.tell(|| "the network heals, and the applications answer".into());
        self.model.may_time_out |= Duration::from(self.outside.env.now) > SHORTEST_WAIT;
        self.resume()?;
        self.is_answering = true;
        self.set_accepting(true);
        (0..self.guests.len()).for_each(|index| self.hold(index, false, false));
        for server in [0, 1].map(ServerIndex) {
            self.finish_map_change(server)?;
        }
        self.settle()?;
        self.leave_after_lost_closes()?;
        self.come_to_rest()?;
        let is_played = self.model.sessions.values().any(|session| session.is_playing());
        if is_played {
            self.change_one_value()?;
        }
        if is_played && self.setup.has(Switch::SmallLimits) {
            self.fill_channels()?;
        }
        let limits_rate_alone = !self.setup.has(Switch::SmallLimits) && !self.is_retuned;
        if is_played && self.setup.has(Switch::LowRate) && limits_rate_alone {
            self.flood()?;
        }
        self.close_all().map(|()| is_played)
    }

    /// A client whose unreliable close is lost can only leave. Its server goes on sending on that
    /// channel, and the protocol has no way to close it a second time.
    fn leave_after_lost_closes(&mut self) -> Checked {
        self.run_until(Duration::from_millis(100), |_| false)?;
        for index in 0..self.guests.len() {
            let session = self.model.sessions.get(&self.guests[index].address);
            if session.is_some_and(|it| it.closed_unreliably.keys().any(|id| it.sight.contains(id)))
            {
                self.client_call(index, Handle::Live, Call::Close)?;
            }
        }
        self.settle()
    }

    /// Whether each client has arrived somewhere, and no data waits to be sent or acked.
    fn is_idle(&self) -> bool {
        self.guests.iter().all(|guest| match guest.traveller.travel.state {
            State::Nowhere | State::Local => true,
            // A beacon is never welcomed, and loads no map.
            State::LoadingLocal | State::FallingBack => self.model.has_beacons,
            State::Playing | State::Connecting => {
                self.model.sessions.get(&guest.address).is_some_and(|session| {
                    let server = self.hosts[session.server.0].server.server();
                    let waiting = session.id.and_then(|id| server.info(id)).map(|it| it.send_bytes);
                    let ends = [waiting, guest.client.client().info().map(|it| it.send_bytes)];
                    session.is_playing() && ends == [Some(0); 2]
                })
            }
            _ => false,
        })
    }

    /// Lets all that is under way arrive. A paced backlog can take any time, so no fixed wait would do.
    fn come_to_rest(&mut self) -> Checked {
        // A loss shows only once two keep-alives have crossed.
        let keep_alive = self.hosts[0].server.server().config().common.timers.keep_alive;
        let quiet = if self.is_retuned { Duration::from_secs(6) } else { 3 * keep_alive };
        let deadline = self.outside.env.now + LONGEST_WAIT;
        loop {
            let (events, was_idle) = (self.events, self.is_idle());
            self.run_until(quiet, |_| false)?;
            if was_idle && self.is_idle() && self.events == events {
                break;
            } else if self.outside.env.now > deadline {
                return Err(broken!("P8", "each client to come to rest", "one that goes on"));
            }
        }
        self.model.check_at_rest()?;
        for (index, guest) in self.guests.iter().enumerate() {
            self.callee(index, Handle::Live).map_or(Ok(()), |callee| self.inspect(callee))?;
            let session = self.model.sessions.get(&guest.address);
            if let Some(session) = session.filter(|it| it.is_playing() && it.has_controller()) {
                let pawn = guest.client.pawn();
                require!(
                    "P7",
                    session.pawn().is_none_or(|it| pawn == Some(it)),
                    "its pawn",
                    "{pawn:?}"
                );
            }
        }
        Ok(())
    }

    fn forget_counts(&mut self) {
        self.model.sessions.values_mut().for_each(|session| session.view.told.clear());
    }

    fn heroes(&self, server: ServerIndex) -> Vec<NetGuid> {
        let actors = self.model.actors[server.0].iter();
        actors.filter(|(_, it)| it.kind == Kind::Hero).map(|(object, _)| object).collect()
    }

    /// On a quiet network, one change to each actor is one event for each player who has it open.
    fn change_one_value(&mut self) -> Checked {
        self.outside.story.tell(|| "each actor's Health changes".into());
        self.forget_counts();
        for server in [0, 1].map(ServerIndex) {
            for hero in self.heroes(server) {
                self.set(server, hero, "Health", (-1).into())?;
            }
        }
        let open = self.model.sessions.iter().map(|(&address, it)| {
            let open = it.view.open.keys().filter(|&object| it.sight.contains(object));
            (address, Vec::from_iter(open.copied()))
        });
        let open = Vec::from_iter(open);
        self.settle()?;
        self.come_to_rest()?;
        let sessions = open.iter().map(|(address, open)| (&self.model.sessions[address], open));
        for (session, open) in sessions.filter(|(session, _)| session.is_playing()) {
            let heroes = self.heroes(session.server).into_iter().filter(|it| open.contains(it));
            let mut told = session.view.told.clone();
            // A player who times out frees a channel, and another actor may open on that.
            told.retain(|object, _| open.contains(object));
            require_eq!(
                "P12",
                "these values:",
                BTreeMap::from_iter(heroes.map(|it| (it, 1))),
                told
            );
        }
        Ok(())
    }

    /// Shows more actors than there are channels. Each player must then have one on every channel,
    /// so no refused call and no close may have cost an index.
    fn fill_channels(&mut self) -> Checked {
        self.outside.story.tell(|| "more actors appear than there are channels".into());
        for server in [0, 1].map(ServerIndex) {
            for _ in 0..self.hosts[server.0].server.server().config().common.limits.channels {
                self.share(server, &GameStep::default(), Reach::Everyone)?;
            }
        }
        self.settle()?;
        self.come_to_rest()
    }

    /// Changes four times what the rate carries. The actors must then take turns.
    fn flood(&mut self) -> Checked {
        self.outside.story.tell(|| "a crowd changes faster than the rate".into());
        let playing = self.model.sessions.values().find(|session| session.is_playing());
        let server = playing.map(|session| session.server).unwrap_or_default();
        let mut crowd = Vec::new();
        for _ in 0..20 {
            crowd.extend(self.share(server, &GameStep::default(), Reach::Everyone)?);
        }
        self.settle()?;
        self.come_to_rest()?;
        self.forget_counts();
        for tick in 0..20 {
            let text = format!("{tick:200}");
            crowd
                .iter()
                .try_for_each(|&actor| self.set(server, actor, "Motto", text.as_str().into()))?;
            self.settle()?;
            self.run_until(Duration::from_millis(100), |_| false)?;
        }
        for session in self.model.sessions.values().filter(|it| it.server == server) {
            let told = &session.view.told;
            let turns = Vec::from_iter(crowd.iter().map(|it| told.get(it).copied().unwrap_or(0)));
            // Actors that change in the same tick have waited equally long, so they may swap places.
            // One can then have two turns between two of another's, but not three.
            let is_fair = turns.iter().all(|most| turns.iter().all(|least| *most <= 2 * least));
            require!("P14", is_fair, "the actors to take turns", "{turns:?} turns");
        }
        self.come_to_rest()
    }

    /// Ends every connection and every actor, and checks that the servers keep nothing of them.
    fn close_all(&mut self) -> Checked {
        self.outside.story.tell(|| "all is closed".into());
        for index in 0..self.guests.len() {
            self.client_call(index, Handle::Live, Call::Close)?;
        }
        // A handshake packet that is still on its way would make a new connection.
        for host in &mut self.hosts {
            host.server.set_accepting(false);
            host.server.disconnect_all();
        }
        self.settle()?;
        let has_drained = |game: &Self| game.next_timer().is_none();
        require!(
            "E4",
            self.run_until(LONGEST_WAIT, has_drained)?,
            "every connection to drain",
            "one that goes on"
        );
        self.jump(self.hosts[0].server.server().config().common.timers.cookie_life * 2)?;

        // A server keeps the latest value in its working space, so that is made a small one.
        self.outside.story.tell(|| "each server frees its actors".into());
        for server in [0, 1].map(ServerIndex) {
            let hero = self.share(server, &GameStep::default(), Reach::Everyone)?;
            hero.map_or(Ok(()), |hero| self.set(server, hero, "Health", 1.into()))?;
        }
        self.settle()?;
        for (host, actors) in self.hosts.iter_mut().zip(&self.model.actors) {
            for (object, actor) in actors.iter() {
                require_eq!(
                    "P14",
                    "{object} to be left:",
                    actor.is_alive,
                    host.server.destroy(object).is_ok()
                );
            }
            // A copy has all that is kept, and none of the spare capacity. Each connection leaves a slot.
            let heap = measure(|| host.server.clone()).1 - self.baseline_bytes;
            let most = 64 + 32 * self.model.sessions.len() as i64;
            require!(
                "heap",
                heap <= most,
                "a server at rest to keep {most} bytes at most",
                "{heap}"
            );
        }
        Ok(())
    }
}
