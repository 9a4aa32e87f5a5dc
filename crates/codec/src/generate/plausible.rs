//! Messages as games send them.
//!
//! Random text gets no further than a handler's first check. These values pass such checks, and
//! still take their names and options from the input now and then.

use alloc::format;
use alloc::string::String;

use arbitrary::Unstructured;

use super::{any, one_in, pick, text, within};
use crate::message::{ControlMessage, Hello, Login, Message, MessageKind, Upgrade, Welcome};
use crate::primitive::PlayerId;
use crate::{Context, NetworkVersion, Profile, RuntimeFeatures, Side};

const NAMES: [&str; 5] = ["Ann", "Player", "DESKTOP-7Q2K1-4F0A9C", "Zoë", "玩家"];
const OPTION_KEYS: [&str; 6] =
    ["Password", "Team", "SpectatorOnly", "SplitscreenCount", "Ticket", "game"];
const OPTION_VALUES: [&str; 4] = ["1", "0", "secret", "Red"];
const MAPS: [&str; 3] = ["/Game/Maps/Lobby", "/Game/Maps/Arena", "/Engine/Maps/Entry"];
const GAME_MODES: [&str; 2] = ["/Script/Engine.GameModeBase", "/Game/Modes/Match.Match_C"];
const REFUSALS: [&str; 3] = ["Server full.", "Wrong password", "incompatible_unique_net_id"];

/// The messages of a login come up more often than the rest.
const FROM_CLIENT: [MessageKind; 9] = {
    use MessageKind::*;
    [Hello, Login, Netspeed, Join, Hello, Login, JoinSplit, BeaconJoin, DebugText]
};
const FROM_SERVER: [MessageKind; 7] = {
    use MessageKind::*;
    [Challenge, Welcome, Failure, Upgrade, Challenge, Welcome, DebugText]
};

/// A message that the context's sender would send, with values such as a game would give it.
pub fn plausible_message(u: &mut Unstructured<'_>, cx: &Context) -> ControlMessage {
    let kind = match cx.sender {
        Side::Client => pick(u, &FROM_CLIENT),
        Side::Server => pick(u, &FROM_SERVER),
    };
    match body(u, kind, cx) {
        Some(body) => ControlMessage::new(body, &cx.profile),
        None => super::message_of_kind(u, kind, cx),
    }
}

/// A Login whose URL parses and has a `Name`, with a player id and a platform that go together.
pub fn plausible_login(u: &mut Unstructured<'_>, profile: &Profile) -> Login {
    let mut login = Login::new(&login_url(u, profile), profile);
    let (platform, id) = account(u);
    login.player_id = PlayerId::new(&id, profile);
    login.platform = login.platform.map(|_| platform.into());
    login
}

/// A plausible message of this kind. It is `None` for the kinds that have no typical values, and if
/// the context's limits leave no room for a URL.
pub(super) fn body(u: &mut Unstructured<'_>, kind: MessageKind, cx: &Context) -> Option<Message> {
    let profile = &cx.profile;
    Some(match kind {
        _ if cx.limits.elements < 1024 => return None,
        MessageKind::Hello => Message::Hello(Hello::new(NetworkVersion(any(u)), profile)),
        MessageKind::Upgrade => {
            let features = RuntimeFeatures::default();
            Message::Upgrade(Upgrade::new(NetworkVersion(any(u)), features, profile))
        }
        MessageKind::Challenge => {
            Message::Challenge { challenge: format!("{:08X}", any::<u32>(u)).as_str().into() }
        }
        MessageKind::Login => Message::Login(plausible_login(u, profile)),
        MessageKind::Welcome => {
            Message::Welcome(Welcome::new(pick(u, &MAPS), pick(u, &GAME_MODES)))
        }
        MessageKind::Netspeed => {
            let stock = profile.release().defaults().client_rate;
            Message::Netspeed { rate: if one_in(u, 3) { within(u, 1800..=200_000) } else { stock } }
        }
        MessageKind::Join => Message::Join,
        MessageKind::Failure => Message::Failure { reason: pick(u, &REFUSALS).into() },
        MessageKind::JoinSplit => Message::JoinSplit {
            url: login_url(u, profile).as_str().into(),
            player_id: PlayerId::new(&account(u).1, profile),
        },
        MessageKind::BeaconJoin => Message::BeaconJoin {
            beacon_type: pick(u, &["PartyBeaconClient", "LobbyBeaconClient"]).into(),
            player_id: PlayerId::new(&account(u).1, profile),
        },
        MessageKind::DebugText => Message::DebugText { text: text(u).as_str().into() },
        _ => return None,
    })
}

fn login_url(u: &mut Unstructured<'_>, profile: &Profile) -> String {
    let map = if profile.release().defaults().login_url_has_map { pick(u, &MAPS) } else { "" };
    let mut url = format!("{map}?Name={}", word(u, &NAMES));
    for _ in 0..within(u, 0..=3_u8) {
        // The letter keeps a drawn key from being `Name`, or from starting with the `-` that removes.
        let key = if one_in(u, 4) {
            format!("x{}", word(u, &[""]))
        } else {
            pick(u, &OPTION_KEYS).into()
        };
        url += &format!("?{key}={}", word(u, &OPTION_VALUES));
    }
    url
}

/// One of `typical`, or now and then any text that a URL can hold.
fn word(u: &mut Unstructured<'_>, typical: &[&str]) -> String {
    let drawn = if one_in(u, 3) { text(u).replace(['?', '#'], "") } else { String::new() };
    if drawn.is_empty() { pick(u, typical).into() } else { drawn }
}

/// The name of an online platform, and an id in that platform's format.
fn account(u: &mut Unstructured<'_>) -> (&'static str, String) {
    match within(u, 0..=3_u8) {
        0 => ("NULL", String::new()),
        1 => ("NULL", format!("DESKTOP-7Q2K1-{:032X}", any::<u128>(u))),
        2 => ("STEAM", format!("{}", 76_561_197_960_265_728 + u64::from(any::<u32>(u)))),
        _ => ("EOS", format!("{:032x}", any::<u128>(u))),
    }
}
