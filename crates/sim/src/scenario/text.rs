//! A scenario as a file: a line with the format's version, the setup, and a step on each line.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::steps::Party;
use super::{
    Browse, Call, End, ForgedHandshake, ForgedPacket, Pause, Relocation, Scenario, Sending, Step,
};
use crate::report::printable;

const HEADER_1: &str = "uewire-scenario 1";
const HEADER_2: &str = "uewire-scenario 2";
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

/// Declares version 2's form of a step, and how each variant converts both ways.
macro_rules! lines {
    (
        $($name:ident { $($field:ident: $type:ty),* } = $variant:ident($($value:ident),*);)*
        ---
        $($wide:ident($fields:ty) = $wide_variant:ident;)*
    ) => {
        #[derive(Serialize, Deserialize)]
        #[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
        enum Line {
            $($name { $(#[serde(default)] $field: $type),* },)*
            $($wide($fields),)*
            Call { by: Party, #[serde(default)] client: u8, call: Call },
            /// A step that only version 1 has, as that writes it.
            Version1 { is: Step },
        }

        impl From<Step> for Line {
            fn from(step: Step) -> Self {
                match step {
                    $(Step::$variant($($value),*) => Self::$name { $($field),* },)*
                    $(Step::$wide_variant(fields) => Self::$wide(fields),)*
                    Step::Call(End(side, client), call) => Self::Call { by: side.into(), client, call },
                    is => Self::Version1 { is },
                }
            }
        }

        impl From<Line> for Step {
            fn from(line: Line) -> Self {
                match line {
                    $(Line::$name { $($field),* } => Self::$variant($($value),*),)*
                    $(Line::$wide(fields) => Self::$wide_variant(fields),)*
                    Line::Call { by, client, call } => Self::Call(End(by.into(), client), call),
                    Line::Version1 { is } => is,
                }
            }
        }
    };
}

lines! {
    Deliver { datagram: u8 } = Deliver(datagram);
    Flush { more_rounds: u8 } = Flush(more_rounds);
    Drop { datagram: u8 } = Drop(datagram);
    Duplicate { earlier_datagram: u8 } = Repeat(earlier_datagram);
    Swap { datagram: u8 } = Swap(datagram);
    Corrupt { datagram: u8, bit: u16 } = Corrupt(datagram, bit);
    Wait { milliseconds: u32 } = Wait(milliseconds);
    Run { seconds: u8 } = Run(seconds);
    Hold { client: u8, load: bool, completion: bool } = Hold(client, load, completion);
    SetAccepting { accepting: bool } = Accepting(accepting);
    MapChange { seamless: bool } = MapChange(seamless);
    SetAnswering { answering: bool } = Answer(answering);
    ---
    Move(Relocation) = Relocate;
    Send(Sending) = SendBunch;
    Travel(Browse) = Browse;
    ForgePacket(ForgedPacket) = ForgePacket;
    ForgeHandshake(ForgedHandshake) = ForgeHandshake;
    Pause(Pause) = Pause;
}

/// Leaves out the fields that a reader would give the same value, but for those that say what the
/// step is about.
fn omit_defaults(value: &mut Value) {
    const KEPT: [&str; 8] =
        ["datagram", "channel", "bits", "hex", "is", "fragment", "accepting", "answering"];
    let Value::Object(fields) = value else { return };
    fields.retain(|key, value| {
        if key != "is" {
            omit_defaults(value);
        }
        let is_default = match &*value {
            Value::Null => return false,
            Value::Object(fields) => fields.is_empty(),
            other => other == false || other == 0 || other == "",
        };
        !is_default || KEPT.contains(&key.as_str())
    });
}

/// The step as a line of version 2.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = serde_json::to_value(Line::from(*self)).or(Err(fmt::Error))?;
        omit_defaults(&mut line);
        write!(f, "{line}")
    }
}

/// The scenario in version 2.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER_2}")?;
        writeln!(f, "{}", serde_json::to_string(&self.setup).or(Err(fmt::Error))?)?;
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}

/// Reads version 1 or 2. Blank lines, and lines that start with `#`, are passed over.
impl FromStr for Scenario {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let error = |line: usize, what: String| ScenarioError { line, what: printable(&what, 300) };
        // A line ends in LF, CR LF or CR alone.
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let numbered = (1..).zip(lines.map(str::trim));
        let mut lines = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));

        let (number, header) = lines.next().unwrap_or((1, ""));
        let read_step: fn(&str) -> serde_json::Result<Step> = match header {
            HEADER_1 => |line| serde_json::from_str(line),
            HEADER_2 => |line| serde_json::from_str::<Line>(line).map(Step::from),
            _ => {
                let what = format!("a scenario starts with `{HEADER_2}` or `{HEADER_1}`");
                return Err(error(number, what));
            }
        };
        let (number, setup) = lines.next().unwrap_or((number + 1, ""));
        let setup =
            serde_json::from_str(setup).map_err(|fault| error(number, fault.to_string()))?;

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
