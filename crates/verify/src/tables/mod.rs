//! The state tables of `spec/` as text. The reference model runs on the same rows as enums.
//!
//! A test keeps each table in `spec/`, and the diagram drawn from it, equal to the one here.

mod define;
pub(crate) mod rows;

pub(crate) use define::{Machine, Transition};
pub use rows::{
    ADMISSION, ALL, ASSEMBLY, CIPHER, CLIENT_LOGIN, CLOSE, HANDSHAKE_CLIENT, LINK, SERVER_LOGIN,
    TRAVEL,
};

/// One transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The states that it applies in, separated by spaces.
    pub from: &'static str,
    /// The input.
    pub input: &'static str,
    /// The next state, or `=` for the same.
    pub to: &'static str,
    /// What the machine does, separated by commas.
    pub does: &'static str,
    /// The numbered rule.
    pub rule: &'static str,
}

impl Row {
    /// What the machine does, each as a verb and its object.
    pub fn actions(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.does
            .split(", ")
            .filter(|action| !action.is_empty())
            .map(|action| action.split_once(' ').unwrap_or((action, "")))
    }
}

/// The transitions of one machine.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Its name in `spec/`.
    pub name: &'static str,
    /// Its rows. A pair of state and input that has none changes nothing.
    pub rows: &'static [Row],
}

impl Table {
    /// The row for this state and input, with its index.
    pub fn find(&self, state: &str, input: &str) -> Option<(usize, &'static Row)> {
        let applies =
            |row: &Row| row.input == input && row.from.split(' ').any(|from| from == state);
        self.rows.iter().enumerate().find(|(_, row)| applies(row))
    }
}
