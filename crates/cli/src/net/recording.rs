//! The file of `--record`.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use uewire_capture::Recorder;
use uewire_codec::Side;
use uewire_net::{Direction, Tap};

use crate::output::OutputFile;

/// A recording, or nothing if none was asked for. It ends at its first error.
pub struct Recording {
    recorder: Option<Recorder<OutputFile>>,
    /// Whose sockets it taps.
    side: Side,
    has_datagrams: bool,
    /// An error of the tap, which [`flush`](Self::flush) has yet to report.
    error: Option<io::Error>,
}

impl Recording {
    /// Fails if `path` cannot be written, and leaves what is there until a datagram is flushed.
    pub fn create(path: Option<&Path>) -> io::Result<Self> {
        let open = |path: &Path| {
            let file = OutputFile::create(path)?;
            let is_pcapng = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("pcapng"));
            if is_pcapng { Recorder::pcapng(file) } else { Ok(Recorder::transcript(file)) }
        };
        let recorder = path.map(open).transpose()?;
        Ok(Self { recorder, side: Side::Client, has_datagrams: false, error: None })
    }

    /// Makes it the tap of a server, and not of clients.
    pub fn at_server(self) -> Self {
        Self { side: Side::Server, ..self }
    }

    pub fn add_at(
        &mut self,
        time: Duration,
        sender: Side,
        client: SocketAddr,
        server: SocketAddr,
        bytes: &[u8],
    ) -> io::Result<()> {
        self.has_datagrams = true;
        self.write(|recorder| recorder.record(time, sender, client, server, bytes))
    }

    /// Writes out the datagrams so far. The first of them put the file in its place.
    pub fn flush(&mut self) -> io::Result<()> {
        match self.error.take() {
            Some(error) => Err(error),
            None if self.has_datagrams => self.write(|recorder| recorder.get_mut().commit()),
            None => Ok(()),
        }
    }

    fn write(
        &mut self,
        action: impl FnOnce(&mut Recorder<OutputFile>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.recorder.as_mut().map_or(Ok(()), action).inspect_err(|_| self.recorder = None)
    }
}

/// An error waits for the next flush, so that the caller can still close its connections.
impl Tap for Recording {
    fn datagram(
        &mut self,
        direction: Direction,
        local: SocketAddr,
        remote: SocketAddr,
        bytes: &[u8],
    ) {
        if self.recorder.is_some() {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let sender = if direction == Direction::Sent { self.side } else { self.side.peer() };
            let (client, server) =
                if self.side == Side::Client { (local, remote) } else { (remote, local) };
            self.error = self.add_at(time, sender, client, server, bytes).err();
        }
    }
}
