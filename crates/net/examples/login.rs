//! Logs in: `cargo run --example login -- 127.0.0.1:7777`, against `uewire serve`.

use std::net::SocketAddr;

use uewire_net::Driver;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{Client, ClientConfig, ClientEvent};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server: SocketAddr =
        std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:7777").parse()?;
    let config = ClientConfig::new(Profile::default(), NetworkVersion(0));
    let mut client = Driver::new(Client::new(config, &mut rand::rng())?, [])?;
    client.connect(server);
    loop {
        client.wait(None)?;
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
                ClientEvent::TravelFailed { failure, .. } => return Err(failure.into()),
                ClientEvent::Drained { .. } => return Ok(()),
                _ => {}
            }
        }
    }
}
