//! Both laws for whole bunches of an actor channel, their fields, and the value types.

use std::fmt::Debug;

use arbitrary::Unstructured;
use uewire_codec::actor::{
    ActorBunch, ControllerRpc, FieldBound, Handle, Layout, NetField, NetFields, ObjectRef,
    PropertyReader, PropertyWriter, RpcTable, StockRpc, Target,
};
use uewire_codec::bits::{self, BitBuf, Bits, Cursor};
use uewire_codec::primitive::Wire;
use uewire_codec::value::{
    Array, Enum, Movement, NetQuantize10, Rotator, Text, UnitVector, Vector,
};
use uewire_codec::{Context, generate, laws};

use super::blocks::same_blocks;
use super::choices::{flip, neighbours, split};
use super::perturb;

/// Whole bunches of an actor channel: openings, blocks, properties, RPCs and their values.
pub fn blocks(data: &[u8]) {
    let (cx, wire, mut choices) = split(data);
    let cx = &cx;
    let others = neighbours(cx, wire);
    let read_in_every_way = |bits: &Bits, cx: &Context| {
        bits_survive(bits, cx);
        same_blocks(bits, cx);
    };
    read_in_every_way(Bits::from_slice(wire), cx);

    // One kind of value for each input leaves all of its bytes to that value's generator.
    let u = &mut choices;
    let mut written = match u.int_in_range(0..=7_u8).unwrap_or(0) {
        0..=2 => bunch_survives(u, cx, &others),
        3 => {
            let (bound, fields) = generate::net_fields(u);
            laws::fields_survive(&fields, bound)
        }
        4 => laws::rpc_survives(&generate::controller_rpc(u, cx), &RpcTable::UE_5_7, cx),
        5 => value_survives(&generate::movement(u, cx), cx, &others),
        6 => value_survives(&generate::localized_text(u, cx), cx, &others),
        _ => {
            properties_survive(u, cx);
            quantizing_is_nearest(u, cx);
            value_survives(&generate::vector(u, cx), cx, &others)
        }
    };
    read_in_every_way(&written, cx);
    flip(&mut written, u);
    read_in_every_way(&written, cx);
}

fn bunch_survives(u: &mut Unstructured<'_>, cx: &Context, others: &[Context]) -> BitBuf {
    let bunch = generate::actor_bunch(u, cx);
    for other in others.iter().filter(|other| bunch.encode(other).is_ok()) {
        laws::actor_bunch_survives(&bunch, other);
    }
    let mut changed = bunch.clone();
    perturb::actor_bunch(u, &mut changed, cx);
    if changed.encode(cx).is_ok() {
        laws::actor_bunch_survives(&changed, cx);
    }
    let payload = laws::actor_bunch_survives(&bunch, cx);
    // A reader who must guess may take a controller for another actor or the reverse, but it
    // always finds the main player's, and never gives up on an ordinary actor.
    let framed = ActorBunch::frame(Cursor::from(&payload), bunch.layout(), cx);
    match bunch.player.map(|player| player.index) {
        Some(0) => assert_eq!(framed.as_ref(), Ok(&bunch), "in {cx:?}"),
        Some(_) => {}
        None => assert_eq!(framed.map(|framed| framed.encode(cx)), Ok(Ok(payload.clone()))),
    }
    payload
}

/// The first law in `cx`. Each of `others` must refuse the value or read it back.
fn value_survives<T>(value: &T, cx: &Context, others: &[Context]) -> BitBuf
where
    T: for<'a> Wire<'a> + PartialEq + Debug,
{
    let written = |cx| {
        let mut bits = BitBuf::new();
        bits::extend(&mut bits, |out| value.write(out, cx)).map(|()| bits)
    };
    for cx in others.iter().filter(|other| written(other).is_ok()).chain([cx]) {
        laws::primitive_survives(value, 3, &mut Vec::new(), cx);
    }
    written(cx).unwrap_or_default()
}

