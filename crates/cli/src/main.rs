//! The `uewire` command: a thin front to the libraries, and the only crate that prints.

mod args;
mod check;
mod command;
mod connect;
mod demo;
mod files;
mod key;
mod net;
mod output;
mod ping;
mod probe;
mod replay;
mod report;
mod serve;
mod tree;
mod verbose;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use command::{Cli, Command};

/// How a command ended when nothing kept it from running. An error exits with 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Fine,
    Failed,
    /// Nothing failed, but not all that matters could be tried.
    Inconclusive,
}

impl Outcome {
    fn fine_if(is_fine: bool) -> Self {
        if is_fine { Self::Fine } else { Self::Failed }
    }
}

/// Prints to stderr, and unlike `eprintln!` does not panic if that is closed.
fn note(text: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "uewire: {text}");
}

/// Stdout, buffered. Styles are dropped unless it is a terminal and `NO_COLOR` is unset.
fn styled_stdout() -> impl Write {
    io::BufWriter::with_capacity(1 << 16, anstream::stdout().lock())
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Demo(args) => demo::run(&args),
        Command::Decode(args) => files::decode(&args),
        Command::Encode(args) => files::encode(&args),
        Command::Explain(args) => files::explain(&args),
        Command::Annotate(args) => files::annotate(&args),
        Command::Actors(args) => files::actors(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Connect(args) => connect::run(&args),
        Command::Ping(args) => ping::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "uewire", &mut script);
            io::stdout().write_all(&script)?;
            Ok(Outcome::Fine)
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| key::hide_keys(error).exit());
    if cli.verbose {
        verbose::enable();
    }
    match run(cli.command) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::FAILURE,
        Ok(Outcome::Inconclusive) => ExitCode::from(3),
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            note(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}
