//! The actor tracker, on a game of our own whose classes it is not told.

use std::sync::Arc;

use serde_json::json;
use uewire_capture::actors::{Actor, Schemas, Tracker};
use uewire_codec::NetworkVersion;
use uewire_codec::actor::Transform;
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::{self, Array, Schema, SchemaFile};
use uewire_proto::player::{Audience, PlayerConfig, PlayerServer, Spawn};
use uewire_proto::{ClientConfig, ServerConfig};
use uewire_sim::player::{PlayerBot, PlayerHost};

use crate::actors::rows_with_actors;
use crate::*;

const START: [f64; 3] = [1200.0, -3400.0, 90.0];

/// The server's classes. No name gives a stock class away.
fn classes(release: &str, precision: &str) -> SchemaFile {
    let handle = if release == "4.22" { 6 } else { 12 };
    let movement = json!({"handle": handle, "name": "ReplicatedMovement", "type": format!("movement:{precision}")});
    let file = json!({"uewire-schema": 1, "classes": {
        "Brain_C": {"parent": "PlayerController", "bound": 300, "rpcs": [
            {"index": 290, "name": "ClientChat", "parameters": [{"name": "Text", "type": "string"}]},
        ]},
        "Card_C": {"parent": "PlayerState"},
        "Hero_C": {"parent": "Pawn", "properties": [
            movement,
            {"handle": 40, "name": "Motto", "type": "string"},
            {"handle": 41, "name": "Bag", "type": "array", "members": [{"name": "Full", "type": "bool"}]},
        ]},
    }});
    SchemaFile::from_json(file.to_string().as_bytes()).unwrap()
}

struct Game {
    net: Network<PlayerBot, PlayerHost>,
    profile: Profile,
}

impl Game {
    fn new(release: &str, precision: &str) -> Self {
        let profile = release.parse().unwrap();
        let mut layer = PlayerConfig::new(&profile);
        layer.schema =
            Arc::new(Schema::stock(&profile).with(&classes(release, precision)).unwrap());
        layer.controller_class = "/Game/Brain.Brain_C".into();
        layer.player_state_class = Some("/Game/Card.Card_C".into());
        let client = ClientConfig::new(profile, NetworkVersion(0));
        let server = ServerConfig::new(profile, NetworkVersion(0));
        let mut net = player::pair_with(client, server, &layer, 1).unwrap();
        net.run_for(secs(1.0));
        Self { net, profile }
    }

    fn server(&mut self) -> &mut PlayerServer {
        &mut self.net.servers[0].server
    }

    fn spawn(&mut self, class: &str, location: [f64; 3]) -> NetGuid {
        let mut spawn = Spawn::new(&format!("/Game/Cast.{class}"));
        spawn.transform = Transform::new(location, [0.0; 3], &self.profile);
        self.server().spawn_shared(&spawn, Audience::Everyone).unwrap()
    }

    /// Moves a hero `steps` times by a metre, from `START` on.
    fn walk(&mut self, hero: NetGuid, yaw: f64, steps: usize) {
        for location in path(steps) {
            let movement = schema::Value::movement(location, [0.0, yaw, 0.0], [0.0; 3]);
            self.server().set(hero, "ReplicatedMovement", movement).unwrap();
            self.net.run_for(secs(0.05));
        }
    }

    fn file(&mut self) -> String {
        self.net.run_for(secs(0.5));
        transcript(self.net.transits())
    }
}

fn path(steps: usize) -> Vec<[f64; 3]> {
    Vec::from_iter((0..steps).map(|step| [START[0] + 100.0 * step as f64, START[1], START[2]]))
}

fn track(actor: &Actor) -> Vec<[f64; 3]> {
    actor.track.iter().map(|point| point.location).collect()
}

fn follow(file: &str, options: Options, schemas: Schemas) -> (Vec<Actor>, SchemaFile) {
    let (mut decoder, mut tracker, mut actors) =
        (Decoder::new(options), Tracker::new(schemas), Vec::new());
    let mut sink = |output: Output<'_>| {
        actors.extend(tracker.handle(&output));
        Ok::<(), ()>(())
    };
    Reader::new(file.as_bytes())
        .unwrap()
        .for_each(|it| decoder.push(it.unwrap(), &mut sink).unwrap());
    decoder.finish(&mut sink).unwrap();
    (actors, tracker.draft_schema())
}

