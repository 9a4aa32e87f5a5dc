//! The commands that read files: `decode`, `encode`, `explain` and `annotate`.

mod decode;
mod encode;
mod explain;
mod input;
mod pipe;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context as _;

pub use decode::decode;
pub use encode::encode;
pub use explain::{annotate, explain};
pub use input::open;
use input::{Source, View};

use crate::args::Input;
use crate::{Outcome, tree};

type Stdout = BufWriter<Box<dyn Write>>;

/// Output without styles skips the filter that would strip them.
fn stdout(is_json: bool) -> Stdout {
    let is_styled = !is_json && tree::is_styled();
    let out: Box<dyn Write> =
        if is_styled { Box::new(anstream::stdout().lock()) } else { Box::new(io::stdout().lock()) };
    BufWriter::with_capacity(1 << 16, out)
}

/// Creates the output file, or takes stdout for `-`.
fn create(path: &Path, input: &Path) -> anyhow::Result<Box<dyn Write>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdout().lock()));
    }
    let is_input =
        path.canonicalize().is_ok_and(|path| input.canonicalize().is_ok_and(|input| input == path));
    anyhow::ensure!(!is_input, "{path:?} is the input, which writing would destroy");
    Ok(Box::new(File::create(path).with_context(|| format!("cannot create {path:?}"))?))
}

/// Shows a file, or the datagrams of `--hex`, in a view.
fn read(args: &Input, view: &mut impl View) -> anyhow::Result<Outcome> {
    let lines: String = args.hex.iter().map(|hex| hex.replace(['\r', '\n'], " ") + "\n").collect();
    let source = args.file.as_deref().map_or(Source::Bytes(lines.as_bytes()), Source::Path);
    let mut options = args.selection.options();
    options.redact = args.redact;
    input::read(source, options, view)
}
