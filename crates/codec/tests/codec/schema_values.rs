//! Typed properties and calls, against bits worked out from `spec/wire/schema.md`.

use serde_json::json;
use uewire_codec::actor::{Block, ControllerRpc, FieldBound, Handle, NetField, Target};
use uewire_codec::bits::{self, BitBuf};
use uewire_codec::primitive::NetGuid;
use uewire_codec::schema::*;
use uewire_codec::url::TravelType;
use uewire_codec::{Context, DecodeFault, EncodeFault, laws};

use crate::schema_files::{HERO, classes, load};
use crate::{client, fields, server, unhex};

fn block(has_properties: bool, payload: BitBuf) -> Block<'static> {
    Block::new(Target::Actor, has_properties, payload)
}

fn hex_payload(hex: &str, len: usize) -> BitBuf {
    bits::from_bytes(unhex(hex), len)
}

/// A packed number of one group.
const fn small(number: u64) -> (u64, u32) {
    (number << 1, 8)
}

/// Each entry as `{name: value}`, and then why reading stopped and how many bits are left.
fn read(
    class: Class<'_>,
    block: &Block<'_>,
    cx: &Context,
) -> (serde_json::Value, Option<(ReadError, usize)>) {
    let mut reader = class.read(block, cx);
    let mut entries = Vec::new();
    let mut error = None;
    for entry in reader.by_ref() {
        match entry {
            Ok(Entry::Property(property, value)) => {
                entries.push(json!({&property.name: property.ty.json(&value)}));
            }
            Ok(Entry::Field(Some(rpc), field)) => {
                entries.push(json!({&rpc.name: rpc.json(&rpc.decode(&field, cx).unwrap())}));
            }
            Ok(Entry::Field(None, field)) => entries.push(json!(field.index.0)),
            Err(stop) => error = Some(stop),
        }
    }
    assert_eq!(laws::block_survives(class, block, cx), error.is_none());
    (entries.into(), error.map(|error| (error, reader.unread().len())))
}

