//! The server's log.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;

/// How many lines may wait for a pipe that is not read.
const MAX_LINES: usize = 16_384;
/// The pause after each write. Lines that come meanwhile share one wake-up and one system call.
const GATHER: Duration = Duration::from_millis(20);

/// Prints from a thread of its own, so that a slow or closed pipe never stalls the server.
pub struct Log {
    lines: mpsc::SyncSender<String>,
    finished: mpsc::Receiver<()>,
    /// How many lines found the queue full.
    dropped: u64,
}

impl Log {
    pub fn start() -> Self {
        let (lines, queue) = mpsc::sync_channel::<String>(MAX_LINES);
        let (done, finished) = mpsc::channel();
        std::thread::spawn(move || {
            while let Ok(mut text) = queue.recv() {
                text.extend(queue.try_iter().take(MAX_LINES));
                if io::stdout().write_all(text.as_bytes()).is_err() {
                    break;
                }
                std::thread::sleep(GATHER);
            }
            drop(done);
        });
        Self { lines, finished, dropped: 0 }
    }

    pub fn line(&mut self, line: String) {
        self.dropped += u64::from(self.lines.try_send(line + "\n").is_err());
    }

    pub fn finish(mut self) {
        if self.dropped > 0 {
            self.line(format!("{} log lines were not read in time", self.dropped));
        }
        drop(self.lines);
        _ = self.finished.recv_timeout(Duration::from_millis(500));
    }
}
