//! The player layer.

use std::net::SocketAddr;

use uewire_proto::codec::actor::*;
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::value::Text;
use uewire_proto::observer::{Observation, Observer};
use uewire_proto::player::{
    ActorId, ClientPlayerEvent as OnClient, PackageMap, PlayerClient, PlayerConfig, PlayerError,
    PlayerServer, ServerPlayerEvent as OnServer, Spawn, TravelOrder,
};
use uewire_sim::player::{self, PlayerBot, PlayerHost};

use crate::*;

type Game = Network<PlayerBot, PlayerHost>;

const BOUND: FieldBound = FieldBound(13);
const PAWN: &str = "/Game/Hero.Hero_C";

fn game_with(
    profile: Profile,
    configure: impl FnOnce(&mut ServerConfig, &mut PlayerConfig),
) -> Game {
    let client = ClientConfig::new(profile, NetworkVersion(1));
    let mut server = ServerConfig::new(profile, NetworkVersion(1));
    let mut layer = PlayerConfig::new(&profile);
    layer.rpcs.get_or_insert(RpcTable::UE_5_7);
    layer.player_state_class = None;
    configure(&mut server, &mut layer);
    let mut net = player::pair_with(client, server, &layer, 1).unwrap();
    net.conditions = Conditions::delayed(secs(0.005));
    net.clients[0].bound = Some(BOUND);
    net
}

/// Runs until the player has a controller, and forgets the events so far.
fn play(mut net: Game) -> (Game, ActorId) {
    net.run_for(secs(0.2));
    let controller = net.servers[0].server.controllers().next().unwrap();
    events(&mut net);
    (net, controller)
}

fn playing(dialect: &str) -> (Game, ActorId) {
    play(game_with(profile(dialect), |_, _| {}))
}

/// Runs for a moment, and takes the events of both ends.
fn events(net: &mut Game) -> (Vec<OnServer>, Vec<OnClient>) {
    net.run_for(secs(0.5));
    let on_server = net.servers[0].events.drain(..).map(|(_, event)| event).collect();
    (on_server, std::mem::take(&mut net.clients[0].events))
}

fn spawn(
    net: &mut Game,
    player: ActorId,
    class: &str,
    owned: bool,
) -> Result<ActorId, PlayerError> {
    let mut spawn = Spawn::new(class);
    spawn.bound = Some(BOUND);
    spawn.owned = owned;
    let PlayerHost { server, .. } = &mut net.servers[0];
    server.spawn(player.connection(), &spawn)
}

fn close(net: &mut Game, actor: ActorId) -> Result<(), PlayerError> {
    let PlayerHost { server, .. } = &mut net.servers[0];
    server.close(actor, CloseReason::DESTROYED)
}

fn travel(net: &mut Game, player: ActorId, order: &TravelOrder) {
    let PlayerHost { server, .. } = &mut net.servers[0];
    server.travel(player.connection(), order).unwrap();
}

fn rpc(index: u32) -> NetField<'static> {
    NetField { index: FieldIndex(index), bits: BitBuf::repeat(true, 3).into() }
}

fn client_calls(net: &mut Game, actor: ActorId, index: u32) -> Result<(), PlayerError> {
    let PlayerBot { client, .. } = &mut net.clients[0];
    client.call(actor.object(), &rpc(index))
}

fn opened(events: &[OnClient]) -> Vec<(u32, Option<&str>)> {
    let actors = events.iter().filter_map(|event| match event {
        OnClient::ActorOpened { actor, .. } => Some((actor.channel.0, actor.path.as_deref())),
        _ => None,
    });
    let mut actors: Vec<_> = actors.collect();
    // Channels share the rate, so a short opening can overtake a long one.
    actors.sort();
    actors
}

/// The whole bunches that one side has put on the wire, but for the control channel's.
fn on_the_wire(net: &Game, sender: Side) -> Vec<WholeBunch> {
    let mut observer = Observer::new(net.clients[0].client.client().config().common.profile);
    let mut bunches = Vec::new();
    for transit in net.transits() {
        let mut seen = Vec::new();
        observer.handle_datagram(transit.sender, &transit.bytes, &mut seen).unwrap();
        bunches.extend(seen.into_iter().filter_map(|observation| match observation {
            Observation::Bunch { bunch, messages: None, .. } if transit.sender == sender => {
                Some(bunch)
            }
            _ => None,
        }));
    }
    bunches
}

