//! `check`: the conformance cases, over UDP.

pub mod args;
mod output;
mod runner;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use uewire_codec::Side;
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_sim::conformance::{Case, Pace, Report, Reports, Suite, Verdict};

use crate::net::{self, Recording};
use crate::{Outcome, note};
use args::Check;
use runner::{Finished, Runner, Target};

/// The cases send malformed datagrams, so they go only to a server that is the user's own.
fn permitted(mut server: SocketAddr, is_own: bool) -> anyhow::Result<SocketAddr> {
    server.set_ip(server.ip().to_canonical());
    let ip = server.ip();
    let is_one_host =
        !ip.is_multicast() && !ip.is_unspecified() && ip != std::net::Ipv4Addr::BROADCAST;
    ensure!(is_one_host, "{ip} is not the address of one server");
    ensure!(
        ip.is_loopback() || is_own,
        "{ip} is not on loopback, and the cases can bring a faulty server down; \
         if that server is yours, say so with --my-server"
    );
    Ok(server)
}

/// Whether one of the patterns of `--case` or `--skip` names this case.
fn is_named(case: &Case, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => case.name.starts_with(start),
        None => case.name == pattern || case.rule().id.eq_ignore_ascii_case(pattern),
    })
}

fn pick(args: &Check) -> anyhow::Result<Vec<&'static Case>> {
    let subject = args.subject();
    for pattern in args.case.iter().chain(&args.skip) {
        let is_known = Case::all(subject).any(|case| is_named(case, std::slice::from_ref(pattern)));
        ensure!(is_known, "no case for a {subject} matches {pattern:?}; --list shows them");
    }
    let picked: Vec<&'static Case> = Case::all(subject)
        .filter(|case| args.case.is_empty() || is_named(case, &args.case))
        .filter(|case| !is_named(case, &args.skip))
        .filter(|case| !args.quick || case.pace != Pace::Slow)
        .collect();
    ensure!(!picked.is_empty(), "--quick and --skip leave no case to run");
    Ok(picked)
}

fn suite(args: &Check) -> Suite {
    let mut suite = Suite::new(args.engine.profile, args.network_version.unwrap_or_default());
    suite.patience = args.patience;
    if let Some(url) = &args.url {
        let text = url.to_string();
        let (_, options) = Url::split(&text);
        let name = if url.option("Name").is_some() { "" } else { &suite.login_url };
        suite.login_url = format!("{name}{options}");
    }
    if let Some(id) = &args.player_id {
        suite.player_id = PlayerId::new(id, &suite.profile);
    }
    suite.map = args.map.clone().unwrap_or(suite.map);
    suite
}

/// A run, from the first handshake to the last case.
struct Session<'a> {
    args: &'a Check,
    runner: Runner,
    progress: ProgressBar,
    results: Vec<Finished>,
    is_down: bool,
}

