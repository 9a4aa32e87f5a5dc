//! Traffic of our own client and server.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use uewire_capture::Recorder;
use uewire_capture::proto::player::{PlayerConfig, Spawn};
use uewire_capture::proto::transform::{Cipher, DatagramCipher, Key};
use uewire_capture::proto::{ClientConfig, Instant, ServerConfig};
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::Bunch;
use uewire_codec::message::MessageKind;
use uewire_codec::packet::Packet;
use uewire_codec::primitive::NetString;
use uewire_codec::schema::{Schema, SchemaFile};
use uewire_codec::{ChannelSeq, Context, Datagram, NetworkVersion, PacketSeq, Side};
use uewire_sim::{Conditions, Network, Transit, player};

use crate::*;

const SECOND: Duration = Duration::from_secs(1);
const LOGIN: [&str; 6] = ["Hello", "Challenge", "Login", "Welcome", "Netspeed", "Join"];

/// A login to `map`, and some seconds of keep-alives.
fn login(dialect: &str, map: &str) -> Vec<Transit> {
    let mut net = Network::pair(dialect.parse().unwrap(), 1).unwrap();
    net.servers[0].welcome.map = NetString::new(map);
    net.conditions = Conditions::delayed(SECOND / 50);
    net.run_for(3 * SECOND);
    net.log.unwrap()
}

const SCHEMA: &str = r#"{"uewire-schema": 1, "classes": {"Hero_C": {"parent": "Pawn",
    "properties": [{"handle": 40, "name": "Health", "type": "f32"}]}}}"#;

/// A login, after which the player is given a pawn, and that is wounded.
fn game(dialect: &str) -> Vec<Transit> {
    let profile = dialect.parse().unwrap();
    let client = ClientConfig::new(profile, NetworkVersion(0));
    let server = ServerConfig::new(profile, NetworkVersion(0));
    let mut config = PlayerConfig::new(&profile);
    let classes = SchemaFile::from_json(SCHEMA.as_bytes()).unwrap();
    config.schema = Schema::stock(&profile).with(&classes).unwrap().into();
    let mut net = player::pair_with(client, server, &config, 1).unwrap();
    net.run_for(SECOND);
    let server = &mut net.servers[0].server;
    let id = server.controllers().next().unwrap().connection();
    let pawn = server.spawn(id, &Spawn::new("/Game/Hero.Hero_C")).unwrap();
    server.possess(pawn).unwrap();
    server.set(pawn, "Health", 37.5_f32).unwrap();
    net.run_for(SECOND);
    net.log.unwrap()
}

fn pcapng(log: &[Transit]) -> Vec<u8> {
    let mut recorder = Recorder::pcapng(Vec::new()).unwrap();
    for it in log {
        recorder
            .record(it.time - Instant::ZERO, it.sender, it.client, it.server, &it.bytes)
            .unwrap();
    }
    recorder.into_inner()
}

fn messages(log: &[Transit], args: &[&str]) -> Vec<String> {
    let lines = select(saved(&pcapng(log)), args, "unreal.message", &["unreal.message"]);
    lines.iter().flat_map(|line| line.split(',')).map(String::from).collect()
}

#[test]
fn the_fields_agree_with_decode_when_many_dialects_take_turns() {
    let dialects = ["4.18", "4.21", "4.26", "5.1", "5.5", "4.22,handler-bits=1,reliable-bits=12"];
    let logs =
        dialects.map(|it| login(it, "/Game/Town")).into_iter().chain(["4.22", "5.7"].map(game));
    let mut all = Vec::new();
    for (host, log) in (1..).zip(logs) {
        // The ports are the same, so only the hosts tell the flows apart.
        all.extend(log.into_iter().map(|mut transit| {
            transit.client.set_ip([10, 1, 0, host].into());
            transit.server.set_ip([10, 2, 0, host].into());
            transit
        }));
    }
    all.sort_by_key(|transit| transit.time);
    let file = pcapng(&all);
    assert_eq!(differences(&file, &[]), Differences::default());

    let filter = r#"unreal.message == "Login""#;
    let mut logins = select(saved(&file), &[], filter, &["unreal.conversation"]);
    logins.sort();
    assert_eq!(logins, ["1", "2", "3", "4", "5", "6", "7", "8"]);
}

#[test]
fn a_changed_dialect_is_read_from_its_first_frame_and_from_its_first_keep_alive() {
    for dialect in ["5.7,magic=1110,handler-bits=2", "5.3,client-prefix=8,handler-bits=8"] {
        let mut log = login(dialect, "/Game/Town");
        log.drain(4..20);
        assert_eq!(differences(&pcapng(&log), &[]), Differences::default(), "{dialect}");
    }
}

