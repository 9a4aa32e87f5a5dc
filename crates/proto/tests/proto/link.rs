use uewire_proto::codec::PacketSeq;
use uewire_proto::link::{Dropped, Link};

use crate::*;

fn links(text: &str, first: u16) -> [Link; 2] {
    let (first, profile) = (PacketSeq::wrapping(first), profile(text));
    [Link::new(&profile, first, first, at(0.0)), Link::new(&profile, first, first, at(0.0))]
}

fn next(link: &mut Link, now: f64) -> Packet<'static> {
    let (header, mut acks) = (link.next_header(at(now), true), Vec::new());
    link.write_inline_acks(|ack| {
        acks.push(Record::Ack(ack));
        true
    });
    Packet::from_parts(None, header, acks)
}

/// Takes and acks a packet, and lists what it reports.
fn take(link: &mut Link, packet: &Packet<'_>, now: f64) -> Result<Vec<(u16, bool)>, Dropped> {
    let mut reports = Vec::new();
    link.handle_packet(at(now), packet, |seq, delivered| reports.push((seq.get(), delivered)))?;
    link.acknowledge(packet.header.seq, true);
    Ok(reports)
}

// Rules: L1 L3 L10 L12 L13
#[test]
fn each_packet_is_judged_once_and_in_order_across_the_wrap() {
    for text in ["4.21", "4.22", "4.26"] {
        let [mut a, mut b] = links(text, 16382);
        let sent: Vec<_> = (0..4).map(|_| next(&mut a, 0.0)).collect();
        for index in [0, 2, 3] {
            take(&mut b, &sent[index], 0.1).unwrap();
        }
        assert_eq!(
            [take(&mut b, &sent[1], 0.1), take(&mut b, &sent[3], 0.1)],
            [Err(Dropped::Stale), Err(Dropped::Stale)]
        );
        assert_eq!(
            take(&mut a, &next(&mut b, 0.1), 0.2).unwrap(),
            [(16382, true), (16383, false), (0, true), (1, true)]
        );
        assert_eq!(take(&mut a, &next(&mut b, 0.1), 0.2).unwrap(), []);
        let (ours, theirs) = (a.stats(), b.stats());
        assert_eq!(
            (ours.sent, ours.lost, ours.rtt, theirs.received, theirs.missed),
            (4, 1, Some(secs(0.2)), 3, 1)
        );

        take(&mut b, &next(&mut a, 1.0), 1.0).unwrap();
        take(&mut a, &next(&mut b, 1.0), 2.0).unwrap();
        assert_eq!(a.stats().rtt, Some(secs(0.3)));
    }
}

// Rules: L2 L15
#[test]
fn an_impossible_ack_drops_the_packet() {
    let [mut a, mut b] = links("4.26", 100);
    for acked in [98, 100] {
        let mut packet = next(&mut b, 0.0);
        packet.header.feedback.as_mut().unwrap().acked = PacketSeq::wrapping(acked);
        assert_eq!(take(&mut a, &packet, 0.0), Err(Dropped::ImpossibleAck));
    }
    let [mut a, mut b] = links("4.21", 100);
    let mut packet = next(&mut b, 0.0);
    packet
        .records
        .to_mut()
        .push(Record::Ack(codec::packet::InlineAck::new(PacketSeq::wrapping(100))));
    assert_eq!(take(&mut a, &packet, 0.0), Ok(vec![]));
}

// Rules: L4
#[test]
fn an_inline_ack_is_sent_twice() {
    let [mut a, mut b] = links("4.21", 7);
    let acks =
        |packet: Packet<'_>| packet.inline_acks().map(|ack| ack.seq.get()).collect::<Vec<_>>();
    take(&mut b, &next(&mut a, 0.0), 0.0).unwrap();
    assert_eq!(acks(next(&mut b, 0.0)), [7]);
    take(&mut b, &next(&mut a, 0.0), 0.0).unwrap();
    assert_eq!([(); 3].map(|()| acks(next(&mut b, 0.0))), [vec![7, 8], vec![8], vec![]]);
}

// Rules: L4
#[test]
fn inline_acks_that_do_not_fit_are_still_owed() {
    let [mut a, mut b] = links("4.21", 7);
    (0..3).for_each(|_| _ = take(&mut b, &next(&mut a, 0.0), 0.0).unwrap());
    let written = [2, 9, 9, 9].map(|room| {
        let mut acks = Vec::new();
        b.write_inline_acks(|ack| (acks.len() < room).then(|| acks.push(ack.seq.get())).is_some());
        (acks, b.owes_ack())
    });
    assert_eq!(
        written,
        [(vec![7, 8], true), (vec![7, 8, 9], false), (vec![9], false), (vec![], false)]
    );
}

