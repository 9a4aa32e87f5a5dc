//! Moving datagrams, events and time between the endpoints and their models.

use std::time::Duration;

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::handshake::Handshake;
use uewire_proto::codec::{Context, Datagram, Prefix, Side};
use uewire_proto::handshake::Answer;
use uewire_proto::{ClientEvent, Instant, SendId, ServerEvent, WholeBunch};

use super::{EndId, Flight, Ledger, World};
use crate::Network;
use crate::model::{Broken, Seen, one_spelling, require};

/// More datagrams than this at one moment are two ends answering each other without end.
const MOST_AT_ONCE: usize = 20_000;
/// How many datagrams can be repeated.
const HISTORY: usize = 256;

/// A datagram in a few words. Each bunch is its channel, its reliable number and its bits.
fn describe(bytes: &[u8], cx: &Context) -> String {
    match Datagram::decode(bytes, cx) {
        Ok(Datagram::Handshake(packet)) => packet.step.name().into(),
        Ok(Datagram::Packet(packet)) => {
            let acked = packet
                .header
                .feedback
                .map(|feedback| feedback.acked)
                .or(packet.inline_acks().last().map(|ack| ack.seq));
            let bunches = packet.bunches().take(4).map(|bunch| {
                let seq = bunch.reliable.map_or(String::new(), |seq| format!(" #{seq}"));
                format!(" [{}{seq} {}]", bunch.channel, bunch.payload.len())
            });
            let acked = acked.map_or(String::new(), |acked| format!(" to {acked}"));
            format!("packet {}{acked}{}", packet.header.seq, bunches.collect::<String>())
        }
        Ok(Datagram::Opaque(_)) => "wrapped packet".into(),
        Err(error) => format!("garbage ({error})"),
    }
}

/// A bunch to hand back for this one, full of ones that must not show in a later one.
fn soiled(bunch: &WholeBunch) -> WholeBunch {
    WholeBunch::unreliable(bunch.channel, BitBuf::from_vec(vec![0xff; bunch.payload.len() / 8 + 9]))
}

/// Checks that an application that slept until `due` would not have missed what a poll then gave.
fn announced<T>(
    due: Option<Instant>,
    now: Instant,
    polled: Option<T>,
) -> Result<Option<T>, Broken> {
    require!(
        polled.is_none() || due.is_some_and(|due| due <= now),
        "there was something to poll, and poll_timeout said {due:?}"
    );
    Ok(polled)
}

impl World {
    pub(super) fn client_end(&self, index: usize) -> EndId {
        (Side::Client, index, self.players[index].connections)
    }

