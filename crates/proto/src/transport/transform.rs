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
    use alloc::sync::Arc;
    use core::sync::atomic::{AtomicUsize, Ordering};

    use aes_gcm::aead::{AeadInOut, KeyInit};

    use super::*;

    const IV: usize = 12;
    const TAG: usize = 16;
    /// Each clone has 2^48 IVs to itself: nine years' worth at a million packets a second.
    const IV_RANGE_BITS: u32 = 48;

    /// AES-256-GCM in the engine's bit form: the IV, the tag, then the ciphertext.
    ///
    /// No real bytes have confirmed this layout. IVs count up from a random start, and each clone
    /// gets a range of its own, so one value can be cloned for many connections. `Debug` does not
    /// show the key.
    pub struct AesGcm {
        cipher: aes_gcm::Aes256Gcm,
        first_iv: u128,
        next_iv: u128,
        /// How many clones have been made of the original value and of its clones.
        clones: Arc<AtomicUsize>,
    }

    /// Two packets under one key and one IV would give away their plaintexts, and allow forgery.
    impl Clone for AesGcm {
        fn clone(&self) -> Self {
            let range = self.clones.fetch_add(1, Ordering::Relaxed) as u128 + 1;
            Self {
                cipher: self.cipher.clone(),
                first_iv: self.first_iv,
                next_iv: self.first_iv.wrapping_add(range << IV_RANGE_BITS),
                clones: Arc::clone(&self.clones),
            }
        }
    }

    impl AesGcm {
        /// A cipher with this key.
        pub fn new(key: &[u8; 32], rng: &mut impl rand_core::CryptoRng) -> Self {
            let first_iv = u128::from_le_bytes(crate::rng::draw(rng));
            Self {
                cipher: aes_gcm::Aes256Gcm::new(key.into()),
                first_iv,
                next_iv: first_iv,
                clones: Arc::default(),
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
            let tag = sealed.expect("GCM refuses only plaintexts of 64 GiB");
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
