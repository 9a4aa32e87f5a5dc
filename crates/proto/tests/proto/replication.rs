//! Properties, shared actors and the PlayerState.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use uewire_proto::codec::actor::Handle;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::schema::{SchemaFile, Value};
use uewire_proto::player::{
    Audience, ClientPlayerEvent as OnClient, PlayerConfig, PlayerError, PlayerServer,
    ServerPlayerEvent as OnServer, Spawn,
};
use uewire_sim::player::{PlayerBot, PlayerHost};

use crate::*;

type Game = Network<PlayerBot, PlayerHost>;

const HERO: &str = "/Game/Hero.Hero_C";
const SCHEMA: &str = r#"{"uewire-schema": 1, "classes": {
  "Hero_C": {"parent": "Pawn", "bound": 13,
    "properties": [{"handle": 30, "name": "Health", "type": "i32"},
                   {"handle": 31, "name": "Motto", "type": "string"},
                   {"handle": 32, "name": "Friend", "type": "object"}],
    "rpcs": [{"index": 10, "name": "ServerPing", "parameters": [{"name": "Number", "type": "i32"}]},
             {"index": 11, "name": "ClientPong", "parameters": [{"name": "Number", "type": "i32"}]}]}}}"#;

fn layer(profile: Profile) -> PlayerConfig {
    let mut config = PlayerConfig::new(&profile);
    let file = SchemaFile::from_json(SCHEMA.as_bytes()).unwrap();
    config.schema = Arc::new(config.schema.with(&file).unwrap());
    config
}

/// A server with no players yet, 25 ms from each that comes.
fn game_with(profile: Profile, seed: u64, layer: PlayerConfig) -> Game {
    let config = ServerConfig::new(profile, NetworkVersion(1));
    let server = Server::new(config, Instant::ZERO, &mut InsecureRng::new(seed)).unwrap();
    let mut net = Network::new(seed);
    net.add_server(Network::SERVER, PlayerHost::new(server, layer));
    net.conditions = Conditions::delayed(secs(0.025));
    net.log = None;
    net
}

fn game(profile: Profile) -> Game {
    game_with(profile, 1, layer(profile))
}

fn host(net: &mut Game) -> &mut PlayerServer {
    &mut net.servers[0].server
}

fn add_player(net: &mut Game, name: &str) {
    let number = net.clients.len() as u16 + 1;
    let config = ClientConfig::new(host(net).server().config().common.profile, NetworkVersion(1));
    let mut client = Client::new(config, &mut InsecureRng::new(number.into())).unwrap();
    client.travel(&format!("127.0.0.1?Name={name}"), codec::url::TravelType::Absolute);
    let bot = PlayerBot::new(client, host(net).config().clone());
    net.add_client(SocketAddr::from(([127, 0, 0, 9], number)), bot);
}

/// Adds a player, and runs until it is in the game.
fn play(net: &mut Game, name: &str) -> ConnectionId {
    add_player(net, name);
    net.run_for(secs(1.0));
    let mut events = net.servers[0].events.iter().rev();
    events.find(|event| matches!(event.1, OnServer::Controller { .. })).unwrap().0
}

/// The last value of each property of each actor that is open.
fn view(bot: &PlayerBot) -> BTreeMap<(NetGuid, &str), &Value> {
    let mut values = BTreeMap::new();
    for event in &bot.events {
        match event {
            OnClient::Property { actor, name, value, .. } => {
                _ = values.insert((*actor, &**name), &**value)
            }
            OnClient::ActorClosed { actor, .. } => values.retain(|key, _| key.0 != *actor),
            _ => {}
        }
    }
    values
}

fn history(bot: &PlayerBot, of: NetGuid, property: &str) -> Vec<i128> {
    let values = bot.events.iter().filter_map(|event| match event {
        OnClient::Property { actor, name, value, .. } if *actor == of && name == property => {
            value.as_integer()
        }
        _ => None,
    });
    values.collect()
}

fn names_seen(bot: &PlayerBot) -> Vec<String> {
    let names = view(bot).into_iter().filter(|((_, name), _)| *name == "PlayerNamePrivate");
    names.map(|(_, value)| value.text().unwrap()).collect()
}

