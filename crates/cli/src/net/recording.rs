//! The file of `--record`.

use std::fs::File;
use std::io::{self, BufWriter};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use uewire_capture::Recorder;
use uewire_codec::Side;

/// More than one turn of a socket loop writes, so that a killed process leaves whole records.
const BUFFER_BYTES: usize = 1 << 20;

/// A recording, or nothing if none was asked for. It ends at its first error.
#[derive(Default)]
pub struct Recording {
    path: PathBuf,
    recorder: Option<Recorder<BufWriter<File>>>,
    /// An error of [`add`](Self::add), which [`flush`](Self::flush) has yet to report.
    error: Option<io::Error>,
}

impl Recording {
    pub fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let file = File::create(path).with_context(|| format!("cannot create {path:?}"))?;
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        let is_pcapng =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pcapng"));
        let recorder = if is_pcapng { Recorder::pcapng(file)? } else { Recorder::transcript(file) };
        Ok(Self { path: path.into(), recorder: Some(recorder), error: None })
    }

    /// Records a datagram of this moment. An error waits for the next flush, so that the caller can
    /// finish its turn and then close its connections.
    pub fn add(&mut self, sender: Side, client: SocketAddr, server: SocketAddr, bytes: &[u8]) {
        if self.recorder.is_some() {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            self.error = self.add_at(time, sender, client, server, bytes).err();
        }
    }

    pub fn add_at(
        &mut self,
        time: Duration,
        sender: Side,
        client: SocketAddr,
        server: SocketAddr,
        bytes: &[u8],
    ) -> io::Result<()> {
        self.write(|recorder| recorder.record(time, sender, client, server, bytes))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.error.take().map_or_else(|| self.write(Recorder::flush), Err)
    }

    fn write(
        &mut self,
        action: impl FnOnce(&mut Recorder<BufWriter<File>>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.recorder.as_mut().map_or(Ok(()), action).map_err(|error| {
            self.recorder = None;
            io::Error::other(format!("cannot write {:?}: {error}", self.path))
        })
    }
}
