//! Moving datagrams and time to the endpoints and their models.

use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::{Context, Side};

use super::ledger::Origin;
use super::story::describe;
use super::{EndId, World};
use crate::model::one_spelling;
use uewire_sim::report::{Checked, require, require_eq};
use uewire_sim::wire::Flight;
use uewire_sim::{Network, Transit};

/// More datagrams than this at one moment are two ends answering each other without end.
const MOST_AT_ONCE: usize = 100_000;

impl World {
    /// A datagram to or from the address `client`, sent now. `origin` is `None` unless it is a
    /// data packet that no one has tampered with.
    pub(super) fn flight(
        &self,
        sender: Side,
        client: SocketAddr,
        bytes: Vec<u8>,
        origin: Option<Origin>,
    ) -> Flight<Origin> {
        Flight { transit: Transit::new(self.env.now, sender, client, bytes), origin }
    }

    pub(super) fn deliver(&mut self, mut flight: Flight<Origin>) -> Checked {
        // The monitors go by when a datagram arrives.
        flight.transit.time = self.env.now;
        let Transit { sender, client, bytes, .. } = &flight.transit;
        let cx = Context::new(self.profile, *sender);
        self.story.tell(|| format!("    {sender} {}, client at {client}", describe(bytes, &cx)));
        match sender {
            Side::Client => self.deliver_to_server(&flight)?,
            Side::Server => self.deliver_to_clients(&flight)?,
        }
        self.settle()
    }

    fn deliver_to_server(&mut self, flight: &Flight<Origin>) -> Checked {
        self.monitors.show_server(&flight.transit)?;
        let now = self.env.now;
        let was_stranger = self.model.at(flight.transit.client).is_none();
        let old_heap = self.server.bytes();
        if let Some(serial) =
            self.model.receive(flight.transit.client, &flight.transit.bytes, &mut self.env)?
        {
            let cookie = self.model.peers[&serial].connection.cookie;
            self.ledgers.note_accepted((EndId::Server(serial), cookie), flight.origin);
        }
        self.server.with(|server| {
            server.handle_datagram(now, flight.transit.client, &flight.transit.bytes)
        });

        match self
            .model
            .at(flight.transit.client)
            .map(|serial| self.model.peers[&serial].connection.cookie)
        {
            None if was_stranger => {
                require_eq!("H5", "the heap to stay", old_heap, self.server.bytes())
            }
            Some(cookie) if self.model.is_latest(cookie) && self.cookies[0] != cookie => {
                self.cookies = [cookie, self.cookies[0]];
            }
            _ => {}
        }
        Ok(())
    }

    fn deliver_to_clients(&mut self, flight: &Flight<Origin>) -> Checked {
        let now = self.env.now;
        for (index, player) in self.players.iter_mut().enumerate() {
            if one_spelling(player.address) != one_spelling(flight.transit.client) {
                continue;
            }
            self.monitors.show_client(index, &flight.transit)?;
            let end = EndId::Client(index, player.model.serial);
            let cookie = player.model.connection().map(|connection| connection.cookie);
            if player.model.receive(Network::SERVER, &flight.transit.bytes, &mut self.env) {
                self.ledgers.note_accepted((end, cookie.unwrap_or_default()), flight.origin);
            }
            player
                .client
                .with(|client| client.handle_datagram(now, Network::SERVER, &flight.transit.bytes));
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, exchanges: usize) -> Checked {
        for _ in 0..exchanges {
            self.wire.take_all().try_for_each(|flight| self.deliver(flight))?;
        }
        Ok(())
    }

    pub(super) fn tick(&mut self, now: Instant) -> Checked {
        // An endpoint arms its timers when it is asked for a datagram, so that must precede a sleep.
        if std::mem::take(&mut self.pause.datagrams) {
            self.settle()?;
        }
        self.env.now = now;
        self.server.with(|server| server.handle_timeout(now));
        self.model.tick(&mut self.env);
        for player in &mut self.players {
            player.client.with(|client| client.handle_timeout(now));
            player.model.tick(&mut self.env);
        }
        self.settle()
    }

    /// Runs on a faultless network until `is_done`, for at most `limit`, and says whether it is.
    pub(super) fn run_until(
        &mut self,
        limit: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Checked<bool> {
        let end = self.env.now + limit;
        loop {
            let mut count = 0;
            while let Some(flight) = self.wire.take(0) {
                count += 1;
                require!(
                    "E8",
                    count < MOST_AT_ONCE,
                    "a pause",
                    "ends that answer each other for ever"
                );
                self.deliver(flight)?;
            }
            if is_done(self) || self.env.now >= end {
                return Ok(is_done(self));
            }
            let clients = self.players.iter().map(|player| player.client.poll_timeout());
            let timers = clients.chain([self.server.poll_timeout()]).flatten();
            self.tick(timers.fold(end, Instant::min))?;
        }
    }
}