// Rules: P12 P13
#[test]
fn under_loss_and_jitter_every_client_comes_to_the_newest_values_within_2_s() {
    for (profile, seed) in eras().flat_map(|profile| (0..2).map(move |seed| (profile, seed))) {
        let mut net = game_with(profile, seed, layer(profile));
        net.conditions.loss = 0.2;
        net.conditions.delay = secs(0.02)..=secs(0.06);
        let heroes = [(); 6]
            .map(|()| host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Everyone).unwrap());
        add_player(&mut net, "Early");
        for tick in 0..300 {
            // Some actors come to rest early, so that only a repeat can mend their last loss.
            for &hero in heroes.iter().take(1 + (300 - tick as usize) / 50) {
                host(&mut net).set(hero, "Health", tick).unwrap();
            }
            // This one is too long for a packet.
            if tick % 100 == 99 {
                host(&mut net).set(heroes[0], "Motto", &*tick.to_string().repeat(330)).unwrap();
            }
            if tick == 100 {
                add_player(&mut net, "Late");
            }
            net.run_for(secs(0.04));
        }
        assert!(net.run_until(secs(60.0), |net| net.clients.iter().all(PlayerBot::has_joined)));
        net.conditions.loss = 0.0;
        net.run_for(secs(2.0));

        let server = &net.servers[0].server;
        for (bot, hero) in net.clients.iter().flat_map(|bot| heroes.map(|hero| (bot, hero))) {
            for name in ["Health", "Motto"] {
                let seen = view(bot).get(&(hero, name)).copied();
                assert_eq!(seen, server.get(hero, name), "{profile}, seed {seed}");
            }
            assert!(history(bot, hero, "Health").is_sorted(), "{profile}, seed {seed}");
        }
    }
}

// Rules: P12
#[test]
fn only_what_has_changed_is_sent() {
    let mut net = game(profile("5.7"));
    let hero = host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Everyone).unwrap();
    host(&mut net).set(hero, "Motto", "Onward").unwrap();
    play(&mut net, "Ann");
    net.clients[0].events.clear();
    host(&mut net).set(hero, "Motto", "Onward").unwrap();
    host(&mut net).set(hero, Handle(30), 1).unwrap();
    host(&mut net).set(hero, "Health", 2).unwrap();
    net.run_for(secs(1.0));
    assert_events!(
        net.clients[0].events,
        [OnClient::Property { actor: hero, name: "Health", value: Box::new(2.into()) }]
    );
}

// Rules: P12
#[test]
fn a_value_that_cannot_be_sent_is_refused_and_changes_nothing() {
    let mut net = game(profile("5.7"));
    let server = host(&mut net);
    let [hero, other] = [HERO, "/Game/Other.Other_C"]
        .map(|class| server.spawn_shared(&Spawn::new(class), Audience::Nobody).unwrap());
    server.set(hero, "Health", 7).unwrap();
    assert_eq!(server.set(hero, "Mana", 1), Err(PlayerError::UnknownProperty));
    assert_eq!(server.set(other, "Health", 1), Err(PlayerError::UnknownClass));
    assert_eq!(server.set(NetGuid(100), "Health", 1), Err(PlayerError::NoSuchActor));
    assert_eq!(server.set(hero, "Motto", &*"x".repeat(40_000)), Err(CallError::TooLarge.into()));
    for wrong in [Value::from("full"), u64::MAX.into()] {
        assert!(matches!(
            server.set(hero, "Health", wrong),
            Err(PlayerError::Call(CallError::Encode(_)))
        ));
    }
    assert_eq!([server.get(hero, "Health"), server.get(hero, "Motto")], [Some(&7.into()), None]);
}

// Rules: P14
#[test]
fn a_player_sees_only_what_it_is_shown_and_the_whole_state_when_shown_again() {
    for (profile, seed) in
        ["4.21", "5.7"].into_iter().flat_map(|it| (0..10).map(move |seed| (profile(it), seed)))
    {
        let mut net = game_with(profile, seed, layer(profile));
        let [ann, _] = ["Ann", "Bob"].map(|name| play(&mut net, name));
        net.conditions.loss = 0.2;
        let hero = host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Nobody).unwrap();
        host(&mut net).set(hero, "Motto", "Secret").unwrap();
        for tick in 0..40 {
            host(&mut net).set(hero, "Health", tick).unwrap();
            match tick % 4 {
                1 => _ = host(&mut net).show(hero, ann).unwrap(),
                0 => host(&mut net).hide(hero, ann).unwrap(),
                _ => {}
            }
            net.run_for(secs(0.03));
        }
        net.conditions.loss = 0.0;
        net.run_for(secs(2.0));
        let seen = view(&net.clients[0]);
        assert_eq!(
            (seen[&(hero, "Health")], seen[&(hero, "Motto")]),
            (&39.into(), &"Secret".into())
        );
        assert!(history(&net.clients[0], hero, "Health").is_sorted());
        assert_eq!(history(&net.clients[1], hero, "Health"), []);

        host(&mut net).destroy(hero).unwrap();
        net.run_for(secs(1.0));
        assert!(view(&net.clients[0]).keys().all(|key| key.0 != hero));
        assert_eq!(host(&mut net).show(hero, ann), Err(PlayerError::NoSuchActor));
    }
}

