//! Pasted text: telling its form, and gathering its lines into datagrams or frames.

use std::io::BufRead;
use std::net::SocketAddr;
use std::time::Duration;

use super::dump::{Dump, DumpLine};
use super::input::Lines;
use super::transcript::{HexLine, content, is_prose};
use super::{Captured, Route, SourceError};

/// How many lines of prose may stand above the first datagram. `tshark -V -x` prints about a hundred.
const MAX_TITLE_LINES: usize = 256;
/// `xxd -p` breaks its lines after this many hex digits.
const XXD_DIGITS: usize = 60;
const MAX_STATED_LEN: usize = 2056;
const MAX_WRAPPED_BYTES: usize = 1 << 17;

/// Forms that are not read: how a line of each starts, and what it is.
const REFUSED_FORMS: [(&str, &str); 12] = [
    ("char peer", "Wireshark's \"C Arrays\" form of a followed stream"),
    ("static const unsigned char", "a C array"),
    ("unsigned char", "a C array"),
    ("peers:", "Wireshark's YAML form of a followed stream"),
    ("peer0_0:", "Wireshark's YAML form of a followed stream"),
    ("Follow: udp,ascii", "the ASCII form of a followed stream, which has lost bytes"),
    ("Follow: udp,utf-8", "the UTF-8 form of a followed stream, which has lost bytes"),
    ("Follow: udp,ebcdic", "the EBCDIC form of a followed stream, which has lost bytes"),
    ("\"_index\"", "tshark's JSON"),
    ("{\"index\"", "tshark's JSON"),
    ("<pdml", "tshark's PDML"),
    ("+---------+---------------+", "Wireshark's K12 text"),
];
const HOW_TO_CONVERT: &str = "give the capture file itself, or the output of \
    `tshark -r FILE -T fields -e udp.payload`, or the stream shown as \"Raw\"";
const BINARY: &str = "this is binary data, not pcap, pcapng or hex text; convert pktmon's .etl \
    files with `pktmon etl2pcap`, and most other captures with `editcap -F pcapng`";

/// Whether lines of bare hex are whole datagrams.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wrapping {
    Unknown,
    None,
    Xxd,
}

struct TextLine {
    number: u64,
    text: String,
    indent: usize,
}

pub(super) struct TextReader<R> {
    lines: Lines<R>,
    /// A line that showed the end of a record, and is yet to be read itself.
    put_back: Option<TextLine>,
    pub lines_read: u64,
    has_datagrams: bool,
    titles: usize,
    /// Why the first title is not hex, in case no datagram follows.
    title_error: Option<SourceError>,

    dump: Dump,
    /// The line and the indentation with which the open record of the dump began.
    dump_start: Option<(u64, usize)>,
    /// The time of day in tcpdump's first heading, and in its latest.
    clock: Option<(Duration, Duration)>,
    /// The two ends of a followed stream. The lines of the second are indented.
    nodes: [Option<SocketAddr>; 2],
    node_indent: usize,
    has_other_column: bool,
    wrapping: Wrapping,
}

impl<R: BufRead> TextReader<R> {
    pub fn new(lines: Lines<R>) -> Self {
        Self {
            lines,
            put_back: None,
            lines_read: 0,
            has_datagrams: false,
            titles: 0,
            title_error: None,
            dump: Dump::default(),
            dump_start: None,
            clock: None,
            nodes: [None; 2],
            node_indent: 0,
            has_other_column: false,
            wrapping: Wrapping::Unknown,
        }
    }

    /// The next run of bytes. If its route is unknown it may be a whole frame.
    pub fn next(&mut self) -> Result<Option<Captured>, SourceError> {
        while let Some(line) = self.next_line()? {
            if let Some(captured) = self.read(line)? {
                self.has_datagrams = true;
                return Ok(Some(captured));
            }
        }
        match self.dump.finish() {
            Some(bytes) => {
                self.has_datagrams = true;
                Ok(self.dumped(bytes))
            }
            None => self.title_error.take().filter(|_| !self.has_datagrams).map_or(Ok(None), Err),
        }
    }

    fn next_line(&mut self) -> Result<Option<TextLine>, SourceError> {
        if self.put_back.is_some() {
            return Ok(self.put_back.take());
        }
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        self.lines_read = line.number;
        let text = String::from_utf8_lossy(line.text).into_owned();
        Ok(Some(TextLine { number: line.number, text, indent: line.indent }))
    }

