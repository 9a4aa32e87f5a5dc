//! What a run of a scenario reports: the rule that was broken.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How many lines of its story a failure prints.
const STORY_LINES: usize = 30;
/// How many characters of a value a failure keeps.
const VALUE_CHARS: usize = 300;

/// A scenario that broke an invariant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What was broken: the next three fields as one text.
    pub what: String,
    /// The number of the rule in `spec/`, such as `R4`; or `heap`, `poll_timeout`, `setup` or `panic`.
    pub rule: &'static str,
    /// What the rule asks for.
    pub expected: String,
    /// What happened instead.
    pub actual: String,
    /// What led up to it.
    pub story: Vec<String>,
}

impl Failure {
    /// A failure with no story yet.
    #[cold]
    pub fn new(
        rule: &'static str,
        expected: fmt::Arguments<'_>,
        actual: fmt::Arguments<'_>,
    ) -> Box<Self> {
        let expected = printable(&expected.to_string(), VALUE_CHARS);
        let actual = printable(&actual.to_string(), VALUE_CHARS);
        let what = format!("{rule}\n  expected: {expected}\n  actual:   {actual}");
        Box::new(Self { what, rule, expected, actual, story: Vec::new() })
    }
}

/// The end of the story, and what was broken.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hidden = self.story.len().saturating_sub(STORY_LINES);
        self.story[hidden..].iter().try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "BROKEN: {}", self.what)
    }
}

impl std::error::Error for Failure {}

/// The result of something that is checked against the rules.
pub type Checked<T = ()> = Result<T, Box<Failure>>;

/// The failure of a rule, from what it expects and what happened.
#[doc(hidden)]
#[macro_export]
macro_rules! broken {
    ($rule:expr, $expected:literal, $actual:literal) => {
        $crate::report::Failure::new($rule, format_args!($expected), format_args!($actual))
    };
}

/// Returns that failure unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! require {
    ($rule:expr, $condition:expr, $expected:literal, $actual:literal) => {
        if !$condition {
            return Err($crate::report::broken!($rule, $expected, $actual));
        }
    };
}

/// Returns a failure unless the expected value of the subject is the actual one.
#[doc(hidden)]
#[macro_export]
macro_rules! require_eq {
    ($rule:expr, $subject:literal, $expected:expr, $actual:expr) => {
        match (&$expected, &$actual) {
            (expected, actual) if expected != actual => {
                return Err($crate::report::Failure::new(
                    $rule,
                    format_args!("{} {expected:?}", format_args!($subject)),
                    format_args!("{actual:?}"),
                ));
            }
            _ => {}
        }
    };
}

pub use {broken, require, require_eq};

/// Runs a check, and makes a failure of a panic in it.
pub fn catch_panic<T>(check: impl FnOnce() -> Checked<T>) -> Checked<T> {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(broken!("panic", "no panic", "{text}"))
    })
}

/// The first `most` characters of `text`, with those escaped that a terminal would act on.
pub fn printable(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for character in text.chars().take(most) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
