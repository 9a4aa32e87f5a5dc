//! The blocks of pcap and pcapng files.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use super::SourceError;

/// The largest frame or block. Wireshark's own snap length is a sixteenth of it.
const MAX_BLOCK: usize = 4 << 20;
const MAX_INTERFACES: usize = 65_536;

const PCAP_MICROS: u32 = 0xa1b2_c3d4;
const PCAP_NANOS: u32 = 0xa1b2_3c4d;
/// A patched tcpdump's format, whose frame headers have eight more bytes.
const PCAP_MODIFIED: u32 = 0xa1b2_cd34;

pub(crate) const SECTION_HEADER: u32 = 0x0a0d_0d0a;
pub(crate) const INTERFACE_DESCRIPTION: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
pub(crate) const ENHANCED_PACKET: u32 = 6;
/// Journal entries and custom blocks. They hold no packet, but Wireshark gives them frame numbers.
const NUMBERED_BLOCKS: [u32; 3] = [9, 0xbad, 0x4000_0bad];

pub(crate) const OPTION_TIME_RESOLUTION: u16 = 9;
const OPTION_TIME_OFFSET: u16 = 14;

fn is_pcap(magic: u32) -> bool {
    matches!(magic, PCAP_MICROS | PCAP_NANOS | PCAP_MODIFIED)
}

pub(crate) fn is_magic(magic: [u8; 4]) -> bool {
    let magic = u32::from_le_bytes(magic);
    magic == SECTION_HEADER || is_pcap(magic) || is_pcap(magic.swap_bytes())
}

/// A `LINKTYPE_` number of tcpdump.org.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LinkType(pub u16);

#[derive(Clone, Copy)]
pub(crate) struct Interface {
    pub link: LinkType,
    pub ticks_per_second: u64,
    offset_seconds: i64,
}

pub(crate) struct Frame<'a> {
    pub link: LinkType,
    pub interface: u32,
    /// The timestamp as the file has it.
    pub ticks: Option<u64>,
    /// The time since the file's first frame.
    pub time: Option<Duration>,
    pub data: &'a [u8],
    pub wire_len: u32,
    /// The pcapng options, such as comments.
    pub options: &'a [u8],
    pub has_other_interfaces: bool,
}

pub(crate) enum Block<'a> {
    /// The header of a pcap file.
    PcapHeader(Interface),
    Frame(Frame<'a>),
    /// A whole pcapng block that holds no frame.
    Other {
        bytes: &'a [u8],
        is_numbered: bool,
    },
}

#[derive(Clone, Copy)]
enum Format {
    Unknown,
    Pcap { interface: Interface, frame_header_len: usize },
    Pcapng,
}

/// Reads one block at a time, so that memory is bounded and a pipe is never read ahead.
pub(crate) struct Blocks<R> {
    input: R,
    block: Vec<u8>,
    format: Format,
    is_big_endian: bool,
    interfaces: Vec<Interface>,
    first_nanos: Option<i128>,
    /// How many frames have been read.
    frames: u64,
}

