//! Bytes that a game or a proxy puts around each datagram.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::hash::{Hash, Hasher};

use crate::bits::Writer;
use crate::error::{at_most, ensure};
use crate::{Context, DecodeError, DecodeFault, EncodeError, EncodeFault, Layer};

/// The raw bytes before and after a datagram: a game's own header, or a proxy's routing token.
///
/// The profile gives their lengths for each side, as in `client-prefix=8`. The default has none.
///
/// ```
/// use uewire_codec::{Context, Datagram, Side};
///
/// let cx = Context::new("4.21,client-suffix=2".parse()?, Side::Client);
/// let datagram = Datagram::decode(&[0x0a, 0x80, 0x01, 0xbe, 0xef], &cx)?;
/// assert_eq!(datagram.framing().suffix(), [0xbe, 0xef]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Framing<'a>(Repr<'a>);

/// Every datagram carries one of these, so it is kept to three words.
#[derive(Clone, Default)]
enum Repr<'a> {
    #[default]
    Empty,
    /// A whole datagram, and how many bytes at each end of it are framing.
    Borrowed { datagram: &'a [u8], prefix_len: u8, suffix_len: u8 },
    /// The prefix and the suffix.
    Owned(Box<[Box<[u8]>; 2]>),
}

impl<'a> Framing<'a> {
    /// A copy of these bytes.
    pub fn new(prefix: &[u8], suffix: &[u8]) -> Self {
        if prefix.is_empty() && suffix.is_empty() {
            return Self::default();
        }
        Self(Repr::Owned(Box::new([prefix.into(), suffix.into()])))
    }

    /// Takes the sender's framing off a datagram. The bytes that are left are a datagram of the
    /// [unframed](crate::Profile::unframed) profile.
    pub fn split(datagram: &'a [u8], cx: &Context) -> Result<(Self, &'a [u8]), DecodeError> {
        let prefix_len = cx.profile.prefix_len(cx.sender);
        let suffix_len = cx.profile.suffix_len(cx.sender);
        let too_short = |field: &'static str, at: usize, needed: usize| {
            let left = (datagram.len() - at) as u32 * 8;
            let fault = DecodeFault::Truncated { needed: needed as u32 * 8, left };
            DecodeError { layer: Layer::Datagram, item: 0, field, bit: at * 8, fault }
        };
        let rest = datagram.get(prefix_len..).ok_or_else(|| too_short("prefix", 0, prefix_len))?;
        let inner_len = rest.len().checked_sub(suffix_len);
        let inner_len = inner_len.ok_or_else(|| too_short("suffix", prefix_len, suffix_len))?;
        let repr =
            Repr::Borrowed { datagram, prefix_len: prefix_len as u8, suffix_len: suffix_len as u8 };
        Ok((Self(repr), &rest[..inner_len]))
    }

    /// The bytes before the datagram.
    pub fn prefix(&self) -> &[u8] {
        match &self.0 {
            Repr::Empty => &[],
            Repr::Borrowed { datagram, prefix_len, .. } => &datagram[..usize::from(*prefix_len)],
            Repr::Owned(parts) => &parts[0],
        }
    }

    /// The bytes after the datagram.
    pub fn suffix(&self) -> &[u8] {
        match &self.0 {
            Repr::Empty => &[],
            Repr::Borrowed { datagram, suffix_len, .. } => {
                &datagram[datagram.len() - usize::from(*suffix_len)..]
            }
            Repr::Owned(parts) => &parts[1],
        }
    }

    /// Whether there is neither a prefix nor a suffix.
    pub fn is_empty(&self) -> bool {
        self.prefix().is_empty() && self.suffix().is_empty()
    }

    /// This framing, borrowing nothing.
    pub fn into_owned(self) -> Framing<'static> {
        Framing::new(self.prefix(), self.suffix())
    }

    /// Whether encoding has nothing to write and nothing to check, as with every stock profile.
    #[inline]
    fn is_absent(&self, cx: &Context) -> bool {
        matches!(self.0, Repr::Empty) && !cx.profile.is_framed()
    }

    #[cold]
    fn write_prefix(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        check_len("prefix", self.prefix(), cx.profile.prefix_len(cx.sender))?;
        out.bytes(self.prefix());
        Ok(())
    }

    #[cold]
    fn write_suffix(&self, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        check_len("suffix", self.suffix(), cx.profile.suffix_len(cx.sender))?;
        // The suffix starts on a byte, after the zeros that follow the last terminator.
        out.uint(0, (out.len().wrapping_neg() % 8) as u32);
        out.bytes(self.suffix());
        Ok(())
    }
}

/// Appends what `write` writes inside `framing`, unless it fails or is too long for a datagram.
#[inline]
pub(crate) fn encode_framed(
    framing: &Framing<'_>,
    cx: &Context,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Writer<'_>) -> Result<(), EncodeError>,
) -> Result<(), EncodeError> {
    let mut out = Writer::new(out);
    let is_bare = framing.is_absent(cx);
    let started = if is_bare { Ok(()) } else { framing.write_prefix(&mut out, cx) };
    let written = started.and_then(|()| write(&mut out)).and_then(|()| {
        if !is_bare {
            framing.write_suffix(&mut out, cx)?;
        }
        let fits = at_most(out.len().div_ceil(8) as u64, cx.limits.datagram_bytes.into());
        Layer::Datagram.put("length in bytes", fits)
    });
    written.inspect_err(|_| out.abandon())
}

fn check_len(field: &'static str, bytes: &[u8], expected: usize) -> Result<(), EncodeError> {
    let too_long = EncodeFault::TooLarge { value: bytes.len() as u64, limit: expected as u64 };
    let fault = if bytes.len() < expected { EncodeFault::Missing } else { too_long };
    Layer::Datagram.put(field, ensure(bytes.len() == expected, fault))
}

impl PartialEq for Framing<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.prefix() == other.prefix() && self.suffix() == other.suffix()
    }
}

impl Eq for Framing<'_> {}

impl Hash for Framing<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.prefix().hash(state);
        self.suffix().hash(state);
    }
}

impl fmt::Debug for Framing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Framing({:02x?}, {:02x?})", self.prefix(), self.suffix())
    }
}
