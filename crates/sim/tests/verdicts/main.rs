//! Whether the verdicts of a conformance run can be trusted: against games that refuse players, on a
//! network that loses and duplicates, and under a key.

mod game;
mod relay;

use std::collections::HashSet;
use std::time::Duration;

use uewire_proto::codec::handshake::Step;
use uewire_proto::codec::message::{ControlMessage, Message};
use uewire_proto::codec::{Context, Datagram, NetworkVersion, Side};
use uewire_proto::transform::{Cipher, DatagramCipher, Key};
use uewire_proto::{Client, ClientConfig, InsecureRng};
use uewire_sim::conformance::{Case, Pace, Report, Reports, Session, Suite, Verdict};
use uewire_sim::{Bot, Level};

use game::{Flaw, Game, Policy};
use relay::Relay;

const VERSION: NetworkVersion = NetworkVersion(7);
const KEY: [u8; 32] = [3; 32];

fn suite(profile: &str) -> Suite {
    Suite::new(profile.parse().unwrap(), VERSION)
}

fn keyed_suite(release: &str, cipher: Cipher) -> Suite {
    let mut suite = suite(&format!("{release},handler-bits={}", cipher.layout().handler_bits()));
    suite.cipher = Some(DatagramCipher::new(cipher, &Key::new(KEY)));
    suite
}

fn is_quick(case: &Case) -> bool {
    case.pace != Pace::Slow
}

/// Runs the picked cases side by side against one server, and says whether they had to take turns.
fn check(suite: &Suite, relay: Relay, pick: impl Fn(&Case) -> bool) -> (Reports, bool) {
    let picked: Vec<&Case> = Case::all(Side::Server).filter(|case| pick(case)).collect();
    let is_needed = |case: &&Case| pick(case) || picked.iter().any(|it| it.builds_on(case));
    let mut session = Session::new(suite.clone(), Side::Server, relay);
    let Ok(()) = session.run(&Case::all(Side::Server).filter(is_needed).collect::<Vec<_>>());
    let is_serial = session.is_serial;
    (session.finish(), is_serial)
}

fn failures(reports: &Reports) -> Vec<(&'static str, &'static str)> {
    let failed = reports.0.iter().filter(|report| report.has_failed());
    failed.map(|report| (report.case.name, report.rule.id)).collect()
}

fn report<'a>(reports: &'a Reports, name: &str) -> &'a Report {
    reports.0.iter().find(|report| report.case.name == name).unwrap()
}

#[test]
fn a_server_that_refuses_every_player_at_any_step_is_inconclusive_with_its_reason() {
    for policy in [Policy::RefuseHello, Policy::RefuseLogin, Policy::RefuseJoin] {
        let suite = suite("5.3");
        let (reports, _) = check(&suite, Relay::new(Game::new(&suite, policy)), is_quick);
        let reason = reports.inconclusive().unwrap_or_else(|| panic!("{:?}", failures(&reports)));
        assert!(reason.contains("Server full"), "{policy:?}: {reason}");
        for assert in [Reports::assert_musts, Reports::assert_all] {
            assert!(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| assert(&reports)))
                    .is_err()
            );
        }
        // No Welcome proves nothing of a server that welcomes nobody.
        let is_tried = report(&reports, "fragment_without_start").has_passed();
        assert_eq!(is_tried, policy == Policy::RefuseJoin);
    }
}

#[test]
fn a_refusal_stays_readable_without_the_password_that_it_echoes() {
    let mut suite = suite("5.3");
    suite.login_url = "?Name=Ann?Password=hunter2".into();
    let relay = Relay::new(Game::new(&suite, Policy::RefusePassword));
    let (reports, _) = check(&suite, relay, is_quick);
    assert!(reports.inconclusive().unwrap().contains("Wrong password *******"));
    assert!(reports.0.iter().all(|report| !report.to_string().contains("hunter2")));
}

/// Runs every case over a path with 5% loss and 2% duplicates. `SEEDS=200` makes it more runs than 4.
fn assert_no_false_must(jitter: Duration) {
    let seeds = std::env::var("SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for (seed, release) in (0..seeds).zip(["5.7", "4.21", "4.26", "4.15"].iter().cycle()) {
        let suite = suite(release);
        let mut relay = Relay::new(Game::new(&suite, Policy::Admit)).lossy(seed, 0.05, 0.02);
        relay.jitter = jitter;
        let (reports, _) = check(&suite, relay, |_| true);
        println!("seed {seed} failed {:?}", failures(&reports));
        reports.assert_musts();
    }
}

