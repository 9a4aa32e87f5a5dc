//! `encode`.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use uewire_capture::json::{Datagrams, JsonError};
use uewire_capture::{ConversationId, Recorder, SourceError};

use super::args::Encode;
use super::{create, input, save};
use crate::Outcome;

/// Rows without a `time` are written this far apart. Closer ones could be taken for duplicates.
const SPACING: Duration = Duration::from_millis(20);

pub fn encode(args: &Encode) -> anyhow::Result<Outcome> {
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let is_pcapng =
        args.pcapng || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("pcapng"));
    let out = create(path, &args.file)?;
    let recorder =
        RefCell::new(if is_pcapng { Recorder::pcapng(out)? } else { Recorder::transcript(out) });
    let input = input::open_live(&args.file, |_| recorder.borrow_mut().flush())?;

    let mut datagrams = Datagrams::new(input, args.engine)?;
    if let Some(key) = args.key.read()? {
        datagrams = datagrams.with_key(&key);
    }
    let mut next_time = Duration::ZERO;
    while let Some(datagram) = datagrams.next() {
        let (sender, bytes) = match datagram {
            Err(JsonError::Source(SourceError::Io(error))) => return Err(error.into()),
            datagram => datagram?,
        };
        let time = datagrams.time().unwrap_or(next_time);
        next_time = time.saturating_add(SPACING);
        let (client, server) =
            datagrams.conversation().unwrap_or(ConversationId(1)).placeholder_ends();
        recorder.borrow_mut().record(time, sender, client, server, &bytes)?;
    }
    drop(datagrams);
    anyhow::ensure!(!next_time.is_zero(), "the input has no rows");
    save(recorder.into_inner().into_inner(), Outcome::Fine)
}
