//! The wire monitor: silent on sound traffic, however badly captured, and right about edited traffic.

use uewire_proto::codec::handshake::Step;
use uewire_sim::monitor::{Coverage, Finding, Monitor};

use crate::*;

fn findings(profile: Profile, side: Side, coverage: Coverage, log: &[Transit]) -> Vec<Finding> {
    let mut monitor = Monitor::new(profile, side, coverage);
    for transit in log {
        monitor.handle_datagram(transit.time, transit.sender, transit.client, &transit.bytes);
    }
    monitor.findings().to_vec()
}

fn rules(profile: Profile, side: Side, log: &[Transit]) -> Vec<&'static str> {
    findings(profile, side, Coverage::Complete, log).iter().map(|found| found.rule.id).collect()
}

fn login(profile: Profile) -> Vec<Transit> {
    let (mut net, _) = joined(profile);
    net.run_for(secs(1.0));
    net.transits().to_vec()
}

/// The login, with each datagram of one side changed.
fn edited(profile: Profile, side: Side, mut edit: impl FnMut(&mut Datagram<'_>)) -> Vec<Transit> {
    let cx = Context::new(profile, side);
    let mut log = login(profile);
    for transit in log.iter_mut().filter(|transit| transit.sender == side) {
        let mut datagram = Datagram::decode(&transit.bytes, &cx).unwrap().into_owned();
        edit(&mut datagram);
        transit.bytes.clear();
        datagram.encode(&cx, &mut transit.bytes).unwrap();
    }
    log
}

#[test]
fn a_lossy_login_breaks_no_rule_even_if_the_capture_misses_repeats_and_swaps_datagrams() {
    for (seed, profile) in eras().enumerate() {
        let mut net = pair(profile);
        net.conditions = Conditions::lossy(0.3);
        join(&mut net);
        net.run_for(secs(3.0));
        let mut rng = InsecureRng::new(seed as u64);
        for side in [Side::Server, Side::Client] {
            assert_eq!(findings(profile, side, Coverage::Complete, net.transits()), []);
            for _ in 0..20 {
                let copies = |transit: &Transit| vec![transit.clone(); rng.next_u64() as usize % 3];
                let mut log: Vec<_> = net.transits().iter().flat_map(copies).collect();
                let place = 1 + rng.next_u64() as usize % (log.len() - 1);
                log.swap(place - 1, place);
                assert_eq!(findings(profile, side, Coverage::Partial, &log), []);
            }
        }
    }
}

#[test]
fn an_ack_of_a_cookie_that_was_never_issued_is_shown_with_its_response() {
    let profile = profile("4.26");
    let log = edited(profile, Side::Client, |datagram| {
        if let Datagram::Handshake(Handshake { step: Step::Response(ticket), .. }) = datagram {
            ticket.cookie.0[9] ^= 1;
        }
    });
    let found = findings(profile, Side::Server, Coverage::Complete, &log);
    assert_eq!((found[0].rule.id, &found[0].datagrams[..]), ("H4", &[3, 4][..]));
    assert_eq!(rules(profile, Side::Client, &log), ["H1"]);
    // A capture may have missed the challenge that had this cookie.
    assert_eq!(findings(profile, Side::Server, Coverage::Partial, &log), []);
}

#[test]
fn each_edit_of_a_servers_packets_breaks_its_rule() {
    type Edit = fn(&mut Packet<'_>);
    fn bunches(packet: &mut Packet<'_>, edit: impl Fn(&mut Bunch<'_>)) {
        for record in packet.records.to_mut() {
            if let Record::Bunch(bunch) = record {
                edit(bunch);
            }
        }
    }
    let edits: [(&str, Edit); 6] = [
        ("H21", |packet| packet.header.seq = packet.header.seq.offset(5000)),
        ("H22", |packet| {
            packet.ids = packet.ids.map(|ids| codec::Ids::wrapping(0, ids.client() + 1))
        }),
        ("L13", |packet| {
            packet.header.feedback.iter_mut().for_each(|f| f.acked = f.acked.offset(3))
        }),
        ("R1", |packet| {
            bunches(packet, |bunch| bunch.reliable = bunch.reliable.map(|n| n.offset(1)))
        }),
        ("R10", |packet| bunches(packet, |bunch| bunch.kind = Some(ChannelKind::Voice))),
        ("L9", |packet| {
            let bulk = Record::Bunch(Bunch::new(ACTOR, BitBuf::repeat(true, 5000)));
            packet.records.to_mut().extend([bulk.clone(), bulk]);
        }),
    ];
    for (rule, edit) in edits {
        let log = edited(profile("5.3"), Side::Server, |datagram| {
            if let Datagram::Packet(packet) = datagram {
                edit(packet);
            }
        });
        assert_eq!(rules(profile("5.3"), Side::Server, &log), [rule]);
    }
}

#[test]
fn two_payloads_under_one_number_are_found_in_a_capture_too() {
    let profile = profile("4.21");
    let mut first = None;
    let log = edited(profile, Side::Server, |datagram| {
        let Datagram::Packet(packet) = datagram else { return };
        for record in packet.records.to_mut() {
            if let Record::Bunch(bunch) = record {
                bunch.reliable = *first.get_or_insert(bunch.reliable);
            }
        }
    });
    let found = findings(profile, Side::Server, Coverage::Partial, &log);
    assert_eq!(found.iter().map(|found| found.rule.id).collect::<Vec<_>>(), ["R4"]);
}
