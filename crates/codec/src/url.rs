//! The engine's URL: `[protocol://][host[:port]][/map]{?option}[#portal]`.
//!
//! ```
//! use uewire_codec::url::Url;
//!
//! let mut url: Url = "127.0.0.1:7778?Name=Ann#North".parse()?;
//! assert_eq!((url.host(), url.port(), url.option("name")), ("127.0.0.1", 7778, Some("Ann")));
//! url.set_option("Team", Some("2"))?;
//! assert_eq!(url.to_string(), "127.0.0.1:7778?Name=Ann?Team=2#North");
//! # Ok::<(), uewire_codec::url::UrlError>(())
//! ```

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::{Ipv6Addr, SocketAddr};
use core::str::FromStr;

const SEPARATORS: [char; 2] = ['?', '#'];
const FILE_EXTENSIONS: [&str; 3] = ["umap", "usa", "demo"];

/// Why a text is not a URL, or a value cannot be part of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// The text before the colon is not a protocol's name.
    #[error("{0:?} is not a protocol")]
    Protocol(String),
    /// The host is empty, or neither a name nor an address.
    #[error("{0:?} is not a host")]
    Host(String),
    /// The port is not a number up to 65535.
    #[error("{0:?} is not a port")]
    Port(String),
    /// There are two slashes in a row after the protocol.
    #[error("two slashes in a row")]
    DoubleSlash,
    /// A value holds `?` or `#`, for which the grammar has no escape.
    #[error("{0:?} holds ? or #, which a URL cannot escape")]
    Separator(String),
    /// An option's key holds `=`, starts with `-`, or is empty with no value.
    #[error("{0:?} cannot be an option's key")]
    Key(String),
    /// There are more than [`Url::MAX_OPTIONS`] options.
    #[error("more than {} options", Url::MAX_OPTIONS)]
    TooManyOptions,
    /// [`Url::remote`] was given a local map, or options alone.
    #[error("it names no host")]
    NoHost,
}

/// How much of the last URL a new one inherits.
#[doc(alias = "ETravelType")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TravelType {
    /// Nothing.
    Absolute,
    /// The options.
    Partial,
    /// All that it does not give itself.
    Relative,
}

/// Where to travel, and with what options. Printing and parsing gives it back unchanged.
#[doc(alias = "FURL")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url {
    protocol: String,
    host: String,
    port: u16,
    map: String,
    options: Vec<(String, Option<String>)>,
    portal: String,
}

/// The default map, on this machine.
impl Default for Url {
    fn default() -> Self {
        Self {
            protocol: Self::DEFAULT_PROTOCOL.into(),
            host: String::new(),
            port: Self::DEFAULT_PORT,
            map: String::new(),
            options: Vec::new(),
            portal: String::new(),
        }
    }
}

impl Url {
    /// The protocol of a URL that names none.
    pub const DEFAULT_PROTOCOL: &str = "unreal";
    /// The port of a URL that names none.
    pub const DEFAULT_PORT: u16 = 7777;
    /// The most options in one URL.
    pub const MAX_OPTIONS: usize = 1024;

    /// `text` cut in two where its options and portal begin: at the first `?` or `#`.
    pub fn split(text: &str) -> (&str, &str) {
        text.split_at(text.find(SEPARATORS).unwrap_or(text.len()))
    }

    /// Parses a URL that must name a server. The engine reads `localhost` as a map and
    /// `localhost:7777` as a protocol; here both can only mean a host.
    pub fn remote(text: &str) -> Result<Self, UrlError> {
        let (head, options) = Self::split(text);
        let is_remote =
            |url: &Self| !url.host().is_empty() && url.protocol() == Self::DEFAULT_PROTOCOL;
        let spelled_out = || {
            let head = head.strip_prefix("unreal://").unwrap_or(head);
            let port =
                if head.contains(':') { String::new() } else { format!(":{}", Self::DEFAULT_PORT) };
            format!("unreal://{head}{port}{options}").parse().ok().filter(is_remote)
        };
        Some(text.parse()?).filter(is_remote).or_else(spelled_out).ok_or(UrlError::NoHost)
    }

    /// The options and portal of `text`: all that a server keeps of a Login's URL.
    pub fn from_options(text: &str) -> Result<Self, UrlError> {
        let mut url = Self::default();
        url.read_tail(Self::split(text).1).map(|()| url)
    }

