//! Ending in good order when interrupted.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Context as _;
use signal_hook::{consts, flag};
use uewire_proto::Instant;

/// The longest sleep, and so the longest that an interrupt goes unnoticed.
const NAP: Duration = Duration::from_millis(100);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C, SIGTERM and the hangup of our terminal only set a flag; a second one exits.
pub fn catch_interrupts() -> anyhow::Result<()> {
    // A handler would undo the work of `nohup`, which ignores the hangup and leaves us no terminal.
    let has_terminal = io::stdout().is_terminal() || io::stderr().is_terminal();
    #[cfg(unix)]
    let hangup = Some(consts::SIGHUP);
    #[cfg(not(unix))]
    let hangup = None;
    for signal in
        [consts::SIGINT, consts::SIGTERM].into_iter().chain(hangup.filter(|_| has_terminal))
    {
        flag::register_conditional_shutdown(signal, 130, INTERRUPTED.clone())
            .and_then(|_| flag::register(signal, INTERRUPTED.clone()))
            .context("cannot catch interrupts")?;
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Until when to wait for `due`. Not every signal ends a wait, so none is long.
pub fn nap(due: Option<Instant>) -> Option<Instant> {
    due.into_iter().chain([uewire_net::now() + NAP]).min()
}
