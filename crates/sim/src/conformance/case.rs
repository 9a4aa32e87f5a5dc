//! What a case is.

use std::pin::Pin;

use uewire_proto::codec::Side;

use super::tester::{Outcome, Tester};
use crate::Rule;

pub(super) type Script = Pin<Box<dyn Future<Output = Outcome>>>;

pub(super) const SERVER: &[Side] = &[Side::Server];
pub(super) const CLIENT: &[Side] = &[Side::Client];
pub(super) const BOTH: &[Side] = &[Side::Server, Side::Client];

/// An entry of a list of cases: whom it tests, its name, its rule, and what it shows. Its script is
/// the function of that name, or the one expression that follows.
macro_rules! case {
    ($subjects:ident $name:ident $rule:literal $summary:literal) => {
        case!($subjects $name $rule $summary |t| $name(t).await)
    };
    ($subjects:ident $name:ident $rule:literal $summary:literal |$t:ident| $script:expr) => {
        Case {
            name: stringify!($name),
            summary: $summary,
            pace: $crate::conformance::case::Pace::Quick,
            rule: $rule,
            subjects: $crate::conformance::case::$subjects,
            needs: &[],
            is_clean: false,
            script: |$t| Box::pin(async move { $script }),
        }
    };
}
pub(super) use case;

/// How a case fits into a run on the real clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pace {
    /// It waits on no timer of over 2 s.
    Quick,
    /// It waits for up to 65 s.
    Slow,
    /// It is quick, but may bring a faulty server down, so it runs alone and after the others.
    Alone,
}

/// A short script that tests one rule.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Its name, which no other case for the same side has.
    pub name: &'static str,
    /// What it shows, in a sentence.
    pub summary: &'static str,
    /// How long it takes.
    pub pace: Pace,
    pub(super) rule: &'static str,
    pub(super) subjects: &'static [Side],
    /// The cases without which a failure of this one says nothing about its rule.
    pub(super) needs: &'static [&'static str],
    /// Whether it is a step of a clean login, and so explains any other case that misses that step.
    pub(super) is_clean: bool,
    pub(super) script: fn(Tester) -> Script,
}

impl Case {
    /// The rule that it tests.
    pub fn rule(&self) -> Rule {
        Rule::cited(self.rule)
    }

    /// Whether a failure of this case can be explained by one of `other`, which should then run too.
    pub fn builds_on(&self, other: &Self) -> bool {
        self.needs.contains(&other.name) || (other.is_clean && !self.is_clean)
    }

    pub(super) const fn slow(self) -> Self {
        Self { pace: Pace::Slow, ..self }
    }

    pub(super) const fn alone(self) -> Self {
        Self { pace: Pace::Alone, ..self }
    }

    pub(super) const fn clean(self) -> Self {
        Self { is_clean: true, ..self }
    }

    pub(super) const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }
}
