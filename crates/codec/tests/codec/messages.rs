use serde_json::json;
use uewire_codec::message::*;
use uewire_codec::{EncodeFault, laws};

use crate::{client, fields, hex_bits, server};

#[test]
fn every_message_has_its_layout() {
    let (a, id) = ("02000000 6100", json!({"form": "empty", "spare": 0}));
    let u64s = "0200000000000000 01000000 0300000000000000";
    let table = [
        (
            "4.17",
            "00 01 07000000".into(),
            json!({"type": "Hello", "little_endian": 1, "network_version": 7}),
        ),
        (
            "5.1",
            format!("00 01 07000000 {a} 0100"),
            json!({"type": "Hello", "little_endian": 1, "network_version": 7, "encryption_token": "a", "features": 1}),
        ),
        (
            "5.1",
            "00 00 00000007 fffffffe 00e9 0000 0001".into(),
            json!({"type": "Hello", "little_endian": 0, "network_version": 7, "encryption_token": "é", "features": 1}),
        ),
        (
            "4.21",
            format!("01 {a} 02000000 6200 00000000"),
            json!({"type": "Welcome", "map": "a", "game_mode": "b", "redirect_url": ""}),
        ),
        ("5.0", "02 07000000".into(), json!({"type": "Upgrade", "network_version": 7})),
        (
            "5.1",
            "02 07000000 0200".into(),
            json!({"type": "Upgrade", "network_version": 7, "features": 2}),
        ),
        ("4.21", format!("03 {a}"), json!({"type": "Challenge", "challenge": "a"})),
        ("4.21", "04 ffffffff".into(), json!({"type": "Netspeed", "rate": -1})),
        (
            "4.15",
            format!("05 00000000 {a} 00000000"),
            json!({"type": "Login", "response": "", "url": "a", "player_id": {"form": "sized", "size": 0, "text": null}}),
        ),
        (
            "4.21",
            format!("05 00000000 {a} 03 {a}"),
            json!({"type": "Login", "response": "", "url": "a", "player_id": id, "platform": "a"}),
        ),
        ("4.21", format!("06 {a}"), json!({"type": "Failure", "reason": "a"})),
        ("4.21", "09".into(), json!({"type": "Join"})),
        ("4.21", format!("0a {a} 03"), json!({"type": "JoinSplit", "url": "a", "player_id": id})),
        (
            "4.21",
            "0c 01000000 02000000 03000000 04000000".into(),
            json!({"type": "Skip", "guid": [1, 2, 3, 4]}),
        ),
        (
            "4.21",
            "0d 01000000 02000000 03000000 04000000".into(),
            json!({"type": "Abort", "guid": [1, 2, 3, 4]}),
        ),
        ("4.21", "0f 01000000".into(), json!({"type": "PCSwap", "child": 1})),
        ("4.21", "10 01000000".into(), json!({"type": "ActorChannelFailure", "channel": 1})),
        ("4.21", format!("11 {a}"), json!({"type": "DebugText", "text": "a"})),
        ("4.21", format!("12 cc {a}"), json!({"type": "NetGUIDAssign", "guid": 102, "path": "a"})),
        ("4.21", format!("13 {a}"), json!({"type": "SecurityViolation", "reason": "a"})),
        ("4.21", format!("14 05 {a}"), json!({"type": "GameSpecific", "subtype": 5, "text": "a"})),
        ("4.18", "15".into(), json!({"type": "EncryptionAck"})),
        ("4.17", "15".into(), json!({"type": "Raw", "id": 21, "body": {"bits": 0, "hex": ""}})),
        (
            "4.26",
            "16 0109".into(),
            json!({"type": "DestructionInfo", "body": {"bits": 16, "hex": "0109"}}),
        ),
        ("5.0", format!("17 {a}"), json!({"type": "CloseReason", "reason": "a"})),
        ("5.1", format!("18 01 {a}"), json!({"type": "NetPing", "subtype": 1, "text": "a"})),
        ("4.21", "19".into(), json!({"type": "BeaconWelcome"})),
        (
            "4.21",
            format!("1a {a} 03"),
            json!({"type": "BeaconJoin", "beacon_type": "a", "player_id": id}),
        ),
        ("5.5", "1b cc".into(), json!({"type": "BeaconAssignGUID", "guid": 102})),
        ("5.6", "1b cc".into(), json!({"type": "Raw", "id": 27, "body": {"bits": 8, "hex": "cc"}})),
        ("4.21", format!("1c {a}"), json!({"type": "BeaconNetGUIDAck", "beacon_type": "a"})),
        ("5.5", "1d 0200000000000000".into(), json!({"type": "IrisProtocolMismatch", "handle": 2})),
        (
            "5.5",
            "1e 01000000 0200000000000000".into(),
            json!({"type": "IrisNetRefHandleError", "error": 1, "handle": 2}),
        ),
        (
            "5.7",
            format!("1e 01000000 {u64s}"),
            json!({"type": "IrisNetRefHandleError", "error": 1, "handle": 2, "handles": [3]}),
        ),
        ("5.6", "1f".into(), json!({"type": "JoinNoPawn"})),
        (
            "5.6",
            format!("20 {a} 03"),
            json!({"type": "JoinNoPawnSplit", "url": "a", "player_id": id}),
        ),
        (
            "5.6",
            format!("21 01000000 {u64s}"),
            json!({"type": "IrisNetRefHandleErrorWithArray", "error": 1, "handle": 2, "handles": [3]}),
        ),
        ("5.7", "22 01000000".into(), json!({"type": "CloseChildConnection", "child": 1})),
    ];
    for (profile, hex, expected) in &table {
        let (payload, cx) = (hex_bits(hex), client(profile));
        let list = Messages::decode(&payload, &cx).unwrap().list;
        assert_eq!(json!(list), json!([{"body": expected, "extra": []}]), "{hex} under {profile}");
        assert!(laws::message_bits_survive(&payload, &cx));
    }
    assert!(
        MessageKind::ALL.iter().all(|kind| table.iter().any(|row| row.2["type"] == kind.name()))
    );
}

