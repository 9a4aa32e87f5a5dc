//! The sizes that the codec offers, against the bits that it writes.

use proptest::prelude::*;
use uewire_codec::bits::{self, BitBuf, Cursor};
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason, Partial};
use uewire_codec::packet::{AckHistory, Feedback, FrameTime, Packet, PacketHeader, PacketInfo};
use uewire_codec::primitive::Name;
use uewire_codec::profile::PacketFormat;
use uewire_codec::*;

/// The bits of a datagram up to and with its last terminator, less its framing.
fn written_bits(datagram: &Datagram<'_>, cx: &Context) -> usize {
    let bytes = laws::datagram_survives(datagram, cx);
    let (_, inner) = Framing::split(&bytes, cx).unwrap();
    Cursor::new(inner).strip_terminator().unwrap().0.len() + 1
}

proptest! {
    #![proptest_config(strategy::seeded(500))]

    #[test]
    fn a_handshake_packet_has_its_stated_size(
        (cx, packet) in strategy::in_context(strategy::profile(), generate::handshake),
    ) {
        let fields = size::handshake_bits(&packet.step, packet.header.as_ref(), &cx.profile);
        let expected = fields + packet.padding.len();
        prop_assert_eq!(written_bits(&Datagram::Handshake(packet), &cx), expected);
    }

    #[test]
    fn the_largest_headers_have_their_stated_sizes(
        profile in strategy::from_generator(generate::clear_profile),
    ) {
        let cx = Context::new(profile, Side::Server);
        let seq = PacketSeq::default();
        let frame_time = FrameTime::Millis(1);
        let info = match profile.packet() {
            PacketFormat::P1 => None,
            PacketFormat::P2 => Some(PacketInfo::Rate { frame_time, incoming_kibps: 0 }),
            _ => Some(PacketInfo::Clock { jitter_clock: 0, frame_time }),
        };
        let feedback = info.map(|info| Feedback::new(seq, AckHistory::new(&[0; 8]).unwrap(), info));
        let ids = profile.handshake().has_ids().then(Ids::default);
        let packet = Packet::from_parts(ids, PacketHeader::new(seq, feedback), []);
        let overhead = written_bits(&Datagram::Packet(packet), &cx);
        prop_assert_eq!(overhead, size::max_packet_overhead_bits(&profile));

        // A bounded number is longest at 0, and a packed one at its highest.
        let channel = if profile.has_packed_channel_index() { u32::MAX } else { 0 };
        let mut bunch = Bunch::new(ChannelIndex(channel), BitBuf::new());
        bunch.close = Some(CloseReason(0));
        bunch.reliable = Some(ChannelSeq::wrapping(0, &profile));
        bunch.partial = Some(Partial::default());
        bunch.kind = Some(match profile.has_channel_names() {
            true => ChannelKind::Name(Name::Hardcoded(u32::MAX)),
            false => ChannelKind::Actor,
        });
        let mut header = BitBuf::repeat(false, profile.packet().has_inline_acks().into());
        bits::extend(&mut header, |out| bunch.write_header(0, out, &cx)).unwrap();
        prop_assert_eq!(header.len(), size::max_bunch_header_bits(&profile));
    }
}
