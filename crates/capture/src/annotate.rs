//! Writing a capture again as pcapng, with what is known of each frame as its comment.

mod redacted;

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use uewire_codec::Side;

use crate::explain::Report;
use crate::pcapng::PcapngWriter;
use crate::record::write_datagram;
use crate::source::pcap::{self, Block, Blocks};
use crate::source::{RAW_IP, unzip};
use crate::{Decoder, Options, Output, Reader, Route, Row, SourceError};
use redacted::{Fragments, Rewriter};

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

    fn take_before(&mut self, frame: u64) -> impl Iterator<Item = String> + use<> {
        let later = self.0.split_off(&frame);
        std::mem::replace(&mut self.0, later).into_values().flatten()
    }
}

/// Writes a capture as pcapng, with a summary of each of Unreal's datagrams and the `verdicts` as packet
/// comments. `open` gives the capture from its start, and is called up to three times.
///
/// Every frame of a pcap or pcapng file is kept as it is. Of text, only Unreal's datagrams are written.
/// Under [`Options::redact`] nothing is copied: each datagram that reads is written anew without its
/// secrets, as raw IP, and all other frames are left out.
///
/// Input that is damaged or cut short is written up to there, and then the error is returned.
pub fn annotate<'a, R: Read + 'a>(
    mut open: impl FnMut() -> io::Result<R>,
    options: Options,
    verdicts: Verdicts,
    out: impl Write,
) -> Result<(), SourceError> {
    let (magic, input) = unzip(open()?)?;
    let blocks = pcap::is_magic(magic).then(|| Blocks::new(input));
    let mut writer = PcapngWriter::new(out);
    if blocks.is_none() || options.redact {
        writer.begin(RAW_IP, false)?;
    }
    if options.redact {
        let start = blocks.map_or(Duration::ZERO, Blocks::start_time);
        let mut fragments = Fragments::default();
        // The second pass meets the same error, and returns it.
        _ = each_row(open()?, Options { redact: false, ..options }, |row| {
            fragments.add(row);
            Ok(())
        });
        let mut rewriter = Rewriter { writer, fragments, verdicts, start, held: None };
        let read = each_row(open()?, options, |row| Ok(rewriter.write_row(row)?));
        rewriter.write_held(u64::MAX)?;
        rewriter.writer.out.flush()?;
        return read;
    }
    // Rows come in the order of the file, so a second reader can follow the decoder frame by frame.
    let mut copier = Copier { blocks, frames: 0, verdicts, writer };
    let read = each_row(open()?, options, |row| copier.write_row(row));
    let copied = copier.copy_through(u64::MAX, None);
    copier.writer.out.flush()?;
    read.and(copied)
}

fn each_row(
    input: impl Read,
    options: Options,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let mut sink = |output: Output<'_>| match output {
        Output::Row(row) => visit(row),
        _ => Ok(()),
    };
    let mut decoder = Decoder::new(options);
    let mut stop = Ok(());
    for item in Reader::new(input)? {
        match item {
            Ok(captured) => decoder.push(captured, &mut sink)?,
            Err(error) => stop = Err(error),
        }
    }
    decoder.finish(&mut sink)?;
    stop
}

fn comment(row: &Row<'_>) -> String {
    let summary = row.for_report(|row| row.summary());
    format!("uewire conversation {}, {}: {summary}", row.conversation.id, row.cx.sender)
}

/// The sender's address and the receiver's, made up if the input has none.
fn route(row: &Row<'_>) -> (SocketAddr, SocketAddr) {
    let (client, server) = row.conversation.id.placeholder_ends();
    match (row.captured.route, row.cx.sender) {
        (Route::Between(from, to), _) => (from, to),
        (_, Side::Client) => (client, server),
        (_, Side::Server) => (server, client),
    }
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
        let summary = comment(row);
        if self.blocks.is_some() {
            return self.copy_through(row.captured.frame, Some(summary));
        }
        let comments = [vec![summary], self.verdicts.take(row.captured.frame)].concat();
        let time = row.captured.time.unwrap_or_default();
        Ok(write_datagram(&mut self.writer, time, route(row), row.captured.sent(), &comments)?)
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