#[test]
fn a_beacon_guid_is_led_by_a_set_bit_from_5_6() {
    let list =
        Messages::decode(&fields(&[(27, 8), (1, 1), (0xcc, 8)]), &server("5.6")).unwrap().list;
    assert!(matches!(list[0].body, Message::BeaconAssignGUID { guid } if guid.0 == 102));
}

#[test]
fn an_unknown_id_keeps_the_rest_raw() {
    let messages = Messages::decode(&hex_bits("04 10270000 09 63 0909"), &client("4.21")).unwrap();
    let bodies: Vec<_> = messages.list.into_iter().map(|message| message.body).collect();
    assert_eq!(
        bodies,
        [
            Message::Netspeed { rate: 10_000 },
            Message::Join,
            Message::Raw { id: 99, body: hex_bits("0909") }
        ]
    );
}

#[test]
fn a_raw_message_with_a_known_id_does_not_encode() {
    let raw = ControlMessage::from(Message::Raw { id: 9, body: hex_bits("") });
    assert_eq!(raw.encode(&client("4.21")).unwrap_err().fault, EncodeFault::Ambiguous);
    let followed: Messages =
        [Message::Raw { id: 99, body: hex_bits("") }.into(), Message::Join.into()]
            .into_iter()
            .collect();
    assert_eq!(followed.encode(&client("4.21")).unwrap_err().fault, EncodeFault::Ambiguous);
}

#[test]
fn unread_bits_that_are_a_message_do_not_encode() {
    let mut messages: Messages = [Message::Join.into()].into_iter().collect();
    messages.unread = hex_bits("09");
    assert_eq!(messages.encode(&client("4.21")).unwrap_err().fault, EncodeFault::Ambiguous);
}

#[test]
fn the_login_url_is_utf8_bytes_in_4_18() {
    let cx = client("4.18");
    let login = ControlMessage::from(Message::Login(Login::new("é", &cx.profile)));
    assert_eq!(
        login.encode(&cx).unwrap(),
        hex_bits("05 02000000 3000 03000000 c3a900 00000000 05000000 4e554c4c00")
    );
}

#[test]
fn a_long_login_url_is_allowed_from_4_16() {
    let fits = |profile| {
        let cx = client(profile);
        ControlMessage::from(Message::Login(Login::new(&"a".repeat(2000), &cx.profile)))
            .encode(&cx)
            .is_ok()
    };
    assert_eq!(["4.15", "4.17", "4.19", "4.22"].map(fits), [false, true, true, true]);
}

#[test]
fn a_last_abort_is_a_games_string_only_if_it_is_well_formed_text() {
    let count = |twelfth: &str, last: &str| {
        let payload = hex_bits(&format!("09 0d000000 {}{twelfth} {last}", "61".repeat(11)));
        Messages::decode(&payload, &client("4.21")).unwrap().list.len()
    };
    assert_eq!([count("61", "00"), count("61", "01"), count("07", "00")], [1, 2, 2]);
}
