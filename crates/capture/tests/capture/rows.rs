use proptest::prelude::*;
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_codec::packet::Record;
use uewire_codec::url::TravelType;
use uewire_codec::{ChannelSeq, Datagram, generate, laws, strategy};

use crate::*;

proptest! {
    #![proptest_config(strategy::seeded(1000))]

    #[test]
    fn any_datagram_survives_json((cx, datagram) in strategy::datagram(strategy::profile())) {
        let text = transcript_line(cx.sender, &laws::datagram_survives(&datagram, &cx)) + "\n";
        prop_assert_eq!(encode(read_as(&text, cx.profile).json), Ok(text));
    }

    #[test]
    fn any_messages_survive_json((cx, (messages, mut packet)) in strategy::in_context(
        strategy::from_generator(generate::clear_profile),
        |u, cx| (generate::messages(u, cx), generate::packet(u, cx)),
    )) {
        let mut payload = messages.encode(&cx).unwrap();
        payload.truncate(cx.profile.max_packet() * 8 - 600);
        let mut bunch = Bunch::new(ChannelIndex::CONTROL, payload);
        (bunch.reliable, bunch.kind) = (Some(ChannelSeq::wrapping(1, &cx.profile)), Some(ChannelKind::Control));
        packet.records = [Record::Bunch(bunch)].into_iter().collect();
        let text = transcript_line(cx.sender, &laws::datagram_survives(&Datagram::Packet(packet), &cx)) + "\n";
        let json = read_as(&text, cx.profile).json;
        prop_assert!(json.trim_end().chars().all(|c| !c.is_control()));
        prop_assert_eq!(encode(json), Ok(text));
    }
}

#[test]
fn an_edit_to_a_message_takes_effect_in_its_resends_too() {
    for profile in ["4.18", "4.21", "5.7"] {
        let mut sent = 0..;
        let mut net = network(profile).with_middlebox(move |_: &Transit| sent.next() != Some(6));
        net.run_for(secs(1.0));
        let edited = encode(
            read_as(transcript(net.transits()), profile.parse().unwrap())
                .json
                .replace("Name=Player", "Name=Zoë the Long"),
        )
        .unwrap();
        let without_first: Vec<_> =
            edited.lines().enumerate().filter(|line| line.0 != 6).map(|line| line.1).collect();
        for text in [edited.clone(), without_first.join("\n")] {
            let read = read_as(text, profile.parse().unwrap());
            assert!(
                read.story() == LOGIN
                    && read.messages()[2]["url"].as_str().unwrap().ends_with("?Name=Zoë the Long"),
                "{}",
                read.json
            );
        }
    }
}

#[test]
fn edits_to_header_fields_take_effect() {
    let mut row = read(transcript(&login("5.7"))).rows.remove(4);
    (row["seq"], row["client_id"], row["history"]) = (7.into(), 7.into(), vec![1, 2].into());
    (row["bunches"][0]["close"], row["bunches"][0]["close_reason"], row["bunches"][0]["paused"]) =
        (true.into(), 3.into(), true.into());
    row["n"] = 1.into();
    assert_eq!(read_as(encode(row.to_string()).unwrap(), "5.7".parse().unwrap()).rows, [row]);
}

#[test]
fn an_edit_that_cannot_take_effect_is_refused_with_its_line() {
    let mut net = network("4.21");
    net.clients[0]
        .client
        .travel(&format!("127.0.0.1?Name={}", "n".repeat(1500)), TravelType::Absolute);
    net.run_for(secs(1.0));
    let json = read(transcript(net.transits())).json;
    let long_map = format!("\"map\":\"{}", "m".repeat(955));
    for (from, to, error) in [
        ("Name=nn", "Name=mn", "line 8: a message that came in pieces"),
        ("\"map\":\"", long_map.as_str(), "line 10: the edit makes"),
        ("\"bits\":80,", "\"bits\":88,", "line 5: `bits` of a bunch"),
        ("\"game_mode\"", "\"mode\"", "line 10: unknown field `mode`"),
        ("\"seq\":", "\"\\u001bseq\":", "line 5: unknown field `\u{fffd}seq`"),
        ("\"payload\":\"", "\"payload\":\"00", "line 7: `payload` does not hold exactly"),
        (
            "\"step\":\"ack\"",
            "\"step\":\"challenge\"",
            "line 4: handshake, step: would read back as something else",
        ),
        ("{\"n\":2", "\"n\":2", "line 2: "),
    ] {
        let refusal = encode(json.replacen(from, to, 1)).unwrap_err();
        assert!(refusal.starts_with(error), "{refusal}");
    }
}

#[test]
fn k16_json_that_is_cut_short_huge_or_hostile_is_refused_safely() {
    let json = read(transcript(&login("4.21"))).json;
    let array = format!("[{}", json.replace('\n', ",\n"));
    for (text, error) in [
        (array, "line 1: the array does not end"),
        (format!("{json}]"), "line 19: a row is a JSON object"),
        (format!("{{\"n\":[{}0]}}", "0,".repeat(40_000)), "line 1: a row has at most 32768 values"),
        (format!("{{\"n\":[{}]}}", "{},".repeat(40_000)), "line 1: a row has at most 32768 values"),
        ("{\"a\u{202e}b\u{2066}\":1}".into(), "line 1: unknown field `a\u{fffd}b\u{fffd}`"),
    ] {
        let error = error.replace("19", &(json.lines().count() + 1).to_string());
        let refusal = encode(text).unwrap_err();
        assert!(refusal.starts_with(&error), "{refusal}");
    }
    let refusal = read("C 01\nC 0\u{202e}1").error.unwrap();
    assert_eq!(refusal, "line 2: '\\u{202e}' is not a hex digit");
}

#[test]
fn a_key_that_would_change_no_byte_is_refused() {
    let rows = read(transcript(&login("4.21"))).rows;
    for (row, key, value) in [
        (0, "seq", Value::from(5)),
        (0, "send_count", 2.into()),
        (0, "original_cookie", "00".repeat(20).into()),
        (4, "hex", "07".into()),
        (4, "client_id", 1.into()),
        (4, "restart", true.into()),
    ] {
        let mut row = rows[row].clone();
        row[key] = value;
        assert!(encode(row.to_string()).is_err(), "{key}");
    }
}
