//! What the gateway's two halves share.

use std::collections::VecDeque;
use std::sync::LazyLock;

use uewire_proto::codec::message::{ControlMessage, Welcome};
use uewire_proto::{CallError, Instant, WholeBunch};

/// How much may wait for one slow receiver before its player is dropped.
pub const BACKLOG: usize = 4096;

/// What one half tells the other about a player.
pub enum Relay {
    Welcome(Box<Welcome>),
    /// From the front, that the player asks to join; from the back, that the server agrees.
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

static START: LazyLock<tokio::time::Instant> = LazyLock::new(tokio::time::Instant::now);

pub fn now() -> Instant {
    START.elapsed().into()
}

pub async fn sleep_until(due: Option<Instant>) {
    match due {
        Some(due) => tokio::time::sleep_until(*START + due.into()).await,
        None => std::future::pending().await,
    }
}
