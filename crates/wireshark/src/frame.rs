//! What Wireshark is to show of one datagram.
//!
//! A game's frame has dozens of items. So that they need no allocation each, their texts and bytes
//! lie in the frame's one [`Pool`].

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::fields::{Expert, FieldId, Own};

/// A datagram's columns, expert info and tree, while they are made.
#[derive(Debug, Default)]
pub struct Frame {
    pub head: Head,
    /// The tree, depth first.
    pub items: Vec<Item>,
    pub pool: Pool,
}

/// All of a frame but its tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub info: String,
    pub experts: Vec<(Expert, String)>,
    /// The title and the content of each tab of bytes besides the frame's own.
    pub tabs: Vec<(String, Vec<u8>)>,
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
    pub text: Option<Span>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Value {
    None,
    Integer(i64),
    Float(f64),
    Text(Span),
    /// Shown as hex.
    Bytes(Span),
}

/// A part of a frame's pool.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    start: usize,
    len: usize,
}

impl Span {
    pub fn of(self, pool: &[u8]) -> &[u8] {
        &pool[self.start..][..self.len]
    }
}

/// The texts and the bytes of a frame's items, end to end.
#[derive(Debug, Default)]
pub struct Pool(Vec<u8>);

impl Pool {
    /// Adds what `write` appends.
    pub fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = self.0.len();
        write(&mut self.0);
        Span { start, len: self.0.len() - start }
    }

    pub fn text(&mut self, text: impl Display) -> Span {
        self.add(|pool| _ = write!(pool, "{text}"))
    }

    /// Adds text with a capital first letter, as Wireshark's labels have.
    pub fn label(&mut self, text: impl Display) -> Span {
        let span = self.text(text);
        self.0[span.start..].iter_mut().take(1).for_each(u8::make_ascii_uppercase);
        span
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Item {
    /// An item that stands for no bytes.
    pub fn new(field: impl Into<FieldId>, depth: u8, value: Value) -> Self {
        Self { field: field.into(), depth, tab: 0, bytes: 0..0, value, text: None }
    }

    pub fn with_text(self, text: Span) -> Self {
        Self { text: Some(text), ..self }
    }
}

impl Frame {
    /// Begins another frame in the same buffers.
    pub fn reset(&mut self, head: Head) {
        self.head = head;
        self.items.clear();
        self.pool.0.clear();
    }

    /// Lists a frame that passed before the flow was recognized.
    pub fn add_earlier(&mut self, number: u64, info: &str) {
        let text = self.pool.text(format_args!("Frame {number}, recognized only now: {info}"));
        self.items.push(Item::new(Own::Earlier, 0, Value::Integer(number as i64)).with_text(text));
    }
}

impl Head {
    /// That of a datagram which the user has declared to be Unreal's, and which has no row.
    pub fn unrecognized() -> Self {
        let text = "No dialect fits the datagrams so far. Name one in the protocol's preferences.";
        let experts = vec![(Expert::Unrecognized, text.into())];
        Self { info: "dialect not known".into(), experts, tabs: Vec::new() }
    }
}
