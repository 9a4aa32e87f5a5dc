//! What a case found.

use std::fmt;

use uewire_proto::codec::message::Upgrade;
use uewire_proto::codec::{Profile, Side};

use super::Case;
use super::chart::Chart;
use super::tester::{Outcome, Stop};
use crate::monitor::{Coverage, Finding, Monitor};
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
    /// The server's build, if the case was skipped because the [`Suite`](super::Suite) names another.
    pub other_build: Option<Upgrade>,
    /// Every datagram of the case. Those that the script pretended to lose are marked so.
    pub exchange: Vec<Transit>,
    profile: Profile,
    /// The musts that the monitor saw broken.
    findings: Vec<Finding>,
    /// The datagrams that the monitor points to.
    marked: Vec<u64>,
}

impl Report {
    pub(super) fn new(
        case: &'static Case,
        profile: Profile,
        subject: Side,
        outcome: Outcome,
        exchange: Vec<Transit>,
    ) -> Self {
        let mut monitor = Monitor::new(profile, subject, Coverage::Complete);
        for transit in &exchange {
            monitor.handle_datagram(transit.time, transit.sender, transit.client, &transit.bytes);
        }
        let musts = monitor.findings().iter().filter(|finding| finding.rule.level == Level::Must);
        let may_be_loss = matches!(outcome, Err(Stop::Missed { .. }));
        let mut other_build = None;
        let verdict = match outcome {
            Ok(()) => Verdict::Pass,
            Err(Stop::Fail { expected, got } | Stop::Missed { expected, got }) => {
                Verdict::Fail { expected, got }
            }
            Err(Stop::Skip(reason)) => Verdict::Skip(reason),
            Err(Stop::OtherBuild(build)) => {
                let features =
                    build.features.map(|features| format!(" and the features {features}"));
                let reason = format!(
                    "the server has the network version {}{}",
                    build.network_version,
                    features.unwrap_or_default()
                );
                other_build = Some(build);
                Verdict::Skip(reason)
            }
        };
        let mut report = Self {
            case,
            rule: case.rule(),
            verdict,
            may_be_loss,
            other_build,
            exchange,
            profile,
            findings: musts.cloned().collect(),
            marked: Vec::new(),
        };
        let cause = report.findings.iter().find(|finding| ROOT_CAUSES.contains(&finding.rule.id));
        if let Some(cause) = cause.filter(|_| may_be_loss) {
            report.adopt(cause.clone());
        }
        report
    }

    /// The report of a case that could not be run.
    pub fn skipped(case: &'static Case, reason: &str) -> Self {
        Self::new(
            case,
            Profile::default(),
            Side::Server,
            Err(Stop::Skip(reason.into())),
            Vec::new(),
        )
    }

    fn adopt(&mut self, finding: Finding) {
        self.rule = finding.rule;
        self.marked = finding.datagrams;
        self.verdict = Verdict::Fail { expected: finding.expected.into(), got: finding.got };
    }

    /// Why this failure proves nothing: a simpler case, which it builds on, has not passed.
    fn excuse(&self, all: &[Self]) -> Option<String> {
        let Verdict::Fail { expected, .. } = &self.verdict else { return None };
        let explains = |other: &&Self| match &other.verdict {
            verdict if self.case.needs.contains(&other.case.name) => *verdict != Verdict::Pass,
            Verdict::Fail { expected: missed, .. } => {
                other.case.is_clean && !self.case.is_clean && missed == expected
            }
            _ => false,
        };
        let other = all.iter().find(explains)?;
        Some(format!("it builds on {}, which did not pass", other.case.name))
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
                Chart { exchange: &self.exchange, marked: &self.marked, profile: self.profile }
                    .fmt(f)
            }
        }
    }
}

/// The results of all cases for one endpoint.
#[derive(Clone, Debug)]
#[must_use = "nothing fails until the reports are looked at"]
pub struct Reports(pub Vec<Report>);

/// Settles each verdict in the light of the others, so that a fault is blamed on one rule.
impl FromIterator<Report> for Reports {
    fn from_iter<I: IntoIterator<Item = Report>>(reports: I) -> Self {
        let mut reports: Vec<Report> = reports.into_iter().collect();
        let excuses: Vec<Option<String>> =
            reports.iter().map(|report| report.excuse(&reports)).collect();
        for (report, excuse) in reports.iter_mut().zip(excuses) {
            if let Some(excuse) = excuse {
                report.verdict = Verdict::Skip(excuse);
                report.findings.clear();
            }
        }
        // A fault that shows in every exchange fails one case, and leaves the others their own say.
        let failed = reports.iter().filter(|report| report.has_failed());
        let mut broken: Vec<Rule> = failed.map(|report| report.rule).collect();
        for report in reports.iter_mut().filter(|report| !report.breaks(Level::Must)) {
            if let Some(finding) =
                report.findings.iter().find(|finding| !broken.contains(&finding.rule))
            {
                broken.push(finding.rule);
                report.adopt(finding.clone());
            }
        }
        Self(reports)
    }
}

impl Reports {
    /// For a test: shows each failed must.
    ///
    /// # Panics
    ///
    /// If there is one, or if the suite names another build than the server's.
    #[track_caller]
    pub fn assert_musts(&self) {
        self.assert_none(|report| report.breaks(Level::Must));
    }

    /// As [`assert_musts`](Self::assert_musts), for the shoulds too.
    #[track_caller]
    pub fn assert_all(&self) {
        self.assert_none(Report::has_failed);
    }

    #[track_caller]
    fn assert_none(&self, is_bad: impl Fn(&Report) -> bool) {
        if let Some(report) = self.0.iter().find(|report| report.other_build.is_some()) {
            panic!("{report}");
        }
        let failures = self.0.iter().filter(|report| is_bad(report));
        let failures: Vec<String> = failures.map(Report::to_string).collect();
        assert!(failures.is_empty(), "{} cases failed\n\n{}", failures.len(), failures.join("\n"));
    }
}
