//! Routing logins, and forwarding what follows.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;

use uewire_net::{EndpointId, Reactor, Socket, now};
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::travel::LoadKind;
use uewire_proto::{Client, ClientConfig, ClientEvent, ConnectionId, EndReason};
use uewire_proto::{LoginRequest, Server, ServerConfig, ServerEvent};

use crate::Result;
use crate::node::Node;
use crate::relay::{self, Relay};

/// How many logins the shards are given at once. The others wait, and their links stay alive.
const LOGINS_AT_ONCE: usize = 16;

struct Player {
    back: EndpointId,
    to_shard: VecDeque<Relay>,
    to_player: VecDeque<Relay>,
}

struct Gateway {
    nodes: Reactor<Node>,
    front: EndpointId,
    shards: HashMap<String, SocketAddr>,
    queue: VecDeque<(ConnectionId, LoginRequest)>,
    logging_in: HashSet<EndpointId>,
    players: HashMap<ConnectionId, Player>,
}

pub fn serve(socket: Socket, shards: HashMap<String, SocketAddr>) -> Result<()> {
    let config = ServerConfig::new(Profile::default(), NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng())?;
    let mut nodes = Reactor::new()?;
    let front = nodes.insert(Node::Front(server.into()), [socket])?;
    let (queue, logging_in, players) = Default::default();
    let mut gateway = Gateway { nodes, front, shards, queue, logging_in, players };
    loop {
        gateway.nodes.wait(None)?;
        while let Some(node) = gateway.nodes.next_ready() {
            if node == front { gateway.poll_front() } else { gateway.poll_back(node) }
        }
        while gateway.logging_in.len() < LOGINS_AT_ONCE
            && let Some((id, request)) = gateway.queue.pop_front()
        {
            if let Err(error) = gateway.route(id, request) {
                _ = gateway.server().refuse(id, &error.to_string());
            }
        }
    }
}

impl Gateway {
    fn server(&mut self) -> &mut Server {
        let Node::Front(server) = &mut self.nodes[self.front] else { unreachable!() };
        server
    }

    fn route(&mut self, id: ConnectionId, request: LoginRequest) -> Result<()> {
        let mut url = request.url;
        let shard = url.option("Shard").and_then(|name| self.shards.get(name));
        let shard = *shard.ok_or("No such shard.")?;
        url.set_socket_addr(shard);
        let mut config = ClientConfig::new(Profile::default(), NetworkVersion(0));
        config.player_id = request.login.player_id;
        let mut client = Client::new(config, &mut rand::rng())?;
        client.connect(url);
        // The shard must not hear Join before the player has loaded the map and sent it.
        client.hold_completion(true);
        let back = self.nodes.insert(Node::Back(client.into(), id), [Socket::client(shard)?])?;
        self.logging_in.insert(back);
        self.players.insert(id, Player { back, to_shard: [].into(), to_player: [].into() });
        Ok(())
    }

    fn poll_front(&mut self) {
        while let Some((id, event)) = self.server().poll_event() {
            let relay = match event {
                ServerEvent::Login(request) => {
                    self.queue.push_back((id, *request));
                    continue;
                }
                ServerEvent::JoinRequest { .. } => Some(Relay::Join),
                ServerEvent::Bunch(bunch) => Some(Relay::Bunch(bunch)),
                ServerEvent::Message { message, .. } => Some(Relay::Message(message)),
                ServerEvent::Closed { reason, .. } => {
                    self.queue.retain(|&(waiting, _)| waiting != id);
                    Some(Relay::Ended(reason.to_string()))
                }
                ServerEvent::Writable => None,
                _ => continue,
            };
            if let Some(player) = self.players.get_mut(&id) {
                player.to_shard.extend(relay);
                self.forward(id);
            }
        }
    }

    fn poll_back(&mut self, back: EndpointId) {
        while let Some(Node::Back(client, id)) = self.nodes.get_mut(back)
            && let Some(event) = client.poll_event()
        {
            let id = *id;
            let relay = match event {
                ClientEvent::Welcome { welcome, .. } => Some(Relay::Welcome(welcome)),
                ClientEvent::LoadMap { id: travel, kind: LoadKind::Remote, .. } => {
                    _ = client.map_loaded(travel);
                    self.logging_in.remove(&back);
                    continue;
                }
                ClientEvent::Joined => Some(Relay::Join),
                ClientEvent::Bunch(bunch) => Some(Relay::Bunch(bunch)),
                ClientEvent::Message { message, .. } => Some(Relay::Message(message)),
                ClientEvent::Closed { reason: EndReason::Refused(reason), .. } => {
                    Some(Relay::Ended(reason))
                }
                ClientEvent::Closed { reason, .. } => Some(Relay::Ended(reason.to_string())),
                ClientEvent::Drained { .. } => {
                    self.logging_in.remove(&back);
                    self.nodes.remove(back);
                    None
                }
                ClientEvent::Writable => None,
                _ => continue,
            };
            if let Some(player) = self.players.get_mut(&id) {
                player.to_player.extend(relay);
                self.forward(id);
            }
        }
    }

    /// Sends what waits in both directions. A side that fails or has ended loses its backlog.
    fn forward(&mut self, id: ConnectionId) {
        let Some(mut player) = self.players.remove(&id) else { return };
        let server = self.server();
        let sent = relay::drain(&mut player.to_player, |relay| match relay {
            Relay::Welcome(welcome) => server.accept_login(id, (**welcome).clone()),
            Relay::Join => server.accept_join(id),
            Relay::Bunch(bunch) => server.send(id, bunch),
            Relay::Message(message) => server.send_message(id, message),
            Relay::Ended(reason) => server.refuse(id, reason),
        });
        if let Err(error) = sent {
            player.to_player.clear();
            _ = server.refuse(id, &error.to_string());
        }

        if let Some(Node::Back(client, _)) = self.nodes.get_mut(player.back) {
            let sent = relay::drain(&mut player.to_shard, |relay| {
                match relay {
                    Relay::Bunch(bunch) => client.send(bunch)?,
                    Relay::Message(message) => client.send_message(message)?,
                    Relay::Join => client.hold_completion(false),
                    Relay::Ended(_) => client.close(),
                    Relay::Welcome(_) => {}
                }
                Ok(())
            });
            if sent.is_err() {
                player.to_shard.clear();
                client.close();
            }
        } else if player.to_player.is_empty() {
            return;
        } else {
            player.to_shard.clear();
        }
        self.players.insert(id, player);
    }
}
