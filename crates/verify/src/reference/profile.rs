//! The two tables of `spec/profiles.md`.

use std::collections::BTreeMap;

use super::{Read, Refusal, require};

/// The oldest release. Every other is this one with the rows of `RELEASES` up to its own.
const OLDEST: &str = "handshake=h1,handshake-header=short,packet=p1,channel-index=bounded,\
    channel-kind=type,close=dormant,partial-flags=2,hello=plain,login=no-platform,player-id=sized,\
    net-guid-bits=32,max-string=1024,magic=none,max-packet=1024,reliable-bits=10,handler-bits=0,\
    header-bits=0,bunch-bits=0,payload=clear,close-bits=stock,client-prefix=0,server-prefix=0,\
    client-suffix=0,server-suffix=0,handshake-tail=string";

const RELEASES: &[(&str, &str)] = &[
    ("4.14", "net-version=2"),
    ("4.15", ""),
    ("4.16", "handshake=h2,login=url-bytes"),
    ("4.17", ""),
    ("4.18", "hello=token"),
    ("4.19", "login=url-string"),
    ("4.20", "net-version=5,channel-index=packed,player-id=flags"),
    ("4.21", ""),
    (
        "4.22",
        "net-version=10,handshake=h3,packet=p2,channel-kind=name,close=reason,max-string=16777216",
    ),
    ("4.23", "net-version=11"),
    ("4.24", "net-version=13"),
    ("4.25", "net-version=14,handshake=h4,packet=p3"),
    ("4.26", "net-version=16"),
    ("4.27", "net-version=17"),
    ("5.0", "net-version=23,player-id=accounts"),
    ("5.1", "net-version=30,handshake=v3,hello=features"),
    ("5.2", "net-version=32,handshake=v4,handshake-header=long"),
    ("5.3", "net-guid-bits=64"),
    ("5.4", "net-version=34"),
    ("5.5", "net-version=36,partial-flags=3"),
    ("5.6", "net-version=42"),
    ("5.7", "net-version=43"),
];

/// A dialect: the value of each change in `spec/profiles.md`, as text.
#[derive(Clone, Debug)]
pub struct Profile {
    values: BTreeMap<&'static str, String>,
    /// The message and the type of each `extra=` field, in lower case.
    extras: Vec<(String, String)>,
}

impl Profile {
    /// Reads a release and its changes, such as `4.18,max-packet=512`. It checks the names of the
    /// changes, and trusts their values to be among those that the spec lists.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let text = text.to_ascii_lowercase().replace(' ', "");
        let (release, changes) = text.split_once(',').unwrap_or((&text, ""));
        let release = release.split('.').take(2).collect::<Vec<_>>().join(".");
        let row =
            RELEASES.iter().position(|(name, _)| *name == release).ok_or("unknown release")?;

        let mut values = BTreeMap::new();
        let rows = RELEASES[..=row].iter().map(|(_, changes)| *changes);
        for (name, value) in [OLDEST].into_iter().chain(rows).flat_map(pairs) {
            values.insert(name, value.to_owned());
        }
        let mut extras = Vec::new();
        for (name, value) in pairs(changes) {
            if name == "extra" {
                let (message, kind) = value.split_once(':').ok_or("an extra field has no type")?;
                extras.push((message.to_owned(), kind.to_owned()));
            } else {
                *values.get_mut(name).ok_or("unknown change")? = value.to_owned();
            }
        }
        require(extras.len() <= 8, "over eight extra fields")?;
        Ok(Self { values, extras })
    }

    pub(crate) fn word(&self, name: &str) -> &str {
        &self.values[name]
    }

    /// The value as a number, which is 0 for a word such as `stock`.
    pub(crate) fn number(&self, name: &str) -> usize {
        self.word(name).parse().unwrap_or(0)
    }

    /// The magic header's bits, in wire order.
    pub(super) fn magic(&self) -> Read<Vec<bool>> {
        let text = self.word("magic");
        if let Some(digits) = text.strip_prefix("0x") {
            let number = u32::from_str_radix(digits, 16).map_err(|_| "bad magic number")?;
            return Ok((0..32).map(|bit| number >> bit & 1 == 1).collect());
        }
        Ok(text.trim_start_matches("none").chars().map(|digit| digit == '1').collect())
    }

    /// The types of the fields that the game adds to a message.
    pub(super) fn extras<'a>(&'a self, message: &'a str) -> impl Iterator<Item = &'a str> {
        let own = self.extras.iter().filter(|(name, _)| name.eq_ignore_ascii_case(message));
        own.map(|(_, kind)| kind.as_str())
    }
}

fn pairs(changes: &str) -> impl Iterator<Item = (&str, &str)> {
    let changes = changes.split(',').filter(|change| !change.is_empty());
    changes.map(|change| change.split_once('=').unwrap_or((change, "")))
}
