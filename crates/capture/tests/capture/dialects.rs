use proptest::prelude::*;
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::url::TravelType;
use uewire_codec::{Context, Prefix, generate, strategy};
use uewire_proto::{InsecureRng, WholeBunch};

use crate::*;

/// The login's stock fields, which do not depend on how an ambiguous dialect was named.
fn gist(read: &Read) -> Vec<String> {
    let keys = ["type", "network_version", "challenge", "url", "map", "game_mode", "rate"];
    read.messages()
        .iter()
        .map(|message| keys.map(|key| message[key].to_string()).join(" "))
        .collect()
}

proptest! {
    #![proptest_config(strategy::seeded(48))]

    #[test]
    fn a_login_under_any_profile_is_read_back(
        profile in strategy::from_generator(generate::clear_profile),
        seed in 0..1000_u64,
        with_handshake: bool,
        as_pcap: bool,
        name_len in prop_oneof![Just(3), 0..900_usize],
    ) {
        let mut net = Network::pair(profile, seed).unwrap();
        net.conditions = Conditions::delayed(secs(0.02));
        net.clients[0].client.travel(&format!("127.0.0.1?Name={}", "n".repeat(name_len)), TravelType::Absolute);
        net.run_for(secs(0.7));
        let is_data = |transit: &&Transit| !Prefix::decode(&transit.bytes, &Context::new(profile, transit.sender)).unwrap().1.handshake;
        let log: Vec<_> = net.transits().iter().filter(|transit| with_handshake || is_data(transit)).collect();
        let file = if as_pcap { pcapng(log) } else { transcript(log).into_bytes() };
        let (found, told) = (read(&file), read_as(&file, profile));
        prop_assert_eq!(told.story(), LOGIN);
        prop_assert_eq!(gist(&found), gist(&told), "read as {:?}", found.reports.first().map(|report| report.engine));
        prop_assert_eq!([found.column("kind"), found.column("from")], [told.column("kind"), told.column("from")]);
    }
}

#[test]
fn ties_go_to_the_default_release_then_the_newest() {
    for (spoken, named) in [
        ("4.20", "4.21"),
        ("4.22", "4.24"),
        ("5.2", "5.7"),
        ("4.15", "4.15"),
        ("4.22,handler-bits=1", "4.24,handler-bits=1"),
    ] {
        let report = read(transcript(&login(spoken))).reports.remove(0);
        assert_eq!(report.engine.to_string(), named);
        assert!(spoken == named || report.also_fits.contains(&spoken.parse().unwrap()));
    }
}

fn played(profile: &str) -> Network {
    let mut net = network(profile);
    net.run_for(secs(15.0));
    let id = net.servers[0].players()[0];
    for len in [5, 70, 300, 41, 9, 120, 33, 3000, 64] {
        let bunch = WholeBunch::opening(
            ChannelIndex(len as u32),
            ChannelKind::Actor,
            BitBuf::from_vec((0..len).map(|byte| (byte * 37) as u8).collect()),
        );
        net.servers[0].server.send(id, &bunch).unwrap();
        net.run_for(secs(0.1));
    }
    // The longest bunch takes this long at the rate of an early release.
    net.run_for(secs(0.3));
    net
}

#[test]
fn the_profile_is_refined_at_the_first_split_bunch() {
    let read = read(pcapng(played("5.4").transits()));
    assert!(read.column("kind").iter().all(|kind| *kind != "undecoded"));
    assert_eq!(
        (&read.rows[0]["engine"], &read.rows.last().unwrap()["engine"]),
        (&"5.7".into(), &"5.4".into())
    );
}

#[test]
fn a_capture_begun_mid_game_is_read() {
    for profile in [
        "4.21",
        "5.7",
        "4.26,magic=1110,header-bits=48,bunch-bits=1",
        "4.18,max-packet=512,reliable-bits=12",
    ] {
        let net = played(profile);
        let file = pcapng(&net.transits()[net.transits().len() - 45..]);
        let bunches = |read: Read| {
            let all = read.rows.iter().flat_map(|row| {
                row["bunches"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|bunch| (row["from"].clone(), bunch["payload"].clone()))
            });
            all.collect::<Vec<_>>()
        };
        assert_eq!(
            bunches(read(&file)),
            bunches(read_as(&file, profile.parse().unwrap())),
            "{profile}"
        );
        assert!(bunches(read(&file)).len() > 10);
    }
}

#[test]
fn a_long_run_of_handshakes_does_not_fix_the_dialect() {
    let log = login("4.22,handler-bits=1,reliable-bits=12");
    assert_eq!(read(pcapng(std::iter::repeat_n(&log[0], 200).chain(&log))).story(), LOGIN);
}

#[test]
fn a_cookie_that_does_not_match_is_no_veto() {
    let mut other = Network::pair("4.26".parse().unwrap(), 9).unwrap();
    other.run_for(secs(1.0));
    assert_eq!(
        read(transcript(other.transits()[..4].iter().chain(&login("4.26")[4..]))).story(),
        LOGIN
    );
}