// Rules: P1
#[test]
fn an_accepted_join_draws_one_controller_and_nothing_comes_before() {
    for profile in eras() {
        let mut net =
            game_with(profile, |_, layer| layer.controller_class = "/Game/PC.PC_C".into());
        net.servers[0].accepts_joins = false;
        net.run_for(secs(1.0));
        let PlayerHost { server, events: told, .. } = &mut net.servers[0];
        let id = told[0].0;
        assert_eq!(server.spawn(id, &Spawn::new(PAWN)), Err(PlayerError::NoController));
        assert_eq!(on_the_wire(&net, Side::Server), []);

        net.servers[0].server.accept_join(id).unwrap();
        net.clients[0].client.send_message(&Message::Join.into()).unwrap();
        net.run_for(secs(1.0));
        let path = net.clients[0].controller().unwrap().path.as_deref();
        assert_eq!(path, Some("/Game/PC.Default__PC_C"));
        let [bunch] = &on_the_wire(&net, Side::Server)[..] else { panic!("{profile}") };
        let cx = Context::new(profile, Side::Server);
        let content = bunch.frame(&cx).unwrap();
        assert_eq!(content.player.unwrap().index, 0);
        let mut roles = PropertyReader::new(content.blocks[0].payload.cursor(), &cx).unwrap();
        for (handle, role) in [(5, 2), (14, 3)] {
            assert_eq!(roles.next_handle(), Ok(Some(Handle(handle))));
            assert_eq!(roles.read(), Ok(codec::value::Enum::<4>(role)));
        }
    }
}

// Rules: P1
#[test]
fn a_controller_that_comes_before_our_join_is_just_an_actor() {
    let mut net = game_with(profile("4.22"), |_, _| {});
    net.clients[0].client.hold_completion(true);
    net.run_for(secs(0.2));
    // The controller's opening in spec/wire/actor.md.
    let payload = hex::decode("040a0e13fd010360018000b00e05390600").unwrap();
    let opening =
        WholeBunch::opening(ACTOR, ChannelKind::Actor, codec::bits::from_bytes(payload, 131));
    let id = net.servers[0].events[0].0;
    net.servers[0].server.send_bunch(id, &opening).unwrap();
    assert_eq!(opened(&events(&mut net).1), [(3, None)]);
    assert_eq!(net.clients[0].client.controller(), None);
}

// Rules: P2
#[test]
fn a_path_is_exported_until_it_has_arrived_and_long_ones_are_split() {
    let (mut net, player) = playing("5.7,max-packet=256");
    let long = format!("/Game/{0}.{0}:{0}.Default__{0}", "x".repeat(120));
    for class in [&long, &long, PAWN] {
        spawn(&mut net, player, class, false).unwrap();
    }
    let hero = Some("/Game/Hero.Default__Hero_C");
    assert_eq!(opened(&events(&mut net).1), [(4, Some(&*long)), (5, Some(&*long)), (6, hero)]);
    for class in [&long, "/Game/Hero.Sidekick_C"] {
        spawn(&mut net, player, class, false).unwrap();
    }
    let sidekick = Some("/Game/Hero.Default__Sidekick_C");
    assert_eq!(opened(&events(&mut net).1), [(7, Some(&*long)), (8, sidekick)]);

    let cx = Context::new(profile("5.7"), Side::Server);
    let sent = on_the_wire(&net, Side::Server);
    let counts =
        sent.iter().map(|bunch| (bunch.exports.len(), bunch.exported_objects(&cx).count()));
    assert_eq!(counts.collect::<Vec<_>>(), [(1, 2), (4, 4), (4, 4), (1, 2), (0, 0), (1, 1)]);
}

