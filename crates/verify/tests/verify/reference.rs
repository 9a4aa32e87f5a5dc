//! The reference codec against bytes that no code of ours wrote, and the codec against it.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value as Json, json};
use uewire_codec::{Context, Side, laws, strategy};
use uewire_proto::observer::{Observation, Observer};
use uewire_verify::differential;
use uewire_verify::reference::{self, Fields, Profile, Sender, Value};

const CAPTURES: [(&str, &str); 17] = [
    ("real/4.18-hello", "4.18,max-packet=512,reliable-bits=12"),
    ("real/4.21-handshake", "4.21"),
    ("real/4.22-spellbreak", "4.22,handler-bits=1"),
    ("real/4.26-hello", "4.26"),
    ("real/5.0-login", "5.0.2"),
    ("real/5.7-lyra", "5.7"),
    ("extra/4.26-handshake", "4.26,magic=1110,handler-bits=2"),
    ("extra/5.4-prefixed", "5.4,client-prefix=8,server-prefix=8"),
    ("extra/5.5-handler-byte", "5.5,handler-bits=8"),
    ("utcp/4.18-login", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/4.18-loss", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/4.18-partial", "4.18,max-packet=512,reliable-bits=12"),
    ("utcp/5.0-restart", "5.0"),
    ("utcp/5.1-login", "5.1"),
    ("utcp/5.1-magic", "5.1,magic=0xC0FFEE42"),
    ("utcp/5.1-partial-loss", "5.1"),
    ("utcp/5.1-utf16", "5.1"),
];

fn to_json(value: &Value) -> Json {
    match value {
        Value::Number(number) => json!(number),
        Value::Word(word) => json!(word),
        Value::Bits(bits) => json!(hex::encode(bits.as_raw_slice())),
        Value::Narrow(units) | Value::Wide(units) => {
            json!(String::from_utf16_lossy(&units[..units.len().saturating_sub(1)]))
        }
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Fields(fields) => fields.iter().map(|(name, it)| (*name, to_json(it))).collect(),
        _ => unreachable!(),
    }
}

fn bunches(datagram: &Fields) -> Vec<&Fields> {
    let Some(Value::List(records)) = datagram.get("records") else { return Vec::new() };
    let records = records.iter().map(|record| match record {
        Value::Fields(fields) => fields,
        _ => unreachable!(),
    });
    records.filter(|record| record.contains_key("payload")).collect()
}

fn check_row(profile: &Profile, sender: Sender, datagram: &Fields, expected: &Json) {
    let row = to_json(&Value::Fields(datagram.clone()));
    for key in ["kind", "seq", "cookie"] {
        assert_eq!(row[key], expected[key], "{key} of {expected}");
    }
    if let Some(time) = expected["timestamp"].as_f64() {
        let narrow = row["timestamp32"] == (time as f32).to_bits();
        assert!(narrow || row["timestamp64"] == time.to_bits(), "{expected}");
    }

    let bunches = bunches(datagram);
    assert_eq!(bunches.len(), expected["bunches"].as_array().map_or(0, Vec::len), "{expected}");
    let mut messages = Vec::new();
    for (at, bunch) in bunches.iter().enumerate() {
        let Value::Bits(payload) = &bunch["payload"] else { unreachable!() };
        let expected = &expected["bunches"][at];
        assert_eq!(payload.len(), expected["bits"]);
        assert_eq!(to_json(&bunch["channel"]), expected["channel"]);
        for flag in ["reliable", "open", "close", "partial"] {
            assert_eq!(bunch[flag], Value::from(expected[flag] == true), "{flag} of {expected}");
        }
        if expected["channel"] == 0 && expected["partial"] == false {
            let read = reference::messages(profile, sender, payload).unwrap();
            assert_eq!(to_json(&read["unread"]), "");
            messages.extend(to_json(&read["messages"]).as_array().unwrap().clone());
        }
    }

    // A row also lists what its datagram reassembles, and leaves out what it retransmits.
    let expected = expected["messages"].as_array().cloned().unwrap_or_default();
    if expected.is_empty() || bunches.iter().any(|bunch| bunch["partial"] == true.into()) {
        return;
    }
    assert_eq!(messages.len(), expected.len());
    for (message, expected) in messages.iter().zip(&expected) {
        assert_eq!(message["type"], expected["type"]);
        let places =
            [("network_version", 1), ("url", 1), ("map", 0), ("game_mode", 1), ("rate", 0)];
        for (key, at) in places.into_iter().filter(|(key, _)| !expected[key].is_null()) {
            assert_eq!(message["fields"][at], expected[key]);
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn reference_codec_reads_the_captures() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/captures");
    for (name, text) in CAPTURES {
        let profile = Profile::parse(text).unwrap();
        let transcript = fs::read_to_string(format!("{folder}/{name}.hex")).unwrap();
        let rows = fs::read_to_string(format!("{folder}/{name}.expected.jsonl")).unwrap();
        let lines: Vec<_> = transcript.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(lines.len(), rows.lines().count(), "{name}");
        for (line, row) in lines.iter().zip(rows.lines()) {
            let sender = if line.starts_with('C') { Sender::Client } else { Sender::Server };
            let bytes = hex::decode(line.split_whitespace().last().unwrap()).unwrap();
            let datagram = reference::datagram(&profile, sender, &bytes)
                .unwrap_or_else(|refusal| panic!("{name}: {refusal}: {line}"));
            check_row(&profile, sender, &datagram, &serde_json::from_str(row).unwrap());
            let side = if sender == Sender::Client { Side::Client } else { Side::Server };
            differential::same_datagram(&bytes, &Context::new(text.parse().unwrap(), side));
        }
    }
}

fn input() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 0..400)
}

