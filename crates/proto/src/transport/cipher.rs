//! Whether a connection is encrypted, and how a datagram passes its transform. The table is in
//! `spec/encryption.md`. A transform that compresses is treated in the same way.

use alloc::boxed::Box;
use alloc::vec::Vec;

use uewire_codec::bunch::ChannelIndex;
use uewire_codec::{ChannelSeq, Opaque};

use super::resources::Resources;
use super::send_queue::Fragment;
use super::transform::PacketTransform;
use crate::drops::DropReason;
use crate::error::CallError;

/// A transform that is known to fit the profile and the limits.
#[derive(Clone, Debug)]
pub(crate) struct Key(Box<dyn PacketTransform>);

#[derive(Clone, Debug)]
pub(super) enum Cipher {
    /// There is no key, and everything travels in clear.
    Clear,
    /// We have the key, and the peer has yet to show that it has.
    Keyed {
        key: Key,
        /// The last control fragment that still goes out in clear, until it is acked.
        clear_until: Option<ChannelSeq>,
    },
    /// A datagram of the peer has decrypted. From now on clear ones are dropped.
    Encrypted(Key),
}

impl Cipher {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clear => "Clear",
            Self::Keyed { .. } => "Keyed",
            Self::Encrypted(_) => "Encrypted",
        }
    }

    #[inline]
    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Keyed { .. })
    }

    #[inline]
    pub fn is_encrypted(&self) -> bool {
        matches!(self, Self::Encrypted(_))
    }

    pub fn set_key(&mut self, key: Key) {
        debug_assert!(matches!(self, Self::Clear), "a connection gets one key");
        *self = Self::Keyed { key, clear_until: None };
    }

    /// Keeps the control channel in clear up to and including the fragment `last`.
    pub fn send_clear_until(&mut self, last: Option<ChannelSeq>) {
        if let Self::Keyed { clear_until, .. } = self {
            *clear_until = last;
        }
    }

    /// Notes that the peer has acked the control channel up to the fragment `seq`.
    pub fn handle_control_ack(&mut self, seq: Option<ChannelSeq>) {
        if let Self::Keyed { clear_until, .. } = self {
            clear_until.take_if(|last| seq == Some(*last));
        }
    }

    /// Whether a packet with this fragment, or with none, goes out in clear.
    #[inline]
    pub fn sends_in_clear(&self, fragment: Option<&Fragment>) -> bool {
        match (self, fragment) {
            (Self::Clear, _) => true,
            (Self::Keyed { clear_until: Some(last), .. }, Some(fragment)) => {
                fragment.channel == ChannelIndex::CONTROL
                    && fragment.reliable.is_some_and(|seq| seq.since(*last) <= 0)
            }
            // A peer that has lost the clear fragments has no key. Only its acks of clear
            // keep-alives can then show us the loss.
            (Self::Keyed { clear_until: Some(_), .. }, None) => true,
            (Self::Keyed { clear_until: None, .. } | Self::Encrypted(_), _) => false,
        }
    }

    /// Replaces the clear datagram in `datagram` with its encrypted form, and says whether it could.
    pub fn encrypt(&mut self, datagram: &mut Vec<u8>, resources: &mut Resources) -> bool {
        let (Self::Keyed { key: Key(transform), .. } | Self::Encrypted(Key(transform))) = self
        else {
            return false;
        };
        let Resources { scratch, tx, .. } = resources;
        transform.layout().wrap(datagram, scratch, tx, |packet| transform.wrap(packet)).is_some()
    }

    /// Rebuilds in `plaintext` the clear datagram that `opaque` was made of. Success proves that
    /// the peer has the key.
    pub fn decrypt(
        &mut self,
        opaque: &Opaque<'_>,
        plaintext: &mut Vec<u8>,
        resources: &mut Resources,
    ) -> Result<(), DropReason> {
        let (Self::Keyed { key: Key(transform), .. } | Self::Encrypted(Key(transform))) = self
        else {
            return Err(DropReason::NoKey);
        };
        let Resources { scratch, rx, .. } = resources;
        let wrapped = (opaque.ids, opaque.bits.cursor());
        transform
            .layout()
            .unwrap(wrapped, plaintext, scratch, rx, |packet| transform.unwrap(packet))
            .or(Err(DropReason::DecryptionFailed))?;
        *self = match core::mem::replace(self, Self::Clear) {
            Self::Keyed { key, .. } => Self::Encrypted(key),
            unchanged => unchanged,
        };
        Ok(())
    }
}

impl Key {
    pub fn new(
        transform: Box<dyn PacketTransform>,
        resources: &Resources,
    ) -> Result<Self, CallError> {
        if resources.tx.profile.handler_bits() < transform.layout().handler_bits() {
            return Err(CallError::NoHandlerBit);
        }
        // The padding to a whole byte and the new terminator take up to two more bytes.
        if transform.overhead().saturating_add(2) > resources.limits.transform_bytes {
            return Err(CallError::Overhead);
        }
        Ok(Self(transform))
    }
}
