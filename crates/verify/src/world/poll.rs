//! Taking events and datagrams from the endpoints, and showing each to its model.

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::{ClientEvent, ConnectionId, Instant, ServerEvent, WholeBunch};

use super::{EndId, Pause, Player, World};
use crate::model::Event;
use uewire_sim::Network;
use uewire_sim::report::{Checked, broken, require, require_eq};

/// No login asks its application more often than this with no datagram between.
const MOST_ROUNDS: usize = 16;
/// What a recycled bunch adds to the spare buffers beside its own buffer.
const SPARE_ENTRY_BYTES: usize = 64;

/// A bunch to recycle, full of ones that must not show in a later bunch.
fn soiled(bytes: usize) -> WholeBunch {
    WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::from_vec(vec![0xff; bytes]))
}

/// The size of the buffer that the application hands back for this event, if any.
fn recycled_bytes(event: &Event) -> Option<usize> {
    let Event::Bunch(bunch) = event else { return None };
    (bunch.bytes() > 0).then(|| (bunch.bytes() + 9).next_power_of_two())
}

/// Checks that an application that slept until `due` would not have missed what a poll then gave.
fn announced<T>(due: Option<Instant>, now: Instant, polled: Option<T>) -> Checked<Option<T>> {
    let is_announced = polled.is_none() || due.is_some_and(|due| due <= now);
    require!("poll_timeout", is_announced, "now, since there is something to poll", "{due:?}");
    Ok(polled)
}

fn decode_sent<'a>(bytes: &'a [u8], cx: &Context) -> Checked<Datagram<'a>> {
    let len = bytes.len();
    let most = cx.profile.max_packet();
    require!("L9", len <= most, "a datagram of {most} bytes at most", "{len}");
    Datagram::decode(bytes, cx).map_err(|error| broken!("E7", "a datagram that decodes", "{error}"))
}

impl World {
    /// Ends a pause.
    pub(super) fn resume(&mut self) -> Checked {
        let Pause { events, datagrams, .. } = std::mem::take(&mut self.pause);
        if events || datagrams { self.settle() } else { Ok(()) }
    }

    /// Takes all that the endpoints have to tell and to send, checks the invariants, and answers.
    pub(super) fn settle(&mut self) -> Checked {
        for _ in 0..MOST_ROUNDS {
            let is_all_polled = !self.pause.events && !self.pause.datagrams;
            if !self.server.is_settled {
                self.poll_server()?;
                self.check_server(is_all_polled)?;
                self.server.is_settled = is_all_polled;
            }
            for index in 0..self.players.len() {
                if !self.players[index].client.is_settled {
                    self.poll_client(index)?;
                    self.players[index].check(is_all_polled, self.env.now)?;
                    self.players[index].client.is_settled = is_all_polled;
                }
            }
            if self.pause.events || !self.is_answering || !self.answer_all()? {
                return Ok(());
            }
        }
        Err(broken!("T7", "an end to the questions", "applications that are asked for ever"))
    }

