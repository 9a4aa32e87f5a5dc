#![doc = include_str!("../README.md")]

mod actors;
mod decoder;
pub mod dialect;
mod direction;
pub mod explain;
pub mod fuzz;
pub mod json;
mod names;
mod record;
mod source;

pub use uewire_proto as proto;

pub use actors::Call;
pub use decoder::{
    Conversation, ConversationId, Decoder, Mismatch, Notice, Options, Output, Row, Summary,
    Undecoded,
};
pub use names::ChannelNames;
pub use record::{Recorder, transcript_line};
pub use source::{Captured, Contents, Reader, Route, SourceError};
