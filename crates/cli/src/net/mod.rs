//! What the commands that open sockets share: signals, the recording, and noticing an echo.

mod echo;
mod recording;
mod signals;

use std::net::SocketAddr;

use anyhow::Context as _;
use uewire_codec::url::Url;

pub use echo::EchoDetector;
pub use recording::Recording;
pub use signals::{catch_interrupts, is_interrupted, nap};

/// The server that a URL names.
pub fn resolve(url: &Url) -> anyhow::Result<SocketAddr> {
    uewire_net::resolve(url.host(), url.port())
        .with_context(|| format!("no address for {:?}", url.host()))
}
