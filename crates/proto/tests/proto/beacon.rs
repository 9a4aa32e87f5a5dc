//! Beacons, and the control messages that are no step of a login.

use uewire_proto::codec::message::{ControlMessage, Hello, Login};
use uewire_proto::codec::primitive::{NetGuid, PlayerId};
use uewire_proto::codec::url::TravelType;
use uewire_proto::login::{Action, ServerLogin, ServerLoginState};
use uewire_proto::player::{
    ClientPlayerEvent as OnClient, PlayerConfig, ServerPlayerEvent as OnServer, Spawn,
};

use crate::*;

const PARTY: &str = "PartyBeaconClient";

fn make_beacon(client: &mut ClientConfig, server: &mut ServerConfig) {
    client.beacon_type = Some(PARTY.into());
    client.player_id = PlayerId::new("ann", &client.common.profile);
    server.beacon_host = true;
}

fn until_request<M: Middlebox>(net: &mut Net<M>) -> ConnectionId {
    let is_asked = |net: &mut Net<M>| {
        has!(server_events(net), ServerEvent::BeaconRequest { beacon_type: PARTY })
    };
    assert!(net.run_until(secs(10.0), is_asked), "{:?}", net.clients[0].events);
    net.servers[0].events[0].0
}

// Rules: N1
#[test]
fn a_beacon_connects_in_every_era_whichever_message_is_lost() {
    let steps = [
        "Hello",
        "BeaconWelcome",
        "Netspeed",
        "BeaconJoin",
        "BeaconAssignGUID",
        "BeaconNetGUIDAck",
    ];
    for (profile, lost) in
        eras().flat_map(|profile| [""].into_iter().chain(steps).map(move |it| (profile, it)))
    {
        let mut net = pair_with(profile, make_beacon).with_middlebox(drop_first(lost, profile));
        let id = until_request(&mut net);
        assert!(has!(
            server_events(&net),
            ServerEvent::BeaconRequest { player_id: Box::new(PlayerId::new("ann", &profile)) }
        ));
        server(&mut net).accept_beacon(id, NetGuid(6)).unwrap();
        net.run_for(secs(2.0));
        assert!(has!(net.clients[0].events, ClientEvent::BeaconAccepted { actor: NetGuid(6) }));
        assert_eq!(net.servers[0].players(), [id], "{profile}, {lost}");
        assert!(!lost.is_empty() || story(&net, profile).ends_with(&steps.join(" ")), "{profile}");
    }
}

// Rules: N1
#[test]
fn a_beacon_is_encrypted_as_a_login_is() {
    let profile = profile("5.3,handler-bits=1");
    let mut net = pair_with(profile, |client, server| {
        make_beacon(client, server);
        server.require_encryption = true;
    });
    (net.clients[0].key, net.servers[0].key) = (Some([1; 32]), Some([1; 32]));
    client(&mut net).travel("127.0.0.1?EncryptionToken=t", TravelType::Absolute);
    until_request(&mut net);
    assert!(!story(&net, profile).contains("Beacon"));
}

// Rules: N2
#[test]
fn a_beacon_host_takes_each_step_only_in_its_turn_and_says_what_was_wrong() {
    use ServerLoginState::*;
    let profile = profile("5.7");
    let mut config = ServerConfig::new(profile, NetworkVersion(1));
    config.beacon_host = true;
    let messages = [
        Message::Hello(Hello::new(NetworkVersion(1), &profile)),
        Message::BeaconJoin { beacon_type: PARTY.into(), player_id: PlayerId::new("", &profile) },
        Message::BeaconNetGUIDAck { beacon_type: PARTY.into() },
        Message::Netspeed { rate: 5000 },
        Message::Login(Login::new("", &profile)),
        Message::Join,
    ];
    // Each state, the state that each of those messages leads to, and the message that goes on.
    let table = [
        (AwaitHello, [AwaitBeaconJoin, Ended, Ended, Ended, Ended, Ended], Some(0)),
        (AwaitBeaconJoin, [Ended, JudgeBeacon, Ended, AwaitBeaconJoin, Ended, Ended], Some(1)),
        (JudgeBeacon, [Ended, Ended, Ended, JudgeBeacon, Ended, Ended], None),
        (AwaitBeaconAck, [Ended, Ended, Joined, AwaitBeaconAck, Ended, Ended], Some(2)),
    ];
    let mut login = ServerLogin::new(0);
    for (state, successors, step) in table {
        assert_eq!(login.state(), state);
        for (message, successor) in messages.iter().zip(successors) {
            let (mut copy, mut out) = (login.clone(), Vec::new());
            copy.handle_message(message.clone().into(), &config, &mut out);
            assert_eq!(copy.state(), successor, "{message:?} in {state:?}");
            let names_it = matches!(out.first(), Some(Action::Send(ControlMessage { body: Message::Failure { reason }, .. })) if reason.text().contains(message.name()));
            assert_eq!(names_it, successor == Ended);
        }
        let accepted = login.accept_beacon(NetGuid(2), &config, &mut Vec::new());
        assert_eq!(accepted.is_ok(), step.is_none());
        step.into_iter().for_each(|at| {
            login.handle_message(messages[at].clone().into(), &config, &mut Vec::new())
        });
    }
}

