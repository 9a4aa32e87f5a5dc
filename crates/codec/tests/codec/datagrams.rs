use uewire_codec::bunch::*;
use uewire_codec::handshake::*;
use uewire_codec::packet::*;
use uewire_codec::{Context, Datagram, DecodeFault, EncodeFault, Ids, PacketSeq, Side, laws};

use crate::{bytes, client, fields, server};

fn decode<'a>(wire: &'a [u8], cx: &Context) -> Datagram<'a> {
    assert!(laws::datagram_bytes_survive(wire, cx), "{:?}", Datagram::decode(wire, cx));
    Datagram::decode(wire, cx).unwrap()
}

fn handshake(layout: &[(u64, u32)], cx: &Context) -> Handshake<'static> {
    let wire = bytes(layout);
    let Datagram::Handshake(handshake) = decode(&wire, cx) else { panic!("not a handshake") };
    handshake.into_owned()
}

fn packet(layout: &[(u64, u32)], cx: &Context) -> Packet<'static> {
    let wire = bytes(layout);
    let Datagram::Packet(packet) = decode(&wire, cx) else { panic!("not a packet") };
    packet.into_owned()
}

#[test]
fn initial_packets_have_195_196_and_228_bits() {
    for (profile, bits) in
        [("4.15", 195), ("4.21", 195), ("4.22", 196), ("4.25", 228), ("5.0", 228)]
    {
        let cx = client(profile);
        assert_eq!(
            handshake(&[(1, bits - 1), (1, 1)], &cx),
            Handshake::new(Step::Initial(Ticket::blank(&cx.profile)))
        );
        for wrong in [bits - 1, bits + 1] {
            let error = Datagram::decode(&bytes(&[(1, wrong - 1), (1, 1)]), &cx).unwrap_err();
            assert_eq!(error.fault, DecodeFault::HandshakeSize(wrong));
        }
    }
}

#[test]
fn the_sender_and_the_timestamp_tell_the_step() {
    let step = |seconds: f32, cx| {
        handshake(&[(3, 2), (seconds.to_bits().into(), 32), (9, 160), (1, 1)], &cx).step.name()
    };
    assert_eq!([step(0.0, client("4.21")), step(2.0, client("4.21"))], ["initial", "response"]);
    assert_eq!(
        [step(0.0, server("4.21")), step(2.0, server("4.21")), step(-1.0, server("4.21"))],
        ["challenge", "challenge", "ack"]
    );
}

#[test]
fn each_step_has_its_sender() {
    let ticket = Ticket::blank(&client("5.3").profile);
    let restart = Step::RestartResponse { ticket, original: ticket.cookie };
    for step in [Step::Initial(ticket), Step::Response(ticket), restart] {
        assert_eq!(step.sender(), Side::Client);
    }
    for step in
        [Step::Challenge(ticket), Step::Ack(ticket), Step::RestartRequest, Step::VersionUpgrade]
    {
        assert_eq!(step.sender(), Side::Server);
    }
}

#[test]
fn a_dissection_names_only_the_fields_that_the_dialect_has() {
    let wire = bytes(&[(0, 15), (0, 4), (2, 8), (0, 3), (1, 13), (0, 1), (3, 2)]);
    let mut fields = Vec::new();
    Datagram::dissect(&wire, &client("4.21"), |field| fields.push(field.bits.len())).unwrap();
    assert_eq!(fields, [1, 14, 1, 1, 1, 1, 8, 1, 1, 1, 13, 1]);
}

#[test]
fn restart_packets_exist_from_4_22() {
    assert_eq!(handshake(&[(7, 3)], &server("4.22")).step, Step::RestartRequest);
    assert!(Datagram::decode(&[7], &server("4.21")).is_err());
    assert!(Datagram::decode(&[5], &server("4.22")).is_err());
    let response = handshake(
        &[(3, 3), (1.5_f32.to_bits().into(), 32), (1, 160), (2, 160), (1, 1)],
        &client("4.22"),
    );
    let Step::RestartResponse { ticket, original } = response.step else { panic!() };
    assert_eq!((ticket.cookie.0[0], original.0[0]), (1, 2));
}

#[test]
fn the_long_header_has_features_and_the_short_one_pads_instead() {
    let layout = [
        (2, 2),
        (5, 3),
        (1, 1),
        (0, 1),
        (3, 8),
        (4, 8),
        (6, 8),
        (9, 8),
        (77, 32),
        (1, 16),
        (0, 64),
        (1, 1),
    ];
    let (long, short) = (handshake(&layout, &server("5.3")), handshake(&layout, &server("5.1")));
    assert_eq!((long.ids, long.step), (Some(Ids::wrapping(2, 5)), Step::VersionUpgrade));
    assert_eq!(long.ids.map(|ids| (ids.session(), ids.client())), Some((2, 5)));
    let header = long.header.unwrap();
    assert_eq!(
        (header.min_version, header.version, header.send_count, header.network_version.unwrap().0),
        (3, 4, 9, 77)
    );
    assert_eq!((header.features.unwrap().0, long.padding.len()), (1, 64));
    assert_eq!((short.header.unwrap().features, short.padding.len()), (None, 80));
}