// Rules: P2
#[test]
fn exports_that_wait_for_a_bunch_never_outgrow_one() {
    let (mut net, player) = playing("5.7");
    let id = player.connection();
    let path = |number: usize| format!("/Game/Items.{number:0200}");
    let PlayerHost { server, .. } = &mut net.servers[0];
    let ids: Vec<_> = (0..1000).map_while(|at| server.export(id, &path(at)).ok()).collect();
    assert_eq!(server.export(id, &path(1000)), Err(PlayerError::ExportsWaiting));
    server.call(player, &rpc(1)).unwrap();
    events(&mut net);

    let map = net.clients[0].client.package_map();
    assert!(ids.len() > 50);
    assert!(ids.iter().enumerate().all(|(at, &id)| map.path(&id.into()) == Some(path(at))));
    let PlayerHost { server, .. } = &mut net.servers[0];
    assert!(server.export(id, &path(1000)).is_ok());
}

// Rules: P3
#[test]
fn a_server_refuses_a_path_that_is_malformed_or_over_a_limit() {
    let (mut net, player) = play(game_with(profile("5.7"), |_, it| it.package_map_bytes = 1100));
    let deep = format!("/A{}", ".b".repeat(16));
    for class in ["", "Pawn", "/Game..A", "/Game.", &deep, &format!("/{}", "a".repeat(1024))] {
        assert_eq!(spawn(&mut net, player, class, false), Err(PlayerError::InvalidPath), "{class}");
    }
    assert!(spawn(&mut net, player, PAWN, false).is_ok());
    assert_eq!(spawn(&mut net, player, "/Game/B.C", false), Err(PlayerError::MapFull));
    assert!(spawn(&mut net, player, PAWN, false).is_ok());
}

// Rules: P3
#[test]
fn a_package_map_keeps_first_paths_within_its_limit_and_survives_a_circle() {
    let cx = Context::new(profile("5.7"), Side::Server);
    let exporting = |id: u64, outer: u64, name: &str| {
        let outer = ObjectRef { guid: NetGuid(outer), flags: (outer > 0).then_some(0), path: None };
        let exports = Exports::new(vec![ObjectRef::with_path(NetGuid(id), outer, name)]);
        let mut bunch = WholeBunch::reliable(ACTOR, BitBuf::new());
        bunch.exports.push(channel::Export::new(exports.encode(&cx).unwrap()));
        bunch
    };
    let mut map = PackageMap::new(1 << 16);
    for (id, outer, name) in [(3, 0, "/A"), (5, 3, "B"), (5, 0, "/C"), (7, 9, "D"), (9, 7, "E")] {
        map.learn(&exporting(id, outer, name), &cx);
    }
    let path = |id| map.path(&NetGuid(id).into());
    assert_eq!([path(5), path(7), path(11)], [Some("/A.B".into()), None, None]);

    let flood: Vec<_> = (6..3000).map(|at| exporting(2 * at + 1, 3, "Name")).collect();
    let heap = allocation_counter::measure(|| flood.iter().for_each(|bunch| map.learn(bunch, &cx)));
    assert!((1 << 15..=1 << 16).contains(&heap.bytes_current), "{heap:?}");
    assert_eq!([map.name(NetGuid(13)), map.name(NetGuid(5999))], [Some("Name"), None]);
}

// Rules: P4
#[test]
fn no_rpc_passes_on_a_closed_channel() {
    let (mut net, player) = playing("5.7");
    let actor = spawn(&mut net, player, PAWN, true).unwrap();
    events(&mut net);
    client_calls(&mut net, actor, 1).unwrap();
    close(&mut net, actor).unwrap();
    let next = spawn(&mut net, player, PAWN, true).unwrap();
    let (on_server, on_client) = events(&mut net);
    assert_eq!(on_server, []);
    assert!(has!(
        on_client,
        OnClient::ActorClosed { actor: actor.object(), reason: CloseReason::DESTROYED }
    ));
    assert_eq!(client_calls(&mut net, actor, 1), Err(PlayerError::NotOpen));
    assert_eq!(close(&mut net, actor), Err(PlayerError::NotOpen));

    // The application closes the actor between two calls of one bunch.
    let now = net.now();
    let PlayerBot { client, .. } = &mut net.clients[0];
    let both = Block::of_fields(Target::Actor, &[rpc(1), rpc(2)], BOUND).unwrap();
    client.send(next.object(), vec![both], true).unwrap();
    let PlayerHost { server, .. } = &mut net.servers[0];
    let mut datagram = Vec::new();
    while client.poll_transmit(now, &mut datagram).is_some() {
        server.handle_datagram(now, Network::CLIENT, &datagram);
    }
    assert!(is!(server.poll_event().unwrap().1, OnServer::Rpc { actor: next, call: rpc(1) }));
    server.close(next, CloseReason::DESTROYED).unwrap();
    assert_eq!(server.poll_event(), None);
}

