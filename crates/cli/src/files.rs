//! `decode`, `encode` and `explain`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use uewire_capture::explain::Explainer;
use uewire_capture::{
    Contents, ConversationId, Decoder, Options, Output, Reader, Row, SourceError, Summary,
    Undecoded, dialect, json, transcript_line,
};
use uewire_codec::Datagram;

use crate::args::{Decode, Encode, Explain, Input};
use crate::{Outcome, note, report, styled_stdout, tree};

/// A file this long gets a progress bar, unless the results go to the terminal too.
const LONG_FILE: u64 = 8 << 20;
/// How many failed datagrams are named on stderr.
const NAMED_FAILURES: u64 = 20;

pub fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    let len = file.metadata().map_or(0, |metadata| metadata.len());
    if len < LONG_FILE || io::stdout().is_terminal() {
        return Ok(Box::new(file));
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?;
    Ok(Box::new(
        ProgressBar::new(len)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear)
            .wrap_read(file),
    ))
}

/// Styles would only be stripped again from JSON, at a cost.
fn stdout(is_json: bool) -> Box<dyn Write> {
    if is_json {
        Box::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    } else {
        Box::new(styled_stdout())
    }
}

/// Runs the input through a decoder. It fails if the input is cut short or has nothing of Unreal's.
fn read(
    input: &Input,
    mut sink: impl FnMut(Output<'_>) -> io::Result<()>,
) -> anyhow::Result<Outcome> {
    let source = match &input.file {
        Some(path) => open(path)?,
        None => Box::new(io::Cursor::new(
            input.hex.iter().map(|hex| hex.replace(['\r', '\n'], " ") + "\n").collect::<String>(),
        )),
    };
    let mut options = Options::default();
    (options.profile, options.port, options.conversation) =
        (input.engine, input.port, input.conversation.map(ConversationId));
    let (mut decoder, mut cut_rows) = (Decoder::new(options), 0);
    let mut sink = |output: Output<'_>| {
        match &output {
            Output::Notice(notice) => note(notice),
            Output::Row(row) => {
                cut_rows += u64::from(matches!(row.datagram, Err(Undecoded::Cut(_))))
            }
            _ => {}
        }
        sink(output)
    };

    let (mut stop, mut contents) = (None, Contents::default());
    match Reader::new(source) {
        Err(error) => stop = Some(error),
        Ok(mut reader) => {
            for item in reader.by_ref() {
                match item {
                    Ok(captured) => decoder.push(captured, &mut sink)?,
                    Err(error) => stop = Some(error),
                }
            }
            contents = reader.contents().clone();
        }
    }
    let summary = decoder.finish(&mut sink)?;
    match &stop {
        Some(cut @ SourceError::CutShort(_)) => note(cut),
        Some(other) => anyhow::bail!("{other}"),
        None => {}
    }
    if cut_rows > 0 {
        note(format_args!(
            "{cut_rows} datagram(s) are cut short, by a snap length or a copy from a packet list"
        ));
    }
    if summary.rows == 0 {
        note(nothing_found(input, &summary, &contents));
    } else if summary.unrelated_lines > 0 {
        note(format_args!(
            "the first {} lines fit no dialect and were left out",
            summary.unrelated_lines
        ));
    }
    Ok(Outcome::fine_if(
        stop.is_none() && cut_rows == 0 && summary.rows > 0 && summary.unrelated_lines == 0,
    ))
}

fn nothing_found(input: &Input, summary: &Summary, contents: &Contents) -> String {
    if let Some(wanted) = input.conversation.filter(|_| summary.conversations > 0) {
        return format!(
            "there is no conversation {wanted}; the file has {}",
            summary.conversations
        );
    }
    let port = input.port.map_or(String::new(), |port| format!(" on port {port}"));
    let mut text = format!("no Unreal traffic{port}: the input holds {contents}");
    if summary.unrelated_cut + contents.snapped > 0 {
        text += &format!(", {} of them cut short", summary.unrelated_cut.max(contents.snapped));
    }
    match input.engine {
        _ if summary.unrelated == summary.unrelated_cut => text,
        Some(profile) => {
            format!("{text}. Tried: {profile}; without --engine every dialect is tried")
        }
        None => format!(
            "{text}. No dialect fits. Tried: {}. The game may wrap its datagrams; a few with no handshake or Hello need --engine",
            dialect::TRIED
        ),
    }
}

pub fn decode(args: &Decode) -> anyhow::Result<Outcome> {
    let (mut out, mut failures, mut verified) = (stdout(args.input.json), 0, 0);
    let is_wanted = |row: &Row<'_>| {
        args.channel.is_empty()
            || matches!(&row.datagram, Ok(Datagram::Packet(packet)) if packet.bunches().any(|bunch| args.channel.contains(&bunch.channel.0)))
    };
    let outcome = read(&args.input, |output| match output {
        Output::Conversation(conversation) if !args.input.json => {
            tree::write_conversation(conversation, &mut out)
        }
        Output::Row(row) => {
            let mismatch = args
                .verify
                .then(|| row.verify().err())
                .flatten()
                .map(|why| format!("does not verify: {why}"));
            verified += u64::from(row.datagram.is_ok() && mismatch.is_none());
            for error in row.errors().chain(mismatch) {
                failures += 1;
                if failures <= NAMED_FAILURES {
                    note(format_args!("datagram {}: {error}", row.n));
                }
            }
            match args.input.json {
                _ if !is_wanted(row) => Ok(()),
                true if args.actors => {
                    json::write_row_with_actors(row, args.rpcs.table.as_ref(), &mut out)
                }
                true => json::write_row(row, &mut out),
                false => {
                    tree::write_row(row, "", &args.channel, args.rpcs.table.as_ref(), &mut out)
                }
            }
        }
        _ => Ok(()),
    });
    out.flush()?;
    if failures > NAMED_FAILURES {
        note(format_args!("and {} more failures", failures - NAMED_FAILURES));
    }
    if args.verify {
        note(format_args!("{verified} datagram(s) encode again bit for bit"));
    }
    Ok(Outcome::fine_if(outcome? == Outcome::Fine && failures == 0))
}

pub fn explain(Explain { input }: &Explain) -> anyhow::Result<Outcome> {
    let (mut out, mut explainer) = (stdout(input.json), Explainer::default());
    let outcome = read(input, |output| match explainer.handle(&output) {
        Some(found) if input.json => json::write_line(&found, &mut out),
        Some(found) => report::write(&found, &mut out),
        None => Ok(()),
    });
    out.flush()?;
    outcome
}

pub fn encode(args: &Encode) -> anyhow::Result<Outcome> {
    let mut out = stdout(true);
    for datagram in json::Datagrams::new(open(&args.file)?, args.engine)? {
        let (sender, bytes) = datagram?;
        writeln!(out, "{}", transcript_line(sender, &bytes))?;
    }
    out.flush()?;
    Ok(Outcome::Fine)
}
