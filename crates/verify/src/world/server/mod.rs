//! The server of a run beside its model: datagrams and time go in, and events and datagrams come out.

mod calls;

use std::collections::VecDeque;
use std::net::SocketAddr;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::Ticket;
use uewire_proto::codec::{Context, Datagram, Ids, Side};
use uewire_proto::{
    ConfigError, ConnectionId, InsecureRng, Instant, Server, ServerConfig, ServerEvent,
};
use uewire_sim::report::{Checked, broken, require, require_eq};
use uewire_sim::scenario::{Overheard, Pause};
use uewire_sim::wire::Flight;

use super::allowance::{self, SharedAllowance};
use super::checks::{announced, check_connection, check_timer, decode_sent};
use super::ledger::{EndId, Origin};
use super::monitor::EndMonitor;
use super::surroundings::Surroundings;
use crate::heap::Metered;
use crate::model::{ConnectionModel, Event, Serial, ServerModel};

/// How many ids of connections that have drained are remembered.
const ENDED_IDS: usize = 64;

pub(super) struct ServerEnd {
    endpoint: Metered<Server>,
    model: ServerModel,
    monitor: EndMonitor,
    allowance: SharedAllowance,
    peak_connections: usize,
    /// The ids of the connections that have drained, the latest first.
    ended: VecDeque<ConnectionId>,
    /// The cookies of the two latest connections, the latest first.
    cookies: [Cookie; 2],
    map_changes: usize,
}

impl ServerEnd {
    pub fn new(
        config: ServerConfig,
        now: Instant,
        rng: &mut InsecureRng,
    ) -> Result<Self, ConfigError> {
        let model = ServerModel::new(&config, "Map0", now);
        let monitor = EndMonitor::new(config.common.profile, Side::Server);
        let mut endpoint = Metered::new(Server::new(config, now, rng)?);
        endpoint.with(|server| server.set_map(&model.map));
        Ok(Self {
            endpoint,
            model,
            monitor,
            allowance: SharedAllowance::default(),
            peak_connections: 0,
            ended: VecDeque::new(),
            cookies: Default::default(),
            map_changes: 0,
        })
    }

    pub fn model(&self) -> &ServerModel {
        &self.model
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.endpoint.poll_timeout()
    }

    /// The connection at an address, or else the latest that there has been.
    pub fn serial_for(&self, address: SocketAddr) -> Option<Serial> {
        self.model.at(address).or_else(|| self.model.next_serial.0.checked_sub(1).map(Serial))
    }

    pub fn connection(&self, serial: Serial) -> Option<&ConnectionModel> {
        self.model.peers.get(&serial).map(|peer| &peer.connection)
    }

    /// The ticket that a challenge to this address would have.
    pub fn ticket_for(&mut self, address: SocketAddr, now: Instant) -> Option<Ticket> {
        self.model.cookies.ticket_for(address, now)
    }

    pub fn overheard(&self, client_id: u8, cookie_age: usize) -> Overheard {
        Overheard {
            ticket: self.model.cookies.recent(cookie_age),
            cookie: self.cookies[0],
            earlier_cookie: (self.model.next_serial.0 >= 2).then_some(self.cookies[1]),
            ids: Ids::wrapping(self.model.session, client_id),
        }
    }

    pub fn receive(&mut self, flight: &Flight<Origin>, outside: &mut Surroundings) -> Checked {
        let (from, bytes) = (flight.transit.client, &flight.transit.bytes);
        self.monitor.show(&flight.transit, from)?;
        let was_stranger = self.model.at(from).is_none();
        let old_heap = self.endpoint.bytes();
        if let Some(serial) = self.model.receive(from, bytes, &mut outside.env)? {
            let cookie = self.model.peers[&serial].connection.cookie;
            outside.ledgers.note_accepted((EndId::Server(serial), cookie), flight.origin);
        }
        self.endpoint.with(|server| server.handle_datagram(outside.env.now, from, bytes));

        match self.model.at(from).map(|serial| self.model.peers[&serial].connection.cookie) {
            None if was_stranger => {
                require_eq!("H5", "the heap to stay", old_heap, self.endpoint.bytes())
            }
            Some(cookie) if self.model.is_latest(cookie) && self.cookies[0] != cookie => {
                self.cookies = [cookie, self.cookies[0]];
            }
            _ => {}
        }
        Ok(())
    }

    pub fn tick(&mut self, outside: &mut Surroundings) {
        self.endpoint.with(|server| server.handle_timeout(outside.env.now));
        self.model.tick(&mut outside.env);
    }

    pub fn recycle_large_buffers(&mut self) {
        let buffers = self.allowance.large_buffers();
        self.endpoint.with(|server| buffers.for_each(|buffer| server.recycle(buffer)));
    }

    /// Takes all that the pause does not hold back, and checks the invariants.
    pub fn settle(&mut self, pause: Pause, outside: &mut Surroundings) -> Checked {
        if self.endpoint.is_settled {
            return Ok(());
        }
        self.take_events(pause, outside)?;
        if !pause.datagrams {
            self.take_datagrams(outside)?;
            self.take_events(pause, outside)?;
        }
        self.endpoint.is_settled = !pause.events && !pause.datagrams;
        self.check(outside.env.now)?;
        self.check_heap()
    }

