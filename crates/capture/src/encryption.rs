//! What is kept of a datagram that a key has opened, so that it can be encrypted again.

use uewire_codec::Profile;
use uewire_proto::transform::{Cipher, Iv};

use crate::direction::SIDES;

/// How a datagram was encrypted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encryption {
    /// The cipher that opened it.
    pub cipher: Cipher,
    /// Its IV; ECB has none.
    pub iv: Option<Iv>,
    /// The UDP payload as it was sent.
    pub sent: Vec<u8>,
    pub(crate) key_check: KeyCheck,
    /// The CRC-32 of the datagram in clear.
    pub(crate) clear_crc: u32,
    /// A profile that says where the ciphertext stands.
    pub(crate) envelope: Profile,
}

impl Encryption {
    /// The profile to encrypt it again with, if `dialect` would not do. Without a handshake, a search
    /// can take the bits before the ciphertext for a magic header or for handler flags.
    pub(crate) fn envelope_unlike(&self, dialect: &Profile) -> Option<Profile> {
        let shape = |it: &Profile| {
            let framing = SIDES.map(|side| (it.prefix_len(side), it.suffix_len(side)));
            (framing, it.magic(), it.handshake().has_ids())
        };
        Some(self.envelope).filter(|envelope| shape(envelope) != shape(dialect))
    }
}

/// A checksum of a fixed packet's ciphertext. It tells two keys apart, and shows nothing of either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct KeyCheck(pub u16);