impl<R: BufRead> Blocks<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            block: Vec::new(),
            format: Format::Unknown,
            is_big_endian: false,
            interfaces: Vec::new(),
            first_nanos: None,
            frames: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Block<'_>>, SourceError> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.block.clear();
        self.fill(12)?;
        let block = match self.format {
            Format::Pcap { interface, frame_header_len } => {
                self.read_pcap_frame(interface, frame_header_len)
            }
            Format::Unknown if self.word(0) != SECTION_HEADER => self.read_pcap_header(),
            Format::Unknown | Format::Pcapng => self.read_pcapng_block(),
        };
        block.map(Some)
    }

    /// The time of the first frame, since 1970. It reads up to that frame.
    pub fn start_time(mut self) -> Duration {
        while self.first_nanos.is_none() && matches!(self.next(), Ok(Some(_))) {}
        Duration::from_nanos(self.first_nanos.unwrap_or(0).clamp(0, u64::MAX.into()) as u64)
    }

    fn damaged(&self, what: impl Into<String>) -> SourceError {
        SourceError::Frame(self.frames, what.into())
    }

    /// Reads until the block has `len` bytes.
    fn fill(&mut self, len: usize) -> Result<(), SourceError> {
        if len > MAX_BLOCK {
            let what = format!("a block of {len} bytes is over the limit of {MAX_BLOCK}");
            return Err(self.damaged(what));
        }
        let missing = len.saturating_sub(self.block.len());
        if missing == 0 {
            return Ok(());
        }
        if let Some(buffered) = self.input.fill_buf()?.get(..missing) {
            self.block.extend_from_slice(buffered);
            self.input.consume(missing);
        } else if self.input.by_ref().take(missing as u64).read_to_end(&mut self.block)? < missing {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(())
    }

    /// The number of `N` bytes at `at` in the block, in the file's byte order.
    fn number<const N: usize>(&self, at: usize) -> u64 {
        let bytes = self.block[at..at + N].iter();
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) }
    }

    fn word(&self, at: usize) -> u32 {
        self.number::<4>(at) as u32
    }

    /// The time since the first frame. A frame that is stamped earlier than that one gets zero.
    fn time(&mut self, interface: Interface, ticks: u64) -> Duration {
        let nanos = i128::from(ticks) * 1_000_000_000 / i128::from(interface.ticks_per_second)
            + i128::from(interface.offset_seconds) * 1_000_000_000;
        let since_first = nanos - *self.first_nanos.get_or_insert(nanos);
        Duration::from_nanos(since_first.clamp(0, u64::MAX.into()) as u64)
    }

    fn read_pcap_header(&mut self) -> Result<Block<'_>, SourceError> {
        self.fill(24)?;
        self.is_big_endian = !is_pcap(self.word(0));
        let magic = self.word(0);
        let interface = Interface {
            // The upper half of this field says whether frames end in a checksum.
            link: LinkType(self.word(20) as u16),
            ticks_per_second: if magic == PCAP_NANOS { 1_000_000_000 } else { 1_000_000 },
            offset_seconds: 0,
        };
        let frame_header_len = if magic == PCAP_MODIFIED { 24 } else { 16 };
        self.format = Format::Pcap { interface, frame_header_len };
        Ok(Block::PcapHeader(interface))
    }

    fn read_pcap_frame(
        &mut self,
        interface: Interface,
        header_len: usize,
    ) -> Result<Block<'_>, SourceError> {
        self.fill((self.word(8) as usize).saturating_add(header_len))?;
        self.frames += 1;
        let ticks = u64::from(self.word(0)) * interface.ticks_per_second + u64::from(self.word(4));
        Ok(Block::Frame(Frame {
            link: interface.link,
            interface: 0,
            ticks: Some(ticks),
            time: Some(self.time(interface, ticks)),
            data: &self.block[header_len..],
            wire_len: self.word(12),
            options: &[],
            has_other_interfaces: false,
        }))
    }

    fn read_pcapng_block(&mut self) -> Result<Block<'_>, SourceError> {
        self.format = Format::Pcapng;
        if self.word(0) == SECTION_HEADER {
            self.is_big_endian = self.block[8] == 0x1a;
            self.interfaces.clear();
        }
        let kind = self.word(0);
        let len = self.word(4) as usize;
        let shortest = match kind {
            INTERFACE_DESCRIPTION => 20,
            SIMPLE_PACKET => 16,
            OBSOLETE_PACKET | ENHANCED_PACKET => 32,
            _ => 12,
        };
        if len < shortest || !len.is_multiple_of(4) {
            return Err(self.damaged(format!("a block cannot have {len} bytes")));
        }
        self.fill(len)?;
        match kind {
            OBSOLETE_PACKET | SIMPLE_PACKET | ENHANCED_PACKET => return self.pcapng_frame(kind),
            INTERFACE_DESCRIPTION => self.add_interface()?,
            _ => {}
        }
        let is_numbered = NUMBERED_BLOCKS.contains(&kind);
        self.frames += u64::from(is_numbered);
        Ok(Block::Other { bytes: &self.block, is_numbered })
    }

    fn add_interface(&mut self) -> Result<(), SourceError> {
        if self.interfaces.len() >= MAX_INTERFACES {
            return Err(self.damaged(format!("more than {MAX_INTERFACES} interfaces")));
        }
        let link = LinkType(self.number::<2>(8) as u16);
        let mut interface = Interface { link, ticks_per_second: 1_000_000, offset_seconds: 0 };
        let end = self.block.len() - 4;
        let mut at = 16;
        while at + 4 <= end {
            let code = self.number::<2>(at) as u16;
            let len = self.number::<2>(at + 2) as usize;
            match (code, self.block[..end].get(at + 4..at + 4 + len)) {
                (OPTION_TIME_RESOLUTION, Some(&[resolution])) => {
                    let base: u64 = if resolution & 0x80 == 0 { 10 } else { 2 };
                    interface.ticks_per_second = base.saturating_pow((resolution & 0x7f).into());
                }
                (OPTION_TIME_OFFSET, Some(_)) if len == 8 => {
                    interface.offset_seconds = self.number::<8>(at + 4) as i64;
                }
                _ => {}
            }
            at += 4 + len.next_multiple_of(4);
        }
        self.interfaces.push(interface);
        Ok(())
    }

    fn pcapng_frame(&mut self, kind: u32) -> Result<Block<'_>, SourceError> {
        let end = self.block.len() - 4;
        let id = match kind {
            SIMPLE_PACKET => 0,
            OBSOLETE_PACKET => self.number::<2>(8) as u32,
            _ => self.word(8),
        };
        let interface = self.interfaces.get(id as usize).copied();
        let interface =
            interface.ok_or_else(|| self.damaged(format!("there is no interface {id}")))?;
        let is_simple = kind == SIMPLE_PACKET;
        let start = if is_simple { 12 } else { 28 };
        let wire_len = self.word(start - 4);
        let len =
            if is_simple { (wire_len as usize).min(end - start) } else { self.word(20) as usize };
        if len > end - start || self.word(end) != self.word(4) {
            return Err(self.damaged("a damaged pcapng block"));
        }
        let options_at = if is_simple { end } else { start + len.next_multiple_of(4) };
        let ticks = (!is_simple).then(|| u64::from(self.word(12)) << 32 | u64::from(self.word(16)));
        self.frames += 1;
        Ok(Block::Frame(Frame {
            link: interface.link,
            interface: id,
            ticks,
            time: ticks.map(|ticks| self.time(interface, ticks)),
            data: &self.block[start..start + len],
            wire_len,
            options: &self.block[options_at..end],
            has_other_interfaces: self.interfaces.len() > 1,
        }))
    }
}
