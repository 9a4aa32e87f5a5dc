//! The text view of what `explain` has found.

use std::io::{self, Write};

use uewire_capture::explain::{Report, Traffic};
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
    writeln!(out, "dialect {}\n", dialect(&report.engine, &report.also_fits))?;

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
    for (side, Traffic { datagrams, lost, resent, undecoded, .. }) in
        [("client", report.from_client), ("server", report.from_server)]
    {
        let undecoded =
            if undecoded > 0 { format!(", {undecoded} undecoded") } else { String::new() };
        writeln!(
            out,
            "from the {side}: {datagrams} datagrams, {lost} packets lost, {resent} bunches resent{undecoded}"
        )?;
    }
    report
        .round_trip
        .iter()
        .try_for_each(|seconds| writeln!(out, "round trip: {:.1} ms at best", seconds * 1e3))?;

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
    let frames: Vec<String> = report.frames.iter().map(u64::to_string).collect();
    let plural = if frames.len() > 1 { "s" } else { "" };
    writeln!(out, "{BOLD}verdict: {}{BOLD:#} ({unit}{plural} {})\n", report.text, frames.join(", "))
}
