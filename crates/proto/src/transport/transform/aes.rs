//! AES-256 in GCM and ECB, as transforms of one packet.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::{AtomicUsize, Ordering};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{AeadInOut, KeyInit};
use aes_gcm::aes::Aes256;
use aes_gcm::aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt};
use rand_core::CryptoRng;

use super::layout::{Layout, UnwrapError};
use super::packet::PacketTransform;
use crate::rng::draw;

/// GCM's initialisation vector, which each packet carries in clear.
pub type Iv = [u8; IV_BYTES];

const IV_BYTES: usize = 12;
const TAG_BYTES: usize = 16;
const BLOCK_BYTES: usize = 16;
/// Each clone has 2^48 IVs to itself: nine years' worth at a million packets a second.
const IV_RANGE_BITS: u32 = 48;

/// AES-256-GCM as the engine frames it: the IV, the tag, then the ciphertext.
///
/// No real bytes have confirmed this layout. IVs count up from a random start, and each clone
/// gets a range of its own, so one value can be cloned for many connections. `Debug` does not
/// show the key.
pub struct AesGcm {
    cipher: Aes256Gcm,
    /// The byte form starts every IV with this byte, which is not zero, and counts in the rest.
    first_byte: Option<u8>,
    first_count: u128,
    next_count: u128,
    /// How many clones have been made of the original value and of its clones.
    clones: Arc<AtomicUsize>,
}

impl AesGcm {
    /// The bit form, for a profile with `handler-bits=1`.
    pub fn new(key: &[u8; 32], rng: &mut impl CryptoRng) -> Self {
        let first_count = u128::from_le_bytes(draw(rng));
        Self {
            cipher: Aes256Gcm::new(key.into()),
            first_byte: None,
            first_count,
            next_count: first_count,
            clones: Arc::default(),
        }
    }

    /// The byte form, which came after 5.3, for a profile with `handler-bits=8`.
    pub fn byte_form(key: &[u8; 32], rng: &mut impl CryptoRng) -> Self {
        let [first_byte] = draw(rng);
        Self { first_byte: Some(first_byte.max(1)), ..Self::new(key, rng) }
    }

    fn next_iv(&mut self) -> Iv {
        let count = self.next_count;
        self.next_count = count.wrapping_add(1);
        let iv = self.first_byte.map_or(count, |first| count << 8 | u128::from(first));
        core::array::from_fn(|index| iv.to_le_bytes()[index])
    }
}

/// Two packets under one key and one IV would give away their plaintexts, and allow forgery.
impl Clone for AesGcm {
    fn clone(&self) -> Self {
        let range = self.clones.fetch_add(1, Ordering::Relaxed) as u128 + 1;
        Self {
            cipher: self.cipher.clone(),
            next_count: self.first_count.wrapping_add(range << IV_RANGE_BITS),
            clones: Arc::clone(&self.clones),
            ..*self
        }
    }
}

impl PacketTransform for AesGcm {
    fn overhead(&self) -> usize {
        IV_BYTES + TAG_BYTES
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        let iv = self.next_iv();
        gcm_encrypt(&self.cipher, iv, packet);
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        gcm_decrypt(&self.cipher, packet).map(drop)
    }

    fn layout(&self) -> Layout {
        if self.first_byte.is_some() { Layout::Byte } else { Layout::Bit }
    }
}

impl fmt::Debug for AesGcm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AesGcm(..)")
    }
}

pub(super) fn gcm_encrypt(cipher: &Aes256Gcm, iv: Iv, packet: &mut Vec<u8>) {
    let sealed = cipher.encrypt_inout_detached((&iv).into(), &[], packet.as_mut_slice().into());
    let tag = sealed.expect("GCM refuses only plaintexts of 64 GiB");
    packet.extend(iv.into_iter().chain(tag));
    packet.rotate_right(IV_BYTES + TAG_BYTES);
}

pub(super) fn gcm_decrypt(cipher: &Aes256Gcm, packet: &mut Vec<u8>) -> Result<Iv, UnwrapError> {
    let (&mut iv, rest) = packet.split_first_chunk_mut::<IV_BYTES>().ok_or(UnwrapError)?;
    let (tag, text) = rest.split_first_chunk_mut::<TAG_BYTES>().ok_or(UnwrapError)?;
    cipher
        .decrypt_inout_detached((&iv).into(), &[], text.into(), (&*tag).into())
        .or(Err(UnwrapError))?;
    packet.drain(..IV_BYTES + TAG_BYTES);
    Ok(iv)
}

/// AES-256-ECB with PKCS#7 padding: the engine's first cipher, for a profile with `handler-bits=1`.
///
/// It authenticates nothing, and equal blocks of plaintext show as equal. Use it only with a peer
/// that has no other. No real bytes have confirmed this layout. `Debug` does not show the key.
#[derive(Clone)]
pub struct AesEcb(Aes256);

impl AesEcb {
    /// A cipher with this key.
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Aes256::new(key.into()))
    }

    pub(super) fn encrypt(&self, packet: &mut Vec<u8>) {
        let padding = BLOCK_BYTES - packet.len() % BLOCK_BYTES;
        packet.resize(packet.len() + padding, padding as u8);
        for block in packet.as_chunks_mut::<BLOCK_BYTES>().0 {
            self.0.encrypt_block(block.into());
        }
    }

    pub(super) fn decrypt(&self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        let (blocks, []) = packet.as_chunks_mut::<BLOCK_BYTES>() else { return Err(UnwrapError) };
        for block in blocks {
            self.0.decrypt_block(block.into());
        }
        let padding = *packet.last().ok_or(UnwrapError)?;
        if !(1..=BLOCK_BYTES).contains(&padding.into()) {
            return Err(UnwrapError);
        }
        let is_padded = packet.drain(packet.len() - usize::from(padding)..).all(|it| it == padding);
        is_padded.then_some(()).ok_or(UnwrapError)
    }
}

impl PacketTransform for AesEcb {
    fn overhead(&self) -> usize {
        BLOCK_BYTES
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        self.encrypt(packet);
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        self.decrypt(packet)
    }
}

impl fmt::Debug for AesEcb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AesEcb(..)")
    }
}
