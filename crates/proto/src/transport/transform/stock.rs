//! The engine's three ciphers by name, and whole datagrams under them.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use aes_gcm::{Aes256Gcm, KeyInit};
use rand_core::CryptoRng;
use uewire_codec::{Context, Framing, Profile};

use super::aes::{AesEcb, AesGcm, Iv, gcm_decrypt, gcm_encrypt};
use super::key::Key;
use super::layout::{Layout, UnwrapError, data_body};
use super::packet::PacketTransform;

/// One of the engine's stock ciphers. No real bytes have confirmed their framings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cipher {
    /// `gcm`: AES-256-GCM in its bit form.
    #[default]
    Gcm,
    /// `gcm-bytes`: AES-256-GCM in its byte form, which came after 5.3.
    GcmBytes,
    /// `ecb`: AES-256-ECB.
    Ecb,
}

/// A text is not the name of a [`Cipher`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ciphers are gcm, gcm-bytes and ecb")]
pub struct UnknownCipher;

/// Why a dialect cannot carry a [`Cipher`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnfitDialect {
    /// Its Hello has no token.
    #[error("the dialect has no encryption, which came with 4.18")]
    NoEncryption,
    /// It has fewer handler bits than the cipher needs.
    #[error("the cipher {0} needs handler-bits={bits} in the dialect", bits = .0.layout().handler_bits())]
    HandlerBits(Cipher),
}

impl Cipher {
    /// All three, in the order in which a reader should try them: ECB can open by chance.
    pub const ALL: [Self; 3] = [Self::Gcm, Self::GcmBytes, Self::Ecb];

    /// The name that it parses from.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gcm => "gcm",
            Self::GcmBytes => "gcm-bytes",
            Self::Ecb => "ecb",
        }
    }

    /// Where it stands in a datagram, and so how many handler bits the profile needs.
    pub const fn layout(self) -> Layout {
        match self {
            Self::Gcm | Self::Ecb => Layout::Bit,
            Self::GcmBytes => Layout::Byte,
        }
    }

    /// The profile in which to speak it. One with no handler bits gets the cipher's.
    pub fn fit(self, profile: Profile) -> Result<Profile, UnfitDialect> {
        let bits = self.layout().handler_bits();
        let fitted = match profile.handler_bits() {
            _ if !profile.has_encryption_token() => return Err(UnfitDialect::NoEncryption),
            0 => profile.with(&alloc::format!("handler-bits={bits}")).ok(),
            present => (present >= bits).then_some(profile),
        };
        fitted.ok_or(UnfitDialect::HandlerBits(self))
    }

    /// Whether a packet that decrypts is known to come, unchanged, from a holder of the key.
    pub const fn is_authenticated(self) -> bool {
        !matches!(self, Self::Ecb)
    }

    /// The transform to give to a client's or a server's `encrypt`. It may be cloned for each
    /// connection.
    pub fn transform(self, key: &Key, rng: &mut impl CryptoRng) -> Box<dyn PacketTransform> {
        match self {
            Self::Gcm => Box::new(AesGcm::new(key.bytes(), rng)),
            Self::GcmBytes => Box::new(AesGcm::byte_form(key.bytes(), rng)),
            Self::Ecb => Box::new(AesEcb::new(key.bytes())),
        }
    }
}

impl FromStr for Cipher {
    type Err = UnknownCipher;

    fn from_str(name: &str) -> Result<Self, UnknownCipher> {
        Self::ALL.into_iter().find(|cipher| cipher.name() == name).ok_or(UnknownCipher)
    }
}

impl fmt::Display for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Opens and seals whole datagrams under a known key, as a capture reader or a tester does.
///
/// It keeps no state. Of the context it uses only what leads and ends a datagram: the prefix and
/// suffix, the magic header and the ids. `Debug` does not show the key.
///
/// ```
/// use uewire_proto::codec::{Context, Side};
/// use uewire_proto::transform::{Cipher, DatagramCipher, Key};
///
/// let cx = Context::new("4.21,handler-bits=1".parse()?, Side::Client);
/// let cipher = DatagramCipher::new(Cipher::Gcm, &Key::new([7; 32]));
/// let keep_alive = [0x14, 0x00, 0x03];
/// let sealed = cipher.seal(&keep_alive, Some([1; 12]), &cx)?;
/// assert_eq!(cipher.open(&sealed, &cx)?.clear, keep_alive);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct DatagramCipher {
    cipher: Cipher,
    gcm: Aes256Gcm,
    ecb: AesEcb,
}