proptest! {
    #![proptest_config(strategy::seeded(1000))]

    #[test]
    fn both_codecs_agree_on_primitives(data in input()) {
        differential::primitives(&data);
    }

    #[test]
    fn both_codecs_agree_on_handshakes(data in input()) {
        differential::handshake(&data);
    }

    #[test]
    fn both_codecs_agree_on_packets(data in input()) {
        differential::packet(&data);
    }

    #[test]
    fn both_codecs_agree_on_messages(data in input()) {
        differential::message(&data);
    }

    #[test]
    fn both_codecs_agree_on_actor_openings(data in input()) {
        differential::actor(&data);
    }

    #[test]
    fn both_codecs_agree_on_blocks_and_values(data in input()) {
        differential::blocks(&data);
    }

    #[test]
    fn both_codecs_agree_on_typed_properties_and_calls(data in input()) {
        differential::values(&data);
    }

    #[test]
    fn a_schema_file_is_refused_or_writes_back(data in input()) {
        differential::schema(&data);
    }

    #[test]
    fn both_codecs_agree_on_url_text(text in r"[a1 .:/\[\]?#=-]{0,12}") {
        differential::url(text.as_bytes());
    }

    #[test]
    fn both_codecs_agree_on_resolved_urls_and_network_versions(data in input()) {
        differential::url(&data);
    }

    #[test]
    fn both_codecs_agree_on_generated_values(
        (cx, datagram) in strategy::datagram(strategy::profile()),
        (message_cx, messages) in strategy::messages(strategy::profile()),
    ) {
        differential::same_datagram(&laws::datagram_survives(&datagram, &cx), &cx);
        differential::same_messages(&laws::messages_survive(&messages, &message_cx), &message_cx);
    }
}

proptest! {
    #![proptest_config(strategy::seeded(300))]

    #[test]
    fn a_generated_conversation_holds_the_messages_that_it_lists(
        conversation in strategy::conversation(strategy::profile()),
    ) {
        let profile = conversation.profile;
        let mut observer = Observer::new(profile);
        let mut messages = Vec::new();
        for (sender, bytes) in &conversation.datagrams {
            prop_assert!(bytes.len() <= profile.max_packet());
            differential::same_datagram(bytes, &Context::new(profile, *sender));
            let mut observations = Vec::new();
            observer.handle_datagram(*sender, bytes, &mut observations).unwrap();
            for observation in observations {
                prop_assert!(!matches!(observation, Observation::Gap(..) | Observation::Fault(..)));
                messages.extend(observation.messages().iter().map(|it| (*sender, it.clone())));
            }
        }
        prop_assert_eq!(messages, conversation.messages);
    }
}
