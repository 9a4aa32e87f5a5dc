//! One line of a hex transcript, in the spellings of people and of Wireshark's packet list.

use uewire_codec::Side;

const SEPARATORS: [char; 6] = [':', ',', ';', '-', '"', '|'];

const TOO_MANY_COLUMNS: &str = "there are several columns, or one that is not a whole number; \
    print the payload alone, with `tshark -T fields -e udp.payload`";

pub(super) struct HexLine {
    pub sender: Option<Side>,
    /// A number in a column before the hex: the datagram's length, or its frame.
    pub column: Option<usize>,
    /// The length after `Len=`.
    pub stated_len: Option<usize>,
    pub has_ellipsis: bool,
    digits: String,
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || SEPARATORS.contains(&c)
}

fn is_decimal(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A line without its comment and the separators around it.
pub(super) fn content(line: &str) -> &str {
    line.split('#').next().unwrap_or("").trim_matches(is_separator)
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
pub(super) fn is_prose(text: &str) -> bool {
    let has_letter = text.split(is_separator).next().is_some_and(|first| first.len() == 1)
        && split_sender(text).0.is_some();
    let digits = text.chars().filter(|&c| c.is_ascii_hexdigit() || is_separator(c)).count();
    !has_letter && digits * 10 < text.chars().count() * 9
}

/// Takes the tokens of a packet list's line down to its data, and gives the length after `Len=`.
fn take_stated_len(tokens: &mut Vec<&str>) -> Result<Option<usize>, String> {
    let is_key = |token: &&str| token.get(..4).is_some_and(|key| key.eq_ignore_ascii_case("len="));
    let Some(at) = tokens.iter().position(is_key) else { return Ok(None) };
    let len = tokens[at][4..].parse().map_err(|_| {
        format!("{:?} is not a length", tokens[at].chars().take(20).collect::<String>())
    })?;
    *tokens = match tokens[..at].last() {
        _ if at + 1 < tokens.len() => tokens.split_off(at + 1),
        Some(port) if is_decimal(port) && port.len() <= 5 => {
            return Err("this line of a packet list has no data".into());
        }
        data => data.into_iter().copied().collect(),
    };
    Ok(Some(len))
}

/// Takes off a number that stands in a column of its own before the hex.
fn take_column(text: &str, tokens: &mut Vec<&str>) -> Result<Option<usize>, String> {
    let is_number = |token: &str| is_decimal(token) && !token.starts_with('0');
    let has_two_columns = text.trim().split('\t').count() == 2;
    match tokens[..] {
        [number, data, ..] if is_number(number) && number.len() <= 9 => {
            let is_unbroken = tokens.len() == 2 && data.len() > number.len().max(4);
            if has_two_columns || (is_unbroken && (data.len() > 16 || text.contains(','))) {
                return Ok(tokens.remove(0).parse().ok());
            }
        }
        _ => {}
    }
    match tokens[..] {
        [ref columns @ .., data]
            if columns.len() > 1
                && data.len() > 16
                && columns.iter().all(|column| column.len() < 10 && is_decimal(column)) =>
        {
            Err(TOO_MANY_COLUMNS.into())
        }
        _ => Ok(None),
    }
}

impl HexLine {
    /// Reads the [`content`] of a line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (sender, text) = split_sender(text);
        let undotted = text.trim_end_matches(['.', '…']);
        let has_ellipsis = text.len() - undotted.len() >= 3;
        let text = if has_ellipsis { undotted } else { text };
        let mut tokens: Vec<&str> =
            text.split(is_separator).filter(|token| !token.is_empty()).collect();
        let stated_len = take_stated_len(&mut tokens)?;
        let column = if stated_len.is_none() { take_column(text, &mut tokens)? } else { None };

        let digits: String = tokens
            .iter()
            .map(|token| token.strip_prefix("0x").or(token.strip_prefix("0X")).unwrap_or(token))
            .collect();
        match digits.chars().find(|c| !c.is_ascii_hexdigit()) {
            Some('.') if text.contains('\t') => Err(TOO_MANY_COLUMNS.into()),
            Some(stray) => Err(format!("{stray:?} is not a hex digit")),
            None => Ok(Self { sender, column, stated_len, has_ellipsis, digits }),
        }
    }

    /// Whether a line has no `C` or `S`.
    pub fn is_unmarked(text: &str) -> bool {
        split_sender(text).0.is_none()
    }

    /// How many whole bytes the line holds.
    pub fn len(&self) -> usize {
        self.digits.len() / 2
    }

    /// Whether the column's number is the length of the hex. tshark's `udp.length` counts the header too.
    pub fn column_is_len(&self) -> bool {
        self.column == Some(self.len()) || self.column == Some(self.len() + 8)
    }

    /// The bytes. A line that `is_cut` may end in half a byte.
    pub fn bytes(&self, is_cut: bool) -> Result<Vec<u8>, String> {
        let digits = if is_cut { &self.digits[..self.len() * 2] } else { &self.digits };
        hex::decode(digits).map_err(|_| format!("{} hex digits are not whole bytes", digits.len()))
    }
}
