//! The half that stands in for one player at a server: a `Client` with a socket and a task of its own.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::UdpSocket;
use tokio::sync::{Semaphore, mpsc};
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::travel::LoadKind;
use uewire_proto::{Client, ClientConfig, ClientEvent, ConnectionId, EndReason, LoginRequest};

use crate::Result;
use crate::relay::{self, Relay, now};

/// The way to the front half and back.
pub struct Link {
    pub id: ConnectionId,
    pub inbox: mpsc::Receiver<Relay>,
    pub outbox: mpsc::Sender<(ConnectionId, Relay)>,
}

pub async fn run(request: LoginRequest, shard: SocketAddr, queue: Arc<Semaphore>, mut link: Link) {
    if let Err(error) = stand_in(request, shard, &queue, &mut link).await {
        _ = link.outbox.send((link.id, Relay::Ended(error.to_string()))).await;
    }
}

async fn stand_in(
    request: LoginRequest,
    shard: SocketAddr,
    queue: &Semaphore,
    link: &mut Link,
) -> Result<()> {
    let mut turn = Some(queue.acquire().await?);
    let socket = UdpSocket::bind(if shard.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    let mut config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut url = request.url;
    config.player_id = request.login.player_id;
    url.set_socket_addr(shard);
    let mut client = Client::new(config, &mut rand::rng())?;
    client.connect(url);
    // The server must not hear Join before the player has loaded the map and sent it.
    client.hold_completion(true);

    let mut incoming = [0; 2048];
    let mut outgoing = Vec::new();
    let mut backlog = VecDeque::new();
    let mut is_wanted = true;
    loop {
        while let Some(event) = client.poll_event() {
            let relay = match event {
                ClientEvent::Welcome { welcome, .. } => Relay::Welcome(welcome),
                ClientEvent::LoadMap { id, kind: LoadKind::Remote, .. } => {
                    drop(turn.take());
                    client.map_loaded(id)?;
                    continue;
                }
                ClientEvent::Joined => Relay::Join,
                ClientEvent::Bunch(bunch) => Relay::Bunch(bunch),
                ClientEvent::Message { message, .. } => Relay::Message(message),
                ClientEvent::Closed { reason: EndReason::Refused(reason), .. } => {
                    Relay::Ended(reason)
                }
                ClientEvent::Closed { reason, .. } => Relay::Ended(reason.to_string()),
                ClientEvent::Drained { .. } => return Ok(()),
                _ => continue,
            };
            link.outbox.send((link.id, relay)).await.or(Err("the gateway has stopped"))?;
        }
        while let Some(path) = client.poll_transmit(now(), &mut outgoing) {
            _ = socket.send_to(&outgoing, path.remote).await;
        }

        tokio::select! {
            received = socket.recv_from(&mut incoming) => if let Ok((len, from)) = received {
                client.handle_datagram(now(), from, &incoming[..len]);
            },
            relay = link.inbox.recv(), if is_wanted => match relay {
                Some(relay) => backlog.push_back(relay),
                None => is_wanted = false,
            },
            () = relay::sleep_until(client.poll_timeout()) => {}
        }
        client.handle_timeout(now());
        relay::drain(&mut backlog, |relay| match relay {
            Relay::Bunch(bunch) => client.send(bunch),
            Relay::Message(message) => client.send_message(message),
            _ => {
                client.hold_completion(false);
                Ok(())
            }
        })?;
        if !is_wanted && backlog.is_empty() {
            client.close();
        }
    }
}