#[test]
fn a_frame_time_byte_comes_only_from_the_server() {
    let ack = |cx, frame| {
        packet(&[(0, 1), (5, 14), (1, 1), (4, 14), frame, (0xcc, 8), (3, 2)], &cx)
            .inline_acks()
            .next()
            .unwrap()
    };
    assert_eq!(ack(client("4.21"), (1, 1)).frame_time, FrameTime::Requested);
    let answer = ack(server("4.21"), (1 | 33 << 1, 9));
    assert_eq!(
        (answer.seq.get(), answer.frame_time, answer.incoming_kibps),
        (4, FrameTime::Millis(33), 102)
    );
}

#[test]
fn the_packed_header_has_a_history() {
    let layout =
        [(0, 1), (1, 4), (7, 14), (9, 14), (0b101, 32), (1, 32), (1, 1), (999, 10), (0, 1), (3, 2)];
    let header = packet(&layout, &client("4.25")).header;
    let feedback = header.feedback.unwrap();
    assert_eq!((header.seq.get(), feedback.acked.get()), (9, 7));
    assert_eq!(
        (0..300).filter(|&age| feedback.history.delivered(age)).collect::<Vec<_>>(),
        [0, 2, 32]
    );
    assert_eq!(
        feedback.info,
        PacketInfo::Clock { jitter_clock: 999, frame_time: FrameTime::Absent }
    );
    let nine_words = bytes(&[(0, 1), (8, 32), (0, 288), (0, 1), (3, 2)]);
    assert_eq!(Datagram::decode(&nine_words, &client("4.25")).unwrap_err().field, "history words");
}

#[test]
#[rustfmt::skip]
fn a_games_changes_stand_where_the_profile_says() {
    let cx = client("4.22,magic=1110,handler-bits=1,header-bits=48,bunch-bits=1,reliable-bits=12,max-packet=512");
    let packet = packet(&[
        (0b0111, 4), (0, 1), (0, 1), (0, 4), (1, 14), (2, 14), (0, 32), (0xabcdef, 48), (0, 1), (7, 8),
        (0b111, 3), (3, 4), (1, 1), (1, 1), (6, 8), (1, 1), (0b110, 3), (4000, 12), (0b10, 2), (1, 1), (0xcc, 8), (5, 12), (21, 5),
        (3, 2),
    ], &cx);
    let bunch = packet.bunches().next().unwrap();
    assert_eq!(packet.header.extra_bits, 0xabcdef);
    assert_eq!((bunch.open, bunch.close, bunch.paused, bunch.channel), (true, Some(CloseReason::RELEVANCY), true, ChannelIndex(3)));
    assert_eq!((bunch.extra_flags, bunch.exports, bunch.must_be_mapped), (1, false, true));
    assert_eq!((bunch.reliable.unwrap().get(), bunch.partial), (4000, Some(Partial::new(false, true))));
    assert_eq!((bunch.kind, &*bunch.payload), (Some(ChannelKind::Actor), &*fields(&[(21, 5)])));
}

#[test]
fn a_set_handler_flag_makes_the_rest_opaque() {
    let wire = bytes(&[(0, 1), (0b10, 2), (0x55, 8), (1, 1)]);
    let Datagram::Opaque(opaque) = decode(&wire, &client("4.21,handler-bits=2")) else { panic!() };
    assert_eq!(*opaque.bits, fields(&[(0b10, 2), (0x55, 8)]));
    assert!(matches!(decode(&[0, 0], &client("4.21,payload=opaque")), Datagram::Opaque(_)));
}

#[test]
fn a_stock_packet_reads_as_one_only_under_its_own_profile() {
    let layout = [(0, 1), (5, 14), (3, 2)];
    assert_eq!(packet(&layout, &client("4.21")).header.seq.get(), 5);
    let wire = bytes(&layout);
    assert!(matches!(decode(&wire, &client("4.21,payload=opaque")), Datagram::Opaque(_)));
    assert!(Datagram::decode(&wire, &client("4.21,header-bits=1")).is_err());
    assert!(Datagram::decode(&bytes(&[(1, 1), (5, 14), (3, 2)]), &client("4.21")).is_err());
    assert_eq!(packet(&[(0, 1), (5, 14), (5, 3)], &client("4.21")).terminator_gap, 1);
}

