//! Hex dumps with offsets, as Wireshark, `tshark -x`, `tcpdump -X`, `xxd` and `hexdump -C` print them.

use uewire_codec::Side;

use super::stream::Stream;

/// The most bytes in one frame or payload of a dump.
const MAX_RECORD: usize = 1 << 17;
const USUAL_WIDTH: usize = 16;

/// One line of a dump.
pub(super) struct DumpLine {
    offset: usize,
    bytes: Vec<u8>,
    /// Whether it is laid out as in "Follow UDP Stream", whose offsets run on through each direction.
    may_run_on: bool,
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl DumpLine {
    /// Reads a line if it has the form of a dump's. An error names a dump that cannot be read.
    pub fn parse(text: &str, is_in_dump: bool) -> Result<Option<Self>, &'static str> {
        let (label, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        let has_colon = label.ends_with(':');
        let digits = label.trim_end_matches(':');
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        let offset =
            Some(digits).filter(|digits| is_hex(digits) && (4..=8).contains(&digits.len()));
        let Some(offset) = offset.and_then(|digits| usize::from_str_radix(digits, 16).ok()) else {
            return Ok(None);
        };
        let group = rest.split_whitespace().next().unwrap_or("");
        if digits == "0000000" && !has_colon && is_hex(group) && group.len() > 2 {
            return Err("this is a dump of 16-bit words, as `hexdump` and `od` print by default; \
                        make it with `hexdump -C` or `xxd`");
        }
        // Plain hex in even groups, such as `0000 1234`, and a column of numbers have no offset.
        let is_set_apart = has_colon || rest.starts_with("  ") || group.len() != digits.len();
        let has_groups = is_hex(group) && matches!(group.len(), 2 | 4 | 8);
        let may_start = offset == 0 || (digits.starts_with("00") && offset % USUAL_WIDTH == 0);
        let is_dump = if is_in_dump {
            has_groups || group.is_empty()
        } else {
            has_groups && is_set_apart && may_start
        };
        // `hexdump -C` has the same offsets, and bars around its characters.
        let bytes = hex_column(rest, group.len());
        let has_bars = rest.ends_with('|')
            && rest.find('|').is_some_and(|at| rest.len() - at == bytes.len() + 2);
        let may_run_on = digits.len() == 8 && !has_colon && !has_bars;
        Ok(is_dump.then_some(Self { offset, bytes, may_run_on }))
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// The bytes at the start of `text`. The column of characters beside them may look like hex too, so
/// the gap before it ends them.
fn hex_column(text: &str, group_len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = text.trim_start();
    loop {
        let (group, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
        match hex::decode(group) {
            Ok(more) if !more.is_empty() && group.len() <= group_len => bytes.extend(more),
            _ => return bytes,
        }
        rest = after.trim_start();
        let gap = after[..after.len() - rest.len()].chars().count();
        let is_middle_gap = gap == 2 && group_len == 2 && bytes.len() == USUAL_WIDTH / 2;
        // A web page may have squeezed the gap to one space.
        let is_full = bytes.len() == USUAL_WIDTH && !rest.split_whitespace().take(4).all(is_hex);
        if (gap > 1 && !is_middle_gap) || group.len() < group_len || is_full {
            return bytes;
        }
    }
}

/// The latest record of one direction of a followed stream.
struct Direction {
    indent: usize,
    /// The offset at which it ended.
    end: usize,
}

/// A frame or a payload whose lines are being gathered.
struct Open {
    start: usize,
    indent: usize,
    /// The length of a full line.
    width: usize,
    may_run_on: bool,
    bytes: Vec<u8>,
}

/// Gathers the lines of a dump into frames or payloads.
#[derive(Default)]
pub(super) struct Dump {
    open: Option<Open>,
    /// One for each indentation. Only a followed stream has two.
    directions: Vec<Direction>,
    /// Whether a `*` stands for repeats of the latest line.
    has_repeats: bool,
    /// The indentation of the first record, whose sender is taken for the client.
    first_indent: Option<usize>,
    stream: Stream,
}

impl Dump {
    pub fn has_begun(&self) -> bool {
        self.open.is_some() || !self.directions.is_empty()
    }

    pub fn mark_repeats(&mut self) {
        self.has_repeats = true;
    }

    fn sender(&self, open: &Open) -> Side {
        if self.first_indent.is_none_or(|it| it == open.indent) {
            Side::Client
        } else {
            Side::Server
        }
    }

    /// Whether this line belongs to a later record than the open one.
    pub fn is_ended_by(&self, line: &DumpLine, indent: usize) -> bool {
        let Some(open) = &self.open else { return false };
        let is_turn = line.may_run_on && indent != open.indent;
        let is_next = || self.stream.is_boundary(self.sender(open), &open.bytes, &line.bytes);
        line.offset == 0 || is_turn || (line.may_run_on && is_next())
    }

    /// Adds a line, and gives the record if that was its last.
    pub fn push(&mut self, line: DumpLine, indent: usize) -> Result<Option<Vec<u8>>, String> {
        let misplaced = || {
            format!(
                "the offset {:#x} does not follow on; lines of the dump are missing",
                line.offset
            )
        };
        let open = match &mut self.open {
            Some(open) => open,
            // `hexdump` and `od` end with the length on a line of its own.
            None if line.bytes.is_empty() => return Ok(None),
            None => {
                let runs_on = line.may_run_on
                    && self
                        .directions
                        .iter()
                        .any(|it| (it.indent, it.end) == (indent, line.offset));
                if line.offset != 0 && !runs_on {
                    return Err(misplaced());
                }
                let is_narrow = line.bytes.len() == USUAL_WIDTH / 2 && !line.may_run_on;
                let width = line.bytes.len().max(if is_narrow { 0 } else { USUAL_WIDTH });
                let DumpLine { offset: start, may_run_on, .. } = line;
                self.open.insert(Open { start, indent, width, may_run_on, bytes: Vec::new() })
            }
        };
        let at = line.offset.checked_sub(open.start).ok_or_else(misplaced)?;
        if at + line.bytes.len() > MAX_RECORD {
            return Err(format!("a dump of more than {MAX_RECORD} bytes is not one frame"));
        }
        if std::mem::take(&mut self.has_repeats) && open.bytes.len() >= open.width {
            while open.bytes.len() < at {
                open.bytes.extend_from_within(open.bytes.len() - open.width..);
            }
        }
        if at != open.bytes.len() {
            return Err(misplaced());
        }
        open.bytes.extend(&line.bytes);
        Ok(if line.bytes.len() < open.width { self.finish() } else { None })
    }

    /// Gives the open record, if there is one.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        let open = self.open.take()?;
        self.first_indent.get_or_insert(open.indent);
        if open.may_run_on {
            self.stream.add(self.sender(&open), &open.bytes);
        }
        let end = open.start + open.bytes.len();
        self.directions.retain(|direction| direction.indent != open.indent);
        self.directions.truncate(1);
        self.directions.insert(0, Direction { indent: open.indent, end });
        Some(open.bytes)
    }
}
