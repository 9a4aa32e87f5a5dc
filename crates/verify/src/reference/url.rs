//! URLs, as `spec/wire/url.md` reads, prints and resolves them.

use std::fmt;
use std::net::Ipv6Addr;

use super::{Read, Refusal, require};

const PROTOCOL: &str = "unreal";
const PORT: u16 = 7777;

/// How much of its base a URL inherits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Travel {
    /// Nothing.
    Absolute,
    /// The options.
    Partial,
    /// Every part.
    Relative,
}

/// The parts of a URL. A host, map or portal that it lacks is empty.
///
/// ```
/// use uewire_verify::reference::{Travel, Url};
///
/// let base = Url::parse("10.0.0.1:7778/Lobby?Name=Ann#North")?;
/// assert_eq!(base.resolve("Arena?Team=2", Travel::Partial)?.to_string(), "Arena?Name=Ann?Team=2");
/// # Ok::<(), uewire_verify::reference::Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    /// In lower case.
    pub protocol: String,
    /// A name or an address, without brackets.
    pub host: String,
    /// 7777, unless the host comes with another.
    pub port: u16,
    /// A short name, or a path that starts with `/`.
    pub map: String,
    /// Each is `key` or `key=value`.
    pub options: Vec<String>,
    /// Where in the map to start.
    pub portal: String,
}

impl Default for Url {
    fn default() -> Self {
        let [host, map, portal] = Default::default();
        Self { protocol: PROTOCOL.to_owned(), host, port: PORT, map, options: Vec::new(), portal }
    }
}

impl Url {
    /// Reads a URL that inherits nothing.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Self::default().resolve(text, Travel::Absolute)
    }

    /// Reads a URL whose base is this one.
    pub fn resolve(&self, text: &str, travel: Travel) -> Result<Self, Refusal> {
        let mut url = match travel {
            Travel::Absolute => Self::default(),
            Travel::Partial => Self { options: self.options.clone(), ..Self::default() },
            Travel::Relative => self.clone(),
        };
        let (place, tail) = cut(text.trim_start_matches(' '), &['?', '#']);
        url.read_tail(tail)?;
        let place = url.read_protocol(place)?;
        require(!place.contains("//"), "two slashes in a row")?;
        let (first, rest) = cut(place, &['/']);
        if is_host(first) {
            url.read_host(first)?;
            url.read_map(rest);
        } else {
            url.read_map(place);
        }
        Ok(url)
    }

    fn read_tail(&mut self, tail: &str) -> Read<()> {
        for (at, mark) in tail.match_indices(['?', '#']) {
            let (text, _) = cut(&tail[at + 1..], &['?', '#']);
            if mark == "#" {
                self.portal = text.to_owned();
            } else if let Some(start) = text.strip_prefix('-').map(str::to_ascii_lowercase) {
                self.options.retain(|old| !key(old).starts_with(&start));
            } else if !text.is_empty() {
                match self.options.iter_mut().find(|old| key(old) == key(text)) {
                    Some(old) => *old = text.to_owned(),
                    None => self.options.push(text.to_owned()),
                }
                require(self.options.len() <= 1024, "over 1,024 options")?;
            }
        }
        Ok(())
    }

    /// Returns what follows the protocol.
    fn read_protocol<'a>(&mut self, place: &'a str) -> Read<&'a str> {
        let Some((name, rest)) = place.split_once(':') else { return Ok(place) };
        if name.contains(['.', '[', '/']) || cut(rest, &['/']).0.contains(':') {
            return Ok(place);
        }
        require(name.is_ascii() && is_word(name, "+-_"), "a malformed protocol")?;
        self.protocol = name.to_ascii_lowercase();
        Ok(rest.strip_prefix("//").unwrap_or(rest))
    }

    fn read_host(&mut self, text: &str) -> Read<()> {
        let (host, port) = if let Some(rest) = text.strip_prefix('[') {
            rest.split_once(']').ok_or("no closing bracket")?
        } else if text.matches(':').count() > 1 {
            (text, "")
        } else {
            cut(text, &[':'])
        };
        require(is_word(host, ".-_") || is_ipv6(host), "a malformed host")?;
        self.host = host.to_owned();
        self.port = PORT;
        if !port.is_empty() {
            let digits = port.strip_prefix(':').ok_or("text after the bracket")?;
            self.port = digits.parse().map_err(|_| "a malformed port")?;
        }
        self.map.clear();
        Ok(())
    }

    fn read_map(&mut self, text: &str) {
        let name = text.strip_prefix('/').unwrap_or(text);
        let is_path = name.contains('/') || name.starts_with(' ') || is_host(name);
        if !text.is_empty() {
            self.map = if is_path { format!("/{name}") } else { name.to_owned() };
        }
    }

    /// The text before the options, with or without the parts that have their default.
    fn place(&self, in_full: bool) -> String {
        let Self { protocol, host, port, map, .. } = self;
        let protocol = if in_full || protocol != PROTOCOL { &format!("{protocol}://") } else { "" };
        let host = match host {
            _ if host.is_empty() || !in_full && *port == PORT => host.clone(),
            _ if host.contains(':') => format!("[{host}]:{port}"),
            _ => format!("{host}:{port}"),
        };
        let is_short = !map.is_empty() && !map.starts_with('/');
        let slash = if is_short && (in_full || !host.is_empty()) { "/" } else { "" };
        format!("{protocol}{host}{slash}{map}")
    }
}

/// Defaults are left out, unless the text would then read as another URL.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = Self { options: Vec::new(), portal: String::new(), ..self.clone() };
        f.write_str(&self.place(Self::parse(&self.place(false)) != Ok(bare)))?;
        self.options.iter().try_for_each(|option| write!(f, "?{option}"))?;
        if self.portal.is_empty() { Ok(()) } else { write!(f, "#{}", self.portal) }
    }
}

fn is_host(text: &str) -> bool {
    let is_extension =
        |rest: &str| ["umap", "usa", "demo"].iter().any(|known| rest.eq_ignore_ascii_case(known));
    text.contains(['[', ':']) || text.rsplit_once('.').is_some_and(|(_, rest)| !is_extension(rest))
}

fn is_ipv6(host: &str) -> bool {
    let (address, scope) = cut(host, &['%']);
    address.parse::<Ipv6Addr>().is_ok() && (scope.is_empty() || is_word(&scope[1..], ".-_"))
}

/// One or more letters, digits or `marks`.
fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || marks.contains(it))
}

/// An option's key, in lower case.
fn key(option: &str) -> String {
    cut(option, &['=']).0.to_ascii_lowercase()
}

/// Splits before the first of `marks`, or at the end.
fn cut<'a>(text: &'a str, marks: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(marks).unwrap_or(text.len()))
}