impl Session<'_> {
    fn run_one(&mut self, name: &str) -> anyhow::Result<Finished> {
        let case = Case::all(self.args.subject()).find(|case| case.name == name);
        let finished = self.runner.run(case.as_slice(), &ProgressBar::hidden())?.pop();
        finished.with_context(|| format!("there is no case {name}"))
    }

    /// Ends the run unless a clean handshake works.
    fn shake_hands(&mut self) -> anyhow::Result<()> {
        let finished = self.run_one("handshake")?;
        let cause = match &finished.report.verdict {
            Verdict::Pass => return self.keep_if_fatal(finished),
            Verdict::Fail { expected, got } => format!("expected {expected}, got {got}"),
            Verdict::Skip(reason) => reason.clone(),
        };
        // A server that connects, with a flaw in its packets, can still be tested.
        if finished.report.has_failed() && !finished.report.may_be_loss {
            return self.keep_if_fatal(finished);
        }
        let exit = finished.exit.map(|status| format!("; the client ended with {status}"));
        let hint = match &self.runner.target {
            Target::Server(server) => {
                format!("`uewire ping {server}` tells a closed port from another dialect")
            }
            Target::Client(_) if exit.is_some() => {
                "the client's output is discarded; run it by hand to see why it ended".into()
            }
            Target::Client(_) => "if the client speaks another, name it with --engine".into(),
        };
        self.progress.finish_and_clear();
        _ = output::write(self.args, &[(&finished.report, finished.time)]);
        bail!(
            "not even a clean handshake works in the dialect {}: {cause}{}\n{hint}",
            self.args.engine.profile,
            exit.unwrap_or_default()
        )
    }

    /// Takes over what a server's Upgrade says, unless that contradicts the command line.
    fn learn_build(&mut self) -> anyhow::Result<()> {
        let finished = self.run_one("hello")?;
        let Some(build) = finished.report.other_build else { return self.keep_if_fatal(finished) };
        let version = build.network_version;
        if let Some(given) = self.args.network_version.filter(|&given| given != version) {
            bail!("the server's network version is {version}, not {given}");
        }
        self.runner.suite.network_version = version;
        self.runner.suite.features = build.features.unwrap_or_default();
        let features = build.features.map(|features| format!(" and features {features}"));
        self.progress.suspend(|| {
            note(format_args!(
                "using the server's network version {version}{}",
                features.unwrap_or_default()
            ));
        });
        Ok(())
    }

    /// Keeps the result of a first look at the server only if it brought the server down.
    fn keep_if_fatal(&mut self, finished: Finished) -> anyhow::Result<()> {
        let mut batch = vec![finished];
        self.check_server_is_up(&mut batch)?;
        if self.is_down {
            self.results.append(&mut batch);
        }
        Ok(())
    }

    /// Runs cases side by side. A server that is gone afterwards is blamed for that alone.
    fn run_batch(&mut self, cases: &[&'static Case]) -> anyhow::Result<()> {
        if self.is_down {
            let skipped = |&case: &&'static Case| Finished {
                report: Report::skipped(case, "the server no longer answers"),
                time: Duration::ZERO,
                ended_at: Default::default(),
                exit: None,
            };
            self.results.extend(cases.iter().map(skipped));
            return Ok(());
        }
        let mut batch = self.runner.run(cases, &self.progress)?;
        self.check_server_is_up(&mut batch)?;
        // One lost datagram or one stall must not fail a case, so a missing answer has to repeat itself.
        let is_doubtful = |finished: &mut Finished| {
            let report = &finished.report;
            !self.is_down
                && report.has_failed()
                && report.may_be_loss
                && report.case.pace != Pace::Slow
        };
        let again: Vec<_> =
            batch.extract_if(.., is_doubtful).map(|finished| finished.report.case).collect();
        self.results.append(&mut batch);
        if !again.is_empty() {
            self.progress.inc_length(again.len() as u64);
            let mut batch = self.runner.run(&again, &self.progress)?;
            self.check_server_is_up(&mut batch)?;
            self.results.append(&mut batch);
        }
        Ok(())
    }

    fn check_server_is_up(&mut self, batch: &mut Vec<Finished>) -> anyhow::Result<()> {
        if self.args.client {
            return Ok(());
        }
        let heard_at = self.runner.heard_at;
        // A server that works in frames has yet to act on the last datagrams of these cases.
        std::thread::sleep(self.args.patience / 50);
        let mut probe = self.run_one("still_serving")?;
        self.is_down = probe.report.has_failed();
        if !self.is_down {
            return Ok(());
        }
        let expected = "a server that goes on serving".into();
        if let [culprit] = &mut batch[..] {
            culprit.report.rule = probe.report.rule;
            culprit.report.verdict =
                Verdict::Fail { expected, got: "no answer to the next client".into() };
            return Ok(());
        }
        for finished in batch.iter_mut().filter(|finished| finished.ended_at > heard_at) {
            finished.report = Report::skipped(finished.report.case, "the server stopped answering");
        }
        let got =
            "silence, since one of the cases that ran side by side; --jobs 1 shows which".into();
        probe.report.verdict = Verdict::Fail { expected, got };
        batch.push(probe);
        Ok(())
    }

    fn run_all(&mut self, cases: &[&'static Case]) -> anyhow::Result<()> {
        self.shake_hands()?;
        if self.args.subject() == Side::Server && !self.is_down {
            self.learn_build()?;
        }
        let (alone, together): (Vec<&Case>, Vec<&Case>) =
            cases.iter().partition(|case| case.pace == Pace::Alone);
        let size = if self.args.jobs() == 1 { 1 } else { usize::MAX };
        together.chunks(size).chain(alone.chunks(1)).try_for_each(|batch| self.run_batch(batch))
    }
}

