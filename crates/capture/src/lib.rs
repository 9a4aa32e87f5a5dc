#![doc = include_str!("../README.md")]

pub mod actors;
mod annotate;
mod cut;
mod decoder;
pub mod dialect;
mod direction;
mod encryption;
pub mod explain;
#[doc(hidden)]
pub mod fuzz;
mod inert;
pub mod json;
mod names;
mod pcapng;
mod plausible;
mod proxy;
mod record;
mod role;
mod source;
mod summary;
pub mod tree;
mod verify;

pub use uewire_proto as proto;

pub use annotate::{Verdicts, annotate};
pub use decoder::{
    Conversation, ConversationId, Decoder, Mismatch, Notice, Options, Output, Recognition, Row,
    Summary, Undecoded,
};
pub use encryption::Encryption;
pub use names::ChannelNames;
pub use record::{Recorder, transcript_line};
pub use role::Role;
pub use source::{Captured, Contents, Reader, Route, SourceError};
