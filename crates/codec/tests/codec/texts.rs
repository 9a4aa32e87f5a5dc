//! How values print, and what tells two of them apart.

use std::fmt::{Debug, Display};
use std::hash::{BuildHasher, Hash, RandomState};

use uewire_codec::bits::{CowBits, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::cookie::{Cookie, Secret};
use uewire_codec::handshake::Timestamp;
use uewire_codec::message::{Message, MessageKind, Messages};
use uewire_codec::packet::{Record, Records};
use uewire_codec::primitive::*;
use uewire_codec::*;

use crate::{client, fields};

#[test]
fn values_print_as_a_reader_would_name_them() {
    let (old, new) = (client("4.18").profile, Profile::default());
    let name = |number| Name::Text { text: "A".into(), number };
    let named =
        PlayerId::Text { subsystem: Subsystem::Named("X".into()), spare: 0, text: "a".into() };
    let odd = PlayerId::Packed { subsystem: Subsystem::Number(3), odd: true, bytes: vec![1, 0x23] };
    let values: &[(&dyn Display, &str)] = &[
        (&Side::Server, "server"),
        (&Layer::Ack, "ack"),
        (&MessageKind::PCSwap, "PCSwap"),
        (&PacketSeq::wrapping(16_385), "1"),
        (&ChannelSeq::wrapping(1026, &new), "2"),
        (&ChannelIndex(3), "3"),
        (&NetworkVersion(4), "4"),
        (&NetGuid(5), "5"),
        (&RuntimeFeatures::IRIS, "0x0001"),
        (&Guid([1, 2, 3, 0xab]), "000000010000000200000003000000AB"),
        (&Timestamp::F32(-1.0), "-1.0"),
        (&Timestamp::F64(0.1), "0.1"),
        (&Cookie([0xab; 20]), &"ab".repeat(20)),
        (&CloseReason::TEAR_OFF, "tear-off"),
        (&CloseReason(5), "reason 5"),
        (&ChannelKind::Actor, "Actor"),
        (&ChannelKind::Type(3), "type 3"),
        (&ChannelKind::DATA_STREAM, "DataStream"),
        (&ChannelKind::Name(Name::Hardcoded(7)), "name 7"),
        (&name(0), r#""A""#),
        (&name(3), r#""A"_2"#),
        (&PlayerId::new("", &old), "none"),
        (&PlayerId::new("a", &old), r#""a""#),
        (&odd, r#""123" of subsystem 3"#),
        (&named, r#""a" of subsystem "X""#),
        (&PlayerId::Account { services: 2, bytes: vec![15] }, r#""0f" of services 2"#),
        (&Cursor::new(&[1; 24]), &"01".repeat(24)),
        (&Cursor::new(&[1; 25]), &format!("{}...", "01".repeat(24))),
    ];
    for (value, text) in values {
        assert_eq!(value.to_string(), *text);
    }
}

#[test]
fn debug_output_shows_all_but_secrets() {
    let unterminated = NetString::encode("a", Encoding::Latin1, 1).unwrap();
    let values: &[(&dyn Debug, &str)] = &[
        (&Cookie([1; 20]), &format!("Cookie({})", "01".repeat(20))),
        (&Secret::new(&[1; 64]), "Secret(..)"),
        (&CowBits::from(fields(&[(0x1ff, 9)])), "9 bits [ff, 01]"),
        (&NetString::new("a"), r#""a""#),
        (&unterminated, r#""a" (Latin1 6101)"#),
        (&Records::from_iter([]), "[]"),
        (&Message::Join, "Join"),
        (&Message::Netspeed { rate: 7 }, "Netspeed { rate: 7 }"),
        (&Message::Raw { id: 99, body: fields(&[(5, 3)]) }, "Raw { id: 99, body: 3 bits [05] }"),
        (&Messages::default(), "Messages { list: [], unread: 0 bits [] }"),
    ];
    for (value, text) in values {
        assert_eq!(format!("{value:?}"), *text);
    }
    assert!(format!("{:?}", client("5.1,max-packet=512").profile).contains("5.1,max-packet=512"));
    let mut first = None;
    _ = Datagram::dissect(&[1], &client("4.21"), |field| _ = first.insert(format!("{field:?}")));
    assert_eq!(first.unwrap(), "datagram 0 handshake 0..1 = true");
}

/// The laws rest on these comparisons, which are not derived.
#[test]
fn values_that_differ_on_the_wire_are_unequal() {
    fn distinct<T: PartialEq + Debug>(values: &[T]) {
        for (place, value) in values.iter().enumerate() {
            assert_eq!(values.iter().position(|other| other == value), Some(place), "{value:?}");
        }
    }
    fn hash_apart<T: Hash>(a: &T, b: &T) -> bool {
        let state = RandomState::new();
        state.hash_one(a) != state.hash_one(b)
    }
    let times = [0.0, -0.0, f32::NAN].map(Timestamp::F32);
    distinct(&[&times[..], &[Timestamp::F64(0.0)]].concat());
    let bits = [(0, 70), (0, 71), (1, 70)].map(|field| CowBits::from(fields(&[field])));
    distinct(&bits);
    assert!(hash_apart(&times[0], &times[1]));
    assert!(hash_apart(&bits[0], &bits[1]) && hash_apart(&bits[0], &bits[2]));
    let on = |index| Record::Bunch(Bunch::new(ChannelIndex(index), CowBits::default()));
    distinct(&[vec![], vec![on(1)], vec![on(2)], vec![on(1), on(1)]].map(Records::from_iter));
}