pub fn run(args: &Check) -> anyhow::Result<Outcome> {
    let picked = pick(args)?;
    if args.list {
        output::list(&picked, args.json)?;
        return Ok(Outcome::Fine);
    }
    let target = match &args.url {
        Some(url) => Target::Server(permitted(net::resolve(url)?, args.my_server)?),
        None if args.command.is_empty() => bail!("--client needs a command, after --"),
        None => Target::Client(args.command.clone()),
    };
    let mut recording = Recording::create(args.record.as_deref())?;
    let junit = args.junit.as_deref().map(output::Junit::create).transpose()?;

    // The cases that a picked one builds on run too, since they decide what its failure means.
    let is_picked = |case: &Case| picked.iter().any(|picked| picked.name == case.name);
    let is_needed =
        |case: &&Case| is_picked(case) || picked.iter().any(|picked| picked.builds_on(case));
    let cases: Vec<&'static Case> = Case::all(args.subject())
        .filter(is_needed)
        .filter(|case| !is_named(case, &args.skip))
        .collect();
    net::catch_interrupts()?;
    let progress = ProgressBar::new(cases.len() as u64);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {elapsed}")?);
    // Besides the cases, some probes need ports.
    let runner = Runner::new(suite(args), target, args.jobs(), cases.len() + 16)?;
    let mut session = Session { args, runner, progress, results: Vec::new(), is_down: false };
    let ran = session.run_all(&cases);
    session.progress.finish_and_clear();
    ran?;

    // Of two results for one case, the first is the one that was run.
    let result_of = |case: &Case| {
        session.results.iter().find(|finished| finished.report.case.name == case.name)
    };
    let results: Vec<&Finished> = Case::all(args.subject()).filter_map(result_of).collect();
    let settled: Reports = results.iter().map(|finished| finished.report.clone()).collect();
    let shown: Vec<(&Report, Duration)> = settled
        .0
        .iter()
        .zip(results.iter().map(|finished| finished.time))
        .filter(|(report, _)| is_picked(report.case) || report.has_failed())
        .collect();
    output::record(&shown, &mut recording).context("cannot save the recording")?;
    if let Some(junit) = junit {
        junit.write(args, &shown)?;
    }
    let has_failed = shown.iter().any(|(report, _)| args.is_failure(report));
    let written = output::write(args, &shown);
    if has_failed {
        note(format_args!(
            "the cases spoke {}; a near release fails only a few of them, so confirm --engine first",
            args.engine.profile
        ));
    }
    match written {
        // A reader that has seen enough must not turn a failure into a success.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Outcome::fine_if(!has_failed)),
    }
}

#[cfg(test)]
mod tests {
    use super::permitted;

    #[test]
    fn only_loopback_is_permitted_unless_the_server_is_declared_ones_own() {
        let verdicts = |address: &str| {
            [false, true].map(|is_own| permitted(address.parse().unwrap(), is_own).is_ok())
        };
        for address in ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(verdicts(address), [true, true], "{address}");
        }
        for address in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            assert_eq!(verdicts(address), [false, true], "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "233.252.0.1:1", "255.255.255.255:1"] {
            assert_eq!(verdicts(address), [false, false], "{address}");
        }
    }
}