#[test]
fn loss_and_duplicates_cause_no_false_must() {
    assert_no_false_must(Duration::ZERO);
}

#[test]
fn reordering_on_top_of_them_causes_none_either() {
    assert_no_false_must(Duration::from_millis(40));
}

#[test]
fn each_case_is_its_own_player_or_else_the_cases_take_turns() {
    let is_picked = |case: &Case| case.name.starts_with("fragment") || case.name.contains("join");
    for policy in [Policy::RefuseSecond, Policy::KickFirst] {
        for (url, takes_turns) in [("?Name=Check{n}", false), ("?Name=Ann", true)] {
            let mut suite = suite("4.26");
            suite.login_url = url.into();
            let (reports, is_serial) =
                check(&suite, Relay::new(Game::new(&suite, policy)), is_picked);
            assert_eq!(is_serial, takes_turns, "{policy:?}");
            assert!(
                reports.0.iter().all(Report::has_passed),
                "{policy:?}: {:?}",
                failures(&reports)
            );
        }
    }
}

#[test]
fn a_case_that_a_full_server_refuses_is_tried_again_alone() {
    let suite = suite("4.26");
    let relay = Relay::new(Game::new(&suite, Policy::TwoSeats));
    let (reports, _) = check(&suite, relay, |case| case.name.contains("join"));
    assert!(reports.0.iter().all(Report::has_passed), "{:?}", reports.inconclusive());
}

#[test]
fn a_welcome_that_takes_longer_than_the_patience_is_waited_for() {
    let suite = suite("5.3");
    let mut game = Game::new(&suite, Policy::Admit);
    game.welcome_delay = Duration::from_secs(5);
    check(&suite, Relay::new(game), |case| case.name.starts_with("fragment")).0.assert_all();
}

#[test]
fn a_server_fails_if_it_stops_for_good_but_not_if_it_stalls() {
    for (seconds, expected) in [(6, &[][..]), (3600, &["E11"])] {
        let suite = suite("5.3");
        let mut relay = Relay::new(Game::new(&suite, Policy::Admit));
        relay.outage = Duration::from_secs(4)..Duration::from_secs(4 + seconds);
        let (reports, _) = check(&suite, relay, is_quick);
        let rules: Vec<&str> = failures(&reports).iter().map(|(_, rule)| *rule).collect();
        assert_eq!((&rules[..], reports.inconclusive()), (expected, None));
    }
}

// Rules: X6 X7 X8
#[test]
fn our_server_passes_under_each_cipher() {
    for (release, cipher) in ["4.26", "5.7", "4.21"].into_iter().zip(Cipher::ALL) {
        let suite = keyed_suite(release, cipher);
        let (reports, _) = check(&suite, Relay::new(Game::new(&suite, Policy::Admit)), is_quick);
        reports.assert_all();
        let passed = ["no_cleartext", "forged_packet", "cleartext_refused"]
            .map(|name| report(&reports, name).has_passed());
        assert_eq!(passed, [true, cipher.is_authenticated(), true], "{cipher}");
    }
}

#[test]
fn our_client_passes_under_a_key_and_is_inconclusive_without() {
    let mut suite = keyed_suite("5.3", Cipher::Gcm);
    let profile = suite.profile;
    let new_client = |server| {
        let config = ClientConfig::new(profile, VERSION);
        let mut bot = Bot::new(Client::new(config, &mut InsecureRng::new(2)).unwrap());
        let url = format!("{server}?EncryptionToken=t");
        bot.client.travel(&url, uewire_proto::codec::url::TravelType::Absolute);
        bot.key = Some(KEY);
        bot
    };
    let reports = suite.check_client(new_client);
    reports.assert_all();
    assert!(["no_cleartext", "forged_packet"].iter().all(|it| report(&reports, it).has_passed()));
    suite.cipher = None;
    let reports = suite.check_client(new_client);
    let reason = reports.inconclusive().unwrap_or_else(|| panic!("{:?}", failures(&reports)));
    assert!(reason.contains("asks for encryption"), "{reason}");
}

