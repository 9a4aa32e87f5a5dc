//! Sequence numbers, which wrap.

use core::fmt;

use crate::Profile;

/// The signed distance from `from` to `to` on a circle of `2^bits` numbers.
#[inline]
const fn wrapped_distance(to: u16, from: u16, bits: u8) -> i32 {
    let spare = 16 - bits as u32;
    ((to.wrapping_sub(from) << spare) as i16 >> spare) as i32
}

/// The 14-bit number of a packet. It has no `Ord`: compare with [`since`](Self::since).
#[doc(alias = "PacketId")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "u16", into = "u16")
)]
pub struct PacketSeq(u16);

impl PacketSeq {
    /// The width on the wire.
    pub const BITS: u32 = 14;

    /// The lowest 14 bits of `value`.
    #[inline]
    pub const fn wrapping(value: u16) -> Self {
        Self(value & 0x3fff)
    }

    /// The number, below 16,384.
    #[inline]
    pub const fn get(self) -> u16 {
        self.0
    }

    /// The number `count` places later, or earlier if `count` is negative.
    #[inline]
    #[must_use]
    pub const fn offset(self, count: i32) -> Self {
        Self::wrapping(self.0.wrapping_add(count as u16))
    }

    /// How many places this comes after `other`, from -8,192 to 8,191.
    #[inline]
    pub const fn since(self, other: Self) -> i32 {
        wrapped_distance(self.0, other.0, Self::BITS as u8)
    }
}

impl TryFrom<u16> for PacketSeq {
    type Error = crate::EncodeFault;

    fn try_from(value: u16) -> Result<Self, Self::Error> {
        crate::error::at_most(value.into(), 0x3fff).map(|()| Self(value))
    }
}

impl From<PacketSeq> for u16 {
    fn from(seq: PacketSeq) -> Self {
        seq.0
    }
}

impl fmt::Display for PacketSeq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number of a reliable bunch on its channel. It knows its width, which the profile sets.
#[doc(alias = "ChSequence")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ChannelSeq {
    value: u16,
    bits: u8,
}

impl ChannelSeq {
    /// As many low bits of `value` as `profile` sends.
    #[inline]
    pub const fn wrapping(value: u16, profile: &Profile) -> Self {
        Self::with_width(value, profile.reliable_bits() as u8)
    }

    #[inline]
    pub(crate) const fn with_width(value: u16, bits: u8) -> Self {
        Self { value: value & (u16::MAX >> (16 - bits)), bits }
    }

    /// The first number on every channel of a side whose first packet is `packet`.
    pub const fn first(packet: PacketSeq, profile: &Profile) -> Self {
        Self::wrapping(packet.get() + 1, profile)
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u16 {
        self.value
    }

    /// The width on the wire.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bits as u32
    }

    /// The number `count` places later, or earlier if `count` is negative.
    #[inline]
    #[must_use]
    pub const fn offset(self, count: i32) -> Self {
        Self::with_width(self.value.wrapping_add(count as u16), self.bits)
    }

    /// How many places this comes after `other`: from -512 to 511 with ten bits.
    #[inline]
    pub const fn since(self, other: Self) -> i32 {
        wrapped_distance(self.value, other.value, self.bits)
    }
}

impl fmt::Display for ChannelSeq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
