//! The three stock ciphers. Expected bytes are NIST's vectors, or were laid out by hand from
//! `spec/wire/datagram.md` around OpenSSL's output.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::url::TravelType;
use uewire_proto::codec::{Context, Datagram, NetworkVersion, Profile, Side};
use uewire_proto::transform::{
    AesEcb, AesGcm, Cipher, DatagramCipher, Iv, Key, KeyError, PacketTransform, SealError,
    UnwrapError,
};
use uewire_proto::{
    Client, ClientConfig, ClientEvent, InsecureRng, Instant, Server, ServerConfig, ServerEvent,
};

const IV: Iv = [0xa0, 0xa1, 0xa2, 0xa3, 0xa4, 0xa5, 0xa6, 0xa7, 0xa8, 0xa9, 0xaa, 0xab];

/// A 4.21 keep-alive with the sequence number 5, in clear and under [`key`] and [`IV`].
const KEEP_ALIVES: [(Cipher, &str, &str); 3] = [
    (Cipher::Gcm, "140003", "82868a8e92969a9ea2a6aaae628de3fd7ae842a4616087dcca447e2c8e6307"),
    (
        Cipher::GcmBytes,
        "000a8002",
        "40434547494b4d4f51535557b14c05db8e99f78a1f356ebbeeeca838c6b102",
    ),
    (Cipher::Ecb, "140003", "469473afbd7732de2dfbd31bb0f216d504"),
];

fn key_bytes() -> [u8; 32] {
    std::array::from_fn(|index| index as u8)
}

fn key() -> Key {
    Key::new(key_bytes())
}

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

fn profile(base: &str, cipher: Cipher) -> Profile {
    format!("{base},handler-bits={}", cipher.layout().handler_bits()).parse().unwrap()
}

#[test]
fn gcm_reads_the_iv_then_the_tag_then_the_ciphertext() {
    // Test case 14 of the GCM specification: a zero key, a zero IV and one zero block.
    let (tag, text) = ("d0d1c8a799996bf0265b98b5d48ab919", "cea7403d4d606b6e074ec5d3baf39d18");
    let mut packet = [vec![0; 12], bytes(tag), bytes(text)].concat();
    AesGcm::new(&[0; 32], &mut InsecureRng::new(1)).unwrap(&mut packet).unwrap();
    assert_eq!(packet, [0; 16]);
}

#[test]
fn ecb_is_aes_256_and_pads_a_whole_block_with_another() {
    // FIPS 197, appendix C.3.
    let plaintext = bytes("00112233445566778899aabbccddeeff");
    let (mut cipher, mut packet) = (AesEcb::new(&key_bytes()), plaintext.clone());
    cipher.wrap(&mut packet);
    assert_eq!(packet[..16], bytes("8ea2b7ca516745bfeafc49904b496089"));
    assert_eq!(packet.len(), 32);
    assert_eq!(cipher.unwrap(&mut packet[..16].to_vec()), Err(UnwrapError), "0xff is no padding");
    assert_eq!(cipher.unwrap(&mut Vec::new()), Err(UnwrapError));
    assert_eq!((cipher.unwrap(&mut packet), packet), (Ok(()), plaintext));
}

#[test]
fn datagrams_are_framed_as_the_spec_says_inside_any_prefix_and_suffix() {
    for (cipher, clear, sealed) in KEEP_ALIVES {
        for (base, prefix, suffix) in
            [("4.21", "", ""), ("4.21,client-prefix=2,client-suffix=1", "aabb", "00")]
        {
            let cx = Context::new(profile(base, cipher), Side::Client);
            let [clear, sealed] = [clear, sealed].map(|it| bytes(&[prefix, it, suffix].concat()));
            let iv = cipher.is_authenticated().then_some(IV);
            let keyed = DatagramCipher::new(cipher, &key());
            assert_eq!(keyed.seal(&clear, iv, &cx).unwrap(), sealed, "{cipher}");
            let opened = keyed.open(&sealed, &cx).unwrap();
            assert_eq!((opened.clear, opened.iv), (clear, iv), "{cipher}");
        }
    }
}

#[test]
fn a_wrong_key_a_wrong_cipher_or_a_cut_datagram_does_not_open() {
    for (cipher, clear, sealed) in KEEP_ALIVES {
        let (cx, sealed) = (Context::new(profile("4.21", cipher), Side::Client), bytes(sealed));
        assert!(DatagramCipher::new(cipher, &Key::new([9; 32])).open(&sealed, &cx).is_err());
        for other in Cipher::ALL {
            let keyed = DatagramCipher::new(other, &key());
            assert_eq!(keyed.open(&sealed, &cx).is_ok(), other == cipher);
            assert!(keyed.open(&bytes(clear), &cx).is_err());
            assert!((0..sealed.len()).all(|len| keyed.open(&sealed[..len], &cx).is_err()));
        }
    }
}

#[test]
fn what_would_not_open_again_is_not_sealed() {
    let cx = Context::new(profile("4.21", Cipher::GcmBytes), Side::Client);
    let seal = |cipher: Cipher, clear: &str, iv: Option<Iv>| {
        DatagramCipher::new(cipher, &key()).seal(&bytes(clear), iv, &cx).unwrap_err()
    };
    assert_eq!(seal(Cipher::GcmBytes, "000a8002", Some([0; 12])), SealError::IvStartsWithZero);
    assert_eq!(seal(Cipher::Gcm, "140003", None), SealError::Iv);
    assert_eq!(seal(Cipher::Ecb, "140003", Some(IV)), SealError::Iv);
    assert_eq!(seal(Cipher::GcmBytes, "140003", Some(IV)), SealError::NotClearData);
    assert_eq!(seal(Cipher::Gcm, "010004", Some(IV)), SealError::NotClearData);
}

