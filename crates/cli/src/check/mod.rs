//! `check`: the conformance cases, over UDP.

pub mod args;
mod output;
mod runner;

use anyhow::{Context as _, anyhow, bail, ensure};
use uewire_codec::primitive::PlayerId;
use uewire_codec::url::Url;
use uewire_codec::{Framing, Side};
use uewire_proto::transform::DatagramCipher;
use uewire_sim::conformance::{
    Case, NotPermitted, Pace, PermittedServer, Reports, Session, Suite, Verdict,
};

use crate::net::{self, Recording};
use crate::output::OutputFile;
use crate::{Outcome, note};
use args::Check;
use runner::{Sockets, Target};

fn permit(url: &Url, is_own: bool) -> anyhow::Result<PermittedServer> {
    PermittedServer::new(net::resolve(url)?, is_own).map_err(|refusal| match refusal {
        NotPermitted::NotLoopback(_) => {
            anyhow!("{refusal}; if that server is yours, say so with --my-server")
        }
        _ => refusal.into(),
    })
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

fn suite(args: &Check) -> anyhow::Result<Suite> {
    let mut profile = args.engine.profile;
    let cipher = args.cipher.read(&mut profile)?;
    let mut suite = Suite::new(profile, args.network_version.unwrap_or_default());
    suite.cipher = cipher.map(|(cipher, key)| DatagramCipher::new(cipher, &key));
    suite.patience = args.patience;
    if let Some(url) = &args.url {
        let text = url.to_string();
        let (_, options) = Url::split(&text);
        let name = if url.option("Name").is_some() { "" } else { &suite.login_url };
        suite.login_url = format!("{name}{options}");
    }
    if let Some(id) = &args.player_id {
        suite.player_id = PlayerId::new(id, &profile);
    }
    suite.map = args.map.clone().unwrap_or(suite.map);

    let side = args.subject().peer();
    let bytes = |name: &str, given: Option<&[u8]>, len: usize| {
        let bytes = given.map_or(vec![0; len], <[u8]>::to_vec);
        let count = bytes.len();
        ensure!(
            count == len,
            "--{name} has {count} bytes, so --engine needs {side}-{name}={count}"
        );
        Ok(bytes)
    };
    let prefix = bytes("prefix", args.prefix.as_deref(), profile.prefix_len(side))?;
    let suffix = bytes("suffix", args.suffix.as_deref(), profile.suffix_len(side))?;
    suite.framing = Some(Framing::new(&prefix, &suffix));
    Ok(suite)
}

fn run_one(session: &mut Session<Sockets>, subject: Side, name: &str) -> anyhow::Result<()> {
    session.run(Case::all(subject).find(|case| case.name == name).as_slice())
}

/// Ends the run unless a clean handshake works.
fn shake_hands(args: &Check, session: &mut Session<Sockets>) -> anyhow::Result<()> {
    run_one(session, args.subject(), "handshake")?;
    let report = session.report("handshake").context("the handshake was not tried")?;
    let cause = match &report.verdict {
        Verdict::Fail { expected, got } if report.may_be_loss => {
            format!("expected {expected}, got {got}")
        }
        Verdict::Skip(reason) => reason.clone(),
        // A server that connects, with a flaw in its packets, can still be tested.
        _ => return Ok(()),
    };
    let hint = match (&session.runner.host.target, session.runner.host.early_exit) {
        (Target::Server(server), _) => {
            format!("\n`uewire ping {}` tells a closed port from another dialect", server.address())
        }
        (Target::Client(_), Some(status)) => format!(
            "; the client ended with {status}\n\
             the client's output is discarded; run it by hand to see why it ended"
        ),
        (Target::Client(_), None) => "\nif the client speaks another, name it with --engine".into(),
    };
    session.runner.host.progress.finish_and_clear();
    _ = output::write(args, std::slice::from_ref(report));
    bail!(
        "not even a clean handshake works in the dialect {}: {cause}{hint}",
        session.suite.profile
    )
}

/// Takes over what a server's Upgrade says, unless that contradicts the command line.
fn learn_build(args: &Check, session: &mut Session<Sockets>) -> anyhow::Result<()> {
    run_one(session, Side::Server, "hello")?;
    let Some(build) = session.report("hello").and_then(|hello| hello.other_build) else {
        return Ok(());
    };
    let version = build.network_version;
    if let Some(given) = args.network_version.filter(|&given| given != version) {
        bail!("the server's network version is {version}, not {given}");
    }
    session.suite.network_version = version;
    session.suite.features = build.features.unwrap_or_default();
    let features = build.features.map(|bits| format!(" and features {bits}")).unwrap_or_default();
    let progress = &session.runner.host.progress;
    progress
        .suspend(|| note(format_args!("using the server's network version {version}{features}")));
    Ok(())
}

/// Runs the picked cases, and gives their results with those of any other that failed.
fn run_cases(
    args: &Check,
    picked: &[&'static Case],
    suite: Suite,
    target: Target,
) -> anyhow::Result<Reports> {
    // The cases that a picked one builds on run too, since they decide what its failure means.
    let is_picked = |case: &Case| picked.iter().any(|picked| picked.name == case.name);
    let cases: Vec<&'static Case> = Case::all(args.subject())
        .filter(|case| is_picked(case) || picked.iter().any(|picked| picked.builds_on(case)))
        .filter(|case| !is_named(case, &args.skip))
        .collect();
    net::catch_interrupts()?;
    let sockets = runner::open(target, args.jobs(), &cases)?;
    let mut session = Session::new(suite, args.subject(), sockets);
    session.is_serial = args.jobs() == 1;
    shake_hands(args, &mut session)?;
    if args.subject() == Side::Server {
        learn_build(args, &mut session)?;
    }
    session.run(&cases)?;
    session.runner.host.progress.finish_and_clear();
    if session.is_serial && args.jobs() > 1 {
        note(
            "the server does not keep two of our players at once, so the cases went one at a time",
        );
    }
    let mut reports = session.finish();
    reports.0.retain(|report| is_picked(report.case) || report.has_failed());
    Ok(reports)
}

pub fn run(args: &Check) -> anyhow::Result<Outcome> {
    let picked = pick(args)?;
    if args.list {
        output::list(&picked, args.json)?;
        return Ok(Outcome::Fine);
    }
    let suite = suite(args)?;
    let target = match &args.url {
        Some(url) => Target::Server(permit(url, args.my_server)?),
        None if args.command.is_empty() => bail!("--client needs a command, after --"),
        None => Target::Client(args.command.clone()),
    };
    // The files are made first, so that a bad path costs no run.
    let mut recording = Recording::create(args.record.as_deref())?;
    let junit = args.junit.as_deref().map(OutputFile::create).transpose()?;

    let reports = run_cases(args, &picked, suite, target)?;
    output::record(&reports.0, &mut recording).context("cannot save the recording")?;
    if let Some(file) = junit {
        output::write_junit(args, &reports, file)?;
    }
    let written = output::write(args, &reports.0);
    // A reader that has seen enough must not turn a failure into a success.
    if let Some(error) = written.err().filter(|it| it.kind() != std::io::ErrorKind::BrokenPipe) {
        return Err(error.into());
    }
    let inconclusive = reports.inconclusive();
    if let Some(reason) = &inconclusive {
        note(format_args!("inconclusive: {reason}"));
    }
    if reports.0.iter().any(|report| args.is_failure(report)) {
        note(format_args!(
            "the cases spoke {}; a near release fails only a few of them, so confirm --engine first",
            args.engine.profile
        ));
        return Ok(Outcome::Failed);
    }
    Ok(if inconclusive.is_some() { Outcome::Inconclusive } else { Outcome::Fine })
}
