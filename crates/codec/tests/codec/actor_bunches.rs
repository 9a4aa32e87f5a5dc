use std::num::NonZeroU32;

use uewire_codec::actor::*;
use uewire_codec::bits::{self, BitBuf, Cursor};
use uewire_codec::primitive::{NetGuid, NetStr};
use uewire_codec::url::TravelType;
use uewire_codec::value::{Enum, Text};
use uewire_codec::{Context, DecodeFault, EncodeFault, laws};

use crate::{client, fields, server, unhex};

fn cut(hex: &str, len: usize) -> BitBuf {
    bits::from_bytes(unhex(hex), len)
}

fn id(guid: u64) -> ObjectRef {
    NetGuid(guid).into()
}

fn opens() -> Layout {
    let mut layout = Layout::default();
    layout.open = true;
    layout
}

fn only_block<'a>(payload: &'a BitBuf, cx: &Context) -> Block<'a> {
    assert!(laws::actor_payload_survives(payload, Layout::default(), cx));
    let mut bunch = ActorBunch::decode(payload.into(), Layout::default(), cx).unwrap();
    assert_eq!(bunch.blocks.len(), 1);
    bunch.blocks.remove(0)
}

const CONTROLLERS: [(&str, &str, usize, usize); 2] = [
    ("4.22", "040a0e13fd010360018000b00e05390600", 131, 29),
    ("5.7", "040a0e2fd1177000140008000000000000000000fb5010c70000", 201, 31),
];

#[test]
fn a_controllers_opening_is_built_and_found_in_both_eras() {
    for (profile, hex, len, block_bits) in CONTROLLERS {
        let (cx, payload) = (server(profile), cut(hex, len));
        let mut roles = PropertyWriter::new(&cx);
        roles.write(Handle(5), &Enum::<4>(2)).unwrap();
        roles.write(Handle(14), &Enum::<4>(3)).unwrap();
        let mut built = ActorBunch::new(vec![roles.finish(Target::Actor)]);
        built.opening = Some(Opening::spawned(NetGuid(2), NetGuid(5), NetGuid(7), &cx.profile));
        built.transform = Some(Transform::new([100.0, -25.5, 0.0], [0.0, 90.0, 0.0], &cx.profile));
        built.player = Some(LocalPlayer::main(&cx.profile));
        assert_eq!(built.encode(&cx).unwrap(), payload, "{profile}");

        let found = ActorBunch::frame(Cursor::from(&payload), opens(), &cx).unwrap();
        assert_eq!((&found, found.blocks[0].payload.len()), (&built, block_bits));
        let at = found.transform.unwrap();
        assert_eq!(
            [at.location(), at.rotation(), at.scale(), at.velocity()],
            [[100.0, -25.5, 0.0], [0.0, 90.0, 0.0], [1.0; 3], [0.0; 3]]
        );
        assert!(ActorBunch::decode(Cursor::from(&payload), opens(), &cx).is_err());
    }
}

#[test]
fn an_opening_of_4_22_does_not_frame_as_4_24() {
    let payload = cut(CONTROLLERS[0].1, 131);
    assert!(ActorBunch::frame(Cursor::from(&payload), opens(), &server("4.24")).is_err());
}

#[test]
fn dissection_names_each_field_of_an_opening_and_its_blocks() {
    let (payload, mut layout, mut seen) = (cut(CONTROLLERS[0].1, 131), opens(), Vec::new());
    layout.controller = true;
    ActorBunch::dissect(Cursor::from(&payload), layout, &server("4.22"), |field| {
        seen.push(format!("{field:?}"))
    })
    .unwrap();
    for line in [
        "actor 0 archetype 8..16 = 5",
        "actor 0 location 25..62 = 100.0, -25.5, 0.0",
        "actor 0 rotation 63..82 = 0.0, 90.0, 0.0",
        "actor 0 player index 84..92 = 0",
        "block 1 payload length 94..102 = 29",
    ] {
        assert!(seen.iter().any(|seen| seen == line), "{line} is not in {seen:#?}");
    }
}

#[test]
fn the_stock_rpcs_have_the_bits_of_the_spec() {
    let travel = ControllerRpc::ClientTravelInternal {
        url: Some("/B".into()),
        travel_type: Some(TravelType::Relative),
        seamless: true,
        map_guid: None,
    };
    for (table, hex, len, rpc) in [
        ("5.7,bound=96", "baa4121100", 33, ControllerRpc::ClientRestart { pawn: Some(id(4)) }),
        ("5.7,bound=96", "62f27c070000005e84001a", 86, travel.clone()),
        ("4.22", "72e6f01d00000078110268", 88, travel),
    ] {
        let (cx, table, payload) = (server("5.7"), table.parse().unwrap(), cut(hex, len));
        let field = rpc.encode(&table, &cx).unwrap();
        let block = only_block(&payload, &cx);
        let built = Block::of_fields(Target::Actor, std::slice::from_ref(&field), table.bound);
        assert_eq!(built.unwrap(), block);
        assert_eq!(block.fields(table.bound).unwrap().collect::<Vec<_>>(), [Ok(field.clone())]);
        assert_eq!(ControllerRpc::decode(&field, &table, &cx), Ok(Some(rpc)));
    }
}

#[test]
fn a_kick_is_a_text_with_no_key() {
    let kick = ControllerRpc::ClientWasKicked { reason: Some(Text::new("A")) };
    let field = kick.encode(&RpcTable::UE_5_7, &server("5.7")).unwrap();
    let expected = fields(&[(1, 1), (0, 32), (0, 8), (0, 32), (0, 32), (2, 32), (0x41, 16)]);
    assert_eq!((field.index, &*field.bits), (FieldIndex(66), &*expected));
}

