//! The results of `check`: as text, as JSON Lines, as JUnit XML and as a recording.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use serde_json::json;
use uewire_sim::conformance::{Case, Pace, Report, Reports, Verdict};
use uewire_sim::{Level, Rule};

use super::args::Check;
use crate::net::Recording;
use crate::output::OutputFile;
use crate::styled_stdout;

fn columns(case: &Case, rule: Rule) -> String {
    format!("{:<4} {:<6}  {:<30}", rule.id, rule.level, case.name)
}

pub fn list(cases: &[&Case], as_json: bool) -> io::Result<()> {
    let mut out = styled_stdout();
    for case in cases {
        let rule = case.rule();
        let is_quick = case.pace != Pace::Slow;
        if as_json {
            let row = json!({
                "case": case.name,
                "rule": rule.id,
                "level": rule.level.to_string(),
                "quick": is_quick,
                "summary": case.summary,
            });
            writeln!(out, "{row}")?;
        } else {
            let pace = if is_quick { "" } else { " (slow)" };
            writeln!(out, "{}  {}{pace}", columns(case, rule), case.summary)?;
        }
    }
    out.flush()
}

pub fn write(args: &Check, results: &[Report]) -> io::Result<()> {
    let mut out = styled_stdout();
    if args.json {
        results.iter().try_for_each(|report| write_row(report, &mut out))?;
    } else {
        write_text(args, results, &mut out)?;
    }
    out.flush()
}

fn write_row(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut row = json!({
        "case": report.case.name,
        "rule": report.rule.id,
        "level": report.rule.level.to_string(),
        "result": "pass",
    });
    match &report.verdict {
        Verdict::Pass => {}
        Verdict::Fail { expected, got } => {
            row["result"] = "fail".into();
            row["expected"] = expected.as_str().into();
            row["got"] = got.as_str().into();
        }
        Verdict::Skip(reason) => {
            row["result"] = "skip".into();
            row["reason"] = reason.as_str().into();
        }
    }
    writeln!(out, "{row}")
}

fn failure_in_full(args: &Check, report: &Report) -> String {
    format!("{report}  again     {}\n", args.rerun(report.case.name))
}

fn write_text(args: &Check, results: &[Report], out: &mut impl Write) -> io::Result<()> {
    for report in results {
        let summary = report.case.summary;
        let (word, style, text) = match &report.verdict {
            Verdict::Pass => ("pass", AnsiColor::Green.on_default(), summary),
            Verdict::Skip(reason) => ("skip", Style::new().dimmed(), reason.as_str()),
            _ if report.breaks(Level::Must) => {
                ("FAIL", AnsiColor::Red.on_default().bold(), summary)
            }
            Verdict::Fail { .. } => ("fail", AnsiColor::Yellow.on_default(), summary),
        };
        writeln!(out, "{style}{word}{style:#}  {}  {text}", columns(report.case, report.rule))?;
    }
    // The musts come last, where a terminal leaves them in view.
    for level in [Level::Should, Level::Must] {
        for report in results.iter().filter(|report| report.breaks(level)) {
            write!(out, "\n{}", failure_in_full(args, report))?;
        }
    }
    let passed = count(results, Report::has_passed);
    let musts = count(results, |report| report.breaks(Level::Must));
    let shoulds = count(results, |report| report.breaks(Level::Should));
    let skipped = results.len() - passed - musts - shoulds;
    writeln!(
        out,
        "\n{passed} passed, {musts} failed a must, {shoulds} failed a should, {skipped} skipped"
    )
}

fn count(results: &[Report], is_counted: impl Fn(&Report) -> bool) -> usize {
    results.iter().filter(|report| is_counted(report)).count()
}

/// Saves the exchanges of the failed cases, or of all if none failed, one after the other.
pub fn record(results: &[Report], recording: &mut Recording) -> io::Result<()> {
    let has_failures = count(results, Report::has_failed) > 0;
    let reports = results.iter().filter(|report| report.has_failed() || !has_failures);
    let transits = reports.flat_map(|report| &report.exchange);
    let last = transits.clone().map(|transit| Duration::from(transit.time)).max();
    let start = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .saturating_sub(last.unwrap_or_default());
    for transit in transits {
        let time = start + Duration::from(transit.time);
        recording.add_at(time, transit.sender, transit.client, transit.server, &transit.bytes)?;
    }
    recording.flush()
}

/// As in the exit status, a failed should is a failure only with `--strict`, and an inconclusive run
/// has an error.
pub fn write_junit(args: &Check, reports: &Reports, mut file: OutputFile) -> io::Result<()> {
    let results = &reports.0;
    let is_failure = |report: &Report| args.is_failure(report);
    let inconclusive = reports.inconclusive();
    let errors = usize::from(inconclusive.is_some());
    writeln!(file, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(file, "<testsuites>")?;
    writeln!(
        file,
        r#"<testsuite name="uewire check: {} {}" tests="{}" failures="{}" errors="{errors}" skipped="{}">"#,
        args.subject(),
        escaped(&args.engine.profile.to_string()),
        results.len() + errors,
        count(results, is_failure),
        count(results, |report| !report.has_passed() && !is_failure(report)),
    )?;
    for report in results {
        let Rule { id, level, .. } = report.rule;
        let body = match &report.verdict {
            Verdict::Pass => String::new(),
            Verdict::Skip(reason) => format!(r#"<skipped message="{}"/>"#, escaped(reason)),
            Verdict::Fail { expected, got } => {
                let tag = if is_failure(report) { "failure" } else { "skipped" };
                let message = escaped(&format!("{id} ({level}): expected {expected}, got {got}"));
                let details = escaped(&failure_in_full(args, report));
                format!(r#"<{tag} message="{message}">{details}</{tag}>"#)
            }
        };
        let (name, time) = (report.case.name, report.time.as_secs_f64());
        writeln!(
            file,
            r#"<testcase classname="{level}.{id}" name="{name}" time="{time:.3}">{body}</testcase>"#
        )?;
    }
    if let Some(reason) = inconclusive {
        let error = format!(r#"<error message="inconclusive: {}"/>"#, escaped(&reason));
        writeln!(file, r#"<testcase classname="run" name="every_must_tried">{error}</testcase>"#)?;
    }
    writeln!(file, "</testsuite>\n</testsuites>")?;
    file.commit()
}

fn escaped(text: &str) -> String {
    // XML has no way to spell most control characters.
    let text = text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
