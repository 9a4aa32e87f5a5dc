//! The text view of what `explain` has found.

use std::collections::BTreeMap;
use std::io::{self, Write};

use uewire_capture::ConversationId;
use uewire_capture::explain::{Cause, Report, Traffic};
use uewire_codec::Side;

use crate::tree::{BOLD, dialect};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let ends = report
        .client
        .zip(report.server)
        .map(|(client, server)| format!(": client {client}, server {server}"));
    let unit = if ends.is_some() { "frame" } else { "line" };
    writeln!(
        out,
        "{BOLD}conversation {}{}{BOLD:#}",
        report.conversation,
        ends.unwrap_or_default()
    )?;
    writeln!(
        out,
        "dialect {}\n",
        dialect(&report.engine, &report.also_fits, report.guess, report.wrapper)
    )?;

    write_chart(report, unit, out)?;
    for (side, Traffic { datagrams, lost, resent, undecoded, duplicates, .. }) in
        [("client", report.from_client), ("server", report.from_server)]
    {
        let undecoded =
            if undecoded > 0 { format!(", {undecoded} undecoded") } else { String::new() };
        let duplicates = if duplicates > 0 {
            format!(" ({duplicates} of them duplicate frames)")
        } else {
            String::new()
        };
        let datagrams = counted(datagrams, "datagram", "datagrams");
        let lost = counted(lost, "packet", "packets");
        let resent = counted(resent, "bunch", "bunches");
        writeln!(
            out,
            "from the {side}: {datagrams}{duplicates}, {lost} lost or not acked, {resent} resent{undecoded}"
        )?;
    }
    report
        .round_trip
        .iter()
        .try_for_each(|seconds| writeln!(out, "round trip: {:.1} ms at best", seconds * 1e3))?;

    report.cipher.iter().try_for_each(|cipher| writeln!(out, "cipher: {cipher}"))?;
    if let Some(controller) = &report.controller {
        let name = controller.name.as_deref().unwrap_or("(its name is not in the capture)");
        writeln!(out, "controller: {}, on channel {}", name.escape_debug(), controller.channel)?;
    }
    if report.actors_opened > 0 {
        writeln!(out, "actors opened: {}", report.actors_opened)?;
        for actor in &report.actors {
            let name = actor.name.as_deref().unwrap_or("(its name is not in the capture)");
            writeln!(
                out,
                "{:>7}  channel {}: {}",
                actor.frame,
                actor.channel,
                name.escape_debug()
            )?;
        }
    }
    if let Some(player) = &report.player {
        let name = player.name.as_ref().map_or("(no name)".into(), |name| format!("{name:?}"));
        let id = player.id.as_ref().map_or(String::new(), |id| format!(", id {id:?}"));
        writeln!(out, "player: {name}{id}")?;
    }
    if let Some(ending) = &report.ending {
        writeln!(out, "ending: {ending} ({unit} {})", ending.frame)?;
    }
    let so_far = if report.provisional { " so far" } else { "" };
    let frames: Vec<String> = report.frames.iter().map(u64::to_string).collect();
    let plural = if frames.len() > 1 { "s" } else { "" };
    writeln!(
        out,
        "{BOLD}verdict{so_far}: {}{BOLD:#} ({unit}{plural} {})\n",
        report.text,
        frames.join(", ")
    )
}

fn counted(count: u64, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// The steps of a conversation as arrows. `unit` heads the column of their numbers.
pub fn write_chart(report: &Report, unit: &str, out: &mut impl Write) -> io::Result<()> {
    if !report.chart.is_empty() {
        writeln!(out, "{unit:>7}      time  client  server")?;
        for step in &report.chart {
            let time = step.time.map_or(String::new(), |time| format!("{time:.3} s"));
            let arrow = if step.from == Side::Client {
                "├──────▶│"
            } else {
                "│◀──────┤"
            };
            let count = if step.count > 1 { format!(" ×{}", step.count) } else { String::new() };
            writeln!(out, "{:>7} {time:>9}    {arrow}   {}{count}", step.frame, step.what)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// A player's name in quotes, with a mark after them if it is cut.
fn short_name(name: &str) -> String {
    name.char_indices()
        .nth(32)
        .map_or_else(|| format!("{name:?}"), |(cut, _)| format!("{:?}…", &name[..cut]))
}

/// One line for each conversation, and totals at the end.
#[derive(Default)]
pub struct Table {
    totals: BTreeMap<String, u64>,
    /// What live conversations are counted as, until a later report replaces that.
    provisional: BTreeMap<ConversationId, String>,
}

impl Table {
    pub fn write_row(&mut self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        let line =
            |out: &mut dyn Write,
             [id, client, server, verdict, player, ending, dialect]: [&str; 7]| {
                writeln!(
                    out,
                    "{id:>5}  {client:<21}  {server:<21}  {verdict:<28}  {player:<16}  {ending:<32}  {dialect}"
                )
            };
        if self.totals.is_empty() {
            line(out, ["#", "client", "server", "verdict", "player", "ending", "dialect"])?;
        }
        let cause =
            report.cause.map(Cause::name).map_or(String::new(), |cause| format!(" ({cause})"));
        let verdict = format!("{}{cause}", report.verdict.name());
        if let Some(replaced) = self.provisional.remove(&report.conversation) {
            self.totals.entry(replaced).and_modify(|count| *count -= 1);
        }
        if report.provisional {
            self.provisional.insert(report.conversation, verdict.clone());
        }
        *self.totals.entry(verdict.clone()).or_default() += 1;

        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let name = report.player.as_ref().and_then(|player| player.name.as_ref());
        let cells = [
            report.conversation.to_string(),
            or_dash(report.client.map(|address| address.to_string())),
            or_dash(report.server.map(|address| address.to_string())),
            verdict,
            or_dash(name.map(|name| short_name(name))),
            or_dash(report.ending.as_ref().map(ToString::to_string)),
            format!("{}{}", report.engine, if report.guess { " (a guess)" } else { "" }),
        ];
        line(out, cells.each_ref().map(String::as_str))
    }

    pub fn write_totals(&self, out: &mut impl Write) -> io::Result<()> {
        let mut totals: Vec<(&String, &u64)> =
            self.totals.iter().filter(|(_, count)| **count > 0).collect();
        totals.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        if !totals.is_empty() {
            writeln!(out, "\n{BOLD}{:>5}  in all{BOLD:#}", self.totals.values().sum::<u64>())?;
        }
        totals.iter().try_for_each(|(verdict, count)| writeln!(out, "{count:>5}  {verdict}"))
    }
}
