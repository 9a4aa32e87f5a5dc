//! What Wireshark is to show of one datagram.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::fields::{Expert, FieldId, Own};

/// A datagram's columns, expert info and tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub info: String,
    pub experts: Vec<(Expert, String)>,
    /// The title and the content of each tab of bytes besides the frame's own.
    pub tabs: Vec<(String, Vec<u8>)>,
    /// The tree, depth first.
    pub items: Vec<Item>,
}

/// One line of the tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub field: FieldId,
    /// 0 for a child of the protocol's own line.
    pub depth: u8,
    /// Where its bytes are: 0 for the UDP payload, or a tab's number from 1.
    pub tab: usize,
    pub bytes: Range<usize>,
    pub value: Value,
    /// What to show in place of the field's label and value.
    pub text: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Value {
    None,
    Integer(i64),
    Float(f64),
    Text(String),
    /// Shown as hex.
    Bytes(Vec<u8>),
}

impl Item {
    /// An item that stands for no bytes.
    pub fn new(field: impl Into<FieldId>, depth: u8, value: Value) -> Self {
        Self { field: field.into(), depth, tab: 0, bytes: 0..0, value, text: None }
    }

    pub fn with_text(self, text: String) -> Self {
        Self { text: Some(text), ..self }
    }
}

impl Frame {
    /// A datagram that the user has declared to be Unreal's, and that has no row.
    pub fn unrecognized() -> Self {
        let text = "No dialect fits the datagrams so far. Name one in the protocol's preferences.";
        let experts = vec![(Expert::Unrecognized, text.into())];
        Self { info: "dialect not known".into(), experts, ..Self::default() }
    }

    /// Lists the frames, by number and summary, that passed before the flow was recognized.
    pub fn add_earlier(&mut self, earlier: impl IntoIterator<Item = (u64, String)>) {
        let links = earlier.into_iter().map(|(number, info)| {
            Item::new(Own::Earlier, 0, Value::Integer(number as i64))
                .with_text(format!("Frame {number}, recognized only now: {info}"))
        });
        self.items.extend(links);
    }
}