#[test]
fn each_kind_of_sub_object_header_reads() {
    let start = [(0, 1), (0, 1), (6 << 1, 8)];
    let created = |outer| Target::Created { object: id(6), class: id(9), outer };
    for (cx, rest, target) in [
        (client("5.7"), &[(0, 8)][..], Target::Existing(id(6))),
        (server("5.7"), &[(1, 1), (0, 8)], Target::Existing(id(6))),
        (server("4.27"), &[(0, 1), (9 << 1, 8), (0, 8)], created(None)),
        (server("5.0"), &[(0, 1), (9 << 1, 8), (1, 1), (0, 8)], created(None)),
        (server("5.1"), &[(0, 2), (9 << 1, 8), (0, 1), (4 << 1, 8), (0, 8)], created(Some(id(4)))),
        (server("5.1"), &[(0, 1), (1, 1), (3, 8)], Target::Destroyed { object: id(6), reason: 3 }),
        (server("5.1"), &[(0, 2), (0, 8)], Target::Deleted(id(6))),
    ] {
        assert_eq!(only_block(&fields(&[&start, rest].concat()), &cx).target, target);
    }
    assert_eq!(only_block(&cut("300000", 19), &server("4.22")).target, Target::Deleted(id(6)));
}

#[test]
fn a_run_of_zeros_is_not_a_list_of_deletions() {
    let error = ActorBunch::decode(Cursor::new(&[0; 19]), Layout::default(), &server("4.22"));
    assert_eq!(
        error.unwrap_err().to_string(),
        "block 1, sub-object at bit 2: 0 has no meaning here"
    );
}

#[test]
fn the_number_of_blocks_is_limited() {
    let (mut cx, payload) = (server("5.7"), fields(&[(0b10, 10); 3]));
    cx.limits.elements = 2;
    let error = ActorBunch::decode(Cursor::from(&payload), Layout::default(), &cx).unwrap_err();
    assert_eq!(error.fault, DecodeFault::TooLarge { value: 3, limit: 2 });
}

#[test]
fn a_field_index_has_no_single_width_and_an_error_ends_the_fields() {
    // Below 96, 31 could still become 95 and takes seven bits, but 32 takes six.
    let payload =
        fields(&[(31, 7), (0, 8), (32, 6), (1 << 1, 8), (1, 1), (33, 6), (9 << 1, 8), (0, 8)]);
    let read: Vec<_> = NetFields::new(Cursor::from(&payload), FieldBound(96))
        .map(|field| {
            field.map(|field| (field.index.0, field.bits.len())).map_err(|error| error.fault)
        })
        .collect();
    assert_eq!(
        read,
        [Ok((31, 0)), Ok((32, 1)), Err(DecodeFault::Overrun { announced: 9, left: 8 })]
    );
}

#[test]
fn parameters_must_end_with_their_field() {
    let cx = client("5.7");
    let field =
        NetField { index: FieldIndex(1), bits: fields(&[(0, 1), (1, 1), (1, 1), (7, 8)]).into() };
    assert_eq!(field.parameters(&cx), Ok((None::<NetStr<'_>>, true, Some(7_u8))));
    assert_eq!(field.parameters::<(bool, bool)>(&cx).unwrap_err().fault, DecodeFault::Unread(9));
}

#[test]
fn properties_read_with_checksums_arrays_and_fields_behind() {
    let sum = (0xabad_f00d, 32);
    let payload = fields(&[
        (1, 1),
        (3 << 1, 8),
        sum,
        (0x1234, 16),
        sum,
        (4 << 1, 8),
        sum,
        (5, 16),
        (8 << 1, 8),
        sum,
        (1, 1),
        sum,
        (0, 8),
        sum,
        (0, 8),
        sum,
        (1, 1),
        (0, 8),
    ]);
    let mut reader = PropertyReader::new(Cursor::from(&payload), &server("5.7")).unwrap();
    assert_eq!((reader.next_handle(), reader.read()), (Ok(Some(Handle(3))), Ok(0x1234_i16)));
    assert_eq!((reader.next_handle(), reader.array_size()), (Ok(Some(Handle(4))), Ok(5)));
    let member = reader.next_handle().unwrap().unwrap().in_array(NonZeroU32::new(3).unwrap());
    assert_eq!((member, reader.read()), ((2, Handle(2)), Ok(true)));
    assert_eq!([reader.next_handle(), reader.next_handle()], [Ok(None); 2]);
    let behind: Vec<_> =
        reader.into_fields(FieldBound(0)).map(|field| field.unwrap().index).collect();
    assert_eq!(behind, [FieldIndex(1)]);
}

#[test]
fn a_table_takes_changes_and_says_what_is_wrong_with_them() {
    let table: RpcTable = "4.22, bound=90, clientrestart=57, ClientWasKicked=none".parse().unwrap();
    assert_eq!(
        (table.bound, table.rpc(FieldIndex(57))),
        (FieldBound(90), Some(StockRpc::ClientRestart))
    );
    assert_eq!(table.index(StockRpc::ClientTravelInternal), None);
    let kick = ControllerRpc::ClientWasKicked { reason: None };
    assert_eq!(kick.encode(&table, &server("4.22")).unwrap_err().fault, EncodeFault::NotInDialect);
    for (text, error) in [
        ("5.3", RpcTableError::UnknownTable("5.3".into())),
        ("5.7,Restart=1", RpcTableError::UnknownChange("Restart=1".into())),
        ("5.7,bound=87", RpcTableError::OverBound(StockRpc::ServerUpdateLevelVisibility)),
    ] {
        assert_eq!(text.parse::<RpcTable>(), Err(error));
    }
}
