//! The half that players talk to: one `Server` on one socket.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::UdpSocket;
use tokio::sync::{Semaphore, mpsc};
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{CallError, ConnectionId, LoginRequest, Server, ServerConfig, ServerEvent};

use crate::relay::{self, BACKLOG, Relay, now};
use crate::{Result, back};

/// How many logins the servers are given at once. The others wait, and their links stay alive.
const LOGINS_AT_ONCE: usize = 16;

struct Front {
    server: Server,
    shards: HashMap<String, SocketAddr>,
    queue: Arc<Semaphore>,
    /// To each player's back half, which leaves when this is dropped.
    backs: HashMap<ConnectionId, mpsc::Sender<Relay>>,
    from_backs: mpsc::Sender<(ConnectionId, Relay)>,
    backlogs: HashMap<ConnectionId, VecDeque<Relay>>,
}

pub async fn serve(socket: UdpSocket, shards: HashMap<String, SocketAddr>) -> Result<()> {
    let config = ServerConfig::new(Profile::default(), NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng())?;
    let (from_backs, mut inbox) = mpsc::channel(BACKLOG);
    let queue = Semaphore::new(LOGINS_AT_ONCE).into();
    let (backs, backlogs) = Default::default();
    let mut front = Front { server, shards, queue, backs, from_backs, backlogs };
    let mut incoming = [0; 2048];
    let mut outgoing = Vec::new();
    loop {
        tokio::select! {
            // An error reports an undelivered datagram, as Windows does whenever a player has gone.
            // It must match here, or `select!` would stop reading until another branch is ready.
            received = socket.recv_from(&mut incoming) => if let Ok((len, from)) = received {
                front.server.handle_datagram(now(), from, &incoming[..len]);
            },
            Some((id, relay)) = inbox.recv() => front.backlogs.entry(id).or_default().push_back(relay),
            () = relay::sleep_until(front.server.poll_timeout()) => {}
        }
        front.server.handle_timeout(now());
        front.send_backlogs();
        while let Some((id, event)) = front.server.poll_event() {
            // A call fails only if the connection has ended since, and that has its own event.
            _ = front.handle(id, event);
        }
        while let Some(path) = front.server.poll_transmit(now(), &mut outgoing) {
            // A datagram that cannot be sent is a lost one, which the protocol mends.
            _ = socket.send_to(&outgoing, path.remote).await;
        }
    }
}

impl Front {
    fn handle(
        &mut self,
        id: ConnectionId,
        event: ServerEvent,
    ) -> std::result::Result<(), CallError> {
        let relay = match event {
            ServerEvent::Hello { .. } => return self.server.accept_hello(id),
            ServerEvent::Login(request) => return self.route(id, *request),
            ServerEvent::JoinRequest { .. } => Relay::Join,
            ServerEvent::Bunch(bunch) => Relay::Bunch(bunch),
            ServerEvent::Message { message, .. } => Relay::Message(message),
            ServerEvent::Closed { .. } => {
                self.backs.remove(&id);
                return Ok(());
            }
            _ => return Ok(()),
        };
        match self.backs.get(&id).map(|back| back.try_send(relay)) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => {
                self.server.refuse(id, "The server is too slow.")
            }
            _ => Ok(()),
        }
    }

    fn route(
        &mut self,
        id: ConnectionId,
        request: LoginRequest,
    ) -> std::result::Result<(), CallError> {
        let Some(&shard) = request.url.option("Shard").and_then(|name| self.shards.get(name))
        else {
            return self.server.refuse(id, "No such shard.");
        };
        let (to_back, inbox) = mpsc::channel(BACKLOG);
        self.backs.insert(id, to_back);
        let link = back::Link { id, inbox, outbox: self.from_backs.clone() };
        tokio::spawn(back::run(request, shard, self.queue.clone(), link));
        Ok(())
    }

    fn send_backlogs(&mut self) {
        let server = &mut self.server;
        self.backlogs.retain(|&id, backlog| {
            let sent = relay::drain(backlog, |relay| match relay {
                Relay::Welcome(welcome) => server.accept_login(id, (**welcome).clone()),
                Relay::Join => server.accept_join(id),
                Relay::Bunch(bunch) => server.send(id, bunch),
                Relay::Message(message) => server.send_message(id, message),
                Relay::Ended(reason) => server.refuse(id, reason),
            });
            sent.inspect_err(|error| _ = server.refuse(id, &error.to_string())).is_ok()
                && !backlog.is_empty()
        });
    }
}