#[test]
fn another_magic_header_is_refused() {
    assert_eq!(
        Datagram::decode(&[0x0e, 0xff], &client("4.23,magic=1110")).unwrap_err().fault,
        DecodeFault::WrongMagic
    );
}

#[test]
fn a_datagram_past_the_limit_is_refused() {
    let cx = client("4.21,payload=opaque");
    assert!(Datagram::decode(&[2; 2048], &cx).is_ok());
    assert_eq!(
        Datagram::decode(&[2; 2049], &cx).unwrap_err().fault,
        DecodeFault::TooLarge { value: 2049, limit: 2048 }
    );
}

#[test]
fn a_failed_encoding_leaves_the_buffer_alone() {
    let mut bunch = Bunch::new(ChannelIndex(10_240), &[1_u8][..]);
    let header = PacketHeader::new(PacketSeq::default(), None);
    let mut out = vec![1, 2];
    let mut encode = |bunch: &Bunch<'_>, profile| {
        Datagram::Packet(Packet::from_parts(None, header, [Record::Bunch(bunch.clone())]))
            .encode(&client(profile), &mut out)
            .unwrap_err()
    };
    assert_eq!(
        encode(&bunch, "4.18").to_string(),
        "bunch, channel: 10240 is over the limit of 10239"
    );
    assert_eq!(encode(&bunch, "4.22").fault, EncodeFault::Missing);
    let mut flagged = bunch.clone();
    flagged.extra_flags = 1;
    assert_eq!(encode(&flagged, "4.21").field, "extra flags");
    bunch.kind = Some(ChannelKind::Actor);
    assert_eq!(encode(&bunch, "4.21").fault, EncodeFault::NotInDialect);
    assert_eq!(out, [1, 2]);
}

#[test]
fn a_handshake_packet_is_refused_what_its_dialect_lacks() {
    let cx = client("4.21");
    let refusal = |change: &dyn Fn(&mut Handshake<'_>)| {
        let mut packet = Handshake::new(Step::Initial(Ticket::blank(&cx.profile)));
        change(&mut packet);
        let error = packet.encode(&cx, &mut Vec::new()).unwrap_err();
        (error.field, error.fault)
    };
    let lacking = |field| (field, EncodeFault::NotInDialect);
    assert_eq!(refusal(&|packet| packet.padding = fields(&[(0, 8)]).into()), lacking("padding"));
    assert_eq!(refusal(&|packet| packet.restart = true), lacking("restart"));
    assert_eq!(refusal(&|packet| packet.ids = Some(Ids::default())), lacking("ids"));
    assert_eq!(refusal(&|packet| packet.step = Step::VersionUpgrade), lacking("step"));
    assert_eq!(
        refusal(&|packet| packet.step = Step::Response(Ticket::blank(&cx.profile))),
        ("step", EncodeFault::Ambiguous)
    );
}

#[test]
fn a_channel_kind_is_a_type_or_a_name_as_the_dialect_says() {
    use uewire_codec::primitive::{Name, Wire};
    let write = |kind: &ChannelKind<'_>| {
        ["4.21", "4.22"].map(|profile| {
            kind.write(&mut uewire_codec::bits::Writer::new(&mut Vec::new()), &client(profile))
                .err()
        })
    };
    assert_eq!(write(&ChannelKind::Type(3)), [None, Some(EncodeFault::NotInDialect)]);
    assert_eq!(write(&ChannelKind::DATA_STREAM), [Some(EncodeFault::NotInDialect), None]);
    for stock in [ChannelKind::Type(2), ChannelKind::Name(Name::Hardcoded(102))] {
        assert_eq!(write(&stock), [Some(EncodeFault::Ambiguous); 2]);
    }
}

#[test]
fn the_packet_writer_fills_to_the_last_bit() {
    let (cx, mut out) = (client("4.21"), Vec::new());
    let mut writer =
        PacketWriter::new(None, &PacketHeader::new(PacketSeq::default(), None), 16, &cx, &mut out)
            .unwrap();
    // 128 bits, less a flag, a sequence and two terminators; this bunch's header takes 28.
    assert_eq!(writer.room(), 111);
    assert_eq!(writer.push_bunch(&Bunch::new(ChannelIndex(1), fields(&[(0, 84)]))), Ok(false));
    assert_eq!(writer.push_bunch(&Bunch::new(ChannelIndex(1), fields(&[(0, 83)]))), Ok(true));
    assert_eq!(writer.push_ack(&InlineAck::new(PacketSeq::default())), Ok(false));
    writer.finish();
    assert_eq!(out, bytes(&[(0, 15), (0, 4), (2, 8), (0, 3), (83, 13), (0, 83), (3, 2)]));
}
