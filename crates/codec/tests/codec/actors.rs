use uewire_codec::actor::{ActorBunch, Exports, Layout};
use uewire_codec::{DecodeError, DecodeFault, laws};

use crate::{fields, hex_bits, server};

/// The start of a bunch that opens its channel.
fn start(
    hex: &str,
    must_be_mapped: bool,
    profile: &str,
) -> Result<ActorBunch<'static>, DecodeError> {
    let mut layout = Layout::default();
    layout.open = true;
    layout.must_be_mapped = must_be_mapped;
    ActorBunch::decode_start((&hex_bits(hex)).into(), layout, &server(profile))
        .map(ActorBunch::into_owned)
}

#[test]
fn an_export_names_its_outers() {
    let mut bits = fields(&[(0, 1)]);
    bits.extend(hex_bits("01000000  0a 05  06 01 00 02000000 5000  02000000 4100 07000000"));
    let object = Exports::decode(&bits, &server("5.7")).unwrap().objects.unwrap().remove(0);
    let path = object.path.unwrap();
    assert_eq!((object.guid.0, path.name.text(), path.checksum), (5, "A".into(), Some(7)));
    assert_eq!((path.outer.guid.0, path.outer.path.unwrap().name.text()), (3, "P".into()));
    assert!(laws::export_bits_survive(&bits, &server("5.7")));
}

#[test]
fn outers_nest_sixteen_deep() {
    let nested = |depth| {
        start(&format!("{}00{}", "0201".repeat(depth), "00000000".repeat(depth)), false, "5.7")
    };
    assert!(nested(16).is_ok());
    assert!(matches!(nested(17).unwrap_err().fault, DecodeFault::TooLarge { .. }));
}

#[test]
fn only_a_spawned_actor_has_an_archetype_and_from_4_20_a_level() {
    let read = |hex, profile| {
        let start = start(hex, true, profile).unwrap();
        let opening = start.opening.unwrap();
        (
            start.must_be_mapped.unwrap().len(),
            [opening.archetype, opening.level].map(|object| object.map(|object| object.guid.0)),
        )
    };
    assert_eq!(read("0100 0a  04 0a 0e ff", "4.20"), (1, [Some(5), Some(7)]));
    assert_eq!(read("0100 0a  04 0a 0e ff", "4.19"), (1, [Some(5), None]));
    assert_eq!(read("0000  06 0a 0e ff", "4.20"), (0, [None, None]));
    assert_eq!(read("0000  04", "4.20"), (0, [None, None]));
}

#[test]
fn a_count_of_guids_is_checked_before_any_is_read() {
    let error = start("0300 0a 0a", true, "4.20").unwrap_err();
    assert_eq!(
        (error.field, error.fault),
        ("guid count", DecodeFault::Overrun { announced: 24, left: 16 })
    );
}
