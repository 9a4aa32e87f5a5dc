//! What `connect` does when a server kicks its players or sends them on.

use std::net::UdpSocket;

use uewire_codec::actor::ControllerRpc;
use uewire_codec::message::Welcome;
use uewire_codec::url::TravelType;
use uewire_codec::value::Text;
use uewire_codec::{NetworkVersion, Profile};
use uewire_net::{Driver, Socket, now};
use uewire_proto::player::{PlayerConfig, PlayerServer, ServerPlayerEvent, TravelOrder};
use uewire_proto::{ConnectionId, Server, ServerConfig, ServerEvent};

use crate::sockets::Serving;
use crate::*;

/// Starts a 5.7 server that lets everyone in to `map`, and calls `act` once a player has a controller.
pub fn game(
    map: &str,
    mut act: impl FnMut(&mut PlayerServer, ConnectionId) + Send + 'static,
) -> String {
    let profile: Profile = "5.7".parse().unwrap();
    let config = ServerConfig::new(profile, NetworkVersion(0));
    let server = Server::new(config, now(), &mut rand::rng()).unwrap();
    let server = PlayerServer::new(server, PlayerConfig::new(&profile));
    let socket = Socket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().to_string();
    let mut server = Driver::new(server, [socket]).unwrap();
    let welcome = Welcome::new(map, "");
    std::thread::spawn(move || {
        while server.wait(None).is_ok() {
            while let Some((id, event)) = server.poll_event() {
                match event {
                    ServerPlayerEvent::Connection(ServerEvent::Login(_)) => {
                        _ = server.accept_login(id, welcome.clone());
                    }
                    ServerPlayerEvent::Connection(ServerEvent::JoinRequest { .. }) => {
                        _ = server.accept_join(id);
                    }
                    ServerPlayerEvent::Controller { .. } => act(&mut server, id),
                    _ => {}
                }
            }
        }
    });
    address
}

pub fn sending_to(url: &str) -> String {
    let order = TravelOrder::to_server(url);
    game("Lobby", move |server, id| server.travel(id, &order).unwrap())
}

/// The exit status and the results of three clients.
fn load(server: &str, flags: &[&str]) -> (i32, Value) {
    let connect = ["connect", server, "--engine", "5.7", "--clients", "3", "--json"];
    let ran = run(&[&connect[..], flags].concat());
    (ran.code, ran.rows().remove(0))
}

#[test]
fn every_way_to_turn_a_player_out_is_a_failure() {
    type Act = fn(&mut PlayerServer, ConnectionId);
    let ways: [(&str, Act); 5] = [
        (r#"kicked: "Go""#, |server, id| server.kick(id, "Go").unwrap()),
        (r#"kicked: "Go""#, |server, id| {
            let rpc = ControllerRpc::ClientWasKicked { reason: Some(Text::new("Go")) };
            server.call_controller(id, &rpc).unwrap();
        }),
        (r#"told to leave: "Go""#, |server, id| {
            let reason = Some(Text::new("Go"));
            let rpc = ControllerRpc::ClientReturnToMainMenuWithTextReason { reason };
            server.call_controller(id, &rpc).unwrap();
        }),
        (r#"refused: "Go""#, |server, id| server.refuse(id, "Go").unwrap()),
        ("closed by the peer", |server, id| server.disconnect(id).unwrap()),
    ];
    for (reason, act) in ways {
        let server = game("Lobby", act);
        for hold in ["0", "1m"] {
            let (code, result) = load(&server, &["--hold", hold]);
            // A Failure or a close can overtake the controller, and then it ends the login.
            let count = |key: &str| result[key][reason].as_u64().unwrap_or(0);
            assert!(code == 1 && count("dropped") + count("failures") == 3, "{reason} {result}");
        }
        let ran = run(&["connect", &server, "--engine", "5.7"]);
        assert!(ran.code == 1 && ran.err.contains(reason), "{ran:?}");
    }
}

#[test]
fn players_follow_an_order_to_another_server_with_their_options() {
    let families = ["127.0.0.1:0", "[::1]:0"].into_iter().filter(|it| UdpSocket::bind(it).is_ok());
    for listen in families {
        let mut arena = Serving::start(listen, &["--engine", "5.7"]);
        let by_name = format!("unreal://{}", arena.address.replace("127.0.0.1", "localhost"));
        let order = TravelOrder::to_server(&arena.address);
        let closes_at_once = game("Lobby", move |server, id| {
            server.travel(id, &order).unwrap();
            server.disconnect(id).unwrap();
        });
        let twice = sending_to(&sending_to(&by_name));
        for (lobby, travels) in [(sending_to(&arena.address), 3), (closes_at_once, 3), (twice, 6)] {
            let (code, result) = load(&format!("{lobby}?Name=Ann"), &[]);
            assert!(code == 0 && result["joined"] == 3 && result["travels"] == travels, "{result}");
            let log = [(); 6].map(|()| arena.line()).join("\n");
            assert_eq!(log.matches(r#""Ann" joined"#).count(), 3, "{log}");
        }
    }
}

#[test]
fn players_follow_a_change_of_map_whether_or_not_it_is_seamless() {
    for seamless in [true, false] {
        let mut moved = std::collections::HashSet::new();
        let server = game("Lobby", move |server, id| {
            if moved.insert(server.server().info(id).unwrap().path.remote) {
                server.travel(id, &TravelOrder::to_map("/Game/Next", seamless)).unwrap();
            }
        });
        let (code, result) = load(&server, &["--hold", "0.5"]);
        assert!(code == 0 && result["travels"] == 3, "{result}");
    }
}

#[test]
fn a_travel_that_leads_nowhere_is_a_failure() {
    let fails = |lobby: &str, flags: &[&str], cause: &str| {
        let (code, result) = load(lobby, flags);
        let (reason, count) = result["dropped"].as_object().unwrap().iter().next().unwrap();
        assert!(code == 1 && *count == 3, "{result}");
        assert!(reason.starts_with("did not arrive: ") && reason.contains(cause), "{result}");
    };
    let ordering = |url: &str, how: TravelType| {
        let mut order = TravelOrder::to_map(url, false);
        order.how = how;
        game("Lobby", move |server, id| server.travel(id, &order).unwrap())
    };
    let other_build = Serving::start("127.0.0.1:0", &["--engine", "5.7", "--network-version", "9"]);
    fails(&sending_to(&other_build.address), &[], "versions differ");
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    fails(&sending_to(&silent.local_addr().unwrap().to_string()), &["--timeout", "3"], "timed out");
    fails(&sending_to("127.0.0.1:99999"), &[], "is not a port");
    fails(&ordering("/Game/Menu", TravelType::Absolute), &[], "names no server");
    fails(&ordering("/Game/Again", TravelType::Relative), &[], "more than 8 times");
    #[cfg(target_os = "linux")]
    {
        let (_closed, address) = sockets::closed_port();
        fails(&sending_to(&address), &["--hold", "1s"], "the port is closed");
    }
}
