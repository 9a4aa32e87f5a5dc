//! Redacted rows, and annotated captures.

use uewire_codec::NetworkVersion;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::TravelType;
use uewire_proto::{ClientConfig, ServerConfig};

use crate::*;

/// Whether `secret` stands in `bytes` at any bit offset.
fn holds(bytes: &[u8], secret: &[u8]) -> bool {
    (0..8).any(|shift| {
        let shifted: Vec<u8> = bytes
            .windows(2)
            .map(|two| (u16::from_le_bytes([two[0], two[1]]) >> shift) as u8)
            .collect();
        shifted.windows(secret.len()).any(|window| window == secret)
    })
}

#[test]
fn redaction_leaves_no_secret_in_any_field_or_bit() {
    const SECRETS: [&str; 4] = ["hunter2hunter2", "tokentoken", "steam-id-77", "routing-token"];
    // The second Login is split, and the seventh datagram is lost and retransmitted.
    for (profile, padding) in [("4.21,client-suffix=13", 0), ("5.7,client-suffix=13", 1500)] {
        let profile: Profile = profile.parse().unwrap();
        let mut client = ClientConfig::new(profile, NetworkVersion(0));
        client.player_id = PlayerId::new(SECRETS[2], &profile);
        client.common.framing = uewire_codec::Framing::new(&[], SECRETS[3].as_bytes());
        let net =
            Network::pair_with(client, ServerConfig::new(profile, NetworkVersion(0)), 1).unwrap();
        let mut sent = 0..;
        let mut net = net.with_middlebox(move |_: &Transit| sent.next() != Some(6));
        let url = format!(
            "127.0.0.1?Name=Ann?Pad={}?Password={}?EncryptionToken={}",
            "p".repeat(padding),
            SECRETS[0],
            SECRETS[1]
        );
        net.clients[0].client.travel(&url, TravelType::Absolute);
        net.run_for(secs(2.0));

        let mut options = Options::default();
        for redact in [false, true] {
            options.redact = redact;
            let read = read_with(pcapng(net.transits()), options);
            let text = format!("{}{:?}", read.json, read.reports);
            let again = encode(&read.json).unwrap();
            let bytes: Vec<u8> =
                again.lines().flat_map(|line| hex::decode(&line[2..]).unwrap()).collect();
            for secret in SECRETS {
                assert_eq!(
                    text.contains(secret) || holds(&bytes, secret.as_bytes()),
                    !redact,
                    "{secret}"
                );
            }
            assert_eq!((read.story(), read.report().verdict.name()), (LOGIN.into(), "joined"));
            assert_eq!(read.report().player.as_ref().unwrap().name.as_deref(), Some("Ann"));
        }
    }
}

#[test]
fn an_annotated_capture_keeps_its_frames_and_gains_comments() {
    let log = login("5.3");
    let mut other = log[0].clone();
    other.server.set_port(53);
    other.bytes = b"not Unreal".to_vec();
    let mixed = [&[other], &log[..]].concat();
    let files = [
        pcapng(&mixed),
        pcap_around(1, &mixed, |it| ethernet(&it)),
        links::rare_pcapng(&mixed),
        transcript(&log).into_bytes(),
    ];
    for file in files {
        let before = read(&file);
        let mut verdicts = Verdicts::default();
        verdicts.add(before.report());
        let mut annotated = Vec::new();
        annotate(|| Ok(&file[..]), Options::default(), verdicts, &mut annotated).unwrap();

        let after = read(&annotated);
        assert_eq!((encode(&after.json), &after.error), (Ok(transcript(&log)), &None));
        assert_eq!(after.contents.udp, before.contents.udp);
        assert!(before.report().client.is_none() || after.json == before.json);
        let text = String::from_utf8_lossy(&annotated);
        assert_eq!(text.matches("uewire conversation 1, ").count(), log.len());
        assert_eq!(text.matches(": Login \"?Name=Player\"").count(), 1);
        assert_eq!(text.matches("uewire verdict on conversation 1 (joined)").count(), 1);
    }
}