// Rules: P4
#[test]
fn a_channel_index_rests_before_it_is_used_again() {
    let cycle = |net: &mut Game, player| {
        let actor = spawn(net, player, PAWN, false).unwrap();
        close(net, actor).unwrap();
        opened(&events(net).1)[0].0
    };
    let (mut net, player) = playing("4.21");
    let used: Vec<u32> = (0..259).map(|_| cycle(&mut net, player)).collect();
    assert_eq!(used, (4..=260).chain(4..=5).collect::<Vec<_>>());

    let (mut net, player) = play(game_with(profile("5.7"), |it, _| it.common.limits.channels = 6));
    assert_eq!([(); 3].map(|()| cycle(&mut net, player)), [4, 5, 4]);
    let spawned = [(); 3].map(|()| spawn(&mut net, player, PAWN, false).err());
    assert_eq!(spawned, [None, None, Some(PlayerError::NoChannel)]);
}

// Rules: P4
#[test]
fn a_client_may_close_an_actor() {
    let (mut net, player) = playing("5.7");
    let actor = spawn(&mut net, player, PAWN, false).unwrap();
    events(&mut net);
    let closing = WholeBunch::closing(ChannelIndex(4), CloseReason::DESTROYED);
    net.clients[0].client.send_bunch(&closing).unwrap();
    assert_events!(events(&mut net).0, [OnServer::ActorClosed { actor: actor }]);
    assert_eq!(close(&mut net, actor), Err(PlayerError::NotOpen));
}

// Rules: P5 P7
#[test]
fn a_client_may_call_only_on_what_it_owns_and_owns_its_last_pawn() {
    let (mut net, player) = playing("4.22");
    let [first, second] = [(); 2].map(|()| spawn(&mut net, player, PAWN, false).unwrap());
    for (pawn, other) in [(first, second), (second, first)] {
        let PlayerHost { server, .. } = &mut net.servers[0];
        server.possess(pawn).unwrap();
        let (on_server, on_client) = events(&mut net);
        assert_events!(on_server, [OnServer::Possessed { pawn: pawn }]);
        assert!(has!(on_client, OnClient::Possessed { pawn: pawn.object() }));
        for actor in [player, pawn, other] {
            client_calls(&mut net, actor, 1).unwrap();
        }
        assert_events!(
            events(&mut net).0,
            [
                OnServer::Rpc { actor: player, call: rpc(1) },
                OnServer::Rpc { actor: pawn, call: rpc(1) },
                OnServer::NotOwned { actor: other },
            ]
        );
    }
}

// Rules: P6
#[test]
fn what_is_not_plainly_rpcs_stays_whole_or_raw() {
    let (mut net, player) = playing("5.7");
    let actor = spawn(&mut net, player, PAWN, true).unwrap();
    events(&mut net);
    let call = Block::of_fields(Target::Actor, &[rpc(1)], BOUND).unwrap();
    let mut overlong = call.clone();
    overlong.payload.to_mut().push(true);
    let of_part = Block::new(Target::Existing(NetGuid(8).into()), false, call.payload.clone());
    let with_properties = Block::new(Target::Actor, true, call.payload.clone());
    let whole = [overlong, of_part, with_properties];
    let junk = WholeBunch::reliable(ChannelIndex(4), BitBuf::repeat(false, 19));

    let PlayerHost { server, .. } = &mut net.servers[0];
    server.send(actor, [&whole[..], &[call]].concat(), true).unwrap();
    server.send_bunch(actor.connection(), &junk).unwrap();
    let on_client = events(&mut net).1;
    for (event, block) in on_client.iter().zip(whole.map(Box::new)) {
        assert!(is!(*event, OnClient::Block { actor: actor.object(), block: block }), "{event:?}");
    }
    assert!(is!(on_client[3], OnClient::Rpc { actor: actor.object(), call: rpc(1) }));
    let OnClient::Connection(ClientEvent::Bunch(raw)) = &on_client[4] else { panic!() };
    assert_eq!(raw.payload, junk.payload);
}

