//! A scenario as a file: a line with the format's version, the setup, and a step on each line.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::{Scenario, Step, migrate};
use crate::report::printable;

const HEADER: &str = "uewire-scenario 3";
/// The most steps in a file.
const MAX_STEPS: usize = 100_000;

/// Why a text is not a scenario.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {what}")]
#[non_exhaustive]
pub struct ScenarioError {
    /// The line, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub what: String,
}

/// Leaves out the fields that a reader would give the same value, but for those that say what the
/// step is about.
fn omit_defaults(value: &mut Value) {
    const KEPT: [&str; 7] =
        ["datagram", "channel", "bits", "hex", "fragment", "accepting", "answering"];
    let Value::Object(fields) = value else { return };
    fields.retain(|key, value| {
        omit_defaults(value);
        let is_default = match &*value {
            Value::Null => return false,
            Value::Object(fields) => fields.is_empty(),
            other => other == false || other == 0 || other == "",
        };
        !is_default || KEPT.contains(&key.as_str())
    });
}

/// The step as a line of a file.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = serde_json::to_value(self).or(Err(fmt::Error))?;
        omit_defaults(&mut line);
        write!(f, "{line}")
    }
}

/// The scenario as a file of the latest version.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        writeln!(f, "{}", serde_json::to_string(&self.setup).or(Err(fmt::Error))?)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}

/// Reads any version, with the meaning that it had. Blank lines, and lines that start with `#`, are passed over.
impl FromStr for Scenario {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let error = |line: usize, what: String| ScenarioError { line, what: printable(&what, 300) };
        // A line ends in LF, CR LF or CR alone.
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let numbered = (1..).zip(lines.map(str::trim));
        let mut lines = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));

        let (number, header) = lines.next().unwrap_or((1, ""));
        let version = match header {
            "uewire-scenario 1" => 1,
            "uewire-scenario 2" => 2,
            HEADER => 3,
            _ => {
                let what = format!("a scenario starts with `{HEADER}`, or an earlier version");
                return Err(error(number, what));
            }
        };
        let (number, setup) = lines.next().unwrap_or((number + 1, ""));
        let setup = if version < 3 { migrate::setup(setup) } else { serde_json::from_str(setup) };
        let setup = setup.map_err(|fault| error(number, fault.to_string()))?;
        let read_step = |line: &str| match version {
            1 => migrate::step_of_version_1(line, &setup.profile),
            2 => migrate::step_of_version_2(line, &setup.profile),
            _ => serde_json::from_str(line),
        };

        let mut steps = Vec::new();
        for (number, line) in lines {
            if steps.len() == MAX_STEPS {
                return Err(error(number, format!("more than {MAX_STEPS} steps")));
            }
            steps.push(read_step(line).map_err(|fault| error(number, fault.to_string()))?);
        }
        Ok(Self { setup, steps })
    }
}