fn actors_of(file: &str) -> Vec<Actor> {
    uewire_capture::actors::read(file.as_bytes(), Options::default(), Schemas::default()).unwrap()
}

fn find(actors: &[Actor], id: NetGuid) -> &Actor {
    actors.iter().find(|actor| actor.object.id == Some(id)).unwrap()
}

/// Ann's hero walks, and the player gets a line of chat.
fn walk_and_chat(release: &str, precision: &str) -> (String, NetGuid) {
    let mut game = Game::new(release, precision);
    let (card, hero) = (game.spawn("Card_C", [0.0; 3]), game.spawn("Hero_C", START));
    game.server().set(card, "PlayerNamePrivate", "Ann").unwrap();
    game.server().set(hero, "PlayerState", card).unwrap();
    game.server().set(hero, "Motto", "Onwärds").unwrap();
    game.walk(hero, 45.0, 5);
    let controller = game.server().controllers().next().unwrap();
    game.server().call_named(controller, "ClientChat", ["hello".into()]).unwrap();
    game.server().call_named(controller, "ClientCapBandwidth", [9000.into()]).unwrap();
    game.server().call_named(controller, "ClientVoiceHandshakeComplete", []).unwrap();
    game.server().destroy(hero).unwrap();
    (game.file(), hero)
}

#[test]
fn parents_precisions_and_bounds_are_inferred_and_strings_found() {
    for release in ["4.22", "5.7"] {
        for precision in ["1,8,1", "1,16,1", "10,8,1", "10,16,1", "100,8,1", "100,16,1"] {
            let (file, hero) = walk_and_chat(release, precision);
            let actors = actors_of(&file);
            let hero = find(&actors, hero);
            assert_eq!(track(hero), path(5), "{release} {precision}");
            let inferred = json!({"parent": "Pawn", "movement": format!("movement:{precision}")});
            assert_eq!(json!(hero.object.inferred), inferred, "{release}");
            assert_eq!(
                (hero.player.as_deref(), &hero.strings[..]),
                (Some("Ann"), &["Onwärds".to_string()][..])
            );
            assert!(hero.opened < hero.closed);
            let controller = &actors[0];
            assert_eq!(controller.object.inferred.parent, Some("PlayerController"));
            assert_eq!(controller.strings, ["hello"]);
            let rpcs =
                json!({"290": 1, "ClientCapBandwidth": 1, "ClientVoiceHandshakeComplete": 1});
            assert_eq!(json!(controller.object.rpcs), rpcs, "{release}");
        }
    }
}

#[test]
fn a_schema_reads_what_was_only_strings_and_a_draft_leaves_nothing_to_infer() {
    let (file, hero) = walk_and_chat("5.7", "10,16,1");
    let (_, draft) = follow(&file, Options::default(), Schemas::default());
    let draft = SchemaFile::from_json(draft.to_json().as_bytes()).unwrap();
    for (classes, is_whole) in [(draft, false), (classes("5.7", "10,16,1"), true)] {
        let (actors, _) = follow(&file, Options::default(), Schemas::new(classes, None).unwrap());
        assert!(actors.iter().all(|actor| actor.object.inferred.is_empty()), "{actors:?}");
        let hero = find(&actors, hero);
        assert_eq!((track(hero), hero.strings.is_empty()), (path(5), is_whole));
        assert_eq!(json!(hero)["properties"]["Motto"] == "Onwärds", is_whole);
        assert_eq!(actors[0].object.rpcs.contains_key("ClientChat"), is_whole);
    }
}

#[test]
fn a_precision_that_the_user_has_set_is_not_overruled() {
    let (file, hero) = walk_and_chat("5.7", "10,8,1");
    let schemas = Schemas::new(classes("5.7", "1,8,1"), None).unwrap();
    let (actors, _) = follow(&file, Options::default(), schemas);
    assert_eq!(track(find(&actors, hero))[0], START.map(|it| it * 10.0));
}

#[test]
fn evidence_explains_blocks_from_long_before_it() {
    let mut game = Game::new("5.7", "100,8,1");
    // At the origin, an opening says nothing of the scale.
    let hero = game.spawn("Hero_C", [0.0; 3]);
    game.server().set(hero, "RemoteViewPitch16", 77_u16).unwrap();
    game.walk(hero, 0.0, 300);
    let controller = game.server().controllers().next().unwrap();
    game.server().set(controller, "Pawn", hero).unwrap();
    let actors = actors_of(&game.file());
    let hero = find(&actors, hero);
    assert_eq!(track(hero), path(300));
    let properties = &json!(hero)["properties"];
    assert_eq!(properties["RemoteViewPitch16"], 77);
    assert_eq!(properties["ReplicatedMovement"]["location"], json!(path(300)[299]));
}

