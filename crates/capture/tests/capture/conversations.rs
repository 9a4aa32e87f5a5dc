use uewire_codec::url::TravelType;

use crate::*;

#[test]
fn conversations_are_told_apart_among_other_traffic() {
    let mut log = Vec::new();
    // The last server has the higher port, and is found by what it says.
    for (profile, client, server) in
        [("4.21", 40_000, 7777), ("5.7", 40_001, 9000), ("4.26", 1000, 60_000)]
    {
        log.extend(login(profile).into_iter().map(|mut transit| {
            transit.client.set_port(client);
            transit.server.set_port(server);
            transit
        }));
    }
    let mut other = log[0].clone();
    (other.bytes, other.server) = (b"not Unreal".to_vec(), "127.0.0.1:53".parse().unwrap());
    log.insert(0, other);
    log.sort_by_key(|transit| transit.time);
    let (file, mut options) = (pcapng(&log), Options::default());

    let all = read(&file);
    let ports: Vec<_> = all
        .reports
        .iter()
        .map(|report| {
            (report.conversation.0, report.client.unwrap().port(), report.server.unwrap().port())
        })
        .collect();
    assert_eq!(ports, [(1, 40_000, 7777), (2, 40_001, 9000), (3, 1000, 60_000)]);
    assert!(all.rows.iter().zip(1..).all(|(row, n)| row["n"] == n && row["frame"] == n + 1));
    assert_eq!((all.rows.len(), &all.rows[3]["time"]), (log.len() - 1, &0.02.into()));

    options.conversation = Some(ConversationId(2));
    assert_eq!(read_with(&file, options).reports, all.reports[1..2]);
    (options.conversation, options.port) = (None, Some(60_000));
    assert_eq!(read_with(&file, options).story(), LOGIN);
}

#[test]
fn a_restart_from_a_new_address_stays_one_conversation() {
    // Soon after the handshake the client ignores restart requests for longer than a window lasts.
    for (profile, after) in [("4.22", 11.0), ("5.7", 11.0), ("5.7", 0.3)] {
        let mut net = network(profile);
        net.run_for(secs(after));
        net.move_client(0, "127.0.0.5:6".parse().unwrap());
        net.run_for(secs(12.0));
        let read = read(pcapng(net.transits()));
        assert_eq!(
            (read.rows.len(), read.reports.len(), read.reports[0].client.unwrap().port()),
            (net.transits().len(), 1, 6)
        );
        assert_eq!(read.reports[0].verdict, explain::Verdict::Joined);
    }
}

#[test]
fn a_port_that_carried_something_else_can_still_begin_a_login() {
    let log = login("4.21");
    let mut other = log[0].clone();
    other.bytes = b"not Unreal".to_vec();
    assert_eq!(read(pcapng(std::iter::repeat_n(&other, 500).chain(&log))).story(), LOGIN);
}

#[test]
fn messages_stranded_behind_a_missed_bunch_are_named() {
    let mut net = network("4.21");
    net.clients[0].client.travel("127.0.0.1", TravelType::Absolute);
    net.run_for(secs(0.3));
    let from_client: Vec<_> = net
        .transits()
        .iter()
        .filter(|transit| transit.sender == uewire_codec::Side::Client)
        .collect();
    let read = read(transcript([2, 4].map(|index| from_client[index])));
    assert_eq!(
        (read.story(), read.notices),
        ("Hello".into(), vec![Notice::Stranded(ConversationId(1), vec!["Netspeed", "Join"])])
    );
}

#[test]
fn too_many_live_conversations_end_the_quietest() {
    let initial = login("4.21").remove(0);
    let log: Vec<_> = (0..17_000)
        .map(|port| {
            let mut transit = initial.clone();
            transit.client.set_port(20_000 + port);
            transit
        })
        .collect();
    let read = read_as(pcapng(&log), Profile::default());
    assert_eq!(
        (read.rows.len(), read.reports.len(), read.notices),
        (17_000, 17_000, vec![Notice::Evicted(4097)])
    );
}
