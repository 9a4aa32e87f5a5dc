use uewire_codec::actor::{ActorStart, Exports};
use uewire_codec::{DecodeFault, laws};

use crate::{fields, hex_bits, server};

#[test]
fn an_export_names_its_outers() {
    let mut bits = fields(&[(0, 1)]);
    bits.extend(hex_bits("01000000  0a 05  06 01 00 02000000 5000  02000000 4100 07000000"));
    let object = Exports::decode(&bits, &server("5.7")).unwrap().objects.unwrap().remove(0);
    let path = object.path.unwrap();
    assert_eq!((object.guid.0, path.name.text(), path.checksum), (5, "A".into(), Some(7)));
    assert_eq!((path.outer.guid.0, path.outer.path.unwrap().name.text()), (3, "P".into()));
    assert!(laws::actor_bits_survive(&bits, &server("5.7")) > 0);
}

#[test]
fn outers_nest_sixteen_deep() {
    let nested = |depth| {
        ActorStart::decode(
            &hex_bits(&format!("{}00{}", "0201".repeat(depth), "00000000".repeat(depth))),
            false,
            true,
            &server("5.7"),
        )
    };
    assert!(nested(16).is_ok());
    assert!(matches!(nested(17).unwrap_err().fault, DecodeFault::TooLarge { .. }));
}

#[test]
fn only_a_spawned_actor_has_an_archetype_and_from_4_20_a_level() {
    let read = |hex, profile| {
        let start = ActorStart::decode(&hex_bits(hex), true, true, &server(profile)).unwrap();
        let opening = start.opening.unwrap();
        (
            start.must_be_mapped.unwrap().len(),
            [opening.archetype, opening.level].map(|object| object.map(|object| object.guid.0)),
            start.rest.len(),
        )
    };
    assert_eq!(read("0100 0a  04 0a 0e ff", "4.20"), (1, [Some(5), Some(7)], 8));
    assert_eq!(read("0100 0a  04 0a 0e ff", "4.19"), (1, [Some(5), None], 16));
    assert_eq!(read("0000  06 0a 0e ff", "4.20"), (0, [None, None], 24));
    assert_eq!(read("0000  04", "4.20"), (0, [None, None], 0));
}

#[test]
fn a_count_of_guids_is_checked_before_any_is_read() {
    let error =
        ActorStart::decode(&hex_bits("0300 0a 0a"), true, false, &server("4.20")).unwrap_err();
    assert_eq!(
        (error.field, error.fault),
        ("guid count", DecodeFault::Overrun { announced: 24, left: 16 })
    );
}
