//! Ciphers and compressors that wrap data packets.
//!
//! A [`PacketTransform`] works on bytes. Its [`Layout`] says which bytes of a datagram it gets, and
//! where its output goes. The feature `aes-gcm` adds the engine's three stock ciphers.

#[cfg(feature = "aes-gcm")]
mod aes;
#[cfg(feature = "aes-gcm")]
mod key;
mod layout;
mod packet;
#[cfg(feature = "aes-gcm")]
mod stock;

#[cfg(feature = "aes-gcm")]
pub use self::{
    aes::{AesEcb, AesGcm, Iv},
    key::{Key, KeyError},
    stock::{Cipher, DatagramCipher, Opened, SealError, UnfitDialect, UnknownCipher},
};
pub use layout::{Layout, UnwrapError};
pub use packet::{CloneTransform, PacketTransform};
