//! Files as people save them, read as a stream of UDP payloads.

mod dump;
mod input;
mod ip;
mod link;
pub(crate) mod pcap;
mod stream;
mod text;
mod transcript;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_codec::Side;

use crate::Encryption;
use input::Input;
pub(crate) use input::{Lines, text_lines, unzip};
use ip::IpStack;
use link::Skipped;
pub(crate) use link::{RAW_IP, udp_tunnel};
use pcap::{Block, Blocks, LinkType};
use text::TextReader;

/// How many link types and encapsulations are named in [`Contents::unread`].
const MAX_UNREAD_NAMES: usize = 32;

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
    /// The payload, or as much as there is of it. In a row that a key has opened, it is the payload as
    /// it would have been sent in clear.
    pub bytes: Vec<u8>,
    /// How it was encrypted, if a key has opened it.
    pub encryption: Option<Box<Encryption>>,
    /// Whether the end of the payload is missing.
    pub is_cut: bool,
    /// Whether this is no datagram, but the quote of one in an ICMP "port unreachable". Only a
    /// reader [`with_icmp_errors`](Reader::with_icmp_errors) gives these.
    pub is_port_unreachable: bool,
    pub(crate) tap: Tap,
}

/// Where on its way a datagram was captured. It tells a forwarded copy from a like datagram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tap {
    pub hop_limit: u8,
    /// Whether the capture watches more than one interface.
    pub spans_interfaces: bool,
}

impl Captured {
    /// A whole payload.
    pub fn new(frame: u64, time: Option<Duration>, route: Route, bytes: Vec<u8>) -> Self {
        Self {
            frame,
            time,
            route,
            bytes,
            encryption: None,
            is_cut: false,
            is_port_unreachable: false,
            tap: Tap::default(),
        }
    }

    /// The payload as it was sent, whether or not a key has opened it.
    pub fn sent(&self) -> &[u8] {
        self.encryption.as_ref().map_or(&self.bytes, |encryption| &encryption.sent)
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
    /// The frames that may hide Unreal's traffic, by the link type or the encapsulation that is not
    /// read. They are counted above too. For tunnels over UDP, see [`Notice::Tunnel`](crate::Notice::Tunnel).
    pub unread: BTreeMap<String, u64>,
}

impl Contents {
    fn count_skipped(&mut self, skipped: Skipped) {
        let (kind, unread) = match skipped {
            Skipped::Other(kind) => (kind, None),
            Skipped::Encapsulation(name) => ("in another encapsulation", Some(name.into())),
            Skipped::Link(link) => ("of a link type that is not supported", Some(link.name())),
        };
        *self.other.entry(kind).or_default() += 1;
        unread.into_iter().for_each(|name| self.count_unread(name));
    }

    fn count_unread(&mut self, name: String) {
        let has_room = self.unread.len() < MAX_UNREAD_NAMES || self.unread.contains_key(&name);
        *self.unread.entry(if has_room { name } else { "others".into() }).or_default() += 1;
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} UDP datagram{}", self.udp, if self.udp == 1 { "" } else { "s" })?;
        self.other.iter().try_for_each(|(what, count)| write!(f, ", {count} {what}"))
    }
}

enum Format<'a> {
    Pcap(Blocks<Input<'a>>),
    /// With the link type of the frames in the text, once one has been seen.
    Text(Box<TextReader<Input<'a>>>, Option<LinkType>),
    Ended,
}

/// Reads pcap, pcapng or hex text, plain or gzipped. The format is told from the content.
pub struct Reader<'a> {
    format: Format<'a>,
    ip: IpStack,
    gives_icmp_errors: bool,
    contents: Contents,
}

/// What a file that is not read is, by its first bytes, and how to convert it.
fn foreign_format(magic: [u8; 4]) -> Option<&'static str> {
    Some(match &magic {
        b"\x28\xb5\x2f\xfd" => "compressed with zstd; pipe it through `zstd -dc`",
        b"\xfd7zX" => "compressed with xz; pipe it through `xz -dc`",
        b"\x04\x22\x4d\x18" => "compressed with lz4; pipe it through `lz4 -dc`",
        [b'B', b'Z', b'h', b'1'..=b'9'] => "compressed with bzip2; pipe it through `bzip2 -dc`",
        b"PK\x03\x04" => "a zip archive; unpack it",
        b"GMBU" => "a Network Monitor capture; convert it with `editcap -F pcapng`",
        b"{\"n\"" => "JSON Lines; `uewire encode` turns it into a transcript",
        // An event trace has no magic number. It starts with the size of its buffers, in whole KiB.
        [0, low, high, 0] if low % 4 == 0 && [low, high] != [&0, &0] => {
            "a Windows event trace (.etl) by its start; convert it with `pktmon etl2pcap`, or with `etl2pcapng` if netsh made it"
        }
        _ => return None,
    })
}

