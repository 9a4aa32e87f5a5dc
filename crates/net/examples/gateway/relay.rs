//! What passes between a player and a server.

use std::collections::VecDeque;

use uewire_proto::codec::message::{ControlMessage, Welcome};
use uewire_proto::{CallError, WholeBunch};

/// How much may wait for one slow receiver before its player is dropped.
const BACKLOG: usize = 4096;

/// What one side tells the other.
pub enum Relay {
    Welcome(Box<Welcome>),
    /// From the player, that it asks to join; from the server, that it agrees.
    Join,
    Bunch(WholeBunch),
    Message(Box<ControlMessage>),
    Ended(String),
}

/// Gives `apply` all that waits, in order, up to the first that finds the send buffer full.
pub fn drain(
    backlog: &mut VecDeque<Relay>,
    mut apply: impl FnMut(&Relay) -> Result<(), CallError>,
) -> Result<(), CallError> {
    while let Some(relay) = backlog.front() {
        match apply(relay) {
            Err(CallError::Full) if backlog.len() < BACKLOG => break,
            // An unreliable bunch may cross the close of its channel.
            Err(CallError::Channel(_)) if matches!(relay, Relay::Bunch(bunch) if !bunch.reliable) =>
                {}
            result => result?,
        }
        backlog.pop_front();
    }
    Ok(())
}