/// The second law, for `bits` read as each thing that an actor channel can hold.
fn bits_survive(bits: &Bits, cx: &Context) {
    for flags in 0..16_u8 {
        let mut layout = Layout::default();
        [layout.exports, layout.must_be_mapped, layout.open, layout.controller] =
            [1, 2, 4, 8].map(|bit| flags & bit != 0);
        if layout.open || !layout.controller {
            laws::actor_payload_survives(bits, layout, cx);
        }
    }
    let aligned = bits::copy(bits);
    let input = Cursor::from(&aligned);
    for bound in [0, 3, 94, 205].map(FieldBound) {
        if let Ok(fields) = NetFields::new(input, bound).collect::<Result<Vec<_>, _>>() {
            assert_eq!(laws::fields_survive(&fields, bound), bits, "below {bound:?}");
        }
    }
    let table = RpcTable::UE_4_22;
    for index in StockRpc::ALL.iter().filter_map(|&rpc| table.index(rpc)) {
        let field = NetField { index, bits: input.into() };
        if let Ok(Some(rpc)) = ControllerRpc::decode(&field, &table, cx) {
            assert_eq!(laws::rpc_survives(&rpc, &table, cx), bits, "encoding {rpc:?} in {cx:?}");
        }
    }
    laws::primitive_bits_survive::<(f32, i8, i16, f64, i64)>(input, cx);
    laws::primitive_bits_survive::<(Enum<4>, UnitVector, Vector)>(input, cx);
    laws::primitive_bits_survive::<Array<Option<Rotator>>>(input, cx);
    laws::primitive_bits_survive::<NetQuantize10>(input, cx);
    laws::primitive_bits_survive::<ObjectRef>(input, cx);
    laws::primitive_bits_survive::<Movement>(input, cx);
    laws::primitive_bits_survive::<Text>(input, cx);
}

/// A property, an array and a field come back as they were written.
fn properties_survive(u: &mut Unstructured<'_>, cx: &Context) {
    let [first, second, member] = [(); 3].map(|()| Handle(u.arbitrary().unwrap_or(0).max(1)));
    let object = generate::object_ref(u, cx);
    let (size, element): (u16, i16) = u.arbitrary().unwrap_or_default();
    let (bound, fields) = generate::net_fields(u);

    let mut writer = PropertyWriter::new(cx);
    assert_eq!(writer.write(first, &object), Ok(()));
    assert!(writer.write(second, &(true, Enum::<4>(8))).is_err());
    assert_eq!(writer.write_array(second, size, |array| array.write(member, &element)), Ok(()));
    let block = writer.finish_with_fields(Target::Actor, &fields, bound).expect("valid fields");

    let mut reader = PropertyReader::new(block.payload.cursor(), cx).expect("the first bit");
    assert_eq!((reader.next_handle(), reader.read()), (Ok(Some(first)), Ok(object)));
    assert_eq!((reader.next_handle(), reader.array_size()), (Ok(Some(second)), Ok(size)));
    assert_eq!((reader.next_handle(), reader.read()), (Ok(Some(member)), Ok(element)));
    assert_eq!([reader.next_handle(), reader.next_handle()], [Ok(None); 2]);
    assert_eq!(reader.into_fields(bound).collect::<Result<Vec<_>, _>>(), Ok(fields));
}

/// Any floats make a vector that encodes. Within the range of both forms, it is the nearest.
fn quantizing_is_nearest(u: &mut Unstructured<'_>, cx: &Context) {
    let components: [f64; 3] = u.arbitrary().unwrap_or_default();
    let vector = NetQuantize10::new(components, &cx.profile);
    laws::primitive_survives(&vector, 0, &mut Vec::new(), cx);
    laws::primitive_survives(&<Rotator>::from_degrees(components), 0, &mut Vec::new(), cx);
    if components.iter().all(|component| component.abs() < 1.6e6) {
        let mut errors = components.iter().zip(vector.get()).map(|(given, got)| given - got);
        assert!(errors.all(|error| error.abs() < 0.050_001), "{components:?} became {vector:?}");
    }
}
