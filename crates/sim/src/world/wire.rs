//! Moving datagrams and time to the endpoints and their models.

use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::{Context, Side};

use super::ledger::Origin;
use super::story::describe;
use super::{EndId, World};
use crate::Network;
use crate::model::one_spelling;
use crate::report::{Checked, require, require_eq};

/// More datagrams than this at one moment are two ends answering each other without end.
const MOST_AT_ONCE: usize = 100_000;
/// Past this many datagrams on their way, the oldest is lost.
const MOST_ON_WIRE: usize = 20_000;
/// How many datagrams can be duplicated.
const HISTORY: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Flight {
    pub sender: Side,
    /// The client's address.
    pub address: SocketAddr,
    pub bytes: Vec<u8>,
    /// `None` unless it is a data packet that no one has tampered with.
    pub origin: Option<Origin>,
}

impl World {
    pub(super) fn launch(&mut self, flight: Flight) {
        if self.history.len() < HISTORY {
            self.history.push(flight.clone());
        }
        if self.wire.len() == MOST_ON_WIRE {
            self.wire.pop_front();
        }
        self.wire.push_back(flight);
    }

    /// The place on the wire that a step's number picks.
    fn picked(&self, pick: u8) -> usize {
        usize::from(pick) % self.wire.len().max(1)
    }

    pub(super) fn deliver_picked(&mut self, pick: u8) -> Checked {
        self.wire.remove(self.picked(pick)).map_or(Ok(()), |flight| self.deliver(&flight))
    }

    pub(super) fn lose(&mut self, pick: u8) {
        self.wire.remove(self.picked(pick));
    }

    pub(super) fn swap(&mut self, pick: u8) {
        let place = self.picked(pick);
        if place + 1 < self.wire.len() {
            self.wire.swap(place, place + 1);
        }
    }

    pub(super) fn corrupt(&mut self, pick: u8, bit: u16) {
        if let Some(flight) = self.wire.get_mut(self.picked(pick)) {
            let bit = usize::from(bit) % (flight.bytes.len() * 8);
            flight.bytes[bit / 8] ^= 1 << (bit % 8);
            flight.origin = None;
        }
    }

    /// Numbers below 128 pick from the start, where the handshake is, and the others from the end.
    pub(super) fn duplicate(&mut self, pick: u8) -> Checked {
        let pick = usize::from(pick);
        let len = self.history.len().max(1);
        let place = if pick < 128 { pick % 12 % len } else { len - 1 - pick % len };
        self.history.get(place).cloned().map_or(Ok(()), |flight| self.deliver(&flight))
    }

    pub(super) fn deliver(&mut self, flight: &Flight) -> Checked {
        let Flight { sender, address, bytes, .. } = flight;
        let cx = Context::new(self.profile, *sender);
        self.story.tell(|| format!("    {sender} {}, client at {address}", describe(bytes, &cx)));
        match sender {
            Side::Client => self.deliver_to_server(flight)?,
            Side::Server => self.deliver_to_clients(flight),
        }
        self.settle()
    }

    fn deliver_to_server(&mut self, flight: &Flight) -> Checked {
        let now = self.env.now;
        let was_stranger = self.model.at(flight.address).is_none();
        let old_heap = self.server.bytes();
        if let Some(serial) = self.model.receive(flight.address, &flight.bytes, &mut self.env)? {
            let cookie = self.model.peers[&serial].connection.cookie;
            self.ledgers.note_accepted((EndId::Server(serial), cookie), flight.origin);
        }
        self.server.with(|server| server.handle_datagram(now, flight.address, &flight.bytes));

        match self
            .model
            .at(flight.address)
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

    fn deliver_to_clients(&mut self, flight: &Flight) {
        let now = self.env.now;
        for (index, player) in self.players.iter_mut().enumerate() {
            if one_spelling(player.address) != one_spelling(flight.address) {
                continue;
            }
            let end = EndId::Client(index, player.model.serial);
            let cookie = player.model.connection().map(|connection| connection.cookie);
            if player.model.receive(Network::SERVER, &flight.bytes, &mut self.env) {
                self.ledgers.note_accepted((end, cookie.unwrap_or_default()), flight.origin);
            }
            player
                .client
                .with(|client| client.handle_datagram(now, Network::SERVER, &flight.bytes));
        }
    }

    pub(super) fn flush(&mut self, exchanges: usize) -> Checked {
        for _ in 0..exchanges {
            std::mem::take(&mut self.wire).iter().try_for_each(|flight| self.deliver(flight))?;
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
            while let Some(flight) = self.wire.pop_front() {
                count += 1;
                require!(
                    "E8",
                    count < MOST_AT_ONCE,
                    "a pause",
                    "ends that answer each other for ever"
                );
                self.deliver(&flight)?;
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
