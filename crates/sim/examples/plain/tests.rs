//! The first three tests are all that an implementer needs. The others show that the checks notice.

use uewire_proto::codec::Side;
use uewire_sim::conformance::{Reports, Suite};
use uewire_sim::scenario::{Focus, Scenario};

use crate::endpoints::{Fault, PlainClient, PlainServer, Settings, VERSION};
use crate::late::{Late, Lateness};

const ERAS: [&str; 6] = ["4.15", "4.21", "4.22", "4.26", "5.1", "5.7"];

fn check(side: Side, era: &str, fault: Option<Fault>) -> Reports {
    check_late(side, era, fault, Lateness::Nothing)
}

fn check_late(side: Side, era: &str, fault: Option<Fault>, lateness: Lateness) -> Reports {
    let settings = Settings { profile: era.parse().unwrap(), fault };
    let suite = Suite::new(settings.profile, VERSION);
    match side {
        Side::Server => suite
            .check_server(|| Late::new(PlainServer::new(settings, &[7; 64]), settings, lateness)),
        Side::Client => suite.check_client(|server| {
            Late::new(PlainClient::new(settings, server), settings, lateness)
        }),
    }
}

#[test]
fn the_server_keeps_every_must() {
    ERAS.iter().for_each(|era| check(Side::Server, era, None).assert_musts());
}

#[test]
fn the_client_keeps_every_must() {
    ERAS.iter().for_each(|era| check(Side::Client, era, None).assert_musts());
}

#[test]
fn both_withstand_the_adversary() {
    (0..300_u32).for_each(|seed| crate::fuzz::check(&seed.to_le_bytes()));
}

#[test]
fn the_adversary_finds_faults_and_tells_them_in_a_few_steps() {
    for (fault, focus, rule) in [
        (Fault::NoCookieCheck, Focus::Listener, "H4"),
        (Fault::CookieIgnoresPort, Focus::Listener, "H4"),
        (Fault::CookieNeverExpires, Focus::Listener, "H4"),
        (Fault::ChallengesTwice, Focus::Listener, "H28"),
        (Fault::ConnectsOnData, Focus::Listener, "H5"),
        (Fault::JoinWithoutLogin, Focus::Server, "S2"),
        (Fault::AcksEverything, Focus::Channel, "L13"),
        (Fault::JoinBeforeWelcome, Focus::Client, "K8"),
    ] {
        let settings = Settings { profile: "5.3".parse().unwrap(), fault: Some(fault) };
        let suite = Suite::new(settings.profile, VERSION);
        let attack = |scenario: &Scenario| match focus {
            Focus::Client => suite.attack_client(scenario, |at| PlainClient::new(settings, at)),
            _ => suite.attack_server(scenario, || PlainServer::new(settings, &[7; 64])),
        };
        let mut scenarios =
            (0..20_000_u32).map(|seed| Scenario::from_bytes(&seed.to_le_bytes(), focus));
        let breach = scenarios.find_map(|scenario| attack(&scenario).err());
        let breach = breach.unwrap_or_else(|| panic!("{fault:?} was not found"));
        println!("{fault:?}, {} scenarios left: {breach}", scenarios.len());
        assert!(breach.failure.rule == rule && breach.scenario.steps.len() <= 6, "{breach}");
        let saved: Scenario = breach.scenario.to_string().parse().unwrap();
        assert_eq!(attack(&saved).unwrap_err().failure.what, breach.failure.what);
    }
}

/// Each fault, the case that it fails, and the rules that are then blamed: the case's, and any
/// that the fault breaks as well.
type Row = (Fault, &'static str, &'static str);

const SERVER_FAULTS: &[Row] = &[
    (Fault::NoCookieCheck, "cookie_altered", "H4"),
    (Fault::CookieIgnoresPort, "cookie_from_another_port", "H4"),
    (Fault::CookieIgnoresHost, "cookie_from_another_host", "H4"),
    (Fault::CookieIgnoresTimestamp, "cookie_restamped", "H4"),
    (Fault::CookieNeverExpires, "cookie_expired", "H4"),
    (Fault::BlankSecret, "cookie_with_blank_secret", "H4"),
    (Fault::RotationKillsCookies, "cookie_after_rotation", "H26"),
    (Fault::ChallengesTwice, "amplification", "H28"),
    (Fault::AnswersShortInitial, "amplification_by_short_initial", "H28"),
    (Fault::AckNotRepeated, "ack_lost", "H27"),
    (Fault::InitialResetsConnection, "initial_on_connection", "H27"),
    (Fault::ConnectsOnData, "data_without_handshake", "H5"),
    (Fault::RestartTrustsAnyone, "restart_with_wrong_original", "H29"),
    (Fault::IgnoresVersion, "version_mismatch", "S1"),
    (Fault::LoginWithoutHello, "login_before_hello", "S2"),
    (Fault::JoinWithoutLogin, "join_before_login", "S2"),
    (Fault::SecondJoinSpawns, "second_join", "S6"),
    (Fault::PanicsOnEmptyDatagram, "garbage_from_stranger", "E11"),
    (Fault::NoRetransmission, "reply_lost", "R4"),
    (Fault::SendsUnreliably, "challenge_lost", "R4"),
];