#[test]
fn a_damaged_datagram_is_reported_and_the_rest_decode() {
    let mut log = login("4.18,max-packet=512");
    let last = log.len() - 2;
    log[last].bytes = vec![2, 0];
    let read = read(transcript(&log));
    assert_eq!((read.story(), read.rows[last]["hex"].as_str()), (LOGIN.into(), Some("0200")));
    assert_eq!(read.column("kind").iter().filter(|kind| **kind == "undecoded").count(), 1);
}

#[test]
fn opaque_is_chosen_only_behind_a_handshake() {
    let (mut log, mut rng) = (login("4.26"), InsecureRng::new(1));
    for transit in &mut log[4..] {
        rng.fill(&mut transit.bytes);
        transit.bytes[0] &= !1;
    }
    assert_eq!(read(pcapng(&log)).reports[0].engine.to_string(), "5.0,payload=opaque");
    assert!(read(pcapng(&log[4..])).rows.is_empty());
}

#[test]
fn f3_random_datagrams_are_not_taken_for_unreal() {
    let (template, mut rng) = (login("4.21").remove(0), InsecureRng::new(7));
    for flows in [1, 50, 2500, 10_000] {
        let noise = (0..10_000).map(|index| {
            let mut transit = template.clone();
            transit.bytes = vec![0; 1 + rng.next_u64() as usize % [30, 200, 1200][index % 3]];
            rng.fill(&mut transit.bytes);
            transit.client.set_port((index % flows) as u16);
            transit.sender = if rng.next_u64().is_multiple_of(2) {
                transit.sender
            } else {
                transit.sender.peer()
            };
            transit
        });
        let noise: Vec<_> = noise.collect();
        assert_eq!(
            read(pcapng(&noise)).rows.len() + read(transcript(&noise[..flows])).rows.len(),
            0
        );
    }
}

#[test]
fn f3_a_games_own_framing_invents_no_fields() {
    for profile in ["4.21", "5.3"] {
        let mut log = login(profile);
        for (count, transit) in (0_u32..).zip(&mut log) {
            let masked =
                transit.bytes.iter().zip(count..).map(|(byte, key)| byte ^ (key * 101) as u8);
            transit.bytes =
                [&b"GAME"[..], &count.to_be_bytes()].concat().into_iter().chain(masked).collect();
        }
        assert!(read(pcapng(&log)).rows.is_empty());
    }
}

#[test]
fn another_protocol_with_a_counter_is_not_taken_for_unreal() {
    let (mut transit, mut rng) = (login("4.21").remove(0), InsecureRng::new(3));
    let rtp = (0..300_u16).map(|count| {
        let mut sound = [0; 160];
        rng.fill(&mut sound);
        transit.bytes = [
            &[0x80, 0][..],
            &count.to_be_bytes(),
            &(u32::from(count) * 160).to_be_bytes(),
            &[1, 2, 3, 4],
            &sound,
        ]
        .concat();
        transit.clone()
    });
    assert!(read(pcapng(&rtp.collect::<Vec<_>>())).rows.is_empty());
}

/// Datagrams of one flow, 20 ms apart, to which the two sides take turns unless it is `one_way`.
fn flow(datagrams: impl IntoIterator<Item = Vec<u8>>, one_way: bool) -> Vec<Transit> {
    let template = login("4.21").remove(0);
    let transit = |(index, bytes): (usize, Vec<u8>)| {
        let mut transit = template.clone();
        transit.time = Instant::ZERO + secs(0.02 * index as f64);
        transit.sender = if one_way || index % 2 == 0 { Side::Client } else { Side::Server };
        transit.bytes = bytes;
        transit
    };
    datagrams.into_iter().enumerate().map(transit).collect()
}

#[test]
fn k2_other_protocols_are_rejected_for_little_work() {
    let mut rng = InsecureRng::new(5);
    let mut random = |len: usize| {
        let mut bytes = vec![0; len];
        rng.fill(&mut bytes);
        bytes
    };
    let mut flows = Vec::new();
    for round in 0..6_usize {
        let id = random(2);
        let question = b"\x07example\x03com\0\0\x01\0\x01";
        let query = [&id, &b"\x01\0\0\x01\0\0\0\0\0\0"[..], question].concat();
        let record = b"\xc0\x0c\0\x01\0\x01\0\0\x01\x2c\0\x04";
        let answer =
            [&id, &b"\x81\x80\0\x01\0\x01\0\0\0\0"[..], question, record, &random(4)].concat();
        flows.push(flow([query, answer], false));
        let rtp = (0..96_u16).map(|count| {
            let len = if round % 2 == 0 { 160 } else { 40 + usize::from(random(1)[0]) };
            let time = u32::from(count) * 160;
            [
                &[0x80, 96][..],
                &count.to_be_bytes(),
                &time.to_be_bytes(),
                &[1, 2, 3, 4],
                &random(len),
            ]
            .concat()
        });
        flows.push(flow(rtp.collect::<Vec<_>>(), true));
        let quic = (0..96)
            .map(|count| [&[0x43, 7, 7, 7, 7, 7, 7, 7, 7][..], &random(30 + count * 12)].concat());
        flows.push(flow(quic.collect::<Vec<_>>(), false));
        let sparse = (0..[4, 96][round % 2]).map(|_| {
            let mut bytes = vec![0; 30 + usize::from(random(1)[0])];
            for pair in random(8).chunks(2) {
                let at = usize::from(pair[0]) % bytes.len();
                bytes[at] = pair[1] % 8;
            }
            bytes
        });
        flows.push(flow(sparse.collect::<Vec<_>>(), false));
    }
    for flow in &flows {
        let read = read(pcapng(flow));
        assert_eq!((read.rows.len(), read.summary.unrelated), (0, flow.len() as u64));
        assert!(
            read.summary.search_work < 30_000,
            "{} for {:02x?}",
            read.summary.search_work,
            flow[0].bytes
        );
    }
}

