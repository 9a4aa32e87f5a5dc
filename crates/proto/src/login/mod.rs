//! The two ends of the login, from Hello to Join. See `spec/login.md` and `spec/beacon.md`.
//!
//! These machines work on decoded control messages and know neither packets nor time. Each input
//! appends [`Action`]s to a list.

mod client;
mod server;

pub use client::{ClientLogin, ClientLoginState};
pub use server::{ServerLogin, ServerLoginState};

use uewire_codec::message::ControlMessage;

use crate::error::EndReason;

/// What a login machine wants done, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<E> {
    /// Send this, reliably.
    Send(ControlMessage),
    /// Tell the application.
    Event(E),
    /// Close the connection.
    End(EndReason),
}
