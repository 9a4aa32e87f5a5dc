//! Text in any encoding that an editor or a shell saves, and hex transcripts in it.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use uewire_codec::Side;

use super::{Captured, Contents, Input, Route, SourceError, unzip};

/// The longest line in bytes: room for the largest UDP payload in any spelling, and for any JSON row.
const MAX_LINE: u64 = 4 << 20;
/// How many lines of prose may stand above the first datagram.
const MAX_TITLE_LINES: u64 = 8;
const SEPARATORS: [char; 6] = [':', ',', ';', '-', '"', '|'];

/// Numbered lines of a bounded length.
pub(crate) struct Lines<R> {
    input: R,
    line: Vec<u8>,
    number: u64,
}

/// The lines of `input`, which may be gzipped, and UTF-8 or UTF-16 with or without a byte order mark.
pub(crate) fn text_lines<'a>(input: impl Read + 'a) -> io::Result<Lines<Input<'a>>> {
    let (encoding, input) = match unzip(input)? {
        ([0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0], input) => {
            (Some(encoding_rs::UTF_16LE), input)
        }
        ([0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255], input) => {
            (Some(encoding_rs::UTF_16BE), input)
        }
        (_, input) => (None, input),
    };
    let input: Input<'a> = match encoding {
        Some(_) => Box::new(BufReader::new(
            DecodeReaderBytesBuilder::new().encoding(encoding).build(input),
        )),
        None => input,
    };
    Ok(Lines { input, line: Vec::new(), number: 0 })
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank, trimmed, with its number. A line ends in LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<(u64, &[u8])>, SourceError> {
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
                return Ok(Some((self.number, self.line.trim_ascii())));
            }
        }
    }

    /// Returns whether the line had an end.
    fn read_line(&mut self) -> Result<bool, SourceError> {
        loop {
            let chunk = self.input.fill_buf()?;
            let end = chunk.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let (len, ending) = (end.unwrap_or(chunk.len()), end.map(|end| chunk[end]));
            self.line.extend_from_slice(&chunk[..len]);
            self.input.consume(len + usize::from(end.is_some()));
            if self.line.len() as u64 > MAX_LINE {
                return Err(SourceError::Line(
                    self.number + 1,
                    format!("longer than the limit of {MAX_LINE} bytes"),
                ));
            }
            if ending == Some(b'\r') && self.input.fill_buf()?.first() == Some(&b'\n') {
                self.input.consume(1);
            }
            if ending.is_some() || len == 0 {
                return Ok(ending.is_some());
            }
        }
    }

    pub(super) fn next_datagram(
        &mut self,
        contents: &mut Contents,
    ) -> Result<Option<Captured>, SourceError> {
        let (mut titles, mut first_error) = (0, None);
        while let Some((number, line)) = self.next_line()? {
            contents.frames = number;
            let line = String::from_utf8_lossy(line);
            let text = line.split('#').next().unwrap_or("").trim_matches(is_separator);
            match parse_line(text, number) {
                _ if text.is_empty() => {}
                Ok(captured) => return Ok(Some(captured)),
                Err(what) if contents.udp == 0 && titles < MAX_TITLE_LINES && is_prose(text) => {
                    titles += 1;
                    first_error.get_or_insert(SourceError::Line(
                        number,
                        format!("{what}; this is not pcap, pcapng or hex text"),
                    ));
                }
                Err(what) => {
                    return Err(first_error
                        .filter(|_| is_prose(text))
                        .unwrap_or(SourceError::Line(number, what)));
                }
            }
        }
        first_error.map_or(Ok(None), Err)
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || SEPARATORS.contains(&c)
}

fn split_sender(text: &str) -> (Option<Side>, &str) {
    let (first, rest) = text.split_once(is_separator).unwrap_or((text, ""));
    match first.to_ascii_lowercase().as_str() {
        "c" | "client" => (Some(Side::Client), rest),
        "s" | "server" => (Some(Side::Server), rest),
        _ => (None, text),
    }
}

/// Whether a line that is not hex is a title, and not a datagram with a typing error.
fn is_prose(text: &str) -> bool {
    let has_letter = text.split(is_separator).next().is_some_and(|first| first.len() == 1)
        && split_sender(text).0.is_some();
    let digits = text.chars().filter(|&c| c.is_ascii_hexdigit() || is_separator(c)).count();
    !has_letter && digits * 10 < text.chars().count() * 9
}

fn parse_line(text: &str, number: u64) -> Result<Captured, String> {
    let (sender, text) = split_sender(text);
    let whole = text.trim_end_matches(['.', '…']);
    let has_ellipsis = text.len() - whole.len() >= 3;
    let mut tokens: Vec<&str> = if has_ellipsis { whole } else { text }
        .split(is_separator)
        .filter(|token| !token.is_empty())
        .collect();

    // Wireshark's packet list states the length beside data that it has cut.
    let stated = match (
        tokens
            .iter()
            .position(|token| token.get(..4).is_some_and(|key| key.eq_ignore_ascii_case("len="))),
        &tokens[..],
    ) {
        (Some(at), _) => {
            let stated = tokens[at][4..]
                .parse::<usize>()
                .map_err(|_| format!("{:?} is not a length", shorten(tokens[at])))?;
            tokens = if at + 1 < tokens.len() {
                tokens.split_off(at + 1)
            } else {
                tokens[at.saturating_sub(1)..at].to_vec()
            };
            Some(stated)
        }
        (None, [length, data])
            if length.len() <= 4
                && !length.starts_with('0')
                && data.len() > 16
                && length.parse::<usize>().is_ok() =>
        {
            // tshark's udp.length counts the header too.
            let (stated, header) = (length.parse().unwrap_or(0), data.len() / 2 + 8);
            tokens.remove(0);
            Some(stated).filter(|&stated| stated != header)
        }
        _ => None,
    };

    let mut digits = String::new();
    for token in tokens {
        digits.push_str(token.strip_prefix("0x").or(token.strip_prefix("0X")).unwrap_or(token));
    }
    if let Some(stray) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
        return Err(format!("{stray:?} is not a hex digit"));
    }
    let is_cut = has_ellipsis || stated.is_some_and(|stated| digits.len() / 2 < stated);
    digits.truncate(if is_cut { digits.len() & !1 } else { digits.len() });
    let bytes = hex::decode(&digits)
        .map_err(|_| format!("{} hex digits are not whole bytes", digits.len()))?;
    Ok(Captured {
        frame: number,
        time: None,
        route: sender.map_or(Route::Unknown, Route::From),
        bytes,
        is_cut,
    })
}

fn shorten(text: &str) -> String {
    text.chars().take(20).collect()
}
