//! Which cases run when, and how often, so that neither the network nor another case decides a verdict.

use std::collections::HashMap;

use uewire_proto::Instant;
use uewire_proto::codec::Side;

use super::case::{Case, Pace};
use super::cases::{STILL_SERVING, TWO_PLAYERS};
use super::report::{Report, Verdict};
use super::reports::Reports;
use super::suite::Suite;
use super::tester::Obstacle;
use super::trial::Trial;
use crate::Rule;

/// A case fails when this many tries have failed before two have passed. If the network spoils one
/// try in 20, that happens by chance to one case in 40,000.
const FAILURES: usize = 4;
/// So many tries, of any cases, must show what only the monitor sees.
const FINDINGS: usize = 3;
/// So many tries that cannot tell skip a case, and so many unanswered probes mean a server is gone.
const SILENCES: usize = 3;

/// Where cases run: in memory, or on sockets.
pub trait Runner {
    /// What can keep it from running them.
    type Error;

    /// Runs one [`Trial`] of each case, side by side if it can, and gives their reports.
    fn run(&mut self, suite: &Suite, cases: &[&'static Case]) -> Result<Vec<Report>, Self::Error>;
}

/// A run of cases against one endpoint.
#[derive(Debug)]
pub struct Session<R> {
    /// What the cases are told. It may be corrected between two calls of [`run`](Self::run).
    pub suite: Suite,
    /// Where they run.
    pub runner: R,
    /// Whether they go one at a time. It gets set if the server cannot hold two of our players.
    pub is_serial: bool,
    subject: Side,
    /// Whether a server has passed a case, and whether it has stopped answering since.
    was_up: bool,
    is_down: bool,
    /// In how many tries the monitor saw each rule broken.
    findings: HashMap<Rule, usize>,
    reports: Vec<Report>,
}

impl<R: Runner> Session<R> {
    /// A session that has run nothing.
    pub fn new(suite: Suite, subject: Side, runner: R) -> Self {
        let (findings, reports) = Default::default();
        Self {
            suite,
            runner,
            is_serial: false,
            subject,
            was_up: false,
            is_down: false,
            findings,
            reports,
        }
    }

    /// The result so far of the case with this name.
    pub fn report(&self, name: &str) -> Option<&Report> {
        self.reports.iter().find(|report| report.case.name == name)
    }

    /// Runs the cases that have yet to pass. The steps of a clean login go first, and set the pace.
    pub fn run(&mut self, cases: &[&'static Case]) -> Result<(), R::Error> {
        let is_settled = |report: &Report| report.has_passed() || report.is_final;
        let cases = cases.iter().filter(|case| !self.report(case.name).is_some_and(is_settled));
        let (clean, others): (Vec<&Case>, Vec<&Case>) = cases.partition(|case| case.is_clean);
        self.reports.retain(|report| clean.iter().all(|case| case.name != report.case.name));
        for case in clean {
            self.suite.is_measuring = !self.is_obstructed();
            self.decide(&[case])?;
        }
        self.suite.login_obstacle = self.report("login").and_then(|login| match &login.verdict {
            Verdict::Pass => None,
            Verdict::Fail { .. } => Some("not even a clean login works".into()),
            Verdict::Skip(reason) => Some(reason.clone()),
        });

        let (alone, together): (Vec<&Case>, Vec<&Case>) =
            others.iter().partition(|case| case.pace == Pace::Alone);
        if self.subject == Side::Server
            && together.len() > 1
            && self.report("join").is_some_and(Report::has_passed)
        {
            self.decide(&[&TWO_PLAYERS])?;
            let probe = self.reports.pop_if(|probe| !probe.is_final);
            self.is_serial |= probe.is_some_and(|probe| probe.has_failed());
        }
        let size = if self.is_serial { 1 } else { usize::MAX };
        together.chunks(size).chain(alone.chunks(1)).try_for_each(|batch| self.decide(batch))
    }

    /// The results, in the order of [`Case::all`].
    pub fn finish(mut self) -> Reports {
        for report in &mut self.reports {
            report.findings.retain(|finding| self.findings[&finding.rule] >= FINDINGS);
        }
        let place = |case: &Case| Case::all(self.subject).position(|other| other.name == case.name);
        self.reports.sort_by_cached_key(|report| place(report.case));
        Reports::settle(self.reports)
    }

    /// Whether a step of a clean login has not passed, so that skips are no accident.
    fn is_obstructed(&self) -> bool {
        self.reports.iter().any(|report| report.case.is_clean && !report.has_passed())
    }

    /// Tries the cases side by side until each has a verdict.
    fn decide(&mut self, cases: &[&'static Case]) -> Result<(), R::Error> {
        let mut tries: HashMap<&str, Vec<Report>> = HashMap::new();
        let (mut open, mut refused) = (cases.to_vec(), Vec::new());
        while !open.is_empty() {
            let is_crowded = open.len() > 1 && !self.is_obstructed();
            for report in self.try_once(&std::mem::take(&mut open))? {
                let case = report.case;
                for finding in &report.findings {
                    *self.findings.entry(finding.rule).or_default() += 1;
                }
                // A game may refuse a player because of the others, as when it is full.
                if is_crowded && report.is_refused && !report.is_final {
                    refused.push(case);
                    continue;
                }
                if report.has_passed() && (case.is_clean || case.name == TWO_PLAYERS.name) {
                    self.suite.delays = report.delays;
                }
                let tries = tries.entry(case.name).or_default();
                tries.push(report);
                match self.verdict(tries) {
                    Some(report) => self.keep(report.clone()),
                    None => open.push(case),
                }
            }
            self.suite.is_measuring = false;
        }
        refused.chunks(1).try_for_each(|alone| self.decide(alone))
    }

    /// Notes a verdict in the place of any earlier one, unless that is why the server is gone.
    fn keep(&mut self, report: Report) {
        if !self.report(report.case.name).is_some_and(|earlier| earlier.is_final) {
            self.reports.retain(|earlier| earlier.case.name != report.case.name);
            self.reports.push(report);
        }
    }

    /// The try that stands for all of a case's, once there are enough of them.
    fn verdict<'a>(&self, tries: &'a [Report]) -> Option<&'a Report> {
        let last = tries.last()?;
        let failures = tries.iter().filter(|report| report.has_failed()).count();
        let passes = tries.iter().filter(|report| report.has_passed()).count();
        // A slow case takes a minute, and one that heard nothing has asked several times.
        let is_heard = last.exchange.iter().any(|transit| transit.sender == self.subject);
        let is_costly = last.case.pace == Pace::Slow || !is_heard;
        let (enough_failures, enough_passes) = if is_costly { (2, 1) } else { (FAILURES, 2) };
        let is_unconfirmed = last.findings.iter().any(|it| self.findings[&it.rule] < FINDINGS);
        let is_decided = match last.verdict {
            _ if last.is_final => true,
            Verdict::Fail { .. } => failures >= enough_failures,
            _ if is_unconfirmed => false,
            Verdict::Pass => failures == 0 || passes >= enough_passes,
            Verdict::Skip(_) => {
                let is_expected = last.obstacle == Obstacle::Inapplicable || self.is_obstructed();
                (is_expected && failures == 0) || tries.len() - failures - passes >= SILENCES
            }
        };
        is_decided.then_some(last)
    }

    /// Runs each case once. A server that is gone afterwards is blamed for that alone.
    fn try_once(&mut self, cases: &[&'static Case]) -> Result<Vec<Report>, R::Error> {
        if self.is_down {
            return Ok(cases.iter().map(|case| self.not_run(case)).collect());
        }
        let mut batch = self.runner.run(&self.suite, cases)?;
        self.was_up |= self.subject == Side::Server && batch.iter().any(Report::has_passed);
        let mut probes = Vec::new();
        while self.was_up && probes.len() < SILENCES && probes.iter().all(Report::has_failed) {
            probes.append(&mut self.runner.run(&self.suite, &[&STILL_SERVING])?);
        }
        let Some(mut probe) = probes.pop().filter(Report::has_failed) else { return Ok(batch) };
        self.is_down = true;

        let transits = batch.iter().flat_map(|report| &report.exchange);
        let heard_at = transits.filter(|it| it.sender == Side::Server).map(|it| it.time).max();
        let got = if let [culprit] = &mut batch[..] {
            (probe.case, probe.exchange) = (culprit.case, std::mem::take(&mut culprit.exchange));
            "no answer to the next client"
        } else {
            "silence, since one of the cases that ran side by side; --jobs 1 shows which"
        };
        let expected = "a server that goes on serving".into();
        probe.verdict = Verdict::Fail { expected, got: got.into() };
        probe.is_final = true;
        self.keep(probe);
        for report in batch.iter_mut().filter(|report| Some(report.ended_at) > heard_at) {
            *report = self.not_run(report.case);
        }
        Ok(batch)
    }

    fn not_run(&self, case: &'static Case) -> Report {
        let mut trial = Trial::of_client(case, &self.suite, crate::Network::SERVER, Instant::ZERO);
        let mut report = trial.stop("the server no longer answers");
        report.is_final = true;
        report
    }
}
