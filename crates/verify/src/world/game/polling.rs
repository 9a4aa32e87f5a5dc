//! The events and the datagrams of a game, each shown to its judges.

use uewire_proto::codec::actor::Layout;
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::player::{ClientPlayerEvent, ServerPlayerEvent};
use uewire_proto::{ClientEvent, ServerEvent};
use uewire_sim::Transit;
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::scenario::{Call, Handle};
use uewire_sim::wire::Flight;

use super::{Game, Guest, SERVERS};
use crate::differential::{same_actor_bunch, same_datagram};
use crate::model::player::{BOUND, Kind, ServerIndex};
use crate::tables::Machine;
use crate::world::checks::{announced, check_state, check_timer, decode_sent};
use crate::world::ledger::{EndId, Origin};
use crate::world::playable::MOST_ROUNDS;
use crate::world::story;
use crate::world::surroundings::Surroundings;

/// Has the reference codec read a datagram with bunches, and each whole one of an actor in it.
fn compare_codecs(bytes: &[u8], cx: &Context) -> Checked {
    let Datagram::Packet(packet) = decode_sent(bytes, cx)? else { return Ok(()) };
    if packet.records.bunch_count() > 0 {
        same_datagram(bytes, cx);
    }
    for bunch in packet.bunches().filter(|it| it.channel.0 >= 3 && it.partial.is_none()) {
        let mut layout = Layout::default();
        (layout.exports, layout.open) = (bunch.exports, bunch.open);
        same_actor_bunch(&bunch.payload, layout, cx);
    }
    Ok(())
}

impl Game {
    /// Takes all that the pause does not hold back, and answers what is asked.
    pub(super) fn poll_all(&mut self) -> Checked {
        for _ in 0..MOST_ROUNDS {
            let events = self.events;
            // A server's events rest on what its clients have been told, so those come first.
            (0..self.guests.len()).try_for_each(|index| self.poll_guest(index))?;
            [0, 1].into_iter().try_for_each(|index| self.poll_host(ServerIndex(index)))?;
            let has_answered = self.is_answering && !self.pause.events && self.answer_all()?;
            if !has_answered && self.events == events {
                return self.check_timers();
            }
        }
        Err(broken!("T7", "an end to the questions", "applications that are asked for ever"))
    }

    fn check_timers(&self) -> Checked {
        if self.pause.events || self.pause.datagrams {
            return Ok(());
        }
        let now = self.outside.env.now;
        for Guest { client, traveller, .. } in &self.guests {
            check_timer(client.poll_timeout(), traveller.server.is_some(), now)?;
        }
        let mut servers = self.hosts.iter().map(|host| &host.server);
        servers
            .try_for_each(|it| check_timer(it.poll_timeout(), it.server().connections() > 0, now))
    }

    fn poll_guest(&mut self, index: usize) -> Checked {
        let now = self.outside.env.now;
        self.take_client_events(index)?;
        while !self.pause.datagrams {
            let client = &mut self.guests[index].client;
            let due = client.poll_timeout();
            let path = announced(due, now, client.poll_transmit(now, &mut self.outside.datagram))?;
            let Some(path) = path else { break };
            // The datagram may be the first of the next connection, which has another port.
            if client.client().info().is_none() {
                self.take_client_events(index)?;
            }
            let Guest { address, traveller, .. } = &self.guests[index];
            require_eq!("P8", "a datagram to", traveller.server, Some(path.remote));
            let mut transit =
                Transit::new(now, Side::Client, *address, self.outside.datagram.clone());
            transit.server = path.remote;
            self.guests[index].monitor.show(&transit, transit.client)?;
            self.launch(transit)?;
        }
        self.take_client_events(index)
    }

    /// Polls one event of a client, and does what its application does at once.
    fn take_client_event(&mut self, index: usize) -> Checked<bool> {
        let Guest { client, address, traveller, asked, .. } = &mut self.guests[index];
        let Surroundings { env, story, .. } = &mut self.outside;
        let Some(event) = announced(client.poll_timeout(), env.now, client.poll_event())? else {
            return Ok(false);
        };
        self.events += 1;
        story.tell(|| format!("      client {index}: {}", story::of_client(&event)));
        self.model.take_client_event(*address, &event, client.package_map(), env)?;
        let session = self.model.sessions.entry(*address).or_default();
        traveller.take(&event, session, env)?;
        match event {
            ClientPlayerEvent::ActorOpened { actor, .. }
                if self.model.actors[session.server.0][actor.id].kind == Kind::Unknown =>
            {
                require_eq!("P4", "set_bound to give", Ok(()), client.set_bound(actor.id, BOUND));
            }
            ClientPlayerEvent::Rpc { actor, .. } => {
                let address = *address;
                self.react(Side::Client, address, actor)?;
            }
            ClientPlayerEvent::Connection(ClientEvent::Bunch(bunch)) => client.recycle(bunch),
            ClientPlayerEvent::Connection(ClientEvent::Drained { .. }) => {
                address.set_port(address.port() + 1);
            }
            ClientPlayerEvent::Connection(event) => {
                asked.note(&event);
                // The default map is then loaded before an order that waits has taken effect.
                if self.is_answering && matches!(event, ClientEvent::LoadMap { .. }) {
                    if self.guests[index].loads_when_full {
                        self.fill_client_buffer(index);
                    }
                    self.client_call(index, Handle::Live, Call::MapLoaded)?;
                }
            }
            _ => {}
        }
        Ok(true)
    }

