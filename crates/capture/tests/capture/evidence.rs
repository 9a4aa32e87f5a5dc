//! Captures that lack frames, repeat them, or show a fault of the network.

use proptest::prelude::*;
use uewire_capture::explain::{Cause, EndingKind, Missing, Verdict};
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::message::{Message, Messages};
use uewire_codec::packet::Record;
use uewire_codec::primitive::{NetGuid, PlayerId};
use uewire_codec::url::TravelType;
use uewire_codec::{Context, Datagram, NetworkVersion, strategy};
use uewire_proto::{ClientConfig, ServerConfig, ServerEvent, WholeBunch};

use crate::*;

/// What really happens to a simulated login.
#[derive(Clone, Copy, Debug)]
enum Story {
    Joins,
    JoinsAndLeaves,
    NoAnswer,
    CookieRefused,
    VersionsDiffer,
    Refused,
    Stalls,
    JoinsTooEarly,
}

impl Story {
    const ALL: [Self; 8] = [
        Self::Joins,
        Self::JoinsAndLeaves,
        Self::NoAnswer,
        Self::CookieRefused,
        Self::VersionsDiffer,
        Self::Refused,
        Self::Stalls,
        Self::JoinsTooEarly,
    ];

    fn verdict(self) -> &'static str {
        match self {
            Self::Joins | Self::JoinsAndLeaves => "joined",
            Self::NoAnswer => "no_answer",
            Self::CookieRefused => "cookie_not_accepted",
            Self::VersionsDiffer => "versions_differ",
            Self::Refused => "refused",
            Self::Stalls => "stalled_loading",
            Self::JoinsTooEarly => "out_of_order",
        }
    }

    fn play(self, profile: Profile, seed: u64) -> Vec<Transit> {
        let server_version = NetworkVersion(matches!(self, Self::VersionsDiffer).into());
        let client = ClientConfig::new(profile, NetworkVersion(0));
        let mut net =
            Network::pair_with(client, ServerConfig::new(profile, server_version), seed).unwrap();
        net.conditions = Conditions::delayed(secs(0.02));
        match self {
            Self::Joins | Self::VersionsDiffer => {}
            Self::JoinsAndLeaves => {
                net.run_for(secs(2.5));
                net.clients[0].client.close();
            }
            Self::NoAnswer | Self::CookieRefused => {
                net.run_for(secs(if matches!(self, Self::NoAnswer) { 0.0 } else { 0.03 }));
                net.servers[0].server.set_accepting(false);
            }
            Self::Refused => {
                net.servers[0].answers = false;
                net.run_for(secs(0.5));
                let (id, ServerEvent::Login(_)) = *net.servers[0].events.last().unwrap() else {
                    panic!()
                };
                net.servers[0].server.refuse(id, "Full").unwrap();
            }
            Self::Stalls => net.clients[0].client.hold_completion(true),
            Self::JoinsTooEarly => {
                net.run_for(secs(0.09));
                net.clients[0].client.send_message(&Message::Join.into()).unwrap();
            }
        }
        net.run_for(secs(2.5));
        net.log.unwrap()
    }
}

/// What a capture does to one frame.
#[derive(Clone, Copy, Debug)]
enum Damage {
    None,
    Removed,
    /// Cut to this many bytes of payload.
    Cut(usize),
    Repeated,
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        12 => Just(Damage::None),
        3 => Just(Damage::Removed),
        1 => (1..60_usize).prop_map(Damage::Cut),
        1 => Just(Damage::Repeated),
    ]
}

fn damaged<'a>(
    log: impl IntoIterator<Item = &'a Transit>,
    damage: impl Fn(usize) -> Damage,
) -> Vec<u8> {
    let frames = log.into_iter().enumerate().flat_map(|(index, transit)| {
        let (copies, snap) = match damage(index) {
            Damage::None => (1, usize::MAX),
            Damage::Removed => (0, usize::MAX),
            Damage::Cut(len) => (1, 28 + len),
            Damage::Repeated => (2, usize::MAX),
        };
        vec![(transit.time, ip_packet(transit), snap); copies]
    });
    pcap_of(101, frames)
}