/// What [`DatagramCipher::open`] found in a datagram.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// The datagram as it would have been sent in clear, with its prefix and suffix.
    pub clear: Vec<u8>,
    /// The IV that seals it to the same bytes again. ECB has none.
    pub iv: Option<Iv>,
}

/// Why [`DatagramCipher::seal`] could not seal a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SealError {
    /// It is a handshake packet, is malformed, or lacks the cipher's handler bits.
    #[error("only a clear data packet with the cipher's handler bits can be encrypted")]
    NotClearData,
    /// GCM was given no IV, or ECB was given one.
    #[error("GCM needs an IV, and ECB takes none")]
    Iv,
    /// The packet would read as a clear one.
    #[error("in GCM's byte form an IV cannot start with a zero byte")]
    IvStartsWithZero,
}

impl DatagramCipher {
    /// `cipher` under `key`.
    pub fn new(cipher: Cipher, key: &Key) -> Self {
        Self { cipher, gcm: Aes256Gcm::new(key.bytes().into()), ecb: AesEcb::new(key.bytes()) }
    }

    /// Which cipher this is.
    pub fn cipher(&self) -> Cipher {
        self.cipher
    }

    /// Decrypts a UDP payload. Whatever opens, seals again to the same bytes.
    ///
    /// Under ECB about one datagram in 256 opens with a wrong key, to bytes that mean nothing.
    #[doc(alias = "decrypt")]
    pub fn open(&self, datagram: &[u8], cx: &Context) -> Result<Opened, UnwrapError> {
        let (framing, _) = Framing::split(datagram, cx).or(Err(UnwrapError))?;
        let wrapped = data_body(datagram, cx).ok_or(UnwrapError)?;
        let (mut clear, mut iv) = (Vec::new(), None);
        self.cipher.layout().unwrap(wrapped, &mut clear, &mut Vec::new(), cx, |packet| {
            match self.cipher {
                Cipher::Ecb => self.ecb.decrypt(packet)?,
                Cipher::Gcm | Cipher::GcmBytes => iv = Some(gcm_decrypt(&self.gcm, packet)?),
            }
            Ok(())
        })?;
        Ok(Opened { clear: [framing.prefix(), &clear, framing.suffix()].concat(), iv })
    }

    /// Encrypts a clear UDP payload.
    ///
    /// Two different packets sealed under one key and one IV give away their plaintexts and allow
    /// forgery. Live traffic should use [`Cipher::transform`], which never repeats one.
    #[doc(alias = "encrypt")]
    pub fn seal(&self, clear: &[u8], iv: Option<Iv>, cx: &Context) -> Result<Vec<u8>, SealError> {
        match (self.cipher, iv) {
            (Cipher::GcmBytes, Some([0, ..])) => return Err(SealError::IvStartsWithZero),
            (Cipher::Gcm | Cipher::GcmBytes, None) | (Cipher::Ecb, Some(_)) => {
                return Err(SealError::Iv);
            }
            _ => {}
        }
        let encrypt = |packet: &mut Vec<u8>| match iv {
            Some(iv) => gcm_encrypt(&self.gcm, iv, packet),
            None => self.ecb.encrypt(packet),
        };
        let (framing, _) = Framing::split(clear, cx).or(Err(SealError::NotClearData))?;
        let mut sealed = clear.to_vec();
        let wrapped = self.cipher.layout().wrap(&mut sealed, &mut Vec::new(), cx, encrypt);
        wrapped.ok_or(SealError::NotClearData)?;
        Ok([framing.prefix(), &sealed, framing.suffix()].concat())
    }
}

impl fmt::Debug for DatagramCipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DatagramCipher({}, ..)", self.cipher)
    }
}
