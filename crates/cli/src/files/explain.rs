//! `explain` and `annotate`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use uewire_capture::explain::{Explainer, Report};
use uewire_capture::{Output, SourceError, Verdicts, json};

use super::args::{Annotate, Explain};
use super::input::{self, Source, View};
use super::pipe::Wait;
use super::{Stdout, create, read, save, stdout};
use crate::Outcome;
use crate::report::{self, Table};

/// `annotate` reads its input twice, so it keeps what comes from a pipe, up to this much.
const MAX_PIPED_BYTES: u64 = 256 << 20;
/// Live conversations are polled once in this many ticks.
const TICKS_PER_POLL: u32 = 2;

struct ReportView {
    explainer: Explainer,
    out: Stdout,
    is_json: bool,
    table: Option<Table>,
    ticks: u32,
}

impl ReportView {
    fn write(&mut self, report: &Report) -> io::Result<()> {
        match &mut self.table {
            Some(table) => table.write_row(report, &mut self.out),
            None if self.is_json => json::write_line(report, &mut self.out),
            None => report::write(report, &mut self.out),
        }
    }
}

impl View for ReportView {
    fn show(&mut self, output: Output<'_>) -> io::Result<()> {
        self.explainer.handle(&output).map_or(Ok(()), |report| self.write(&report))
    }

    fn wait(&mut self, wait: Wait) -> io::Result<()> {
        self.ticks += u32::from(wait == Wait::Tick);
        if self.ticks == TICKS_PER_POLL {
            self.ticks = 0;
            self.explainer.poll().iter().try_for_each(|report| self.write(report))?;
        }
        self.out.flush()
    }
}

pub fn explain(Explain { input, table, show_secrets }: &Explain) -> anyhow::Result<Outcome> {
    // A report quotes no raw bits, so redacted rows would only cost it evidence.
    let mut options = input.selection.options()?;
    options.show_secrets = *show_secrets;
    let mut view = ReportView {
        explainer: Explainer::default(),
        out: stdout(input.json),
        is_json: input.json,
        table: table.then(Table::default),
        ticks: 0,
    };
    let outcome = read(input, options, &mut view);
    view.table.iter().try_for_each(|table| table.write_totals(&mut view.out))?;
    view.out.flush()?;
    outcome
}

#[derive(Default)]
struct VerdictView {
    explainer: Explainer,
    verdicts: Verdicts,
}

impl View for VerdictView {
    fn show(&mut self, output: Output<'_>) -> io::Result<()> {
        self.explainer.handle(&output).iter().for_each(|report| self.verdicts.add(report));
        Ok(())
    }
}

fn read_pipe(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input::open_live(path, |_| Ok(()))?.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes)?;
    let fits = bytes.len() as u64 <= MAX_PIPED_BYTES;
    anyhow::ensure!(
        fits,
        "over the limit of {MAX_PIPED_BYTES} bytes from a pipe; save the capture as a file"
    );
    Ok(bytes)
}

pub fn annotate(args: &Annotate) -> anyhow::Result<Outcome> {
    let mut out = create(&args.output, &args.file)?;
    let piped = input::is_live(&args.file).then(|| read_pipe(&args.file)).transpose()?;
    let mut options = args.selection.options()?;
    options.show_secrets = args.show_secrets;
    // A verdict is known only at the end, and belongs on an early frame, so a first pass finds them all.
    let mut view = VerdictView::default();
    let source = piped.as_deref().map_or(Source::Path(&args.file), Source::Bytes);
    let outcome = input::read(source, options, &mut view)?;

    options.redact = args.redact;
    let open = || -> io::Result<Box<dyn Read>> {
        Ok(match &piped {
            Some(bytes) => Box::new(&bytes[..]),
            None => Box::new(File::open(&args.file)?),
        })
    };
    match uewire_capture::annotate(open, options, view.verdicts, &mut out) {
        // The first pass has said so.
        Ok(()) | Err(SourceError::CutShort(_)) => {}
        Err(SourceError::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        Err(SourceError::Io(error)) => return Err(error.into()),
        Err(error) => return Err(error.into()),
    }
    save(out, outcome)
}
