//! `encode`.

use std::cell::RefCell;
use std::io::BufWriter;
use std::path::Path;
use std::time::Duration;

use uewire_capture::json::{Datagrams, JsonError};
use uewire_capture::{ConversationId, Recorder, SourceError};

use super::{create, input};
use crate::args::Encode;
use crate::{Outcome, note};

/// Rows without a `time` are written this far apart. Closer ones could be taken for duplicates.
const SPACING: Duration = Duration::from_millis(20);

pub fn encode(args: &Encode) -> anyhow::Result<Outcome> {
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let is_pcapng =
        args.pcapng || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("pcapng"));
    // The input is opened first, so that a mistyped name does not cost the output file.
    let recorder = RefCell::new(None::<Recorder<_>>);
    let flush = || recorder.borrow_mut().as_mut().map_or(Ok(()), Recorder::flush);
    let input = input::open_live(&args.file, |_| flush())?;
    let out = BufWriter::with_capacity(1 << 16, create(path, &args.file)?);
    recorder.replace(Some(if is_pcapng {
        Recorder::pcapng(out)?
    } else {
        Recorder::transcript(out)
    }));

    let mut datagrams = Datagrams::new(input, args.engine)?;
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
        if let Some(recorder) = &mut *recorder.borrow_mut() {
            recorder.record(time, sender, client, server, &bytes)?;
        }
    }
    flush()?;
    if next_time.is_zero() {
        note("the input has no rows");
    }
    Ok(Outcome::Fine)
}
