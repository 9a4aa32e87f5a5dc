//! Every interleaving of the real handshake and login machines for two clients, with stateright.
//!
//! Bounds: one handshake datagram may be lost and one repeated, and a client resends once, in all.
//! Control messages travel in order on a channel that loses none, since mending loss is the link's
//! job. The clock stands still but for the resend.

use std::collections::VecDeque;
use std::net::SocketAddr;

use stateright::{Checker, Model, Property};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::message::{ControlMessage, Welcome};
use uewire_proto::handshake::*;
use uewire_proto::login::*;

use crate::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pair {
    handshake: HandshakeClient,
    /// Handshake datagrams on their way, sorted, each with its sender.
    wire: Vec<(Side, Vec<u8>)>,
    client: Option<(Cookie, ClientLogin)>,
    server: Option<(Cookie, ServerLogin)>,
    /// Control messages on their way, by sender.
    control: [VecDeque<ControlMessage>; 2],
    accepted: u8,
    welcomes: u8,
    players: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    pairs: [Pair; 2],
    /// The losses, repeats and resends that are left.
    budget: [u8; 3],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Deliver(usize),
    Lose(usize),
    Repeat(usize),
    Resend,
    Read(Side),
    Accept,
    Refuse,
    Loaded,
}

struct Logins {
    client: ClientConfig,
    server: ServerConfig,
    listener: Listener,
}

impl Logins {
    fn post(&self, pair: &mut Pair, sender: Side, packet: Option<Outgoing>) {
        pair.wire.extend(packet.map(|packet| {
            (
                sender,
                encode(&Datagram::Handshake(packet.packet()), self.server.common.profile, sender),
            )
        }));
        pair.wire.sort();
    }

    fn deliver(
        &self,
        pair: &mut Pair,
        who: usize,
        (sender, bytes): (Side, Vec<u8>),
        hello: &mut Vec<Action<ClientEvent>>,
    ) {
        let (common, mut listener) = (&self.server.common, self.listener.clone());
        let Ok(Datagram::Handshake(packet)) =
            Datagram::decode(&bytes, &Context::new(common.profile, sender))
        else {
            panic!()
        };
        if sender == Side::Server {
            if let Some(HandshakeEvent::Connected(cookie, _)) =
                pair.handshake.handle(at(0.0), &packet, common)
            {
                assert!(
                    pair.client
                        .replace((
                            cookie,
                            ClientLogin::new(
                                Default::default(),
                                &Default::default(),
                                &self.client,
                                hello
                            )
                        ))
                        .is_none()
                );
            }
            let sent = pair.handshake.poll_transmit(at(0.0), common);
            return self.post(pair, Side::Client, sent);
        }
        let address = |who: usize| SocketAddr::from(([127, 0, 0, 1], who as u16));
        assert!(
            !matches!(listener.handle(at(0.0), address(1 - who), &packet), Answer::Verified(_)),
            "the other client's cookie verifies"
        );
        let reply = match listener.handle(at(0.0), address(who), &packet) {
            Answer::Silence => None,
            Answer::Reply(reply) => Some(reply),
            Answer::Verified(verified) => listener.ack(
                &verified,
                pair.server.get_or_insert((verified.cookie(), ServerLogin::new(0))).0,
            ),
        };
        self.post(pair, Side::Server, reply);
    }
}

impl Model for Logins {
    type State = State;
    type Action = (usize, Move);

