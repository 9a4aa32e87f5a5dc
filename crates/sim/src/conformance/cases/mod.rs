//! The cases. Each file lists its own, and each case is the function of its name.

/// An entry of a list of cases: whom it tests, its function, its rule, and what it shows.
macro_rules! case {
    ($subjects:ident $script:ident $rule:literal $summary:literal) => {
        Case {
            name: stringify!($script),
            summary: $summary,
            pace: super::Pace::Quick,
            rule: $rule,
            subjects: super::$subjects,
            needs: &[],
            is_clean: false,
            script: |tester| Box::pin($script(tester)),
        }
    };
}

mod channel;
mod client_handshake;
mod client_login;
mod endings;
mod link;
mod listener;
mod malformed;
mod restart;
mod server_login;

use uewire_proto::codec::Side;

use super::tester::Tester;
use super::trial::Script;
use crate::Rule;

const SERVER: &[Side] = &[Side::Server];
const CLIENT: &[Side] = &[Side::Client];
const BOTH: &[Side] = &[Side::Server, Side::Client];

const LISTS: [&[Case]; 9] = [
    listener::CASES,
    client_handshake::CASES,
    restart::CASES,
    server_login::CASES,
    client_login::CASES,
    link::CASES,
    channel::CASES,
    endings::CASES,
    malformed::CASES,
];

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
    rule: &'static str,
    subjects: &'static [Side],
    /// The cases without which a failure of this one says nothing about its rule.
    pub(super) needs: &'static [&'static str],
    /// Whether it is a step of a clean login, and so explains any other case that misses that step.
    pub(super) is_clean: bool,
    pub(super) script: fn(Tester) -> Script,
}

impl Case {
    /// The cases for servers or for clients. The first is a clean handshake, and the last for
    /// servers asks only whether the server still answers.
    pub fn all(subject: Side) -> impl Iterator<Item = &'static Self> + Clone {
        LISTS.into_iter().flatten().filter(move |case| case.subjects.contains(&subject))
    }

    /// The rule that it tests.
    pub fn rule(&self) -> Rule {
        Rule::cited(self.rule)
    }

    /// Whether a failure of this case can be explained by one of `other`, which should then run too.
    pub fn builds_on(&self, other: &Self) -> bool {
        self.needs.contains(&other.name) || (other.is_clean && !self.is_clean)
    }

    const fn slow(self) -> Self {
        Self { pace: Pace::Slow, ..self }
    }

    const fn alone(self) -> Self {
        Self { pace: Pace::Alone, ..self }
    }

    const fn clean(self) -> Self {
        Self { is_clean: true, ..self }
    }

    const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }
}
