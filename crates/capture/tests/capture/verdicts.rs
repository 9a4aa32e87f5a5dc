use uewire_capture::explain::Verdict;
use uewire_codec::actor::{ActorBunch, Exports, ObjectPath, ObjectRef, Opening, Transform};
use uewire_codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::message::Message;
use uewire_codec::primitive::NetGuid;
use uewire_codec::url::TravelType;
use uewire_codec::{Context, NetworkVersion, Side};
use uewire_proto::channel::Export;
use uewire_proto::{ClientConfig, ServerConfig, ServerEvent, WholeBunch};

use crate::*;

fn report<M: Middlebox>(mut net: Network<Bot, Host, M>) -> Report {
    net.run_for(secs(5.0));
    let [report] = <[Report; 1]>::try_from(
        read(pcapng(net.transits().iter().filter(|transit| !transit.lost))).reports,
    )
    .unwrap();
    report
}

fn after<M: Middlebox>(
    mut net: Network<Bot, Host, M>,
    act: impl FnOnce(&mut Network<Bot, Host, M>),
) -> Network<Bot, Host, M> {
    act(&mut net);
    net
}

#[test]
fn joined() {
    for profile in ERAS.into_iter().chain(["4.15"]) {
        let report = report(network(profile));
        assert_eq!((report.verdict, report.frames[1] - report.frames[0]), (Verdict::Joined, 1));
        assert!((report.round_trip.unwrap() - 0.04).abs() < 1e-6);
    }
}

#[test]
fn loss_and_resends_are_counted() {
    let mut sent = 0..;
    let mut net = network("4.26").with_middlebox(move |_: &Transit| sent.next() != Some(6));
    net.run_for(secs(2.0));
    let report = read(pcapng(net.transits())).reports.remove(0);
    assert_eq!(
        (report.from_client.lost, report.from_client.resent, report.from_server.lost),
        (1, 1, 0)
    );
    assert_eq!(report.chart[7].what, "(control bunch resent)");
}

#[test]
fn no_answer() {
    for profile in ERAS {
        let report =
            report(after(network(profile), |net| net.servers[0].server.set_accepting(false)));
        assert_eq!(
            (report.verdict, report.frames, report.chart[0].count),
            (Verdict::NoAnswer, vec![1, 6], 6)
        );
    }
}

#[test]
fn the_cookie_was_never_accepted() {
    for profile in ERAS {
        let net = after(network(profile), |net| {
            net.run_for(secs(0.03));
            net.servers[0].server.set_accepting(false);
        });
        assert_eq!(report(net).verdict, Verdict::CookieNotAccepted);
    }
}

#[test]
fn versions_differ() {
    for profile in ERAS.map(|text| text.parse().unwrap()) {
        let report = report(
            Network::pair_with(
                ClientConfig::new(profile, NetworkVersion(1)),
                ServerConfig::new(profile, NetworkVersion(2)),
                1,
            )
            .unwrap(),
        );
        assert_eq!(
            (report.text.as_str(), report.frames),
            ("versions differ: the client has network version 1, the server 2", vec![5, 6])
        );
    }
}

#[test]
fn refused() {
    for profile in ERAS {
        let net = after(network(profile), |net| {
            net.servers[0].answers = false;
            net.run_for(secs(1.0));
            let (id, ServerEvent::Login(_)) = *net.servers[0].events.last().unwrap() else {
                panic!()
            };
            net.servers[0].server.refuse(id, "Full\x1b[2J").unwrap();
        });
        assert_eq!(report(net).text, r#"refused: "Full\u{1b}[2J""#);
    }
}

#[test]
fn a_message_out_of_order() {
    for profile in ERAS {
        let net = after(network(profile), |net| {
            net.run_for(secs(0.09));
            net.clients[0].client.send_message(&Message::Join.into()).unwrap();
        });
        assert_eq!(
            report(net).text,
            "a message out of order: Join came while the server was waiting for Login (rule S2 in spec/login.md)"
        );
    }
}

#[test]
fn stalled_while_loading_the_map() {
    for profile in ERAS {
        assert_eq!(
            report(after(network(profile), |net| net.clients[0].client.hold_completion(true)))
                .verdict,
            Verdict::StalledLoading
        );
    }
}

#[test]
fn encrypted_from_here_on() {
    for profile in ERAS {
        let profile = format!("{profile},handler-bits=1").parse().unwrap();
        let mut server = ServerConfig::new(profile, NetworkVersion(0));
        server.accept_encryption = true;
        let client = ClientConfig::new(profile, NetworkVersion(0));
        let report = report(after(Network::pair_with(client, server, 1).unwrap(), |net| {
            (net.clients[0].key, net.servers[0].key) = (Some([1; 32]), Some([1; 32]));
            net.clients[0].client.travel("127.0.0.1?EncryptionToken=t", TravelType::Absolute);
        }));
        assert_eq!(
            (report.verdict, report.frames, report.engine.handler_bits()),
            (Verdict::Encrypted, vec![6], 1)
        );
    }
}

#[test]
fn a_login_that_stops_says_what_was_awaited() {
    assert_eq!(
        report(after(network("4.21"), |net| net.servers[0].answers = false)).text,
        "unfinished: the capture ends before the server's Welcome"
    );
    assert_eq!(
        report(after(network("4.26"), |net| {
            net.run_for(secs(1.0));
            net.log = Some(Vec::new());
        }))
        .verdict,
        Verdict::MidStream
    );
}

#[test]
fn a_channel_keeps_its_name_for_as_long_as_it_is_open() {
    let (mut net, channel) = (network("5.7"), ChannelIndex(3));
    net.run_for(secs(1.0));
    let (id, cx) =
        (net.servers[0].players()[0], Context::new("5.7".parse().unwrap(), Side::Server));
    let object = |guid| ObjectRef { guid: NetGuid(guid), ..ObjectRef::default() };
    let path = ObjectPath { outer: object(0), name: "Default__Pawn".into(), checksum: None };
    let (mut exports, mut opening, mut start) =
        (Exports::default(), Opening::default(), ActorBunch::default());
    exports.objects =
        Some(vec![ObjectRef { guid: NetGuid(5), flags: Some(1), path: Some(Box::new(path)) }]);
    (opening.actor, opening.archetype, opening.level) =
        (object(2), Some(object(5)), Some(object(0)));
    start.opening = Some(opening);
    start.transform = Some(Transform::default());
    let mut first = WholeBunch::opening(channel, ChannelKind::Actor, start.encode(&cx).unwrap());
    first.exports = vec![Export::new(exports.encode(&cx).unwrap())];
    let nameless = WholeBunch::opening(channel, ChannelKind::Actor, Default::default());
    for bunch in [first, WholeBunch::closing(channel, CloseReason::DESTROYED), nameless] {
        net.servers[0].server.send(id, &bunch).unwrap();
        net.run_for(secs(0.1));
    }
    let read = read(pcapng(net.transits()));
    let bunches = read
        .rows
        .iter()
        .filter_map(|row| row["bunches"].as_array())
        .flatten()
        .filter(|bunch| bunch["channel"] == 3);
    assert_eq!(
        bunches.map(|bunch| bunch["name"].as_str()).collect::<Vec<_>>(),
        [Some("Pawn"), Some("Pawn"), Some("Pawn"), None]
    );
    assert_eq!(
        read.reports[0].actors.iter().map(|actor| actor.name.as_deref()).collect::<Vec<_>>(),
        [Some("Pawn"), None]
    );
}