// Rules: P14
#[test]
fn when_the_rate_is_short_every_actor_gets_its_turn_with_a_fresh_value() {
    let mut net = game(profile("4.22"));
    let heroes = Vec::from_iter(
        (0..200)
            .map(|_| host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Everyone).unwrap()),
    );
    play(&mut net, "Ann");
    net.run_for(secs(5.0));
    // These updates are over six times what 10 kB/s carries.
    for tick in 0..150 {
        heroes.iter().for_each(|&hero| host(&mut net).set(hero, "Health", tick).unwrap());
        let seen = net.clients[0].events.len();
        net.run_for(secs(1.0 / 30.0));
        for event in &net.clients[0].events[seen..] {
            let OnClient::Property { value, .. } = event else { panic!("{event:?}") };
            assert!(i128::from(tick) - value.as_integer().unwrap() <= 5, "{value:?} at {tick}");
        }
    }
    for hero in heroes {
        let ticks = [&[0], &history(&net.clients[0], hero, "Health")[..], &[149]].concat();
        assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] <= 10), "{ticks:?}");
    }
}

// Rules: P15
#[test]
fn a_reference_to_an_actor_that_has_not_arrived_is_resolved_when_it_does() {
    let mut net = game(profile("5.7"));
    let ann = play(&mut net, "Ann");
    let [hero, former, friend] = [Audience::Everyone, Audience::Nobody, Audience::Nobody]
        .map(|audience| host(&mut net).spawn_shared(&Spawn::new(HERO), audience).unwrap());
    for target in [former, friend] {
        host(&mut net).set(hero, "Friend", target).unwrap();
        net.run_for(secs(0.5));
    }
    net.clients[0].events.clear();
    [former, friend].into_iter().for_each(|it| _ = host(&mut net).show(it, ann).unwrap());
    net.run_for(secs(0.5));
    let [_, OnClient::ActorOpened { actor, .. }, resolved] = &net.clients[0].events[..] else {
        panic!()
    };
    assert_eq!(actor.id, friend);
    assert!(is!(*resolved, OnClient::Resolved { actor: hero, name: "Friend", target: friend }));
}

// Rules: P6
#[test]
fn rpcs_are_called_and_told_by_name_with_typed_parameters() {
    let mut net = game(profile("5.7"));
    let ann = play(&mut net, "Ann");
    let pawn = host(&mut net).spawn(ann, &Spawn::new(HERO)).unwrap();
    host(&mut net).possess(pawn).unwrap();
    net.run_for(secs(0.5));
    let client = &mut net.clients[0].client;
    client.call_named(pawn.object(), "ServerPing", [0.into()]).unwrap();
    assert_eq!(client.call_named(pawn.object(), "ServerPang", []), Err(PlayerError::UnknownRpc));
    host(&mut net).call_named(pawn, "ClientPong", [(-5).into()]).unwrap();
    net.run_for(secs(0.5));
    let (ping, pong) = (Some("ServerPing".to_string()), Some("ClientPong".to_string()));
    let told = &net.servers[0].events.last().unwrap().1;
    assert!(is!(
        *told,
        OnServer::Rpc { actor: pawn, name: ping, parameters: Some(vec![0.into()]) }
    ));
    assert!(has!(
        net.clients[0].events,
        OnClient::Rpc { name: pong, parameters: Some(vec![(-5).into()]) }
    ));
}

// Rules: P16
#[test]
fn each_player_has_a_named_player_state_that_is_linked_and_goes_with_it() {
    for release in ["4.22", "5.7"] {
        let profile = profile(release);
        let mut net = game_with(profile, 1, PlayerConfig::new(&profile));
        let [ann, _] = ["Ann", "Zoë"].map(|name| play(&mut net, name));
        let server = host(&mut net);
        let pawn =
            server.spawn_shared(&Spawn::new("/Script/Engine.Pawn"), Audience::Everyone).unwrap();
        let pawn = server.show(pawn, ann).unwrap();
        server.possess(pawn).unwrap();
        let (state, controller) =
            (server.player_state(ann).unwrap(), server.controller(ann).unwrap().object());
        net.run_for(secs(1.0));

        assert!(net.clients.iter().all(|bot| names_seen(bot) == ["Ann", "Zoë"]), "{release}");
        let seen = view(&net.clients[0]);
        for (actor, name, target) in [
            (controller, "PlayerState", state),
            (controller, "Pawn", pawn.object()),
            (pawn.object(), "PlayerState", state),
            (pawn.object(), "Controller", controller),
            (state, "Owner", controller),
        ] {
            assert_eq!(seen[&(actor, name)].as_object(), Some(target), "{release}: {name}");
        }
        net.clients[0].client.close();
        net.run_for(secs(1.0));
        assert_eq!(names_seen(&net.clients[1]), ["Zoë"]);
    }
}