#[test]
fn without_openings_the_scale_comes_from_steps_and_from_where_the_others_are() {
    for precision in ["1,8,1", "100,8,1"] {
        let mut game = Game::new("5.7", precision);
        let [stander, runner] = [(); 2].map(|()| game.spawn("Hero_C", START));
        let missed = game.file().lines().count();
        for (step, location) in path(8).into_iter().enumerate() {
            let run = schema::Value::movement(location, [0.0; 3], [2000.0, 0.0, 0.0]);
            let turn = schema::Value::movement(START, [0.0, 45.0 * step as f64, 0.0], [0.0; 3]);
            game.server().set(stander, "ReplicatedMovement", turn).unwrap();
            game.server().set(runner, "ReplicatedMovement", run).unwrap();
            game.net.run_for(secs(0.05));
        }
        let mut options = Options::default();
        options.profile = Some(game.profile);
        let late = Vec::from_iter(game.file().lines().skip(missed)).join("\n");
        let (actors, _) = follow(&late, options, Schemas::default());
        assert_eq!(
            Vec::from_iter(actors.iter().map(track)),
            [vec![START; 8], path(8)],
            "{precision}"
        );
        assert!(actors.iter().all(|actor| actor.object.id.is_none() && actor.opened.is_none()));
    }
}

#[test]
fn loss_and_jitter_add_no_actor_and_no_position() {
    let mut game = Game::new("5.7", "100,8,1");
    game.net.conditions.loss = 0.3;
    game.net.conditions.delay = secs(0.03)..=secs(0.06);
    let heroes = Vec::from_iter((0..12).map(|_| {
        let hero = game.spawn("Hero_C", START);
        game.walk(hero, 0.0, 8);
        hero
    }));
    game.net.conditions.loss = 0.0;
    game.net.run_for(secs(2.0));
    // The capture is taken at the client, and lacks what was lost.
    let actors = actors_of(&transcript(game.net.transits().iter().filter(|it| !it.lost)));
    assert_eq!(actors.len(), 2 + heroes.len());
    for track in heroes.into_iter().map(|hero| track(find(&actors, hero))) {
        assert!(
            track.iter().all(|point| path(8).contains(point)) && track.last() == path(8).last(),
            "{track:?}"
        );
    }
}

#[test]
fn an_actor_that_comes_back_into_sight_keeps_its_row() {
    let mut game = Game::new("5.7", "100,8,1");
    let hero = game.spawn("Hero_C", START);
    let player = game.server().controllers().next().unwrap().connection();
    game.walk(hero, 0.0, 2);
    game.server().hide(hero, player).unwrap();
    game.net.run_for(secs(1.0));
    game.server().show(hero, player).unwrap();
    let actors = actors_of(&game.file());
    assert_eq!(actors.len(), 3);
    let hero = find(&actors, hero);
    assert_eq!(Vec::from_iter(hero.track.iter().map(|it| it.after_gap)), [false, false, true]);
    assert_eq!(hero.closed, None);
}

#[test]
fn nothing_is_read_from_redacted_rows() {
    let (file, _) = walk_and_chat("5.7", "100,8,1");
    let mut options = Options::default();
    options.redact = true;
    let (actors, _) =
        follow(&file, options, Schemas::new(classes("5.7", "100,8,1"), None).unwrap());
    assert_eq!(actors.len(), 4);
    for actor in actors {
        let row = json!(actor);
        let shown =
            json!([row["name"], row["properties"], row["rpcs"], row["track"], row["strings"]]);
        assert_eq!(shown, json!([null, {}, {}, [], []]));
    }
}

