//! Input that may stay open: standard input, or a named pipe.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::net;

/// How much waiting for input makes one [`Wait::Tick`].
const TICK: Duration = Duration::from_millis(200);
const CHUNK_BYTES: usize = 1 << 16;
const CHUNKS_AHEAD: usize = 16;

/// What a reader is told while its input has nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It is about to wait, so what it has written should be flushed.
    Begins,
    /// It has waited for another fifth of a second in all.
    Tick,
}

/// Reads on a thread of its own, so that its user can act while nothing comes. An interrupt ends the input.
pub struct Pipe<F> {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    on_wait: F,
    /// How long it has waited since the latest tick.
    waited: Duration,
    /// When the input counts as ended, after an interrupt.
    deadline: Option<Instant>,
}

impl<F: FnMut(Wait) -> io::Result<()>> Pipe<F> {
    pub fn new(mut input: impl Read + Send + 'static, on_wait: F) -> anyhow::Result<Self> {
        net::catch_interrupts()?;
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let chunk = match input.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| buffer[..len].to_vec()),
                };
                if sender.send(chunk).is_err() {
                    return;
                }
            }
        });
        Ok(Self {
            chunks,
            chunk: io::Cursor::default(),
            on_wait,
            waited: Duration::ZERO,
            deadline: None,
        })
    }

    /// The next chunk; an empty one at the end.
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            // A capturing program gets the same interrupt, and is given a moment to write what it holds.
            if net::is_interrupted()
                && Instant::now() >= *self.deadline.get_or_insert_with(|| Instant::now() + TICK)
            {
                return Ok(Vec::new());
            }
            if let Ok(chunk) = self.chunks.try_recv() {
                return chunk;
            }
            if self.waited >= TICK {
                self.waited = Duration::ZERO;
                (self.on_wait)(Wait::Tick)?;
            }
            (self.on_wait)(Wait::Begins)?;
            let start = Instant::now();
            let received = self.chunks.recv_timeout(TICK - self.waited);
            self.waited += start.elapsed();
            match received {
                Ok(chunk) => return chunk,
                Err(RecvTimeoutError::Disconnected) => return Ok(Vec::new()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl<F: FnMut(Wait) -> io::Result<()>> Read for Pipe<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = io::Cursor::new(self.receive()?);
        }
        self.chunk.read(buffer)
    }
}
