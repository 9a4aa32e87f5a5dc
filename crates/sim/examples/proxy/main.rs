//! A passive proxy: it passes every datagram on unchanged, and logs who joins.
//!
//! ```sh
//! uewire serve --listen 127.0.0.1:7001 &
//! cargo run --example proxy -- 127.0.0.1:7777 127.0.0.1:7001 4.21 &
//! uewire connect '127.0.0.1:7777?Name=Ann'
//! ```

mod joins;

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_net::{EndpointId, Reactor, Socket, now};
use uewire_proto::codec::Side;
use uewire_proto::{Endpoint, Instant, Path};

use joins::Joins;

/// A client is forgotten when the server has sent it nothing for this long.
const SILENCE: Duration = Duration::from_secs(60);
const MOST_CLIENTS: usize = 512;

/// An endpoint that only queues datagrams: the proxy's front, or one client's way to the server.
#[derive(Default)]
struct Port {
    received: VecDeque<(Path, Vec<u8>)>,
    outgoing: VecDeque<(Path, Vec<u8>)>,
    /// The client that it stands for, and when that is forgotten.
    client: Option<(Path, Instant)>,
}

impl Endpoint for Port {
    fn handle_datagram(&mut self, _: Instant, path: Path, bytes: &[u8]) {
        self.received.push_back((path, bytes.to_vec()));
    }

    fn handle_timeout(&mut self, _: Instant) {}

    fn poll_transmit(&mut self, _: Instant, out: &mut Vec<u8>) -> Option<Path> {
        let path;
        (path, *out) = self.outgoing.pop_front()?;
        Some(path)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.client.map(|(_, expiry)| expiry)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [listen, server, profile] = &args[..] else {
        return Err("usage: proxy LISTEN SERVER PROFILE".into());
    };
    let (socket, server) = (Socket::bind(listen)?, server.parse::<SocketAddr>()?);
    let mut joins = Joins { profile: profile.parse()?, ..Joins::default() };
    println!("listening on {}", socket.local_addr());

    let mut ports = Reactor::new()?;
    let front = ports.insert(Port::default(), [socket])?;
    let mut upstreams: HashMap<SocketAddr, EndpointId> = HashMap::new();
    loop {
        ports.wait(None)?;
        while let Some(id) = ports.next_ready() {
            while let Some((path, bytes)) = ports[id].received.pop_front() {
                let (client, sender, next, destination) = match ports[id].client {
                    Some((client, _)) if path.remote == server => {
                        ports[id].client = Some((client, now() + SILENCE));
                        (client.remote, Side::Server, front, client)
                    }
                    Some(_) => continue,
                    None => {
                        if !upstreams.contains_key(&path.remote) && upstreams.len() < MOST_CLIENTS {
                            let port =
                                Port { client: Some((path, now() + SILENCE)), ..Port::default() };
                            upstreams.insert(path.remote, ports.insert(port, [])?);
                        }
                        let Some(&upstream) = upstreams.get(&path.remote) else { continue };
                        (path.remote, Side::Client, upstream, server.into())
                    }
                };
                if let Some(name) = joins.watch(client, sender, &bytes) {
                    println!("{name:?} joins from {client}");
                }
                ports[next].outgoing.push_back((destination, bytes));
            }
            if let Some((client, _)) = ports[id].client.filter(|&(_, expiry)| expiry <= now()) {
                ports.remove(id);
                upstreams.remove(&client.remote);
                joins.clients.remove(&client.remote);
            }
        }
    }
}