proptest! {
    #![proptest_config(strategy::seeded(400))]

    #[test]
    fn no_damage_to_a_capture_gives_a_verdict_that_contradicts_what_happened(
        story in proptest::sample::select(&Story::ALL[..]),
        profile in proptest::sample::select(&ERAS[..]),
        seed in 0..1000_u64,
        damages in proptest::collection::vec(damage(), 16),
        dropped_side in prop_oneof![4 => Just(None), 1 => Just(Some(Side::Client)), 1 => Just(Some(Side::Server))],
        kept in prop_oneof![3 => Just(usize::MAX), 1 => 1..20_usize],
    ) {
        let log = story.play(profile.parse().unwrap(), seed);
        prop_assert_eq!(read(pcapng(&log)).report().verdict.name(), story.verdict());

        let sent = log.iter().take(kept).filter(|transit| Some(transit.sender) != dropped_side);
        let read = read(damaged(sent, |index| damages[index % damages.len()]));
        prop_assert!(read.reports.len() <= 1);
        for report in &read.reports {
            let has_login = !report.chart.is_empty() && report.chart.iter().any(|step| step.what != "close");
            // With every response missing, retried initial packets are all that either story shows.
            let is_unanswered = matches!(story, Story::CookieRefused) && report.chart.iter().all(|step| step.what == "initial");
            let is_true = match report.verdict.name() {
                "incomplete" | "unfinished" => true,
                "mid_stream" => !has_login,
                "no_answer" if is_unanswered => true,
                name => name == story.verdict(),
            };
            prop_assert!(is_true && report.cause.is_none(), "{:#?}", report);
            prop_assert!(report.ending.as_ref().is_none_or(|it| it.kind != EndingKind::Silent), "{:#?}", report);
            prop_assert_eq!(report.from_client.resent + report.from_server.resent, 0);
        }
    }
}

fn missing(report: &Report) -> Option<(Missing, Side)> {
    match report.verdict {
        Verdict::Incomplete { missing, side, .. } => Some((missing, side)),
        _ => None,
    }
}

#[test]
fn k1_a_login_is_joined_where_acks_prove_it_and_else_incomplete() {
    for profile in ERAS {
        let log = login(profile);
        for side in [Side::Client, Side::Server] {
            let read = read(pcapng(log.iter().filter(|transit| transit.sender != side)));
            assert_eq!(missing(read.report()), Some((Missing::Direction, side)), "{profile}");
        }
        let with = |frame: usize, damage: Damage| {
            read(damaged(&log, |index| if index + 1 == frame { damage } else { Damage::None }))
        };
        // Frame 9 is Join.
        for frame in 1..9 {
            assert_eq!(
                with(frame, Damage::Removed).report().verdict,
                Verdict::Joined,
                "{profile} {frame}"
            );
            assert_eq!(
                with(frame, Damage::Cut(5)).report().verdict,
                Verdict::Joined,
                "{profile} {frame}"
            );
        }
        assert_eq!(
            missing(with(9, Damage::Removed).report()),
            Some((Missing::AckedPacket, Side::Client))
        );
        assert_eq!(
            missing(with(9, Damage::Cut(12)).report()),
            Some((Missing::CutFrames, Side::Client))
        );
    }
}

#[test]
fn a_snap_length_that_cuts_every_handshake_packet_still_shows_no_answer() {
    let log = Story::NoAnswer.play("5.7".parse().unwrap(), 1);
    assert_eq!(read(damaged(&log, |_| Damage::Cut(26))).report().verdict, Verdict::NoAnswer);
}

#[test]
fn a_packet_that_the_network_lost_does_not_excuse_a_stall() {
    for profile in ERAS {
        let mut sent = 0..;
        let mut net = network(profile).with_middlebox(move |_: &Transit| sent.next() != Some(12));
        net.clients[0].client.hold_completion(true);
        net.run_for(secs(4.0));
        let read = read(pcapng(net.transits().iter().filter(|transit| !transit.lost)));
        assert_eq!(read.report().verdict, Verdict::StalledLoading, "{profile}");
    }
}