// Rules: X5
#[test]
fn the_byte_form_counts_in_bytes_1_to_8_of_an_iv_that_never_starts_with_zero() {
    let mut seen = HashSet::new();
    for seed in 0..1000 {
        let original = AesGcm::byte_form(&key_bytes(), &mut InsecureRng::new(seed));
        for mut cipher in [original.clone(), original] {
            let [first, second] = [(); 2].map(|()| {
                let mut packet = vec![1];
                cipher.wrap(&mut packet);
                assert!(packet[0] != 0 && seen.insert(packet[..12].to_vec()));
                (
                    packet[0],
                    u64::from_le_bytes(packet[1..9].try_into().unwrap()),
                    packet[9..12].to_vec(),
                )
            });
            assert_eq!(second, (first.0, first.1 + 1, first.2));
        }
    }
}

#[test]
fn a_key_parses_as_people_write_it_and_never_shows() {
    let digits = hex::encode(key_bytes());
    let cx = Context::new(profile("4.21", Cipher::Ecb), Side::Client);
    let wrapped = format!("\r\n{}\r\n{}\r\n", &digits[..60], &digits[60..]);
    for text in [digits.to_uppercase(), format!("0x{digits}"), wrapped] {
        let key: Key = text.parse().unwrap();
        let keyed = DatagramCipher::new(Cipher::Ecb, &key);
        assert!(keyed.open(&bytes(KEEP_ALIVES[2].2), &cx).is_ok());
        let transforms = Cipher::ALL.map(|it| it.transform(&key, &mut InsecureRng::new(1)));
        assert_eq!(
            format!("{key:?} {keyed:?} {transforms:?}"),
            "Key(..) DatagramCipher(ecb, ..) [AesGcm(..), AesGcm(..), AesEcb(..)]"
        );
    }
    assert_eq!(digits[1..].parse::<Key>().unwrap_err(), KeyError::Length { digits: 63 });
    assert_eq!(digits.replace('f', "é").parse::<Key>().unwrap_err(), KeyError::NotHex);
}

/// Logs in under `cipher`, and gives every datagram with its sender.
fn encrypted_login(profile: Profile, cipher: Cipher) -> Vec<(Side, Vec<u8>)> {
    let (mut rng, mut now) = (InsecureRng::new(1), Instant::ZERO);
    let address: SocketAddr = "127.0.0.1:7777".parse().unwrap();
    let mut config = ServerConfig::new(profile, NetworkVersion(1));
    config.require_encryption = true;
    let mut server = Server::new(config, now, &mut rng).unwrap();
    let config = ClientConfig::new(profile, NetworkVersion(1));
    let mut client = Client::new(config, &mut rng).unwrap();
    let transform = cipher.transform(&key(), &mut rng);
    client.travel(&format!("{address}?EncryptionToken=t"), TravelType::Absolute);

    let (mut log, mut datagram) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        now += Duration::from_millis(10);
        client.handle_timeout(now);
        server.handle_timeout(now);
        while client.poll_transmit(now, &mut datagram).is_some() {
            server.handle_datagram(now, address, &datagram);
            log.push((Side::Client, datagram.clone()));
        }
        while let Some((id, event)) = server.poll_event() {
            match event {
                ServerEvent::Hello { .. } => server.encrypt(id, transform.clone()).unwrap(),
                ServerEvent::Login { .. } => {
                    server.accept_login(id, Welcome::new("Town", "")).unwrap()
                }
                ServerEvent::JoinRequest { .. } => server.accept_join(id).unwrap(),
                _ => {}
            }
        }
        while server.poll_transmit(now, &mut datagram).is_some() {
            client.handle_datagram(now, address, &datagram);
            log.push((Side::Server, datagram.clone()));
            while let Some(event) = client.poll_event() {
                match event {
                    ClientEvent::NeedKey { id, .. } => {
                        client.encrypt(id, transform.clone()).unwrap()
                    }
                    ClientEvent::LoadMap { id, .. } => client.map_loaded(id).unwrap(),
                    ClientEvent::Joined => return log,
                    _ => {}
                }
            }
        }
    }
    panic!("no Join under {cipher} in {profile}");
}

#[test]
fn endpoints_join_under_each_cipher_and_a_reader_gets_their_bytes_back() {
    for base in ["4.18", "4.26,magic=1110", "5.3,client-prefix=3,server-suffix=2", "5.7"] {
        for cipher in Cipher::ALL {
            let (profile, reader) = (profile(base, cipher), DatagramCipher::new(cipher, &key()));
            let mut encrypted = 0;
            for (sender, datagram) in encrypted_login(profile, cipher) {
                let cx = Context::new(profile, sender);
                if let Datagram::Opaque(_) = Datagram::decode(&datagram, &cx).unwrap() {
                    let opened = reader.open(&datagram, &cx).unwrap();
                    assert!(matches!(
                        Datagram::decode(&opened.clear, &cx),
                        Ok(Datagram::Packet(_))
                    ));
                    assert_eq!(reader.seal(&opened.clear, opened.iv, &cx).unwrap(), datagram);
                    encrypted += 1;
                }
            }
            assert!(encrypted >= 4, "Challenge, Login, Welcome and Join: {encrypted}");
        }
    }
}
