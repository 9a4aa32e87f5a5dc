//! Scenarios that once broke a rule.

use uewire_sim::scenario::Scenario;
use uewire_verify::Run;

#[test]
fn channel_names_given_as_text_do_not_spill_a_turn_into_a_second_datagram() {
    let text = r#"uewire-scenario 2
        {"profile":"4.26,packet=p1,channel-index=bounded,max-packet=256,handler-bits=1","start":"joined","switches":["pacing"]}
        {"step":"send","from":"client","bunch":{"channel":5,"kind":"custom","unreliable":true,"open":true,"close":true,"content":{"bits":37}},"repeat":{"more_channels":275},"persist":true}"#;
    let outcome = text.parse::<Scenario>().unwrap().run();
    assert!(outcome.unwrap_or_else(|failure| panic!("{failure}")).joined);
}

#[test]
fn an_ack_does_not_go_back_when_the_peer_has_used_over_half_of_all_numbers_since_the_last() {
    // None of these packets is acked, since their bunches are skipped.
    let text = r#"uewire-scenario 2
        {"profile":"5.5","start":"joined"}
        {"step":"forge_packet","bunch":{"channel":9,"unreliable":true},"repeat":{"more":8300}}
        {"step":"run","seconds":2}"#;
    let outcome = text.parse::<Scenario>().unwrap().run();
    assert!(outcome.unwrap_or_else(|failure| panic!("{failure}")).joined);
}

#[test]
fn an_ack_does_not_go_back_when_the_first_packet_of_the_peer_leaps_over_half_of_all_numbers() {
    // The first packet is not acked, since its channel is not open, so one header covers both.
    let text = r#"uewire-scenario 2
        {"profile":"5.1","start":{"after":5}}
        {"step":"forge_packet","to":"client","bunch":{"channel":5,"unreliable":true},"skip_packets":8190,"packed":true}
        {"step":"forge_packet","to":"client","bunch":{"channel":0,"kind":"control","open":true,"close":true}}"#;
    let outcome = text.parse::<Scenario>().unwrap().run();
    assert!(!outcome.unwrap_or_else(|failure| panic!("{failure}")).joined);
}

// Rules: E14 P10
#[test]
fn a_kick_arrives_although_a_call_has_crossed_its_actors_close() {
    let text = r#"uewire-scenario 3
        {"profile":"4.22","start":"joined","switches":["players"]}
        {"step":"game","call":"spawn_public"}
        {"step":"game","call":"spawn","owned":true}
        {"step":"lossy","rounds":6,"milliseconds":30,"late":30,"seed":20}
        {"step":"game","call":"export","number":21}
        {"step":"game","call":"spawn","number":13}
        {"step":"game","call":"spawn","owned":true}
        {"step":"game","call":"named_rpc","by":"client","actor":3,"number":1}
        {"step":"game","call":"close","actor":3}
        {"step":"game","call":"kick"}"#;
    let outcome = text.parse::<Scenario>().unwrap().narrate();
    let story = outcome.unwrap_or_else(|failure| panic!("{failure}")).story;
    assert!(story.iter().any(|line| line.contains("Kicked")), "{story:#?}");
}

#[test]
fn data_may_follow_the_cookie_of_a_response_whose_ack_was_never_sent() {
    // The first connection ends, and the queue of replies has no room for the second one's ack.
    let text = r#"uewire-scenario 2
        {"profile":"4.21","other_clients":1,"start":"asking","switches":["tight_memory"]}
        {"step":"wait","milliseconds":5001}
        {"step":"deliver","datagram":0}
        {"step":"deliver","datagram":1}
        {"step":"wait","milliseconds":1000}
        {"step":"flush","more_rounds":1}
        {"step":"forge_packet","to":"server","bunch":{"channel":1,"kind":"voice","unreliable":true,"exports":true},"clear":true}
        {"step":"pause","events":true,"datagrams":true,"steps":8}
        {"step":"flush","more_rounds":3}"#;
    let outcome = text.parse::<Scenario>().unwrap().run();
    assert!(outcome.unwrap_or_else(|failure| panic!("{failure}")).joined);
}

// Rules: R18
#[test]
fn a_server_says_writable_when_expired_bunches_have_made_room() {
    let text = r#"uewire-scenario 3
        {"profile":"4.21","start":"joined","switches":["small_limits"]}
        {"step":"send","bunch":{"channel":1,"kind":"voice","unreliable":true,"open":true,"close":true,"exports":true,"content":{"bits":800}},"repeat":{"more":20},"persist":true}
        {"step":"wait","milliseconds":900}"#;
    let outcome = text.parse::<Scenario>().unwrap().run();
    let reached = outcome.unwrap_or_else(|failure| panic!("{failure}")).reached;
    assert_eq!(Vec::from_iter(reached), ["expiry", "writable"]);
}
