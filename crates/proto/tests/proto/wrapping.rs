//! A packet number comes round after 16,384 packets. Whatever remembers one must not take a later
//! packet for it.

use uewire_proto::codec::PacketSeq;
use uewire_proto::codec::bunch::Partial;
use uewire_proto::link::Link;

use crate::login::{is_join, until_asked};
use crate::raw_peer::RawPeer;
use crate::*;

const ROUND: usize = 1 << PacketSeq::BITS;

/// The peer sends `count` empty packets, and one in a thousand arrives.
fn pass(peer: &mut RawPeer, count: usize) {
    for index in 1..=count {
        let datagram = peer.datagram(&[]);
        if index % 1000 == 0 {
            peer.deliver(&datagram);
        }
    }
}

/// The acks in the server's next packet.
fn next_feedback(peer: &mut RawPeer) -> codec::packet::Feedback {
    let mut datagram = Vec::new();
    peer.server.poll_transmit(peer.now, &mut datagram).unwrap();
    let cx = Context::new(peer.profile, Side::Server);
    let Ok(Datagram::Packet(packet)) = Datagram::decode(&datagram, &cx) else { panic!() };
    packet.header.feedback.unwrap()
}

// Rules: L5
#[test]
fn an_ack_that_was_in_flight_for_a_whole_round_does_not_shorten_the_history() {
    for count in [300, ROUND / 2 + 10, ROUND, ROUND + 10, 2 * ROUND + 40] {
        let first = PacketSeq::wrapping(5);
        let mut ours = Link::new(&profile("5.3"), first, first, at(0.0));
        let mut theirs = ours.clone().next_header(at(0.0), false);
        ours.next_header(at(0.0), false);
        for index in 1..=count {
            // Only the last of the peer's packets acks ours.
            if index == count {
                theirs.feedback.as_mut().unwrap().acked = first;
            }
            ours.handle_packet(at(0.0), &Packet::from_parts(None, theirs, []), |_, _| {}).unwrap();
            ours.acknowledge(theirs.seq, false);
            theirs.seq = theirs.seq.offset(1);
        }

        let feedback = ours.next_header(at(0.0), false).feedback.unwrap();
        assert_eq!(feedback.history.words(), [u32::MAX; 8], "{count}");
    }
}

// Rules: S7
#[test]
fn a_withheld_ack_is_not_given_to_the_lost_packet_that_has_its_number() {
    let mut net = pair(profile("5.3"));
    let id = until_asked(&mut net, is_join);
    let mut peer = RawPeer::take_over(&net);
    // The last of these has the number of the packet with Join, and is lost.
    pass(&mut peer, ROUND);
    peer.send(&[]);
    peer.server.accept_join(id).unwrap();
    let voice = peer.reliable(1, BitBuf::new());
    peer.send(&[voice]);
    assert_eq!(next_feedback(&mut peer).history.words()[0], 0b11);
}

// Rules: R8
#[test]
fn unreliable_fragments_a_whole_round_apart_are_not_joined() {
    for (between, is_joined) in [(0, true), (ROUND - 1, false), (ROUND, false), (2 * ROUND, false)]
    {
        let mut peer = RawPeer::joined(profile("5.3"), |_| {});
        let [first, last] = [true, false].map(|is_first| {
            let mut fragment = Bunch::new(ChannelIndex::VOICE, payload(8, 0));
            fragment.partial = Some(Partial::new(is_first, !is_first));
            fragment
        });
        peer.send(&[first]);
        pass(&mut peer, between);
        peer.send(&[last]);
        assert_eq!(peer.events().len(), usize::from(is_joined), "{between}");
    }
}
