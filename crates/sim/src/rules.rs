//! The rules of `spec/` to which the monitor and the conformance cases hold any implementation.

use std::fmt;

/// A rule on each line: its number, its level and its text. A packaged crate cannot read `spec/`,
/// so this is a copy, which a test holds equal to it.
const RULES: &str = include_str!("rules.txt");

/// How binding a rule is. The third level of `spec/`, "ours", binds no other implementation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// Real engines rely on it, or security does.
    Must,
    /// Engines do it, and peers survive without.
    Should,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Must => "must",
            Self::Should => "should",
        })
    }
}

/// A numbered rule of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rule {
    /// Its number, such as `H4`.
    pub id: &'static str,
    /// How binding it is.
    pub level: Level,
    /// What it says, on one line.
    pub text: &'static str,
}

impl Rule {
    /// Every rule that the monitor or a case cites.
    pub fn all() -> impl Iterator<Item = Self> {
        RULES.lines().filter_map(|line| {
            let (id, rest) = line.split_once(' ')?;
            let (level, text) = rest.split_once(' ')?;
            let level = if level == "must" { Level::Must } else { Level::Should };
            Some(Self { id, level, text })
        })
    }

    pub(crate) fn cited(id: &str) -> Self {
        Self::all().find(|rule| rule.id == id).expect("rules.txt has every rule that is cited")
    }
}

/// As in `H4 (must): A response counts only if ...`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.id, self.level, self.text)
    }
}
