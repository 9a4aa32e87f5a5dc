//! A key that does not show itself.

use alloc::string::String;
use core::fmt;
use core::str::FromStr;

/// An AES-256 key. Neither `Debug` nor an error shows any of it.
///
/// It parses from 64 hex digits in either case. White space and a leading `0x` are ignored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key([u8; 32]);

/// A text is not a [`Key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// A character is not a hex digit.
    #[error("a key is 64 hex digits, and this has other characters (Base64 must be converted)")]
    NotHex,
    /// There are too few digits or too many.
    #[error("a key is 64 hex digits, and this has {digits}")]
    Length {
        /// How many there are.
        digits: usize,
    },
}

impl Key {
    /// The key of these bytes.
    pub const fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub(super) fn bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text: String = text.split_whitespace().collect();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(&text);
        if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(KeyError::NotHex);
        }
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes)
            .or(Err(KeyError::Length { digits: digits.len() }))?;
        Ok(Self(bytes))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