    /// Hands each endpoint 1 MiB in empty buffers of 64 KiB, if the setup says so.
    pub(super) fn recycle_large_buffers(&mut self) {
        const BYTES: usize = 64 << 10;
        let large = || {
            WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::from_vec(Vec::with_capacity(BYTES)))
        };
        for _ in 0..if self.recycles_large_buffers { 16 } else { 0 } {
            self.server.with(|server| server.recycle(large()));
            self.server.spare_bytes += BYTES + SPARE_ENTRY_BYTES;
            for Player { client, .. } in &mut self.players {
                client.with(|client| client.recycle(large()));
                client.spare_bytes += BYTES + SPARE_ENTRY_BYTES;
            }
        }
    }

    fn poll_server(&mut self) -> Checked {
        self.take_server_events()?;
        if self.pause.datagrams {
            return Ok(());
        }
        let now = self.env.now;
        let cx = Context::new(self.profile, Side::Server);
        while let Some(path) = announced(
            self.server.poll_timeout(),
            now,
            self.server.with(|server| server.poll_transmit(now, &mut self.datagram)),
        )? {
            let bytes = self.datagram.clone();
            let address = path.remote;
            let origin = match decode_sent(&bytes, &cx)? {
                Datagram::Handshake(packet) => {
                    self.model.check_reply(address, &packet, bytes.len(), now)?;
                    None
                }
                datagram => {
                    let serial = self.model.at(address);
                    let peer = serial.and_then(|serial| self.model.peers.get_mut(&serial));
                    let peer = peer.ok_or_else(|| broken!("E1", "silence", "data to {address}"))?;
                    require_eq!("H12", "data to", peer.address, address);
                    peer.connection.check_sent(&datagram, bytes.len(), &mut self.env)?;
                    serial.map(|serial| (EndId::Server(serial), peer.connection.cookie))
                }
            };
            let flight = self.flight(Side::Server, address, bytes, origin);
            self.monitors.show_server(&flight.transit)?;
            self.wire.launch(now, flight);
        }
        self.model.check_quiet(&mut self.env)?;
        self.take_server_events()
    }

    fn take_server_events(&mut self) -> Checked {
        if self.pause.events {
            return Ok(());
        }
        self.server
            .note_events(self.model.peers.values().map(|it| it.connection.expected.len()).sum());
        self.server.note_connections(self.model.peers.len());
        while let Some((id, event)) = announced(
            self.server.poll_timeout(),
            self.env.now,
            self.server.with(|server| server.poll_event()),
        )? {
            self.take_server_event(id, event)?;
        }
        self.model.peers.values().try_for_each(|peer| peer.connection.expected.check_empty())
    }

    fn take_server_event(&mut self, id: ConnectionId, polled: ServerEvent) -> Checked {
        if let ServerEvent::Writable | ServerEvent::Expired { .. } = polled {
            let peer = self.model.peers.values_mut().find(|peer| peer.id == Some(id));
            let peer = peer.ok_or_else(|| broken!("E1", "no such connection", "{polled:?}"))?;
            return match polled {
                ServerEvent::Expired { bunches, .. } => peer.connection.check_expired(bunches),
                _ => peer.connection.check_writable(),
            };
        }
        let event = Event::from(&polled);
        self.story.tell(|| format!("      server, {id}: {event:?}"));
        let recycled = recycled_bytes(&event);
        self.server.spare_bytes += recycled.map_or(0, |bytes| bytes + SPARE_ENTRY_BYTES);
        self.server.with(|server| {
            drop(polled);
            recycled.into_iter().for_each(|bytes| server.recycle(soiled(bytes)));
        });

        // Connections announce themselves in the order in which they were made.
        let known = self.model.find(|peer| peer.id == Some(id));
        let serial = known.or_else(|| self.model.find(|peer| peer.id.is_none()));
        let Some((serial, peer)) = serial.and_then(|it| Some((it, self.model.peers.get_mut(&it)?)))
        else {
            let rule = if matches!(event, Event::Connected(_)) { "H4" } else { "E1" };
            return Err(broken!(rule, "no such connection", "{event:?}"));
        };
        peer.id = Some(id);
        peer.connection.expected.cross_off(&event)?;
        self.ledgers.note_event(EndId::Server(serial), &event);
        if let Event::Drained { .. } = event {
            self.server.spare_bytes += peer.connection.memory().spare_bytes;
            self.model.peers.remove(&serial);
            self.gone = Some(id);
        }
        Ok(())
    }

    fn poll_client(&mut self, index: usize) -> Checked {
        self.take_client_events(index)?;
        let Player { model, .. } = &mut self.players[index];
        // The model cannot tell which datagrams are a new session's until one has shown its ids.
        if self.pause.datagrams && model.session.as_ref().is_none_or(|session| session.has_sent) {
            return Ok(());
        }
        if model.expected.is_empty() {
            model.poll(&mut self.env);
        }
        let now = self.env.now;
        let cx = Context::new(self.profile, Side::Client);
        loop {
            let Player { client, model, address, .. } = &mut self.players[index];
            let due = client.poll_timeout();
            let polled = client.with(|client| client.poll_transmit(now, &mut self.datagram));
            let Some(path) = announced(due, now, polled)? else { break };
            let bytes = self.datagram.clone();
            let datagram = decode_sent(&bytes, &cx)?;
            model.check_sent(path.remote, &datagram, bytes.len(), &mut self.env)?;
            let connection =
                model.connection().filter(|_| !matches!(datagram, Datagram::Handshake(_)));
            let origin = connection.map(|it| (EndId::Client(index, model.serial), it.cookie));
            drop(datagram);
            // There is no other server, so what goes elsewhere is lost.
            if path.remote == Network::SERVER {
                let address = *address;
                let flight = self.flight(Side::Client, address, bytes, origin);
                self.monitors.show_client(index, &flight.transit)?;
                self.wire.launch(now, flight);
            }
        }
        self.players[index].model.check_quiet(&mut self.env)?;
        self.take_client_events(index)
    }

    fn take_client_events(&mut self, index: usize) -> Checked {
        if self.pause.events {
            return Ok(());
        }
        let Player { client, model, .. } = &mut self.players[index];
        model.poll(&mut self.env);
        client.note_events(model.expected.len());
        loop {
            let Player { client, model, .. } = &mut self.players[index];
            let due = client.poll_timeout();
            match announced(due, self.env.now, client.with(|client| client.poll_event()))? {
                Some(event) => self.take_client_event(index, event)?,
                None => return model.expected.check_empty(),
            }
        }
    }

    fn take_client_event(&mut self, index: usize, polled: ClientEvent) -> Checked {
        if let ClientEvent::Writable | ClientEvent::Expired { .. } = polled {
            let connection = self.players[index].model.connection_mut();
            let connection =
                connection.ok_or_else(|| broken!("E1", "no connection", "{polled:?}"))?;
            return match polled {
                ClientEvent::Expired { bunches, .. } => connection.check_expired(bunches),
                _ => connection.check_writable(),
            };
        }
        let event = Event::from(&polled);
        self.story.tell(|| format!("      client {index}: {event:?}"));
        let Player { client, model, asked, polled_session, .. } = &mut self.players[index];
        self.ledgers.note_event(EndId::Client(index, *polled_session), &event);
        match polled {
            ClientEvent::Resolve { id, .. } => asked.host = id,
            ClientEvent::NeedKey { id, .. } | ClientEvent::Challenge { id, .. } => asked.login = id,
            ClientEvent::LoadMap { id, .. } => {
                asked.earlier_map = std::mem::replace(&mut asked.map, id)
            }
            ClientEvent::Joined => self.has_joined = true,
            ClientEvent::Drained { .. } => polled_session.0 += 1,
            _ => {}
        }
        let recycled = recycled_bytes(&event);
        client.spare_bytes += recycled.map_or(0, |bytes| bytes + SPARE_ENTRY_BYTES);
        client.with(|client| {
            drop(polled);
            recycled.into_iter().for_each(|bytes| client.recycle(soiled(bytes)));
        });
        model.expected.cross_off(&event)
    }
}
