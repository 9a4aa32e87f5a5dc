//! Bytes from a file or a pipe: gzip, and lines of text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;

use super::SourceError;

/// The longest line in bytes: room for the largest UDP payload in any spelling, and for any JSON row.
const MAX_LINE: usize = 4 << 20;
const BUFFER: usize = 1 << 16;

pub(crate) type Input<'a> = Box<dyn BufRead + 'a>;

/// The first four bytes of `input`, zeros for those that it lacks, and all of it again.
fn peek<'a>(mut input: impl Read + 'a) -> io::Result<([u8; 4], Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(4).read_to_end(&mut head)?;
    let magic = std::array::from_fn(|index| head.get(index).copied().unwrap_or(0));
    Ok((magic, Box::new(BufReader::with_capacity(BUFFER, io::Cursor::new(head).chain(input)))))
}

/// As [`peek`], looking through gzip.
pub(crate) fn unzip<'a>(input: impl Read + 'a) -> io::Result<([u8; 4], Input<'a>)> {
    match peek(input)? {
        ([0x1f, 0x8b, ..], zipped) => peek(Gzip(Some(GzDecoder::new(zipped)))),
        plain => Ok(plain),
    }
}

/// The members of a gzip file. Like `gzip -d`, it allows the zeros with which `tar` and `dd` pad one.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let rest = member.get_mut();
            match rest.fill_buf()?.first() {
                None => self.0 = None,
                Some(0) => rest.consume(1),
                Some(_) => self.0 = self.0.take().map(|ended| GzDecoder::new(ended.into_inner())),
            }
        }
        Ok(0)
    }
}

/// A line that is not blank.
pub(crate) struct Line<'a> {
    pub number: u64,
    /// The line without the white space around it.
    pub text: &'a [u8],
    /// How many bytes of white space lead it.
    pub indent: usize,
}

/// Numbered lines of a bounded length.
pub(crate) struct Lines<R> {
    input: R,
    line: Vec<u8>,
    number: u64,
    /// Whether the latest line ended in CR, so that an LF may follow.
    after_cr: bool,
    /// Whether `input` holds bytes that can be had without waiting.
    has_buffered: bool,
}

/// The lines of `input`, which may be gzipped, and UTF-8 or UTF-16 with a byte-order mark.
pub(crate) fn text_lines<'a>(input: impl Read + 'a) -> Result<Lines<Input<'a>>, SourceError> {
    let (magic, input) = unzip(input)?;
    if let [1..=255, 0, 1..=255, 0] | [0, 1..=255, 0, 1..=255] = magic {
        let what = "this looks like UTF-16 without a byte-order mark; save it as UTF-8";
        return Err(SourceError::Line(1, what.into()));
    }
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
    let input: Input<'a> = Box::new(BufReader::with_capacity(BUFFER, text));
    Ok(Lines { input, line: Vec::new(), number: 0, after_cr: false, has_buffered: false })
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank. A line ends in LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, SourceError> {
        loop {
            self.line.clear();
            if !self.read_line()? && self.line.is_empty() {
                return Ok(None);
            }
            self.number += 1;
            if self.line.starts_with("\u{feff}".as_bytes()) {
                self.line.drain(..3);
            }
            if !self.line.trim_ascii().is_empty() {
                let indent = self.line.len() - self.line.trim_ascii_start().len();
                let text = self.line.trim_ascii();
                return Ok(Some(Line { number: self.number, text, indent }));
            }
        }
    }

    /// The next few lines, blank ones included, as far as they have arrived. It never waits for a pipe.
    pub fn look_ahead(&mut self) -> Vec<String> {
        const BYTES: usize = 4096;
        let buffered = if self.has_buffered { self.input.fill_buf().unwrap_or(&[]) } else { &[] };
        let text = String::from_utf8_lossy(&buffered[..buffered.len().min(BYTES)]);
        let text = text.strip_prefix('\n').filter(|_| self.after_cr).unwrap_or(&text);
        let text = text.replace("\r\n", "\n");
        let mut lines: Vec<String> =
            text.split(['\r', '\n']).map(|line| line.trim().into()).collect();
        // What follows the last line ending is not a whole line.
        lines.pop();
        lines
    }

    /// Returns whether the line had an end.
    fn read_line(&mut self) -> Result<bool, SourceError> {
        if std::mem::take(&mut self.after_cr) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        loop {
            let chunk = self.input.fill_buf()?;
            let end = chunk.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let len = end.unwrap_or(chunk.len());
            let taken = len + usize::from(end.is_some());
            self.line.extend_from_slice(&chunk[..len]);
            self.after_cr = chunk.get(len) == Some(&b'\r');
            self.has_buffered = taken < chunk.len();
            self.input.consume(taken);
            if self.line.len() > MAX_LINE {
                let what = format!("longer than the limit of {MAX_LINE} bytes");
                return Err(SourceError::Line(self.number + 1, what));
            }
            if end.is_some() || len == 0 {
                return Ok(end.is_some());
            }
        }
    }
}