    fn take_client_events(&mut self, index: usize) -> Checked {
        // An application that had not heard of the end of a connection could not change its port.
        if self.pause.events && self.guests[index].client.client().info().is_some() {
            return Ok(());
        }
        let events = self.events;
        while self.take_client_event(index)? {}
        let Guest { client, address, traveller, .. } = &mut self.guests[index];
        let env = &mut self.outside.env;
        traveller.check_moment(env)?;
        let state = traveller.travel.state.name().trim_end_matches("Home");
        check_state("T1", state, client.client().travel_state())?;

        let view = &self.model.session(*address).view;
        require_eq!("P1", "the controller", view.controller, client.controller());
        let pawn = client.pawn();
        require!(
            "P7",
            pawn.is_none() || pawn == view.pawn,
            "the pawn that it took last",
            "{pawn:?}"
        );
        if self.events == events { Ok(()) } else { view.check_moment() }
    }

    fn poll_host(&mut self, index: ServerIndex) -> Checked {
        let now = self.outside.env.now;
        self.take_server_events(index)?;
        while !self.pause.datagrams {
            let server = &mut self.hosts[index.0].server;
            let due = server.poll_timeout();
            let path = announced(due, now, server.poll_transmit(now, &mut self.outside.datagram))?;
            let Some(path) = path else { break };
            let mut transit =
                Transit::new(now, Side::Server, path.remote, self.outside.datagram.clone());
            transit.server = SERVERS[index.0];
            self.hosts[index.0].monitor.show(&transit, transit.client)?;
            self.launch(transit)?;
        }
        self.take_server_events(index)
    }

    fn take_server_events(&mut self, index: ServerIndex) -> Checked {
        while !self.pause.events {
            let server = &mut self.hosts[index.0].server;
            let Surroundings { env, story, .. } = &mut self.outside;
            let Some((id, event)) = announced(server.poll_timeout(), env.now, server.poll_event())?
            else {
                break;
            };
            self.events += 1;
            story.tell(|| format!("      server {}, {id}: {}", index.0, story::of_server(&event)));
            self.model.take_server_event((index, id), &event, server.player_state(id), env)?;
            match (event, self.model.address_of(index, id)) {
                (ServerPlayerEvent::Connection(ServerEvent::Bunch(bunch)), _) => {
                    server.recycle(bunch)
                }
                (ServerPlayerEvent::Rpc { actor, .. }, Some(address)) => {
                    self.react(Side::Server, address, actor.object())?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn launch(&mut self, transit: Transit) -> Checked {
        compare_codecs(&transit.bytes, &Context::new(self.profile(), transit.sender))?;
        // Any origin will do to tell a datagram from one that a step has corrupted.
        let origin = Some((EndId::Server(Default::default()), Default::default()));
        self.outside.wire.launch(transit.time, Flight { transit, origin });
        Ok(())
    }

    /// Has a datagram arrive. One that is corrupted fails its UDP checksum.
    pub(super) fn receive(&mut self, Flight { mut transit, origin }: Flight<Origin>) -> Checked {
        if origin.is_none() {
            return Ok(());
        }
        let now = self.outside.env.now;
        transit.time = now;
        let Transit { sender, client, server, ref bytes, .. } = transit;
        let words = || story::describe(bytes, &Context::new(self.setup.profile, sender));
        self.outside.story.tell(|| format!("    {sender} {}, client at {client}", words()));
        if sender == Side::Server {
            for guest in self.guests.iter_mut().filter(|guest| guest.address == client) {
                guest.monitor.show(&transit, client)?;
                guest.client.handle_datagram(now, server, bytes);
            }
        } else if let Some(index) = SERVERS.iter().position(|&address| address == server) {
            self.hosts[index].monitor.show(&transit, client)?;
            self.hosts[index].server.handle_datagram(now, client, bytes);
        }
        Ok(())
    }
}
