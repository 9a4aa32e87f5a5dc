use std::fmt::Debug;

use uewire_codec::bits::{self, BitBuf, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::nom::combinator::{map_res, recognize};
use uewire_codec::nom::{Parser, error::context};
use uewire_codec::packet::{Packet, PacketHeader, Record};
use uewire_codec::primitive::{Wire, uint};
use uewire_codec::value::*;
use uewire_codec::{Context, Datagram, DecodeFault, Dissector, EncodeFault, PacketSeq};

use crate::{fields, server, unhex};

/// Checks that `value` is exactly `expected` on the wire, both ways.
#[track_caller]
fn is<T: for<'a> Wire<'a> + PartialEq + Debug>(value: T, expected: BitBuf, cx: &Context) {
    let mut written = BitBuf::new();
    bits::extend(&mut written, |out| value.write(out, cx)).unwrap();
    assert_eq!(written, expected);
    let (rest, read) = T::read(Cursor::from(&expected), cx).unwrap();
    assert_eq!((rest.len(), read), (0, value));
}

#[test]
fn a_quantised_vector_has_two_forms() {
    for (profile, hex, len) in [
        ("4.22", "89fe800110", 37),
        ("5.0,net-version=26", "89fe800110", 37),
        ("5.0", "4bf4051c00", 40),
        ("5.7", "4bf4051c00", 40),
    ] {
        let cx = server(profile);
        let vector = NetQuantize10::new([100.0, -25.5, 0.0], &cx.profile);
        assert_eq!(vector.get(), [100.0, -25.5, 0.0]);
        is(vector, bits::from_bytes(unhex(hex), len), &cx);
    }
}

#[test]
fn a_vector_too_large_to_quantise_is_clamped_or_sent_as_floats() {
    let huge = [1e30, -1e30, 2.0];
    assert_eq!(
        NetQuantize::new(huge, &server("4.27").profile).get(),
        [1_048_575.0, -1_048_576.0, 2.0]
    );
    let floats = huge.map(|float: f64| (float.to_bits(), 64));
    let cx = server("5.0");
    is(
        NetQuantize::new(huge, &cx.profile),
        fields(&[&[(0, 6), (1, 1)], &floats[..]].concat()),
        &cx,
    );
}

#[test]
fn a_component_that_does_not_fit_its_width_is_refused() {
    let write = |width, value| {
        let vector = NetQuantize::Signed { width, scaled: true, values: [0, value, 0] };
        bits::extend(&mut BitBuf::new(), |out| vector.write(out, &server("5.0"))).is_ok()
    };
    assert_eq!([write(4, 7), write(4, -8)], [true; 2]);
    assert_eq!([write(4, 8), write(4, -9), write(0, 0), write(64, 0)], [false; 4]);
}

#[test]
fn numbers_vectors_and_rotators_have_the_widths_of_the_spec() {
    let (old, new) = (server("4.23"), server("5.0"));
    is((-2_i8, -2_i16, 1.5_f32), fields(&[(0xfe, 8), (0xfffe, 16), (0x3fc0_0000, 32)]), &old);
    is((Enum::<4>(3), Enum::<5>(4)), fields(&[(3, 2), (4, 3)]), &old);
    is((Enum::<4>(3), Enum::<3>(2)), fields(&[(3, 3), (2, 2)]), &new);
    is(Vector::new([2.0; 3], &old.profile), fields(&[(0x4000_0000, 32); 3]), &old);
    is(Vector::new([2.0; 3], &new.profile), fields(&[(0x4000 << 48, 64); 3]), &new);
    is(UnitVector::new([0.0, 1.0, -7.0]), fields(&[(32_768, 16), (65_535, 16), (1, 16)]), &old);
    let angles = [360.0, 90.0, -90.0];
    is(
        <Rotator>::from_degrees(angles),
        fields(&[(0, 1), (1, 1), (0x4000, 16), (1, 1), (0xc000, 16)]),
        &old,
    );
    is(
        ByteRotator::from_degrees(angles),
        fields(&[(0, 1), (1, 1), (0x40, 8), (1, 1), (0xc0, 8)]),
        &old,
    );
    is(Array(vec![true, false]), fields(&[(2, 16), (1, 1), (0, 1)]), &old);
}

#[test]
fn text_with_no_history_gains_a_flag_in_4_23() {
    let text = |history| Text { flags: 2, history };
    is(text(TextHistory::Empty), fields(&[(2, 32), (0xff, 8)]), &server("4.22"));
    is(text(TextHistory::Empty), fields(&[(2, 32), (0xff, 8), (0, 32)]), &server("4.23"));
    let invariant = fields(&[(2, 32), (0xff, 8), (1, 32), (2, 32), (0x41, 16)]);
    is(text(TextHistory::Invariant("A".into())), invariant, &server("4.23"));
    let formatted = Text::read(Cursor::new(&[0, 0, 0, 0, 3, 0]), &server("5.7"));
    assert_eq!(
        uewire_codec::DecodeError::from(formatted.unwrap_err()).fault,
        DecodeFault::Undefined(3)
    );
}

#[test]
fn movement_gains_a_frame_and_an_acceleration() {
    // Small types in place of the vectors show where each part stands.
    let mut movement = Movement::new(1_u8, 2_u8, 3_u8);
    (movement.asleep, movement.angular_velocity) = (true, Some(4));
    let vectors = (0x0403_0201, 32);
    is(movement, fields(&[(0b11, 2), vectors]), &server("5.0"));
    movement.handle = Some(5);
    is(movement, fields(&[(0b1011, 4), vectors, (5 << 1, 8)]), &server("5.4"));
    (movement.frame, movement.acceleration) = (Some(6), Some(7));
    is(
        movement,
        fields(&[(0b1111, 4), vectors, (6 << 1, 8), (5 << 1, 8), (1, 1), (7, 8)]),
        &server("5.5"),
    );
}

#[test]
fn noms_own_combinators_work_on_the_cursor() {
    let input = Cursor::new(&[0x01, 0x20]);
    let (rest, span) = recognize((uint(3), uint(6))).parse(input).unwrap();
    assert_eq!((span.len(), rest.len()), (9, 7));
    let error =
        (uint(1), context("slot", map_res(uint(15), u8::try_from))).parse(input).unwrap_err();
    assert_eq!(
        uewire_codec::DecodeError::from(error).to_string(),
        "game data, slot at bit 1: does not match the grammar"
    );
}

#[test]
fn a_dissector_reports_the_fields_before_an_error_and_names_the_one_that_fails() {
    let mut seen = Vec::new();
    let named = Dissector::new(&server("5.7"), |field| seen.push(format!("{field:?}")));
    let error = (named.read::<u8>("ammo"), named.read::<f32>("heat")).parse(Cursor::new(&[9, 0]));
    let error = uewire_codec::DecodeError::from(error.unwrap_err());
    assert_eq!((error.field, error.bit), ("heat", 8));
    assert_eq!(seen, ["game data 0 ammo 0..8 = 9"]);
}

#[test]
fn a_context_can_refuse_a_datagram_over_max_packet() {
    let cx = server("4.21,max-packet=512");
    let bunch = Record::Bunch(Bunch::new(ChannelIndex(3), &[7_u8; 300][..]));
    let header = PacketHeader::new(PacketSeq::wrapping(1), None);
    let datagram = Datagram::Packet(Packet::from_parts(None, header, [bunch.clone(), bunch]));
    let mut out = Vec::new();
    let error = datagram.encode(&cx.within_max_packet(), &mut out).unwrap_err();
    assert!(matches!(error.fault, EncodeFault::TooLarge { limit: 512, .. }) && out.is_empty());
    assert_eq!(datagram.encode(&cx, &mut out), Ok(()));
}
