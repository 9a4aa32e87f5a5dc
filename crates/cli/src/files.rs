//! The commands that read files: `decode`, `encode`, `explain`, `annotate` and `actors`.

mod actors;
pub mod args;
mod decode;
mod encode;
mod explain;
mod input;
mod pipe;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use uewire_capture::Options;

pub use actors::actors;
use args::Input;
pub use decode::decode;
pub use encode::encode;
pub use explain::{annotate, explain};
pub use input::open;
use input::{Source, View};

use crate::output::OutputFile;
use crate::{Outcome, net, note, tree};

type Stdout = BufWriter<Box<dyn Write>>;

/// Output without styles skips the filter that would strip them.
fn stdout(is_json: bool) -> Stdout {
    let is_styled = !is_json && tree::is_styled();
    let out: Box<dyn Write> =
        if is_styled { Box::new(anstream::stdout().lock()) } else { Box::new(io::stdout().lock()) };
    BufWriter::with_capacity(1 << 16, out)
}

/// The output file, or stdout for `-`.
fn create(path: &Path, input: &Path) -> anyhow::Result<OutputFile> {
    let is_input = path.is_file() && path.canonicalize().ok() == input.canonicalize().ok();
    anyhow::ensure!(!is_input, "{path:?} is the input, which writing would destroy");
    Ok(OutputFile::create_or_stdout(path)?)
}

/// Saves the output. What a failed or interrupted run has written is kept only if it replaces nothing.
fn save(mut out: OutputFile, outcome: Outcome) -> anyhow::Result<Outcome> {
    if (outcome != Outcome::Fine || net::is_interrupted()) && out.would_replace() {
        note("the run failed or was interrupted, so the output file is left as it was");
        return Ok(Outcome::Failed);
    }
    out.commit()?;
    Ok(outcome)
}

/// Shows a file, or the datagrams of `--hex`, in a view.
fn read(args: &Input, options: Options, view: &mut impl View) -> anyhow::Result<Outcome> {
    let lines: String = args.hex.iter().map(|hex| hex.replace(['\r', '\n'], " ") + "\n").collect();
    let source = args.file.as_deref().map_or(Source::Bytes(lines.as_bytes()), Source::Path);
    input::read(source, options, view)
}
