//! Every pair of state and input of the server's admission and of the link, against their tables.

use std::net::SocketAddr;

use uewire_proto::codec::PacketSeq;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Step, Ticket};
use uewire_proto::codec::packet::{AckHistory, Feedback, PacketHeader, PacketInfo};
use uewire_proto::link::Link;
use uewire_verify::tables;

use crate::exhaustive::{explore, first_word};
use crate::*;

const HERE: SocketAddr = Network::CLIENT;

/// A server, and what a client at `HERE` knows.
#[derive(Clone)]
struct Door {
    server: Server,
    now: Instant,
    /// The connection at `HERE`, the ticket that put it there, and its first cookie.
    own: Option<(ConnectionId, Ticket, Cookie)>,
    /// The cookie of a connection at another address.
    elsewhere: Cookie,
}

impl Door {
    /// What the server does about a datagram, in the table's words, and its last ticket.
    fn knock(&mut self, from: SocketAddr, datagram: Datagram<'_>) -> (Vec<String>, Option<Ticket>) {
        let (profile, mut did, mut ticket, mut bytes) =
            (profile("4.26"), Vec::new(), None, Vec::new());
        self.server.handle_datagram(self.now, from, &encode(&datagram, profile, Side::Client));
        while let Some((id, event)) = self.server.poll_event() {
            let Datagram::Handshake(packet) = &datagram else { continue };
            let Some(&shown) = packet.step.ticket() else { continue };
            let mut cookie = shown.cookie;
            did.push(match event {
                ServerEvent::Connected { .. } => "connect".into(),
                ServerEvent::Moved { .. } => {
                    cookie = self.elsewhere;
                    "move".into()
                }
                ServerEvent::Closed { reason, .. } => format!("end {}", first_word(&reason)),
                _ => continue,
            });
            self.own = Some((id, shown, cookie));
        }
        while self.server.poll_transmit(self.now, &mut bytes).is_some() {
            if let Ok(Datagram::Handshake(packet)) =
                Datagram::decode(&bytes, &Context::new(profile, Side::Server))
            {
                did.push(format!("send {}", packet.step.name()));
                ticket = packet.step.ticket().copied();
            }
        }
        (did, ticket)
    }

    fn say(&mut self, from: SocketAddr, step: Step) -> (Vec<String>, Option<Ticket>) {
        self.knock(from, Datagram::Handshake(Handshake::new(step)))
    }

    fn fresh_ticket(&mut self, from: SocketAddr) -> Ticket {
        self.now += secs(0.01);
        self.say(from, Step::Initial(Ticket::blank(&profile("4.26")))).1.unwrap()
    }

    /// Sends a packet that opens the control channel, and says nothing on it.
    fn data(&mut self, from: SocketAddr, cookie: Cookie) -> Vec<String> {
        let profile = profile("4.26");
        let [ours, theirs] =
            [Side::Client, Side::Server].map(|side| cookie.first_seq(side, &profile));
        let mut bunch = Bunch::new(ChannelIndex::CONTROL, BitBuf::new());
        (bunch.reliable, bunch.kind) =
            (Some(codec::ChannelSeq::first(ours, &profile)), Some(ChannelKind::Control));
        let feedback = Feedback::new(theirs.offset(-1), AckHistory::default(), PacketInfo::Absent);
        let packet = Packet::from_parts(
            None,
            PacketHeader::new(ours, Some(feedback)),
            [Record::Bunch(bunch)],
        );
        self.knock(from, Datagram::Packet(packet)).0
    }

    fn state(&self) -> String {
        let info = self.own.and_then(|(id, ..)| self.server.info(id));
        match info {
            None => "Free",
            Some(info) if info.login == uewire_proto::login::ServerLoginState::Ended => "Closing",
            Some(info) if info.stats.received == 0 => "Unused",
            Some(_) => "Used",
        }
        .into()
    }

