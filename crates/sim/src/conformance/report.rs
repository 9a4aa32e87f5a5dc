//! What a case found.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::message::Upgrade;

use super::case::Case;
use super::chart::Chart;
use super::suite::{Delays, Suite};
use super::tester::{Obstacle, Outcome, Stop, Tester};
use crate::monitor::{Coverage, Finding, Monitor, ONE_REPLY};
use crate::{Level, Rule, Transit};

/// Who breaks one of these cannot be understood, which explains whatever else a case misses.
const ROOT_CAUSES: [&str; 5] = ["L12", "L13", "H21", "H22", "R1"];

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The endpoint kept the rule.
    Pass,
    /// It broke the rule.
    Fail {
        /// What the rule asks for here.
        expected: String,
        /// What the endpoint did instead.
        got: String,
    },
    /// The case cannot tell, for this reason.
    Skip(String),
}

/// The result of one case. It displays a failure with its rule and a chart of the exchange.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The case.
    pub case: &'static Case,
    /// The case's rule, or another must that the wire monitor saw broken on the way.
    pub rule: Rule,
    /// How it ended.
    pub verdict: Verdict,
    /// Whether the case failed because an answer did not come, which a real network can cause too.
    pub may_be_loss: bool,
    /// The server's build, if the case was skipped because the suite names another.
    pub other_build: Option<Upgrade>,
    /// Every datagram of the case. Those that the script pretended to lose are marked so.
    pub exchange: Vec<Transit>,
    /// How long it ran.
    pub time: Duration,
    pub(super) ended_at: Instant,
    /// Why it was skipped, if it was.
    pub(super) obstacle: Obstacle,
    pub(super) delays: Delays,
    pub(super) is_refused: bool,
    /// Whether the endpoint has crashed or stopped, so that another try would add nothing.
    pub(super) is_final: bool,
    /// The musts that the monitor saw broken.
    pub(super) findings: Vec<Finding>,
    /// The datagrams that the monitor points to.
    marked: Vec<u64>,
    suite: Arc<Suite>,
}

impl Report {
    pub(super) fn new(
        case: &'static Case,
        t: &Tester,
        outcome: Outcome,
        began_at: Instant,
    ) -> Self {
        let io = t.io.borrow();
        let mut monitor = Monitor::new(t.suite.profile, t.subject, Coverage::Complete);
        for transit in &io.exchange {
            let clear = t.suite.decrypt(transit);
            let bytes = clear.as_ref().unwrap_or(&transit.bytes);
            monitor.handle_datagram(transit.time, transit.sender, transit.client, bytes);
        }
        let musts = monitor.findings().iter().filter(|finding| finding.rule.level == Level::Must);
        let mut report = Self {
            case,
            rule: case.rule(),
            verdict: Verdict::Pass,
            may_be_loss: matches!(outcome, Err(Stop::Fail { is_absence: true, .. })),
            other_build: io.other_build,
            exchange: io.exchange.clone(),
            time: io.now - began_at,
            ended_at: io.now,
            obstacle: Obstacle::Blocked,
            delays: io.delays,
            is_refused: io.is_refused,
            is_final: false,
            findings: musts.cloned().collect(),
            marked: Vec::new(),
            suite: Arc::clone(&t.suite),
        };
        match outcome {
            Ok(()) => {}
            Err(Stop::Fail { expected, got, .. }) => {
                report.verdict = Verdict::Fail { expected, got }
            }
            Err(Stop::Skip(obstacle, reason)) => report.skip(obstacle, reason),
        }
        let decides = |finding: &&Finding| match report.verdict {
            Verdict::Pass => finding.rule == report.rule,
            _ => report.may_be_loss && ROOT_CAUSES.contains(&finding.rule.id),
        };
        if let Some(finding) = report.findings.iter().find(decides) {
            report.adopt(finding.clone());
        }
        // A network that duplicates draws extra replies too. Only the cases of that rule send so
        // few requests that a repeat means something.
        report.findings.retain(|finding| finding.expected != ONE_REPLY);
        report
    }

    pub(super) fn adopt(&mut self, finding: Finding) {
        self.rule = finding.rule;
        self.marked = finding.datagrams;
        self.verdict = Verdict::Fail { expected: finding.expected.into(), got: finding.got };
    }

    pub(super) fn skip(&mut self, obstacle: Obstacle, reason: impl ToString) {
        self.rule = self.case.rule();
        self.obstacle = obstacle;
        self.verdict = Verdict::Skip(reason.to_string());
    }

    /// Whether the case passed.
    pub fn has_passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    /// Whether the case failed.
    pub fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Fail { .. })
    }

    /// Whether the case failed, on a rule of this level.
    pub fn breaks(&self, level: Level) -> bool {
        self.has_failed() && self.rule.level == level
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Case { name, summary, .. } = self.case;
        match &self.verdict {
            Verdict::Pass => writeln!(f, "{name}: passed"),
            Verdict::Skip(reason) => writeln!(f, "{name}: skipped, since {reason}"),
            Verdict::Fail { expected, got } => {
                writeln!(f, "{name}: {summary}")?;
                writeln!(f, "  rule      {}", self.rule)?;
                writeln!(f, "  expected  {expected}")?;
                writeln!(f, "  got       {got}")?;
                Chart { exchange: &self.exchange, marked: &self.marked, suite: &self.suite }.fmt(f)
            }
        }
    }
}
