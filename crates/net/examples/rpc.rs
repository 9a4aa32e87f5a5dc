//! A server that admits players and answers one RPC, and a bot that calls it:
//! `cargo run --example rpc`.

use std::net::SocketAddr;

use uewire_net::{Driver, Socket, now};
use uewire_proto::codec::actor::{FieldIndex, NetField};
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::{Context, NetworkVersion, Profile, Side};
use uewire_proto::player::{ClientPlayerEvent, PlayerClient, PlayerConfig};
use uewire_proto::player::{PlayerServer, ServerPlayerEvent};
use uewire_proto::{Client, ClientConfig, ClientEvent, Server, ServerConfig, ServerEvent};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

// The game adds ServerDouble(i32) and ClientDoubled(i32) behind the 93 fields of the stock controller.
const SERVER_DOUBLE: FieldIndex = FieldIndex(93);
const CLIENT_DOUBLED: FieldIndex = FieldIndex(94);

fn game(profile: Profile) -> Result<PlayerConfig> {
    let mut config = PlayerConfig::new(&profile);
    config.rpcs = Some("5.7,bound=96".parse()?);
    Ok(config)
}

fn doubled(call: &NetField<'_>, profile: Profile) -> Result<NetField<'static>> {
    let number: Option<i32> = call.parameters(&Context::new(profile, Side::Client))?;
    let answer = number.map(|number| number.wrapping_mul(2));
    Ok(NetField::rpc(CLIENT_DOUBLED, &answer, &Context::new(profile, Side::Server))?)
}

fn serve(socket: Socket, profile: Profile) -> Result<()> {
    use {ServerEvent::*, ServerPlayerEvent::*};
    let config = ServerConfig::new(profile, NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng())?;
    let mut server = Driver::new(PlayerServer::new(server, game(profile)?), [socket])?;
    loop {
        server.wait(None)?;
        // One player's bad RPC or lost connection must not stop the server, so errors are dropped.
        while let Some((id, event)) = server.poll_event() {
            match event {
                Connection(Login(_)) => _ = server.accept_login(id, Welcome::new("/Game/Town", "")),
                Connection(JoinRequest { .. }) => _ = server.accept_join(id),
                Rpc { actor, call, .. } if call.index == SERVER_DOUBLE => {
                    _ = doubled(&call, profile).map(|answer| server.call(actor, &answer));
                }
                _ => {}
            }
        }
    }
}

/// Joins, calls an RPC on its controller, and gives the answer.
fn bot(server: SocketAddr, profile: Profile, question: &NetField<'_>) -> Result<NetField<'static>> {
    use {ClientEvent::*, ClientPlayerEvent::*};
    let client = Client::new(ClientConfig::new(profile, NetworkVersion(0)), &mut rand::rng())?;
    let mut bot = Driver::new(PlayerClient::new(client, game(profile)?), [])?;
    bot.connect(server);
    loop {
        bot.wait(None)?;
        while let Some(event) = bot.poll_event() {
            match event {
                Connection(LoadMap { id, .. }) => bot.map_loaded(id)?,
                Connection(TravelFailed { failure, .. }) => return Err(failure.into()),
                Controller { actor, .. } => bot.call(actor.id, question)?,
                Rpc { call, .. } if call.index == CLIENT_DOUBLED => return Ok(call),
                _ => {}
            }
        }
    }
}

/// Starts a server, and has a bot ask it for twice `number`.
fn ask(number: i32) -> Result<Option<i32>> {
    let profile = "5.7".parse()?;
    let socket = Socket::bind("127.0.0.1:0")?;
    let address = socket.local_addr();
    std::thread::spawn(move || serve(socket, profile));
    let call = NetField::rpc(SERVER_DOUBLE, &Some(number), &Context::new(profile, Side::Client))?;
    Ok(bot(address, profile, &call)?.parameters(&Context::new(profile, Side::Server))?)
}

fn main() -> Result<()> {
    println!("twice 21 is {}", ask(21)?.unwrap_or_default());
    Ok(())
}

#[test]
fn the_bot_gets_the_servers_answer() {
    assert_eq!(ask(-617).unwrap(), Some(-1234));
}