    fn init_states(&self) -> Vec<State> {
        let mut handshake = HandshakeClient::new(&self.client.common, 0, &mut InsecureRng::new(0));
        let initial = handshake.poll_transmit(at(0.0), &self.client.common);
        let mut pair = Pair {
            handshake,
            wire: vec![],
            client: None,
            server: None,
            control: Default::default(),
            accepted: 0,
            welcomes: 0,
            players: 0,
        };
        self.post(&mut pair, Side::Client, initial);
        vec![State { pairs: [pair.clone(), pair], budget: [1; 3] }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<(usize, Move)>) {
        for (who, pair) in state.pairs.iter().enumerate() {
            let on_wire = (0..pair.wire.len())
                .flat_map(|index| [Move::Deliver(index), Move::Lose(index), Move::Repeat(index)]);
            let others = [
                Move::Resend,
                Move::Read(Side::Client),
                Move::Read(Side::Server),
                Move::Accept,
                Move::Refuse,
                Move::Loaded,
            ];
            actions.extend(on_wire.chain(others).map(|action| (who, action)));
        }
    }

    fn next_state(&self, before: &State, (who, action): (usize, Move)) -> Option<State> {
        let (mut state, mut from_client, mut from_server) =
            (before.clone(), Vec::new(), Vec::new());
        let (pair, mut spend) = (&mut state.pairs[who], |what: usize| {
            state.budget[what].checked_sub(1).map(|left| state.budget[what] = left)
        });
        match action {
            Move::Deliver(index) | Move::Repeat(index) => {
                let datagram = if action == Move::Deliver(index) {
                    pair.wire.remove(index)
                } else {
                    spend(1).map(|()| pair.wire[index].clone())?
                };
                self.deliver(pair, who, datagram, &mut from_client);
            }
            Move::Lose(index) => spend(0).map(|()| _ = pair.wire.remove(index))?,
            Move::Resend => {
                spend(2)?;
                pair.handshake.handle_timeout(at(1.0), &self.client.common);
                let sent = pair.handshake.poll_transmit(at(0.0), &self.client.common)?;
                self.post(pair, Side::Client, Some(sent));
            }
            Move::Read(Side::Client) => pair.server.as_mut()?.1.handle_message(
                pair.control[0].pop_front()?,
                &self.server,
                &mut from_server,
            ),
            Move::Read(Side::Server) => pair.client.as_mut()?.1.handle_message(
                pair.control[1].pop_front()?,
                &self.client,
                &mut from_client,
            ),
            Move::Accept => {
                let login = &mut pair.server.as_mut()?.1;
                let welcomed = login
                    .accept_login(Message::Welcome(Welcome::new("A", "")).into(), &mut from_server);
                pair.accepted += u8::from(welcomed.is_ok());
                welcomed.or_else(|_| login.accept_join(&mut from_server)).ok()?;
            }
            Move::Refuse => {
                let (_, login) = pair
                    .server
                    .as_mut()
                    .filter(|(_, login)| login.state().stage() == Stage::Application)?;
                login.refuse("", &self.server, &mut from_server).ok()?;
            }
            Move::Loaded => pair.client.as_mut()?.1.join(&self.client, &mut from_client).ok()?,
        }
        for action in from_client {
            assert!(!matches!(action, Action::End(EndReason::Violation(_))));
            pair.welcomes += u8::from(matches!(action, Action::Event(ClientEvent::Welcome { .. })));
            pair.control[0].extend(if let Action::Send(message) = action {
                Some(message)
            } else {
                None
            });
        }
        for action in from_server {
            assert!(!matches!(action, Action::End(EndReason::Violation(_))));
            pair.players += u8::from(action == Action::Event(ServerEvent::Joined));
            pair.control[1].extend(if let Action::Send(message) = action {
                Some(message)
            } else {
                None
            });
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(
                "a player needs a Welcome, and that an accepted Login, once each",
                |_, state: &State| {
                    state.pairs.iter().all(|pair| {
                        pair.players <= pair.welcomes
                            && pair.welcomes <= pair.accepted
                            && pair.accepted <= 1
                    })
                },
            ),
            Property::always(
                "a connected client has the cookie of the server's connection",
                |_, state: &State| {
                    state.pairs.iter().all(|pair| {
                        pair.client.as_ref().is_none_or(|client| {
                            pair.server.as_ref().is_some_and(|server| server.0 == client.0)
                        })
                    })
                },
            ),
            Property::sometimes(
                "both join after a loss, a repeat and a resend",
                |_, state: &State| {
                    state.budget == [0; 3] && state.pairs.iter().all(|pair| pair.players == 1)
                },
            ),
        ]
    }
}

// Rules: H1 H4 S4 S6
#[test]
fn no_interleaving_of_two_logins_is_illegal() {
    let (client, server) = (
        ClientConfig::new(Profile::default(), NetworkVersion(0)),
        ServerConfig::new(Profile::default(), NetworkVersion(0)),
    );
    let listener = Listener::new(server.common.clone(), None, at(0.0), &mut InsecureRng::new(0));
    let checker = Logins { client, server, listener }.checker().spawn_dfs().join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}
