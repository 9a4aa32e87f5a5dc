//! `decode`.

use std::io::{self, Write};

use uewire_capture::actors::Interpreter;
use uewire_capture::{Output, Row, json};
use uewire_codec::{Datagram, Side};

use super::args::Decode;
use super::input::View;
use super::pipe::Wait;
use super::{Stdout, read, stdout};
use crate::{Outcome, note, tree};

/// How many failed datagrams are named on stderr.
const NAMED_FAILURES: u64 = 20;
const BLOCK_BYTES: usize = 1 << 16;

struct RowView<'a> {
    args: &'a Decode,
    out: Stdout,
    /// JSON rows that are yet to be written. The latest stays here, in case it must be marked as the last.
    lines: json::Lines,
    /// `None` if this view shows nothing of actors.
    interpreter: Option<Interpreter>,
    failures: u64,
    verified: u64,
}

impl RowView<'_> {
    fn is_wanted(&self, row: &Row<'_>) -> bool {
        let Decode { channel, message, .. } = self.args;
        let has_channel = || matches!(&row.datagram, Ok(Datagram::Packet(packet)) if packet.bunches().any(|bunch| channel.contains(&bunch.channel.0)));
        let has_message =
            || row.messages().any(|it| it.body.kind().is_some_and(|kind| message.contains(&kind)));
        (channel.is_empty() || has_channel()) && (message.is_empty() || has_message())
    }

    fn check(&mut self, row: &Row<'_>) {
        let mismatch = self.args.verify.then(|| row.verify().err()).flatten();
        self.verified += u64::from(row.datagram.is_ok() && mismatch.is_none());
        for error in row.errors().chain(mismatch.map(|why| format!("does not verify: {why}"))) {
            self.failures += 1;
            if self.failures <= NAMED_FAILURES {
                note(format_args!("datagram {}: {error}", row.n));
            }
        }
    }

    fn write(&mut self, row: &Row<'_>) -> io::Result<()> {
        let is_wanted = self.is_wanted(row);
        if is_wanted && self.lines.buffered_bytes() >= BLOCK_BYTES {
            self.lines.drain_to(&mut self.out)?;
        }
        let Self { args, out, lines, interpreter, .. } = self;
        // A row that is left out may still tell the class of one that is shown.
        let actors = interpreter.as_mut().map(|it| it.read(row)).unwrap_or_default();
        match args.input.json {
            _ if !is_wanted => Ok(()),
            true if args.actors => lines.push_with_actors(row, &actors),
            true => lines.push(row),
            false if args.brief => write_line(row, out),
            false => tree::write_row(row, "", &args.channel, &actors, out),
        }
    }
}

/// The frame, the time, the conversation, the direction, the length, and what the datagram is.
fn write_line(row: &Row<'_>, out: &mut impl Write) -> io::Result<()> {
    let time = row.captured.time.map_or("-".into(), |time| format!("{:.3}", time.as_secs_f64()));
    let way = if row.cx.sender == Side::Client { "C→S" } else { "S→C" };
    let len = row.captured.sent().len();
    writeln!(
        out,
        "{:>7} {time:>10} {:>4}  {way} {len:>5}  {}",
        row.captured.frame,
        row.conversation.id,
        row.summary()
    )
}

impl View for RowView<'_> {
    fn show(&mut self, output: Output<'_>) -> io::Result<()> {
        match output {
            Output::Conversation(conversation) if !self.args.input.json && !self.args.brief => {
                tree::write_conversation(conversation, &mut self.out)
            }
            Output::Row(row) => {
                self.check(row);
                self.write(row)
            }
            Output::Ended(conversation) => {
                self.interpreter.iter_mut().for_each(|it| it.end(conversation.id));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn wait(&mut self, _: Wait) -> io::Result<()> {
        self.lines.drain_to(&mut self.out)?;
        self.out.flush()
    }
}

pub fn decode(args: &Decode) -> anyhow::Result<Outcome> {
    let schemas = args.classes.schemas()?;
    let shows_actors = if args.input.json { args.actors } else { !args.brief };
    let mut view = RowView {
        args,
        out: stdout(args.input.json),
        lines: json::Lines::default(),
        interpreter: shows_actors.then(|| Interpreter::new(schemas)),
        failures: 0,
        verified: 0,
    };
    let outcome = read(&args.input, args.input.options()?, &mut view);
    if let Err(error) = &outcome {
        view.lines.mark_last(&error.to_string())?;
    }
    view.lines.drain_to(&mut view.out)?;
    view.out.flush()?;
    if view.failures > NAMED_FAILURES {
        note(format_args!("and {} more failures", view.failures - NAMED_FAILURES));
    }
    if args.verify {
        note(format_args!("{} datagram(s) encode again bit for bit", view.verified));
    }
    Ok(Outcome::fine_if(outcome? == Outcome::Fine && view.failures == 0))
}
