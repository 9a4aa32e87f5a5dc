//! Prefixes, suffixes, wide handler flags and `close-bits`, on bytes worked out from the spec.

use uewire_codec::bunch::CloseReason;
use uewire_codec::packet::{PacketHeader, PacketWriter};
use uewire_codec::{Context, Datagram, EncodeFault, Framing, PacketSeq, Side, laws};

fn context(profile: &str, sender: Side) -> Context {
    Context::new(profile.parse().unwrap(), sender)
}

const FRAMED: &str = "4.21,client-prefix=2,client-suffix=1,server-suffix=2";

#[test]
fn each_side_keeps_its_own_framing() {
    let rows = [
        (Side::Client, &[0xaa, 0xbb, 0x0a, 0x80, 0x01, 0][..], &[0xaa, 0xbb][..], &[0][..]),
        (Side::Server, &[0x0a, 0x80, 0x01, 0xcc, 0xdd], &[], &[0xcc, 0xdd]),
    ];
    for (sender, bytes, prefix, suffix) in rows {
        let cx = context(FRAMED, sender);
        let Ok(Datagram::Packet(packet)) = Datagram::decode(bytes, &cx) else { panic!("{sender}") };
        assert_eq!(packet.header.seq.get(), 5);
        assert_eq!(packet.framing, Framing::new(prefix, suffix));
        assert!(laws::datagram_bytes_survive(bytes, &cx));
    }
}

#[test]
fn errors_count_bits_from_the_first_byte_of_the_prefix() {
    let error =
        |bytes| Datagram::decode(bytes, &context(FRAMED, Side::Client)).unwrap_err().to_string();
    assert_eq!(error(&[1]), "datagram, prefix at bit 0: 16 bits needed, 8 left");
    assert_eq!(error(&[1, 2]), "datagram, suffix at bit 16: 8 bits needed, 0 left");
    assert_eq!(error(&[1, 2, 3]), "datagram, handshake at bit 16: 1 bits needed, 0 left");
}

#[test]
fn framing_of_another_length_does_not_encode() {
    let stock = context("4.21", Side::Client);
    let framed = context(FRAMED, Side::Client);
    let mut datagram = Datagram::decode(&[0x0a, 0x80, 0x01], &stock).unwrap();
    let mut out = Vec::new();
    assert_eq!(datagram.encode(&framed, &mut out).unwrap_err().fault, EncodeFault::Missing);
    *datagram.framing_mut() = Framing::new(&[1, 2], &[3, 4]);
    assert_eq!(datagram.encode(&framed, &mut out).unwrap_err().field, "suffix");
    assert_eq!(datagram.encode(&stock, &mut out).unwrap_err().field, "prefix");
    let header = PacketHeader::new(PacketSeq::default(), None);
    assert_eq!(
        PacketWriter::new(None, &header, 99, &framed, &mut out).unwrap_err().field,
        "framing"
    );
    assert!(out.is_empty());
}

#[test]
fn any_of_eight_handler_flags_marks_a_packet_as_opaque() {
    let cx = context("4.21,handler-bits=8", Side::Client);
    let clear = Datagram::decode(&[0x00, 0x0a, 0x80, 0x01], &cx);
    assert!(matches!(clear, Ok(Datagram::Packet(packet)) if packet.header.seq.get() == 5));
    assert!(matches!(Datagram::decode(&[0x00, 0x0b, 0x80, 0x01], &cx), Ok(Datagram::Opaque(_))));
}

#[test]
fn close_bits_make_the_reason_a_plain_number() {
    for (width, reason) in [(1, 1), (3, 6), (4, 7), (4, 15), (8, 255)] {
        // Packet 5 with an empty, unreliable bunch that closes channel 0, then both terminators.
        let bits: u128 =
            5 << 1 | 0b101 << 16 | reason << 19 | 0b11 << (19 + width + 2 + 8 + 3 + 13);
        let bytes = &bits.to_le_bytes()[..bits.ilog2() as usize / 8 + 1];
        let cx = context(&format!("4.21,close-bits={width}"), Side::Client);
        let Ok(Datagram::Packet(packet)) = Datagram::decode(bytes, &cx) else { panic!("{width}") };
        let reasons: Vec<_> = packet.bunches().map(|bunch| bunch.close).collect();
        assert_eq!(reasons, [Some(CloseReason(reason as u8))]);
        assert!(laws::datagram_bytes_survive(bytes, &cx));
    }
}
