//! Prefixes, suffixes and proxies' headers.

use proptest::prelude::*;
use uewire_capture::explain::Verdict;
use uewire_codec::url::TravelType;
use uewire_codec::{Framing, NetworkVersion, strategy};
use uewire_proto::{ClientConfig, ConfigError, InsecureRng, ServerConfig};

use crate::*;

const PROXY_V2: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x12\x00\x0c\xc6\x33\x64\x07\xc0\x00\x02\x01\xc3\xcb\x1e\x61";

fn framing_len() -> impl Strategy<Value = usize> {
    prop_oneof![Just(0), 5..=64_usize]
}

proptest! {
    #![proptest_config(strategy::seeded(48))]

    #[test]
    fn k4_bytes_around_each_datagram_are_found(
        release in proptest::sample::select(&["4.21", "4.22", "4.26,handler-bits=1", "5.1", "5.7", "5.5,handler-bits=8"][..]),
        lengths in [framing_len(), framing_len(), framing_len(), framing_len()],
        is_constant: bool,
        with_handshake in proptest::bool::weighted(0.7),
        seed in 0..1000_u64,
    ) {
        let bare = login(release);
        let mut log = bare.clone();
        let mut rng = InsecureRng::new(seed);
        for transit in &mut log {
            let side = transit.sender as usize;
            let mut bytes = vec![0; 128];
            if is_constant { InsecureRng::new(seed + side as u64).fill(&mut bytes) } else { rng.fill(&mut bytes) }
            transit.bytes = [&bytes[..lengths[side]], &transit.bytes, &bytes[64..][..lengths[2 + side]]].concat();
        }
        let log = &log[if with_handshake { 0 } else { 4 }..];
        let read = read(pcapng(log));
        prop_assert_eq!(read.story(), LOGIN, "{:?}", read.reports.first().map(|report| report.engine));
        prop_assert_eq!(&read.report().verdict, &Verdict::Joined);
        prop_assert_eq!(encode(&read.json), Ok(transcript(log)));
        if with_handshake {
            let engine = read.report().engine;
            let sides = [Side::Client, Side::Server];
            prop_assert_eq!([sides.map(|it| engine.prefix_len(it)), sides.map(|it| engine.suffix_len(it))].concat(), lengths);
        }
    }
}

#[test]
fn k4_a_prefix_that_gives_keep_alives_the_size_of_a_challenge_makes_no_handshake() {
    // The last prefix begins as a challenge does, with a set flag and a likely time.
    for seed in [1, 2, 983] {
        let mut prefix = [0; 14];
        InsecureRng::new(seed).fill(&mut prefix);
        let mut log = login("5.1");
        for transit in log.iter_mut().filter(|transit| transit.sender == Side::Server) {
            transit.bytes.splice(..0, prefix);
        }
        let read = read(pcapng(&log[4..]));
        assert_eq!(read.story(), LOGIN, "seed {seed}");
        assert_eq!(read.report().engine.to_string(), "5.7,server-prefix=14");
    }
}

#[test]
fn k4_ids_behind_a_prefix_are_not_taken_for_a_magic_header() {
    // Ids of zero read as a magic header too, at the cost of two more changes.
    let mut log = login("5.1");
    for transit in &mut log {
        transit.bytes[0] &= !0b1_1111;
        if transit.sender == Side::Server {
            transit.bytes.splice(..0, *b"a routing token");
        }
    }
    for len in 7..=14 {
        let engine = read(pcapng(&log[4..][..len])).report().engine;
        assert_eq!(
            (engine.magic(), engine.prefix_len(Side::Server)),
            (None, 15),
            "{len} datagrams"
        );
    }
}

#[test]
fn k4_a_token_after_unanswered_initial_packets_is_found() {
    for (profile, named) in [("4.21", "4.21"), ("4.26", "5.0"), ("5.3", "5.7")] {
        let mut net = network(profile);
        net.servers[0].server.set_accepting(false);
        net.run_for(secs(4.0));
        let mut log = net.log.unwrap();
        log.iter_mut().for_each(|transit| transit.bytes.extend(b"0123456789abcdef"));
        let read = read(pcapng(&log));
        assert_eq!(read.report().engine.to_string(), format!("{named},client-suffix=16"));
        assert_eq!(read.report().verdict, Verdict::NoAnswer);
    }
}

#[test]
fn k4_a_proxy_header_is_named_whether_it_leads_every_datagram_or_the_first() {
    for profile in ["4.21", "5.7"] {
        for (led, engine) in
            [(usize::MAX, format!("{profile},client-prefix=28")), (1, profile.into())]
        {
            let mut log = login(profile);
            for transit in log.iter_mut().filter(|transit| transit.sender == Side::Client).take(led)
            {
                transit.bytes.splice(..0, PROXY_V2.iter().copied());
            }
            for read in [read(pcapng(&log)), read_as(pcapng(&log), engine.parse().unwrap())] {
                let report = read.report();
                assert_eq!(
                    (report.engine.to_string(), report.wrapper),
                    (engine.clone(), Some("PROXY v2 header"))
                );
                assert_eq!(
                    (read.story(), encode(&read.json)),
                    (LOGIN.into(), Ok(transcript(&log)))
                );
            }
        }
        let mut log = login(profile);
        log.insert(0, log[0].clone());
        log[0].bytes = b"PROXY TCP4 198.51.100.7 192.0.2.1 50123 7777\r\n".to_vec();
        let read = read(pcapng(&log));
        assert_eq!(
            (read.report().wrapper, read.report().from_client.undecoded),
            (Some("PROXY v1 header"), 0)
        );
    }
}

#[test]
fn endpoints_send_the_framing_that_the_application_supplies() {
    let profile: Profile =
        "5.3,handler-bits=1,client-prefix=2,client-suffix=3,server-prefix=40".parse().unwrap();
    let mut client = ClientConfig::new(profile, NetworkVersion(0));
    let mut server = ServerConfig::new(profile, NetworkVersion(0));
    server.accept_encryption = true;
    client.common.framing = Framing::new(b"to", b"ken!");
    assert_eq!(
        Network::pair_with(client.clone(), server.clone(), 1).err(),
        Some(ConfigError::Framing)
    );

    client.common.framing = Framing::new(b"to", b"ken");
    let mut net = Network::pair_with(client, server, 1).unwrap();
    (net.clients[0].key, net.servers[0].key) = (Some([1; 32]), Some([1; 32]));
    let url = format!("127.0.0.1?EncryptionToken=t?Name={}", "n".repeat(3000));
    net.clients[0].client.travel(&url, TravelType::Absolute);
    net.run_for(secs(1.0));
    assert!(net.clients[0].has_joined());
    for Transit { sender, bytes, .. } in net.transits() {
        let is_framed = match sender {
            Side::Client => bytes.starts_with(b"to") && bytes.ends_with(b"ken"),
            Side::Server => bytes.starts_with(&[0; 40]),
        };
        assert!(is_framed && bytes.len() <= 1024);
    }
}
