//! `replay`: a saved scenario.

use std::io::{Read, Write};

use anyhow::Context as _;
use uewire_sim::scenario::Scenario;
use uewire_verify::Run;

use crate::args::Replay;
use crate::{Outcome, files, styled_stdout};

const MAX_BYTES: u64 = 16 << 20;

pub fn run(args: &Replay) -> anyhow::Result<Outcome> {
    let mut text = String::new();
    files::open(&args.file)?
        .take(MAX_BYTES + 1)
        .read_to_string(&mut text)
        .context("cannot read the scenario")?;
    anyhow::ensure!(text.len() as u64 <= MAX_BYTES, "a scenario has at most {MAX_BYTES} bytes");
    let scenario: Scenario = text.parse()?;
    anyhow::ensure!(!scenario.setup.profile.is_opaque(), "{}", uewire_proto::ConfigError::Opaque);
    let (result, mut out) = (scenario.narrate(), styled_stdout());
    match &result {
        Ok(outcome) => writeln!(out, "{}\nevery invariant held", outcome.story.join("\n"))?,
        Err(failure) => writeln!(out, "{failure}")?,
    }
    out.flush()?;
    if result.is_ok() && !cfg!(feature = "heap") {
        crate::note("the heap was not checked; for that, build the command with --features heap");
    }
    Ok(Outcome::fine_if(result.is_ok()))
}
