//! Scenario files: each version of the format, as people save them, and what a failure reports.

use std::time::Duration;

use uewire_proto::{ClientConfig, Pacing, ServerConfig, Unprotected};
use uewire_sim::scenario::{Scenario, Setup};
use uewire_verify::Run;

fn parsed(text: &str) -> Scenario {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

fn story(text: &str) -> String {
    parsed(text).narrate().unwrap_or_else(|failure| panic!("{failure}")).story.join("\n")
}

/// The right column is worked out from the lists that the numbers of version 1 pick from.
#[test]
fn each_step_of_version_1_keeps_its_meaning() {
    for (old, new) in [
        (r#"{"deliver":3}"#, r#"{"step":"deliver","datagram":3}"#),
        (r#"{"repeat":200}"#, r#"{"step":"duplicate","earlier_datagram":200}"#),
        (r#"{"corrupt":[1,77]}"#, r#"{"step":"corrupt","datagram":1,"bit":77}"#),
        (r#"{"hold":[1,true,false]}"#, r#"{"step":"hold","client":1,"load":true}"#),
        (
            r#"{"call":[["client",2],"close"]}"#,
            r#"{"step":"call","by":"client","client":2,"call":"close"}"#,
        ),
        (r#"{"move":[1,9]}"#, r#"{"step":"move","client":1,"to":"mapped"}"#),
        (r#"{"travel":[0,17]}"#, r#"{"step":"travel","url":"Next","how":"seamless"}"#),
        (
            r#"{"send":[["server",0],{"channel":202,"flags":6,"size":62},0]}"#,
            r#"{"step":"send","bunch":{"channel":3,"close":true,"content":{"bits":24001}},"tracked":true}"#,
        ),
        (
            r#"{"forge":[["server",0],{"channel":7,"flags":2,"size":23},40,1,0]}"#,
            r#"{"step":"forge_packet","skip_packets":40,"skip_bunches":1,"bunch":{"channel":0,"kind":"control",
                "content":{"message":{"type":"Netspeed","number":5000}}}}"#,
        ),
        (
            r#"{"greet":[["server",1],5,2,3]}"#,
            r#"{"step":"forge_handshake","client":1,"packet":"restart_response","cookie_age":2,"flaw":"altered_cookie"}"#,
        ),
    ] {
        let saved = parsed(&format!("uewire-scenario 1\n{{}}\n{old}"));
        let meant = parsed(&format!("uewire-scenario 2\n{{}}\n{}", new.replace('\n', "")));
        assert_eq!(saved, meant, "{old}");
        assert_eq!(parsed(&saved.to_string()), saved, "{old}");
        let quoted = format!("uewire-scenario 2\n{{}}\n{{\"step\":\"version1\",\"is\":{old}}}");
        assert_eq!(parsed(&quoted), meant, "{old}");
    }
}

#[test]
fn a_file_of_version_3_with_no_switch_runs_the_defaults() {
    let setup = parsed("uewire-scenario 3\n{}").setup;
    assert_eq!(setup.server_config(), ServerConfig::new(setup.profile, Setup::BUILD));
    assert_eq!(setup.client_config(0), ClientConfig::new(setup.profile, Setup::BUILD));
}

#[test]
fn an_older_file_has_just_the_protections_that_it_names() {
    let names = ["reorder", "evict", "drop_unauthenticated", "pacing", "default_timers"];
    for (version, chosen) in (0..32).flat_map(|chosen| [(1, chosen), (2, chosen)]) {
        let is_named = [0, 1, 2, 3, 4].map(|bit| chosen >> bit & 1 == 1);
        let named = Vec::from_iter(names.iter().zip(is_named).filter(|it| it.1).map(|it| it.0));
        let saved = parsed(&format!("uewire-scenario {version}\n{{\"switches\":{named:?}}}"));
        assert_eq!(parsed(&saved.to_string()), saved);

        let server = saved.setup.server_config();
        for config in [&server.common, &saved.setup.client_config(0).common] {
            let Unprotected { no_reorder_buffer, no_eviction, close_on_forged_packet, .. } =
                config.unprotected;
            let is_paced = config.pacing == Pacing::Netspeed;
            let has_real_timers = config.timers.silence == Duration::from_secs(60);
            let is_on = [
                !no_reorder_buffer,
                !no_eviction,
                !close_on_forged_packet,
                is_paced,
                has_real_timers,
            ];
            assert_eq!(is_on, is_named, "{named:?}");
            assert_eq!(config.limits.login_bytes, usize::MAX);
            assert!(config.timers.unreliable_life > Duration::from_secs(86_400));
            assert!(config.unprotected.allow_cleartext);
            assert_eq!(config.timers.linger, Duration::from_secs(2));
        }
        assert!(server.accept_encryption);
        assert_eq!(server.pending_logins, if is_named[1] { 1 } else { 4096 });
    }
}

#[test]
fn the_same_steps_lose_an_overtaken_packet_only_in_an_older_file() {
    let steps = r#"{"profile":"5.3","start":"joined"}
        {"step":"send","bunch":{"channel":3,"open":true,"content":{"bits":8}}}
        {"step":"run","seconds":1}
        {"step":"send","bunch":{"channel":3,"unreliable":true,"content":{"bits":40}}}
        {"step":"send","bunch":{"channel":3,"unreliable":true,"content":{"bits":48}}}
        {"step":"swap"}"#;
    let arrives = |version: u8| {
        let told = story(&format!("uewire-scenario {version}\n{steps}"));
        told.lines().any(|line| line.contains("client 0: Bunch") && line.contains(" 40 bits"))
    };
    assert_eq!([arrives(2), arrives(3)], [false, true]);
}

#[test]
fn a_file_of_version_1_still_does_what_it_did() {
    let told = story(
        r#"uewire-scenario 1
        {"profile":"5.3","start":"joined"}
        {"send":[["server",0],{"channel":0,"flags":0,"size":3},0]}
        {"drop":0}
        {"run":5}
        {"forge":[["server",0],{"channel":7,"flags":2,"size":23},0,0,0]}"#,
    );
    assert!(told.contains("client 0: Bunch(channel 3, reliable, opens, 800 bits"), "{told}");
    assert!(told.contains("Netspeed(5000)"), "{told}");
}

#[test]
fn any_line_ending_and_a_byte_order_mark_give_the_same_scenario() {
    for steps in ["1\n{}\n# lost\n{\"drop\":0}\n", "2\n{}\n\n{\"step\":\"drop\"}\n"] {
        let clean = format!("uewire-scenario {steps}");
        assert_eq!(parsed(&clean).steps.len(), 1);
        for saved in
            [clean.replace('\n', "\r"), clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")]
        {
            assert_eq!(parsed(&saved), parsed(&clean), "{saved:?}");
        }
    }
}

#[test]
fn a_rejected_line_is_quoted_with_escapes() {
    let text = "uewire-scenario 2\n{}\n{\"step\":\"\u{202e}\\u001b[2J\"}";
    let error = text.parse::<Scenario>().unwrap_err();
    assert_eq!(error.line, 3);
    assert!(error.what.contains(r"\u{202e}\u{1b}[2J"), "{error}");
}

#[test]
fn the_memory_of_a_run_does_not_grow_with_its_length() {
    let peak = |runs| {
        let steps = "{\"run\":255}\n".repeat(runs);
        let scenario = parsed(&format!("uewire-scenario 1\n{{\"start\":\"joined\"}}\n{steps}"));
        allocation_counter::measure(|| assert!(scenario.narrate().unwrap().joined)).bytes_max
    };
    // The story is full after 40 such steps.
    let (short, long) = (peak(50), peak(150));
    assert!(long < short + short / 10, "{short} bytes, then {long}");
}

#[test]
fn a_failure_is_minimised_and_names_its_rule() {
    let steps = "{\"step\":\"run\",\"seconds\":1}\n".repeat(40);
    let setup = r#"{"profile":"5.3,payload=opaque","other_clients":2,"switches":["token"]}"#;
    let (smallest, failure) =
        parsed(&format!("uewire-scenario 3\n{setup}\n{steps}")).minimised().unwrap();
    assert_eq!(
        (smallest.steps.len(), smallest.setup.switches.len(), smallest.setup.other_clients),
        (0, 0, 0)
    );
    assert_eq!(failure.rule, "setup");
    assert!(failure.to_string().contains("\n  actual:   with payload=opaque"), "{failure}");
    assert!(parsed("uewire-scenario 2\n{}").minimised().is_none());
}

// Rules: H16
#[test]
fn a_cookie_that_is_refused_does_not_end_the_connection_at_its_address() {
    // The server has no memory for ended cookies, so the second client's bars the older one too.
    let told = story(
        r#"uewire-scenario 2
        {"other_clients":1,"start":"joined","switches":["tight_memory"]}
        {"step":"wait","milliseconds":1000}
        {"step":"forge_handshake","packet":"initial"}
        {"step":"wait","milliseconds":1000}
        {"step":"travel","client":1,"url":"127.0.0.1"}
        {"step":"run","seconds":1}
        {"step":"call","by":"client","client":1,"call":"close"}
        {"step":"run","seconds":1}
        {"step":"forge_handshake","packet":"response","cookie_age":1}"#,
    );
    assert!(!told.contains("Replaced"), "{told}");
}