const CLIENT_FAULTS: &[Row] = &[
    (Fault::NoHandshakeRetry, "initial_lost", "H19"),
    (Fault::HelloBeforeAck, "silent_until_ack", "H1 H20 H21"),
    (Fault::NumbersFromChallenge, "first_numbers_from_ack", "H21"),
    (Fault::JoinBeforeWelcome, "join_waits", "K8"),
    (Fault::IgnoresFailure, "failure_ends", "K5"),
    (Fault::NoRetransmission, "reply_lost", "R4 R12"),
];

const LINK_FAULTS: &[Row] = &[
    // Which case is the first to meet it depends on the cookies.
    (Fault::PacketsStartAtZero, "any", "H21"),
    (Fault::BunchesStartAtOne, "hello", "R1"),
    (Fault::IgnoresAcks, "ack_settles", "L3"),
    (Fault::DeliversDuplicates, "bunch_duplicate", "R2"),
    (Fault::DeliversAcrossGaps, "bunch_ahead_of_gap", "R2"),
    (Fault::ForgetsHeldBunches, "gap_filled", "R2"),
    (Fault::TakesOldPackets, "packet_overtaken", "L1"),
    (Fault::PacketNumbersDoNotWrap, "packet_number_wraps", "L1"),
    (Fault::BunchNumbersDoNotWrap, "bunch_number_wraps", "R1"),
    (Fault::AcksEverything, "gap_not_acked", "L13"),
    (Fault::NoReassembly, "fragments", "R8"),
    (Fault::ReadsOneMessage, "messages_in_one_bunch", "S15"),
    (Fault::IgnoresChannelIndex, "message_on_other_channel", "R10 R1"),
    (Fault::NoKeepAlive, "keep_alive", "L14"),
    (Fault::IgnoresClose, "close", "E9"),
];

fn assert_found(side: Side, era: &str, rows: &[Row], lateness: Lateness) {
    let sound = check_late(side, era, None, lateness);
    sound.assert_musts();
    let mut wrong = Vec::new();
    for &(fault, case, rules) in rows {
        let faulty = check_late(side, era, Some(fault), lateness);
        let pairs = faulty.0.iter().zip(&sound.0);
        let news = pairs.filter(|(faulty, sound)| faulty.has_failed() && !sound.has_failed());
        let failed: Vec<_> = news.map(|(report, _)| (report.case.name, report.rule.id)).collect();
        let rules: Vec<_> = rules.split(' ').collect();
        let is_named =
            failed.iter().any(|&(name, rule)| (name == case || case == "any") && rule == rules[0]);
        if !is_named || failed.iter().any(|(_, rule)| !rules.contains(rule)) {
            wrong.push(format!("{fault:?} in a {side} of {era} failed {failed:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_fault_of_the_server_fails_its_case_and_no_other_rule() {
    assert_found(Side::Server, "5.7", &[SERVER_FAULTS, LINK_FAULTS].concat(), Lateness::Nothing);
}

#[test]
fn each_fault_of_the_client_fails_its_case_and_no_other_rule() {
    assert_found(Side::Client, "5.7", &[CLIENT_FAULTS, LINK_FAULTS].concat(), Lateness::Nothing);
}

#[test]
fn faults_of_the_link_are_found_with_inline_acks_too() {
    assert_found(Side::Server, "4.21", LINK_FAULTS, Lateness::Nothing);
}

#[test]
fn each_fault_of_the_server_is_found_when_all_that_it_sends_is_a_second_late() {
    assert_found(Side::Server, "5.7", &[SERVER_FAULTS, LINK_FAULTS].concat(), Lateness::Everything);
}

#[test]
fn each_fault_of_the_client_is_found_when_all_that_it_sends_is_a_second_late() {
    assert_found(Side::Client, "5.7", &[CLIENT_FAULTS, LINK_FAULTS].concat(), Lateness::Everything);
}

#[test]
fn a_welcome_that_is_a_second_late_is_not_taken_for_none() {
    let rows = [
        (Fault::NoReassembly, "fragment_without_start", "R8"),
        (Fault::DeliversAcrossGaps, "bunch_ahead_of_gap", "R2"),
    ];
    assert_found(Side::Server, "5.3", &rows, Lateness::Welcome);
}