// Rules: P7
#[test]
fn possession_is_acknowledged_only_once_the_pawn_is_open() {
    let (mut net, player) = playing("5.7");
    let pawn = spawn(&mut net, player, PAWN, false).unwrap();
    net.conditions.loss = 1.0;
    net.run_for(secs(0.001));
    net.conditions.loss = 0.0;
    let PlayerHost { server, .. } = &mut net.servers[0];
    server.possess(pawn).unwrap();
    net.run_for(secs(0.008));
    assert_eq!(net.clients[0].events, []);
    net.run_for(secs(1.0));
    let (on_server, on_client) = events(&mut net);
    assert!(matches!(on_client[..], [OnClient::ActorOpened { .. }, OnClient::Possessed { .. }]));
    assert_events!(on_server, [OnServer::Possessed { pawn: pawn }]);
}

// Rules: P8
#[test]
fn in_every_era_at_20_percent_loss_a_player_is_sent_to_a_second_server() {
    let second: SocketAddr = "127.0.0.2:7777".parse().unwrap();
    for (profile, seed) in eras().flat_map(|profile| (0..5).map(move |seed| (profile, seed))) {
        let mut layer = PlayerConfig::new(&profile);
        layer.rpcs.get_or_insert(RpcTable::UE_5_7);
        let config = ServerConfig::new(profile, NetworkVersion::default());
        let client = ClientConfig::new(profile, NetworkVersion::default());
        let mut net = player::pair_with(client, config.clone(), &layer, seed).unwrap();
        layer.controller_class = "/Game/Second.PC".into();
        let server = Server::new(config, net.now(), &mut InsecureRng::new(!seed)).unwrap();
        net.add_server(second, PlayerHost::new(server, layer));
        net.conditions = Conditions::lossy(0.2);
        let has = |net: &Game, path: &str| {
            net.clients[0].controller().is_some_and(|actor| actor.path.as_deref() == Some(path))
        };

        let stock = "/Script/Engine.Default__PlayerController";
        assert!(net.run_until(secs(60.0), |net| has(net, stock)), "{profile}, seed {seed}");
        let player = net.servers[0].server.controllers().next().unwrap();
        travel(&mut net, player, &TravelOrder::to_server("127.0.0.2:7777?Ticket=9"));
        let arrived = net.run_until(secs(60.0), |net| has(net, "/Game/Second.Default__PC"));
        assert!(arrived, "{profile}, seed {seed}");
        assert!(net.servers[1].events.iter().any(|(_, event)| matches!(
            event,
            OnServer::Connection(ServerEvent::Login(login)) if login.url.option("Ticket") == Some("9")
        )));
    }
}

// Rules: P8
#[test]
fn an_order_is_followed_though_the_server_closes_behind_it_unless_that_is_turned_off() {
    for follows in [true, false] {
        let (mut net, player) = play(game_with(profile("5.7"), |_, it| it.follow_travel = follows));
        let order = TravelOrder::to_map("/Game/Next", false);
        travel(&mut net, player, &order);
        net.servers[0].server.disconnect(player.connection()).unwrap();
        net.run_for(secs(5.0));
        assert!(has!(net.clients[0].events, OnClient::Travel { order: order }));
        assert_eq!(net.clients[0].client.controller().is_some(), follows);
    }
}

// Rules: P9
#[test]
fn a_seamless_travel_keeps_the_connection_and_is_reported_loaded() {
    for dialect in ERAS {
        let (mut net, player) = playing(dialect);
        travel(&mut net, player, &TravelOrder::to_map("/Game/Next?Mode=1", true));
        assert_events!(events(&mut net).0, [OnServer::LoadedWorld { map: "/Game/Next" }]);
        assert_eq!(net.clients[0].client.controller(), Some(player.object()));
    }
}

