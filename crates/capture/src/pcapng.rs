//! Writing the blocks of a pcapng file.

use std::io::{self, Write};

use crate::source::pcap::{
    ENHANCED_PACKET, Frame, INTERFACE_DESCRIPTION, LinkType, OPTION_TIME_RESOLUTION, SECTION_HEADER,
};

const OPTION_COMMENT: u16 = 1;
const BYTE_ORDER_MARK: u32 = 0x1a2b_3c4d;

#[derive(Debug)]
pub(crate) struct PcapngWriter<W> {
    pub out: W,
    /// The byte order of the present section.
    is_big_endian: bool,
    body: Vec<u8>,
}

impl<W: Write> PcapngWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_big_endian: false, body: Vec::new() }
    }

    /// Begins a section with one interface, whose times are in microseconds or nanoseconds.
    pub fn begin(&mut self, link: LinkType, has_nanos: bool) -> io::Result<()> {
        self.is_big_endian = false;
        // Version 1.0, and a section of unknown length.
        self.push_words(&[BYTE_ORDER_MARK, 1, u32::MAX, u32::MAX]);
        self.finish_block(SECTION_HEADER)?;
        self.push_words(&[link.0.into(), 0]);
        if has_nanos {
            self.push_option(OPTION_TIME_RESOLUTION, &[9]);
            self.push_words(&[0]);
        }
        self.finish_block(INTERFACE_DESCRIPTION)
    }

    /// Copies a whole block of another pcapng file.
    pub fn copy(&mut self, block: &[u8]) -> io::Result<()> {
        let mut block = block.to_vec();
        if block.starts_with(&SECTION_HEADER.to_le_bytes()) {
            self.is_big_endian = block.get(8) == Some(&0x1a);
            // Comments make the section longer than it says.
            block.get_mut(16..24).unwrap_or_default().fill(0xff);
        }
        self.out.write_all(&block)
    }

    pub fn frame(&mut self, frame: &Frame<'_>, comments: &[String]) -> io::Result<()> {
        let ticks = frame.ticks.unwrap_or(0);
        let len = frame.data.len() as u32;
        self.push_words(&[
            frame.interface,
            (ticks >> 32) as u32,
            ticks as u32,
            len,
            frame.wire_len,
        ]);
        self.push_padded(frame.data);
        for comment in comments {
            let fits = (0..=u16::MAX.into())
                .rev()
                .find(|&len| comment.is_char_boundary(len.min(comment.len())));
            self.push_option(
                OPTION_COMMENT,
                &comment.as_bytes()[..fits.unwrap_or(0).min(comment.len())],
            );
        }
        self.body.extend(frame.options);
        if frame.options.is_empty() && !comments.is_empty() {
            self.push_words(&[0]);
        }
        self.finish_block(ENHANCED_PACKET)
    }

    fn word(&self, word: u32) -> [u8; 4] {
        if self.is_big_endian { word.to_be_bytes() } else { word.to_le_bytes() }
    }

    fn push_words(&mut self, words: &[u32]) {
        for &word in words {
            self.body.extend(self.word(word));
        }
    }

    fn push_padded(&mut self, bytes: &[u8]) {
        self.body.extend(bytes);
        self.body.resize(self.body.len().next_multiple_of(4), 0);
    }

    fn push_option(&mut self, code: u16, value: &[u8]) {
        for half in [code, value.len() as u16] {
            self.body.extend(if self.is_big_endian {
                half.to_be_bytes()
            } else {
                half.to_le_bytes()
            });
        }
        self.push_padded(value);
    }

    fn finish_block(&mut self, kind: u32) -> io::Result<()> {
        let len = self.word(self.body.len() as u32 + 12);
        let block = [&self.word(kind)[..], &len, &self.body, &len].concat();
        self.body.clear();
        self.out.write_all(&block)
    }
}
