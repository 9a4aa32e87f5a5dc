//! The verdict on a whole run.

use super::report::{Report, Verdict};
use super::tester::Obstacle;
use crate::{Level, Rule};

/// The results of all cases for one endpoint.
#[derive(Clone, Debug)]
#[must_use = "nothing fails until the reports are looked at"]
pub struct Reports(pub Vec<Report>);

/// The simpler case that explains why this one has not passed.
fn cause<'a>(report: &Report, all: &'a [Report]) -> Option<&'a Report> {
    let is_blocked =
        matches!(report.verdict, Verdict::Skip(_)) && report.obstacle == Obstacle::Blocked;
    all.iter().find(|other| match (&report.verdict, &other.verdict) {
        _ if report.is_final => false,
        _ if report.case.needs.contains(&other.case.name) => {
            (report.has_failed() && !other.has_passed()) || (is_blocked && other.has_failed())
        }
        (Verdict::Fail { expected, .. }, Verdict::Fail { expected: missed, .. }) => {
            other.case.is_clean && !report.case.is_clean && missed == expected
        }
        _ => false,
    })
}

impl Reports {
    /// Settles each verdict in the light of the others, so that a fault is blamed on one rule.
    pub(super) fn settle(mut reports: Vec<Report>) -> Self {
        let unsettled = reports.clone();
        for report in &mut reports {
            if let Some(cause) = cause(report, &unsettled) {
                let obstacle =
                    if cause.has_failed() { Obstacle::Inapplicable } else { cause.obstacle };
                report.skip(
                    obstacle,
                    format!("it builds on {}, which did not pass", cause.case.name),
                );
                report.findings.clear();
            }
        }
        // A fault that shows in every exchange fails one case, and leaves the others their own say.
        let failed = reports.iter().filter(|report| report.has_failed());
        let mut broken: Vec<Rule> = failed.map(|report| report.rule).collect();
        for report in reports.iter_mut().filter(|report| !report.breaks(Level::Must)) {
            if let Some(finding) = report.findings.iter().find(|it| !broken.contains(&it.rule)) {
                broken.push(finding.rule);
                report.adopt(finding.clone());
            }
        }
        Self(reports)
    }

    /// Why the run proves too little, if no must failed and some could not be tried.
    ///
    /// A case does not count if the dialect lacks what it tests, if a failed should explains its skip,
    /// or if it could not be set up and another case of its rule has passed.
    pub fn inconclusive(&self) -> Option<String> {
        let is_kept =
            |rule: Rule| self.0.iter().any(|other| other.rule == rule && other.has_passed());
        let untried = self.0.iter().filter_map(|report| {
            let Verdict::Skip(reason) = &report.verdict else { return None };
            let counts = match report.obstacle {
                Obstacle::Inapplicable => false,
                Obstacle::Setup => !is_kept(report.rule),
                Obstacle::Blocked => true,
            };
            (counts && report.rule.level == Level::Must).then_some((report.case, reason))
        });
        // A step of a clean login has the reason that the others follow from.
        let (case, reason) = untried.clone().min_by_key(|(case, _)| !case.is_clean)?;
        let cases = match untried.count() {
            1 => format!("the must {}", case.name),
            count => format!("{count} musts, such as {},", case.name),
        };
        let has_failed = self.0.iter().any(|report| report.breaks(Level::Must));
        (!has_failed).then(|| format!("{cases} could not be tried: {reason}"))
    }

    /// For a test: shows each failed must.
    ///
    /// # Panics
    ///
    /// If there is one, or if the run is [inconclusive](Self::inconclusive).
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
        if let Some(reason) = self.inconclusive() {
            panic!("inconclusive: {reason}");
        }
        let failures = self.0.iter().filter(|report| is_bad(report));
        let failures: Vec<String> = failures.map(Report::to_string).collect();
        assert!(failures.is_empty(), "{} cases failed\n\n{}", failures.len(), failures.join("\n"));
    }
}