// Rules: P10
#[test]
fn a_kick_gives_its_reason_before_the_close_even_if_its_first_copy_is_lost() {
    for dialect in ERAS {
        let (mut net, player) = playing(dialect);
        let PlayerHost { server, .. } = &mut net.servers[0];
        let reason = Some(Text::new("Später"));
        let leave = ControllerRpc::ClientReturnToMainMenuWithTextReason { reason };
        server.call_controller(player.connection(), &leave).unwrap();
        assert_events!(events(&mut net).1, [OnClient::ReturnToMenu { reason: "Später" }]);

        let PlayerHost { server, .. } = &mut net.servers[0];
        server.kick(player.connection(), "Idle").unwrap();
        net.conditions.loss = 1.0;
        net.run_for(secs(0.001));
        net.conditions.loss = 0.0;
        net.run_for(secs(3.0));
        let on_client = &net.clients[0].events;
        assert!(is!(on_client[0], OnClient::Kicked { reason: "Idle" }), "{dialect}");
        assert!(matches!(
            on_client[1],
            OnClient::Connection(ClientEvent::Closed { reason: EndReason::Peer(_), .. })
        ));
    }
}

// Rules: P11
#[test]
fn a_player_on_the_wrong_map_is_sent_on_if_the_server_enforces_its_map() {
    for (enforces, seamless) in [(true, true), (true, false), (false, false)] {
        let mut net = game_with(profile("5.7"), |_, layer| layer.enforce_map = enforces);
        let server = &mut net.servers[0].server;
        if seamless {
            server.begin_map_change("/Game/Next", true)
        } else {
            server.set_map("/Game/Next")
        }
        net.run_until(secs(1.0), |net| net.clients[0].controller().is_some());
        net.servers[0].welcome.map = "/Game/Next".into();
        net.run_for(secs(5.0));
        let told = &net.clients[0].events;
        let order = TravelOrder::to_map("/Game/Next", seamless);
        assert_eq!(
            told.iter().filter(|event| is!(**event, OnClient::Travel { order: order })).count(),
            usize::from(enforces)
        );
        let controllers = told.iter().filter(|event| matches!(event, OnClient::Controller { .. }));
        assert_eq!(controllers.count(), if enforces && !seamless { 2 } else { 1 });
    }
}

#[test]
#[ignore = "reads ../shared"]
fn our_client_finds_each_recorded_controller_and_answers_as_the_recorded_client_did() {
    let classes = ["Default__PlayerController_Versus_BP_C", "Default__LyraPlayerController"];
    for ((name, dialect), class) in recorded::GAMES.into_iter().zip(classes) {
        let profile = profile(dialect);
        let bunches = recorded::whole_bunches(name, profile);
        let of_actors = |side| {
            let sent = bunches.iter().filter(move |sent| sent.0 == side).map(|sent| &sent.1);
            sent.filter(|bunch| bunch.channel != ChannelIndex::CONTROL)
        };
        // Our own server only carries the recorded bunches, so it has no layer to spawn anything.
        let (pair, id) = joined(profile);
        let Network { mut clients, mut servers, .. } = pair.clone();
        let mut net = Network::new(1);
        net.run_for(pair.now() - Instant::ZERO);
        let bot = PlayerBot::new(clients.remove(0).client, PlayerConfig::new(&profile));
        net.add_client(Network::CLIENT, bot);
        net.add_server(Network::SERVER, servers.remove(0));
        for bunch in of_actors(Side::Server) {
            net.servers[0].server.send(id, bunch).unwrap();
            net.run_for(secs(0.01));
        }

        let bot = &net.clients[0];
        assert!(bot.controller().unwrap().path.as_ref().unwrap().ends_with(class), "{name}");
        let is_raw = |event: &_| matches!(event, OnClient::Connection(ClientEvent::Bunch(_)));
        assert_eq!(bot.events.iter().find(|event| is_raw(event)), None, "{name}");
        let ours = net.servers[0].events.iter().find_map(|(_, event)| match event {
            ServerEvent::Bunch(bunch) => Some(bunch),
            _ => None,
        });
        assert!(ours.is_some(), "{name}");
        // The client of the other recording is not an engine, and never answers.
        if name == "4.22-spellbreak" {
            assert_eq!(ours, of_actors(Side::Client).next());
        }
    }
}

