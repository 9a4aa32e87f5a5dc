use uewire_codec::Profile;
use uewire_codec::profile::{HandshakeFormat::*, PacketFormat::*, Release};

fn canonical(text: &str) -> String {
    text.parse::<Profile>().map_or_else(|error| error.to_string(), |profile| profile.to_string())
}

#[test]
fn each_release_is_in_its_era() {
    for release in Release::all() {
        let p = Profile::from(release);
        let at_least = |text: &str| release >= text.parse().unwrap();
        let handshakes =
            [("5.2", V4), ("5.1", V3), ("4.25", H4), ("4.22", H3), ("4.16", H2), ("4.14", H1)];
        assert_eq!(p.handshake(), handshakes.iter().find(|row| at_least(row.0)).unwrap().1);
        assert_eq!(
            p.packet(),
            [("4.25", P3), ("4.22", P2), ("4.14", P1)]
                .iter()
                .find(|row| at_least(row.0))
                .unwrap()
                .1
        );
        assert_eq!(
            [
                p.has_login_platform(),
                p.has_encryption_token(),
                p.has_packed_channel_index(),
                p.has_player_id_flags()
            ],
            ["4.16", "4.18", "4.20", "4.20"].map(at_least)
        );
        assert_eq!(
            [
                p.has_channel_names(),
                p.has_close_reason(),
                p.has_runtime_features(),
                p.has_long_handshake_header(),
                p.has_custom_exports()
            ],
            ["4.22", "4.22", "5.1", "5.2", "5.5"].map(at_least)
        );
    }
    assert_eq!((Release::all().len(), Profile::default().to_string()), (22, "4.21".into()));
}

#[test]
fn a_message_exists_in_the_versions_that_the_spec_names() {
    use uewire_codec::message::MessageKind::{self, *};
    for &kind in MessageKind::ALL {
        let versions = match kind {
            DestructionInfo => 16..=255,
            CloseReason => 23..=255,
            NetPing => 30..=255,
            IrisProtocolMismatch | IrisNetRefHandleError => 34..=255,
            JoinNoPawn | JoinNoPawnSplit => 40..=255,
            IrisNetRefHandleErrorWithArray => 40..=42,
            CloseChildConnection => 43..=255,
            _ => 1..=255,
        };
        for version in 1..=255 {
            let profile = Profile::default().with(&format!("net-version={version}")).unwrap();
            assert_eq!(profile.net_version(), version);
            assert_eq!(profile.has_message(kind), versions.contains(&version), "{kind} {version}");
        }
    }
    assert!(!"4.17".parse::<Profile>().unwrap().has_message(EncryptionAck));
}

#[test]
fn a_profile_has_one_text() {
    assert_eq!(canonical(" 4.27.2 , MAX-PACKET = 1024,"), "4.27");
    assert_eq!(
        canonical("5.4,server-suffix=2,close-bits=3,client-prefix=8,client-suffix=0"),
        "5.4,close-bits=3,client-prefix=8,server-suffix=2"
    );
    assert_eq!(canonical("5.4,close-bits=3,close-bits=stock"), "5.4");
    assert_eq!(canonical("5.1,magic=0xc0ffee42"), "5.1,magic=0xC0FFEE42");
    assert_eq!(canonical("5.1,magic=10000000000000000000000000000000"), "5.1,magic=0x00000001");
    assert_eq!(
        canonical("4.21,extra=login:u8,payload=opaque,extra=Welcome:string"),
        "4.21,payload=opaque,extra=Welcome:string,extra=Login:u8"
    );
}

#[test]
fn a_bad_profile_says_what_would_do() {
    assert_eq!(canonical("4.28"), "\"4.28\" is not a release from 4.14 to 4.27 or 5.0 to 5.7");
    assert_eq!(
        canonical("4.21,max-packet=255"),
        "max-packet cannot be \"255\"; it takes 256 to 2048"
    );
    assert_eq!(canonical("4.21,packet=p4"), "packet cannot be \"p4\"; it takes p1, p2, p3");
    let (long_magic, many) = (format!("magic={}", "0".repeat(33)), "extra=Join:u8,".repeat(9));
    for change in [
        "speed=1",
        "magic=",
        "magic=12",
        "magic=0x100000000",
        &long_magic,
        "reliable-bits=9",
        "reliable-bits=17",
        "handler-bits=9",
        "net-version=256",
        "close-bits=0",
        "close-bits=9",
        "client-prefix=65",
        "server-suffix=65",
        "header-bits=129",
        "bunch-bits=5",
        "max-packet=2049",
        "extra=Welcome",
        "extra=Nope:u8",
        "extra=DestructionInfo:u8",
        &many,
    ] {
        assert!(Profile::default().with(change).is_err(), "{change}");
    }
}
