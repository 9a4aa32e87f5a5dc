//! The frames of pcap and pcapng files.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use pcap_parser::{Block, Linktype, PcapHeader};

use super::SourceError;

/// The largest frame or block. Wireshark's own snap length is a sixteenth of it.
const MAX_BLOCK: usize = 4 << 20;
const MAX_INTERFACES: usize = 65_536;
const SECTION: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

pub(super) fn is_magic(magic: [u8; 4]) -> bool {
    let is_pcap = |magic| matches!(magic, 0xa1b2_c3d4 | 0xa1b2_3c4d | 0xa1b2_cd34_u32);
    magic == SECTION || is_pcap(u32::from_le_bytes(magic)) || is_pcap(u32::from_be_bytes(magic))
}

pub(super) struct Frame<'a> {
    pub link: Linktype,
    pub time: Option<Duration>,
    pub data: &'a [u8],
    pub is_snapped: bool,
}

#[derive(Clone, Copy)]
struct Interface {
    link: Linktype,
    ticks_per_second: u64,
    offset_seconds: i64,
}

impl Interface {
    fn nanos(self, ticks: u64) -> i128 {
        i128::from(ticks) * 1_000_000_000 / i128::from(self.ticks_per_second)
            + i128::from(self.offset_seconds) * 1_000_000_000
    }
}

/// A frame's interface, its time in ticks, where it lies in the buffer, and its length on the wire.
type Found = (Interface, Option<u64>, std::ops::Range<usize>, u32);

/// Reads one block at a time, so that pcap-parser sees only whole ones of a bounded size.
pub(super) struct Frames<R> {
    input: R,
    block: Vec<u8>,
    legacy: Option<PcapHeader>,
    big_endian: bool,
    interfaces: Vec<Interface>,
    first_nanos: Option<i128>,
}

impl<R: BufRead> Frames<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            block: Vec::new(),
            legacy: None,
            big_endian: false,
            interfaces: Vec::new(),
            first_nanos: None,
        }
    }

    pub fn next(&mut self, frames: u64) -> Result<Option<Frame<'_>>, SourceError> {
        while !self.input.fill_buf()?.is_empty() {
            self.block.clear();
            let found = self.read_block().map_err(|error| match error {
                SourceError::Frame(_, what) => SourceError::Frame(frames, what),
                other => other,
            })?;
            if let Some((interface, ticks, range, wire_len)) = found {
                let nanos = ticks.map(|ticks| interface.nanos(ticks));
                let since = nanos.map(|nanos| nanos - *self.first_nanos.get_or_insert(nanos));
                let time =
                    since.map(|nanos| Duration::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64));
                let data = self.block.get(range).unwrap_or_default();
                return Ok(Some(Frame {
                    link: interface.link,
                    time,
                    data,
                    is_snapped: data.len() < wire_len as usize,
                }));
            }
        }
        Ok(None)
    }

    /// Reads until the block has `len` bytes.
    fn fill(&mut self, len: usize) -> Result<(), SourceError> {
        if len > MAX_BLOCK {
            return Err(damaged(format!(
                "a block of {len} bytes is over the limit of {MAX_BLOCK}"
            )));
        }
        let missing = len.saturating_sub(self.block.len());
        if self.input.by_ref().take(missing as u64).read_to_end(&mut self.block)? < missing {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(())
    }

    fn word(&self, at: usize) -> u32 {
        let word = std::array::from_fn(|index| self.block[at + index]);
        if self.big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }
    }

    fn read_block(&mut self) -> Result<Option<Found>, SourceError> {
        self.fill(12)?;
        match (&self.legacy, self.interfaces.first()) {
            (Some(header), Some(&interface)) => {
                let head = if header.is_modified_format() { 24 } else { 16 };
                let end = (self.word(8) as usize).saturating_add(head);
                self.fill(end)?;
                let ticks =
                    u64::from(self.word(0)) * interface.ticks_per_second + u64::from(self.word(4));
                Ok(Some((interface, Some(ticks), head..end, self.word(12))))
            }
            (None, None)
                if self.block[..4] != SECTION
                    && is_magic(std::array::from_fn(|index| self.block[index])) =>
            {
                self.fill(24)?;
                let (_, header) = pcap_parser::parse_pcap_header(&self.block)
                    .or(Err(damaged("a damaged pcap header")))?;
                let ticks_per_second =
                    if header.is_nanosecond_precision() { 1_000_000_000 } else { 1_000_000 };
                // The upper half of the link type says whether frames end in a checksum.
                self.interfaces.push(Interface {
                    link: Linktype(header.network.0 & 0xffff),
                    ticks_per_second,
                    offset_seconds: 0,
                });
                (self.big_endian, self.legacy) = (header.is_bigendian(), Some(header));
                Ok(None)
            }
            _ => self.read_ng_block(),
        }
    }

    fn read_ng_block(&mut self) -> Result<Option<Found>, SourceError> {
        if self.block[..4] == SECTION {
            self.big_endian = self.block[8] == 0x1a;
            self.interfaces.clear();
        }
        let (kind, len) = (self.word(0), self.word(4) as usize);
        if len < 12 || !len.is_multiple_of(4) {
            return Err(damaged(format!("a block cannot have {len} bytes")));
        }
        self.fill(len)?;
        // Only interfaces and packets matter; a fault in any other block must not stop the reading.
        if ![1, 3, 6].contains(&kind) {
            return Ok(None);
        }
        let parse =
            if self.big_endian { pcap_parser::parse_block_be } else { pcap_parser::parse_block_le };
        let interface = |id: u32| {
            self.interfaces
                .get(id as usize)
                .copied()
                .ok_or_else(|| damaged(format!("there is no interface {id}")))
        };
        match parse(&self.block).or(Err(damaged("a damaged pcapng block")))?.1 {
            Block::EnhancedPacket(packet) => {
                let ticks = u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low);
                Ok(Some((
                    interface(packet.if_id)?,
                    Some(ticks),
                    28..28 + packet.caplen as usize,
                    packet.origlen,
                )))
            }
            Block::SimplePacket(packet) => Ok(Some((
                interface(0)?,
                None,
                12..12 + packet.data.len().min(packet.origlen as usize),
                packet.origlen,
            ))),
            Block::InterfaceDescription(_) if self.interfaces.len() >= MAX_INTERFACES => {
                Err(damaged(format!("more than {MAX_INTERFACES} interfaces")))
            }
            Block::InterfaceDescription(description) => {
                let exponent = u32::from(description.if_tsresol & 0x7f);
                let ticks_per_second = if description.if_tsresol & 0x80 == 0 { 10_u64 } else { 2 }
                    .saturating_pow(exponent);
                self.interfaces.push(Interface {
                    link: description.linktype,
                    ticks_per_second,
                    offset_seconds: description.if_tsoffset,
                });
                Ok(None)
            }
            _ => Ok(None),
        }
    }
}

fn damaged(what: impl Into<String>) -> SourceError {
    SourceError::Frame(0, what.into())
}
