//! The trait of a cipher or a compressor.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt::Debug;

use super::layout::{Layout, UnwrapError};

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

    /// Where its input and output stand in a datagram.
    fn layout(&self) -> Layout {
        Layout::Bit
    }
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

/// Lets a program choose its transform at run time.
impl PacketTransform for Box<dyn PacketTransform> {
    fn overhead(&self) -> usize {
        (**self).overhead()
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        (**self).wrap(packet);
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        (**self).unwrap(packet)
    }

    fn layout(&self) -> Layout {
        (**self).layout()
    }
}
