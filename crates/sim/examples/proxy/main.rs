//! A passive proxy: it passes every datagram on unchanged, and logs who joins.
//!
//! ```sh
//! uewire serve --listen 127.0.0.1:7001 &
//! cargo run --example proxy -- 127.0.0.1:7777 127.0.0.1:7001 4.21 &
//! uewire connect '127.0.0.1:7777?Name=Ann'
//! ```

mod joins;

use std::collections::HashMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use uewire_proto::codec::Side;

use joins::Joins;

/// A client is forgotten when the server has sent it nothing for this long.
const SILENCE: Duration = Duration::from_secs(60);
const MOST_CLIENTS: usize = 512;

struct Proxy {
    joins: Joins,
    /// Each client's own socket towards the server.
    upstreams: HashMap<SocketAddr, Arc<UdpSocket>>,
}

impl Proxy {
    fn watch(&mut self, client: SocketAddr, sender: Side, bytes: &[u8]) {
        if let Some(name) = self.joins.watch(client, sender, bytes) {
            println!("{name:?} joins from {client}");
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [listen, server, profile] = &args[..] else {
        return Err("usage: proxy LISTEN SERVER PROFILE".into());
    };
    let (front, server) = (Arc::new(UdpSocket::bind(listen)?), server.parse::<SocketAddr>()?);
    let joins = Joins { profile: profile.parse()?, ..Joins::default() };
    let shared = Arc::new(Mutex::new(Proxy { joins, upstreams: HashMap::new() }));
    println!("listening on {}", front.local_addr()?);

    let mut buffer = [0; 2048];
    loop {
        let Ok((len, client)) = front.recv_from(&mut buffer) else { continue };
        let mut proxy = shared.lock().expect("no thread panics");
        if !proxy.upstreams.contains_key(&client) && proxy.upstreams.len() < MOST_CLIENTS {
            let upstream =
                Arc::new(UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?);
            upstream.connect(server)?;
            upstream.set_read_timeout(Some(SILENCE))?;
            proxy.upstreams.insert(client, upstream.clone());
            let (front, shared) = (front.clone(), shared.clone());
            std::thread::spawn(move || pass_back(&upstream, &front, client, &shared));
        }
        if let Some(upstream) = proxy.upstreams.get(&client).cloned() {
            proxy.watch(client, Side::Client, &buffer[..len]);
            _ = upstream.send(&buffer[..len]);
        }
    }
}

fn pass_back(upstream: &UdpSocket, front: &UdpSocket, client: SocketAddr, shared: &Mutex<Proxy>) {
    let (mut buffer, proxy) = ([0; 2048], || shared.lock().expect("no thread panics"));
    while let Ok(len) = upstream.recv(&mut buffer) {
        proxy().watch(client, Side::Server, &buffer[..len]);
        _ = front.send_to(&buffer[..len], client);
    }
    let mut proxy = proxy();
    proxy.upstreams.remove(&client);
    proxy.joins.clients.remove(&client);
}