// Rules: P7
#[test]
fn a_stock_call_fails_in_a_release_whose_rpc_indexes_are_not_known() {
    for profile in codec::profile::Release::all().map(Profile::from) {
        let (mut net, player) = play(player::pair(profile, 1).unwrap());
        let pawn = spawn(&mut net, player, PAWN, false).unwrap();
        let server = &mut net.servers[0].server;
        let order = TravelOrder::to_map("/Game/Next", true);
        let id = player.connection();
        let results = [server.possess(pawn), server.travel(id, &order), server.kick(id, "Bye")];
        let is_known = ["4.22", "5.7"].contains(&profile.to_string().as_str());
        assert_eq!(results, [if is_known { Ok(()) } else { Err(PlayerError::NoRpcTable) }; 3]);
    }
}

fn lossy_game(dialect: &str, seed: u64, loss: f64) -> Game {
    let (profile, version) = (profile(dialect), NetworkVersion(1));
    let mut layer = PlayerConfig::new(&profile);
    layer.player_state_class = None;
    let (client, server) =
        (ClientConfig::new(profile, version), ServerConfig::new(profile, version));
    let mut net = player::pair_with(client, server, &layer, seed).unwrap();
    net.log = None;
    net.clients[0].bound = Some(BOUND);
    net.conditions = Conditions::delayed(secs(0.05));
    net.conditions.loss = loss;
    net
}

fn until_controller(net: &mut Game) -> ActorId {
    assert!(net.run_until(secs(60.0), |net| net.servers[0].server.controllers().count() == 1));
    net.servers[0].server.controllers().next().unwrap()
}

// Rules: P1
#[test]
fn under_loss_the_controller_opens_before_a_pawn_that_is_spawned_right_behind_it() {
    for (dialect, seed) in
        ["4.22", "5.7"].into_iter().flat_map(|it| (0..40).map(move |seed| (it, seed)))
    {
        let mut net = lossy_game(dialect, seed, 0.2);
        let player = until_controller(&mut net);
        if seed % 2 == 1 {
            net.servers[0].server.set_pacing(player.connection(), Pacing::Off).unwrap();
        }
        let pawn = spawn(&mut net, player, PAWN, false).unwrap();
        net.servers[0].server.possess(pawn).unwrap();
        assert!(net.run_until(secs(60.0), |net| net.clients[0].client.pawn().is_some()));
        let first = net.clients[0].events.iter().find(|it| !matches!(it, OnClient::Connection(_)));
        assert!(matches!(first, Some(OnClient::Controller { .. })), "seed {seed}: {first:?}");
    }
}

// Rules: P4
#[test]
fn no_rpc_reaches_the_actor_that_has_taken_over_its_channel() {
    let mut reused = 0;
    for (loss, seed) in
        [0.01, 0.05, 0.2].into_iter().flat_map(|it| (0..6).map(move |seed| (it, seed)))
    {
        let mut net = lossy_game("5.7", seed, loss);
        let player = until_controller(&mut net);
        let old = Vec::from_iter((0..300).map(|_| spawn(&mut net, player, PAWN, true).unwrap()));
        assert!(net.run_until(secs(60.0), |net| opened(&net.clients[0].events).len() == 300));
        net.clients[0].events.clear();

        old.iter().for_each(|&actor| close(&mut net, actor).unwrap());
        // The client calls on the oldest actors until it hears of their close, and the server
        // spawns all the while.
        for _ in 0..100 {
            old[..8].iter().for_each(|&actor| _ = client_calls(&mut net, actor, 1));
            (0..3).for_each(|_| _ = spawn(&mut net, player, PAWN, true).unwrap());
            net.run_for(secs(0.01));
        }
        net.run_for(secs(5.0));
        let told = net.servers[0].events.iter().find(|it| matches!(it.1, OnServer::Rpc { .. }));
        assert_eq!(told, None, "{loss}, seed {seed}");
        reused +=
            opened(&net.clients[0].events).iter().filter(|(channel, _)| *channel < 304).count();
    }
    assert!(reused > 500, "only {reused} indices were used again");
}