#[test]
fn a_frame_reads_the_same_when_the_frames_before_it_are_not_dissected_again() {
    let file = saved(&pcapng(&game("5.7")));
    let fields = ["unreal.seq", "unreal.channel_name", "unreal.rpc", "_ws.col.Info"];
    let calls = select(&file, &[], "unreal.rpc", &fields);
    assert!(calls.iter().any(|line| line.contains("ServerAcknowledgePossession")), "{calls:?}");
    // A read filter drops the other frames after the first pass, and numbers the rest anew.
    assert_eq!(select(&file, &["-2", "-R", "unreal.rpc"], "unreal", &fields), calls);
}

#[test]
fn each_field_of_each_message_has_a_filter_name() {
    let cx = Context::new("5.7".parse().unwrap(), Side::Client);
    let template = login("5.7", "/Game/Town").remove(0);
    let kinds = MessageKind::ALL.iter().filter(|&&kind| cx.profile.has_message(kind));
    let log = Vec::from_iter((1_u16..).zip(kinds.clone()).map(|(number, kind)| {
        // Zeros read as a value of any type, but one message begins with a set bit.
        let first = u8::from(*kind == MessageKind::BeaconAssignGUID);
        let payload = BitBuf::from_slice(&[&[kind.id(), first][..], &[0; 32]].concat());
        let bunch = Bunch::control(ChannelSeq::wrapping(number, &cx.profile), payload);
        let packet = Datagram::Packet(Packet::new(PacketSeq::wrapping(number), [bunch], &cx));
        let mut transit = template.clone();
        transit.bytes.clear();
        packet.encode(&cx, &mut transit.bytes).unwrap();
        transit
    }));
    let args = ["-d", "udp.port==7777,unreal", "-o", "unreal.engine:5.7", "-E", "occurrence=f"];
    let shown =
        select(saved(&pcapng(&log)), &args, "unreal", &["unreal.message", "unreal.unlisted"]);
    assert_eq!(shown, Vec::from_iter(kinds.map(|kind| format!("{}\t", kind.name()))));
}

