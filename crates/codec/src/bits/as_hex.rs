//! Bytes and bit strings as hex, for serde's `with` attribute.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Bytes as hex.
pub(crate) mod bytes {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        hex::encode(bytes).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        hex::decode(String::deserialize(deserializer)?).map_err(Error::custom)
    }
}

/// A bit string as its length and its bytes.
pub(crate) mod bits {
    use super::*;
    use crate::bits::{BitBuf, Bits, from_bytes, to_bytes};

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        bits: usize,
        #[serde(with = "bytes")]
        hex: Vec<u8>,
    }

    pub fn serialize<S: Serializer>(bits: &Bits, serializer: S) -> Result<S::Ok, S::Error> {
        Form { bits: bits.len(), hex: to_bytes(bits) }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BitBuf, D::Error> {
        let Form { bits, hex } = Form::deserialize(deserializer)?;
        let buffer = from_bytes(hex.clone(), bits);
        if buffer.len() != bits || to_bytes(&buffer) != hex {
            return Err(Error::custom("`hex` does not hold exactly `bits` bits"));
        }
        Ok(buffer)
    }
}
