//! What `check` adds to a run on sockets: the clients' processes, and the progress bar.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context as _, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use uewire_sim::conformance::{self, Case, Host, PermittedServer, Report};

use crate::net;

pub type Sockets = conformance::Sockets<Run>;

/// What is under test.
pub enum Target {
    Server(PermittedServer),
    /// The command that starts a client.
    Client(Vec<String>),
}

/// A client's process, which ends with its case.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Run {
    pub target: Target,
    pub progress: ProgressBar,
    /// How the latest client ended, if it did so before its case.
    pub early_exit: Option<ExitStatus>,
    /// The cases that have yet to run for the first time.
    untried: HashSet<&'static str>,
}

pub fn open(target: Target, jobs: usize, cases: &[&'static Case]) -> anyhow::Result<Sockets> {
    let server = if let Target::Server(server) = target { Some(server) } else { None };
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {elapsed}")?;
    let progress = ProgressBar::new(cases.len() as u64).with_style(style);
    let run = Run {
        target,
        progress: progress.with_finish(ProgressFinish::AndClear),
        early_exit: None,
        untried: cases.iter().map(|case| case.name).collect(),
    };
    Ok(Sockets::new(run, server, jobs, cases.len())?)
}

impl Host for Run {
    type Error = anyhow::Error;
    type Client = Process;

    fn start_client(&mut self, address: SocketAddr) -> anyhow::Result<Process> {
        let Target::Client(command) = &self.target else { bail!("a server is under test") };
        spawn(command, address)
    }

    fn try_ended(&mut self, report: &Report, client: Option<Process>) {
        self.early_exit = client.and_then(|mut client| client.0.try_wait().ok()?);
        self.progress.inc(self.untried.remove(report.case.name).into());
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        self.progress.tick();
        ensure!(!net::is_interrupted(), "interrupted");
        Ok(())
    }
}

fn spawn(command: &[String], address: SocketAddr) -> anyhow::Result<Process> {
    let fill = |word: &String| {
        word.replace("{address}", &address.to_string())
            .replace("{host}", &address.ip().to_string())
            .replace("{port}", &address.port().to_string())
    };
    let mut words: Vec<String> = command.iter().map(fill).collect();
    if words == command {
        words.push(address.to_string());
    }
    // An input that stays open keeps a client going that reads commands from it.
    let child = Command::new(&words[0])
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    child.map(Process).with_context(|| format!("cannot start {:?}", words[0]))
}