// Rules: N2
#[test]
fn a_beacon_client_at_a_game_server_says_so_and_loads_no_map() {
    let mut net = pair_with(profile("5.3"), |client, _| client.beacon_type = Some(PARTY.into()));
    net.run_for(secs(1.0));
    let ending = net.clients[0].ending().unwrap().to_string();
    assert!(ending.ends_with("Challenge came while waiting for BeaconWelcome"), "{ending}");
    assert!(!net.clients[0].events.iter().any(|it| matches!(it, ClientEvent::LoadMap { .. })));
}

// Rules: N3
#[test]
fn a_beacons_actor_opens_with_client_on_connected_and_takes_calls() {
    let profile = profile("5.7");
    let (mut client, mut server) = (
        ClientConfig::new(profile, NetworkVersion(1)),
        ServerConfig::new(profile, NetworkVersion(1)),
    );
    make_beacon(&mut client, &mut server);
    let mut net =
        uewire_sim::player::pair_with(client, server, &PlayerConfig::new(&profile), 1).unwrap();
    net.run_for(secs(0.1));
    let id = net.servers[0].events[0].0;
    let spawn = Spawn::new("/Script/OnlineSubsystemUtils.PartyBeaconClient");
    net.servers[0].server.accept_beacon(id, &spawn).unwrap();
    net.run_for(secs(0.1));
    let [.., OnClient::Beacon { actor, .. }, connected] = &net.clients[0].events.clone()[..] else {
        panic!()
    };
    assert!(is!(
        *connected,
        OnClient::Rpc { actor: actor.id, name: Some("ClientOnConnected".to_string()) }
    ));

    let call =
        codec::actor::NetField { index: codec::actor::FieldIndex(19), bits: BitBuf::new().into() };
    net.clients[0].client.call(actor.id, &call).unwrap();
    net.run_for(secs(0.1));
    let [.., (_, OnServer::Beacon { actor: beacon, .. }), (_, told)] = &net.servers[0].events[..]
    else {
        panic!()
    };
    assert!(
        beacon.object() == actor.id && is!(*told, OnServer::Rpc { actor: *beacon, call: call })
    );
    assert_eq!(
        net.servers[0].server.kick(id, ""),
        Err(uewire_proto::player::PlayerError::NoRpcTable)
    );
}

// Rules: S18
#[test]
fn a_games_own_messages_are_events_in_the_stages_that_it_names_and_in_no_other() {
    let own = ControlMessage::from(Message::Raw { id: 200, body: payload(4, 1) });
    for (message, stage) in
        [own, debug_text("ticket")].iter().flat_map(|it| [(it, Stage::Login), (it, Stage::Playing)])
    {
        let mut net = pair_with(profile("5.3"), |client, server| {
            client.own_login = true;
            client.common.game_messages.push((200, Stage::Application));
            server.common.game_messages.push((message.body.id(), stage));
        });
        net.run_for(secs(0.1));
        let id = net.servers[0].events[0].0;
        server(&mut net).send_message(id, message).unwrap();
        client(&mut net).send_message(message).unwrap();
        net.run_for(secs(0.1));
        let message = Box::new(message.clone());
        assert!(has!(net.clients[0].events, ClientEvent::Message { message: message }));
        assert_eq!(
            has!(server_events(&net), ServerEvent::Message { message: message }),
            stage == Stage::Login
        );
        assert_eq!(net.servers[0].ending().is_none(), stage == Stage::Login);
    }
}

// Rules: S10
#[test]
fn a_split_screen_join_and_a_controller_swap_reach_the_game_with_their_fields() {
    let profile = profile("5.7");
    let (mut net, _) = joined(profile);
    let id = PlayerId::new("bob", &profile);
    for message in [
        Message::JoinSplit { url: "?Name=Bob".into(), player_id: id.clone() },
        Message::JoinNoPawnSplit { url: "".into(), player_id: id.clone() },
        Message::PCSwap { child: -1 },
    ] {
        client(&mut net).send_message(&message.into()).unwrap();
    }
    net.servers[0].events.clear();
    net.run_for(secs(0.1));
    assert_events!(
        server_events(&net),
        [
            ServerEvent::JoinSplit {
                url: Box::new("?Name=Bob".into()),
                player_id: Box::new(id.clone()),
                no_pawn: false
            },
            ServerEvent::JoinSplit { no_pawn: true },
            ServerEvent::ControllerSwap { child: -1 },
        ]
    );
}