// Rules: L11
#[test]
fn the_jitter_clock_is_blank_after_a_pause() {
    let [mut link, _] = links("4.26", 0);
    let clocks = [0.25, 0.5, 1.375, 2.375, 2.5].map(|now| {
        match next(&mut link, now).header.feedback.unwrap().info {
            codec::packet::PacketInfo::Clock { jitter_clock, .. } => jitter_clock,
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(clocks, [1023, 500, 375, 1023, 500]);
    let info = next(&mut links("4.22", 0)[0], 0.0).header.feedback.unwrap().info;
    assert!(matches!(info, codec::packet::PacketInfo::Rate { .. }));
}

// Rules: L3 L5
#[test]
fn the_history_reaches_back_to_what_the_peer_has_seen() {
    let [mut a, mut b] = links("4.26", 0);
    let words = |packet: &Packet<'_>| packet.header.feedback.unwrap().history.words().len();
    for (count, expected) in [(32, 1), (33, 2), (300, 8), (1, 1)] {
        (0..count).for_each(|_| _ = take(&mut b, &next(&mut a, 0.0), 0.0).unwrap());
        let answer = next(&mut b, 0.0);
        let delivered =
            take(&mut a, &answer, 0.0).unwrap().iter().filter(|report| report.1).count();
        assert_eq!((words(&answer), delivered), (expected, count.min(256)));
    }
}

// Rules: L6 L14
#[test]
fn an_idle_connection_sends_five_packets_a_second() {
    for profile in eras() {
        let (mut net, _) = joined(profile);
        let before = net.transits().len();
        net.run_for(secs(100.1));
        assert_eq!(net.transits().len() - before, 1000, "{profile}");
        assert_eq!(client(&mut net).info().unwrap().stats.rtt, Some(secs(0.01)));
    }
}

// Rules: L7
#[test]
fn a_burst_stays_within_the_ack_history() {
    for profile in eras() {
        let (mut net, id) = joined_unpaced(profile);
        server(&mut net).send(id, &actor(0, 0)).unwrap();
        (0..1000).for_each(|seed| {
            server(&mut net).send(id, &WholeBunch::unreliable(ACTOR, payload(600, seed))).unwrap()
        });
        let before = net.transits().len();
        net.run_for(secs(0.001));
        assert_eq!(
            net.transits().len() - before,
            254,
            "one packet, the ack of Join, is still unjudged"
        );
        net.run_for(secs(1.0));
        assert_eq!(
            (received(&net).len(), server(&mut net).info(id).unwrap().stats.lost),
            (1001, 0)
        );
    }
}

// Rules: L8
#[test]
fn a_peer_that_never_acks_is_dropped() {
    let (mut net, _) = joined(profile("4.26"));
    let mut timers = Timers::default();
    timers.keep_alive = secs(0.001);
    client(&mut net).set_timers(timers).unwrap();
    let mut net = net.with_middlebox(|transit: &Transit| transit.sender == Side::Server);
    net.run_for(secs(9.0));
    assert_eq!(net.clients[0].ending(), Some(&Violation::NoAcks.into()));
}

// Rules: L9
#[test]
fn no_datagram_exceeds_max_packet() {
    for profile in eras() {
        for (changes, reserved) in [
            ("magic=0xC0FFEE42", 0),
            ("max-packet=300,header-bits=128,handler-bits=2,bunch-bits=4", 20),
        ] {
            let profile = profile.with(changes).unwrap();
            let mut net = pair_with(profile, |client, server| {
                server.accept_encryption = true;
                (client.common.limits.reserved_bytes, server.common.limits.reserved_bytes) =
                    (reserved, reserved);
            });
            if reserved > 0 {
                (net.clients[0].key, net.servers[0].key) = (Some([1; 32]), Some([1; 32]));
                client(&mut net)
                    .travel("127.0.0.1?EncryptionToken=t", codec::url::TravelType::Absolute);
            }
            let id = join(&mut net);
            stop_pacing(&mut net, id);
            net.conditions = Conditions::lossy(0.2);
            net.conditions.delay = secs(0.1)..=secs(0.1);
            for seed in 0..40 {
                (0..300).for_each(|_| {
                    _ = client(&mut net).send(&WholeBunch::unreliable(
                        ChannelIndex::VOICE,
                        payload(profile.max_packet() / 2, 0),
                    ))
                });
                _ = server(&mut net).send(id, &nth_actor(5000, seed));
                net.run_for(secs(0.11));
            }
            let largest = net.transits().iter().map(|transit| transit.bytes.len()).max().unwrap();
            let most = profile.max_packet() - reserved;
            assert!(
                largest <= most && (reserved > 0 || largest + 2 >= most),
                "{largest} bytes under {profile}"
            );
            assert!(!received(&net).is_empty() && net.clients[0].ending().is_none());
        }
    }
}

// Rules: L10
#[test]
fn a_lost_packet_gives_no_sample_of_the_round_trip() {
    for text in ["4.21", "4.26"] {
        let [mut a, mut b] = links(text, 7);
        // The first packet is the one that is timed, and it never arrives.
        next(&mut a, 0.0);
        take(&mut b, &next(&mut a, 5.0), 5.0).unwrap();
        assert_eq!(take(&mut a, &next(&mut b, 5.0), 5.25).unwrap(), [(7, false), (8, true)]);
        assert_eq!(a.stats().rtt, None);

        take(&mut b, &next(&mut a, 6.0), 6.0).unwrap();
        take(&mut a, &next(&mut b, 6.0), 6.25).unwrap();
        assert_eq!(a.stats().rtt, Some(secs(0.25)));
    }
}
