//! Encrypted conversations, read under a known key.

use uewire_codec::{Context, Datagram};
use uewire_proto::transform::{Cipher, DatagramCipher, Key};

use crate::*;

const KEY: Key = Key::new([0x5a; 32]);
const OTHER_KEY: Key = Key::new([0x5b; 32]);

/// A login in which all after the client's first data packet is encrypted.
fn encrypted_login(dialect: &str, cipher: Cipher) -> Vec<Transit> {
    let profile = format!("{dialect},handler-bits={}", cipher.layout().handler_bits());
    let mut log = login(&profile);
    for (number, transit) in log.iter_mut().enumerate().skip(5) {
        let cx = Context::new(profile.parse().unwrap(), transit.sender);
        assert!(matches!(Datagram::decode(&transit.bytes, &cx), Ok(Datagram::Packet(_))));
        let iv = (cipher != Cipher::Ecb).then_some([number as u8; 12]);
        transit.bytes = DatagramCipher::new(cipher, &KEY).seal(&transit.bytes, iv, &cx).unwrap();
    }
    log
}

fn read_under(file: impl AsRef<[u8]>, key: Key, profile: Option<&str>) -> Read {
    let mut options = Options::default();
    options.key = Some(key);
    options.profile = profile.map(|text| text.parse().unwrap());
    read_with(file, options)
}

fn encode_under(json: &str, key: Key) -> Result<String, String> {
    let rows = json::Datagrams::new(json.as_bytes(), None).unwrap().with_key(&key);
    let lines = rows.map(|row| row.map(|(sender, bytes)| transcript_line(sender, &bytes) + "\n"));
    lines.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

#[test]
fn each_cipher_is_found_in_each_dialect_and_its_rows_encode_to_the_same_bytes() {
    let changed = ["4.26,client-prefix=8,server-suffix=4", "5.3,magic=101"];
    for (dialect, cipher) in
        ERAS.iter().chain(&changed).flat_map(|it| Cipher::ALL.map(|c| (*it, c)))
    {
        let log = encrypted_login(dialect, cipher);
        for (file, named) in [(pcapng(&log), None), (transcript(&log).into_bytes(), Some(dialect))]
        {
            let read = read_under(file, KEY, named);
            let report = read.report();
            assert_eq!(
                (read.story().as_str(), report.verdict.name(), report.cipher, &read.notices[..]),
                (LOGIN, "joined", Some(cipher.name()), &[][..]),
                "{dialect} {cipher} {named:?}"
            );
            assert_eq!(encode_under(&read.json, KEY), Ok(transcript(&log)), "{dialect} {cipher}");
            assert!(!format!("{read:?}").contains("5a5a5a5a"));
        }
    }
}

#[test]
fn a_capture_that_starts_among_encrypted_packets_is_read() {
    for cipher in Cipher::ALL {
        let clear = login(&format!("5.3,handler-bits={}", cipher.layout().handler_bits()));
        let log = &encrypted_login("5.3", cipher)[5..];
        let opened = read_under(pcapng(log), KEY, None);
        assert_eq!(encode_under(&opened.json, KEY), Ok(transcript(log)), "{cipher}");
        assert_eq!(opened.story(), read(pcapng(&clear[5..])).story(), "{cipher}");
        assert!(opened.story().ends_with("Login Welcome Netspeed Join"), "{cipher}");
    }
}

#[test]
fn an_edit_to_an_encrypted_row_takes_effect() {
    for cipher in Cipher::ALL {
        let json = read_under(pcapng(&encrypted_login("5.7", cipher)), KEY, None).json;
        let edited = encode_under(&json.replace("Name=Player", "Name=Somebody Else"), KEY).unwrap();
        assert!(!secrets::holds(edited.as_bytes(), "Somebody"));
        let player = read_under(edited, KEY, None).report().player.clone().unwrap();
        assert_eq!(player.name.as_deref(), Some("Somebody Else"));
    }
}

#[test]
fn only_an_edited_row_gets_a_new_iv_and_never_the_same_one_twice() {
    let ivs = |json: &str| {
        let rows = json.lines().map(|row| serde_json::from_str::<serde_json::Value>(row).unwrap());
        Vec::from_iter(rows.map(|row| row["encryption"]["iv"].clone()))
    };
    for cipher in [Cipher::Gcm, Cipher::GcmBytes] {
        let json = read_under(pcapng(&encrypted_login("5.7", cipher)), KEY, None).json;
        let login = json.lines().position(|row| row.contains("Name=Player")).unwrap();
        let edited = json.replace("Name=Player", "Name=Played");
        let encoded =
            |json: &str| ivs(&read_under(encode_under(json, KEY).unwrap(), KEY, None).json);
        let (old, mut new) = (ivs(&json), encoded(&edited));
        assert!(new[login].is_string() && !old.contains(&new[login]), "{cipher}");
        assert_ne!(new[login], encoded(&edited)[login]);
        new[login] = old[login].clone();
        assert_eq!(new, old, "{cipher}");
    }
}

#[test]
fn a_wrong_key_is_reported_as_that() {
    for (dialect, cipher) in ERAS.iter().flat_map(|it| Cipher::ALL.map(|c| (*it, c))) {
        let log = encrypted_login(dialect, cipher);
        let read = read_under(pcapng(&log), OTHER_KEY, None);
        assert_eq!(
            read.notices,
            [Notice::WrongKey(ConversationId(1), log.len() as u64 - 5)],
            "{dialect} {cipher}"
        );
        assert!(read.report().wrong_key && read.report().text.contains("the key is wrong"));
        assert_eq!((read.story(), encode(&read.json)), ("Hello".into(), Ok(transcript(&log))));

        let json = read_under(pcapng(&log), KEY, None).json;
        assert!(encode_under(&json, OTHER_KEY).unwrap_err().starts_with("line 6: wrong key"));
        assert!(encode(&json).unwrap_err().contains("give its key"));
    }
}

#[test]
fn a_key_changes_nothing_in_clear_and_a_forged_packet_is_counted() {
    let clear = pcapng(&login("5.3"));
    assert_eq!(read_under(&clear, KEY, None).json, read(&clear).json);
    assert_eq!(read_under(&clear, KEY, Some("5.3")).story(), LOGIN);

    let mut log = encrypted_login("5.3", Cipher::Gcm);
    log.last_mut().unwrap().bytes[20] ^= 1;
    let read = read_under(pcapng(&log), KEY, None);
    assert_eq!(read.notices, [Notice::Undecrypted(ConversationId(1), 1)]);
}

#[test]
fn redacted_rows_are_in_clear_and_annotated_text_stays_encrypted() {
    let log = encrypted_login("5.3", Cipher::Gcm);
    let mut options = Options::default();
    options.key = Some(KEY);
    let (text, mut copy) = (transcript(&log), Vec::new());
    annotate(|| Ok(text.as_bytes()), options, Verdicts::default(), &mut copy).unwrap();
    assert_eq!(encode(read(&copy).json), Ok(text.clone()));
    assert!(String::from_utf8_lossy(&copy).contains("Login \"?Name=Player\""));

    options.redact = true;
    assert_eq!(read(encode(read_with(&text, options).json).unwrap()).story(), LOGIN);
}