    fn read(&mut self, line: TextLine) -> Result<Option<Captured>, SourceError> {
        let number = line.number;
        let refuse = |what: String| SourceError::Line(number, what);
        if line.text == "*" && self.dump.has_begun() {
            self.dump.mark_repeats();
            return Ok(None);
        }
        let dump_line = DumpLine::parse(&line.text, self.dump.has_begun())
            .map_err(|what| refuse(what.into()))?;
        let ends_record =
            dump_line.as_ref().is_none_or(|it| self.dump.is_ended_by(it, line.indent));
        if ends_record && let Some(bytes) = self.dump.finish() {
            self.put_back = Some(line);
            return Ok(self.dumped(bytes));
        }
        if let Some(dump_line) = dump_line {
            if !(dump_line.is_empty() && self.dump_start.is_none()) {
                self.dump_start.get_or_insert((number, line.indent));
            }
            let record = self.dump.push(dump_line, line.indent).map_err(refuse)?;
            return Ok(record.and_then(|bytes| self.dumped(bytes)));
        }

        if let Some((_, form)) = REFUSED_FORMS.iter().find(|form| line.text.starts_with(form.0)) {
            return Err(refuse(format!("this is {form}; {HOW_TO_CONVERT}")));
        }
        if !self.has_datagrams && line.text.contains('\0') {
            return Err(refuse(BINARY.into()));
        }
        let text = content(&line.text);
        if text.is_empty() || self.read_heading(&line) {
            return Ok(None);
        }
        match HexLine::parse(text) {
            Ok(hex) => self.read_hex(&hex, &line),
            // A summary or a tree of fields may stand between the frames of a dump.
            Err(_) if self.dump.has_begun() && HexLine::is_unmarked(text) => Ok(None),
            Err(what) if !self.has_datagrams && self.titles < MAX_TITLE_LINES => {
                // The detail lines of `tshark -V` are indented, and some are mostly digits.
                if !is_prose(text) && (self.titles == 0 || line.indent == 0) {
                    return Err(refuse(what));
                }
                self.titles += 1;
                let what =
                    format!("{what}; this is not pcap, pcapng or hex text; {HOW_TO_CONVERT}");
                self.title_error.get_or_insert(refuse(what));
                Ok(None)
            }
            Err(what) => {
                let title_error = self.title_error.take().filter(|_| !self.has_datagrams);
                Err(title_error.unwrap_or(refuse(what)))
            }
        }
    }

    /// Reads a line that a tool prints around its hex. Returns whether it was one.
    fn read_heading(&mut self, line: &TextLine) -> bool {
        let text = line.text.as_str();
        if let Some(time) = time_of_day(text).filter(|_| text.contains(" > ")) {
            self.clock = Some((self.clock.map_or(time, |clock| clock.0), time));
            self.title_error.get_or_insert_with(|| {
                let what = "these lines of tcpdump's have no bytes; add `-X`, or save with `-w`";
                SourceError::Line(line.number, what.into())
            });
            return true;
        }
        for (node, label) in self.nodes.iter_mut().zip(["Node 0: ", "Node 1: "]) {
            if let Some(address) = text.strip_prefix(label) {
                *node = address.parse().ok();
                self.node_indent = line.indent;
                return true;
            }
        }
        ["Follow: udp,raw", "Follow: udp,hex", "Filter: ", "====", "```"]
            .iter()
            .any(|start| text.starts_with(start))
    }

    fn route(&self, indent: usize) -> Route {
        match self.nodes {
            [Some(first), Some(second)] if indent > self.node_indent => {
                Route::Between(second, first)
            }
            [Some(first), Some(second)] => Route::Between(first, second),
            _ => Route::Unknown,
        }
    }

    fn dumped(&mut self, bytes: Vec<u8>) -> Option<Captured> {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        let (number, indent) = self.dump_start.take()?;
        let time = self.clock.map(|(first, latest)| {
            let is_past_midnight = first > latest + DAY / 2;
            if is_past_midnight { latest + DAY } else { latest }.saturating_sub(first)
        });
        Some(Captured::new(number, time, self.route(indent), bytes))
    }

    fn read_hex(
        &mut self,
        hex: &HexLine,
        line: &TextLine,
    ) -> Result<Option<Captured>, SourceError> {
        let refuse = |what: String| SourceError::Line(line.number, what);
        let is_bare = hex.sender.is_none() && hex.column.is_none();
        // tshark prints a frame's number even if the frame has no UDP payload.
        if is_bare && line.text.parse::<u32>().is_ok() && self.has_other_column(None) {
            return Ok(None);
        }
        let len_column = hex.column.filter(|_| !self.has_other_column(Some(hex)));
        let stated_len = hex.stated_len.or(len_column.filter(|_| !hex.column_is_len()));
        let is_cut = hex.has_ellipsis || stated_len.is_some_and(|stated| hex.len() < stated);
        let mut bytes = hex.bytes(is_cut).map_err(refuse)?;

        let route = hex.sender.map_or_else(|| self.route(line.indent), Route::From);
        if !is_bare || route != Route::Unknown || line.text.len() > XXD_DIGITS {
            self.wrapping = Wrapping::None;
        }
        if is_full_xxd_line(&line.text) && self.is_wrapped(&line.text).map_err(refuse)? {
            self.read_wrapped_lines(line.number, &mut bytes)?;
        }
        let mut captured = Captured::new(line.number, None, route, bytes);
        captured.is_cut = is_cut;
        Ok(Some(captured))
    }

