//! Why a schema was refused.

use alloc::format;
use alloc::string::String;
use core::fmt;

use super::{MAX_ANCESTORS, MAX_CLASSES, MAX_FILE_BYTES, MAX_MEMBERS, MAX_NESTING};

/// Why a schema was refused, and where. Names from the file are printed quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaError {
    /// The class, unless the fault is one of the whole file.
    pub class: Option<String>,
    /// The entry in that class, such as `property "Bag", member "Item"`.
    pub entry: Option<String>,
    /// What is wrong.
    pub fault: SchemaFault,
}

/// What is wrong with a schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is described by its message")]
pub enum SchemaFault {
    #[error("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("not JSON: {0}")]
    Json(String),
    #[error("not a schema: it lacks \"uewire-schema\": 1")]
    NotASchema,
    #[error("this is a schema of version {0}, and only version 1 can be read")]
    Version(u64),
    #[error("{0:?} is missing")]
    MissingKey(&'static str),
    #[error("{0:?} is not a key of the format")]
    UnknownKey(String),
    #[error("{0:?} is given twice")]
    RepeatedKey(String),
    #[error("{key:?} must be {expected}")]
    WrongValue { key: &'static str, expected: &'static str },
    #[error("there are more than {MAX_CLASSES} classes")]
    TooManyClasses,
    #[error("a name must not be empty or hold a control character")]
    BadName,
    #[error("a class is named by the last part of its path, less Default__: {0:?}")]
    PathAsName(String),
    #[error("the parent {0:?} is not defined")]
    UnknownParent(String),
    #[error("it is its own ancestor")]
    Cycle,
    #[error("it has more than {MAX_ANCESTORS} ancestors")]
    TooManyAncestors,
    #[error(
        "{0:?} is not a type; the usual ones are bool, u8 to u64, i8 to i64, f32, f64, string, name, object and vector"
    )]
    UnknownType(String),
    #[error("an array or a struct needs members")]
    NoMembers,
    #[error("only an array or a struct has members")]
    MembersOfScalar,
    #[error("there are more than {MAX_MEMBERS} members or parameters")]
    TooManyMembers,
    #[error("more than {MAX_NESTING} arrays and structs stand inside one another")]
    TooDeep,
    #[error("a struct stands only in an RPC; among properties, list each of its members")]
    StructProperty,
    #[error("handles count from 1")]
    ZeroHandle,
    #[error("{0:?} has the same handle or index")]
    Clash(String),
    #[error("the index {index} is not below the bound {bound}")]
    OverBound { index: u32, bound: u32 },
}

impl SchemaError {
    /// This error, as one inside the entry that `place` names.
    pub(super) fn inside(mut self, place: fmt::Arguments<'_>) -> Self {
        let inner = self.entry.map(|inner| format!(", {inner}")).unwrap_or_default();
        self.entry = Some(format!("{place}{inner}"));
        self
    }

    pub(super) fn in_class(self, name: &str) -> Self {
        Self { class: Some(name.into()), ..self }
    }
}

impl From<SchemaFault> for SchemaError {
    fn from(fault: SchemaFault) -> Self {
        Self { class: None, entry: None, fault }
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.class, &self.entry) {
            (Some(class), Some(entry)) => write!(f, "class {class:?}, {entry}: {}", self.fault),
            (Some(class), None) => write!(f, "class {class:?}: {}", self.fault),
            (None, _) => self.fault.fmt(f),
        }
    }
}

impl core::error::Error for SchemaError {}