// Rules: P4
#[test]
fn a_client_cannot_call_on_an_actor_whose_close_it_has_yet_to_poll() {
    let (mut net, player) = play(game_with(profile("5.7"), |it, _| it.common.limits.channels = 5));
    let old = spawn(&mut net, player, PAWN, true).unwrap();
    events(&mut net);
    let (now, mut datagram) = (net.now(), Vec::new());
    let (client, server) = (&mut net.clients[0].client, &mut net.servers[0].server);
    let mut exchange = |client: &mut PlayerClient, server: &mut PlayerServer| {
        while server.poll_transmit(now, &mut datagram).is_some() {
            client.handle_datagram(now, Network::SERVER, &datagram);
        }
        while client.poll_transmit(now, &mut datagram).is_some() {
            server.handle_datagram(now, Network::CLIENT, &datagram);
        }
        while server.poll_event().is_some() {}
    };
    server.close(old, CloseReason::DESTROYED).unwrap();
    assert_eq!(server.spawn(player.connection(), &Spawn::new(PAWN)), Err(PlayerError::NoChannel));
    exchange(client, server);
    server.spawn(player.connection(), &Spawn::new(PAWN)).unwrap();
    exchange(client, server);
    assert_eq!(client.call(old.object(), &rpc(1)), Err(PlayerError::NotOpen));
}

// Rules: P8
#[test]
fn a_seamless_order_is_resolved_once() {
    for (order, expected) in [
        ("Map2?-A#", "127.0.0.1/Map2"),
        ("Map2?-A", "127.0.0.1/Map2#North"),
        ("Map2?B=2#", "127.0.0.1/Map2?A=1?B=2"),
    ] {
        let mut net = game_with(profile("5.7"), |_, _| {});
        net.clients[0].client.travel("127.0.0.1/Map?A=1#North", codec::url::TravelType::Absolute);
        let (mut net, player) = play(net);
        travel(&mut net, player, &TravelOrder::to_map(order, true));
        let loaded = events(&mut net).1.into_iter().find_map(|event| match event {
            OnClient::Connection(ClientEvent::LoadMap { url, kind, .. }) => Some((*url, kind)),
            _ => None,
        });
        assert_eq!(
            loaded,
            Some((expected.parse().unwrap(), uewire_proto::travel::LoadKind::Seamless)),
            "{order}"
        );
    }
}

// Rules: P10
#[test]
fn the_reason_for_a_kick_outlasts_an_outage_of_10_s_and_heavy_loss() {
    let outages = [1.1, 2.1, 10.0].map(|outage| (outage, 0.0, 0));
    for (outage, loss, seed) in outages.into_iter().chain((0..100).map(|seed| (0.0, 0.2, seed))) {
        let mut net = lossy_game("5.7", seed, 0.0);
        let player = until_controller(&mut net);
        net.run_for(secs(0.5));
        net.servers[0].server.kick(player.connection(), "Idle").unwrap();
        net.conditions.loss = 1.0;
        net.run_for(secs(outage).max(secs(0.001)));
        net.conditions.loss = loss;
        assert!(net.run_until(secs(12.0), |net| net.clients[0].ending().is_some()), "seed {seed}");
        assert!(has!(net.clients[0].events, OnClient::Kicked { reason: "Idle" }), "seed {seed}");
    }
}

// Rules: P4 P14
#[test]
fn an_actor_is_gone_at_once_though_its_close_must_wait_for_room() {
    let net = game_with(profile("5.7"), |server, _| server.common.limits.send_bytes = 2000);
    let (mut net, player) = play(net);
    let actors = [(); 40].map(|()| {
        net.run_for(secs(0.1));
        spawn(&mut net, player, PAWN, true).unwrap()
    });
    events(&mut net);
    let server = &mut net.servers[0].server;
    let full = Err(PlayerError::Call(CallError::Full));
    assert!(actors.iter().any(|&actor| server.close(actor, CloseReason::DESTROYED) == full));
    server.destroy(actors[39]).unwrap();
    assert_eq!(server.actor(player.connection(), actors[39].object()), None);
    assert_eq!(server.send(actors[39], Vec::new(), true), Err(PlayerError::NotOpen));

    let is_close = |event: &OnClient| matches!(event, OnClient::ActorClosed { actor, .. } if *actor == actors[39].object());
    assert!(events(&mut net).1.iter().any(is_close));
}

// Rules: P4
#[test]
fn no_actor_is_open_once_its_connection_has_ended() {
    let (mut net, player) = playing("5.7");
    let server = &mut net.servers[0].server;
    server.disconnect(player.connection()).unwrap();
    while server.poll_event().is_some() {}
    assert_eq!(server.actor(player.connection(), player.object()), None);
}