    /// Whether the numbers before the hex are frames or ports, and not lengths. A length is never less
    /// than the hex beside it nor far above an MTU, and lengths do not keep rising.
    fn has_other_column(&mut self, current: Option<&HexLine>) -> bool {
        if self.has_other_column || current.is_some_and(HexLine::column_is_len) {
            return self.has_other_column;
        }
        let ahead = self.lines.look_ahead();
        let ahead: Vec<HexLine> =
            ahead.iter().filter_map(|line| HexLine::parse(content(line)).ok()).take(16).collect();
        let numbered: Vec<(usize, usize)> = (current.into_iter().chain(&ahead))
            .filter_map(|hex| Some((hex.column?, hex.len())))
            .collect();
        let is_rising = numbered.len() > 2 && numbered.is_sorted_by(|a, b| a.0 < b.0);
        self.has_other_column = is_rising
            || numbered
                .iter()
                .any(|&(number, len)| number < len || number > MAX_STATED_LEN.max(len + 8));
        self.has_other_column
    }

    /// Whether a line of 30 bytes goes on in the next. It could as well be a datagram of that length,
    /// so the lines around it decide.
    fn is_wrapped(&mut self, line: &str) -> Result<bool, String> {
        if self.wrapping != Wrapping::Unknown {
            return Ok(self.wrapping == Wrapping::Xxd);
        }
        let ahead = self.lines.look_ahead();
        let lines: Vec<&str> = [line].into_iter().chain(ahead.iter().map(String::as_str)).collect();
        let full_lines = || lines.iter().filter(|line| is_full_xxd_line(line));
        let is_short = |line: &str| !line.is_empty() && line.len() < XXD_DIGITS;
        // No datagram ends in a zero byte.
        let lacks_terminator = full_lines().any(|line| line.ends_with("00"));
        let is_set_apart = lines.windows(2).all(|two| !is_short(two[0]) || two[1].is_empty());
        let goes_on = lines.windows(2).any(|two| is_full_xxd_line(two[0]) && !two[1].is_empty());
        let has_blanks = lines.windows(2).any(|two| two[0].is_empty() && !two[1].is_empty());
        if lines.iter().any(|line| line.len() > XXD_DIGITS) || (has_blanks && !goes_on) {
            self.wrapping = Wrapping::None;
        } else if lacks_terminator || (is_set_apart && has_blanks) {
            self.wrapping = Wrapping::Xxd;
        } else if full_lines().count() > 1 && lines.iter().any(|line| is_short(line)) {
            return Err("these lines may be wrapped, as `xxd -p` does after 30 bytes; use \
                        `xxd -p -c 2048`, or lead each datagram with C or S"
                .into());
        }
        Ok(self.wrapping == Wrapping::Xxd)
    }

    /// Appends the lines that continue a full one, up to a short line or a blank one.
    fn read_wrapped_lines(&mut self, first: u64, bytes: &mut Vec<u8>) -> Result<(), SourceError> {
        for expected in first + 1.. {
            let Some(line) = self.next_line()? else { break };
            let Some(more) = hex::decode(&line.text).ok().filter(|_| line.number == expected)
            else {
                self.put_back = Some(line);
                break;
            };
            bytes.extend(more);
            if bytes.len() > MAX_WRAPPED_BYTES {
                let what = format!("more than {MAX_WRAPPED_BYTES} bytes are not one frame");
                return Err(SourceError::Line(line.number, what));
            }
            if !is_full_xxd_line(&line.text) {
                break;
            }
        }
        Ok(())
    }
}

fn is_full_xxd_line(text: &str) -> bool {
    text.len() == XXD_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The `12:34:56.789012` with which tcpdump leads a packet.
fn time_of_day(text: &str) -> Option<Duration> {
    let mut parts = text.split(' ').next()?.splitn(3, ':');
    let hours: u8 = parts.next()?.parse().ok()?;
    let minutes: u8 = parts.next()?.parse().ok()?;
    let seconds = parts.next()?.parse().ok().filter(|seconds| (0.0..61.0).contains(seconds))?;
    let whole_minutes = Duration::from_secs((u64::from(hours) * 60 + u64::from(minutes)) * 60);
    Some(whole_minutes + Duration::from_secs_f64(seconds))
}
