//! An endpoint under attack, with what its datagrams show: to the monitor, and to the adversary.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{ChannelSeq, Context, Datagram, Ids, PacketSeq, Profile, Side};
use uewire_proto::{Instant, Path};

use crate::monitor::{Coverage, Monitor};
use crate::scenario::{LinkNumbers, Overheard};
use crate::{Endpoint, Network, Transit};

/// A chart shows nothing past this many datagrams.
const MOST_KEPT: usize = 20_000;

/// What the endpoint expects on one connection, if it has taken all that was delivered.
struct Expectations {
    cookie: Cookie,
    ids: Option<Ids>,
    last_in: PacketSeq,
    last_out: PacketSeq,
    last_resolved: PacketSeq,
    first_bunch: ChannelSeq,
    due_bunches: BTreeMap<ChannelIndex, ChannelSeq>,
}

pub(super) struct Monitored<E> {
    endpoint: E,
    profile: Profile,
    side: Side,
    pub monitor: Monitor,
    pub exchange: Vec<Transit>,
    /// The tickets of all challenges, and the cookies of all connections, the latest last.
    tickets: Vec<Ticket>,
    cookies: Vec<Cookie>,
    ids: BTreeMap<SocketAddr, Ids>,
    connections: BTreeMap<SocketAddr, Expectations>,
}

impl<E> Monitored<E> {
    pub fn new(endpoint: E, profile: Profile, side: Side) -> Self {
        Self {
            endpoint,
            profile,
            side,
            monitor: Monitor::new(profile, side, Coverage::Complete),
            exchange: Vec::new(),
            tickets: Vec::new(),
            cookies: Vec::new(),
            ids: BTreeMap::new(),
            connections: BTreeMap::new(),
        }
    }

    /// A client under test does not know that it has moved, so it has one address here.
    fn key(&self, client: SocketAddr) -> SocketAddr {
        if self.side == Side::Server { client } else { Network::CLIENT }
    }

    fn show(&mut self, time: Instant, sender: Side, remote: SocketAddr, bytes: &[u8]) {
        let client = self.key(remote);
        self.monitor.handle_datagram(time, sender, client, bytes);
        if self.exchange.len() < MOST_KEPT {
            let (server, bytes) = (Network::SERVER, bytes.to_vec());
            self.exchange.push(Transit { time, sender, client, server, bytes, lost: false });
        }
        match Datagram::decode(bytes, &Context::new(self.profile, sender)) {
            Ok(Datagram::Handshake(packet)) => self.follow_handshake(client, &packet),
            Ok(Datagram::Packet(packet)) => self.follow_packet(client, sender, &packet),
            _ => {}
        }
    }

    fn follow_handshake(&mut self, client: SocketAddr, packet: &Handshake<'_>) {
        self.ids.extend(packet.ids.map(|ids| (client, ids)));
        let cookie = match packet.step {
            Step::Challenge(ticket) => return self.tickets.push(ticket),
            Step::Ack(ticket) => ticket.cookie,
            Step::Response(ticket) if !self.profile.handshake().has_ack() => ticket.cookie,
            _ => return,
        };
        // The ack of a known cookie is a repeat, or the end of a restart.
        let known = self.connections.iter().find(|(_, connection)| connection.cookie == cookie);
        let known = known.map(|(&address, _)| address);
        let connection = known.and_then(|address| self.connections.remove(&address));
        self.cookies.extend(connection.is_none().then_some(cookie));
        let first_in = cookie.first_seq(self.side.peer(), &self.profile);
        let first_out = cookie.first_seq(self.side, &self.profile);
        let connection = connection.unwrap_or(Expectations {
            cookie,
            ids: packet.ids,
            last_in: first_in.offset(-1),
            last_out: first_out.offset(-1),
            last_resolved: first_out.offset(-1),
            first_bunch: ChannelSeq::first(first_in, &self.profile),
            due_bunches: BTreeMap::new(),
        });
        self.connections.insert(client, connection);
    }

    fn follow_packet(&mut self, client: SocketAddr, sender: Side, packet: &Packet<'_>) {
        let Some(connection) = self.connections.get_mut(&client) else { return };
        let seq = packet.header.seq;
        if sender == self.side {
            connection.last_out = seq;
            return;
        }
        if seq.since(connection.last_in) <= 0 {
            return;
        }
        connection.last_in = seq;
        let acks = packet.header.feedback.map(|feedback| feedback.acked);
        for acked in acks.into_iter().chain(packet.inline_acks().map(|ack| ack.seq)) {
            if acked.since(connection.last_resolved) > 0 && acked.since(connection.last_out) <= 0 {
                connection.last_resolved = acked;
            }
        }
        for bunch in packet.bunches() {
            let due = connection.due_bunches.entry(bunch.channel).or_insert(connection.first_bunch);
            if bunch.reliable == Some(*due) {
                *due = due.offset(1);
            }
        }
    }

    pub fn due_bunch(&self, client: SocketAddr, channel: ChannelIndex) -> Option<i64> {
        let connection = self.connections.get(&self.key(client))?;
        Some(connection.due_bunches.get(&channel).unwrap_or(&connection.first_bunch).get().into())
    }

    pub fn link_numbers(&self, client: SocketAddr) -> Option<LinkNumbers> {
        self.connections.get(&self.key(client)).map(|connection| LinkNumbers {
            ids: connection.ids,
            last_in: connection.last_in.get().into(),
            next_out: connection.last_out.offset(1).get().into(),
            last_resolved: connection.last_resolved.get().into(),
        })
    }

    pub fn overheard(&self, client: SocketAddr, cookie_age: usize) -> Overheard {
        let mut cookies = self.cookies.iter().rev().copied();
        Overheard {
            ticket: self.tickets.iter().rev().nth(cookie_age).or(self.tickets.first()).copied(),
            cookie: cookies.next().unwrap_or_default(),
            earlier_cookie: cookies.next(),
            ids: self.ids.get(&self.key(client)).copied().unwrap_or_default(),
        }
    }
}

impl<E: Endpoint> Endpoint for Monitored<E> {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.show(now, self.side.peer(), path.remote, bytes);
        self.endpoint.handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.endpoint.handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let path = self.endpoint.poll_transmit(now, out)?;
        self.show(now, self.side, path.remote, out);
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.endpoint.poll_timeout()
    }
}