fn fault(stop: Option<(ReadError, usize)>) -> DecodeFault {
    match stop {
        Some((ReadError::Decode(error), _)) => error.fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_check_values_of_the_spec_read() {
    let schema = load(HERO).unwrap();
    let table = [
        (true, "5000005e850000", 49, json!([{"Health": 87.5}])),
        (true, "5404000818000000", 57, json!([{"Bag": [{}, {"Item": 6}]}])),
        (false, "2af400000000", 45, json!([{"ServerPing": {"Number": 7}}])),
        (true, "", 0, json!([])),
    ];
    for (has_properties, hex, len, expected) in table {
        let block = block(has_properties, hex_payload(hex, len));
        assert_eq!(read(schema.class("Hero_C").unwrap(), &block, &server("5.7")), (expected, None));
    }
}

#[test]
fn each_type_has_its_bits_and_its_json() {
    let string = vec![(3, 32), (0x69_48, 24)];
    let tenths = vec![(11, 6), (1, 1), (1000, 11), (2048 - 255, 11), (0, 11)];
    let rotator = vec![(0, 1), (1, 1), (0x4000, 16), (0, 1)];
    let still = [(1, 6), (1, 1), (0, 3)];
    let movement =
        [&[(0, 4)], &tenths[..], &[(2, 2), (0xc0, 8), (0, 1)], &still, &[(0, 1)]].concat();
    let vector = [1.5_f64, 0.0, -2.0].map(|it| (it.to_bits(), 64)).to_vec();
    let place = [100.0, -25.5, 0.0];
    let table: Vec<(&str, Value, _, _)> = vec![
        ("bool", true.into(), vec![(1, 1)], json!(true)),
        ("bits:3", 5.into(), vec![(5, 3)], json!(5)),
        ("u64", u64::MAX.into(), vec![(u64::MAX, 64)], json!(u64::MAX)),
        ("i8", (-128).into(), vec![(0x80, 8)], json!(-128)),
        ("i64", i64::MIN.into(), vec![(1 << 63, 64)], json!(i64::MIN)),
        ("f32", 2.into(), vec![(0x4000_0000, 32)], json!(2.0)),
        ("f64", 0.5.into(), vec![(0x3fe << 52, 64)], json!(0.5)),
        ("string", "Hi".into(), string.clone(), json!("Hi")),
        ("name", "Hi".into(), [&[(0, 1)], &string[..], &[(0, 32)]].concat(), json!("Hi")),
        ("text", "Hi".into(), [&[(0, 40), (0, 64)], &string[..]].concat(), json!("Hi")),
        ("player_id", "1f".into(), vec![(1, 8), (1, 8), (0x1f, 8)], json!("1f")),
        ("object", NetGuid(6).into(), vec![small(6)], json!(6)),
        ("vector", [1.5, 0.0, -2.0].into(), vector, json!([1.5, 0.0, -2.0])),
        ("vector:10", place.into(), tenths.clone(), json!(place)),
        (
            "normal",
            [1.0, 0.0, -1.0].into(),
            vec![(65_535, 16), (32_768, 16), (1, 16)],
            json!([1.0, 0.0, -1.0]),
        ),
        ("rotator", [0.0, 90.0, 360.0].into(), rotator, json!([0.0, 90.0, 0.0])),
        (
            "movement:10,8,1",
            Value::movement(place, [0.0, -90.2, 0.0], [0.0; 3]),
            movement,
            json!({"location": place, "rotation": [0.0, 270.0, 0.0], "velocity": [0.0, 0.0, 0.0], "asleep": false}),
        ),
    ];
    let cx = server("5.7");
    for (ty, given, layout, shown) in table {
        let class =
            format!(r#""A": {{"properties": [{{"handle": 1, "name": "P", "type": "{ty}"}}]}}"#);
        let schema = classes(&class).unwrap();
        let class = schema.class("A").unwrap();
        let property = class.property(Handle(1)).unwrap();
        let payload = fields(&[&[(0, 1), small(1)], &layout[..], &[small(0)]].concat());
        let value = property.ty.fit(given, &cx.profile).unwrap();
        assert_eq!(laws::properties_survive(class, &[(property, value)], &cx), payload, "{ty}");
        assert_eq!(read(class, &block(true, payload), &cx), (json!([{"P": shown}]), None), "{ty}");
    }
}

#[test]
fn an_unknown_handle_or_bound_keeps_what_was_read_and_counts_the_rest() {
    let schema = load(HERO).unwrap();
    let [pawn, hero] = ["Pawn", "Hero_C"].map(|name| schema.class(name).unwrap());
    let cx = server("5.7");
    let owned = [(0, 1), small(13), small(2)];
    let unknown = block(true, fields(&[&owned[..], &[small(22), (0, 20)]].concat()));
    let stop = Some((ReadError::UnknownHandle(Handle(22)), 28));
    assert_eq!(read(hero, &unknown, &cx), (json!([{"Owner": 2}]), stop));

    let with_field = block(true, fields(&[&owned[..], &[small(0), (3, 4), small(0)]].concat()));
    assert_eq!(read(hero, &with_field, &cx), (json!([{"Owner": 2}, 3]), None));
    let stop = Some((ReadError::UnknownBound, 12));
    assert_eq!(read(pawn, &with_field, &cx), (json!([{"Owner": 2}]), stop));
    assert_eq!(pawn.read(&with_field, &cx).with_bound(FieldBound(13)).flatten().count(), 2);
}

#[test]
fn an_arrays_handles_rise_and_stay_inside_it_and_its_size_is_limited() {
    let schema = load(HERO).unwrap();
    let stop = |layout: &[(u64, u32)]| {
        let payload = fields(&[&[(0, 1), small(21)], layout, &[small(0), small(0)]].concat());
        read(schema.class("Hero_C").unwrap(), &block(true, payload), &server("5.7")).1
    };
    assert_eq!(fault(stop(&[(2, 16), small(3), small(6)])), DecodeFault::Undefined(3));
    let repeated = [(2, 16), small(2), small(6), small(2), small(6)];
    assert_eq!(fault(stop(&repeated)), DecodeFault::Undefined(2));
    assert_eq!(stop(&[(65_535, 16), small(0), small(21), (1, 16)]), None);
    let too_many = DecodeFault::TooLarge { value: 65_537, limit: 65_536 };
    assert_eq!(fault(stop(&[(65_535, 16), small(0), small(21), (2, 16)])), too_many);
}

#[test]
fn an_arrays_update_keeps_the_elements_that_it_does_not_resend() {
    let mut whole = Array::default();
    assert!([1, 2, 3].into_iter().all(|id| whole.push([NetGuid(id * 2).into()])));
    let items = [(Slot { element: 1, member: 0 }, NetGuid(8).into())].into();
    let mut value = Value::from(whole);
    value.apply(Array { len: 2, items }.into());
    value.apply(Array { len: 3, ..Array::default() }.into());
    let ty = Type::Array(vec![Member::new("Item", Type::Object)]);
    assert_eq!(json!(ty.json(&value)), json!([{"Item": 2}, {"Item": 8}, {}]));
}

#[test]
fn a_call_leaves_out_what_is_zero_and_agrees_with_the_controllers_typed_rpcs() {
    let cx = server("5.7");
    let schema = Schema::stock(&cx.profile);
    let controller = schema.class("PlayerController").unwrap();
    let travel = controller.rpc_named("ClientTravelInternal").unwrap();
    let no_guid = Value::Struct(vec![0.into(); 4]);
    let field = travel.call(["/B".into(), 2.into(), true.into(), no_guid], &cx).unwrap();
    let layout = [(1, 1), (3, 32), (0x42_2f, 24), (1, 1), (2, 2), (1, 1), (0, 1)];
    assert_eq!((field.index.0, &*field.bits), (60, &*fields(&layout)));

    let guid = json!({"A": 0, "B": 0, "C": 0, "D": 0});
    let expected = json!({"URL": "/B", "TravelType": 2, "bSeamless": true, "MapPackageGuid": guid});
    assert_eq!(json!(travel.json(&travel.decode(&field, &cx).unwrap())), expected);
    let typed = ControllerRpc::ClientTravelInternal {
        url: Some("/B".into()),
        travel_type: Some(TravelType::Relative),
        seamless: true,
        map_guid: None,
    };
    assert_eq!(
        ControllerRpc::decode(&field, &controller.rpc_table().unwrap(), &cx),
        Ok(Some(typed))
    );
}

#[test]
fn an_array_in_a_call_is_sent_whole_and_a_repeated_name_keeps_both_values() {
    let schema = classes(
        r#""A": {"rpcs": [{"index": 0, "name": "R", "parameters": [{"name": "L", "type": "array",
            "members": [{"name": "X", "type": "bool"}, {"name": "X", "type": "u8"}]}]}]}"#,
    )
    .unwrap();
    let rpc = schema.class("A").unwrap().rpc_named("R").unwrap();
    let cx = client("4.22");
    let mut array = Array::default();
    assert!(array.push([true.into(), 7.into()]));
    let field = rpc.call([array.clone().into()], &cx).unwrap();
    assert_eq!(*field.bits, fields(&[(1, 1), (1, 16), (1, 1), (7, 8)]));
    assert_eq!(
        json!(rpc.json(&rpc.decode(&field, &cx).unwrap())),
        json!({"L": [{"X": true, "X#2": 7}]})
    );

    array.len = 2;
    assert_eq!(rpc.call([array.into()], &cx).unwrap_err().fault, EncodeFault::Missing);
    let long = NetField { bits: fields(&[(0, 2)]).into(), ..field };
    assert_eq!(fault(rpc.decode(&long, &cx).err().map(|it| (it, 0))), DecodeFault::Unread(1));
}

