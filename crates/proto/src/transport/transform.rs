//! Ciphers and compressors that wrap data packets, behind the profile's first handler bit.
//!
//! A transform works on bytes: all of a clear datagram after that bit, with both terminators,
//! filled with zeros to a byte. What it returns follows the bit, now set, and is followed by one
//! terminator.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt::Debug;

/// A packet did not unwrap: the key is wrong, or the packet is damaged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("the packet did not unwrap")]
pub struct UnwrapError;

/// A cipher or a compressor. Packets are lost and reordered, so each must stand alone.
#[doc(alias = "HandlerComponent")]
pub trait PacketTransform: CloneTransform + Debug + Send + Sync {
    /// The most bytes by which [`wrap`](Self::wrap) lengthens a packet.
    fn overhead(&self) -> usize;

    /// Encrypts or compresses a packet in place.
    #[doc(alias = "encrypt", alias = "compress")]
    fn wrap(&mut self, packet: &mut Vec<u8>);

    /// Decrypts or decompresses a packet in place.
    #[doc(alias = "decrypt", alias = "decompress")]
    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError>;
}

/// Lets a machine that holds a transform be cloned. Every transform that is `Clone` has it.
pub trait CloneTransform {
    /// A boxed clone.
    fn clone_transform(&self) -> Box<dyn PacketTransform>;
}

impl<T: PacketTransform + Clone + 'static> CloneTransform for T {
    fn clone_transform(&self) -> Box<dyn PacketTransform> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn PacketTransform> {
    fn clone(&self) -> Self {
        (**self).clone_transform()
    }
}

#[cfg(feature = "aes-gcm")]
pub use gcm::AesGcm;

#[cfg(feature = "aes-gcm")]
mod gcm {
    use aes_gcm::aead::{AeadInOut, KeyInit};

    use super::*;

    const IV: usize = 12;
    const TAG: usize = 16;

    /// AES-256-GCM in the engine's bit form: the IV, the tag, then the ciphertext.
    ///
    /// No real bytes have confirmed this layout. IVs count up from a random start, so a clone
    /// repeats them: make a new value for each connection. `Debug` does not show the key.
    #[derive(Clone)]
    pub struct AesGcm {
        cipher: aes_gcm::Aes256Gcm,
        next_iv: u128,
    }

    impl AesGcm {
        /// A cipher with this key.
        pub fn new(key: &[u8; 32], rng: &mut impl crate::rng::Rng) -> Self {
            Self {
                cipher: aes_gcm::Aes256Gcm::new(key.into()),
                next_iv: u128::from_le_bytes(crate::rng::draw(rng)),
            }
        }
    }

    impl PacketTransform for AesGcm {
        fn overhead(&self) -> usize {
            IV + TAG
        }

        fn wrap(&mut self, packet: &mut Vec<u8>) {
            let iv: [u8; IV] = core::array::from_fn(|index| self.next_iv.to_le_bytes()[index]);
            self.next_iv = self.next_iv.wrapping_add(1);
            let sealed =
                self.cipher.encrypt_inout_detached((&iv).into(), &[], packet.as_mut_slice().into());
            let tag = sealed.expect("GCM refuses only messages of 64 GiB");
            packet.extend(iv.into_iter().chain(tag));
            packet.rotate_right(IV + TAG);
        }

        fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
            let (iv, rest) = packet.split_first_chunk_mut::<IV>().ok_or(UnwrapError)?;
            let (tag, text) = rest.split_first_chunk_mut::<TAG>().ok_or(UnwrapError)?;
            self.cipher
                .decrypt_inout_detached((&*iv).into(), &[], text.into(), (&*tag).into())
                .or(Err(UnwrapError))?;
            packet.drain(..IV + TAG);
            Ok(())
        }
    }

    impl Debug for AesGcm {
        fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
            f.write_str("AesGcm(..)")
        }
    }
}