fn cooked(packet: Vec<u8>) -> Vec<u8> {
    [&[0; 14][..], &[0x08, 0x00], &packet].concat()
}

#[test]
fn k5_frames_captured_more_than_once_are_duplicates() {
    type Rewrite = fn(&mut Transit);
    let same: Rewrite = |_| {};
    let dnat: Rewrite = |transit| transit.server = "172.17.0.2:7000".parse().unwrap();
    let snat: Rewrite = |transit| transit.client = "172.17.0.1:41000".parse().unwrap();
    for profile in ["4.21", "5.7"] {
        let log = login(profile);
        for rewrites in [&[same][..], &[same; 3], &[dnat], &[snat], &[same, dnat, dnat]] {
            let copies = log.iter().flat_map(|transit| {
                let mut copies = vec![transit.clone(); rewrites.len() + 1];
                copies[1..].iter_mut().zip(rewrites).for_each(|(copy, rewrite)| rewrite(copy));
                // A reply passes the interfaces in the other order.
                if transit.sender == Side::Server {
                    copies.reverse();
                }
                copies
            });
            let read = read(pcap_around(113, &copies.collect::<Vec<_>>(), cooked));
            let Report { from_client, from_server, verdict, chart, .. } = read.report();
            assert_eq!((verdict, read.story(), chart.len()), (&Verdict::Joined, LOGIN.into(), 10));
            assert_eq!(
                (from_client.duplicates + from_server.duplicates) as usize,
                log.len() * rewrites.len()
            );
            assert_eq!(from_client.resent + from_server.resent, 0);
        }
    }
}

#[test]
fn clients_that_send_the_same_initial_packet_at_once_stay_apart() {
    let mut log = Vec::new();
    for seed in 1..4 {
        let mut own = Story::Joins.play("4.21".parse().unwrap(), seed);
        own.iter_mut()
            .for_each(|transit| transit.client = format!("10.0.0.{seed}:5000").parse().unwrap());
        log.extend(own);
    }
    log.sort_by_key(|transit| transit.time);
    let reports = read(pcap_around(113, &log, cooked)).reports;
    assert_eq!(
        reports.iter().map(|report| report.from_client.duplicates).collect::<Vec<_>>(),
        [0; 3]
    );
}

/// The ICMP "port unreachable" that answers a datagram.
fn unreachable(transit: &Transit) -> Vec<u8> {
    let quoted = ip_packet(transit);
    let (mut packet, kind) = match quoted[0] >> 4 {
        4 => ([&quoted[..12], &quoted[16..20], &quoted[12..16]].concat(), [3, 3]),
        _ => ([&quoted[..8], &quoted[24..40], &quoted[8..24]].concat(), [1, 4]),
    };
    let header_len = packet.len();
    packet.extend([&kind[..], &[0; 6], &quoted[..header_len + 8]].concat());
    match header_len {
        20 => (packet[3], packet[9]) = (56, 1),
        _ => (packet[5], packet[6]) = (56, 58),
    }
    packet
}

#[test]
fn k6_the_networks_faults_are_causes() {
    for profile in ERAS {
        let mut log = Story::NoAnswer.play(profile.parse().unwrap(), 1);
        for (client, server) in
            [("10.0.0.1:5000", "10.0.0.2:7777"), ("[fd00::1]:5000", "[fd00::2]:7777")]
        {
            log.iter_mut().for_each(|it| {
                (it.client, it.server) = (client.parse().unwrap(), server.parse().unwrap())
            });
            let frames = log
                .iter()
                .flat_map(|it| [ip_packet(it), unreachable(it)].map(|frame| (it.time, frame, 999)));
            let file = pcap_of(101, frames);
            let read = read(&file);
            assert_eq!(
                (&read.report().verdict, read.report().cause),
                (&Verdict::NoAnswer, Some(Cause::PortClosed))
            );
            assert_eq!(
                (read.rows.len(), Reader::new(&file[..]).unwrap().count()),
                (log.len(), log.len())
            );
        }

        let mut net =
            network(profile).with_middlebox(|transit: &Transit| transit.sender == Side::Client);
        net.run_for(secs(3.5));
        let mut log = net.log.unwrap();
        assert_eq!(read(pcapng(&log)).report().cause, Some(Cause::NoReturnPath));
        for reply in log.iter_mut().filter(|transit| transit.sender == Side::Server) {
            reply.server = "127.0.0.99:7777".parse().unwrap();
        }
        let read = read(pcapng(&log));
        assert_eq!((read.report().cause, read.rows.len()), (Some(Cause::WrongSource), log.len()));
        assert!(read.report().text.contains("127.0.0.99:7777"));
    }
}