#[test]
fn a_row_with_more_values_than_encode_takes_is_abridged() {
    let mut game = Game::new("5.7", "100,8,1");
    let mut bag = Array::default();
    assert!((0..1000).all(|_| bag.push([true.into()])));
    let hero = game.spawn("Hero_C", START);
    game.server().set(hero, "Bag", bag).unwrap();
    // The same bits, read as an array whose element has a name as long as a page.
    let mut file = classes("5.7", "100,8,1");
    let bag = file.classes.get_mut("Hero_C").unwrap().properties.last_mut().unwrap();
    bag.ty = schema::Type::Array(vec![schema::Member::new(&"x".repeat(5000), schema::Type::Bool)]);
    let lines = rows_with_actors(&game.file(), Schemas::new(file, None).unwrap());
    assert!(String::from_utf8(lines).unwrap().contains("\"abridged\":true"));
}

#[test]
fn a_beacon_has_its_stages_named_and_its_actor_recognised() {
    let profile: Profile = "5.7".parse().unwrap();
    let mut client = ClientConfig::new(profile, NetworkVersion(0));
    let mut server = ServerConfig::new(profile, NetworkVersion(0));
    (client.beacon_type, server.beacon_host) = (Some("Lobby_C".into()), true);
    let mut net = player::pair_with(client, server, &PlayerConfig::new(&profile), 1).unwrap();
    net.run_for(secs(0.1));
    let id = net.servers[0].events[0].0;
    net.servers[0].server.accept_beacon(id, &Spawn::new("/Game/Lobby.Lobby_C")).unwrap();
    net.run_for(secs(0.5));
    let file = transcript(net.transits());
    assert_eq!(actors_of(&file)[0].object.inferred.parent, Some("OnlineBeaconClient"));

    let whole = read(&file);
    assert_eq!(whole.report().text, "a beacon connection was made: \"Lobby_C\"");
    let chart = Vec::from_iter(whole.report().chart.iter().map(|step| &*step.what)).join("\n");
    let stages = ["BeaconWelcome", "BeaconJoin", "BeaconAssignGUID", "BeaconNetGUIDAck"];
    assert!(stages.map(|stage| chart.find(stage).unwrap()).is_sorted(), "{chart}");
    // A capture that ends before a stage names that as what is awaited.
    for stage in &stages[1..] {
        let has_stage = |row: &Value| {
            row["messages"]
                .as_array()
                .is_some_and(|list| list.iter().any(|it| it["type"] == *stage))
        };
        let cut =
            read(transcript(&net.transits()[..whole.rows.iter().position(has_stage).unwrap()]));
        let text = &cut.report().text;
        assert!(text.starts_with("unfinished") && text.contains(stage), "{stage}: {text}");
    }
}

#[test]
fn a_type_that_is_too_short_leaves_unread_bits_and_makes_up_no_call() {
    let hero_with = |ty: &str, bound: Option<u32>| {
        let health = json!({"handle": 40, "name": "Health", "type": ty});
        let class = json!({"parent": "Pawn", "bound": bound, "properties": [health]});
        let file = json!({"uewire-schema": 1, "classes": {"Hero_C": class}});
        SchemaFile::from_json(file.to_string().as_bytes()).unwrap()
    };
    let profile = "5.7".parse().unwrap();
    let mut layer = PlayerConfig::new(&profile);
    layer.schema = Arc::new(Schema::stock(&profile).with(&hero_with("i32", None)).unwrap());
    let client = ClientConfig::new(profile, NetworkVersion(0));
    let server = ServerConfig::new(profile, NetworkVersion(0));
    let mut game = Game { net: player::pair_with(client, server, &layer, 1).unwrap(), profile };
    let hero = game.spawn("Hero_C", START);
    game.server().set(hero, "Health", 50).unwrap();
    let file = game.file();

    for (ty, unread) in [("i32", 0), ("i16", 16), ("u8", 24), ("bits:20", 12)] {
        for bound in [None, Some(13), Some(129)] {
            let lines = rows_with_actors(&file, Schemas::new(hero_with(ty, bound), None).unwrap());
            let rows =
                serde_json::Deserializer::from_slice(&lines).into_iter::<serde_json::Value>();
            let bunches = rows.flat_map(|row| row.unwrap()["actors"].as_array().cloned()).flatten();
            let mut blocks = bunches.flat_map(|it| it["blocks"].as_array().cloned()).flatten();
            let block = blocks.find(|block| block["class"] == "Hero_C").unwrap();
            assert_eq!(block["properties"][0]["value"], 50);
            assert_eq!(
                (&block["unread"], block.get("rpcs")),
                (&json!(unread), None),
                "{ty} {bound:?}"
            );
        }
    }
}