// Rules: P16
#[test]
fn players_past_the_roster_see_only_themselves_and_other_releases_have_no_player_state() {
    let mut config = PlayerConfig::new(&profile("5.7"));
    config.roster_size = 2;
    let mut net = game_with(profile("5.7"), 1, config);
    ["A", "B", "C"].into_iter().for_each(|name| _ = play(&mut net, name));
    assert_eq!(
        Vec::from_iter(net.clients.iter().map(|bot| names_seen(bot).concat())),
        ["AB", "AB", "C"]
    );

    let mut net = game(profile("5.3"));
    let id = play(&mut net, "A");
    assert_eq!(host(&mut net).player_state(id), None);
    assert!(!net.clients[0].events.iter().any(|it| matches!(it, OnClient::ActorOpened { .. })));
}

// Rules: E13
#[test]
fn the_budget_counts_what_the_player_layer_keeps_for_each_player() {
    let [few, many] = [20, 100].map(|players| {
        let mut config = PlayerConfig::new(&profile("5.7"));
        config.roster_size = 2;
        let mut net = game_with(profile("5.7"), 1, config);
        (0..players).for_each(|_| _ = play(&mut net, &"N".repeat(256)));
        let server = net.servers.remove(0).server;
        (server.server().memory_bytes(), crate::memory::heap_of(server))
    });
    let (counted, heap) = (many.0 - few.0, many.1 - few.1);
    assert!((counted / 2..=counted).contains(&heap), "{heap} against {counted}");
}

/// Gives the server a client's close of an actor's channel, and leaves its event unpolled.
fn close_unnoticed(net: &mut Game, actor: NetGuid) {
    let opening = net.clients[0].events.iter().find_map(|event| match event {
        OnClient::ActorOpened { actor: opened, .. } if opened.id == actor => Some(opened.channel),
        _ => None,
    });
    let close = WholeBunch::closing(opening.unwrap(), codec::bunch::CloseReason::DESTROYED);
    let (now, mut datagram) = (net.now(), Vec::new());
    net.clients[0].client.send_bunch(&close).unwrap();
    net.clients[0].client.poll_transmit(now, &mut datagram).unwrap();
    host(net).handle_datagram(now, SocketAddr::from(([127, 0, 0, 9], 1)), &datagram);
}

fn failures(net: &Game) -> usize {
    net.servers[0].events.iter().filter(|it| matches!(it.1, OnServer::Failed { .. })).count()
}

// Rules: P17
#[test]
fn an_update_that_meets_a_clients_close_is_no_failure() {
    let mut net = game(profile("5.7"));
    let hero = host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Everyone).unwrap();
    play(&mut net, "Ann");
    close_unnoticed(&mut net, hero);
    host(&mut net).set(hero, "Health", 1).unwrap();
    let now = net.now();
    host(&mut net).poll_transmit(now, &mut Vec::new());
    net.run_for(secs(1.0));
    assert_eq!(failures(&net), 0);
    let closes = net.servers[0].events.iter();
    assert_eq!(closes.filter(|it| matches!(it.1, OnServer::ActorClosed { .. })).count(), 1);
}

// Rules: P17
#[test]
fn a_clients_close_stands_in_for_one_that_the_server_has_yet_to_send() {
    for is_buffer_full in [false, true] {
        let mut net = game(profile("5.7"));
        let ann = play(&mut net, "Ann");
        let hero = host(&mut net).spawn_shared(&Spawn::new(HERO), Audience::Nobody).unwrap();
        host(&mut net).show(hero, ann).unwrap();
        net.run_for(secs(1.0));
        if is_buffer_full {
            for bytes in [500, 0] {
                let payload = codec::bits::BitBuf::repeat(false, 8 * bytes);
                let filler = WholeBunch::unreliable(codec::bunch::ChannelIndex::VOICE, payload);
                while host(&mut net).send_bunch(ann, &filler).is_ok() {}
            }
            host(&mut net).hide(hero, ann).unwrap();
            close_unnoticed(&mut net, hero);
        } else {
            close_unnoticed(&mut net, hero);
            host(&mut net).hide(hero, ann).unwrap();
        }
        net.run_for(secs(3.0));

        // The actor can be shown again, so its close no longer waits.
        host(&mut net).show(hero, ann).unwrap();
        assert!(host(&mut net).actor(ann, hero).is_some(), "{is_buffer_full}");
        assert_eq!(failures(&net), 0);
    }
}