#[test]
fn each_flaw_of_encryption_fails_its_case() {
    for (flaw, failure) in [
        (Flaw::SendsInClear, ("no_cleartext", "X6")),
        (Flaw::IgnoresTag, ("forged_packet", "X7")),
        (Flaw::TakesCleartext, ("cleartext_refused", "X8")),
    ] {
        for cipher in [Cipher::Gcm, Cipher::GcmBytes] {
            let suite = keyed_suite("5.7", cipher);
            let mut game = Game::new(&suite, Policy::Admit);
            game.flaw = Some(flaw);
            let (reports, _) =
                check(&suite, Relay::new(game), |case| case.rule().id.starts_with('X'));
            assert_eq!(failures(&reports), [failure], "{flaw:?} under {cipher}");
        }
    }
}

#[test]
fn a_wrong_or_missing_key_is_inconclusive_and_says_so() {
    for cipher in Cipher::ALL {
        let right = keyed_suite("5.7", cipher);
        let wrong = Some(DatagramCipher::new(cipher, &Key::new([4; 32])));
        for (given, complaint) in [(wrong, "the key or the cipher is wrong"), (None, "ncryption")] {
            let mut suite = right.clone();
            suite.cipher = given;
            let (reports, _) =
                check(&suite, Relay::new(Game::new(&right, Policy::Admit)), is_quick);
            let reason =
                reports.inconclusive().unwrap_or_else(|| panic!("{:?}", failures(&reports)));
            assert!(reason.contains(complaint), "{reason}");
        }
    }
}

#[test]
fn handshake_packets_have_the_minimum_version_and_the_counts_of_an_engines() {
    for (profile, minimum) in [("5.1", 3), ("5.2", 3), ("5.7", 3), ("5.1,handshake=v2", 2)] {
        let suite = suite(profile);
        let relay = Relay::new(Game::new(&suite, Policy::Admit));
        let (reports, _) = check(&suite, relay, |case| case.name == "handshake");
        let cx = Context::new(suite.profile, Side::Client);
        let sent = reports.0[0].exchange.iter().filter(|transit| transit.sender == Side::Client);
        let headers = sent.filter_map(|transit| match Datagram::decode(&transit.bytes, &cx) {
            Ok(Datagram::Handshake(packet)) => {
                let is_initial = matches!(packet.step, Step::Initial(_));
                packet.header.map(|header| (is_initial, header.min_version, header.send_count))
            }
            _ => None,
        });
        assert_eq!(
            headers.collect::<Vec<_>>(),
            [(true, minimum, 1), (false, minimum, 2)],
            "{profile}"
        );
    }
}

#[test]
fn a_server_of_5_5_may_have_500_reliable_bunches_in_flight() {
    let suite = suite("5.5");
    let mut game = Game::with_reliable_window(&suite, 512);
    let text = ControlMessage::new(Message::DebugText { text: "x".into() }, &suite.profile);
    game.before_welcome = vec![text; 500];
    let (reports, _) = check(&suite, Relay::new(game), |case| case.name == "reply_lost");
    reports.assert_all();
    let cx = Context::new(suite.profile, Side::Server);
    let mut numbers = HashSet::new();
    for transit in
        report(&reports, "reply_lost").exchange.iter().filter(|it| it.sender == cx.sender)
    {
        if let Ok(Datagram::Packet(packet)) = Datagram::decode(&transit.bytes, &cx) {
            numbers.extend(packet.bunches().filter_map(|bunch| bunch.reliable));
        }
    }
    assert!(numbers.len() > 500, "{}", numbers.len());
}

#[test]
fn a_client_is_welcomed_to_a_stock_map_and_one_that_cannot_load_it_is_told_of_the_option() {
    let suite = suite("5.3");
    let reports = suite.check_client(|server| {
        let config = ClientConfig::new(suite.profile, VERSION);
        let mut bot = Bot::new(Client::new(config, &mut InsecureRng::new(2)).unwrap());
        bot.client.connect(server);
        bot.answers = false;
        bot
    });
    let join = report(&reports, "join");
    let Verdict::Fail { expected, .. } = &join.verdict else { panic!("{join}") };
    assert!(expected.contains("/Engine/Maps/Entry") && expected.contains("--map"), "{join}");
    assert_eq!(reports.0.iter().filter(|report| report.breaks(Level::Must)).count(), 1);
}
