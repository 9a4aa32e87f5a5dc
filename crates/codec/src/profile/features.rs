//! The named wire features that a profile is made of.

use core::fmt;
use core::num::NonZeroU8;

/// The engine's own cap on a string from 4.22, and ours on `max-string`.
pub(super) const LONGEST_STRING: u32 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Features {
    pub net_version: u8,
    pub handshake: HandshakeFormat,
    pub long_handshake_header: bool,
    pub any_handshake_tail: bool,
    pub packet: PacketFormat,
    pub packed_channel_index: bool,
    pub channel_names: bool,
    pub close_reason: bool,
    pub close_bits: Option<NonZeroU8>,
    pub custom_exports: bool,
    pub hello: HelloFormat,
    pub login: LoginFormat,
    pub player_id: PlayerIdFormat,
    pub wide_net_guids: bool,
    pub max_string: u32,
    pub framing: FramingLengths,
    pub magic: Option<Magic>,
    pub max_packet: u16,
    pub reliable_bits: u8,
    pub handler_bits: u8,
    pub header_bits: u8,
    pub bunch_bits: u8,
    pub opaque: bool,
}

/// How many bytes stand around each side's datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FramingLengths {
    pub client_prefix: u8,
    pub server_prefix: u8,
    pub client_suffix: u8,
    pub server_suffix: u8,
}

impl FramingLengths {
    pub const NONE: Self =
        Self { client_prefix: 0, server_prefix: 0, client_suffix: 0, server_suffix: 0 };
}

/// The layout and flow of the stateless handshake, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum HandshakeFormat {
    /// 195 bits, with no ack; sequences start at 0.
    H1,
    /// 195 bits.
    H2,
    /// 196 bits: adds the restart flag.
    H3,
    /// 228 bits: a 64-bit timestamp.
    H4,
    /// Version 1: adds a versioned header and padding.
    V1,
    /// Version 2: adds the network version.
    V2,
    /// Version 3: adds a session id and a client id to every datagram.
    V3,
    /// Version 4: adds the upgrade packet.
    V4,
}

impl HandshakeFormat {
    /// Whether the server acks the response, and first sequence numbers come from the cookie.
    pub const fn has_ack(self) -> bool {
        !matches!(self, Self::H1)
    }

    /// Whether a connection can restart from a new address.
    pub const fn has_restart(self) -> bool {
        !matches!(self, Self::H1 | Self::H2)
    }

    /// Whether the timestamp has 64 bits.
    pub const fn has_double_timestamp(self) -> bool {
        !matches!(self, Self::H1 | Self::H2 | Self::H3)
    }

    /// Whether every datagram carries [`Ids`](crate::Ids).
    pub const fn has_ids(self) -> bool {
        matches!(self, Self::V3 | Self::V4)
    }

    /// The version that a versioned header names; `None` for the layouts without one.
    pub const fn version(self) -> Option<u8> {
        match self {
            Self::H1 | Self::H2 | Self::H3 | Self::H4 => None,
            Self::V1 => Some(1),
            Self::V2 => Some(2),
            Self::V3 => Some(3),
            Self::V4 => Some(4),
        }
    }
}

/// The layout of a data packet's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum PacketFormat {
    /// A sequence number; acks are records among the bunches.
    P1,
    /// A packed header with an ack history, and the incoming rate.
    P2,
    /// A packed header with an ack history, and a jitter clock.
    P3,
}

impl PacketFormat {
    /// Whether acks are records of their own.
    pub const fn has_inline_acks(self) -> bool {
        matches!(self, Self::P1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "spec/profiles.md describes each")]
pub enum HelloFormat {
    Plain,
    Token,
    Features,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "spec/profiles.md describes each")]
pub enum LoginFormat {
    NoPlatform,
    UrlBytes,
    UrlString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "spec/profiles.md describes each")]
pub enum PlayerIdFormat {
    Sized,
    Flags,
    Accounts,
}

/// The type of a field that a game has added to a control message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExtraType {
    /// One bit.
    Flag,
    /// One byte.
    U8,
    /// Two bytes.
    U16,
    /// Four bytes; also the engine's 32-bit bool.
    U32,
    /// Eight bytes.
    U64,
    /// Four bytes, signed.
    I32,
    /// A string.
    String,
    /// A GUID.
    Guid,
    /// A player id.
    PlayerId,
}

/// One to 32 bits that lead every datagram.
#[doc(alias = "MagicHeader")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Magic {
    value: u32,
    width: NonZeroU8,
}

impl Magic {
    /// The lowest `width` bits of `value`, the lowest sent first; `None` unless `width` is 1 to 32.
    pub fn new(value: u32, width: u32) -> Option<Self> {
        let bits = NonZeroU8::new(u8::try_from(width).ok().filter(|&width| width <= 32)?)?;
        Some(Self { value: value & crate::bits::mask(width) as u32, width: bits })
    }

    /// The bits as a number.
    pub const fn value(self) -> u32 {
        self.value
    }

    /// How many bits there are.
    pub const fn width(self) -> u32 {
        self.width.get() as u32
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (digits, radix) = text.strip_prefix("0x").map_or((text, 2), |digits| (digits, 16));
        let number =
            u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
        if radix == 16 {
            return Self::new(number, 32);
        }
        let width = u32::try_from(digits.len()).ok()?;
        Self::new(number.reverse_bits() >> 32_u32.checked_sub(width)?, width)
    }
}

/// As in a profile's text: hex for 32 bits, else the bits in wire order.
impl fmt::Display for Magic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.width() {
            32 => write!(f, "{:#010X}", self.value),
            width => (0..width).try_for_each(|bit| write!(f, "{}", self.value >> bit & 1)),
        }
    }
}
