//! A scenario as a file: a line with the format's version, the setup, and a step on each line.

use std::fmt;
use std::str::FromStr;

use super::Scenario;

const HEADER: &str = "uewire-scenario 1";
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

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\n{}", serde_json::to_string(&self.setup).or(Err(fmt::Error))?)?;
        self.steps.iter().try_for_each(|step| {
            writeln!(f, "{}", serde_json::to_string(step).or(Err(fmt::Error))?)
        })
    }
}

/// Blank lines, and lines that start with `#`, are passed over.
impl FromStr for Scenario {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let mut lines = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let error = |line, what: String| ScenarioError {
            line,
            what: what.chars().take(300).filter(|c| !c.is_control()).collect(),
        };
        let (number, header) = lines.next().unwrap_or((1, ""));
        if header != HEADER {
            return Err(error(
                number,
                format!("a scenario that this version reads starts with `{HEADER}`"),
            ));
        }
        let (number, setup) = lines.next().unwrap_or((number + 1, ""));
        let setup =
            serde_json::from_str(setup).map_err(|fault| error(number, fault.to_string()))?;
        let steps = lines.by_ref().take(MAX_STEPS).map(|(number, step)| {
            serde_json::from_str(step).map_err(|fault| error(number, fault.to_string()))
        });
        let steps = steps.collect::<Result<_, _>>()?;
        lines.next().map_or(Ok(Self { setup, steps }), |(number, _)| {
            Err(error(number, format!("more than {MAX_STEPS} steps")))
        })
    }
}
