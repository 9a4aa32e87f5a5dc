use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::{any, pick, within};
use crate::message::MessageKind;
use crate::profile::{Magic, Release};
use crate::{Context, Profile, Side};

const WORDS: [(&str, &[&str]); 12] = [
    ("handshake", &["h1", "h2", "h3", "h4", "v1", "v2", "v3", "v4"]),
    ("handshake-header", &["short", "long"]),
    ("packet", &["p1", "p2", "p3"]),
    ("channel-index", &["bounded", "packed"]),
    ("channel-kind", &["type", "name"]),
    ("close", &["dormant", "reason"]),
    ("partial-flags", &["2", "3"]),
    ("hello", &["plain", "token", "features"]),
    ("login", &["no-platform", "url-bytes", "url-string"]),
    ("player-id", &["sized", "flags", "accounts"]),
    ("net-guid-bits", &["32", "64"]),
    ("magic", &["none", "1110"]),
];

const NUMBERS: [(&str, u32, u32); 7] = [
    ("max-packet", 256, 2048),
    ("reliable-bits", 10, 16),
    ("handler-bits", 0, 2),
    ("header-bits", 0, 128),
    ("bunch-bits", 0, 4),
    ("net-version", 1, 43),
    ("max-string", 1024, 4096),
];

/// The changes that few games have. They are drawn apart, so that they do not crowd out the others.
const RARE_NUMBERS: [(&str, u32, u32); 7] = [
    ("client-prefix", 0, 64),
    ("server-prefix", 0, 64),
    ("client-suffix", 0, 64),
    ("server-suffix", 0, 64),
    ("handler-bits", 3, 8),
    ("close-bits", 1, 8),
    ("net-version", 44, 255),
];

fn rare_change(u: &mut Unstructured<'_>) -> String {
    let (name, lowest, highest) = pick(u, &RARE_NUMBERS);
    format!("{name}={}", within(u, lowest..=highest))
}

const EXTRA_TYPES: [&str; 9] =
    ["string", "flag", "u8", "u16", "u32", "u64", "i32", "guid", "player-id"];

fn change(u: &mut Unstructured<'_>) -> String {
    match within(u, 0..=7_u8) {
        0..=3 => {
            let (name, lowest, highest) = pick(u, &NUMBERS);
            format!("{name}={}", within(u, lowest..=highest))
        }
        4..=5 => {
            let (name, words) = pick(u, &WORDS);
            format!("{name}={}", pick(u, words))
        }
        6 => format!(
            "magic={}",
            Magic::new(any(u), within(u, 1..=32)).map_or("none".into(), |magic| magic.to_string())
        ),
        _ => {
            let kinds = if any(u) { MessageKind::ALL } else { &MessageKind::ALL[..8] };
            let kind = Some(pick(u, kinds)).filter(|&kind| kind != MessageKind::DestructionInfo);
            format!("extra={}:{}", kind.unwrap_or(MessageKind::Welcome), pick(u, &EXTRA_TYPES))
        }
    }
}

/// A release with up to six changes, whose data packets can be read.
pub fn clear_profile(u: &mut Unstructured<'_>) -> Profile {
    let releases: Vec<Release> = [Release::default()].into_iter().chain(Release::all()).collect();
    let stock = Profile::from(pick(u, &releases));
    let changes = within(u, 0..=8_u8).saturating_sub(2);
    (0..changes).fold(stock, |profile, _| {
        profile.with(&change(u)).expect("the tables here list valid changes")
    })
}

/// As [`clear_profile`], and now and then one with `payload=opaque`, prefixes and suffixes, or
/// another rare change.
pub fn profile(u: &mut Unstructured<'_>) -> Profile {
    let profile = clear_profile(u);
    let (is_opaque, rare_changes) = match within(u, 1..=24_u8) {
        24 => (true, 0),
        23 => (true, 3),
        choice @ 18..=22 => (false, choice - 17),
        _ => (false, 0),
    };
    let mut changes: Vec<String> = (0..rare_changes).map(|_| rare_change(u)).collect();
    changes.extend(is_opaque.then(|| "payload=opaque".into()));
    profile.with(&changes.join(",")).expect("the tables here list valid changes")
}

/// Any profile and either sender, with the default limits.
pub fn context(u: &mut Unstructured<'_>) -> Context {
    Context::new(profile(u), pick(u, &[Side::Client, Side::Server]))
}

/// A context that differs from `cx` in one way: a change, the release or the sender.
pub fn neighbour(u: &mut Unstructured<'_>, cx: &Context) -> Context {
    let changed =
        |change: &str| Context { profile: cx.profile.with(change).unwrap_or(cx.profile), ..*cx };
    match within(u, 0..=15_u8) {
        0 => Context { sender: cx.sender.peer(), ..*cx },
        1 => changed(if cx.profile.is_opaque() { "payload=clear" } else { "payload=opaque" }),
        2..=5 => Context { profile: pick(u, &Vec::from_iter(Release::all())).into(), ..*cx },
        6 | 7 => changed(&rare_change(u)),
        _ => changed(&change(u)),
    }
}
