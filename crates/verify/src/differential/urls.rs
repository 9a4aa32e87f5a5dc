//! The codec's URLs against the reference's: reading, resolving and printing.

use std::fmt::Arguments;

use arbitrary::Unstructured;
use uewire_codec::generate;
use uewire_codec::url::{TravelType, Url, UrlError};

use super::choices::{from_the_end, pick, within};
use crate::reference::{self, Refusal, Travel};

const TRAVELS: [(TravelType, Travel); 3] = [
    (TravelType::Absolute, Travel::Absolute),
    (TravelType::Partial, Travel::Partial),
    (TravelType::Relative, Travel::Relative),
];

/// What the grammar gives a meaning to, and a few things that it does not.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "/", "?", "#", ":", ".", "=", "-", "[", "]", "%", " ", "+", "_", "\t", "\0", "é", "a", "A", "k",
    "0", "1", "?-", "?name", "?Name=", "://", "::", "unreal://", "Steam:", "a.b", "1.2.3.4", "::1",
    "[::1]", "fe80::1", ":7777", ":65535", ":65536", ".umap", ".USA", ".demo", "/Game/",
];

/// A base with every part, so that each has something to inherit.
const FULL: &str = "steam://a.b:1/Old?Name=Ann?k?ka=1#North";

/// Takes the input three ways: as text, as a generated URL, and as a row of the grammar's pieces.
pub fn resolve_alike(data: &[u8]) {
    let mut u = Unstructured::new(data);
    let [base, generated] = [(); 2].map(|()| generate::url(&mut u));
    let choices = from_the_end(data);
    let mut u = Unstructured::new(&choices);
    let pieces = String::from_iter((0..within(&mut u, 0..=8_u8)).map(|_| pick(&mut u, PIECES)));
    for base in [base, FULL.parse().unwrap()] {
        same_printing(&base);
        for text in [&*String::from_utf8_lossy(data), &generated.to_string(), &pieces] {
            same_url(&base, text);
        }
    }
}

/// Both sides of the limit on options, which inherited ones count towards.
pub fn edges() {
    let options = |count: usize| String::from_iter((0..count).map(|key| format!("?{key}")));
    let base = "?inherited".parse().unwrap();
    for tail in ["", "?a", "?a?b", "?a?0=1", "?a?b?-b", "?a?-a?b"] {
        same_url(&base, &(options(1023) + tail));
    }
}

/// The URL that `text` leads to from `base`, on which the codec and the reference must agree.
pub(crate) fn resolved(base: &Url, text: &str, how: TravelType) -> Option<Url> {
    let theirs = TRAVELS.iter().find(|travel| travel.0 == how).expect("one of three types").1;
    let (ours, expected) = (base.resolve(text, how), parts(base).resolve(text, theirs));
    same(ours.clone(), expected, format_args!("{text:?}, {how:?} to {base:?}"));
    ours.ok()
}

fn same_url(base: &Url, text: &str) {
    same(text.parse(), reference::Url::parse(text), format_args!("{text:?}"));
    let tail = text.find(['?', '#']).map_or("", |at| &text[at..]);
    same(Url::from_options(text), reference::Url::parse(tail), format_args!("the end of {text:?}"));
    for (how, _) in TRAVELS {
        resolved(base, text, how);
    }
}

fn same(ours: Result<Url, UrlError>, theirs: Result<reference::Url, Refusal>, what: Arguments<'_>) {
    match (ours, theirs) {
        (Err(_), Err(_)) => {}
        (Ok(ours), Ok(theirs)) if parts(&ours) == theirs => same_printing(&ours),
        (ours, theirs) => panic!("{what}: the codec has {ours:?}, and the reference {theirs:?}"),
    }
}

/// Each side reads back what the other prints.
fn same_printing(url: &Url) {
    let theirs = parts(url);
    assert_eq!(reference::Url::parse(&url.to_string()).as_ref(), Ok(&theirs), "printed as {url}");
    assert_eq!(theirs.to_string().parse().as_ref(), Ok(url), "the reference prints {theirs}");
}

fn parts(url: &Url) -> reference::Url {
    let option = |(key, value): (&str, Option<&str>)| match value {
        Some(value) => format!("{key}={value}"),
        None => key.to_owned(),
    };
    reference::Url {
        protocol: url.protocol().to_owned(),
        host: url.host().to_owned(),
        port: url.port(),
        map: url.map().to_owned(),
        options: url.options().map(option).collect(),
        portal: url.portal().to_owned(),
    }
}
