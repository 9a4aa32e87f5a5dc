//! Logs in over a `std` socket: `cargo run --example login -- 127.0.0.1:7777`, against `uewire serve`.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{Client, ClientConfig, ClientEvent, Instant};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server: SocketAddr =
        std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:7777").parse()?;
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    let start = std::time::Instant::now();
    let now = || Instant::from(start.elapsed());

    let config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut client = Client::new(config, &mut rand::rng())?;
    client.connect(server);

    let mut outgoing = Vec::new();
    let mut incoming = [0; 2048];
    loop {
        while let Some(event) = client.poll_event() {
            match event {
                ClientEvent::LoadMap { id, url, .. } => {
                    println!("loading {:?}", url.map());
                    client.map_loaded(id)?;
                }
                ClientEvent::Joined => {
                    println!("joined");
                    client.close();
                }
                ClientEvent::TravelFailed { failure, .. } => {
                    return Err(failure.to_string().into());
                }
                ClientEvent::Drained { .. } => return Ok(()),
                _ => {}
            }
        }
        while let Some(path) = client.poll_transmit(now(), &mut outgoing) {
            socket.send_to(&outgoing, path.remote)?;
        }

        let wait = client.poll_timeout().map(|due| (due - now()).max(Duration::from_millis(1)));
        socket.set_read_timeout(wait)?;
        if let Ok((len, from)) = socket.recv_from(&mut incoming) {
            client.handle_datagram(now(), from, &incoming[..len]);
        }
        client.handle_timeout(now());
    }
}
