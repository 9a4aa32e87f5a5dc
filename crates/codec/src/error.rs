use core::fmt;

use crate::bits::Cursor;

/// The layer of the protocol that a field belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// A primitive on its own.
    Primitive,
    /// The prefix and the terminators.
    Datagram,
    /// A handshake packet.
    Handshake,
    /// The header of a data packet.
    Packet,
    /// An inline ack.
    Ack,
    /// A bunch.
    Bunch,
    /// A control message. Its bit offsets count from the start of the bunch's payload.
    Message,
    /// Exports, or the start of an actor's bunch. Its bit offsets count from the start of either.
    Actor,
    /// A content block of an actor's bunch, or the properties and fields in it.
    Block,
    /// What a parser of your own reads.
    Game,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Primitive => "primitive",
            Self::Datagram => "datagram",
            Self::Handshake => "handshake",
            Self::Packet => "packet",
            Self::Ack => "ack",
            Self::Bunch => "bunch",
            Self::Message => "message",
            Self::Actor => "actor",
            Self::Block => "block",
            Self::Game => "game data",
        })
    }
}

/// Why bits did not decode, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DecodeError {
    /// The layer of the field.
    pub layer: Layer,
    /// Which ack, bunch, message or block it is, counted from 1; 0 in other layers.
    pub item: u32,
    /// The name of the field.
    pub field: &'static str,
    /// The bit at which the field starts.
    pub bit: usize,
    /// What is wrong with it.
    pub fault: DecodeFault,
}

/// What is wrong with a field that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named in the messages")]
pub enum DecodeFault {
    /// The input ends inside the field.
    #[error("{needed} bits needed, {left} left")]
    Truncated { needed: u32, left: u32 },
    /// A length promises more than the input holds.
    #[error("{announced} bits announced, {left} left")]
    Overrun { announced: u64, left: u32 },
    /// A number is past what the dialect or the [`Limits`](crate::Limits) allow.
    #[error("{value} is over the limit of {limit}")]
    TooLarge { value: u64, limit: u32 },
    /// A count is below zero.
    #[error("the count {0} is negative")]
    Negative(i32),
    /// A packed integer is longer than its value needs, or too long for its type.
    #[error("an overlong packed integer")]
    Overlong,
    /// The bit that marks the end is missing.
    #[error("no terminator bit")]
    Unterminated,
    /// The datagram does not start with the profile's magic header.
    #[error("not the magic header of this profile")]
    WrongMagic,
    /// No handshake packet of the dialect has this many bits.
    #[error("no handshake packet of this profile has {0} bits")]
    HandshakeSize(u32),
    /// The field holds a value that has no meaning.
    #[error("{0} has no meaning here")]
    Undefined(u64),
    /// A nom combinator in a parser of your own failed.
    #[error("does not match the grammar")]
    Grammar,
    /// A value ends before the field that holds it does.
    #[error("{0} bits are left unread")]
    Unread(u32),
}

impl DecodeError {
    /// An error in an unnamed primitive at `input`.
    #[inline]
    pub fn new(input: Cursor<'_>, fault: DecodeFault) -> Self {
        Self { layer: Layer::Primitive, item: 0, field: "value", bit: input.offset(), fault }
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.layer)?;
        if self.item > 0 {
            write!(f, " {}", self.item)?;
        }
        write!(f, ", {} at bit {}: {}", self.field, self.bit, self.fault)
    }
}

impl core::error::Error for DecodeError {}

impl nom::error::ParseError<Cursor<'_>> for DecodeError {
    fn from_error_kind(input: Cursor<'_>, _: nom::error::ErrorKind) -> Self {
        Self::new(input, DecodeFault::Grammar)
    }

    fn append(_: Cursor<'_>, _: nom::error::ErrorKind, other: Self) -> Self {
        other
    }
}

impl From<nom::Err<Self>> for DecodeError {
    #[inline]
    fn from(error: nom::Err<Self>) -> Self {
        match error {
            nom::Err::Error(error) | nom::Err::Failure(error) => error,
            nom::Err::Incomplete(_) => Self::new(Cursor::new(&[]), DecodeFault::Grammar),
        }
    }
}

/// Why a value did not encode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{layer}, {field}: {fault}")]
#[non_exhaustive]
pub struct EncodeError {
    /// The layer of the field.
    pub layer: Layer,
    /// The name of the field.
    pub field: &'static str,
    /// What is wrong with it.
    pub fault: EncodeFault,
}

/// What is wrong with a field that was to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named in the messages")]
pub enum EncodeFault {
    /// A number or a length does not fit its field or its limit.
    #[error("{value} is over the limit of {limit}")]
    TooLarge { value: u64, limit: u64 },
    /// The dialect has no place for the value.
    #[error("has no place in this dialect")]
    NotInDialect,
    /// The dialect needs a value that is absent.
    #[error("is required by this dialect")]
    Missing,
    /// The bits would decode, but as another value.
    #[error("would read back as something else")]
    Ambiguous,
    /// The value is not one of the type that the schema gives.
    #[error("is not a value of its type")]
    WrongType,
}

impl From<EncodeFault> for EncodeError {
    fn from(fault: EncodeFault) -> Self {
        Self { layer: Layer::Primitive, field: "value", fault }
    }
}

impl Layer {
    /// Names the layer and the field in the error of a write.
    #[inline]
    pub(crate) fn put<T>(
        self,
        field: &'static str,
        result: Result<T, EncodeFault>,
    ) -> Result<T, EncodeError> {
        result.map_err(|fault| EncodeError { layer: self, field, fault })
    }

    /// Checks that a field is there exactly when the dialect has it.
    #[inline]
    pub(crate) fn optional<T>(
        self,
        field: &'static str,
        in_dialect: bool,
        value: Option<T>,
    ) -> Result<Option<T>, EncodeError> {
        match (in_dialect, &value) {
            (true, None) => self.put(field, Err(EncodeFault::Missing)),
            (false, Some(_)) => self.put(field, Err(EncodeFault::NotInDialect)),
            _ => Ok(value),
        }
    }
}

/// `Ok` if `condition` holds.
#[inline]
pub(crate) fn ensure(condition: bool, fault: EncodeFault) -> Result<(), EncodeFault> {
    if condition { Ok(()) } else { Err(fault) }
}

/// `Ok` if `value` is at most `limit`.
#[inline]
pub(crate) fn at_most(value: u64, limit: u64) -> Result<(), EncodeFault> {
    ensure(value <= limit, EncodeFault::TooLarge { value, limit })
}