impl<'a> Reader<'a> {
    /// Starts reading a file or a pipe.
    pub fn new(input: impl Read + 'a) -> Result<Self, SourceError> {
        let (magic, input) = unzip(input).map_err(|error| SourceError::from(error).after(0))?;
        if let Some(what) = foreign_format(magic) {
            return Err(SourceError::Line(1, format!("this is {what}")));
        }
        let format = if pcap::is_magic(magic) {
            Format::Pcap(Blocks::new(input))
        } else {
            Format::Text(Box::new(TextReader::new(text_lines(input)?)), None)
        };
        let contents = Contents::default();
        Ok(Self { format, ip: IpStack::default(), gives_icmp_errors: false, contents })
    }

    /// Also gives the datagrams that ICMP "port unreachable" errors quote. From those, a
    /// [`Decoder`](crate::Decoder) and an [`Explainer`](crate::explain::Explainer) learn that a port is closed.
    pub fn with_icmp_errors(self) -> Self {
        Self { gives_icmp_errors: true, ..self }
    }

    /// What the file has held so far.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    fn read(&mut self) -> Result<Option<Captured>, SourceError> {
        while let Some(frame) = self.read_frame()? {
            match frame {
                Ok(quoted) if quoted.is_port_unreachable => {
                    self.contents.count_skipped(Skipped::Other("ICMP"));
                    if self.gives_icmp_errors {
                        return Ok(Some(quoted));
                    }
                }
                Ok(captured) => {
                    self.contents.udp += 1;
                    return Ok(Some(captured));
                }
                Err(skipped) => self.contents.count_skipped(skipped),
            }
        }
        Ok(None)
    }

    /// The datagram in the next frame, or why it has none.
    fn read_frame(&mut self) -> Result<Option<Result<Captured, Skipped>>, SourceError> {
        let mut udp_in = |link: LinkType, data: &[u8], frame: u64, time: Option<Duration>| {
            let mut captured = self.ip.udp_in(link::ip_in_frame(link, data)?, time)?;
            captured.tap.spans_interfaces = link.spans_interfaces();
            Ok(Captured { frame, time, ..captured })
        };
        match &mut self.format {
            Format::Text(text, link) => {
                let next = text.next();
                self.contents.frames = text.lines_read;
                let Some(pasted) = next? else { return Ok(None) };
                if pasted.route != Route::Unknown {
                    return Ok(Some(Ok(pasted)));
                }
                *link = link::recognize(&pasted.bytes).or(*link);
                Ok(Some(match *link {
                    Some(link) => udp_in(link, &pasted.bytes, pasted.frame, pasted.time),
                    None => Ok(pasted),
                }))
            }
            Format::Pcap(blocks) => loop {
                match blocks.next()? {
                    None => return Ok(None),
                    Some(Block::Frame(frame)) => {
                        self.contents.frames += 1;
                        self.contents.snapped +=
                            u64::from(frame.data.len() < frame.wire_len as usize);
                        let mut udp =
                            udp_in(frame.link, frame.data, self.contents.frames, frame.time);
                        if let Ok(captured) = &mut udp {
                            captured.tap.spans_interfaces |= frame.has_other_interfaces;
                        }
                        return Ok(Some(udp));
                    }
                    Some(Block::Other { is_numbered: true, .. }) => {
                        self.contents.frames += 1;
                        return Ok(Some(Err(Skipped::Other("not IP"))));
                    }
                    Some(Block::PcapHeader(_) | Block::Other { .. }) => {}
                }
            },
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
        if !matches!(item, Some(Ok(_))) {
            self.format = Format::Ended;
        }
        item
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("contents", &self.contents).finish_non_exhaustive()
    }
}