    /// The URL that `text` means when this one was the last.
    pub fn resolve(&self, text: &str, travel: TravelType) -> Result<Self, UrlError> {
        let mut url = match travel {
            TravelType::Absolute => Self::default(),
            TravelType::Partial => Self { options: self.options.clone(), ..Self::default() },
            TravelType::Relative => self.clone(),
        };
        let (head, tail) = Self::split(text.trim_start_matches(' '));
        url.read_head(head)?;
        url.read_tail(tail).map(|()| url)
    }

    /// The protocol, in lower case.
    pub fn protocol(&self) -> &str {
        &self.protocol
    }

    /// The host, without brackets; empty for this machine.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host and port, if the host is an address and not a name, and any scope is a number.
    pub fn socket_addr(&self) -> Option<SocketAddr> {
        match self.host.parse() {
            Ok(ip) => Some(SocketAddr::new(ip, self.port)),
            // Only a socket address can be parsed with an IPv6 scope.
            Err(_) => format!("[{}]:{}", self.host, self.port).parse().ok(),
        }
    }

    /// The map: a short name, a path that starts with `/`, or empty for the project's default.
    pub fn map(&self) -> &str {
        &self.map
    }

    /// Each option's key and value, in order.
    pub fn options(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.options.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }

    /// The value of an option, whose key is matched in any ASCII case; empty if it has none.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options()
            .find(|option| option.0.eq_ignore_ascii_case(key))
            .map(|option| option.1.unwrap_or(""))
    }

    /// Where in the map to start; may be empty.
    pub fn portal(&self) -> &str {
        &self.portal
    }

    /// Sets the protocol.
    pub fn set_protocol(&mut self, protocol: &str) -> Result<(), UrlError> {
        if protocol.is_empty()
            || !protocol.chars().all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c))
        {
            return Err(UrlError::Protocol(protocol.into()));
        }
        self.protocol = protocol.to_ascii_lowercase();
        Ok(())
    }

    /// Sets the host, a name or an address without brackets, and the port.
    pub fn set_host(&mut self, host: &str, port: u16) -> Result<(), UrlError> {
        let is_name = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c))
        };
        let is_valid = match host.split_once('%') {
            Some((address, scope)) => address.parse::<Ipv6Addr>().is_ok() && is_name(scope),
            None => is_name(host) || host.parse::<Ipv6Addr>().is_ok(),
        };
        if !is_valid {
            return Err(UrlError::Host(host.into()));
        }
        self.host = host.into();
        self.port = port;
        Ok(())
    }

    /// Sets the host and the port to an address.
    pub fn set_socket_addr(&mut self, address: SocketAddr) {
        self.host = match address {
            SocketAddr::V6(v6) if v6.scope_id() != 0 => format!("{}%{}", v6.ip(), v6.scope_id()),
            _ => format!("{}", address.ip()),
        };
        self.port = address.port();
    }

    /// Makes this a URL on this machine.
    pub fn clear_host(&mut self) {
        self.host = String::new();
        self.port = Self::DEFAULT_PORT;
    }

    /// Sets the map. A path gains its leading `/`, and a short name loses it.
    pub fn set_map(&mut self, map: &str) -> Result<(), UrlError> {
        if without_separators(map)?.contains("//") {
            return Err(UrlError::DoubleSlash);
        }
        let name = map.strip_prefix('/').unwrap_or(map);
        let is_short = !name.contains('/') && !name.starts_with(' ') && !looks_like_host(name);
        self.map = if is_short { name.into() } else { format!("/{name}") };
        Ok(())
    }

    /// Adds an option, or replaces in place the one with the same key.
    pub fn set_option(&mut self, key: &str, value: Option<&str>) -> Result<(), UrlError> {
        if without_separators(key)?.contains('=')
            || key.starts_with('-')
            || (key.is_empty() && value.is_none())
        {
            return Err(UrlError::Key(key.into()));
        }
        let option = (key.into(), value.map(without_separators).transpose()?.map(String::from));
        match self.options.iter().position(|old| old.0.eq_ignore_ascii_case(key)) {
            Some(index) => self.options[index] = option,
            None if self.options.len() < Self::MAX_OPTIONS => self.options.push(option),
            None => return Err(UrlError::TooManyOptions),
        }
        Ok(())
    }

    /// Removes the option with this key, if there is one.
    pub fn remove_option(&mut self, key: &str) {
        self.options.retain(|option| !option.0.eq_ignore_ascii_case(key));
    }

    /// Sets the portal.
    pub fn set_portal(&mut self, portal: &str) -> Result<(), UrlError> {
        without_separators(portal).map(|portal| self.portal = portal.into())
    }

    fn read_head(&mut self, mut head: &str) -> Result<(), UrlError> {
        // One colon with no dot before it ends a protocol; more are a bare IPv6 address.
        if let Some((protocol, after)) = first_segment(head).split_once(':')
            && !after.contains(':')
            && !protocol.contains(['.', '['])
        {
            self.set_protocol(protocol)?;
            head = &head[protocol.len() + 1..];
            head = head.strip_prefix("//").unwrap_or(head);
        }
        let authority = first_segment(head);
        if looks_like_host(authority) {
            self.read_authority(authority)?;
            return self.set_map(&head[authority.len()..]);
        }
        if head.is_empty() { Ok(()) } else { self.set_map(head) }
    }

    fn read_authority(&mut self, authority: &str) -> Result<(), UrlError> {
        let (host, port) = match authority.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, "")) => (host, None),
            Some((host, rest)) => {
                (host, Some(rest.strip_prefix(':').ok_or_else(|| UrlError::Port(rest.into()))?))
            }
            None => match authority.split_once(':') {
                Some((host, port)) if !port.contains(':') => (host, Some(port)),
                _ => (authority, None),
            },
        };
        let port =
            port.map(|port| port.parse().map_err(|_| UrlError::Port(port.into()))).transpose()?;
        self.set_host(host, port.unwrap_or(Self::DEFAULT_PORT))
    }

    fn read_tail(&mut self, tail: &str) -> Result<(), UrlError> {
        for (separator, part) in tail.matches(SEPARATORS).zip(tail.split(SEPARATORS).skip(1)) {
            if separator == "#" {
                self.portal = part.into();
            } else if let Some(prefix) = part.strip_prefix('-') {
                self.options.retain(|(key, _)| {
                    !key.get(..prefix.len()).is_some_and(|key| key.eq_ignore_ascii_case(prefix))
                });
            } else if !part.is_empty() {
                let (key, value) =
                    part.split_once('=').map_or((part, None), |(key, value)| (key, Some(value)));
                self.set_option(key, value)?;
            }
        }
        Ok(())
    }
}