fn ending(log: &[Transit]) -> (EndingKind, Option<Side>, Option<String>) {
    let read = read(pcapng(log));
    assert_eq!(read.report().verdict, Verdict::Joined);
    let ending = read.report().ending.clone().unwrap();
    (ending.kind, ending.by, ending.reason)
}

#[test]
fn k7_an_ending_says_who_and_why() {
    let after_join = |act: &dyn Fn(&mut Network, uewire_proto::ConnectionId)| {
        let mut net = network("5.7");
        net.run_for(secs(3.0));
        let id = net.servers[0].players()[0];
        act(&mut net, id);
        net.run_for(secs(1.0));
        ending(net.transits())
    };
    let closed = |side: Side, reason: Option<&str>| {
        (EndingKind::Closed, Some(side), reason.map(String::from))
    };
    assert_eq!(after_join(&|_, _| {}), (EndingKind::Open, None, None));
    assert_eq!(after_join(&|net, _| net.clients[0].client.close()), closed(Side::Client, None));
    let kick = after_join(&|net, id| net.servers[0].server.refuse(id, "Kicked").unwrap());
    assert_eq!(kick, closed(Side::Server, Some("Kicked")));
    let overflow = after_join(&|net, id| {
        let message = Message::CloseReason { reason: "ReliableBufferOverflow".into() };
        net.servers[0].server.send_message(id, &message.into()).unwrap();
        net.servers[0].server.close(id).unwrap();
    });
    assert_eq!(overflow, closed(Side::Server, Some("ReliableBufferOverflow")));
    let failure = after_join(&|net, id| {
        net.clients[0]
            .client
            .send_message(&Message::ActorChannelFailure { channel: 2 }.into())
            .unwrap();
        net.run_for(secs(0.1));
        _ = net.servers[0].server.close(id);
    });
    assert_eq!(failure, closed(Side::Server, Some("ActorChannelFailure on channel 2")));

    for (profile, side) in [("4.21", Side::Server), ("5.7", Side::Server), ("5.7", Side::Client)] {
        let is_heard = move |transit: &Transit| {
            transit.sender != side || transit.time < Instant::ZERO + secs(1.0)
        };
        let mut net = network(profile).with_middlebox(is_heard);
        net.run_for(secs(8.0));
        let log: Vec<Transit> = net.transits().iter().filter(|it| !it.lost).cloned().collect();
        assert_eq!(ending(&log), (EndingKind::Silent, Some(side), None));
        // The same frames missing from the capture alone are still acked.
        let mut net = network(profile);
        net.run_for(secs(8.0));
        let log: Vec<Transit> = net.transits().iter().filter(|it| is_heard(it)).cloned().collect();
        assert_eq!(ending(&log), (EndingKind::Open, None, None));
    }
}

fn read_with_secrets(file: Vec<u8>) -> Read {
    let mut options = Options::default();
    options.show_secrets = true;
    read_with(file, options)
}

#[test]
fn the_player_is_named() {
    let profile = "5.3".parse().unwrap();
    let mut client = ClientConfig::new(profile, NetworkVersion(0));
    client.player_id = PlayerId::new("76561198000000001", &profile);
    let mut net =
        Network::pair_with(client, ServerConfig::new(profile, NetworkVersion(0)), 1).unwrap();
    net.clients[0].client.travel("127.0.0.1?Name=Zoë?Password=x", TravelType::Absolute);
    net.run_for(secs(1.0));
    let player = read_with_secrets(pcapng(net.transits())).report().player.clone().unwrap();
    assert_eq!(
        (player.name.as_deref(), player.id.as_deref()),
        (Some("Zoë"), Some("76561198000000001"))
    );
}

