//! The key `encryption`: what it takes, with the game's key, to encrypt a row to the same bytes.

use serde::{Deserialize, Serialize};
use uewire_codec::{Context, Profile};
use uewire_proto::transform::{Cipher, Iv};

use super::Refusal;
use crate::decoder::Ciphers;
use crate::encryption::{Encryption, KeyCheck};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EncryptionKeys {
    cipher: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    iv: Option<String>,
    /// The CRC-32 of the clear datagram that `iv` was used for.
    #[serde(skip_serializing_if = "Option::is_none")]
    clear_crc: Option<u32>,
    key_check: Option<KeyCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<Profile>,
}

impl EncryptionKeys {
    pub fn of(encryption: &Encryption, dialect: &Profile) -> Self {
        Self {
            cipher: encryption.cipher.to_string(),
            iv: encryption.iv.map(hex::encode),
            clear_crc: encryption.iv.map(|_| encryption.clear_crc),
            key_check: Some(encryption.key_check),
            envelope: encryption.envelope_unlike(dialect),
        }
    }

    pub fn seal(
        &self,
        clear: &[u8],
        ciphers: Option<&Ciphers>,
        cx: &Context,
    ) -> Result<Vec<u8>, Refusal> {
        let ciphers =
            ciphers.ok_or("the row was encrypted; give its key, or delete `encryption`")?;
        if self.key_check.is_some_and(|check| check != ciphers.key_check) {
            return Err(
                "wrong key: the row was read with another; to change keys, delete `key_check`"
                    .into(),
            );
        }
        let cipher: Cipher = self.cipher.parse()?;
        let iv = self.iv.as_ref().map(<Iv as hex::FromHex>::from_hex).transpose();
        let mut iv = iv.or(Err("`iv` is 24 hex digits"))?;
        // Two texts under one key and one IV give both away, and let anyone forge packets.
        if self.clear_crc.is_some_and(|crc| crc != crc32fast::hash(clear)) {
            iv = iv.map(|_| fresh_iv());
        }
        let cx = &Context::new(self.envelope.unwrap_or(cx.profile), cx.sender);
        Ok(ciphers.get(cipher).seal(clear, iv, cx)?)
    }
}

/// A random IV. Its first byte is not zero, as GCM's byte form requires.
fn fresh_iv() -> Iv {
    let mut iv: Iv = rand::random();
    iv[0] |= 1;
    iv
}
