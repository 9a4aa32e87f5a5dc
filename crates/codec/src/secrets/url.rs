//! The harmless list, and the parts of a URL that are not on it.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use crate::url::Url;

/// The options that are shown with their values.
const HARMLESS_OPTIONS: [&str; 16] = [
    "Name",
    "Team",
    "Game",
    "SplitscreenCount",
    "SpectatorOnly",
    "MaxPlayers",
    "MaxSpectators",
    "NumBots",
    "Experience",
    "bIsLanMatch",
    "bIsFromInvite",
    "Listen",
    "Restart",
    "Closed",
    "Failed",
    "SeamlessTravel",
];
/// The options whose names are shown, and whose values are not. Any other name is hidden too, since a
/// ticket in base64 reads as a name and an `=`.
const HARMLESS_NAMES: [&str; 10] = [
    "Password",
    "EncryptionToken",
    "AuthToken",
    "AuthTicket",
    "Token",
    "Ticket",
    "SessionId",
    "PlayerSessionId",
    "PlayerId",
    "UserId",
];
/// Games pack several values into one option with these, so a harmless value ends at the first.
pub(super) const JOINERS: [char; 3] = ['&', ';', '='];
const ESCAPED_JOINERS: [&str; 5] = ["%26", "%3B", "%3b", "%3D", "%3d"];

/// Byte ranges of a text.
pub(super) type Spans = Vec<Range<usize>>;

fn is_in(list: &[&str], name: &str) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub(super) fn is_known_option(name: &str) -> bool {
    is_in(&HARMLESS_OPTIONS, name) || is_in(&HARMLESS_NAMES, name)
}

/// How many bytes at the start of a harmless value are shown. The joiner that ends them is one.
fn shown_of_value(value: &str) -> usize {
    let escaped = ESCAPED_JOINERS.iter().filter_map(|joiner| value.find(joiner));
    escaped.chain(value.find(JOINERS)).min().map_or(value.len(), |at| at + 1)
}

fn shown_of_option(option: &str) -> usize {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let name_len = option.len() - value.len();
    // A leading `-` takes an option off the URL.
    match name.strip_prefix('-').unwrap_or(name) {
        name if is_in(&HARMLESS_OPTIONS, name) => name_len + shown_of_value(value),
        name if is_in(&HARMLESS_NAMES, name) => name_len,
        _ => 0,
    }
}

/// What is hidden of the options, each led by `?`, and the portal, led by `#`, from byte `start` on.
/// The first option needs no `?`.
pub(super) fn hidden_in_options(text: &str, mut start: usize) -> Spans {
    let mut spans = Spans::new();
    for part in text[start..].split(['?', '#']) {
        let is_portal = text[..start].ends_with('#');
        spans.push(start + if is_portal { 0 } else { shown_of_option(part) }..start + part.len());
        start += part.len() + 1;
    }
    spans
}

pub(super) fn hidden_in_url(text: &str) -> Spans {
    let head = Url::split(text).0;
    let mut spans = hidden_in_options(text, head.len());
    let (protocol, rest) = head.split_once("://").unwrap_or((Url::DEFAULT_PROTOCOL, head));
    let start = head.len() - rest.len();
    let host = start + rest.rfind('@').unwrap_or(0);
    spans.push(start..host);
    spans.push(shown_of_value(head)..head.len());
    // Only the engine's own paths are maps. That of a download may be signed.
    if !protocol.eq_ignore_ascii_case(Url::DEFAULT_PROTOCOL) {
        spans.extend(head[host..].find('/').map(|slash| host + slash + 1..head.len()));
    }
    spans
}

/// `text` with a `*` for each UTF-16 unit in the spans, so that it keeps its length on the wire.
pub(super) fn starred(text: &str, spans: Spans) -> String {
    let mut is_hidden = alloc::vec![false; text.len()];
    spans.into_iter().for_each(|span| is_hidden[span].fill(true));
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if is_hidden[at] { shown.push_str(&"**"[..c.len_utf16()]) } else { shown.push(c) }
    }
    shown
}
