//! The actors of one conversation as a table.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use uewire_capture::actors::Actor;

use super::shortened;
use crate::tree::BOLD;

const HEADINGS: [&str; 10] = [
    "id",
    "channel",
    "class",
    "is a",
    "player",
    "opened",
    "closed",
    "properties",
    "positions",
    "RPCs",
];
/// The columns that hold text, and are aligned to the left.
const TEXT_COLUMNS: std::ops::Range<usize> = 2..5;
/// How many RPCs and strings of one actor are listed.
const LISTED: usize = 12;

pub fn write(actors: &[Actor], out: &mut impl Write) -> io::Result<()> {
    let rows = Vec::from_iter(actors.iter().map(cells));
    let widths: [usize; 10] = std::array::from_fn(|at| {
        rows.iter().map(|row| row[at].chars().count()).fold(HEADINGS[at].len(), usize::max)
    });
    let line = |row: &[String; 10]| {
        let padded = row.iter().zip(widths).enumerate().map(|(at, (cell, width))| {
            if TEXT_COLUMNS.contains(&at) {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        Vec::from_iter(padded).join("  ")
    };
    writeln!(out, "{BOLD}{}{BOLD:#}", line(&HEADINGS.map(String::from)))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))?;

    let calls = |actor: &Actor| {
        let mut rpcs = Vec::from_iter(&actor.object.rpcs);
        rpcs.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        list(rpcs.into_iter().map(|(name, count)| format!("{} ×{count}", shortened(name, 60))))
    };
    let strings =
        |actor: &Actor| list(actor.strings.iter().map(|it| format!("\"{}\"", shortened(it, 60))));
    write_section("RPCs, by name or index", actors.iter().map(|it| (title(it), calls(it))), out)?;
    write_section(
        "Strings in what no schema reads",
        actors.iter().map(|it| (title(it), strings(it))),
        out,
    )?;
    let mut classes: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for actor in actors.iter().filter(|actor| !actor.object.inferred.is_empty()) {
        let class = actor.object.class.as_ref().map_or(title(actor), |name| shortened(name, 44));
        classes.entry(actor.object.inferred.to_string()).or_default().insert(class);
    }
    let inferred = classes.into_iter().map(|(what, classes)| (list(classes.into_iter()), what));
    write_section("* Inferred from the traffic", inferred, out)?;
    writeln!(out)
}

fn cells(actor: &Actor) -> [String; 10] {
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let count = |count: u64| number(Some(count).filter(|&count| count > 0));
    let object = &actor.object;
    let mark = if object.inferred.parent.is_some() { "*" } else { "" };
    [
        number(object.id.map(|id| id.0)),
        actor.channel.to_string(),
        object.class.as_ref().map_or("?".into(), |name| shortened(name, 36)),
        format!("{}{mark}", actor.stock_class.unwrap_or_default()),
        actor
            .name
            .as_ref()
            .or(actor.player.as_ref())
            .map_or(String::new(), |name| shortened(name, 32)),
        number(actor.opened),
        number(actor.closed),
        count(object.properties.len() as u64),
        count(actor.track.len() as u64),
        count(object.rpcs.values().sum()),
    ]
}

fn title(actor: &Actor) -> String {
    let class = actor.object.class.as_ref().map_or("?".into(), |name| shortened(name, 36));
    actor.object.id.map_or(format!("channel {}", actor.channel), |id| format!("{} {class}", id.0))
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > LISTED).then(|| format!("and {} more", items.len() - LISTED));
    Vec::from_iter(items.take(LISTED).chain(more)).join(", ")
}

/// Writes the entries that have a text, and the heading if there are any.
fn write_section(
    heading: &str,
    entries: impl Iterator<Item = (String, String)>,
    out: &mut impl Write,
) -> io::Result<()> {
    for (place, (title, text)) in entries.filter(|(_, text)| !text.is_empty()).enumerate() {
        if place == 0 {
            writeln!(out, "\n{BOLD}{heading}{BOLD:#}")?;
        }
        writeln!(out, "  {title}: {text}")?;
    }
    Ok(())
}