    pub(super) fn deliver(&mut self, flight: &Flight) -> Result<(), Broken> {
        let (now, Flight { sender, address, bytes, origin }) = (self.now, flight);
        let cx = Context::new(self.profile(), *sender);
        self.tell(|| format!("    {sender} {}, client at {address}", describe(bytes, &cx)));
        // The model does not follow an end that lingers, which still reads acks; so it may take any data.
        let is_data = Prefix::decode(bytes, &cx).is_ok_and(|(_, prefix)| !prefix.handshake);
        let lingering = self.model.at(*address).filter(|&peer| {
            is_data && *sender == Side::Client && !self.model.peers[peer].connection.is_open()
        });
        let mut takers = Vec::from_iter(lingering.map(|peer| (Side::Server, peer, 0)));
        if *sender == Side::Client {
            let verifies = |packet: &Handshake<'_>| {
                matches!(self.oracle.clone().handle(now, *address, packet), Answer::Verified(_))
            };
            takers.extend(
                self.model
                    .receive(now, *address, bytes, verifies, &mut self.taken)
                    .map(|peer| (Side::Server, peer, 0)),
            );
            self.server.handle_datagram(now, *address, bytes);
        }
        for (index, player) in self.players.iter_mut().enumerate() {
            if *sender == Side::Server && one_spelling(player.address) == one_spelling(*address) {
                let is_lingering = is_data
                    && player.model.connection().is_some_and(|connection| !connection.is_open());
                let is_taken = player.model.receive(now, bytes, &mut self.taken).is_some();
                takers.extend((is_taken || is_lingering).then_some((
                    Side::Client,
                    index,
                    player.connections,
                )));
                player.client.handle_datagram(now, Network::SERVER, bytes);
            }
        }
        for end in takers {
            let cookie = origin.and_then(|origin| Some(self.ledgers.get(&origin)?.cookie));
            let ledger = self.ledgers.entry(end).or_default();
            ledger.partner = ledger.partner.or(*origin);
            ledger.is_tainted |= cookie != Some(ledger.cookie) || ledger.partner != *origin;
        }
        self.settle()
    }

    pub(super) fn flush(&mut self, exchanges: usize) -> Result<(), Broken> {
        (0..exchanges).try_for_each(|_| {
            std::mem::take(&mut self.wire).iter().try_for_each(|flight| self.deliver(flight))
        })
    }

    pub(super) fn tick(&mut self, now: Instant) -> Result<(), Broken> {
        self.now = now;
        self.server.handle_timeout(now);
        self.model.peers.iter_mut().for_each(|peer| peer.connection.tick(now, &mut self.taken));
        for player in &mut self.players {
            player.client.handle_timeout(now);
            player.model.tick(now, &mut self.taken);
        }
        self.settle()
    }

    /// Runs on a faultless network until `done` says so, for at most `limit`, and returns whether it did.
    pub(super) fn run_until(
        &mut self,
        limit: Duration,
        done: impl Fn(&Self) -> bool,
    ) -> Result<bool, Broken> {
        let end = self.now + limit;
        loop {
            for count in 0.. {
                let Some(flight) = self.wire.pop_front() else { break };
                require!(count < MOST_AT_ONCE, "L6: the ends answer each other without end");
                self.deliver(&flight)?;
            }
            if done(self) || self.now >= end {
                return Ok(done(self));
            }
            let timers = self
                .players
                .iter()
                .map(|player| player.client.poll_timeout())
                .chain([self.server.poll_timeout()]);
            self.tick(timers.flatten().fold(end, Instant::min))?;
        }
    }

    /// Takes all that the endpoints have to tell and to send, answers, and checks the invariants.
    pub(super) fn settle(&mut self) -> Result<(), Broken> {
        for _ in 0..16 {
            self.poll_server()?;
            (0..self.players.len()).try_for_each(|index| self.poll_client(index))?;
            self.check_invariants()?;
            if !(self.answers && self.answer_all()?) {
                return Ok(());
            }
        }
        Err("the applications are asked without end".into())
    }

    fn launch(&mut self, flight: Flight) -> Result<(), Broken> {
        require!(
            flight.bytes.len() <= self.server.config().common.profile.max_packet(),
            "L9: a datagram has {} bytes",
            flight.bytes.len()
        );
        require!(self.wire.len() < MOST_AT_ONCE, "an end sends without end");
        self.history.extend((self.history.len() < HISTORY).then(|| flight.clone()));
        self.wire.push_back(flight);
        Ok(())
    }

    fn poll_server(&mut self) -> Result<(), Broken> {
        let (cx, mut bytes) =
            (Context::new(self.server.config().common.profile, Side::Server), Vec::new());
        self.take_server_events()?;
        while let Some(path) = announced(
            self.server.poll_timeout(),
            self.now,
            self.server.poll_transmit(self.now, &mut bytes),
        )? {
            let origin = match Datagram::decode(&bytes, &cx) {
                Ok(Datagram::Handshake(packet)) => self
                    .model
                    .check_reply(self.now, path.remote, &packet, bytes.len())
                    .map(|()| None)?,
                _ => {
                    let peer = self.model.at(path.remote).ok_or_else(|| {
                        format!("data went to {}, where there is no connection", path.remote)
                    })?;
                    self.model.peers[peer]
                        .connection
                        .check_sent(self.now, &bytes, &mut self.taken)
                        .map(|()| Some((Side::Server, peer, 0)))?
                }
            };
            self.launch(Flight {
                sender: Side::Server,
                address: path.remote,
                bytes: bytes.clone(),
                origin,
            })?;
        }
        self.take_server_events()
    }

    fn take_server_events(&mut self) -> Result<(), Broken> {
        while let Some((id, event)) =
            announced(self.server.poll_timeout(), self.now, self.server.poll_event())?
        {
            self.tell(|| format!("      server, {id}: {event:?}"));
            let index = self.ids.iter().position(|&known| known == id).unwrap_or(self.ids.len());
            self.ids.extend((index == self.ids.len()).then_some(id));
            let peer = self
                .model
                .peers
                .get_mut(index)
                .ok_or("H4: there is a connection for which no fresh cookie was shown")?;
            let ledger = self.ledgers.entry((Side::Server, index, 0)).or_default();
            ledger.cookie = peer.connection.cookie;
            match event {
                ServerEvent::Delivered(receipt) | ServerEvent::Lost(receipt) => {
                    ledger.settle(receipt, matches!(event, ServerEvent::Delivered(_)))?
                }
                ServerEvent::Drained { .. } => {
                    require!(
                        !peer.connection.is_open() && peer.connection.expected.is_empty(),
                        "E1: Drained came with no Closed before it"
                    );
                    require!(
                        ledger.awaited.is_empty()
                            && !std::mem::replace(&mut ledger.is_drained, true),
                        "E1: Drained came twice, or before a receipt"
                    );
                    self.model.drained(index, self.now);
                }
                event => {
                    peer.has_joined |= event == ServerEvent::Joined;
                    if let ServerEvent::Bunch(bunch) = &event {
                        self.server.recycle(soiled(bunch));
                    }
                    let seen = Seen::of_server(event);
                    seen.cross_off(&mut peer.connection.expected)?;
                    ledger.received.extend(seen.into_bunch());
                }
            }
        }
        Ok(())
    }

    fn poll_client(&mut self, index: usize) -> Result<(), Broken> {
        let (cx, mut bytes) =
            (Context::new(self.server.config().common.profile, Side::Client), Vec::new());
        self.players[index].model.settle(self.now, &mut self.taken);
        self.take_client_events(index)?;
        while announced(
            self.players[index].client.poll_timeout(),
            self.now,
            self.players[index].client.poll_transmit(self.now, &mut bytes),
        )?
        .is_some()
        {
            // The old connection may have drained inside that call, ahead of a new handshake's first packet.
            self.take_client_events(index)?;
            let (end, player) = (self.client_end(index), &mut self.players[index]);
            let origin = match Datagram::decode(&bytes, &cx) {
                Ok(Datagram::Handshake(packet)) => {
                    player.model.check_sent(self.now, &packet).map(|()| None)?
                }
                _ => player
                    .model
                    .connection()
                    .ok_or("data went out with no connection")?
                    .check_sent(self.now, &bytes, &mut self.taken)
                    .map(|()| Some(end))?,
            };
            let address = player.address;
            self.launch(Flight { sender: Side::Client, address, bytes: bytes.clone(), origin })?;
        }
        self.take_client_events(index)
    }

    fn take_client_events(&mut self, index: usize) -> Result<(), Broken> {
        while let Some(event) = announced(
            self.players[index].client.poll_timeout(),
            self.now,
            self.players[index].client.poll_event(),
        )? {
            self.tell(|| format!("      client {index}: {event:?}"));
            let (ledger, player) =
                (self.ledgers.entry(self.client_end(index)).or_default(), &mut self.players[index]);
            match event {
                ClientEvent::Delivered(receipt) | ClientEvent::Lost(receipt) => {
                    ledger.settle(receipt, matches!(event, ClientEvent::Delivered(_)))?;
                    continue;
                }
                ClientEvent::Drained { .. } => {
                    require!(ledger.awaited.is_empty(), "R4: Drained came before a receipt");
                    player.connections += 1;
                    player.model.drained(self.now)?;
                    continue;
                }
                ClientEvent::Connected(_) => {
                    ledger.cookie = player
                        .model
                        .connection()
                        .map(|connection| connection.cookie)
                        .unwrap_or_default()
                }
                ClientEvent::Resolve(id, ..) => player.asked[0] = id,
                ClientEvent::NeedKey(id) | ClientEvent::Challenge(id, ..) => player.asked[1] = id,
                ClientEvent::LoadMap(id, ..) => {
                    (player.asked[2], player.asked[3]) = (id, player.asked[2])
                }
                ClientEvent::Joined => self.has_joined = true,
                ClientEvent::Bunch(ref bunch) => player.client.recycle(soiled(bunch)),
                _ => {}
            }
            let seen = Seen::of_client(event);
            seen.cross_off(&mut player.model.expected)?;
            ledger.received.extend(seen.into_bunch());
        }
        Ok(())
    }
}

impl Ledger {
    fn settle(&mut self, receipt: SendId, is_delivered: bool) -> Result<(), Broken> {
        let bunch =
            self.awaited.remove(&receipt).ok_or("R4: a receipt came twice, or for nothing")?;
        self.delivered.extend(Some(bunch).filter(|bunch| is_delivered && bunch.channel().0 != 0));
        Ok(())
    }
}
