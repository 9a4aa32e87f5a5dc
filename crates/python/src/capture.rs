//! A capture, read a batch at a time.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use uewire_capture::{
    Captured, Contents, ConversationId, Decoder, Notice, Options, Output, Reader, SourceError,
};

use crate::settings::{self, Schema};
use crate::view::View;
use crate::{about, error, from_json};

/// How many datagrams are read ahead, and how many a batch takes at most.
const BATCH: usize = 256;
/// How long a batch takes at most. Python answers Ctrl-C between two.
const TICK: Duration = Duration::from_millis(100);

#[derive(FromPyObject)]
enum Source<'py> {
    Bytes(Bound<'py, pyo3::types::PyBytes>),
    Path(PathBuf),
}

enum Item {
    Datagram(Captured),
    End(Result<Contents, SourceError>),
}

/// Runs on a thread of its own, since a pipe can block for ever. It ends when no one listens.
fn read_ahead(input: io::Result<impl Read>, items: &SyncSender<Item>) {
    let read = || {
        let mut reader = Reader::new(input?)?.with_icmp_errors();
        for captured in reader.by_ref() {
            if items.send(Item::Datagram(captured?)).is_err() {
                break;
            }
        }
        Ok(reader.contents().clone())
    };
    _ = items.send(Item::End(read()));
}

/// What a stretch of the capture has given.
#[derive(Default)]
struct Batch {
    /// JSON Lines.
    rows: Vec<u8>,
    notices: Vec<String>,
}

struct Sink {
    view: View,
    batch: Batch,
    /// Why the rows are not all that the capture holds.
    failure: Option<String>,
}

impl Sink {
    fn take(&mut self, output: Output<'_>) -> io::Result<()> {
        match &output {
            Output::Notice(notice @ Notice::WrongKey(..)) => {
                self.failure = Some(notice.to_string())
            }
            Output::Notice(notice) => self.batch.notices.push(notice.to_string()),
            _ => {}
        }
        self.view.write(&output, &mut self.batch.rows)
    }
}

struct Reading {
    items: Receiver<Item>,
    /// `None` once the capture has ended.
    decoder: Option<Decoder>,
    options: Options,
    /// For a pipe, when its rows were last let go on the evidence that there was.
    ticked_at: Option<Instant>,
    sink: Sink,
}

impl Reading {
    fn advance(&mut self) -> io::Result<()> {
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        let began = Instant::now();
        let sink = &mut |output: Output<'_>| self.sink.take(output);
        if let Some(ticked_at) = self.ticked_at.as_mut().filter(|at| at.elapsed() >= 2 * TICK) {
            *ticked_at = began;
            decoder.handle_tick(sink)?;
        }
        for _ in 0..BATCH {
            let Some(wait) = TICK.checked_sub(began.elapsed()) else { break };
            match self.items.recv_timeout(wait) {
                Ok(Item::Datagram(captured)) => decoder.push(captured, sink)?,
                Ok(Item::End(end)) => return self.finish(end),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    return self.finish(Err(io::Error::other("the reader has panicked").into()));
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, end: Result<Contents, SourceError>) -> io::Result<()> {
        let Some(decoder) = self.decoder.take() else { return Ok(()) };
        let summary = decoder.finish(&mut |output| self.sink.take(output))?;
        let Sink { batch, failure, .. } = &mut self.sink;
        let contents = match end {
            Ok(contents) => contents,
            Err(cause) => {
                *failure = Some(cause.to_string());
                return Ok(());
            }
        };
        batch.notices.extend(contents.unread.iter().map(|(what, count)| {
            format!("{count} frame(s) of {what} were not looked into, and may hide Unreal traffic")
        }));
        if contents.snapped > 0 {
            batch.notices.push(format!("a snap length has cut {} frame(s)", contents.snapped));
        }
        let found = summary.conversations;
        let missing = match (summary.rows, self.options.conversation) {
            (0, Some(wanted)) if found > 0 => {
                Some(format!("there is no conversation {wanted}; the capture has {found}"))
            }
            (0, _) => Some(format!("no Unreal traffic was found in {contents}")),
            _ => (summary.unrelated_lines > 0)
                .then(|| format!("the first {} lines fit no dialect", summary.unrelated_lines)),
        };
        *failure = failure.take().or(missing);
        Ok(())
    }
}

/// The engine, the key, the port, the conversation, `redact` and `show_secrets`.
type Selection = (Option<String>, Option<String>, Option<u16>, Option<u64>, bool, bool);

#[pyclass(frozen)]
pub struct Capture(Mutex<Reading>);

#[pymethods]
impl Capture {
    #[new]
    fn new(
        source: Source<'_>,
        view: &str,
        schema: Option<&Schema>,
        selection: Selection,
    ) -> PyResult<Self> {
        let (engine, key, port, conversation, redact, show_secrets) = selection;
        let mut options = Options::default();
        options.profile = engine.as_deref().map(settings::profile).transpose()?;
        options.key = settings::key(key.as_deref())?;
        options.port = port;
        options.conversation = conversation.map(ConversationId);
        options.redact = redact;
        options.show_secrets = show_secrets;
        let view = View::new(view, schema.map(|it| it.for_reading(options.profile)));

        let (sender, items) = mpsc::sync_channel(BATCH);
        let mut ticked_at = None;
        let thread = std::thread::Builder::new().name("uewire-read".into());
        let spawned = match source {
            Source::Bytes(bytes) => {
                let input = io::Cursor::new(bytes.as_bytes().to_vec());
                thread.spawn(move || read_ahead(Ok(input), &sender))
            }
            Source::Path(path) => {
                let metadata = path.metadata().map_err(about(format!("cannot open {path:?}")))?;
                ticked_at = (!metadata.is_file()).then(Instant::now);
                thread.spawn(move || read_ahead(File::open(path), &sender))
            }
        };
        spawned.map_err(about("cannot start a thread"))?;
        let sink = Sink { view, batch: Batch::default(), failure: None };
        let decoder = Some(Decoder::new(options));
        Ok(Self(Mutex::new(Reading { items, decoder, options, ticked_at, sink })))
    }

    /// The next rows and notices, of which there may be none. After the last it gives `None`, or
    /// raises what was wrong with the capture.
    #[allow(clippy::type_complexity, reason = "it is a plain pair of lists")]
    fn next_batch<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(Vec<Bound<'py, PyAny>>, Vec<String>)>> {
        let batch = py.detach(|| {
            let mut reading = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if reading.decoder.is_none() {
                return reading.sink.failure.take().map_or(Ok(None), |cause| Err(error(cause)));
            }
            reading.advance().map_err(error)?;
            Ok(Some(std::mem::take(&mut reading.sink.batch)))
        })?;
        let Some(Batch { rows, notices }) = batch else { return Ok(None) };
        let lines = str::from_utf8(&rows).map_err(error)?.lines();
        let rows = lines.map(|line| from_json(py, line.as_bytes())).collect::<PyResult<_>>()?;
        Ok(Some((rows, notices)))
    }
}