#[test]
fn a_field_highlights_the_bytes_that_hold_its_bits() {
    let file = saved(&pcapng(&login("5.7", "/Game/Town")));
    let pdml = tshark(&file, &["-T", "pdml", "-Y", r#"unreal.message == "Hello""#]);
    let place = |name: &str| {
        let line = pdml.lines().find(|line| line.contains(&format!(r#" name="{name}" "#))).unwrap();
        let number = |key: &str| line.split(key).nth(1).unwrap().split('"').next().unwrap().parse();
        (number(" pos=\"").unwrap(), number(" size=\"").unwrap())
    };
    let (start, _): (usize, usize) = place("unreal");
    // The sequence is bits 24 to 37. The message is 96 bits from bit 138, with the version at 16 to 47.
    assert_eq!(place("unreal.seq"), (start + 3, 2));
    assert_eq!(place("unreal.message.network_version"), (start + 19, 5));
    assert_eq!(place("unreal.message"), (start + 17, 13));
}

#[test]
fn a_message_in_pieces_shows_on_the_frame_of_its_last_piece() {
    let map = format!("/Game/{}", "Long".repeat(600));
    let file = saved(&pcapng(&login("5.7", &map)));
    let fields = ["unreal.message", "unreal.message.map"];
    assert_eq!(
        select(&file, &[], "unreal.bunch.partial_final == 1", &fields),
        [format!("Welcome\t{map}")]
    );
    assert!(tshark(&file, &["-V", "-x"]).contains("Reassembled bunch of channel 0"));
}

#[test]
fn text_from_the_wire_is_escaped() {
    let file = saved(&pcapng(&login("5.7", "/Game/\u{1b}[2J\nTown")));
    let tree = tshark(&file, &["-V", "-P"]);
    assert!(tree.contains("[2J") && !tree.contains('\u{1b}') && !tree.contains("\nTown"));
}

#[test]
fn retransmissions_duplicates_and_errors_are_expert_info() {
    let mut net = Network::pair("5.7".parse().unwrap(), 3).unwrap();
    net.conditions = Conditions::lossy(0.3);
    net.run_for(20 * SECOND);
    let mut log = net.log.unwrap();
    let last = log.last().unwrap().clone();
    let mut damaged = last.clone();
    damaged.bytes.fill(0);
    log.extend([last, damaged]);
    let file = saved(&pcapng(&log));

    let resent =
        select(&file, &[], "unreal.retransmission", &["unreal.message", "_ws.expert.message"]);
    assert!(!resent.is_empty());
    assert!(
        resent
            .iter()
            .all(|it| it == "\tBunch 1 on channel 0 is a retransmission" || it.contains(',')),
        "{resent:?}"
    );
    let frames = |filter| select(&file, &[], filter, &["frame.number"]);
    assert_eq!(frames("unreal.duplicate"), [(log.len() - 1).to_string()]);
    assert_eq!(frames("unreal.error && _ws.expert.severity == error"), [log.len().to_string()]);
    assert_eq!(messages(&log, &[]), LOGIN);
}

#[test]
fn the_key_opens_encrypted_packets_and_a_wrong_one_is_told() {
    let profile = "5.7,handler-bits=1";
    let mut log = login(profile, "/Game/Town");
    let cipher = DatagramCipher::new(Cipher::default(), &Key::new([0x5a; 32]));
    for (number, transit) in log.iter_mut().enumerate().skip(5) {
        let cx = Context::new(profile.parse().unwrap(), transit.sender);
        transit.bytes = cipher.seal(&transit.bytes, Some([number as u8; 12]), &cx).unwrap();
    }
    let [right, wrong] = ["5a", "5b"].map(|byte| format!("unreal.key:{}", byte.repeat(32)));
    assert_eq!(messages(&log, &[]), ["Hello"]);
    assert_eq!(messages(&log, &["-o", &right]), LOGIN);
    assert_eq!(messages(&log, &["-o", &right, "-o", "unreal.engine:5.7"]), LOGIN);
    let unopened =
        select(saved(&pcapng(&log)), &["-o", &wrong], "unreal.wrong_key", &["frame.number"]);
    assert_eq!(unopened.len(), log.len() - 5);
}

#[test]
fn a_schema_names_the_properties_of_a_game() {
    let (file, schema) = (saved(&pcapng(&game("5.7"))), saved(SCHEMA.as_bytes()));
    let preference = format!("unreal.schema:{}", schema.path().display());
    let filter = r#"unreal.property == "Health" && unreal.property.number == 37.5"#;
    assert_eq!(select(&file, &["-o", &preference], filter, &["unreal.from"]), ["server"]);
    assert_eq!(select(&file, &[], filter, &["unreal.from"]), [""; 0]);
}

#[test]
fn a_wrong_preference_is_named_and_the_key_is_not_repeated() {
    let file = saved(&pcapng(&login("5.7", "/Game/Town")));
    let wrong = ["unreal.engine:9.9", "unreal.schema:missing.json", "unreal.key:5a5a5a5a5a"];
    let (out, err) = run(&file, wrong.map(|it| ["-o", it]).as_flattened());
    for name in ["engine", "schema", "key"] {
        assert!(err.contains(&format!("unreal.{name} is ignored")), "{err}");
    }
    assert!(!err.contains("5a5a") && out.contains("Login"));
}

#[test]
fn a_flow_that_is_recognized_late_lists_its_earlier_frames() {
    let file = pcapng(&login("5.7", "/Game/Town")[20..]);
    let found = differences(&file, &[]);
    assert_eq!(found.other, []);
    assert!(!found.late.is_empty() && found.late.iter().copied().eq(1..=found.late.len() as u64));
}

#[test]
fn decode_as_claims_a_port_and_with_an_engine_reads_a_lone_packet() {
    let log = login("5.7", "/Game/Town");
    let mut lone = log.into_iter().rfind(|transit| transit.sender == Side::Client).unwrap();
    lone.server.set_port(53);
    let file = saved(&pcapng(&[lone]));
    let decode_as = ["-d", "udp.port==53,unreal"];
    let named = [&decode_as[..], &["-o", "unreal.engine:5.7"]].concat();
    assert_eq!(select(&file, &[], "unreal", &["frame.number"]), [""; 0]);
    assert_eq!(select(&file, &decode_as, "unreal.unrecognized", &["frame.number"]), ["1"]);
    assert_eq!(
        select(&file, &named, "unreal.seq", &["unreal.from", "unreal.engine"]),
        ["client\t5.7"]
    );
}

#[test]
fn flows_of_noise_and_of_counters_are_left_alone() {
    let template = login("5.7", "/Game/Town").remove(0);
    let noise = |seed: u64| {
        (0..5 + seed % 40).map(move |at| {
            let mut hasher = DefaultHasher::new();
            (seed, at).hash(&mut hasher);
            hasher.finish() as u8
        })
    };
    let log: Vec<Transit> = (0..400_u64)
        .map(|number| {
            let mut transit = template.clone();
            transit.client.set_port(40_000 + number as u16 % 20);
            let counter =
                (number as u16 / 20).to_be_bytes().into_iter().filter(|_| number % 2 == 0);
            transit.bytes = counter.chain(noise(number)).collect();
            transit
        })
        .collect();
    assert_eq!(select(saved(&pcapng(&log)), &[], "unreal", &["frame.number"]), [""; 0]);
}
