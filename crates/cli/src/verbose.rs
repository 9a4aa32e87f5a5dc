//! `-v`: the library's log of drops, transitions and endings, on stderr.

use std::io::{self, Write};
use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

struct Stderr {
    start: Instant,
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("uewire")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            // Stderr is unbuffered, so the line is put together first and written once.
            let line = format!("{:9.3} {}\n", self.start.elapsed().as_secs_f64(), record.args());
            _ = io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}

/// Starts logging. Each line begins with the seconds since this call.
pub fn enable() {
    if log::set_logger(Box::leak(Box::new(Stderr { start: Instant::now() }))).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}
