//! The awkward strategies find ordinary bugs in a login handler, and shrink to a readable Login.

use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};
use uewire_codec::message::{ControlMessage, Login, Message};
use uewire_codec::primitive::Encoding;
use uewire_codec::url::Url;
use uewire_codec::{laws, strategy};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    ExpectsAValueInEveryOption,
    CutsValuesAtASecondEquals,
    MatchesKeysInOneCase,
    TakesTheFirstOfRepeatedOptions,
    AcceptsAnEmptyName,
    TruncatesInsideACharacter,
    LogsControlCharacters,
    ExpectsValidUnicode,
    OverflowsThePlayerCount,
    CopiesThePasswordIntoAFixedBuffer,
}

#[derive(Debug, PartialEq)]
struct Player {
    name: String,
    password: Option<String>,
    log_line: String,
    seats: u8,
}

/// A login handler with at most one bug. An error stands for a panic.
fn admit(login: &Login, bug: Option<Bug>) -> Result<Option<Player>, &'static str> {
    let has = |this| bug == Some(this);
    if has(Bug::ExpectsValidUnicode) && login.url.encoding() == Encoding::Utf16 {
        let bytes = login.url.units();
        let units: Vec<u16> =
            bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)).collect();
        String::from_utf16(&units).or(Err("not Unicode"))?;
    }
    let url = login.url.text();
    let mut options = Vec::new();
    for option in url.split('?').skip(1) {
        let (key, value) = match option.split_once('=') {
            None if has(Bug::ExpectsAValueInEveryOption) => return Err("no value"),
            pair => pair.unwrap_or((option, "")),
        };
        let cut = has(Bug::CutsValuesAtASecondEquals).then(|| value.split('=').next()).flatten();
        options.push((key, cut.unwrap_or(value)));
    }
    if !has(Bug::TakesTheFirstOfRepeatedOptions) {
        options.reverse();
    }
    let option = |wanted: &str| {
        let is_wanted = |key: &str| match has(Bug::MatchesKeysInOneCase) {
            true => key == wanted,
            false => key.eq_ignore_ascii_case(wanted),
        };
        options.iter().find(|option| is_wanted(option.0)).map(|option| option.1)
    };

    let is_accepted = |name: &&str| has(Bug::AcceptsAnEmptyName) || !name.trim().is_empty();
    let Some(name) = option("Name").filter(is_accepted) else { return Ok(None) };
    let mut end = name.len().min(32);
    while !has(Bug::TruncatesInsideACharacter) && !name.is_char_boundary(end) {
        end -= 1;
    }
    let name = name.get(..end).ok_or("not a character boundary")?;
    let password = option("Password");
    if has(Bug::CopiesThePasswordIntoAFixedBuffer) && password.is_some_and(|it| it.len() > 64) {
        return Err("past the buffer");
    }
    let guests: u8 = option("SplitscreenCount").and_then(|it| it.parse().ok()).unwrap_or(0);
    let seats = match has(Bug::OverflowsThePlayerCount) {
        true => guests.checked_add(1).ok_or("overflow")?,
        false => guests.saturating_add(1),
    };
    let log_line = name.replace(|c: char| c.is_control() && !has(Bug::LogsControlCharacters), " ");
    Ok(Some(Player { name: name.into(), password: password.map(String::from), log_line, seats }))
}

#[test]
fn ten_ordinary_bugs_in_a_login_handler_are_found_and_shrunk() {
    let bugs = [
        Bug::ExpectsAValueInEveryOption,
        Bug::CutsValuesAtASecondEquals,
        Bug::MatchesKeysInOneCase,
        Bug::TakesTheFirstOfRepeatedOptions,
        Bug::AcceptsAnEmptyName,
        Bug::TruncatesInsideACharacter,
        Bug::LogsControlCharacters,
        Bug::ExpectsValidUnicode,
        Bug::OverflowsThePlayerCount,
        Bug::CopiesThePasswordIntoAFixedBuffer,
    ];
    for bug in bugs {
        let logins = strategy::awkward_login(Just("5.3".parse().unwrap()));
        // 256 cases are proptest's default.
        let outcome = TestRunner::new(strategy::seeded(256)).run(&logins, |(_, login)| {
            prop_assert!(admit(&login, Some(bug)) == admit(&login, None));
            Ok(())
        });
        let Err(TestError::Fail(_, (_, login))) = outcome else { panic!("{bug:?} was missed") };
        println!("{bug:?}: {:?}", login.url);
        let url = login.url.text();
        assert!(url.chars().count() < 90 && url.matches('?').count() <= 3, "{bug:?}: {url:?}");
        assert_eq!(login.player_id.text(), "");
    }
}

#[test]
fn some_awkward_logins_have_more_options_than_a_url_takes() {
    let logins = strategy::awkward_login(Just("5.3".parse().unwrap()));
    let config = ProptestConfig { max_shrink_iters: 0, ..strategy::seeded(256) };
    let outcome = TestRunner::new(config).run(&logins, |(_, login)| {
        prop_assert!(login.url.text().matches('?').count() <= Url::MAX_OPTIONS);
        Ok(())
    });
    assert!(outcome.is_err());
}

proptest! {
    #![proptest_config(strategy::seeded(300))]

    #[test]
    fn an_awkward_login_is_legal_and_fits_one_bunch((cx, login) in strategy::awkward_login(strategy::profile())) {
        let message = ControlMessage::new(Message::Login(login), &cx.profile);
        let payload = laws::messages_survive(&[message].into_iter().collect(), &cx);
        prop_assert!(payload.len() <= 65_536 * 8);
    }

    #[test]
    fn an_awkward_message_is_legal_for_its_sender((cx, message) in strategy::awkward_message(strategy::profile())) {
        prop_assert_ne!(message.body.kind().unwrap().sender(), Some(cx.sender.peer()));
        laws::messages_survive(&[message].into_iter().collect(), &cx);
    }
}
