use uewire_proto::codec::url::TravelType::*;
use uewire_proto::travel::*;

use crate::*;

/// The client's events since the last call, in short.
fn news<M: Middlebox>(net: &mut Net<M>) -> String {
    net.run_for(secs(3.0));
    let words = net.clients[0].events.drain(..).filter_map(|event| match event {
        ClientEvent::LoadMap { url, kind, .. } => Some(format!("{kind:?}({url})")),
        ClientEvent::Connected { address, .. } => Some(format!("Connected({})", address.port())),
        ClientEvent::Closed { reason, .. } => Some(format!("Closed({reason:?})")),
        ClientEvent::TravelFailed { failure, .. } => Some(format!("Failed({failure})")),
        ClientEvent::Joined => Some("Joined".into()),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

fn playing() -> Net {
    let mut net = pair(profile("4.26"));
    net.servers[0].welcome.map = "A".into();
    net.add_server("127.0.0.1:2".parse().unwrap(), net.servers[0].clone());
    client(&mut net).travel("127.0.0.1?k", Absolute);
    assert_eq!(news(&mut net), "Connected(7777) Remote(127.0.0.1/A?k) Joined");
    net
}

fn pending_load(net: &mut Net) -> TravelId {
    net.clients[0].answers = false;
    net.run_for(secs(1.0));
    let load = net.clients[0].events.drain(..).find_map(|event| {
        if let ClientEvent::LoadMap { id, .. } = event { Some(id) } else { None }
    });
    net.clients[0].answers = true;
    load.unwrap()
}

// Rules: T1 T2
#[test]
fn the_last_request_wins_at_the_next_poll() {
    let mut net = pair(profile("4.26"));
    client(&mut net).travel("Home", Absolute);
    assert_eq!(client(&mut net).travel_state(), TravelState::Nowhere);
    assert_eq!(news(&mut net), "Local(Home)");
    client(&mut net).travel("?listen", Relative);
    assert_eq!((news(&mut net), net.transits().len()), ("Listen(Home?listen)".into(), 0));
}

// Rules: T2 T4 T9
#[test]
fn browsing_closes_the_old_connection_first() {
    let mut net = playing();
    client(&mut net).travel("127.0.0.1:2", Partial);
    assert_eq!(news(&mut net), "Closed(Local) Connected(2) Remote(127.0.0.1:2/A?k) Joined");
    assert_eq!(net.servers[0].ending(), Some(&EndReason::Peer(None)));
    client(&mut net).travel("?j", Relative);
    assert_eq!(news(&mut net), "Closed(Local) Connected(2) Remote(127.0.0.1:2/A?k?j) Joined");
    client(&mut net).travel("Home", Absolute);
    assert_eq!(
        (news(&mut net), net.servers[1].players()),
        ("Closed(Local) Local(Home)".into(), vec![])
    );
}

// Rules: T4 T8
#[test]
fn a_new_travel_cancels_the_pending_game() {
    let mut net = pair(profile("4.26"));
    let stale = pending_load(&mut net);
    client(&mut net).travel("127.0.0.1:9", Absolute);
    assert_eq!(news(&mut net), "Closed(Local)");
    client(&mut net).travel("Home", Absolute);
    pending_load(&mut net);
    assert_eq!(
        [client(&mut net).map_loaded(stale), client(&mut net).map_failed(stale, "")],
        [Err(CallError::NotAsked); 2]
    );
    assert!(!server_events(&net).contains(&ServerEvent::Joined));
}

// Rules: T3
#[test]
fn an_invalid_url_leaves_the_world_standing() {
    let mut net = playing();
    client(&mut net).travel("a.b:port", Absolute);
    assert_eq!(
        (news(&mut net), client(&mut net).travel_state()),
        ("Failed(invalid URL: \"port\" is not a port)".into(), TravelState::Playing)
    );

    let mut net = pair(profile("4.26"));
    client(&mut net).travel("localhost:7777", Absolute);
    assert!(news(&mut net).ends_with("write unreal://host:port) Fallback(/Engine/Maps/Entry)"));
}

// Rules: T5
#[test]
fn seamless_travel_keeps_the_connection() {
    let mut net = playing();
    client(&mut net).travel_seamlessly("B");
    assert_eq!(
        (news(&mut net), net.servers[0].players().len()),
        ("Seamless(127.0.0.1/B?k)".into(), 1)
    );
    client(&mut net).travel_seamlessly("127.0.0.1:2");
    assert!(news(&mut net).starts_with("Closed(Local) Connected(2)"));
}

// Rules: T6
#[test]
fn the_map_loads_once_and_join_waits_for_both_holds() {
    let mut net = pair(profile("4.26"));
    client(&mut net).hold_load(true);
    client(&mut net).hold_completion(true);
    assert_eq!(news(&mut net), "Connected(7777)");
    client(&mut net).hold_load(false);
    assert_eq!(news(&mut net), "Remote(127.0.0.1/Game/Maps/Lobby)");
    let (id, again) =
        (net.servers[0].events[0].0, Message::Welcome(net.servers[0].welcome.clone()));
    server(&mut net).send_message(id, &again.into()).unwrap();
    assert_eq!(
        (news(&mut net), story(&net, profile("4.26")).contains("Join")),
        (String::new(), false)
    );
    client(&mut net).hold_completion(false);
    assert_eq!(news(&mut net), "Joined");
}

// Rules: T7
#[test]
fn a_failure_falls_back_when_no_world_is_left() {
    let mut net = playing();
    let id = net.servers[0].players()[0];
    server(&mut net).close(id).unwrap();
    assert_eq!(
        news(&mut net),
        "Closed(Peer(None)) Failed(closed by the peer) Fallback(/Engine/Maps/Entry)"
    );

    // The default map still stands behind this pending game.
    client(&mut net).travel("127.0.0.1:9", Absolute);
    net.run_for(secs(60.0));
    assert!(
        news(&mut net).ends_with("the peer is silent)")
            && client(&mut net).travel_state() == TravelState::Local
    );

    client(&mut net).connect(Network::SERVER);
    let load = pending_load(&mut net);
    client(&mut net).map_failed(load, "missing").unwrap();
    let fallback = pending_load(&mut net);
    assert_eq!(net.servers[0].ending(), Some(&EndReason::Peer(None)));
    client(&mut net).map_failed(fallback, "missing too").unwrap();
    assert_eq!(
        (news(&mut net), client(&mut net).travel_state()),
        ("Failed(the map did not load: missing too)".into(), TravelState::Nowhere)
    );
}

// Rules: T10
#[test]
fn the_application_resolves_a_name() {
    for (address, expected) in [
        (Some(Network::SERVER), "Joined"),
        (None, "Failed(no address for \"play.example\") Fallback(/Engine/Maps/Entry)"),
    ] {
        let mut net = pair(profile("4.26"));
        client(&mut net).travel("play.example", Absolute);
        let Some(ClientEvent::Resolve { id, host, port: 7777, .. }) = client(&mut net).poll_event()
        else {
            panic!()
        };
        assert_eq!(
            (host.as_str(), client(&mut net).resolved(id, address)),
            ("play.example", Ok(()))
        );
        assert!(news(&mut net).ends_with(expected));
    }
}
