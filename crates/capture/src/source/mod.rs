//! Files as people save them, read as a stream of UDP payloads.

mod frame;
mod pcap;
mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_codec::Side;

pub(crate) use text::{Lines, text_lines};

/// What is known of where a datagram went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// From the first address to the second.
    Between(SocketAddr, SocketAddr),
    /// A transcript's `C` or `S`.
    From(Side),
    /// Bare hex.
    Unknown,
}

/// One UDP payload of a capture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// Its frame or line in the file, from 1.
    pub frame: u64,
    /// The time since the file's first frame.
    pub time: Option<Duration>,
    /// Where it went.
    pub route: Route,
    /// The payload, or as much as there is of it.
    pub bytes: Vec<u8>,
    /// Whether the end of the payload is missing.
    pub is_cut: bool,
}

impl Captured {
    /// A whole payload.
    pub fn new(frame: u64, time: Option<Duration>, route: Route, bytes: Vec<u8>) -> Self {
        Self { frame, time, route, bytes, is_cut: false }
    }
}

/// Why reading stopped. All that came before has been given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The file ends in the middle of something, after this many frames or lines.
    #[error("the file is cut short after frame {0}")]
    CutShort(u64),
    /// A line is not hex.
    #[error("line {0}: {1}")]
    Line(u64, String),
    /// A pcap or pcapng structure makes no sense, or is over the limit on a frame's size.
    #[error("after frame {0}: {1}")]
    Frame(u64, String),
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a file has held so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// Frames, or lines of text.
    pub frames: u64,
    /// UDP datagrams, with fragments put together.
    pub udp: u64,
    /// Frames that a snap length has cut.
    pub snapped: u64,
    /// The other frames, by what they were.
    pub other: BTreeMap<&'static str, u64>,
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} UDP datagram{}", self.udp, if self.udp == 1 { "" } else { "s" })?;
        self.other.iter().try_for_each(|(what, count)| write!(f, ", {count} {what}"))
    }
}

type Input<'a> = Box<dyn BufRead + 'a>;

enum Format<'a> {
    Pcap(pcap::Frames<Input<'a>>, frame::Network),
    Text(text::Lines<Input<'a>>),
    Ended,
}

/// Reads pcap, pcapng or hex text, plain or gzipped. The format is told from the content.
pub struct Reader<'a> {
    format: Format<'a>,
    contents: Contents,
}

/// The first four bytes of `input`, zeros for those that it lacks, and all of it again.
fn peek<'a>(mut input: impl Read + 'a) -> io::Result<([u8; 4], Input<'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(4).read_to_end(&mut head)?;
    let magic = std::array::from_fn(|index| head.get(index).copied().unwrap_or(0));
    Ok((magic, Box::new(BufReader::with_capacity(1 << 16, io::Cursor::new(head).chain(input)))))
}

/// As [`peek`], looking through gzip.
fn unzip<'a>(input: impl Read + 'a) -> io::Result<([u8; 4], Input<'a>)> {
    match peek(input)? {
        ([0x1f, 0x8b, ..], zipped) => peek(flate2::bufread::MultiGzDecoder::new(zipped)),
        plain => Ok(plain),
    }
}

impl<'a> Reader<'a> {
    /// Starts reading a file or a pipe.
    pub fn new(input: impl Read + 'a) -> Result<Self, SourceError> {
        let (magic, input) = unzip(input).map_err(|error| SourceError::from(error).after(0))?;
        let format = if pcap::is_magic(magic) {
            Format::Pcap(pcap::Frames::new(input), frame::Network::default())
        } else {
            Format::Text(text_lines(input)?)
        };
        Ok(Self { format, contents: Contents::default() })
    }

    /// What the file has held so far.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    fn read(&mut self) -> Result<Option<Captured>, SourceError> {
        match &mut self.format {
            Format::Text(lines) => lines.next_datagram(&mut self.contents),
            Format::Pcap(frames, network) => {
                while let Some(frame) = frames.next(self.contents.frames)? {
                    self.contents.frames += 1;
                    self.contents.snapped += u64::from(frame.is_snapped);
                    match network.udp_in(&frame, self.contents.frames) {
                        Ok(captured) => return Ok(Some(captured)),
                        Err(other) => *self.contents.other.entry(other).or_default() += 1,
                    }
                }
                Ok(None)
            }
            Format::Ended => Ok(None),
        }
    }
}

impl SourceError {
    /// An early end of the input, or of its gzip stream, is a cut.
    fn after(self, frames: u64) -> Self {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::CutShort(frames)
            }
            other => other,
        }
    }
}

/// It ends after the first error.
impl Iterator for Reader<'_> {
    type Item = Result<Captured, SourceError>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.read().map_err(|error| error.after(self.contents.frames)).transpose();
        match item {
            Some(Ok(_)) => self.contents.udp += 1,
            _ => self.format = Format::Ended,
        }
        item
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("contents", &self.contents).finish_non_exhaustive()
    }
}
