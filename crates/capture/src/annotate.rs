//! Writing a capture again as pcapng, with what is known of each frame as its comment.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use uewire_codec::Side;

use crate::explain::Report;
use crate::pcapng::PcapngWriter;
use crate::record::write_datagram;
use crate::source::pcap::{self, Block, Blocks};
use crate::source::{RAW_IP, unzip};
use crate::{Decoder, Options, Output, Reader, Route, Row, SourceError};

/// The verdicts of a capture, by the frame that each is to be a comment on.
#[derive(Clone, Debug, Default)]
pub struct Verdicts(BTreeMap<u64, Vec<String>>);

impl Verdicts {
    /// Adds a report's verdict, on the last frame that shows it, and how its connection ended.
    pub fn add(&mut self, report: &Report) {
        let id = report.conversation;
        let verdict = format!(
            "uewire verdict on conversation {id} ({}): {}",
            report.verdict.name(),
            report.text
        );
        self.0.entry(report.frames.iter().copied().max().unwrap_or(0)).or_default().push(verdict);
        if let Some(ending) = &report.ending {
            self.0
                .entry(ending.frame)
                .or_default()
                .push(format!("uewire ending of conversation {id}: {ending}"));
        }
    }

    fn take(&mut self, frame: u64) -> Vec<String> {
        self.0.remove(&frame).unwrap_or_default()
    }
}

/// Writes a capture as pcapng, with a summary of each of Unreal's datagrams and the `verdicts` as packet
/// comments. `open` gives the capture from its start, and is called twice.
///
/// Every frame of a pcap or pcapng file is kept as it is. Of text, only Unreal's datagrams are written.
/// Input that is damaged or cut short is written up to there, and then the error is returned.
pub fn annotate<'a, R: Read + 'a>(
    mut open: impl FnMut() -> io::Result<R>,
    options: Options,
    verdicts: Verdicts,
    out: impl Write,
) -> Result<(), SourceError> {
    let (magic, input) = unzip(open()?)?;
    let blocks = pcap::is_magic(magic).then(|| Blocks::new(input));
    let mut copier = Copier { blocks, frames: 0, verdicts, writer: PcapngWriter::new(out) };
    if copier.blocks.is_none() {
        copier.writer.begin(RAW_IP, false)?;
    }
    // Rows come in the order of the file, so a second reader can follow the decoder frame by frame.
    let mut sink = |output: Output<'_>| match output {
        Output::Row(row) => copier.write_row(row),
        _ => Ok(()),
    };
    let mut decoder = Decoder::new(options);
    let mut stop = Ok(());
    for item in Reader::new(open()?)? {
        match item {
            Ok(captured) => decoder.push(captured, &mut sink)?,
            Err(error) => stop = Err(error),
        }
    }
    decoder.finish(&mut sink)?;
    let copied = copier.copy_through(u64::MAX, None);
    copier.writer.out.flush()?;
    stop.and(copied)
}

struct Copier<R, W> {
    /// `None` for text.
    blocks: Option<Blocks<R>>,
    /// How many frames have been copied.
    frames: u64,
    verdicts: Verdicts,
    writer: PcapngWriter<W>,
}

impl<R: BufRead, W: Write> Copier<R, W> {
    fn write_row(&mut self, row: &Row<'_>) -> Result<(), SourceError> {
        let sender = row.cx.sender;
        let summary =
            format!("uewire conversation {}, {sender}: {}", row.conversation.id, row.summary());
        if self.blocks.is_some() {
            return self.copy_through(row.captured.frame, Some(summary));
        }
        let (client, server) = row.conversation.id.placeholder_ends();
        let route = match (row.captured.route, sender) {
            (Route::Between(from, to), _) => (from, to),
            (_, Side::Client) => (client, server),
            (_, Side::Server) => (server, client),
        };
        let comments = [vec![summary], self.verdicts.take(row.captured.frame)].concat();
        let time = row.captured.time.unwrap_or_default();
        Ok(write_datagram(&mut self.writer, time, route, &row.captured.bytes, &comments)?)
    }

    /// Copies the blocks up to frame `last`, which gets the `summary`.
    fn copy_through(&mut self, last: u64, mut summary: Option<String>) -> Result<(), SourceError> {
        let Some(blocks) = &mut self.blocks else { return Ok(()) };
        while self.frames < last {
            match blocks.next()? {
                None => break,
                Some(Block::PcapHeader(interface)) => {
                    self.writer.begin(interface.link, interface.ticks_per_second > 1_000_000)?;
                }
                Some(Block::Other { bytes, is_numbered }) => {
                    self.frames += u64::from(is_numbered);
                    self.writer.copy(bytes)?;
                }
                Some(Block::Frame(frame)) => {
                    self.frames += 1;
                    let mut comments = Vec::from_iter(summary.take_if(|_| self.frames == last));
                    comments.extend(self.verdicts.take(self.frames));
                    self.writer.frame(&frame, &comments)?;
                }
            }
        }
        Ok(())
    }
}