    fn take_datagrams(&mut self, outside: &mut Surroundings) -> Checked {
        let now = outside.env.now;
        let cx = Context::new(self.endpoint.config().common.profile, Side::Server);
        while let Some(path) = announced(
            self.endpoint.poll_timeout(),
            now,
            self.endpoint.with(|server| server.poll_transmit(now, &mut outside.datagram)),
        )? {
            let (address, len) = (path.remote, outside.datagram.len());
            let origin = match decode_sent(&outside.datagram, &cx)? {
                Datagram::Handshake(packet) => {
                    self.model.check_reply(address, &packet, len, now)?;
                    None
                }
                datagram => {
                    let serial = self.model.at(address);
                    let peer = serial.and_then(|serial| self.model.peers.get_mut(&serial));
                    let peer = peer.ok_or_else(|| broken!("E1", "silence", "data to {address}"))?;
                    require_eq!("H12", "data to", peer.address, address);
                    peer.connection.check_sent(&datagram, len, &mut outside.env)?;
                    serial.map(|serial| (EndId::Server(serial), peer.connection.cookie))
                }
            };
            self.monitor.show(&outside.launch(Side::Server, address, origin), address)?;
        }
        self.model.check_quiet(&mut outside.env)
    }

    fn unpolled_events(&self) -> usize {
        self.model.peers.values().map(|peer| peer.connection.expected.len()).sum()
    }

    fn take_events(&mut self, pause: Pause, outside: &mut Surroundings) -> Checked {
        self.allowance.note_events(self.unpolled_events());
        self.peak_connections = self.peak_connections.max(self.model.peers.len());
        if pause.events {
            return Ok(());
        }
        while let Some((id, event)) = announced(
            self.endpoint.poll_timeout(),
            outside.env.now,
            self.endpoint.with(|server| server.poll_event()),
        )? {
            self.take_event(id, event, outside)?;
        }
        self.model.peers.values().try_for_each(|peer| peer.connection.expected.check_empty())
    }

    fn take_event(
        &mut self,
        id: ConnectionId,
        polled: ServerEvent,
        outside: &mut Surroundings,
    ) -> Checked {
        let event = Event::from(&polled);
        if !event.is_advice() {
            outside.story.tell(|| format!("      server, {id}: {event:?}"));
        }
        self.endpoint.with(|server| {
            drop(polled);
            self.allowance.bunch_for(&event).into_iter().for_each(|bunch| server.recycle(bunch));
        });

        require!("E1", !self.ended.contains(&id), "an id that has not ended", "{id}: {event:?}");
        // Connections announce themselves in the order in which they were made.
        let known = self.model.find(|peer| peer.id == Some(id));
        let serial = known.or_else(|| self.model.find(|peer| peer.id.is_none()));
        let Some((serial, peer)) = serial.and_then(|it| Some((it, self.model.peers.get_mut(&it)?)))
        else {
            let rule = if matches!(event, Event::Connected(_)) { "H4" } else { "E1" };
            return Err(broken!(rule, "no such connection", "{event:?}"));
        };
        peer.id = Some(id);
        if event.is_advice() {
            return peer.connection.check_advice(&event, &mut outside.env);
        }
        peer.connection.expected.cross_off(&event)?;
        outside.ledgers.note_event(EndId::Server(serial), &event);
        if let Event::Drained { .. } = event {
            self.allowance.spare_bytes += peer.connection.memory().spare_bytes;
            self.model.peers.remove(&serial);
            self.ended.push_front(id);
            self.ended.truncate(ENDED_IDS);
        }
        Ok(())
    }

    fn check(&self, now: Instant) -> Checked {
        let Self { endpoint: server, model, .. } = self;
        let live = model.peers.values().filter(|peer| !peer.connection.is_drained()).count();
        require_eq!("H4", "connections:", live, server.connections());
        for peer in model.peers.values() {
            let Some(id) = peer.id else { continue };
            let info = server.info(id);
            check_connection(Some(&peer.connection), info.as_ref(), server.connection_drops(id))?;
            if let Some(info) = info {
                require_eq!("H12", "the address", peer.address, info.path.remote);
                peer.connection.check_wakes_in_time(server.poll_timeout(), now)?;
            }
        }
        if server.is_settled {
            check_timer(server.poll_timeout(), live > 0, now)?;
            model.peers.values().try_for_each(|peer| peer.connection.check_nothing_untold())?;
        }
        Ok(())
    }

    fn check_heap(&mut self) -> Checked {
        let limits = &self.model.config.common.limits;
        let uses = self.model.peers.values().map(|peer| peer.connection.memory());
        let most = 512 * self.model.ended_cookies()
            + uses.clone().map(|used| allowance::of_connection(used, limits)).sum::<usize>()
            + self.allowance.bytes(self.unpolled_events(), uses.map(|used| used.spare_bytes).sum());
        let heap = self.endpoint.bytes();
        require!("heap", heap <= most, "the server to hold {most} bytes at most", "{heap}");
        Ok(())
    }

    /// Checks that all is freed, now that every connection has drained and every cookie has expired.
    pub fn check_heap_is_freed(&self) -> Checked {
        // The server keeps a slot for each connection that it has had at once, and its maps' names.
        let most = 32 * (self.peak_connections + 1) + 32;
        let heap = self.endpoint.bytes();
        require!("heap", heap <= most, "a server at rest to keep {most} bytes at most", "{heap}");
        require_eq!("heap", "connections that count for", 0, self.endpoint.memory_bytes());
        Ok(())
    }
}
