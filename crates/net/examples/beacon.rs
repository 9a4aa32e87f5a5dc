//! A beacon host that reserves places, and a client that asks for some: `cargo run --example beacon`.

use std::net::SocketAddr;
use std::sync::Arc;

use uewire_net::{Driver, Socket, now};
use uewire_proto::codec::schema::{SchemaFile, Value};
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::player::{ClientPlayerEvent, PlayerClient, PlayerConfig};
use uewire_proto::player::{PlayerServer, ServerPlayerEvent, Spawn};
use uewire_proto::{Client, ClientConfig, ClientEvent, Server, ServerConfig, ServerEvent};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const BEACON: &str = "LobbyBeacon";
const SCHEMA: &str = r#"{"uewire-schema": 1, "classes": {"LobbyBeacon": {
  "parent": "OnlineBeaconClient", "bound": 14, "rpcs": [
    {"index": 11, "name": "ClientReserved", "parameters": [{"name": "Granted", "type": "bool"}]},
    {"index": 12, "name": "ServerReserve", "parameters": [{"name": "Places", "type": "u8"}]}]}}}"#;

fn game(profile: Profile) -> Result<PlayerConfig> {
    let mut config = PlayerConfig::new(&profile);
    config.schema = Arc::new(config.schema.with(&SchemaFile::from_json(SCHEMA.as_bytes())?)?);
    Ok(config)
}

fn host(socket: Socket, profile: Profile, mut free_places: i128) -> Result<()> {
    use {ServerEvent::*, ServerPlayerEvent::*};
    let mut config = ServerConfig::new(profile, NetworkVersion(0));
    config.beacon_host = true;
    let server = Server::new(config, now(), &mut rand::rng())?;
    let mut host = Driver::new(PlayerServer::new(server, game(profile)?), [socket])?;
    loop {
        host.wait(None)?;
        // One client's lost connection must not stop the host, so errors are dropped.
        while let Some((id, event)) = host.poll_event() {
            match event {
                Connection(BeaconRequest { beacon_type, .. }) if beacon_type == BEACON => {
                    _ = host.accept_beacon(id, &Spawn::new("/Script/Lobby.LobbyBeacon"));
                }
                Connection(BeaconRequest { .. }) => _ = host.refuse(id, "No such beacon."),
                Rpc { actor, name: Some(name), parameters: Some(values), .. }
                    if name == "ServerReserve" =>
                {
                    let places = values[0].as_integer().filter(|&places| places <= free_places);
                    free_places -= places.unwrap_or(0);
                    _ = host.call_named(actor, "ClientReserved", [places.is_some().into()]);
                }
                _ => {}
            }
        }
    }
}

/// Asks a host for places, and says whether it has granted them.
fn reserve(host: SocketAddr, profile: Profile, places: u8) -> Result<bool> {
    use {ClientEvent::*, ClientPlayerEvent::*};
    let mut config = ClientConfig::new(profile, NetworkVersion(0));
    config.beacon_type = Some(BEACON.into());
    let client = Client::new(config, &mut rand::rng())?;
    let mut client = Driver::new(PlayerClient::new(client, game(profile)?), [])?;
    client.connect(host);
    let mut is_granted = false;
    loop {
        client.wait(None)?;
        while let Some(event) = client.poll_event() {
            match event {
                Beacon { actor, .. } => {
                    client.call_named(actor.id, "ServerReserve", [places.into()])?
                }
                Rpc { name: Some(name), parameters, .. } if name == "ClientReserved" => {
                    is_granted = parameters == Some(vec![Value::Bool(true)]);
                    client.close();
                }
                Connection(TravelFailed { failure, .. }) => return Err(failure.into()),
                Connection(Drained { .. }) => return Ok(is_granted),
                _ => {}
            }
        }
    }
}

/// Starts a host with four places, and has each party ask in turn.
fn reserve_all(parties: &[u8]) -> Result<Vec<bool>> {
    let profile = "5.7".parse()?;
    let socket = Socket::bind("127.0.0.1:0")?;
    let address = socket.local_addr();
    std::thread::spawn(move || host(socket, profile, 4));
    parties.iter().map(|&places| reserve(address, profile, places)).collect()
}

fn main() -> Result<()> {
    println!("parties of 3, 2 and 1 for four places: {:?}", reserve_all(&[3, 2, 1])?);
    Ok(())
}

#[test]
fn places_are_granted_while_there_are_enough() {
    assert_eq!(reserve_all(&[3, 2, 1]).unwrap(), [true, false, true]);
}
