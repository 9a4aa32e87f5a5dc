//! What has gone wrong in other codecs, and, in the tests named with `p`, in this one.

use arbitrary::Unstructured;
use uewire_codec::bits::Cursor;
use uewire_codec::message::*;
use uewire_codec::primitive::{Guid, NetStr, Wire};
use uewire_codec::profile::Release;
use uewire_codec::url::{Url, UrlError};
use uewire_codec::{Datagram, DecodeFault, EncodeFault, Layer, generate, laws};

use crate::{bytes, client, fields, hex_bits, server, unhex};

#[test]
fn c1_a_bunch_longer_than_its_packet_is_an_error() {
    for (partial, flags) in [(0, (0, 0)), (0b100, (1, 2))] {
        let wire =
            bytes(&[(0, 15), (0, 4), (2, 8), (partial, 3), flags, (8000, 13), (0, 100), (3, 2)]);
        let error = Datagram::decode(&wire, &client("4.21")).unwrap_err();
        let bit = 30 + flags.1;
        assert_eq!(
            error.to_string(),
            format!("bunch 1, payload length at bit {bit}: 8000 bits announced, 100 left")
        );
    }
}

#[test]
fn c2_text_outside_ascii_survives_at_every_offset() {
    let cx = client("5.1");
    for (hex, text) in [
        ("f8ffffff 5a00 6f00 eb00 a973 b65b 3dd8 00de 0000", "Zoë玩家😀"),
        ("02000000e900", "é"),
        ("feffffff00d80000", "\u{fffd}"),
    ] {
        for offset in 0..8 {
            let mut wire = fields(&[(0x55, offset)]);
            wire.extend(hex_bits(hex));
            let (input, _) = Cursor::new(wire.as_raw_slice()).split(offset as usize).unwrap();
            let string = NetStr::read(input, &cx).unwrap().1;
            assert_eq!(string.text(), text);
            assert!(laws::primitive_bits_survive::<NetStr<'_>>(input, &cx));
            assert_eq!(
                serde_json::from_value::<NetStr<'_>>(serde_json::json!(string)).unwrap(),
                string
            );
        }
    }
}

#[test]
fn c3_huge_lengths_are_refused_before_any_allocation() {
    for hex in ["00000080", "ffffff7f", "00040000", "00fcffff"] {
        let (wire, cx) = (unhex(hex), client("5.7"));
        let counted =
            allocation_counter::measure(|| assert!(NetStr::read(Cursor::new(&wire), &cx).is_err()));
        assert_eq!(counted.count_total, 0);
    }
    for (profile, head) in [
        ("4.18", "05 00000000"),
        ("5.7", "0a 00000000 f100"),
        ("5.7", "1e 00000000 0000000000000000"),
    ] {
        for count in ["00000080", "ffffff7f", "ffff0000"] {
            let (payload, cx) = (hex_bits(&format!("{head}{count}")), client(profile));
            let counted =
                allocation_counter::measure(|| assert!(Messages::decode(&payload, &cx).is_err()));
            assert!(counted.bytes_total < 64, "{head} {count}: {counted:?}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn c4_the_third_partial_flag_follows_the_profile() {
    let wire = |flags| bytes(&[
        (0, 6), (0, 64), (0, 1), (0b100, 3), (0, 8), (0b100, 3), (5, 10), flags, (1, 1), (0x02ff, 16), (8, 13), (9, 8), (3, 2),
    ]);
    let (old, new) = (wire((0b11, 2)), wire((0b101, 3)));
    let read = Datagram::decode(&old, &client("5.4")).unwrap();
    assert_eq!(Datagram::decode(&new, &client("5.5")).unwrap(), read);
    assert_ne!(Datagram::decode(&old, &client("5.5")).as_ref(), Ok(&read));
    assert_ne!(Datagram::decode(&new, &client("5.4")).as_ref(), Ok(&read));
}

#[test]
fn c5_empty_and_unterminated_datagrams_are_errors() {
    for release in Release::all() {
        let cx = client(&release.to_string());
        assert_eq!(Datagram::decode(&[], &cx).unwrap_err().layer, Layer::Datagram);
        for wire in [&[0][..], &[0xff, 0], &[0, 0, 0, 0x18, 0], &[0, 0, 0, 1]] {
            assert_eq!(
                Datagram::decode(wire, &cx).unwrap_err().fault,
                DecodeFault::Unterminated,
                "{wire:?}"
            );
        }
    }
}

#[test]
fn c6_a_name_cannot_cut_the_url_short() {
    let cx = client("4.21");
    let text = "?Name=,,,?Password=a=b?name=Bo";
    let payload =
        ControlMessage::from(Message::Login(Login::new(text, &cx.profile))).encode(&cx).unwrap();
    let Message::Login(login) = &Messages::decode(&payload, &cx).unwrap().list[0].body else {
        panic!()
    };
    assert_eq!(login.url.text(), text);
    let mut url = Url::from_options(text).unwrap();
    assert_eq!(
        url.options().collect::<Vec<_>>(),
        [("name", Some("Bo")), ("Password", Some("a=b"))]
    );
    for value in ["a?b", "a#b"] {
        let refused = Err(UrlError::Separator(value.into()));
        assert_eq!(
            [url.set_option("Name", Some(value)), url.set_option(value, None)],
            [refused.clone(), refused.clone()]
        );
        assert_eq!([url.set_map(value), url.set_portal(value)], [refused.clone(), refused]);
    }
}

#[test]
fn c7_both_empty_strings_keep_their_bytes() {
    for hex in ["00000000", "0100000000", "ffffffff0000"] {
        let (wire, cx) = (unhex(hex), client("5.7"));
        let string = NetStr::read(Cursor::new(&wire), &cx).unwrap().1;
        assert!(string.is_empty() && string.text().is_empty());
        assert!(laws::primitive_bits_survive::<NetStr<'_>>(Cursor::new(&wire), &cx));
    }
}

#[test]
fn c8_an_added_string_yields_no_phantom() {
    for release in Release::all() {
        for len in 1..64 {
            let text = "abcdefghij".repeat(7)[..len].to_string();
            let profile = Into::<uewire_codec::Profile>::into(release);
            let welcome = Message::Welcome(Welcome::new("Map", "Mode"));
            for (body, side) in [
                (welcome, server as fn(&str) -> _),
                (Message::Login(Login::new("?a", &profile)), client),
            ] {
                let game = side(&format!("{release},extra={}:string", body.name()));
                let sent = ControlMessage {
                    body: body.clone(),
                    extra: vec![Extra::String(text.as_str().into())],
                };
                let payload = sent.encode(&game).unwrap();
                assert_eq!(Messages::decode(&payload, &game).unwrap().list, [sent]);

                let stock = Messages::decode(&payload, &side(&release.to_string())).unwrap();
                assert_eq!(stock.list, [body.into()], "{len} letters under {release}");
                assert_eq!(stock.unread.len(), (len + 5) * 8);
            }
        }
    }
}

#[test]
fn p4_messages_that_would_read_back_as_others_do_not_encode() {
    // With its id, 13, this Abort has the bits of a string of twelve letters.
    let like_text = [0x6100_0000, 0x6161_6161, 0x6161_6161, 0x0061_6161];
    let unterminated = [0x6100_0000, 0x6161_6161, 0x6161_6161, 0x6161_6161];
    let abort = |guid| ControlMessage::from(Message::Abort { guid: Guid(guid) });
    let join = ControlMessage::from(Message::Join);
    let raw = ControlMessage::from(Message::Raw { id: 99, body: hex_bits("") });

    for cx in Release::all().flat_map(|it| [client(&it.to_string()), server(&it.to_string())]) {
        let fault = |list: &[&ControlMessage]| {
            let messages: Messages = list.iter().copied().cloned().collect();
            let fault = messages.encode(&cx).err().map(|error| error.fault);
            if fault.is_none() {
                laws::messages_survive(&messages, &cx);
            }
            fault
        };
        let kinds = MessageKind::ALL.iter().filter(|&&kind| cx.profile.has_message(kind));
        for &kind in kinds.filter(|&&kind| kind != MessageKind::DestructionInfo) {
            let first = generate::message_of_kind(&mut Unstructured::new(&[]), kind, &cx);
            assert_eq!(fault(&[&first, &abort(like_text)]), Some(EncodeFault::Ambiguous));
            assert_eq!(fault(&[&first, &join, &abort(like_text)]), Some(EncodeFault::Ambiguous));
            assert_eq!(fault(&[&first, &abort(like_text), &raw]), Some(EncodeFault::Ambiguous));
            assert_eq!(fault(&[&first, &abort(like_text), &join]), None);
            assert_eq!(fault(&[&first, &abort(unterminated)]), None);
        }
        assert_eq!(fault(&[&abort(like_text)]), None);
    }
}
