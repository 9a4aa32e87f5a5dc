use proptest::prelude::*;
use uewire_codec::bits::BitBuf;
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::url::TravelType;
use uewire_codec::{Context, Prefix, generate, strategy};
use uewire_proto::{Rng, SeededRng, WholeBunch};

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
    let (mut log, mut rng) = (login("4.26"), SeededRng::new(1));
    for transit in &mut log[4..] {
        rng.fill(&mut transit.bytes);
        transit.bytes[0] &= !1;
    }
    assert_eq!(read(pcapng(&log)).reports[0].engine.to_string(), "5.0,payload=opaque");
    assert!(read(pcapng(&log[4..])).rows.is_empty());
}

#[test]
fn f3_random_datagrams_are_not_taken_for_unreal() {
    let (template, mut rng) = (login("4.21").remove(0), SeededRng::new(7));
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
    let (mut transit, mut rng) = (login("4.21").remove(0), SeededRng::new(3));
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