#[test]
fn a_value_that_its_type_cannot_hold_is_refused() {
    let cx = server("5.7");
    let too_large = |value, limit| EncodeFault::TooLarge { value, limit };
    for (ty, value, fault) in [
        (Type::Unsigned(3), Value::from(8), too_large(8, 7)),
        (Type::Unsigned(8), Value::from(-1), EncodeFault::WrongType),
        (Type::Signed(8), Value::from(128), too_large(128, 127)),
        (Type::Signed(64), Value::from(u64::MAX), too_large(u64::MAX, i64::MAX as u64)),
        (Type::Signed(32), Value::from(1.5), EncodeFault::WrongType),
        (Type::Bool, Value::from("true"), EncodeFault::WrongType),
    ] {
        assert_eq!(ty.fit(value.clone(), &cx.profile), Err(fault));
        let mut payload = BitBuf::new();
        let property = Property::new(Handle(1), "P", ty);
        let written =
            bits::extend(&mut payload, |out| write_properties([(&property, &value)], out, &cx));
        assert!(written.is_err() && payload.is_empty());
    }
}

#[test]
fn setting_writing_and_reading_a_moving_actor_allocate_nothing() {
    let cx = server("5.7");
    let schema = load(HERO).unwrap();
    let mut payload = BitBuf::with_capacity(1024);
    let mut location = None;
    let counted = allocation_counter::measure(|| {
        let hero = schema.class("Hero_C").unwrap();
        let movement = hero.property_named("ReplicatedMovement").unwrap();
        let health = hero.property(Handle(20)).unwrap();
        let moved = Value::movement([1.25, 2.0, 3.0], [0.0; 3], [9.0; 3]);
        let moved = movement.ty.fit(moved, &cx.profile).unwrap();
        let hurt = health.ty.fit(50.into(), &cx.profile).unwrap();
        let changes = [(movement, &moved), (health, &hurt)];
        bits::extend(&mut payload, |out| write_properties(changes, out, &cx)).unwrap();
        for entry in hero.read(&Block::new(Target::Actor, true, &payload), &cx) {
            if let Entry::Property(_, Value::Movement(movement)) = entry.unwrap() {
                location = Some(movement.location.get());
            }
        }
    });
    assert_eq!((counted.count_total, location), (0, Some([1.25, 2.0, 3.0])));
}