#[test]
fn k3_a_servers_dialect_is_sought_once_even_if_it_has_flaws() {
    let mut log = played("4.22,handler-bits=1,bunch-bits=1").log.unwrap();
    log[20].bytes = vec![2, 0];
    let copies = |count: u16| {
        let copy = |port: u16| {
            log.iter().cloned().map(move |mut transit| {
                transit.client.set_port(30_000 + port);
                transit.time += secs(f64::from(port) * 20.0);
                transit
            })
        };
        read(pcapng(&(0..count).flat_map(copy).collect::<Vec<_>>()))
    };
    let (one, five) = (copies(1), copies(5));
    assert!(one.summary.search_work > 0 && five.reports.len() == 5);
    assert_eq!(five.summary.search_work, one.summary.search_work);
    assert!(five.reports.iter().all(|report| report.engine == one.report().engine));
}

#[test]
fn k12_ties_narrow_as_evidence_comes() {
    let older: Profile = "5.4".parse().unwrap();
    let net = played("5.5");
    assert!(read(pcapng(&net.transits()[..100])).report().also_fits.contains(&older));
    let ties = read(pcapng(net.transits())).report().also_fits.clone();
    assert_eq!(ties, ["5.6", "5.5"].map(|text| text.parse().unwrap()));
}

#[test]
fn k13_thin_evidence_gives_the_fewest_changes_and_says_that_it_guesses() {
    for profile in ["4.24,bunch-bits=1", "4.21,reliable-bits=12", "5.7,handler-bits=2", "4.26"] {
        let spoken: Profile = profile.parse().unwrap();
        let log = login(profile);
        let read = read(transcript([&log[4], &log[4]]));
        let report = read.report();
        assert!(report.guess && read.story() == "Hello", "{profile}: {report:?}");
        assert!(
            report.engine.changes().len() <= spoken.changes().len(),
            "{profile}: {}",
            report.engine
        );
        assert!(!crate::read(transcript(&log)).report().guess);
    }
}

#[test]
fn k14_keep_alives_before_the_first_bunch_are_read() {
    for profile in
        ["4.21", "4.22", "5.7", "4.26,header-bits=48,bunch-bits=1", "5.3,server-prefix=6"]
    {
        let mut net = network(profile);
        net.run_for(secs(1.0));
        net.log = Some(Vec::new());
        net.run_for(secs(40.0));
        let id = net.servers[0].players()[0];
        for len in [30, 70, 300, 41, 19, 120, 33, 64, 90, 55] {
            let payload = BitBuf::from_vec((0..len).map(|byte| (byte * 37) as u8).collect());
            let bunch = WholeBunch::opening(ChannelIndex(len as u32), ChannelKind::Actor, payload);
            net.servers[0].server.send(id, &bunch).unwrap();
            net.run_for(secs(0.1));
        }
        let log: Vec<_> = net.transits().iter().filter(|it| it.sender == Side::Server).collect();
        let read = read(pcapng(log.iter().copied()));
        assert!(
            read.rows.len() > 200 && read.column("kind").iter().all(|kind| *kind == "packet"),
            "{profile}"
        );
        assert_eq!((read.rows.len(), read.report().actors_opened), (log.len(), 10), "{profile}");
    }
    let log = played("5.7").log.unwrap();
    let alone: Vec<_> = log[10..].iter().filter(|it| it.sender == Side::Client).take(40).collect();
    assert_eq!(read(pcapng(alone)).rows.len(), 40);
}

#[test]
fn a_close_reason_of_another_width_is_found() {
    let mut net = network("4.26,close-bits=6");
    net.run_for(secs(1.0));
    net.clients[0].client.close();
    net.run_for(secs(1.0));
    let read = read(transcript(net.transits()));
    assert_eq!(read.report().engine.close_bits(), Some(6));
    assert!(read.column("kind").iter().all(|kind| *kind != "undecoded"));
}