#[test]
fn k8_a_beacon_is_a_verdict_of_its_own() {
    for profile in ["4.21", "5.3"] {
        let mut log = login(profile);
        let profile: Profile = profile.parse().unwrap();
        let beacon_type = || "PartyBeaconClient".into();
        // They take the places of Challenge, Login, Welcome and Netspeed.
        let messages = [
            Message::BeaconWelcome,
            Message::BeaconJoin {
                beacon_type: beacon_type(),
                player_id: PlayerId::new("ab12", &profile),
            },
            Message::BeaconAssignGUID { guid: NetGuid(4) },
            Message::BeaconNetGUIDAck { beacon_type: beacon_type() },
        ];
        for (transit, message) in log[5..].iter_mut().zip(messages) {
            let cx = Context::new(profile, transit.sender);
            let Ok(Datagram::Packet(mut packet)) =
                Datagram::decode(&transit.bytes, &cx).map(Datagram::into_owned)
            else {
                panic!()
            };
            let mut list = Messages::default();
            list.list.push(message.into());
            let mut bunch = packet.bunches().next().unwrap().into_owned();
            bunch.payload = list.encode(&cx).unwrap().into();
            packet.records.to_mut().retain(|record| matches!(record, Record::Ack(_)));
            packet.records.to_mut().push(Record::Bunch(bunch));
            transit.bytes.clear();
            Datagram::Packet(packet).encode(&cx, &mut transit.bytes).unwrap();
        }
        let read = read_with_secrets(pcapng(&log));
        assert_eq!(read.report().text, "a beacon connection was made: \"PartyBeaconClient\"");
        assert_eq!(read.report().player.as_ref().unwrap().id.as_deref(), Some("ab12"));
    }
}

#[test]
fn k8_no_flow_of_a_known_server_disappears_in_silence() {
    let mut log = login("5.3");
    for (port, profile) in [(1, "4.21"), (2, "5.1"), (3, "4.26")] {
        let mut ping = login(profile)[..1].to_vec();
        // The server answers in its own layout.
        ping.push(log[1].clone());
        ping.iter_mut().for_each(|transit| transit.client.set_port(40_000 + port));
        log.extend(ping);
    }
    let mut other = log[0].clone();
    other.client.set_port(40_009);
    other.bytes = b"\xff\xff\xff\xffTSource Engine Query\0".to_vec();
    log.push(other.clone());
    let read = read(pcapng(&log));
    assert_eq!(read.reports.len(), 4);
    let ends = (other.client.min(other.server), other.client.max(other.server));
    assert_eq!(read.notices, [Notice::Unrecognized(1, ends)]);
}

#[test]
fn k14_one_compressed_packet_does_not_hide_the_clear_ones_after_it() {
    let mut net = network("4.26,handler-bits=2");
    net.run_for(secs(1.0));
    let id = net.servers[0].players()[0];
    for len in [30, 70, 300, 41, 19, 120] {
        let payload = uewire_codec::bits::BitBuf::from_vec(vec![0x5a; len]);
        let bunch = WholeBunch::opening(ChannelIndex(len as u32), ChannelKind::Actor, payload);
        net.servers[0].server.send(id, &bunch).unwrap();
        net.run_for(secs(0.1));
    }
    let mut log = net.log.unwrap();
    // The second handler flag follows the handshake flag and the first.
    log[5].bytes[0] |= 0b100;
    log[10].bytes[0] |= 0b100;
    assert_eq!(read(pcapng(&log)).report().verdict, Verdict::Joined);
    let read = read(pcapng(&log[10..]));
    assert_eq!((&read.report().verdict, read.report().actors_opened), (&Verdict::MidStream, 6));
}