fn first_segment(head: &str) -> &str {
    head.split_once('/').map_or(head, |(first, _)| first)
}

fn looks_like_host(segment: &str) -> bool {
    let is_file =
        |extension: &str| FILE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
    segment.contains(['[', ':'])
        || segment.rsplit_once('.').is_some_and(|(_, extension)| !is_file(extension))
}

fn without_separators(text: &str) -> Result<&str, UrlError> {
    if text.contains(SEPARATORS) { Err(UrlError::Separator(text.into())) } else { Ok(text) }
}

impl From<SocketAddr> for Url {
    fn from(address: SocketAddr) -> Self {
        let mut url = Self::default();
        url.set_socket_addr(address);
        url
    }
}

impl FromStr for Url {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        Self::default().resolve(text, TravelType::Absolute)
    }
}

/// The text, not escaped. Defaults are left out unless the host would then read as something else.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { protocol, host, port, map, .. } = self;
        // A host such as `localhost` would read back as a map, unless it has a protocol and a port.
        let is_like_a_map = !host.is_empty() && !looks_like_host(host);
        if is_like_a_map || protocol != Self::DEFAULT_PROTOCOL {
            write!(f, "{protocol}://")?;
        }
        match (is_like_a_map || *port != Self::DEFAULT_PORT, host.contains(':')) {
            (false, _) => f.write_str(host)?,
            (true, false) => write!(f, "{host}:{port}")?,
            (true, true) => write!(f, "[{host}]:{port}")?,
        }
        let slash =
            if host.is_empty() || map.is_empty() || map.starts_with('/') { "" } else { "/" };
        write!(f, "{slash}{map}")?;
        for (key, value) in self.options() {
            write!(f, "?{key}")?;
            value.iter().try_for_each(|value| write!(f, "={value}"))?;
        }
        if self.portal.is_empty() { Ok(()) } else { write!(f, "#{}", self.portal) }
    }
}