    /// `None` if the input cannot be made in this state.
    fn apply(&mut self, input: &str) -> Option<Vec<String>> {
        let (state, fresh, own) = (self.state(), self.fresh_ticket(HERE), self.own);
        let restart = |original| Step::RestartResponse { ticket: fresh, original };
        self.server.set_accepting(!matches!(input, "not accepting" | "response, no room"));
        let step = match (input, state.as_str()) {
            ("initial", _) | ("not accepting", "Free") => {
                Step::Initial(Ticket::blank(&profile("4.26")))
            }
            ("response" | "response, no room", "Free" | "Used" | "Closing") => {
                Step::Response(fresh)
            }
            ("response, not newer", "Unused") => Step::Response(fresh),
            ("response, not newer", _) => Step::Response(own?.1),
            ("response, spent", "Free") => {
                self.say(HERE, Step::Response(fresh));
                self.server.close(self.own.take()?.0).unwrap();
                self.say(HERE, Step::RestartRequest);
                Step::Response(fresh)
            }
            ("restart response", "Free") => restart(self.elsewhere),
            ("restart response", "Unused" | "Used") => restart(own?.2),
            ("restart response, wrong claim", _) => restart(Cookie([1; 20])),
            ("invalid", _) => Step::Response(Ticket { cookie: Cookie([1; 20]), ..fresh }),
            ("data", "Free") => return Some(self.data(HERE, Cookie::default())),
            _ => return None,
        };
        Some(self.say(HERE, step).0)
    }
}

// Rules: H4 H5 H8 H13 H15 H16
#[test]
fn admission_follows_its_table() {
    let config = ServerConfig::new(profile("4.26"), NetworkVersion(0));
    let server = Server::new(config, at(0.0), &mut InsecureRng::new(0)).unwrap();
    let (mut door, other) =
        (Door { server, now: at(0.0), own: None, elsewhere: Cookie::default() }, Network::SERVER);
    let ticket = door.fresh_ticket(other);
    door.say(other, Step::Response(ticket));
    door.data(other, ticket.cookie);
    (door.own, door.elsewhere) = (None, ticket.cookie);

    // Data and a close are no inputs of this table, so the states that they lead to are made here.
    let mut starts = vec![door.clone()];
    door.apply("response");
    let (id, ticket, _) = door.own.unwrap();
    starts.push(door.clone());
    door.data(HERE, ticket.cookie);
    starts.push(door.clone());
    door.server.close(id).unwrap();
    door.say(HERE, Step::RestartRequest);
    starts.push(door);
    assert_eq!(
        Vec::from_iter(starts.iter().map(Door::state)),
        ["Free", "Unused", "Used", "Closing"]
    );

    let rows = starts.into_iter().flat_map(|door| {
        explore(&tables::ADMISSION, door, Door::state, |door, input| {
            let did = door.apply(input);
            door.server.set_accepting(true);
            did
        })
    });
    assert_eq!(rows.collect::<std::collections::BTreeSet<_>>().len(), tables::ADMISSION.rows.len());
}

// Rules: L1 L2 L3
#[test]
fn the_link_follows_its_table() {
    let seq = PacketSeq::wrapping;
    let mut link = Link::new(&profile("4.26"), seq(100), seq(16_383), at(0.0));
    link.next_header(at(0.0), true);
    let rows = explore(
        &tables::LINK,
        link,
        |_| "Open".into(),
        |link, input| {
            let (number, acked, history) = match input {
                "not newer" => (16_382, 99, 0),
                "impossible ack" => (16_383, 101, 0),
                "newer" => (16_383, 99, 0),
                "newer, across the wrap" => (0, 99, 0),
                "ack of a packet" => (16_383, 100, 1),
                "ack past a packet" => (16_383, 100, 0),
                // The link only keeps the time; its connection acts on it.
                _ => return None,
            };
            let feedback =
                Feedback::new(seq(acked), AckHistory::new(&[history])?, PacketInfo::Absent);
            let (packet, mut did) = (
                Packet::from_parts(None, PacketHeader::new(seq(number), Some(feedback)), []),
                None,
            );
            let result = link.handle_packet(at(0.0), &packet, |_, delivered| {
                did = Some(if delivered { "report delivered" } else { "report lost" })
            });
            Some(vec![did.unwrap_or(if result.is_ok() { "accept" } else { "drop" }).into()])
        },
    );
    assert_eq!(rows.len(), tables::LINK.rows.len() - 1);
}
